"""A scalar distribution held within bounds, by dropping what lies beyond or by moving it there."""

from functools import cached_property
from typing import Any

import numpy as np

from logjoint.distributions.base import Distribution
from logjoint.distributions.composed import (
    ComposedScalar,
    can_be_sliced,
    draw_from,
    inside,
    unless_invalid,
)
from logjoint.distributions.noise import Noise, TracedNoise
from logjoint.distributions.supports import Bounded, Support, WithAtoms, tighter
from logjoint.errors import ModelError
from logjoint.graph.node import Node, Shape
from logjoint.graph.tracing import Traced


def scalar_base(owner: Distribution, base: Any) -> Distribution:
    """The base, if it is a distribution of numbers."""
    if (
        isinstance(base, Distribution)
        and not base.event_shape
        and isinstance(base.support, Bounded)
    ):
        return base
    got = f"a {type(base).__name__}" if isinstance(base, Distribution) else repr(base)
    raise ModelError(f"{type(owner).__name__}: expected a distribution of numbers, got {got}")


def between(x: Any, lower: Any, upper: Any) -> Any:
    """Whether x is within bounds that may be None."""
    if lower is None:
        return np.ones(np.shape(x), bool) if upper is None else x <= upper
    return x >= lower if upper is None else (x >= lower) & (x <= upper)


class _Limited(ComposedScalar):
    base: Distribution
    lower: Any = None
    upper: Any = None

    def __init__(self, base: Distribution, lower: Any = None, upper: Any = None) -> None:
        bounds = {"lower": lower, "upper": upper}
        given = {name: bound for name, bound in bounds.items() if bound is not None}
        super().__init__(base=scalar_base(self, base), **given)

    @cached_property
    def support(self) -> Support:
        support = self.base.support
        assert isinstance(support, Bounded)
        return support.restricted(*self._ends())

    def check_parameters(self) -> None:
        super().check_parameters()
        support: Any = self.support
        ends = (support.lower, support.upper)
        if any(end is None or isinstance(end, Traced) for end in ends):
            return
        if not np.all(ends[0] <= ends[1] if self.is_discrete else ends[0] < ends[1]):
            raise self._error(
                f"expected bounds with room for {self.base.support.describe()} between them, "
                f"got lower={self.lower} and upper={self.upper}"
            )

    def _ends(self) -> tuple[Any, Any]:
        """The bounds, moved in to whole numbers if the base is discrete."""
        if not self.base.is_discrete:
            return self.lower, self.upper
        lower = None if self.lower is None else np.ceil(self.lower)
        return lower, None if self.upper is None else np.floor(self.upper)

    def _narrowed(self, lower: Any, upper: Any) -> tuple[Any, Any]:
        return tighter(np.maximum, self.lower, lower), tighter(np.minimum, self.upper, upper)


class Truncated(_Limited):
    """The base, given that it lies from `lower` to `upper`, both included."""

    def sample_between(self, rng: Any, lower: Any, upper: Any, shape: Any = None) -> Any:
        return self.base.sample_between(rng, *self._narrowed(lower, upper), shape)

    def draw_between_node(self, stream: Node, lower: Any, upper: Any, shape: Shape) -> Node:
        return self.base.draw_between_node(stream, *self._narrowed(lower, upper), shape)

    def far_logpdf_between(self, x: Any, lower: Any, upper: Any) -> Any:
        density = self.base.far_logpdf_between(x, *self._narrowed(lower, upper))
        return inside(between(x, self.lower, self.upper), density)

    def _logpdf(self, x: Any) -> Any:
        lower, upper = self.lower, self.upper
        return inside(between(x, lower, upper), self.base.logpdf_between(x, lower, upper))

    def _log_mass(self, lower: Any, upper: Any) -> Any:
        lower, upper = self._narrowed(lower, upper)
        mass = self.base.log_mass_between(lower, upper, self.lower, self.upper)
        return mass if lower is None or upper is None else inside(lower <= upper, mass)

    def _draw(self, noise: Noise) -> Any:
        if isinstance(noise, TracedNoise):
            return Traced(self.draw_between_node(noise.rng, None, None, noise.shape))
        return self.sample_between(noise.rng, None, None, noise.shape)


class Censored(_Limited):
    """The base, with whatever lies beyond a bound recorded as that bound."""

    @cached_property
    def support(self) -> Support:
        support = self.base.support
        assert isinstance(support, Bounded)
        # A bound beyond the base's support takes all its probability.
        ends = [
            own if end is None else self._clipped(end)
            for end, own in zip((support.lower, support.upper), self._ends(), strict=True)
        ]
        return (type(support) if support.is_discrete else WithAtoms)(*ends)

    def check_parameters(self) -> None:
        super().check_parameters()
        if self.base.is_discrete:
            for name in self.parameters.keys() - {"base"}:
                self._require(name, lambda bound: bound == np.floor(bound), "a whole number")

    def _clipped(self, x: Any) -> Any:
        return tighter(np.minimum, tighter(np.maximum, x, self.lower), self.upper)

    def _at_exact_bounds(self, x: Any) -> Any:
        """Data that were once float32 hold a bound as that type rounds it."""
        for bound in () if self.base.is_discrete else (self.lower, self.upper):
            if bound is not None and not isinstance(bound, Traced):
                rounded = np.asarray(bound, np.float32).astype(float)
                x = x if (rounded == bound).all() else np.where(x == rounded, bound, x)
        return x

    def _logpdf(self, x: Any) -> Any:
        x = self._at_exact_bounds(x)
        result = self.base.logpdf(x)
        for bound, is_upper in ((self.lower, False), (self.upper, True)):
            if bound is not None and (isinstance(at := x == bound, Traced) or at.any()):
                result = np.where(at, self._log_tail(at, bound, is_upper), result)
        if self.lower is not None and self.upper is not None:
            result = np.where(self.lower == self.upper, 0.0, result)
        return inside(between(x, self.lower, self.upper), result)

    def _log_tail(self, at: Any, bound: Any, is_upper: bool) -> Any:
        """The mass at or beyond a bound, where `at` holds. Tails can cost a hundred densities, so
        if those places are known, no other is computed."""

        def tail(base: Distribution, end: Any) -> Any:
            return base.log_mass(end, None) if is_upper else base.log_mass(None, end)

        tails = np.broadcast_shapes(self.base.batch_shape, np.shape(bound))
        if isinstance(at, Traced) or at.shape != tails or at.all() or not can_be_sliced(self.base):
            return tail(self.base, bound)

        def select(value: Any, event_ndim: int) -> Any:
            if np.ndim(value) <= event_ndim:
                return value
            return np.broadcast_to(value, at.shape + value.shape[value.ndim - event_ndim :])[at]

        masses = tail(self.base.map_parameters(select), select(bound, 0))
        return masses[np.maximum(at.cumsum() - 1, 0).reshape(at.shape)]

    def _log_mass(self, lower: Any, upper: Any) -> Any:
        first, last = self._narrowed(lower, upper)
        if lower is not None and self.lower is not None:
            lower = np.where(lower <= self.lower, -np.inf, lower)
        if upper is not None and self.upper is not None:
            upper = np.where(upper >= self.upper, np.inf, upper)
        mass = self.base.log_mass(lower, upper)
        return mass if first is None or last is None else inside(first <= last, mass)

    def _log_above(self, x: Any) -> Any:
        above = self.base.logsf(x)
        if self.lower is not None:
            above = np.where(x < self.lower, 0.0, above)
        return above if self.upper is None else inside(x < self.upper, above)

    def _draw(self, noise: Noise) -> Any:
        draws = self._clipped(draw_from(noise, self.base))
        if self.lower is None or self.upper is None:
            return draws
        return unless_invalid(self.lower <= self.upper, draws)
