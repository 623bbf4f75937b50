"""Joins the like random draws of a Python loop into one, since each is a call of Python.

What lies around them is then ordinary arithmetic on elements, which the compiler vectorises.
"""

from collections.abc import Hashable, Sequence
from operator import itemgetter

from logjoint.graph import build as g
from logjoint.graph.node import Node, topological
from logjoint.graph.passes.vectorise.table import FEWEST_ROWS, LARGEST_ROW, all_equal
from logjoint.modeling.definitions import resolve


def join_draws(roots: Sequence[Node]) -> list[Node]:
    """Nodes with the same joint distribution as the roots."""
    elements: dict[Node, Node] = {}
    for draws in _alike(roots):
        if len(draws) >= FEWEST_ROWS:
            columns = [_stacked(column) for column in zip(*(x.args for x in draws), strict=True)]
            joined = g.make(
                "random_draw", tuple(columns), (len(draws), *draws[0].shape), draws[0].attr
            )
            elements |= {x: g.view(joined, itemgetter((k, ...))) for k, x in enumerate(draws)}
    return resolve(roots, elements) if elements else list(roots)


def _alike(roots: Sequence[Node]) -> list[list[Node]]:
    """Draws of one kind that come after equally many others, so that none depends on another."""
    after: dict[Node, int] = {}
    groups: dict[Hashable, list[Node]] = {}
    for node in topological(roots):
        after[node] = max(map(after.__getitem__, node.args), default=0)
        if node.op == "random_draw":
            shapes = [each.shape for each in (node, node.attr, *node.args)]
            if max(each.size for each in (node, *node.args)) <= LARGEST_ROW:
                groups.setdefault((node.attr.function, after[node], *shapes), []).append(node)
            after[node] += 1
    return list(groups.values())


def _stacked(column: Sequence[Node]) -> Node:
    if all_equal(column):
        return g.broadcast_to(column[0], (len(column), *column[0].shape))
    return g.stack(column)
