"""Weighted sums of distributions."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from logjoint.distributions.base import Distribution
from logjoint.distributions.combinators.components import Components, hull
from logjoint.distributions.combinators.limits import between, scalar_base
from logjoint.distributions.composed import (
    ComposedScalar,
    distinct_rows,
    draw_from,
    repeated,
    unless_invalid,
    with_shape,
)
from logjoint.distributions.multivariate.categories import draw_category
from logjoint.distributions.multivariate.softmax import logits_behind
from logjoint.distributions.noise import Noise
from logjoint.distributions.supports import Integers, Interval, Simplex, Support, WithAtoms
from logjoint.graph.node import Shape
from logjoint.graph.ops.markov import log_add
from logjoint.graph.tracing import Traced, as_node, functions


class Mixture(ComposedScalar):
    """The sum of `weights[k]` times the density of component k.

    `components` is a list of distributions, or one whose last batch axis runs over them.
    """

    event_ndims: ClassVar[Mapping[str, int]] = {"weights": 1}
    weights: Any
    components: Components

    def __init__(self, weights: Any, components: Any) -> None:
        super().__init__(weights=weights)
        self.components = Components("Mixture", components, *self._last_axes("weights", 1))

    @property
    def event_shape(self) -> Shape:  # type: ignore[override]
        return self.components.event_shape

    @cached_property
    def support(self) -> Support:
        return self.components.support

    def check_parameters(self) -> None:
        self._require_in("weights", Simplex())
        self.components.check_parameters()

    def far_logpdf_between(self, x: Any, lower: Any, upper: Any) -> Any:
        """A mixture of the truncated components, weighed by their masses relative to the most."""
        masses = self.components.stacked("log_mass", lower, upper)
        masses = np.where(self.weights == 0, -np.inf, masses)
        relative = masses - functions.stop_gradient(masses.max(axis=-1, keepdims=True))
        densities = self.components.stacked("far_logpdf_between", x, lower, upper)
        terms = np.where(masses == -np.inf, -np.inf, relative + densities)
        return self._mixed(terms) - self._mixed(relative)

    def _check_event(self, shape: Shape) -> None:
        """Left to the components."""

    def _logpdf(self, x: Any) -> Any:
        return self._mixed(self.components.each("logpdf", x))

    def _log_mass(self, lower: Any, upper: Any) -> Any:
        return self._mixed(self.components.each("log_mass", lower, upper))

    def _log_above(self, x: Any) -> Any:
        return self._mixed(self.components.each("logsf", x))

    def _mixed(self, logs: Any) -> Any:
        weights, index = distinct_rows(self.weights, 1)
        result = _weighed(logs, np.log(weights), index)
        checked = unless_invalid(repeated(Simplex().contains(weights), index), result)
        varies_by_row = type(weights) is Traced and weights.ndim > 1
        if not varies_by_row or not (logits := logits_behind(weights.node)):
            return checked
        total = functions.logsumexp(Traced(logits), -1)
        quick = _weighed(logs, Traced(logits), index) - repeated(total, index)
        return functions.optimistic(quick, checked)

    def _draw(self, noise: Noise) -> Any:
        batch = noise.shape[: len(noise.shape) - len(self.event_shape)]
        labels = draw_category(with_shape(noise, batch), self.weights)
        return self.components.draw(noise, unless_invalid(Simplex().contains(self.weights), labels))


def _weighed(logs: Any, log_weights: Any, index: Any) -> Any:
    """The log of the weighted sum, given a list of logs or an array with an axis for them."""
    if not isinstance(logs, list):
        return functions.logsumexp(repeated(log_weights, index) + logs, -1)
    terms = [repeated(log_weights[..., k], index) + each for k, each in enumerate(logs)]
    total = log_add([as_node(term) for term in terms])
    return Traced(total) if any(type(x) is Traced for x in terms) else total.value


class ZeroInflated(ComposedScalar):
    """0 with probability `zero_probs`, and otherwise a value from the base.

    With a continuous base, the result at 0 is that probability alone.
    """

    base: Distribution
    zero_probs: Any

    def __init__(self, base: Distribution, zero_probs: Any) -> None:
        super().__init__(base=scalar_base(self, base), zero_probs=zero_probs)

    @cached_property
    def support(self) -> Support:
        return hull(
            [self.base.support, (Integers if self.base.is_discrete else WithAtoms)(0.0, 0.0)]
        )

    def check_parameters(self) -> None:
        self._require_in("zero_probs", Interval(0.0, 1.0))
        self.base.check_parameters()

    def far_logpdf_between(self, x: Any, lower: Any, upper: Any) -> Any:
        """With so little probability between the bounds, the added zeros have none there."""
        valid = (self.zero_probs >= 0) & (self.zero_probs < 1)
        return unless_invalid(valid, self.base.far_logpdf_between(x, lower, upper))

    def _logpdf(self, x: Any) -> Any:
        own = self.base.logpdf(x)
        if self.is_discrete:
            return self._inflated(x == 0, own)
        if isinstance(self.base.support, WithAtoms):
            return self._inflated(x == 0, np.where(x == 0, self.base.log_mass(0.0, 0.0), own))
        at_zero = unless_invalid(self.zero_probs <= 1, np.log(self.zero_probs))
        return np.where(x == 0, at_zero, self._inflated(False, own))

    def _log_mass(self, lower: Any, upper: Any) -> Any:
        return self._inflated(between(0.0, lower, upper), self.base.log_mass(lower, upper))

    def _log_above(self, x: Any) -> Any:
        return self._inflated(x < 0, self.base.logsf(x))

    def _inflated(self, has_zero: Any, own: Any) -> Any:
        chance = self.zero_probs
        result = np.log1p(-chance) + own
        if isinstance(has_zero, Traced) or np.any(has_zero):
            result = np.where(has_zero, np.logaddexp(np.log(chance), result), result)
        # Bounds can show that nothing is below 0, but not that nothing is NaN.
        return unless_invalid(np.logical_not(chance < 0), result)

    def _draw(self, noise: Noise) -> Any:
        drawn = np.where(noise.uniform() < self.zero_probs, 0, draw_from(noise, self.base))
        return unless_invalid(between(self.zero_probs, 0, 1), drawn)
