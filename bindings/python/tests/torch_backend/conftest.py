import copy
import logging
import re

import pytest

torch = pytest.importorskip("torch")

from torch.utils._pytree import tree_leaves

from fuselift.torch import backend


class Programs(logging.Handler):
    """What the back end has generated in one test, read from its log."""

    def __init__(self):
        super().__init__()
        self.texts = []

    def emit(self, record):
        self.texts.append(record.getMessage())

    def find(self, pattern):
        return re.findall(pattern, "\n".join(self.texts))

    @property
    def in_pytorch(self):
        return set(self.find(r"# aten (\S+)"))

    @property
    def kernels(self):
        return [ops.split() for ops in self.find(r"Kernel\d+\(.*# (.*)")]


@pytest.fixture
def programs():
    torch._dynamo.reset()
    torch.manual_seed(0)
    logger, handler = logging.getLogger("fuselift.torch"), Programs()
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    yield handler
    logger.removeHandler(handler)


@pytest.fixture
def compiled(programs):
    return lambda function, **options: torch.compile(function, backend=backend, **{"fullgraph": True, **options})


def twin(value):
    """An equal argument with the same strides and offset, in memory of its own."""
    return copy.deepcopy(value)


def outcome(function, inputs, parameters):
    """The results, the inputs after the call, and all gradients."""
    inputs = twin(inputs)
    torch.manual_seed(1)
    results = [leaf for leaf in tree_leaves(function(*inputs)) if isinstance(leaf, torch.Tensor | int | float)]
    variables = [x for x in [*tree_leaves(inputs), *parameters] if getattr(x, "requires_grad", False)]
    roots = [result for result in results if getattr(result, "requires_grad", False)]
    seeds = [torch.randn(root.shape).to(root.dtype) for root in roots]
    gradients = torch.autograd.grad(roots, variables, seeds, allow_unused=True) if roots else []
    return {"results": results, "inputs": inputs, "gradients": gradients}


def strides(results):
    """Those that matter."""
    tensors = [x for x in results if isinstance(x, torch.Tensor) and x.layout == torch.strided and x.numel()]
    return [[stride for size, stride in zip(x.shape, x.stride()) if size > 1] for x in tensors]


@pytest.fixture
def check(compiled, programs):
    """Compares with eager on each list of inputs. Kernels must compute all but the ops `in_pytorch`."""

    def check(function, *calls, in_pytorch=(), tolerance=None, **options):
        ours = compiled(function, **options)
        parameters = list(function.parameters()) if isinstance(function, torch.nn.Module) else []
        for inputs in calls:
            expected, actual = outcome(function, inputs, parameters), outcome(ours, inputs, parameters)
            torch.testing.assert_close(actual, expected, equal_nan=True, rtol=tolerance, atol=tolerance)
            assert strides(actual["results"]) == strides(expected["results"])
        assert programs.kernels
        if in_pytorch is not None:
            assert programs.in_pytorch == set(in_pytorch)

    return check
