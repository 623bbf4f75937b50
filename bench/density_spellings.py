"""Likelihoods as families, by hand and in BUGS, with their links and chances spelt several ways."""

import numpy as np

import logjoint as lj

from .spellings import Spellings, in_bugs, spellings


def _expit(x):
    return 1 / (1 + np.exp(-x))


def _coefficients(count):
    return lj.sample("b", lj.Normal(0, 1), shape=count)


def exposures(N: int = 800, J: int = 30) -> Spellings:
    rng = np.random.default_rng(1)
    x, group, effort = rng.normal(size=N), rng.integers(J, size=N), rng.uniform(1, 5, N)
    y = rng.poisson(effort)

    def log_rate(x, group, effort, y):
        b = _coefficients(J + 1)
        lj.sample("y", lj.Poisson(log_rate=np.log(effort) + b[J] * x + b[group]), obs=y)

    def product_of_factors(x, group, effort, y):
        b = _coefficients(J + 1)
        lj.sample("y", lj.Poisson(rate=effort * np.exp(b[J] * x) * np.exp(b)[group]), obs=y)

    return spellings([log_rate, product_of_factors], x, group, effort, y)


def dispersed_counts(N: int = 1000) -> Spellings:
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=N), rng.poisson(4, N)

    def family(x, y):
        b, k = _coefficients(2), lj.sample("k", lj.Exponential(1))
        lj.sample("y", lj.NegativeBinomial(np.exp(b[0] + b[1] * x), k), obs=y)

    text = """model {
      for (j in 1:2) { b[j] ~ dnorm(0, 1) }
      k ~ dexp(1)
      for (n in 1:N) { y[n] ~ dnegbin(k / (k + exp(b[1] + b[2] * x[n])), k) }
    }"""
    return spellings([family], x, y) | in_bugs(text, N=N, x=x, y=y)


def shares(N: int = 200, C: int = 4) -> Spellings:
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(N, 1)), rng.multinomial(20, np.ones(C) / C, N)

    def predictor(x):
        b = _coefficients((2, C))
        return b[0] + b[1] * x

    def logits(x, y):
        lj.sample("y", lj.Multinomial(20, logits=predictor(x)), obs=y)

    def softmax(x, y):
        lj.sample("y", lj.Multinomial(20, probs=lj.softmax(predictor(x), axis=1)), obs=y)

    def by_hand(x, y):
        weights = np.exp(predictor(x))
        lj.factor("y", y * np.log(weights / weights.sum(axis=1, keepdims=True)))

    return spellings([logits, softmax, by_hand], x, y)


def hurdle(N: int = 800) -> Spellings:
    rng = np.random.default_rng(4)
    x, y = rng.normal(size=N), rng.lognormal(size=N) * rng.integers(2, size=N)

    def parts(x):
        b = _coefficients(4)
        return _expit(b[0] + b[1] * x), b[2] + b[3] * x

    def family(x, y):
        chance, location = parts(x)
        lj.sample("y", lj.ZeroInflated(lj.LogNormal(location, 1), chance), obs=y)

    def two_sites(x, y):
        chance, location = parts(x)
        lj.sample("is_zero", lj.Bernoulli(probs=chance), obs=y == 0)
        lj.sample("y", lj.LogNormal(location[y > 0], 1), obs=y[y > 0])

    return spellings([family, two_sites], x, y)


def tobit(N: int = 800) -> Spellings:
    x, y = np.random.default_rng(5).normal(size=(2, N))

    def normal(x):
        b = _coefficients(2)
        return lj.Normal(b[0] + b[1] * x, lj.sample("sigma", lj.Exponential(1)))

    def family(x, y):
        lj.sample("y", lj.Censored(normal(x), 0, None), obs=y)

    def flags_as_weights(x, y):
        base = normal(x)
        lj.factor("y", (y == 0) * base.logcdf(0) + (y > 0) * base.logpdf(y))

    return spellings([family, flags_as_weights], x, np.maximum(y, 0))


def avoidance(D: int = 30, T: int = 24) -> Spellings:
    y = np.random.default_rng(6).integers(2, size=(D, T))
    hits = np.cumsum(y, axis=1) - y + 1
    misses = np.arange(T) + 1 - hits

    def powers(hits, misses, y):
        a, b = lj.sample("rates", lj.Beta(1, 1), shape=2)
        lj.sample("y", lj.Bernoulli(probs=a**hits * b**misses), obs=y)

    def nested_loops(hits, misses, y):
        a, b = lj.sample("rates", lj.Beta(1, 1), shape=2)
        for d, t in np.ndindex(D, T):
            chance = a ** hits[d, t] * b ** misses[d, t]
            lj.sample(("y", d, t), lj.Bernoulli(probs=chance), obs=y[d, t])

    return spellings([powers, nested_loops], hits, misses, y)


def matches(N: int = 1500, T: int = 20) -> Spellings:
    rng = np.random.default_rng(7)
    home, y = rng.integers(T, size=N), rng.integers(2, size=N)
    away = (home + rng.integers(1, T, N)) % T

    def difference(home, away, y):
        b = _coefficients(T)
        lj.sample("y", lj.Bernoulli(logits=b[home] - b[away]), obs=y)

    def ratio_of_strengths(home, away, y):
        strength = np.exp(_coefficients(T))
        chance = strength[home] / (strength[home] + strength[away])
        lj.sample("y", lj.Bernoulli(probs=chance), obs=y)

    def matrix_of_signs(home, away, y):
        signs = np.eye(T)[home] - np.eye(T)[away]
        lj.sample("y", lj.Bernoulli(logits=signs @ _coefficients(T)), obs=y)

    return spellings([difference, ratio_of_strengths, matrix_of_signs], home, away, y)


GROUPS = {
    x.__name__: x for x in (exposures, dispersed_counts, shares, hurdle, tobit, avoidance, matches)
}
