import json

import pytest
import torch

from fuselift.torch import explain


def test_each_fused_part_is_explained_and_the_call_is_made_once(compiled):
    def step(x, w):
        x.add_(1)
        return torch.tanh(torch.sin(x) @ w)

    step, x, w = compiled(step), torch.zeros(16, 32), torch.ones(32, 8)
    reports = [json.loads(each.to_json()) for each in explain(lambda: step(x, w), timing=False)]
    ops = " ".join(kernel["ops"] for report in reports for kernel in report["kernels"]).split()
    assert ops.index("sin") < ops.index("tanh")
    assert (x == 1).all()


def test_a_failure_is_passed_on():
    with pytest.raises(ZeroDivisionError):
        explain(lambda: 1 / 0)
    assert explain(lambda: None) == []
