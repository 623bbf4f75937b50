"""The C++ routines against LAPACK, at sizes around a lane, a tile and a block."""

import numpy as np
import pytest
import scipy.linalg

import logjoint as lj
from logjoint import _core
from logjoint.graph import build as g
from logjoint.graph.batching import batch
from logjoint.graph.derivative import gradients
from logjoint.graph.evaluate import evaluate
from logjoint.graph.ops import linalg, sorting

SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 11, 16, 17, 31, 33, 64, 70]


def positive_definite(rng, *shape):
    root = rng.normal(size=(*shape, shape[-1]))
    return root @ root.mT / shape[-1] + np.eye(shape[-1])


def run(function, *arrays):
    inputs = [g.placeholder(x.shape) for x in arrays]
    result = function(*inputs)
    roots = result if isinstance(result, tuple) else [result]
    values = evaluate(roots, dict(zip(inputs, arrays, strict=True)))
    return values if isinstance(result, tuple) else values[0]


def inverse(a):
    return linalg.solve(a, g.constant(np.eye(a.shape[-1])))


def assert_close(got, wanted, tolerance=1e-11):
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max(initial=0))


@pytest.mark.parametrize("transposed", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_products_of_every_small_shape_and_some_large(transposed):
    rng = np.random.default_rng(0)
    small = [(m, k, n) for m in (0, 1, 3, 4, 9) for k in (0, 1, 2, 8, 13) for n in range(27)]
    for m, k, n in [*small, (130, 600, 50), (1, 300, 301), (301, 300, 1), (1, 700, 1)]:
        a, b = rng.normal(size=(2, m, k)), rng.normal(size=(2, k, n))
        stored = [x.mT.copy() if flag else x for x, flag in zip((a, b), transposed, strict=True)]
        assert_close(_core.run_routine("matmul", stored, (2, m, n), transposed), a @ b)


@pytest.mark.parametrize("n", [*SIZES, 300])
def test_factorisations_match_lapack(n):
    rng = np.random.default_rng(n)
    symmetric, general = positive_definite(rng, 2, n), rng.normal(size=(2, n, n))
    only_lower = np.where(np.tri(n), symmetric, np.nan)
    assert_close(run(linalg.cholesky, only_lower), np.linalg.cholesky(symmetric))
    assert_close(run(inverse, general), np.linalg.inv(general), 1e-9)
    assert_close(run(linalg.slogdet, general), np.linalg.slogdet(general))
    assert_close(run(linalg.expm, general), scipy.linalg.expm(general))
    values, vectors = run(linalg.eigh, only_lower)
    assert_close(values, np.linalg.eigvalsh(symmetric))
    assert_close(vectors * values[:, None] @ vectors.mT, symmetric)
    for columns in (1, 3, 8, 13, 401):
        b, lower = rng.normal(size=(2, n, columns)), np.tril(symmetric)
        assert_close(run(linalg.solve, general, b), np.linalg.solve(general, b), 1e-9)
        assert_close(run(linalg.solve_lower, only_lower, b), np.linalg.solve(lower, b))
        turned = run(lambda a, b: linalg.solve_lower(a, b, True), only_lower, b)
        assert_close(turned, np.linalg.solve(lower.mT, b))


FUNCTIONS = {
    "cholesky": lambda a, b: linalg.cholesky(a),
    "solve": linalg.solve,
    "solve_lower": linalg.solve_lower,
    "solve_upper": lambda a, b: linalg.solve_lower(a, b, True),
    "slogdet": lambda a, b: linalg.slogdet(a)[1],
    "eigenvalues": lambda a, b: linalg.eigh(a)[0],
    "eigenvectors": lambda a, b: g.apply("square", linalg.eigh(a)[1]),
    "expm": lambda a, b: linalg.expm(a),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_gradients_match_differences(name):
    for n in SIZES:
        rng = np.random.default_rng(n)
        point = [positive_definite(rng, 2, n), rng.normal(size=(2, n, 1 + n % 3))]
        point[0] += np.triu(rng.normal(size=(n, n)), 1) / n + np.diag(np.arange(n)) / 10
        inputs = [g.placeholder(x.shape) for x in point]
        result = FUNCTIONS[name](*inputs)
        total = g.reduce_sum(result * rng.normal(size=result.shape))
        steps = [1e-7 * rng.normal(size=x.shape) for x in point]
        slopes = evaluate(gradients(total, inputs), dict(zip(inputs, point, strict=True)))
        up, down = (
            evaluate(
                [total],
                {x: at + sign * step for x, at, step in zip(inputs, point, steps, strict=True)},
            )[0]
            for sign in (1, -1)
        )
        predicted = sum(np.sum(slope * step) for slope, step in zip(slopes, steps, strict=True))
        assert predicted == pytest.approx((up - down) / 2, rel=1e-5, abs=1e-14), n


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_batch_equals_its_members(name):
    rng = np.random.default_rng(1)
    matrices, sides = positive_definite(rng, 19, 3), rng.normal(size=(19, 3, 2))
    a, b = g.placeholder((3, 3)), g.placeholder((3, 2))
    result = FUNCTIONS[name](a, b)
    roots = [result, *gradients(g.reduce_sum(result * result), [a, b])]
    for varied in ({a: matrices, b: sides}, {a: matrices}, {b: sides}):
        fixed = {a: matrices[0], b: sides[0]}
        together = evaluate(batch(roots, {x: g.constant(y) for x, y in varied.items()}), fixed)
        for item in range(19):
            alone = evaluate(roots, fixed | {x: y[item] for x, y in varied.items()})
            for stacked, single in zip(together, alone, strict=True):
                np.testing.assert_allclose(stacked[item], single, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("n", [1, 3, 11, 40])
def test_a_failure_gives_nan_for_that_matrix_alone(n):
    matrices = positive_definite(np.random.default_rng(2), 19, n)
    matrices[1, -1, -1], matrices[2, 0, 0], matrices[3] = -1, np.nan, 0
    factors = run(linalg.cholesky, matrices)
    assert np.isnan(factors[1:4]).all()
    assert np.isfinite(np.delete(factors, [1, 2, 3], 0)).all()
    assert np.isnan(run(inverse, matrices)[2:4]).all()
    assert np.isnan(run(linalg.solve_lower, matrices, matrices)[2:4]).all()
    assert np.isnan(run(linalg.eigh, matrices)[0][2]).all()
    assert np.isnan(run(linalg.expm, matrices)[2]).all()
    assert [x[3] for x in run(linalg.slogdet, matrices)] == [0, -np.inf]


def test_a_failure_in_an_untaken_branch_adds_nothing():
    a = g.placeholder((2, 2))
    total = g.where(g.apply("less", g.reduce_sum(a), 0.0), 1.0, g.reduce_sum(linalg.cholesky(a)))
    assert not evaluate(gradients(total, [a]), {a: -np.eye(2)})[0].any()


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales(scale):
    matrix = positive_definite(np.random.default_rng(3), 6) * scale
    assert_close(run(linalg.cholesky, matrix), np.linalg.cholesky(matrix))
    assert_close(run(linalg.eigh, matrix)[0], np.linalg.eigvalsh(matrix))
    assert_close(run(linalg.slogdet, matrix), np.linalg.slogdet(matrix))


def test_eigenvalues_that_repeat_or_vanish():
    x = np.linspace(0, 1, 40)
    for matrix in (np.eye(5), np.zeros((3, 3)), np.ones((9, 9)), np.exp(-((x[:, None] - x) ** 2))):
        values, vectors = run(linalg.eigh, matrix)
        assert_close(vectors * values @ vectors.T, matrix, 1e-13)
        assert_close(vectors @ vectors.T, np.eye(len(matrix)), 1e-13)


def test_a_stiff_exponential_keeps_its_small_elements():
    rates = np.array([[-50.0, 50, 0], [0, -1e-3, 1e-3], [0, 0, 0]])
    np.testing.assert_allclose(run(linalg.expm, rates), scipy.linalg.expm(rates), rtol=1e-12)


def test_argsort_is_stable_with_nan_last():
    values = np.random.default_rng(4).choice([0.0, 1, 2, np.nan, -np.inf], size=(3, 100))
    np.testing.assert_array_equal(run(sorting.argsort, values), np.argsort(values, kind="stable"))


@pytest.mark.parametrize(
    "name",
    "matmul cholesky cholesky_adjoint solve_lower lu lu_solve lu_determinant eigh expm".split(),  # noqa: SIM905
)
def test_shapes_that_do_not_fit_are_refused(name):
    for shapes in ([], [()], [(3,)], [(2, 3)], [(3, 3), (2, 2)], [(2, 3, 3), (3, 3)]):
        for output in ((), (3,), (3, 3), (4, 3)):
            for options in ((), (0,)):
                with pytest.raises(ValueError, match=name):
                    _core.run_routine(name, [np.ones(x) for x in shapes], output, options)


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("shape", [(5,), (5, 1), (5, 3)])
def test_triangular_solves_on_plain_numbers(shape, lower):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(5, 5)) + 4 * np.eye(5), rng.normal(size=shape)
    for given in (b, b.tolist()):
        for trans in (0, "T"):
            expected = scipy.linalg.solve_triangular(a, b, trans, lower)
            got = lj.solve_triangular(a, given, trans, lower)
            np.testing.assert_allclose(got, expected, rtol=1e-12, strict=True)
        expected = scipy.linalg.cho_solve((a, lower), b)
        np.testing.assert_allclose(lj.cho_solve((a, lower), given), expected, 1e-12, strict=True)
    with pytest.raises(ValueError, match="cannot be solved for"):
        lj.solve_triangular(a, b[1:], lower=lower)
