"""A loop over groups that computes every row in each turn, and keeps that group's by a mask.

Each row is then computed once, with its own group's values.
"""

from collections import Counter

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Array, Node
from logjoint.graph.passes.vectorise.joining import Joiner, form_of
from logjoint.graph.passes.vectorise.table import Table

_FEWEST_GROUPS = 8
_FEWEST_ROWS = 32
_NO_GROUP = -1


def join_masked(table: Table) -> dict[Node, Node]:
    """Replacements for chains of `where`, and for sums of products with indicators."""
    nodes, replacements, seen = table.nodes, {}, set[int]()
    tops = table.select(lambda x: x.size >= _FEWEST_ROWS and x.op in ("where", "add")).tolist()
    for top in reversed(tops):
        node = nodes[top]
        if top in seen or node.ndim > 1:
            continue
        chain, onward = [top], 2 if node.op == "where" else 0
        while True:
            link = table.args[chain[-1]][onward]
            if (nodes[link].op, nodes[link].shape, table.uses[link]) != (node.op, node.shape, 1):
                break
            chain.append(link)
        seen.update(chain)
        join = _choices if node.op == "where" else _sums
        if len(chain) >= _FEWEST_GROUPS - 1 and (joined := join([nodes[k] for k in chain])):
            replacements[node] = joined
    return replacements


def _choices(chain: list[Node]) -> Node | None:
    parts = [link.args[1] for link in chain]
    forms = {(form_of(part), part.shape) for part in parts}
    if len(forms) > 1 or not forms.pop()[0] or not all(x.args[0].is_constant for x in chain):
        return None
    groups = np.full(chain[0].size, _NO_GROUP)
    for number, link in reversed(list(enumerate(chain))):
        groups[np.broadcast_to(link.args[0].attr != 0, groups.shape)] = number
    return g.where(groups != _NO_GROUP, _joined(parts, groups), chain[-1].args[2])


def _sums(chain: list[Node]) -> Node | None:
    terms = [chain[-1].args[0], *(link.args[1] for link in reversed(chain))]
    forms = [form_of(term) if term.shape == chain[0].shape else None for term in terms]
    usual = Counter(forms).most_common(1)[0][0]
    groups = np.full(chain[0].size, _NO_GROUP)
    parts: list[Node] = []
    others = []
    for term, form in zip(terms, forms, strict=True):
        rows = _rows_in_use(term) if form and form == usual else None
        if rows is not None and 2 * len(rows) <= len(groups) and (groups[rows] == _NO_GROUP).all():
            groups[rows] = len(parts)
            parts.append(term)
        else:
            others.append(term)
    return sum(others, _joined(parts, groups)) if len(parts) >= _FEWEST_GROUPS else None


def _rows_in_use(term: Node, depth: int = 4) -> Array | None:
    """Where the term's factor from the data is not zero, if it has one."""
    if term.is_constant:
        return np.flatnonzero(term.attr)
    factors = [x for x in term.args if x.shape == term.shape] if term.op == "mul" and depth else []
    found = [rows for x in factors if (rows := _rows_in_use(x, depth - 1)) is not None]
    return min(found, key=len, default=None)


def _joined(parts: list[Node], groups: Array) -> Node:
    """A row of no group is computed as the first group's."""
    size = len(groups)
    joiner = Joiner([size] * len(parts), np.maximum(groups, 0), np.arange(size))
    return g.broadcast_to(joiner.join(tuple(parts)), (size,))
