"""Joins the vectors of a loop over groups end to end, whatever their lengths.

Where each turn of a loop sums or appends an expression over one group's rows, the groups become one
long expression, in which a group's own scalars are gathered by row.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Node, is_elementwise
from logjoint.graph.ops.movement import strided
from logjoint.graph.ops.reduction import Shift
from logjoint.graph.passes.running import running_totals, totals_of_nested
from logjoint.graph.passes.vectorise.joining import Joiner, Parts, form_of
from logjoint.graph.passes.vectorise.table import FEWEST_ROWS, LARGEST_ROW, Table, is_wide
from logjoint.graph.strides import Placement, placement

_MOST_WIDTHS = 4
_MANY_GROUPS = 32  # This many loops take long to compile, however well they run.
_SHORT = 256  # A loop over fewer rows spends much of its time on starting and ending.


def join_groups(table: Table) -> dict[Node, Node]:
    """Replacements for the sums and concatenations of like vector expressions."""
    nodes, alike = table.nodes, defaultdict(list)
    # Sums of one depth cannot depend on each other.
    for number in table.select(lambda x: x.op in _TOTALS and not x.shape).tolist():
        if nodes[number].args[0].ndim == 1:
            alike[nodes[number].op, table.depth[number]].append(nodes[number])
    stacks = (nodes[k] for k in table.select(lambda x: x.op == "assemble").tolist())
    replacements = {x: joined for x in stacks if (joined := _in_one_piece(x))}
    for (op, _), level in alike.items():
        if not _worth_joining([node.args[0] for node in level]):
            continue
        by_form = defaultdict(list)
        for node in level:
            by_form[form_of(node.args[0])].append(node)
        by_form.pop(None, None)
        for group in by_form.values():
            vectors = tuple(node.args[0] for node in group)
            if _worth_joining(vectors) and (totals := _TOTALS[op](vectors)):
                for k, node in enumerate(group):
                    replacements[node] = strided(totals, Placement(k, ()), ())
    return replacements


def _totals(vectors: Parts) -> Node:
    if longest := _longest_prefix(vectors):
        return running_totals(longest, np.array([x.size for x in vectors]))
    joiner = Joiner.end_to_end([x.size for x in vectors])
    joined = joiner.join(vectors)
    nested = totals_of_nested(joined, joiner.groups)
    return nested or g.scatter(joined, joiner.groups, len(vectors))


def _log_totals(vectors: Parts) -> Node | None:
    """Only for nested sets, such as those at risk, whose lengths all differ."""
    lengths = np.array([x.size for x in vectors])
    if len(set(lengths.tolist())) < _MANY_GROUPS:
        return None
    joiner = Joiner.end_to_end(lengths.tolist())
    joined = joiner.join(vectors)
    shift = Shift(g.reduce_max(vectors[lengths.argmax()]))
    if not (sums := totals_of_nested(shift.exp(joined), joiner.groups)):
        return None
    places = np.arange(lengths.max())
    rows = (np.cumsum(lengths) - lengths)[:, None] + np.minimum(places, lengths[:, None] - 1)
    padded = g.where(places < lengths[:, None], g.gather(joined, rows), -np.inf)
    return g.optimistic(shift.log(sums), g.logsumexp(padded, 1))


_TOTALS: dict[str, Callable[[Parts], Node | None]] = {"sum": _totals, "logsumexp": _log_totals}


def _longest_prefix(vectors: Parts) -> Node | None:
    """For slices that share a start or an end: the longest, from that end."""
    longest = max(vectors, key=lambda x: x.size)
    if any(x.op != "view" or x.args != longest.args for x in vectors):
        return None
    if len({x.attr for x in vectors}) == 1:
        return longest
    ends = {(x.attr.offset + x.size * x.attr.strides[0], x.attr.strides) for x in vectors}
    return g.flip(longest) if len(ends) == 1 else None


def _in_one_piece(node: Node) -> Node | None:
    """Like vector expressions that lie end to end, as one."""
    parts = node.args
    if node.ndim > 1 or any(x.ndim != 1 for x in parts) or not _worth_joining(parts):
        return None
    lengths = [x.size for x in parts]
    starts = np.cumsum([0, *lengths]).tolist()
    places = [placement(start, (1,), x.shape) for x, start in zip(parts, starts, strict=False)]
    forms = {form_of(x) for x in parts}
    if list(node.attr) != places or starts[-1] != node.size or len(forms) > 1 or None in forms:
        return None
    return Joiner.end_to_end(lengths).join(parts) if is_elementwise(parts[0]) else None


def _worth_joining(vectors: Sequence[Node]) -> bool:
    by_size = Counter(node.size for node in vectors)
    longest = max(by_size)
    are_wide = all(is_wide(count, size) for size, count in by_size.items())
    # Dot products of a few widths, as in `X[i] @ b + Z[i] @ u`, are not groups of rows.
    most_sizes = _MOST_WIDTHS if vectors[0].op == "mul" else 1
    if are_wide and longest <= LARGEST_ROW and len(by_size) <= most_sizes:
        return False
    return len(vectors) >= (FEWEST_ROWS if longest <= _SHORT else _MANY_GROUPS)
