"""Everything that a traced graph may depend on, listed so that a change can be seen cheaply."""

import operator
from collections.abc import Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from logjoint.graph.tracing import Table
from logjoint.graph.tracing.traced import is_frozen
from logjoint.modeling.code_facts import outside_values
from logjoint.modeling.models import Model, ModelFunction
from logjoint.traces.trace import Trace
from logjoint.values import ValueTree

_PLAIN = frozenset(
    [int, float, bool, str, type(None), np.float64, np.int64, np.bool_, range, ModuleType, type]
)
_IMMUTABLE = (ModuleType, type, Table, Trace)
_DEEPEST = 8


def fingerprint(values: list[Any]) -> list[Any]:
    """The numbers, arrays, code and other objects that make up these values."""
    found: list[Any] = []
    _collect(values, found, set(), 0)
    return found


def _collect(values: Any, found: list[Any], seen: set[int], depth: int) -> None:
    for value in values:
        kind = type(value)
        if kind in _PLAIN or isinstance(value, _IMMUTABLE) or depth > _DEEPEST:
            found.append(value)
            continue
        if isinstance(value, np.ndarray):
            is_masked = isinstance(value, np.ma.MaskedArray)
            found += (np.ma.filled(value, 0), np.ma.getmaskarray(value)) if is_masked else (value,)
            continue
        label, parts = _open(value, seen)
        found += (label, len(parts))
        _collect(parts, found, seen, depth + 1)


def _open(value: Any, seen: set[int]) -> tuple[Any, Any]:
    """What stands for a value in a fingerprint, and the values inside it."""
    if isinstance(value, tuple | list | set | frozenset):
        return type(value), value
    if type(value) is FunctionType:
        is_ours = str(value.__module__).startswith(("logjoint.", "numpy", "scipy"))
        if is_ours or id(value) in seen:
            return value.__code__, ()
        seen.add(id(value))
        return value.__code__, outside_values(value)
    if isinstance(value, ModelFunction):
        return ModelFunction, [value.function]
    if isinstance(value, Model):
        return Model, [*settings(value), value.arguments]
    if isinstance(value, ValueTree):
        return ValueTree, [part for name, cells in value.regions() for part in (str(name), cells)]
    if isinstance(value, Mapping):
        return dict, [*value, *value.values()]
    if hasattr(value, "to_numpy"):
        return type(value), [value.to_numpy(), str(getattr(value, "columns", ""))]
    if id(value) in seen or not hasattr(value, "__dict__"):
        return value, ()
    seen.add(id(value))
    return value, [item for name, item in vars(value).items() if not name.startswith("_")]


def settings(model: Model) -> list[Any]:
    """All of a model but its arguments."""
    released = list(map(str, model.released))
    return [model.function, model.conditioned, model.fixed, released, model.coords, model.spelling]


def kept(found: list[Any]) -> list[Any]:
    """A fingerprint that later changes to arrays do not reach."""
    return [
        np.array(item) if isinstance(item, np.ndarray) and not is_frozen(item) else item
        for item in found
    ]


def is_same(first: list[Any], second: list[Any]) -> bool:
    """Whether two fingerprints agree."""
    if len(first) != len(second):
        return False
    pairs = zip(first, second, strict=True)
    return all(map(operator.is_, first, second)) or all(a is b or _equal(a, b) for a, b in pairs)


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        if first.shape != second.shape or first.dtype != second.dtype:
            return False
        first, second = np.asarray(first), np.asarray(second)
        return bool((first == second).all()) or first.tobytes() == second.tobytes()
    return type(first) is type(second) and type(first) in _PLAIN and bool(first == second)
