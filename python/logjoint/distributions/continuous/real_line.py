"""Families on all real numbers. In their formulas, z = (x - loc) / scale."""

from math import log
from typing import Any

import numpy as np

from logjoint.distributions.family import Family
from logjoint.distributions.noise import TINY, Noise


class _Symmetric(Family):
    loc: Any

    def logpdf_between(self, x: Any, lower: Any = None, upper: Any = None) -> Any:
        """Cut at its centre, it keeps half its mass whatever the other parameters are."""
        bound = upper if lower is None else lower if upper is None else None
        if isinstance(bound, float) and isinstance(self.loc, float) and bound == self.loc:
            return self.logpdf(x) + log(2)
        return super().logpdf_between(x, lower, upper)


class Normal(_Symmetric):
    """exp(-z² / 2) / (scale √(2π)). The scale is the standard deviation."""

    formula = "normal"

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0) -> None:
        super().__init__(loc=loc, scale=scale)

    def _draw(self, noise: Noise, loc: Any, scale: Any) -> Any:
        return loc + scale * noise.normal()


class StudentT(_Symmetric):
    """(1 + z² / df)^(-(df + 1) / 2) / (scale √df B(df / 2, 1 / 2))."""

    formula = "student_t"

    def __init__(self, df: Any, loc: Any = 0.0, scale: Any = 1.0) -> None:
        super().__init__(df=df, loc=loc, scale=scale)

    def _draw(self, noise: Noise, df: Any, loc: Any, scale: Any) -> Any:
        return loc + scale * noise.normal() / np.sqrt(np.maximum(noise.unit_gamma(df / 2), TINY))


class Cauchy(_Symmetric):
    """1 / (π scale (1 + z²))."""

    formula = "cauchy"

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0) -> None:
        super().__init__(loc=loc, scale=scale)

    def _draw(self, noise: Noise, loc: Any, scale: Any) -> Any:
        return loc + scale * noise.normal() / noise.normal()


class Laplace(_Symmetric):
    """exp(-|z|) / (2 scale)."""

    formula = "laplace"

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0) -> None:
        super().__init__(loc=loc, scale=scale)

    def _draw(self, noise: Noise, loc: Any, scale: Any) -> Any:
        return loc + scale * (noise.exponential() - noise.exponential())


class Logistic(_Symmetric):
    """exp(z) / (scale (1 + exp(z))²)."""

    formula = "logistic"

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0) -> None:
        super().__init__(loc=loc, scale=scale)

    def _draw(self, noise: Noise, loc: Any, scale: Any) -> Any:
        return loc + scale * np.log(noise.exponential() / noise.exponential())


class Gumbel(Family):
    """exp(-z - exp(-z)) / scale, the law of maxima."""

    formula = "gumbel"

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0) -> None:
        super().__init__(loc=loc, scale=scale)

    def _draw(self, noise: Noise, loc: Any, scale: Any) -> Any:
        return loc - scale * np.log(noise.exponential())


class SkewNormal(Family):
    """2 φ(z) Φ(skew z) / scale."""

    formula = "skew_normal"

    def __init__(self, loc: Any = 0.0, scale: Any = 1.0, skew: Any = 0.0) -> None:
        super().__init__(loc=loc, scale=scale, skew=skew)

    def _draw(self, noise: Noise, loc: Any, scale: Any, skew: Any) -> Any:
        return loc + scale * (skew * abs(noise.normal()) + noise.normal()) / np.hypot(1.0, skew)
