"""The steps of an iteration, each compiled from only the terms that its coordinates touch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from logjoint import distributions
from logjoint.density.marginal.terms import additive_terms
from logjoint.distributions.supports import Integers
from logjoint.graph import build as g
from logjoint.graph.compile import CompiledDensity, compile_function
from logjoint.graph.node import Array, Node, topological
from logjoint.graph.strides import positions
from logjoint.graph.tracing import Traced
from logjoint.inference.samplers import NUTS, IndependentMH, RandomWalkMH, Slice
from logjoint.inference.space import Space
from logjoint.inference.touching import touching
from logjoint.modeling.site_graph import total

# Listing every value takes about as many evaluations as a slice step does, up to here.
_MOST_LISTED = 16


class Block:
    """The kernel's inputs are the chain's values at `order`: first those that it moves.

    The chain's values are those of `vectors`, one after the other.
    """

    compiled: Any

    def __init__(self, coordinates: Array, vectors: Sequence[Node]) -> None:
        self.coordinates = coordinates
        is_fixed = np.ones(sum(vector.size for vector in vectors), bool)
        is_fixed[coordinates] = False
        self.order = np.concatenate([coordinates, np.flatnonzero(is_fixed)])
        self._vectors = vectors

    def add_to(self, chain: Any, warmup: int) -> None:
        raise TypeError(f"{type(self).__name__} must define add_to")

    def _own_terms(self, log_density: Node) -> tuple[Node, Node, list[Node]]:
        """Placeholders for the moved and the fixed inputs, and the terms that read the first."""
        count = len(self.coordinates)
        moved, fixed = g.placeholder((count,)), g.placeholder((len(self.order) - count,))
        both, places = g.concatenate([moved, fixed]), np.argsort(self.order)

        def at(index: Array) -> Node:
            if (index < count).all():
                return g.pick(moved, index)
            return g.pick(fixed, index - count) if (index >= count).all() else g.pick(both, index)

        ends = np.cumsum([vector.size for vector in self._vectors])
        placed = dict(zip(self._vectors, np.split(places, ends[:-1]), strict=True))
        new = {vector: at(index) for vector, index in placed.items()}
        for node in topological([log_density]):
            if node.op == "view" and node.args[0] in placed:
                new[node] = at(placed[node.args[0]][positions(node.attr, node.shape)])
        return moved, fixed, additive_terms(g.substitute([log_density], new)[0], moved)[1]


class Joint(Block):
    """A step that moves all its coordinates at once."""

    def __init__(
        self,
        kernel: NUTS | RandomWalkMH | IndependentMH,
        coordinates: Array,
        vectors: Sequence[Node],
        log_density: Node,
        prior_shape: Callable[[], tuple[Array, Array]],
    ) -> None:
        super().__init__(coordinates, vectors)
        self.kernel = kernel
        self.is_whole = len(coordinates) == vectors[0].size
        moved, *fixed = vectors
        if not self.is_whole:
            moved, rest, terms = self._own_terms(log_density)
            fixed, log_density = [rest], total(terms)
        if not isinstance(kernel, NUTS):
            # With every input fixed, no gradient is computed.
            moved, fixed = g.placeholder((0,)), [moved, *fixed]
        self.compiled = CompiledDensity(moved, log_density, fixed=fixed)
        if self.compiled.missing_gradient:
            raise self.compiled.missing_gradient
        if isinstance(kernel, IndependentMH):
            self._wide = [array[coordinates] for array in prior_shape()]

    def add_to(self, chain: Any, warmup: int) -> None:
        kernel, inputs, size = self.kernel, (self.compiled, self.order), len(self.coordinates)
        if isinstance(kernel, NUTS):
            options = kernel.target_accept, kernel.max_depth, kernel.metric, self.compiled.cost
            chain.add_nuts(*inputs, size, warmup, *options)
        elif isinstance(kernel, RandomWalkMH):
            chain.add_random_walk(*inputs, size, warmup, kernel.scale or 0.0)
        else:
            chain.add_independent(*inputs, warmup, *self._wide)


class Elementwise(Block):
    """A sweep over the coordinates, one at a time or together where they are independent."""

    def __init__(
        self,
        kernel: Slice,
        coordinates: Array,
        vectors: Sequence[Node],
        log_density: Node,
        bounds: tuple[Array, Array, Array],
    ) -> None:
        super().__init__(coordinates, vectors)
        self.kernel = kernel
        moved, fixed, terms = self._own_terms(log_density)
        self.touching = touching(moved, terms)
        flat = g.placeholder((len(self.order),))
        halves = {moved: g.rows(flat, 0, moved.size), fixed: g.rows(flat, moved.size, flat.size)}
        self.compiled = compile_function([flat], g.substitute([self.touching.terms], halves))
        lower, upper, is_unordered = (array[coordinates] for array in bounds)
        counts = upper - lower + 1
        is_listed = (counts <= _MOST_LISTED) | is_unordered
        self._listed = np.where(is_listed, lower, 0), np.where(is_listed, counts, 0)

    def add_to(self, chain: Any, warmup: int) -> None:
        terms, starts, touched = self.touching
        inputs = self.compiled, self.order, terms.size, starts, touched
        chain.add_elementwise(*inputs, *self._listed, warmup, self.kernel.width)

    def faults(self, values: Array) -> Array:
        """For each coordinate, how many of its terms are not finite."""
        _, starts, touched = self.touching
        (terms,) = self.compiled(values[self.order])
        return np.diff(np.append(0, np.cumsum(~np.isfinite(terms[touched])))[starts])


def discrete_bounds(space: Space) -> tuple[Array, Array, Array]:
    """Each coordinate's least and greatest whole number, where known, and whether it is a label."""
    lower, upper = np.full(space.dimension, -np.inf), np.full(space.dimension, np.inf)
    is_unordered = np.zeros(space.dimension, bool)
    for site in space.discrete:
        support, where = site.distribution.support, space.coordinates(site)
        if not isinstance(support, Integers):
            lower[where] = 0
        elif not site.branches:
            for bounds, bound, inward in (
                (lower, support.lower, np.ceil),
                (upper, support.upper, np.floor),
            ):
                if bound is not None and not isinstance(bound, Traced):
                    bounds[where] = np.broadcast_to(inward(bound), site.shape).ravel()
            is_unordered[where] = isinstance(site.distribution, distributions.Categorical)
    return lower, upper, is_unordered & np.isfinite(upper - lower)
