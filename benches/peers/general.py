"""A second suite, of awkward sizes, axes and dtypes: compare.py --suite general"""

from typing import Any

from workloads import Arg, workload


def softmax(m: Any, x: Any, axis: int) -> Any:
    e = m.exp(x - m.max(x, axis))
    return e / m.sum(e, axis)


def standardised(m: Any, x: Any, axis: int) -> Any:
    d = x - m.mean(x, axis)
    return d / m.sqrt(m.mean(d * d, axis) + 1e-5)


@workload(Arg((100003, 3)))
def normalise_3(m: Any, v: Any) -> tuple:
    return (v / m.sqrt(m.sum(v * v, 1) + 1e-3),)


@workload(Arg((100003, 3)), Arg((3,)), Arg((3,)))
def affine_3(m: Any, x: Any, scale: Any, shift: Any) -> tuple:
    return (x * scale + shift,)


@workload(Arg((50001, 7)))
def softmax_7(m: Any, x: Any) -> tuple:
    return (softmax(m, x, 1),)


@workload(Arg((20011, 21)))
def softmax_21(m: Any, x: Any) -> tuple:
    return (softmax(m, x, 1),)


@workload(Arg((20011, 21)), Arg((21,)))
def layernorm_21(m: Any, x: Any, scale: Any) -> tuple:
    return (standardised(m, x, 1) * scale,)


@workload(Arg((101, 4995)), Arg((4995,)))
def layernorm_4995(m: Any, x: Any, scale: Any) -> tuple:
    return (standardised(m, x, 1) * scale,)


@workload(Arg((8, 21, 4995)))
def softmax_middle(m: Any, x: Any) -> tuple:
    return (softmax(m, x, 1),)


@workload(Arg((37, 300, 67)))
def norm_middle(m: Any, x: Any) -> tuple:
    return (standardised(m, x, 1),)


@workload(Arg((64, 999, 5)))
def sum_middle_5(m: Any, x: Any) -> tuple:
    return (m.sum(x * x, 1),)


@workload(Arg((200003, 3)))
def column_max_3(m: Any, x: Any) -> tuple:
    return (m.max(m.abs(x), 0),)


@workload(Arg((1000003,)), Arg((1000003,)))
def mean_square_error(m: Any, a: Any, b: Any) -> tuple:
    return (m.mean((a - b) * (a - b), 0),)


@workload(Arg((702, 702)))
def laplacian(m: Any, u: Any) -> tuple:
    return (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - u[1:-1, 1:-1] * 4.0,)


@workload(Arg((66, 66, 66), "float64"))
def heat_3d_f64(m: Any, u: Any) -> tuple:
    along = u[:-2, 1:-1, 1:-1] + u[2:, 1:-1, 1:-1] + u[1:-1, :-2, 1:-1] + u[1:-1, 2:, 1:-1]
    return ((along + u[1:-1, 1:-1, :-2] + u[1:-1, 1:-1, 2:]) * 0.125 + u[1:-1, 1:-1, 1:-1] * 0.25,)


@workload(Arg((32, 112, 112)))
def strided_taps(m: Any, x: Any) -> tuple:
    return (m.maximum(m.maximum(x[:, ::2, ::2], 0.0) + x[:, 1::2, ::2], 0.5) + x[:, ::2, 1::2] * x[:, 1::2, 1::2],)


@workload(Arg((701, 699)))
def rolled_difference(m: Any, x: Any) -> tuple:
    return (m.concat([x[:, 1:], x[:, :1]], 1) - x,)


@workload(Arg((300007,), low=-50, high=50), Arg((300007,)))
def polar(m: Any, angle: Any, radius: Any) -> tuple:
    return radius * m.cos(angle), radius * m.sin(angle)


@workload(Arg((100003,), "float64", -10, 10))
def damped_wave_f64(m: Any, t: Any) -> tuple:
    return (m.exp(m.abs(t) * -0.25) * m.sin(t * 3.0) + m.tanh(t),)


@workload(Arg((300, 1, 3), "float64"), Arg((1, 300, 3), "float64"))
def nbody_f64(m: Any, a: Any, b: Any) -> tuple:
    d = b - a
    square = m.sum(d * d, 2) + 0.01
    return (m.sum(d / (square * m.sqrt(square)), 1),)


@workload(*[Arg((500009,), "float16", 0.5, 2)] * 2)
def axpy_f16(m: Any, x: Any, y: Any) -> tuple:
    return (x * 0.75 + y,)


@workload(*[Arg((1000003,), "uint8", 0, 100)] * 2)
def blend_u8(m: Any, a: Any, b: Any) -> tuple:
    return (m.where(a > b, a - b, a + b),)


@workload(Arg((999, 501), "int16", -100, 100), Arg((501,), "int16", -100, 100))
def scale_i16(m: Any, x: Any, gain: Any) -> tuple:
    return (x * gain + 7,)


@workload(Arg((999, 501)), Arg((999, 501), "int8", -3, 3))
def masked_mean(m: Any, x: Any, flags: Any) -> tuple:
    keep = m.cast(flags, "float32") > 0.5
    return (m.sum(m.where(keep, x, 0.0), 1) / (m.sum(m.cast(keep, "float32"), 1) + 1.0),)


@workload(Arg((999, 701)))
def transpose_odd(m: Any, x: Any) -> tuple:
    return (m.transpose(x, (1, 0)) * 2.0,)


@workload(Arg((4, 197, 12, 64)))
def split_heads(m: Any, x: Any) -> tuple:
    return (m.transpose(x * 0.125, (0, 2, 1, 3)),)


@workload(Arg((4, 3, 223, 225), low=0, high=1))
def image_to_nhwc(m: Any, x: Any) -> tuple:
    return (m.transpose(x * 255.0 + 0.5, (0, 2, 3, 1)),)


@workload(Arg((128, 64, 1)), Arg((1, 64, 128)))
def broadcast_product(m: Any, a: Any, b: Any) -> tuple:
    return (m.sum(a * b, 1),)


@workload(Arg((256, 1, 21)), Arg((1, 257, 21)))
def distances_21(m: Any, a: Any, b: Any) -> tuple:
    return (m.sqrt(m.sum((a - b) * (a - b), 2)),)


@workload(Arg((999, 501)), Arg((999, 501), "bool", -1, 1))
def bool_mask(m: Any, x: Any, keep: Any) -> tuple:
    return m.where(keep, x, 0.0) * 2.0, x > 0.5
