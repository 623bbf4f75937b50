"""A function with its own copy of the data that it reads from globals, closures and objects.

Without this, changing a global would change every model already made from the function. What the
code itself changes, such as a log or a cache, stays shared, and so do the objects of libraries.
"""

import array
import copy
import dataclasses
import functools
from collections import deque
from collections.abc import Iterator, MappingView
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph.tracing import Array, bind_data
from logjoint.graph.tracing.concrete import is_frozen, only_numbers
from logjoint.modeling.code_facts import facts_of, read_cells
from logjoint.modeling.ownership import Ownership
from logjoint.modeling.stand_ins import in_model, stand_in
from logjoint.modeling.watched import Watch, Watcher, undecorated

_SCALARS = frozenset([int, float, bool, str, type(None), np.float64, np.int64])
_DEEPEST = 40


class Wrapper:
    """An object that holds a function, which is captured wherever the object is."""

    function: Any


class _ModuleCopy:
    """Some of a module's globals as they were, and the rest as they are."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_module"), name)


class Shared(NamedTuple):
    """What a model reads, and has no copy of."""

    watches: tuple[Watch, ...] = ()
    generators: tuple[Any, ...] = ()  # of random numbers


def captured(function: Any, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any], Shared]:
    """The function, with the user's helpers that it calls, and its arguments, on copied data."""
    shared: set[int] = set()
    if type(function) is FunctionType:
        changed = facts_of(function.__code__).changed
        shared.update(id(value) for name, value in arguments.items() if name in changed)
    while True:  # One helper may show that what an earlier one only read has to be shared.
        capture = _Capture(getattr(function, "__globals__", {}), shared)
        result = capture.take(function), {key: capture.take(x) for key, x in arguments.items()}
        capture.fill_modules()
        if capture.changes_an_argument:  # An empty container may be there for that code to fill.
            shared.update(capture.empty)
        if shared.isdisjoint(capture.data):
            return *result, capture.left_shared(arguments)


def _refuse_iterators(values: list[Any], functions: list[FunctionType]) -> None:
    """A loop over one is empty from the second run on. Code that calls `next` knows that."""
    for value in values:
        is_plain = type(value).__module__ in ("builtins", "itertools")
        if (
            is_plain
            and isinstance(value, Iterator)
            and not any("next" in facts_of(function.__code__).globals for function in functions)
        ):
            raise ModelError(
                f"the model reads a {type(value).__name__}, which its first run would use up, and "
                "a model runs many times. Make a list or a tuple of it"
            )


def _is_generator(value: Any) -> bool:
    """Whether a value is a source of random numbers, NumPy's or Python's."""
    kind = type(value)
    is_named = kind.__name__ in ("Generator", "RandomState", "Random")
    return is_named and kind.__module__.startswith(("numpy.random", "random"))


def _is_token(value: Any) -> bool:
    """Whether a value is equal only to itself, so that a copy could not stand for it."""
    kind: Any = type(value)
    return kind.__eq__ is vars(object)["__eq__"]


class _Capture:
    def __init__(self, home: dict[str, Any], shared: set[int]) -> None:
        self.ownership, self.shared = Ownership(home), shared
        # A submodel is run as soon as it is bound, so only its code needs rebuilding.
        self.copies_data = not in_model.get()
        # By the id of the original, which is kept so that no other object gets that id.
        self.data: dict[int, tuple[Any, Any]] = {}
        self.code: dict[int, tuple[Any, Any]] = {}
        self.namespaces: dict[int, tuple[dict[str, Any], set[str]]] = {}
        self.modules: list[tuple[ModuleType, _ModuleCopy]] = []
        self.attributes: set[str] = set()
        self.empty: list[int] = []
        self.changes_an_argument = False
        self.uncopied: list[Any] = []

    def left_shared(self, arguments: dict[str, Any]) -> Shared:
        if not self.copies_data or not self.uncopied:
            return Shared()
        functions = [x for x, _ in self.code.values() if type(x) is FunctionType]
        _refuse_iterators(self.uncopied, functions)
        generators = [x for x in self.uncopied if _is_generator(x)]
        own = list(filter(self.ownership.is_users_value, map(undecorated, self.uncopied)))
        watches = (
            Watcher(self.ownership.is_users_value, arguments).watches(own, functions) if own else ()
        )
        return Shared(tuple(watches), tuple(generators))

    def take(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if kind in _SCALARS or depth > _DEEPEST:
            return value
        if known := self.code.get(id(value)) or self.data.get(id(value)):
            return known[1]
        if kind is FunctionType and self.ownership.is_users(value.__globals__):
            return self.rebuild(value)
        if isinstance(value, ModuleType) and self.ownership.is_users(vars(value)):
            self.modules.append((value, _ModuleCopy(value)))
            self.code[id(value)] = self.modules[-1]
            return self.modules[-1][1]
        if isinstance(value, Wrapper):
            self.code[id(value)] = (value, own := copy.copy(value))  # It may call itself.
            own.function = self.take(value.function)
            return own
        if kind is MethodType:
            return MethodType(self.take(value.__func__), self.take(value.__self__))
        if kind is functools.partial:
            return kind(self.take(value.func), *self.take(value.args), **self.take(value.keywords))
        is_shared = not self.copies_data or id(value) in self.shared
        if is_shared or (own := self.copy_of(value, depth + 1)) is value:
            if kind is not ModuleType:
                self.uncopied.append(value)
            return stand_in(value)
        self.data[id(value)] = (value, own)
        return own

    def take_global(self, value: Any, namespace: dict[str, Any]) -> Any:
        """Arrays that the model's own module names are its data, as its arguments are."""
        if namespace is self.ownership.home:
            if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
                return bind_data(value)
            if type(value) is dict and any(isinstance(x, np.ndarray) for x in value.values()):
                return {key: self.take_global(item, namespace) for key, item in value.items()}
        return self.take(value)

    def copy_of(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if isinstance(value, np.ndarray):
            if isinstance(value, Array) and is_frozen(value):
                return value
            own: Any = copy.copy(value)
            return own.view(Array) if kind is np.ndarray and own.dtype.kind in "fiub" else own
        if kind in (list, dict, set, deque) and not value:
            self.empty.append(id(value))
        if kind is list or (isinstance(value, tuple) and (kind is tuple or hasattr(kind, "_make"))):
            items = value if only_numbers(value) else [self.take(x, depth) for x in value]
            return getattr(kind, "_make", kind)(items)
        if isinstance(value, dict) and kind.__module__ in ("builtins", "collections"):
            self.shared.update(id(key) for key in value if _is_token(key))
            own = copy.copy(value)
            for key, item in value.items():
                own[key] = self.take(item, depth)
            return own
        if kind is set:
            self.shared.update(id(key) for key in value if _is_token(key))
            return set(value)
        if isinstance(value, MappingView) and kind.__module__ == "builtins":
            own = self.take(dict(value.mapping), depth)  # type: ignore[attr-defined]
            return getattr(own, kind.__name__.rpartition("_")[2])()  # keys, values or items
        if kind in (deque, array.array):
            return copy.copy(value)
        if kind.__module__.startswith(("pandas", "scipy.sparse")) and hasattr(kind, "shape"):
            return value.copy()
        if kind.__module__.startswith("xarray") and hasattr(kind, "dims"):
            return value.copy(deep=True)
        if kind is type and self.ownership.is_namespace(value):
            members = {k: self.take(x, depth) for k, x in vars(value).items() if k[0] != "_"}
            return type(value.__name__, (value,), members)
        return self.copy_of_object(value, depth) if self.ownership.is_record(kind) else value

    def copy_of_object(self, value: Any, depth: int) -> Any:
        if any(member is value for member in vars(type(value)).values()):
            return value  # A named constant of its class, which is known by its identity.
        names = list(getattr(value, "__dict__", ()))
        names += (
            [x.name for x in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
        )
        if not names:
            return value
        own = copy.copy(value)
        self.data[id(value)] = (value, own)
        self.uncopied.append(type(value))
        for name in names if own is not value else ():
            object.__setattr__(own, name, self.take(getattr(value, name), depth))
        return own

    def rebuild(self, function: FunctionType) -> FunctionType:
        code, namespace = function.__code__, function.__globals__
        facts, cells = facts_of(code), read_cells(function)
        own_globals, taken = self.namespaces.setdefault(id(namespace), (dict(namespace), set()))
        own_cells = {name: CellType() for name in cells}
        closure = zip(code.co_freevars, function.__closure__ or (), strict=True)
        own = FunctionType(
            code,
            namespace if facts.assigned_globals else own_globals,
            function.__name__,
            None,
            tuple(own_cells.get(name, cell) for name, cell in closure),
        )
        own.__qualname__, own.__dict__ = function.__qualname__, function.__dict__
        self.code[id(function)] = (function, own)
        self.attributes |= facts.attributes
        self.changes_an_argument |= bool(facts.changed_arguments)
        if facts.assigned_globals:
            self.uncopied.append(function)
        read = {name: namespace[name] for name in sorted(facts.globals) if name in namespace}
        for name, value in (read | {k: cell.cell_contents for k, cell in cells.items()}).items():
            if name in facts.changed or (name in facts.compared and _is_token(value)):
                self.shared.add(id(value))
        take = functools.partial(self.take_global, namespace=namespace)
        own.__defaults__ = tuple(map(take, function.__defaults__ or ())) or None
        own.__kwdefaults__ = {k: take(x) for k, x in (function.__kwdefaults__ or {}).items()}
        for name, cell in cells.items():
            own_cells[name].cell_contents = take(cell.cell_contents)
        for name, value in read.items():
            if name not in taken:
                taken.add(name)
                own_globals[name] = take(value)
        return own

    def fill_modules(self) -> None:
        """Copy those globals of the user's modules that any of the code may name as attributes."""
        while pending := [
            (own, name, vars(module)[name])
            for module, own in self.modules
            for name in sorted(self.attributes & vars(module).keys() - vars(own).keys())
        ]:
            for own, name, value in pending:
                vars(own)[name] = self.take(value)
