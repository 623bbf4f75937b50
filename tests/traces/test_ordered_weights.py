"""`Ordered` is not renormalised, so a draw from it carries the chance of being in order."""

import numpy as np
import pytest
from scipy import stats

import logjoint as lj

IN_ORDER = stats.norm.logcdf(-1 / np.sqrt(2))


@pytest.mark.parametrize("particles", [None, 3])
@pytest.mark.parametrize(
    ("base", "shape", "expected", "tolerance"),
    [
        (lj.Normal(0, 1), (2, 3), -2 * np.log(6), 1e-12),
        (lj.Normal([1, 0], 1), 2, IN_ORDER, 1e-5),
        (lj.Normal([[1, 0], [0, 0]], 1), (2, 2), IN_ORDER - np.log(2), 1e-5),
        (lj.Exponential([1, 2, 3]), 3, np.log(1 / 6 * 2 / 5), 1e-5),
        (lj.MultivariateNormal([1, 0], cov=np.eye(2)), 2, IN_ORDER, 1e-2),
    ],
)
def test_the_weight_of_a_draw_is_the_integral(base, shape, expected, tolerance, particles):
    model = lj.model(lambda: lj.sample("x", lj.Ordered(base), shape=shape))()
    trace, weight = model.importance(1, {}, particles=particles)
    assert weight == pytest.approx(expected, abs=tolerance)
    assert trace.regenerate(2, lj.select("x"))[1] == pytest.approx(0, abs=1e-12)


def pair():
    return lj.sample("pair", lj.Ordered(lj.Uniform(0, 1)), shape=2)


@pytest.mark.parametrize("particles", [None, 8])
def test_a_site_that_comes_and_goes(particles):
    model = lj.model(lambda: pair()[0] if lj.sample("on", lj.Bernoulli(probs=0.5)) else 0.0)()
    old, weight = model.importance(1, {"on": 0}, particles=particles)
    assert weight == pytest.approx(np.log(0.5))
    assert old.update(2, {"on": 1})[1] == pytest.approx(-np.log(2))
    on = model.importance(1, {"on": 1}, particles=particles)[0]
    new, weight = on.regenerate(3, lj.select("on"))
    assert weight == pytest.approx(np.where(new["on"], 0, np.log(2)))


def test_evidence_is_the_integral_of_the_joint_density():
    @lj.model
    def steps(y):
        pair()
        lj.vmap(lambda v: lj.sample("y", lj.Normal(pair()[0] * 0, 1), obs=v), y, name="t")

    expected = stats.norm.logpdf([0.1, 0.2]).sum() - 3 * np.log(2)
    assert lj.smc(steps([0.1, 0.2]), along="t", rng=1).log_evidence == pytest.approx(expected)
    for particles in (None, 4):
        assert steps([0.1, 0.2]).importance(1, {}, particles)[1] == pytest.approx(expected)
