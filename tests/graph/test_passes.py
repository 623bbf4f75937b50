"""Each rewrite fires where it should, and gives the value and gradient of a closed form."""

import numpy as np
import pytest
from scipy import special, stats

import logjoint as lj
from graph.rewrite_checks import GROUP, HITS, N, X, Y, assert_matches, density_of, longest_loop
from logjoint.graph import build as g
from logjoint.graph.compile import ALL_PASSES, CompiledDensity, compile_function

RNG = np.random.default_rng(1)
NORMAL_MEANS = {
    "design": lambda x: lj.asarray(X) @ x[:3] + x[3],
    "columns": lambda x: x[0] * X[:, 0] + x[1] * X[:, 1] - X[:, 2] * x[2] / 3,
    "grouped": lambda x: x[4:16][GROUP] + x[16:28][GROUP] * X[:, 0],
    "grouped and shared": lambda x: x[4:16][GROUP] * x[3] + lj.asarray(X) @ x[:3],
    "collinear": lambda x: x[0] * X[:, 0] + x[1] * (2 * X[:, 0]) + x[4:16][GROUP] + x[2],
}


@pytest.mark.parametrize("by_group", [False, True])
@pytest.mark.parametrize("name", NORMAL_MEANS)
def test_a_normal_regression_collapses(name, by_group):
    mean = NORMAL_MEANS[name]

    def scale(x):
        return np.exp(x[28:][GROUP] if by_group else x[28])

    density = density_of(lambda x: lj.sample("y", lj.Normal(mean(x), scale(x)), obs=Y), 40)
    assert longest_loop(density) < N / 4
    point = RNG.normal(size=40) / 2
    assert_matches(density, lambda x: stats.norm.logpdf(Y, mean(x), scale(x)).sum(), point)


def test_a_collapsed_regression_does_not_cancel_near_its_mode():
    y = 1e6 + 1e3 * X[:, 0] + 1e-3 * X[:, 1]
    density = density_of(lambda x: lj.sample("y", lj.Normal(x[0] + x[1] * X[:, 0], 1e-3), obs=y), 2)
    expected = stats.norm.logpdf(X[:, 1]).sum() - N * np.log(1e-3)
    assert density([1e6, 1e3]) == pytest.approx(expected, rel=1e-7)


def test_equal_rows_are_merged():
    level = np.round(X[:, 0] / 2)

    def logits(x):
        return x[:12][GROUP] + x[12] * level

    density = density_of(lambda x: lj.sample("y", lj.Bernoulli(logits=logits(x)), obs=HITS), 13)
    assert longest_loop(density) < N / 4
    exact = lambda x: stats.bernoulli.logpmf(HITS, special.expit(logits(x))).sum()  # noqa: E731
    assert_matches(density, exact, RNG.normal(size=13))


def test_grouped_rows_are_laid_out_in_runs():
    def mean(x):
        return x[:12][GROUP] + x[12:][GROUP] * X[:, 0]

    density = density_of(lambda x: lj.sample("y", lj.StudentT(4, mean(x), 2), obs=Y), 24)
    assert f"loop [{N}]" not in density.explain()
    assert_matches(density, lambda x: stats.t.logpdf(Y, 4, mean(x), 2).sum(), RNG.normal(size=24))


@pytest.mark.parametrize("size", [1e-300, 1e-40, 1e40, 1e300])
def test_a_product_of_logarithms_neither_overflows_nor_underflows(size):
    factors = np.abs(Y) * size
    density = density_of(lambda x: lj.factor("f", np.log(factors + size * x[0] ** 2).sum()), 1)
    assert_matches(density, lambda x: np.log(factors + size * x[0] ** 2).sum(), np.array([0.7]))


def test_two_negative_factors_do_not_make_a_valid_product():
    offsets = np.r_[-3.0, -3.0, np.ones(98)] + np.arange(100) / 1e3
    density = density_of(lambda x: lj.factor("f", np.log(offsets + x[0]).sum()), 1)
    assert density([1.0]) == -np.inf


def test_saturated_logits_keep_their_digits():
    sign = 2 * HITS - 1 + X[:, 0] / 100
    density = density_of(lambda x: lj.sample("y", lj.Bernoulli(logits=x[0] * sign), obs=HITS), 1)
    assert density([1e15]) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("rows", [1, N])
@pytest.mark.parametrize("count", [2, 3, 20])
def test_an_offset_common_to_all_logits_loses_no_digits(count, rows):
    # In 64ths, so that the logits themselves are exact.
    slopes, chosen = np.round(RNG.normal(size=(rows, count)) * 64) / 64, GROUP[:rows] % count
    density = density_of(
        lambda x: lj.sample("y", lj.Categorical(logits=x[0] + x[1] * slopes), obs=chosen), 2
    )
    expected = special.log_softmax(slopes, axis=1)[np.arange(rows), chosen].sum()
    for offset in (1e3, 1e6, 1e9, 1e12 + 1):
        assert density([offset, 1.0]) == pytest.approx(expected, rel=1e-8, abs=1e-8)


def test_a_quotient_that_is_compared_stays_exact():
    density = density_of(lambda x: lj.factor("f", np.floor(x[0] / x[1])), 2)
    assert density([49.0, 49.0]) == 1


@pytest.mark.parametrize("inverse", [lambda x: np.exp(np.log(x)), lambda x: np.sqrt(x) ** 2])
def test_a_cancelled_function_keeps_its_domain(inverse):
    density = density_of(lambda x: lj.factor("f", inverse(x[0])), 1)
    assert (density([2.0]), density([-2.0])) == (pytest.approx(2), -np.inf)


@pytest.mark.parametrize("passes", [ALL_PASSES, ALL_PASSES - {"machine_code"}, frozenset()])
@pytest.mark.parametrize("length", [1, 2, 3, 5, 8, 9, 31, 33, 64, 257, 1031])
def test_every_kind_of_access_at_every_length(length, passes):
    x = g.placeholder((length, 3))
    index = RNG.integers(0, length, 2 * length)
    outputs = [
        g.apply("exp", g.view(x, lambda a: a[::-1, ::2])),
        g.reduce_sum(x * x, 0),
        g.reduce_sum(g.gather(x, index), 1),
        g.scatter(g.gather(x, index[::-1].copy()), index, length),
        g.recurrence(0.5, g.view(x, lambda a: a[:, 1])),
        g.logsumexp(x, 0),
    ]
    a = RNG.normal(size=x.shape)
    scattered = np.zeros_like(a)
    np.add.at(scattered, index, a[index[::-1]])
    decayed = np.convolve(a[:, 1], 0.5 ** np.arange(length))[:length]
    expected = [
        np.exp(a[::-1, ::2]),
        (a * a).sum(0),
        a[index].sum(1),
        scattered,
        decayed,
        special.logsumexp(a, 0),
    ]
    for got, wanted in zip(compile_function([x], outputs, passes)(a), expected, strict=True):
        assert got == pytest.approx(wanted, rel=1e-12, abs=1e-13)


def test_fixed_inputs_follow_the_point_and_get_no_gradient():
    x, held = g.placeholder((2,)), g.placeholder(())
    density = CompiledDensity(x, g.reduce_sum(x * x) * held, fixed=[held])
    value, gradient = density.value_and_grad([1.0, 2.0, 3.0])
    assert (value, list(gradient)) == (15, [6, 12])


@pytest.mark.parametrize(
    "untaken",
    [
        lambda x: np.linalg.cholesky(np.eye(6) * x[0]).sum(),
        lambda x: (np.sqrt(x[0] * np.ones((6, 6))) @ (np.eye(6) * x[1]))[0, 0],
        lambda x: np.cumsum(np.cumprod(np.log(x[0] * np.ones(9)) * x[1]))[-1],
    ],
)
def test_a_routine_in_an_untaken_branch_adds_nothing(untaken):
    density = density_of(lambda x: lj.factor("f", np.where(x[0] > 0, untaken(x), x[0] * x[1])), 2)
    value, gradient = density.value_and_grad([-2.0, 3.0])
    assert (value, list(gradient)) == (-6, [3, -2])


@pytest.mark.parametrize("levels", [60, 700])
def test_indicator_columns_become_gathers(levels):
    matrix = np.column_stack([X[:, :2], np.eye(levels)[RNG.integers(0, levels, N)]])
    matrix[::7, 2:] = 0
    matrix[::5, 9] = 2.5
    density = density_of(
        lambda x: lj.sample("y", lj.Poisson(log_rate=matrix @ x), obs=HITS), levels + 2
    )
    assert "[row, 12]" not in density.explain() and "matmul" not in density.explain()
    x = RNG.normal(size=levels + 2) / 3
    value, gradient = density.value_and_grad(x)
    assert value == pytest.approx(stats.poisson.logpmf(HITS, np.exp(matrix @ x)).sum(), rel=1e-12)
    assert gradient == pytest.approx((HITS - np.exp(matrix @ x)) @ matrix, abs=1e-10)


@pytest.mark.parametrize("x", [-712.0, -707.0, -20.0, 660.0, 668.0, 705.0])
def test_a_ratio_of_exponentials_is_right_to_both_ends_of_their_range(x):
    density = density_of(lambda x: lj.factor("f", np.exp(x[0] - 3) / np.exp(x[0] + 3)), 1)
    assert density([x]) == pytest.approx(np.exp(-6), rel=1e-9)


@pytest.mark.parametrize("count", [2, 3, 4, 5, 9])
def test_like_functions_of_scalars_share_a_register(count):
    inputs = [g.placeholder(()) for _ in range(count)]
    outputs = [g.apply("log1p", g.apply("exp", x) * (k + 2.0)) for k, x in enumerate(inputs)]
    values = RNG.normal(size=count)
    expected = np.log1p(np.exp(values) * (np.arange(count) + 2))
    assert compile_function(inputs, outputs)(*values) == pytest.approx(expected, rel=1e-14)


EXTREMES = np.r_[200, np.linspace(-1, 1, 39)]
COMPARED = {
    "a huge exponential": (lambda x: np.exp(x) + x > 1, [700.0]),
    "the logarithm of zero": (lambda x: np.log(x) + x < 1, [0.0]),
    "of a subnormal": (lambda x: np.log(x) + x < 1, [1e-310]),
    "log1p": (lambda x: np.log1p(x) + x < 1, [-1.0]),
    "a table": (lambda x: np.exp(x[:20, None] + x[20:]) + 1 > 2, EXTREMES),
    "of chances": (lambda x: special.expit(x[:20, None] + x[20:]) > 0.5, EXTREMES),
}


@pytest.mark.parametrize("name", COMPARED)
def test_a_function_that_is_compared_is_right_at_the_extremes(name):
    test, x = COMPARED[name]
    density = density_of(lambda x: lj.factor("f", np.where(test(x), -1.0, 0.0)), len(x))
    with np.errstate(divide="ignore"):
        expected = -np.sum(test(np.asarray(x)))
    assert density(x) == density.value_and_grad(x)[0] == expected


def test_a_function_that_a_scan_compares_is_right_at_the_extremes():
    def likelihood(x):
        def step(total, row):
            return np.where(np.log(row * total) + total < 1, total + 1, np.sin(total)), None

        lj.factor("f", lj.scan(step, x[0], np.zeros(20))[0])

    assert density_of(likelihood, 1)([2.0]) == 22
