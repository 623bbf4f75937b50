"""Steps that share their turns, with turns so short that small models have them."""

import re

import numpy as np
import pytest

import logjoint as lj
from logjoint.graph.compile import ALL_PASSES
from logjoint.graph.lowering import threads, turns

RNG = np.random.default_rng(0)
ROWS, COLUMNS = 267, 170
X, Y = RNG.normal(size=(ROWS, COLUMNS)) / 9, RNG.normal(size=ROWS)
PICKS = RNG.integers(10, size=(2, ROWS))


def layers(b):
    hidden = np.tanh(X[:, :10] @ b.reshape(10, 17))
    return np.sin(hidden @ b[: 17 * 9].reshape(17, 9))


def picked_rows(b):
    table = b.reshape(10, 17)
    return np.sin((table[PICKS[0]] * table[PICKS[1]]).sum(axis=1) + X @ b)


# Each with the number of matrix products that may share a turn.
CASES = {
    "rows": (lambda b: np.sin(X @ b + Y), 2),
    "a formula": (lambda b: lj.Gamma(2.5, rate=1).logcdf(np.exp(X @ b)), 2),
    "layers": (layers, 4),
    "picked rows": (picked_rows, 2),
    "a mean of all rows": (lambda b: np.sin(X @ b - np.exp(X @ b).mean()), 1),
    "rows in reverse": (lambda b: np.sin(X @ b + np.exp(X @ b)[::-1]), 1),
    "the next row": (lambda b: np.sin((X @ b)[1:] * (X @ b)[:-1]), 1),
    "rows picked again": (lambda b: np.sin((X @ b)[PICKS[0] * 20] * (X @ b)), 1),
}


@pytest.mark.parametrize("name", CASES)
def test_steps_share_turns_only_where_each_needs_its_own_rows(name, monkeypatch):
    terms, products = CASES[name]
    model = lj.model(lambda: lj.factor("f", terms(lj.sample("b", lj.Flat(), shape=COLUMNS)).sum()))
    whole = lj.LogDensityFunction(model(), passes=ALL_PASSES - {"threads"})
    monkeypatch.setattr(threads, "_LEAST_COST", 0)
    monkeypatch.setattr(turns, "_LEAST_TURN", 1)
    monkeypatch.setattr(turns, "_LEAST_WORK_FOR_A_SUM", 0)
    cut, b = lj.LogDensityFunction(model()), np.random.default_rng(1).normal(size=COLUMNS)

    bodies = re.findall(r"share among threads.*\n((?:  .*\n)+)", cut.explain())
    assert max(body.count("routine matmul") for body in bodies) == products
    value, gradient = cut.value_and_grad(b)
    assert value == pytest.approx(terms(b).sum(), rel=1e-12)
    assert gradient == pytest.approx(whole.value_and_grad(b)[1], abs=1e-10)
