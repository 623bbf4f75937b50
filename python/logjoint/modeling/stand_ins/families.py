"""The densities and tails of scipy.stats, on traced values, as those of our own families."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from logjoint import distributions as ours
from logjoint.graph.tracing import TracingError, as_traced, functions, is_traced

# From SciPy's shape parameters to the family with loc 0 and scale 1.
_CONTINUOUS: dict[str, Callable[..., Any]] = {
    "norm": lambda: ours.Normal(0, 1),
    "t": lambda df: ours.StudentT(df, 0, 1),
    "cauchy": lambda: ours.Cauchy(0, 1),
    "laplace": lambda: ours.Laplace(0, 1),
    "logistic": lambda: ours.Logistic(0, 1),
    "gumbel_r": lambda: ours.Gumbel(0, 1),
    "skewnorm": lambda a: ours.SkewNormal(0, 1, a),
    "truncnorm": lambda a, b: ours.Truncated(ours.Normal(0, 1), a, b),
    "halfnorm": lambda: ours.HalfNormal(1),
    "halfcauchy": lambda: ours.HalfCauchy(1),
    "lognorm": lambda s: ours.LogNormal(0, s),
    "expon": lambda: ours.Exponential(1),
    "gamma": lambda a: ours.Gamma(a, 1),
    "invgamma": lambda a: ours.InverseGamma(a, 1),
    "chi2": lambda df: ours.ChiSquared(df),
    "weibull_min": lambda c: ours.Weibull(c, 1),
    "pareto": lambda b: ours.Pareto(b, 1),
    "beta": lambda a, b: ours.Beta(a, b),
    "uniform": lambda: ours.Uniform(0, 1),
}
_DISCRETE: dict[str, Callable[..., Any]] = {
    "bernoulli": lambda p: ours.Bernoulli(probs=p),
    "binom": lambda n, p: ours.Binomial(n, probs=p),
    "betabinom": lambda n, a, b: ours.BetaBinomial(n, a, b),
    "poisson": lambda mu: ours.Poisson(rate=mu),
    "nbinom": lambda n, p: ours.NegativeBinomial(n * (1 - p) / p, n),
    "geom": lambda p: ours.Geometric(p),
}
_LOGARITHMS = {"pdf": "logpdf", "pmf": "logpdf", "cdf": "logcdf", "sf": "logsf"}
_METHODS = {*_LOGARITHMS, *(f"log{name}" for name in _LOGARITHMS), "ppf"}


def _multivariate_normal(x: Any, mean: Any = 0.0, cov: Any = 1.0) -> Any:
    if np.ndim(cov := as_traced(cov)) < 2:
        cov = cov * np.eye(as_traced(x).shape[-1])
    return ours.MultivariateNormal(mean, cov=cov).logpdf(x)


def _scalar(name: str, method: str, x: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    make = _CONTINUOUS.get(name) or _DISCRETE[name]
    names = (*make.__code__.co_varnames, "loc", "scale")
    given = {
        key: as_traced(value)
        for key, value in (dict(zip(names, args, strict=False)) | kwargs).items()
    }
    loc, scale = given.pop("loc", 0), given.pop("scale", 1)
    if method == "ppf":
        return loc + scale * functions.formula("ndtri", x)
    if name in _DISCRETE:  # SciPy's geometric counts trials, and ours failures.
        return getattr(make(**given), method)(as_traced(x) - loc - (name == "geom"))
    standard = (as_traced(x) - loc) / scale
    if method in ("cdf", "sf"):  # As a probit link, which a likelihood knows by this formula.
        checked = np.where(scale > 0, standard, np.nan)
        return functions.formula("ndtr", checked if method == "cdf" else -checked)
    result = getattr(make(**given), method)(standard)
    return result - np.log(scale) if method == "logpdf" else np.where(scale > 0, result, np.nan)


def _call(family: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    if not is_traced((*args, *kwargs.values())):
        return getattr(family, method)(*args, **kwargs)
    name, kind = type(family).__name__.removesuffix("_gen"), method.removeprefix("log")
    x, *rest = args or [kwargs.pop(key) for key in ("x", "k", "q") if key in kwargs]
    if name == "multivariate_normal" and kind == "pdf":
        result = _multivariate_normal(x, *rest, **kwargs)
    elif name == "norm" and method in ("cdf", "sf"):
        return _scalar(name, method, x, rest, kwargs)
    elif name in _CONTINUOUS | _DISCRETE and (kind != "ppf" or name == "norm"):
        result = _scalar(name, _LOGARITHMS.get(kind, kind), x, rest, kwargs)
    else:
        raise TracingError(
            f"scipy.stats.{name}.{method} cannot take a value that depends on a parameter. Use "
            "one of logjoint's distributions, write out its formula, or use lj.external"
        )
    return np.exp(result) if method in _LOGARITHMS else result


def method_of(family: Any, name: str) -> Any:
    """An attribute of one of SciPy's distributions."""
    return partial(_call, family, name) if name in _METHODS else getattr(family, name)


class Frozen:
    """One of SciPy's distributions with its parameters."""

    def __init__(self, family: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._family, self._args, self._kwargs = family, args, kwargs

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _METHODS and hasattr(self._family, name):
            return lambda x: _call(self._family, name, x, *self._args, **self._kwargs)
        return getattr(self._family(*self._args, **self._kwargs), name)
