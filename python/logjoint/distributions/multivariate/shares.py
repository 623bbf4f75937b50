"""Distributions of a whole divided into parts.

Each is a product of independent parts given their total. That form stays accurate where the
parameters are so large that the textbook sum cancels.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from logjoint.distributions.base import one_of
from logjoint.distributions.composed import LARGE, Composed, draw_with, inside, unless_invalid
from logjoint.distributions.multivariate.categories import Chances
from logjoint.distributions.noise import TINY, Noise
from logjoint.distributions.supports import Counts, Integers, Simplex, Support
from logjoint.graph.node import Shape
from logjoint.graph.tracing import Traced, functions
from logjoint.graph.tracing.functions import formula


class Dirichlet(Composed):
    """gamma(sum a) prod(x^(a - 1) / gamma(a)) on the simplex, where a is the concentration."""

    event_ndims: ClassVar[Mapping[str, int]] = {"concentration": 1}
    support = Simplex()
    concentration: Any

    def __init__(self, concentration: Any) -> None:
        super().__init__(concentration=concentration)
        self._last_axes("concentration", 1)

    @property
    def event_shape(self) -> Shape:  # type: ignore[override]
        return self.concentration.shape[-1:]

    def check_parameters(self) -> None:
        self._require("concentration", is_positive, "positive and finite")

    def _logpdf(self, x: Any) -> Any:
        concentration = self.concentration
        total = concentration.sum(axis=-1)
        normaliser = formula("gammaln", total) - formula("gammaln", concentration).sum(axis=-1)
        textbook = unless_invalid(
            (concentration > 0).all(axis=-1) & (total < LARGE),
            _weighted_logs(concentration - 1.0, np.log(x)) + normaliser,
        )
        if isinstance(textbook, Traced) or np.isnan(textbook).any():
            parts = formula("gamma.logpdf", x, concentration, total[..., None]).sum(axis=-1)
            textbook = functions.optimistic(
                textbook, parts - formula("gamma.logpdf", 1.0, total, total)
            )
        return inside(self.support.contains(x), textbook)

    def _draw(self, noise: Noise) -> Any:
        concentration = self.concentration
        if not self._is_moderate:
            logs = log_gamma_draw(noise, concentration)
            parts = np.exp(logs - logs.max(axis=-1, keepdims=True))
        else:
            parts = draw_with(noise, _draw_gammas, (concentration, noise.shape))
        return np.maximum(parts / parts.sum(axis=-1, keepdims=True), TINY)

    @cached_property
    def _is_moderate(self) -> bool:
        """Whether gamma draws can be summed as they are: their chance to underflow is 1e-30."""
        a = self.concentration
        return not isinstance(a, Traced) and a.min(initial=1) >= 0.1 and a.max(initial=1) < 1e100


class Multinomial(Chances):
    """n! prod(p^x / x!) for counts that sum to n, from `probs` or from `logits`."""

    n: Any

    def __init__(self, n: Any, *, probs: Any = None, logits: Any = None) -> None:
        name, value = one_of("Multinomial", probs=probs, logits=logits)
        super().__init__(n=n, **{name: value})
        self._last_axes(name, 1)

    @property
    def event_shape(self) -> Shape:  # type: ignore[override]
        return (self.logits if self.probs is None else self.probs).shape[-1:]

    @cached_property
    def support(self) -> Support:
        return Counts(self.n)

    def check_parameters(self) -> None:
        self._require_in("n", Integers(0.0))
        super().check_parameters()

    def _logpdf(self, x: Any) -> Any:
        n, logits = self.n, self._known_logits()
        logs = np.log(self.probs) if logits is None else functions.log_softmax(logits, -1)
        ways = formula("gammaln", n + 1.0) - formula("gammaln", x + 1.0).sum(axis=-1)
        if isinstance(logits, Traced):  # The first term is then linear in the parameters.
            likelihood = _weighted_logs(x, logits) - n * functions.logsumexp(logits, -1)
        else:
            likelihood = _weighted_logs(x, logs)
        result = unless_invalid(n < LARGE, likelihood + ways)
        if isinstance(result, Traced) or np.isnan(result).any():
            trials = np.expand_dims(n, -1)
            if logits is not None:
                parts = formula("poisson_log.logpdf", x, np.log(trials) + logs)
            else:
                parts = formula("poisson.logpdf", x, trials * self.probs)
            result = functions.optimistic(
                result, parts.sum(axis=-1) - formula("poisson.logpdf", n, n)
            )
        if logits is None:
            result = unless_invalid(Simplex().contains(self.probs), result)
        return inside(Integers(0.0).contains(x).all(axis=-1) & (x.sum(axis=-1) == n), result)

    def _draw(self, noise: Noise) -> Any:
        probs = functions.softmax(self.logits, -1) if self.probs is None else self.probs
        return draw_with(noise, _draw_counts, (self.n, noise.shape[:-1]), (probs, noise.shape))


def is_positive(value: Any) -> Any:
    return (value > 0) & (value < np.inf)


def log_gamma_draw(noise: Noise, concentration: Any) -> Any:
    """The log of a gamma draw, which for a small concentration would itself underflow."""
    valid = np.where(concentration > 0, concentration, np.nan)
    return np.log(noise.gamma(valid + 1.0)) - noise.exponential() / valid


def _draw_gammas(rng: np.random.Generator, shape: Shape, concentration: Any) -> Any:
    return rng.standard_gamma(concentration, shape)


def _weighted_logs(weights: Any, logs: Any) -> Any:
    """The sum of the products along the last axis, where a known weight of 0 adds nothing."""
    if isinstance(weights, Traced) or weights.all():
        return (weights * logs).sum(axis=-1)
    if not weights.any():
        return np.zeros(np.broadcast_shapes(weights.shape, logs.shape)[:-1])
    return (weights * np.where(weights == 0, 0.0, logs)).sum(axis=-1)


def _draw_counts(rng: np.random.Generator, shape: Shape, n: Any, probs: Any) -> Any:
    valid = Simplex().contains(probs) & Integers(0.0, 2.0**62).contains(n)
    if not valid.shape and valid:
        return rng.multinomial(int(n), probs / probs.sum(), shape[:-1])
    weights = np.where(valid[..., None], probs, 1.0)
    trials = np.where(valid, n, 0).astype(np.int64)
    counts = rng.multinomial(trials, weights / weights.sum(axis=-1, keepdims=True), shape[:-1])
    return np.where(valid[..., None], counts, np.nan)
