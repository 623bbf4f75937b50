"""Finds the hierarchies that are written in non-centred form, as `scale * z` with a standard `z`.

That form suits weak data. The more the data say, the more it ties the scale to the effects.
"""

from collections.abc import Iterator

import numpy as np

from logjoint import distributions
from logjoint.density.target import has_traced_bounds
from logjoint.graph import build as g
from logjoint.graph.node import Node, dependents, topological
from logjoint.graph.tracing import Traced
from logjoint.inference.correlated import as_correlated, factor_key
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
    unsettled = [site for group in space.groups for site in group.sites]
    unsettled += [s for s in space.latents if s.branches or _has_moving_bounds(s)]
    unsettled += [site for site in space.graph.latents if site.is_discrete]
    matrices = [v[0] for v in variables if len(v) == 1 and len(v[0].shape) == 2]
    variables = [variable for variable in variables if all(s in factors for s in variable)]
    if not (variables or matrices):
        return []
    unsettled += [site for variable in variables for site in variable]
    tainted, parents = dependents(order, [site.value for site in unsettled]), parent_nodes(space)
    scaled = _only_scaled(order, varying)
    groups = [
        Group(each, False, [factors[s] for s in each], all(s.value in scaled for s in each))
        for each in variables
        if not any(factors[site] in tainted or site.value in parents for site in each)
    ]
    settled = {group.sites[0] for group in groups if group.is_only_scaled}
    matrices = [site for site in matrices if site not in settled and site.value not in parents]
    if matrices:
        tainted |= dependents(order, [site.value for site in matrices])
    found = (as_correlated(space, site, order, varying, tainted) for site in matrices)
    return [*groups, *filter(None, found)]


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


def _only_scaled(order: list[Node], varying: set[Node]) -> set[Node]:
    """The nodes that are used, in whole or in part, only in products with one factor.

    That must be the whole of their scale, with no latent scalar to multiply the products again.
    """
    uses: dict[Node, object] = {}
    scaled_later: set[Node] = set()
    for node in reversed(order):
        for position, arg in enumerate(node.args):
            use = uses.get(node) if node.op in _MOVES else None
            if node.op == "mul":
                factor = node.args[1 - position]
                use = None if node in scaled_later else factor_key(factor)
                if factor.size == 1 and factor in varying:
                    scaled_later.add(arg)
            elif node in scaled_later and (node.op in _MOVES or node.op in ("add", "sub")):
                scaled_later.add(arg)
            uses[arg] = use if uses.get(arg, use) == use else None
    return {node for node, use in uses.items() if use is not None}
