"""A few sites that observe one group each become one, whose rows can then be merged and laid out.

`ragged` joins many groups, and keeps the total of each. Here only the log density reads them.
"""

from collections import defaultdict
from collections.abc import Iterator

from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.graph.passes.vectorise.joining import Joiner, form_of
from logjoint.graph.passes.vectorise.table import Table

_FEWEST_SITES, _MOST_SITES = 3, 32
_SHORT, _MOST_ROWS = 64, 1 << 18


def join_sites(table: Table) -> dict[Node, Node]:
    """Replacements for their sums: the first gets the total, and the others 0."""
    by_family = defaultdict(list)
    for node in _summands(table):
        if _observes(node.args[0]):
            by_family[node.args[0].attr].append(node)
    by_form = defaultdict(list)
    for node in (x for sums in by_family.values() if _gain_by_joining(sums) for x in sums):
        by_form[form_of(node.args[0])].append(node)
    replacements: dict[Node, Node] = {}
    for form, sums in by_form.items():
        if form and len(sums) < _MOST_SITES and _gain_by_joining(sums):
            vectors = tuple(x.args[0] for x in sums)
            joined = Joiner.end_to_end([x.size for x in vectors]).join(vectors)
            replacements |= dict.fromkeys(sums, g.constant(0.0)) | {sums[0]: g.reduce_sum(joined)}
    return replacements


def _summands(table: Table) -> Iterator[Node]:
    """The sums that the one root adds up, and that nothing else uses."""
    has_formulas = len(table.select(lambda x: x.op == "formula" and x.ndim == 1)) > 1
    is_total = len(table.roots) == 1 and not table.nodes[table.roots[0]].shape
    pending = list(table.roots) if has_formulas and is_total else []
    while pending:
        node = table.nodes[number := pending.pop()]
        if table.uses[number] > 1:
            continue
        is_sum = node.op in ("add", "sum") and not node.shape
        if is_sum and node.op == "sum" and node.args[0].op != "assemble":
            yield node
        elif is_sum or node.op == "assemble":
            pending += table.args[number][::-1]


def _observes(node: Node) -> bool:
    is_density = node.op == "formula" and node.ndim == 1
    return is_density and node.args[0].is_constant and node.args[0].shape == node.shape


def _gain_by_joining(sums: list[Node]) -> bool:
    """Sites of one length share a loop as they are."""
    lengths = [x.args[0].size for x in sums]
    is_enough = len(sums) >= _FEWEST_SITES or max(lengths) <= _SHORT
    return is_enough and len(set(lengths)) > 1 and sum(lengths) <= _MOST_ROWS
