"""Control flow, recurrent cells, scatter, ranking and sizes that depend on data, against ONNX Runtime."""

import itertools
import threading

import numpy as np
import onnx
import pytest

import fuselift

onnxruntime = pytest.importorskip("onnxruntime")
RANDOM = np.random.default_rng(0)


def model(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> {text}').SerializeToString()


def floats(*shape):
    return RANDOM.standard_normal(shape).astype("float32")


def integers(*values):
    return np.array(values, "int64")


def check(text, *calls, opset=18):
    ours, theirs = (package.InferenceSession(model(text, opset)) for package in (fuselift, onnxruntime))
    for feeds in calls:
        feeds = {name: np.asarray(value) for name, value in feeds.items()}
        for got, want in zip(ours.run(None, feeds), theirs.run(None, feeds), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def test_a_branch_on_data_with_arms_of_different_sizes():
    text = """g (float[n, 2] x, bool flag) => (float[?, 2] y, int64[2] shape) {
        y = If(flag) <then_branch = a () => (float[?, 2] t) { t = Concat<axis = 0>(x, x) },
                      else_branch = b () => (float[?, 2] e) { e = Neg(x) }>
        shape = Shape(y)
    }"""
    check(text, *({"x": floats(n, 2), "flag": flag} for n in (0, 3) for flag in (True, False)))


def test_arms_of_different_ranks_are_chosen_by_the_inputs():
    text = """g (float[n, m] x) => (float y) <int64[1] one = {1}> {
        last = Shape<start = 1>(x)
        is_one = Equal(last, one)
        h = If(is_one) <then_branch = a () => (float[n] t) { t = Squeeze(x, one) },
                        else_branch = b () => (float[n, m] e) { e = Identity(x) }>
        shape = Shape(h)
        rank = Size(shape)
        y = Cast<to = 1>(rank)
    }"""
    check(text, {"x": floats(3, 1)}, {"x": floats(3, 2)}, {"x": floats(4, 1)})


def test_a_loop_that_grows_a_value_until_the_data_stops_it():
    text = """g (float[n] x, int64 most, bool start) => (float[?] grown, float[?] sums) <float limit = {50}> {
        grown, sums = Loop(most, start, x) <body = b (int64 i, bool c, float[?] v) => (bool go, float[?] next, float sum) {
            count = Cast<to = 1>(i)
            shifted = Add(x, count)
            next = Concat<axis = 0>(v, shifted)
            sum = ReduceSum<keepdims = 0>(next)
            go = Less(sum, limit)
        }>
    }"""
    check(
        text, *({"x": floats(3), "most": most, "start": start} for most in (0, 2, 2**63 - 1) for start in (True, False))
    )


def test_a_loop_without_end_can_be_cancelled():
    text = """g (float[1] x) => (float[1] y) <bool go = {1}> {
        y = Loop("", go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] next) {
            d = Identity(c)
            next = Neg(v)
        }>
    }"""
    session, options = fuselift.InferenceSession(model(text)), fuselift.RunOptions()
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    with pytest.raises(Exception, match="cancelled"):
        session.run(None, {"x": floats(1)}, options)


def test_a_list_that_a_loop_appends_to():
    text = """g (float[n, 3] x, int64 trips) => (float[3, ?] y, float[?] flat) {
        rows = SplitToSequence<keepdims = 0>(x)
        first = ReduceMax<keepdims = 0, axes = [0]>(x)
        start = SequenceConstruct(first)
        go = Constant<value = bool {1}>()
        all = Loop(trips, go, start) <body = b (int64 i, bool c, seq(float[3]) s) => (bool d, seq(float[3]) t) {
            d = Identity(c)
            row = SequenceAt(rows, i)
            negated = Neg(row)
            longer = SequenceInsert(s, row)
            t = SequenceInsert(longer, negated)
        }>
        y = ConcatFromSequence<axis = 1, new_axis = 1>(all)
        flat = ConcatFromSequence<axis = 0>(all)
    }"""
    check(text, {"x": floats(5, 3), "trips": 4}, {"x": floats(1, 3), "trips": 0}, opset=17)


def test_sequences_of_a_known_length():
    text = """g (float[n, 7] x) => (float[n, ?] y, int64 length) <int64 three = {3}, int64 one = {1}> {
        parts = SplitToSequence<axis = 1>(x, three)
        mapped = SequenceMap(parts) <body = b (float[n, ?] p) => (float[n, ?] q) { q = Softmax(p) }>
        fewer = SequenceErase(mapped, one)
        more = SequenceInsert(fewer, x, one)
        y = ConcatFromSequence<axis = 1>(more)
        length = SequenceLength(more)
    }"""
    check(text, {"x": floats(2, 7)})


def test_a_scan_with_axes_and_directions():
    text = """g (float[m] s, float[m, n] x, float[n, m] w) => (float[m] last, float[m, n] y) {
        last, y = Scan(s, x, w) <num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [1, 0],
                                 scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[m] h, float[m] a, float[m] c) => (float[m] next, float[m] out) {
                scaled = Mul(h, c)
                next = Add(scaled, a)
                out = Tanh(next)
            }>
    }"""
    check(text, {"s": floats(3), "x": floats(3, 5), "w": floats(5, 3)})


CELLS = [
    ("RNN", 1, ""),
    ("RNN", 1, ", clip = 0.5"),
    ("GRU", 3, ""),
    ("GRU", 3, ", linear_before_reset = 1, clip = 1.0"),
    ("LSTM", 4, ""),
    ("LSTM", 4, ", input_forget = 1"),
    ("LSTM", 4, ", clip = 0.7"),
]


@pytest.mark.parametrize(("cell", "direction"), list(itertools.product(CELLS, ["forward", "reverse", "bidirectional"])))
def test_recurrent_cells(cell, direction):
    op, gates, options = cell
    count, is_lstm = 1 + (direction == "bidirectional"), op == "LSTM"
    shapes = {"w": (count, gates * 5, 3), "r": (count, gates * 5, 5), "b": (count, gates * 10), "h": (count, 4, 5)}
    shapes |= {"c": (count, 4, 5), "p": (count, 15)} if is_lstm else {}
    text = f"""g (float[t, 4, 3] x, int32[4] lengths, {", ".join(f"float{list(s)} {n}" for n, s in shapes.items())})
        => (float[?, ?, ?, ?] y, float[?, ?, ?] last {", float[?, ?, ?] memory" * is_lstm}) {{
        y, last {", memory" * is_lstm} = {op}<hidden_size = 5, direction = "{direction}" {options}>
            (x, w, r, b, lengths, h {", c, p" * is_lstm})
    }}"""
    feeds = {name: floats(*shape) / 2 for name, shape in shapes.items()}
    check(text, feeds | {"x": floats(6, 4, 3), "lengths": np.array([6, 1, 0, 4], "int32")})


def test_sizes_that_are_computed_from_data():
    text = """g (float[n] x, float step) => (float[?, 2] tiled, float[?] range, float[?] head, float[?] padded)
        <float zero = {0}, int64[1] first = {0}, int64[2] column = {-1, 1}, int64[1] two = {2}, int64[1] one = {1}> {
        is_positive = Greater(x, zero)
        ones = Cast<to = 7>(is_positive)
        count = ReduceSum(ones)
        head = Slice(x, first, count)
        standing = Reshape(head, column)
        repeats = Concat<axis = 0>(count, two)
        tiled = Tile(standing, repeats)
        top = ReduceMax<keepdims = 0>(x)
        range = Range(zero, top, step)
        pads = Concat<axis = 0>(count, one)
        padded = Pad(x, pads)
    }"""
    check(text, *({"x": floats(n), "step": np.float32(0.3)} for n in (7, 2000)))


def test_choosing_elements():
    text = """g (float[n, m] x, int64[1] k) => (int64[2, ?] at, float[?] kept, float[?, m] top, int64[?, m] where)
        <float half = {0.5}, int64[1] flat = {-1}> {
        is_large = Greater(x, half)
        at = NonZero(is_large)
        mask = Reshape(is_large, flat)
        kept = Compress(x, mask)
        rounded = Round(x)
        top, where = TopK<axis = 0, largest = 0>(rounded, k)
    }"""
    check(text, {"x": floats(300, 5), "k": integers(70)}, {"x": floats(4, 3) - 9, "k": integers(1)})


@pytest.mark.parametrize("options", ["sorted = 1", "sorted = 0", "axis = 0", "axis = 1, sorted = 0"])
def test_unique(options):
    shape = "?, ?" if "axis" in options else "?"
    text = f"""g (int64[n, m] x) => (int64[{shape}] y, int64[?] first, int64[?] inverse, int64[?] counts) {{
        y, first, inverse, counts = Unique<{options}>(x)
    }}"""
    check(text, *({"x": RANDOM.integers(-1, 2, shape)} for shape in [(90, 3), (2, 40), (1, 1)]))


@pytest.mark.parametrize("is_centred", [0, 1])
def test_non_max_suppression(is_centred):
    text = f"""g (float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] overlap, float[1] least)
        => (int64[?, 3] y) {{
        y = NonMaxSuppression<center_point_box = {is_centred}>(boxes, scores, most, overlap, least)
    }}"""
    limits = [(5, 0.3, 0.0), (2**40, 0.1, -1.0), (0, 0.5, 0.0), (9, 0.5, 99.0)]
    calls = [
        {"boxes": np.abs(floats(2, 60, 4)), "scores": floats(2, 3, 60), "most": integers(most)}
        | {"overlap": np.float32([overlap]), "least": np.float32([least])}
        for most, overlap, least in limits
    ]
    check(text, *calls)


@pytest.mark.parametrize("reduction", ["add", "mul", "min", "max"])
def test_scatters_with_repeated_indices(reduction):
    text = f"""g (float[4, 5, d] x, int64[k, 2] at, float[k, d] rows, int64[3, k, d] each, float[3, k, d] values)
        => (float[4, 5, d] y, float[4, 5, d] z) {{
        y = ScatterND<reduction = "{reduction}">(x, at, rows)
        z = ScatterElements<axis = 1, reduction = "{reduction}">(x, each, values)
    }}"""
    feeds = {"x": floats(4, 5, 19), "at": RANDOM.integers(-4, 4, (30, 2)), "rows": floats(30, 19)}
    check(text, feeds | {"each": RANDOM.integers(-5, 5, (3, 30, 19)), "values": floats(3, 30, 19)})


def test_an_index_that_is_out_of_range_in_one_axis_is_an_error():
    text = "g (float[4, 5] x, int64[1, 2] at, float[1] new) => (float[4, 5] y) { y = ScatterND(x, at, new) }"
    with pytest.raises(Exception, match="out of range"):
        fuselift.InferenceSession(model(text)).run(
            None, {"x": floats(4, 5), "at": integers(0, 5)[None], "new": floats(1)}
        )
