"""Builds the graph that a plan describes. A pack's rows lie along an extra last axis."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.batching import batch_node
from logjoint.graph.node import Array, Node, Shape, remake
from logjoint.graph.ops.indexing import has_fixed_rows
from logjoint.graph.ops.movement import strided, with_last_axis
from logjoint.graph.passes.vectorise.plan import Pack
from logjoint.graph.passes.vectorise.sums import Terms
from logjoint.graph.passes.vectorise.table import Table, all_equal, is_wide
from logjoint.graph.strides import Placement, placement, positions, row_major

_MOST_SOURCES = 8
_MOST_UNREAD = 4

# By array and strides, the rows of a column that lie in it, each with its offset.
Sources = dict[tuple[Node, tuple[int, ...]], list[tuple[int, int]]]


class Column(NamedTuple):
    node: Node
    varies: bool  # If not, every row has the same value, and the node has no extra axis.

    def spread(self, rows: int) -> Node:
        return with_last_axis(self.node, self.varies, rows)


def emit(table: Table, packs: Sequence[Pack]) -> list[Node]:
    emitter = _Emitter(table)
    for pack in reversed(packs):
        emitter.build(pack)
    return [emitter.single(root) for root in table.roots]


def _step(values: Array) -> int | None:
    """The common difference, if there is one."""
    step = int(values[1] - values[0]) if len(values) > 1 else 0
    return step if (np.diff(values) == step).all() else None


def _read(source: Node, strides: Sequence[int], offsets: Array, shape: tuple[int, ...]) -> Column:
    """Like-shaped parts of an array, one for each offset."""
    if (step := _step(offsets)) == 0:
        return Column(strided(source, placement(int(offsets[0]), strides, shape), shape), False)
    if step is not None:
        whole = (*shape, len(offsets))
        return Column(
            strided(source, placement(int(offsets[0]), (*strides, step), whole), whole), True
        )
    index = positions(Placement(0, tuple(strides)), shape)[..., None] + offsets
    # Only the stretch that is read, so that the gather's transpose is as short as it can be.
    low, high, flat = int(index.min()), int(index.max()) + 1, g.reshape(source, (source.size,))
    if source.op == "recurrence" or (source.args and 2 * (high - low) > source.size):
        low, high = 0, source.size  # The transposes of several then add to one array.
    return Column(g.gather(g.rows(flat, low, high), index - low), True)


class _Emitter:
    def __init__(self, table: Table) -> None:
        self.table = table
        # Where a node's value now is: an array, the row, and how many rows that array has.
        self.homes: dict[int, tuple[Node, int, int]] = {}
        self.constants = set(table.select(lambda node: node.is_constant).tolist())
        self.whole: dict[int, tuple[Sequence[int], Column]] = {}  # packs, by their first member

    def located(self, members: Iterable[tuple[int, int]], shape: Shape) -> Sources:
        """The arrays that hold the values of some nodes, each of which comes with its row."""
        nodes, bases, places, homes = (
            self.table.nodes,
            self.table.base,
            self.table.places,
            self.homes,
        )
        whole, sources = row_major(shape), defaultdict(list)
        for position, number in members:
            offset, strides = places.get(number, whole)
            source, row, rows = homes.get(bases[number]) or (nodes[bases[number]], 0, 1)
            if strides and rows > 1:
                strides = tuple([stride * rows for stride in strides])
            sources[source, strides].append((position, offset * rows + row))
        return sources

    def single(self, number: int) -> Node:
        node, base = self.table.nodes[number], self.table.base[number]
        source, _, rows = self.homes.get(base) or (self.table.nodes[base], 0, 1)
        if base == number and rows == 1:
            return source
        if base != number and source is node.args[0]:
            return node
        [((source, strides), [(_, offset)])] = self.located([(0, number)], node.shape).items()
        return strided(source, placement(offset, strides, node.shape), node.shape)

    def column(self, members: Sequence[int]) -> Column:
        first, nodes = members[0], self.table.nodes
        if members.count(first) == len(members):
            return Column(self.single(first), False)
        if first in self.whole and list(self.whole[first][0]) == list(members):
            return self.whole[first][1]
        shape, constants = nodes[first].shape, self.constants
        if constants.issuperset(members):
            return _constants([nodes[x].attr for x in members])
        fixed = [row for row, x in enumerate(members) if x in constants]
        values = [nodes[members[row]].attr for row in fixed]
        others = [each for each in enumerate(members) if each[1] not in constants]
        sources = self.located(others, shape)
        # Arrays that are too large to be packed, such as a covariance made anew in each turn.
        if shape and len(sources) == len(members) and all_equal([nodes[x] for x in members]):
            return Column(self.single(first), False)
        if len(sources) > _MOST_SOURCES and not shape:
            sources = _pooled(sources)
        parts = [(np.array(fixed), _constants(values))] if values else []
        for (source, strides), found in sources.items():
            rows, offsets = np.fromiter(chain.from_iterable(found), np.intp).reshape(-1, 2).T
            parts.append((rows, _read(source, strides, offsets, shape)))
        return parts[0][1] if len(parts) == 1 else Column(_interleave(parts, shape), True)

    def build(self, pack: Pack) -> None:
        members, rows = pack.members, len(pack.members)
        node = self.table.nodes[members[0]]
        if pack.terms:
            result = self.sums(pack.terms, rows)
        elif pack.items:
            result = Column(self.stack(members[0], pack.items), False)
        else:
            result = _apply(node, [self.column(column) for column in pack.columns], rows)
        if rows > 1:
            self.whole[members[0]] = members, result
        by_row = zip(repeat(result.node), range(rows), repeat(rows))
        self.homes.update(
            zip(members, by_row if result.varies else repeat((result.node, 0, 1)), strict=False)
        )

    def stack(self, number: int, items: list[list[int]]) -> Node:
        node, args = self.table.nodes[number], self.table.args[number]
        parts, places = [], []
        for group in items:
            count, size = len(group), self.table.nodes[args[group[0]]].size
            if not is_wide(count, size):
                parts += [self.single(args[position]) for position in group]
                places += [node.attr[position] for position in group]
                continue
            part = self.column([args[position] for position in group]).spread(count)
            strides = node.attr[group[0]].strides
            offsets = np.array([node.attr[position].offset for position in group])
            if step := _step(offsets):
                parts.append(g.move_axis(part, -1, 0))
                places.append(Placement(int(offsets[0]), (step, *strides)))
            else:
                index = positions(Placement(0, strides), part.shape[:-1])[..., None] + offsets
                parts.append(g.scatter(part, index, node.size))
                places.append(row_major((node.size,)))
        return g.assemble(parts, places, node.shape)

    def sums(self, layout: Sequence[Terms], rows: int) -> Column:
        total: Node | None = None
        for part, negated in _with_products_joined(
            [(self.terms(x, rows), x.negated) for x in layout]
        ):
            if total is None:
                total = -part if negated else part
            else:
                total = total - part if negated else total + part
        assert total is not None
        return Column(total, bool(total.shape))

    def terms(self, terms: Terms, rows: int) -> Node:
        """Each row's sum of these terms, or a scalar if that is the same for all."""
        column, length = self.column(terms.column), len(terms.column)
        if terms.matrix is not None:
            values = column.spread(length)
            row, place = terms.matrix.nonzero()
            # A zero in the matrix stands for no term at all, even if the value is infinite.
            exact = g.scatter(g.gather(values, place) * terms.matrix[row, place], row, rows)
            return g.optimistic(g.matmul(g.constant(terms.matrix), values), exact)
        if terms.rows is not None:
            return g.scatter(column.spread(length), terms.rows, rows)
        if terms.count == 1:
            return column.node
        if not column.varies:
            return column.node * float(terms.count)
        if rows == 1:
            whole = column.node
            return g.reduce_sum(whole.args[0] if _is_by_group(whole) else whole)
        return g.reduce_sum(g.reshape(column.node, (rows, terms.count)), 1)


def _is_by_group(node: Node) -> bool:
    return node.op == "scatter" and has_fixed_rows(node)


def _pooled(sources: Sources) -> Sources:
    """Scalars from many arrays, as elements of those arrays end to end: one gather reads them."""
    pieces, found, start = [], [], 0
    for (source, _), own in sources.items():
        low, high = min(offset for _, offset in own), max(offset for _, offset in own) + 1
        if high - low > _MOST_UNREAD * len(own) + 32:
            return sources
        pieces.append(g.rows(g.reshape(source, (source.size,)), low, high))
        found += [(row, start + offset - low) for row, offset in own]
        start += high - low
    return {(g.concatenate(pieces), ()): sorted(found)}


def _constants(values: list[Array]) -> Column:
    if len(set(map(id, values))) == 1:
        return Column(g.constant(values[0]), False)
    stacked = np.array(values, dtype=np.float64)
    bits = stacked.view(np.int64)
    if (bits == bits[0]).all():
        return Column(g.constant(values[0]), False)
    return Column(g.constant(np.moveaxis(stacked, 0, -1)), True)


def _interleave(parts: list[tuple[Array, Column]], shape: tuple[int, ...]) -> Node:
    """One column from several, given the rows that each fills."""
    whole = (*shape, sum(len(rows) for rows, _ in parts))
    *strides, _ = row_major(whole).strides
    steps = [_step(rows) for rows, _ in parts]
    if None in steps:
        joined = g.concatenate([part.spread(len(rows)) for rows, part in parts], -1)
        order = np.argsort(np.concatenate([rows for rows, _ in parts]))
        return _read(joined, strides, order, shape).node
    nodes = [part.node if len(rows) == 1 else part.spread(len(rows)) for rows, part in parts]
    places = [
        Placement(int(rows[0]), (*strides, step) if step else tuple(strides))
        for (rows, _), step in zip(parts, steps, strict=True)
    ]
    return g.assemble(nodes, places, whole)


def _scaled_constant(node: Node) -> tuple[Node, Node] | None:
    """The constant and the other factor, if the node is such a product."""
    if node.op == "mul":
        for factor, other in (node.args, node.args[::-1]):
            if factor.is_constant and factor.shape == node.shape != other.shape:
                return factor, other
    return None


def _apply(node: Node, columns: Sequence[Column], rows: int) -> Column:
    """The node's op on columns of arguments."""
    args, flags = zip(*columns, strict=True)
    if not any(flags):
        return Column(node if args == node.args else remake(node, args), False)
    if node.op == "sum" and not node.shape and (product := _scaled_constant(args[0])):
        matrix, vector = product
        if vector.shape == (*matrix.shape[:-1], 1):  # a dot product in each row
            flat = g.transpose(g.reshape(matrix, (-1, rows)))
            return Column(g.matmul(flat, g.reshape(vector, (-1,))), True)
    return Column(batch_node(node, args, flags, rows), True)


def _with_products_joined(parts: list[tuple[Node, bool]]) -> list[tuple[Node, bool]]:
    """Turns several terms that are data times a scalar into one matrix product."""
    products = {k: found for k, (part, _) in enumerate(parts) if (found := _scaled_constant(part))}
    if len(products) < 2:
        return parts
    matrix = [-data.value if parts[k][1] else data.value for k, (data, _) in products.items()]
    scalars = [scalar for _, scalar in products.values()]
    if all(x.op == "view" and x.args == scalars[0].args for x in scalars):
        offsets = np.array([x.attr.offset for x in scalars])
        vector = _read(scalars[0].args[0], (), offsets, ()).spread(len(scalars))
    else:
        vector = g.stack(scalars)
    first = min(products)
    parts[first] = g.matmul(g.constant(np.column_stack(matrix)), vector), False
    return [part for k, part in enumerate(parts) if k == first or k not in products]
