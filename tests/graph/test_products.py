"""Products, reshapes and stacks that are fused with the work around them keep the result."""

import numpy as np
import pytest
from scipy.linalg import solve_triangular

import logjoint as lj
from graph.rewrite_checks import N, X, Y, assert_matches, density_of

RNG = np.random.default_rng(2)
TIMES, BLOCKS = RNG.uniform(size=N), RNG.normal(size=(6, 100, 7))
PERSON, ITEM = np.divmod(np.arange(N), 30)
SORTED = np.sort(RNG.integers(5, size=N))
WINDOWS = np.arange(40)[:, None] + np.arange(14)


def hidden(x):
    return np.tanh(X @ x[:18].reshape(3, 6))


def density_and_check(values, size):
    def total(x):
        each = values(x)
        return np.sum(np.sin(each + np.resize(Y, each.shape)))

    density = density_of(lambda x: lj.factor("f", total(x)), size)
    assert_matches(density, total, RNG.normal(size=size) / 3)
    return density.explain()


PRODUCTS = {
    "bases": (lambda x: np.exp(TIMES[:, None] * x[:9]) @ x[9:], 18),
    "bases in rows": (lambda x: x[9:] @ np.exp(TIMES * x[:9, None]), 18),
    "a design for each group": (lambda x: np.einsum("pnk,pk->pn", BLOCKS, x.reshape(6, 7)), 42),
    "a second layer": (lambda x: hidden(x) @ x[18:].reshape(6, 3), 36),
    "a second layer in rows": (lambda x: x[18:].reshape(3, 6) @ hidden(x).T, 36),
    "windows": (lambda x: x[WINDOWS] @ x[-14:], 70),
    "totals by group": (lambda x: np.exp(X @ x) @ np.eye(20)[PERSON], 3),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_thin_product_is_no_call(name):
    assert "routine" not in density_and_check(*PRODUCTS[name])


FORMS = {
    "solve": lambda d, a: np.sum(d.T * np.linalg.solve(a, d.T)),
    "triangle": lambda d, a: np.sum(solve_triangular(a, d.T, lower=True) ** 2),
    "turned triangle": lambda d, a: np.sum(solve_triangular(a, d.T, trans=1, lower=True) ** 2),
    "inverse": lambda d, a: np.sum(d @ np.linalg.inv(a) * d),
    "einsum": lambda d, a: np.einsum("ni,ij,nj->", d, np.linalg.inv(a), d),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_quadratic_form_of_many_short_vectors_is_one_loop(name):
    def total(x):
        return FORMS[name](np.sin(X * x[:3]), x[3:].reshape(3, 3) + 3 * np.eye(3))

    density = density_of(lambda x: lj.factor("f", total(x)), 12)
    assert_matches(density, total, RNG.normal(size=12) / 2)
    assert sum(str(N) in line for line in density.explain().splitlines() if "v" not in line) == 1


def test_a_solve_by_the_inverse_keeps_the_accuracy_of_a_solve():
    matrix = 1 / (1 + np.add.outer(np.arange(6), np.arange(6)))  # Its condition number is 1.5e7.
    solutions = RNG.normal(size=(6, N))

    def squared_error(x):
        return np.sum((np.linalg.solve(matrix * x, matrix @ solutions) - solutions) ** 2)

    error = np.sqrt(density_of(lambda x: lj.factor("f", squared_error(x)), 1)(np.ones(1)) / N)
    assert error < 1e-8


def pairs(x):
    return (x[:120].reshape(20, 6)[PERSON] * x[120:].reshape(30, 6)[ITEM]).sum(1)


TABLES = {
    "made long": (lambda x: (x[:20, None] * x[20:50]).ravel() + x[50] * TIMES, 51),
    "made wide": (lambda x: (x[PERSON] * x[20 + ITEM]).reshape(20, 30) + x[50] * Y[:30], 51),
    "wide indices": (lambda x: x[PERSON.reshape(20, 30)] * x[20:][ITEM.reshape(20, 30)], 50),
    "an effect for each row": (lambda x: x[:20][PERSON] * x[20:50][ITEM] + x[50:], 50 + N),
    "factors in long form": (pairs, 300),
    "several responses": (lambda x: X @ x[:12].reshape(3, 4) + x[12] * TIMES[:, None], 13),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_full_table_needs_no_gathers(name):
    assert "[constant" not in density_and_check(*TABLES[name])


@pytest.mark.parametrize("length", [N, N - 7])
def test_long_runs_are_added_up_in_blocks(length):
    groups = np.sort(RNG.integers(9, size=length))
    program = density_and_check(lambda x: x[:9][groups] * x[9:], 9 + length)
    assert f"loop [{length // 16}, 16]" in program


MISSING = RNG.uniform(size=X.shape) < 0.05
PLACES = np.cumsum(MISSING).reshape(X.shape) * MISSING - MISSING


def assigned(values):
    filled = X.copy() if isinstance(values, np.ndarray) else lj.asarray(X)
    filled[MISSING] = values
    return filled


IMPUTATIONS = {
    "assigned": assigned,
    "where missing": lambda values: np.where(MISSING, values[PLACES], np.where(MISSING, np.nan, X)),
    "where known": lambda values: np.where(~MISSING, X, values[PLACES]),
    "by a mask": lambda values: X * ~MISSING + MISSING * values[PLACES],
}


@pytest.mark.parametrize("name", IMPUTATIONS)
def test_only_the_imputed_cells_of_a_design_are_moved(name):
    program = density_and_check(lambda x: IMPUTATIONS[name](x[3:]) @ x[:3], 3 + MISSING.sum())
    assert "[constant" not in program.split(f"loop [{N}]")[-1].split("loop")[0]


def test_one_chance_of_each_row_is_chosen_without_a_gather():
    def chances(x):
        odds = np.exp(X @ x.reshape(3, 4))
        table = np.column_stack([np.ones(N), odds]) / (1 + odds.sum(1, keepdims=True))
        return table[np.arange(N), SORTED]

    assert "[constant" not in density_and_check(chances, 12)


def test_a_nan_stays_in_its_own_run():
    def totals(x):
        return np.bincount(SORTED, np.log(x))

    x = RNG.uniform(1, 2, N)
    x[np.argmax(SORTED == 2)] = -1
    density = density_of(lambda x: lj.factor("f", totals(x)[1]), N)
    assert density(x) == pytest.approx(np.log(x[SORTED == 1]).sum())


@pytest.mark.parametrize("count", [2, 5])
def test_an_index_into_a_few_values_is_a_choice(count):
    def values(x):
        index = X[:, 0] > x[0] if count == 2 else np.floor(2.5 + 2.4 * np.sin(Y + x[0]))
        return x[1:][index.astype(int)] * Y

    assert "routine" not in density_and_check(values, 1 + count)


@pytest.mark.parametrize("start", [-5.0, 1.0, np.nan])
def test_an_index_outside_a_few_values_rejects_the_point(start):
    def likelihood(x):
        lj.factor("f", x[1:][(x[0] + SORTED).astype(int) * 2])

    assert density_of(likelihood, 9)(np.r_[start, np.ones(8)]) == -np.inf


def test_groups_of_one_size_are_added_up_as_rows():
    assert "[constant" not in density_and_check(lambda x: np.bincount(PERSON, np.sin(X @ x)), 3)
