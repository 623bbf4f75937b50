"""Starting points, initial values, improper posteriors and mistaken arguments."""

import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from sampling_cases import Walk, assert_follows, everything, normal_mean, quiet

STILL = {"sampler": lj.RandomWalkMH(scale=1e-12), "warmup": 0, "draws": 1}


def test_no_chain_sticks_where_a_recurrence_explodes():
    noise = np.random.default_rng(0).normal(size=201) * 0.2
    y = noise[1:] + 0.3 * noise[:-1]

    @lj.model
    def moving_average():
        mean, weight = lj.sample("mean", lj.Normal(0, 10)), lj.sample("weight", lj.Normal(0, 2))
        _, errors = lj.scan(lambda e, value: (value - mean - weight * e,) * 2, 0.0, y)
        lj.factor("fit", lj.Normal(0, lj.sample("sd", lj.HalfCauchy(2.5))).logpdf(errors).sum())

    fit = quiet(moving_average(), chains=60, warmup=200, draws=100)
    assert np.ptp(fit["weight"].mean(axis=1)) < 0.1


def test_a_support_far_from_the_origin_is_found():
    @lj.model
    def far():
        centre = lj.sample("centre", lj.Normal(5000, 10))
        lj.sample("y", lj.Uniform(centre - 20, centre + 20), obs=5010.0)

    fit = quiet(far(), lj.Slice(), draws=2000)
    assert_follows(fit["centre"], stats.truncnorm(-1, 3, 5000, 10))


@pytest.mark.parametrize(("loc", "scale"), [(1e9, 1e6), (1e-7, 1e-9), (3e4, 1e-2)])
def test_extreme_scales(loc, scale):
    @lj.model
    def extreme():
        lj.sample("x", lj.Normal([loc, 0], [scale, 1]))

    assert_follows(quiet(extreme(), draws=2500)["x[0]"], stats.norm(loc, scale))


def test_the_site_that_prevents_a_start_is_named():
    @lj.model
    def impossible():
        limit = lj.sample("limit", lj.Uniform(0, 1))
        lj.sample("fine", lj.Normal(limit, 1), obs=0.0)
        lj.sample("height", lj.Uniform(0, limit), obs=2.0)

    with pytest.raises(lj.ModelError, match=r"'height'.*not finite.*test_starts\.py"):
        quiet(impossible())


def test_a_logit_given_as_a_probability_is_named():
    @lj.model
    def slip():
        slope = lj.sample("slope", lj.Normal(0, 1))
        lj.sample("y", lj.Bernoulli(probs=slope * np.array([-1, 1])), obs=[0, 1])

    with pytest.raises(lj.ModelError, match=r"'y'.*probs"):
        quiet(slip())


def test_a_model_without_parameters_is_refused():
    with pytest.raises(lj.ModelError, match="nothing to sample"):
        quiet(normal_mean().fix(mu=0.0, new=0.0))


@lj.model
def shapes():
    a = lj.sample("a", lj.Uniform(0, 1))
    lj.sample("b", lj.Uniform(0, 1 - a))
    lj.sample("x", lj.Normal(0, 1), shape=3)
    lj.sample("p", lj.Dirichlet(np.ones(3)))


def test_init_may_be_partial():
    fit = quiet(shapes(), init={"b": 0.25, "x[1]": 7.0, "p": [0.1, 0.2, 0.7]}, **STILL)
    assert fit["b"] == pytest.approx(0.25) and fit["x[1]"] == pytest.approx(7)
    assert fit["p[2]"] == pytest.approx(0.7)
    assert np.ptp(fit["a"]) > 0 and np.ptp(fit["x[0]"]) > 0


def test_init_for_each_chain_and_from_an_earlier_draw():
    fit = quiet(shapes(), chains=2, init=[{"a": 0.1}, {"a": 0.9}], **STILL)
    assert fit["a"].ravel() == pytest.approx([0.1, 0.9])
    draw = quiet(normal_mean(), draws=1, chain_type=list)[0][0]
    assert quiet(normal_mean(), init=draw.params, **STILL)["mu"] == pytest.approx(draw.params["mu"])


@pytest.mark.parametrize(
    ("model", "init", "message"),
    [
        (shapes(), {"xx": 1.0}, "no 'xx'.*x"),
        (shapes(), {"a": 1.5}, "'a'.*from 0 to 1, got 1.5"),
        (shapes(), {"a": 0.0}, "'a'.*edge"),
        (shapes(), {"x": np.zeros(4)}, r"'x'.*shape \(3,\)"),
        (shapes(), {"p": [0.5, 0.6, 0.1]}, "'p'.*sum to 1"),
        (shapes(), {"a": 0.9, "b": 0.5}, "'b'"),
        (everything(), {"count": np.full(5, 1.5)}, "'count'.*whole"),
        (everything(), {"count": np.ones(5)}, "'y'"),
    ],
)
def test_a_bad_init_is_named(model, init, message):
    with pytest.raises(lj.ModelError, match=message):
        quiet(model, init=init)


def test_a_users_sampler_gets_its_start_only_if_it_can_take_one():
    class Placed(Walk):
        def initial_state(self, rng, density, x):
            return x

    assert quiet(normal_mean(), Placed(), init={"mu": 99.0}, warmup=0, draws=1)["mu"].min() > 90
    with pytest.raises(TypeError, match="initial_state"):
        quiet(normal_mean(), Walk(), init={"mu": 0.0})


def unused():
    lj.sample("loose", lj.Flat())


def confounded():
    total = lj.sample("loose", lj.Flat(), shape=2).sum()
    lj.sample("y", lj.Normal(total, 1), obs=[0.3, 0.5])


def separated():
    slope = lj.sample("loose", lj.Flat())
    lj.sample("y", lj.Bernoulli(logits=slope * np.array([-1, -2, 1, 3])), obs=[0, 0, 1, 1])


def one_observation():
    lj.sample("y", lj.Normal(0, lj.sample("loose", lj.Flat(lower=0))), obs=1.0)


def collapsing():
    scale = lj.sample("loose", lj.Flat(lower=0))
    lj.sample("y", lj.Normal(0, scale), obs=[0.0, 0.0, 0.0])


@pytest.mark.parametrize("part", [unused, confounded, separated, one_observation, collapsing])
def test_an_improper_posterior_is_named(part):
    @lj.model
    def improper():
        lj.sample("z", lj.Normal(lj.sample("fine", lj.Flat()), 1), obs=0.0)
        part()

    with pytest.raises(lj.ModelError, match=r"'loose'.*improper"):
        quiet(improper())


def test_a_flat_prior_on_a_huge_quantity_is_not_called_improper():
    @lj.model
    def economy():
        mean, sd = lj.sample("mean", lj.Flat()), lj.sample("sd", lj.Flat(lower=0))
        lj.sample("y", lj.Normal(mean, sd), obs=np.array([1, 3, 2, 5, 4, 3]) * 1e13)

    assert np.median(quiet(economy())["mean"]) == pytest.approx(3e13, rel=0.05)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"seed": 1}, TypeError, "calls that rng="),
        ({"draws": 0}, ValueError, "draws: expected at least 1"),
        ({"draws": 1e3}, TypeError, "draws: expected a whole number"),
        ({"warmup": -1}, ValueError, "warmup"),
        ({"threads": 0}, ValueError, "threads"),
        ({"sampler": lj.NUTS}, TypeError, r"NUTS\(\)"),
        ({"sampler": 500}, TypeError, "sampler: expected"),
        ({"init": [{}]}, ValueError, "each of 4 chains"),
        ({"init": np.zeros(1)}, TypeError, "init: expected a dict"),
        ({"executor": "dask"}, TypeError, "executor"),
        ({"callback": 3}, TypeError, "callback"),
        ({"draws": 10**13}, MemoryError, "keep.*thin"),
    ],
)
def test_a_mistaken_argument_is_named(options, kind, message):
    with pytest.raises(kind, match=message):
        quiet(normal_mean(), **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda: lj.NUTS(80),
        lambda: lj.NUTS(max_depth=0),
        lambda: lj.NUTS(metric="diag"),
        lambda: lj.Slice(width=0),
        lambda: lj.RandomWalkMH(scale=np.nan),
        lambda: lj.Gibbs({"x": lj.NUTS}),
    ],
)
def test_a_mistaken_setting_is_refused(make):
    with pytest.raises((TypeError, ValueError), match="expected"):
        make()


def test_a_black_box_needs_a_gradient_only_for_nuts():
    @lj.model
    def boxed():
        x = lj.sample("x", lj.Normal(0, 1))
        lj.factor("box", lj.external(lambda value: -0.5 * value**2, x))

    with pytest.raises(lj.ModelError, match="vjp"):
        quiet(boxed())
    assert quiet(boxed(), lj.Slice(), warmup=50)["x"].var() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("family", [lj.LogNormal, lj.Gamma, lj.Weibull])
def test_an_observation_that_no_start_explains_is_named(family):
    @lj.model
    def model(y):
        lj.sample("y", family(lj.sample("a", lj.HalfNormal(1)), 1), obs=y)

    with pytest.raises(lj.ModelError, match=r"the observation at y\[1\] is 0\)"):
        lj.mcmc(model([2.0, 0.0]), rng=1)
