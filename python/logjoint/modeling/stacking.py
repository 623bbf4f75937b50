"""From the sites of one step of a loop to sites that stand for all its steps."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.graph.tracing import as_traced, is_traced, symbol
from logjoint.modeling.site_graph import Loop, SiteGraph, leading
from logjoint.values import VarName, indices


def nodes_of(site: SiteGraph) -> list[Node]:
    """The nodes of a step's site that `stacked` needs, in the order in which it reads them."""
    nodes = [site.value, site.log_density, *site.indices]
    if site.active is not None:
        nodes.append(g.broadcast_to(leading(site.active, len(site.loop_shape)), site.loop_shape))

    def note(value: Any, _: int) -> Any:
        if is_traced(value):
            nodes.append(as_traced(value).node)
        return value

    if site.distribution is not None:
        site.distribution.map_parameters(note)
    return nodes


def stacked(site: SiteGraph, loop: Loop, nodes: Iterator[Node]) -> SiteGraph:
    """The site for all steps, taking its nodes from the stacked `nodes_of(site)`."""
    whole = replace(site, shape=(loop.length, *site.shape), loop=loop, step=site, branches=())
    whole.loop_shape = (loop.length, *site.loop_shape)
    whole.dims = None if site.dims is None else (None, *site.dims)
    whole.value, whole.log_density = next(nodes), next(nodes)
    whole.indices = tuple(next(nodes) for _ in site.indices)
    whole.active = None if site.active is None else next(nodes)

    def widen(value: Any, event_ndim: int) -> Any:
        if not is_traced(value):
            return value
        rank = len(site.shape) - len(site.distribution.event_shape) + event_ndim
        return as_value(aligned(next(nodes), rank), as_traced(value).dtype)

    if site.distribution is not None:
        whole.distribution = site.distribution.map_parameters(widen)
    return whole


def aligned(rows: Node, rank: int) -> Node:
    """Stacked values, with axes of length one after the first so that each has this rank."""
    return g.reshape(rows, (rows.shape[0], *(1,) * (rank - rows.ndim + 1), *rows.shape[1:]))


def as_value(node: Node, dtype: np.dtype[Any]) -> Any:
    """A node as a distribution holds a parameter: as numbers if those are known."""
    traced = symbol(node, dtype)
    if not node.is_constant:
        return traced
    return traced.known() if node.shape else float(node.attr)


def final_address(site: SiteGraph) -> VarName:
    """The address of a site once its outermost loop is closed.

    Indices that came from data are written out, and one that only counts the steps is left off.
    """
    index = site.address.index
    if site.indices and all(node.is_constant for node in site.indices):
        steps = iter(np.indices(site.loop_shape))
        given = (np.broadcast_to(node.value, site.loop_shape).astype(int) for node in site.indices)
        entries = []
        for entry in index:
            if type(entry) is indices.RunTimeIndex:
                entry = indices.as_entry(next(given))
            elif type(entry) is range and (positions := next(steps, None)) is not None:
                entry = indices.as_entry(positions)
            entries.append(entry)
        site.indices = ()
        return site.address.with_index(tuple(entries))
    return site.address.whole if len(index) == len(site.loop_shape) else site.address


def spell_out_shared(sites: Sequence[SiteGraph]) -> None:
    """Put the steps back in the address of a loop's site that is not the whole of its variable."""
    counts = Counter(site.address.names for site in sites)
    for site in sites:
        if site.loop is not None and not site.address.index and counts[site.address.names] > 1:
            site.address = site.address.with_index(tuple(map(range, site.loop_shape)))
