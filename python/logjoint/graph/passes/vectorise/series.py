"""Forward algorithms over several series each go to the routine for Markov chains.

That has to come before they are set side by side, and before their ends are packed together.
"""

from collections.abc import Sequence

from logjoint.graph.node import Node, resolved, topological
from logjoint.graph.passes.vectorise.chains import Chain
from logjoint.graph.passes.vectorise.forward import LOG_SUMS, MOST_SERIES, as_markov_chains
from logjoint.graph.passes.vectorise.reroll import reroll
from logjoint.graph.passes.vectorise.table import CycleError, Table


def series_as_markov_chains(
    roots: Sequence[Node], table: Table, chains: Sequence[Chain]
) -> list[Node] | None:
    """The roots with no chain left, if all of those are forward algorithms on logarithms."""
    if not 1 < len(chains) <= MOST_SERIES:
        return None
    replacements: dict[Node, Node] = {}
    for chain in chains:
        if all(table.nodes[x].op not in LOG_SUMS for x in chain.nodes.tolist()):
            return None
        # One chain has no neighbour, but this also takes its first steps into the scan.
        replacements |= reroll(table, [chain], side_by_side=True)
    try:
        Table(roots, replacements)
    except CycleError:
        return None
    rolled = resolved(roots, replacements)
    summed = as_markov_chains(topological(rolled))
    return resolved(rolled, summed) if len(summed) == len(chains) else None
