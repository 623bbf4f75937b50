"""Where the data choose among functions, each row works out only its own."""

import numpy as np
import pytest
from scipy import special, stats

import logjoint as lj
from graph.rewrite_checks import HITS, N, X, Y, assert_matches, density_of, longest_loop

TIMES, COUNTS = np.abs(Y) + 0.1, np.floor(np.abs(Y)) * HITS


def as_powers(eta, s):
    survival = np.exp(-np.exp(eta) * TIMES**s)
    return np.log((s * np.exp(eta) * TIMES ** (s - 1) * survival) ** HITS * survival ** (1 - HITS))


def with_extra_zeros(eta, s):
    poisson = np.exp(COUNTS * eta - np.exp(eta) - special.gammaln(COUNTS + 1))
    return np.log(special.expit(s) * (COUNTS == 0) + special.expit(-s) * poisson)


@pytest.mark.parametrize("terms", [as_powers, with_extra_zeros])
def test_within_a_logarithm(terms, fallbacks):
    def total(x):
        return terms(x[0] + x[1] * X[:, 0], np.exp(x[2])).sum()

    density = density_of(lambda x: lj.factor("f", total(x)), 3)
    assert_matches(density, total, np.array([0.2, -0.3, 0.1]))
    assert longest_loop(density) < N or density.explain().count("exp(") <= 3
    assert not fallbacks


@pytest.mark.parametrize("has_own_latents", [False, True])
@pytest.mark.parametrize("family", ["poisson", "nbinom"])
def test_only_the_large_counts_take_the_slower_terms(family, has_own_latents, fallbacks):
    levels = np.where(X[:60, 1] > 1, 14.0, 2.0)
    counts = np.round(np.exp(levels) * (1 + 1e-3 * Y[:60]))

    def means(x):
        return np.exp(levels + 1e-3 * (x if has_own_latents else x[0] * X[:60, 0]))

    def likelihood(x):
        ours = (
            lj.Poisson(rate=means(x)) if family == "poisson" else lj.NegativeBinomial(means(x), 3)
        )
        lj.sample("y", ours, obs=counts)

    def exact(x):
        given = [means(x)] if family == "poisson" else [3, 3 / (3 + means(x))]
        return getattr(stats, family).logpmf(counts, *given).sum()

    density, x = density_of(likelihood, 60), Y[60:120]
    value, gradient = density.value_and_grad(x)
    slopes = 1e-3 * (counts - means(x)) / (1 if family == "poisson" else 1 + means(x) / 3)
    assert value == pytest.approx(exact(x), rel=1e-9)
    expected = slopes if has_own_latents else np.r_[slopes @ X[:60, 0], np.zeros(59)]
    assert gradient == pytest.approx(expected, rel=1e-7, abs=1e-12)
    assert f"loop [{np.sum(levels > 2)}]" in density.explain()
    assert not fallbacks


PERIODS = np.arange(120) % 9 + 1
SUBJECT, PERIOD = np.nonzero(np.arange(9) < PERIODS[:, None])


def test_a_row_for_each_subject_and_period_reads_the_traits_once():
    ended = HITS[: len(SUBJECT)]

    def logits(x):
        return X[SUBJECT, :2] @ x[:2] - X[SUBJECT, 2] * x[2] + x[3:][PERIOD]

    def exact(x):
        return stats.bernoulli.logpmf(ended, special.expit(logits(x))).sum()

    density = density_of(lambda x: lj.sample("y", lj.Bernoulli(logits=logits(x)), obs=ended), 12)
    assert_matches(density, exact, Y[:12] / 5)
    assert "loop [120]" in density.explain()


def test_the_logarithm_of_a_chance_to_survive_and_then_fail():
    def total(x):
        hazards = special.expit(x[0] * X[:120, :1] + x[1:])
        last = np.arange(120), PERIODS - 1
        odds = hazards[last] / (1 - hazards[last])
        return np.log(np.cumprod(1 - hazards, axis=1)[last] * np.where(HITS[:120], odds, 1)).sum()

    density = density_of(lambda x: lj.factor("f", total(x)), 10)
    assert_matches(density, total, Y[:10] / 5)
    assert "recurrence" not in density.explain()


@pytest.mark.parametrize("is_sorted", [True, False])
def test_a_choice_among_the_alternatives_on_offer(is_sorted):
    chooser = np.arange(120).repeat(3 + np.arange(120) % 4)
    chooser = chooser if is_sorted else np.random.default_rng(0).permutation(chooser)

    def total(x):
        return -np.log(np.bincount(chooser, np.exp(X[: len(chooser)] @ x))).sum()

    density = density_of(lambda x: lj.factor("f", total(x)), 3)
    assert_matches(density, total, Y[:3] / 5)
    assert longest_loop(density) <= 120
