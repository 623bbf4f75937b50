"""The flat vector that a run moves, and the model's density as a function of it.

It is a `Target`'s, with two additions. A discrete latent that is not summed out is the floor of a
real coordinate, so that every sampler without gradients can move it. And the sites of centred
hierarchies are held apart, so that their coordinates can be given a second meaning.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from logjoint.density.target import link
from logjoint.distributions import Flat
from logjoint.distributions.supports import Counts
from logjoint.graph import build as g
from logjoint.graph.compile import compile_function
from logjoint.graph.node import Array, Node
from logjoint.graph.tracing import as_node
from logjoint.inference.hierarchies import Group
from logjoint.inference.once import made_once
from logjoint.modeling.definitions import Resolver
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph, total
from logjoint.modeling.symbolic import ModelGraph
from logjoint.values import VarName

Resolve = Callable[[Sequence[Node]], list[Node]]


class RowFunction:
    """A function of each row of its first argument, whose bits do not depend on the other rows."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node]) -> None:
        self._compiled = compile_function(inputs, outputs)

    def __call__(self, rows: Array, *shared: Array) -> list[Array]:
        results = [np.empty((len(rows), *shape)) for shape in self._compiled.output_shapes]
        if len(rows):
            self._compiled.native.run([rows, *shared], results, len(rows), None)
        return results


class Space:
    """`sites` make the density. Of their discrete latents, those in `unsummed` are never summed."""

    def __init__(
        self,
        graph: ModelGraph,
        sites: list[SiteGraph],
        groups: Sequence[Group] = (),
        unsummed: Sequence[SiteGraph] = (),
    ) -> None:
        self.graph, self.sites, self.groups = graph, sites, groups
        self.discrete = list(unsummed)
        zero = g.constant(0.0)
        self._stand_ins = {s: _stand_in(s, zero) for group in groups for s in group.sites}
        while True:
            self._stand_ins |= {site: _stand_in(site, site.log_density) for site in self.discrete}
            self.target = link(graph, [self._stand_ins.get(site, site) for site in sites])
            left = dict(self.target.marginal.left) if self.target.marginal else {}
            if not left:
                break
            self.discrete += [site for site in sites if site in left]
        self.x = self.target.x
        self.dimension: int = self.target.order.dimension
        held = set(self.target.latents)
        self.latents = [
            site
            for site in sites
            if site.role is Role.LATENT and self._stand_ins.get(site, site) in held
        ]
        values = [group.values(self.linked(group)) for group in groups]
        self.resolve = self.resolver({k: v for each in values for k, v in each.items()})

    def coordinates(self, site: SiteGraph) -> Array:
        return self.target.order.coordinates(self._stand_ins.get(site, site))

    def coordinates_of(self, sites: Sequence[SiteGraph]) -> Array:
        return np.concatenate([np.empty(0, np.intp), *map(self.coordinates, sites)])

    def linked(self, group: Group) -> Node:
        return g.pick(self.x, self.coordinates_of(group.sites))

    def resolver(self, grouped: dict[Node, Node]) -> Resolve:
        """Turns nodes of the model into functions of `x`, given the groups' values."""
        definitions = dict(grouped)
        for site in self.discrete:
            definitions[site.value] = _whole_numbers(site, self._stand_ins[site].value)
        if not definitions:
            return self.target.resolve
        first = self.target.resolve
        second = Resolver(dict(zip(definitions, first(list(definitions.values())), strict=True)))
        return lambda nodes: second(first(nodes))

    @made_once
    def values(self) -> dict[VarName, Node]:
        nodes = self.resolve([site.value for site in self.latents])
        return {site.address: node for site, node in zip(self.latents, nodes, strict=True)}

    @made_once
    def log_jacobian(self) -> Node:
        return total([*self.resolve([self.target.log_jacobian]), *self._log_slopes()])

    @made_once
    def log_density(self) -> Node:
        apart = [site.log_density for group in self.groups for site in group.sites]
        return total([*self.resolve([self.target.log_density, *apart]), *self._log_slopes()])

    def _log_slopes(self) -> list[Node]:
        return [self.linked(group) for group in self.groups if group.is_logged]


def _stand_in(site: SiteGraph, log_density: Node) -> SiteGraph:
    """A site of unbounded reals at the same address. The true site's value is left undefined."""
    shape = site.shape
    if isinstance(site.distribution.support, Counts):
        shape = (*shape[:-1], shape[-1] - 1)
    return replace(
        site,
        distribution=Flat(),
        value=g.placeholder(shape),
        log_density=log_density,
        shape=shape,
        dtype=np.dtype(float),
        branches=(),
    )


def _whole_numbers(site: SiteGraph, reals: Node) -> Node:
    whole, support = g.apply("floor", reals), site.distribution.support
    if not isinstance(support, Counts):
        return whole
    # No single count can change if the total is to stay, so the last is whatever is left.
    rest = as_node(support.total) - g.reduce_sum(whole, -1)
    return g.concatenate([whole, g.reshape(rest, (*site.shape[:-1], 1))], -1)
