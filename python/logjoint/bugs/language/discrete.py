"""The discrete families of BUGS and JAGS that logjoint does not have under a name of its own."""

from typing import Any

import numpy as np

from logjoint.bugs.language.functions import join
from logjoint.bugs.language.mapped import Mapped
from logjoint.bugs.limits import MAX_CELLS
from logjoint.distributions import Categorical, Distribution, Normal
from logjoint.distributions.composed import distinct_rows, inside, repeated, unless_invalid
from logjoint.distributions.multivariate.categories import draw_category, take_chances
from logjoint.distributions.noise import Noise
from logjoint.distributions.supports import Bounded, Integers, Support
from logjoint.errors import ModelError
from logjoint.graph.tracing import is_traced
from logjoint.graph.tracing.functions import formula


class Shifted(Mapped):
    """A distribution on 0, 1, 2... moved to start at `first`: BUGS counts categories from 1."""

    def __init__(self, base: Distribution, first: Any = 1.0) -> None:
        super().__init__(base=base, first=first)

    base: Distribution
    first: Any

    @property
    def support(self) -> Support:
        inner = self.base.support
        assert isinstance(inner, Bounded)
        return Integers(self.first, None if inner.upper is None else inner.upper + self.first)

    def standard(self) -> Distribution:
        return self.base

    def to_standard(self, x: Any) -> Any:
        return x - self.first

    def from_standard(self, z: Any) -> Any:
        return z + self.first

    def logpdf(self, x: Any) -> Any:
        return self.base.logpdf(x - self.first)


class Weighted(Categorical):
    """A categorical distribution whose `probs` need not sum to 1."""

    def check_parameters(self) -> None:
        self._require("probs", are_weights, "at least 0, and not all 0")

    def _logpdf(self, x: Any) -> Any:
        if (logits := self._known_logits(is_normalised=False)) is not None:
            return Categorical(logits=logits).logpdf(x)
        category, known = self._nearest(x)
        table, index = distinct_rows(self.probs, 1)
        logs = np.log(take_chances(table, category, index))
        return inside(known, logs - repeated(np.log(_total(table)), index))

    def _draw(self, noise: Noise) -> Any:
        return unless_invalid(_total(self.probs) > 0, draw_category(noise, self.probs))

    def _log_probs(self) -> Any:
        return np.log(self.probs / _total(self.probs)[..., None])


def are_weights(weights: Any) -> Any:
    return _total(weights) > 0


def _total(weights: Any) -> Any:
    """NaN if a weight is negative."""
    return np.where(weights < 0, np.nan, weights).sum(-1)


def ordered_probit(mu: Any, cuts: Any) -> Distribution:
    """P(Y <= k) = Φ(cuts[k] - mu)."""
    normal = Normal(np.expand_dims(mu, -1), 1.0)
    inner = [normal.log_mass(cuts[..., :-1], cuts[..., 1:])] if cuts.shape[-1] > 1 else []
    masses = join(normal.logcdf(cuts[..., :1]), *inner, normal.logsf(cuts[..., -1:]))
    return Shifted(Categorical(logits=masses))


def hypergeometric(n1: Any, n2: Any, m1: Any, psi: Any) -> Distribution:
    """Fisher's noncentral one: P(y) is proportional to C(n1, y) C(n2, m1 - y) psi^y."""
    if is_traced((n1, n2, m1)):
        raise ModelError("the counts of dhyper must follow from the data")
    first, last = np.maximum(m1 - n2, 0.0), np.minimum(n1, m1)
    if np.any(last < first):
        raise ModelError("dhyper cannot draw more items than there are")
    if np.size(last - first) * np.max(last - first) > MAX_CELLS / 10:
        raise ModelError(
            f"dhyper is limited to {MAX_CELLS // 10:,} possible values in one statement"
        )
    n1, n2, m1, lowest, highest, psi = (
        np.expand_dims(x, -1) for x in (n1, n2, m1, first, last, psi)
    )
    steps = lowest + np.arange(np.max(last - first) + 1)
    y = np.minimum(steps, highest)
    log_counts = -sum(formula("gammaln", count + 1) for count in (y, n1 - y, m1 - y, n2 - m1 + y))
    logits = np.where(steps == y, log_counts, -np.inf) + y * np.log(psi)
    return Shifted(Categorical(logits=logits), first)
