"""Several picks from one table in each row, or several designs on it, become one design."""

import math
from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from logjoint.graph.node import Array, Node, Shape, constant, substitute, topological
from logjoint.graph.ops.indexing import gather
from logjoint.graph.ops.products import design
from logjoint.graph.passes.affine import Affine
from logjoint.graph.passes.picked_sums import PickedSums, picked_sums
from logjoint.graph.passes.row_terms import Term, with_nodes

_SIGNS = {"add": (1.0, 1.0), "sub": (1.0, -1.0), "neg": (-1.0,)}


def with_joined_designs(terms: list[Term]) -> list[Term]:
    """`A @ b - B @ b` is `(A - B) @ b`, unless either product is needed by itself too."""
    roots = [term.node for term in terms]
    order = topological(roots)
    on_each = Counter((x.shape, x.args[1]) for x in order if x.op == "design")
    if max(on_each.values(), default=0) < 2:
        return terms
    uses = Counter([*roots, *(arg for node in order for arg in node.args)])

    replacements: dict[Node, Node] = {}
    inner: set[Node] = set()
    for node in reversed(order):
        if node.op in _SIGNS and node.shape and node not in inner:
            summands, pending = [], [(node, 1.0)]
            while pending:
                x, sign = pending.pop()
                if x is node or (x.op in _SIGNS and x.shape == node.shape and uses[x] == 1):
                    inner.add(x)
                    pending += zip(x.args, (sign * own for own in _SIGNS[x.op]), strict=True)
                else:
                    summands.append((x, sign))
            lone = {x for x, _ in summands if x.shape == node.shape and uses[x] == 1}
            if total := _joined(summands, lone):
                replacements[node] = total
    return with_nodes(terms, partial(substitute, replacements=replacements))


def _joined(summands: list[tuple[Node, float]], lone: set[Node]) -> Node | None:
    on_each: dict[Node, list[tuple[Node, float]]] = defaultdict(list)
    others: list[tuple[Node, float]] = []
    for x, sign in summands:
        (on_each[x.args[1]] if x.op == "design" and x in lone else others).append((x, sign))
    if max(map(len, on_each.values()), default=0) < 2:
        return None
    first, *rest = (
        design(constant(sum(sign * x.args[0].value for x, sign in parts)), table)
        for table, parts in on_each.items()
    )
    return sum([*rest, *(x * sign for x, sign in others)], first)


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
