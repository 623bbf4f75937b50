"""Scans that touch a few elements of a wide carry, against the same steps run one by one."""

import numpy as np
import pytest
from scipy.special import expit, ndtr

import logjoint as lj
from graph.rewrite_checks import assert_matches, density_of

STEPS = {}


def step_of(function):
    STEPS[function.__name__] = function
    return function


@step_of
def assigned(x, ratings, home, away, signs, y):
    gap = ratings[home] - ratings[away]
    ratings = ratings.copy()
    ratings[home] += x[0] * (y - expit(gap))
    ratings[away] -= x[1] * (y - expit(gap))
    return ratings, gap


@step_of
def both_at_once(x, ratings, home, away, signs, y):
    gap = ndtr(ratings[home]) * ratings[away]
    ratings = ratings.copy()
    ratings[np.array([home, away])] = np.array([gap + x[0], y * x[1]])
    return ratings, ratings[0]


@step_of
def by_signs(x, ratings, home, away, signs, y):
    gap = signs @ ratings
    return ratings + signs * x[0] * (y - expit(gap)), gap


@step_of
def by_mask_at_own_rate(x, ratings, home, away, signs, y):
    rates = expit(x[2:])
    new = np.where(signs > 0, ratings + rates * (y - np.tanh(ratings)), ratings)
    return new, np.sum(ratings * signs**2)


@step_of
def with_the_whole_path(x, ratings, home, away, signs, y):
    ratings = ratings.copy()
    ratings[home] = np.sin(ratings[away] + ratings[1]) * x[0] + y
    return ratings, ratings


@step_of
def overwritten(x, ratings, home, away, signs, y):
    last = ratings[away]
    ratings = ratings.copy()
    ratings[home] = x[0] * y
    return ratings, last


def games(length, width):
    rng = np.random.default_rng(width)
    home, away = rng.integers(width, size=(2, length))  # at times the same player
    return home, away, np.eye(width)[home] - np.eye(width)[away], rng.uniform(size=length)


def one_by_one(step, carry, xs):
    ys = []
    for row in zip(*xs, strict=True):
        carry, y = step(carry, row)
        ys.append(y)
    return carry, np.array(ys)


def checked(total, size):
    density = density_of(lambda x: lj.factor("f", total(lj.scan, x)), size)
    assert_matches(density, lambda x: total(one_by_one, x), np.linspace(0.4, -0.5, size))
    return density


@pytest.mark.parametrize(("length", "width"), [(9, 3), (60, 13), (90, 40), (300, 90)])
@pytest.mark.parametrize("name", STEPS)
def test_steps_that_touch_a_few_elements(name, length, width, fallbacks):
    def total(scan, x):
        last, ys = scan(lambda carry, row: STEPS[name](x, carry, *row), x[2:], games(length, width))
        return np.sum(np.sin(ys)) + last @ np.arange(width) / width

    explained = checked(total, 2 + width).explain()
    assert not fallbacks
    assert "routine gather" not in explained
    assert f"+ {width} * turn" not in explained or width < 40


def test_two_wide_carries_and_a_number():
    def total(scan, x):
        def step(carry, row):
            (means, spreads, drift), (home, away, _, y) = carry, row
            error = y + drift - np.tanh(means[home] - means[away]) * spreads[away]
            means, spreads = means.copy(), spreads.copy()
            means[home] += spreads[home] * error
            spreads[home] = 1 / (1 + x[0] ** 2 + error**2)
            return (means, spreads, x[1] * error), error

        return np.sum(scan(step, (x[2:], np.ones(30), 0.0), games(80, 30))[1] ** 2)

    assert "routine gather" not in checked(total, 32).explain()


def test_a_step_that_changes_every_element_stays_whole():
    def total(scan, x):
        def step(ratings, row):
            return ratings * expit(x[0]) + row[2] * np.sin(ratings[row[0]]), ratings[row[1]]

        return np.sum(scan(step, x[1:], games(40, 20))[1] ** 2)

    checked(total, 21)


@pytest.mark.parametrize("spoilt", ["initial", "function"])
def test_a_nan_in_an_element_of_weight_zero_still_spreads(spoilt):
    signs = np.pad(games(40, 19)[2], [(0, 0), (0, 1)])

    def total(scan, x):
        def step(ratings, row):
            gap = row[0] @ (np.sqrt(ratings) if spoilt == "function" else ratings)
            return ratings + row[0] ** 2 * expit(gap), gap

        return np.sum(scan(step, np.log(x + 2) if spoilt == "initial" else x + 2, (signs,))[1])

    assert checked(total, 20)(np.r_[np.zeros(19), -3.0]) == -np.inf


def test_many_points_agree_with_single_ones():
    def total(scan, x):
        return np.sum(scan(lambda r, row: assigned(x, r, *row), x[2:], games(12, 4))[1] ** 2)

    density, points = checked(total, 6), np.random.default_rng(0).normal(size=(300, 6))
    gradients = [density.value_and_grad(point)[1] for point in points]
    np.testing.assert_allclose(density.value_and_grad(points)[1], gradients, rtol=1e-9, atol=1e-11)


QUEUES = {
    "seasons": lambda x, level, queue, y: (
        np.tanh(level + x[0] * (y - queue[0])),
        np.append(queue[1:], queue[0] * x[1] + y * level),
    ),
    "two_lags": lambda x, level, queue, y: (
        level,
        np.append(np.sin(queue[0] * x[0] + queue[3] * queue[-1] + y), queue[:-1]),
    ),
    "only_turned": lambda x, level, queue, y: (
        np.sin(level * x[0] + queue[2] * y),
        np.roll(queue, 1),
    ),
    "never_read": lambda x, level, queue, y: (
        np.sin(level + y),
        np.append(queue[1:], level * x[1]),
    ),
}


@pytest.mark.parametrize(("length", "width"), [(9, 24), (70, 19), (90, 52)])
@pytest.mark.parametrize("name", QUEUES)
def test_elements_that_are_only_handed_on(name, length, width, fallbacks):
    def total(scan, x):
        def step(carry, row):
            return QUEUES[name](x, *carry, row[0]), carry[0] * carry[1][1]

        (level, queue), ys = scan(step, (x[1], x[2:]), games(length, width)[3:])
        return np.sum(ys**2) + level + np.sin(queue) @ np.arange(width)

    explained = checked(total, 2 + width).explain()
    assert not fallbacks
    assert name in ("never_read", "only_turned") or explained.count(" * turn") < 24
