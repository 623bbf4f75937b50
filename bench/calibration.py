"""Simulation-based calibration of the default sampler.

NumPy draws parameters and data from each model. If the sampler is right, the rank of each true
value among the posterior draws is uniform. Run as `python -m bench.calibration [REPEATS]`.
"""

import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

import logjoint as lj
from bench.timing import print_table

DRAWS, THIN, BINS = 99, 10, 10
LEAST_P_VALUE = 1e-3

Simulated = tuple[lj.Model, dict[str, Any]]


def regression(rng: np.random.Generator) -> Simulated:
    @lj.model
    def model(x, y):
        beta = lj.sample("beta", lj.Normal(0, 2), shape=3)
        sigma = lj.sample("sigma", lj.Exponential(1))
        lj.sample("y", lj.StudentT(5, x @ beta, sigma), obs=y)

    x = rng.normal(size=(15, 1)) + 0.1 * rng.normal(size=(15, 3))
    beta, sigma = rng.normal(0, 2, 3), rng.exponential()
    y = x @ beta + sigma * rng.standard_t(5, 15)
    return model(x, y), {"beta[0]": beta[0], "beta[2]": beta[2], "sigma": sigma}


def centred_hierarchy(rng: np.random.Generator) -> Simulated:
    @lj.model
    def model(trials, y):
        mean = lj.sample("mean", lj.Normal(0, 1))
        scale = lj.sample("scale", lj.LogNormal(-1, 1.2))
        theta = lj.sample("theta", lj.Normal(mean, scale), shape=len(y))
        lj.sample("y", lj.Binomial(trials, logits=theta), obs=y)

    trials = np.array([2, 5, 5, 10, 20, 40, 100, 400])
    mean, scale = rng.normal(), rng.lognormal(-1, 1.2)
    theta = rng.normal(mean, scale, len(trials))
    y = rng.binomial(trials, 1 / (1 + np.exp(-theta)))
    truth = {"mean": mean, "scale": scale, "theta[0]": theta[0], "theta[7]": theta[7]}
    return model(trials, y), truth


def crossed_levels(rng: np.random.Generator) -> Simulated:
    rows, columns = np.arange(12) % 3, np.arange(12) % 4

    @lj.model
    def model(y):
        intercept = lj.sample("intercept", lj.Normal(0, 2))
        scales = lj.sample("scales", lj.LogNormal(-1, 1), shape=2)
        row = lj.sample("row", lj.Normal(0, scales[0]), shape=3)
        column = scales[1] * lj.sample("z", lj.Normal(0, 1), shape=4)
        lj.sample("y", lj.Binomial(100, logits=intercept + row[rows] + column[columns]), obs=y)

    intercept, scales, z = rng.normal(0, 2), rng.lognormal(-1, 1, 2), rng.normal(size=4)
    row = rng.normal(0, scales[0], 3)
    y = rng.binomial(100, 1 / (1 + np.exp(-intercept - row[rows] - scales[1] * z[columns])))
    truth = {"intercept": intercept, "scales[0]": scales[0], "scales[1]": scales[1], "z[0]": z[0]}
    return model(y), truth


def correlated_effects(rng: np.random.Generator) -> Simulated:
    x = np.array([np.ones(5), np.linspace(-1, 2, 5)])

    @lj.model
    def model(y):
        mean = lj.sample("mean", lj.Normal(0, 1), shape=2)
        scales = lj.sample("scales", lj.HalfNormal(1), shape=2)
        factor = lj.sample("factor", lj.LKJCholesky(2, 2))
        z = lj.sample("z", lj.Normal(0, 1), shape=(len(y), 2))
        effects = mean + z @ (scales[:, None] * factor).T
        lj.sample("y", lj.Binomial(10, logits=effects @ x), obs=y)

    mean, scales, z = rng.normal(size=2), abs(rng.normal(size=2)), rng.normal(size=(20, 2))
    correlation = 2 * rng.beta(2, 2) - 1
    factor = np.array([[1, 0], [correlation, np.sqrt(1 - correlation**2)]])
    y = rng.binomial(10, 1 / (1 + np.exp(-(mean + z @ (scales[:, None] * factor).T) @ x)))
    truth = {"scales[0]": scales[0], "scales[1]": scales[1], "z[0, 1]": z[0, 1]}
    return model(y), truth | {"factor[1, 0]": correlation}


def latent_series(rng: np.random.Generator) -> Simulated:
    @lj.model
    def model(y):
        scale = lj.sample("scale", lj.HalfNormal(0.3))

        def step(last, _):
            return (lj.sample("x", lj.Normal(0.8 * last, scale)),) * 2

        _, path = lj.scan(step, 0.0, length=len(y), name="year")
        lj.deterministic("last", path[-1])
        lj.sample("y", lj.Poisson(log_rate=2 + path), obs=y)

    scale, path = abs(rng.normal(0, 0.3)), [0.0]
    for _ in range(30):
        path.append(rng.normal(0.8 * path[-1], scale))
    return model(rng.poisson(np.exp(2 + np.array(path[1:])))), {"scale": scale, "last": path[-1]}


def latent_counts(rng: np.random.Generator) -> Simulated:
    @lj.model
    def model(y):
        rate = lj.sample("rate", lj.Gamma(4, 1))
        detection = lj.sample("detection", lj.Beta(6, 4))
        count = lj.sample("count", lj.Poisson(rate=rate), shape=len(y))
        lj.sample("y", lj.Binomial(count[:, None], probs=detection), obs=y)

    rate, detection = rng.gamma(4), rng.beta(6, 4)
    count = rng.poisson(rate, 8)
    y = rng.binomial(count[:, None], detection, (8, 3))
    return model(y), {"rate": rate, "detection": detection, "count[0]": count[0]}


def summed_labels(rng: np.random.Generator) -> Simulated:
    @lj.model
    def model(y):
        shares = lj.sample("shares", lj.Dirichlet(np.full(3, 2.0)))
        gap = lj.sample("gap", lj.Gamma(4, 2))
        label = lj.sample("label", lj.Categorical(probs=shares), shape=len(y))
        lj.sample("y", lj.Normal(gap * label, 1), obs=y)

    shares, gap = rng.dirichlet(np.full(3, 2.0)), rng.gamma(4, 0.5)
    label = rng.choice(3, 12, p=shares)
    truth = {"shares[0]": shares[0], "gap": gap, "label[0]": label[0]}
    return model(rng.normal(gap * label)), truth


MODELS = (
    regression,
    centred_hierarchy,
    crossed_levels,
    correlated_effects,
    latent_series,
    latent_counts,
    summed_labels,
)


def ranks_of(simulate: Callable[..., Simulated], repeats: int) -> dict[str, list[int]]:
    rng, ranks = np.random.default_rng(0), dict[str, list[int]]()
    for _ in range(repeats):
        model, truth = simulate(rng)
        fit = lj.mcmc(model, chains=1, draws=DRAWS, thin=THIN, rng=rng, progress=False)
        for name, value in truth.items():
            ties = rng.integers(np.sum(fit[name] == value) + 1)
            ranks.setdefault(name, []).append(np.sum(fit[name] < value) + ties)
    return ranks


def main() -> int:
    repeats = int(sys.argv[1]) if sys.argv[1:] else 300
    warnings.simplefilter("ignore", lj.SamplingWarning)
    rows = []
    for simulate in MODELS:
        for name, ranks in ranks_of(simulate, repeats).items():
            counts = np.bincount(np.array(ranks) * BINS // (DRAWS + 1), minlength=BINS)
            covered = counts[1:-1].sum() / repeats
            rows.append((simulate.__name__, name, covered, float(stats.chisquare(counts).pvalue)))
    header = ("model", "quantity", "in the 80% interval", "p of uniform ranks")
    print_table(f"Calibration over {repeats} simulated data sets a model", header, rows)
    return int(min(row[-1] for row in rows) < LEAST_P_VALUE)


if __name__ == "__main__":
    sys.exit(main())
