"""`fuselift.grad`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._native import Value
from .jitted import Jitted, jit
from .operands import as_array, is_float
from .scalars import examples
from .trace import active, current
from .tracer import Kind, Tracer, new_array, new_result, read
from .watcher import Transformed, Watcher


def grad(function: Callable[..., Any], /, argnums: int | Sequence[int] = 0, *, with_value: bool = False) -> Jitted:
    """The gradient of a function that returns one float, as a jitted function of the same arguments.

    `argnums` is the position of the argument to differentiate by, or several for a tuple of gradients. Each is a
    float, an array of floats, or a tuple, list or dict of those. `with_value` makes it return `(value, gradient)`.
    """
    if not callable(function):
        raise TypeError(f"fuselift.grad takes a function, not {type(function).__name__}")
    if not all(isinstance(position, int) for position in ([argnums] if np.ndim(argnums) == 0 else argnums)):  # type: ignore[union-attr]
        raise TypeError(f"`argnums` must be an integer or several, not {argnums!r}")
    gradient = _Gradient(function, argnums if isinstance(argnums, int) else tuple(argnums), with_value)
    return jit(gradient, **function._options) if isinstance(function, Jitted) else jit(gradient)


@dataclass(frozen=True, eq=False)
class _Gradient(Transformed):
    function: Callable[..., Any]
    argnums: int | tuple[int, ...]
    with_value: bool

    @property
    def __name__(self) -> str:
        return f"grad_{getattr(self.function, '__name__', 'function')}"

    def _around(self, watcher: Watcher) -> Callable[..., Any]:
        return replace(self, function=watcher.wrap_constant(self.function))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active.trace is None:
            raise ValueError(f"{self.__name__} writes to an array that overlaps another of its arrays")
        positions = [self.argnums] if isinstance(self.argnums, int) else self.argnums
        if not all(-len(args) <= position < len(args) for position in positions):
            raise TypeError(f"`argnums` is {self.argnums}, and the call has {len(args)} positional arguments")
        variables = {position % len(args): _mapped(_variable, args[position]) for position in positions}
        given = [_mapped(_Variable.array, variables[at]) if at in variables else arg for at, arg in enumerate(args)]
        loss = _loss(self.function(*given, **kwargs))

        leaves: list[_Variable] = []
        _mapped(leaves.append, list(variables.values()))
        builder, value = current().builder, read(loss)
        found = builder.gradients([(value, builder.scalar(value.dtype, 1))], [leaf.value for leaf in leaves])
        by_leaf = {leaf: replace(leaf, value=gradient).array() for leaf, gradient in zip(leaves, found, strict=True)}
        gradients = tuple(_mapped(by_leaf.get, variables[position % len(args)]) for position in positions)
        result = gradients[0] if isinstance(self.argnums, int) else gradients
        return (loss, result) if self.with_value else result


@dataclass(frozen=True, eq=False)
class _Variable:
    value: Value
    kind: Kind

    def array(self) -> Tracer:
        return new_array(self.value) if self.kind is Kind.ARRAY else new_result(self.value, self.kind)


def _variable(argument: Any) -> _Variable:
    array = as_array(argument)
    if not is_float(read(array)):
        raise TypeError(f"fuselift.grad differentiates by floats, not {array.dtype}{list(examples(array.shape))}")
    # A node of its own, so that uses of the same array under another name do not count.
    return _Variable(read(array) * 1, Kind.PYTHON_SCALAR if argument.__class__ is float else array._kind)


def _loss(result: Any) -> Tracer:
    if result is None or isinstance(result, tuple | list | dict):
        raise TypeError(f"fuselift.grad needs a function that returns one float, not {type(result).__name__}")
    loss = as_array(result)
    if loss.ndim != 0 or not is_float(read(loss)):
        raise TypeError(
            f"fuselift.grad needs a function that returns one float, not {loss.dtype}{list(examples(loss.shape))}"
        )
    return loss


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return type(tree)((key, _mapped(function, item)) for key, item in tree.items())
    if isinstance(tree, list | tuple):
        items = [_mapped(function, item) for item in tree]
        return items if isinstance(tree, list) else tuple.__new__(type(tree), items)
    return function(tree)
