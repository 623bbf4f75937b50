"""A matrix that is only multiplied by is not made, and the product stays what NumPy gives."""

from functools import reduce

import numpy as np
import pytest
from scipy.linalg import solve_triangular

import logjoint as lj
from graph.rewrite_checks import assert_matches, density_of
from logjoint.graph.pipeline import ALL_PASSES

RNG = np.random.default_rng(3)
ROWS, SIDE = 70, 12
TALL, SQUARE = RNG.normal(size=(ROWS, SIDE)), RNG.normal(size=(SIDE, SIDE))
ROW, COLUMN = RNG.integers(ROWS, size=(2, 5, 20))
MASK = RNG.normal(size=(ROWS, ROWS)) * (RNG.uniform(size=(ROWS, ROWS)) < 0.03)
POINT = RNG.uniform(0.2, 1, SIDE)


def tall(x):
    return np.sin(TALL * x)


def square(x):
    return np.cos(SQUARE * x) / 4 + 2 * np.eye(SIDE)


def kernel(x):
    return np.exp(-abs(SQUARE[0] - SQUARE[0, :, None]) * x[0])


def long(x):
    return np.cos(TALL[:, 0] * x[1])


PRODUCTS = {
    "from the left": lambda x: TALL @ square(x) @ x,
    "from the right": lambda x: x @ (square(x) @ TALL.T),
    "turned": lambda x: (tall(x) @ square(x)).T @ long(x),
    "two columns": lambda x: tall(x) @ square(x) @ square(x).T @ np.c_[x, x**2],
    "sums along rows": lambda x: (tall(x) @ square(x) * x).sum(axis=1),
    "a power": lambda x: np.linalg.matrix_power(square(x) / 2, 4) @ x,
    "a diagonal": lambda x: TALL @ np.diag(x) @ np.sin(x),
    "a diagonal on the left": lambda x: np.diag(long(x)) @ tall(x),
    "a fixed diagonal": lambda x: np.diag(TALL[:, 1]) @ tall(x),
    "scaled rows": lambda x: (long(x)[:, None] * tall(x)) @ x,
    "scaled rows, turned": lambda x: long(x) @ (long(x)[:, None] * tall(x)),
    "scaled columns": lambda x: (tall(x) / 2 * x) @ x,
    "scaled columns, turned": lambda x: long(x) @ (x * tall(x)),
    "an outer product": lambda x: np.outer(long(x), x) @ np.sin(x),
    "an outer product, turned": lambda x: long(x) @ (x * long(x)[:, None]),
    "low rank and a diagonal": lambda x: (tall(x) @ TALL.T - np.diag(long(x))) @ long(x) / ROWS,
    "a Kronecker product": lambda x: np.kron(tall(x)[:9, :3], SQUARE[:7, :4] * x[0]) @ x,
    "a Kronecker product, turned": lambda x: x @ np.kron(tall(x)[:4, :9], tall(x)[:3, :7]),
    "a solve": lambda x: np.linalg.solve(square(x), tall(x).T) @ long(x),
    "a solve, turned": lambda x: np.linalg.solve(square(x), tall(x).T).T @ x,
    "a triangle": lambda x: x @ solve_triangular(square(x), tall(x).T, lower=True),
    "a turned triangle": lambda x: x @ solve_triangular(square(x), tall(x).T, 1, lower=True),
    "an inverse": lambda x: tall(x) @ np.linalg.inv(square(x)) @ x,
    "the inverse of a kernel": lambda x: tall(x) @ np.linalg.inv(kernel(x)) @ x / 100,
    "the diagonal of a product": lambda x: np.diag(tall(x) @ square(x) @ TALL.T),
    "above the diagonal": lambda x: np.diag(tall(x) @ TALL.T, 2),
    "a trace": lambda x: np.trace(tall(x) @ TALL.T),
    "masked rows": lambda x: (tall(x) @ tall(x**2).T * MASK).sum(axis=1),
    "masked columns": lambda x: (MASK * (TALL @ tall(x).T)).sum(axis=0),
    "one in each row": lambda x: (tall(x) @ tall(x**2).T * np.eye(ROWS)[::-1]).sum(axis=1),
    "a few cells": lambda x: (tall(x) @ tall(x**2).T)[ROW, COLUMN],
}


def model_of(values):
    def total(x):
        return np.sum(np.sin(values(x) / 4))

    return total, density_of(lambda x: lj.factor("f", total(x)), SIDE)


@pytest.mark.parametrize("name", PRODUCTS)
def test_it_takes_less_work_for_the_same_result(name):
    total, density = model_of(PRODUCTS[name])
    as_written = lj.LogDensityFunction(density.model, passes=ALL_PASSES - {"products"})
    assert density.compiled.cost < as_written.compiled.cost
    assert_matches(density, total, POINT, rel=1e-10)


def test_a_kernel_that_is_not_positive_definite_is_still_inverted():
    def values(x):
        return TALL @ np.linalg.inv(kernel(x) + (1 - x[1]) * np.eye(SIDE)) @ x

    total, density = model_of(values)
    assert "routine lu" not in density.explain()
    assert_matches(density, total, POINT * np.resize([1, 30], SIDE), rel=1e-9)


def test_the_zeros_of_a_diagonal_matrix_still_pass_a_nan_on():
    def first_rows(x):
        return (np.diag(long(x)) @ np.log(x[0] + np.arange(ROWS)[::-1]))[:3]

    total, density = model_of(first_rows)
    assert_matches(density, total, POINT)
    with np.errstate(invalid="ignore"):
        assert np.isnan(total(-POINT))
    assert density(-POINT) == -np.inf


def test_products_within_the_step_of_a_scan():
    def step(state, row):
        return np.tanh(np.linalg.inv(square(state)) @ np.diag(row) @ state), None

    def exact(x):
        return np.sum(reduce(lambda state, row: step(state, row)[0], TALL[:5], x))

    density = density_of(lambda x: lj.factor("f", np.sum(lj.scan(step, x, TALL[:5])[0])), SIDE)
    assert "matmul" not in density.explain()
    assert_matches(density, exact, POINT)


def test_residuals_are_taken_before_their_product():
    observed = 1e12 + TALL

    def values(x):
        return (observed - (1e12 + np.round(TALL[::-1]) * np.round(x))) @ x

    total, density = model_of(values)
    assert density(POINT) == pytest.approx(total(POINT), rel=1e-12)
