"""A model's own tests for NaN and infinity cost nothing while they pass, and hold when not."""

import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from graph.rewrite_checks import N, X, Y, assert_matches, density_of, longest_loop


def or_impossible(terms):
    total = terms.sum()
    return total if np.isfinite(total) else -np.inf


GUARDS = {
    "an if": or_impossible,
    "nansum": np.nansum,
    "nan_to_num": lambda terms: np.nan_to_num(terms, nan=-7.0, posinf=9.0, neginf=-9.0).sum(),
    "isnan": lambda terms: np.where(np.isnan(terms), -7.0, terms).sum(),
    "isinf": lambda terms: np.where(np.isinf(terms.sum()), -9.0, terms.sum()),
    "all": lambda terms: np.where(np.isfinite(terms).all(), terms.sum(), -7.0),
    "any": lambda terms: np.where(np.isnan(terms).any(), -7.0, terms.sum()),
}


@pytest.mark.parametrize("name", GUARDS)
def test_a_test_that_passes_leaves_the_rows_to_collapse(name, fallbacks):
    def likelihood(x):
        lj.factor("f", GUARDS[name](lj.Normal(X @ x[:3], np.exp(x[3])).logpdf(Y)))

    def exact(x):
        return stats.norm.logpdf(Y, X @ x[:3], np.exp(x[3])).sum()

    density = density_of(likelihood, 4)
    assert_matches(density, exact, np.array([0.2, -0.3, 0.4, 0.1]))
    assert longest_loop(density) < N
    assert not fallbacks


@pytest.mark.parametrize("name", GUARDS)
@pytest.mark.parametrize("x", [[0.5, 0.5], [-1.0, 0.5], [-1.5, 0.5], [-9.0, 0.5], [0.5, -800.0]])
def test_a_test_that_fails_gives_what_numpy_gives(name, x):
    @np.errstate(all="ignore")
    def total(x):
        return GUARDS[name](np.log(x[0] + np.arange(1.0, 6)) - np.exp(-x[1] * np.arange(5)))

    density = density_of(lambda x: lj.factor("f", total(x)), 2)
    expected = total(np.array(x))
    assert density(x) == pytest.approx(-np.inf if np.isnan(expected) else expected, rel=1e-13)


def test_a_test_that_mostly_fails_stays_in_the_fast_program(fallbacks):
    @np.errstate(all="ignore")
    def total(x):
        return np.sum(np.isnan(np.log(x[0] + X[:, 0])) * Y * x[1])

    assert_matches(density_of(lambda x: lj.factor("f", total(x)), 2), total, np.array([0.2, 0.4]))
    assert not fallbacks


def test_a_condition_for_the_whole_likelihood_leaves_the_rows_to_collapse():
    def likelihood(x):
        total = np.sum(-0.5 * ((Y - X @ x[:3]) / x[3]) ** 2 - np.log(x[3]))
        lj.factor("f", np.where(x[3] > 0, total, -np.inf))

    def exact(x):
        return np.sum(stats.norm.logpdf(Y, X @ x[:3], x[3]) + np.log(2 * np.pi) / 2)

    density = density_of(likelihood, 4)
    assert_matches(density, exact, np.array([0.2, -0.3, 0.4, 1.1]))
    assert longest_loop(density) < N
    assert density([0.2, -0.3, 0.4, -1.1]) == -np.inf
