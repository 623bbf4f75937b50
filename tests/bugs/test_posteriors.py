"""Whole fits, with no initial values, against long JAGS runs and closed forms."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import ndtr

import logjoint as lj

POSTERIORS = json.loads(Path(__file__).with_name("jags_values.json").read_text())["posteriors"]
pytestmark = pytest.mark.filterwarnings("ignore::logjoint.SamplingWarning")


@pytest.mark.parametrize("name", POSTERIORS)
def test_posterior_matches_jags(name):
    case = POSTERIORS[name]
    # With no time before the change, a rate follows its prior: a rare mode that decides its sd.
    draws = 20_000 if name == "change_point" else 2000
    fit = lj.mcmc(lj.bugs.compile(case["text"], case["data"]), draws=draws, rng=1, progress=False)
    for node, (mean, sd) in case["moments"].items():
        assert fit[node].mean() == pytest.approx(mean, abs=0.13 * sd + 2e-3), node
        assert fit[node].std() == pytest.approx(sd, rel=0.2), node


def test_censored_nodes_are_drawn_beyond_their_bounds():
    text = "r ~ dgamma(2, 1); for (i in 1:4) { t[i] ~ dexp(r) C(c[i], ) }"
    model = lj.bugs.compile(text, {"t": [1, None, 2, None], "c": [None, 3, 0, 1]})
    assert "dimension 1" in str(model)
    fit = lj.mcmc(model, draws=2000, rng=1, progress=False)
    assert fit["r"].mean() == pytest.approx(4 / 8, rel=0.03)
    assert np.all(fit["t"][..., [0, 2]] == [1, 2])
    assert fit["t[2]"].min() >= 3
    assert np.mean((fit["t[2]"] - 3) * fit["r"]) == pytest.approx(1, rel=0.05)


def test_ordered_nodes_are_order_statistics():
    text = """a[1] ~ dunif(0, 1) I(, a[2]); a[2] ~ dunif(0, 1) I(a[1], a[3])
      a[3] ~ dunif(0, 1) I(a[2], )"""
    fit = lj.mcmc(lj.bugs.compile(text), draws=2000, rng=1, progress=False)
    assert fit["a"].mean(axis=(0, 1)) == pytest.approx([0.25, 0.5, 0.75], abs=0.015)


def test_the_rest_of_the_library_works_on_a_bugs_model(tmp_path):
    text = """m ~ dnorm(0, 1)
      for (i in 1:2) { for (j in 1:i) { e[i, j] <- m + i; y[i, j] ~ dnorm(e[i, j], 1) } }"""
    model = lj.bugs.compile(text, {"y": [[1, None], [2, 4]]})
    fit = lj.mcmc(model, init={"m": 0.5}, rng=1, progress=False)
    assert fit["m"].mean() == pytest.approx(0.5, abs=0.05)
    assert np.isnan(fit["e"][..., 0, 1]).all()
    assert lj.Chains(fit).names == ["m", "e[1, 1]", "e[2, 1]", "e[2, 2]"]
    assert lj.predict(model, fit, rng=1)["y[2, 2]"].mean() == pytest.approx(2.5, abs=0.1)
    assert lj.prior_predictive(model, 4000, rng=1)["y[1, 1]"].var() == pytest.approx(2, rel=0.1)
    pointwise = lj.pointwise_log_likelihood(model, fit)["y[2, 2]"]
    assert pointwise == pytest.approx(lj.Normal(fit["m"] + 2, 1).logpdf(4))
    fit.save(tmp_path / "fit.npz")
    assert np.array_equal(lj.load(tmp_path / "fit.npz")["e[2, 1]"], fit["m"] + 2)
    trace = model.simulate(1)
    updated, weight, _ = trace.update(2, {"m": 0.0})
    assert weight == pytest.approx(lj.log_joint(model, {"m": 0.0}) - trace.score)
    assert updated["m"] == 0


def test_redrawn_observations_reach_their_children():
    text = """y[1] ~ dnorm(0, 1); for (t in 2:3) { y[t] ~ dnorm(y[t - 1], 1) }
      k ~ dcat(p); w ~ dnorm(level[k], 100); u ~ dexp(1) C(5, )"""
    data = {"y": [10, 50, 20], "k": 1, "p": [1, 3], "level": [0, 100], "w": 0}
    draws = lj.prior_predictive(lj.bugs.compile(text, data), 4000, rng=1)
    assert np.mean(draws["y"] ** 2, axis=(0, 1)) == pytest.approx([1, 2, 3], rel=0.1)
    assert draws["k"].mean() == pytest.approx(1.75, abs=0.03)
    assert np.abs(draws["w"] - 100 * (draws["k"] - 1)).max() < 1
    assert draws["u"].mean() == pytest.approx(1, rel=0.1)


def test_ordinal_probit_with_a_missing_response():
    text = """m ~ dnorm(0, 1); c[1] <- 0; d ~ dexp(1); c[2] <- d
    for (i in 1:4) { t[i] ~ dnorm(m, 1); k[i] ~ dinterval(t[i], c) }"""
    model = lj.bugs.compile(text, {"k": [0, 1, 2, np.nan]})
    fit = lj.mcmc(model, draws=2000, rng=0, progress=False)
    m, d = np.meshgrid(np.linspace(-5, 5, 400), np.linspace(0, 10, 400))
    weights = np.exp(-(m**2) / 2 - d) * ndtr(-m) * (ndtr(d - m) - ndtr(-m)) * ndtr(m - d)
    for name, grid in (("m", m), ("d", d)):
        assert fit[name].mean() == pytest.approx(np.average(grid, weights=weights), abs=0.05)
