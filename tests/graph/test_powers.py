"""A power stays on lanes inside a recurrence or another power, and right where its base is 0."""

import numpy as np
import pytest

import logjoint as lj
from graph.rewrite_checks import HITS, Y, assert_matches, density_of

DOSES = np.abs(Y[:60]) * HITS[:60]


def run(step, start, inputs):
    total = 0.0
    for each in inputs:
        start = step(start, each)
        total += start
    return total


STEPS = {
    "saturating": lambda x, h, dose: 0.5 * h + dose / (1 + h ** x[0]),
    "floored": lambda x, h, dose: np.maximum(h + dose - (h / (h + x[1])) ** x[0], 0.0),
    "by the data": lambda x, h, dose: np.where(dose > 0, dose + (h * x[1]) ** (x[0] / 4), h / 2),
}


@pytest.mark.parametrize("name", STEPS)
def test_in_a_recurrence(name, fallbacks):
    def likelihood(x):
        def step(h, dose):
            return (after := STEPS[name](x, h, dose)), after

        lj.factor("f", lj.scan(step, 0.0, DOSES)[1].sum())

    def exact(x):
        return run(lambda h, dose: STEPS[name](x, h, dose), 0.0, DOSES)

    density = density_of(likelihood, 2)
    assert_matches(density, exact, np.array([1.3, 0.7]))
    assert "formula" not in density.explain()
    assert not fallbacks


def test_in_another_power(fallbacks):
    def total(x):
        return np.sum(((DOSES * x[1]) ** x[0] + (DOSES[::-1] * x[1]) ** x[0]) ** (1 / x[0]))

    density = density_of(lambda x: lj.factor("f", total(x)), 2)
    assert_matches(density, total, np.array([1.3, 0.7]))
    assert "formula" not in density.explain()
    assert not fallbacks


def test_a_base_that_cancels_is_zero():
    def total(x):
        return np.sum((1 - np.minimum(x[1:], 10 + DOSES) / x[1:]) ** x[0])

    # For some of these, x * (1 / x) is not 1.
    x = np.r_[0.05, np.linspace(1, 9, 60)]
    assert (x * (1 / x) != 1).any()
    assert density_of(lambda x: lj.factor("f", total(x)), 61)(x) == 0


LAGS = np.abs(np.subtract.outer(np.arange(50), np.arange(50)))


@pytest.mark.parametrize("base", [-0.9, 0.0, 1e-9, 1.01])
@pytest.mark.parametrize("counts", [LAGS, LAGS * 30, LAGS + 1.0, 45], ids=range(4))
def test_large_whole_exponents(base, counts):
    density = density_of(lambda x: lj.factor("f", np.sum(x[0] ** counts * Y[:50])), 1)
    value, (slope,) = density.value_and_grad(np.array([base]))
    slopes = counts * base ** np.maximum(counts - 1, 0)
    assert value == pytest.approx(np.sum(base**counts * Y[:50]), rel=1e-12)
    assert slope == pytest.approx(np.sum(slopes * Y[:50]), rel=1e-12)
    assert "formula" not in density.explain()


def test_negative_whole_exponents_of_a_negative_base(fallbacks):
    def total(x):
        return np.sum((x[0] - DOSES) ** -LAGS[3, :30].repeat(2))

    assert_matches(density_of(lambda x: lj.factor("f", total(x)), 1), total, np.array([-1.1]))
    assert not fallbacks
