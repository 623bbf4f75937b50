"""Finds an order in which every node comes after its parents, keeping loops whole if it can."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from logjoint.bugs.limits import MAX_CELLS, MAX_STEPS
from logjoint.bugs.translation.piece import Kind, Piece
from logjoint.bugs.translation.scope import groups
from logjoint.bugs.translation.terms import ALL, Lookup, Read, Rows, reads
from logjoint.bugs.translation.variables import Indices
from logjoint.errors import ModelError

Item = TypeVar("Item", bound=Hashable)
Step = tuple[Piece, Rows]


class LongRecurrenceError(ModelError):
    """A recurrence has more steps than the limit."""


def components(
    items: Iterable[Item], parents: Callable[[Item], Iterable[Item]]
) -> list[list[Item]]:
    """The sets of items that depend on one another, parents first (Tarjan's algorithm)."""
    found: list[list[Item]] = []
    lowest: dict[Item, float] = {}
    stack: list[Item] = []
    for root in items:
        path: list[tuple[Item, int, Iterator[Item]]] = []
        entering: list[Item] = [] if root in lowest else [root]
        while entering or path:
            if entering:
                item = entering.pop()
                lowest[item] = len(stack)
                path.append((item, len(stack), iter(parents(item))))
                stack.append(item)
            item, height, unvisited = path[-1]
            for parent in unvisited:
                if parent not in lowest:
                    entering.append(parent)
                    break
                lowest[item] = min(lowest[item], lowest[parent])
            else:
                path.pop()
                if path:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[item])
                if lowest[item] == height:
                    found.append(stack[height:])
                    lowest.update(dict.fromkeys(stack[height:], np.inf))
                    del stack[height:]
    return found


class Schedule:
    """The steps for pieces whose arrays depend on one another. Nodes are numbered across pieces."""

    def __init__(self, pieces: list[Piece], redraws: bool) -> None:
        self.pieces, self.redraws = pieces, redraws
        self.starts = np.cumsum([0, *(piece.count for piece in pieces)])
        self.owners: dict[str, Indices] = {}
        # Observed arrays that are read before their own sites have run.
        self.read_early: set[str] = set()
        wanted = {read.variable.name for piece in pieces for read in reads(*self._inputs(piece))}
        # Transformed data belongs to its logical node, so those go last.
        for number in sorted(range(len(pieces)), key=lambda n: pieces[n].kind is Kind.LOGICAL):
            piece = pieces[number]
            if piece.variable.name in wanted and piece.kind not in (
                Kind.CONDITION,
                Kind.OBSERVABLE,
            ):
                if piece.variable.name not in self.owners:
                    self.owners[piece.variable.name] = np.full(piece.variable.size, -1)
                nodes = np.arange(*self.starts[number : number + 2])
                self.owners[piece.variable.name][piece.target.cells.T] = nodes

    @staticmethod
    def _inputs(piece: Piece) -> list[Read | Lookup]:
        transformed = piece.variable.logical[piece.target.cells].any()
        own = piece.kind is Kind.CONDITION or transformed
        return [read for read in reads(*piece.inputs()) if own or read is not piece.target]

    def steps(self) -> list[Step]:
        numbers = range(len(self.pieces))
        parents = {number: self._parents(number) for number in numbers}
        steps: list[Step] = []
        for group in components(numbers, parents.__getitem__):
            # An observed node's value is there from the start, so it need not hold up a cycle.
            firm = {number for number in group if self.redraws or not self._is_given(number)}
            within = {number: [p for p in parents[number] if p in firm] for number in group}
            if len(group) > 1 or group[0] in parents[group[0]]:
                self.read_early |= {self.pieces[n].variable.name for n in group if n not in firm}
            for part in components(sorted(group), within.__getitem__):
                if len(part) == 1 and part[0] not in within[part[0]]:
                    steps.append((self.pieces[part[0]], ALL))
                else:
                    steps += self._unrolled(sorted(part))
        return steps

    def _is_given(self, number: int) -> bool:
        piece = self.pieces[number]
        return piece.kind is Kind.OBSERVED and bool(piece.variable.given[piece.target.cells].all())

    def _parents(self, number: int) -> list[int]:
        found: set[int] = set()
        for read in self._inputs(self.pieces[number]):
            if read.variable.name in self.owners:
                nodes = self.owners[read.variable.name][
                    read.cells if isinstance(read, Read) else read.table
                ]
                found.update(np.unique(self._piece_of(nodes[nodes >= 0])).tolist())
        return sorted(found)

    def _piece_of(self, nodes: Indices) -> Indices:
        return np.searchsorted(self.starts, nodes, "right") - 1

    def _edges(self, part: list[int]) -> tuple[Indices, Indices, Indices]:
        """The nodes of these pieces, then each parent and child, by place among those nodes."""
        nodes = np.concatenate([np.arange(*self.starts[number : number + 2]) for number in part])
        parents, children, first = [], [], 0
        for number in part:
            piece = self.pieces[number]
            for read in self._inputs(piece):
                if read.variable.name not in self.owners:
                    continue
                width = read.table[0].size if isinstance(read, Lookup) else np.prod(read.shape)
                if piece.count * width > MAX_CELLS:
                    raise read.position.error(
                        f"this statement reads more than the limit of {MAX_CELLS:,} cells"
                    )
                cells = read.table[read.entries] if isinstance(read, Lookup) else read.cells
                owners = self.owners[read.variable.name][cells].reshape(-1, int(width))
                places = np.minimum(np.searchsorted(nodes, owners), len(nodes) - 1)
                places = np.where(nodes[places] == owners, places, -1)
                places = np.broadcast_to(places, (piece.count, int(width)))
                rows, columns = np.nonzero(places >= 0)
                parents.append(places[rows, columns])
                children.append(rows + first)
            first += piece.count
        return nodes, np.concatenate(parents), np.concatenate(children)

    def _unrolled(self, part: list[int]) -> list[Step]:
        """A true recurrence: the nodes of a piece that are equally deep in it make one step."""
        nodes, parents, children = self._edges(part)
        depths = _depths(len(nodes), parents, children)
        if depths.max() >= MAX_STEPS:
            raise LongRecurrenceError(
                f"this recurrence is longer than the limit of {MAX_STEPS:,} steps",
                str(self.pieces[part[0]].position),
            )
        if depths.min() < 0:
            raise self._cycle(nodes, parents, children, depths < 0)
        numbers = self._piece_of(nodes)
        rows = nodes - self.starts[numbers]
        pieces, row_of = [self.pieces[number] for number in numbers.tolist()], rows.tolist()
        return [
            (pieces[group[0]], row_of[group[0]] if len(group) == 1 else rows[group])
            for group in groups(depths * len(self.pieces) + numbers)
        ]

    def _cycle(
        self, nodes: Indices, parents: Indices, children: Indices, stuck: np.ndarray
    ) -> ModelError:
        next_node = np.full(len(nodes), -1)
        next_node[children[stuck[parents]]] = parents[stuck[parents]]
        seen: dict[int, int] = {}
        place = int(stuck.argmax())
        while place not in seen:
            seen[place] = len(seen)
            place = int(next_node[place])
        cycle = [*list(seen)[seen[place] :], place]
        names = []
        for node in nodes[cycle if len(cycle) <= 7 else cycle[:6] + cycle[-1:]]:
            piece = self.pieces[self._piece_of(node)]
            row = node - self.starts[self._piece_of(node)]
            names.append(piece.variable.spell(piece.target.cells[row].flat[0]))
        if len(cycle) > 7:
            names[-2] = f"{len(cycle) - 6} more, the last of which"
        return piece.position.error(f"there is a cycle: {' depends on '.join(names)}")


def _depths(count: int, parents: Indices, children: Indices) -> Indices:
    """The longest path to each node, or -1 in and below a cycle. It stops at the limit."""
    order = np.argsort(parents, kind="stable")
    waiting = np.bincount(children, minlength=count)
    depths = np.where(waiting == 0, 0, -1)
    ready = np.flatnonzero(waiting == 0).tolist()
    # Memory views give plain ints at list speed, with no conversion of the parts never reached.
    targets, left, depth_of = children[order].data, waiting.data, depths.data
    starts = np.concatenate([[0], np.cumsum(np.bincount(parents, minlength=count))]).data
    for node in ready:
        depth = depth_of[node] + 1
        if depth > MAX_STEPS:
            break
        for child in targets[starts[node] : starts[node + 1]]:
            left[child] -= 1
            if not left[child]:
                depth_of[child] = depth
                ready.append(child)
    return depths
