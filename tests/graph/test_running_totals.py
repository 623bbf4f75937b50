"""A sum of running totals, or of the logarithms of running products, needs no recurrence."""

import tracemalloc

import numpy as np
import pytest
from scipy.special import expit

import logjoint as lj
from graph.rewrite_checks import N, X, Y, assert_matches, density_of, longest_loop

RNG = np.random.default_rng(3)
STEPS = 20
LAST = np.arange(N), RNG.integers(STEPS, size=N)


def chances(x):
    return expit(X[:, :1] * x[0] + x[1:])


TERMS = {
    "totals": lambda x: np.cumsum(np.log(chances(x)), axis=1)[LAST],
    "weighted totals": lambda x: Y * np.cumsum(chances(x), axis=1)[LAST],
    "totals from the end": lambda x: np.cumsum(chances(x)[:, ::-1], axis=1)[LAST],
    "totals down the rows": lambda x: np.cumsum(chances(x), axis=0)[::7] / N,
    "products": lambda x: np.log(np.cumprod(1 - chances(x), axis=1)[LAST]),
    "every product": lambda x: np.log(np.cumprod(chances(x), axis=1)) / STEPS,
}


@pytest.mark.parametrize("name", TERMS)
def test_the_steps_are_summed_instead(name):
    density = density_of(lambda x: lj.factor("f", TERMS[name](x)), 1 + STEPS)
    assert_matches(density, lambda x: TERMS[name](x).sum(), RNG.normal(size=1 + STEPS), rel=1e-10)
    assert "recurrence" not in density.explain()


def test_the_totals_of_a_single_series():
    def terms(x):
        return Y * np.cumsum(np.tanh(X @ x))

    density = density_of(lambda x: lj.factor("f", terms(x)), 3)
    assert_matches(density, lambda x: terms(x).sum(), np.array([0.3, -0.8, 1.1]), rel=1e-10)


def test_a_product_of_negative_factors_has_a_logarithm():
    def terms(x):
        return np.log(np.cumprod(X[:, :1] ** 2 * x, axis=1)[:, 1::2])

    density = density_of(lambda x: lj.factor("f", terms(x)), STEPS)
    assert_matches(density, lambda x: terms(x).sum(), -RNG.uniform(1, 2, STEPS))


def test_a_nan_after_the_last_total_that_is_read_does_no_harm():
    def terms(x):
        return np.cumsum(np.log(x + 0 * X[:, :1]), axis=1)[:, :10]

    x = np.where(np.arange(STEPS) < 10, 2.0, -1.0)
    value = density_of(lambda x: lj.factor("f", terms(x)), STEPS)(x)
    assert value == pytest.approx(N * 55 * np.log(2))


@pytest.mark.parametrize("slope", [0.3, -2.0, 100.0])
def test_a_running_log_sum(slope):
    def total(x):
        return np.logaddexp.accumulate(x[0] * np.arange(40) + x[1] * np.cos(np.arange(40))).sum()

    density = density_of(lambda x: lj.factor("f", total(x)), 2)
    assert density.explain().count("routine recurrence") == 2
    assert_matches(density, total, np.array([slope, 1.0]))


TIMES, RISKS = np.random.default_rng(3).normal(size=(2, 80))
AT_RISK = TIMES[:, None] <= TIMES
LOG_SUMS = {
    "prefixes": lambda s: sum(np.logaddexp.reduce(s[: t + 1]) for t in range(80)),
    "masks": lambda s: sum(np.logaddexp.reduce(s[flags]) for flags in AT_RISK),
    "rows": lambda s: lj.logsumexp(np.where(AT_RISK, s, -np.inf), axis=1).sum(),
    "columns": lambda s: lj.logsumexp(np.where(AT_RISK.T, s[:, None], -np.inf), axis=0).sum(),
}


@pytest.mark.parametrize("name", LOG_SUMS)
@pytest.mark.parametrize("slope", [0.5, 400.0])
def test_log_sums_over_nested_sets(name, slope):
    def total(x):
        return LOG_SUMS[name](x[0] * RISKS + np.sin(x[1] * TIMES)) / 100

    density = density_of(lambda x: lj.factor("f", total(x)), 2)
    assert longest_loop(density) <= 81
    assert_matches(density, total, np.array([slope, 1.0]))


def test_many_short_log_sums_are_not_padded_to_one_long_one():
    scores, lengths = np.cos(np.arange(50_000)), [*range(2, 202), 50_000]

    def total(x):
        s = x[0] * scores
        return sum(np.logaddexp.reduce(s[:length]) for length in lengths)

    tracemalloc.start()
    try:
        density = density_of(lambda x: lj.factor("f", total(x)), 1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < len(lengths) * scores.nbytes / 4
    assert_matches(density, total, np.array([0.5]))
