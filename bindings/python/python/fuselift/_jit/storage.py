"""The memory that an array and its views share. A graph has no writes, so each one gives it a new value."""

from .._native import Value
from .program import Slot
from .trace import Trace, refuse
from .views import View


class Storage:
    def __init__(self, trace: Trace, value: Value, is_row_major: bool) -> None:
        self.trace = trace
        self.value = value
        # Whether NumPy's array would be C-contiguous, given that all inputs are.
        self.is_row_major = is_row_major
        # Whether a reshape was taken to be a view for that reason.
        self.relies_on_layout = False
        # The storages that NumPy may or may not have made one with this.
        self.possible_aliases = [self]
        self.is_in_doubt = False
        # For an input: its position, where a call finds its array, and this call's.
        self.position: int | None = None
        self.source: Slot | None = None
        self.array: object = None

    def through(self, views: tuple[View, ...]) -> list[Value]:
        """Its value, and what each of the views makes of the one before."""
        values = [self.value]
        for view in views:
            values.append(view.read(values[-1]))
        return values

    def note_access(self) -> None:
        if self.is_in_doubt:
            _refuse_doubt()
        if self.position is not None:
            others = (other.position for other in self.trace.written if other is not self)
            self.trace.disjoint.update((min(other, self.position), max(other, self.position)) for other in others)

    def write(self, views: tuple[View, ...], new: Value) -> None:
        self.note_access()
        for view, base in reversed(list(zip(views, self.through(views), strict=False))):
            new = view.write(base, new)
        self.value = new
        self.trace.needs_row_major |= self.relies_on_layout
        for alias in self.possible_aliases:
            alias.is_in_doubt = alias is not self
            if alias.is_in_doubt and alias.position is not None:
                _refuse_doubt()
        if self.position is not None and self not in self.trace.written:
            self.trace.written.append(self)


def _refuse_doubt() -> None:
    refuse("a write that may or may not be shared through a reshape, depending on the strides", "use .copy()")
