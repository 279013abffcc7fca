"""`SessionOptions`, `RunOptions` and their enumerations."""

import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NoReturn

import numpy as np

from .. import _native
from .values import OrtValue, array_of

FOLDER_ENTRY = "session.model_external_initializers_file_folder_path"
FUNCTION_ENTRY = "fuselift.function"


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(frozen=True)
class Settings:
    """All that the native session reads."""

    backend: str = "auto"
    features: str = "host"
    threads: int = 0
    fuse: bool = True
    fast_math: bool = False
    external_folder: str | None = None
    external_files: dict[str, bytes] = field(default_factory=dict)
    safetensors: tuple[str, ...] = ()
    initializers: dict[str, np.ndarray] = field(default_factory=dict)
    dimensions: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True, eq=False, kw_only=True)
class SessionOptions:
    """How to load a model. A session reads them once, when it is made."""

    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "fuselift_profile"
    optimized_model_filepath: str = ""
    # These tune parts of ONNX Runtime that fuselift does not have, and cannot change a result.
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _given: Settings = field(default_factory=Settings, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Any entry is accepted. Those that start with `fuselift.`, and the folder of external data, have an effect."""
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError(f"a config entry is two strings, not {key!r} and {value!r}")
        if key == FOLDER_ENTRY:
            self._give(external_folder=value)
        elif key in ("fuselift.backend", "fuselift.features"):
            self._give(**{key.removeprefix("fuselift."): value})
        elif key in ("fuselift.fuse", "fuselift.fast_math"):
            if value not in ("0", "1"):
                raise ValueError(f"{key} must be '0' or '1', not {value!r}")
            self._give(**{key.removeprefix("fuselift."): value == "1"})
        elif key.startswith("fuselift.") and key != FUNCTION_ENTRY:
            raise ValueError(f"{key!r} is none of fuselift.backend, .features, .fuse, .fast_math and .function")
        self._entries = self._entries | {key: value}

    def get_session_config_entry(self, key: str) -> str:
        return entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._give(dimensions=self._given.dimensions | {name: count(size, f"the size of {name!r}")})

    add_free_dimension_override_by_denotation = add_free_dimension_override_by_name

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces an initializer. Sessions share the value's memory, so it must not change while they live."""
        self._give(initializers=self._given.initializers | {name: array_of(value)})

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """Replaces initializers with copies of these values."""
        copies = {name: array_of(value).copy() for name, value in zip(names, values, strict=True)}
        self._give(initializers=self._given.initializers | copies)

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Gives the contents of files of external data. A buffer is copied unless it is a whole `bytes`."""
        files = dict(self._given.external_files)
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            contents = buffer if isinstance(buffer, bytes) else memoryview(buffer).tobytes()
            if count(length, "a length") > len(contents):
                raise ValueError(f"the buffer of {name!r} has {len(contents)} bytes, not {length}")
            files[name] = contents[:length]
        self._give(external_files=files)

    def add_safetensors(self, path: str | os.PathLike[str]) -> None:
        """Maps a safetensors file, each of whose tensors replaces the initializer of its name."""
        self._give(safetensors=(*self._given.safetensors, os.fspath(path)))

    def register_custom_ops_library(self, path: str) -> NoReturn:
        raise NotImplementedError("fuselift cannot load ONNX Runtime's custom ops")

    def add_provider(self, *arguments: Any) -> NoReturn:
        raise NotImplementedError("fuselift has only the CPUExecutionProvider")

    add_provider_for_devices = set_provider_selection_policy = add_provider

    def has_providers(self) -> bool:
        return False

    def _give(self, **settings: Any) -> None:
        self._given = replace(self._given, **settings)

    def _settings(self) -> Settings:
        if self.optimized_model_filepath:
            raise NotImplementedError("optimized_model_filepath: fuselift compiles to machine code, not to ONNX")
        return replace(self._given, threads=count(self.intra_op_num_threads, "intra_op_num_threads"))


class RunOptions:
    """Setting `terminate` makes the runs that have these options raise RuntimeError soon."""

    __slots__ = (
        "_cancellation",
        "_entries",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        self._cancellation = _native.Cancellation()
        self._entries: dict[str, str] = {}
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False

    @property
    def terminate(self) -> bool:
        return self._cancellation.is_cancelled()

    @terminate.setter
    def terminate(self, terminate: bool) -> None:
        if terminate:
            self._cancellation.cancel()
        elif self.terminate:
            self._cancellation = _native.Cancellation()

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return entry(self._entries, key)

    def add_active_adapter(self, adapter: Any) -> NoReturn:
        raise NotImplementedError("LoRA adapters are not supported")


def entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise RuntimeError(f"there is no config entry {key!r}")
    return entries[key]


def count(number: int, what: str) -> int:
    if not 0 <= operator.index(number) < 2**63:
        raise ValueError(f"{what} cannot be {number}")
    return operator.index(number)
