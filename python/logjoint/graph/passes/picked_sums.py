"""Vectors whose rows each add up some elements of one table, as a team adds up its players."""

from typing import NamedTuple

import numpy as np

from logjoint.graph.node import Array, Node
from logjoint.graph.ops.indexing import flat_positions, has_fixed_rows, is_fixed_gather, row_numbers
from logjoint.graph.ops.movement import reshape, source_of_reshapes


class PickedSums(NamedTuple):
    """Each entry adds weight * table[picked] to its row, of so many rows."""

    table: Node
    row: Array
    picked: Array
    weight: Array
    rows: int

    def matrix(self) -> Array:
        width = self.table.size
        sums = np.bincount(self.row * width + self.picked, self.weight, self.rows * width)
        return sums.reshape(self.rows, width)


def picked_sums(node: Node) -> PickedSums | None:
    """The node's elements in their order, if it is a gather, or a scatter or sum of one."""
    x = source_of_reshapes(node)
    if x.op == "scatter" and x.args[0].ndim == x.args[1].ndim == 1 and has_fixed_rows(x):
        x, row = x.args[0], row_numbers(x.args[1])
    elif x.op == "sum" and x.args[0].ndim > len(x.attr):
        x, row = x.args[0], np.expand_dims(np.arange(x.size).reshape(x.shape), x.attr)
    else:
        row = np.arange(x.size).reshape(x.shape)
    is_weighted = x.op == "mul" and x.args[1].is_constant and x.args[0].shape == x.shape
    picks = source_of_reshapes(x.args[0] if is_weighted else x)
    if not is_fixed_gather(picks):
        return None
    row, weight = (
        np.broadcast_to(each, x.shape).ravel()
        for each in (row, x.args[1].value if is_weighted else 1.0)
    )
    table = reshape(picks.args[0], (-1,))
    return PickedSums(table, row, flat_positions(picks).ravel(), weight, node.size)
