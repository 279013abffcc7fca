"""Functions that are short compositions of others. Many more need no code here: see `functions._through_numpy`."""

import math
import operator
from typing import Any

import numpy as np

from .creation import arange, eye
from .dispatch import implements
from .operands import as_array, assign, delivered, promoted
from .scalars import examples
from .shapes import as_shape, axes_of, one_axis
from .trace import refuse


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a, n = as_array(a), operator.index(n)
    if n < 0 or (a.ndim == 0 and n > 0):
        raise ValueError(f"there is no difference of order {n} of an array of shape {examples(a.shape)}")
    if n == 0:
        return a
    before = (slice(None),) * one_axis(axis, a.ndim)
    edge = (*a.shape[: len(before)], 1, *a.shape[len(before) + 1 :])
    parts = [as_array(part) for part in (prepend, a, append) if part is not None]
    a = np.concatenate([part if part.ndim else np.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        a = (np.not_equal if a.dtype == bool else np.subtract)(a[(*before, slice(1, None))], a[(*before, slice(-1))])
    return a


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    a = as_array(a)
    if returned:
        refuse("numpy.average with `returned`")
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    weights, axes = as_array(weights), axes_of(axis, a.ndim)
    if weights.shape != a.shape:
        if axis is None or weights.shape != tuple(a.shape[axis] for axis in axes):
            raise ValueError(f"weights of shape {examples(weights.shape)} do not fit {examples(a.shape)} on {axes}")
        ordered = np.transpose(weights, [axes.index(axis) for axis in sorted(axes)])
        weights = ordered.reshape([size if axis in axes else 1 for axis, size in enumerate(a.shape)])
    if any(a.shape[axis] == 0 for axis in axes):
        raise ZeroDivisionError("there are no weights to normalise by")
    dtype = np.result_type(promoted(a, weights), *(["f8"] if a.dtype.kind in "biu" else []))
    total = np.sum(weights, axes, dtype, keepdims=keepdims)
    return np.sum(np.multiply(a, weights, dtype=dtype), axes, keepdims=keepdims) / total


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Any:
    return delivered(np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype), out)


@implements(np.cross, np.linalg.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Any:
    a, b = (np.moveaxis(as_array(operand), axis, -1) for operand in (a, b))
    if a.shape[-1] not in (2, 3) or b.shape[-1] not in (2, 3):
        raise ValueError(f"there is no cross product of the shapes {examples(a.shape)} and {examples(b.shape)}")
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        refuse(f"numpy.cross of the shapes {examples(a.shape)} and {examples(b.shape)}", "it needs 3 components")
    return np.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], axis)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Any, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"`indexing` must be 'xy' or 'ij', not {indexing!r}")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    shapes = [[-1 if other == axis else 1 for other in range(len(xi))] for axis in axes]
    grids = tuple(np.reshape(as_array(x), shape) for x, shape in zip(xi, shapes, strict=True))
    grids = grids if sparse else np.broadcast_arrays(*grids)
    return tuple(grid.copy() for grid in grids) if copy else grids


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    rank = max(a.ndim, b.ndim)
    pairs = list(zip((1,) * (rank - a.ndim) + a.shape, (1,) * (rank - b.ndim) + b.shape, strict=True))
    blocks = a.reshape([n for outer, _ in pairs for n in (outer, 1)]) * b.reshape(
        [n for _, inner in pairs for n in (1, inner)]
    )
    return blocks.reshape([outer * inner for outer, inner in pairs])[()]


@implements(np.diag)
def diag(v: Any, k: int = 0) -> Any:
    v = as_array(v)
    if v.ndim not in (1, 2):
        raise ValueError(f"np.diag takes a vector or a matrix, not the shape {examples(v.shape)}")
    if v.ndim == 2:
        return np.diagonal(v, k)
    return np.where(eye(v.size + abs(k), k=k, dtype=bool), np.pad(v, (max(k, 0), max(-k, 0))), v.dtype.type(0))


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim != 2 or np.ndim(val) > 1 or np.shape(val) not in ((), (1,), a.shape[1:]):
        refuse(f"numpy.fill_diagonal of the shape {examples(a.shape)} with the shape {examples(np.shape(val))}")
    assign(a, val, where=eye(*a.shape, dtype=bool))


@implements(np.cov)
def cov(m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: Any = None) -> Any:
    parts = [as_array(part) for part in (m, y) if part is not None]
    rows = np.concatenate([np.atleast_2d(part if rowvar else part.T) for part in parts], dtype=np.float64)
    centred = rows - rows.mean(1, keepdims=True)
    freedom = max(rows.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    return np.squeeze(centred @ centred.T / freedom)


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = cov(x, y, rowvar)
    if covariance.ndim == 0:
        return covariance / covariance
    deviations = np.sqrt(np.diagonal(covariance))
    return np.clip(covariance / deviations[:, None] / deviations, -1, 1)


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    shape, indices = as_shape(shape), as_array(indices)
    # A negative index is an error here, so it is moved beyond the end.
    rest = arange(math.prod(shape))[np.where(indices < 0, math.prod(shape), indices)]
    return tuple(rest // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any) -> Any:
    a1, a2 = as_array(a1), as_array(a2)
    return a1.shape == a2.shape and np.all(a1 == a2).item()
