"""`IOBinding`: inputs and outputs that are set up once, in the caller's memory."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .values import OrtValue, array_of, as_dtype, require_cpu

if TYPE_CHECKING:
    from .session import InferenceSession


class IOBinding:
    """The arguments of `run_with_iobinding`. An output may overlap the inputs, but no other output."""

    def __init__(self, session: "InferenceSession") -> None:
        self._input_names = [each.name for each in (*session.get_inputs(), *session.get_overridable_initializers())]
        self._output_names = [each.name for each in session.get_outputs()]
        self._inputs: dict[str, Any] = {}
        # None for an output that each run allocates.
        self._targets: dict[str, np.ndarray | None] = {}
        self._allocated: dict[str, np.ndarray] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: np.ndarray) -> None:
        check_name("input", name, self._input_names)
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, array_of(ortvalue))

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        """The memory at `buffer_ptr` must stay alive while it is bound."""
        require_cpu(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run allocates the output."""
        require_cpu(device_type)
        if buffer_ptr is None:
            self._bind_target(name, None)
        elif element_type is None or shape is None:
            raise ValueError("an output with a buffer_ptr needs its element_type and shape")
        else:
            self._bind_target(name, array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_target(name, array_of(ortvalue))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        outputs = []
        for name, target in self._targets.items():
            if (array := self._allocated.get(name, target)) is None:
                raise RuntimeError(f"output '{name}' has no value before a run")
            outputs.append(OrtValue(array))
        return outputs

    def copy_outputs_to_cpu(self) -> list[np.ndarray]:
        return [output.numpy().copy() for output in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._allocated.clear()

    def synchronize_inputs(self) -> None:
        """Runs are synchronous, so there is nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def _bind_target(self, name: str, target: np.ndarray | None) -> None:
        check_name("output", name, self._output_names)
        self._targets[name] = target
        self._allocated.pop(name, None)

    def _take(self, results: list[np.ndarray]) -> None:
        """Keeps a run's results, or copies them to their targets."""
        for (name, target), result in zip(self._targets.items(), results):
            if target is None:
                self._allocated[name] = result
                continue
            try:
                OrtValue(target).update_inplace(result)
            except (TypeError, ValueError) as error:
                raise ValueError(f"output '{name}': {error}") from None


def check_name(what: str, name: str, valid: list[str]) -> None:
    if name not in valid:
        raise ValueError(f"invalid {what} '{name}'; the model's {what}s are: {', '.join(map(repr, valid))}")


def array_at(address: int, element_type: Any, shape: Sequence[int]) -> np.ndarray:
    dtype = as_dtype(element_type)
    if any(size < 0 for size in shape):
        raise ValueError(f"the shape {list(shape)} has a negative size")
    if math.prod(shape) == 0:
        return np.empty(shape, dtype)
    if address <= 0:
        raise ValueError(f"the buffer_ptr of {dtype}{list(shape)} cannot be {address}")
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)
