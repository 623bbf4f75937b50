"""Finds, among many addresses, the few that can share cells with a given one."""

from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from logjoint.values.varname import VarName

Item = TypeVar("Item")


class Nearby(Generic[Item]):
    """Items by the first name of their addresses, and by the first index if that is an integer."""

    def __init__(self, pairs: Iterable[tuple[VarName, Item]]) -> None:
        self._items: dict[tuple[str, ...], dict[int | None, list[Item]]] = {}
        for address, item in pairs:
            self._items.setdefault(address.names[:1], {}).setdefault(_row(address), []).append(item)

    def near(self, address: VarName) -> Iterator[Item]:
        """Every item whose address lies over or under a cell of this one, and perhaps others."""
        row = _row(address)
        for name in (address.names[:1], ()) if address.names else self._items:
            rows = self._items.get(name, {})
            for each in rows if row is None else (row, None):
                yield from rows.get(each, ())


def nearby(addresses: Iterable[VarName]) -> Nearby[VarName]:
    """The same for addresses alone."""
    return Nearby((address, address) for address in addresses)


def _row(address: VarName) -> int | None:
    return address.index[0] if address.index and type(address.index[0]) is int else None
