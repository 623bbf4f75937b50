"""From a model's graph to a log density of one flat vector."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from logjoint.density.flat_order import FlatOrder, unit_shape
from logjoint.density.marginal import sum_out
from logjoint.distributions.membership import ensured_by
from logjoint.distributions.transforms import Transform
from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.collector import collector_paused
from logjoint.graph.node import Node
from logjoint.graph.ops.movement import unstack
from logjoint.graph.tracing import Traced
from logjoint.modeling.definitions import Place, Resolver, define_sites
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph, total
from logjoint.modeling.symbolic import ModelGraph
from logjoint.modeling.variables import by_name
from logjoint.values import TransformedValue, ValueTree, VarName
from logjoint.values.tree import in_tree_order
from logjoint.values.varname import suggestion

_IDENTITY = Transform("identity")


@dataclass(eq=False, repr=False)
class Target:
    """A log density as a graph of the flat vector `x`.

    A latent that is in neither `latents` nor `summed` is still a placeholder in it.
    """

    graph: ModelGraph
    x: Node
    order: FlatOrder
    log_density: Node
    log_jacobian: Node
    # Turns any nodes of the model's graph into functions of `x`.
    resolve: Resolver
    # Over the discrete latents, in terms of the model's own placeholders; None if there are none.
    marginal: Any = None

    @property
    def latents(self) -> list[SiteGraph]:
        """The continuous latents, in the order of the flat vector."""
        return self.order.sites

    @property
    def layout(self) -> Any:
        """The core's table of those sites' sizes and transforms. `order` has their positions."""
        return self.order.layout

    @cached_property
    def values(self) -> dict[VarName, Node]:
        """Each continuous latent in the model's own space, as a function of `x`."""
        nodes = self.resolve([site.value for site in self.latents])
        return {site.address: node for site, node in zip(self.latents, nodes, strict=True)}


@collector_paused()
def link(
    graph: ModelGraph,
    sites: Iterable[SiteGraph] | None = None,
    jacobian: bool = True,
    values: ValueTree | None = None,
) -> Target:
    """The density that these sites make, or all of them. Vector `values` say which are linked."""
    chosen = graph.sites if sites is None else list(sites)
    latents = [site for site in chosen if site.role is Role.LATENT]
    for site in latents:
        if site.active is not None:
            raise site.error(
                "it is sampled on some branches only, so the model has no fixed dimension. Sample "
                "it before the `if`, or use traces"
            )
    continuous = [site for site in latents if not site.is_discrete]
    variables = by_name(continuous)
    transforms = {site: _transform(site, values) for site in continuous}
    if values is not None:
        variables = _in_order_of(values, variables, graph)
    order = FlatOrder(variables, transforms, graph.model.spelling)
    if values is not None:
        _check_length(values, order)
    x = g.placeholder((order.dimension,), "x")
    definitions, jacobians = _constrain(x, order)
    terms = [site.log_density for site in chosen if site.is_scored]
    marginal = None
    if discrete := [site for site in latents if site.is_discrete]:
        ends = (bound for each in transforms.values() for bound in (each.lower, each.upper))
        marginal = sum_out(terms, discrete, [end.node for end in ends if isinstance(end, Traced)])
        terms = [marginal.log_density]
    resolve = Resolver(definitions)
    log_joint, log_jacobian = total(resolve(terms)), total(resolve(jacobians))
    log_density = log_joint + log_jacobian if jacobian and jacobians else log_joint
    return Target(graph, x, order, log_density, log_jacobian, resolve, marginal)


def _transform(site: SiteGraph, values: ValueTree | None) -> Transform:
    if values is not None:
        units = [site.address.at(position) for position in np.ndindex(unit_shape(site))]
        found: list[Any] = [values.get(address) for address in units]
        if site.mask is not None and (depth := len(site.loop_shape)):
            # A step whose cells are all latent has one vector value for them.
            steps = (address.with_index(address.index[:depth]) for address in units)
            pairs = zip(found, steps, strict=True)
            found = [values.get(step) if vector is None else vector for vector, step in pairs]
        for address, vector in zip(units, found, strict=True):
            if not isinstance(vector, TransformedValue):
                raise ModelError(
                    f"values has no vector value for '{address}'. Make them with lj.evaluate and "
                    "a VectorValueAccumulator",
                    site.line,
                )
        if len({vector.transform for vector in found}) > 1:
            raise site.error("some of its vector values are linked and some are not")
        if found and not found[0].is_linked:
            return _IDENTITY
    return site.distribution.support.transform


def _in_order_of(
    values: ValueTree, variables: list[list[SiteGraph]], graph: ModelGraph
) -> list[list[SiteGraph]]:
    groups = {group[0].address.names: group for group in variables}
    known = {site.address.names: site.address for site in graph.latents}
    given = {name.names: name for name, _ in values.variables()}
    for names, name in given.items():
        if names not in known:
            raise ModelError(
                f"values has '{name}', which is not a latent{suggestion(name, known.values())}"
            )
    return [groups[names] for names in in_tree_order([*given, *groups]) if names in groups]


def _check_length(values: ValueTree, order: FlatOrder) -> None:
    continuous = {site.address.names for site in order.sites}
    for name, vector in values.items():
        if name.names in continuous:
            where = order.get(name)
            if where is None:
                raise ModelError(f"values has '{name}', which is not a latent of this model")
            if vector.value.size != where.stop - where.start:
                raise ModelError(
                    f"the vector value of '{name}' has length {vector.value.size}, "
                    f"expected {where.stop - where.start}"
                )


def has_traced_bounds(transform: Transform) -> bool:
    """Whether the support depends on other latents."""
    return isinstance(transform.lower, Traced) or isinstance(transform.upper, Traced)


def _constrain(x: Node, order: FlatOrder) -> tuple[dict[Node, Node], list[Node]]:
    """Each latent as a function of `x` and of other latents, and the log Jacobians."""
    definitions: dict[Node, Node] = {}
    jacobians: list[Node] = []
    recurrent: dict[SiteGraph, Node] = {}
    for run, transform in runs(order):
        first, where = run[0], order.positions[run[0]]
        lead = (len(run),) if len(run) > 1 else ()
        shape = lead + transform.linked_shape(first.shape)
        if isinstance(where, slice):
            value = linked = g.reshape(g.rows(x, where.start, where.start + prod(shape)), shape)
        else:
            value = linked = g.pick(x, where.reshape(shape))
        if transform.kind != "identity":
            value, log_jacobian = transform.forward(linked, lead + first.shape)
            jacobians.append(log_jacobian)
            tests = (ensured_by(transform.kind, site.value) for site in run)
            definitions.update((test, g.broadcast_to(1.0, test.shape)) for test in tests if test)
        if _in_a_loop(first) and has_traced_bounds(transform):
            recurrent[first] = linked
        definitions.update(
            zip([x.value for x in run], unstack(value) if lead else [value], strict=True)
        )

    def in_step(site: SiteGraph, here: SiteGraph, place: Place) -> Node:
        linked = place.of_site(site, recurrent[site])
        return here.distribution.support.transform.forward(linked, here.shape)[0]

    # A bound may depend on the steps before, so these are transformed inside their loops.
    return definitions | define_sites(list(recurrent), in_step), jacobians


def _in_a_loop(site: SiteGraph) -> bool:
    return site.loop is not None or any(each.loop is not None for _, each in site.branches)


def runs(order: FlatOrder) -> Iterator[tuple[list[SiteGraph], Transform]]:
    """Neighbouring sites that one transform takes as the rows of one array, with that transform."""
    run: list[SiteGraph] = []
    key = None
    for site in order.sites:
        own = _run_key(site, order)
        if run and (own is None or own != key):
            yield run, shared_transform(run, order.transforms)
            run = []
        run.append(site)
        key = own
    if run:
        yield run, shared_transform(run, order.transforms)


def _run_key(site: SiteGraph, order: FlatOrder) -> Any:
    """Equal for sites of one variable that can be transformed together; None if it stands alone."""
    if site.branches or site.address.names in order.interleaved or _in_a_loop(site):
        return None
    transform, bounds = order.transforms[site], []
    for bound in (transform.lower, transform.upper):
        if getattr(bound, "shape", ()):
            return None
        bounds.append(bound.node if isinstance(bound, Traced) else bound is None)
    return site.address.names, site.shape, transform.kind, *bounds


def shared_transform(
    run: Sequence[SiteGraph], transforms: Mapping[SiteGraph, Transform]
) -> Transform:
    first = transforms[run[0]]
    if len(run) == 1 or (first.lower is None and first.upper is None):
        return first
    bounds = []
    for side in ("lower", "upper"):
        bound = getattr(first, side)
        if bound is not None and not isinstance(bound, Traced):
            column = np.array([getattr(transforms[site], side) for site in run], dtype=float)
            if (column != bound).any():
                bound = column.reshape(-1, *(1,) * (len(run[0].shape) - first.event_rank))
        bounds.append(bound)
    return Transform(first.kind, *bounds)
