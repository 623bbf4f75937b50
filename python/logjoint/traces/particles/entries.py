"""Values at addresses inside a graph, and which cells of one lie in another.

Sites, constraints, selections and discards are all entries, so one matching serves for all.
"""

from collections.abc import Callable, Iterable, Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.modeling.site_graph import SiteGraph, leading
from logjoint.traces.choices import MARKER
from logjoint.traces.particles.flags import NO, YES, both, choose, either, is_all, is_none, within
from logjoint.values import VarName, indices
from logjoint.values.indices import Cells, Index, OpenRange, RunTimeIndex


class Entry(NamedTuple):
    """A value at an address, with a node in `indices` for each of the address's dynamic entries.

    Those nodes and `flag`, which is 1 where the value counts, span leading axes of the value.
    """

    address: VarName
    indices: tuple[Node, ...]
    value: Node
    flag: Node = YES
    site: SiteGraph | None = None

    @property
    def span(self) -> Index:
        """The address's index, extended over all axes of the value, with dynamic entries alike."""
        index = indices.spanning(self.address.index, self.value.shape)
        return tuple(MARKER if type(each) is RunTimeIndex else each for each in index)


def coordinates(entry: Entry) -> list[Node]:
    """For each axis of the variable, where each element of the entry's value lies along it."""
    index, given = entry.span, iter(entry.indices)
    grids = indices.mesh(tuple(0 if type(each) is RunTimeIndex else each for each in index))
    return [
        leading(next(given), entry.value.ndim)
        if type(each) is RunTimeIndex
        else g.constant(float(each) if type(each) is int else grid)
        for each, grid in zip(index, grids, strict=True)
    ]


def locate(target: Entry, source: Entry) -> tuple[Node, Callable[[Node], Node]]:
    """Which elements of the target lie in the source, on the axes that both have.

    The function takes anything that spans leading axes of the source to those elements.
    """
    index = source.span
    if index == target.span and source.indices == target.indices:
        return source.flag, lambda node: node
    pairs = list(zip(index, coordinates(target), strict=False))
    inside, axes = YES, []
    for number, (each, coordinate) in enumerate(pairs):
        if type(each) is int:
            inside = both(inside, g.apply("equal", coordinate, float(each)))
        elif type(each) in (range, OpenRange):
            position = coordinate - float(each.start) if each.start else coordinate
            if each.step > 1:
                position = position / float(each.step)
                inside = both(inside, g.apply("equal", g.apply("floor", position), position))
            length = len(each) if type(each) is range else 2**53
            inside = both(inside, within(position, float(length)))
            axes.append((position, length))
        elif type(each) is Cells and Cells not in map(type, index[:number]):
            position, length = _position_among_cells([p for p in pairs if type(p[0]) is Cells])
            inside = both(inside, within(position, float(length)))
            axes.append((position, length))
    in_range = inside

    def pick(node: Node) -> Node:
        if node.size <= 1:
            return g.reshape(node, ()) if node.size else NO
        flat, size = NO, 1
        for position, length in axes:
            if size < node.size:
                flat, size = (
                    position if size == 1 else flat * float(length) + position,
                    size * length,
                )
        flat = flat * float(node.size // size) if size < node.size else flat
        return g.gather(g.reshape(node, (node.size,)), choose(in_range, flat, NO))

    given = iter(source.indices)
    for each, coordinate in pairs:
        if type(each) is RunTimeIndex and not is_none(inside):
            inside = both(inside, g.apply("equal", coordinate, pick(next(given))))
    return inside if is_none(inside) or is_all(source.flag) else both(
        inside, pick(source.flag)
    ), pick


def _position_among_cells(pairs: list[tuple[Cells, Node]]) -> tuple[Node, int]:
    """Where each coordinate stands in a list of cells, or -1; and the length of the list."""
    arrays = np.broadcast_arrays(*(cells.positions for cells, _ in pairs))
    extent = indices.extent(tuple(cells for cells, _ in pairs))
    table = np.full(prod(extent) + 1, -1.0)
    table[np.ravel_multi_index(arrays, extent).ravel()] = np.arange(arrays[0].size)
    flat, inside = NO, YES
    for (_, coordinate), length in zip(pairs, extent, strict=True):
        flat = flat * float(length) + coordinate
        inside = both(inside, within(coordinate, float(length)))
    where = choose(inside, flat, g.constant(len(table) - 1.0))
    return g.gather(g.constant(table), where), arrays[0].size


class Found(NamedTuple):
    """What a table has for a target: where, the values there, and where each entry gives them."""

    flag: Node
    value: Node
    hits: list[tuple[Entry, Node]]


class Table:
    """Entries by name."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = list(entries)
        self._by_names: dict[tuple[str, ...], list[Entry]] = {}
        self._static: dict[VarName, Entry] = {}
        for entry in self.entries:
            self._by_names.setdefault(entry.address.names, []).append(entry)
            if entry.site is not None and not entry.indices and is_all(entry.flag):
                self._static[entry.address] = entry

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def named_like(self, entry: Entry) -> list[Entry]:
        """The entries of the same variable."""
        return self._by_names.get(entry.address.names, [])

    def find(self, target: Entry) -> Found:
        """The values for the target's cells, from entries with as many axes as it has."""
        flag, value, rank = NO, NO, len(target.span)
        hits: list[tuple[Entry, Node]] = []
        same = None if target.indices else self._static.get(target.address)
        # A site that is always there leaves no room for another in its cells.
        for entry in [same] if same and same.span == target.span else self.named_like(target):
            if len(entry.span) == rank and _events_agree(entry, target):
                inside, pick = locate(target, entry)
                if not is_none(inside):
                    value = choose(inside, pick(entry.value), value) if hits else pick(entry.value)
                    flag = either(flag, inside)
                    hits.append((entry, inside))
        return Found(flag, g.broadcast_to(value, target.value.shape), hits)

    def selects(self, target: Entry) -> Node:
        """Which of the target's cells lie at or under the address of any entry."""
        flag, names, rank = NO, target.address.names, len(target.span)
        for top in self.entries:
            if names[: len(top.address.names)] == top.address.names and len(top.span) <= rank:
                flag = either(flag, locate(target, top)[0])
        return flag


def _events_agree(first: Entry, second: Entry) -> bool:
    """A vector that is drawn as a whole cannot be kept in a site of another length."""
    sites = [entry.site for entry in (first, second) if entry.site and entry.site.distribution]
    ndim = max((len(site.distribution.event_shape) for site in sites), default=0)
    return len(sites) < 2 or not ndim or sites[0].shape[-ndim:] == sites[1].shape[-ndim:]
