"""A family's draws within bounds, which are right however far out those are."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from logjoint.distributions.noise import Noise
from logjoint.distributions.supports import Bounded, tighter
from logjoint.graph.node import Shape
from logjoint.graph.ops.formula import find_formula

# Rejection goes on while a round accepts this share. Inverting many real numbers together costs
# about ten draws each, and anything else a hundred.
_WORTHWHILE_ACCEPTANCE, _WORTHWHILE_AMONG_MANY = 0.02, 0.15
_FEWEST_TOGETHER = 64
_MOST_STEPS = 16


@np.errstate(all="ignore")
def draw_between(family: Any, rng: Any, shape: Shape, *arguments: Any) -> Any:
    """A closed form, or else rejection while it pays and then inversion.

    The arguments are two bounds and the parameters.
    """
    if family._draw_between is not None:
        return np.asarray(family._draw_between(Noise(rng, shape), *arguments))
    draws = np.empty(shape).ravel()
    waiting = np.arange(draws.size)
    given = [np.broadcast_to(each, shape).ravel() if np.ndim(each) else each for each in arguments]
    while count := waiting.size:
        draws[waiting] = tried = family._draw(Noise(rng, waiting.shape), *given[2:])
        rejected = np.flatnonzero(~((tried >= given[0]) & (tried <= given[1])))
        waiting, given = waiting[rejected], _rows(given, rejected)
        are_many = waiting.size >= _FEWEST_TOGETHER and not family.is_discrete
        least = _WORTHWHILE_AMONG_MANY if are_many else _WORTHWHILE_ACCEPTANCE
        if waiting.size > (1 - least) * count:
            given = [np.maximum(rng.random(waiting.size), 2.0**-54), *given]
            exact = find_formula(family.formula + ".quantile")
            draws[waiting] = quantiles(family, *given) if are_many else exact(*given)
            break
    return draws.reshape(shape)


@np.errstate(all="ignore")
def quantiles(family: Any, levels: Any, lower: Any, upper: Any, *parameters: Any) -> Any:
    """A continuous family's quantiles within bounds: on lanes, and by its exact formula for any
    that do not settle there."""
    names = ("logpdf", "logcdf", "logsf", "quantile")
    logpdf, logcdf, logsf, exact = (find_formula(f"{family.formula}.{name}") for name in names)
    if isinstance(support := type(family).support, Bounded):  # It depends on no parameter.
        lower = tighter(np.maximum, lower, support.lower)
        upper = tighter(np.minimum, upper, support.upper)
    given, found = [levels, lower, upper, *parameters], np.empty(len(levels))
    is_high = np.broadcast_to(logcdf(lower, *parameters) > logsf(upper, *parameters), found.shape)
    if (rows := np.flatnonzero(is_high)).size:
        level, low, high, *rest = _rows(given, rows)
        found[rows] = _newton(logsf, logpdf, 1.0, level, low, high, rest)
    if (rows := np.flatnonzero(~is_high)).size:
        level, low, high, *rest = _rows(given, rows)
        found[rows] = _newton(logcdf, logpdf, -1.0, level, high, low, rest)
    if (rows := np.flatnonzero(np.isnan(found))).size:
        found[rows] = exact(*_rows(given, rows))
    return found


def _newton(
    tail: Callable[..., Any],
    logpdf: Callable[..., Any],
    direction: float,
    levels: Any,
    start: Any,
    end: Any,
    parameters: list[Any],
) -> Any:
    """Newton's method on the log of a tail that falls from `start` to `end`; NaN if it fails."""
    first, last = tail(start, *parameters), tail(end, *parameters)
    fall, lost = first - last, -np.expm1(last - first)
    passed, left = (levels, 1 - levels) if direction > 0 else (1 - levels, levels)
    drop = np.where(
        passed < 0.5, np.log1p(-passed * lost), np.log(np.exp(last - first) + left * lost)
    )
    # The tail's rounding must be a small part of its fall across the window.
    tolerance = 1e-7 * np.minimum(fall, 1.0)
    target = np.where(tolerance > 1e-12 * (1 - first), first + drop, np.nan)
    found, rows = np.full(len(levels), np.nan), np.arange(len(levels))
    x, height = start, first
    for _ in range(_MOST_STEPS):
        miss = height - target
        step, room = miss * np.exp(height - logpdf(x, *parameters)), abs(end - x)
        # A step past the end is taken in the log of the distance from it.
        moved = np.where(step < room, x + direction * step, end + (x - end) * np.exp(-step / room))
        x = np.maximum(moved, start) if direction > 0 else np.minimum(moved, start)
        is_done = abs(miss) < tolerance
        found[rows[is_done]] = x[is_done]
        going = np.flatnonzero(~is_done & np.isfinite(x) & (step != 0))
        if not going.size:
            break
        if going.size < rows.size:
            rows, x, target, tolerance, start, end, *parameters = _rows(
                [rows, x, target, tolerance, start, end, *parameters], going
            )
        height = tail(x, *parameters)
    return found


def _rows(arrays: Sequence[Any], rows: Any) -> list[Any]:
    return [each[rows] if np.ndim(each) else each for each in arrays]
