"""Set-up for Python loops of 20,000 sites, from unbound data to the first gradient."""

from time import perf_counter

import numpy as np

import logjoint as lj

from .native import gradient_seconds
from .timing import duration, print_table

SITES = 20_000


def one_mean(x, y, group):
    mu, sigma = lj.sample("mu", lj.Normal(0, 1)), lj.sample("sigma", lj.HalfNormal(1))
    for n in range(len(y)):
        lj.sample(("y", n), lj.Normal(mu, sigma), obs=y[n])


def regression(x, y, group):
    a, b = lj.sample("a", lj.Normal(0, 1)), lj.sample("b", lj.Normal(0, 1))
    for n in range(len(y)):
        lj.sample(f"y[{n}]", lj.Normal(a + b * x[n], 1), obs=y[n])


def varying_lines(x, y, group):
    a, b = (lj.sample(name, lj.Normal(0, 1), shape=100) for name in "ab")
    for n, j in enumerate(group):
        lj.sample(("y", n), lj.Normal(a[j] + b[j] * x[n], 1), obs=y[n])


def latent_states(x, y, group):
    state, sigma = 0.0, lj.sample("sigma", lj.HalfNormal(1))
    for t in range(len(y) // 2):
        state = lj.sample(("state", t), lj.Normal(0.9 * state, sigma))
        lj.sample(("y", t), lj.Normal(state, 1), obs=y[t])


def recurrence(x, y, group):
    level, rate = 0.0, lj.sample("rate", lj.Beta(2, 2))
    for t in range(len(y)):
        lj.sample(("y", t), lj.Normal(level, 1), obs=y[t])
        level = level + rate * (y[t] - level)


def _components():
    weights = lj.sample("weights", lj.Dirichlet(np.ones(3)))
    return weights, lj.sample("means", lj.Normal(0, 1), shape=3)


def latent_labels(x, y, group):
    weights, means = _components()
    for n in range(len(y) // 2):
        label = lj.sample(("label", n), lj.Categorical(probs=weights))
        lj.sample(("y", n), lj.Normal(means[label], 1), obs=y[n])


def latent_flags(x, y, group):
    share, shift = lj.sample("share", lj.Beta(2, 2)), lj.sample("shift", lj.Normal(0, 1))
    for n in range(len(y) // 2):
        flag = lj.sample(("flag", n), lj.Bernoulli(probs=share))
        lj.sample(("y", n), lj.Normal(flag * shift, 1), obs=y[n])


def markov_chain(x, y, group):
    moves = lj.sample("moves", lj.Dirichlet(np.ones(3)), shape=(3, 3))
    means, state = lj.sample("means", lj.Normal(0, 1), shape=3), 0
    for t in range(len(y) // 2):
        state = lj.sample(("state", t), lj.Categorical(probs=moves[state]))
        lj.sample(("y", t), lj.Normal(means[state], 1), obs=y[t])


def mixture(x, y, group):
    weights, means = _components()
    for n in range(len(y)):
        lj.sample(("y", n), lj.Mixture(weights, lj.Normal(means, 1)), obs=y[n])


def choices(x, y, group):
    slopes = lj.sample("slopes", lj.Normal(0, 1), shape=4)
    for n in range(len(y)):
        lj.sample(("y", n), lj.Categorical(logits=slopes * x[n]), obs=group[n] % 4)


def ratings(x, y, group):
    slope = lj.sample("slope", lj.Normal(0, 1))
    cutpoints = lj.sample("cutpoints", lj.Ordered(lj.Normal(0, 2)), shape=4)
    for n in range(len(y)):
        lj.sample(("y", n), lj.OrderedLogistic(slope * x[n], cutpoints), obs=group[n] % 5)


def truncation(x, y, group):
    slope, sigma = lj.sample("slope", lj.Normal(0, 1)), lj.sample("sigma", lj.HalfNormal(1))
    for n in range(len(y)):
        lj.sample(("y", n), lj.Truncated(lj.Normal(slope * x[n], sigma), lower=0), obs=abs(y[n]))


def censoring(x, y, group):
    slope, sigma = lj.sample("slope", lj.Normal(0, 1)), lj.sample("sigma", lj.HalfNormal(1))
    for n in range(len(y)):
        lj.sample(("y", n), lj.Censored(lj.Normal(slope * x[n], sigma), upper=1), obs=min(y[n], 1))


def zero_inflation(x, y, group):
    slope, share = lj.sample("slope", lj.Normal(0, 1)), lj.sample("share", lj.Beta(2, 2))
    for n in range(len(y)):
        counts = lj.ZeroInflated(lj.Poisson(log_rate=slope * x[n]), share)
        lj.sample(("y", n), counts, obs=group[n] % 3)


def vector_sites(x, y, group):
    means, rows = lj.sample("means", lj.Normal(0, 1), shape=2), np.column_stack([x, y])
    for n in range(len(y)):
        lj.sample(("y", n), lj.Normal(means, 1), obs=rows[n])


def correlated_pairs(x, y, group):
    means, rows = lj.sample("means", lj.Normal(0, 1), shape=2), np.column_stack([x, y])
    factor = lj.sample("factor", lj.LKJCholesky(2, 2))
    for n in range(len(y)):
        lj.sample(("y", n), lj.MultivariateNormal(means, scale_tril=factor), obs=rows[n])


def latent_shares(x, y, group):
    strength = lj.sample("strength", lj.Exponential(1), shape=3)
    for n in range(len(y) // 2):
        shares = lj.sample(("shares", n), lj.Dirichlet(strength))
        lj.sample(
            ("y", n), lj.Multinomial(5, probs=shares), obs=[group[n] % 3, 2 - group[n] % 3, 3]
        )


@lj.model
def _unit(tau, value):
    effect = lj.sample("effect", lj.Normal(0, tau))
    lj.sample("y", lj.Normal(effect, 1), obs=value)


def submodels(x, y, group):
    tau = lj.sample("tau", lj.HalfNormal(1))
    for n in range(len(y) // 2):
        lj.submodel(("unit", n), _unit(tau, y[n]))


def if_on_data(x, y, group):
    a, b = lj.sample("a", lj.Normal(0, 1)), lj.sample("b", lj.Normal(0, 1))
    for n in range(len(y)):
        if x[n] > 0:
            lj.sample(("y", n), lj.StudentT(4, a + b * x[n], 1), obs=y[n])
        else:
            lj.sample(("y", n), lj.Normal(a, np.exp(b)), obs=y[n])


def missing_values(x, y, group):
    slope, y = lj.sample("slope", lj.Normal(0, 1)), np.ma.masked_where(group < 10, y)
    for n in range(len(y)):
        lj.sample(("y", n), lj.Normal(slope * x[n], 1), obs=y[n])


def positive_latents(x, y, group):
    shape = lj.sample("shape", lj.Exponential(1))
    for n in range(len(y) // 2):
        rate = lj.sample(("rate", n), lj.Gamma(shape, rate=1))
        lj.sample(("y", n), lj.Poisson(rate=rate * abs(x[n])), obs=group[n])


def kalman_filter(x, y, group):
    drift, noise = (lj.sample(name, lj.HalfNormal(1)) for name in ("drift", "noise"))
    rate, mean, variance = lj.sample("rate", lj.Uniform(0, 1)), 0.0, 1.0
    for t in range(len(y)):
        mean, variance = rate * mean, rate**2 * variance + drift**2
        spread = variance + noise**2
        lj.sample(("y", t), lj.Normal(mean, np.sqrt(spread)), obs=y[t])
        gain = variance / spread
        mean, variance = mean + gain * (y[t] - mean), (1 - gain) * variance


def rows_with_holes(x, y, group):
    means = lj.sample("means", lj.Normal(0, 1), shape=3)
    holes = np.column_stack([group < 10, group % 10 == 3, group > 95])
    rows = np.ma.masked_array(np.column_stack([x, y, x * y]), holes)
    for n in range(len(y)):
        lj.sample(("y", n), lj.Normal(means, 1), obs=rows[n])


def chained_bounds(x, y, group):
    time = 0.0
    for t in range(len(y) // 2):
        time = lj.sample(("time", t), lj.Uniform(time, time + 1))
        lj.sample(("y", t), lj.Normal(time, 1), obs=y[t] + t / 2)


def second_order_chain(x, y, group):
    moves = lj.sample("moves", lj.Dirichlet(np.ones(2)), shape=(2, 2, 2))
    means, before, state = lj.sample("means", lj.Normal(0, 1), shape=2), 0, 0
    for t in range(len(y) // 2):
        before, state = state, lj.sample(("state", t), lj.Categorical(probs=moves[before, state]))
        lj.sample(("y", t), lj.Normal(means[state], 1), obs=y[t])


MODELS = [
    one_mean,
    regression,
    varying_lines,
    latent_states,
    recurrence,
    latent_labels,
    latent_flags,
    markov_chain,
    mixture,
    choices,
    ratings,
    truncation,
    censoring,
    zero_inflation,
    vector_sites,
    correlated_pairs,
    latent_shares,
    submodels,
    if_on_data,
    missing_values,
    positive_latents,
    kalman_filter,
    rows_with_holes,
    chained_bounds,
    second_order_chain,
]


BUGS_STATES = """model {
  tau ~ dexp(1); rate ~ dunif(0, 1); state[1] ~ dnorm(0, 1)
  for (t in 2:T) { state[t] ~ dnorm(rate * state[t - 1], tau) }
  for (t in 1:T) { y[t] ~ dnorm(state[t], 1) }
}"""


def states_in_bugs(x, y, group):
    return lj.bugs.compile(BUGS_STATES, {"T": len(y), "y": y})


def measure(bind, *data) -> list[object]:
    start = perf_counter()
    density = lj.LogDensityFunction(bind(*data))
    x = np.zeros(density.dimension)
    density.value_and_grad(x)
    seconds = perf_counter() - start
    return [
        bind.__name__.replace("_", " "),
        *map(duration, (seconds, gradient_seconds(density, x))),
    ]


def main() -> None:
    rng = np.random.default_rng(0)
    data = rng.normal(size=SITES), rng.normal(size=SITES), rng.integers(100, size=SITES)
    measure(states_in_bugs, *(column[:100] for column in data))  # The first use imports the parser.
    rows = [measure(bind, *data) for bind in (*map(lj.model, MODELS), states_in_bugs)]
    print_table(f"Python loops of {SITES:,} sites", ["model", "set-up", "gradient"], rows)


if __name__ == "__main__":
    main()
