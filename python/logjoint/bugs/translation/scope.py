"""The rows of a statement: one for each pass through its loops."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from logjoint.bugs.translation.variables import Indices

Result = TypeVar("Result")


@dataclass(frozen=True)
class Scope:
    """Each loop counter's value in each row."""

    count: int = 1
    counters: dict[str, NDArray[np.float64]] = field(default_factory=dict)

    def take(self, rows: Indices) -> "Scope":
        return Scope(len(rows), {name: values[rows] for name, values in self.counters.items()})

    def describe(self, row: Any) -> str:
        """' when i = 3, j = 1', to end a message with."""
        values = ", ".join(f"{name} = {values[row]:.15g}" for name, values in self.counters.items())
        return f" when {values}" if values else ""


class Regroup(Exception):
    """These rows cannot be one array operation as they stand, but each of the parts may be."""

    def __init__(self, parts: list[Indices]) -> None:
        self.parts = parts


def common(values: Any, rank: int = 0) -> Any:
    """The value, with `rank` axes, that all rows share. If they differ, have them regrouped."""
    if np.ndim(values) == rank:
        return values
    if (values != values[0]).any():
        keys = np.unique(values, axis=0, return_inverse=True)[1].ravel() if rank else values
        raise Regroup(groups(keys))
    return values[0]


def groups(keys: NDArray[Any]) -> list[Indices]:
    """The rows for each distinct key, in order of key and then of row."""
    order = np.argsort(keys, kind="stable")
    ordered = keys[order]
    cuts = (np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist()
    return [order[start:stop] for start, stop in pairwise([0, *cuts, len(order)])]


def by_group(scope: Scope, work: Callable[[Scope], Result]) -> Iterator[Result]:
    """Do `work` on as few groups of rows as it allows."""
    pending = [scope] if scope.count else []
    while pending:
        scope = pending.pop()
        try:
            yield work(scope)
        except Regroup as regroup:
            pending.extend(scope.take(rows) for rows in reversed(regroup.parts))
