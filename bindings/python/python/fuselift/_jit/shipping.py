"""Pickling. A jitted function travels as its graphs, and with the function too, for calls that need a new trace."""

import contextlib
import importlib
import pickle
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .variant import Recipe

_NOT_PICKLABLE = (pickle.PicklingError, TypeError, AttributeError, ValueError)


class _Packing(threading.local):
    """The functions that are being pickled. One may refer to itself."""

    def __init__(self) -> None:
        self.functions: list[object] = []


_packing = _Packing()


@dataclass
class Source:
    """A function that is unpickled only when it is needed, as the other process may lack its modules."""

    name: str
    pickled: bytes | None
    problem: str = ""

    def load(self) -> Callable[..., Any]:
        try:
            if self.pickled is not None:
                return pickle.loads(self.pickled)
        except (ImportError, AttributeError, pickle.UnpicklingError) as error:
            self.problem = repr(error)
        raise TypeError(
            f"{self.name} was pickled with no graph for arguments of these dtypes and ranks, and its code "
            f"cannot be loaded: {self.problem}. Call it once with such arguments before it is pickled"
        )


@dataclass
class _Decorated:
    """Pickles as the function under a module's decorated one."""

    module: str
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _undecorated, (self.module, self.name)


def _find(module: str, name: str) -> Any:
    found = importlib.import_module(module)
    for part in name.split("."):
        found = getattr(found, part)
    return found


def _undecorated(module: str, name: str) -> Any:
    return _find(module, name)._function


def _dumps(value: object) -> bytes:
    """cloudpickle, which Dask brings, can also pickle lambdas and the functions of a script."""
    try:
        pickler = importlib.import_module("cloudpickle")
    except ImportError:
        pickler = pickle
    return pickler.dumps(value)


def pack(jitted: Any) -> tuple[Source, list[bytes]]:
    if any(jitted is other for other in _packing.functions):
        return Source(jitted.__name__, None, "it calls itself"), []
    _packing.functions.append(jitted)
    try:
        source, recipes = _pack_source(jitted), list(_pack_recipes(jitted))
    finally:
        _packing.functions.pop()
    if source.pickled is None and not recipes:
        raise pickle.PicklingError(
            f"{jitted.__name__} has no graph yet, and its code cannot be pickled: {source.problem}. "
            "Call it once first, or install cloudpickle"
        )
    return source, recipes


def _pack_source(jitted: Any) -> Source:
    function = jitted._source
    if isinstance(function, Source):
        return function
    try:
        return Source(jitted.__name__, _dumps(function))
    except _NOT_PICKLABLE as error:
        with contextlib.suppress(ImportError, AttributeError):
            if _find(function.__module__, function.__qualname__) is jitted:
                return Source(jitted.__name__, pickle.dumps(_Decorated(function.__module__, function.__qualname__)))
        return Source(jitted.__name__, None, str(error))


def _pack_recipes(jitted: Any) -> Iterator[bytes]:
    for variant in list(jitted._variants):
        if (recipe := variant.recipe.detached()) is not None:
            # One that cannot travel is traced again.
            with contextlib.suppress(*_NOT_PICKLABLE):
                yield _dumps(recipe)


def unpack(recipes: list[bytes]) -> Iterator[Recipe]:
    for recipe in recipes:
        with contextlib.suppress(ImportError, AttributeError):
            yield pickle.loads(recipe)
