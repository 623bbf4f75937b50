"""The default sampler on posteriors of awkward shapes whose quantiles are known.

Each is fitted with several seeds. The error is the worst among three quantiles of the share of all
the draws that lie below it. Run some with `python -m bench.posteriors NAME...`.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

import logjoint as lj
from bench.samplers import least_ess, timed
from bench.timing import duration, print_table

SEEDS = range(5)
SHARES = np.array([0.05, 0.5, 0.95])

# A model, the address of one scalar, and that scalar's distribution.
Known = tuple[lj.Model, str, Any]


def on_grid(grid: Any, log_weights: Any) -> Any:
    weights = np.exp(log_weights - log_weights.max())
    return stats.rv_histogram((weights[1:] + weights[:-1], grid), density=False)


def heavy_tails() -> Known:
    @lj.model
    def model():
        lj.factor("tails", lj.StudentT(2, 0, 1).logpdf(lj.sample("x", lj.Flat(), shape=10)))

    return model(), "x[0]", stats.t(2)


def skewed() -> Known:
    @lj.model
    def model():
        lj.sample("y", lj.Poisson(rate=lj.sample("x", lj.Gamma(0.1, 1), shape=5)), obs=np.zeros(5))

    return model(), "x[0]", stats.gamma(0.1, scale=0.5)


def banana() -> Known:
    @lj.model
    def model():
        x = lj.sample("x", lj.Normal(0, 1))
        lj.factor("bend", lj.Normal(x * x, 0.3).logpdf(lj.sample("y", lj.Flat())))

    return model(), "x", stats.norm()


def hidden_funnel() -> Known:
    @lj.model
    def model():
        scale = np.exp(lj.sample("log_scale", lj.Normal(0, 1.5)))
        lj.factor("neck", lj.Normal(0, scale).logpdf(lj.sample("x", lj.Flat(), shape=9)))

    return model(), "log_scale", stats.norm(0, 1.5)


def two_modes() -> Known:
    @lj.model
    def model():
        lj.sample("y", lj.Normal(lj.sample("x", lj.Normal(0, 2)) ** 2, 1.5), obs=3.0)

    grid = np.linspace(-6, 6, 4001)
    return model(), "x", on_grid(grid, -(grid**2) / 8 - (grid**2 - 3) ** 2 / 4.5)


def regression(design: Any, width: Any, rng: np.random.Generator) -> Known:
    @lj.model
    def model(design, y):
        beta = lj.sample("beta", lj.Normal(0, width), shape=design.shape[1])
        lj.sample("y", lj.Normal(design @ beta, 1), obs=y)

    y, lengths = rng.normal(3, 1, len(design)), np.linalg.norm(design, axis=0)
    unit = design / lengths
    covariance = np.linalg.inv(unit.T @ unit + np.diag((width * lengths) ** -2.0))
    truth = stats.norm(
        covariance[0] @ unit.T @ y / lengths[0], covariance[0, 0] ** 0.5 / lengths[0]
    )
    return model(design, y), "beta[0]", truth


def badly_scaled() -> Known:
    rng = np.random.default_rng(0)
    year, income, dose = rng.normal([2010, 5e7, 1e-5], [3, 1e7, 1e-6], (200, 3)).T
    return regression(np.c_[np.ones(200), year, year**2, income, dose], 1e6, rng)


def correlated() -> Known:
    rng = np.random.default_rng(0)
    return regression(np.cumsum(rng.normal(size=(300, 100)), axis=1), 10.0, rng)


def many_dimensions() -> Known:
    rng = np.random.default_rng(0)
    return regression(rng.normal(size=(10, 500)), 1.0, rng)


def horseshoe(is_centred: bool = True) -> Known:
    @lj.model
    def model(y):
        overall = np.exp(lj.sample("log_scale", lj.Normal(-2, 1)))
        scale = overall * lj.sample("local", lj.HalfCauchy(1), shape=len(y))
        if is_centred:
            effect = lj.sample("effect", lj.Normal(0, scale))
        else:
            effect = scale * lj.sample("z", lj.Normal(0, 1), shape=len(y))
        lj.sample("y", lj.Normal(effect, 1), obs=y)

    y = np.random.default_rng(0).normal(size=30) + np.repeat([20, -8, 0], [2, 2, 26])
    grid, local = np.linspace(-7, 3, 301), np.linspace(-12, 12, 401)
    deviations = np.hypot(1, np.exp(grid[:, None, None] + local[:, None]))
    likelihoods = (stats.norm.pdf(y, 0, deviations) / np.cosh(local)[:, None]).sum(axis=1)
    return (
        model(y),
        "log_scale",
        on_grid(grid, np.log(likelihoods).sum(axis=1) - (grid + 2) ** 2 / 2),
    )


def standardised_horseshoe() -> Known:
    return horseshoe(is_centred=False)


def few_levels(is_centred: bool = True) -> Known:
    @lj.model
    def model(level, y):
        intercept = lj.sample("intercept", lj.Normal(0, 100))
        scale = lj.sample("scale", lj.Uniform(0, 100))
        if is_centred:
            effect = lj.sample("effect", lj.Normal(0, scale), shape=4)
        else:
            effect = scale * lj.sample("z", lj.Normal(0, 1), shape=4)
        lj.sample("y", lj.Normal(intercept + effect[level], 0.5), obs=y)

    level = np.arange(400) % 4
    y = np.random.default_rng(0).normal(np.array([1.1, 1.5, 0.7, 1.2])[level], 0.5)
    means, grid = y.reshape(-1, 4).mean(axis=0), np.geomspace(1e-3, 100, 4001)
    within = grid**2 + 0.5**2 / 100
    between = 100**2 + within / 4
    squares = 4 * means.var() / within + means.mean() ** 2 / between
    log_weights = np.log(grid) - 0.5 * (3 * np.log(within) + np.log(between) + squares)
    return model(level, y), "scale", on_grid(grid, log_weights)


def standardised_few_levels() -> Known:
    return few_levels(is_centred=False)


CASES: list[Callable[[], Known]] = [
    *(heavy_tails, skewed, banana, hidden_funnel, two_modes),
    *(badly_scaled, correlated, many_dimensions),
    *(horseshoe, standardised_horseshoe, few_levels, standardised_few_levels),
]


def row_of(case: Callable[[], Known]) -> list[Any]:
    model, address, truth = case()
    fits, seconds = zip(*(timed(model, rng=seed) for seed in SEEDS), strict=True)
    draws = np.ravel([fit[address] for fit in fits])
    error = np.abs((draws[:, None] < truth.ppf(SHARES)).mean(axis=0) - SHARES).max()
    kinds = Counter(problem.kind for fit in fits for problem in fit.diagnose().problems)
    return [
        case.__name__,
        duration(float(np.median(seconds))),
        float(np.mean([fit.stats["n_steps"] for fit in fits])),
        int(np.sum([fit.stats["numerical_error"] for fit in fits])),
        float(np.median([least_ess(fit) for fit in fits])),
        f"{error:.3f}",
        ", ".join(f"{kind} {count}" for kind, count in kinds.items()) or "none",
    ]


def main() -> None:
    warnings.simplefilter("ignore", lj.SamplingWarning)
    rows = [row_of(case) for case in CASES if case.__name__ in sys.argv[1:] or not sys.argv[1:]]
    header = ("posterior", "time", "steps a draw", "divergences", "least ESS", "error", "warnings")
    print_table(f"The default sampler, over {len(SEEDS)} seeds", header, rows)


if __name__ == "__main__":
    main()
