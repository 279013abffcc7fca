"""The ONNX standard's operator cases."""

import importlib.util
import warnings
from pathlib import Path

import pytest

import fuselift

pytest.importorskip("onnx")

SCRIPT = Path(__file__).parents[4] / "benches" / "peers" / "conformance.py"
# Of the 1,997 cases in onnx 1.24.
AT_LEAST = 1978


def test_cases_pass_or_are_refused():
    specification = importlib.util.spec_from_file_location("conformance", SCRIPT)
    conformance = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(conformance)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for case in conformance.load_model_tests(kind="node") if conformance.is_counted(case)]
        outcomes = {case.name: conformance.outcome(fuselift, case) for case in cases}
    assert {name: reason for name, (verdict, reason) in outcomes.items() if verdict == "wrong"} == {}
    assert sum(verdict == "passed" for verdict, _ in outcomes.values()) >= AT_LEAST
