"""`fuselift.evaluate`: numexpr's expressions. The text is parsed into a list of NumPy calls, and never executed."""

import ast
import functools
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._jit.jitted import Jitted, jit
from .._jit.operands import delivered
from .._jit.watcher import Transformed, Watcher
from . import arithmetic

_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.remainder,
    ast.Pow: np.power,
    ast.LShift: np.left_shift,
    ast.RShift: np.right_shift,
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.BitXor: np.bitwise_xor,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Invert: np.invert,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_UFUNCS = (
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh", "arcsinh", "arccosh"),
    *("arctanh", "log", "log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "conj", "floor", "ceil", "trunc"),
    *("sign", "signbit", "isnan", "isinf", "isfinite", "hypot", "maximum", "minimum", "fmod", "copysign", "nextafter"),
)
# The number of arguments of each function.
_FUNCTIONS = {
    **{name: getattr(np, name).nin for name in _UFUNCS},
    **dict.fromkeys(("real", "imag", "round", "copy", "ones_like"), 1),
    "where": 3,
}
_REDUCTIONS = ("sum", "prod", "min", "max")


def evaluate(
    ex: str,
    local_dict: Mapping[str, Any] | None = None,
    global_dict: Mapping[str, Any] | None = None,
    out: Any = None,
    order: str = "K",
    casting: str = "same_kind",
    **variables: Any,
) -> Any:
    """Computes an expression such as `"2*a + sin(b)"` in one pass over its arrays.

    A name is looked up among the keyword arguments, then in `local_dict`, then in `global_dict`. The two default to
    the caller's variables. The result goes into `out` if that is given, and `casting` says how it may be converted.
    """
    if not isinstance(ex, str):
        raise TypeError(f"the expression must be a string, not {type(ex).__name__}")
    if order not in ("K", "A", "C", "F"):
        raise ValueError(f"`order` must be K, A, C or F, not {order!r}")
    names, compiled = _compile(ex, casting)
    frame = sys._getframe(1)
    scopes = (
        variables,
        frame.f_locals if local_dict is None else local_dict,
        frame.f_globals if global_dict is None else global_dict,
    )
    result = compiled(out, *[_look_up(name, scopes) for name in names])
    return np.asfortranarray(result) if order == "F" and out is None and result.ndim > 1 else result


def _look_up(name: str, scopes: tuple[Mapping[str, Any], ...]) -> Any:
    for scope in scopes:
        # A traced function's globals have their names only when asked for them.
        if name in scope or type(scope) is not dict:
            try:
                value = scope[name]
            except KeyError:
                continue
            return np.asarray(value) if isinstance(value, list | tuple) else value
    raise UnknownName(f"the expression uses `{name}`, which is not defined")


class UnknownName(KeyError, ValueError):
    """numexpr raises KeyError."""


class _Call(NamedTuple):
    """Takes its operands off the stack, and leaves its result there."""

    function: Callable[..., Any]
    operands: int


@functools.lru_cache(maxsize=256)
def _compile(text: str, casting: str) -> tuple[list[str], Jitted]:
    np.can_cast(bool, bool, casting)  # type: ignore[arg-type]
    try:
        pending: list[ast.AST | _Call] = [ast.parse(text.strip(), mode="eval").body]
    except (SyntaxError, RecursionError, MemoryError) as error:
        problem = error if isinstance(error, SyntaxError) else "it is nested too deeply"
        raise ValueError(f"cannot parse the expression {text[:200]!r}: {problem}") from None
    steps: list[Any] = []
    while pending:
        node = pending.pop()
        if isinstance(node, _Call):
            steps.append(node)
        elif isinstance(node, ast.Name):
            steps.append(node.id)
        elif isinstance(node, ast.Constant) and type(node.value) in (bool, int, float):
            steps.append(node.value)
        else:
            function, operands = _operation(node, text.strip())
            pending += [_Call(function, len(operands)), *reversed(operands)]
    names = list(dict.fromkeys(step for step in steps if isinstance(step, str)))
    return names, jit(_Expression(names, steps, casting))


def _operation(node: ast.AST, text: str) -> tuple[Callable[..., Any], list[ast.expr]]:
    match node:
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            return _elementwise(_OPERATORS[type(op)]), [left, right]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _elementwise(_OPERATORS[type(op)]), [operand]
        case ast.Attribute(value, "real" | "imag" as name):
            return _elementwise(getattr(np, name)), [value]
        case ast.Call(ast.Name(name), operands, []) if _FUNCTIONS.get(name) == len(operands):
            return _elementwise(getattr(np, name)), operands
        case ast.Call(ast.Name(name), [operand, *rest], keywords) if name in _REDUCTIONS:
            axes = [*rest, *(keyword.value for keyword in keywords if keyword.arg == "axis")]
            if len(axes) == len(rest) + len(keywords) <= 1:
                axis = _axis(axes[0]) if axes else None
                return functools.partial(arithmetic.reduce, getattr(np, name), axis), [operand]
    raise ValueError(f"`{(ast.get_source_segment(text, node) or text)[:200]}` is not allowed in an expression")


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: arithmetic.apply(function, list(operands))


def _axis(node: ast.expr) -> int | None:
    match node:
        case ast.Constant(None | int() as axis):
            return axis
        case ast.UnaryOp(ast.USub(), ast.Constant(int() as axis)):
            return -axis
    raise ValueError("the axis of a reduction must be an integer")


@dataclass(eq=False)
class _Expression(Transformed):
    names: list[str]
    steps: list[Any]
    casting: Any
    __name__ = "expression"

    @property
    def __signature__(self) -> inspect.Signature:
        """Errors and dumps take the names of the inputs from it."""
        target = "out"
        while target in self.names:
            target += "_"
        kind = inspect.Parameter.POSITIONAL_ONLY
        return inspect.Signature([inspect.Parameter(name, kind) for name in (target, *self.names)])

    def _around(self, watcher: Watcher) -> Callable[..., Any]:
        return self

    def __call__(self, target: Any, *values: Any) -> Any:
        for name, value in zip(self.names, values, strict=True):
            if not isinstance(value, np.ndarray | np.number | np.bool | int | float) and not hasattr(value, "dtype"):
                raise TypeError(f"`{name}` must be an array or a real number, not {value.__class__.__name__}")
        try:
            with np.errstate(all="ignore"):
                result = self._compute(dict(zip(self.names, map(arithmetic.variable, values), strict=True)))
        except ArithmeticError as error:
            raise ValueError(f"cannot compute the expression: {error}") from None
        if target is None:
            return np.copy(result)
        return delivered(np.broadcast_to(result, np.shape(target)), target, self.casting)

    def _compute(self, variables: dict[str, Any]) -> Any:
        stack: list[Any] = []
        for step in self.steps:
            if isinstance(step, _Call):
                stack[-step.operands :] = [step.function(*stack[-step.operands :])]
            else:
                stack.append(variables[step] if isinstance(step, str) else step)
        return arithmetic.result(stack.pop())
