"""Drawing data from a model: under its prior, or for each draw of a fit."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.collector import collector_paused
from logjoint.graph.node import Node, topological
from logjoint.inference.generated import assembly
from logjoint.inference.generated.fitted import FittedLatents, like
from logjoint.modeling.definitions import Place, check_can_draw, define_sites
from logjoint.modeling.models import Model
from logjoint.modeling.replicates import responses
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph
from logjoint.modeling.symbolic import ModelGraph, trace_model
from logjoint.output import VNChain
from logjoint.output.choosing import each_address
from logjoint.output.formats import as_vnchain
from logjoint.values import VarName


@collector_paused()
def predict(model: Model, fit: Any, *, new: Iterable[Any] = (), rng: Any = None) -> VNChain:
    """For each draw of the fit, the observed sites redrawn and the deterministics recomputed.

    The model may have other data than was fitted. A latent that the fit lacks, or whose shape or
    labels have changed, is an error unless `new` names it: then it is drawn from its prior.
    """
    graph = _trace_for_drawing(model)
    fit = as_vnchain(fit)
    named = [*each_address(new), *graph.freed, *_gaps(graph, fit)]
    fresh = assembly.choose(graph, [*named, *_generated(graph, fit)])
    return _simulate(graph, fit, FittedLatents(graph, fit, set(graph.latents), fresh), rng)


def _gaps(graph: ModelGraph, fit: VNChain) -> list[VarName]:
    """The variables whose latent cells are missing observations, drawn with the rest of them."""
    names = {site.address.names for site in graph.sites}
    if any(address.names not in names for address in fit.observed):
        return []  # What the absent data says about a latent cannot be seen in this graph.
    observed = [site.address for site in graph.sites if site.role is Role.OBSERVED]
    known = {address.names for address in (*observed, *graph.freed, *fit.variables)}
    found = responses(graph.sites, [*observed, *graph.freed, *fit.observed])
    return [address for address in found if address.names in known]


def _generated(graph: ModelGraph, fit: VNChain) -> list[VarName]:
    """The fit's generated quantities that a deterministic reads. Their inputs may have changed."""
    data = {address.names for address in fit.observed}
    if not fit.sampled or not data <= {site.address.names for site in graph.sites}:
        return []
    drawn = {a.names: a for a, each in fit.variables.items() if each.name not in fit.sampled}
    latents = {site.value: site for site in graph.latents}
    names = {site.address.names for site in latents.values()} & drawn.keys() - data
    if not names:
        return []

    def latents_behind(roots: list[Node]) -> set[tuple[str, ...]]:
        seen: set[Node] = set()
        while roots:
            nodes = set(topological(roots, seen.__contains__)) - seen
            roots = [latents[node].log_density for node in nodes & latents.keys()]
            seen |= nodes
        return {latents[node].address.names for node in seen & latents.keys()}

    others = [s.log_density for s in graph.sites if s.is_scored and s.address.names not in names]
    names &= latents_behind([s.value for s in graph.sites if s.role is Role.DETERMINISTIC])
    return [drawn[own] for own in sorted(names - latents_behind(others))]


@collector_paused()
def prior_predictive(model: Model, draws: int = 1000, rng: Any = None) -> VNChain:
    """One chain of independent draws of every site from the prior, the observed ones included."""
    graph = _trace_for_drawing(model)
    if not isinstance(draws, int | np.integer) or draws < 1:
        raise ValueError(f"draws must be a whole number of at least 1, got {draws!r}")
    for site in graph.sites:
        if site.role is Role.FACTOR and site.is_prior and site.failure is None:
            raise site.error(
                "a factor in the prior makes exact draws impossible. To sample the prior, run "
                "lj.mcmc on the model without its observations"
            )
    blank = VNChain([], {"draws": np.broadcast_to(False, (1, draws))})
    everything = assembly.choose(graph, [site.address.whole for site in graph.latents])
    return _simulate(graph, blank, FittedLatents(graph, blank, set(graph.latents), everything), rng)


def _trace_for_drawing(model: Model) -> ModelGraph:
    # A model that builds its observations into its code offers a version that does not.
    if isinstance(model, Model) and hasattr(model, "for_prediction"):
        model = model.for_prediction()
    return trace_model(model, free=lambda _: True)


def _simulate(graph: ModelGraph, fit: VNChain, latents: FittedLatents, rng: Any) -> VNChain:
    drawn = [s for s in graph.sites if s.role is Role.OBSERVED or s in latents.fresh]
    for site in drawn:
        check_can_draw(site)
    partly = {site for site, flags in latents.fresh.items() if not flags.all()}
    for site in partly:
        flags = latents.fresh[site]
        events = tuple(range(flags.ndim - len(site.distribution.event_shape), flags.ndim))
        if (flags.any(axis=events) != flags.all(axis=events)).any():
            raise site.error("its cells are drawn together, so new= cannot name only some of them")
    stream = g.stream()

    def rule(site: SiteGraph, here: SiteGraph, place: Place) -> Node:
        draw: Node = here.distribution.draw_node(place.token(stream), here.shape)
        if site not in partly:
            return draw
        flags = place.of_site(site, g.constant(latents.fresh[site]))
        return g.apply("where", flags, draw, place.of_site(site, latents.values[site]))

    definitions = {site.value: node for site, node in latents.values.items()}
    definitions |= define_sites(drawn, rule)
    variables = assembly.whole_variables(
        graph, lambda s: s.role in (Role.OBSERVED, Role.DETERMINISTIC) or s in latents.fresh
    )
    if not variables:
        raise ValueError(f"{graph.model.name} has no observed or deterministic site to predict")
    return like(fit, latents.compute(variables, definitions, np.random.default_rng(rng)), graph)
