"""Each sampler at 10 and 10,000 variables, metrics, funnels, Gibbs sweeps, threads and checkpoints.

Times are of the whole `lj.mcmc` call, set-up and diagnostics included, on one thread unless
stated. Run some of the tables with `python -m bench.samplers NAME...`.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import logjoint as lj
from bench.timing import duration, print_table


@lj.model
def independent(y):
    lj.sample("y", lj.Normal(lj.sample("x", lj.Normal(0, 1), shape=len(y)), 1), obs=y)


@lj.model
def logistic(x, y):
    beta = lj.sample("beta", lj.Normal(0, 5), shape=x.shape[1])
    lj.sample("y", lj.Bernoulli(logits=x @ beta), obs=y)


@lj.model
def hierarchy(y, error, is_centred=True):
    mean, scale = lj.sample("mean", lj.Normal(0, 5)), lj.sample("scale", lj.HalfNormal(2))
    if is_centred:
        theta = lj.sample("theta", lj.Normal(mean, scale), shape=len(y))
    else:
        theta = mean + scale * lj.sample("z", lj.Normal(0, 1), shape=len(y))
    lj.sample("y", lj.Normal(theta, error), obs=y)


@lj.model
def varying_slopes(x, group, y):
    mean = lj.sample("mean", lj.Normal(0, 5), shape=2)
    scales = lj.sample("scales", lj.HalfNormal(2), shape=2)
    factor = lj.sample("factor", lj.LKJCholesky(2, 2))
    z = lj.sample("z", lj.Normal(0, 1), shape=(group.max() + 1, 2))
    effects = mean + z @ (scales[:, None] * factor).T
    noise = lj.sample("noise", lj.HalfNormal(2))
    lj.sample("y", lj.Normal((x * effects[group]).sum(axis=1), noise), obs=y)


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
    return float(np.nanmin([row["ess_bulk"] for row in fit.summary().values()]))


def nuts_row(model: lj.Model, sampler: lj.NUTS) -> list[Any]:
    fit, seconds = timed(model, sampler)
    ess, stats = least_ess(fit), fit.stats
    divergences = int(stats["numerical_error"].sum())
    return [duration(seconds), float(stats["n_steps"].mean()), divergences, ess, ess / seconds]


NUTS_HEADER = ("time", "steps a draw", "divergences", "least ESS", "ESS a second")


def correlated(rows: int, columns: int) -> lj.Model:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 1)) + 0.1 * rng.normal(size=(rows, columns))
    return logistic(x, rng.random(rows) < 0.5)


def sizes() -> None:
    rows = []
    for size, iterations in ((10, 5000), (10_000, 150)):
        model, half = independent(np.random.default_rng(0).normal(size=size)), size // 2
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


def compared(model: Callable[[np.random.Generator], lj.Model]) -> list[float]:
    """Least ESS a second by default and as written: the median over five data sets."""

    def rate(seed: int, sampler: lj.NUTS) -> float:
        fit, seconds = timed(model(np.random.default_rng(seed)), sampler, rng=seed)
        return least_ess(fit) / seconds

    samplers = lj.NUTS(), lj.NUTS(reparametrise=False)
    return [float(np.median([rate(seed, each) for seed in range(5)])) for each in samplers]


def funnels() -> None:
    def simulated(groups, error, is_centred, rng):
        return hierarchy(rng.normal(0, np.hypot(1, error), groups), error, is_centred)

    rows = [
        [form, groups, error, *compared(partial(simulated, groups, error, form == "centred"))]
        for form, sizes in (("centred", (10, 1000)), ("scale * z", (10, 100)))
        for groups in sizes
        for error in (3.0, 0.1)
    ]
    header = ("form", "groups", "error", "default", "as written")
    print_table("Least ESS a second in a hierarchy whose groups differ by about 1", header, rows)


def slopes() -> None:
    def simulated(groups, each, rng):
        group = np.repeat(np.arange(groups), each)
        x = np.c_[np.ones(len(group)), rng.normal(size=len(group))]
        effects = rng.multivariate_normal([1, 0.5], [[1, 0.25], [0.25, 0.25]], groups)
        return varying_slopes(x, group, rng.normal((x * effects[group]).sum(axis=1)))

    rows = [[*size, *compared(partial(simulated, *size))] for size in ((50, 4), (50, 40))]
    header = ("groups", "rows in each", "default", "as written")
    print_table("Least ESS a second with correlated intercepts and slopes", header, rows)


def sweeps() -> None:
    rows = []
    for sites in (10, 1000, 10_000):
        rng = np.random.default_rng(0)
        y = rng.binomial(rng.poisson(8, (sites, 1)), 0.6, (sites, 3))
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
    tables = {table.__name__: table for table in (sizes, metrics, funnels, slopes, sweeps, running)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(tables)}")
    chosen = parser.parse_args().names or list(tables)
    if unknown := [name for name in chosen if name not in tables]:
        parser.error(f"no table {unknown[0]!r}; choose from {', '.join(tables)}")
    warnings.simplefilter("ignore", lj.SamplingWarning)
    timed(hierarchy(np.zeros(4), 1.0), draws=10, warmup=100)
    for name in chosen:
        tables[name]()


if __name__ == "__main__":
    main()
