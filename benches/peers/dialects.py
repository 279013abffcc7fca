"""One small array namespace for each of NumPy, JAX, PyTorch and ONNX. Reductions keep their axis."""

from types import SimpleNamespace
from typing import Any

import numpy as np

UNARY = ("exp", "log", "sqrt", "tanh", "abs", "sin", "cos")
REDUCE = ("sum", "mean", "max")


def array_dialect(xp: Any, special: Any, widen: bool = False) -> SimpleNamespace:
    """NumPy or jax.numpy. With `widen`, every cast gives float64: the reference."""
    names = {n: getattr(xp, n) for n in (*UNARY, "maximum", "minimum", "where", "transpose")}
    for n in REDUCE:
        names[n] = lambda x, axis, n=n: getattr(xp, n)(x, axis, keepdims=True)
    return SimpleNamespace(
        **names,
        erf=special.erf,
        sigmoid=special.expit,
        concat=xp.concatenate,
        cast=lambda x, dtype: x.astype("float64" if widen else dtype),
    )


class TorchDialect:
    def __init__(self) -> None:
        import torch

        for n in (*UNARY, "erf", "sigmoid", "where"):
            setattr(self, n, getattr(torch, n))
        self.concat, self.transpose = torch.cat, torch.permute
        self.maximum = lambda x, y: torch.clamp(x, min=y)
        self.minimum = lambda x, y: torch.clamp(x, max=y)
        self.sum = lambda x, axis: x.sum(axis, keepdim=True)
        self.mean = lambda x, axis: x.mean(axis, keepdim=True)
        self.max = lambda x, axis: x.amax(axis, keepdim=True)
        self.cast = lambda x, dtype: x.to(getattr(torch, dtype))


class Traced:
    """A value in an ONNX graph under construction."""

    def __init__(self, graph: "OnnxDialect", name: str, dtype: str) -> None:
        self.graph, self.name, self.dtype = graph, name, dtype

    def __add__(self, other: Any) -> "Traced":
        return self.graph.node("Add", self, other)

    def __sub__(self, other: Any) -> "Traced":
        return self.graph.node("Sub", self, other)

    def __mul__(self, other: Any) -> "Traced":
        return self.graph.node("Mul", self, other)

    def __truediv__(self, other: Any) -> "Traced":
        return self.graph.node("Div", self, other)

    def __neg__(self) -> "Traced":
        return self.graph.node("Neg", self)

    def __gt__(self, other: Any) -> "Traced":
        return self.graph.node("Greater", self, other, dtype="bool")

    def __getitem__(self, slices: tuple[slice, ...]) -> "Traced":
        cuts = [
            (s.start or 0, 2**62 if s.stop is None else s.stop, axis, s.step or 1)
            for axis, s in enumerate(slices)
            if s != slice(None)
        ]
        return self.graph.node("Slice", self, *(np.array(c, np.int64) for c in zip(*cuts)))


class OnnxDialect:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        for n in (*UNARY, "erf", "sigmoid"):
            setattr(self, n, lambda x, n=n: self.node(n.capitalize(), x))
        for n in REDUCE:
            op = "Reduce" + n.capitalize()
            setattr(self, n, lambda x, axis, op=op: self.node(op, x, np.array([axis], np.int64)))
        self.maximum = lambda x, y: self.node("Max", x, y)
        self.minimum = lambda x, y: self.node("Min", x, y)
        self.where = lambda c, x, y: self.node("Where", c, x, y, dtype=x.dtype)
        self.transpose = lambda x, perm: self.node("Transpose", x, perm=perm)
        self.concat = lambda xs, axis: self.node("Concat", *xs, axis=axis)
        self.cast = lambda x, dtype: self.node("Cast", x, dtype=dtype, to=onnx_type(dtype))

    def node(self, op: str, *args: Any, dtype: str | None = None, **attributes: Any) -> Traced:
        from onnx import helper, numpy_helper

        operand_type = [a for a in args if isinstance(a, Traced)][-1].dtype
        names = []
        for a in args:
            if isinstance(a, Traced):
                names.append(a.name)
                continue
            names.append(f"c{len(self.constants)}")
            value = a if isinstance(a, np.ndarray) else np.array(a, operand_type)
            self.constants.append(numpy_helper.from_array(value, names[-1]))
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, names, [name], **attributes))
        return Traced(self, name, dtype or operand_type)


def onnx_type(dtype: str) -> int:
    from onnx import helper

    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def reference(workload: Any) -> tuple[np.ndarray, ...]:
    """The workload's outputs, computed in float64."""
    import scipy.special

    wide = [x.astype("float64") for x in workload.inputs()]
    return workload.body(array_dialect(np, scipy.special, widen=True), *wide)


def to_onnx(workload: Any) -> Any:
    """The workload as an opset 18 model with inputs x0, x1, ... and outputs y0, y1, ..."""
    from onnx import helper, shape_inference

    m = OnnxDialect()
    inputs = [Traced(m, f"x{i}", a.dtype) for i, a in enumerate(workload.args)]
    outputs = workload.body(m, *inputs)
    m.nodes += [helper.make_node("Identity", [y.name], [f"y{i}"]) for i, y in enumerate(outputs)]
    graph = helper.make_graph(
        m.nodes,
        workload.body.__name__,
        [helper.make_tensor_value_info(f"x{i}", onnx_type(a.dtype), a.shape) for i, a in enumerate(workload.args)],
        [helper.make_tensor_value_info(f"y{i}", onnx_type(y.dtype), None) for i, y in enumerate(outputs)],
        m.constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    return shape_inference.infer_shapes(model)
