"""Work on data matrices that is done once: each rewrite agrees with SciPy and leaves little."""

import numpy as np
import pytest
from scipy import interpolate, sparse, special, stats

import logjoint as lj
from graph.rewrite_checks import assert_matches, density_of, longest_loop

RNG = np.random.default_rng(1)
SIDE = 40
ROOT = RNG.normal(size=(SIDE, SIDE))
KINSHIP = ROOT @ ROOT.T / SIDE + np.eye(SIDE)
EDGES = np.triu(RNG.uniform(size=(SIDE, SIDE)) < 0.1, 1)
NEIGHBOURS = (EDGES | EDGES.T) * 1.0
DEGREES = np.diag(NEIGHBOURS.sum(axis=1) + 1)
PREDICTORS, RESPONSES = RNG.normal(size=(SIDE, 2)), RNG.normal(size=(3, SIDE))

MATRICES = {
    "a multiple": ("cov", lambda a, b: a * b * KINSHIP),
    "a quotient": ("cov", lambda a, b: KINSHIP / a),
    "of a factor": ("scale_tril", lambda a, b: np.linalg.cholesky(KINSHIP) * a),
    "of a precision": ("precision", lambda a, b: a * KINSHIP),
    "with noise": ("cov", lambda a, b: a * KINSHIP + b * np.eye(SIDE) + 1e-6 * np.eye(SIDE)),
    "with known variances": ("cov", lambda a, b: DEGREES + a * KINSHIP),
    "of neighbours": ("precision", lambda a, b: a * (DEGREES - b / (1 + b) * NEIGHBOURS)),
}


def covariance(form, matrix):
    return {"cov": matrix, "precision": np.linalg.inv(matrix), "scale_tril": matrix @ matrix.T}[
        form
    ]


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize("observed", [RESPONSES[0], RESPONSES])
def test_a_fixed_matrix_is_not_factorised_again(name, observed):
    form, matrix = MATRICES[name]

    def likelihood(x):
        normal = lj.MultivariateNormal(x[2] + PREDICTORS @ x[3:], **{form: matrix(*np.exp(x[:2]))})
        lj.sample("y", normal, obs=observed)

    def exact(x):
        cov = covariance(form, matrix(*np.exp(x[:2])))
        return np.sum(stats.multivariate_normal(x[2] + PREDICTORS @ x[3:], cov).logpdf(observed))

    density = density_of(likelihood, 5)
    assert_matches(density, exact, RNG.normal(size=5) / 2)
    assert "cholesky" not in density.explain()


@pytest.mark.parametrize(
    ("a", "b"), [(-1, 1), (1, -5), (0, 0), (-0.01, 1), (-1, 0), (1, 0), (1, 1e-9), (0, 1)]
)
@pytest.mark.parametrize("fixed", [KINSHIP, -KINSHIP, np.ones((SIDE, SIDE))])
@pytest.mark.parametrize("has_shift", [True, False])
def test_a_fixed_matrix_may_have_any_coefficients(a, b, fixed, has_shift):
    def matrix(x):
        return x[0] * fixed + x[1] * np.eye(SIDE) if has_shift else x[0] * fixed

    def student(cov):
        return lj.MultivariateStudentT(4, np.zeros(SIDE), cov=cov)

    density = density_of(lambda x: lj.sample("y", student(matrix(x)), obs=RESPONSES[0]), 2)
    is_valid = np.linalg.eigvalsh(matrix([a, b]))[0] > 1e-12
    expected = student(matrix([a, b])).logpdf(RESPONSES[0]) if is_valid else -np.inf
    assert density([a, b]) == pytest.approx(expected, rel=1e-10)


def test_a_regression_with_a_known_covariance_leaves_no_rows():
    def likelihood(x):
        normal = lj.MultivariateNormal(PREDICTORS @ x[1:], cov=np.exp(x[0]) * KINSHIP)
        lj.sample("y", normal, obs=RESPONSES[0])

    assert longest_loop(density_of(likelihood, 3)) <= 3


@pytest.mark.parametrize("form", ["cov", "precision", "scale_tril", "by hand"])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_observed_vectors_collapse_to_their_moments(form, offset):
    count, side = 500, 8
    inputs, y = RNG.normal(size=(count, 2)), RNG.normal(size=(count, side)) + offset

    def parts(x):
        factor = np.tril(x[:side, None] * x[side : 2 * side]) + np.eye(side) * 2
        mean = offset + x[:side] + inputs @ x[: 2 * side].reshape(2, side)
        return mean, factor if form == "scale_tril" else factor @ factor.T

    def by_hand(mean, matrix):
        return -np.sum((y - mean) @ matrix * (y - mean))

    def likelihood(x):
        mean, matrix = parts(x)
        if form == "by hand":
            lj.factor("y", by_hand(mean, matrix))
        else:
            lj.sample("y", lj.MultivariateNormal(mean, **{form: matrix}), obs=y)

    def exact(x):
        mean, matrix = parts(x)
        if form == "by hand":
            return by_hand(mean, matrix)
        return stats.multivariate_normal(cov=covariance(form, matrix)).logpdf(y - mean).sum()

    density, x = density_of(likelihood, 2 * side), RNG.normal(size=2 * side) / 3
    if offset:
        assert density(x) == pytest.approx(exact(x), rel=1e-9)
    else:
        assert_matches(density, exact, x)
    assert longest_loop(density) < count


@pytest.mark.parametrize(
    "residuals",
    [
        lambda r: np.sin(r.T @ r / 90),
        lambda r: np.sin((r * r).T @ r / 90),
        lambda r: r[::-1] * r,
        lambda r: r[1:] * r[:-1],
        lambda r: r[:, ::-1] * r,
        lambda r: r.reshape(3, -1) ** 2 * np.arange(3.0)[:, None],
        lambda r: (r * r.sum(axis=0)) ** 2,
        lambda r: r**2 * np.arange(len(r))[:, None],
        lambda r: (r * r[:, :1]) ** 2,
        lambda r: np.concatenate([r.T[1:], 2 * r.T[:1]]) * r.T,
    ],
)
def test_only_like_rows_are_replaced_by_moments(residuals):
    y = RNG.normal(size=(90, 3))

    def exact(x):
        return -np.sum(residuals(y @ x.reshape(3, 3) - x[:3]))

    density = density_of(lambda x: lj.factor("y", exact(x)), 9)
    assert_matches(density, exact, RNG.normal(size=9) / 3)


def indicators(count, *levels):
    return np.hstack([np.eye(each)[RNG.integers(each, size=count)] for each in levels])


DESIGNS = {
    "indicators beside numbers": np.hstack([RNG.normal(size=(900, 2)), indicators(900, 5, 7)]),
    "indicators alone": indicators(900, 6, 8) * 0.3,
    "one grouping": indicators(900, 9),
    "a spline": interpolate.BSpline.design_matrix(
        RNG.uniform(0, 17, 900), np.arange(-3.0, 21), 3
    ).toarray(),
    "a small triangle": np.tril(RNG.normal(size=(99, 99))) / 9,
    "a large triangle": np.triu(RNG.normal(size=(170, 170))) / 9,
    "empty bands": np.triu(RNG.normal(size=(150, 100))) / 9,
}


@pytest.mark.parametrize("name", DESIGNS)
def test_the_zeros_and_repeats_of_a_design_are_not_read(name):
    matrix = DESIGNS[name]
    count, width = matrix.shape
    hits = RNG.integers(2, size=count)
    density = density_of(lambda x: lj.sample("y", lj.Bernoulli(logits=matrix @ x), obs=hits), width)

    def exact(x):
        return stats.bernoulli.logpmf(hits, special.expit(matrix @ x)).sum()

    assert_matches(density, exact, RNG.normal(size=width))
    assert f"loop [{count}]:\n  v2 = constant" not in density.explain()
    assert f"[{count}, {width}]" not in density.explain()


def test_errors_that_depend_on_earlier_ones_collapse():
    inputs, y = RNG.normal(size=(300, 3)), RNG.normal(size=300)

    def exact(x):
        errors = y - x[0] - inputs @ x[1:4]
        return -np.sum((errors[2:] - x[4] * errors[1:-1] - x[5] * errors[::-1][2:]) ** 2)

    density = density_of(lambda x: lj.factor("y", exact(x)), 6)
    assert_matches(density, exact, RNG.normal(size=6))
    assert longest_loop(density) < 20


ALGEBRA = {
    "cholesky": lambda matrix, x: np.linalg.cholesky(matrix) @ x,
    "inverse": lambda matrix, x: np.linalg.inv(matrix) @ x,
    "solve": lambda matrix, x: np.linalg.solve(matrix, x),
    "determinant": lambda matrix, x: np.linalg.slogdet(matrix)[1] * x,
}


@pytest.mark.parametrize("name", ALGEBRA)
@pytest.mark.parametrize("sign", [1, -1])
def test_algebra_on_a_multiple_of_a_fixed_matrix_is_done_once(name, sign):
    def exact(x):
        return np.sin(ALGEBRA[name](sign * KINSHIP / x[0], RESPONSES[0] - PREDICTORS @ x[1:])).sum()

    density = density_of(lambda x: lj.factor("f", exact(x)), 3)
    assert_matches(density, exact, np.array([sign * 0.7, 0.2, -0.4]))
    assert "routine" not in density.explain()
    assert density([0, 0.2, -0.4]) == -np.inf


@pytest.mark.parametrize("solve", [np.linalg.solve, lj.solve_triangular])
def test_vmap_solves_one_system_for_all_its_rows(solve):
    def matrix(x):
        return np.triu(x.reshape(9, 9)) + 4 * np.eye(9)

    sides = RNG.normal(size=(10, 9))

    def likelihood(x):
        lj.factor("f", np.sin(lj.vmap(lambda side: solve(matrix(x), side), sides)).sum())

    def exact(x):
        return np.sin(np.linalg.solve(matrix(x), sides.T)).sum()

    density = density_of(likelihood, 81)
    assert_matches(density, exact, RNG.normal(size=81))
    assert "[10, 9, 9]" not in density.explain()


def test_a_carried_error_collapses_too():
    inputs, y = RNG.normal(size=(200, 2)), RNG.normal(size=200)

    def likelihood(x):
        def step(error, row):
            lj.sample("y", lj.Normal(row[0] @ x[:2] + x[2] * error, 1), obs=row[1])
            return row[1] - row[0] @ x[:2], None

        lj.scan(step, x[3], (inputs, y))

    def exact(x):
        errors = y - inputs @ x[:2]
        return stats.norm.logpdf(errors - x[2] * np.r_[x[3], errors[:-1]]).sum()

    density = density_of(likelihood, 4)
    assert_matches(density, exact, RNG.normal(size=4))
    assert longest_loop(density) < 20


DIAGONALS = {
    "of a vector": lambda v: np.diag(v**2),
    "by columns": lambda v: np.eye(len(v)) * v,
    "by rows": lambda v: np.eye(len(v)) / v[:, None],
    "with known variances": lambda v: np.diag(np.arange(len(v))) + v[0] * np.eye(len(v)),
    "a product": lambda v: np.diag(v) @ np.diag(v) * v[0],
    "a square": lambda v: np.diag(v) ** 2,
}


@pytest.mark.parametrize("name", DIAGONALS)
@pytest.mark.parametrize("form", ["cov", "precision", "scale_tril"])
@pytest.mark.parametrize("side", [3, SIDE])
def test_a_diagonal_matrix_is_not_factorised(name, form, side):
    def likelihood(x):
        family = lj.MultivariateStudentT(5, x[0], **{form: DIAGONALS[name](np.exp(x[1:]))})
        lj.sample("y", family, obs=RESPONSES[:, :side])

    def exact(x):
        cov = covariance(form, DIAGONALS[name](np.exp(x[1:])))
        return stats.multivariate_t(np.full(side, x[0]), cov, 5).logpdf(RESPONSES[:, :side]).sum()

    density = density_of(likelihood, 1 + side)
    assert_matches(density, exact, RNG.normal(size=1 + side) / 2)
    assert "routine" not in density.explain()


@pytest.mark.parametrize("form", ["cov", "precision", "scale_tril"])
@pytest.mark.parametrize("entry", [-1.0, 0.0, np.nan])
def test_an_invalid_diagonal_is_rejected_even_in_a_mixture(form, entry):
    def likelihood(x):
        normal = lj.MultivariateNormal(np.zeros(3), **{form: np.diag(x)})
        lj.factor("f", np.logaddexp(0, normal.logpdf(RESPONSES[:, :3])))

    assert density_of(likelihood, 3)(np.array([1.0, entry, 2.0])) == -np.inf


@pytest.mark.parametrize("everywhere", [lambda x: 0, np.exp])
def test_a_diagonal_for_each_row_with_or_without_a_shared_part(everywhere):
    def cov(x):
        return np.exp(x[:9]).reshape(3, 1, 3) * np.eye(3) + everywhere(x[9])

    def likelihood(x):
        lj.sample("y", lj.MultivariateNormal(np.zeros(3), cov=cov(x)), obs=RESPONSES[:, :3])

    def exact(x):
        pairs = zip(cov(x), RESPONSES[:, :3], strict=True)
        return sum(stats.multivariate_normal(cov=c).logpdf(y) for c, y in pairs)

    assert_matches(density_of(likelihood, 10), exact, RNG.normal(size=10))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_sparse_quadratic_form_takes_each_pair_once(form):
    bands = np.eye(150) + np.eye(150, k=1) - 2 * np.eye(150, k=-1) + np.eye(150, k=-9)
    matrix = form(bands * RNG.normal(size=150))

    def total(x):
        return x[0] * x @ (matrix @ x)

    density = density_of(lambda x: lj.factor("f", total(x)), 150)
    assert "[constant" not in density.explain()
    assert_matches(density, total, RNG.normal(size=150))


VISITS, READINGS = RNG.normal(size=(30, 18, 2)), RNG.normal(size=(30, 18))


def exchangeable(x, side):
    return np.exp(x[0]) + np.exp(x[1]) * np.eye(side)


def site_for_all_subjects(x, X, Y):
    lj.sample("y", lj.MultivariateNormal(X @ x[2:], cov=exchangeable(x, Y.shape[1])), obs=Y)


def site_for_each_subject(x, X, Y):
    for j, row in enumerate(Y):
        lj.sample(
            ("y", j), lj.MultivariateNormal(X[j] @ x[2:], cov=exchangeable(x, len(row))), obs=row
        )


def totals_of_residuals(x, X, Y):
    (shared, own), residuals, side = np.exp(x[:2]), Y - X @ x[2:], Y.shape[1]
    whole = own + side * shared
    distance = ((residuals**2).sum() - (residuals.sum(axis=1) ** 2).sum() * shared / whole) / own
    log_determinant = (side - 1) * np.log(own) + np.log(whole) + side * np.log(2 * np.pi)
    lj.factor("y", -(distance + len(Y) * log_determinant) / 2)


@pytest.mark.parametrize("side", [2, 5, 18])
@pytest.mark.parametrize("way", [site_for_all_subjects, site_for_each_subject, totals_of_residuals])
def test_repeated_measures_with_one_correlation_collapse(way, side):
    X, Y = np.tile(VISITS[:, :side], (8, 1, 1)), np.tile(READINGS[:, :side], (8, 1))

    def exact(x):
        return stats.multivariate_normal(cov=exchangeable(x, side)).logpdf(Y - X @ x[2:]).sum()

    density = density_of(lambda x: way(x, X, Y), 4)
    assert_matches(density, exact, RNG.normal(size=4) / 2)
    assert "routine" not in density.explain()
    assert longest_loop(density) < 60
