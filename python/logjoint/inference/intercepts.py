"""Finds the group effects whose common level the data cannot tell from an intercept.

Where adding to every effect and taking as much from some other latents changes no observation, the
likelihood's slopes by the effects add up to a fixed combination of its slopes by those latents.
That holds at every point, however the model is spelt, so a few points reveal it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from logjoint import distributions
from logjoint.graph.derivative import gradients
from logjoint.graph.node import Array, Node, topological
from logjoint.graph.tracing import Traced
from logjoint.inference.funnels import MANY_GROUPS, Funnels
from logjoint.inference.hierarchies import SCALAR_FAMILIES
from logjoint.inference.space import RowFunction, Space
from logjoint.modeling.site_graph import SiteGraph, total
from logjoint.modeling.variables import by_name

_MOST_CANDIDATES = 64
_MOST_COLUMNS = 16
_SPARE_POINTS = 4
_WIDEST_PRIOR = 1e6


class Confounded(NamedTuple):
    """The likelihood is the same if the effects gain 1 and the intercepts lose `weights`."""

    effects: Array  # places among the hierarchical values
    intercepts: Array  # coordinates of the flat vector
    weights: Array
    variance: float  # of that gain, by the intercepts' priors


def find_confounded(
    space: Space, funnels: Funnels, gradient: Callable[[Array, Array], Array]
) -> list[Confounded]:
    """Nothing unless some grouping has few levels: with many, a fixed metric does as well."""
    parents = parent_nodes(space)
    sites = _candidates(space, parents)
    groupings = list(_groupings(space, parents))
    if not sites or all(len(ways[0][0]) >= MANY_GROUPS for ways in groupings):
        return []
    where = space.coordinates_of(sites)[:_MOST_CANDIDATES]
    scales = [np.broadcast_to(_prior_scale(site), site.shape).ravel() for site in sites]
    points = np.random.default_rng(0).uniform(-1, 1, (len(where) + _SPARE_POINTS, space.dimension))
    tuning = funnels.untuned()
    prior = total(space.resolve([site.log_density for site in sites]))
    with np.errstate(all="ignore"):
        slopes = gradient(points, np.concatenate([points[0], tuning]))
        pulls = funnels.pulls(points, tuning, slopes)
        (prior_slopes,) = RowFunction([space.x], gradients(prior, [space.x]))(points)
        others = (slopes - prior_slopes)[:, where]
    if not (np.isfinite(pulls).all() and np.isfinite(others).all()):
        return []

    def confounded(effects: Array) -> Iterator[Confounded]:
        weights = _combination(others, pulls[:, effects].sum(axis=1))
        if (used := np.flatnonzero(weights)).size:
            precision = ((weights / np.concatenate(scales)[: len(where)]) ** 2).sum()
            yield Confounded(effects, where[used], weights[used], float(1 / precision))

    found = []
    for ways in groupings:
        each = ([one for effects in way for one in confounded(effects)] for way in ways)
        found += next(filter(None, each), [])
    return found if any(len(one.effects) < MANY_GROUPS for one in found) else []


def _combination(columns: Array, wanted: Array) -> Array:
    """The weights of the columns that give `wanted` exactly, or else zeros."""
    # Each point counts alike, though an exponential may make its slopes far the largest.
    sizes = np.abs(wanted) + np.finfo(float).tiny
    sizes += np.median(sizes)
    columns, wanted = columns / sizes[:, None], wanted / sizes
    lengths = np.linalg.norm(columns, axis=0)
    lengths[~(lengths > 1e-9)] = np.inf
    shares = np.linalg.lstsq(columns / lengths, wanted, rcond=1e-10)[0]
    is_exact = np.abs(columns / lengths @ shares - wanted).max() < 1e-7
    return np.where(is_exact & (np.abs(shares) > 1e-6), shares / lengths, 0.0)


def parent_nodes(space: Space) -> set[Node]:
    """What decides the meaning of other coordinates, and so must keep that of its own."""
    roots = [node for group in space.groups for node in (group.loc(), group.scale())]
    for site in space.latents:
        if site.branches:
            roots.append(site.log_density)
        elif not site.is_discrete:
            transform = site.distribution.support.transform
            roots += [b.node for b in (transform.lower, transform.upper) if isinstance(b, Traced)]
    return set(topological(roots))


def _candidates(space: Space, parents: set[Node]) -> list[SiteGraph]:
    """Unbounded latents with a fixed prior, the smallest first."""
    sites = [
        site
        for site in space.latents
        if type(site.distribution) in (distributions.Flat, *SCALAR_FAMILIES)
        and site.distribution.support.transform.kind == "identity"
        and not any(isinstance(value, Traced) for value in site.distribution.parameters.values())
        and site.value not in parents
        and site.value.size
        and site.mask is None
    ]
    return sorted(sites, key=lambda site: site.value.size)[:_MOST_CANDIDATES]


def _prior_scale(site: SiteGraph) -> Array:
    return np.minimum(getattr(site.distribution, "scale", np.inf), _WIDEST_PRIOR)


def _groupings(space: Space, parents: set[Node]) -> Iterator[list[list[Array]]]:
    """For each variable, the ways to divide it into effects that may share a level."""
    start = 0
    for group in space.groups:
        places = {}
        for site in group.sites:
            places[site] = np.arange(start, start + site.value.size).reshape(site.shape)
            start += site.value.size
        for variable in [] if group.is_series else by_name(group.sites):
            if not any(site.value in parents for site in variable):
                whole = np.concatenate([places[site].ravel() for site in variable])
                shape = variable[0].shape
                width = shape[-1] if len(shape) > (len(variable) == 1) else 1
                has_columns = 1 < width <= _MOST_COLUMNS and len(whole) % width == 0
                yield [[*whole.reshape(-1, width).T], [whole]] if has_columns else [[whole]]
