"""Several picks from one table in each row of a residual become one design."""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from logjoint.graph.node import Array, Node, Shape, constant
from logjoint.graph.ops.indexing import gather
from logjoint.graph.ops.products import design
from logjoint.graph.passes.affine import Affine
from logjoint.graph.passes.picked_sums import PickedSums, picked_sums


class SharedTable(NamedTuple):
    """The parts of an affine form that read one table."""

    table: Node
    parts: dict[Node, PickedSums | None]  # None for a design
    used: Array  # elements of the table

    @property
    def picks(self) -> int:
        return sum(sums.row.size for sums in self.parts.values() if sums)

    def as_design(self, affine: Affine, shape: Shape) -> Node:
        count, own = math.prod(shape), gather(self.table, self.used)
        matrix = np.zeros((count, own.size))
        for x, sums in self.parts.items():
            if sums:
                sums = sums._replace(table=own, picked=np.searchsorted(self.used, sums.picked))
            columns = sums.matrix() if sums else x.args[0].value.reshape(count, -1)
            matrix += columns * np.broadcast_to(affine[x], shape).reshape(count, 1)
        return design(constant(matrix.reshape(*shape, -1)), own)


def shared_tables(affine: Affine, shape: Shape) -> list[SharedTable]:
    """Those of which a row may read more than one element."""
    readers: dict[Node, dict[Node, PickedSums | None]] = defaultdict(dict)
    for x in affine:
        if x and x.shape == shape:
            if x.op == "design":
                readers[x.args[1]][x] = None
            elif sums := picked_sums(x):
                readers[sums.table][x] = sums
    found = []
    for table, parts in readers.items():
        if len(parts) > 1 or any(x.op in ("scatter", "sum") for x in parts):
            is_used = np.zeros(table.size, bool)
            for sums in parts.values():
                is_used[sums.picked if sums else ...] = True
            found.append(SharedTable(table, parts, np.flatnonzero(is_used)))
    return found
