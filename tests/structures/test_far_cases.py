"""Values and gradients at the extremes: of one value, of several, and in a compiled density."""

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from logjoint import _core
from structures.far_cases import CASES


def truth(case):
    """The value, and each parameter's slope for a relative step, or for a step of 1 from zero."""
    numbers = np.abs([1, *case.parameters, *np.ravel(case.x)])
    decades = int(np.abs(np.log10(numbers[numbers > 0])).max())
    with mp.workdps(100 + 2 * decades):
        x = np.vectorize(mp.mpf, otypes=[object])(np.array(case.x, float)).tolist()
        point, shift = list(map(mp.mpf, case.parameters)), mp.mpf(10) ** (-20 - decades)
        value, slopes = case.truth(x, *point), []
        for i, each in enumerate(point):
            step = shift * (abs(each) or 1)
            up, down = (case.truth(x, *point[:i], each + d, *point[i + 1 :]) for d in (step, -step))
            slopes.append((up - down) / (2 * shift))
    return float(value), np.array(slopes, float)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_value_and_gradient(case):
    @lj.model
    def model():
        parameters = lj.sample("parameters", lj.Flat(), shape=len(case.parameters))
        lj.sample("y", case.make(*parameters), obs=np.array([case.x] * 2))

    value, slopes = truth(case)
    point, close = np.array(case.parameters), pytest.approx(value, rel=1e-9, abs=1e-9)
    distribution = case.make(*point)
    assert distribution.logpdf(case.x) == close
    assert distribution.logpdf([case.x] * 3)[2] == close
    got, gradient = lj.LogDensityFunction(model()).value_and_grad(point)
    assert got / 2 == close
    scaled = gradient / 2 * np.where(point == 0, 1, abs(point))
    assert scaled == pytest.approx(slopes, rel=1e-8, abs=1e-8 * max(1, abs(slopes).max()))


@pytest.mark.parametrize("offset", [1e9, -1e15])
def test_an_offset_common_to_all_logits_changes_nothing(offset):
    expected = np.array([0.0, -1, 0]) - np.log(2 + np.exp(-1))
    distribution = lj.Categorical(logits=offset + np.array([0.0, -1, 0]))
    assert distribution.logpdf([0, 1, 2]) == pytest.approx(expected, rel=1e-14)
    assert distribution.logpdf(1) == pytest.approx(expected[1], rel=1e-14)


@pytest.mark.parametrize("log_pivot", [0.0, -12.0, -20.0, -100.0])
def test_a_latent_covariance_close_to_singular(log_pivot):
    @lj.model
    def model():
        lj.sample("cov", lj.Wishart(3, np.eye(2)))

    value, gradient = lj.LogDensityFunction(model()).value_and_grad([0.0, 1.0, log_pivot])
    square = np.exp(2 * log_pivot)
    assert value == pytest.approx(2 * log_pivot - 1 - square / 2 - np.log(np.pi), rel=1e-12)
    assert gradient == pytest.approx([2, -1, 2 - square], rel=1e-12)


@pytest.mark.parametrize("depth", [1e6, 1e12])
def test_tails_of_a_far_truncation(depth):
    """So far out, the excess is exponential to within 1 / depth^2."""
    steps = np.array([0.0, 1e-3, 1.0, 30.0])
    above, below = (
        lj.Truncated(lj.Normal(-depth, 1), 0),
        lj.Truncated(lj.Normal(depth, 1), upper=0),
    )
    assert above.logsf(steps / depth) == pytest.approx(-steps, rel=1e-9)
    assert below.logcdf(-steps / depth) == pytest.approx(-steps, rel=1e-9)
    assert above.logcdf(1 / depth) == pytest.approx(np.log1p(-np.exp(-1)), rel=1e-9)

    for excess in (above.sample(1, 300), -below.sample(1, 300)):
        assert stats.kstest(excess * depth, stats.expon.cdf).pvalue > 0.01
    levels = np.array([1e-9, 0.3, 0.999])
    quantiles = _core.Formula("normal.quantile")(levels, 0, 2 / depth, -depth, 1)
    assert quantiles * depth == pytest.approx(-np.log1p(levels * np.expm1(-2)), rel=1e-9)

    @lj.model
    def model():
        base = lj.Truncated(lj.Normal(lj.sample("loc", lj.Flat()), 1), 0)
        lj.sample("y", lj.Censored(base, upper=2 / depth), obs=2 / depth)

    value, gradient = lj.LogDensityFunction(model()).value_and_grad([-depth])
    assert [value, gradient[0] * depth] == pytest.approx([-2, 2], rel=1e-9)


@pytest.mark.parametrize("count", [3, 20])
@pytest.mark.parametrize("depth", [1e4, 1e10])
def test_tails_and_draws_of_a_far_truncated_mixture(count, depth):
    """Of the components with any weight, the nearest has all the mass."""
    weights = np.r_[0, np.full(count - 1, 1 / (count - 1))]
    locs = -depth * np.arange(count)
    above = lj.Truncated(lj.Mixture(weights, lj.Normal(locs, 1)), 0)
    steps = np.array([0.0, 1e-3, 1.0, 30.0])
    assert above.logpdf(steps / depth) == pytest.approx(np.log(depth) - steps, rel=1e-6)
    assert above.logsf(steps / depth) == pytest.approx(-steps, rel=1e-6)
    assert stats.kstest(above.sample(1, 60) * depth, stats.expon.cdf).pvalue > 0.01


class Waiting(lj.Distribution):
    support = lj.Interval(0, None)

    def __init__(self, rate):
        self.rate = rate

    def logpdf(self, x):
        return np.log(self.rate) - self.rate * x

    def logcdf(self, x):
        return np.log(-np.expm1(-self.rate * x))

    def logsf(self, x):
        return -self.rate * x


def test_an_own_distribution_is_refused_where_truncation_would_take_its_digits():
    assert lj.Truncated(Waiting(0.3), 1e8).logpdf(1e8) == pytest.approx(np.log(0.3), abs=1e-7)
    too_far = lj.Truncated(Waiting(0.3), 1e14)
    assert too_far.logpdf([0.0, 2e14]) == pytest.approx([-np.inf, -3e13])
    for method in (too_far.logpdf, too_far.logsf):
        with pytest.raises(lj.ModelError, match=r"too far in a tail .* -3e\+13"):
            method(1e14 + 1)

    @lj.model
    def model():
        lj.sample("y", lj.Truncated(Waiting(lj.sample("rate", lj.Flat())), 1.0), obs=1.0)

    density = lj.LogDensityFunction(model())
    assert density([3e7]) == pytest.approx(np.log(3e7), abs=1e-7)
    assert density([3e14]) == -np.inf
