"""Shapes that one scale for each coordinate does not describe."""

import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from sampling_cases import assert_follows, assert_same, quiet

SKEWED = {
    "half": (lj.HalfNormal(3), stats.halfnorm(scale=3)),
    "gamma": (lj.Gamma(0.3, 1), stats.gamma(0.3)),
    "inverse": (lj.InverseGamma(0.5, 1), stats.invgamma(0.5)),
    "far": (lj.Gumbel(1e6, 1e-3), stats.gumbel_r(1e6, 1e-3)),
}


@lj.model
def skewed():
    for name, (prior, _) in SKEWED.items():
        lj.sample(name, prior)
    lj.sample("rest", lj.Normal(0, 1), shape=10)


SAMPLERS = {
    "whole": lj.NUTS(),
    "in turns": lj.Gibbs({("half", "gamma"): lj.NUTS(), "rest": lj.Slice()}),
}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_skewed_coordinates_keep_their_distributions(sampler):
    fit = quiet(skewed(), SAMPLERS[sampler], draws=5000)
    for name, (_, exact) in SKEWED.items():
        assert_follows(fit[name], exact, 0.015)
    density, point = lj.LogDensityFunction(skewed()), {name: fit[name][1, 7] for name in fit}
    assert fit.stats["log_density"][1, 7] == pytest.approx(density(density.unconstrain(point)))


def test_skewed_coordinates_take_fewer_steps_than_a_metric_alone_allows():
    def rate(metric):
        fit = quiet(skewed(), lj.NUTS(metric=metric))
        return min(row["ess_bulk"] for row in fit.summary().values()) / fit.stats["n_steps"].sum()

    assert rate("auto") > 2 * rate("dense")


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_chain_resumes_with_its_coordinates_bent(sampler, tmp_path):
    def interrupt(chain, iteration, draw):
        raise KeyboardInterrupt

    arguments = skewed(), SAMPLERS[sampler]
    quiet(*arguments, checkpoint=tmp_path / "run", callback=interrupt)
    assert_same(quiet(*arguments), quiet(*arguments, checkpoint=tmp_path / "run"))


def test_one_long_ridge_through_many_coordinates():
    @lj.model
    def model(y):
        intercept, effect = lj.sample("a", lj.Flat()), lj.sample("b", lj.Normal(0, 1), shape=60)
        lj.sample("y", lj.Normal(intercept + effect, 0.02), obs=y)

    y = np.random.default_rng(0).normal(2, 1, 60)
    fit = quiet(model(y))
    assert_follows(fit["a"], stats.norm(y.mean(), np.hypot(1, 0.02) / np.sqrt(60)), 0.03)
    assert fit.summary("a")["a"]["ess_bulk"] > 1000
