"""Composed distributions as sites: sampled by NUTS, inside loops, predicted and pickled."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import logjoint as lj
from structures.structured_cases import CASES

SCALE = np.array([[2.0, 0.6], [0.6, 1.0]])


def correlations(factor):
    return (factor @ factor.mT)[..., *np.tril_indices(factor.shape[-1], -1)]


@pytest.mark.parametrize(
    ("distribution", "shape", "statistic", "mean"),
    [
        (lj.Dirichlet([1, 2, 5]), (2, 3), np.asarray, np.array([1, 2, 5]) / 8),
        (lj.Ordered(lj.Uniform(1, 5)), (3,), np.asarray, [2, 3, 4]),
        (lj.Ordered(lj.Exponential(1)), (2,), np.asarray, [0.5, 1.5]),
        (lj.LKJCholesky(4, 1.5), (4, 4), lambda x: correlations(x) ** 2, 1 / 6),
        (lj.Wishart(4, SCALE), (2, 2), np.asarray, 4 * SCALE),
        (lj.InverseWishart(4, SCALE), (2, 2), np.linalg.inv, 4 * np.linalg.inv(SCALE)),
        (
            lj.Truncated(lj.Normal(0, 1), [-np.inf, 0, -np.inf, -1], [np.inf, np.inf, 0, 1]),
            (4,),
            np.asarray,
            np.sqrt(2 / np.pi) * np.array([0, 1, -1, 0]),
        ),
    ],
)
def test_nuts_and_direct_draws_find_the_known_mean(distribution, shape, statistic, mean):
    model = lj.model(lambda: lj.sample("x", distribution, shape=shape))()
    fit = lj.mcmc(model, lj.NUTS(), chains=2, draws=2000, warmup=400, rng=1, progress=False)
    for draws in (fit["x"].reshape(-1, *shape), distribution.sample(1, (4000, *shape))):
        values = statistic(draws)
        assert (abs(values.mean(axis=0) - mean) < 0.12 * values.std(axis=0)).all()


def test_a_sparse_dirichlet_is_finite_where_its_elements_underflow():
    concentration = np.full(3, 1e-3)
    density = lj.LogDensityFunction(lj.model(lambda: lj.sample("x", lj.Dirichlet(concentration)))())
    value, gradient = density.value_and_grad([-2000 + np.log(2), 3000])
    normaliser = special.gammaln(3e-3) - 3 * special.gammaln(1e-3)
    assert (value, *gradient) == pytest.approx((normaliser - 5, 1e-3, -1e-3))


def test_impossible_moves_stay_on_the_fast_path(fallbacks):
    @lj.model
    def onward():
        p = lj.sample("p", lj.Uniform(0, 1))
        moves = np.array([[1.0, 1], [0, 1]]) * lj.asarray([[p, 1 - p], [p, 1]])
        lj.sample("y", lj.HiddenMarkov([1, 0], moves, lj.Bernoulli(probs=[0, 0.5])), obs=[0, 0, 1])

    value, gradient = lj.LogDensityFunction(onward(), jacobian=False).value_and_grad([0.0])
    assert (value, *gradient) == pytest.approx((np.log(0.25), -0.25))
    assert not fallbacks


@pytest.mark.parametrize("case", CASES[6::2], ids=lambda case: case.name)
def test_a_site_in_a_loop(case):
    values = np.array(case.values, dtype=float)

    @lj.model
    def rows():
        one = 1 + 0 * lj.sample("free", lj.Normal(0, 1))

        def row(x, own):
            lj.sample("y", case.make(*(one * own * each for each in case.arguments)), obs=x)

        lj.vmap(row, values, np.ones(len(values)), name="row")

    expected = sum(case.truth(x, *case.arguments) for x in values) - np.log(2 * np.pi) / 2
    density = pickle.loads(pickle.dumps(lj.LogDensityFunction(rows())))
    assert density([0.0]) == pytest.approx(expected, rel=1e-10)
    distribution = pickle.loads(pickle.dumps(case.make(*case.arguments)))
    if not isinstance(distribution, lj.Ordered):
        draws = lj.prior_predictive(rows(), 5, rng=1)["row", "y"]
        assert draws.shape[-values.ndim :] == values.shape
        assert np.isfinite(distribution.logpdf(draws)).all()


def test_censoring_that_differs_by_row():
    x, limits = np.linspace(-1, 1, 6).reshape(2, 3), np.array([2.0, np.inf, 1.0])
    y = np.array([[2.0, 3.0, 0.5], [1.5, 0.2, 1.0]])

    @lj.model
    def lifetimes():
        rate = np.exp(lj.sample("slope", lj.Flat()) * x)
        lj.sample("y", lj.Censored(lj.Gamma(2.5, rate), upper=limits), obs=y)

    def truth(slope):
        law = stats.gamma(2.5, scale=np.exp(-slope * x))
        return np.where(y == limits, law.logsf(y), law.logpdf(y)).sum()

    value, gradient = lj.LogDensityFunction(lifetimes()).value_and_grad([0.4])
    assert (value, *gradient) == pytest.approx(
        (truth(0.4), (truth(0.40001) - truth(0.39999)) / 2e-5)
    )
    assert lj.log_joint(lifetimes(), {"slope": 0.4}) == pytest.approx(value)


def _halves(share):
    return np.stack([share, 1 - share])


@pytest.mark.parametrize(
    "make",
    [
        lambda s: lj.Uniform(0, s),
        lambda s: lj.DiscreteUniform(0, np.floor(s)),
        lambda s: lj.Censored(lj.Normal(0, s), upper=1),
        lambda s: lj.Censored(lj.Normal(0, 1), 0, s),
        lambda s: lj.Truncated(lj.Normal(0, s), lower=0),
        lambda s: lj.Mixture(_halves(s), lj.Normal([0, 5], 1)),
        lambda s: lj.Mixture(_halves(s), [lj.Normal(0, 1), lj.Cauchy(0, 1)]),
        lambda s: lj.HiddenMarkov(_halves(s), np.full((2, 2), 0.5), lj.Normal([0, 5], 1)),
    ],
)
def test_a_prediction_at_invalid_parameters_is_nan(make):
    @lj.model
    def model(sign):
        lj.sample("y", make(sign * lj.sample("share", lj.Uniform(0, 1))), obs=np.zeros(3))

    fit = lj.VNChain({"share": np.full((1, 4), 0.4)})
    assert np.isfinite(lj.predict(model(1.0), fit, rng=1)["y"]).all()
    assert np.isnan(lj.predict(model(-1.0), fit, rng=1)["y"]).all()
