"""Solves and checks on matrices that are symmetric, or triangular, by the way they are made."""

import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from graph.rewrite_checks import assert_matches, density_of, longest_loop
from logjoint.graph import build as g
from logjoint.graph.passes.symmetry import is_made_symmetric
from logjoint.graph.tracing import symbol

RNG = np.random.default_rng(1)
SIDE = 9
TIMES, Y = np.sort(RNG.uniform(0, 5, SIDE)), RNG.normal(size=SIDE)
PLACES, LOPSIDED = RNG.normal(size=(SIDE, SIDE)), RNG.normal(size=(SIDE, SIDE))
POINT = RNG.uniform(0.5, 1.5, SIDE)
EYE = np.eye(SIDE)


def kernel(x):
    return x[0] * np.exp(-((TIMES[:, None] - TIMES) ** 2) / x[1]) + x[2] * EYE


SYMMETRIC = [
    kernel,
    lambda x: kernel(x) + np.diag(x) + x[:, None] * EYE,
    lambda x: np.outer(x, x) * (LOPSIDED + LOPSIDED.T),
    lambda x: np.cos(x[:, None] - x) + abs(x - x[:, None]) + (x[:, None] + x),
    lambda x: np.sin(x[:, None] - x) * (TIMES[:, None] - TIMES),
    lambda x: (((PLACES[:, None] - PLACES) / x) ** 2).sum(axis=-1),
    lambda x: ((z := PLACES / x)[:, None] * z).sum(axis=-1),
    lambda x: (a := x * LOPSIDED) @ a.T + a.T @ a + (a + a.T),
]
NOT_SYMMETRIC = [
    lambda x: kernel(x) * x,
    lambda x: kernel(x) * x[:, None],
    lambda x: kernel(x) + LOPSIDED,
    lambda x: np.exp(x[:, None] - x),
    lambda x: np.sin(x[:, None] - x) + 1,
    lambda x: np.outer(x, x[::-1]),
    lambda x: np.outer(x, x) / (x[:, None] / x),
    lambda x: ((PLACES[:, None] - PLACES) * x).sum(axis=-1),
    lambda x: (abs(PLACES[:, None] - PLACES) * kernel(x)).sum(axis=-1),
    lambda x: (abs(PLACES[:, None] - PLACES) * x).sum(axis=0),
    lambda x: (a := x * LOPSIDED) @ a,
    lambda x: (a := x * LOPSIDED) - a.T,
    lambda x: np.where(TIMES[:, None] < TIMES, kernel(x), 0),
]


@pytest.mark.parametrize("make", SYMMETRIC + NOT_SYMMETRIC)
def test_symmetry_is_seen_where_it_holds(make):
    is_seen = is_made_symmetric(make(symbol(g.placeholder((SIDE,)))).node)
    assert is_seen == np.allclose(make(POINT), make(POINT).T) == (make in SYMMETRIC)


def by_factor(k):
    lower = np.linalg.cholesky(k)
    weights = np.linalg.solve(lower.T, np.linalg.solve(lower, Y))
    return Y @ weights + 2 * np.log(np.diag(lower)).sum()


DEVIANCES = [
    lambda k: Y @ np.linalg.solve(k, Y) + np.linalg.slogdet(k)[1],
    lambda k: Y @ np.linalg.inv(k) @ Y + np.log(abs(np.linalg.det(k))),
    lambda k: TIMES @ (np.linalg.inv(k) @ Y) + np.trace(np.linalg.inv(k)),
    lambda k: (PLACES[:2] @ np.linalg.inv(k) * Y).sum(),
    lambda k: np.linalg.slogdet(k)[0] * k[0, 0],
]


@pytest.mark.parametrize(
    "deviance",
    [*DEVIANCES, by_factor, lambda k: Y @ np.linalg.inv(np.linalg.cholesky(k)) @ TIMES],
)
def test_a_kernel_is_factored_once(deviance):
    density = density_of(lambda x: lj.factor("f", deviance(kernel(x))), 3)
    assert density.explain().count("routine cholesky(") == 1
    assert "routine lu" not in density.explain()
    assert_matches(density, lambda x: deviance(kernel(x)), POINT[:3])


@pytest.mark.parametrize("deviance", DEVIANCES)
@pytest.mark.parametrize("make", [kernel, NOT_SYMMETRIC[0], lambda x: -kernel(x)])
def test_solves_with_other_matrices(deviance, make):
    density = density_of(lambda x: lj.factor("f", deviance(make(x))), SIDE)
    assert ("routine lu" in density.explain()) == (make is not kernel)
    for point in (POINT, POINT * np.resize([1, 1, -0.6], SIDE)):
        assert_matches(density, lambda x: deviance(make(x)), point, rel=1e-9)


@pytest.mark.parametrize("form", ["cov", "precision"])
def test_a_normal_given_an_inverse_does_not_invert(form):
    def likelihood(x):
        lj.sample("y", lj.MultivariateNormal(x[0], **{form: np.linalg.inv(kernel(x))}), obs=Y)

    def exact(x):
        cov = np.linalg.inv(kernel(x)) if form == "cov" else kernel(x)
        return stats.multivariate_normal(np.full(SIDE, x[0]), cov).logpdf(Y)

    density = density_of(likelihood, 3)
    assert density.explain().count("routine cholesky(") == 1
    assert_matches(density, exact, POINT[:3])
    assert density([1, 1, -0.6]) == -np.inf


@pytest.mark.parametrize("form", ["cov", "precision", "scale_tril"])
def test_a_matrix_of_the_wrong_form_is_still_rejected(form):
    corner = np.eye(SIDE, k=SIDE - 1)

    def likelihood(x):
        matrix = np.linalg.cholesky(kernel(x)) if form == "scale_tril" else kernel(x)
        stray = corner * np.log(x[3]) / x[2]
        lj.sample("y", lj.MultivariateNormal(0, **{form: matrix + stray}), obs=Y)

    density = density_of(likelihood, 4)
    assert np.isfinite(density([1, 1, 1, 1]))
    assert density([1, 1, 1, 2]) == density([1, 1, 1, -1]) == -np.inf


@pytest.mark.parametrize("turned", [False, True])
def test_a_product_with_a_sum_of_fixed_matrices_does_not_make_it(turned):
    def total(x):
        matrix = EYE - x[0] * LOPSIDED + x[1] ** 2 * PLACES
        return np.tanh(x @ matrix if turned else matrix @ x).sum()

    density = density_of(lambda x: lj.factor("f", total(x)), SIDE)
    assert f"loop [{SIDE**2}]" not in density.explain()
    assert_matches(density, total, 0.3 * POINT)


def test_a_latent_is_not_tested_for_what_its_transform_ensures():
    @lj.model
    def model():
        lj.sample("factor", lj.LKJCholesky(3, 2.0))
        lj.sample("y", lj.Categorical(probs=lj.sample("p", lj.Dirichlet(np.ones(3)))), obs=1)

    assert "1e-06" not in lj.LogDensityFunction(model()).explain()


NEIGHBOURS = (LOPSIDED > 0.5) * (1 - EYE)


@pytest.mark.parametrize("links", [NEIGHBOURS, NEIGHBOURS + NEIGHBOURS.T, np.eye(SIDE, k=1)])
def test_a_spatial_determinant_needs_no_factor(links):
    def total(x):
        matrix = x[0] * (np.diag(links.sum(axis=1) + 1) - x[1] * links)
        return np.dot(np.linalg.slogdet(matrix), [5, 1])

    density = density_of(lambda x: lj.factor("f", total(x)), 2)
    assert "routine" not in density.explain()
    for point in ([2, 0.9], [0.5, -0.4], [1, 2.3], [-1, 0.5]):
        assert_matches(density, total, np.array(point, float))


def cells(x, side, count):
    roots = PLACES[:side, :side] * x[1:2] + np.arange(count)[:, None, None] * x[2] / count
    return roots @ roots.mT + (1 + x[0] * np.linspace(0, 1, count))[:, None, None] * np.eye(side)


@pytest.mark.parametrize(("side", "count"), [(1, 2), (2, 1), (3, 2), (2, 40), (3, 40), (4, 40)])
@pytest.mark.parametrize("trans", [0, 1])
def test_tiny_factors_are_spelt_out(side, count, trans):
    def total(x):
        lower = np.linalg.cholesky(cells(x, side, count))
        sides = np.broadcast_to(LOPSIDED[:side, :2], (count, side, 2))
        return np.sin(lj.solve_triangular(lower, sides * x[1], trans, lower=True)).sum()

    density = density_of(lambda x: lj.factor("f", total(x)), 3)
    assert "cholesky" not in density.explain()
    assert "solve" not in density.explain()
    assert_matches(density, total, POINT[:3])


@pytest.mark.parametrize("side", [2, 3, 4])
def test_a_tiny_factor_fails_as_a_whole(side):
    def first_cells(x):
        matrices = cells(abs(x), side, 20) + x[0] * np.diag(np.arange(side) == side - 1)
        lj.factor("f", np.linalg.cholesky(matrices)[:, 0, 0].sum())

    density = density_of(first_cells, 3)
    assert np.isfinite(density([1, 1, 1]))
    assert density([-1e3, 1, 1]) == -np.inf


@pytest.mark.parametrize("side", [2, 3, 4])
def test_each_row_may_have_its_own_tiny_covariance(side):
    values, corner = RNG.normal(size=(40, side)), np.eye(side, k=side - 1)

    def likelihood(x):
        cov = cells(x, side, 40) + corner * np.maximum(x[3], 0)
        lj.sample("y", lj.MultivariateNormal(x[1], cov=cov), obs=values)

    def exact(x):
        pairs = zip(values - x[1], cells(x, side, 40), strict=True)
        return sum(stats.multivariate_normal(cov=cov).logpdf(y) for y, cov in pairs)

    density = density_of(likelihood, 4)
    assert_matches(density, exact, np.array([1, 0.5, 2, -1]))
    assert density([1, 0.5, 2, 0.1]) == density([-1e3, 0.5, 2, -1]) == -np.inf


WIDE = RNG.normal(size=(20, 20))
FORMS = [
    lambda x: x @ WIDE @ x,
    lambda x: -0.5 * x[0] * x @ (WIDE + WIDE.T) @ x,
    lambda x: np.dot(x * 3, np.dot(WIDE, x) * x[1]),
    lambda x: np.sin((r := x - WIDE[0] * x[0]) @ WIDE @ r / 50),
    lambda x: sum((r := np.tanh(x + k / 9)) @ WIDE @ r for k in range(12)),
    lambda x: lj.scan(lambda h, _: (np.tanh(h + h @ WIDE @ h / 50), None), x, length=5)[0].sum(),
    lambda x: x @ WIDE @ x[::-1],
    lambda x: 2 * x @ np.diag(WIDE[0]) @ x,
]


@pytest.mark.parametrize("form", FORMS)
def test_quadratic_forms_of_a_fixed_matrix(form):
    assert_matches(density_of(lambda x: lj.factor("f", form(x)), 20), form, RNG.normal(size=20))


def test_generalised_least_squares_collapses():
    matrix, design = RNG.normal(size=(100, 100)), RNG.normal(size=(100, 3))

    def total(x):
        residuals = design[:, 0] - design[:, 1:] @ x
        return residuals @ matrix @ residuals

    density = density_of(lambda x: lj.factor("f", total(x)), 2)
    assert longest_loop(density) < 20
    assert_matches(density, total, POINT[:2])


def test_a_quadratic_form_reads_its_matrix_once():
    matrix = RNG.normal(size=(200, 200))
    density = density_of(lambda x: lj.factor("f", x @ matrix @ x), 200)
    assert density.explain().count("routine matmul") == 1


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_symmetry_is_judged_at_any_scale(scale):
    def likelihood(x):
        cov = scale * np.array([[2.0, x[0]], [x[1], 1.0]])
        lj.sample("y", lj.MultivariateNormal(0, cov=cov), obs=np.zeros(2))

    density = density_of(likelihood, 2)
    assert density([1, 1 + 1e-9]) == pytest.approx(-np.log(2 * np.pi * scale))
    assert density([1, 1.001]) == -np.inf


@pytest.mark.parametrize("side", [2, 3, 5])
def test_a_stack_of_inverses(side):
    values = RNG.normal(size=(40, side))

    def by_hand(x):
        distances = np.einsum("ni,nij,nj->n", values, np.linalg.inv(cells(x, side, 40)), values)
        return -0.5 * (distances + np.linalg.slogdet(2 * np.pi * cells(x, side, 40))[1]).sum()

    def likelihood(x):
        precision = np.linalg.inv(cells(x, side, 40))
        lj.sample("y", lj.MultivariateNormal(0, precision=precision), obs=values)

    density = density_of(likelihood, 3)
    assert "routine lu" not in density.explain()
    assert_matches(density, by_hand, POINT[:3])
    assert_matches(density_of(lambda x: lj.factor("f", by_hand(x)), 3), by_hand, POINT[:3])


@pytest.mark.parametrize("deviance", DEVIANCES)
def test_a_latent_covariance_is_never_factored(deviance):
    @lj.model
    def model():
        lj.factor("f", deviance(lj.sample("k", lj.Wishart(SIDE + 2, EYE))))

    density = lj.LogDensityFunction(model(), jacobian=False)

    def exact(x):
        matrix = density.constrain(x)["k"]
        return deviance(matrix) + stats.wishart(SIDE + 2, EYE).logpdf(matrix)

    assert "routine lu" not in density.explain()
    assert "routine cholesky" not in density.explain()
    assert_matches(density, exact, RNG.normal(size=density.dimension) / 4, rel=1e-9)


@pytest.mark.parametrize("side", [3, 4])
def test_a_small_covariance_solves_for_many_vectors(side):
    offsets = RNG.normal(size=(side, 100))

    def total(x):
        near = x[0] * np.exp(-abs(TIMES[:side, None] - TIMES[:side])) + x[2] * EYE[:side, :side]
        return np.sum(offsets * np.linalg.solve(near, np.sin(offsets * x[1])))

    density = density_of(lambda x: lj.factor("f", total(x)), 3)
    assert "routine lu" not in density.explain()
    for point in (POINT[:3], POINT[:3] * [1, 1, -1]):
        assert_matches(density, total, point, rel=1e-9)


def test_a_solve_and_a_determinant_for_each_study_of_a_meta_analysis(fallbacks):
    roots = np.random.default_rng(0).normal(size=(30, 3, 5))
    known, effects = roots @ roots.mT, roots[..., 0]

    def total(x):
        covariances = known + np.outer(x, x)
        squares = effects * np.linalg.solve(covariances, effects[..., None])[..., 0]
        return squares.sum() + np.linalg.slogdet(covariances)[1].sum()

    density = density_of(lambda x: lj.factor("f", total(x)), 3)
    assert_matches(density, total, np.array([0.3, -0.8, 0.5]))
    assert "routine" not in density.explain()
    assert not fallbacks


def test_a_matrix_of_scatter_within_a_solve_does_not_grow_with_the_rows():
    rows = np.random.default_rng(0).normal(size=(500, 5))

    def total(x):
        residuals = rows - x
        return np.trace(np.linalg.solve(np.outer(x, x) + np.eye(5), residuals.T @ residuals))

    density = density_of(lambda x: lj.factor("f", total(x)), 5)
    assert_matches(density, total, rows[0])
    assert longest_loop(density) < 100


def test_correlated_effects_are_scaled_by_group_and_not_by_row():
    rng = np.random.default_rng(0)
    group, columns = rng.integers(6, size=400), rng.normal(size=(400, 5))

    def total(x):
        return np.tanh(
            (columns * (x[:30].reshape(6, 5)[group] @ x[30:].reshape(5, 5))).sum(1)
        ).sum()

    density = density_of(lambda x: lj.factor("f", total(x)), 55)
    assert_matches(density, total, rng.normal(size=55) / 3)
    assert "[400, 5]" not in density.explain()


def test_a_spatial_precision_applied_in_two_parts():
    near = np.abs(np.subtract.outer(np.arange(200), np.arange(200))) == 1

    def total(x):
        return x[1:] @ (near.sum(axis=1) * x[1:] - x[0] * (near @ x[1:]))

    density = density_of(lambda x: lj.factor("f", total(x)), 201)
    assert_matches(density, total, np.random.default_rng(0).normal(size=201))
    assert longest_loop(density) <= 201
