"""Spellings of models whose data collapse, or whose rows and columns can be worked on apart."""

import numpy as np

import logjoint as lj

from .spellings import Spellings, in_bugs, spellings


def vectors(N: int = 300, P: int = 8) -> Spellings:
    Y = np.random.default_rng(1).normal(size=(N, P))

    def normal():
        mean, loadings = (lj.sample(name, lj.Normal(0, 1), shape=P) for name in ("mean", "loading"))
        return lj.MultivariateNormal(mean, cov=np.outer(loadings, loadings) + np.eye(P))

    def one_site(Y):
        lj.sample("y", normal(), obs=Y)

    def loop(Y):
        each = normal()
        for n in range(N):
            lj.sample(("y", n), each, obs=Y[n])

    def vmap(Y):
        each = normal()
        lj.vmap(lambda y: lj.sample("y", each, obs=y), Y)

    return spellings([one_site, loop, vmap], Y)


def quadratic_forms(N: int = 500, P: int = 3) -> Spellings:
    Y = np.random.default_rng(4).normal(size=(N, P))

    def priors():
        factor = lj.sample("factor", lj.LKJCholesky(P, 2))
        scale = lj.sample("scale", lj.LogNormal(0, 1), shape=P)
        return lj.sample("mean", lj.Normal(0, 1), shape=(N, P)), scale[:, None] * factor

    def family(Y):
        mean, factor = priors()
        lj.sample("y", lj.MultivariateNormal(mean, scale_tril=factor), obs=Y)

    def by_hand(distance):
        def model(Y):
            mean, factor = priors()
            lj.factor("y", -distance(Y - mean, factor) / 2 - N * np.log(np.diag(factor)).sum())

        model.__name__ = distance.__name__
        return model

    def triangular_solve(offsets, factor):
        return np.sum(lj.solve_triangular(factor, offsets.T, lower=True) ** 2)

    def general_solve(offsets, factor):
        return np.sum(offsets.T * np.linalg.solve(factor @ factor.T, offsets.T))

    def einsum(offsets, factor):
        return np.einsum("ni,ij,nj->", offsets, np.linalg.inv(factor @ factor.T), offsets)

    return spellings([family, *map(by_hand, (triangular_solve, general_solve, einsum))], Y)


def known_correlation(N: int = 100) -> Spellings:
    rng = np.random.default_rng(2)
    X, y, C = rng.normal(size=(N, 3)), rng.normal(size=N), np.cov(rng.normal(size=(N, 3 * N)))
    Q = np.linalg.inv(C)

    def priors():
        return X @ lj.sample("b", lj.Normal(0, 1), shape=3), lj.sample("v", lj.Exponential(1))

    def covariance(y):
        mean, variance = priors()
        lj.sample("y", lj.MultivariateNormal(mean, cov=variance * C), obs=y)

    def cholesky(y):
        mean, variance = priors()
        factor = np.linalg.cholesky(variance * C)
        lj.sample("y", lj.MultivariateNormal(mean, scale_tril=factor), obs=y)

    def whitened(y):
        mean, variance = priors()
        errors = np.linalg.solve(np.linalg.cholesky(C), y - mean)
        lj.factor("y", lj.Normal(0, np.sqrt(variance)).logpdf(errors))

    text = """model {
      for (k in 1:3) { b[k] ~ dnorm(0, 1) }
      v ~ dexp(1)
      for (i in 1:N) { m[i] <- inprod(X[i, ], b[]); for (j in 1:N) { P[i, j] <- Q[i, j] / v } }
      y[1:N] ~ dmnorm(m[], P[, ])
    }"""
    return spellings([covariance, cholesky, whitened], y) | in_bugs(text, N=N, X=X, Q=Q, y=y)


def answers(J: int = 200, K: int = 20) -> Spellings:
    Y = np.random.default_rng(3).integers(2, size=(J, K))
    person, item = np.indices(Y.shape).reshape(2, -1)

    def priors():
        return (lj.sample(name, lj.Normal(0, 1), shape=n) for name, n in (("a", J), ("b", K)))

    def table(Y):
        a, b = priors()
        lj.sample("y", lj.Bernoulli(logits=a[:, None] - b), obs=Y)

    def long_form(Y):
        a, b = priors()
        lj.sample("y", lj.Bernoulli(logits=a[person] - b[item]), obs=Y.ravel())

    def indicators(Y):
        a, b = priors()
        logits = np.eye(J)[person] @ a - np.eye(K)[item] @ b
        lj.sample("y", lj.Bernoulli(logits=logits), obs=Y.ravel())

    def own_log_density(Y):
        a, b = priors()
        p = 1 / (1 + np.exp(b - a[:, None]))
        lj.factor("y", Y * np.log(p) + (1 - Y) * np.log(1 - p))

    return spellings([table, long_form, indicators, own_log_density], Y)


def kernel(N: int = 40) -> Spellings:
    rng = np.random.default_rng(5)
    times, y = np.sort(rng.uniform(0, 10, N)), rng.normal(size=N)
    D = np.abs(times[:, None] - times)

    def covariance():
        size, decay, noise = (lj.sample(x, lj.Exponential(1)) for x in ("size", "decay", "noise"))
        return size * np.exp(-decay * D) + noise * np.eye(N)

    def family(y):
        lj.sample("y", lj.MultivariateNormal(0, cov=covariance()), obs=y)

    def solve(y):
        K = covariance()
        lj.factor("y", -0.5 * (y @ np.linalg.solve(K, y) + np.linalg.slogdet(K)[1]))

    def inverse(y):
        K = covariance()
        lj.factor("y", -0.5 * y @ np.linalg.inv(K) @ y - 0.5 * np.log(np.linalg.det(K)))

    text = """model {
      size ~ dexp(1)
      decay ~ dexp(1)
      noise ~ dexp(1)
      for (i in 1:N) {
        for (j in 1:N) { K[i, j] <- size * exp(-decay * D[i, j]) + noise * equals(i, j) }
      }
      y[1:N] ~ dmnorm(zero[], inverse(K[,]))
    }"""
    precision = in_bugs(text, N=N, D=D, y=y, zero=np.zeros(N))
    return spellings([family, solve, inverse], y) | precision


def teams(N: int = 3000, players: int = 60) -> Spellings:
    rng = np.random.default_rng(6)
    (home, away), y = rng.integers(players, size=(2, N, 5)), rng.normal(size=N)
    at_home, visiting = (np.eye(players)[team].sum(axis=1) for team in (home, away))

    def observe(margin, y):
        skill = lj.sample("skill", lj.Normal(0, 1), shape=players)
        lj.sample("y", lj.Normal(margin(skill), lj.sample("scale", lj.Exponential(1))), obs=y)

    def one_design(y):
        observe(lambda skill: (at_home - visiting) @ skill, y)

    def two_designs(y):
        observe(lambda skill: at_home @ skill - visiting @ skill, y)

    def lineups(y):
        observe(lambda skill: skill[home].sum(axis=1) - skill[away].sum(axis=1), y)

    return spellings([one_design, two_designs, lineups], y)


def scales(N: int = 3000, K: int = 20) -> Spellings:
    rng = np.random.default_rng(7)
    X, y, site = rng.normal(size=(N, K)), rng.normal(size=N), rng.integers(3, size=N)

    def priors():
        slopes = lj.sample("slopes", lj.Normal(0, 1), shape=K)
        return slopes, lj.sample("scale", lj.Exponential(1), shape=3)

    def indexed(y):
        slopes, scale = priors()
        lj.sample("y", lj.Normal(X @ slopes, scale[site]), obs=y)

    def site_by_site(y):
        slopes, scale = priors()
        for k in range(3):
            lj.sample(("y", k), lj.Normal(X[site == k] @ slopes, scale[k]), obs=y[site == k])

    return spellings([indexed, site_by_site], y)


GROUPS = {
    x.__name__: x
    for x in (vectors, quadratic_forms, known_correlation, answers, kernel, teams, scales)
}
