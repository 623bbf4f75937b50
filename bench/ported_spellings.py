"""Models as they are ported from Stan's User's Guide and from BUGS, or with densities by hand.

Each group in `SLOW` has a spelling that asks for more work than its model needs. Its docstring says
what that work is.
"""

import numpy as np

import logjoint as lj

from .spellings import Spellings, in_bugs, spellings


def _expit(x):
    return 1 / (1 + np.exp(-x))


def garch(T: int = 500) -> Spellings:
    y = np.random.default_rng(1).normal(size=T)

    def priors():
        return lj.sample("mean", lj.Normal(0, 1)), lj.sample("a", lj.Beta(2, 2), shape=3)

    def variances(y):
        mean, a = priors()
        _, v = lj.scan(lambda v, error: (a[0] + a[1] * error**2 + a[2] * v, v), 1.0, y - mean)
        lj.sample("y", lj.Normal(mean, np.sqrt(v)), obs=y)

    def volatilities(y):
        (mean, a), sigma = priors(), 1.0
        for t in range(T):
            lj.sample(("y", t), lj.Normal(mean, sigma), obs=y[t])
            sigma = np.sqrt(a[0] + a[1] * (y[t] - mean) ** 2 + a[2] * sigma**2)

    text = """model {
      mean ~ dnorm(0, 1)
      for (k in 1:3) { a[k] ~ dbeta(2, 2) }
      tau[1] <- 1
      for (t in 2:T) { tau[t] <- 1 / (a[1] + a[2] * pow(y[t - 1] - mean, 2) + a[3] / tau[t - 1]) }
      for (t in 1:T) { y[t] ~ dnorm(mean, tau[t]) }
    }"""
    return spellings([variances, volatilities], y) | in_bugs(text, T=T, y=y)


def change_point(T: int = 300) -> Spellings:
    y, times = np.random.default_rng(2).poisson(2, T), np.arange(T)

    def rates():
        return lj.sample("rates", lj.Exponential(1), shape=2)

    def running_totals(y):
        early, late = (lj.Poisson(rate=rate).logpdf(y) for rate in rates())
        gains = np.cumsum(early - late) - (early - late)
        lj.factor("y", np.logaddexp.reduce(late.sum() + gains))

    def latent(y):
        early, late = rates()
        change = lj.sample("change", lj.Categorical(probs=np.ones(T) / T))
        lj.sample("y", lj.Poisson(rate=np.where(times < change, early, late)), obs=y)

    return spellings([running_totals, latent], y)


def survival(N: int = 1000, K: int = 8) -> Spellings:
    rng = np.random.default_rng(3)
    X, times, died = rng.normal(size=(N, K)), rng.exponential(size=N), rng.integers(2, size=N)

    def priors():
        return lj.sample("beta", lj.Normal(0, 1), shape=K), lj.sample("shape", lj.Exponential(1))

    def logarithms(X, times):
        beta, shape = priors()
        log_total = X @ beta + shape * np.log(times)
        lj.factor("times", died * (np.log(shape) + log_total) - np.exp(log_total))

    def hazard_and_survival(X, times):
        beta, shape = priors()
        hazard = shape * times ** (shape - 1) * np.exp(X @ beta)
        lj.factor("times", died * np.log(hazard) + np.log(np.exp(-np.exp(X @ beta) * times**shape)))

    def product_of_hazard_ratios(X, times):
        beta, shape = priors()
        total = times**shape
        for k in range(K):
            total = total * np.exp(beta[k] * X[:, k])
        lj.factor("times", died * np.log(shape * total) - total)

    return spellings([logarithms, hazard_and_survival, product_of_hazard_ratios], X, times)


def seasons(T: int = 400, P: int = 12) -> Spellings:
    y = np.random.default_rng(4).normal(size=T)

    def priors():
        return lj.sample("rate", lj.Beta(2, 2), shape=2), lj.sample("s", lj.Normal(0, 1), shape=P)

    def scan(y):
        rate, first = priors()

        def step(carry, value):
            level, season = carry
            error = value - level - season[0]
            later = np.append(season[1:], season[0] + rate[1] * error)
            return (level + rate[0] * error, later), error

        lj.factor("y", lj.Normal(0, 1).logpdf(lj.scan(step, (0.0, first), y)[1]))

    def list_by_month(y):
        rate, first = priors()
        level, season = 0.0, list(first)
        for t in range(T):
            error = y[t] - level - season[t % P]
            lj.factor(("y", t), lj.Normal(0, 1).logpdf(error))
            level += rate[0] * error
            season[t % P] += rate[1] * error

    return spellings([scan, list_by_month], y)


def ordinal(N: int = 1000, K: int = 5) -> Spellings:
    rng = np.random.default_rng(5)
    x, y = rng.normal(size=N), rng.integers(K, size=N)

    def priors():
        gaps = lj.sample("gaps", lj.Exponential(1), shape=K - 1)
        return lj.sample("slope", lj.Normal(0, 1)), np.cumsum(gaps) - 2

    def family(x, y):
        slope, cutpoints = priors()
        lj.sample("y", lj.OrderedLogistic(slope * x, cutpoints), obs=y)

    def differences(x, y):
        slope, cutpoints = priors()
        below = _expit(cutpoints - slope * x[:, None])
        lj.sample("y", lj.Categorical(probs=np.diff(below, axis=1, prepend=0, append=1)), obs=y)

    return spellings([family, differences], x, y)


def ratings(N: int = 300, P: int = 20) -> Spellings:
    """The scan looks up at run time where each rating lies, which the loop's code has built in."""
    rng = np.random.default_rng(6)
    games = np.array([rng.choice(P, 2, replace=False) for _ in range(N)])
    y = rng.integers(2, size=N)

    def loop(y):
        gain, rating = lj.sample("gain", lj.Exponential(1)), [0.0] * P
        for n, (home, away) in enumerate(games):
            chance = _expit(rating[home] - rating[away])
            lj.sample(("y", n), lj.Bernoulli(probs=chance), obs=y[n])
            rating[home] += gain * (y[n] - chance)
            rating[away] -= gain * (y[n] - chance)

    def scan_of_all_players(y):
        gain = lj.sample("gain", lj.Exponential(1))

        def step(rating, game):
            signs, won = game
            chance = _expit(signs @ rating)
            lj.sample("y", lj.Bernoulli(probs=chance), obs=won)
            return rating + signs * gain * (won - chance), None

        lj.scan(step, np.zeros(P), (np.eye(P)[games[:, 0]] - np.eye(P)[games[:, 1]], y))

    return spellings([loop, scan_of_all_players], y)


def panel(J: int = 40, T: int = 30) -> Spellings:
    """The scan runs through the padding too."""
    rng = np.random.default_rng(7)
    y, lengths = rng.normal(size=(J, T)), rng.integers(10, T + 1, J)

    def rates():
        return lj.sample("rate", lj.Beta(2, 2), shape=J)

    def nested_loops(y):
        for j, rate in enumerate(rates()):
            level = 0.0
            for t in range(lengths[j]):
                lj.sample(("y", j, t), lj.Normal(level, 1), obs=y[j, t])
                level = rate * np.tanh(level) + y[j, t]

    def padded_scan(y):
        rate, is_seen = rates(), np.arange(T) < lengths[:, None]
        _, levels = lj.scan(lambda h, row: (rate * np.tanh(h) + row, h), np.zeros(J), y.T)
        lj.sample("y", lj.Normal(levels.T[is_seen], 1), obs=y[is_seen])

    return spellings([nested_loops, padded_scan], y)


def zeros_trick(N: int = 1000) -> Spellings:
    x, y = np.random.default_rng(8).normal(size=(2, N))

    def family(x, y):
        slope, sigma = lj.sample("slope", lj.Normal(0, 1)), lj.sample("sigma", lj.Exponential(1))
        lj.sample("y", lj.Normal(slope * x, sigma), obs=y)

    text = """model {
      slope ~ dnorm(0, 1)
      sigma ~ dexp(1)
      for (n in 1:N) { zero[n] ~ dpois(log(sigma) + pow((y[n] - slope * x[n]) / sigma, 2) / 2 + 9) }
    }"""
    return spellings([family], x, y) | in_bugs(text, N=N, x=x, y=y, zero=np.zeros(N))


SLOW = (ratings, panel)
GROUPS = {
    x.__name__: x for x in (garch, change_point, survival, seasons, ordinal, zeros_trick, *SLOW)
}
