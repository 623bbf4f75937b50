"""Vector and matrix families beside scipy.stats: many values, and one value from Python."""

from functools import partial

import numpy as np
from scipy import stats

import logjoint as lj
from bench.timing import best_seconds, duration, geometric_mean, print_table

VECTOR, MATRIX = np.array([1.5, 2.0, 3.0]), np.eye(3) + 0.5
SHARES = VECTOR / VECTOR.sum()
MANY, FEWER = 1_000_000, 5_000
WIDE = np.eye(200) + 0.5


def values_last(function):
    return lambda x: function(x.T)


FAMILIES = [
    (lj.Dirichlet(VECTOR), values_last(stats.dirichlet(VECTOR).logpdf), MANY),
    (lj.Multinomial(10, probs=SHARES), stats.multinomial(10, SHARES).logpmf, MANY),
    (
        lj.MultivariateNormal(VECTOR, cov=MATRIX),
        stats.multivariate_normal(VECTOR, MATRIX).logpdf,
        MANY,
    ),
    (
        lj.MultivariateStudentT(4, VECTOR, cov=MATRIX),
        stats.multivariate_t(VECTOR, MATRIX, 4).logpdf,
        MANY,
    ),
    (lj.Wishart(5, MATRIX), values_last(stats.wishart(5, MATRIX).logpdf), FEWER),
    (lj.InverseWishart(5, MATRIX), values_last(stats.invwishart(5, MATRIX).logpdf), FEWER),
    (lj.Truncated(lj.Normal(0, 1), 0, 2), stats.truncnorm(0, 2).logpdf, MANY),
]


def main():
    rows = []
    for ours, theirs, count in FAMILIES:
        x = ours.sample(1, (count, *ours.event_shape))
        np.testing.assert_allclose(ours.logpdf(x)[:50], theirs(x[:50]), rtol=1e-8)
        many = [best_seconds(partial(f, x), 0.03) / count * 1e9 for f in (ours.logpdf, theirs)]
        one = [best_seconds(partial(f, x[0]), 0.02) * 1e6 for f in (ours.logpdf, theirs)]
        rows.append([type(ours).__name__, count, *many, many[1] / many[0], *one, one[1] / one[0]])
    means = [geometric_mean(column) for column in list(zip(*rows, strict=True))[2:]]
    print_table(
        "logpdf in three dimensions",
        ["Family", "Values", "ns a value", "SciPy", "Ratio", "µs for one", "SciPy", "Ratio"],
        [*rows, ["Geometric mean", None, *means]],
    )
    wide = lj.MultivariateNormal(0, cov=WIDE), stats.multivariate_normal(cov=WIDE)
    ours, theirs = (duration(best_seconds(partial(each.logpdf, WIDE[0]))) for each in wide)
    print(f"\nOne value of a normal in {len(WIDE)} dimensions: {ours}, and in SciPy {theirs}")


if __name__ == "__main__":
    main()
