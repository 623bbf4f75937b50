"""Stand-ins for library functions that do not hand a call over to a traced argument.

A model's function is rebuilt on its own copy of its globals, and these take the originals' places
there. On plain numbers, each gives what the original gives.
"""

import functools
import importlib
import sys
from contextvars import ContextVar
from types import FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from logjoint.graph.tracing import Array, Data, Traced, as_traced, is_traced
from logjoint.graph.tracing.branches import is_tracing, origin_of
from logjoint.graph.tracing.dispatch import FUNCTIONS, translating
from logjoint.graph.tracing.faults import own_random_numbers
from logjoint.graph.tracing.series import as_pandas
from logjoint.modeling.stand_ins.functions import TRACED

# Whether a model's function is running. A black box that a sampler calls later gets plain arrays.
in_model: ContextVar[bool] = ContextVar("logjoint_in_model", default=False)

_MODULES = {
    *TRACED,
    "numpy.linalg",
    "numpy.random",
    "scipy",
    "scipy.spatial",
    "scipy.stats",
    "pandas",
}
# These look inside a list themselves, and its items need not have one shape.
_TAKE_SEQUENCES = {
    *(np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack, np.block),
    *(np.select, np.choose, np.piecewise, np.linalg.multi_dot),
}
_CONTAINERS = (list, tuple, np.ndarray, Array)
_CONVERSIONS = (np.array, np.asarray)
# Like pandas' functions, these need a column's index and the order of its categories.
_PANDAS_CLASSES = ("Categorical", "Series", "DataFrame")


class _StandIn:
    def __init__(self, original: Any) -> None:
        self.__wrapped__ = original

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> Any:
        return stand_in, (self.__wrapped__,)


class _NumPyFunction(_StandIn):
    """Takes lists of traced values for arrays, and gives arrays that can meet traced values."""

    def __init__(self, original: Any) -> None:
        super().__init__(original)
        self._takes_arrays = isinstance(getattr(original, "__self__", original), np.ufunc) or (
            original in FUNCTIONS and original not in _TAKE_SEQUENCES
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._takes_arrays:
            args = tuple(
                [as_traced(x) if type(x) in _CONTAINERS and is_traced(x) else x for x in args]
            )
        result = self.__wrapped__(*args, **kwargs)
        if not isinstance(result, np.ndarray):
            return result
        return _made(result, (*args, *kwargs.values()), sys._getframe(1))

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__wrapped__, name)
        return _NumPyFunction(value) if name in ("reduce", "accumulate", "outer") else value


def _made(array: Any, given: tuple[Any, ...], caller: FrameType, is_data: bool = False) -> Any:
    """What a model gets of an array that its call of NumPy made."""
    is_ours = isinstance(array, Array)
    if not (is_ours or type(array) is np.ndarray) or not in_model.get():
        return array
    if not array.ndim or array.dtype.kind not in "fiub":
        return array
    # A traced copy of a view would leave the viewed array behind.
    viewed = [x for x in given if isinstance(x, np.ndarray) and np.may_share_memory(array, x)]
    origin = getattr(viewed[0], "origin", None) if viewed else origin_of(caller)
    if origin is not None and not viewed and origin.must_trace:
        return as_traced(array)
    array = array if is_ours else array.view(Data if is_data else Array)
    if origin is not None:
        array.origin = origin
    return array


class _Replaced(_StandIn):
    """A function that has a traced version of ours."""

    def __init__(self, module: str, name: str) -> None:
        super().__init__(getattr(sys.modules[module], name))
        self._name, self._traced = f"{module}.{name}", TRACED[module][name]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        if any(map(is_traced, given)):
            kwargs.pop("check_finite", None)
            return translating(self._name, self._traced, *args, **kwargs)
        result = self.__wrapped__(*args, **kwargs)
        if not isinstance(result, np.ndarray):
            return result
        is_data = self.__wrapped__ in _CONVERSIONS and isinstance(given[0], Data)
        return _made(result, given, sys._getframe(1), is_data)


class _Joiner(_StandIn):
    """`np.r_` or `np.c_`, which would take a traced array apart into its elements."""

    def __getitem__(self, key: Any) -> Any:
        items = key if isinstance(key, tuple) else (key,)
        if any(isinstance(x, str) for x in items) or not any(map(is_traced, items)):
            return self.__wrapped__[key]
        arrays = [as_traced(np.r_[x] if isinstance(x, slice) else x) for x in items]
        if self.__wrapped__ is np.r_:
            return np.concatenate([np.atleast_1d(x) for x in arrays])
        return np.concatenate([x.reshape(-1, 1) if x.ndim < 2 else x for x in arrays], axis=-1)


class _PandasFunction(_StandIn):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from logjoint.graph.tracing.labelled import guarded

        name = self.__wrapped__.__name__
        if name in ("isna", "notna") and args and isinstance(args[0], Traced):
            missing = np.isnan(args[0])  # To pandas it is one object, which is never missing.
            return missing if name == "isna" else ~missing
        result = self.__wrapped__(*as_pandas(args), **as_pandas(kwargs))
        return guarded(result) if in_model.get() else result

    def __or__(self, other: Any) -> Any:  # As in an annotation.
        return self.__wrapped__ | getattr(other, "__wrapped__", other)

    __ror__ = __or__

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self.__wrapped__)


class _Seeded(_StandIn):
    """A generator without a seed would give each compiled program other numbers."""

    def __call__(self, seed: Any = None) -> Any:
        if seed is None and in_model.get() and is_tracing():
            raise own_random_numbers("the model")
        return self.__wrapped__(seed)


class _SciPyFamily(_StandIn):
    """A distribution of scipy.stats, whose densities take traced values."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        from logjoint.modeling.stand_ins.families import Frozen

        return Frozen(self.__wrapped__, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        from logjoint.modeling.stand_ins.families import method_of

        return method_of(self.__wrapped__, name)


class _Module:
    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> Any:
        value = stand_in(getattr(importlib.import_module(self.__name__), name))
        setattr(self, name, value)
        return value

    def __reduce__(self) -> Any:
        return _one, (_Module, self.__name__)


@functools.cache
def _one(kind: type, *args: Any) -> Any:
    """The same stand-in each time, so that a model can tell that its globals have not changed."""
    return kind(*args)


def _is_in(module: str, name: str, value: Any) -> bool:
    return getattr(sys.modules.get(module), "__dict__", {}).get(name) is value


def stand_in(value: Any) -> Any:
    """What a model should see in place of a global: mostly, the value itself."""
    if isinstance(value, ModuleType):
        return _one(_Module, value.__name__) if value.__name__ in _MODULES else value
    if value is np.r_ or value is np.c_:
        return _one(_Joiner, value)
    if not callable(value):
        return value
    if type(value).__module__.startswith("scipy.stats."):
        name = type(value).__name__.removesuffix("_gen")
        return _one(_SciPyFamily, value) if _is_in("scipy.stats", name, value) else value
    name = str(getattr(value, "__name__", ""))
    for module, names in TRACED.items():
        if name in names and _is_in(module, name, value):
            return _one(_Replaced, module, name)
    if (name in _PANDAS_CLASSES or type(value) is FunctionType) and _is_in("pandas", name, value):
        return _one(_PandasFunction, value)
    if name == "default_rng" and _is_in("numpy.random", name, value):
        return _one(_Seeded, value)
    is_numpys = _is_in("numpy", name, value) or _is_in("numpy.linalg", name, value)
    if isinstance(value, np.ufunc) or (is_numpys and not isinstance(value, type)):
        return _one(_NumPyFunction, value)
    return value
