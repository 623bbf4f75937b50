"""Prior and posterior prediction, and pointwise likelihoods, against closed forms and SciPy."""

import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from logjoint.output.formats import convert
from logjoint.output.variable import Variable


@lj.model
def groups(count, group, y):
    mean = lj.sample("mean", lj.Normal(1, 2))
    level = lj.sample("level", lj.Normal(mean, 0.5), shape=count, dims="group")
    expected = lj.deterministic("expected", level[group])
    lj.sample("y", lj.Normal(expected, 0.25), obs=y)


def draws(*shape):
    return np.random.default_rng(len(shape)).normal(size=(2, 2000, *shape))


@pytest.fixture(scope="module")
def fit():
    variables = [
        Variable(lj.VarName("mean"), draws()),
        Variable(lj.VarName("level"), draws(2), ("group",)),
    ]
    return lj.VNChain(variables, coords={"group": ["a", "b"]}, start=11)


def assert_noise(residuals, sd):
    """Independent normal columns."""
    columns = residuals.reshape(-1, residuals.shape[-1]) / sd
    np.testing.assert_allclose(columns.mean(axis=0), 0, atol=0.06)
    np.testing.assert_allclose(np.cov(columns.T), np.eye(columns.shape[1]).squeeze(), atol=0.08)


def test_prior_predictive_has_the_prior_covariance():
    prior = lj.prior_predictive(groups(2, [0, 0, 1], np.zeros(3)), 20_000, rng=1)
    assert prior["y"].shape == (1, 20_000, 3)
    expected = 4 + 0.25 * np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]) + 0.0625 * np.eye(3)
    np.testing.assert_allclose(np.cov(prior["y"][0].T), expected, atol=0.12)
    assert_noise(prior["level"] - prior["mean"][..., None], 0.5)
    assert not prior.diagnose()


def test_a_prior_that_cannot_be_drawn_from_is_an_error():
    @lj.model
    def tilted():
        lj.factor("tilt", lj.sample("x", lj.Normal(0, 1)), prior=True)

    with pytest.raises(lj.ModelError, match="'tilt'"):
        lj.prior_predictive(tilted(), 5)
    with pytest.raises(lj.ModelError, match="'x'"):
        lj.prior_predictive(lj.model(lambda: lj.sample("x", lj.Flat()))(), 5)


def test_predict_for_other_rows(fit):
    model = groups(2, [1, 1, 0], np.zeros(3))
    predicted = lj.predict(model, fit, rng=1)
    assert list(map(str, predicted)) == ["expected", "y"]
    np.testing.assert_array_equal(predicted["expected"], fit["level"][..., [1, 1, 0]])
    assert_noise(predicted["y"] - predicted["expected"], 0.25)
    assert predicted.iterations == fit.iterations
    for other in (lj.Chains(fit), convert(fit, list)):
        np.testing.assert_array_equal(lj.predict(model, other, rng=1)["y"], predicted["y"])
    assert not np.array_equal(lj.predict(model, fit, rng=2)["y"], predicted["y"])


@pytest.mark.parametrize(
    ("model", "problem"),
    [
        (groups(3, [2], [0.0]), r"shape \(3,\) here, but \(2,\) in the fit.*new=\['level'\]"),
        (groups(2, [0], [0.0]).with_coords(group=["b", "a"]), "'b' stands where the fit has 'a'"),
        (groups(2, [0], None), r"site 'y'.*no draws.*new=\['y'\]"),
    ],
)
def test_a_changed_latent_is_an_error(fit, model, problem):
    with pytest.raises(lj.ModelError, match=problem):
        lj.predict(model, fit)


def test_new_latents_come_from_their_prior(fit):
    model = groups(3, [0, 2], None).with_coords(group=list("abc"))
    anew = lj.predict(model, fit, new=["level", "y"], rng=1)
    assert_noise(anew["level"] - fit["mean"][..., None], 0.5)
    one_more = lj.predict(model, fit, new=["level[2:]", "y"], rng=1)
    np.testing.assert_array_equal(one_more["level[:2]"], fit["level"])
    assert_noise(one_more["level[2:]"] - fit["mean"][..., None], 0.5)
    with pytest.raises(lj.ModelError, match=r"no draws of 'level\[2\]'"):
        lj.predict(model, fit, new=["level[0]", "y"])
    with pytest.raises(lj.ModelError, match="did you mean 'level'"):
        lj.predict(model, fit, new="levels")


@pytest.mark.parametrize("scanned", [False, True])
def test_later_sites_see_the_redrawn_values(scanned):
    @lj.model
    def series(y):
        rho = lj.sample("rho", lj.Normal(0, 1))

        def step(last, value, name="y"):
            return lj.sample(name, lj.Normal(rho * np.sin(last), 1), obs=value), None

        if scanned:
            return lj.scan(step, 1.0, y, name="t")
        last = 1.0
        for t, value in enumerate(y):
            last, _ = step(last, value, ("t", t, "y"))

    fit = lj.VNChain({"rho": draws()})
    y = lj.predict(series(np.full(4, 9.0)), fit, rng=1)["t", "y"]
    assert_noise(y[..., 1:] - fit["rho"][..., None] * np.sin(y[..., :-1]), 1)


def test_a_bugs_model_reads_its_redrawn_observations():
    text = "model { y[1] ~ dnorm(0, 1); for (t in 2:3) { y[t] ~ dnorm(y[t - 1], 1) } }"
    y = lj.prior_predictive(lj.bugs.compile(text, {"y": [5, 9, 2]}), 4000, rng=1)["y"]
    assert_noise(np.diff(y, prepend=0), 1)


def test_a_scan_is_forecast_from_its_fitted_steps():
    @lj.model
    def walk(length):
        def step(level, _):
            return lj.sample("level", lj.Normal(level, 0.1)), None

        lj.scan(step, 0.0, length=length, name="t")

    fit = lj.VNChain({"t.level": draws(3)})
    levels = lj.predict(walk(5), fit, new="t[3:]", rng=1)["t.level"]
    np.testing.assert_array_equal(levels[..., :3], fit["t.level"])
    assert_noise(np.diff(levels[..., 2:]), 0.1)


def test_pointwise_terms_keep_the_data_order(fit):
    group, y = np.array([1, 0, 1, 1, 0]), np.array([0.3, -1, 0.3, 2, 0.5])
    terms = lj.pointwise_log_likelihood(groups(2, group, y), fit)
    expected = stats.norm.logpdf(y, fit["level"][..., group], 0.25)
    np.testing.assert_allclose(terms["y"], expected, rtol=1e-11, atol=1e-11)


def test_pointwise_terms_of_vectors_factors_and_missing_data():
    rows = np.array([[0.1, 0.2], [1.0, -1.0], [0.5, 0.5]])

    @lj.model
    def several(y):
        mu = lj.sample("mu", lj.Normal(0, 1))
        pair = lj.MultivariateNormal(mu * np.ones(2), cov=np.eye(2))
        lj.sample("rows", pair, obs=rows, dims=("row", "side"))
        for i in range(3):
            lj.sample(f"each[{i}, 0:2]", pair, obs=rows[i])
        lj.sample("y", lj.Normal(mu, 1), obs=y)
        lj.factor("extra", -(mu**2))
        lj.factor("tilt", mu, prior=True)

    mu = draws()[:, :5]
    terms = lj.pointwise_log_likelihood(
        several(np.ma.masked_invalid([np.nan, 2.0, np.nan])), lj.VNChain({"mu": mu})
    )
    assert list(map(str, terms)) == ["rows", "each", "y", "extra"]
    by_row = stats.norm.logpdf(rows, mu[..., None, None]).sum(axis=-1)
    np.testing.assert_allclose(terms["rows"], by_row)
    np.testing.assert_allclose(terms["each"], by_row)
    np.testing.assert_allclose(terms["y"], stats.norm.logpdf([np.nan, 2, np.nan], mu[..., None]))
    np.testing.assert_allclose(terms["extra"], -(mu**2))


def test_draws_in_a_python_loop_are_independent_and_keep_their_own_parameters():
    @lj.model
    def looped():
        level, count = 0.0, 4
        for i in range(12):
            level = lj.sample(("level", i), lj.Normal(0.8 * level, 1))
            rate = lj.sample(("rate", i), lj.Gamma(i + 1.0, 1.0))
            lj.sample(("events", i), lj.Poisson(rate=rate))
            lj.sample(("above", i), lj.Truncated(lj.Exponential(1.0), lower=i))
            count = lj.sample(("left", i), lj.Binomial(count, probs=0.9))

    fit = lj.prior_predictive(looped(), 8000, rng=1)
    draws = {name: fit[name][0] for name in ("level", "rate")}
    steps = np.arange(12)
    shocks = draws["level"][:, 1:] - 0.8 * draws["level"][:, :-1]
    counted = (fit["events"][0] - draws["rate"]) / np.sqrt(steps + 1)
    rates = (draws["rate"] - steps - 1) / np.sqrt(steps + 1)
    standard = np.hstack([shocks, counted, rates, fit["above"][0] - steps - 1])
    assert standard.mean(axis=0) == pytest.approx(0, abs=0.05)
    assert np.cov(standard.T) == pytest.approx(np.eye(47), abs=0.12)
    assert (np.diff(fit["left"][0]) <= 0).all()
    assert fit["left"][0].mean(axis=0) == pytest.approx(4 * 0.9 ** (steps + 1), abs=0.05)


def test_a_wholly_missing_vector_beside_a_partly_missing_one_has_no_likelihood():
    @lj.model
    def vectors(y):
        mean = lj.sample("mean", lj.Normal(0, 1), shape=2)
        lj.sample("y", lj.MultivariateNormal(mean, cov=np.eye(2)), obs=y)

    y = np.array([[1, 2], [np.nan, np.nan], [np.nan, 0.5]])
    filled = np.nan_to_num(y)[None, None]
    fit = lj.VNChain({"mean": np.zeros((1, 1, 2)), "y": filled})
    terms = lj.pointwise_log_likelihood(vectors(np.ma.masked_invalid(y)), fit)["y"][0, 0]
    expected = np.array([-2.5, np.nan, -0.125]) - np.log(2 * np.pi)
    assert np.ma.filled(terms, np.nan) == pytest.approx(expected, nan_ok=True)


@pytest.mark.filterwarnings("ignore::logjoint.SamplingWarning")
def test_a_deterministic_of_generated_quantities_follows_the_new_data():
    @lj.model
    def forecast(ahead, y):
        slope = lj.sample("slope", lj.Normal(0, 1))
        sign = lj.sample("sign", lj.Bernoulli(probs=0.5))
        lj.sample("y", lj.Normal(slope + 20 * sign, 0.1), obs=y)
        level = lj.sample("level", lj.Normal(slope * ahead, 0.1))
        lj.deterministic("double", 2 * lj.sample("count", lj.Poisson(rate=np.abs(level))) * sign)

    fitted = lj.mcmc(forecast(1, 21.0), draws=500, warmup=200, chains=1, rng=1)
    for model, new in ((forecast(100, 21.0), []), (forecast(100, None), ["y"])):
        predicted = lj.predict(model, fitted, new=new, rng=1)
        assert predicted["double"].mean() == pytest.approx(200 * fitted["slope"].mean(), rel=0.02)
        assert np.array_equal(predicted["double"], 2 * predicted["count"])


def test_truth_values_stay_truth_values_when_they_are_redrawn():
    @lj.model
    def coins(heads):
        heads = lj.sample("heads", lj.Bernoulli(probs=0.5), obs=heads)
        lj.deterministic("tails", (~heads).sum())

    drawn = lj.prior_predictive(coins([True, False, False]), 20, rng=1)
    assert np.array_equal(drawn["tails"], 3 - drawn["heads"].sum(axis=-1))
