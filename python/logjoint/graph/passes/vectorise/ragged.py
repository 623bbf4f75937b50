"""Joins the vectors of a loop over groups end to end, whatever their lengths.

Where each turn of a loop sums an expression over one group's rows, the groups become one long
expression, in which a group's own scalars are gathered by row.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Node, is_elementwise
from logjoint.graph.ops.movement import strided
from logjoint.graph.passes.vectorise.table import (
    FEWEST_ROWS,
    LARGEST_ROW,
    Table,
    all_equal,
    is_wide,
)
from logjoint.graph.strides import Placement, placement, positions

Parts = tuple[Node, ...]  # one node for each group

_MANY_GROUPS = 32  # This many loops take long to compile, however well they run.
_SHORT = 256  # A loop over fewer rows spends much of its time on starting and ending.
_MOST_OPS = 200


def join_groups(table: Table) -> dict[Node, Node]:
    """Replacements for the sums of like vector expressions."""
    nodes, alike = table.nodes, defaultdict(list)
    sums = [k for k, x in enumerate(nodes) if x.op == "sum" and x.args[0].ndim == 1]
    # Sums of one depth cannot depend on each other.
    for number in sums:
        alike[table.depth[number]].append(nodes[number])
    replacements = {x: joined for x in nodes if x.op == "assemble" and (joined := _in_one_piece(x))}
    for level in alike.values():
        if not _worth_joining([node.args[0] for node in level]):
            continue
        by_form = defaultdict(list)
        for node in level:
            by_form[_form(node.args[0])].append(node)
        by_form.pop(None, None)
        for group in by_form.values():
            if not _worth_joining([node.args[0] for node in group]):
                continue
            joiner = _Joiner([node.args[0].size for node in group])
            joined = joiner.join(tuple(node.args[0] for node in group))
            totals = g.scatter(joined, joiner.group_of_row, len(group))
            for k, node in enumerate(group):
                replacements[node] = strided(totals, Placement(k, ()), ())
    return replacements


def _in_one_piece(node: Node) -> Node | None:
    """Like vector expressions that lie end to end, as one."""
    parts = node.args
    if node.ndim > 1 or any(x.ndim != 1 for x in parts) or not _worth_joining(parts):
        return None
    lengths = [x.size for x in parts]
    starts = np.cumsum([0, *lengths]).tolist()
    places = [placement(start, (1,), x.shape) for x, start in zip(parts, starts, strict=False)]
    forms = {_form(x) for x in parts}
    if list(node.attr) != places or starts[-1] != node.size or len(forms) > 1 or None in forms:
        return None
    return _Joiner(lengths).join(parts) if is_elementwise(parts[0]) else None


def _worth_joining(vectors: Sequence[Node]) -> bool:
    count, sizes = len(vectors), {node.size for node in vectors}
    longest = max(sizes)
    packs_well = len(sizes) == 1 and longest <= LARGEST_ROW and is_wide(count, longest)
    return not packs_well and count >= (FEWEST_ROWS if longest <= _SHORT else _MANY_GROUPS)


def _form(root: Node) -> Hashable:
    """The elementwise ops over a vector and how they connect, or None if there are too many."""
    order, numbers, form = [root], {root: 0}, list[Hashable]()
    for node in order:
        if len(order) > _MOST_OPS:
            return None
        if node.shape != root.shape:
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


def _design(node: Node) -> tuple[Node, Node] | None:
    """The data and the coefficients, if the node is a constant matrix times a vector."""
    if node.op == "view" and node.attr == (0, (1,)) and node.args[0].op == "matmul":
        matrix, vector = node.args[0].args
        if matrix.is_constant and node.args[0].shape == (node.size, 1):
            return matrix, g.reshape(vector, (vector.size,))
    return None


class _Joiner:
    def __init__(self, lengths: list[int]) -> None:
        self.lengths = lengths
        self.group_of_row = np.repeat(np.arange(len(lengths)), lengths)
        self.joined: dict[Parts, Node] = {}

    def join(self, parts: Parts) -> Node:
        if parts not in self.joined:
            self.joined[parts] = self._join(parts)
        return self.joined[parts]

    def _join(self, parts: Parts) -> Node:
        first = parts[0]
        if all(x.size == 1 for x in parts):
            return self.by_row([g.reshape(x, ()) for x in parts])
        if first.is_constant:
            return g.constant(np.concatenate([x.attr for x in parts]))
        if all_equal(parts):
            return g.gather(first, np.tile(np.arange(first.size), len(parts)))
        if is_elementwise(first):
            columns = zip(*(x.args for x in parts), strict=True)
            return g.apply(first.op, *map(self.join, columns), attr=first.attr)
        products = [found for x in parts if (found := _design(x))]
        if len(products) == len(parts) and len({vector.shape for _, vector in products}) == 1:
            matrix = g.constant(np.concatenate([data.attr for data, _ in products]))
            vectors = self.by_row([vector for _, vector in products])
            return (
                g.matmul(matrix, vectors)
                if vectors.ndim == 1
                else g.reduce_sum(matrix * vectors, 1)
            )
        if first.op == "view" and all(x.args == first.args for x in parts):
            return g.pick(
                first.args[0], np.concatenate([positions(x.attr, x.shape) for x in parts])
            )
        fixed = first.op == "gather" and all(x.args[1].is_constant for x in parts)
        if fixed and first.args[0].ndim == 1 and all_equal([x.args[0] for x in parts]):
            return g.gather(first.args[0], np.concatenate([x.args[1].attr for x in parts]))
        return g.concatenate(parts)

    def by_row(self, values: Sequence[Node]) -> Node:
        """Each row's value, given each group's; or the one value that all groups have."""
        return values[0] if all_equal(values) else g.gather(g.stack(values), self.group_of_row)
