"""Subjects by occasions, wide or long: each rewrite agrees with NumPy and leaves little work."""

import re

import numpy as np
import pytest
from scipy import special, stats

import logjoint as lj
from graph.rewrite_checks import assert_matches, density_of, longest_loop

RNG = np.random.default_rng(2)
SUBJECTS, OCCASIONS = 40, 10
X, Y = RNG.normal(size=(SUBJECTS, OCCASIONS, 3)), RNG.normal(size=(SUBJECTS, OCCASIONS))
TRAITS, TIMES = RNG.normal(size=(SUBJECTS, 3)), np.linspace(0, 1, OCCASIONS)
IS_SEEN, SITE = RNG.uniform(size=Y.shape) < 0.85, RNG.integers(8, size=SUBJECTS)


def checked(terms, size):
    density = density_of(lambda x: lj.factor("f", np.sum(terms(x))), size)
    assert_matches(density, lambda x: np.sum(terms(x)), RNG.normal(size=size) / 2)
    return density


def long_loops(density, least=300):
    """The bodies of the loops over at least so many cells."""
    loops = re.findall(r"loop (\[.*\]):\n((?:  .*\n?)+)", density.explain())
    return [body for shape, body in loops if np.prod(eval(shape)) >= least]


def test_predictors_by_cell_share_the_loop_of_their_table():
    density = checked(lambda x: np.tanh(X @ x[:3] + x[3:, None] - Y), 3 + SUBJECTS)
    assert len(long_loops(density)) == 1


@pytest.mark.parametrize("order", ["by subject", "by occasion", "shuffled", "with holes"])
def test_what_is_steady_along_an_axis_of_long_data_is_worked_out_once(order):
    i, t = np.nonzero(IS_SEEN | (order != "with holes"))
    rows = {"by occasion": np.argsort(t, kind="stable"), "shuffled": RNG.permutation(len(t))}
    i, t = (index[rows.get(order, ...)] for index in (i, t))

    def terms(x):
        curve = x[14:][i] * np.exp(x[0] * TIMES[t])
        return np.tanh(curve + x[4:14][t] + TRAITS[i] @ x[1:4] - Y[i, t])

    (body,) = long_loops(checked(terms, 14 + SUBJECTS))
    assert "exp" not in body and "[row" not in body


def test_data_that_only_begin_and_end_alike_are_not_taken_as_steady():
    i, t = np.indices(Y.shape).reshape(2, -1)
    doses = np.tile(TIMES, (SUBJECTS, 1))
    doses[17, 4] = 3
    checked(lambda x: np.tanh(x[1:][i] * np.exp(x[0] * doses[i, t]) - Y[i, t]), 1 + SUBJECTS)


def test_balanced_long_data_need_no_pick_for_each_cell():
    i, t = np.indices(Y.shape).reshape(2, -1)
    density = checked(lambda x: np.tanh(x[:8][SITE[i]] + x[8:][t] - Y[i, t]), 8 + OCCASIONS)
    assert not re.search(r"\[[^]]*constant", "".join(long_loops(density)))


@pytest.mark.parametrize(
    "mean",
    [
        lambda x: np.broadcast_to(x[:8][SITE][:, None], Y.shape),
        lambda x: x[:8][SITE][:, None] + x[8] * TIMES,
        lambda x: (TRAITS @ x[:3] + X.swapaxes(0, 1) @ x[3:6]).T,
    ],
)
def test_squares_of_the_cells_that_were_seen_collapse(mean):
    assert longest_loop(checked(lambda x: (mean(x)[IS_SEEN] - Y[IS_SEEN]) ** 2, 9)) <= 50


def test_squares_collapse_with_a_design_along_the_last_axis():
    assert longest_loop(checked(lambda x: (TRAITS @ x[:3] + x[3:, None] - Y.T) ** 2, 13)) <= 50


def test_a_mask_on_a_table_of_terms_hides_their_nan():
    observed = np.where(IS_SEEN, Y, np.nan)

    def terms(x):
        return np.log1p((x[:SUBJECTS, None] * x[SUBJECTS:] - observed) ** 2)[IS_SEEN]

    assert len(long_loops(checked(terms, SUBJECTS + OCCASIONS))) == 1


@pytest.mark.parametrize("count", [2, 3, 4])
def test_a_few_occasions_share_the_loop_over_subjects(count):
    def terms(x):
        return np.tanh(np.exp(x[:, None]) * TIMES[:count] - Y[:, :count]) * IS_SEEN[:, :count]

    assert longest_loop(checked(terms, SUBJECTS)) == SUBJECTS


def test_a_product_of_latent_scores_and_loadings_needs_no_call():
    def terms(x):
        return np.tanh(x[:400].reshape(80, 5) @ x[400:].reshape(5, 5) - Y.reshape(80, 5))

    assert "routine" not in checked(terms, 425).explain()


def test_a_linear_term_in_a_few_parameters_makes_no_pass_over_all():
    density = checked(lambda x: np.tanh(x[:400] - Y.ravel()).sum() + 3 * x[400:].sum(), 420)
    assert longest_loop(density) == 400


def test_dot_products_of_two_widths_in_a_loop_become_two_designs():
    def terms(x):
        cells = np.ndindex(Y.shape)
        return sum(np.tanh(X[i, t] @ x[:3] + TRAITS[i, :2] @ x[3:] - Y[i, t]) for i, t in cells)

    assert "+=" not in "".join(long_loops(checked(terms, 5)))


@pytest.mark.parametrize("is_vector_first", [True, False])
def test_products_with_each_subjects_own_rows_are_joined(is_vector_first):
    def terms(x):
        scores, loadings, total = x[:120].reshape(SUBJECTS, 3), x[120:].reshape(OCCASIONS, 3), 0
        for i, seen in enumerate(IS_SEEN):
            own = loadings[np.flatnonzero(seen)]
            product = scores[i] @ own.T if is_vector_first else own @ scores[i]
            total = total + np.tanh(product - Y[i, seen]).sum()
        return total

    assert checked(terms, 150).explain().count("tanh") == 1


COUNTS, LABELS = RNG.integers(3, size=(300, 2)), RNG.integers(4, size=300)


def test_a_column_that_is_used_as_a_vector_has_its_equal_rows_merged():
    def terms(x):
        parts = [np.tanh(x[k] * COUNTS[:, :1]).sum(axis=1) + x[2:][LABELS] for k in range(2)]
        return np.logaddexp(*parts)

    assert longest_loop(checked(terms, 6)) <= 12


def test_a_column_that_is_used_in_both_shapes_is_worked_out_once():
    def terms(x):
        column = np.tanh(x[0] * Y.reshape(-1, 1))
        return np.sin(column.ravel() * x[1]) + np.cos(column * x[2:]).sum(axis=1)

    assert checked(terms, 22).explain().count("tanh") == 1


def test_the_cells_of_each_class_are_worked_out_where_they_are_used():
    def terms(x):
        table = x[:12].reshape(6, 2) + x[12:][LABELS][:, None, None]
        cells = [[np.tanh(table[:, k, j] - COUNTS[:, j]) for j in range(2)] for k in range(6)]
        return np.log(sum(np.exp(first + second) for first, second in cells))

    assert longest_loop(checked(terms, 16)) <= 36


@pytest.mark.parametrize("count", [2, 4, 16])
def test_a_mixture_takes_the_logits_behind_its_weights(count):
    predictors, y = X.reshape(-1, 3), Y.ravel()

    def likelihood(x):
        weights = lj.softmax(predictors @ x[count:].reshape(3, count), axis=-1)
        lj.sample("y", lj.Mixture(weights, lj.Normal(x[:count], 1)), obs=y)

    def exact(x):
        weights = special.softmax(predictors @ x[count:].reshape(3, count), axis=-1)
        return np.log((weights * stats.norm.pdf(y[:, None], x[:count])).sum(axis=1)).sum()

    density = density_of(likelihood, 4 * count)
    assert_matches(density, exact, RNG.normal(size=4 * count))
    assert_matches(density, exact, np.r_[np.zeros(count), RNG.normal(size=3 * count) * 400], 1e-9)
    assert "<= 1e-06" not in density.explain()


def test_small_factors_share_one_pick_beside_a_large_one():
    sizes, rng = (50, 4, 5, 6, 20), np.random.default_rng(3)
    state, age, income, race = (rng.integers(size, size=3000) for size in sizes[:4])
    indices, y = (state, age, income, race, 5 * age + income), rng.normal(size=3000)

    def terms(x):
        tables = np.split(x, np.cumsum(sizes)[:-1])
        return np.tanh(sum(table[i] for table, i in zip(tables, indices, strict=True)) - y)

    (body,) = long_loops(checked(terms, sum(sizes)), least=3000)
    assert len(set(re.findall(r"\[(constant\d+)\[", body))) == 1


def test_picks_from_each_subjects_own_row_of_a_table_are_joined():
    def terms(x):
        table = x[0] * x[1:].reshape(Y.shape)
        seen = map(np.flatnonzero, IS_SEEN)
        return sum(np.tanh(table[i][own] - Y[i, own]).sum() for i, own in enumerate(seen))

    assert checked(terms, 1 + Y.size).explain().count("loop") <= 4


def test_a_loop_over_the_columns_of_a_latent_table_needs_no_picks():
    y = np.tile(Y, (8, 4))

    def terms(x):
        scales, table = x[:320], x[320:].reshape(y.shape)
        return sum(np.tanh(scales * table[:, t] - y[:, t]).sum() for t in range(y.shape[1]))

    density, x = density_of(lambda x: lj.factor("f", terms(x)), 320 * 41), RNG.normal(size=320 * 41)
    table = x[320:].reshape(y.shape)
    slopes = np.cosh(x[:320, None] * table - y) ** -2
    value, gradient = density.value_and_grad(x)
    assert value == pytest.approx(terms(x))
    assert gradient == pytest.approx(
        np.r_[(slopes * table).sum(1), (slopes * x[:320, None]).ravel()]
    )
    assert not re.search(r"\[[^]]*constant", density.explain())


@pytest.mark.parametrize("cells", [..., IS_SEEN])
def test_squares_collapse_by_occasion_whatever_the_subjects_traits(cells):
    def terms(x):
        mean = (TRAITS @ x[:3])[:, None] + x[3:13] + TRAITS[:, :1] * x[13:]
        return (mean[cells] - Y[cells]) ** 2

    assert longest_loop(checked(terms, 23)) < SUBJECTS
