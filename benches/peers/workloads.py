"""The fusion workloads, each written once against the namespace `m` of dialects.py."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


def aligned(array: np.ndarray) -> np.ndarray:
    """A copy that starts on a cache line, as JAX's and PyTorch's own arrays do."""
    space = np.empty(array.nbytes + 64, np.uint8)
    start = -space.ctypes.data % 64
    copy = space[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@dataclass(frozen=True)
class Arg:
    """An input: uniform random values in [low, high)."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    low: float = -2.0
    high: float = 2.0


@dataclass(frozen=True)
class Workload:
    body: Callable
    args: tuple[Arg, ...]

    def inputs(self) -> list[np.ndarray]:
        rng = np.random.default_rng(0)
        return [aligned(rng.uniform(a.low, a.high, a.shape).astype(a.dtype)) for a in self.args]


WORKLOADS: dict[str, Workload] = {}


def workload(*args: Arg) -> Callable:
    def register(body: Callable) -> Callable:
        WORKLOADS[body.__name__] = Workload(body, args)
        return body

    return register


@workload(Arg((64,)), Arg((64,)))
def tiny_chain(m: Any, x: Any, y: Any) -> tuple:
    return (m.tanh(m.maximum(x * y + 0.5, 0.0) - y) * x + m.abs(y),)


@workload(*[Arg((1 << 16,))] * 3)
def muladd_l2(m: Any, a: Any, b: Any, c: Any) -> tuple:
    return (a * b + c,)


@workload(*[Arg((1 << 24,))] * 3)
def muladd_dram(m: Any, a: Any, b: Any, c: Any) -> tuple:
    return (a * b + c,)


@workload(Arg((256, 3072)), Arg((3072,)))
def bias_gelu(m: Any, x: Any, bias: Any) -> tuple:
    h = x + bias
    return (h * (m.erf(h / 1.4142135623730951) + 1.0) * 0.5,)


@workload(Arg((256, 2816)), Arg((256, 2816)))
def swiglu(m: Any, gate: Any, up: Any) -> tuple:
    return (gate * m.sigmoid(gate) * up,)


@workload(*[Arg((1 << 20,))] * 3, Arg((1 << 20,), low=0.01))
def adam(m: Any, weight: Any, grad: Any, mean: Any, var: Any) -> tuple:
    mean = mean * 0.9 + grad * 0.1
    var = var * 0.999 + grad * grad * 0.001
    return weight - mean * 0.001 / (m.sqrt(var) + 1e-8), mean, var


@workload(Arg((64, 2048)), Arg((64, 2048)), Arg((2048,)), Arg((64, 512)))
def lstm_cell(m: Any, from_x: Any, from_h: Any, bias: Any, cell: Any) -> tuple:
    gates = from_x + from_h + bias
    i, f, g, o = (gates[:, k * 512 : (k + 1) * 512] for k in range(4))
    cell = m.sigmoid(f) * cell + m.sigmoid(i) * m.tanh(g)
    return m.sigmoid(o) * m.tanh(cell), cell


@workload(*[Arg((1 << 18,), low=5, high=50)] * 2, Arg((1 << 18,), low=0.25, high=5))
def black_scholes(m: Any, spot: Any, strike: Any, years: Any) -> tuple:
    def cdf(z: Any) -> Any:
        return (m.erf(z * 0.7071067811865476) + 1.0) * 0.5

    spread = m.sqrt(years) * 0.3
    d1 = (m.log(spot / strike) + years * 0.065) / spread
    discounted = strike * m.exp(years * -0.02)
    call = spot * cdf(d1) - discounted * cdf(d1 - spread)
    return call, call - spot + discounted


@workload(Arg((4, 64, 56, 56)), Arg((4, 64, 56, 56)), Arg((64, 1, 1)), Arg((64, 1, 1), low=0.1))
def batchnorm_add_relu(m: Any, x: Any, skip: Any, mean: Any, var: Any) -> tuple:
    return (m.maximum((x - mean) / m.sqrt(var + 1e-5) + skip, 0.0),)


@workload(Arg((512, 768)), Arg((512, 768)), Arg((768,)), Arg((768,)))
def add_layernorm(m: Any, x: Any, skip: Any, scale: Any, bias: Any) -> tuple:
    h = x + skip
    d = h - m.mean(h, 1)
    return (d / m.sqrt(m.mean(d * d, 1) + 1e-5) * scale + bias,)


@workload(Arg((512, 2048), "float16"), Arg((2048,), "float16"))
def rmsnorm_f16(m: Any, x: Any, scale: Any) -> tuple:
    h = m.cast(x, "float32")
    h = h / m.sqrt(m.mean(h * h, 1) + 1e-6) * m.cast(scale, "float32")
    return (m.cast(h, "float16"),)


@workload(Arg((12, 256, 256), low=-30, high=30), Arg((256, 256)))
def masked_softmax(m: Any, scores: Any, mask: Any) -> tuple:
    s = m.where(mask > -1.0, scores * 0.125, -1e9)
    e = m.exp(s - m.max(s, 2))
    return (e / m.sum(e, 2),)


@workload(Arg((32, 32000), low=-10, high=10))
def logsumexp(m: Any, logits: Any) -> tuple:
    top = m.max(logits, 1)
    return (m.log(m.sum(m.exp(logits - top), 1)) + top,)


@workload(Arg((1024, 1024)), Arg((1024, 1024)))
def column_sums(m: Any, grad: Any, x: Any) -> tuple:
    return m.sum(grad * x, 0), m.sum(grad, 0)


@workload(Arg((16, 512, 64)), Arg((512, 64)), Arg((512, 64)))
def rope(m: Any, q: Any, cos: Any, sin: Any) -> tuple:
    return (q * cos + m.concat([-q[:, :, 32:], q[:, :, :32]], 2) * sin,)


@workload(Arg((1024, 1024)), Arg((1024, 1024)))
def transpose_add(m: Any, a: Any, b: Any) -> tuple:
    return (a + m.transpose(b, (1, 0)) * 0.5,)


@workload(Arg((4, 224, 224, 3), "uint8", 0, 256), Arg((3, 1, 1)), Arg((3, 1, 1), low=0.2))
def image_to_nchw(m: Any, pixels: Any, mean: Any, std: Any) -> tuple:
    x = m.transpose(m.cast(pixels, "float32"), (0, 3, 1, 2))
    return ((x / 255.0 - mean) / std,)


@workload(Arg((512, 1, 3)), Arg((1, 512, 3)))
def pairwise_rbf(m: Any, a: Any, b: Any) -> tuple:
    d = a - b
    return (m.exp(m.sum(d * d, 2) * -0.5),)
