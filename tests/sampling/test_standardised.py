"""Effects that are written as `scale * z`, which warm-up rescales where that helps."""

import time

import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from logjoint.inference import coordinates
from sampling_cases import assert_follows, assert_same, quiet


def on_grid(edges, log_weights, axis=0):
    weights = np.moveaxis(np.exp(log_weights - log_weights.max()), axis, 0)
    return stats.rv_histogram((weights.reshape(len(weights), -1).sum(axis=1), edges), density=False)


def middles(edges):
    return (edges[1:] + edges[:-1]) / 2


def is_as_written(model, fit):
    """Only then is the energy the kinetic part less the reported density."""
    kinetic = fit.stats["hamiltonian_energy"] + fit.stats["log_density"]
    return abs(kinetic.mean() - lj.LogDensityFunction(model).dimension / 2) < 1


def assert_reports_the_users_density(model, fit):
    density, point = lj.LogDensityFunction(model), {name: fit[name][1, 7] for name in fit}
    assert fit.stats["log_density"][1, 7] == pytest.approx(density(density.unconstrain(point)))


@lj.model
def many_levels(y, error):
    mean, scale = lj.sample("mean", lj.Flat()), lj.sample("scale", lj.Uniform(0, 3))
    z = lj.sample("z", lj.Normal(0, 1), shape=len(y))
    lj.sample("y", lj.Normal(mean + scale * z, error), obs=y)


@pytest.mark.parametrize("error", [1.0, 0.02])
def test_many_levels(error):
    y = np.random.default_rng(0).normal(2, np.hypot(1, error), 60)
    fit, edges = quiet(many_levels(y, error)), np.linspace(0, 3, 1001)
    variance = middles(edges) ** 2 + error**2
    exact = on_grid(edges, -0.5 * (59 * np.log(variance) + 60 * y.var() / variance))
    assert_follows(fit["scale"], exact, 0.03)
    assert fit.summary("scale")["scale"]["ess_bulk"] > 0.1 * fit.stats["n_steps"].sum()
    assert_reports_the_users_density(many_levels(y, error), fit)


SPELLINGS = {
    "rows": lambda z, scales, factor: z @ (scales[:, None] * factor).T,
    "columns": lambda z, scales, factor: (np.diag(scales) @ factor @ z.T).T,
    "scaled afterwards": lambda z, scales, factor: (z @ factor.T) * scales,
    "two products": lambda z, scales, factor: (np.diag(scales) @ (factor @ z.T)).T,
    "reversed": lambda z, scales, factor: z @ (scales[:, None] * factor)[:, ::-1].T,
    "lower": lambda z, scales, factor: (z @ (scales[:, None] * factor)[::-1, ::-1].T)[:, ::-1],
    "loop": lambda z, scales, factor: np.stack([scales * (factor @ row) for row in z]),
}
PAIRS = np.random.default_rng(1).multivariate_normal([0, 0], [[1, 0.4], [0.4, 0.45]], 30)
ERROR = 0.15


@lj.model
def pairs(spelling, is_transposed=False):
    scales = lj.sample("scales", lj.Uniform(0.2, 2), shape=2)
    factor = lj.sample("factor", lj.LKJCholesky(2, 1))
    z = lj.sample("z", lj.Normal(0, 1), shape=(2, 30) if is_transposed else (30, 2))
    effects = SPELLINGS[spelling](z.T if is_transposed else z, scales, factor)
    lj.sample("y", lj.Normal(effects, ERROR), obs=PAIRS)


def exact_pairs():
    """The second scale and the correlation, with the effects integrated out."""
    scales, correlations = np.linspace(0.2, 2, 91), np.linspace(-1, 1, 101)
    first, second, correlation = np.ix_(middles(scales), middles(scales), middles(correlations))
    a, b, c = first**2 + ERROR**2, second**2 + ERROR**2, first * second * correlation
    squares, determinant = PAIRS.T @ PAIRS, a * b - c**2
    distance = (b * squares[0, 0] + a * squares[1, 1] - 2 * c * squares[0, 1]) / determinant
    log_weights = -0.5 * (30 * np.log(determinant) + distance)
    return on_grid(scales, log_weights, 1), on_grid(correlations, log_weights, 2)


@pytest.mark.parametrize(
    ("spelling", "is_transposed"), [*((name, False) for name in SPELLINGS), ("columns", True)]
)
def test_correlated_effects(spelling, is_transposed):
    model = pairs(spelling, is_transposed)
    fit, (scale, correlation) = quiet(model), exact_pairs()
    # A matrix that is not triangular is left as it is written, and mixes more slowly.
    assert is_as_written(model, fit) == (spelling == "reversed")
    tolerance = 0.06 if spelling == "reversed" else 0.03
    assert_follows(fit["scales"][..., 1], scale, tolerance)
    assert_follows(fit["factor"][..., 1, 0], correlation, tolerance)
    assert spelling == "reversed" or fit.stats["n_steps"].mean() < 10
    assert_reports_the_users_density(model, fit)


def test_chains_on_threads_agree_on_which_effects_there_are(monkeypatch):
    model, find, calls = pairs("rows"), coordinates.find_standardised, []
    alone = quiet(model, threads=1)

    def slowly(space):
        calls.append(space)
        time.sleep(0.05 * len(calls))
        return find(space)

    monkeypatch.setattr(coordinates, "find_standardised", slowly)
    np.testing.assert_array_equal(quiet(model, threads=2)["scales"], alone["scales"])
    assert len(calls) == 1


def test_columns_with_a_scale_each():
    @lj.model
    def model():
        scales = lj.sample("scales", lj.Uniform(0.2, 2), shape=2)
        z = lj.sample("z", lj.Normal(0, 1), shape=(30, 2))
        for k in range(2):
            lj.sample(("y", k), lj.Normal(z[:, k] * scales[k], ERROR), obs=PAIRS[:, k])

    fit, edges = quiet(model()), np.linspace(0.2, 2, 501)
    variance = middles(edges) ** 2 + ERROR**2
    for k, squares in enumerate((PAIRS**2).sum(axis=0)):
        exact = on_grid(edges, -0.5 * (30 * np.log(variance) + squares / variance))
        assert_follows(fit["scales"][..., k], exact, 0.03)
    assert fit.stats["n_steps"].mean() < 10


@pytest.mark.parametrize("kind", ["walk", "flat walk", "latent predictor"])
def test_what_would_mix_worse_stays_as_it_is_written(kind):
    rng = np.random.default_rng(0)
    truth, noise = rng.normal(size=(2, 300))

    @lj.model
    def model():
        scale, z = lj.sample("scale", lj.HalfNormal(1)), lj.sample("z", lj.Normal(0, 1), shape=300)
        if kind != "latent predictor":
            path = truth.cumsum() * (0.2 if kind == "walk" else 0.005)
            lj.sample("y", lj.Normal(np.cumsum(scale * z), 1), obs=path + noise)
        else:
            lj.sample("x", lj.Normal(z, 0.5), obs=truth)
            lj.sample("y", lj.Normal(scale * z, 1), obs=truth + noise)

    assert is_as_written(model(), quiet(model(), lj.NUTS(metric="diagonal"), chains=2, draws=2000))


def test_part_of_a_scale_is_not_taken_for_all_of_it():
    @lj.model
    def model(y):
        part, whole = lj.sample("part", lj.Uniform(0.9, 1)), lj.sample("whole", lj.HalfNormal(1))
        z = lj.sample("z", lj.Normal(0, 1), shape=len(y))
        lj.sample("y", lj.Normal(whole * (1 + part * z), 0.3), obs=y)

    bound = model(np.random.default_rng(0).normal(1, 1, 100))
    assert is_as_written(bound, quiet(bound, lj.NUTS(metric="diagonal")))


@pytest.mark.parametrize("model", [many_levels(PAIRS[:, 0], ERROR), pairs("rows")])
def test_a_rescaled_chain_resumes(model, tmp_path):
    def interrupt(chain, iteration, draw):
        raise KeyboardInterrupt

    quiet(model, checkpoint=tmp_path / "run", callback=interrupt, draws=100)
    assert_same(quiet(model, draws=100), quiet(model, checkpoint=tmp_path / "run", draws=100))
