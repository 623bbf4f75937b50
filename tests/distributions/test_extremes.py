"""Every scalar family against mpmath from the ordinary to the extreme, directly and compiled."""

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

import logjoint as lj
from distributions import references as exact
from distributions.scalar_cases import CASES
from distributions.sweeps import FACTOR, error, log_tail, natural_steps, random_point, truth
from logjoint import _core
from logjoint.graph import build as g
from logjoint.graph.compile import CompiledDensity

VALUE_TOLERANCE = 2e-9
SLOPE_TOLERANCE = 1e-8
INTEGRATED = ("skew_normal", "von_mises")
BY_NAME = {str(case): case for case in CASES}
SWEPT = [
    (case, suffix)
    for case in CASES
    for suffix in ("logpdf", "large_logpdf", "logcdf", "logsf")
    if f"{case}.{suffix}" in _core.formula_names()
]


def compiled(name, arity, data=()):
    """The formula after the passes: its first arguments are `data`, and the rest vary."""
    x = g.placeholder((arity - len(data),), "x")
    free = [g.view(x, lambda a, i=i: a[i]) for i in range(x.size)]
    return CompiledDensity(x, g.formula(name, *data, *free)).value_and_grad


@pytest.mark.parametrize(("case", "suffix"), SWEPT, ids=str)
def test_sweep(case, suffix):
    name, is_tail = f"{case}.{suffix}", not suffix.endswith("pdf")
    formula = _core.Formula(name)
    program = compiled(name, formula.arity)
    reference = log_tail(case, suffix == "logsf") if is_tail else case.logpdf
    integrated = is_tail and str(case) in INTEGRATED
    # A series in a thousand digits is too slow for the quick sweep.
    most_decades = 40 if is_tail and FACTOR == 1 and "shape" in case.kinds else 400
    rng = np.random.default_rng(list(name.encode()))
    errors = []
    while len(errors) < FACTOR * (2 if integrated else 5 if is_tail else 12):
        point = random_point(rng, case)
        steps = np.array(natural_steps(case, point))
        if is_tail and point[0] == case.make(*point[1:]).support.upper:
            continue
        if not (expected := truth(reference, point, steps, integrated, most_decades)):
            continue
        value, slopes = expected
        results = [(formula(*point), formula.partials(*point)), program(np.array(point))]
        if len(errors) % 4 == 0:
            results.append(compiled(name, formula.arity, point[:1])(np.array(point[1:])))
        worst = np.zeros(2)
        for position, (got, gradient) in enumerate(results):
            kept = slice(len(point) - len(gradient), None)
            with np.errstate(all="ignore"):
                finite = abs(slopes / steps)[kept] < 1e300
                scaled = (np.array(gradient) * steps[kept])[finite]
            # Alone, a tail's log keeps its relative precision however close to zero.
            floor = 1e-280 if is_tail and position == 0 else 1
            misses = error(got, value, floor), error(scaled, slopes[kept][finite]).max(initial=0)
            assert misses[0] < VALUE_TOLERANCE, (point, got, value)
            assert misses[1] < SLOPE_TOLERANCE, (point, scaled, slopes)
            worst = np.maximum(worst, misses)
        errors.append(worst)
    print(
        f"{name}: value {{:.0e}}, slopes {{:.0e}} at {len(errors)} points".format(
            *np.max(errors, axis=0)
        )
    )


@pytest.mark.parametrize("z", [-30, -3.5, -2, 0.3, 3.5, 30])
@pytest.mark.parametrize("size", [2e3, 5e8, 2e9, 1e15])
@pytest.mark.parametrize("name", ["gamma", "beta"])
def test_tails_at_huge_shapes_match_the_integral(name, size, z):
    case = BY_NAME[name]
    if name == "gamma":
        parameters, mean, spread = (size, 1.0), size, np.sqrt(size)
    else:
        parameters, mean, spread = (size, 3 * size), 0.25, np.sqrt(3 / 64 / size)
    x = mean + z * spread
    with mp.workdps(90):
        shapes = list(map(mp.mpf, parameters))
        end = (mp.inf if name == "gamma" else 1) if z > 0 else 0
        expected = mp.log(
            exact.integral(
                lambda t: case.logpdf(t, *shapes), mp.mpf(x), end, mp.mpf(spread / (1 + abs(z)))
            )
        )
    ours = case.make(*parameters)
    assert (ours.logsf if z > 0 else ours.logcdf)(x) == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.parametrize(
    "distribution",
    [
        lj.Poisson(rate=3e11),
        lj.Binomial(1e12, probs=0.3),
        lj.NegativeBinomial(3e10, 1e9),
        lj.BetaBinomial(1e6, 2.0, 3.0),
        lj.BetaBinomial(1e6, 0.3, 0.2),
        lj.BetaBinomial(1e9, 2e8, 3e8),
    ],
    ids=repr,
)
def test_tails_of_huge_counts_differ_by_the_masses_between(distribution):
    for start in np.quantile(distribution.sample(0, 200), [0.1, 0.5, 0.8]).round():
        masses = np.exp(distribution.logpdf(start + np.arange(1, 5001))).sum()
        below, above = (
            np.exp(tail([start, start + 5000]))
            for tail in (distribution.logcdf, distribution.logsf)
        )
        np.testing.assert_allclose([below[1] - below[0], above[0] - above[1]], masses, rtol=1e-8)


def test_a_long_beta_binomial_tail_matches_its_sum():
    for shapes in [(2.0, 3.0), (0.01, 0.02), (3e3, 2e3), (1e-9, 5.0)]:
        distribution = lj.BetaBinomial(50_000, *shapes)
        masses = np.exp(distribution.logpdf(np.arange(50_001)))
        for x in (7000, 29_000, 31_000, 43_000):
            assert distribution.logcdf(x) == pytest.approx(
                np.logaddexp.reduce(distribution.logpdf(np.arange(x + 1))), rel=1e-9, abs=1e-9
            )
        assert masses.sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("distribution", "limit"),
    [
        (lj.StudentT(np.inf, 1, 2), lj.Normal(1, 2)),
        (lj.StudentT(1e300, 1, 2), lj.Normal(1, 2)),
        (lj.NegativeBinomial(3.5, np.inf), lj.Poisson(rate=3.5)),
        (lj.NegativeBinomial(3.5, 1e300), lj.Poisson(rate=3.5)),
        (lj.BetaBinomial(9, 1e300, 3e300), lj.Binomial(9, probs=0.25)),
        (lj.Binomial(1e300, probs=3.5e-300), lj.Poisson(rate=3.5)),
        (lj.SkewNormal(0, 2, 1e300), lj.HalfNormal(2)),
        (lj.SkewNormal(1, 2, 0), lj.Normal(1, 2)),
        (lj.VonMises(1, 0), lj.Uniform(-np.pi, np.pi)),
        (lj.Weibull(1, 0.5), lj.Exponential(2)),
        (lj.Gamma(1, 2), lj.Exponential(2)),
        (lj.Beta(1, 1), lj.Uniform(0, 1)),
    ],
    ids=repr,
)
def test_limits(distribution, limit):
    x = np.array([1e-9, 1, 2, 3, 8, 30])
    for method in ("logpdf", "logcdf", "logsf"):
        np.testing.assert_allclose(
            getattr(distribution, method)(x), getattr(limit, method)(x), rtol=1e-11, atol=1e-14
        )
    assert np.isfinite(limit.logpdf(distribution.sample(0, 50))).all()


@pytest.mark.parametrize(
    ("distribution", "certain"),
    [
        (lj.Bernoulli(probs=0), 0),
        (lj.Bernoulli(probs=1), 1),
        (lj.Bernoulli(logits=-np.inf), 0),
        (lj.Bernoulli(logits=np.inf), 1),
        (lj.Binomial(3, probs=0), 0),
        (lj.Binomial(3, probs=1), 3),
        (lj.Binomial(3, logits=-np.inf), 0),
        (lj.Binomial(3, logits=np.inf), 3),
        (lj.Binomial(0, probs=1), 0),
        (lj.BetaBinomial(0, 2, 3), 0),
        (lj.Poisson(rate=0), 0),
        (lj.Poisson(log_rate=-np.inf), 0),
        (lj.NegativeBinomial(0, 2), 0),
        (lj.NegativeBinomial(0, np.inf), 0),
        (lj.Geometric(1), 0),
        (lj.DiscreteUniform(2, 2), 2),
    ],
    ids=repr,
)
def test_parameters_on_a_boundary_make_one_value_certain(distribution, certain):
    x = np.array([-1, 0, 1, 2, 3, 4, 2e5])
    for got, holds in [
        (distribution.logpdf(x), x == certain),
        (distribution.logpdf(x[:-1]), x[:-1] == certain),
        (distribution.logcdf(x), x >= certain),
        (distribution.logsf(x), x < certain),
        (distribution.log_mass(x, x + 1), (x == certain) | (x + 1 == certain)),
    ]:
        np.testing.assert_allclose(got, np.where(holds, 0, -np.inf), atol=1e-14)
    assert (distribution.sample(0, 20) == certain).all()


@pytest.mark.parametrize(
    ("name", "point", "value", "slopes"),
    [
        ("poisson", (0, 0), 0, [-1]),
        ("binomial", (0, 5, 0), 0, [-5]),
        ("binomial", (5, 5, 1), 0, [5]),
        ("bernoulli", (0, 0), 0, [-1]),
        ("negative_binomial", (0, 0, 2), 0, [-1, 0]),
        ("geometric", (0, 1), 0, [1]),
        ("gamma", (0, 1, 2), np.log(2), [0.5]),
        ("weibull", (0, 1, 2), -np.log(2), [-0.5]),
        ("beta", (0, 1, 3), np.log(3), [1 / 3]),
        ("student_t", (1, np.inf, 0, 1), -0.5 - np.log(2 * np.pi) / 2, [0, 1, 0]),
        ("von_mises", (1, 0, 0), -np.log(2 * np.pi), [0, np.cos(1)]),
    ],
)
def test_slopes_on_a_boundary_are_finite(name, point, value, slopes):
    formula = _core.Formula(f"{name}.logpdf")
    data = point[: -len(slopes)]
    direct = formula(*point), formula.partials(*point)[len(data) :]
    results = [direct]
    if np.isfinite(point).all():
        results.append(
            compiled(formula.name, len(point), data)(np.array(point[len(data) :], float))
        )
    for got, gradient in results:
        np.testing.assert_allclose([got, *gradient], [value, *slopes], atol=1e-13)


@pytest.mark.parametrize(
    ("distribution", "at_zero"),
    [
        (lj.Gamma(0.5, 2), np.inf),
        (lj.Gamma(1e9, 2), -np.inf),
        (lj.ChiSquared(2), -np.log(2)),
        (lj.Weibull(0.5, 2), np.inf),
        (lj.Weibull(3, 2), -np.inf),
        (lj.Beta(0.5, 1e9), np.inf),
        (lj.Beta(1e9, 1e9), -np.inf),
        (lj.InverseGamma(1e-3, 1e-3), -np.inf),
        (lj.LogNormal(0, 1), -np.inf),
    ],
    ids=repr,
)
def test_density_at_zero(distribution, at_zero):
    assert distribution.logpdf(0.0) == distribution.logpdf(-0.0) == pytest.approx(at_zero)


@pytest.mark.parametrize("lower", [5, 37, 40, 300, 1e4])
def test_truncation_far_in_a_tail(lower):
    x, upper = lower + 0.5 / lower, lower + 2 / lower
    with mp.workdps(60):
        mass = exact.ndtr(-mp.mpf(lower)) - exact.ndtr(-mp.mpf(upper))
        expected = float(exact.log_normal(mp.mpf(x)) - mp.log(mass))
    normal = lj.Normal(0, 1)
    assert normal.logpdf_between(x, lower, upper) == pytest.approx(expected, abs=1e-10)
    assert normal.logpdf_between(-x, -upper, -lower) == pytest.approx(expected, abs=1e-10)
    excess = (normal.sample_between(0, lower, None, 2000) - lower) * lower
    assert excess.min() >= 0
    assert excess.mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    "distribution",
    [
        lj.Gamma(1e-3, 1e-3),
        lj.InverseGamma(1e-3, 1e-3),
        lj.Beta(1e-3, 1e-3),
        lj.LogNormal(0, 1e3),
        lj.StudentT(1e-3),
        lj.Weibull(1e-3, 1),
        lj.Pareto(1e-3, 1),
        lj.Poisson(rate=1e30),
        lj.Binomial(1e19, probs=0.5),
        lj.NegativeBinomial(1e25, 1e-2),
        lj.Geometric(1e-30),
        lj.Uniform(-1.5e308, 1.5e308),
    ],
    ids=repr,
)
def test_draws_at_extreme_parameters_have_a_finite_density(distribution):
    assert np.isfinite(distribution.logpdf(distribution.sample(0, 300))).all()


def test_a_probit_keeps_both_tails():
    @lj.model
    def probit(x, y):
        slope = lj.sample("slope", lj.Flat())
        lj.sample("y", lj.Bernoulli(probs=special.ndtr(slope * x)), obs=y)

    x, y = np.array([0.1, 1, -1]), np.array([1, 0, 1])
    expected = special.log_ndtr(50 * x * (2 * y - 1)).sum()
    assert lj.LogDensityFunction(probit(x, y))([50.0]) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("scale", [1e-200, 1e157, 1e200])
def test_the_slope_in_an_extreme_scale_survives_compilation(scale):
    _, gradient = compiled("normal.logpdf", 3, (2 * scale, 0.0))(np.array([scale]))
    assert gradient[0] * scale == pytest.approx(3, rel=1e-12)


def test_angles_from_zero_to_two_pi_are_refused_with_the_mend():
    @lj.model
    def compass():
        lj.sample("heading", lj.VonMises(lj.sample("mean", lj.Normal(0, 1)), 2), obs=[1.0, 5.0])

    with pytest.raises(lj.ModelError, match=r"heading\[1\].*radians \+ np.pi"):
        lj.LogDensityFunction(compass())


@pytest.mark.parametrize("concentration", [20, 50, 300])
def test_the_mass_in_a_trough_between_two_heavy_tails(concentration):
    with mp.workdps(30):
        area = mp.quad(
            lambda t: mp.exp(concentration * (mp.cos(t - 3) + 1)), np.linspace(-1, 1, 41)
        )
        expected = mp.log(area / (2 * mp.pi * mp.besseli(0, concentration))) - concentration
    assert lj.VonMises(3, concentration).log_mass(-1, 1) == pytest.approx(
        float(expected), rel=1e-11
    )
    distribution, levels = lj.VonMises(3, concentration), np.array([0.01, 0.5, 0.9])
    ends = _core.Formula("von_mises.quantile")(levels, -1, 1, 3, concentration)
    shares = np.exp(distribution.log_mass(-1, ends) - distribution.log_mass(-1, 1))
    assert shares == pytest.approx(levels, rel=1e-8)


@pytest.mark.parametrize("n", [3.0, -1e300])
def test_a_tail_is_not_summed_from_beyond_its_support(n):
    assert np.isnan(lj._core.Formula("beta_binomial.logcdf")(1e17, n, -1.0, 0.5))


@pytest.mark.parametrize(
    ("name", "point"),
    [
        ("student_t", (5e197, 2.5e-190, -1.6e21, 8e295)),
        ("negative_binomial", (1.52790400871204e81, 1.52790400871204e81, 6.985105432134804e192)),
        ("negative_binomial", (0.0, 2.4e76, 6.7e99)),
        ("von_mises", (0.98, 0.98, 7.5e227)),
    ],
)
def test_where_a_step_would_underflow_or_cancel(name, point):
    formula, steps = _core.Formula(f"{name}.logpdf"), np.array(natural_steps(BY_NAME[name], point))
    value, slopes = truth(BY_NAME[name].logpdf, point, steps)
    program = compiled(f"{name}.logpdf", formula.arity)
    for got, gradient in (formula(*point), formula.partials(*point)), program(np.array(point)):
        assert error(got, value) < VALUE_TOLERANCE
        assert error(gradient * steps, slopes).max() < SLOPE_TOLERANCE


@pytest.mark.parametrize(("lower", "width"), [(-1, 1.5), (3, 1e-9), (1e6, 2), (1e6, np.inf)])
def test_truncated_exponential_draws_anywhere(lower, width):
    rate, start = np.array([0.5, 3.0]), max(lower, 0)
    draws = lj.Exponential(rate).sample_between(0, lower, lower + width, (2000, 2))
    levels = np.expm1(rate * (start - draws)) / np.expm1(rate * (start - (lower + width)))
    assert stats.kstest(levels.ravel(), "uniform").pvalue > 0.01
    with pytest.raises(lj.ModelError, match="no probability between"):
        lj.Exponential(rate).sample_between(0, -2, -1)
