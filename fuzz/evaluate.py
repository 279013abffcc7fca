"""The fuzz target for `fuselift.evaluate`. An expression gives an array, or one of the documented errors."""

import sys
import warnings

import atheris
import numpy as np

with atheris.instrument_imports(include=["fuselift"]):
    import fuselift

VARIABLES = {
    "a": np.linspace(-2, 2, 6).reshape(2, 3),
    "b": np.array([0, np.inf, np.nan], np.float32),
    "i": np.array([-(2**31), 0, 7], np.int32),
    "l": np.array([[-1], [2**63 - 1]]),
    "t": np.array([True, False, True]),
    "e": np.zeros((0, 3)),
    "n": 3,
    "x": 0.5,
}


def evaluate(data: bytes) -> None:
    try:
        result = fuselift.evaluate(data.decode(errors="replace"), VARIABLES, {})
    except (ValueError, TypeError) as error:
        assert str(error)
    else:
        assert isinstance(result, np.ndarray | np.generic), type(result)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    atheris.Setup(sys.argv, evaluate)
    atheris.Fuzz()
