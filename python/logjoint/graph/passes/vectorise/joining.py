"""Makes one vector expression of many like ones, each of which supplies some of its rows."""

from collections.abc import Hashable, Sequence

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Array, Node, is_elementwise
from logjoint.graph.ops.indexing import is_fixed_gather, row_numbers
from logjoint.graph.ops.movement import is_reshape
from logjoint.graph.ops.products import swap_last
from logjoint.graph.passes.vectorise.table import all_equal
from logjoint.graph.strides import positions

Parts = tuple[Node, ...]  # one node for each group

_MOST_OPS = 200


def form_of(root: Node) -> Hashable:
    """The elementwise ops over a vector and how they connect, or None if there are too many."""
    order, numbers, form = [root], {root: 0}, list[Hashable]()
    for node in order:
        if len(order) > _MOST_OPS:
            return None
        if node.shape != root.shape or not node.shape:
            form.append(None)
        elif not is_elementwise(node):
            form.append(node.op)
        else:
            for arg in node.args:
                if arg not in numbers:
                    numbers[arg] = len(order)
                    order.append(arg)
            form.append((node.op, node.attr, *(numbers[arg] for arg in node.args)))
    return tuple(form)


def _product(node: Node) -> tuple[Node, Node] | None:
    """The matrix and the vector, if the node is their product in either order."""
    if not is_reshape(node) or node.args[0].op != "matmul" or node.args[0].ndim > 2:
        return None
    a, b = node.args[0].args
    matrix, vector = (a, b) if b.shape[1] == 1 else (swap_last(b), a)
    return (matrix, g.reshape(vector, (-1,))) if matrix.shape[0] == node.size else None


def _places_in_source(node: Node) -> tuple[Node, Array] | None:
    """For a slice of an array, or picks from such a slice: the array, and the flat positions."""
    if node.op == "view":
        return node.args[0], positions(node.attr, node.shape)
    if _picks_rows(node) and (found := _places_in_source(node.args[0])):
        return found[0], found[1][row_numbers(node.args[1])]
    return None


def _picks_rows(node: Node) -> bool:
    return is_fixed_gather(node) and node.args[1].ndim == 1


class Joiner:
    """Row i of the result is row `within[i]` of part `groups[i]`. The parts have one form."""

    def __init__(self, lengths: Sequence[int], groups: Array, within: Array) -> None:
        self.groups, self.within = groups, within
        self.rows = np.cumsum([0, *lengths])[groups] + within  # of the parts end to end
        self.joined: dict[Parts, Node] = {}

    @staticmethod
    def end_to_end(lengths: Sequence[int]) -> "Joiner":
        groups = np.repeat(np.arange(len(lengths)), lengths)
        return Joiner(lengths, groups, np.arange(len(groups)) - np.cumsum([0, *lengths])[groups])

    def join(self, parts: Parts) -> Node:
        if parts not in self.joined:
            self.joined[parts] = self._join(parts)
        return self.joined[parts]

    def _join(self, parts: Parts) -> Node:
        first = parts[0]
        if all(x.size == 1 for x in parts):
            return self._by_row([g.reshape(x, ()) for x in parts])
        if not first.is_constant and all_equal(parts):
            return g.pick(first, self.within)
        if is_elementwise(first):
            columns = zip(*(x.args for x in parts), strict=True)
            return g.apply(first.op, *map(self.join, columns), attr=first.attr)
        products = [found for x in parts if (found := _product(x))]
        if len(products) == len(parts) and len({vector.shape for _, vector in products}) == 1:
            matrices, vectors = zip(*products, strict=True)
            if matrix := self._of_picked_rows(matrices):
                by_row = self._by_row(vectors)
                is_shared = by_row.ndim == 1
                return g.matmul(matrix, by_row) if is_shared else g.reduce_sum(matrix * by_row, 1)
        whole = self._of_picked_rows(parts) or self._of_one_array(parts)
        return whole or g.pick(g.concatenate(parts), self.rows)

    def _of_picked_rows(self, parts: Parts) -> Node | None:
        """For rows of data, or rows that are picked from one table."""
        if all(x.is_constant for x in parts):
            return g.constant(self._picked([x.attr for x in parts]))
        if not all(map(_picks_rows, parts)) or not all_equal([x.args[0] for x in parts]):
            return None
        return g.gather(parts[0].args[0], self._picked([x.args[1].attr for x in parts]))

    def _of_one_array(self, parts: Parts) -> Node | None:
        found = [each for x in parts if (each := _places_in_source(x))]
        if len(found) < len(parts) or any(source is not found[0][0] for source, _ in found):
            return None
        return g.pick(found[0][0], self._picked([places for _, places in found]))

    def _picked(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate(arrays)[self.rows]

    def _by_row(self, values: Sequence[Node]) -> Node:
        """Each row's value, given each group's; or the one value that all groups have."""
        return values[0] if all_equal(values) else g.gather(g.stack(values), self.groups)
