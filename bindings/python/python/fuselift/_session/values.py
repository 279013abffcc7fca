"""`OrtValue`, and ONNX's names for dtypes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _native

# For each of our dtypes, its name and its number in ONNX.
ELEMENT_TYPES = {
    "f32": ("float", 1),
    "u8": ("uint8", 2),
    "i8": ("int8", 3),
    "u16": ("uint16", 4),
    "i16": ("int16", 5),
    "i32": ("int32", 6),
    "i64": ("int64", 7),
    "bool": ("bool", 9),
    "f16": ("float16", 10),
    "f64": ("double", 11),
    "u32": ("uint32", 12),
    "u64": ("uint64", 13),
    "bf16": ("bfloat16", 16),
}


def tensor_type(dtype: str | None) -> str:
    return f"tensor({ELEMENT_TYPES[dtype][0] if dtype else 'undefined'})"


def as_dtype(element_type: Any) -> np.dtype:
    """Takes a NumPy type, or the number of one in ONNX."""
    if not isinstance(element_type, int):
        return _native.numpy_dtype(_native.dtype_name(np.dtype(element_type)))
    for name, (_, number) in ELEMENT_TYPES.items():
        if number == element_type:
            return _native.numpy_dtype(name)
    raise NotImplementedError(f"the ONNX element type {element_type} is not supported")


def require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise NotImplementedError(f"fuselift runs on the device 'cpu', not on {device_type!r}")


class OrtValue:
    """A tensor that shares the memory of a NumPy array."""

    def __init__(self, array: np.ndarray) -> None:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"an OrtValue holds a NumPy array, not a {type(array).__name__}")
        self._dtype = _native.dtype_name(array.dtype)
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: np.ndarray, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        """Copies the array only if it is not contiguous."""
        require_cpu(device_type)
        value = cls(numpy_obj)
        return value if numpy_obj.flags.c_contiguous else cls(numpy_obj.copy())

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: np.ndarray, /, onnx_element_type: int) -> "OrtValue":
        """Reads the array's bits as another dtype of the same size."""
        dtype = as_dtype(onnx_element_type)
        if dtype.itemsize != data.dtype.itemsize:
            raise TypeError(f"the elements of a {data.dtype} array cannot be read as {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        require_cpu(device_type)
        return cls(np.zeros(shape, as_dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> np.ndarray:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_type(self) -> str:
        return tensor_type(self._dtype)

    def element_type(self) -> int:
        return ELEMENT_TYPES[self._dtype][1]

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def update_inplace(self, data: "np.ndarray | OrtValue") -> None:
        """Takes the elements of a tensor with the same dtype and shape."""
        source, own = np.asarray(data), self._array
        if (source.dtype, source.shape) != (own.dtype, own.shape):
            error = ValueError if source.dtype == own.dtype else TypeError
            raise error(f"{source.dtype}{list(source.shape)} cannot be copied to {own.dtype}{list(own.shape)}")
        own[...] = source

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()


def array_of(value: OrtValue) -> np.ndarray:
    if not isinstance(value, OrtValue):
        raise TypeError(f"expected an OrtValue, not a {type(value).__name__}")
    return value.numpy()
