"""What a call does once its kernels have run: it repeats the function's assignments, and builds its result."""

import operator
import types
from collections import OrderedDict
from typing import TYPE_CHECKING, Any

import numpy as np

from .._native import Value
from . import scalars
from .creation import is_supported
from .operands import as_array
from .program import Program, Slot
from .proxies import DELETED
from .purity import VALUE_TYPES, is_constant, is_plain_instance
from .selection import Selection, compressed
from .trace import refuse
from .tracer import Kind, Tracer, read

if TYPE_CHECKING:
    from .watcher import Copy, Watcher


class Effects:
    def __init__(self, watcher: "Watcher") -> None:
        self.program = Program()
        self.outputs: list[Slot] = []
        self.changes_state = False
        self._watcher = watcher
        self._built: dict[int, tuple[object, object]] = {}

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Has each call make this one, with what the arguments hold now."""
        args = tuple(arg.copy() if type(arg) is Tracer else arg for arg in args)
        self._call(_apply, function, self.build(args), self.build(kwargs))
        self._built.clear()

    def _call(self, function: Any, *operands: object) -> Slot:
        return self.program.append("call", function, *operands, results=["result"])[0]

    def _tuple(self, items: Any) -> Slot:
        return self.program.append("tuple", *map(self.build, items), results=["result"])[0]

    def build(self, value: Any) -> object:
        """The operand that is this value in each call."""
        if id(value) in self._watcher.sources:
            return self._watcher.sources[id(value)]
        if id(value) not in self._built:
            self._built[id(value)] = value, self._build(value)
        return self._built[id(value)][1]

    def _build(self, value: Any) -> object:
        kind = type(value)
        if kind is scalars.Scalar:
            return scalars.slot(value)
        if kind is Tracer:
            return self._array(value)
        if kind is Selection:
            return self._output(compressed(value))
        if kind is tuple:
            return self._tuple(value)
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return self._call(tuple.__new__, kind, self._tuple(value))
        if kind in (list, set):
            return self._call(kind, self._tuple(value))
        if kind in (dict, OrderedDict):
            return self._call(kind, self._tuple(list(value.items())))
        if kind is slice:
            return self._call(slice, *map(self.build, (value.start, value.stop, value.step)))
        if kind is np.ndarray:
            return self._array(as_array(value)) if is_supported(value.dtype) else self._call(np.copy, value)
        if isinstance(value, (*VALUE_TYPES, np.generic, type)) or is_constant(value) or self._watcher.pins.has(value):
            return value
        if is_plain_instance(value):
            state = object.__getstate__(value)
            attributes = {**(state[0] or {}), **state[1]} if type(state) is tuple else dict(state or {})  # type: ignore[call-overload]
            return self._call(_instance, kind, self.build(attributes))
        refuse(f"a result that is a {kind.__name__}")

    def _output(self, value: Value) -> Slot:
        self._watcher.trace.builder.output(f"result{len(self.outputs)}", value)
        self.outputs.append(Slot("result"))
        return self.outputs[-1]

    def _array(self, array: Tracer) -> object:
        storage, views = array._storage, array._views
        value = read(array)
        # An input, or a view of one, is the caller's own memory.
        is_replayable = all(hasattr(view, "replay") for view in views) and not storage.relies_on_layout
        if storage.source is not None and (not views or (isinstance(storage.array, np.ndarray) and is_replayable)):
            operand: object = storage.source
            for function, sizes in (view.replay() for view in views):  # type: ignore[union-attr]
                operand = self._call(function, operand, *(scalars.slot(scalars.size(size)) for size in sizes))
            return operand
        output = self._output(value)
        if array._kind is Kind.PYTHON_SCALAR:
            return self._call(np.ndarray.item, output)
        return output if array._kind is Kind.ARRAY else self.program.append("item", output, (), results=["result"])[0]

    def repeat_assignments(self) -> None:
        watcher = self._watcher
        for space in watcher.spaces.values():
            for name, value in space.assigned().items():
                self._assign(operator.setitem, operator.delitem, space.real, name, value)
        for attributes in watcher.proxies:
            for name, value in attributes.assigned.items():
                self._assign(setattr, _discard_attribute, attributes.source, name, value)
        for copy in watcher.copies.values():
            self._update(copy)

    def _assign(self, setter: Any, deleter: Any, owner: object, key: object, value: Any) -> None:
        self.changes_state = True
        if value is DELETED:
            self._call(deleter, owner, key)
        else:
            self._call(setter, owner, key, self.build(value))

    def _update(self, copy: "Copy") -> None:
        now, before = copy.contents, copy.before
        if type(now) is types.CellType:
            if _is_filled(now) and (before is None or now.cell_contents is not before[0]):
                self._assign(setattr, delattr, copy.source, "cell_contents", now.cell_contents)
        elif type(now) is not list:
            for key in [key for key in {**before, **now} if now.get(key, DELETED) is not before.get(key, DELETED)]:
                self._assign(operator.setitem, _discard, copy.source, key, now.get(key, DELETED))
        elif before is None and now:
            self.changes_state = True
            self._call(list.extend, copy.source, self._tuple(now))
        elif before is not None and (len(now) != len(before) or not all(map(operator.is_, now, before))):
            self._assign(operator.setitem, None, copy.source, slice(None), tuple(now))


def _discard(mapping: dict[Any, Any], key: object) -> None:
    # From an object's `__dict__`, deleting the attribute has removed it already.
    mapping.pop(key, None)


def _discard_attribute(owner: object, name: str) -> None:
    # One that the function both made and deleted never reached the real object.
    if hasattr(owner, name):
        delattr(owner, name)


def _is_filled(cell: types.CellType) -> bool:
    # An empty cell compares without a look at the other's contents.
    return cell != types.CellType()


def _apply(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    function(*args, **kwargs)


def _instance(kind: Any, attributes: dict[str, Any]) -> object:
    instance = kind.__new__(kind) if kind is types.SimpleNamespace else object.__new__(kind)
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance
