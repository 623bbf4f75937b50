"""What a model reads but cannot copy, so that a later change to it is an error and not a new model.

A class cannot be copied without changing what `isinstance` says, so its attributes and the globals
of its methods stay shared. So do objects that change themselves, and the globals of a function
that assigns one.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from logjoint.errors import ModelError
from logjoint.modeling.code_facts import CONSTRUCTORS, facts_of, read_cells

_NUMBERS_AND_TEXT = (int, float, str, np.number, np.bool_)
_METHODS_OF_A_DISTRIBUTION = {"logpdf", "logcdf", "logsf", "sample", "support", "event_shape"}
_MOST_ITEMS = 10_000  # Every run compares them.
_DEEPEST = 4


class Watch(NamedTuple):
    """A variable, and its contents when the model was bound."""

    name: str
    read: Callable[[], Any]
    contents: Any

    def check(self, model_name: str) -> None:
        if _contents(self.read()) != self.contents:
            raise ModelError(
                f"'{self.name}' has changed since {model_name} was bound to its data, and a model "
                "cannot keep its own copy of what a class or its methods read. Restore the value, "
                f"or call {model_name}(...) again for a model with the new one"
            )


def _contents(value: Any, depth: int = 0) -> Any:
    if value is None or isinstance(value, _NUMBERS_AND_TEXT):
        return repr(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.shape, value.flat[:: 1 + value.size // _MOST_ITEMS].tobytes()
    if isinstance(value, list | tuple | dict) and depth < _DEEPEST and len(value) <= _MOST_ITEMS:
        items = value.items() if isinstance(value, dict) else value
        return [_contents(item, depth + 1) for item in items]
    return None


def undecorated(value: Any) -> Any:
    """The function inside a property, a static method or a decorator's wrapper; else the value."""
    if isinstance(value, property | cached_property):
        return value.fget if isinstance(value, property) else value.func
    is_wrapper = callable(value) or isinstance(value, classmethod)
    return getattr(value, "__wrapped__", value) if is_wrapper else value


class Watcher:
    """Finds the variables that some shared values lead to, less those that the code changes."""

    def __init__(self, is_users: Callable[[Any], bool], arguments: Mapping[str, Any]) -> None:
        self._is_users = is_users
        self._seen: dict[int, Any] = {}
        self._owners: list[Any] = []
        self._variables: list[tuple[str, str, Callable[[], Any]]] = []  # name, label, reader
        self._attributes = set(_METHODS_OF_A_DISTRIBUTION)
        # `y.mean()` says nothing of an estimator's `self.mean`, which it may well set after a fit.
        self._holders = {"self", *(name for name, value in arguments.items() if is_users(value))}
        self._of_objects: set[str] = set()
        self._changed: set[str] = set()
        self._may_change_any = False  # Whether some code changes what it is handed.

    def watches(self, values: Iterable[Any], captured: Iterable[FunctionType]) -> list[Watch]:
        """For these values, in a model whose other functions have copies of what they read."""
        for function in captured:
            self._note_uses(function)
        for value in values:
            self._follow(value)
        taken: set[tuple[int, str]] = set()
        while members := [
            (owner, name)
            for owner in self._owners
            for name, member in vars(owner).items()
            if (id(owner), name) not in taken and self._may_be_read(owner, name, member)
        ]:
            for owner, name in members:
                taken.add((id(owner), name))
                prefix = getattr(owner, "__name__", type(owner).__name__)
                self._add(name, f"{prefix}.{name}", partial(vars(owner).get, name))
        return [
            Watch(label, read, contents)
            for name, label, read in self._variables
            if name not in self._changed
            and not (self._may_change_any and isinstance(read(), list | dict | np.ndarray))
            and (contents := _contents(read())) is not None
        ]

    def _may_be_read(self, owner: Any, name: str, member: Any) -> bool:
        if not isinstance(owner, type | ModuleType):
            return name in self._of_objects
        return name in self._attributes or (name[:2] == "__" and type(member) is FunctionType)

    def _note_uses(self, function: FunctionType) -> None:
        facts = facts_of(function.__code__)
        self._attributes |= facts.attributes
        outside = function.__globals__ | {k: _held(x) for k, x in read_cells(function).items()}
        self._of_objects.update(
            member
            for name, member in facts.members
            if name in self._holders or self._is_users(outside.get(name))
        )
        self._changed |= facts.assigned_globals | facts.assigned_cells | facts.changed
        if function.__name__ not in CONSTRUCTORS:
            self._changed |= facts.changed_attributes
            self._may_change_any |= bool(facts.changed_arguments)
        elif len(facts.changed) > 1:  # Besides making its object, it may count it in the class.
            self._changed |= facts.changed_attributes & facts.attributes

    def _add(self, name: str, label: str, read: Callable[[], Any]) -> None:
        self._variables.append((name, label, read))
        self._follow(read())

    def _follow(self, value: Any) -> None:
        value = undecorated(value)
        if id(value) in self._seen or not self._is_users(value):
            return
        self._seen[id(value)] = value
        if type(value) is FunctionType:
            self._note_uses(value)
            namespace: Mapping[str, Any] = value.__globals__
            for name in facts_of(value.__code__).globals & namespace.keys():
                self._add(name, name, partial(namespace.get, name))
            for name, cell in read_cells(value).items():
                self._add(name, name, partial(_held, cell))
            return
        if hasattr(value, "__dict__"):
            self._owners.append(value)
        if not isinstance(value, ModuleType):
            for kind in value.__bases__ if isinstance(value, type) else [type(value)]:
                self._follow(kind)


def _held(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None
