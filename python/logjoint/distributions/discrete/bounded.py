"""Families on finitely many whole numbers."""

from typing import Any

import numpy as np

from logjoint.distributions.base import one_of
from logjoint.distributions.family import BetweenEnds, CountFamily, Family
from logjoint.distributions.noise import Noise
from logjoint.distributions.supports import Integers, Support
from logjoint.graph.tracing import Traced, as_operand, functions


class Bernoulli(Family):
    """1 with probability `probs`, or with log odds `logits`, and otherwise 0."""

    support = Integers(0.0, 1.0)
    is_discrete = True

    def __init__(self, *, probs: Any = None, logits: Any = None) -> None:
        name, value = one_of("Bernoulli", probs=probs, logits=logits)
        self.formula = "bernoulli" if logits is None else "bernoulli_logits"
        super().__init__(**{name: value})

    def logpdf(self, x: Any) -> Any:
        probs = self.parameters.get("probs")
        if isinstance(probs, Traced) and probs.node.op == "formula" and probs.node.attr == "ndtr":
            # A probit: 1 - ndtr(z) would round to zero from z = 8.3.
            x = as_operand(x)
            density = functions.formula("log_ndtr", (2.0 * x - 1.0) * Traced(probs.node.args[0]))
            return np.where((x == 0) | (x == 1), density, -np.inf)
        return super().logpdf(x)

    def _draw(self, noise: Noise, chance: Any) -> Any:
        probs = chance if "probs" in self.parameters else 1 / (1 + np.exp(-chance))
        # NaN must not pass for a failure.
        return (noise.uniform() < probs) + 0.0 * probs


class Binomial(CountFamily):
    """C(n, x) p^x (1 - p)^(n - x), from `probs` or from the log odds `logits`."""

    def __init__(self, n: Any, *, probs: Any = None, logits: Any = None) -> None:
        name, value = one_of("Binomial", probs=probs, logits=logits)
        self.formula = "binomial" if logits is None else "binomial_logits"
        super().__init__(n=n, **{name: value})

    @property
    def support(self) -> Support:
        return Integers(0.0, self.parameters["n"])

    def logpdf(self, x: Any) -> Any:
        n, probs = self.parameters["n"], self.parameters.get("probs")
        if isinstance(probs, Traced) and not isinstance(n, Traced) and np.shape(n) == () and n == 1:
            return Bernoulli(probs=probs).logpdf(x)
        return super().logpdf(x)

    def _draw(self, noise: Noise, n: Any, chance: Any) -> Any:
        return noise.binomial(
            n, chance if "probs" in self.parameters else 1 / (1 + np.exp(-chance))
        )


class BetaBinomial(CountFamily):
    """C(n, x) B(x + alpha, n - x + beta) / B(alpha, beta)."""

    formula = "beta_binomial"

    def __init__(self, n: Any, alpha: Any, beta: Any) -> None:
        super().__init__(n=n, alpha=alpha, beta=beta)

    @property
    def support(self) -> Support:
        return Integers(0.0, self.parameters["n"])

    def _largest_count(self, x: Any) -> Any:
        return self.parameters["n"]

    def _draw(self, noise: Noise, n: Any, alpha: Any, beta: Any) -> Any:
        return noise.binomial(n, noise.beta(alpha, beta))


class DiscreteUniform(BetweenEnds):
    """The whole numbers from low to high, both included, all equally likely."""

    formula = "discrete_uniform"
    is_discrete = True

    @property
    def support(self) -> Support:
        return Integers(self.low, self.high)

    def _draw(self, noise: Noise, low: Any, high: Any) -> Any:
        return low + np.floor((high - low + 1) * noise.uniform())
