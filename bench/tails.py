"""Tails from small shapes to huge ones: `logcdf` beside SciPy, and truncated in a density."""

from functools import partial

import numpy as np
from scipy import stats

import logjoint as lj
from bench.timing import best_seconds, geometric_mean, print_table

ROWS = 1000

# A name, sizes, the family at a size and a level near 1, and the same in SciPy at level 1.
FAMILIES = [
    ("Gamma", [0.01, 3, 300, 1e4, 1e7], lambda a, m: lj.Gamma(a * m[0], m[1]), stats.gamma),
    (
        "Poisson",
        [3, 300, 1e4, 1e7],
        lambda rate, m: lj.Poisson(rate=rate * m[1]),
        stats.poisson,
    ),
    (
        "Beta",
        [0.01, 3, 300, 1e4, 1e7],
        lambda a, m: lj.Beta(a * m[0], 2 * a * m[1]),
        lambda a: stats.beta(a, 2 * a),
    ),
    (
        "StudentT",
        [4, 30, 1e4],
        lambda df, m: lj.StudentT(df * m[0], m[1] - 1, m[0]),
        stats.t,
    ),
    (
        "Binomial",
        [20, 1000, 1e5, 1e8],
        lambda n, m: lj.Binomial(n, probs=0.3 * m[1]),
        lambda n: stats.binom(int(n), 0.3),
    ),
    (
        "NegativeBinomial",
        [5, 500, 1e5],
        lambda mean, m: lj.NegativeBinomial(mean * m[1], 2.5 * m[0]),
        lambda mean: stats.nbinom(2.5, 2.5 / (2.5 + mean)),
    ),
    (
        "BetaBinomial",
        [20, 500],
        lambda n, m: lj.BetaBinomial(n, 2.5 * m[0], 4 * m[1]),
        lambda n: stats.betabinom(n, 2.5, 4),
    ),
    (
        "VonMises",
        [2, 15, 200],
        lambda k, m: lj.VonMises(m[1] - 1, k * m[0]),
        stats.vonmises,
    ),
    (
        "SkewNormal",
        [0.5, 4, 30],
        lambda skew, m: lj.SkewNormal(m[1] - 1, 1, skew * m[0]),
        stats.skewnorm,
    ),
]


@lj.model
def truncated(family, x, lower, y):
    """One parameter is shared and the other varies by row, as in a regression."""
    a = lj.sample("a", lj.Normal(0, 1), shape=3)
    lj.sample("y", lj.Truncated(family((np.exp(a[0]), np.exp(a[1] + a[2] * x))), lower), obs=y)


def main():
    rng, rows = np.random.default_rng(0), []
    for name, sizes, family, theirs in FAMILIES:
        for size in sizes:
            ours, peer = family(size, (1.0, 1.0)), theirs(size)
            lower, y = np.sort(ours.sample(rng, (2, ROWS)), axis=0)
            f = lj.LogDensityFunction(
                truncated(partial(family, size), rng.normal(size=ROWS), lower, y)
            )
            x = ours.sample(rng, ROWS)
            few = x[:20] if name == "BetaBinomial" else x
            mine = best_seconds(partial(ours.logcdf, x), 0.01) / ROWS * 1e9
            other = best_seconds(partial(peer.logcdf, few), 0.01) / len(few) * 1e9
            gradient = best_seconds(partial(f.value_and_grad, np.full(3, 1e-6)), 0.01) / ROWS * 1e9
            rows.append([name, f"{size:g}", mine, other, other / mine, gradient])
    means = [geometric_mean(column) for column in list(zip(*rows, strict=True))[2:]]
    print_table(
        "Nanoseconds a value",
        ["Family", "Size", "logcdf", "SciPy", "Ratio", "Truncated, with gradient"],
        [*rows, ["Geometric mean", None, *means]],
    )


if __name__ == "__main__":
    main()
