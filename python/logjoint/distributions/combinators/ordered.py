"""A distribution kept to increasing vectors."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from logjoint.distributions.base import Distribution, shape_of
from logjoint.distributions.composed import Composed, draw_from, has_traced_parameters, inside
from logjoint.distributions.membership import is_increasing
from logjoint.distributions.noise import Noise, TracedNoise
from logjoint.distributions.supports import Interval, OrderedSupport, Support, WithAtoms
from logjoint.graph import build as g
from logjoint.graph.node import Shape
from logjoint.graph.tracing import Traced

_MOST_TRIES = 10_000
_GRID_DRAWS = 2_000
_JOINT_DRAWS = 200_000


class Ordered(Composed):
    """The base's density on vectors that increase along the last axis, not renormalised.

    The length comes from the base's parameters or, where those do not give it, from the value.
    """

    base: Distribution

    def __init__(self, base: Distribution) -> None:
        support = getattr(base, "support", None)
        if not isinstance(support, Interval) or isinstance(support, WithAtoms):
            raise self._error(f"expected a continuous distribution on an interval, got {base!r}")
        if len(base.event_shape) > 1:
            raise self._error(f"expected a distribution of numbers or vectors, got {base!r}")
        super().__init__(base=base)

    @property
    def event_ndims(self) -> Mapping[str, int]:  # type: ignore[override]
        return {"base": 0 if self.base.event_shape else 1}

    @property
    def event_shape(self) -> Shape:  # type: ignore[override]
        return self.base.event_shape or self.base.batch_shape[-1:] or (1,)

    @cached_property
    def support(self) -> Support:
        # The bounds of the elements between are left to the density.
        support: Any = self.base.support
        lower, upper = support.lower, support.upper
        return OrderedSupport(
            lower[..., 0] if np.ndim(lower) else lower, upper[..., -1] if np.ndim(upper) else upper
        )

    @property
    def can_sample(self) -> bool:
        """Only where the probability of being in order does not depend on other variables."""
        return self.base.can_sample and (self._is_exchangeable or not has_traced_parameters(self))

    @property
    def _is_exchangeable(self) -> bool:
        differs = []

        def compare(value: Any, event_ndim: int) -> Any:
            axis = len(shape_of(value)) - event_ndim
            if axis >= 0 and value.shape[axis] > 1:
                differs.append(isinstance(value, Traced) or bool(np.diff(value, axis=axis).any()))
            return value

        self.map_parameters(compare)
        return not self.base.event_shape and not any(differs)

    def _check_event(self, shape: Shape) -> None:
        if not shape or self.event_shape != (1,):
            super()._check_event(shape)

    def _logpdf(self, x: Any) -> Any:
        each = self.base.logpdf(x)
        total = each if self.base.event_shape else each.sum(axis=-1)
        return inside(is_increasing(x), total)

    def log_total(self, shape: Shape) -> Any:
        """The log of the chance that a draw from the base is in order."""
        if self._is_exchangeable:
            return -math.lgamma(shape[-1] + 1)
        if has_traced_parameters(self):
            return 0.0  # It is never drawn.
        rng, own = np.random.default_rng(0), self.batch_shape + self.event_shape
        if self.base.event_shape:
            draws = self.base.sample(rng, (_JOINT_DRAWS, *own))
            return np.log((np.diff(draws) >= 0).all(axis=-1).mean(axis=0))
        # Draws of all the elements make a grid that is fine wherever any of them has mass.
        draws = np.moveaxis(self.base.sample(rng, (_GRID_DRAWS, *own)), -1, 0)
        grid = np.sort(draws.reshape(-1, *self.batch_shape, 1), axis=0)
        masses = np.diff(np.exp(self.base.logcdf(grid)), axis=0, prepend=0, append=1)
        below = np.ones(masses.shape[:-1])  # That the elements so far are in order, by each cell.
        for mass in np.moveaxis(masses, -1, 0):
            ending_here = below * mass
            below = np.cumsum(ending_here, axis=0) - ending_here / 2
        return np.log(ending_here.sum(axis=0))

    def _draw(self, noise: Noise) -> Any:
        if self._is_exchangeable:
            return np.sort(draw_from(noise, self.base), axis=-1)
        if isinstance(noise, TracedNoise):
            if not self.can_sample:
                raise self._error(
                    "cannot be drawn from when its elements have their own parameters"
                )
            return Traced(g.random_draw(self._rejection_draw, noise.rng, [], noise.shape))
        return self._rejection_draw(noise.rng, noise.shape)

    def _rejection_draw(self, rng: np.random.Generator, shape: Shape) -> Any:
        draws = self.base.sample(rng, shape)
        for _ in range(_MOST_TRIES):
            in_order = (np.diff(draws) >= 0).all(axis=-1, keepdims=True)
            if in_order.all():
                return draws
            draws = np.where(in_order, draws, self.base.sample(rng, shape))
        raise self._error(f"none of {_MOST_TRIES} draws from {self.base!r} was in order")
