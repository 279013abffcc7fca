"""Writes: to arguments, through views, and where arrays overlap."""

import random

import numpy as np
import pytest

import fuselift
from against_numpy import assert_same, check, floats

PROGRAMS = """
x += y; return x
x[1:-1] = 0; x[:, 0] = y[:, 1]; x[-1, -1] = 5; x[::2, ::-3] *= 2
x[1:] = x[:-1]; y[::-1] = y
x[1:-1, 1:-1] += 0.1 * (x[2:, 1:-1] + x[:-2, 1:-1] - 2 * x[1:-1, 1:-1]); return x.sum()
v = x[1:].T; before = x.copy(); v *= 2; return before, v + 0, x + 0
x[x < 0] = 0; y[y > 1] -= 1; y[x > 1] = x[x > 1] * 2
x[y[:, 0] > 0] = y[0]; y[:, x[0] > 0] = 7; x[np.where(y < 0)] = -1
x[[0, 2]] = y[:2]; y[[0, 1], [1, 1]] += 1; x[:, [1, 1]] = 3; y[np.arange(len(y)), x.argmax(1)] = 0
np.add.at(x, [0, 0, 1], 1.5); np.maximum.at(y, ([0, 0], [1, 1]), x[0, :2])
z = np.zeros(x.shape); z[1:] = x[1:]; z[0, ::2] = 1; z += y; return z
z = np.empty_like(x); z[...] = y[0]; z.reshape(-1)[3] = 9; z.T[1].fill(4); return z
z = np.empty((3, x.shape[1]))\\nfor k in range(3): z[k] = x[k] * k\\nreturn z
np.multiply(x, y, out=x); np.sqrt(y, out=y, where=y > 0); np.sum(x, 0, out=y[0]); np.clip(x, 0, 1, out=x)
x.ravel()[::2] = 0; np.copyto(y, x, where=x > 0); x.view(np.int64)[0] &= 0
total = x.sum(); kept = total; total += 1; element = x[0, 0]; x[0, 0] = 9; return total, kept, element
x[0], x[1] = x[1].copy(), x[0].copy(); y[0], y[1] = y[1], y[0]
z = x.astype(np.float32); z += y; z[0] = 1; i = z.astype(int); i[1] = 2.7; return z, i
x[np.arange(len(x)) < 2] = y[-2:] * 2; np.fill_diagonal(y, np.inf); y[0][y[0] == y[0].min()] = [7]
x.sort(); y[...] = y.cumsum(0)
"""


def function_of(body):
    space = {"np": np}
    exec("def program(x, y):\n " + body.replace("\\n", "\n").replace("\n", "\n "), space)
    return space["program"]


@pytest.mark.parametrize("body", PROGRAMS.strip().splitlines())
def test_writes(body):
    calls = [(floats(*shape), floats(2, *shape)[0]) for shape in ((6, 8), (7, 11), (3, 3))]
    check(function_of(body), *calls)


def test_an_argument_and_its_views_come_back_as_the_callers_memory():
    x = floats(4, 5)
    same, view = fuselift.jit(lambda x: (x.__iadd__(1), x[1:, ::-2].T))(x)
    assert same is x and np.shares_memory(view, x)
    assert_same(view, x[1:, ::-2].T)


def test_a_write_through_a_reshape_is_never_guessed():
    jitted, x = fuselift.jit(function_of("x.reshape(-1)[0] = 7")), floats(4, 6)
    jitted(x, None)
    assert x[0, 0] == 7
    with pytest.raises(fuselift.TraceError, match="reshape"):
        jitted(floats(6, 4).T, None)
    with pytest.raises(fuselift.TraceError, match="reshape"):
        fuselift.jit(function_of("x[0, ::2].ravel()[0] = 7"))(x, None)


@pytest.mark.parametrize(
    "array",
    [
        "np.array(x, order='F')",
        "np.asarray(x, order='F')",
        "x.astype(float, order='F')",
        "x.T.astype(float, order='C', copy=False)",
        "x.copy('F') * 2",
        "np.add(x, 1, order='F')",
    ],
)
def test_a_write_that_depends_on_an_order_is_refused(array):
    with pytest.raises(fuselift.TraceError, match="strides"):
        fuselift.jit(function_of(f"z = {array}; z.ravel()[1] = 7; return z + 0"))(floats(4, 6), None)


@pytest.mark.parametrize("body", ["x += 1; return y * 2", "x += y", "x *= 2; y += x", "x[0] = 5; y[1] = x[1] + y[0]"])
def test_arguments_that_overlap(body):
    function = function_of(body)
    jitted = fuselift.jit(function)
    for first, second in [np.s_[:4, 4:], np.s_[:4, :4], np.s_[1:5, :4], np.s_[::2, 1::2], np.s_[:4, 3::-1]]:
        ours, theirs = floats(8), floats(8)
        assert_same(jitted(ours[first], ours[second]), function(theirs[first], theirs[second]))
        assert_same(ours, theirs)


def test_a_mask_takes_an_element_for_each_that_it_selects():
    jitted = check(function_of("x[x > 0] = y"), (np.array([[1, -1], [0, 2]]), np.array([7, 8])))
    with pytest.raises(ValueError, match="as many elements"):
        jitted(np.array([[1, -1], [0, 0]]), np.array([7, 8]))


def test_one_array_as_two_arguments():
    jitted, x = fuselift.jit(lambda a, b: a + (a is b)), floats(3)
    assert_same((jitted(x, x.copy()), jitted(x, x)), (x, x + 1))


def test_out():
    x, out = floats(4, 5), np.zeros((5, 4), np.float32).T
    doubled = fuselift.jit(lambda x: x * 2)
    assert doubled(x, out=out) is out
    assert_same(out.copy(), (x * 2).astype(np.float32))
    assert doubled(x, out=x) is x
    assert_same(x, floats(4, 5) * 2)

    a, b = floats(3), floats(2, 3)[0]
    fuselift.jit(lambda a, b: (b, a))(a, b, out=(a, b))
    assert_same((a, b), (floats(2, 3)[0], floats(3)))
    assert_same(fuselift.jit(lambda x, out: x + out)(a, out=b), a + b)

    with pytest.raises(ValueError, match=r"\(5, 4\).*\(4, 5\)"):
        doubled(x, out=out.T)
    with pytest.raises(TypeError, match="float64 to int32"):
        doubled(x, out=np.zeros((4, 5), np.int32))
    with pytest.raises(ValueError, match="read-only"):
        doubled(x, out=np.broadcast_to(out, (4, 5)))


def random_key(rng, rank):
    def bound():
        return rng.choice(["", "", rng.randint(-4, 4), "k", "-k"])

    def item():
        return rng.choice([str(rng.randint(-2, 1)), *[f"{bound()}:{bound()}:{rng.choice([1, 1, 1, 2, -1, -2])}"] * 4])

    return ", ".join(item() for _ in range(rng.randint(1, rank))) if rank else "..."


def random_statement(rng, space, target):
    names = [name for name, value in space.items() if isinstance(value, np.ndarray)]
    a, b = rng.choice(names), rng.choice(names)
    view, other = f"{a}[{random_key(rng, space[a].ndim)}]", f"{b}[{random_key(rng, space[b].ndim)}]"
    axis, operator = rng.choice([0, -1]), rng.choice("+-*")
    return rng.choice(
        [
            *(f"{target} = {view}", f"{target} = {a}.T", f"{target} = {a}[None]", f"{target} = {a}.copy()"),
            *(f"{target} = {view} {operator} {other}", f"{target} = np.where({a} > k, {b}, k)"),
            *(f"{target} = {a}.sum({axis}, keepdims=True)", f"{target} = np.concatenate([{a}, {b}], {axis})"),
            *(f"{target} = np.roll({a}, k, {axis})", f"{target} = {a}[..., [0, -1, 0]]", f"{target} = {a}.flatten()"),
            *(f"{view} = {other}", f"{view} {operator}= {other}", f"{view} {operator}= k", f"{a} {operator}= {b}"),
            *(f"{view} = len({b})", f"{a}[{a} > k] {operator}= 3", f"{a}[[1, 0]] = {other}"),
        ]
    )


def random_arguments(rng):
    shape = rng.randint(1, 7), rng.randint(1, 7)
    numbers = np.random.default_rng(rng.getrandbits(32))
    return numbers.integers(-9, 9, shape), numbers.integers(-9, 9, shape, np.int16), rng.randint(0, 3)


@pytest.mark.parametrize("seed", range(60))
def test_random_programs(seed):
    rng = random.Random(seed)
    first = random_arguments(rng)
    space, lines = {"np": np, "x": first[0].copy(), "y": first[1].copy(), "k": first[2]}, []
    while len(lines) < 10:
        line = random_statement(rng, space, f"v{len(lines)}")
        try:
            exec(line, space)
        except (ValueError, IndexError, TypeError):
            continue
        lines.append(line)
    results = ", ".join(name for name in space if name.startswith("v"))
    source = "\n ".join(["def program(x, y, k):", *lines, f"return [{results}]"])
    print(source)
    exec(source, space := {"np": np})
    program = space["program"]
    jitted = fuselift.jit(program)
    for x, y, k in [first, *(random_arguments(rng) for _ in range(4))]:
        ours, theirs = (x.copy(), y.copy()), (x.copy(), y.copy())
        try:
            expected = program(*theirs, k)
        except (ValueError, IndexError):
            with pytest.raises((ValueError, IndexError)):
                jitted(*ours, k)
        else:
            assert_same((jitted(*ours, k), ours), (expected, theirs))


def test_a_write_reaches_an_array_in_the_other_byte_order():
    swapped = np.ones(3, ">f8")
    fuselift.jit(lambda a: a.fill(2))(swapped)
    assert swapped.tolist() == [2, 2, 2]
