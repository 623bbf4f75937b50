"""Checks of validity that are made once for all rows accept and refuse the same points."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, ndtr

import logjoint as lj
from graph.rewrite_checks import GROUP, N, X, Y, assert_matches, density_of, longest_loop

RNG = np.random.default_rng(1)
CATEGORY = RNG.integers(4, size=N)


def by_diff(link, predictor, cuts):
    return np.diff(link(cuts - predictor[:, None]), axis=1, prepend=0, append=1)


def by_slices(link, predictor, cuts):
    above = link(predictor[:, None] - cuts)
    return np.concatenate([1 - above[:, :1], above[:, :-1] - above[:, 1:], above[:, -1:]], axis=1)


def by_list(link, predictor, cuts):
    below = [link(-predictor + cut) for cut in cuts]
    return np.stack([below[0], below[1] - below[0], below[2] - below[1], 1 - below[2]], axis=1)


PREDICTORS = {
    "design": lambda x: X @ x[3:6],
    "groups": lambda x: x[3:15][GROUP] + x[3] * Y,
    "by_row": lambda x: np.cumsum(x[3] * X[:, 0]) / 50,
}


@pytest.mark.parametrize("predictor", PREDICTORS.values(), ids=PREDICTORS)
@pytest.mark.parametrize("link", [expit, ndtr])
@pytest.mark.parametrize("spelling", [by_diff, by_slices, by_list])
def test_chances_that_are_differences(spelling, link, predictor, fallbacks):
    def chances(x):
        return spelling(link, predictor(x), x[:3])

    density = density_of(
        lambda x: lj.sample("y", lj.Categorical(probs=chances(x)), obs=CATEGORY), 15
    )
    x = np.r_[-1, 0.2, 1, RNG.normal(size=12) / 5]
    assert_matches(density, lambda x: np.log(chances(x)[np.arange(N), CATEGORY]).sum(), x)
    assert not fallbacks
    assert "formula" not in density.explain()
    assert predictor is PREDICTORS["by_row"] or longest_loop(density) < N / 2


def test_cutpoints_out_of_order_are_refused_though_no_row_lies_between_them():
    category = np.where(CATEGORY == 1, 0, CATEGORY)

    def likelihood(x):
        lj.sample("y", lj.Categorical(probs=by_diff(expit, x[3] * Y, x[:3])), obs=category)

    density = density_of(likelihood, 4)
    assert density([0.1, 0.0, 1.0, 0.5]) == -np.inf
    exact = np.log(by_diff(expit, Y / 2, np.array([0, 0, 1]))[np.arange(N), category]).sum()
    assert density([0.0, 0.0, 1.0, 0.5]) == pytest.approx(exact)


def test_differences_that_do_not_sum_to_one_are_refused():
    def likelihood(x):
        steps = np.diff(expit(x[:4] - Y[:, None]), axis=1, prepend=0)
        lj.sample("y", lj.Categorical(probs=steps), obs=CATEGORY)

    density = density_of(likelihood, 4)
    assert density([-1.0, 0.0, 1.0, 2.0]) == -np.inf
    assert np.isfinite(density([-1.0, 0.0, 1.0, 50.0]))


@pytest.mark.parametrize("slope", [0.5, 40.0, 400.0])
def test_shifted_exponents_share_one_exponential(slope):
    def terms(x):
        return sum(k * expit(x[k] - x[0] * Y) - np.exp(x[0] * Y / 200 + x[k]) for k in (1, 2, 3))

    density = density_of(lambda x: lj.factor("f", terms(x)), 4)
    row_loop = density.explain().split(f"loop [{N}]")[1].split("scalars")[0]
    assert row_loop.count("quick_exp") == 2
    assert_matches(density, lambda x: terms(x).sum(), np.array([slope, -1.0, 0.5, 2.0]))


def zeros_trick(residuals, x):
    return lj.Poisson(rate=x[0] + residuals**2 / 2), 0


def ones_trick(residuals, x):
    return lj.Bernoulli(probs=np.exp(-x[0]) * np.exp(-(residuals**2) / 2)), 1


@pytest.mark.parametrize("trick", [zeros_trick, ones_trick])
def test_the_zeros_and_ones_tricks_check_one_bound(trick):
    y = np.where(Y > 0, Y + 1, Y - 1)

    def likelihood(x):
        distribution, outcome = trick(y - x[1] * X[:, 0], x)
        lj.sample("y", distribution, obs=np.full(N, outcome))

    def exact(x):
        return (stats.norm.logpdf(y, x[1] * X[:, 0]) - stats.norm.logpdf(0) - x[0]).sum()

    density = density_of(likelihood, 2)
    assert longest_loop(density) < 10
    assert_matches(density, exact, np.array([3.0, 0.4]))
    # No residual is near 0, so the rows allow what the bound for all of them does not.
    assert_matches(density, exact, np.array([-0.3, 0.01]))
    assert density([-0.6, 0.0]) == -np.inf


def test_a_weighted_table_whose_columns_pick_a_parameter_that_is_checked():
    weights, counts, picks = X[:6, :1] * Y[:8], 1 + GROUP[:48].reshape(6, 8), np.arange(8) % 3 % 2

    def likelihood(x):
        truncated = lj.Truncated(lj.Poisson(rate=x[picks]), lower=1)
        lj.factor("counts", weights * truncated.logpdf(counts))
        lj.factor("squares", weights * (np.sin(counts * x[0]) / np.sqrt(x)[picks]) ** 2)

    def exact(x):
        truncated = stats.poisson.logpmf(counts, x[picks]) - stats.poisson.logsf(0, x[picks])
        return np.sum(weights * (truncated + np.sin(counts * x[0]) ** 2 / x[picks]))

    density = density_of(likelihood, 2)
    assert_matches(density, exact, np.array([1.5, 2.5]))
    assert density(np.array([1.5, -1.0])) == -np.inf
