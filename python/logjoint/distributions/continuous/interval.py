"""Families between two bounds, and the improper flat density."""

from __future__ import annotations

from typing import Any

import numpy as np

from logjoint.distributions.base import Distribution
from logjoint.distributions.family import BetweenEnds, Family
from logjoint.distributions.noise import TINY, Noise, clipped, where_valid
from logjoint.distributions.supports import Angles, Interval, Support
from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.tracing import Traced, as_operand


class Beta(Family):
    """x^(alpha - 1) (1 - x)^(beta - 1) / B(alpha, beta)."""

    formula = "beta"
    support = Interval(0.0, 1.0)

    def __init__(self, alpha: Any, beta: Any) -> None:
        super().__init__(alpha=alpha, beta=beta)

    def _draw(self, noise: Noise, alpha: Any, beta: Any) -> Any:
        # A draw that rounds to an end would have no finite density.
        return clipped(noise.beta(alpha, beta), TINY, 1 - 2.0**-53)


class Uniform(BetweenEnds):
    """1 / (high - low), both ends included."""

    formula = "uniform"

    @property
    def support(self) -> Support:
        return Interval(self.low, self.high)

    def _draw(self, noise: Noise, low: Any, high: Any) -> Any:
        half = (high / 2 - low / 2) * noise.uniform()  # the whole width may overflow
        return low + half + half


class VonMises(Family):
    """exp(concentration cos(x - loc)) / (2π I₀(concentration)), for angles from -π to π."""

    formula = "von_mises"
    support = Angles()

    def __init__(self, loc: Any, concentration: Any) -> None:
        super().__init__(loc=loc, concentration=concentration)

    def _draw(self, noise: Noise, loc: Any, concentration: Any) -> Any:
        return noise.draw(_von_mises, loc, concentration)


def _von_mises(rng: np.random.Generator, shape: Any, loc: Any, concentration: Any) -> Any:
    return where_valid(
        concentration >= 0, lambda mu, k: rng.vonmises(mu, k, shape), loc, concentration
    )


class Flat(Distribution):
    """Log density 0 within the bounds. It is not normalised, and cannot be drawn from."""

    lower: Any = None
    upper: Any = None

    def __init__(self, lower: Any = None, upper: Any = None) -> None:
        bounds = {"lower": lower, "upper": upper}
        super().__init__(**{name: bound for name, bound in bounds.items() if bound is not None})

    @property
    def support(self) -> Support:
        return Interval(self.lower, self.upper)

    def logpdf(self, x: Any) -> Any:
        x = as_operand(x)
        density = (
            Traced(g.zeros(x.shape))
            if isinstance(x, Traced)
            else np.where(np.isinf(x), -np.inf, np.where(np.isnan(x), x, 0.0))
        )
        if self.lower is not None:
            density = np.where(x < self.lower, -np.inf, density)
        if self.upper is not None:
            density = np.where(x > self.upper, -np.inf, density)
        return density[()]

    def check_parameters(self) -> None:
        super().check_parameters()
        reversed_bounds = len(self.parameters) == 2 and self.lower >= self.upper
        if not isinstance(reversed_bounds, Traced) and np.any(reversed_bounds):
            raise ModelError(f"{self!r}: expected lower to be below upper")

    def _lacks(self, method: str) -> ModelError:
        return ModelError(f"Flat is improper, so it has no {method}")
