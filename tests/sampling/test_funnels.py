"""Centred hierarchies, which the default sampler must get right as they are written."""

import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from sampling_cases import assert_follows, assert_same, quiet

FAMILIES = {
    "normal": lambda scale: lj.Normal(1, scale),
    "student": lambda scale: lj.StudentT(5, 1, scale),
    "laplace": lambda scale: lj.Laplace(1, scale),
    "logistic": lambda scale: lj.Logistic(1, scale),
    "lognormal": lambda scale: lj.LogNormal(0, scale / 100),
    "cov": lambda scale: lj.MultivariateNormal(1, cov=scale**2 * (np.eye(8) + 0.5)),
    "precision": lambda scale: lj.MultivariateNormal(1, precision=(np.eye(8) + 0.5) / scale**2),
    "factor": lambda scale: lj.MultivariateStudentT(9, 1, scale_tril=scale * np.tri(8)),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_scale_of_a_pure_funnel_keeps_its_prior(family):
    @lj.model
    def funnel():
        scale = np.exp(lj.sample("log_scale", lj.Normal(0, 1.5)))
        lj.sample("x", FAMILIES[family](scale), shape=8)

    fit = quiet(funnel(), draws=3000)
    assert_follows(fit["log_scale"], stats.norm(0, 1.5))
    assert fit.stats["numerical_error"].mean() < 0.001
    point = {name: fit[name][1, 7] for name in fit}
    density = lj.LogDensityFunction(funnel())
    assert fit.stats["lp"][1, 7] == pytest.approx(lj.log_joint(funnel(), point))
    assert fit.stats["log_density"][1, 7] == pytest.approx(density(density.unconstrain(point)))


@lj.model
def groups(y, error, spelling="array"):
    mean = lj.sample("mean", lj.Flat())
    prior = lj.Normal(mean, np.exp(lj.sample("log_scale", lj.Uniform(-6, 4))))
    if spelling == "array":
        theta = lj.sample("theta", prior, shape=len(y))
    elif spelling == "loop":
        theta = np.stack([lj.sample(("theta", j), prior) for j in range(len(y))])
    else:
        theta = lj.vmap(lambda _: lj.sample("theta", prior), y, name="unit")
    lj.sample("y", lj.Normal(theta, error), obs=y)


def exact_log_scale(y, error):
    """On a grid, with the mean and the group effects integrated out."""
    grid = np.linspace(-6, 4, 20_001)
    variance = np.exp(2 * grid) + error**2
    log_weights = -0.5 * ((len(y) - 1) * np.log(variance) + len(y) * y.var() / variance)
    return stats.rv_histogram((np.exp(log_weights - log_weights.max())[1:], grid), density=False)


Y = np.array([2.8, 0.8, -0.3, 0.7, -0.1, 0.1, 1.8, 1.2, -1.5, 3.0])


@pytest.mark.parametrize(
    ("error", "spelling"),
    [(2.0, "array"), (0.8, "array"), (0.8, "loop"), (0.8, "vmap"), (1e-3, "array")],
)
def test_weak_middling_and_strong_data(error, spelling):
    fit = quiet(groups(Y, error, spelling), draws=5000)
    assert_follows(fit["log_scale"], exact_log_scale(Y, error), 0.03)
    assert fit.stats["numerical_error"].mean() < 0.002


def test_strong_data_costs_no_more_steps_than_the_users_own_form():
    y = np.random.default_rng(0).normal(size=50)
    default, plain = (quiet(groups(y, 1e-3), lj.NUTS(reparametrise=flag)) for flag in (True, False))
    assert default.stats["n_steps"].mean() < 1.25 * plain.stats["n_steps"].mean()


def test_many_well_measured_groups_go_back_to_the_users_form(tmp_path):
    y = np.random.default_rng(0).normal(size=200)
    fit = quiet(groups(y, 0.05))
    assert_follows(fit["log_scale"], exact_log_scale(y, 0.05), 0.03)
    # In the user's own coordinates, the energy is the kinetic part less the reported density.
    kinetic = fit.stats["hamiltonian_energy"] + fit.stats["log_density"]
    assert kinetic.mean() == pytest.approx(101, abs=1)

    def interrupt(chain, iteration, draw):
        raise KeyboardInterrupt

    quiet(groups(y, 0.05), checkpoint=tmp_path / "run", callback=interrupt)
    assert_same(fit, quiet(groups(y, 0.05), checkpoint=tmp_path / "run"))


LEVELS = np.repeat(np.arange(3), [4, 9, 17])
SLOPES = np.cos(np.arange(30.0))
READINGS = 2 + np.array([0.4, -0.3, 0.1])[LEVELS] + 0.05 * np.sin(np.arange(30.0) ** 2)
DESIGNS = {
    "intercept": np.c_[SLOPES, np.full(30, 0.5)],
    "dummies": np.c_[SLOPES > 0, SLOPES <= 0].astype(float),
    "none": np.c_[SLOPES, SLOPES**2],
}


@lj.model
def few_levels(design, width=100.0, spelling="array"):
    beta = lj.sample("beta", lj.Normal(1, width), shape=2)
    scale = np.exp(lj.sample("log_scale", lj.Uniform(-6, 4)))
    prior = lj.Normal(0.3, scale)
    if spelling == "array":
        effect = lj.sample("effect", prior, shape=3)
    elif spelling == "standard":
        effect = 0.3 + scale * lj.sample("effect", lj.Normal(0, 1), shape=3)
    elif spelling == "standard loop":
        effect = 0.3 + np.stack([lj.sample(("z", j), lj.Normal(0, 1)) for j in range(3)]) * scale
    elif spelling == "both":
        effect = 0.3 + scale * lj.sample("z", lj.Normal(0, 1), shape=3)
        spread = lj.sample("spread", lj.HalfNormal(1))
        unit = lj.sample("unit", lj.Normal(0, spread), shape=5)
        noise = spread * lj.sample("noise", lj.Normal(0, 1), shape=5)
        lj.sample("other", lj.Normal(unit + noise, 1), obs=np.arange(5.0) - 2)
    elif spelling == "loop":
        effect = np.stack([lj.sample(("effect", j), prior) for j in range(3)])
    else:
        both = lj.sample("effect", prior, shape=(3, 2))
        effect = both[:, 0]
        lj.sample("other", lj.Normal(both[:, 1], 1e3), obs=np.zeros(3))
    lj.sample("y", lj.Normal(design @ beta + effect[LEVELS], 0.05), obs=READINGS)


def exact_few_levels(design, width):
    """The distribution of the log scale, with the coefficients and the effects integrated out."""
    grid, offsets = np.linspace(-6, 4, 801), READINGS - design.sum(axis=1) - 0.3
    fixed = width**2 * design @ design.T + 0.05**2 * np.eye(30)
    covariances = fixed + np.exp(grid[1:] + grid[:-1])[:, None, None] * (LEVELS[:, None] == LEVELS)
    squares = np.linalg.solve(covariances, offsets) @ offsets
    weights = -0.5 * (np.linalg.slogdet(covariances)[1] + squares)
    return stats.rv_histogram((np.exp(weights - weights.max()), grid), density=False)


@pytest.mark.parametrize(
    ("design", "width", "spelling"),
    [
        ("intercept", 100.0, "array"),
        ("intercept", 100.0, "loop"),
        ("intercept", 100.0, "columns"),
        ("intercept", 100.0, "standard"),
        ("intercept", 100.0, "standard loop"),
        ("intercept", 100.0, "both"),
        ("intercept", 0.5, "array"),
        ("dummies", 100.0, "array"),
        ("none", 100.0, "array"),
    ],
)
def test_few_levels_beside_an_intercept(design, width, spelling):
    model = few_levels(DESIGNS[design], width, spelling)
    fit = quiet(model, draws=2000)
    assert_follows(fit["log_scale"], exact_few_levels(DESIGNS[design], width), 0.03)
    assert not fit.diagnose()
    assert fit.stats["n_steps"].mean() < (24 if spelling == "both" else 12)
    density, point = lj.LogDensityFunction(model), {name: fit[name][1, 7] for name in fit}
    assert fit.stats["log_density"][1, 7] == pytest.approx(density(density.unconstrain(point)))


@pytest.mark.parametrize("spelling", ["array", "standard"])
def test_a_chain_resumes_with_its_level_apart_from_its_intercept(spelling, tmp_path):
    def interrupt(chain, iteration, draw):
        raise KeyboardInterrupt

    model = few_levels(DESIGNS["intercept"], spelling=spelling)
    quiet(model, checkpoint=tmp_path / "run", callback=interrupt)
    assert_same(quiet(model), quiet(model, checkpoint=tmp_path / "run"))


def test_nested_levels():
    @lj.model
    def nested():
        scales = np.exp(lj.sample("log_scales", lj.Normal(-1, 1.5), shape=2))
        top = lj.sample("top", lj.Normal(0, scales[0]), shape=4)
        leaves = lj.sample("leaves", lj.Normal(top[:, None], scales[1]), shape=(4, 3))
        lj.sample("y", lj.Normal(leaves, 1), obs=y)

    y = np.random.default_rng(1).normal(size=(4, 3)) * 1.3 + np.arange(4)[:, None] - 1
    grid = np.linspace(-9, 4, 651)
    upper, lower = np.meshgrid(grid, grid, indexing="ij")
    within = np.exp(2 * lower) + 1
    between = np.exp(2 * upper) + within / 3
    log_weights = stats.norm.logpdf(upper, -1, 1.5) + stats.norm.logpdf(lower, -1, 1.5)
    log_weights -= 0.5 * (8 * np.log(within) + 12 * y.var(axis=1).mean() / within)
    log_weights -= 0.5 * (4 * np.log(between) + (y.mean(axis=1) ** 2).sum() / between)
    fit = quiet(nested(), draws=3000)
    for level in range(2):
        weights = np.exp(log_weights).sum(axis=1 - level)
        truth = stats.rv_histogram((weights[1:] + weights[:-1], grid), density=False)
        assert_follows(fit["log_scales"][..., level], truth, 0.025)


@pytest.mark.parametrize("error", [1.0, 0.01])
@pytest.mark.parametrize("spelling", ["scan", "loop"])
def test_a_latent_series(spelling, error):
    rng = np.random.default_rng(3)
    y = np.cumsum(rng.normal(size=25)) * 0.15 + error * rng.normal(size=25)

    @lj.model
    def walk():
        scale = np.exp(lj.sample("log_scale", lj.Uniform(-6, 4)))

        def step(last, t):
            x = lj.sample("x" if spelling == "scan" else ("x", t), lj.Normal(0.9 * last, scale))
            return x, x

        if spelling == "scan":
            _, path = lj.scan(step, 0.0, length=25, name="walk")
        else:
            path = [0.0]
            for t in range(25):
                path.append(step(path[-1], t)[0])
            path = np.stack(path[1:])
        lj.sample("y", lj.Normal(path, error), obs=y)

    response = np.tril(0.9 ** np.subtract.outer(np.arange(25), np.arange(25)))
    spectrum, axes = np.linalg.eigh(response @ response.T)
    grid = np.linspace(-6, 4, 5001)
    deviations = np.sqrt(np.exp(2 * grid[1:, None]) * spectrum + error**2)
    weights = np.exp(stats.norm.logpdf(y @ axes, 0, deviations).sum(axis=1))
    fit = quiet(walk(), draws=2500)
    assert_follows(fit["log_scale"], stats.rv_histogram((weights, grid), density=False), 0.03)
    assert fit.stats["numerical_error"].mean() < 0.002


def test_a_series_that_sets_its_own_scale_is_sampled_as_written():
    @lj.model
    def clustered():
        def step(last, _):
            return (lj.sample("x", lj.Normal(0, np.sqrt(1 + 0.1 * last**2))),) * 2

        lj.scan(step, 0.0, length=4, name="walk")

    assert_follows(quiet(clustered(), draws=3000)["walk", "x"][..., 0], stats.norm())


def test_initial_values_are_in_the_users_variables():
    init = {"theta": Y + 50, "log_scale": 1.0, "mean": 3.0}
    fit = quiet(groups(Y, 1.0), lj.NUTS(max_depth=1), init=init, warmup=0, draws=1)
    assert np.abs(fit["theta"] - Y).min() > 20
