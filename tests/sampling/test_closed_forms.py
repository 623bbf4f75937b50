"""Every sampler against posteriors that are known exactly."""

import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from sampling_cases import Walk, assert_follows, normal_mean, quiet

SAMPLERS = {
    "nuts": (lj.NUTS(), 4000),
    "diagonal": (lj.NUTS(metric="diagonal"), 4000),
    "low_rank": (lj.NUTS(metric="low_rank"), 4000),
    "dense": (lj.NUTS(metric="dense"), 4000),
    "walk": (lj.RandomWalkMH(), 60_000),
    "independent": (lj.IndependentMH(), 30_000),
    "slice": (lj.Slice(), 8000),
}
each_sampler = pytest.mark.parametrize(("sampler", "draws"), SAMPLERS.values(), ids=SAMPLERS)


@lj.model
def constrained():
    rate = lj.sample("rate", lj.Gamma(2, 1))
    lj.sample("counts", lj.Poisson(rate=rate), obs=[0, 1, 0])
    chance = lj.sample("chance", lj.Beta(1, 1))
    lj.sample("successes", lj.Binomial(6, probs=chance), obs=1)
    shares = lj.sample("shares", lj.Dirichlet(np.ones(3)))
    lj.sample("votes", lj.Multinomial(7, probs=shares), obs=[4, 3, 0])


@each_sampler
def test_positive_interval_and_simplex(sampler, draws):
    fit = quiet(constrained(), sampler, draws=draws)
    assert_follows(fit["rate"], stats.gamma(3, scale=1 / 4))
    assert_follows(fit["chance"], stats.beta(2, 6))
    assert_follows(fit["shares[2]"], stats.beta(1, 9))


@lj.model
def triangle():
    a = lj.sample("a", lj.Flat(0, 1))
    lj.sample("b", lj.Flat(0, 1 - a))
    lj.sample("pair", lj.Ordered(lj.Uniform(0, 1)), shape=2)


@each_sampler
def test_bounds_that_depend_on_parameters(sampler, draws):
    fit = quiet(triangle(), sampler, draws=draws)
    assert_follows(fit["a"], stats.beta(1, 2))
    assert_follows(fit["b"], stats.beta(1, 2))
    assert_follows(fit["pair[1]"], stats.beta(2, 1))


@pytest.mark.parametrize("name", ["nuts", "walk", "independent"])
def test_correlations_and_unequal_scales_are_learnt(name):
    scales = np.array([0.1, 1, 30])
    cov = (0.95 + 0.05 * np.eye(3)) * np.outer(scales, scales)
    model = lj.model(lambda: lj.sample("x", lj.MultivariateNormal(scales, cov=cov)))()
    fit = quiet(model, SAMPLERS[name][0], draws=SAMPLERS[name][1], warmup=3000)
    standard = fit["x"] / scales - 1
    assert_follows(standard[..., 2], stats.norm())
    assert_follows(standard[..., 0] - standard[..., 1], stats.norm(0, np.sqrt(0.1)))


def test_independent_proposals_reach_both_modes():
    mixture = lj.Mixture([0.3, 0.7], lj.Normal([-10.0, 10.0], 1))
    fit = quiet(lj.model(lambda: lj.sample("x", mixture))(), lj.IndependentMH(), draws=20_000)
    assert (fit["x"] > 0).mean(axis=1) == pytest.approx(0.7, abs=0.08)


def test_a_fixed_scale_gives_the_known_acceptance_rate():
    fit = quiet(normal_mean(), lj.RandomWalkMH(scale=2.0), draws=10_000)
    assert fit.stats["is_accept"].mean() == pytest.approx(2 / np.pi * np.arctan(0.5), abs=0.01)


def test_a_users_sampler():
    assert_follows(quiet(normal_mean(), Walk(), draws=4000)["mu"], stats.norm(0.875, 0.5), 0.03)


@pytest.mark.parametrize("sampler", [None, lj.RandomWalkMH(), lj.Slice(), Walk()], ids=type)
def test_lp_has_no_jacobian_and_log_density_has(sampler):
    fit = quiet(lj.model(lambda: lj.sample("x", lj.Gamma(3, 2)))(), sampler, draws=20, warmup=20)
    expected = stats.gamma(3, scale=0.5).logpdf(fit["x"])
    np.testing.assert_allclose(fit.stats["lp"], expected, atol=1e-12)
    if not isinstance(sampler, Walk):
        with_jacobian = expected + np.log(fit["x"])
        np.testing.assert_allclose(fit.stats["log_density"], with_jacobian, atol=1e-12)


@pytest.mark.parametrize("target", [0.65, 0.8, 0.97])
def test_the_acceptance_rate_reaches_its_target(target):
    model = lj.model(lambda: lj.sample("x", lj.Normal(0, np.arange(1.0, 31))))()
    fit = quiet(model, lj.NUTS(target))
    assert fit.stats["acceptance_rate"].mean() == pytest.approx(target, abs=0.03)


def test_the_default_metric_removes_a_ridge_in_many_dimensions():
    @lj.model
    def ridge():
        x = lj.sample("x", lj.Normal(0, 1), shape=300)
        lj.sample("total", lj.Normal(x.sum(), 0.2), obs=0.0)

    plain, default = (quiet(ridge(), lj.NUTS(metric=m), chains=1) for m in ("diagonal", "auto"))
    assert default.stats["n_steps"].mean() < plain.stats["n_steps"].mean() / 4
    assert default["x"].std() == pytest.approx(1, abs=0.02)
    assert default["x"].sum(axis=-1).std() == pytest.approx(0.2, rel=0.12)


def test_divergences_and_deep_trees_are_flagged():
    @lj.model
    def walled():
        x = lj.sample("x", lj.Normal(0, 1))
        lj.factor("wall", np.where(x < 0.5, 0.0, -np.inf))

    fit = quiet(walled(), lj.NUTS(max_depth=2), draws=8000)
    assert fit.stats["numerical_error"].any() and fit.stats["tree_depth"].max() == 2
    assert_follows(fit["x"], stats.truncnorm(-np.inf, 0.5), 0.03)


@pytest.mark.parametrize("metric", ["diagonal", "dense"])
def test_steps_are_cut_in_a_neck_that_no_coordinates_remove(metric):
    @lj.model
    def funnel():
        scale = np.exp(lj.sample("log_scale", lj.Normal(0, 1.5)))
        lj.factor("neck", lj.Normal(0, scale).logpdf(lj.sample("x", lj.Flat(), shape=2)))

    fit = quiet(funnel(), lj.NUTS(metric=metric), draws=20_000)
    assert_follows(fit["log_scale"], stats.norm(0, 1.5), 0.025)
    assert fit.stats["numerical_error"].sum() == 0


def test_steps_that_are_mostly_cut_keep_the_posterior():
    """Without warm-up, the step stays as long as the flat middle allows."""
    model = lj.model(lambda: lj.factor("well", -(lj.sample("x", lj.Flat()) ** 8)))()
    fit = quiet(model, init={"x": 0.0}, warmup=0, draws=20_000)
    assert (fit.stats["n_steps"] > 2 ** (fit.stats["tree_depth"] + 1)).mean() > 0.1
    assert_follows(fit["x"], stats.gennorm(8), 0.008)


def test_a_jump_in_the_density_is_crossed_though_no_step_is_short_enough():
    @lj.model
    def ledge():
        x = lj.sample("x", lj.Normal(0, 1))
        lj.factor("ledge", 0.5 * x + np.where(x < 0.5, -6.5, 0.0))

    fit = quiet(ledge(), lj.NUTS(0.3, max_depth=3), warmup=0, draws=40_000)
    assert (fit["x"] < 0.5).mean() == pytest.approx(np.exp(-6.5), rel=0.4)


def test_a_model_with_nothing_to_move():
    @lj.model
    def coin():
        heads = lj.sample("heads", lj.Bernoulli(probs=0.5))
        lj.sample("seen", lj.Bernoulli(probs=0.2 + 0.6 * heads), obs=1)

    first, second = (quiet(coin(), rng=seed) for seed in (1, 2))
    assert first["heads"].mean() == pytest.approx(0.8, abs=0.02)
    assert not np.array_equal(first["heads"], second["heads"])
