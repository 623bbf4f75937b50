"""Densities and probabilities given that a scalar lies within bounds.

Each is a difference of two logarithms, which far in a tail are huge and nearly equal. There the
distribution's `far_logpdf_between` answers instead, or gives NaN if it cannot.
"""

from typing import Any

import numpy as np

from logjoint import _core
from logjoint.distributions.supports import choose
from logjoint.errors import ModelError
from logjoint.graph.tracing import Traced, functions

# A difference keeps six digits while its terms are no more than this many times its size.
_MOST_CANCELLED = 1e9


@np.errstate(all="ignore")
def logpdf_between(distribution: Any, x: Any, lower: Any, upper: Any) -> Any:
    """See `Distribution.logpdf_between`."""
    own, mass = distribution.logpdf(x), distribution.log_mass(lower, upper)
    is_near = mass > -_core.LARGE
    if not isinstance(is_near, Traced) and np.all(is_near):
        return own - mass
    lower, upper = _or(lower, -np.inf), _or(upper, np.inf)
    far = distribution.far_logpdf_between(*_emptied(is_near, x, lower), upper)
    exact = choose(is_near, own - mass, far)
    if not isinstance(exact, Traced):
        _refuse_lost(distribution, exact, mass, np.isfinite(own) & (lower <= x) & (x <= upper))
    return _joined(own, mass, exact)


@np.errstate(all="ignore")
def log_mass_between(distribution: Any, first: Any, last: Any, lower: Any, upper: Any) -> Any:
    """See `Distribution.log_mass_between`."""
    part, whole = distribution.log_mass(first, last), distribution.log_mass(lower, upper)
    is_near = whole > -_core.LARGE
    if not isinstance(is_near, Traced) and np.all(is_near):
        return part - whole
    # The ratio of the two truncated densities, at the part's higher end.
    first, lower = _emptied(is_near, _or(first, -np.inf), _or(lower, -np.inf))
    last, upper = _or(last, np.inf), _or(upper, np.inf)
    start, end = (np.ceil(first), np.floor(last)) if distribution.is_discrete else (first, last)
    heights = [distribution.far_logpdf_between(x, lower, upper) for x in (start, end)]
    is_start = heights[0] > heights[1]
    own = distribution.far_logpdf_between(np.where(is_start, start, end), first, last)
    far = np.where(is_start, *heights) - own
    exact = np.where(~is_near & np.isfinite(far), far, difference_or_nan(part, whole))
    if not isinstance(exact, Traced):
        _refuse_lost(distribution, exact, whole, np.isfinite(part))
    return _joined(part, whole, exact)


def difference_or_nan(own: Any, mass: Any) -> Any:
    """`own - mass`, and NaN where too few of its digits are left."""
    difference = own - mass
    is_lost = (mass < -_MOST_CANCELLED * (1 + abs(difference))) | (mass == -np.inf)
    return choose(is_lost, np.nan, difference)


def _or(bound: Any, absent: float) -> Any:
    return absent if bound is None else bound


def _emptied(is_near: Any, *values: Any) -> list[Any]:
    """The far formulas are slow, but return at once from a window that starts at infinity."""
    return [choose(is_near, np.inf, value) for value in values]


def _joined(own: Any, mass: Any, exact: Any) -> Any:
    if isinstance(mass, Traced):
        return functions.optimistic(own - functions.formula("truncation.log_divisor", mass), exact)
    return exact if isinstance(exact, Traced) else exact[()]


def _refuse_lost(distribution: Any, exact: Any, mass: Any, is_possible: Any) -> None:
    if np.any(is_lost := np.isnan(exact) & is_possible & ~np.isnan(mass)):
        raise ModelError(
            f"{distribution!r} is truncated too far in a tail to keep six digits: the log of the "
            f"probability between the bounds is {np.where(is_lost, mass, 0.0).min():.3g}"
        )
