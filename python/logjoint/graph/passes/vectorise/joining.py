"""Makes one vector expression of many like ones, each of which supplies some of its rows."""

from collections.abc import Hashable, Sequence

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Array, Node, is_elementwise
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


def _picked_rows(node: Node) -> tuple[Node, Array] | None:
    """The table and the numbers of its rows."""
    if node.op == "gather" and node.args[1].is_constant and node.args[1].ndim == 1:
        return node.args[0], node.args[1].attr
    return None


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
        if all_equal(parts) and not first.is_constant:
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
        if first.op == "view" and all(x.args == first.args for x in parts):
            return g.pick(first.args[0], self._picked([positions(x.attr, x.shape) for x in parts]))
        return self._of_picked_rows(parts) or g.pick(g.concatenate(parts), self.rows)

    def _of_picked_rows(self, parts: Parts) -> Node | None:
        """For rows of data, or rows that are picked from one table."""
        if all(x.is_constant for x in parts):
            return g.constant(self._picked([x.attr for x in parts]))
        sources = [_picked_rows(x) for x in parts]
        found = [each for each in sources if each]
        if len(found) < len(parts) or not all_equal([table for table, _ in found]):
            return None
        return g.gather(found[0][0], self._picked([index for _, index in found]))

    def _picked(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate(arrays)[self.rows]

    def _by_row(self, values: Sequence[Node]) -> Node:
        """Each row's value, given each group's; or the one value that all groups have."""
        return values[0] if all_equal(values) else g.gather(g.stack(values), self.groups)
