"""One chain finds both ends of an angle's interval."""

import numpy as np
import pytest
from scipy import stats

import logjoint as lj

PRIORS = {
    "von_mises": lj.VonMises(0.0, 0.0),
    "uniform": lj.Uniform(-np.pi, np.pi),
    "from_zero": lj.Uniform(0, 6.2832),
}


def pulled(prior, centre, shape=()):
    @lj.model
    def model():
        lj.factor("pull", 100 * np.cos(lj.sample("angle", prior, shape=shape) - centre))

    return model()


def deviations(model, centre, sampler=None, **options):
    fit = lj.mcmc(model, sampler, chains=1, draws=20_000, progress=False, **options)
    return np.angle(np.exp(1j * (fit["angle"] - centre))).ravel()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("sampler", [None, lj.RandomWalkMH(), lj.Slice()], ids=repr)
@pytest.mark.parametrize("prior", PRIORS.values(), ids=PRIORS)
def test_a_posterior_that_lies_across_the_cut(prior, sampler):
    centre = prior.support.lower + 0.04
    found = deviations(pulled(prior, centre), centre, sampler, rng=1)
    assert stats.kstest(found, stats.vonmises(100).cdf).statistic < 0.07


def test_a_chain_that_starts_on_the_wrong_side_leaves_it():
    found = deviations(pulled(PRIORS["uniform"], 2.6), 2.6, init={"angle": -3.0}, rng=2)
    assert stats.kstest(found, stats.vonmises(100).cdf).statistic < 0.05


def test_many_angles_take_turns():
    found = deviations(pulled(PRIORS["von_mises"], 3.1, 40), 3.1, rng=3)
    assert stats.kstest(found, stats.vonmises(100).cdf).statistic < 0.02
