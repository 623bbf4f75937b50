"""More spellings, of models that people write with nested loops or by hand."""

import numpy as np

import logjoint as lj

from .spellings import Spellings, in_bugs, spellings


def ragged(J: int = 60) -> Spellings:
    rng = np.random.default_rng(1)
    group = np.repeat(np.arange(J), rng.integers(3, 40, J))
    x, y = rng.normal(size=len(group)), rng.poisson(3, len(group))

    def priors():
        return [lj.sample(name, lj.Normal(0, 1), shape=J) for name in "ab"]

    def arrays(x, y):
        a, b = priors()
        lj.sample("y", lj.Poisson(log_rate=a[group] + b[group] * x), obs=y)

    def nested_loops_with_totals(x, y):
        (a, b), total = priors(), 0.0
        for j in range(J):
            for n in np.flatnonzero(group == j):
                total += lj.Poisson(rate=np.exp(a[j] + b[j] * x[n])).logpdf(y[n])
        lj.factor("y", total)

    def groups_appended(x, y):
        a, b = priors()
        parts = [a[j] + b[j] * x[group == j] for j in range(J)]
        lj.sample("y", lj.Poisson(log_rate=np.concatenate(parts)), obs=y)

    def indicators(x, y):
        a, b = priors()
        log_rate = sum((group == j) * (a[j] + b[j] * x) for j in range(J))
        lj.sample("y", lj.Poisson(log_rate=log_rate), obs=y)

    def dicts_and_while(x, y):
        a, b = ({j: lj.sample(f"{name}{j}", lj.Normal(0, 1)) for j in range(J)} for name in "ab")
        log_rates = []
        while (n := len(log_rates)) < len(y):
            log_rates.append(a[group[n]] + b[group[n]] * x[n])
        lj.sample("y", lj.Poisson(log_rate=np.stack(log_rates)), obs=y)

    loops = [nested_loops_with_totals, groups_appended, indicators, dicts_and_while]
    return spellings([arrays, *loops], x, y)


def choices(N: int = 500, K: int = 4, D: int = 3) -> Spellings:
    rng = np.random.default_rng(2)
    X, y = rng.normal(size=(N, D)), rng.integers(K, size=N)

    def slopes():
        return lj.sample("B", lj.Normal(0, 1), shape=(D, K))

    def logits(X, y):
        lj.sample("y", lj.Categorical(logits=X @ slopes()), obs=y)

    def shares(X, y):
        odds = np.exp(X @ slopes())
        lj.sample("y", lj.Categorical(probs=odds / odds.sum(axis=1, keepdims=True)), obs=y)

    def lists_by_hand(X, y):
        B, total = slopes(), 0.0
        for n in range(N):
            scores = [X[n] @ B[:, k] for k in range(K)]
            total += scores[y[n]] - np.log(sum(np.exp(score) for score in scores))
        lj.factor("y", total)

    text = """model {
      for (d in 1:D) { for (k in 1:K) { B[d, k] ~ dnorm(0, 1) } }
      for (n in 1:N) {
        for (k in 1:K) { log(e[n, k]) <- inprod(X[n, ], B[, k]); p[n, k] <- e[n, k] / sum(e[n, ]) }
        y[n] ~ dcat(p[n, ])
      }
    }"""
    bugs = in_bugs(text, N=N, K=K, D=D, X=X, y=y + 1)
    return spellings([logits, shares, lists_by_hand], X, y) | bugs


def moving_average(T: int = 500, Q: int = 2) -> Spellings:
    y = np.random.default_rng(3).normal(size=T)

    def priors():
        return lj.sample("theta", lj.Normal(0, 1), shape=Q), lj.sample("sigma", lj.Exponential(1))

    def scan_of_a_vector(y):
        theta, sigma = priors()

        def step(errors, value):
            lj.sample("y", lj.Normal(theta @ errors, sigma), obs=value)
            return np.append(value - theta @ errors, errors[:-1]), None

        lj.scan(step, np.zeros(Q), y)

    def nested_loops(y):
        (theta, sigma), errors = priors(), lj.asarray(y)
        for t in range(T):
            for k in range(min(t, Q)):
                errors[t] -= theta[k] * errors[t - k - 1]
        lj.factor("y", lj.Normal(0, sigma).logpdf(errors))

    def windows(y):
        (theta, sigma), errors = priors(), lj.zeros(T + Q)
        for t in range(T):
            mean = theta[::-1] @ errors[t : t + Q]
            errors[t + Q] = lj.sample(("y", t), lj.Normal(mean, sigma), obs=y[t]) - mean

    return spellings([scan_of_a_vector, nested_loops, windows], y)


def forward(T: int = 300, K: int = 3) -> Spellings:
    y, first = 2 * np.random.default_rng(4).normal(size=T), np.ones(K) / K
    log_sum = np.logaddexp.reduce

    def priors():
        moves = lj.sample("moves", lj.Dirichlet(np.ones(K)), shape=(K, K))
        return moves, lj.sample("means", lj.Normal(0, 3), shape=K)

    def family(y):
        moves, means = priors()
        lj.sample("y", lj.HiddenMarkov(first, moves, lj.Normal(means, 1)), obs=y)

    def scan(y):
        moves, means = priors()
        fits = lj.Normal(means, 1).logpdf(y[:, None])

        def step(weights, fit):
            return log_sum(weights[:, None] + np.log(moves), axis=0) + fit, None

        lj.factor("y", log_sum(lj.scan(step, np.log(first) + fits[0], fits[1:])[0]))

    def three_loops(y):
        moves, means = priors()
        weights = np.log(first) + lj.Normal(means, 1).logpdf(y[0])
        for value in y[1:]:
            weights = [
                log_sum(np.stack([weights[j] + np.log(moves[j, k]) for j in range(K)]))
                + lj.Normal(means[k], 1).logpdf(value)
                for k in range(K)
            ]
        lj.factor("y", log_sum(np.stack(weights)))

    def rescaled_probabilities(y):
        (moves, means), chances = priors(), first
        for t in range(T):
            chances = chances * np.exp(lj.Normal(means, 1).logpdf(y[t]))
            lj.factor(("y", t), np.log(chances.sum()))
            chances = chances / chances.sum() @ moves

    def rescaled_in_a_scan(y):
        moves, means = priors()

        def step(chances, value):
            chances = chances * np.exp(lj.Normal(means, 1).logpdf(value))
            return chances / chances.sum() @ moves, np.log(chances.sum())

        lj.factor("y", lj.scan(step, first, y)[1])

    def product_of_matrices(y):
        moves, means = priors()
        fits = 10 * np.exp(lj.Normal(means, 1).logpdf(y[:, None]))  # Ten keeps it from underflow.
        product = np.diag(fits[0])
        for fit in fits[1:]:
            product = product @ moves @ np.diag(fit)
        lj.factor("y", np.log(np.sum(first @ product)))

    on_probabilities = [rescaled_probabilities, rescaled_in_a_scan, product_of_matrices]
    return spellings([family, scan, three_loops, *on_probabilities], y)


def forward_by_series(J: int = 5, T: int = 100, K: int = 3) -> Spellings:
    y, first = 2 * np.random.default_rng(7).normal(size=(J, T)), np.ones(K) / K

    def priors():
        moves = lj.sample("moves", lj.Dirichlet(np.ones(K)), shape=(K, K))
        return moves, lj.Normal(lj.sample("means", lj.Normal(0, 3), shape=K), 1)

    def family(y):
        lj.sample("y", lj.HiddenMarkov(first, *priors()), obs=y)

    def nested_loops(y):
        moves, emission = priors()
        for j in range(J):
            weights = np.log(first) + emission.logpdf(y[j, 0])
            for value in y[j, 1:]:
                moved = np.logaddexp.reduce(weights[:, None] + np.log(moves))
                weights = moved + emission.logpdf(value)
            lj.factor(("y", j), np.logaddexp.reduce(weights))

    return spellings([family, nested_loops], y)


def learning(J: int = 30, T: int = 50) -> Spellings:
    choices, rewards = np.random.default_rng(5).integers(2, size=(2, J, T))

    def rates():
        return lj.sample("rate", lj.Beta(2, 2), shape=J)

    def series(rate, choices, rewards, name=None):
        def step(values, row):
            (left, right), (choice, reward) = values, row
            lj.sample("choice", lj.Bernoulli(logits=right - left), obs=choice)
            left = left + (1 - choice) * rate * (reward - left)
            return (left, right + choice * rate * (reward - right)), None

        lj.scan(step, (0 * rate, 0 * rate), (choices, rewards), name=name)

    def one_scan(choices, rewards):
        series(rates(), choices.T, rewards.T)

    def loop_of_scans(choices, rewards):
        for j, rate in enumerate(rates()):
            series(rate, choices[j], rewards[j], ("subject", j))

    def nested_loops(choices, rewards):
        for j, rate in enumerate(rates()):
            values = [0.0, 0.0]
            for t, choice in enumerate(choices[j]):
                lj.sample(("choice", j, t), lj.Bernoulli(logits=values[1] - values[0]), obs=choice)
                values[choice] += rate * (rewards[j, t] - values[choice])

    return spellings([one_scan, loop_of_scans, nested_loops], choices, rewards)


def walk(T: int = 500) -> Spellings:
    y = np.random.default_rng(6).poisson(3, T)

    def steps():
        return lj.sample("step", lj.Normal(0, 1), shape=T)

    def cumsum(y):
        lj.sample("y", lj.Poisson(log_rate=np.cumsum(steps()) / 10), obs=y)

    def triangular_matrix(y):
        lj.sample("y", lj.Poisson(log_rate=np.tri(T) @ steps() / 10), obs=y)

    def sums_of_prefixes(y):
        step = steps()
        for t in range(T):
            lj.sample(("y", t), lj.Poisson(log_rate=step[: t + 1].sum() / 10), obs=y[t])

    text = "model { for (t in 1:T) { z[t] ~ dnorm(0, 1); y[t] ~ dpois(exp(sum(z[1:t]) / 10)) } }"
    return spellings([cumsum, triangular_matrix, sums_of_prefixes], y) | in_bugs(text, T=T, y=y)


GROUPS = {
    x.__name__: x
    for x in (ragged, choices, moving_average, forward, forward_by_series, learning, walk)
}
