"""Matrix products and other sums of products."""

import operator
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._native import Value
from .dispatch import implements
from .operands import as_array, delivered, promoted, value_as
from .scalars import examples
from .shapes import axes_of, broadcast, common_shape, conformed, shape_of
from .trace import refuse
from .tracer import Tracer, new_array, new_result


def _terms(arrays: Sequence[Tracer], dtype: Any = None) -> tuple[list[Value], str]:
    """The operands in the dtype to multiply in, and the result's. Bools are counted, and then compared with 0."""
    dtype = promoted(*arrays) if dtype is None else dtype
    values = [value_as(array, dtype) for array in arrays]
    return [value.cast("f32") if value.dtype == "bool" else value for value in values], values[0].dtype


@implements(np.matmul, np.linalg.matmul)
def matmul_ufunc(a: Any, b: Any, /, out: Any = None, dtype: Any = None) -> Any:
    """Unlike `np.dot`, the ufunc has no loop for bf16, and so gives f32."""
    a, b = as_array(a), as_array(b)
    return matmul(a, b, out, np.matmul.resolve_dtypes((a.dtype, b.dtype, None))[-1] if dtype is None else dtype)


def matmul(a: Any, b: Any, /, out: Any = None, dtype: Any = None) -> Any:
    a, b = as_array(a), as_array(b)
    if a.ndim == 0 or b.ndim == 0 or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise ValueError(f"matmul: the shapes {examples(a.shape)} and {examples(b.shape)} do not fit together")
    (left, right), name = _terms([a, b], dtype)
    batch = common_shape([a.shape[:-2], b.shape[:-2]])
    inner = (a.shape[-1], *b.shape[-1:]) if b.ndim > 1 else a.shape[-1:]
    right = conformed(right, (*b.shape[:-2], *inner))
    if a.ndim > 2 and b.ndim > 2:
        left, right = broadcast(left, (*batch, *a.shape[-2:])), broadcast(right, (*batch, *inner))
    return delivered(new_result(left.matmul(right).cast(name)), out)


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    a, b = as_array(a), as_array(b)
    if a.ndim == 0 or b.ndim == 0:
        return np.multiply(a, b, out=out)
    return matmul(a, b, out) if b.ndim <= 2 else delivered(tensordot(a, b, (-1, -2)), out)


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    a, b = as_array(a), as_array(b)
    return tensordot(a, b, (-1, -1))[()] if a.ndim and b.ndim else dot(a, b)


implements(np.vdot)(lambda a, b: matmul(np.ravel(as_array(a)), np.ravel(as_array(b))))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(a: Any, b: Any, /, out: Any = None, axis: int = -1) -> Any:
    a, b = (np.moveaxis(as_array(operand), axis, -1) for operand in (a, b))
    return delivered(matmul_ufunc(a[..., None, :], b[..., None])[..., 0, 0][()], out)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tracer:
    a, b = as_array(a), as_array(b)
    if isinstance(axes, int | np.integer):
        axes = (range(a.ndim - operator.index(axes), a.ndim), range(axes))
    left, right = axes_of(axes[0], a.ndim), axes_of(axes[1], b.ndim)
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError(f"the axes {left} of {examples(a.shape)} and {right} of {examples(b.shape)} differ")
    first = list(range(a.ndim))
    second = [left[right.index(axis)] if axis in right else a.ndim + axis for axis in range(b.ndim)]
    return new_array(_contracted([a, b], [first, second], [label for label in first + second if label not in left]))


@implements(np.einsum)
def einsum(subscripts: Any, *operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False) -> Any:
    if not isinstance(subscripts, str):
        refuse("numpy.einsum with lists of axes", "write the subscripts as a string")
    arrays = [as_array(operand) for operand in operands]
    # NumPy checks the subscripts.
    np.einsum(subscripts, *(np.ones((1,) * array.ndim) for array in arrays))
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = [_labels(term, array.ndim) for term, array in zip(given.split(","), arrays, strict=True)]
    unnamed = sorted({label for term in terms for label in term if isinstance(label, int)})
    if not arrow:
        wanted = "..." + "".join(letter for letter in sorted(string.ascii_letters) if given.count(letter) == 1)
    kept = _labels(wanted, len(wanted.replace("...", "")) + len(unnamed))
    return delivered(new_result(_contracted(arrays, terms, kept, dtype)), out)


def _labels(term: str, rank: int) -> list[Any]:
    before, _, after = term.partition("...")
    return [*before, *range(len(before) + len(after) - rank, 0), *after]


def _contracted(arrays: list[Tracer], terms: list[list[Any]], kept: list[Any], dtype: Any = None) -> Value:
    """The sum of products over every label that is not kept. It takes the operands two at a time, from the left."""
    arrays, terms = map(list, zip(*map(_without_repeats, arrays, terms), strict=True))
    values, name = _terms(arrays, dtype)
    total, labels = values[0], terms[0]
    for position in range(1, len(values)):
        needed = {*kept, *(label for term in terms[position + 1 :] for label in term)}
        both = list(dict.fromkeys([*labels, *terms[position]]))
        outer, summed = [label for label in both if label in needed], [label for label in both if label not in needed]
        pair = [_laid_out(total, labels, outer + summed), _laid_out(values[position], terms[position], outer + summed)]
        shape = common_shape([shape_of(value) for value in pair])
        left, right = (broadcast(value, shape) for value in pair)
        total, labels = left.contract(right, range(len(outer), len(both)), False) if summed else left * right, outer
    order = [*kept, *(label for label in labels if label not in kept)]
    return _laid_out(total, labels, order).reduce("sum", range(len(kept), len(order)), False).cast(name)


def _without_repeats(array: Tracer, labels: list[Any]) -> tuple[Tracer, list[Any]]:
    for label in dict.fromkeys(labels):
        while len(axes := [axis for axis, other in enumerate(labels) if other == label][:2]) == 2:
            if array.shape[axes[0]] != array.shape[axes[1]]:
                raise ValueError(f"the axes {axes} of the shape {examples(array.shape)} share a label, and differ")
            array = np.diagonal(array, 0, *axes)  # type: ignore[assignment]
            labels = [*(other for axis, other in enumerate(labels) if axis not in axes), label]
    return array, labels


def _laid_out(value: Value, labels: list[Any], order: list[Any]) -> Value:
    """With an axis for each label in this order, of size 1 for those that it lacks."""
    moved = value.transpose([labels.index(label) for label in order if label in labels])
    return moved.expand_dims([axis for axis, label in enumerate(order) if label not in labels])


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = np.atleast_1d(as_array(a)), np.atleast_1d(as_array(v))
    if a.ndim != 1 or v.ndim != 1 or a.size == 0 or v.size == 0:
        raise ValueError(f"the operands must be vectors with elements, not {examples(a.shape)} and {examples(v.shape)}")
    if v.size > a.size:
        return correlate(v, a, mode)[::-1]
    widths = {"valid": (0, 0), "same": (v.size // 2, v.size - v.size // 2 - 1), "full": (v.size - 1, v.size - 1)}
    if mode not in widths:
        raise ValueError(f"the mode must be one of {list(widths)}, not {mode!r}")
    return matmul(np.lib.stride_tricks.sliding_window_view(np.pad(a, widths[mode]), v.size), v)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = np.atleast_1d(as_array(a)), np.atleast_1d(as_array(v))
    return correlate(v, a[::-1], mode) if v.size > a.size else correlate(a, v[::-1], mode)
