"""The rows of jit.py as loops for Numba, which has no f16. Sums may be reordered, so that they can be vectorised."""

import math

import numba
import numpy as np
from numpy import float32 as f32
from numpy import ndarray

njit = numba.njit(error_model="numpy", fastmath={"reassoc", "nsz"})


@njit
def sigmoid(x: f32) -> f32:
    return f32(1) / (f32(1) + np.exp(-x))


@njit
def cdf(z: f32) -> f32:
    return (f32(math.erf(z * f32(0.7071067811865476))) + f32(1)) * f32(0.5)


@njit
def tiny_chain(x: ndarray, y: ndarray) -> tuple:
    return (np.tanh(np.maximum(x * y + f32(0.5), f32(0)) - y) * x + np.abs(y),)


@njit
def muladd_l2(a: ndarray, b: ndarray, c: ndarray) -> tuple:
    y = np.empty_like(a)
    for i in range(len(a)):
        y[i] = a[i] * b[i] + c[i]
    return (y,)


muladd_dram = muladd_l2


@njit
def bias_gelu(x: ndarray, bias: ndarray) -> tuple:
    y = np.empty_like(x)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            y[i, j] = (x[i, j] + bias[j]) * cdf(x[i, j] + bias[j])
    return (y,)


@njit
def swiglu(gate: ndarray, up: ndarray) -> tuple:
    y = np.empty_like(up)
    for i in range(up.shape[0]):
        for j in range(up.shape[1]):
            y[i, j] = gate[i, j] * sigmoid(gate[i, j]) * up[i, j]
    return (y,)


@njit
def adam(weight: ndarray, grad: ndarray, mean: ndarray, var: ndarray) -> tuple:
    w, m, v = np.empty_like(weight), np.empty_like(mean), np.empty_like(var)
    for i in range(len(w)):
        new_mean = mean[i] * f32(0.9) + grad[i] * f32(0.1)
        new_var = var[i] * f32(0.999) + grad[i] * grad[i] * f32(0.001)
        w[i], m[i], v[i] = weight[i] - new_mean * f32(0.001) / (np.sqrt(new_var) + f32(1e-8)), new_mean, new_var
    return w, m, v


@njit
def lstm_cell(from_x: ndarray, from_h: ndarray, bias: ndarray, cell: ndarray) -> tuple:
    h, c, n = np.empty_like(cell), np.empty_like(cell), cell.shape[1]
    for i in range(cell.shape[0]):
        gates = from_x[i] + from_h[i] + bias
        for j in range(n):
            c[i, j] = sigmoid(gates[n + j]) * cell[i, j] + sigmoid(gates[j]) * np.tanh(gates[2 * n + j])
            h[i, j] = sigmoid(gates[3 * n + j]) * np.tanh(c[i, j])
    return h, c


@njit
def black_scholes(spot: ndarray, strike: ndarray, years: ndarray) -> tuple:
    call, put = np.empty_like(spot), np.empty_like(spot)
    for i in range(len(spot)):
        spread = np.sqrt(years[i]) * f32(0.3)
        d1 = (np.log(spot[i] / strike[i]) + years[i] * f32(0.065)) / spread
        discounted = strike[i] * np.exp(years[i] * f32(-0.02))
        call[i] = spot[i] * cdf(d1) - discounted * cdf(d1 - spread)
        put[i] = call[i] - spot[i] + discounted
    return call, put


@njit
def batchnorm_add_relu(x: ndarray, skip: ndarray, mean: ndarray, var: ndarray) -> tuple:
    y = np.empty_like(x)
    for n, c in np.ndindex(x.shape[:2]):
        centre, deviation = mean[c, 0, 0], np.sqrt(var[c, 0, 0] + f32(1e-5))
        plane, added, result = x[n, c].ravel(), skip[n, c].ravel(), y[n, c].ravel()
        for i in range(len(plane)):
            result[i] = max((plane[i] - centre) / deviation + added[i], f32(0))
    return (y,)


@njit
def add_layernorm(x: ndarray, skip: ndarray, scale: ndarray, bias: ndarray) -> tuple:
    y, n = np.empty_like(x), x.shape[1]
    for i in range(x.shape[0]):
        row, total, squares = y[i], f32(0), f32(0)
        for j in range(n):
            row[j] = x[i, j] + skip[i, j]
            total += row[j]
        mean = total / f32(n)
        for j in range(n):
            squares += (row[j] - mean) * (row[j] - mean)
        deviation = np.sqrt(squares / f32(n) + f32(1e-5))
        for j in range(n):
            row[j] = (row[j] - mean) / deviation * scale[j] + bias[j]
    return (y,)


@njit
def masked_softmax(scores: ndarray, mask: ndarray) -> tuple:
    y = np.empty_like(scores)
    for h, i in np.ndindex(scores.shape[:2]):
        row, total = y[h, i], f32(0)
        for j in range(len(row)):
            row[j] = scores[h, i, j] * f32(0.125) if mask[i, j] > -1 else f32(-1e9)
        top = row.max()
        for j in range(len(row)):
            row[j] = np.exp(row[j] - top)
            total += row[j]
        row /= total
    return (y,)


@njit
def logsumexp(logits: ndarray) -> tuple:
    y = np.empty((len(logits), 1), f32)
    for i in range(len(logits)):
        top, total = logits[i].max(), f32(0)
        for j in range(logits.shape[1]):
            total += np.exp(logits[i, j] - top)
        y[i] = np.log(total) + top
    return (y,)


@njit
def column_sums(grad: ndarray, x: ndarray) -> tuple:
    products, sums = np.zeros((1, x.shape[1]), f32), np.zeros((1, x.shape[1]), f32)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            products[0, j] += grad[i, j] * x[i, j]
            sums[0, j] += grad[i, j]
    return products, sums


@njit
def rope(q: ndarray, cos: ndarray, sin: ndarray) -> tuple:
    y, half = np.empty_like(q), q.shape[2] // 2
    for h, i in np.ndindex(q.shape[:2]):
        for j in range(half):
            y[h, i, j] = q[h, i, j] * cos[i, j] - q[h, i, j + half] * sin[i, j]
        for j in range(half):
            y[h, i, j + half] = q[h, i, j + half] * cos[i, j + half] + q[h, i, j] * sin[i, j + half]
    return (y,)


@njit
def transpose_add(a: ndarray, b: ndarray) -> tuple:
    return (a + b.T * f32(0.5),)


@njit
def image_to_nchw(pixels: ndarray, mean: ndarray, std: ndarray) -> tuple:
    images, height, width, channels = pixels.shape
    y = np.empty((images, channels, height, width), f32)
    for n, c, i in np.ndindex(images, channels, height):
        for j in range(width):
            y[n, c, i, j] = (f32(pixels[n, i, j, c]) / f32(255) - mean[c, 0, 0]) / std[c, 0, 0]
    return (y,)


@njit
def pairwise_rbf(a: ndarray, b: ndarray) -> tuple:
    y = np.empty((a.shape[0], b.shape[1], 1), f32)
    for i, j in np.ndindex(y.shape[:2]):
        squared = f32(0)
        for k in range(3):
            squared += (a[i, 0, k] - b[0, j, k]) ** 2
        y[i, j, 0] = np.exp(squared * f32(-0.5))
    return (y,)


@njit
def heat_step(u: ndarray, new: ndarray, rate: float) -> ndarray:
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            new[i, j] = u[i, j] + rate * (u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - 4 * u[i, j])
    return new


@njit
def nbody_step(position: ndarray, velocity: ndarray, mass: ndarray, dt: float) -> tuple:
    velocity = velocity.copy()
    for i in range(len(mass)):
        ax = ay = az = 0.0
        for j in range(len(mass)):
            dx, dy, dz = (
                position[j, 0] - position[i, 0],
                position[j, 1] - position[i, 1],
                position[j, 2] - position[i, 2],
            )
            squared = dx * dx + dy * dy + dz * dz + 0.01
            pull = mass[j] / (squared * np.sqrt(squared))
            ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
        velocity[i, 0] += dt * ax
        velocity[i, 1] += dt * ay
        velocity[i, 2] += dt * az
    return position + dt * velocity, velocity


@njit
def empty_call(a: ndarray, b: ndarray) -> ndarray:
    return a + b


@njit
def scalar_call(a: ndarray, scale: float) -> ndarray:
    return np.abs(a) * scale
