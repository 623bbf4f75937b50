"""The log likelihood of each observation, for each draw of a fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.collector import collector_paused
from logjoint.graph.node import topological
from logjoint.inference.generated import assembly
from logjoint.inference.generated.fitted import FittedLatents, like
from logjoint.modeling.models import Model
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph
from logjoint.modeling.symbolic import trace_model
from logjoint.modeling.variables import by_name
from logjoint.output import VNChain
from logjoint.output.formats import as_vnchain
from logjoint.values import indices


@collector_paused()
def pointwise_log_likelihood(model: Model, fit: Any) -> VNChain:
    """By the address of each observed site and likelihood factor, in the data's own order.

    A vector that is observed whole has one term. A missing observation's place is a hole.
    """
    graph = trace_model(model)
    fit = as_vnchain(fit)
    scored = {site for site in graph.sites if site.is_scored and not site.is_prior}
    if not scored:
        raise ValueError(f"{model.name} has no observed site, so it has no likelihood")
    names = {site.address.names for site in scored}
    terms, holes = [], []
    for group in by_name(site for site in graph.sites if site.address.names in names):
        observed = [site for site in group if site in scored]
        others = [site for site in group if site.role is Role.LATENT]
        # Missing cells of a partly observed vector are within its one term.
        others = [site for site in others if _event_ndim(site) == _event_ndim(observed[0])]
        pieces = _by_term([*observed, *others])
        before = dict(zip(group[1:], group, strict=False))
        for site, piece in zip(observed, pieces, strict=False):
            missing = _wholly_missing(site, before.get(site))
            terms.append(piece if missing is None else _only(piece, ~missing))
            holes += [] if missing is None else [_only(piece, missing)]
        holes += pieces[len(observed) :]
    used = set(topological(site.value for site in terms))
    latents = FittedLatents(graph, fit, {s for s in graph.latents if s.value in used}, None)
    definitions = {site.value: node for site, node in latents.values.items()}
    return like(fit, latents.compute(assembly.with_holes(terms, holes), definitions), graph)


def _event_ndim(site: SiteGraph) -> int:
    return len(site.shape) - site.log_density.ndim


def _wholly_missing(site: SiteGraph, part: SiteGraph | None) -> Any:
    """Which vectors of a partly observed site have no data, if any, given the site before it."""
    if part is None or part.role is not Role.LATENT or part.mask is None or site.mask is not None:
        return None
    if part.mask.shape != site.shape or not 0 < site.log_density.ndim < len(site.shape):
        return None
    missing = part.mask.reshape(*site.log_density.shape, -1).all(axis=-1)
    return missing if missing.any() and not missing.all() and not _event_ndim(part) else None


def _only(piece: SiteGraph, chosen: Any) -> SiteGraph:
    index = indices.restricted(indices.spanning(piece.address.index, piece.shape), chosen)
    value = g.pick(piece.value, np.flatnonzero(chosen))
    return replace(piece, address=piece.address.with_index(index), value=value, shape=value.shape)


def _by_term(sites: list[SiteGraph]) -> list[SiteGraph]:
    """One variable's sites with their log densities as values, less the axes within an event."""
    firsts, droppable = [], []
    for site in sites:
        index, within = site.address.index, set[int]()
        if (inside := len(site.address.shape) - site.log_density.ndim) > 0:
            grids = indices.mesh(index)
            first: tuple[Any, ...] = (..., *[0] * inside)
            starts = [grid[first] for grid in grids]
            for axis, (grid, start) in enumerate(zip(grids, starts, strict=True)):
                if not start.any() and (grid.any() or type(index[axis]) is range):
                    within.add(axis)
            index = tuple(indices.as_entry(start[()]) for start in starts)
        firsts.append(index)
        droppable.append(within)
    dropped = set.intersection(*droppable)
    return [
        replace(
            site,
            address=site.address.with_index(
                tuple(entry for axis, entry in enumerate(index) if axis not in dropped)
            ),
            value=site.log_density,
            shape=site.log_density.shape,
            dims=site.dims and site.dims[: len(site.dims) - _event_ndim(site)],
            dtype=np.dtype(float),
        )
        for site, index in zip(sites, firsts, strict=True)
    ]
