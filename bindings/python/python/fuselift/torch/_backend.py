"""`fuselift.torch.backend` and `explain`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from .._native import Explanation, explain_torch_kernels
from ._decompositions import decompositions
from ._program import compile_graph


def backend(
    module: torch.fx.GraphModule,
    example_inputs: Sequence[object],
    *,
    mode: str | None = None,
    options: Mapping[str, object] | None = None,
) -> Callable[..., Any]:
    """Compiles a graph that Dynamo has traced. Every `mode` gives the same code."""
    if options:
        raise ValueError(f"the fuselift back end has no options, and was given {', '.join(options)}")
    compiler = aot_autograd(
        fw_compiler=compile_graph,
        decompositions=decompositions(),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )
    return compiler(module, example_inputs)


def explain(call: Callable[[], object], *, timing: bool = True) -> list[Explanation]:
    """Makes the call, and reports on each fused part that it runs on this thread, in order.

    As in `explain(lambda: model(x))`, for a model that is compiled with this back end.
    """
    return explain_torch_kernels(call, timing)
