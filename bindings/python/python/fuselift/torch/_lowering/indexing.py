"""Ops that read at indices that are data. An index out of range fails the kernel."""

from collections.abc import Sequence

from torch.fx import Node

from ..._native import Value
from .._nodes import Unsupported
from .._sizes import Size, product
from .op import LOOKUPS, Op, Operand, lowers, opmath

_NONE, _MEAN = 0, 1


def _from_front(op: Op, indices: Value, length: Size) -> Value:
    """Our gather counts a negative index from the end, where most of PyTorch's refuse it."""
    indices = indices.cast("i64")
    return indices.binary("lt", 0).select(op.builder.size(length), indices)


def _is_within(op: Op, indices: Value, length: Size) -> Value:
    return indices.binary("ge", 0) & indices.binary("lt", op.builder.size(length))


@lowers("embedding", LOOKUPS)
def embedding(op: Op, table: Node, indices: Node, *_for_backward: object) -> Value:
    return index_select(op, table, 0, indices)


@lowers("index_select", LOOKUPS)
def index_select(op: Op, x: Node, axis: int, indices: Node) -> Value:
    value = op.tensor(x)
    if value.rank == 0:
        raise Unsupported("there is no axis")
    return value.gather(_from_front(op, op.tensor(indices), value.shape[axis]), axis).reshape(op.shape)


def _take_along(op: Op, x: Value, axis: int, indices: Value) -> Value:
    if x.rank == 0 or x.rank != indices.rank:
        raise Unsupported("the ranks differ")
    axis %= x.rank
    flat = indices * op.builder.size(product(x.shape[axis + 1 :]))
    for other in set(range(x.rank)) - {axis}:
        flat += op.positions(indices.shape, other) * op.builder.size(product(x.shape[other + 1 :]))
    elements = product(x.shape)
    flat = _is_within(op, indices, x.shape[axis]).select(flat, op.builder.size(elements))
    return x.reshape([elements]).gather(flat, 0)


@lowers("gather", LOOKUPS)
def gather(op: Op, x: Node, axis: int, indices: Node, sparse_grad: bool = False) -> Value:
    return _take_along(op, op.tensor(x), axis, op.exactly(indices, "i64"))


@lowers("index.Tensor _unsafe_index.Tensor", LOOKUPS)
def index(op: Op, x: Node, indices: Sequence[Node | None]) -> Value:
    value = op.tensor(x)
    given = {axis: op.tensor(node) for axis, node in enumerate(indices) if node is not None}
    if any(positions.dtype not in ("i32", "i64") for positions in given.values()):
        raise Unsupported("an index is a mask")
    first, count = min(given), len(given)
    if count == 1:
        return value.gather(given[first], first)
    if max(given) - first >= count:
        # As in NumPy, axes that are indexed apart from each other move to the front.
        value, first = value.transpose([*given, *(axis for axis in range(value.rank) if axis not in given)]), 0
    lengths = value.shape[first : first + count]
    flat, is_valid = op.builder.scalar("i64", 0), op.builder.scalar("bool", True)
    for positions, length in zip(given.values(), lengths):
        positions = positions.cast("i64")
        positions = positions.binary("lt", 0).select(positions + op.builder.size(length), positions)
        flat, is_valid = flat * op.builder.size(length) + positions, is_valid & _is_within(op, positions, length)
    merged = value.reshape([*value.shape[:first], product(lengths), *value.shape[first + count :]])
    return merged.gather(is_valid.select(flat, op.builder.size(product(lengths))), first)


def _targets(op: Op, target: Node, weight: Node | None, ignored: Operand, dtype: str) -> tuple[Value, Value, Value]:
    """As columns: which targets count, their classes, and their weights."""
    classes = op.exactly(target, "i64").expand_dims([-1])
    counts = classes.binary("ne", op.exactly(ignored, "i64"))
    classes = counts.select(classes, 0)
    if weight is None:
        return counts, classes, counts.cast(dtype)
    weights = op.exactly(weight, dtype)
    return counts, classes, counts.select(weights.gather(_from_front(op, classes, weights.shape[0]), 0), 0)


@lowers("nll_loss_forward", LOOKUPS)
def nll_loss(op: Op, x: Node, target: Node, weight: Node | None, reduction: int, ignored: Operand) -> list[Value]:
    dtype = opmath(op.dtype)
    counts, classes, weights = _targets(op, target, weight, ignored, dtype)
    losses = counts.select(-_take_along(op, op.tensor(x), -1, classes).cast(dtype) * weights, 0)
    if reduction == _NONE and losses.rank == 2:
        return [losses.squeeze([-1]), op.builder.scalar(dtype, 0)]
    total, total_weight = (value.reduce("sum", range(value.rank), False) for value in (losses, weights))
    return [total / total_weight if reduction == _MEAN else total, total_weight]


@lowers("nll_loss_backward", LOOKUPS)
def nll_loss_backward(
    op: Op, gradient: Node, _x: Node, target: Node, weight: Node | None, reduction: int, ignored: Operand, total: Node
) -> Value:
    counts, classes, weights = _targets(op, target, weight, ignored, opmath(op.dtype))
    scale = op.operand(gradient) / op.operand(total) if reduction == _MEAN else op.operand(gradient)
    at_class = counts.select(-scale.expand_dims([-1]) * weights, 0)
    return op.positions(op.shape, -1).binary("eq", classes).select(at_class, 0)
