"""Turns the many small nodes that a Python loop leaves into a few array nodes.

It goes by dataflow, so the order of statements and the shape of the loops do not matter.

1. `table` numbers the nodes and sorts them into families that compute alike.
2. `chains` finds what truly recurs, and `reroll` makes it a scan. `sites`, `ragged` and `masks`
   join the vectors of a loop over groups.
3. `plan` works down from the roots, and packs the terms of a sum, the items of a stack and then
   their arguments, position by position. `sums` lays out the terms.
4. `emit` builds one array node for each pack, with the rows along its last axis.

Around that, `scans` treats the loops inside a step and the scans inside a loop, and `products`,
`probabilities`, `series` and `forward` hand a forward algorithm to the routine for Markov chains.
"""

from collections.abc import Sequence
from contextlib import suppress

from logjoint.graph.collector import collector_paused
from logjoint.graph.node import Node, resolved, substitute
from logjoint.graph.ops.deferred import spelt_out
from logjoint.graph.passes.vectorise.chains import Chain, find_chains
from logjoint.graph.passes.vectorise.emit import emit
from logjoint.graph.passes.vectorise.masks import join_masked
from logjoint.graph.passes.vectorise.plan import plan
from logjoint.graph.passes.vectorise.probabilities import loops_as_markov_chains
from logjoint.graph.passes.vectorise.products import vectors_first
from logjoint.graph.passes.vectorise.ragged import join_groups
from logjoint.graph.passes.vectorise.reroll import reroll
from logjoint.graph.passes.vectorise.scans import (
    side_by_side,
    with_steps_packed,
    with_tiny_steps_recast,
)
from logjoint.graph.passes.vectorise.series import series_as_markov_chains
from logjoint.graph.passes.vectorise.sites import join_sites
from logjoint.graph.passes.vectorise.table import CycleError, Table, has_repeats

__all__ = ["vectorise"]


@collector_paused()
def vectorise(roots: Sequence[Node]) -> list[Node]:
    """Nodes with the same values as the roots, up to the order in which sums are taken."""
    table = Table(roots, {})
    if len(table.select(lambda node: node.op == "scan")):
        roots = side_by_side(with_steps_packed(roots, _packed))
        table = Table(roots, {})
    if joined := join_sites(table):
        roots = resolved(roots, joined)
        table = Table(roots, {})
    roots = _packed(roots, table) if has_repeats(table.nodes) else roots
    return with_tiny_steps_recast(spelt_out(roots))


def _packed(roots: Sequence[Node], table: Table | None = None) -> list[Node]:
    table = table or Table(roots, {})
    chains = find_chains(table)
    if reordered := vectors_first(table, chains):
        return _packed(substitute(roots, reordered))
    if summed := series_as_markov_chains(roots, table, chains):
        return _packed(summed)
    if forward := loops_as_markov_chains(roots, table, chains, vectorise):
        return forward
    table, replacements = _rerolled(roots, table, chains)
    if joined := join_groups(table) | join_masked(table):
        table = Table(roots, replacements | joined)
    packs = plan(table)
    if replacements or joined or any(pack.is_wide for pack in packs):
        return emit(table, packs)
    return list(roots)


def _rerolled(
    roots: Sequence[Node], table: Table, chains: list[Chain]
) -> tuple[Table, dict[Node, Node]]:
    """Chains that feed each other cannot share a scan, and may not run as wholes at all."""
    for together in (True, False):
        replacements = reroll(table, chains, together)
        if not replacements:
            break
        with suppress(CycleError):
            return Table(roots, replacements), replacements
    return table, {}
