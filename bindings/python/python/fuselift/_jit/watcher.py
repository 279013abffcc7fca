"""Gives traced code stand-ins for all that it reaches from outside, and has each call check or fetch it again.

A function runs as a copy with other globals and cells, so the real ones are never touched while it is traced.
What cannot be replaced is pinned. What cannot be pinned either makes the trace valid for one call only.
"""

import enum
import functools
import types
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import scalars
from .bytecode import only_appends_to
from .creation import is_supported
from .dispatch import StandIn
from .effects import Effects
from .inputs import input_array, is_array
from .pinning import Pins
from .program import Slot
from .proxies import Attributes, Globals, Proxy, new_proxy
from .purity import VALUE_TYPES, is_plain_instance, is_users
from .substitution import substitute
from .trace import Lifting, Trace

_CACHED_FUNCTION = type(functools.cache(len))


class Transformed:
    """A function of ours around one of the user's."""

    def _around(self, watcher: "Watcher") -> Callable[..., Any]:
        """What to call in a trace."""
        raise NotImplementedError


@dataclass
class Copy:
    """A list, a dict or a cell, as traced code has it."""

    source: object
    contents: Any
    # What it held at first. None for a list that was only appended to, and never read.
    before: Any = None


class Watcher:
    def __init__(self, trace: Trace, last_numbers: dict[str, Any]) -> None:
        self.trace = trace
        self.pins = Pins(trace)
        self.effects = Effects(self)
        self.spaces: dict[int, Globals] = {}
        self.copies: dict[int, Copy] = {}
        self.proxies: list[Attributes] = []
        # Where each call finds the object that a stand-in is for, by the stand-in's id.
        self.sources: dict[int, object] = {}
        self._last_numbers = last_numbers
        self._by_source: dict[Slot, Any] = {}
        self._by_identity: dict[int, tuple[Any, Any]] = {}

    def wrap(self, value: Any, source: Slot) -> Any:
        if source not in self._by_source:
            self._by_source[source] = self._wrap(value, source)
        return self._by_source[source]

    def wrap_constant(self, value: Any) -> Any:
        """For an object that is the same in each call."""
        [source] = self.trace.program.unpack((value,), 1)
        return self.wrap(value, source)

    def _wrap(self, value: Any, source: Slot) -> Any:
        program, kind = self.trace.program, type(value)
        if issubclass(kind, StandIn | Proxy) or id(value) in self.sources:
            return value
        if kind in scalars.NUMBER_TYPES and (source.is_argument or self._has_changed(value, source)):
            return scalars.found_in(source, value)
        if id(value) in self._by_identity:
            stand_in = self._by_identity[id(value)][1]
            program.add("is", source, self.sources[id(stand_in)])
            return stand_in
        if is_array(value) or (source.is_argument and isinstance(value, np.generic) and kind.__name__ == "bfloat16"):
            if source.is_argument or (
                kind is np.ndarray and is_supported(value.dtype) and self.trace.lifts(Lifting.ALL)
            ):
                return input_array(self.trace, value, source)
        elif source.is_argument and not isinstance(value, VALUE_TYPES) and hasattr(kind, "__array__"):
            raise TypeError(f"`{source.name}` is a {kind.__name__}; fuselift takes NumPy arrays and DLPack tensors")
        elif isinstance(value, tuple) and (kind is tuple or hasattr(kind, "_fields")):
            program.add("type", source, kind)
            self.pins.watch(kind)
            stand_in = tuple.__new__(kind, map(self.wrap, value, program.unpack(source, len(value))))
            if kind.__dictoffset__:
                stand_in.__dict__ = self._attribute(value, source, "__dict__")
            return stand_in
        elif kind is list or (kind in (dict, OrderedDict) and all(map(_is_key, value))):
            return self._container(value, source)
        elif kind is types.MethodType and _is_traceable(value.__func__):
            return types.MethodType(*(self._attribute(value, source, name) for name in ("__func__", "__self__")))
        elif kind is functools.partial:
            function, args, keywords = (self._attribute(value, source, name) for name in ("func", "args", "keywords"))
            return functools.partial(substitute(function, True), *args, **keywords)
        elif kind is _CACHED_FUNCTION:
            program.add("is", source, value)
            return functools.partial(self._call_cached, value)
        elif issubclass(kind, Transformed):
            program.add("is", source, value)
            return value._around(self)
        elif kind is types.FunctionType and type(value.__globals__) is Globals:
            return value
        elif kind is types.FunctionType and is_users(value):
            program.add("is", source, value)
            return self._function(value)
        elif isinstance(value, types.ModuleType):
            program.add("is", source, value)
            return self.proxy(value, None)
        elif is_plain_instance(value) and not hasattr(kind, "__array__"):
            program.add("type", source, kind)
            return self.proxy(value, source)
        self.pins.pin(value, source)
        return value

    def _call_cached(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Each call asks the cache again."""
        fixed = functools.partial(
            function, *map(scalars.fixed, args), **{k: scalars.fixed(v) for k, v in kwargs.items()}
        )
        return self.wrap(fixed(), self.trace.program.call(fixed))

    def _attribute(self, value: Any, source: Slot, name: str) -> Any:
        return self.wrap(getattr(value, name), self.trace.program.attribute(source, name))

    def _has_changed(self, number: Any, source: Slot) -> bool:
        """A captured number is a constant, which makes better code, until it is seen to change."""
        last = self._last_numbers.setdefault(source.name, number)
        if last is not number and last != number:
            self._last_numbers[source.name] = None
        return self._last_numbers[source.name] is None

    def _remember(self, value: Any, stand_in: Any, source: object) -> None:
        self._by_identity[id(value)] = value, stand_in
        self.sources[id(stand_in)] = source

    def proxy(self, value: Any, source: Slot | None) -> Any:
        """Without a source, it is the same object in each call."""
        if id(value) not in self._by_identity:
            self.proxies.append(Attributes(self, value, source or value))
            self._remember(value, new_proxy(self.proxies[-1]), source or value)
        return self._by_identity[id(value)][1]

    def _container(self, value: Any, source: Slot) -> Any:
        program, copy = self.trace.program, self.copies.setdefault(id(value), Copy(source, type(value)()))
        program.add("type", source, type(value))
        self._remember(value, copy.contents, source)
        if type(value) is list:
            copy.before = list(map(self.wrap, value, program.unpack(source, len(value))))
            copy.contents[:0] = copy.before
        else:
            copy.before = dict(zip(value, map(self.wrap, value.values(), program.entries(source, value)), strict=True))
            copy.contents.update(copy.before)
        return copy.contents

    def appender(self, value: list[Any], source: Slot) -> Any:
        """A list for code that only appends to it, so that its growing needs no new trace."""
        copy = self.copies.setdefault(id(value), Copy(source, []))
        self.trace.program.add("type", source, list)
        self.trace.program.add("is", source, copy.source)
        return copy.contents

    def globals_of(self, real: dict[str, Any]) -> Globals:
        if id(real) not in self.spaces:
            self.spaces[id(real)] = Globals(self, real)
        return self.spaces[id(real)]

    def _function(self, function: types.FunctionType) -> types.FunctionType:
        program, code = self.trace.program, function.__code__
        program.add("is", program.attribute(function, "__code__"), code)
        cells = function.__closure__ or ()
        copies = [self.copies.setdefault(id(cell), Copy(cell, types.CellType())) for cell in cells]
        space, closure = self.globals_of(function.__globals__), tuple(copy.contents for copy in copies)
        stand_in = types.FunctionType(code, space, function.__name__, None, closure)
        self._remember(function, stand_in, function)
        for name in ("__defaults__", "__kwdefaults__", "__dict__"):
            if value := getattr(function, name):
                setattr(stand_in, name, self.wrap(value, program.attribute(function, name)))
        for name, cell, copy in zip(code.co_freevars, cells, copies, strict=True):
            self._fill(cell, copy, name, code)
        return stand_in

    def _fill(self, cell: types.CellType, copy: Copy, name: str, code: types.CodeType) -> None:
        try:
            value = cell.cell_contents
        except ValueError:
            return
        [source] = self.trace.program.add("attribute", cell, "cell_contents", results=[name])
        if type(value) is list and only_appends_to(code, name):
            stand_in = self.appender(value, source)
        else:
            stand_in = substitute(self.wrap(value, source), False)
        if copy.before is None:
            copy.contents.cell_contents, copy.before = stand_in, [stand_in]


def _is_traceable(function: object) -> bool:
    return isinstance(function, Transformed) or (type(function) is types.FunctionType and is_users(function))


def _is_key(key: object) -> bool:
    return all(map(_is_key, key)) if type(key) is tuple else isinstance(key, (*VALUE_TYPES, type, enum.Enum))
