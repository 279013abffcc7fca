"""`InferenceSession`."""

import copy
import errno
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import _native
from .._check import CheckReport, Statistics
from .binding import IOBinding
from .options import FUNCTION_ENTRY, RunOptions, SessionOptions
from .providers import CPU, Providers, check_providers
from .values import OrtValue, tensor_type


@dataclass(frozen=True)
class NodeArg:
    """An input or output. A size is a number, the name of a symbolic one, or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True, kw_only=True)
class ModelMetadata:
    producer_name: str
    domain: str
    version: int
    description: str
    graph_name: str
    graph_description: str
    custom_metadata_map: dict[str, str]


class ModuleBytes(bytes):
    """A module in a pickle. Plain bytes are never taken for native code."""


class InferenceSession:
    """An ONNX model, compiled for this CPU. Any number of threads may run it at once.

    A path that ends in `.flm` is a precompiled module. That is native code: load only one that you trust.

    It pickles as the model with all its weights, and compiles again where it is unpickled.
    """

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        *,
        disabled_optimizers: Any = None,
        enable_fallback: Any = None,
        read_config_from_model: Any = None,
    ) -> None:
        if not isinstance(path_or_bytes, str | bytes | os.PathLike):
            raise TypeError(f"a model is a path or bytes, not a {type(path_or_bytes).__name__}")
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be a fuselift.SessionOptions, not a {type(sess_options)}")
        if read_config_from_model:
            raise NotImplementedError("read_config_from_model is not supported")
        check_providers(providers, provider_options)
        model = path_or_bytes if isinstance(path_or_bytes, bytes) else os.fsdecode(path_or_bytes)
        if isinstance(model, str) and not os.path.exists(model):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), model)

        self._options = copy.copy(sess_options) if sess_options else SessionOptions()
        settings = self._options._settings()
        if isinstance(model, ModuleBytes) or (isinstance(model, str) and model.lower().endswith(".flm")):
            self._session = _native.Session.of_module(model, self._options._entries.get(FUNCTION_ENTRY), settings)
        else:
            self._session = _native.Session(model, settings)
        inputs = (*self._session.inputs(), *self._session.overridable_initializers())
        self._convert = partial(as_array, {name: dtype for name, dtype, _ in inputs})
        self._profiling_start_ns = 0
        if self._options.enable_profiling:
            self.start_profiling()

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[np.ndarray]:
        """Computes the named outputs, or all. Only the inputs that those need must be fed."""
        feeds = input_feed if isinstance(input_feed, dict) else as_dict(input_feed)
        cancellation = None if run_options is None else cancellation_of(run_options)
        return self._session.run(output_names, feeds, self._convert, cancellation)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(array) for array in self.run(output_names, input_dict_ort_values, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[np.ndarray], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which then calls `callback(results, user_data, error)`. The error is empty on success."""
        feeds = as_dict(input_feed)

        def run() -> None:
            try:
                results, failure = self.run(output_names, feeds, run_options), ""
            except Exception as error:  # noqa: BLE001 - the callback is told of any failure
                results, failure = [], str(error)
            callback(results, user_data, failure)

        threading.Thread(target=run).start()

    def check(self, input_feed: Mapping[str, Any], output_names: Sequence[str] | None = None) -> CheckReport:
        """Runs beside the interpreter, to find a wrong kernel or the node that makes a NaN."""
        return CheckReport(self._session.check(output_names, as_dict(input_feed), self._convert))

    def statistics(self) -> Statistics:
        misses, cache_hits, compiles, recompiles = self._session.statistics()
        return Statistics(misses=misses, cache_hits=cache_hits, compiles=compiles, recompiles=recompiles)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """Computes the bound outputs. If all have memory of the caller's, the kernels write straight to it."""
        targets = {name: target for name, target in iobinding._targets.items() if target is not None}
        if len(targets) < len(iobinding._targets):
            iobinding._take(self.run(list(iobinding._targets), iobinding._inputs, run_options))
        else:
            cancellation = None if run_options is None else cancellation_of(run_options)
            self._session.run_into(targets, iobinding._inputs, self._convert, cancellation)

    def get_inputs(self) -> list[NodeArg]:
        return node_args(self._session.inputs())

    def get_outputs(self) -> list[NodeArg]:
        return node_args(self._session.outputs())

    def get_overridable_initializers(self) -> list[NodeArg]:
        return node_args(self._session.overridable_initializers())

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self._session.metadata())

    def get_session_options(self) -> SessionOptions:
        return copy.copy(self._options)

    def get_providers(self) -> list[str]:
        return [CPU]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU: {}}

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[dict[Any, Any]] | None = None
    ) -> None:
        check_providers(providers, provider_options)

    def enable_fallback(self) -> None:
        """Accepted; there is no other provider to fall back to."""

    disable_fallback = enable_fallback

    def explain(
        self, input_feed: Mapping[str, Any], output_names: Sequence[str] | None = None, *, timing: bool = True
    ) -> _native.Explanation:
        """What fused, why the rest did not, and where the time of a run goes. Without `timing` it measures nothing."""
        return self._session.explain(output_names, as_dict(input_feed), self._convert, timing)

    def start_profiling(self) -> None:
        """Times each kernel from now on, as `enable_profiling` does from the start."""
        self._profiling_start_ns = time.time_ns()
        self._session.start_profiling()

    def end_profiling(self) -> str:
        """Writes a Chrome trace and returns its path, or returns '' if profiling had not started."""
        trace = self._session.end_profiling()
        if trace is None:
            return ""
        path = f"{self._options.profile_file_prefix}_{datetime.now().astimezone():%Y-%m-%d_%H-%M-%S_%f}.json"
        unfinished = Path(f"{path}.part")
        try:
            unfinished.write_text(trace, encoding="utf-8")
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
        return path

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_ns

    def __getstate__(self) -> dict[str, Any]:
        options, model = self.get_session_options(), self._session.module()
        if model is None:
            model, files, initializers = self._session.parts()
            options._give(external_folder=None, external_files=files, safetensors=(), initializers=initializers)
        else:
            model = ModuleBytes(model)
        of_subclass = {name: value for name, value in vars(self).items() if name not in ("_session", "_convert")}
        return of_subclass | {"_model": model, "_options": options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        model = state.pop("_model")
        vars(self).update(state)
        InferenceSession.__init__(self, model, self._options)


def node_args(ports: Sequence[tuple[str, str | None, list[int | str | None] | None]]) -> list[NodeArg]:
    return [NodeArg(name, tensor_type(dtype), shape or []) for name, dtype, shape in ports]


def as_dict(feeds: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(feeds, Mapping):
        raise TypeError(f"the feeds must be a dict from names to arrays, not a {type(feeds).__name__}")
    return dict(feeds)


def cancellation_of(options: RunOptions) -> _native.Cancellation:
    if not isinstance(options, RunOptions):
        raise TypeError(f"run_options must be a fuselift.RunOptions, not a {type(options)}")
    return options._cancellation


def as_array(dtypes: dict[str, str | None], name: str, value: Any) -> Any:
    """Python's lists and numbers take the dtype of their input, unless that would drop a fraction."""
    if isinstance(value, OrtValue):
        return value.numpy()
    if isinstance(value, np.generic) or not isinstance(value, list | tuple | int | float):
        return value
    array, dtype = np.array(value), dtypes.get(name)
    if dtype is None or (array.size > 0 and array.dtype.kind not in ("biuf" if "f" in dtype else "biu")):
        return array
    try:
        return np.array(value, _native.numpy_dtype(dtype))
    except OverflowError as error:
        raise ValueError(f"input '{name}': {error}") from None
