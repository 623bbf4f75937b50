"""Finds the latents of centred hierarchies and series, in groups that can be rescaled at once."""

from collections.abc import Iterable
from math import inf
from typing import Any, NamedTuple

import numpy as np

from logjoint import distributions
from logjoint.density.target import has_traced_bounds
from logjoint.graph import build as g
from logjoint.graph.node import Node, topological
from logjoint.graph.tracing import Traced, as_node, symbol
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph
from logjoint.modeling.variables import by_name

SCALAR_FAMILIES = (
    distributions.Normal,
    distributions.LogNormal,
    distributions.StudentT,
    distributions.Cauchy,
    distributions.Laplace,
    distributions.Logistic,
)
_FAMILIES = (*SCALAR_FAMILIES, distributions.MultivariateNormal, distributions.MultivariateStudentT)
# Deeper than this is a time series, not a hierarchy.
_MOST_LEVELS = 5
# Of a series with a site for each step. Its steps compile one by one; those of a `scan` do not.
_LONGEST_UNROLLED = 1000
# Smaller sites, such as those of a Python loop, are joined into one vector.
_OWN_VECTOR = 4


class Mixing(NamedTuple):
    """Effects along one axis of a matrix, each with a weighted sum of others as its location."""

    shape: tuple[int, ...]
    axis: int
    weights: dict[int, dict[int, Node]]  # of the others, which come earlier in it

    def locations(self, values: Node) -> Node:
        effects = self._apart(values)
        return self._together({k: self._location(k, effects) for k in self.weights})

    def solved(self, offsets: Node, slopes: Node) -> Node:
        """The values that are `offsets - slopes * locations(values)`."""
        effects, own = self._apart(offsets), self._apart(slopes)
        for k, others in self.weights.items():
            if others:
                effects[k] -= own[k] * self._location(k, effects)
        return self._together(effects)

    def _location(self, k: int, effects: dict[int, Node]) -> Node:
        terms = [weight * effects[j] for j, weight in self.weights[k].items()]
        return sum(terms[1:], terms[0]) if terms else g.zeros(effects[k].shape)

    def _apart(self, values: Node) -> dict[int, Node]:
        places = np.moveaxis(np.arange(values.size).reshape(self.shape), self.axis, 0)
        return {k: g.pick(values, places[k]) for k in self.weights}

    def _together(self, effects: dict[int, Node]) -> Node:
        return g.reshape(g.stack([effects[k] for k in sorted(effects)], self.axis), (-1,))


class Group(NamedTuple):
    """Sites of one family. Only in a series do they depend on each other, through `loc`.

    Its nodes are those of the model's graph.
    """

    sites: list[SiteGraph]
    is_series: bool
    # If the sites are standard and the model scales them itself, what it multiplies each by.
    factors: list[Node] | None = None
    # And whether it makes no other use of them.
    is_only_scaled: bool = False
    mixing: Mixing | None = None

    @property
    def size(self) -> int:
        return sum(site.value.size for site in self.sites)

    @property
    def is_logged(self) -> bool:
        """Whether the location and scale are those of the values' logarithms."""
        return type(self.sites[0].distribution) is distributions.LogNormal

    def joined(self, nodes: Iterable[Node]) -> Node:
        """One node for each site as a vector, or as a scalar if they are all that."""
        nodes = list(nodes)
        if nodes[0].size == 1 and all(node is nodes[0] for node in nodes):
            return g.reshape(nodes[0], ())
        pairs = zip(nodes, self.sites, strict=True)
        spread = [g.broadcast_to(node, site.shape) for node, site in pairs]
        if not any(node.shape for node in spread):
            return g.stack(spread)
        return g.concatenate([g.reshape(node, (node.size,)) for node in spread])

    def split(self, vector: Node) -> dict[SiteGraph, Node]:
        start, found = 0, {}
        for site in self.sites:
            found[site] = g.reshape(g.rows(vector, start, start + site.value.size), site.shape)
            start += site.value.size
        return found

    def values(self, linked: Node) -> dict[Node, Node]:
        """Each site's value, given the group's linked values as a vector."""
        parts = self.split(g.apply("exp", linked) if self.is_logged else linked)
        return {site.value: part for site, part in parts.items()}

    def loc(self) -> Node:
        if self.mixing:
            return self.mixing.locations(self.sites[0].value)
        return self.joined(as_node(site.distribution.loc) for site in self.sites)

    def scale(self) -> Node:
        return self.joined(self.factors or (_scale(site.distribution) for site in self.sites))

    def standard_log_density(self, standard: Node, scale: Node) -> Node:
        """The terms of the log density of (linked value - loc) / scale."""
        site = self.sites[0]
        family = site.distribution
        if family.event_shape:
            offsets = symbol(g.reshape(standard * scale, site.shape))
            centred = type(family)(**family.parameters | {"loc": np.zeros(family.event_shape)})
            volume = g.broadcast_to(g.apply("log", scale), standard.shape)
            return g.reduce_sum(as_node(centred.logpdf(offsets))) + g.reduce_sum(volume)
        if type(family) is distributions.StudentT:
            df = self.joined(as_node(each.distribution.df) for each in self.sites)
            return as_node(distributions.StudentT(symbol(df)).logpdf(symbol(standard)))
        unit = distributions.Normal if self.is_logged else type(family)
        return as_node(unit(0.0, 1.0).logpdf(symbol(standard)))


def find_groups(sites: list[SiteGraph]) -> list[Group]:
    """The latents whose scale depends on continuous latents."""
    latents = [site for site in sites if site.role is Role.LATENT]
    candidates = [
        site
        for site in latents
        if type(site.distribution) in _FAMILIES
        and _has_latent_scale(site.distribution)
        and site.value.size
        and not site.branches
        and site.active is None
    ]
    if not candidates:
        return []
    levels = _Levels(latents, set(candidates))
    groups: dict[Any, Group] = {}
    for variable in by_name(candidates):
        span = {levels.of([site.value]) for site in variable}
        is_series = len(span) > 1 or max(span) > _MOST_LEVELS
        if is_series and not _can_follow(variable, levels):
            continue
        for site in variable:
            alone = site.value.size >= _OWN_VECTOR or site.distribution.event_shape
            name = site.address.names if site.address.index else None
            key = site if alone else (0 if is_series else max(span), type(site.distribution), name)
            groups.setdefault(key, Group([], is_series)).sites.append(site)
    return list(groups.values())


def _can_follow(variable: list[SiteGraph], levels: "_Levels") -> bool:
    """Whether a series needs only its locations step by step, and is short enough to unroll."""
    return len(variable) <= _LONGEST_UNROLLED and all(
        not site.distribution.event_shape
        and (site.loop is None or site.mask is None)
        and levels.of([site.value]) < inf
        and levels.of([site.distribution.scale]) == 0
        for site in variable
    )


def _has_latent_scale(family: Any) -> bool:
    return any(
        isinstance(value, Traced) and not value.node.is_constant
        for name, value in family.parameters.items()
        if name not in ("loc", "df")
    )


def _scale(family: Any) -> Node:
    if not family.event_shape:
        return as_node(family.scale)
    parameters = family.parameters
    if "scale_tril" in parameters:
        return as_node(np.sqrt((family.scale_tril**2).sum(axis=-1)))
    matrix = parameters["cov" if "cov" in parameters else "precision"]
    root = np.sqrt(np.diagonal(matrix, axis1=-2, axis2=-1))
    return as_node(root if "cov" in parameters else 1 / root)


class _Levels:
    """How many candidates lie on the longest path to a node, itself included.

    It is infinite after a discrete latent, and beyond any hierarchy's after a step of a `scan`.
    """

    def __init__(self, latents: list[SiteGraph], candidates: set[SiteGraph]) -> None:
        self._levels: dict[Node, float] = {}
        for site in latents:
            if site.is_discrete or site.branches:
                self._levels[site.value] = inf
            elif site.loop is not None:
                is_bounded = has_traced_bounds(site.distribution.support.transform)
                self._levels[site.value] = inf if is_bounded else _MOST_LEVELS
        for site in latents:
            if self._levels.get(site.value) == inf:
                continue
            if site in candidates:
                self._levels[site.value] = 1 + self.of(site.distribution.parameters.values())
            else:
                transform = site.distribution.support.transform
                self._levels[site.value] = self.of([transform.lower, transform.upper])

    def of(self, values: Iterable[Any]) -> float:
        levels = self._levels
        nodes = (value.node if isinstance(value, Traced) else value for value in values)
        roots = [node for node in nodes if isinstance(node, Node)]
        for node in topological(roots, levels.__contains__) if roots else ():
            if node not in levels:
                unknown = inf if node.op == "placeholder" else 0
                levels[node] = max([levels[arg] for arg in node.args], default=unknown)
        return max([levels[root] for root in roots], default=0)
