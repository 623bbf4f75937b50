"""Finds, among many addresses, the few that can share cells with a given one."""

from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from logjoint.values.varname import VarName

Item = TypeVar("Item")

_FEW = 8  # So few are quicker to go through than to sort.


class Nearby(Generic[Item]):
    """Items by the first name of their addresses, and by the first index if that is an integer."""

    def __init__(self, pairs: list[tuple[VarName, Item]]) -> None:
        self._all = [item for _, item in pairs]
        self._items: dict[tuple[str, ...], dict[int | None, list[Item]]] = {}
        for address, item in pairs if len(pairs) > _FEW else ():
            self._items.setdefault(address.names[:1], {}).setdefault(_row(address), []).append(item)

    def near(self, address: VarName) -> Iterable[Item]:
        """Every item whose address lies over or under a cell of this one, and perhaps others."""
        return self._under_name(address) if self._items and address.names else self._all

    def _under_name(self, address: VarName) -> Iterator[Item]:
        row = _row(address)
        for name in (address.names[:1], ()):
            rows = self._items.get(name, {})
            for each in rows if row is None else (row, None):
                yield from rows.get(each, ())


def nearby(addresses: Iterable[VarName]) -> Nearby[VarName]:
    """The same for addresses alone."""
    return Nearby([(address, address) for address in addresses])


def _row(address: VarName) -> int | None:
    return address.index[0] if address.index and type(address.index[0]) is int else None
