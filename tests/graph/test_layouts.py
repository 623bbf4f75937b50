"""Rewrites that change where elements lie, or which are worked out, keep the value and gradient."""

import re

import numpy as np
import pytest
from scipy import special, stats

import logjoint as lj
from graph.rewrite_checks import GROUP, HITS, N, X, Y, assert_matches, density_of, longest_loop
from logjoint.graph.pipeline import ALL_PASSES

RNG = np.random.default_rng(1)


def factor_of(terms, size):
    return density_of(lambda x: lj.factor("f", np.sum(terms(x))), size)


def assert_is_sum_of(density, terms):
    assert_matches(density, lambda x: np.sum(terms(x)), RNG.normal(size=density.dimension) / 2)


WINDOWS = {
    "differences": lambda x: np.diff(x) ** 2,
    "second differences": lambda x: np.sin(np.diff(x, 2)),
    "seasons": lambda x: np.sin(sum(x[k : 109 + k] for k in range(12))),
    "along rows": lambda x: np.sin(np.diff(x.reshape(3, 40), axis=1)),
    "along columns": lambda x: np.sin(np.diff(x.reshape(40, 3), axis=0)),
}


@pytest.mark.parametrize("name", WINDOWS)
def test_shifted_adjoints_are_not_added_in_place(name):
    density = factor_of(WINDOWS[name], 120)
    assert "+=" not in density.explain()
    assert_is_sum_of(density, WINDOWS[name])


def test_a_transpose_does_not_cut_a_loop():
    def terms(x):
        return np.sin(np.tanh(x[:20, None] * x[20:]).T * Y.reshape(30, 20))

    density = factor_of(terms, 50)
    assert sum(f"loop {shape}" in density.explain() for shape in ([20, 30], [30, 20])) == 1
    assert density.explain().count("tanh") == 1
    assert_is_sum_of(density, terms)


@pytest.mark.parametrize("rows", [np.arange(N), np.arange(N - 40), np.arange(N) % 300])
def test_crossed_groups_become_a_grid(rows):
    order = RNG.permutation(len(rows))
    item, person = rows[order] % 15, rows[order] // 15

    def terms(x):
        return np.sin(x[:15][item] * x[15:][person] + Y[order])

    density = factor_of(terms, 55)
    assert "[constant" not in density.explain().replace("] = constant", "")
    assert_is_sum_of(density, terms)


def test_a_grid_invents_no_row_that_could_be_invalid():
    first, second = np.nonzero(1 - np.eye(24))

    def terms(x):
        return np.log((x[first] - x[second]) ** 2)

    density = factor_of(terms, 24)
    assert "[24, 24]" not in density.explain()
    assert_matches(density, lambda x: terms(x).sum(), np.arange(24.0))


def test_crossed_normal_effects_collapse():
    other = RNG.integers(0, 30, N)

    def mean(x):
        return x[:12][GROUP] * x[72] + x[12:42][other] + x[42:72][other] * X[:, 0] + x[73] * X[:, 1]

    density = density_of(lambda x: lj.sample("y", lj.Normal(mean(x), 2), obs=Y), 74)
    assert longest_loop(density) < N / 4
    assert_matches(density, lambda x: stats.norm.logpdf(Y, mean(x), 2).sum(), RNG.normal(size=74))


def test_a_design_is_applied_to_its_distinct_rows_and_live_columns():
    steps = (Y[:, None] > np.linspace(-3, 3, 20)) * 1.0
    switches = np.array([1.0, 0.0, 2.0])

    def terms(x):
        return np.sin(steps @ x[:20] + X @ (x[20:] * switches) + 0 * np.tanh(x[0] * Y))

    density = factor_of(terms, 23)
    assert "loop [21]" in density.explain() and "tanh" not in density.explain()
    assert_is_sum_of(density, terms)


def test_a_wide_design_is_read_from_one_copy():
    wide = RNG.normal(size=(90, 203)) / 10
    density = factor_of(lambda x: np.sin(wide @ x), 203)
    assert density.explain().count("matmul(constant0") == 2
    assert_is_sum_of(density, lambda x: np.sin(wide @ x))


@pytest.mark.parametrize(("jitter", "is_inverted"), [(1.0, True), (1e-9, False)])
def test_a_fixed_covariance_is_inverted_only_where_that_is_accurate(jitter, is_inverted):
    factor = np.linalg.cholesky(np.exp(-((Y[:20, None] - Y[:20]) ** 2)) + jitter * np.eye(20))
    law = lj.MultivariateNormal(np.zeros(20), scale_tril=factor)
    density = density_of(lambda x: lj.factor("f", law.logpdf(x)), 20)
    assert ("solve_lower" not in density.explain()) == is_inverted
    expected = stats.norm.logpdf(Y[20:40]).sum() - np.log(np.diag(factor)).sum()
    assert density(factor @ Y[20:40]) == pytest.approx(expected, rel=1e-9)


def test_a_coefficient_that_is_switched_off_keeps_its_nan():
    density = factor_of(lambda x: np.sin(X @ (np.log(x) * np.array([1.0, 0.0, 2.0]))), 3)
    assert density([1.0, -1.0, 1.0]) == -np.inf


def test_cutpoints_by_item_are_worked_out_once_an_item():
    answers = RNG.integers(0, 4, N)

    def cutpoints(x):
        return np.cumsum(np.exp(x[1:].reshape(12, 3)), axis=1)[GROUP]

    def exact(x):
        below = special.expit(cutpoints(x) - x[0] * Y[:, None])
        return np.log(np.diff(below, prepend=0, append=1)[np.arange(N), answers]).sum()

    density = density_of(
        lambda x: lj.sample("y", lj.OrderedLogistic(x[0] * Y, cutpoints(x)), obs=answers), 37
    )
    assert longest_loop(density) <= N
    assert_matches(density, exact, RNG.normal(size=37) / 2)


def test_branches_that_share_a_function_do_not_repeat_it():
    def terms(x):
        shared = np.tanh(x[0] * Y)
        return sum(np.where(X[:, k] < 1, shared * x[k], 0) for k in range(3)) + HITS

    density = factor_of(terms, 3)
    assert density.explain().count("tanh") == 1
    assert_is_sum_of(density, terms)


def test_constants_that_differ_in_one_element_stay_apart():
    changed = Y.copy()
    changed[5] += 1

    def terms(x):
        return np.sin(x[0] * Y) - 2 * np.sin(x[0] * changed)

    assert_is_sum_of(factor_of(terms, 1), terms)


@pytest.mark.parametrize("count", [3, 8, 21, 64, 203])
@pytest.mark.parametrize("width", [2, 3, 5])
def test_neighbouring_columns_are_moved_in_pairs(count, width):
    picks = RNG.integers(count - 1, size=4 * count + 1)

    def terms(x):
        table = x.reshape(count, width)
        rows = sum(np.sin(table[:, k]) * table[:, k - 1] for k in range(width))
        return np.sum(rows) + np.sum(
            np.sin(table[picks, 0] * table[picks, 1] - x[picks] * x[1:][picks])
        )

    assert_is_sum_of(factor_of(terms, count * width), terms)


PEOPLE, ITEMS = RNG.integers(40, size=(2, 900)) // [[1], [4]]
SUMS_OF_EFFECTS = {
    "a table": lambda x: x[:40, None] - x[40:50] + x[50],
    "scaled": lambda x: (x[:40, None] - x[40:50]) * x[50],
    "an offset": lambda x: x[:40, None] + x[40:50] + np.sin(np.arange(400)).reshape(40, 10),
    "flattened": lambda x: (x[:40, None] - x[40:50]).ravel() + np.sin(np.arange(400)),
    "long form": lambda x: x[PEOPLE] - x[40:50][ITEMS] + x[50],
    "a steep step": lambda x: 40 * (np.arange(40.0)[:, None] / 2 - 10 - x[40:50]),
}


def every_third(table):
    return np.arange(table.size).reshape(table.shape) % 3 == 0


LINKS = {
    "Poisson": lambda eta: -np.exp(eta),
    "logistic": lambda eta: -np.logaddexp(0, eta) * 2,
    "the other way": lambda eta: np.log(special.expit(eta)),
    "both ways": lambda eta: (
        np.log(special.expit(eta)) * every_third(eta)
        + np.log(special.expit(-eta)) * ~every_third(eta)
    ),
    "by signs": lambda eta: -np.logaddexp(0, -(2.0 * every_third(eta) - 1) * eta),
    "chances": lambda eta: np.sin(special.expit(eta) + 2 * special.expit(-eta)),
}


@pytest.mark.parametrize("name", SUMS_OF_EFFECTS)
@pytest.mark.parametrize("link", LINKS)
def test_sums_of_effects_are_right_at_any_size(name, link):
    def terms(x):
        return LINKS[link](SUMS_OF_EFFECTS[name](x))

    density, x = factor_of(terms, 51), RNG.normal(size=51) / 2
    if name != "a steep step":
        assert_matches(density, lambda x: np.sum(terms(x)), x)
    # Effects that are huge and cancel, and ones that do not.
    for shift in (0, np.r_[[900] * 50, 0], np.r_[[0] * 39, -900, [0] * 11], np.r_[[0] * 50, 60]):
        with np.errstate(all="ignore"):
            expected = np.sum(terms(x + shift))
        if np.isfinite(expected):
            assert density(x + shift) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("link", LINKS)
def test_a_table_of_effects_takes_no_exponential_for_each_cell(link):
    program = factor_of(lambda x: LINKS[link](SUMS_OF_EFFECTS["a table"](x)), 51).explain()
    (cells,) = re.findall(r"loop \[(?:40, 10|10, 40)\]:\n((?:  .*\n)+)", program)
    assert "exp" not in cells
    assert "decay" not in cells


def test_picks_from_a_transpose_are_right():
    is_seen = RNG.uniform(size=(12, 9)) < 0.6

    def terms(x):
        return np.sin(np.cumsum(x.reshape(9, 12), axis=0).T[is_seen]) * np.arange(is_seen.sum())

    assert_is_sum_of(factor_of(terms, 108), terms)


def test_counts_that_are_all_zero_take_no_logarithm():
    def likelihood(x):
        lj.sample("y", lj.Poisson(rate=x[0] + np.sin(x[1] * Y)), obs=np.zeros(N, int))

    density = density_of(likelihood, 2)
    assert_matches(density, lambda x: -np.sum(x[0] + np.sin(x[1] * Y)), np.array([1.5, 0.7]))
    assert density([0.5, 0.7]) == -np.inf
    assert "log" not in density.explain().split("\n", 1)[1]


@pytest.mark.parametrize("count", [9, 17, 300])
def test_a_very_long_loop_walks_its_designs_in_step(count):
    designs = RNG.normal(size=(3, count, 150)) / 9

    def terms(x):
        return np.sin(designs[0] @ x) * np.cos(designs[1] @ x) * (designs[2] @ x)

    assert_is_sum_of(factor_of(terms, 150), terms)


def test_equal_rows_merge_beside_a_matrix_of_one_element():
    counts = GROUP[None] + 12 * HITS

    def parameters(x):
        return 0.2 + np.logaddexp(0, x[:1, None]), np.exp(0.5 * np.arcsinh(x[1:, None]))

    def exact(x):
        mean, size = parameters(x)
        return stats.nbinom.logpmf(counts, size, size / (size + mean)).sum()

    @lj.model
    def model():
        x = lj.sample("x", lj.Flat(), shape=2)
        lj.sample("y", lj.NegativeBinomial(*parameters(x)), obs=counts)

    point = RNG.normal(size=2)
    # Local rules would make scalars of the matrices first.
    assert_matches(lj.LogDensityFunction(model(), passes=ALL_PASSES - {"simplify"}), exact, point)
    assert_matches(lj.LogDensityFunction(model()), exact, point)


PIECES = {
    "padded": lambda x: np.pad(x, (1, 2)),
    "rolled": lambda x: np.roll(x, 1) * x,
    "inserted": lambda x: np.insert(x, 50, x[0] * x[1]),
    "clamped": lambda x: x[np.clip(np.arange(120) - 2, 0, 100)],
    "a column of zeros": lambda x: np.pad(x.reshape(40, 3), ((0, 0), (1, 0))),
    "rolled rows": lambda x: np.roll(x.reshape(10, 12), 3, axis=0),
}


@pytest.mark.parametrize("name", PIECES)
def test_a_few_even_pieces_need_no_gather(name):
    def terms(x):
        moved = PIECES[name](x)
        return np.sin(np.cumsum(moved, axis=-1) + np.resize(Y, moved.shape))

    density = factor_of(terms, 120)
    assert "[constant" not in density.explain()
    assert_is_sum_of(density, terms)


@pytest.mark.parametrize("shape", [(4, 5, 30), (20, 15, 2), (2, 3, 10, 10)])
def test_a_full_array_in_long_form_needs_no_gathers(shape):
    *_, i, j, k = np.indices(shape).reshape(len(shape), -1)
    *_, a, b, c = shape

    def terms(x):
        first, second, third = np.split(x, [a * b, a * b + b * c])
        product = first.reshape(a, b)[i, j] * second.reshape(b, c)[j, k]
        return np.sin(product + third.reshape(a, c)[i, k] + Y)

    density = factor_of(terms, a * b + b * c + a * c)
    assert "[constant" not in density.explain()
    assert_is_sum_of(density, terms)


SCALES = {
    "indicators": lambda x: np.exp(np.eye(4)[GROUP % 4] @ x),
    "dummies": lambda x: np.exp(x[0] + x[1] * HITS),
    "select": lambda x: np.select([k == GROUP % 4 for k in range(4)], list(np.exp(x))),
}


@pytest.mark.parametrize("name", SCALES)
def test_a_scale_with_few_values_lets_the_rows_collapse(name):
    def likelihood(x):
        lj.sample("y", lj.Normal(X @ x[:3], SCALES[name](x[3:])), obs=Y)

    def exact(x):
        return stats.norm.logpdf(Y, X @ x[:3], SCALES[name](x[3:])).sum()

    density = density_of(likelihood, 7)
    assert longest_loop(density) < 50
    assert_matches(density, exact, RNG.normal(size=7) / 3)


CHOSEN_MEANS = {
    "where": lambda x: np.where(HITS, x[0], x[1] * X[:, 0]),
    "beside unused NaN": lambda x: np.where(HITS, x[0] + np.where(HITS, X[:, 0], np.nan), x[1]),
    "select": lambda x: np.select([k == GROUP % 3 for k in range(2)], [x[0], X @ x[1:]], 0.5),
    "an effect for some": lambda x: x[0] * X[:, 0] + np.where(HITS, x[1:][GROUP % 3], 0),
}


@pytest.mark.parametrize("name", CHOSEN_MEANS)
def test_a_mean_that_the_data_choose_lets_the_rows_collapse(name):
    def terms(x):
        return stats.norm.logpdf(Y, CHOSEN_MEANS[name](x), 2)

    density = factor_of(terms, 4)
    assert longest_loop(density) < 50
    assert_is_sum_of(density, terms)


def test_a_parameter_that_the_data_never_choose_may_be_nan():
    def terms(x):
        return stats.norm.logpdf(Y, np.where(GROUP == 0, 0, np.log(x)[GROUP]) + X[:, 0] * x[1], 2)

    x = np.arange(12.0) * 2 - 1
    with np.errstate(invalid="ignore"):
        assert factor_of(terms, 12)(x) == pytest.approx(terms(x).sum())


@pytest.mark.parametrize("as_pairs", [False, True])
def test_distances_between_all_pairs_need_no_careful_program(as_pairs, fallbacks):
    first, second = np.triu_indices(40, 1)
    readings = RNG.normal(size=(40, 40))

    def total(x):
        places = x.reshape(40, 2)
        if as_pairs:
            distances = np.sqrt(((places[first] - places[second]) ** 2).sum(axis=1))
            return np.sum((distances - readings[first, second]) ** 2)
        distances = np.sqrt(((places[:, None] - places) ** 2).sum(axis=-1))
        return np.sum((1 - np.eye(40)) * (np.exp(-distances) + readings * distances))

    assert_matches(density_of(lambda x: lj.factor("f", total(x)), 80), total, RNG.normal(size=80))
    assert not fallbacks


ROW, COLUMN = np.divmod(np.arange(N), 30)
LOG_LINEAR = {
    "a flag": lambda x: np.exp(x[ROW] - x[20:][COLUMN] + x[0] * (HITS - 0.3)) * Y,
    "a flag in a logit": lambda x: np.logaddexp(0, x[ROW] + x[20:][COLUMN] - HITS * x[1]),
    "cohorts": lambda x: np.exp(x[ROW] + x[20:][COLUMN] + x[COLUMN - ROW + 19]) * Y,
    "each outcome apart": lambda x: np.r_[
        np.log(special.expit(x[ROW[HITS == 1]] - x[COLUMN[HITS == 1]])),
        np.log(1 - special.expit(x[ROW[HITS == 0]] - x[COLUMN[HITS == 0]])),
    ],
}


@pytest.mark.parametrize("name", LOG_LINEAR)
def test_a_table_of_effects_in_long_form(name):
    density = factor_of(LOG_LINEAR[name], 50)
    assert f"loop [{N}]" not in density.explain()
    assert_is_sum_of(density, LOG_LINEAR[name])
