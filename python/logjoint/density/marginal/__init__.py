"""Sums finite discrete latents out of a density, and draws them from their posterior afterwards.

1. `latents` numbers their elements, and `terms` splits the density into the terms of a sum.
2. `dependence` finds the latent elements that each element of each term reads, and
   `roles` sets apart the elements that read known values instead.
3. `factors` evaluates each term for every combination of what it reads, into `tables`.
4. `elimination` sums out many elements at a time, and hands the Markov `chains` that `paths`
   finds to their routine.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from logjoint.density.marginal.dependence import Dependence
from logjoint.density.marginal.elimination import Step, eliminate
from logjoint.density.marginal.factors import factors_of
from logjoint.density.marginal.latents import CoupledError, Latents, sites_to_leave
from logjoint.density.marginal.roles import split_by_role
from logjoint.density.marginal.tables import Table
from logjoint.density.marginal.terms import additive_terms
from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.graph.passes.vectorise import vectorise
from logjoint.modeling.site_graph import SiteGraph, total
from logjoint.values import VarName

__all__ = ["Marginal", "sum_out"]


@dataclass(eq=False, repr=False)
class Marginal:
    """A scalar log density in which the `summed` sites no longer appear. Those `left` still do."""

    log_density: Node
    summed: list[SiteGraph]
    left: dict[SiteGraph, str]  # each with the reason
    _latents: Latents | None = None
    _steps: list[Step] = field(default_factory=list)

    def posterior_draws(self, stream: Node | None = None) -> dict[VarName, Node]:
        """A joint draw of the summed sites, given everything that the density still depends on."""
        if self._latents is None:
            return {}
        stream, size = stream or g.stream(), self._latents.flat.size
        digits = g.constant(np.zeros(size))
        for step in reversed(self._steps):
            drawn = Table([g.reshape(step.draw(stream, digits), (-1,))], step.variables.size)
            digits = digits + drawn.added_into(step.variables.ravel(), size).entries[0]
        values = self._latents.split(digits + self._latents.lowest)
        return {site.address: values[site.value] for site in self.summed}


def sum_out(
    terms: Sequence[Node], sites: Sequence[SiteGraph], bounds: Sequence[Node] = ()
) -> Marginal:
    """The sum of the terms, with as many of these discrete sites summed out as can be.

    `bounds` are those of other latents' supports. A site that they depend on has to stay.
    """
    log_joint, left = total(terms), sites_to_leave(sites, bounds)
    while summed := [site for site in sites if site not in left]:
        latents = Latents(summed)
        try:
            log_density, steps = _sum_out(log_joint, latents)
        except CoupledError as error:
            left |= dict.fromkeys(latents.sites_of(error.elements), error.reason)
        else:
            return Marginal(log_density, summed, left, latents, steps)
    return Marginal(log_joint, [], left)


def _sum_out(log_joint: Node, latents: Latents) -> tuple[Node, list[Step]]:
    (log_joint,) = vectorise(g.substitute([log_joint], latents.split(latents.flat)))
    free, terms = additive_terms(log_joint, latents.flat)
    dependence = Dependence(terms, latents)
    parts = [part for term in terms for part in split_by_role(term, dependence)]
    if parts != terms:
        dependence = Dependence(parts, latents)
        free += [part for part in parts if not dependence.varies(part)]
        terms = [part for part in parts if dependence.varies(part)]
    factors = [factor for term in terms for factor in factors_of(term, dependence)]
    sums, steps = eliminate(factors, latents.counts)
    return total([*free, *sums]), steps
