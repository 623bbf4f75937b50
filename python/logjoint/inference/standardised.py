"""Finds the hierarchies that are written in non-centred form, as `scale * z` with a standard `z`.

That form suits weak data. With strong data and few groups it is a funnel of its own.
"""

from collections.abc import Iterator

import numpy as np

from logjoint import distributions
from logjoint.density.target import has_traced_bounds
from logjoint.graph import build as g
from logjoint.graph.node import Node, dependents, topological
from logjoint.graph.tracing import Traced
from logjoint.inference.hierarchies import Group
from logjoint.inference.intercepts import parent_nodes
from logjoint.inference.space import Space
from logjoint.modeling.site_graph import SiteGraph
from logjoint.modeling.variables import by_name

_MOVES = frozenset({"view", "gather", "assemble", "broadcast"})


def find_standardised(space: Space) -> list[Group]:
    """A wrong guess at a scale only costs time, provided that it does not depend on any `z`."""
    variables = [
        variable
        for variable in by_name(filter(_is_standard, space.latents))
        if sum(site.value.size for site in variable) > 1
    ]
    if not variables or space.discrete:
        return []
    sites = {site.value: site for variable in variables for site in variable}
    order = topological(site.log_density for site in space.sites if site.value not in sites)
    varying = dependents(order, [site.value for site in space.latents])
    factors = dict(_factors(order, sites, varying))
    variables = [variable for variable in variables if all(s in factors for s in variable)]
    if not variables:
        return []
    unsettled = [site for group in space.groups for site in group.sites]
    unsettled += [site for variable in variables for site in variable]
    unsettled += [s for s in space.latents if s.branches or _has_moving_bounds(s)]
    unsettled += [site for site in space.graph.latents if site.is_discrete]
    tainted, parents = dependents(order, [site.value for site in unsettled]), parent_nodes(space)
    return [
        Group(variable, False, [factors[site] for site in variable])
        for variable in variables
        if not any(factors[site] in tainted or site.value in parents for site in variable)
    ]


def _is_standard(site: SiteGraph) -> bool:
    if type(site.distribution) is not distributions.Normal:
        return False
    loc, scale = (site.distribution.parameters[name] for name in ("loc", "scale"))
    return (
        not (isinstance(loc, Traced) or isinstance(scale, Traced))
        and bool(np.all(loc == 0) and np.all(scale == 1))
        and not site.branches
        and site.active is None
        and site.mask is None
        and site.loop is None
        and site.value.size > 0
    )


def _has_moving_bounds(site: SiteGraph) -> bool:
    return not site.is_discrete and has_traced_bounds(site.distribution.support.transform)


def _factors(
    order: list[Node], sites: dict[Node, SiteGraph], varying: set[Node]
) -> Iterator[tuple[SiteGraph, Node]]:
    """What multiplies each site's value. A scalar may also multiply elements picked from it."""
    seen: set[Node] = set()
    for node in order:
        if node.op != "mul":
            continue
        for value, factor in (node.args, node.args[::-1]):
            if factor not in varying:
                continue
            if value in sites and value.shape == node.shape:
                yield sites[value], factor
            elif factor.size == 1:
                stack = [value]
                while stack:
                    if (part := stack.pop()) in sites:
                        yield sites[part], g.reshape(factor, ())
                    elif part.op in _MOVES and part not in seen:
                        seen.add(part)
                        stack += part.args
