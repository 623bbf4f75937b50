"""Each sampler at 10 and 10,000 variables, metrics, funnels, Gibbs sweeps, threads and checkpoints.

Times are of the whole `lj.mcmc` call, set-up and diagnostics included, on one thread unless
stated. Run some of the tables with `python -m bench.samplers NAME...`.
"""

import sys
import tempfile
import warnings
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import logjoint as lj
from bench.timing import duration, print_table

RNG = np.random.default_rng(0)


@lj.model
def independent(y):
    lj.sample("y", lj.Normal(lj.sample("x", lj.Normal(0, 1), shape=len(y)), 1), obs=y)


@lj.model
def logistic(x, y):
    beta = lj.sample("beta", lj.Normal(0, 5), shape=x.shape[1])
    lj.sample("y", lj.Bernoulli(logits=x @ beta), obs=y)


@lj.model
def hierarchy(y, error):
    mean, scale = lj.sample("mean", lj.Normal(0, 5)), lj.sample("scale", lj.HalfNormal(2))
    theta = lj.sample("theta", lj.Normal(mean, scale), shape=len(y))
    lj.sample("y", lj.Normal(theta, error), obs=y)


@lj.model
def abundance(y):
    rate, detection = lj.sample("rate", lj.Gamma(2, 0.2)), lj.sample("detection", lj.Beta(2, 2))
    count = lj.sample("count", lj.Poisson(rate=rate), shape=len(y))
    lj.sample("y", lj.Binomial(count[:, None], probs=detection), obs=y)


class Walk:
    """A user's sampler, in Python."""

    def step(self, rng, density, state):
        x, height = state or (np.zeros(density.dimension), -np.inf)
        proposal = x + rng.normal(size=x.size) * (1.7 / np.sqrt(x.size))
        if np.log(rng.random()) < (proposed := density(proposal)) - height:
            x, height = proposal, proposed
        return x, (x, height)

    def transition_params_and_stats(self, transition):
        return transition, {}


def timed(model: lj.Model, sampler: Any = None, **options: Any) -> tuple[lj.VNChain, float]:
    start = perf_counter()
    fit = lj.mcmc(model, sampler, **{"rng": 1, "threads": 1, "progress": False} | options)
    return fit, perf_counter() - start


def least_ess(fit: lj.VNChain) -> float:
    return min(row["ess_bulk"] for row in fit.summary().values())


def nuts_row(model: lj.Model, sampler: lj.NUTS) -> list[Any]:
    fit, seconds = timed(model, sampler)
    ess, stats = least_ess(fit), fit.stats
    divergences = int(stats["numerical_error"].sum())
    return [duration(seconds), float(stats["n_steps"].mean()), divergences, ess, ess / seconds]


NUTS_HEADER = ("time", "steps a draw", "divergences", "least ESS", "ESS a second")


def correlated(rows: int, columns: int) -> lj.Model:
    x = RNG.normal(size=(rows, 1)) + 0.1 * RNG.normal(size=(rows, columns))
    return logistic(x, RNG.random(rows) < 0.5)


def sizes() -> None:
    rows = []
    for size, iterations in ((10, 5000), (10_000, 150)):
        model, half = independent(RNG.normal(size=size)), size // 2
        gibbs = lj.Gibbs({f"x[0:{half}]": lj.NUTS(), f"x[{half}:{size}]": lj.Slice()})
        for sampler in (
            lj.NUTS(),
            lj.RandomWalkMH(),
            lj.IndependentMH(),
            lj.Slice(),
            gibbs,
            Walk(),
        ):
            fit, seconds = timed(model, sampler, warmup=iterations, draws=iterations, chains=2)
            each = duration(seconds / (4 * iterations))
            rows.append((type(sampler).__name__, size, each, least_ess(fit) / seconds))
    header = ("sampler", "variables", "an iteration", "least ESS a second")
    print_table("Samplers on independent normals", header, rows)


def metrics() -> None:
    rows = []
    for columns in (10, 50):
        model = correlated(300, columns)
        for metric in ("auto", "diagonal", "low_rank", "dense"):
            rows.append([metric, columns, *nuts_row(model, lj.NUTS(metric=metric))])
    header = ("metric", "predictors", *NUTS_HEADER)
    print_table("Logistic regression on 300 rows of correlated predictors", header, rows)


def funnels() -> None:
    rows = []
    for groups, error in ((10, 3.0), (10, 0.1), (1000, 3.0), (1000, 0.1)):
        model = hierarchy(RNG.normal(0, np.hypot(1, error), groups), error)
        for name, flag in (("default", True), ("as written", False)):
            rows.append([name, groups, error, *nuts_row(model, lj.NUTS(reparametrise=flag))])
    header = ("coordinates", "groups", "error", *NUTS_HEADER)
    print_table("A centred hierarchy whose groups differ by about 1", header, rows)


def sweeps() -> None:
    rows = []
    for sites in (10, 1000, 10_000):
        y = RNG.binomial(RNG.poisson(8, (sites, 1)), 0.6, (sites, 3))
        iterations = max(100, 200_000 // sites)
        _, seconds = timed(abundance(y), warmup=iterations, draws=iterations, chains=1)
        rows.append((sites, duration(seconds / (2 * iterations * sites))))
    print_table(
        "Latent counts, with the default Gibbs step", ("counts", "a count and iteration"), rows
    )


def running() -> None:
    model = correlated(3000, 12)
    with tempfile.TemporaryDirectory() as folder:
        ways: dict[str, list[dict[str, Any]]] = {
            "one thread": [{}] * 2,
            "two threads": [{"threads": 2}] * 2,
            "a checkpoint": [{"checkpoint": Path(folder, name)} for name in "ab"],
            "a callback": [{"callback": lambda chain, iteration, draw: None}] * 2,
        }
        times = {way: min(timed(model, **each)[1] for each in runs) for way, runs in ways.items()}
    rows = [
        (way, duration(seconds), times["one thread"] / seconds) for way, seconds in times.items()
    ]
    print_table("Logistic regression, 3,000 x 12", ("with", "time", "speed"), rows)


def main() -> None:
    warnings.simplefilter("ignore", lj.SamplingWarning)
    timed(hierarchy(np.zeros(4), 1.0), draws=10, warmup=100)
    tables = {table.__name__: table for table in (sizes, metrics, funnels, sweeps, running)}
    for name in sys.argv[1:] or tables:
        tables[name]()


if __name__ == "__main__":
    main()
