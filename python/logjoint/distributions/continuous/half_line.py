"""Families with a lower bound."""

from typing import Any

import numpy as np

from logjoint.distributions.family import POSITIVE, Family
from logjoint.distributions.noise import HUGE, TINY, Noise, clipped
from logjoint.distributions.supports import Interval, Support


def _representable(draws: Any) -> Any:
    """Vague priors put much of their mass beyond the doubles. Such draws go to the nearest."""
    return clipped(draws, TINY, HUGE)


class HalfNormal(Family):
    """2 exp(-x² / (2 scale²)) / (scale √(2π))."""

    formula = "half_normal"
    support = POSITIVE

    def __init__(self, scale: Any = 1.0) -> None:
        super().__init__(scale=scale)

    def _draw(self, noise: Noise, scale: Any) -> Any:
        return scale * abs(noise.normal())


class HalfCauchy(Family):
    """2 / (π scale (1 + x² / scale²))."""

    formula = "half_cauchy"
    support = POSITIVE

    def __init__(self, scale: Any = 1.0) -> None:
        super().__init__(scale=scale)

    def _draw(self, noise: Noise, scale: Any) -> Any:
        return scale * abs(noise.normal() / noise.normal())


class LogNormal(Family):
    """The exponential of Normal(loc, scale)."""

    formula = "log_normal"
    support = POSITIVE

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0) -> None:
        super().__init__(loc=loc, scale=scale)

    def _draw(self, noise: Noise, loc: Any, scale: Any) -> Any:
        return _representable(np.exp(loc + scale * noise.normal()))


class Exponential(Family):
    """rate exp(-rate x)."""

    formula = "exponential"
    support = POSITIVE

    def __init__(self, rate: Any = 1.0) -> None:
        super().__init__(rate=rate)

    def _draw(self, noise: Noise, rate: Any) -> Any:
        return noise.exponential() / rate

    def _draw_between(self, noise: Noise, lower: Any, upper: Any, rate: Any) -> Any:
        start = np.maximum(lower, 0.0)
        valid_rate = np.where((start < upper) & (rate > 0), rate, np.nan)
        excess = -np.log1p(noise.uniform() * np.expm1(valid_rate * (start - upper))) / valid_rate
        return np.minimum(start + excess, upper)


class Gamma(Family):
    """rate^a x^(a - 1) exp(-rate x) / Γ(a), where a is the concentration."""

    formula = "gamma"
    support = POSITIVE

    def __init__(self, concentration: Any, rate: Any) -> None:
        super().__init__(concentration=concentration, rate=rate)

    def _draw(self, noise: Noise, concentration: Any, rate: Any) -> Any:
        return _representable(noise.gamma(concentration) / rate)


class InverseGamma(Family):
    """scale^a x^(-a - 1) exp(-scale / x) / Γ(a), where a is the concentration."""

    formula = "inverse_gamma"
    support = POSITIVE

    def __init__(self, concentration: Any, scale: Any) -> None:
        super().__init__(concentration=concentration, scale=scale)

    def _draw(self, noise: Noise, concentration: Any, scale: Any) -> Any:
        return _representable(np.divide(scale, noise.gamma(concentration)))


class ChiSquared(Family):
    """Gamma(df / 2, 1 / 2)."""

    formula = "chi_squared"
    support = POSITIVE

    def __init__(self, df: Any) -> None:
        super().__init__(df=df)

    def _draw(self, noise: Noise, df: Any) -> Any:
        return _representable(2 * noise.gamma(df / 2))


class Weibull(Family):
    """(k / scale) (x / scale)^(k - 1) exp(-(x / scale)^k), where k is the concentration."""

    formula = "weibull"
    support = POSITIVE

    def __init__(self, concentration: Any, scale: Any) -> None:
        super().__init__(concentration=concentration, scale=scale)

    def _draw(self, noise: Noise, concentration: Any, scale: Any) -> Any:
        return _representable(scale * np.exp(np.log(noise.exponential()) / concentration))


class Pareto(Family):
    """a scale^a / x^(a + 1) from the scale up, where a is the concentration."""

    formula = "pareto"

    def __init__(self, concentration: Any, scale: Any) -> None:
        super().__init__(concentration=concentration, scale=scale)

    @property
    def support(self) -> Support:
        return Interval(self.parameters["scale"], None)

    def _draw(self, noise: Noise, concentration: Any, scale: Any) -> Any:
        return _representable(scale * np.exp(noise.exponential() / concentration))
