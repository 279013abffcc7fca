"""Tells whether code has changed an object, or anything that it holds."""

import operator
import zlib
from collections import deque
from typing import Any

import numpy as np

from .purity import is_plain_instance, is_users


class Snapshot:
    def __init__(self, root: object) -> None:
        self._root = root
        self._objects, self._checksums = _contents(root)

    def has_changed(self) -> bool:
        objects, checksums = _contents(self._root)
        is_same = len(objects) == len(self._objects) and all(map(operator.is_, objects, self._objects))
        return not is_same or checksums != self._checksums


def _contents(root: object) -> tuple[list[Any], list[int]]:
    """Each object that it leads to, and a checksum of each array among them."""
    objects: list[Any] = [root]
    checksums, seen = [], set()
    for value in objects:
        if id(value) in seen:
            continue
        seen.add(id(value))
        kind = type(value)
        if kind is np.ndarray:
            checksums.append(zlib.crc32(value.tobytes()))
        elif issubclass(kind, dict):
            objects += [*dict.keys(value), *dict.values(value)]
        elif issubclass(kind, list | tuple | set | deque):
            objects += value
        elif is_users(value) if issubclass(kind, type) else kind.__dictoffset__ and is_plain_instance(value):
            objects += vars(value).values()
    return objects, checksums
