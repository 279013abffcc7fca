"""Sorting, and what is built on it."""

import math
from typing import Any

import numpy as np

from .dispatch import implements
from .operands import as_array, delivered, is_float
from .shapes import axes_of, one_axis
from .tracer import Tracer, new_array, read


@implements(np.argsort)
def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tracer:
    a = np.ravel(a) if axis is None else np.atleast_1d(a)
    return new_array(read(a).argsort(one_axis(axis or 0, a.ndim)))


@implements(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tracer:
    a = np.ravel(a) if axis is None else as_array(a)
    return new_array(read(a).sort(one_axis(axis or 0, a.ndim)))


@implements(np.median)
def median(a: Any, axis: Any = None, out: Any = None, overwrite_input: bool = False, keepdims: bool = False) -> Any:
    a = as_array(a)
    axes = axes_of(axis, a.ndim)
    count, others = math.prod(a.shape[axis] for axis in axes), [axis for axis in range(a.ndim) if axis not in axes]
    rows = sort(np.transpose(a, [*others, *axes]).reshape([*(a.shape[axis] for axis in others), count]))
    middle = np.mean(rows[..., (count - 1) // 2 : count // 2 + 1], -1)
    if is_float(read(a)) and count > 0:
        middle = np.where(np.isnan(rows[..., -1]), rows[..., -1], middle)[()]
    return delivered(np.expand_dims(middle, axes) if keepdims else middle, out)
