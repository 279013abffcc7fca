"""Checks on what traced code gets as it is, and not as a stand-in.

Such code can read and compute whatever it likes, so a later call must find the same contents. Of classes, modules
and instances, only the attributes count whose names occur in code that ran.
"""

import contextlib
import enum
import importlib.util
import sys
import types
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from .bytecode import compares_identities, imports
from .creation import holds_data
from .errors import is_library
from .operands import holds_stand_ins
from .program import Slot
from .purity import VALUE_TYPES, is_constant, is_plain_instance, is_users, is_written_in_python
from .scalars import require_equal
from .snapshot import Snapshot
from .trace import Trace, refuse
from .tracer import TracedData


class Pins:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._names: set[str] = set()
        # The names that were strings, which `getattr` and `hasattr` may have been asked for.
        self._strings: set[str] = set()
        self._imports: set[str] = set()
        self._codes: set[tuple[types.CodeType, int]] = set()
        self._arrays: list[tuple[np.ndarray, Slot]] = []
        self._globals: set[tuple[int, str]] = set()
        self._seen: dict[int, object] = {}
        # The values whose attributes are being pinned. One may lead back to itself.
        self._entered: list[int] = []
        # Each object whose attributes may have been read, with those that it had when we first saw it.
        self._holders: list[tuple[Any, dict[str, Any]]] = []
        # Each container that code may have stored into, with its name and its first contents.
        self._containers: list[tuple[Any, str, Any]] = []
        # The holders' attributes are pinned only after the trace, so these show what it did to them.
        self._snapshots: dict[tuple[int, str], Snapshot] = {}

    def on_call(self, frame: types.FrameType, event: str, argument: object) -> None:
        """For `sys.settrace`: sees each function that starts, and pins the globals of one that has the real ones."""
        space, code = frame.f_globals, frame.f_code
        if is_library(dict.get(space, "__name__")) or (code, id(space)) in self._codes:
            return
        self._codes.add((code, id(space)))
        self._names.update(code.co_names)
        self.may_read(*(constant for constant in code.co_consts if type(constant) is str))
        if type(space) is dict:
            for name in imports(code):
                # Then the import itself fails.
                with contextlib.suppress(ImportError):
                    self._imports.add(importlib.util.resolve_name(name, space.get("__package__")))
            self._watch_imports()
            for name in filter(space.__contains__, code.co_names):
                self._globals.add((id(space), name))
                self.pin(space[name], self._trace.program.item(space, name))
            if {"open", "input", "eval", "exec", "globals", "print"} & {*code.co_names} - space.keys():
                self._trace.distrust(f"{code.co_qualname} has side effects")

    def may_read(self, *names: str) -> None:
        """These strings may be used as the names of attributes."""
        self._names.update(names)
        self._strings.update(filter(str.isidentifier, names))
        self._take_snapshots(self._holders)

    def _watch_imports(self) -> None:
        for name in sorted(self._imports):
            while name:
                if name in sys.modules:
                    self.watch(sys.modules[name])
                name = name.rpartition(".")[0]

    def pin(self, value: Any, source: Slot) -> None:
        program, kind = self._trace.program, type(value)
        if isinstance(value, VALUE_TYPES) or kind in (slice, set):
            require_equal(source, value.copy() if kind is set else value)
            self._pin_beyond_equality(value, source)
        elif kind is np.ndarray and not value.dtype.hasobject:
            self._arrays.append((value, source))
            program.add("type", source, kind)
            for name in ("dtype", "shape"):
                program.add("equal", program.attribute(source, name), getattr(value, name))
            program.add("equal", program.call(np.ndarray.tobytes, source), value.tobytes())
        else:
            program.add("is", source, value)
            if id(value) not in self._seen:
                self._seen[id(value)] = value
                self._pin_contents(value, source)

    def _pin_beyond_equality(self, value: Any, source: Slot) -> None:
        program, kind = self._trace.program, type(value)
        if kind is str:
            self.may_read(value)
        elif kind in (set, frozenset):
            for item in filter(is_plain_instance, value):
                self.pin(item, program.unpack((item,), 1)[0])
        elif not isinstance(value, enum.Enum):
            self._pin_subclass(value, source)

    def _pin_subclass(self, value: Any, source: Slot) -> None:
        """The attributes that a user's subclass of a builtin type adds, to its instance and of its own."""
        program, kind = self._trace.program, type(value)
        if not (is_users(kind) and is_written_in_python(kind)):
            return
        self.watch(kind)
        state: Any = object.__getstate__(value)
        slot = program.call(object.__getstate__, source)
        program.add("type", slot, type(state))
        parts = zip(state, program.unpack(slot, 2), strict=True) if type(state) is tuple else [(state, slot)]
        for attributes, part in parts:
            if attributes is None:
                program.add("is", part, None)
            elif id(value) not in self._entered:
                self._entered.append(id(value))
                self._pin_contents(dict(attributes), part)
                self._entered.pop()

    def _pin_contents(self, value: Any, source: Slot) -> None:
        program, kind = self._trace.program, type(value)
        if isinstance(value, dict | list | deque):
            self._containers.append((value, source.name, dict(value) if isinstance(value, dict) else list(value)))
        if kind is list or isinstance(value, tuple):
            for item, slot in zip(value, program.unpack(source, len(value)), strict=True):
                self.pin(item, slot)
            self._pin_subclass(value, source)
        elif kind is dict:
            for item, slot in zip(value.values(), program.entries(source, value), strict=True):
                self.pin(item, slot)
        elif isinstance(value, dict) and all(map(is_users, kind.__mro__[:-2])):
            self._pin_contents(dict.copy(value), program.call(dict.copy, source))
            self.watch(kind)
            if kind.__dictoffset__:
                self.watch(value)
        elif kind is types.FunctionType and is_users(value):
            self._holders.append((value, dict(vars(value))))
            self._pin_attributes(value, "__code__", "__defaults__", "__kwdefaults__")
            for cell in value.__closure__ or ():
                self._pin_attributes(cell, "cell_contents")
        elif kind in (types.MethodType, staticmethod, classmethod):
            self._pin_attributes(value, "__func__", "__self__")
        elif kind is types.ModuleType or (isinstance(value, type) and is_users(value)):
            self.watch(value)
        elif is_plain_instance(value) and hasattr(value, "__dict__"):
            self.watch(value)
            self.watch(kind)
        elif not is_constant(value) and kind is not types.CodeType:
            self._trace.distrust(f"it uses `{source.name}`, which may give something else each time")

    def _pin_attributes(self, owner: Any, *names: str) -> None:
        for name in names:
            try:
                value = getattr(owner, name)
            except (AttributeError, ValueError):
                continue
            self.pin(value, self._trace.program.attribute(owner, name))

    def may_compare_identities(self) -> bool:
        return any(compares_identities(code) for code, _ in self._codes)

    def refuse_unseen_writes(self, assigned: Iterable[tuple[dict[str, Any], str]]) -> None:
        """Writes reach the real arrays and globals only after the trace, so code that read those saw old values."""
        written = [storage.array for storage in self._trace.written if isinstance(storage.array, np.ndarray)]
        names = [name for space, name in assigned if (id(space), name) in self._globals]
        names += [slot.name for array, slot in self._arrays if any(np.may_share_memory(array, w) for w in written)]
        if names:
            refuse(f"a write to `{names[0]}`, which is also used where it is not traced", "pass it as an argument")

    def has(self, value: object) -> bool:
        """Whether each call checks that it finds this very object."""
        return id(value) in self._seen

    def watch(self, holder: Any) -> None:
        """Has `finish` pin those of its attributes that may have been read."""
        for space in filter(is_users, holder.__mro__) if isinstance(holder, type) else [holder]:
            if not any(space is known for known, _ in self._holders):
                self._holders.append((space, dict(vars(space))))
                self._take_snapshots(self._holders[-1:])

    def _take_snapshots(self, holders: list[tuple[Any, dict[str, Any]]]) -> None:
        for holder, before in holders:
            if type(holder) is not types.ModuleType or not is_library(holder.__name__):
                for name in self._names & before.keys():
                    if (id(holder), name) not in self._snapshots:
                        self._snapshots[id(holder), name] = Snapshot(before[name])

    def finish(self) -> None:
        program = self._trace.program
        for (_, name), snapshot in self._snapshots.items():
            if snapshot.has_changed():
                self._trace.distrust(f"it changes what the attribute `{name}` holds")
        # Those that code imported for the first time.
        self._watch_imports()
        # Pinning an attribute may add a holder.
        for holder, before in self._holders:
            is_module = type(holder) is types.ModuleType
            is_known = is_module and is_library(holder.__name__)
            if not is_known:
                self._note_assignments(holder, before)
                self._pin_absences(holder, before)
            for name, value in (dict(vars(holder)) if is_known else before).items():
                is_special = name.startswith("__") and name.endswith("__")
                is_used = not is_module and _is_operator(name, value) if is_special else name in self._names
                if not is_used or type(value) in (property, types.MemberDescriptorType) or _is_field(value):
                    continue
                if not (is_known and is_constant(value)):
                    self.pin(value, program.item(vars(holder), name))

    def _pin_absences(self, holder: Any, before: dict[str, Any]) -> None:
        """It could get for itself what it inherits, and what it was asked for in vain."""
        bases = [*filter(is_users, (holder if isinstance(holder, type) else type(holder)).__mro__)]
        asked = self._strings if {"getattr", "hasattr"} & self._names else set()
        for name in sorted(self._names - before.keys()):
            if name in asked or any(name in vars(base) for base in bases):
                self._trace.program.add("lacks", vars(holder), name)

    def take_back_stored_arrays(self) -> None:
        """A real container would be left with a stand-in, which is of no use after the trace."""
        names = []
        for container, name, before in self._containers:
            items = list(container.values() if type(before) is dict else container)
            if holds_stand_ins(items):
                self._trace.distrust(f"it stores a number in `{name}`")
            if holds_data(items):
                container.clear()
                if type(before) is dict:
                    container.update({key: item for key, item in before.items() if not holds_data(item)})
                else:
                    container.extend(item for item in before if not holds_data(item))
                names.append(name)
        if names:
            refuse(f"storing an array in `{names[0]}`", "return the array instead")

    def _note_assignments(self, holder: Any, before: dict[str, Any]) -> None:
        """Later calls cannot repeat an assignment to a real object."""
        for name, value in list(vars(holder).items()):
            if name in self._names and value is not before.get(name, before):
                place = f"{getattr(holder, '__name__', type(holder).__name__)}.{name}"
                if isinstance(value, TracedData):
                    setattr(holder, name, before[name]) if name in before else delattr(holder, name)
                    refuse(f"an assignment of an array to {place}", "return the array instead")
                self._trace.distrust(f"it assigns to `{place}`")


def _is_operator(name: str, value: object) -> bool:
    """Whether it is a special method of the user's, which may run without its name being written."""
    return type(value) is types.FunctionType and is_users(value) and not name.startswith("__annotate")


def _is_field(value: object) -> bool:
    """Whether it is how a class reaches a field or a cached property of its instances."""
    return type(value).__name__ in ("_tuplegetter", "cached_property")
