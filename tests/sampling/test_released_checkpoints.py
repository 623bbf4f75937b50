"""Checkpoints that the first release wrote, 25 draws into a run, resume with their draws whole."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import logjoint as lj

Y = np.array([1.0, -0.5, 2.0])
SETTINGS = {"draws": 6000, "warmup": 300, "chains": 1, "rng": 1}
STEPS = {"mean": lj.NUTS(), "scale": lj.RandomWalkMH(), "level": lj.IndependentMH()}
SAMPLERS = {"nuts": lj.NUTS(), "gibbs": lj.Gibbs(STEPS | {"count": lj.Slice()})}


@lj.model
def levels(y, with_count):
    mean = lj.sample("mean", lj.Normal(0, 1))
    scale = lj.sample("scale", lj.LogNormal(0, 0.25))
    level = lj.sample("level", lj.Normal(mean, scale), shape=len(y))
    lj.sample("y", lj.Normal(level, 1), obs=y)
    if with_count:
        count = lj.sample("count", lj.Poisson(rate=4.0))
        lj.sample("seen", lj.Binomial(count, probs=0.5), obs=1)


def posterior_mean():
    """Of `mean`, by quadrature over the scale."""
    log_scale = np.linspace(-1.5, 1.5, 301)
    variance = 1 + np.exp(2 * log_scale)
    given = Y.sum() / (variance + 3)
    squares = (Y @ Y - Y.sum() * given) / variance
    weights = np.exp(-8 * log_scale**2 - squares / 2) / (variance * np.sqrt(variance + 3))
    return np.average(given, weights=weights)


@pytest.mark.filterwarnings("ignore::logjoint.SamplingWarning")
@pytest.mark.parametrize("kind", SAMPLERS)
def test_a_released_checkpoint_resumes(kind, tmp_path):
    path = shutil.copy(Path(__file__).with_name(f"version_1_{kind}.npz"), tmp_path)
    with np.load(path) as saved:
        recorded = saved["0/stats/log_density"]
    fit = lj.mcmc(levels(Y, kind == "gibbs"), SAMPLERS[kind], checkpoint=path, **SETTINGS)
    np.testing.assert_array_equal(fit.stats["log_density"][0, :25], recorded)
    assert fit["mean"].shape == (1, 6000)
    assert fit["mean"].mean() == pytest.approx(posterior_mean(), abs=0.08)


def test_the_libraries_in_a_released_pickle_of_a_fit_are_found():
    place = b"clogjoint.graph.tracing.stand_ins\n"
    assert pickle.loads(place + b"_one\n(" + place + b"_Module\nVnumpy\ntR.") is np
    assert pickle.loads(place + b"stand_in\n(cnumpy\nexp\ntR.") is np.exp
