"""A Poisson's or a negative binomial's tail at a small known count, as a polynomial.

Both have P(k) = P(0) c[k] t^k. The lower tail is the first few terms. The upper one is its
complement, or where that would cancel the next few, which there fall quickly.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from logjoint.graph.node import Node, apply, constant, number
from logjoint.graph.ops.elementwise import where

_MOST_TERMS = 24
_NEGLIGIBLE = 1e-12
_LEAST_COMPLEMENT = 1e-6  # It keeps ten digits.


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


# The series, and how many terms it takes for each count of the lower tail.
_FAMILIES: dict[str, tuple[Callable[..., _Series], int]] = {
    "poisson": (_poisson, 2),
    "poisson_log": (lambda log_rate: _poisson(apply("exp", log_rate)), 2),
    "negative_binomial": (_negative_binomial, 3),
}


def summed_tail(name: str, args: Sequence[Node], with_slopes: bool) -> Node | None:
    """The formula, NaN where it would be inaccurate; or None if it is no such tail."""
    family, _, side = name.partition(".")
    if family not in _FAMILIES or side not in ("logcdf", "logsf"):
        return None
    (make, growth), bound = _FAMILIES[family], number(args[0])
    if bound is None or not 0 <= bound < (_MOST_TERMS - 3) // growth:
        return None
    first = math.floor(bound) + 1
    value, *slopes = _tail(make(*args[1:]), first, growth * first + 3, side == "logsf")
    return apply("with_slopes", value, *slopes) if with_slopes else value


def _tail(series: _Series, first: int, last: int, is_upper: bool) -> list[Node]:
    """The log of P(X >= first), or of its complement, and then each variable and its slope."""
    log_zero, t, log_t, log_odds, dispersion = series
    c, d_c = _coefficients(dispersion, last)
    reach = apply("log", c[first] / c[last] * _NEGLIGIBLE) * (1 / (last - first))
    is_small = apply("less", log_t, reach)
    zero, power = apply("exp", log_zero), _polynomial(t, [*[constant(0.0)] * first, c[first]])
    below, above = _polynomial(t, c[:first]), _polynomial(t, c[first:])
    lower = zero * below
    if is_upper:
        rest = where(is_small, above * apply("reciprocal", c[first]) - 1.0, -lower)
        log_factor = where(is_small, log_zero + log_t * first + apply("log", c[first]), 0.0)
        share = apply("reciprocal", rest + 1.0)
        by_odds = where(is_small, 1.0, zero * power) * share * first
    else:
        upper = zero * power * above * apply("reciprocal", c[first])
        rest, log_factor = where(is_small, -upper, below - 1.0), where(is_small, 0.0, log_zero)
        share = apply("reciprocal", below)
        by_odds = power * share * -first
    slopes = [log_odds, by_odds]
    if dispersion is not None and not dispersion.is_constant:
        d_zero, d_below = log_zero * apply("reciprocal", dispersion), _polynomial(t, d_c[:first])
        if is_upper:
            d_above = _polynomial(t, d_c[first:]) * apply("reciprocal", c[first])
            d_lower = zero * d_below + lower * d_zero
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


def _polynomial(t: Node, coefficients: Sequence[Node]) -> Node:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * t + coefficient
    return total
