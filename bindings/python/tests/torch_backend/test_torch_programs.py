"""What surrounds the kernels: partitions, memory, side effects, symbolic sizes and errors."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

from fuselift.torch import _runtime


def variable(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def test_a_path_through_pytorch_splits_a_kernel(check, programs):
    def function(x):
        y = x.exp()
        return (y.cumsum(0) + y).tanh() * x.sin()

    check(function, [torch.randn(5, 7)], in_pytorch=["cumsum"])
    assert programs.kernels == [["exp"], ["add.Tensor", "tanh", "sin", "mul.Tensor"]]


def test_repeats_and_copies_are_dropped_but_results_stay_apart(compiled, programs):
    def function(x):
        return x.clone() @ x.sin() @ x.sin(), x.cos(), x.cos(), x.clone()

    x = torch.randn(4, 4)
    results = compiled(function)(x)
    torch.testing.assert_close(results, function(x))
    assert len({tensor.data_ptr() for tensor in (x, *results)}) == 5
    assert sorted(op for kernel in programs.kernels for op in kernel) == ["clone", "cos", "cos", "sin"]


def test_memory_is_used_again_unless_a_view_may_remain(check, programs):
    def function(x):
        diagonal = (x + 1).diagonal()
        for _ in range(6):
            x = (x @ x).tanh()
        return x + diagonal

    check(function, [torch.randn(8, 8, dtype=torch.float64)], in_pytorch=["mm", "diagonal"])
    assert len(programs.find(r"Empty\(")) == 3


def test_a_kernel_overwrites_only_what_it_reads_in_place(check, programs):
    def function(x, w):
        flipped, wider = (x @ w).flip(1).sin(), (w @ x)[:4].exp()
        return flipped, wider, F.linear(x, w, w[0]).view(2, 4, 8).relu(), (x @ x).t() + x

    check(function, [torch.randn(8, 8, dtype=torch.float64), torch.randn(8, 8, dtype=torch.float64)], in_pytorch=["mm"])
    assert programs.find(r"relu = View\(addmm") and not programs.find(r"(sin|exp) = (View\()?mm\b")


def test_results_alias_what_they_do_in_eager(compiled):
    def function(x):
        y = x * 2
        return x[1:], y, y.t()[1]

    x = torch.randn(3, 3)
    of_input, y, of_y = compiled(function)(x)
    x.fill_(1), y.fill_(2)
    assert of_input.eq(1).all() and of_y.eq(2).all()


def test_kernels_write_to_inputs(check, programs):
    def step(weight, momentum, gradient, count):
        before = weight.sum()
        momentum.mul_(0.9).add_(gradient * weight.t())
        weight.sub_(momentum, alpha=0.1)
        count[1:] += 1
        return before

    check(step, [torch.randn(9, 9), torch.randn(9, 9).t(), torch.randn(9), torch.arange(4)])
    assert len(programs.kernels) == 1


def test_inputs_are_read_before_pytorch_writes_to_them(check):
    def function(x, y):
        old = x * 2
        x[y.argmax(0, keepdim=True)] = y[0]
        return old + x

    check(function, [torch.randn(6), torch.randn(6)], in_pytorch=None)


def test_inputs_that_overlap(compiled):
    def function(a, b):
        a.mul_(2)
        return a + b

    x, y = torch.arange(9.0), torch.arange(9.0)
    torch.testing.assert_close([compiled(function)(x[1:], x[:-1]), x], [function(y[1:], y[:-1]), y])


def test_a_cache_is_updated_in_place(check):
    def function(cache, positions, new):
        cache[:, positions] = new * 2
        return cache.sum(1)

    check(function, [torch.randn(2, 9), torch.tensor([4, 1]), torch.randn(2, 2)], in_pytorch=["index_put_"])


def test_random_numbers_are_eagers(check):
    def function(x):
        noise = torch.rand_like(x)
        return F.dropout(x.sin(), 0.3) + torch.randn(9, dtype=x.dtype), F.dropout(x.t(), 0.5), noise * 2

    check(function, [variable(20, 9)], in_pytorch=["rand_like", "randn", "bernoulli.p"])


def test_checkpoints_and_saved_tensor_hooks(check):
    def function(x, w):
        return checkpoint(lambda x: (x @ w).tanh().t() @ w, x.t().sin(), use_reentrant=False)

    with torch.autograd.graph.saved_tensors_hooks(lambda x: x.detach().mT.contiguous().mT, lambda x: x):
        check(function, [variable(5, 5), variable(5, 5)], in_pytorch=["mm"])


def test_a_gradient_that_is_negated_by_a_flag(compiled):
    x = variable(5)
    compiled(lambda x: x * 3)(x).backward(torch.ones_like(x)._neg_view())
    assert x.grad.eq(-3).all()


def test_graph_breaks_and_control_flow(check, programs):
    def function(x):
        y = x.sin() if x.sum() > 0 else x.cos()
        return torch.cond(y.mean() > 0, torch.exp, torch.neg, (y * 2,)) + 1

    check(function, [torch.ones(4)], [-2 * torch.ones(4)], fullgraph=False)
    assert len(programs.texts) > 1


def test_other_tensors_stay_in_pytorch(compiled, programs):
    def function(x, z, elsewhere):
        return (z * x).conj().imag * 2 + x.to(torch.float8_e5m2).float(), z.real.exp(), (elsewhere + 1).relu()

    inputs = torch.randn(5), torch.randn(5, dtype=torch.complex64), torch.empty(3, device="meta")
    torch.testing.assert_close(compiled(function)(*inputs), function(*inputs))
    assert {"mul.Tensor", "relu"} <= programs.in_pytorch and programs.kernels


def test_sparse_tensors_stay_in_pytorch(compiled):
    def function(x):
        return (x.relu().to_sparse() * 2).to_dense() + 1

    x = torch.randn(4, 4)
    torch.testing.assert_close(compiled(function, fullgraph=False)(x), function(x))


def test_autocast(check):
    def function(x, w):
        with torch.autocast("cpu", torch.bfloat16):
            return F.gelu(x @ w) + x

    check(function, [torch.randn(8, 8, requires_grad=True), torch.randn(8, 8)], in_pytorch=["mm"], tolerance=0.02)


def test_a_custom_op_with_other_strides_than_it_declares(check):
    @torch.library.custom_op("fuselift_tests::doubled", mutates_args=())
    def doubled(x: torch.Tensor) -> torch.Tensor:
        return (x * 2).t().contiguous().t()

    doubled.register_fake(torch.empty_like)
    check(lambda x: doubled(x)[1:, 2] + 1, [torch.randn(4, 5)], in_pytorch=["fuselift_tests.doubled"])


def test_one_program_serves_all_sizes(check, programs):
    def function(x, y, count):
        rows, columns = x.shape
        joined = torch.cat([x, y]).softmax(0)[1:-1] / columns**0.5
        ramp = torch.arange(count, count + rows)[:, None] * x
        return joined.flatten() + 1, ramp.mean(1), F.pad(x, (0, count)), x.new_ones(count, 2).tril(), rows * count

    calls = [[variable(rows, columns), variable(3, columns), rows + 3] for rows, columns in [(4, 6), (9, 33), (5, 2)]]
    check(function, *calls, dynamic=True)
    assert len(programs.texts) == 2


def test_numbers_that_change(check, programs):
    check(lambda x, n, scale: (x + n) * scale, *([torch.randn(4), n, n / 8] for n in (3, -5, 7, -9)), in_pytorch=None)
    assert len(programs.texts) <= 3


def test_sizes_that_depend_on_data(check, programs):
    def function(x, count):
        n = count.sum().item()
        torch._check(n >= 0)
        return (x[x > 0] * 2).exp().sum(), x.nonzero() + 1, torch.ones(n) * 2 + n

    with torch._dynamo.config.patch(capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True):
        calls = [[x, torch.tensor(n)] for x, n in [(torch.randn(9), 4), (torch.zeros(9), 0), (torch.eye(9)[0], 1)]]
        check(function, *calls, in_pytorch=None)
    assert len(programs.texts) == 1 and not {"exp", "ones"} & programs.in_pytorch


@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (lambda x, i: F.embedding(i, x), -1),
        (lambda x, i: x[i], 4),
        (lambda x, i: x[i * 0, i], -5),
        (lambda x, i: x.gather(1, i[None]), 4),
        (lambda x, i: F.cross_entropy(x[:2], i), 4),
        (lambda x, i: x.long()[0, :2] // i, 0),
    ],
)
def test_errors_have_eagers_types(compiled, function, bad):
    x, indices = torch.randn(4, 4), torch.tensor([1, bad])
    with pytest.raises((IndexError, RuntimeError)) as eager:
        function(x, indices)
    ours = compiled(function)
    with pytest.raises(eager.type, match="out of range|ZeroDivisionError"):
        ours(x, indices)
    torch.testing.assert_close(ours(x, torch.tensor([1, 2])), function(x, torch.tensor([1, 2])))


def test_a_bad_index_leaves_inputs_as_they_were(compiled):
    x = torch.zeros(3)
    with pytest.raises(IndexError):
        compiled(lambda x, table, i: x.add_(table[i]))(x, torch.ones(3), torch.tensor([0, 1, 3]))
    assert x.eq(0).all()


def test_options_are_refused(compiled):
    with pytest.raises(Exception, match="has no options, and was given max_autotune"):
        compiled(torch.sin, options={"max_autotune": True})(torch.ones(2))


def test_a_pytorch_without_openmp_or_the_exchange_api(check, monkeypatch):
    plain = _runtime.TorchHost(torch.Tensor, None, torch._C._to_dlpack, None, _runtime.IndexOutOfRange)
    monkeypatch.setattr(_runtime, "host", lambda: plain)
    check(lambda x: x[1:].t().softmax(1), [variable(600, 500)])
