"""A workload as calls of numexpr: one for each result, reduction, and value that is sliced or transposed."""

import itertools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from dialects import REDUCE, UNARY


class Plan:
    """Makes each call at once, and keeps it to be made again."""

    def __init__(self) -> None:
        self.variables: dict[str, Any] = {}
        self.steps: list[tuple[str, Callable[[], Any]]] = []
        self.names = (f"v{number}" for number in itertools.count())

    def given(self, value: Any) -> "Text":
        if isinstance(value, Text):
            return value
        # numexpr would take a literal for f64, and compute in that.
        self.variables[name := next(self.names)] = np.float32(value) if isinstance(value, float) else value
        return Text(self, name)

    def step(self, compute: Callable[[], Any]) -> "Text":
        result = self.given(compute())
        self.steps.append((result.text, compute))
        return result

    def stored(self, x: "Text") -> str:
        import numexpr

        if (text := x.text) not in self.variables:
            x.text = self.step(lambda: numexpr.evaluate(text, self.variables)).text
        return x.text

    def in_numpy(self, function: Callable, *operands: "Text") -> "Text":
        names = [self.stored(x) for x in operands]
        return self.step(lambda: function(*(self.variables[name] for name in names)))

    def formula(self, template: str) -> Callable:
        return lambda *operands: Text(self, template.format(*(self.given(x).text for x in operands)))

    def reduction(self, name: str) -> Callable:
        # NumPy's reductions are several times faster than numexpr's own.
        return lambda x, axis: self.in_numpy(lambda array: getattr(np, name)(array, axis, keepdims=True), x)


class Text:
    def __init__(self, plan: Plan, text: str) -> None:
        self.plan, self.text = plan, text

    def __getitem__(self, key: Any) -> "Text":
        return self.plan.in_numpy(lambda array: array[key], self)


def operator(template: str) -> Callable:
    return lambda *operands: operands[0].plan.formula(template)(*operands)


for name, sign in {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "gt": ">"}.items():
    setattr(Text, f"__{name}__", operator(f"({{}} {sign} {{}})"))
Text.__neg__ = operator("(-{})")  # type: ignore[operator]


def call(body: Callable, args: tuple) -> Callable[[], Any] | None:
    """None if the workload needs f16 or erf, which numexpr lacks."""
    import numexpr

    if any(arg.dtype == np.float16 for arg in args) or "erf" in names_in(body.__code__):
        return None
    numexpr.set_num_threads(1)
    plan = Plan()
    m = SimpleNamespace(
        **{name: plan.formula(name + "({})") for name in UNARY},
        **{name: plan.reduction(name) for name in REDUCE},
        maximum=plan.formula("where({0} > {1}, {0}, {1})"),  # its own `maximum` gives f64
        where=plan.formula("where({}, {}, {})"),
        sigmoid=plan.formula("(1 / (1 + exp(-{})))"),
        transpose=lambda x, axes: plan.in_numpy(lambda array: array.transpose(axes), x),
        concat=lambda parts, axis: plan.in_numpy(lambda *arrays: np.concatenate(arrays, axis), *parts),
        cast=lambda x, dtype: plan.in_numpy(lambda array: array.astype(dtype), x),
    )
    results = [plan.stored(result) for result in body(m, *map(plan.given, args))]

    def run() -> list[np.ndarray]:
        for name, compute in plan.steps:
            plan.variables[name] = compute()
        return [plan.variables[name] for name in results]

    return run


def names_in(code: Any) -> set[str]:
    return {
        *code.co_names,
        *(name for inner in code.co_consts if hasattr(inner, "co_names") for name in names_in(inner)),
    }
