"""Several spellings of each of a few models. A group maps names to functions that bind a model."""

from collections.abc import Callable
from functools import partial

import numpy as np

import logjoint as lj

Spellings = dict[str, Callable[[], lj.Model]]


def spellings(functions: list[Callable[..., None]], *data: object) -> Spellings:
    return {f.__name__.replace("_", " "): partial(lj.model(f), *data) for f in functions}


def in_bugs(text: str, **data: object) -> Spellings:
    return {"BUGS": lambda: lj.bugs.compile(text, data)}


def linear(N: int = 1000, K: int = 4) -> Spellings:
    rng = np.random.default_rng(1)
    X = np.column_stack([rng.integers(2, size=(N, 2)), rng.normal(size=(N, K - 2))])
    y = rng.normal(X.sum(axis=1))

    def priors():
        alpha = lj.sample("alpha", lj.Normal(0, 1))
        beta = lj.sample("beta", lj.Normal(0, 1), shape=K)
        return alpha, beta, lj.sample("sigma", lj.Exponential(1))

    def matrix_product(X, y):
        alpha, beta, sigma = priors()
        lj.sample("y", lj.Normal(alpha + X @ beta, sigma), obs=y)

    def sum_of_columns(X, y):
        alpha, beta, sigma = priors()
        lj.sample("y", lj.Normal(sum(beta[k] * X[:, k] for k in range(K)) + alpha, sigma), obs=y)

    def product_then_sum(X, y):
        alpha, beta, sigma = priors()
        lj.sample("y", lj.Normal((X * beta).sum(axis=1) + alpha, sigma), obs=y)

    def own_log_density(X, y):
        alpha, beta, sigma = priors()
        residual = y - X @ beta - alpha
        lj.factor("y", -np.sum(residual**2) / (2 * sigma**2) - N * np.log(sigma))

    def loop_with_dot(X, y):
        alpha, beta, sigma = priors()
        for n in range(N):
            lj.sample(("y", n), lj.Normal(np.dot(X[n], beta) + alpha, sigma), obs=y[n])

    def nested_loops(X, y):
        alpha, beta, sigma = priors()
        for n in range(N):
            mean = alpha
            for k in range(K):
                mean = mean + beta[k] * X[n, k]
            lj.sample(("y", n), lj.Normal(mean, sigma), obs=y[n])

    def loop_that_skips_zeros(X, y):
        alpha, beta, sigma = priors()
        for n in range(N):
            mean = alpha + sum(X[n, k] * beta[k] for k in range(K) if X[n, k])
            lj.sample(("y", n), lj.Normal(mean, sigma), obs=y[n])

    def filled_array(X, y):
        alpha, beta, sigma = priors()
        mean = lj.zeros(N)
        for n in range(N):
            mean[n] = alpha + X[n] @ beta
        lj.sample("y", lj.Normal(mean, sigma), obs=y)

    text = """model {
      alpha ~ dnorm(0, 1)
      for (k in 1:K) { beta[k] ~ dnorm(0, 1) }
      sigma ~ dexp(1)
      for (n in 1:N) { y[n] ~ dnorm(alpha + inprod(X[n, ], beta[]), 1 / (sigma * sigma)) }
    }"""
    arrays = [matrix_product, sum_of_columns, product_then_sum, own_log_density]
    loops = [loop_with_dot, nested_loops, loop_that_skips_zeros, filled_array]
    return spellings(arrays + loops, X, y) | in_bugs(text, N=N, K=K, X=X, y=y)


def logistic(N: int = 2000, J: int = 40) -> Spellings:
    rng = np.random.default_rng(2)
    group, x, y = rng.integers(J, size=N), rng.normal(size=N), rng.integers(2, size=N)

    def priors():
        slope, tau = lj.sample("slope", lj.Normal(0, 1)), lj.sample("tau", lj.Exponential(1))
        return slope, tau, lj.sample("z", lj.Normal(0, 1), shape=J)

    def logits(group, x, y):
        slope, tau, z = priors()
        lj.sample("y", lj.Bernoulli(logits=(tau * z)[group] + slope * x), obs=y)

    def scaled_after_indexing(group, x, y):
        slope, tau, z = priors()
        lj.sample("y", lj.Bernoulli(logits=x * slope + z[group] * tau), obs=y)

    def expit(group, x, y):
        from scipy.special import expit

        slope, tau, z = priors()
        lj.sample("y", lj.Bernoulli(probs=expit(tau * z[group] + slope * x)), obs=y)

    def odds(group, x, y):
        slope, tau, z = priors()
        odds = np.exp(tau * z[group] + slope * x)
        lj.sample("y", lj.Binomial(1, probs=odds / (1 + odds)), obs=y)

    def own_log_density(group, x, y):
        slope, tau, z = priors()
        p = 1 / (1 + np.exp(-tau * z[group] - slope * x))
        lj.factor("y", np.sum(y * np.log(p) + (1 - y) * np.log(1 - p)))

    def vmap(group, x, y):
        slope, tau, z = priors()

        def row(j, value, outcome):
            lj.sample("y", lj.Bernoulli(logits=tau * z[j] + slope * value), obs=outcome)

        lj.vmap(row, group, x, y, name="rows")

    def loop_with_helper(group, x, y):
        def inverse_logit(value):
            return 1 / (1 + np.exp(-value))

        slope, tau, z = priors()
        for n in range(N):
            chance = inverse_logit(tau * z[group[n]] + slope * x[n])
            lj.sample(("y", n), lj.Bernoulli(probs=chance), obs=y[n])

    def loop_with_if(group, x, y):
        slope, tau, z = priors()
        total = 0.0
        for n in range(N):
            logit = tau * z[group[n]] + slope * x[n]
            total -= np.logaddexp(0, -logit) if y[n] else np.logaddexp(0, logit)
        lj.factor("y", total)

    def loop_over_groups(group, x, y):
        slope, tau = lj.sample("slope", lj.Normal(0, 1)), lj.sample("tau", lj.Exponential(1))
        for j in range(J):
            level, own = tau * lj.sample(("z", j), lj.Normal(0, 1)), group == j
            lj.sample(f"y{j}", lj.Bernoulli(logits=level + slope * x[own]), obs=y[own])

    text = """model {
      slope ~ dnorm(0, 1)
      tau ~ dexp(1)
      for (j in 1:J) { z[j] ~ dnorm(0, 1) }
      for (n in 1:N) { logit(p[n]) <- tau * z[group[n]] + slope * x[n]; y[n] ~ dbern(p[n]) }
    }"""
    data = {"N": N, "J": J, "group": group + 1, "x": x, "y": y}
    arrays = [logits, scaled_after_indexing, expit, odds, own_log_density, vmap]
    loops = [loop_with_helper, loop_with_if, loop_over_groups]
    return spellings(arrays + loops, group, x, y) | in_bugs(text, **data)


def mixture(N: int = 1000) -> Spellings:
    y = np.random.default_rng(3).normal(np.arange(N) % 2 * 3)

    def priors():
        w = lj.sample("w", lj.Beta(2, 2))
        return w, lj.sample("mu", lj.Normal(0, 3), shape=2), lj.sample("sigma", lj.Exponential(1))

    def mixture_family(y):
        w, mu, sigma = priors()
        lj.sample("y", lj.Mixture([w, 1 - w], lj.Normal(mu, sigma)), obs=y)

    def logaddexp(y):
        w, mu, sigma = priors()
        first, second = (lj.Normal(mu[k], sigma).logpdf(y) for k in range(2))
        lj.factor("y", np.logaddexp(np.log(w) + first, np.log1p(-w) + second).sum())

    def latent_labels(y):
        w, mu, sigma = priors()
        label = lj.sample("label", lj.Bernoulli(probs=1 - w), shape=N)
        lj.sample("y", lj.Normal(mu[label], sigma), obs=y)

    def loop_over_rows(y):
        w, mu, sigma = priors()
        for n in range(N):
            terms = np.log(np.stack([w, 1 - w])) + lj.Normal(mu, sigma).logpdf(y[n])
            lj.factor(("y", n), np.logaddexp.reduce(terms))

    return spellings([mixture_family, logaddexp, latent_labels, loop_over_rows], y)


def smoothing(T: int = 500) -> Spellings:
    y = np.random.default_rng(4).normal(size=T).cumsum()

    def priors():
        return lj.sample("rate", lj.Beta(2, 2)), lj.sample("sigma", lj.Exponential(1))

    def scan(y):
        rate, sigma = priors()
        _, levels = lj.scan(lambda level, v: ((1 - rate) * level + rate * v, level), 0.0, y)
        lj.sample("y", lj.Normal(levels, sigma), obs=y)

    def sites_inside_scan(y):
        rate, sigma = priors()

        def step(level, value):
            lj.sample("y", lj.Normal(level, sigma), obs=value)
            return level + rate * (value - level), None

        lj.scan(step, 0.0, y, name="steps")

    def loop(y):
        (rate, sigma), level = priors(), 0.0
        for t in range(T):
            lj.sample(("y", t), lj.Normal(level, sigma), obs=y[t])
            level = rate * y[t] + (1 - rate) * level

    def loop_of_errors(y):
        (rate, sigma), level = priors(), 0.0
        for t in range(T):
            error = y[t] - level
            level += rate * error
            lj.factor(("y", t), lj.Normal(0, sigma).logpdf(error))

    def list_then_one_site(y):
        (rate, sigma), levels = priors(), [0.0]
        for value in y[:-1]:
            levels.append(levels[-1] - (levels[-1] - value) * rate)
        lj.sample("y", lj.Normal(np.array(levels), sigma), obs=y)

    return spellings([scan, sites_inside_scan, loop, loop_of_errors, list_then_one_site], y)


def growth(T: int = 300) -> Spellings:
    y = np.random.default_rng(5).poisson(20, T)

    def priors():
        return lj.sample("rate", lj.Beta(2, 2)), lj.sample("capacity", lj.LogNormal(3, 1))

    def scan(y):
        rate, capacity = priors()

        def step(size, _):
            size = size * np.exp(rate * (1 - size / capacity))
            return size, size

        lj.sample("y", lj.Poisson(rate=lj.scan(step, 0.5, length=T)[1]), obs=y)

    def loop(y):
        (rate, capacity), size = priors(), 0.5
        for t in range(T):
            size *= np.exp(rate * (1 - size / capacity))
            lj.sample(("y", t), lj.Poisson(rate=size), obs=y[t])

    return spellings([scan, loop], y)


GROUPS = {group.__name__: group for group in (linear, logistic, mixture, smoothing, growth)}
