"""Each lowered op against eager, forward and backward. A function has many, as compiling takes the time."""

import math

import pytest
import torch
import torch.nn.functional as F

FLOATS = [torch.float32, torch.float64, torch.bfloat16, torch.float16]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 8.0, 1000.0, -1000.0, math.inf, -math.inf, math.nan]


def floats(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype)


def variable(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def integers(*shape, dtype=torch.int64):
    return torch.randint(-100, 100, shape).to(dtype)


UNARY = """neg abs sign floor ceil trunc round frac reciprocal sqrt rsqrt exp exp2 expm1 log log1p sin cos tan asin acos
    atan sinh cosh tanh asinh acosh atanh erf erfc sigmoid relu isnan isinf logical_not nan_to_num"""


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_one_operand(check, dtype):
    functions = [getattr(torch, name) for name in UNARY.split()]
    functions += [] if dtype == torch.float64 else [torch.log2, torch.log10]
    x = torch.cat([floats(60, dtype=dtype), torch.tensor(SPECIAL, dtype=dtype)])
    check(lambda x: [function(x) for function in functions], [x])


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_two_operands(check, dtype):
    def function(x, y):
        arithmetic = [x + y, x - y, x * y, x / y, 1 - x, x * 0.1, x / 3, torch.atan2(x, y), torch.logaddexp(x, y)]
        powers = [x**y, x**2, x**3, x**-1, x**-2, x**0, x**1.7, 2**x, x.abs() ** 0.5, x.abs() ** -0.5]
        bounds = [torch.minimum(x, y), torch.maximum(x, y), x.clamp(-1, 0.5), x.clamp(min=y), x.clamp_max(0)]
        logic = [x == y, x != y, x < y, x <= 0.5, x > -1, x >= y, torch.logical_xor(x, y)]
        choices = [torch.where(x > y, x, 2.0), x.masked_fill(y > 0, -math.inf)]
        return arithmetic, powers, bounds, logic, choices

    special = torch.tensor(SPECIAL, dtype=dtype)
    check(function, [special[:, None], special.clone()])


def test_quotients_of_floats(check):
    def function(x, y):
        return x // y, x % y, x.fmod(y), x.div(y, rounding_mode="trunc"), 3 % y, x // 0.25

    check(function, [floats(9, 1) * 9, torch.cat([floats(20), torch.zeros(1)])])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(check, dtype):
    def function(x, y):
        arithmetic = [x + y, x.sub(y, alpha=3), x * y, -x, x.abs(), x.sign(), x**2, x.floor(), x.clamp(3, 50), x / y]
        quotients = [x // 7, x % 7, x.fmod(7), x.div(7, rounding_mode="trunc")]
        bits = [x & y, x | 5, x ^ y, ~x, x << 2, x >> 3, x < y, x == 4, x > 0.5]
        return arithmetic, quotients, bits, [x.sum(), x.amax(0), x.argmin(1), x.prod(0), x.any(1), x.exp2(), x.sqrt()]

    check(function, [integers(5, 19, dtype=dtype), integers(19, dtype=dtype)])


def test_bools(check):
    def function(p, q):
        return p + q, p * q, p & q, p | True, ~p, p == q, p.sum(1), p.all(0), p.any(), p.amax(1), p * 2, p + 0.5, p / q

    check(function, [floats(4, 33) > 0, floats(33) > 0])


def test_promotion_and_casts(check):
    def function(tensors):
        sums = [(x + y, x * y[0], x <= y[0]) for x in tensors for y in tensors]
        return sums, [x.to(y.dtype) for x in tensors for y in tensors], [x * 2.5 for x in tensors]

    dtypes = [torch.bool, torch.uint8, torch.int32, torch.float16, torch.bfloat16, torch.float64]
    check(function, [[(floats(11) * 20).to(dtype) for dtype in dtypes]])


def test_halves_compute_in_f32_and_round_after_each_op(check):
    def function(x, y):
        return x * 1e5 * 1e-5, y * 1e5, (x + y) - x, y == 0.1, y.new_full((5000,), 1.0).sum()

    check(function, [torch.full((9,), 2048.0).half(), torch.full((9,), 0.1).half()], tolerance=0)


ACTIVATIONS = """relu relu6 gelu silu elu celu selu leaky_relu hardtanh hardsigmoid hardswish hardshrink softshrink
    softplus softsign mish logsigmoid glu tanhshrink"""


def test_activations(check):
    functions = [getattr(F, name) for name in ACTIVATIONS.split()]

    def function(x, slope):
        others = [F.gelu(x, approximate="tanh"), F.prelu(x, slope), F.threshold(x, 0.1, 2.0), x.sigmoid().logit()]
        return [function(x) for function in functions], others

    check(function, [(variable(3, 4, 10) * 3).detach().requires_grad_(), variable(4)])


def test_gradients_of_arithmetic(check):
    def function(x, y):
        mixed = [x.lerp(y, 0.3), x.lerp(y, y), x.addcmul(y, x, value=2), x.addcdiv(x, y), x.add(y, alpha=0.5)]
        return mixed, x / y, x.abs() ** y, x.tanh().asin(), x.maximum(y), x.clamp(-1, 1), x.atan2(y), x.erf().exp()

    check(function, [variable(5, 7), variable(7)])


@pytest.mark.parametrize("shape", [(3, 5, 17), (1, 2, 1)])
def test_reductions(check, shape):
    def function(x):
        sums = [x.sum(), x.sum((0, 2)), x.sum(-1, keepdim=True), x.mean(1), x.sum(0, dtype=torch.float32)]
        moments = [x.var(1), x.std((0, 1), correction=0, keepdim=True), *torch.var_mean(x), x.logsumexp(2)]
        extremes = [x.max(), x.amin((1, 2)), x.argmax(), x.argmin(1), *x.detach().max(2), x.sum().sum(0)]
        return sums, moments, extremes, [x.norm(dim=1), x.norm(1), x.norm(math.inf, dim=0), F.normalize(x)]

    check(function, [variable(*shape)])


def test_softmax_and_norms(check):
    def function(x, weight, bias):
        layer = [F.layer_norm(x, (6,), weight, bias), F.layer_norm(x, (6, 6)), F.rms_norm(x, (6,), weight, 1e-6)]
        channel = [F.group_norm(x, 2, weight, bias), F.batch_norm(x, None, None, weight, bias, training=True)]
        return x.softmax(-1), x.softmax(0), x.log_softmax(1), layer, channel

    check(function, [variable(4, 6, 6), variable(6), variable(6)])


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_norms_of_halves(check, dtype):
    def function(x, weight):
        return F.layer_norm(x, (300,), weight), F.layer_norm(x, (300,), weight.float()), x.softmax(1), x.var(1)

    check(function, [floats(4, 300, dtype=dtype), floats(300, dtype=dtype)])


def test_losses(check):
    def function(x, y, classes, weight):
        entropies = [F.cross_entropy(x, classes, reduction=reduction) for reduction in ("none", "sum", "mean")]
        entropies += [F.cross_entropy(x, classes, weight, label_smoothing=0.1), F.cross_entropy(x[0], classes[0])]
        distances = [loss(x, y) for loss in (F.mse_loss, F.l1_loss, F.huber_loss, F.smooth_l1_loss)]
        return entropies, distances, F.binary_cross_entropy_with_logits(x, y.sigmoid())

    classes = torch.tensor([3, -100, 0, 6, 6])
    check(function, [variable(5, 7), variable(5, 7), classes, torch.rand(7, dtype=torch.float64)])


def test_views_of_computed_values(check):
    def function(x):
        y = x.sin()
        views = [y.view(12, 5), y.permute(2, 0, 1), y[0].t(), y[:, None], y[:1].squeeze(0), y[:, :1].expand(3, 7, 5)]
        views += [y[1:, -3:, :-1], y[:, -1], y[5:], y.transpose(0, 2).reshape(-1), *y.split([1, 3], 1), *y.unbind(0)]
        return [view * 2 for view in views], y.detach()[..., ::2] + 1

    check(function, [variable(3, 4, 5)])


def test_copies(check):
    def function(x, y):
        joined = [torch.cat([x, y.float(), x], 1), torch.cat([torch.tensor([]), x]), torch.stack([x, y], 2)]
        moved = [F.pad(x, (1, 2, -1, 3), value=0.5), x.flip(0, 1), x.roll(2, 1), x.repeat(2, 1, 3), x.tril(), x.triu(2)]
        patched = x * 2
        patched[1:3] = y[:2]
        patched[:, -1] = 7
        return joined, moved, patched

    check(function, [variable(4, 6), variable(4, 6)])


def test_new_tensors(check):
    def function(x):
        ranges = [torch.arange(5), torch.arange(2, 20, 3, dtype=torch.int16), torch.arange(-1, 1, 0.1)]
        return ranges, torch.zeros(2, 3), torch.ones_like(x), x.new_full((2,), 7), torch.full((3,), True), x + 1

    check(function, [floats(4, 3).t()])


def test_lookups(check):
    def function(x, rows, columns):
        indexed = [x[rows], x[:, -columns], x[rows[:, :1], columns], x[rows[0], :, -rows[1]], x[:, rows, rows.int()]]
        taken = [x.index_select(1, columns), x[0].gather(0, rows), (x * 2).gather(1, rows[None])]
        return indexed, taken, F.embedding(rows, x[0]) + 1

    check(function, [floats(4, 5, 6), torch.randint(4, (2, 3)), torch.randint(5, (7,))])


def test_strides_of_inputs_and_results(check):
    def function(x, y):
        return x * y, (x + 1).relu().sum(1), x.softmax(1), x.contiguous(memory_format=torch.channels_last) - 1

    x = floats(2, 6, 5, 8)
    layouts = [x.to(memory_format=torch.channels_last), x.mT, x[:, 1::2, 1:], x[:1].expand(3, -1, -1, -1), x[:0]]
    check(function, *([x, floats(x.shape[-1])] for x in layouts), dynamic=False)
