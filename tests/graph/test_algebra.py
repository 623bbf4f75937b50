"""Rules that save functions or steps give what the same Python gives on numbers."""

import json

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import logjoint as lj
from graph.rewrite_checks import GROUP, HITS, X, Y, assert_matches, density_of, longest_loop

POINT = np.random.default_rng(1).normal(0, 0.4, 24)
SIZES = np.abs(Y) + 0.1


def checked(function):
    density = density_of(lambda x: lj.factor("f", function(x)), len(POINT))
    assert_matches(density, function, POINT)
    return density


def calls(density, name):
    """How often a function is called in the loops over all rows."""
    blocks = density.explain().replace("\n  ", " ").splitlines()
    return sum(x.count(f"{name}(") for x in blocks if x.startswith(f"loop [{len(Y)}]"))


def longest_loop_with(density, name):
    blocks = density.explain().replace("\n  ", " ").splitlines()
    heads = [x[5 : x.index(":")] for x in blocks if x.startswith("loop") and f"{name}(" in x]
    return max((np.prod(json.loads(head)) for head in heads), default=0)


def test_a_product_of_exponentials_takes_one():
    def function(x):
        first, second, third = (np.exp(x[k] * X[:, k]) for k in range(3))
        return np.sum(np.sqrt(first * x[3] ** 2 * (SIZES * second) * third + 1))

    assert calls(checked(function), "exp") == 1


def test_an_exponential_with_another_use_stays():
    def function(x):
        first, second = np.exp(x[0] * X[:, 0]), np.exp(x[1] * X[:, 1])
        return np.sum(np.sqrt(first * second + first + second))

    assert calls(checked(function), "exp") == 2


@pytest.mark.parametrize("sign", [1, -1])
def test_logarithm_of_a_product_of_tables(sign):
    def function(x):
        levels = np.exp(x) if sign > 0 else x - 3
        return np.sum(Y * np.log(levels[GROUP] * SIZES * levels[12 + HITS]))

    assert (longest_loop_with(checked(function), "log") < 32) == (sign > 0)


def test_power_of_a_positive_ratio_needs_no_logarithm_for_each_row():
    density = checked(lambda x: np.sum((np.exp(x[0]) / SIZES) ** x[1]))
    assert longest_loop_with(density, "log") == 0


@pytest.mark.parametrize("is_positive", [False, True])
def test_whole_powers_from_the_data(is_positive):
    def function(x):
        bases = expit(x[:2]) if is_positive else x[:2] / 4 - 1
        return np.sum(np.sin(Y + bases[0] ** GROUP * bases[1] ** GROUP[::-1]))

    assert calls(checked(function), "exp") == is_positive


@pytest.mark.parametrize("link", [expit, lambda eta: np.exp(-np.exp(eta))])
def test_the_shapes_of_a_beta_regression_add_up_to_its_precision(link):
    def shapes(x):
        mean, precision = link(X @ x[:3]), np.exp(x[3])
        return mean * precision, precision * (1 - mean)

    density = density_of(lambda x: lj.sample("y", lj.Beta(*shapes(x)), obs=expit(Y)), 4)
    assert_matches(density, lambda x: stats.beta.logpdf(expit(Y), *shapes(x)).sum(), POINT[:4])
    assert calls(density, "lgamma") == 2


@pytest.mark.parametrize(
    "barred",
    [
        lambda p: np.array([[p[0], 1 - p[0], 0], [0, p[1], 1 - p[1]], [0, 0, p[2]]]),
        lambda p: np.triu(p[:9].reshape(3, 3)),
        lambda p: p[:9].reshape(3, 3) * np.tri(3),
    ],
)
def test_logarithms_of_cells_that_are_always_zero_stay_in_the_fast_program(barred, fallbacks):
    def function(x):
        with np.errstate(divide="ignore"):
            return np.logaddexp.reduce(np.log(barred(expit(x))) + X[:3]).sum()

    checked(function)
    assert not fallbacks


def states(step, state):
    found = []
    for value in Y[:100]:
        found.append(state := step(state, value))
    return np.stack(found)


@pytest.mark.parametrize(
    "step",
    [
        lambda x, h, y: np.sqrt(np.exp(x[0]) + expit(x[1]) * h**2 + y**2),
        lambda x, h, y: 1 / (np.exp(x[0]) + expit(x[1]) / h + y**2),
        lambda x, h, y: np.exp(x[0] * y + expit(x[1]) * np.log(h)),
        lambda x, h, y: h * np.exp(x[0] * y / 10),
    ],
)
def test_a_carry_that_follows_a_line_inside_a_function(step):
    def function(x):
        return np.log(states(lambda h, y: step(x, h, y), np.exp(x[2]))) @ Y[:100]

    assert "repeat" not in checked(function).explain()


def test_the_root_of_a_negative_carry_spoils_all_later_steps():
    def last(x):
        values = np.r_[np.ones(20), -9, np.full(20, 9)]
        lj.factor("f", lj.scan(lambda h, y: (np.sqrt(x[0] * h**2 + y), None), 1.0, values)[0])

    assert not np.isfinite(density_of(last, 1)(np.array([0.5])))


def test_a_change_point_is_summed_out_in_linear_time():
    counts, times = GROUP[:100], np.arange(100)

    def model(x):
        change = lj.sample("change", lj.Categorical(probs=np.full(100, 0.01)))
        lj.sample("y", lj.Poisson(rate=np.where(times < change, *np.exp(x))), obs=counts)

    def exact(x):
        each = [stats.poisson.logpmf(counts, np.where(times < t, *np.exp(x))).sum() for t in times]
        return logsumexp(each, b=0.01)

    density = density_of(model, 2)
    assert_matches(density, exact, np.array([1.6, 1.8]))
    assert longest_loop(density) <= 101


def test_the_side_of_a_change_that_is_never_taken_may_be_invalid():
    def function(x):
        is_early = np.arange(40) < np.arange(30)[:, None]
        early = x[0] + np.where(np.arange(40) < 30, 5.0, -5.0)
        return np.sum(np.sin(np.log(np.where(is_early, early, 2 + x[1])).sum(axis=1)))

    checked(function)
