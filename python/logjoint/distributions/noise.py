"""Sources of randomness, so that a family spells its draws once for arrays and for the graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Node, Shape
from logjoint.graph.tracing import Traced, as_node

TINY = float(np.finfo(float).tiny)
HUGE = float(np.finfo(float).max)
# From this variance up a count's skewness is below 1e-6, and NumPy's samplers lose precision.
_NORMAL_FROM = 1e12


class Noise:
    """Arrays of one shape from NumPy's generator. Invalid parameters give NaN."""

    def __init__(self, rng: Any, shape: Shape) -> None:
        self.rng, self.shape = rng, shape

    def draw(self, sampler: Callable[..., Any], *parameters: Any) -> Any:
        """`sampler(rng, shape, *parameters)`, where the shape is None for one number."""
        return sampler(self.rng, self.shape or None, *parameters)

    def normal(self) -> Any:
        return self.draw(np.random.Generator.standard_normal)

    def uniform(self) -> Any:
        """From 0 up to, but never, 1."""
        return self.draw(np.random.Generator.random)

    def exponential(self) -> Any:
        return self.draw(np.random.Generator.standard_exponential)

    def gamma(self, concentration: Any) -> Any:
        return self.draw(_gamma, concentration)

    def unit_gamma(self, concentration: Any) -> Any:
        """A gamma with mean 1. The concentration may be infinite."""
        finite = np.minimum(concentration, HUGE / 2)
        return self.gamma(finite) / finite

    def beta(self, alpha: Any, beta: Any) -> Any:
        return self.draw(_beta, alpha, beta)

    def poisson(self, rate: Any) -> Any:
        return self.draw(_poisson, rate)

    def binomial(self, n: Any, probs: Any) -> Any:
        return self.draw(_binomial, n, probs)


class TracedNoise(Noise):
    """The same as traced values, which depend on a stream of the graph."""

    rng: Node

    def draw(self, sampler: Callable[..., Any], *parameters: Any) -> Any:
        nodes = [g.broadcast_to(as_node(each), self.shape) for each in parameters]
        return Traced(g.random_draw(sampler, self.rng, nodes, self.shape))


def clipped(draws: Any, lowest: float, highest: float) -> Any:
    if isinstance(draws, float):
        return lowest if draws < lowest else highest if draws > highest else draws
    return np.minimum(np.maximum(draws, lowest), highest)


def where_valid(valid: Any, draw: Callable[..., Any], *parameters: Any) -> Any:
    """`draw(*parameters)`, with NaN where they are not valid. All ones must be valid."""
    if valid is True or np.all(valid):
        return draw(*parameters)
    return np.where(valid, draw(*(np.where(valid, each, 1.0) for each in parameters)), np.nan)


def _gamma(rng: np.random.Generator, shape: Any, concentration: Any) -> Any:
    return where_valid(concentration > 0, lambda a: rng.standard_gamma(a, shape), concentration)


def _beta(rng: np.random.Generator, shape: Any, alpha: Any, beta: Any) -> Any:
    return where_valid((alpha > 0) & (beta > 0), lambda a, b: rng.beta(a, b, shape), alpha, beta)


def _poisson(rng: np.random.Generator, shape: Any, rate: Any) -> Any:
    ordinary = (rate >= 0) & (rate < _NORMAL_FROM)
    counts = where_valid(ordinary, lambda mean: rng.poisson(mean, shape), rate)
    return _normal_where(rate >= _NORMAL_FROM, rng, shape, counts, rate, rate)


def _binomial(rng: np.random.Generator, shape: Any, n: Any, probs: Any) -> Any:
    def count(trials: Any, chance: Any) -> Any:
        return rng.binomial(np.asarray(trials).astype(np.int64), chance, shape)

    valid = (n >= 0) & (probs >= 0) & (probs <= 1)
    variance = n * probs * (1 - probs)
    countless = valid & (n > 2.0**62)
    counts = where_valid(valid & (n <= 2.0**62), count, n, probs)
    if countless is not False and np.any(countless):
        rare = _poisson(rng, shape, n * np.minimum(probs, 1 - probs))
        counts = np.where(countless, np.where(probs < 0.5, rare, n - rare), counts)
    return _normal_where(
        valid & (variance >= _NORMAL_FROM), rng, shape, counts, n * probs, variance
    )


def _normal_where(
    huge: Any, rng: np.random.Generator, shape: Any, counts: Any, mean: Any, variance: Any
) -> Any:
    if huge is False or not np.any(huge):
        return counts
    spread = np.sqrt(np.clip(variance, 0, HUGE)) * rng.standard_normal(shape)
    return np.where(huge, np.rint(mean + spread), counts)
