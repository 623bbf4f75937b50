"""Tails as a density computes them: in one call, or as terms whose slopes are spelt out."""

import mpmath as mp
import numpy as np
import pytest
from logjoint._core import Formula

from distributions.test_lane_tails import FAMILIES, exactly
from logjoint.graph import build as g
from logjoint.graph.compile import ALL_PASSES, BatchedFunction, CompiledDensity, compile_function


def density_of(name, x, shapes, passes=ALL_PASSES):
    """The sum of a formula at known points, as a function of all its parameters in a row."""
    ends = np.cumsum([0, *shapes])
    flat = g.placeholder((ends[-1],), "x")
    parameters = [g.view(flat, lambda a, i=i: a[ends[i] : ends[i + 1]]) for i in range(len(shapes))]
    return CompiledDensity(flat, g.reduce_sum(g.formula(name, x, *parameters)), passes)


@pytest.mark.parametrize("family", [x for x in FAMILIES if x[0] != "student_t"], ids=lambda x: x[0])
def test_one_call_gives_the_slopes_and_the_very_same_value(family):
    name, *makers = family
    rng, tail = np.random.default_rng(1), Formula(f"{name}.logcdf")
    parameters = [make(rng)[:37] for make in makers]
    x = Formula(f"{name}.quantile")(rng.uniform(0.01, 0.99, 37), -np.inf, np.inf, *parameters)
    density = density_of(f"{name}.logcdf", x, [37] * len(makers))
    assert density.explain().count("= formula") == 1
    value, gradient = density.value_and_grad(np.ravel(parameters))
    assert value == density.value(np.ravel(parameters))
    assert value == pytest.approx(tail(x, *parameters).sum(), rel=1e-14)
    np.testing.assert_allclose(gradient, np.ravel(tail.partials(x, *parameters)[1:]), rtol=1e-9)


def count_tail(side, count, log_mean, dispersion=None):
    mean = mp.exp(log_mean)
    if dispersion is None:
        lower = mp.exp(-mean) * sum(mean**k / mp.factorial(k) for k in range(count + 1))
    else:
        q = mean / (mean + dispersion)
        terms = (mp.rf(dispersion, k) * q**k / mp.factorial(k) for k in range(count + 1))
        lower = (1 - q) ** dispersion * sum(terms)
    return mp.log(lower) if side == "logcdf" else mp.log1p(-lower)


@pytest.mark.parametrize("side", ["logcdf", "logsf"])
@pytest.mark.parametrize("dispersion", [None, 0.4, 3.0, 1e7])
@pytest.mark.parametrize("count", [0, 2, 6])
def test_small_counts_are_summed(count, dispersion, side):
    log_means, rest = np.linspace(-9, 4, 14), [] if dispersion is None else [dispersion]
    name = f"{'negative_binomial' if rest else 'poisson'}.{side}"
    density = density_of(name, count, [14] + [1] * len(rest))
    assert "formula" not in density.explain()
    value, gradient = density.value_and_grad([*np.exp(log_means), *rest])
    with mp.workdps(80):
        step, points = mp.mpf(10) ** -20, [list(map(mp.mpf, [x, *rest])) for x in log_means]
        values = np.array([count_tail(side, count, *point) for point in points])
        by_mean = [count_tail(side, count, x + step, *more) for x, *more in points] - values
        slopes = list(by_mean / step)
        if rest:
            moved = [count_tail(side, count, x, r * (1 + step)) for x, r in points]
            slopes.append(sum(moved - values) / step)
    assert value == pytest.approx(float(values.sum()), rel=1e-11)
    scaled = gradient * [*np.exp(log_means), *rest]
    np.testing.assert_allclose(scaled, np.array(slopes, float), rtol=1e-9, atol=1e-9)
    # Each keeps its relative precision, also where it is nearly zero.
    mean = g.placeholder(())
    (each,) = BatchedFunction([mean], [g.formula(name, count, mean, *rest)], [mean])(
        np.exp(log_means)
    )
    np.testing.assert_allclose(each, values.astype(float), rtol=2e-9)


@pytest.mark.parametrize("side", ["logcdf", "logsf"])
@pytest.mark.parametrize("counts", [[31], [0, 1, 7], [3, 12, 31], [-np.inf, -1, 0, 2.5]], ids=str)
def test_each_row_of_a_poisson_may_have_its_own_count(counts, side):
    x, log_rate = map(np.ravel, np.meshgrid(counts, np.linspace(-12, 7, 96)))
    rates = g.placeholder(x.shape)
    function = compile_function([rates], [g.formula(f"poisson_log.{side}", x, rates)])
    assert ("formula" in function.explain()) == (side == "logcdf" and min(counts) < 0)
    expected, _, slope = exactly(f"poisson_log.{side}", x, log_rate)
    np.testing.assert_allclose(function(log_rate)[0][x >= 0], expected[x >= 0], 2e-9, 1e-250)
    np.testing.assert_allclose(function(log_rate)[0][x < 0], expected[x < 0], atol=1e-12)
    if np.isfinite(expected).all():
        gradient = density_of(f"poisson_log.{side}", x, [x.size]).value_and_grad(log_rate)[1]
        np.testing.assert_allclose(gradient, slope, 2e-9, 1e-12)


@pytest.mark.parametrize("side", ["logcdf", "logsf"])
def test_a_summed_tail_leaves_odd_parameters_to_the_formula(side):
    name, odd = f"negative_binomial.{side}", [-2.0, 0.0, 1e-9, 0.7, 1e30, np.inf, np.nan]
    inputs = [g.placeholder(()), g.placeholder(())]
    function = BatchedFunction(inputs, [g.formula(name, 3.0, *inputs)], inputs)
    for point in ((mean, dispersion) for mean in odd for dispersion in odd):
        expected = Formula(name)(3.0, *point)
        np.testing.assert_allclose(
            function(*np.c_[[*point]])[0], expected, rtol=1e-9, err_msg=point
        )


@pytest.mark.parametrize("without", ["nothing", "elementary", "simplify", "terms"])
def test_a_student_t_tail_has_the_exact_slopes(without):
    x, point = np.array([-1e4, -3, 0.25, 0.3, 2, 50]), [2.5, 0.25, 1.5]
    density = density_of("student_t.logcdf", x, [1, 1, 1], ALL_PASSES - {without})
    assert "formula" not in density.explain()
    expected, _, *slopes = exactly("student_t.logcdf", x, *point).sum(axis=1)
    value, gradient = density.value_and_grad(point)
    assert value == pytest.approx(expected, rel=1e-12)
    np.testing.assert_allclose(gradient, slopes, 1e-10)


@pytest.mark.parametrize(
    ("name", "others"), [("poisson_log", []), ("negative_binomial", [0.4]), ("poisson", [])]
)
@pytest.mark.parametrize("ends", [(1, 9), (-np.inf, 0), ([0, 2.5, 31, 4], [5, 3, 31, 30])], ids=str)
@pytest.mark.parametrize("means", [(2, 40), (1e-12, 1e4)], ids=["ordinary", "extreme"])
def test_the_mass_between_small_counts_is_a_polynomial(name, others, ends, means, fallbacks):
    is_ordinary, means = means == (2, 40), np.geomspace(*means, 40)
    lower, upper = (np.resize(x, 40) if np.ndim(x) else x for x in ends)
    point = np.r_[np.log(means) if name == "poisson_log" else means, others]
    flat = g.placeholder(point.shape, "x")
    parameters = [g.rows(flat, 0, 40), *[g.rows(flat, 40, 41)] * len(others)]
    total = g.reduce_sum(g.formula(f"{name}.log_mass", lower, upper, *parameters))
    density = CompiledDensity(flat, total)
    assert "formula" not in density.explain()
    expected, _, _, by_row, *shared = exactly(f"{name}.log_mass", lower, upper, point[:40], *others)
    value, gradient = density.value_and_grad(point)
    assert value == pytest.approx(expected.sum(), rel=1e-12)
    np.testing.assert_allclose(gradient, [*by_row, *map(sum, shared)], 1e-9, 1e-12)
    assert not (is_ordinary and fallbacks)
