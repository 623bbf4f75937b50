"""Rows that are put in their table's order keep the value and gradient, whatever is in the gaps."""

import numpy as np
import pytest

import logjoint as lj
from graph.rewrite_checks import Y, assert_matches, density_of

RNG = np.random.default_rng(1)
CELLS = np.arange(120).reshape(10, 12)
EDGES = RNG.permutation(
    np.vstack(
        [
            np.column_stack([CELLS[:, :-1].ravel(), CELLS[:, 1:].ravel()]),
            np.column_stack([CELLS[1:].ravel(), CELLS[:-1].ravel()]),
        ]
    )
)
FAR_EDGES = np.vstack([EDGES, RNG.integers(120, size=(40, 2))])
MOST = RNG.permutation(118)[:100] + 2
LEFT_OUT = np.setdiff1d(np.arange(120), MOST)

TERMS = {
    "a grid": lambda x: (x[EDGES[:, 0]] - x[EDGES[:, 1]]) ** 2 * Y[: len(EDGES)],
    "lags": lambda x: np.abs(x[MOST] - x[0] * x[MOST - 1] - x[1] * x[MOST - 2] + Y[:100]),
    "shuffled": lambda x: np.log1p(np.exp(np.cumsum(x)[MOST] * Y[:100])),
    "two tables": lambda x: np.tanh(np.cumsum(x)[MOST] * np.sort(x)[MOST - 2] + Y[:100]),
}


def assert_is_sum_of(terms, x):
    density = density_of(lambda x: lj.factor("f", np.sum(terms(x))), len(x))
    assert_matches(density, lambda x: np.sum(terms(x)), x)
    return density


@pytest.mark.parametrize("name", TERMS)
def test_rows_that_fill_a_table_need_no_gathers(name):
    density = assert_is_sum_of(TERMS[name], RNG.normal(size=120) / 2)
    assert "[constant" not in density.explain()


@pytest.mark.parametrize("edges", [FAR_EDGES, np.vstack([EDGES, EDGES[:5]])], ids=["far", "twice"])
def test_rows_outside_the_bands_still_count(edges):
    def terms(x):
        return np.abs(x[edges[:, 0]] - 2 * x[edges[:, 1]] + Y[: len(edges)])

    assert_is_sum_of(terms, RNG.normal(size=120))


@pytest.mark.parametrize("function", [np.log, np.sqrt, np.exp])
@pytest.mark.parametrize("unused", [-1.0, 0.0, 1e3])
def test_a_cell_that_no_row_picks_adds_nothing(function, unused):
    x = RNG.uniform(1, 2, 120)
    x[LEFT_OUT] = unused
    density = assert_is_sum_of(lambda x: function(x[MOST] * np.abs(Y[:100] / 4)) * Y[100:200], x)
    assert not density.value_and_grad(x)[1][LEFT_OUT].any()


def test_a_scan_may_be_padded_with_nan():
    y, lengths = RNG.normal(size=(12, 10)), RNG.integers(7, 11, 12)
    is_seen = np.arange(10) < lengths[:, None]
    y[~is_seen] = np.nan

    def likelihood(rate):
        _, levels = lj.scan(lambda h, row: (rate * np.tanh(h) + row, h), np.zeros(12), y.T)
        lj.factor("f", np.sum((levels.T[is_seen] - y[is_seen]) ** 2))

    def exact(rates):
        total = 0.0
        for rate, series, length in zip(rates, y, lengths, strict=True):
            level = 0.0
            for value in series[:length]:
                total += (level - value) ** 2
                level = rate * np.tanh(level) + value
        return total

    assert_matches(density_of(likelihood, 12), exact, RNG.normal(size=12))
