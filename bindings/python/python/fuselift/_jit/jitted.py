"""`fuselift.jit`."""

import functools
import inspect
import types
import warnings
from collections import deque
from collections.abc import Callable
from typing import Any, Self, overload

import numpy as np

from .._check import CheckReport, Statistics
from .._native import Dispatcher, Explanation, log_retrace
from . import shipping
from .example import Example, shown
from .inputs import with_numpy_views
from .operands import as_array, delivered
from .retracing import statistics, why_none_admits
from .trace import active
from .variant import Variant, trace_call
from .watcher import Transformed, Watcher

# A function that needs more traces than this forgets the oldest.
MAX_VARIANTS = 64


class Jitted(Dispatcher, Transformed):
    """A function that runs as fused native code. Call it as the original, or with `out=` too.

    `jit` and `grad` make one. The constructor is private.
    """

    def __init__(self, function: Callable[..., Any] | shipping.Source, options: dict[str, Any]) -> None:
        if isinstance(function, shipping.Source):
            self.__name__ = function.name
        else:
            functools.update_wrapper(self, function, updated=())
            self.__name__ = getattr(function, "__name__", type(function).__name__)
        self._source = function
        self._options = options
        self._last_numbers: dict[str, Any] = {}
        self._misses_in_a_row = 0
        self._example: Example | None = None
        self._volatility: str | None = None
        self._retraces: deque[str] = deque(maxlen=MAX_VARIANTS)
        self.trace_count = 0

    def dump(self, stage: str, /, *args: Any, **kwargs: Any) -> str:
        """A stage of the compiler as text, for a call with these arguments, which is not made.

        The stages are graph, simplified, fused, kernel, schedule, loops, clif, asm, plan and dot.
        """
        return self._variant_for(args, kwargs).dump(stage, args, kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """What fused, why the rest did not, and where the time of a call with these arguments goes.

        It writes no argument. With `timing=False` it measures nothing, unless that is a parameter of the function.
        """
        timing = "timing" in self._parameters or bool(kwargs.pop("timing", True))
        return self._variant_for(args, kwargs).explain(args, kwargs, timing)

    def _variant_for(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Variant:
        variant: Variant | None = next((variant for variant in self._variants if variant.admits(args, kwargs)), None)
        return variant or self._trace(args, kwargs)

    def check(self, /, *args: Any, **kwargs: Any) -> CheckReport:
        """Runs its kernels beside the interpreter, to find a wrong one or the line that makes a NaN.

        No argument is written to.
        """
        return CheckReport(self._variant_for(args, kwargs).check(args, kwargs))

    def statistics(self) -> Statistics:
        """The counters of the traces that it holds, and the reasons for the last 64 retraces."""
        return statistics(self._variants[::-1], self._retraces)

    @property
    def _function(self) -> Callable[..., Any]:
        if isinstance(self._source, shipping.Source):
            self._source = self._source.load()
        return self._source

    @functools.cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        try:
            return dict(inspect.signature(self._function).parameters)
        except (TypeError, ValueError):
            return {}

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Variant:
        reason = self._volatility or why_none_admits(self._variants, args, kwargs)
        names = [name for name, given in self._parameters.items() if given.kind < given.VAR_POSITIONAL]
        recipe, trace = trace_call(self._around, self.__name__, names, args, kwargs, self._last_numbers)
        variant, volatility = Variant(recipe, self._options), trace.volatility
        self._example = Example(variant.executable, trace.input_layouts)
        self.trace_count += 1
        if reason is not None:
            self._retraces.append(f"the trace: {reason}")
            log_retrace(self.__name__, reason)
        if volatility is None and not variant.admits(args, kwargs):
            volatility = "it changes what it reads"
        self._volatility = volatility
        self._misses_in_a_row = 0 if volatility is None else self._misses_in_a_row + 1
        if volatility is None:
            self._variants[:] = [variant, *self._variants[: MAX_VARIANTS - 1]]
        elif self._misses_in_a_row == 2:
            message = f"{self.__name__} is traced again for each call, which is slow, because {volatility}"
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return variant

    def _trace_and_call(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
        if active.trace is not None:
            return self._around(active.trace.watcher)(*args, **(kwargs or {}))
        result = self._trace(args, kwargs or {}).call(args, kwargs or {})
        return self._call_unfused(args, kwargs) if result is NotImplemented else result

    def _call_unfused(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> Any:
        """For arrays that overlap one that the function writes: only NumPy's own order of ops is right then."""
        return self._with_out(self._function, np.copyto)(*with_numpy_views(args), **with_numpy_views(kwargs or {}))

    def _around(self, watcher: Watcher) -> Callable[..., Any]:
        return self._with_out(
            watcher.wrap_constant(self._function), lambda out, result: delivered(as_array(result), out)
        )

    def _with_out(self, function: Callable[..., Any], store: Callable[[Any, Any], object]) -> Callable[..., Any]:
        if "out" in self._parameters and not isinstance(self._function, np.ufunc):
            return function

        def call(*args: Any, out: Any = None, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            if out is None:
                return result
            is_one = not isinstance(result, tuple | list)
            results, targets = [result] if is_one else result, out if isinstance(out, tuple | list) else [out]
            if len(results) != len(targets):
                raise ValueError(f"{self.__name__} has {len(results)} results, and `out` has {len(targets)} arrays")
            # A result may be a view of an array that an earlier one is written to.
            pairs = [
                (target, item if is_one or target is None else np.copy(item))
                for target, item in zip(targets, results, strict=True)
            ]
            for target, item in pairs:
                if target is not None:
                    store(target, item)
            finished = tuple(item if target is None else target for target, item in pairs)
            return finished[0] if is_one else finished

        return call

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (*shipping.pack(self), self._options)

    def __repr__(self) -> str:
        return f"<fuselift.jit of {self.__name__}>"

    def _repr_html_(self) -> str:
        return shown(self.__name__, self._example)


def _unpickle(source: shipping.Source, recipes: list[bytes], options: dict[str, Any]) -> Jitted:
    jitted = Jitted(source, options)
    jitted._variants.extend(Variant(recipe, options) for recipe in shipping.unpack(recipes))
    return jitted


@overload
def jit(function: Callable[..., Any], /, *, threads: int = 0, fast_math: bool = False, fuse: bool = True) -> Jitted: ...
@overload
def jit(*, threads: int = 0, fast_math: bool = False, fuse: bool = True) -> Callable[[Callable[..., Any]], Jitted]: ...


def jit(function: Any = None, /, *, threads: int = 0, fast_math: bool = False, fuse: bool = True) -> Any:
    """Compiles a NumPy function, when it is first called. Use it as `@jit`, or with options as `@jit(threads=1)`.

    `threads` is the most that one call uses; 0 means all. With `fast_math`, results may change in their last bits.
    Without `fuse`, each op is a kernel of its own.
    """
    if not isinstance(threads, int) or threads < 0:
        raise ValueError(f"`threads` must be 0 or a positive integer, not {threads!r}")
    if function is None:
        return functools.partial(jit, threads=threads, fast_math=fast_math, fuse=fuse)
    if not callable(function):
        raise TypeError(f"fuselift.jit takes a function, not {type(function).__name__}")
    return Jitted(function, {"threads": threads, "fast_math": bool(fast_math), "fuse": bool(fuse)})
