"""Spellings that differ in the shape of the data: wide or long, by product or by index."""

import numpy as np

import logjoint as lj

from .spellings import Spellings, in_bugs, spellings


def _normal(name: str, *shape: int):
    return lj.sample(name, lj.Normal(0, 1), shape=shape)


def two_way(J: int = 100, T: int = 20) -> Spellings:
    y = np.random.default_rng(1).poisson(2, (J, T))
    unit, period = np.divmod(np.arange(J * T), T)

    def priors():
        return _normal("unit", J), _normal("period", T), _normal("noise", J * T) / 4

    def wide(y):
        a, b, noise = priors()
        lj.sample("y", lj.Poisson(log_rate=a[:, None] + b + noise.reshape(J, T)), obs=y)

    def long(y):
        a, b, noise = priors()
        lj.sample("y", lj.Poisson(log_rate=a[unit] + b[period] + noise), obs=y.ravel())

    def flattened(y):
        a, b, noise = priors()
        lj.sample("y", lj.Poisson(log_rate=np.add.outer(a, b).ravel() + noise), obs=y.ravel())

    return spellings([wide, long, flattened], y)


def bases(N: int = 1500, K: int = 6) -> Spellings:
    time, y = np.random.default_rng(2).uniform(size=(2, N))

    def priors():
        return _normal("rate", K), _normal("weight", K)

    def matrix_product(y):
        rate, weight = priors()
        lj.sample("y", lj.Normal(np.exp(-time[:, None] * rate) @ weight, 1), obs=y)

    def product_on_the_left(y):
        rate, weight = priors()
        lj.sample("y", lj.Normal(weight @ np.exp(-np.outer(rate, time)), 1), obs=y)

    def sum_of_columns(y):
        mean = sum(w * np.exp(-r * time) for r, w in zip(*priors(), strict=True))
        lj.sample("y", lj.Normal(mean, 1), obs=y)

    return spellings([matrix_product, product_on_the_left, sum_of_columns], y)


def lattice(A: int = 30, B: int = 40) -> Spellings:
    y, cells = np.random.default_rng(3).poisson(3, A * B), np.arange(A * B).reshape(A, B)
    first, second = (
        np.r_[cells[:, 1:].flat, cells[1:].flat],
        np.r_[cells[:, :-1].flat, cells[:-1].flat],
    )

    def field(y):
        x = lj.sample("x", lj.Flat(), shape=A * B)
        lj.sample("y", lj.Poisson(log_rate=x), obs=y)
        return x

    def slices(y):
        x = field(y).reshape(A, B)
        lj.factor("smooth", -np.sum(np.diff(x, axis=0) ** 2) - np.sum(np.diff(x, axis=1) ** 2))

    def edges(y):
        x = field(y)
        lj.factor("smooth", -np.sum((x[first] - x[second]) ** 2))

    return spellings([slices, edges], y)


def imputation(N: int = 1000, K: int = 5) -> Spellings:
    rng = np.random.default_rng(4)
    X, y, is_missing = rng.normal(size=(N, K)), rng.integers(2, size=N), rng.random((N, K)) < 0.05
    row, column = np.nonzero(is_missing)

    def priors():
        return _normal("missing", len(row)), _normal("beta", K)

    def filled_matrix(y):
        missing, beta = priors()
        filled = lj.asarray(X)
        filled[is_missing] = missing
        lj.sample("y", lj.Bernoulli(logits=filled @ beta), obs=y)

    def added_by_row(y):
        missing, beta = priors()
        logits = np.where(is_missing, 0, X) @ beta + np.bincount(row, missing * beta[column], N)
        lj.sample("y", lj.Bernoulli(logits=logits), obs=y)

    def where_missing(y):
        missing, beta = priors()
        places = np.cumsum(is_missing).reshape(N, K) * is_missing - is_missing
        lj.sample("y", lj.Bernoulli(logits=np.where(is_missing, missing[places], X) @ beta), obs=y)

    return spellings([filled_matrix, added_by_row, where_missing], y)


def hazards(N: int = 500, T: int = 12) -> Spellings:
    rng = np.random.default_rng(6)
    x, last, died = rng.normal(size=N), rng.integers(T, size=N), rng.integers(2, size=N)
    ends = np.arange(N), last

    def logits():
        return _normal("period", T) + _normal("beta") * x[:, None]

    def masked_table(died):
        is_death = (np.arange(T) == last[:, None]) * died[:, None]
        terms = lj.Bernoulli(logits=logits()).logpdf(is_death)
        lj.factor("y", terms * (np.arange(T) <= last[:, None]))

    def running_totals(died):
        table = logits()
        lj.factor("y", died * table[ends] - np.cumsum(lj.softplus(table), axis=1)[ends])

    def running_products(died):
        table = logits()
        survival = np.cumprod(1 - lj.expit(table), axis=1)
        lj.factor("y", died * table[ends] + np.log(survival[ends]))

    return spellings([masked_table, running_totals, running_products], died)


def lags(T: int = 50) -> Spellings:
    y = np.random.default_rng(5).normal(size=(20, T))
    distance = np.abs(np.subtract.outer(np.arange(T), np.arange(T)))

    def observe(correlation, y):
        lj.sample("y", lj.MultivariateNormal(np.zeros(T), cov=correlation + np.eye(T)), obs=y)

    def matrix_of_powers(y):
        observe(lj.sample("rho", lj.Uniform(-1, 1)) ** distance, y)

    def powers_by_index(y):
        observe((lj.sample("rho", lj.Uniform(-1, 1)) ** np.arange(T))[distance], y)

    return spellings([matrix_of_powers, powers_by_index], y)


def baseline(N: int = 2000, K: int = 10) -> Spellings:
    rng = np.random.default_rng(7)
    level, y = rng.integers(K, size=N), rng.integers(2, size=N)

    def priors():
        return _normal("intercept"), _normal("effect", K - 1)

    def leading_zero(y):
        intercept, effect = priors()
        lj.sample("y", lj.Bernoulli(logits=intercept + np.r_[0, effect][level]), obs=y)

    def dummies(y):
        intercept, effect = priors()
        lj.sample("y", lj.Bernoulli(logits=intercept + np.eye(K)[level, 1:] @ effect), obs=y)

    def loop_with_if(y):
        intercept, effect = priors()
        for i in range(N):
            logit = intercept + effect[level[i] - 1] if level[i] else intercept
            lj.sample(("y", i), lj.Bernoulli(logits=logit), obs=y[i])

    text = """model {
      intercept ~ dnorm(0, 1)
      effect[1] <- 0
      for (k in 2:K) { effect[k] ~ dnorm(0, 1) }
      for (i in 1:N) { y[i] ~ dbern(ilogit(intercept + effect[level[i]])) }
    }"""
    corner = in_bugs(text, N=N, K=K, level=level + 1, y=y)
    return spellings([leading_zero, dummies, loop_with_if], y) | corner


GROUPS = {x.__name__: x for x in (two_way, bases, lattice, imputation, hazards, lags, baseline)}
