"""What traced code has in place of its globals, of modules and of objects. Each tells the watcher what is read."""

import builtins
import functools
import inspect
import sys
import types
from typing import TYPE_CHECKING, Any

from .bytecode import is_calling, only_appends_to
from .program import Slot
from .purity import is_constant, is_users
from .substitution import substitute
from .trace import current, refuse

if TYPE_CHECKING:
    from .watcher import Watcher

DELETED = object()
_MISSING = object()
# The interpreter reads these without asking `__getitem__`.
_MODULE_KEYS = ("__name__", "__package__", "__spec__", "__file__")
_NOT_FORWARDED = {
    *("__new__", "__init__", "__del__", "__class_getitem__", "__init_subclass__", "__annotate_func__"),
    *("__getattribute__", "__getattr__", "__setattr__", "__delattr__", "__get__", "__set_name__"),
}


class Globals(dict[str, Any]):
    """A module's globals. As a dict it holds only what traced code has assigned."""

    def __init__(self, watcher: "Watcher", real: dict[str, Any]) -> None:
        super().__init__({key: real[key] for key in _MODULE_KEYS if key in real})
        self["__builtins__"] = _Builtins(self)
        self.watcher, self.real = watcher, real

    def __missing__(self, name: str) -> Any:
        program, frame = self.watcher.trace.program, sys._getframe(1)
        if name in self.real:
            value, source = self.real[name], program.item(self.real, name)
            if type(value) is list and only_appends_to(frame.f_code, name):
                return self.watcher.appender(value, source)
            try:
                return substitute(self.watcher.wrap(value, source), is_calling(frame))
            except KeyError as error:
                # The interpreter would take it to mean that there is no such global, and ask again.
                refuse(f"the use of `{name}`, whose inspection raised {error!r}")
        program.add("lacks", self.real, name)
        if name == "__import__":
            return self._import
        if not is_constant(value := vars(builtins)[name]):
            self.watcher.trace.distrust(f"it uses `{name}`")
        return substitute(value, is_calling(frame))

    def _import(self, *args: Any, **kwargs: Any) -> Any:
        tracing = sys.gettrace()
        sys.settrace(None)
        try:
            return self.watcher.proxy(builtins.__import__(*args, **kwargs), None)
        finally:
            sys.settrace(tracing)

    def assigned(self) -> dict[str, Any]:
        internal = (*_MODULE_KEYS, "__builtins__", "__warningregistry__")
        return {name: value for name, value in self.items() if name not in internal}


class _Builtins(dict[str, Any]):
    """The body of a class passes over `Globals.__missing__`, and comes here."""

    def __init__(self, space: Globals) -> None:
        super().__init__(__import__=space._import)
        self._space = space

    def __missing__(self, name: str) -> Any:
        return vars(builtins)[name] if name == "__build_class__" else self._space[name]


class Attributes:
    """What is behind a proxy."""

    def __init__(self, watcher: "Watcher", real: Any, source: object) -> None:
        self.watcher, self.real, self.source = watcher, real, source
        self.assigned: dict[str, Any] = {}
        # The stand-in for its `__dict__`, once code has asked for that. It must agree with the attributes.
        self._space: dict[str, Any] | None = None

    def get(self, proxy: Any, name: str, frame: types.FrameType) -> Any:
        watcher, real, program = self.watcher, self.real, self.watcher.trace.program
        if name == "__class__":
            watcher.pins.watch(type(real))
            return type(real)
        if name.startswith("__dataclass_"):
            return getattr(real, name)
        if (descriptor := self._property(name)) is not None:
            return watcher.wrap(descriptor.fget, program.attribute(descriptor, "fget"))(proxy)
        is_module = isinstance(real, types.ModuleType)
        if name == "__dict__" and not is_module and self._space is None and hasattr(real, name):
            self._space = watcher.wrap(vars(real), program.attribute(self.source, name))
            for earlier in self.assigned.items():
                self._mirror(*earlier)
        if self._space is not None and name in self._space:
            return self._space[name]
        assigned = watcher.globals_of(vars(real)) if is_module else self.assigned
        value = dict.get(assigned, name, _MISSING)
        if value is DELETED:
            raise AttributeError(name)
        if value is not _MISSING:
            return value
        try:
            value = getattr(real, name)
        except AttributeError:
            program.add("is", program.call(hasattr, self.source, name), False)
            raise
        is_fixed = is_module and real.__name__.partition(".")[0] in ("numpy", "math", "scipy")
        if is_fixed and isinstance(value, types.ModuleType):
            return watcher.proxy(value, None)
        if is_fixed and (is_constant(value) or value is None or type(value) is float):
            return substitute(value, is_calling(frame))
        source = program.attribute(self.source, name)
        if type(value) is list and only_appends_to(frame.f_code, name):
            return watcher.appender(value, source)
        return substitute(watcher.wrap(value, source), is_calling(frame))

    def set(self, proxy: Any, name: str, value: Any) -> None:
        descriptor = self._property(name)
        if descriptor is not None and descriptor.fset is not None and value is not DELETED:
            self.watcher.wrap(descriptor.fset, self.watcher.trace.program.attribute(descriptor, "fset"))(proxy, value)
        elif isinstance(self.real, types.ModuleType):
            self.watcher.globals_of(vars(self.real))[name] = value
        else:
            self.assigned[name] = value
            self._mirror(name, value)

    def _mirror(self, name: str, value: Any) -> None:
        if self._space is not None and value is not DELETED:
            self._space[name] = value
        elif self._space is not None:
            self._space.pop(name, None)

    def _property(self, name: str) -> property | None:
        kind = type(self.real)
        descriptor = inspect.getattr_static(kind, name, None)
        if type(descriptor) is not property:
            return None
        program = self.watcher.trace.program
        program.add("is", program.attribute(kind, name), descriptor)
        return descriptor

    def identity(self) -> Any:
        if type(self.source) is Slot:
            self.watcher.trace.program.add("is", self.source, self.real)
        return self.real


class Proxy:
    """An instance of a class of the user's, or a module."""

    __slots__ = ("__weakref__", "_attributes")

    def __getattribute__(self, name: str) -> Any:
        return attributes_of(self).get(self, name, sys._getframe(1))

    def __setattr__(self, name: str, value: Any) -> None:
        attributes_of(self).set(self, name, value)

    def __delattr__(self, name: str) -> None:
        attributes_of(self).set(self, name, DELETED)

    def __eq__(self, other: object) -> bool:
        other = attributes_of(other).identity() if issubclass(type(other), Proxy) else other
        return bool(attributes_of(self).identity() == other)

    def __hash__(self) -> int:
        return hash(attributes_of(self).identity())


def attributes_of(proxy: Any) -> Attributes:
    return object.__getattribute__(proxy, "_attributes")


def new_proxy(attributes: Attributes) -> Proxy:
    proxy = object.__new__(_proxy_class(type(attributes.real)))  # type: ignore[arg-type]
    object.__setattr__(proxy, "_attributes", attributes)
    return proxy


class _ProxyClass(type):
    """What `type(proxy)` is in code that lacks our `type`. It passes for the real class."""

    def _real(cls) -> Any:
        current().watcher.pins.watch(cls._kind)
        return cls._kind

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls._kind if name.startswith("__") else cls._real(), name)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return cls._real()(*args, **kwargs)


@functools.lru_cache(maxsize=256)
def _proxy_class(kind: type) -> Any:
    """The interpreter looks for special methods on the class, so it needs those that the real one has."""

    def forwarding(name: str) -> Any:
        return lambda self, *args, **kwargs: getattr(self, name)(*args, **kwargs)

    members: dict[str, Any] = {"__slots__": (), "__hash__": Proxy.__hash__, "_kind": kind}
    for base in filter(is_users, reversed(kind.__mro__)):
        for name, member in vars(base).items():
            if name.startswith("__") and name.endswith("__") and name not in _NOT_FORWARDED:
                if name.startswith("__dataclass_") or name == "__match_args__":
                    members[name] = member
                elif callable(member):
                    members[name] = forwarding(name)
    return _ProxyClass(kind.__name__, (Proxy,), members)
