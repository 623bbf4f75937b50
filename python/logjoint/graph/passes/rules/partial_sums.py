"""A sum along an axis, of terms that each vary along only some of the others, term by term.

The visits to a site, for each number of animals that it may hold, are such a sum. Its whole table
is then never made.
"""

import math
from collections.abc import Iterator
from functools import partial

from logjoint.graph.builder import Rule
from logjoint.graph.node import Node, broadcast_shapes, number
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.movement import broadcast_to, reshape
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.passes.factors import factors_of, product_of
from logjoint.graph.passes.ranges import Ranges

_SMALLEST, _MOST_TERMS = 256, 16


def _term_by_term(ranges: Ranges, node: Node) -> Node | None:
    (x,), axes = node.args, node.attr
    if not node.shape or x.size < _SMALLEST or x.op not in ("add", "sub", "where"):
        return None
    sums, whole = list[Node](), list[Node]()
    for term, sign in _terms(x, ranges):
        total = _without_table(term, x, axes)
        (sums if total else whole).append((total or term) * sign)
    if len(sums) < 2:
        return None
    if whole:
        sums.append(_summed(sum(whole[1:], whole[0]), x, axes))
    first, *rest = sorted(sums, key=lambda each: (not each.is_constant, each.size))
    kept = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
    return reshape(broadcast_to(sum(rest, first), kept), node.shape)


def _terms(table: Node, ranges: Ranges) -> Iterator[tuple[Node, float]]:
    stack = [(table, 1.0)]
    for _ in range(2 * _MOST_TERMS):
        if not stack:
            return
        x, sign = stack.pop()
        is_table = x.size == table.size
        if is_table and x.op in ("add", "sub"):
            stack += [(x.args[0], sign), (x.args[1], sign if x.op == "add" else -sign)]
        elif is_table and _bars_cells(x) and ranges[x.args[2]].is_regular:
            stack += [(where(x.args[0], -math.inf, 0.0), sign), (x.args[2], sign)]
        else:
            yield x, sign
    yield from stack


def _bars_cells(x: Node) -> bool:
    return x.op == "where" and x.args[0].is_constant and number(x.args[1]) == -math.inf


def _summed(x: Node, table: Node, axes: tuple[int, ...]) -> Node:
    """With all the axes of the table, at length 1 where x does not vary."""
    shape = (1,) * (table.ndim - x.ndim) + x.shape
    total = reduce_sum(x, [axis - table.ndim + x.ndim for axis in axes if shape[axis] > 1])
    copies = math.prod(table.shape[axis] // shape[axis] for axis in axes)
    return reshape(total, [1 if axis in axes else n for axis, n in enumerate(shape)]) * float(
        copies
    )


def _without_table(term: Node, table: Node, axes: tuple[int, ...]) -> Node | None:
    if term.is_constant or term.size < table.size:
        return _summed(term, table, axes)
    sign, powers = factors_of(term)

    def varies(x: Node) -> bool:
        return any(((1,) * table.ndim + x.shape)[axis - table.ndim] > 1 for axis in axes)

    inner = {x: power for x, power in powers.items() if varies(x)}
    is_smaller = math.prod(broadcast_shapes((), *(x.shape for x in inner))) < table.size
    if not is_smaller and not all(x.is_constant for x in inner):
        return None
    outer = product_of({x: power for x, power in powers.items() if x not in inner})
    return _summed(product_of(inner), table, axes) * outer * float(sign)


def rules(ranges: Ranges) -> dict[str, list[Rule]]:
    return {"sum": [partial(_term_by_term, ranges)]}
