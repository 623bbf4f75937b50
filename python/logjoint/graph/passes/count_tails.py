"""A Poisson's or a negative binomial's tail at small known counts, as a polynomial.

Both have P(k) = P(0) c[k] t^k. The lower tail is the first few terms. The upper one is its
complement, or where that would cancel the next few, which there fall quickly.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from logjoint.graph.node import Node, apply, constant
from logjoint.graph.ops.elementwise import where

_NEGLIGIBLE = 1e-12
_LEAST_COMPLEMENT = 1e-6  # It keeps ten digits.
_WIDEST_WINDOW, _LEAST_SUM = 32, 1e-280


class _Series(NamedTuple):
    log_zero: Node
    t: Node
    log_t: Node
    log_odds: Node  # The upper tail from k has the slope k P(k) in this.
    dispersion: Node | None = None


def _poisson(rate: Node) -> _Series:
    return _Series(-rate, rate, apply("log", rate), apply("log", rate))


def _negative_binomial(mean: Node, dispersion: Node) -> _Series:
    log_odds = apply("log", mean) - apply("log", dispersion)
    odds = mean * apply("reciprocal", dispersion)
    depth, t = apply("log1p", odds), odds * apply("reciprocal", odds + 1.0)
    return _Series(-(depth * dispersion), t, log_odds - depth, log_odds, dispersion)


class _Family(NamedTuple):
    series: Callable[..., _Series]
    terms_a_count: int  # for the upper tail to settle wherever the complement fails
    most_counts: int  # More would take too long to compile.
    takes_rows: bool  # whether each row may have a count of its own


_FAMILIES = {
    "poisson": _Family(_poisson, 2, 32, True),
    "poisson_log": _Family(lambda log_rate: _poisson(apply("exp", log_rate)), 2, 32, True),
    "negative_binomial": _Family(_negative_binomial, 3, 7, False),
}


def summed_tail(name: str, args: Sequence[Node], with_slopes: bool) -> Node | None:
    """The formula, NaN where it would be inaccurate; or None if it is no such tail."""
    stem, _, side = name.partition(".")
    if stem in _FAMILIES and side == "log_mass":
        return _summed_window(_FAMILIES[stem], *args)
    if stem not in _FAMILIES or side not in ("logcdf", "logsf") or not args[0].is_constant:
        return None
    family, is_upper = _FAMILIES[stem], side == "logsf"
    first = np.maximum(np.floor(args[0].value) + 1, 0)
    least, most = first.min(), first.max()
    if not (most <= family.most_counts and most > 0 and (is_upper or least > 0)):
        return None
    if least < most and not family.takes_rows:
        return None
    series, last = family.series(*args[1:]), family.terms_a_count * int(most) + 3
    cut = _Cut((first if least < most else most).astype(int), series.t)
    value, *slopes = _tail(series, cut, last, is_upper)
    return apply("with_slopes", value, *slopes) if with_slopes else value


def _summed_window(family: _Family, lower: Node, upper: Node, *parameters: Node) -> Node | None:
    """The same between two counts, where nothing cancels."""
    if not (lower.is_constant and upper.is_constant):
        return None
    first, stop = np.maximum(np.ceil(lower.value), 0), np.floor(upper.value) + 1
    if not (np.all(first < stop) and stop.max() <= _WIDEST_WINDOW):
        return None
    series, last = family.series(*parameters), int(stop.max()) - 1
    start, end = (_Cut(x.astype(int), series.t) for x in (first, stop))
    every, _ = _coefficients(series.dispersion, last)
    total = end.below([start.choose(k, constant(0.0), c) for k, c in enumerate(every)])
    is_trusted = apply("less", _LEAST_SUM, total + series.log_t * 0.0)
    return series.log_zero + apply("log", where(is_trusted, total, math.nan))


class _Cut:
    """Sums of powers of t on either side of the first count of the upper tail."""

    def __init__(self, first: Any, t: Node) -> None:
        self.first, self._t, self._least, self._most = first, t, first.min(), first.max()
        # As this depends on t, comparisons with it do not each become an array of constants.
        self._rows = where(apply("less", t, 0.0), math.nan, first)

    def choose(self, k: int, before: Node, after: Node) -> Node:
        if self._least <= k < self._most:
            return where(apply("less", float(k), self._rows), before, after)
        return before if k < self._least else after

    def power(self) -> Node:
        """t^first"""
        total = constant(1.0)
        for k in range(self._most):
            total = self.choose(k, total * self._t, total)
        return total

    def below(self, c: Sequence[Node]) -> Node:
        """The sum of c[k] t^k before the cut."""
        zero = constant(0.0)
        total = self.choose(self._most - 1, c[self._most - 1], zero)
        for k in reversed(range(self._most - 1)):
            total = total * self._t + self.choose(k, c[k], zero)
        return total

    def above(self, c: Sequence[Node]) -> Node:
        """The sum of c[k] t^(k - first) from the cut on."""
        total = c[-1]
        for k in reversed(range(self._least, len(c) - 1)):
            total = self.choose(k, total, total * self._t + c[k])
        return total

    def at(self, c: Sequence[Node]) -> Node:
        """c[first]"""
        if self._least == self._most:
            return c[int(self._most)]
        return constant(np.array([each.value for each in c])[self.first])


def _tail(series: _Series, cut: _Cut, last: int, is_upper: bool) -> list[Node]:
    """The log of P(X >= first), or of its complement, and then each variable and its slope."""
    log_zero, _, log_t, log_odds, dispersion = series
    c, d_c = _coefficients(dispersion, last)
    first, c_first = constant(cut.first), cut.at(c)
    reach = apply("log", c_first / c[last] * _NEGLIGIBLE) * (1.0 / (last - first))
    is_small = apply("less", log_t, reach)
    zero, power = apply("exp", log_zero), cut.power()
    below, above = cut.below(c), cut.above(c)
    lower, inverse = zero * below, apply("reciprocal", c_first)
    if is_upper:
        rest = where(is_small, above * inverse - 1.0, -lower)
        log_factor = where(is_small, log_zero + log_t * first + apply("log", c_first), 0.0)
        share = apply("reciprocal", rest + 1.0)
        by_odds = where(is_small, 1.0, zero * (power * c_first)) * share * first
    else:
        rest = where(is_small, -(zero * power * above), below - 1.0)
        log_factor, share = where(is_small, 0.0, log_zero), apply("reciprocal", below)
        by_odds = power * c_first * share * -first
    slopes = [log_odds, by_odds]
    if dispersion is not None and not dispersion.is_constant:
        d_zero, d_below = log_zero * apply("reciprocal", dispersion), cut.below(d_c)
        if is_upper:
            d_above, d_lower = cut.above(d_c) * inverse, zero * d_below + lower * d_zero
            slopes += dispersion, where(is_small, d_zero + d_above * share, -(d_lower * share))
        else:
            slopes += dispersion, d_zero + d_below * share
    # The comparison also fails for an invalid or a huge parameter, which makes one side NaN.
    limit = where(is_small, math.inf, 1 - _LEAST_COMPLEMENT)
    is_trusted = apply("less", lower + (log_t + c[last]) * 0.0, limit)
    return [apply("log1p", rest) + log_factor + where(is_trusted, 0.0, math.nan), *slopes]


def _coefficients(dispersion: Node | None, last: int) -> tuple[list[Node], list[Node]]:
    """c[0] to c[last], and their slopes in the dispersion."""
    if dispersion is None:
        return [constant(1 / math.factorial(k)) for k in range(last + 1)], []
    c, d_c = [constant(1.0)], [constant(0.0)]
    for k in range(last):
        factor = dispersion + float(k)
        d_c.append((d_c[k] * factor + c[k]) * (1 / (k + 1)))
        c.append(c[k] * factor * (1 / (k + 1)))
    return c, d_c
