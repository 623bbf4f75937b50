"""The ufuncs of scipy.special, known by name so that SciPy is never imported.

A ufunc, of SciPy or of NumPy, that has a formula of its name in the C++ core goes to that formula.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from logjoint._core import formula_names
from logjoint.graph import build as g
from logjoint.graph.tracing.concrete import BOOL
from logjoint.graph.tracing.dispatch import UFUNCS, implements
from logjoint.graph.tracing.traced import Traced
from logjoint.graph.tracing.ufuncs import formula, lane_op, ufunc, where


def _gammaln(x: Any) -> Traced:
    return formula("gammaln", x)


@ufunc("gammasgn")
def _gamma_sign(x: Traced) -> Traced:
    return where((x < 0) & (np.floor(x) % 2 == 1), -1.0, 1.0)


@ufunc("exprel")
def _exprel(x: Traced) -> Traced:
    # The quotient's slope cancels near 0.
    series = 1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x / 720))))
    return where(abs(x) < 1e-2, series, np.expm1(x) / x)


def _log1p_ratio(x: Traced) -> Traced:
    series = 1 - x * (1 / 2 - x * (1 / 3 - x * (1 / 4 - x * (1 / 5 - x / 6))))
    return where(abs(x) < 1e-3, series, np.log1p(x) / x)


def _box_cox(logarithm: Traced, power: Traced) -> Traced:
    limit = where(power == 0, logarithm, np.expm1(power * logarithm) / power)
    return where(np.isinf(logarithm), limit, logarithm * _exprel(power * logarithm))


@ufunc("rel_entr")
def _relative_entropy(x: Traced, y: Traced) -> Traced:
    return where((x > 0) & (y > 0), x * np.log(x / y), where((x == 0) & (y >= 0), 0.0, np.inf))


@ufunc("binom")
def _binomial_coefficient(n: Traced, k: Traced) -> Traced:
    size = np.exp(_gammaln(n + 1) - _gammaln(k + 1) - _gammaln(n - k + 1))
    return size * _gamma_sign(n + 1) * _gamma_sign(k + 1) * _gamma_sign(n - k + 1)


def _or_quicker(name: str, quick: Callable[..., Traced]) -> Callable[..., Traced]:
    """The formula of this name runs on one number at a time, and `quick` on lanes."""

    def function(*args: Traced) -> Traced:
        exact = formula(name, *args)
        return (
            exact if exact.node.is_constant else Traced(g.optimistic(quick(*args).node, exact.node))
        )

    return function


def _weighted_log(name: str, log: np.ufunc) -> Callable[..., Traced]:
    """With data for weights, it is a plain product, which later passes can take apart."""

    def function(weights: Traced, x: Traced) -> Traced:
        exact = formula(name, weights, x)
        if not weights.node.is_constant or x.node.is_constant:
            return exact
        masked = weights * log(where(weights == 0, x * 0 + 0.5, x))
        quick = g.optimistic((weights * log(x)).node, masked.node, if_regular=True)
        return Traced(g.optimistic(quick, exact.node))

    return function


def _tail(name: str, x: Traced, parameters: tuple[Any, ...], at_ends: dict[float, float]) -> Traced:
    """Bins often start at an end of the support, where a tail's logarithm has no slope."""
    tests = {end: Traced(g.equal_passing_nan(x.node, end), BOOL) for end in at_ends}
    inside = x
    for is_end in tests.values():
        inside = where(is_end, 0.5, inside)
    for end in at_ends:  # Past it a tail is 0 or 1, but SciPy's function is NaN.
        inside = where(inside < end if end else inside > end, inside, np.nan)
    result = formula(name, inside, *parameters).exp()
    for end, is_end in tests.items():
        result = result * ~is_end + at_ends[end] * is_end
    return result


_ON_LANES: dict[str, Callable[..., Traced]] = {
    "gamma": lambda x: lane_op("lgamma", x).exp(),
    "gammainc": lambda a, x: _tail("gamma.logcdf", x, (a, 1.0), {0.0: 0.0}),
    "gammaincc": lambda a, x: _tail("gamma.logsf", x, (a, 1.0), {0.0: 1.0}),
    "betainc": lambda a, b, x: _tail("beta.logcdf", x, (a, b), {0.0: 0.0, 1.0: 1.0}),
    "stdtr": lambda df, x: formula("student_t.logcdf", x, df, 0.0, 1.0).exp(),
}
UFUNCS.update({name: _or_quicker(name, quick) for name, quick in _ON_LANES.items()})
UFUNCS.update(
    {
        name: partial(formula, name)
        for name in formula_names()
        if name not in UFUNCS and "." not in name
    },
    xlogy=_weighted_log("xlogy", np.log),
    xlog1py=_weighted_log("xlog1py", np.log1p),
    psi=partial(formula, "digamma"),
    expit=partial(lane_op, "expit"),
    log_expit=lambda x: -lane_op("softplus", -x),
    exp10=lambda x: np.exp(x * math.log(10)),
    cosm1=lambda x: -2 * np.sin(0.5 * x) ** 2,
    entr=lambda x: where(x < 0, -np.inf, -formula("xlogy", x, x)),
    kl_div=lambda x, y: _relative_entropy(x, y) - x + y,
    huber=lambda delta, r: where(abs(r) <= delta, 0.5 * r**2, delta * (abs(r) - 0.5 * delta)),
    pseudo_huber=lambda delta, r: r**2 / (1 + np.sqrt(1 + (r / delta) ** 2)),
    rgamma=lambda x: _gamma_sign(x) * np.exp(-_gammaln(x)),
    loggamma=lambda x: where(x > 0, _gammaln(x), np.nan),
    beta=lambda a, b: np.exp(formula("betaln", a, b)),
    poch=lambda z, m: _gamma_sign(z + m) * _gamma_sign(z) * np.exp(_gammaln(z + m) - _gammaln(z)),
    erfcinv=lambda y: -formula("ndtri", 0.5 * y) / math.sqrt(2),
    i0=lambda x: np.exp(abs(x)) * formula("i0e", x),
    boxcox=lambda x, power: _box_cox(np.log(x), power),
    boxcox1p=lambda x, power: _box_cox(np.log1p(x), power),
    inv_boxcox=lambda y, power: np.exp(y * _log1p_ratio(power * y)),
    inv_boxcox1p=lambda y, power: np.expm1(y * _log1p_ratio(power * y)),
)
implements(np.i0)(UFUNCS["i0"])
