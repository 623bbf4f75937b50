"""Families on all counts."""

from typing import Any

import numpy as np

from logjoint.distributions.base import one_of
from logjoint.distributions.family import COUNTS, CountFamily, Family
from logjoint.distributions.noise import Noise


class Poisson(CountFamily):
    """rate^x exp(-rate) / x!, from the `rate` or from its log."""

    support = COUNTS

    def __init__(self, *, rate: Any = None, log_rate: Any = None) -> None:
        name, value = one_of("Poisson", rate=rate, log_rate=log_rate)
        self.formula = "poisson" if log_rate is None else "poisson_log"
        super().__init__(**{name: value})

    def _draw(self, noise: Noise, rate: Any) -> Any:
        return noise.poisson(rate if "rate" in self.parameters else np.exp(rate))


class NegativeBinomial(CountFamily):
    """Counts with variance mean + mean² / dispersion. An infinite dispersion is the Poisson."""

    formula = "negative_binomial"
    support = COUNTS

    def __init__(self, mean: Any, dispersion: Any) -> None:
        super().__init__(mean=mean, dispersion=dispersion)

    def _draw(self, noise: Noise, mean: Any, dispersion: Any) -> Any:
        return noise.poisson(mean * noise.unit_gamma(dispersion))


class Geometric(Family):
    """probs (1 - probs)^x: the failures before the first success."""

    formula = "geometric"
    is_discrete = True
    support = COUNTS

    def __init__(self, probs: Any) -> None:
        super().__init__(probs=probs)

    def _draw(self, noise: Noise, probs: Any) -> Any:
        return np.floor(noise.exponential() / -np.log1p(-probs))
