"""Item assignment on immutable nodes, with NumPy's rule that a view shares its array's memory.

Each cell remembers which element of which node was last written to it. A write or a read costs
time in proportion to the cells that it touches, so filling an array in a loop is linear.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.graph.ops.movement import strided
from logjoint.graph.strides import Placement

Positions = NDArray[np.intp]
Move = Callable[[Any], Any]


def positions_in(shape: tuple[int, ...]) -> Positions:
    """Each element's place in the flattened array."""
    return np.arange(np.prod(shape, dtype=np.intp)).reshape(shape)


def pick(node: Node, positions: Any) -> Node:
    """The elements of the flattened node at `positions`."""
    if isinstance(positions, np.ndarray) and positions.shape:
        return g.pick(node, positions)
    return strided(node, Placement(int(positions), ()), ())


class Cells:
    """The memory of one array."""

    def __init__(self, node: Node) -> None:
        self.sources = [node]

    @cached_property
    def grid(self) -> Positions:
        return positions_in(self.sources[0].shape)

    @cached_property
    def _owners(self) -> Positions:
        return np.zeros(self.grid.size, np.intp)

    @cached_property
    def _offsets(self) -> Positions:
        return np.arange(self.grid.size)

    def write(self, positions: Any, node: Node) -> None:
        """Put `node`, which broadcasts to the shape of `positions`, in those cells."""
        self._offsets[positions] = positions_in(node.shape) if node.shape else 0
        self._owners[positions] = len(self.sources)
        self.sources.append(node)

    def read(self, positions: Any) -> Node:
        owners, offsets = self._owners[positions], self._offsets[positions]
        if not positions.shape:
            source = self.sources[owners]
            return pick(source, offsets) if source.shape else source
        if positions.size == 0:
            return g.constant(np.zeros(positions.shape))
        if owners.min() == owners.max():
            return pick(self.sources[owners.flat[0]], offsets)
        return self._assemble(owners.ravel(), offsets.ravel(), positions.shape)

    def _assemble(self, owners: Positions, offsets: Positions, shape: tuple[int, ...]) -> Node:
        order = np.argsort(owners, kind="stable")
        starts = np.flatnonzero(np.diff(owners[order], prepend=-1))
        if len(starts) == len(order):  # A loop has written them one by one.
            sources = zip(
                map(self.sources.__getitem__, owners.tolist()), offsets.tolist(), strict=True
            )
            return g.reshape(g.stack([pick(x, at) if x.shape else x for x, at in sources]), shape)
        # Sources go in the order of their first cells, which often leaves nothing to permute.
        groups = sorted(np.split(order, starts[1:]), key=lambda group: group[0])
        pieces: list[Node] = []
        scalars: list[Node] = []
        for group in groups:
            source = self.sources[owners[group[0]]]
            if len(group) == 1:
                scalars.append(pick(source, offsets[group[0]]) if source.shape else source)
                continue
            if scalars:
                pieces.append(g.stack(scalars))
                scalars = []
            pieces.append(pick(source, offsets[group]))
        if scalars:
            pieces.append(g.stack(scalars))
        return pick(g.concatenate(pieces, 0), np.argsort(np.concatenate(groups)).reshape(shape))


class Window:
    """The part of some cells that one array or view shows."""

    def __init__(self, cells: Cells, moves: tuple[Move, ...] = ()) -> None:
        self.cells = cells
        self.moves = moves
        self.sources_seen = 1  # how many there were when the array's node was last built

    @cached_property
    def positions(self) -> Positions:
        positions = self.cells.grid
        for move in self.moves:
            positions = move(positions)
        return positions

    @property
    def is_written(self) -> bool:
        return len(self.cells.sources) > 1
