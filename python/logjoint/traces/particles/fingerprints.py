"""Everything that a traced graph may depend on, listed so that a change can be seen cheaply."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from operator import call, is_
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from logjoint.graph.plain import is_masked_array
from logjoint.graph.tracing import Table
from logjoint.graph.tracing.concrete import is_frozen
from logjoint.graph.tracing.faults import LIBRARIES
from logjoint.modeling.code_facts import facts_of, outside_readers, read_cells
from logjoint.modeling.models import Model, ModelFunction
from logjoint.traces.trace import Trace
from logjoint.values import ValueTree

_PLAIN = frozenset([int, float, bool, str, type(None), np.float64, np.int64, np.bool_, range])
_DEEPEST = 12


def _is_library(module: Any) -> bool:
    package = str(module).partition(".")[0]
    return package in LIBRARIES or package in sys.stdlib_module_names


class Fingerprint:
    """The numbers, arrays, code and other objects that make up some values."""

    def __init__(self, values: list[Any]) -> None:
        self._values = values
        self.found: list[Any] = []
        # Whether nothing but binding a name anew can change the values, which is quick to see.
        self._is_watched = True
        self._readers: list[Callable[[], Any]] = []
        self._read: list[Any] = []
        self._seen: dict[int, Any] = {}
        self._attributes: set[str] = set()  # Any that the code names.
        self._owners: list[tuple[Any, set[str]]] = []  # With the attributes taken from each.
        self._collect(values, 0)
        while waiting := [each for each in self._owners if each[1] != self._attributes]:
            for owner, taken in waiting:
                names = sorted(self._attributes - taken)
                taken.update(names)
                self._collect(self._watch([_attribute_reader(owner, name) for name in names]), 0)

    def keep(self) -> "Fingerprint":
        """Copy the arrays that may change, and let go of what `matches` does not need."""
        self.found = [
            np.array(item) if isinstance(item, np.ndarray) and not is_frozen(item) else item
            for item in self.found
        ]
        self._seen, self._owners = {}, []
        if not self._is_watched:
            self._values, self._readers, self._read = [], [], []
        return self

    def matches(self, values: list[Any]) -> bool:
        """Whether these values are made up alike."""
        is_watched = self._is_watched and (
            values is self._values or all(map(is_, values, self._values))
        )
        if is_watched and all(map(is_, map(call, self._readers), self._read)):
            return True
        found = Fingerprint(values).found
        return len(found) == len(self.found) and all(map(_equal, self.found, found))

    def _watch(self, readers: list[Callable[[], Any]]) -> list[Any]:
        values = list(map(call, readers))
        self._readers += readers
        self._read += values
        return values

    def _collect(self, values: Iterable[Any], depth: int) -> None:
        for value in values:
            if type(value) in _PLAIN or isinstance(value, Table | Trace) or depth > _DEEPEST:
                self.found.append(value)
            elif is_masked_array(value):
                self.found += (value.filled(0), np.ma.getmaskarray(value))
                self._is_watched = False
            elif isinstance(value, np.ndarray):
                self.found.append(value)
                self._is_watched &= is_frozen(value)
            else:
                label, parts = self._open(value)
                self.found += (label, len(parts))
                self._collect(parts, depth + 1)

    def _open(self, value: Any) -> tuple[Any, Any]:
        """What stands for a value, and the values inside it."""
        if isinstance(value, tuple | frozenset):
            return type(value), value
        if isinstance(value, ModelFunction):
            return ModelFunction, [value.function]
        if type(value) is MethodType:
            return MethodType, [value.__func__, value.__self__]
        if type(value) is FunctionType:
            is_plain = value.__closure__ is None and _is_library(value.__module__)
            if is_plain or not self._is_new(value):
                return value.__code__, ()
            if _is_library(value.__module__):  # A wrapper, perhaps of the user's own function.
                return value.__code__, [cell.cell_contents for cell in read_cells(value).values()]
            self._attributes |= facts_of(value.__code__).attributes
            return value.__code__, self._watch(outside_readers(value))
        if isinstance(value, ModuleType | type):
            home = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if not _is_library(home) and self._is_new(value):
                self._owners.append((value, set()))
            return value, ()
        if callable(value) and type(value) is not partial and _is_library(type(value).__module__):
            return value, ()
        self._is_watched = False
        return self._open_data(value)

    def _open_data(self, value: Any) -> tuple[Any, Any]:
        if isinstance(value, list | set):
            return type(value), value
        if type(value) is partial:
            return partial, [value.func, value.args, value.keywords]
        if isinstance(value, Model):
            return Model, [*settings(value), value.arguments]
        if isinstance(value, ValueTree):
            return ValueTree, [x for name, cells in value.regions() for x in (str(name), cells)]
        if isinstance(value, Mapping):
            return dict, [*value, *value.values()]
        if hasattr(type(value), "to_numpy"):
            return type(value), [value.to_numpy(), str(getattr(value, "columns", ""))]
        if not self._is_new(value):
            return value, ()
        if not _is_library(type(value).__module__):
            self._owners.append((value, set()))
        members = getattr(value, "__dict__", {})
        # Each model has its own copy of a record, so only the contents can tell that two agree.
        if members and (dataclasses.is_dataclass(value) or type(value) is SimpleNamespace):
            return type(value), [members]
        return value, [item for name, item in members.items() if not name.startswith("_")]

    def _is_new(self, value: Any) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new


def _attribute_reader(owner: Any, name: str) -> Callable[[], Any]:
    """It runs none of the owner's code: a property gives its function."""
    if isinstance(owner, ModuleType):
        return partial(vars(owner).get, name)

    def read() -> Any:
        member = inspect.getattr_static(owner, name, None)
        if inspect.ismemberdescriptor(member):
            return getattr(owner, name, None)
        return getattr(member, "fget", None) or getattr(member, "__func__", member)

    return read


def settings(model: Model) -> list[Any]:
    """All of a model but its arguments."""
    released = list(map(str, model.released))
    return [model.function, model.conditioned, model.fixed, released, model.coords, model.spelling]


def _equal(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        if first.shape != second.shape or first.dtype != second.dtype:
            return False
        first, second = np.asarray(first), np.asarray(second)
        return bool((first == second).all()) or first.tobytes() == second.tobytes()
    return type(first) is type(second) and type(first) in _PLAIN and bool(first == second)
