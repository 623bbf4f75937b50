"""Between flat vectors and the model's own values."""

from collections.abc import Callable, Hashable
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.density.flat_order import Positions, as_slice
from logjoint.density.target import Target, has_traced_bounds, runs, shared_transform
from logjoint.distributions.supports import Real
from logjoint.distributions.transforms import Transform
from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.batching import Batcher
from logjoint.graph.compile import BatchedFunction, compile_function
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import Node, topological
from logjoint.graph.tracing import Traced
from logjoint.modeling.checks import check_value
from logjoint.modeling.contexts import InitFromParams
from logjoint.modeling.site import Site
from logjoint.modeling.site_graph import SiteGraph
from logjoint.modeling.variables import Variable, as_tree
from logjoint.values import ValueTree, VarName


class Converter:
    """Compiles what it needs on first use."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.spelling = target.graph.model.spelling

    @cached_property
    def _variables(self) -> list[Variable]:
        return self.target.graph.variables(self.target.latents)

    @cached_property
    def _outputs(self) -> list[Node]:
        return self.target.resolve([variable.value for variable in self._variables])

    @cached_property
    def _one(self) -> Callable[..., Any]:
        return compile_function([self.target.x], self._outputs)

    @cached_property
    def _many(self) -> Callable[..., Any]:
        return BatchedFunction([self.target.x], self._outputs, [self.target.x])

    def constrain(self, x: Any) -> ValueTree:
        """The raw values at a point, or at a batch of points with any leading axes."""
        points, dimension = np.asarray(x, dtype=float), self.target.order.dimension
        if points.shape[-1:] != (dimension,):
            raise ValueError(
                f"expected a last axis of length {dimension}, got shape {points.shape}"
            )
        batch = points.shape[:-1]
        if not self._variables:
            arrays = []
        elif batch:
            flat = self._many(points.reshape(prod(batch), dimension))
            arrays = [array.reshape(batch + array.shape[1:]) for array in flat]
        else:
            arrays = self._one(points)
        return as_tree(self._variables, arrays, self.spelling, batch)

    @np.errstate(all="ignore")
    def unconstrain(self, values: Any) -> NDArray[np.float64]:
        """The flat vector for raw or vector values, with a tree's batch axes in front."""
        source = InitFromParams(values)
        tree = source.tree(self.spelling)
        if any(map(tree.holds_objects, self._names)):
            tree = self._raw(tree)
        order, batch = self.target.order, tree.batch_shape
        given = {site.value: _value_of(site, tree) for site in order.sites}
        x = np.empty((*batch, order.dimension))
        for sites, transform, positions, count in self._groups:
            value = given[sites[0].value]
            if len(sites) > 1:
                value = np.moveaxis(np.array([given[site.value] for site in sites]), 0, len(batch))
            linked = _with_known_bounds(transform, given, batch, np.ndim(value)).inverse(value)
            x[..., positions] = linked.reshape(*batch, count)
        for site in self._unguarded:
            check_value(_event(site), given[site.value], ModelError)
        if not np.isfinite(x).all():
            site = next(s for s in order.sites if not np.isfinite(x[..., order.positions[s]]).all())
            _refuse(site, given[site.value])
        return x

    @cached_property
    def _names(self) -> list[VarName]:
        return list({site.address.names: site.address for site in self.target.latents}.values())

    @cached_property
    def _unguarded(self) -> list[SiteGraph]:
        """The sites whose transforms can be finite outside their supports."""
        return [
            site
            for site, transform in self.target.order.transforms.items()
            if transform.event_rank
            or (transform.kind == "identity" and type(site.distribution.support) is not Real)
        ]

    @cached_property
    def _groups(self) -> list[tuple[list[SiteGraph], Transform, Positions, int]]:
        """Sites that one call transforms, with their positions and how many those are.

        Scalars of any names may share a call.
        """
        order = self.target.order
        groups: list[tuple[list[SiteGraph], Transform]] = []
        scalars: dict[Hashable, list[SiteGraph]] = {}
        for run, transform in runs(order):
            if run[0].shape or has_traced_bounds(transform):
                groups.append((run, transform))
            else:
                key = transform.kind, transform.lower is None, transform.upper is None
                scalars.setdefault(key, []).extend(run)
        groups += [(sites, shared_transform(sites, order.transforms)) for sites in scalars.values()]
        placed = []
        for sites, transform in groups:
            positions = np.concatenate([order.coordinates(site) for site in sites])
            placed.append((sites, transform, as_slice(positions) or positions, len(positions)))
        return placed

    def _raw(self, vectors: ValueTree) -> ValueTree:
        from logjoint.modeling import InitContext, RawValueAccumulator, VarInfo
        from logjoint.modeling.evaluation import evaluate as run

        context = InitContext(0, InitFromParams(vectors))
        return run(self.target.graph.model, context, VarInfo(RawValueAccumulator()))[1].raw_values


def _with_known_bounds(
    transform: Transform, given: dict[Node, Any], batch: tuple[int, ...], ndim: int
) -> Transform:
    if not has_traced_bounds(transform):
        return transform
    bounds = [transform.lower, transform.upper]
    for side, bound in enumerate(bounds):
        if isinstance(bound, Traced):
            padding = (1,) * (ndim - transform.event_rank - len(batch) - bound.ndim)
            bounds[side] = _at_each(bound.node, given, batch).reshape(batch + padding + bound.shape)
    return Transform(transform.kind, *bounds)


def _at_each(node: Node, given: dict[Node, Any], batch: tuple[int, ...]) -> Any:
    """A node's value at one point, or at each of a batch."""
    if not batch:
        return evaluate([node], given)[0]
    batcher, points = Batcher(prod(batch)), {}
    for each in filter(given.__contains__, topological([node])):
        batcher.bind(each, stacked := g.placeholder((batcher.length, *each.shape)))
        points[stacked] = given[each].reshape(stacked.shape)
    return evaluate(batcher.stacked([node]), points)[0]


def _event(site: SiteGraph) -> Site:
    return Site(site.address, site.role, site.distribution, site.shape, None, None, site.line)


def _value_of(site: SiteGraph, tree: ValueTree) -> Any:
    if not (site.shape or tree.batch_shape) and (number := tree.number(site.address)) is not None:
        return number
    found = tree.cover(site.address, site.shape)
    if found is None or found[1] is not None:
        # The concrete evaluator's strategy has the words for what is absent.
        InitFromParams(tree).value(np.random.default_rng(0), _event(site))
        raise site.error("no value was given for it")
    value = np.asarray(found[0])
    if value.dtype.kind not in "fiub" or value.shape != tree.batch_shape + site.shape:
        raise site.error(f"expected numbers of shape {site.shape}, got shape {value.shape}")
    return value


def _refuse(site: SiteGraph, value: Any) -> None:
    check_value(_event(site), value, ModelError)
    raise site.error(
        "the value is on the edge of its support, or outside bounds that depend on other "
        "parameters, so it has no unconstrained form"
    )
