"""Rows that are put together from small tables are seen to repeat, however they are written."""

import re

import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from graph.rewrite_checks import GROUP, HITS, N, X, Y, assert_matches, density_of, longest_loop

RNG = np.random.default_rng(1)
LEVEL = GROUP % 9
DUMMIES = np.eye(9)[LEVEL][:, 1:]


def filled_by_mask(x):
    mean = lj.asarray(np.full(N, 0.5))
    mean[LEVEL > 0] = x[LEVEL[LEVEL > 0] - 1]
    return mean


MEANS = {
    "dummies": (lambda x: DUMMIES @ x, np.vstack([np.zeros(8), np.eye(8)])[LEVEL], 0),
    "a mask": (filled_by_mask, DUMMIES, 0.5 * (LEVEL == 0)),
    "two samples": (
        lambda x: np.concatenate([x[:4][GROUP[:200] % 4], x[4:][GROUP[200:] % 4]]),
        np.eye(8)[GROUP % 4 + 4 * (np.arange(N) >= 200)],
        0,
    ),
}


@pytest.mark.parametrize("name", MEANS)
def test_joined_picks_collapse(name):
    mean, design, offset = MEANS[name]
    density = density_of(lambda x: lj.sample("y", lj.Normal(mean(x), 2), obs=Y), 8)
    assert longest_loop(density) < 100
    point = RNG.normal(size=8)
    assert_matches(density, lambda x: stats.norm.logpdf(Y, design @ x + offset, 2).sum(), point)


@pytest.mark.parametrize("weight", [1, -0.5])
def test_an_effect_that_an_if_leaves_out_collapses(weight):
    def likelihood(x):
        for i in range(N):
            logit = x[0] + weight * x[LEVEL[i]] if LEVEL[i] else x[0]
            lj.sample(("y", i), lj.Bernoulli(logits=logit), obs=HITS[i])

    def exact(x):
        return stats.bernoulli.logpmf(HITS, lj.expit(x[0] + weight * DUMMIES @ x[1:])).sum()

    density = density_of(likelihood, 9)
    assert longest_loop(density) < 100
    assert_matches(density, exact, RNG.normal(size=9))


@pytest.mark.parametrize("most", [1, 2, 4, 7])
@pytest.mark.parametrize("kind", ["none", "one", "reals", "flags"])
def test_sums_of_lists_of_uneven_length(most, kind):
    row = RNG.permutation(np.repeat(np.arange(N), RNG.binomial(most, 0.8, N)))
    member = RNG.integers(0, 10, row.size)
    reals = RNG.normal(size=row.size)
    weights = {"none": 1, "one": -0.5, "reals": reals, "flags": reals > 0}[kind]

    def terms(x):
        return np.sin(np.bincount(row, x[member] * weights, N) + Y)

    density = density_of(lambda x: lj.factor("f", terms(x)), 10)
    assert_matches(density, lambda x: terms(x).sum(), RNG.normal(size=10))


def test_normal_rows_that_add_up_uneven_teams_collapse():
    row = np.repeat(np.arange(N), RNG.integers(1, 7, N))
    member = RNG.integers(0, 10, row.size)

    def terms(x):
        return stats.norm.logpdf(Y, np.bincount(row, x[member], N), 2)

    density = density_of(lambda x: lj.factor("f", terms(x)), 10)
    assert longest_loop(density) < 100
    assert_matches(density, lambda x: terms(x).sum(), RNG.normal(size=10))


def test_a_member_of_no_team_may_be_nan():
    row = np.repeat(np.arange(N), RNG.integers(1, 7, N))
    member = RNG.integers(1, 10, row.size)

    def terms(x):
        return np.sin(np.bincount(row, np.log(x)[member], N))

    x, density = np.arange(10.0) * 2 - 1, density_of(lambda x: lj.factor("f", terms(x)), 10)
    with np.errstate(invalid="ignore"):
        assert density(x) == pytest.approx(terms(x).sum())


def test_rows_of_a_design_may_lack_either_sign():
    design = np.eye(20)[GROUP] * HITS[:, None] - np.eye(20)[LEVEL + 11] * (Y > 0)[:, None]

    def terms(x):
        return np.sin(design @ x + Y)

    density = density_of(lambda x: lj.factor("f", terms(x)), 20)
    assert_matches(density, lambda x: terms(x).sum(), RNG.normal(size=20))


VARIANCES = {
    "exponential": lambda x: np.exp(x[0] + x[1] * Y),
    "precision": lambda x: 1 / np.exp(x[0] + x[1] * Y),
    "square": lambda x: np.exp(x[0] * Y) ** 2 * np.exp(x[1]),
}


@pytest.mark.parametrize("name", VARIANCES)
def test_a_root_of_exponentials_is_not_taken(name):
    def terms(x):
        return np.sin(np.sqrt(VARIANCES[name](x)))

    density = density_of(lambda x: lj.factor("f", terms(x)), 2)
    assert "sqrt" not in density.explain()
    assert_matches(density, lambda x: terms(x).sum(), np.array([0.2, -0.3]))


def test_the_root_of_a_square_keeps_no_sign():
    density = density_of(lambda x: lj.factor("f", np.sqrt((x * Y) ** 2)), 1)
    assert_matches(density, lambda x: np.abs(x * Y).sum(), np.array([-0.7]))


HOME, AWAY = RNG.integers(0, 12, (2, N, 5))
COUNTS = [(np.eye(12)[team]).sum(axis=1) for team in (HOME, AWAY)]
UNEVEN = np.arange(5) < RNG.integers(1, 6, (N, 1))
MARGINS = {
    "one each": lambda x: x[HOME[:, :1]].sum(axis=1) - x[AWAY[:, 0]],
    "tables": lambda x: x[HOME].sum(axis=1) - 0.5 * x[AWAY].sum(axis=1),
    "two designs": lambda x: COUNTS[0] @ x + x[0] - COUNTS[1] @ x,
    "a design and a pick": lambda x: COUNTS[0] @ x * Y - x[GROUP],
    "totals": lambda x: np.bincount(np.arange(N).repeat(5), x[HOME.ravel()]),
    "uneven": lambda x: (
        np.bincount(UNEVEN.nonzero()[0], x[HOME[UNEVEN]]) - (x[AWAY] * UNEVEN).sum(1)
    ),
    "unused players": lambda x: np.log(x)[HOME[:, 0] % 6] - np.log(x)[AWAY[:, 0] % 6],
}


@pytest.mark.parametrize("name", MARGINS)
def test_normal_rows_that_read_one_table_many_times_collapse(name):
    margin, point = MARGINS[name], RNG.uniform(1, 2, 12) * np.repeat([1, -1], 6)
    density = density_of(lambda x: lj.sample("y", lj.Normal(margin(x), x[1]), obs=Y), 12)
    assert longest_loop(density) < 200
    with np.errstate(invalid="ignore"):
        assert_matches(density, lambda x: stats.norm.logpdf(Y, margin(x), x[1]).sum(), point)


@pytest.mark.parametrize("name", list(MARGINS)[:-1])
def test_such_rows_with_a_factor_or_another_likelihood(name):
    def total(x, normal, logistic):
        return normal(Y - x[2] * MARGINS[name](x)).sum() + logistic(MARGINS[name](x) - 1).sum()

    density = density_of(
        lambda x: lj.factor("y", total(x, lj.Normal(0, 1).logpdf, lj.Logistic(0, 1).logpdf)), 12
    )
    assert_matches(
        density, lambda x: total(x, stats.norm.logpdf, stats.logistic.logpdf), RNG.normal(size=12)
    )


def test_two_designs_on_one_vector_are_read_as_one():
    def likelihood(x):
        lj.sample("y", lj.Bernoulli(logits=X @ x + 1 - X[::-1] @ x), obs=HITS)

    density = density_of(likelihood, 3)
    assert len(set(re.findall(r"constant\d+\[row", density.explain()))) == 1
    assert_matches(
        density,
        lambda x: stats.bernoulli.logpmf(HITS, lj.expit((X - X[::-1]) @ x + 1)).sum(),
        RNG.normal(size=3),
    )


@pytest.mark.parametrize("has_own_columns", [False, True])
def test_a_wide_regression_with_a_few_scales_collapses(has_own_columns):
    design = RNG.normal(size=(N, 15)) * (GROUP[:, None] % 3 == np.arange(15) % 3) ** has_own_columns

    def total(x, log_density):
        return log_density(x[15] + design @ x[:15], np.exp(x[16:])[GROUP % 3]).logpdf(Y).sum()

    density = density_of(lambda x: lj.factor("y", total(x, lj.Normal)), 19)
    assert longest_loop(density) < 100
    assert_matches(density, lambda x: total(x, stats.norm), RNG.normal(size=19))


@pytest.mark.parametrize("has_scales", [False, True])
def test_many_slopes_for_each_of_many_groups_collapse(has_scales):
    design, group = RNG.normal(size=(1500, 14)), np.r_[0, RNG.integers(1, 20, 1499)]

    def total(x, log_density):
        slopes = np.sin(x[:14] * np.arange(20)[:, None])
        mean = (design * slopes[group]).sum(axis=1) + design[::-1, :3] @ x[:3] + x[3]
        scale = np.exp(x[14] * np.arange(20) / 20)[group] if has_scales else np.exp(x[14])
        return log_density(mean, scale).logpdf(design[:, 0] ** 2).sum()

    density = density_of(lambda x: lj.factor("y", total(x, lj.Normal)), 15)
    assert longest_loop(density) < 500
    assert_matches(density, lambda x: total(x, stats.norm), RNG.normal(size=15))


def test_a_table_of_pairs_of_which_few_are_neighbours():
    is_near = np.eye(60, k=1) + np.eye(60, k=-7)

    def total(x):
        return (is_near * (x[:, None] - x) ** 2).sum()

    density = density_of(lambda x: lj.factor("f", total(x)), 60)
    assert longest_loop(density) < 200
    assert_matches(density, total, RNG.normal(size=60))


@pytest.mark.parametrize("width", [3, 4, 9])
@pytest.mark.parametrize("in_a_loop", [False, True])
def test_products_of_picked_rows(width, in_a_loop):
    people, items = RNG.integers(1, 40, 300), RNG.integers(30, size=300)
    outcomes = RNG.integers(2, size=300)

    def total(x):
        tastes, traits = x[: 40 * width].reshape(40, -1), x[40 * width :].reshape(30, -1)
        if in_a_loop:
            logits = np.stack([tastes[i] @ traits[j] for i, j in zip(people, items, strict=True)])
        else:
            logits = (tastes[people] * traits[items]).sum(axis=1)
        return np.sum(outcomes * logits - np.logaddexp(0, logits))

    density = density_of(lambda x: lj.factor("f", total(x)), 70 * width)
    assert (f"loop [300, {width}]" in density.explain()) == (width > 3)
    assert_matches(density, total, RNG.normal(size=70 * width))


STATES = RNG.integers(6, size=601)
ONE_HOT, LAGS = np.eye(6)[STATES], np.arange(70)[:, None] - np.arange(70)
WITH_INDICATORS = {
    "rows of a table": lambda x: np.log(ONE_HOT[:-1] @ np.exp(x.reshape(6, 6))) * ONE_HOT[1:],
    "cells of a table": lambda x: np.sin((ONE_HOT[:-1] @ x.reshape(6, 6) * ONE_HOT[1:]).sum(1)),
    "sums under a mask": lambda x: np.sin(np.where(ONE_HOT.cumsum(1), x[:6], 0).sum(axis=1)),
    "a matrix of delays": lambda x: np.sin(
        np.where((LAGS >= 0) & (LAGS < 9), x[LAGS.clip(0, 8)], 0) @ np.cos(np.arange(70))
    ),
    "a circulant matrix": lambda x: np.sin(x[LAGS % 7] @ np.cos(np.arange(70))),
}


@pytest.mark.parametrize("name", WITH_INDICATORS)
def test_matrices_that_only_pick_leave_little_work(name):
    def total(x):
        return np.sum(WITH_INDICATORS[name](x))

    density = density_of(lambda x: lj.factor("f", total(x)), 36)
    assert longest_loop(density) < 100
    assert_matches(density, total, RNG.normal(size=36))


@pytest.mark.parametrize("name", WITH_INDICATORS)
def test_a_nan_reaches_the_sum_as_it_does_on_numbers(name):
    def total(x):
        return np.sum(WITH_INDICATORS[name](np.log(x)))

    density = density_of(lambda x: lj.factor("f", total(x)), 36)
    for place in (0, 8, 35):
        x = np.where(np.arange(36) == place, -1, RNG.uniform(1, 2, 36))
        with np.errstate(invalid="ignore"):
            assert density(x) == pytest.approx(np.nan_to_num(total(x), nan=-np.inf))


@pytest.mark.parametrize("axis", [0, 1])
def test_totals_by_group_from_a_wide_mask(axis):
    is_member, times = np.eye(40)[RNG.integers(40, size=900)], RNG.normal(size=900)

    def total(x):
        each = np.sin(x[0] + x[1] * times)
        sums = (is_member.T * each).sum(1) if axis else (is_member * each[:, None]).sum(0)
        return np.sum(np.cos(sums))

    density = density_of(lambda x: lj.factor("f", total(x)), 2)
    assert longest_loop(density) == 900
    assert_matches(density, total, RNG.normal(size=2))


FACTORS = [RNG.integers(levels, size=3000) for levels in (4, 3, 5)]
ALL_LEVELS = np.hstack([np.eye(5)[x][:, : x.max() + 1] for x in FACTORS])


@pytest.mark.parametrize(
    "predictor",
    [lambda x: ALL_LEVELS @ x, lambda x: x[FACTORS[0]] + x[4:][FACTORS[1]] + x[7:][FACTORS[2]]],
)
def test_a_regression_on_small_factors_has_one_row_for_each_cell_and_no_picks(predictor):
    outcomes = RNG.integers(2, size=3000)

    def total(x):
        return np.sum(outcomes * predictor(x) - np.logaddexp(0, predictor(x)))

    density = density_of(lambda x: lj.factor("f", total(x)), 12)
    assert longest_loop(density) == 60
    assert "[constant" not in density.explain()
    assert_matches(density, total, RNG.normal(size=12))


ROOM, GRADE = RNG.integers(40, size=900), RNG.integers(30, size=900)
SCHOOL = ROOM // 8
AGE, FLAG = RNG.normal(size=900), RNG.integers(2, size=900)
DESIGNS = {
    "a level left out": [np.ones(900), AGE, FLAG, np.eye(40)[ROOM][:, 1:]],
    "two factors": [np.eye(30)[GRADE], FLAG, np.eye(40)[ROOM]],
    "slopes by level": [np.eye(40)[ROOM], np.eye(40)[ROOM] * AGE[:, None]],
    "nested factors": [np.eye(5)[SCHOOL], AGE, np.eye(40)[ROOM], np.eye(30)[GRADE]],
    "few cells": [np.eye(5)[SCHOOL], np.eye(30)[GRADE] @ np.eye(10)[np.arange(30) % 10], AGE],
    "flags that exclude each other": [FLAG, 1 - FLAG, AGE, np.eye(40)[ROOM] * FLAG[:, None]],
}


@pytest.mark.parametrize("name", DESIGNS)
def test_dummies_among_other_columns(name):
    matrix, offset = np.column_stack(DESIGNS[name]), RNG.normal(size=900)

    def total(x):
        return np.sum(np.logaddexp(0, matrix @ x + offset))

    density = density_of(lambda x: lj.factor("f", total(x)), matrix.shape[1])
    assert "[row, 8]" not in density.explain()
    assert_matches(density, total, RNG.normal(size=matrix.shape[1]))


def test_a_sum_of_columns_is_a_design():
    columns = RNG.normal(size=(5, 900))

    def total(x):
        return np.sum(np.sin(x[5] - sum(x[4 - k] * column for k, column in enumerate(columns))))

    density = density_of(lambda x: lj.factor("f", total(x)), 6)
    assert "[row, 4]" in density.explain()
    assert_matches(density, total, RNG.normal(size=6))


def test_a_wide_matrix_of_ones():
    density = density_of(lambda x: lj.factor("f", np.sin(np.ones((2500, 1200)) @ x)), 1200)
    assert density(np.full(1200, 0.5)) == pytest.approx(2500 * np.sin(600))
