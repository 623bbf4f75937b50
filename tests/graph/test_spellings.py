"""Spellings that the compiler rearranges, against the same Python run on numbers."""

from functools import partial, reduce

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax

import logjoint as lj
from graph.rewrite_checks import assert_matches, density_of, longest_loop
from logjoint.density.target import link
from logjoint.graph.node import topological
from logjoint.graph.passes.vectorise import vectorise
from logjoint.modeling.symbolic import trace_model

SIZE = 24
RNG = np.random.default_rng(0)
Y = RNG.normal(size=(12, 40))
LENGTHS = RNG.integers(16, 40, 12)
LABELS = RNG.integers(3, size=40)
SPELLINGS = {}


def spelling(**most):
    """Registers a log density of a vector, with the most nodes of some ops that it may need."""

    def register(function):
        SPELLINGS[function.__name__] = function, most
        return function

    return register


@spelling(scan=1)
def scans_of_uneven_length(x):
    def series(j):
        def step(level, value):
            return x[j] * np.tanh(level) + x[12] * value + j / 10, level

        last, levels = lj.scan(step, x[13] * j, Y[j, : LENGTHS[j]])
        return last - np.sum((levels - Y[j, : LENGTHS[j]]) ** 2)

    return sum(series(j) for j in range(12))


@spelling(scan=1)
def scans_with_two_carries(x):
    def series(j):
        def step(carry, value):
            a, b = carry
            return (np.tanh(a * b + value), x[j] * a + x[20:22]), b

        return np.sum(lj.scan(step, (np.ones(2), x[14:16]), Y[j])[1] ** 2)

    return sum(series(j) for j in range(12))


@spelling(scan=1, tanh=2)
def loop_inside_a_step(x):
    def step(levels, row):
        new = [x[j] * np.tanh(levels[j]) + row[j] for j in range(12)]
        return np.stack(new), levels

    return np.sum(lj.scan(step, np.zeros(12), Y.T)[1] ** 2)


@spelling(scan=2)
def small_matrices_in_a_step(x):
    moves = x[:4].reshape(2, 2)

    def step(carry, row):
        (state, spread), (value, label) = carry, row
        spread = np.tanh(moves @ spread @ moves.T + np.eye(2))
        state = np.roll(state, 1) * spread.max(axis=0) + value * state[label % 2] / 4 + x[5]
        return (state, spread), np.logaddexp.reduce(state)

    (state, _), outputs = lj.scan(step, (x[6:8], np.eye(2)), (Y[0], LABELS))
    return outputs.sum() + state[1]


@spelling(scan=1)
def filter_with_gaps(x):
    level, variance, total = 0.0, 1.0, 0.0
    for t, value in enumerate(Y.ravel()[:120]):
        variance = variance + np.exp(x[0])
        if t % 17 != 5:
            spread = variance + np.exp(x[1])
            total = total - np.log(spread) - (value - level) ** 2 / spread
            level = level + variance / spread * (value - level)
            variance = variance * (1 - variance / spread)
    return total


@spelling(tanh=1)
def groups_end_to_end(x):
    parts = [np.tanh(x[j] + x[12] * Y[j, : LENGTHS[j]]) for j in range(12)]
    return np.sum(np.concatenate(parts) ** 2 * np.arange(LENGTHS.sum()))


@spelling()
def table_with_holes(x):
    rows, columns = np.nonzero(Y[:8, :16] > -1)
    order = np.argsort(Y[9:].ravel()[: len(rows)])
    rows, columns = rows[order], columns[order]
    return np.sum(np.tanh(x[rows] * x[8 + columns] + Y[rows, columns] + Y[rows, 0]))


@spelling(exp=3)
def scores_of_alternatives(x):
    total = 0.0
    for value, label in zip(Y[0], LABELS, strict=True):
        scores = [x[k] * value + x[3 + k] * value**2 for k in range(3)]
        total = total + scores[label] - np.log(sum(np.exp(score) for score in scores))
    return total


@spelling(tanh=1)
def groups_by_masks(x):
    groups, picked, added = np.arange(40) % 9, Y[3], x[20]
    for j in range(8):
        picked = np.where(groups == j, x[j] + Y[:2].T @ x[j : j + 2], picked)
        added = added + (groups == j) * np.tanh(x[8 + j] * Y[0])
    return np.sum(picked * added)


@spelling(recurrence=2, sum=4)
def prefixes_and_suffixes(x):
    head, tail = np.tanh(x), np.exp(x)
    return sum(head[: t + 1].sum() * np.log(tail[t:].sum()) for t in range(1, SIZE - 1))


@spelling(recurrence=1, scatter=0)
def risk_sets(x):
    scores = x[0] * Y[0] + x[1] * Y[1]
    return sum(np.log(np.exp(scores[Y[2] >= time]).sum()) for time in np.sort(Y[2])[:30])


@spelling()
def risk_sets_as_a_matrix(x):
    return np.log((Y[2] >= Y[2, :30, None]) @ np.exp(x[0] * Y[0])).sum()


@spelling(recurrence=0)
def windows(x):
    return sum(np.exp(x[t : t + 8 + t % 3]).sum() ** 2 for t in range(14))


def log_sum(terms, axis=0):
    return np.logaddexp.reduce(terms, axis)


@spelling(markov=1, scan=0)
def forward_algorithm_in_a_scan(x):
    def step(weights, value):
        return log_sum(weights[:, None] + x[:9].reshape(3, 3)) - (value - x[9:12]) ** 2, None

    return log_sum(lj.scan(step, x[12:15], Y[0])[0] + x[15:18])


@spelling(markov=1, scan=0)
def forward_algorithm_on_scalars(x):
    weights = [x[12], x[13], x[14]]
    for value in Y[0]:
        weights = [
            log_sum(
                np.stack([weights[j] + x[3 * j + k] - (value - x[9 + k]) ** 2 for j in range(3)])
            )
            for k in range(3)
        ]
    return log_sum(np.stack(weights))


@spelling(markov=1, scan=0)
def forward_algorithm_with_barred_and_changing_moves(x):
    def step(weights, value):
        a, b, c = weights
        new = np.logaddexp(a + x[0] * value, c + x[1]), np.logaddexp(a - value, b + x[2]), b + x[3]
        return new, None

    a, b, _ = lj.scan(step, (x[4], x[5], 0.0), Y[0])[0]
    return np.logaddexp(a, b - x[6])


def log_step(x, weights, value):
    return log_sum(weights[:, None] + x[:9].reshape(3, 3)) - (value - x[9:12]) ** 2


@spelling(markov=5, scan=0)
def forward_algorithm_for_each_of_several_series(x):
    series = [Y[2 * j : 2 * j + 3].ravel()[: 80 + LENGTHS[j]] for j in range(5)]
    return sum(log_sum(reduce(partial(log_step, x), each, x[12:15])) for each in series)


@spelling(markov=5, scan=0)
def forward_algorithm_in_a_scan_for_each_series(x):
    def total(values):
        return log_sum(lj.scan(lambda w, y: (log_step(x, w, y), None), x[12:15], values)[0])

    return sum(total(Y[j, : LENGTHS[j]]) * (j + 1) for j in range(5))


@spelling(markov=0)
def last_weights_are_read_twice(x):
    last, _ = lj.scan(lambda w, y: (log_step(x, w, y), None), x[12:15], Y[0])
    return log_sum(last) + np.sin(last[0])


@spelling(markov=0)
def filtered_weights_are_read_too(x):
    def step(weights, value):
        return log_sum(weights[:, None] + x[:4].reshape(2, 2)) + value * x[4:6], weights[0]

    last, firsts = lj.scan(step, x[6:8], Y[0])
    return log_sum(last + firsts[7])


def chances(x):
    """First weights, moves and each step's emissions for three states."""
    moves = np.exp(x[:9]).reshape(3, 3)
    return np.exp(x[12:15]), moves, np.exp(-((Y[0, :, None] - x[9:12]) ** 2)) / 2


@spelling(markov=1, scan=0)
def rescaled_forward_algorithm(x):
    (weights, moves, fits), total = chances(x), x[20]
    for fit in fits:
        weights = weights * fit
        total = total + np.log(weights.sum()) / 2
        weights = weights / weights.sum() @ moves
    return total


@spelling(markov=1, scan=0)
def rescaled_with_diagonals_and_stored_totals(x):
    (weights, moves, fits), totals = chances(x), []
    for fit in fits:
        weights = np.diag(fit) @ moves @ weights
        totals.append(weights @ np.exp(x[15:18]))
        weights = weights / totals[-1]
    return np.log(np.stack(totals)).sum()


@spelling(markov=1, scan=0)
def rescaled_on_scalars(x):
    stay, (a, b), total = 1 / (1 + np.exp(x[:2])), (0.3, 0.7), 0.0
    for value in Y[0]:
        a, b = a * np.exp(value * x[2]), b * np.exp(-value * x[3])
        scale = sum([a, b])
        total = total + np.log(scale)
        a, b = a / scale, b / scale
        a, b = a * stay[0] + b * (1 - stay[1]), a * (1 - stay[0]) + b * stay[1]
    return total


@spelling(markov=1, scan=0)
def rescaled_in_a_scan(x):
    first, moves, fits = chances(x)

    def step(carry, fit):
        weights = carry[0] @ (moves * fit)
        return (weights / weights.sum(), carry[1] + np.log(weights.sum())), None

    return lj.scan(step, (first, x[20]), fits)[0][1]


@spelling(markov=1, scan=0)
def unscaled_in_a_scan(x):
    first, moves, fits = chances(x)
    last, _ = lj.scan(lambda weights, fit: (weights @ moves * fit, None), first, fits)
    return np.log(last @ np.exp(x[15:18]))


@spelling(markov=0)
def rescaled_with_a_total_left_out(x):
    (weights, moves, fits), total = chances(x), 0.0
    for t, fit in enumerate(fits):
        weights = weights @ moves * fit
        total = total + (t != 20) * np.log(weights.sum())
        weights = weights / weights.sum()
    return total


@spelling(markov=0)
def rescaled_by_another_total(x):
    first, moves, fits = chances(x)

    def step(weights, fit):
        weights = weights @ moves * fit
        return weights / weights.sum(), np.log(weights[:2].sum())

    return lj.scan(step, first, fits)[1].sum()


@spelling(markov=0)
def rescaled_with_moves_of_either_sign(x):
    (weights, _, fits), total = chances(x), 0.0
    for fit in fits:
        weights = weights @ (0.5 + x[:9].reshape(3, 3)) * fit
        total = total + np.log(weights.sum())
        weights = weights / weights.sum()
    return total


@spelling(recurrence=1, scan=0)
def data_pick_the_value_to_update(x):
    total = 0.0
    for j in range(12):
        values = [x[12 + j], 0.5]
        for value in Y[j]:
            total = total + np.tanh(values[1] - values[0]) * value
            values[int(value > 0)] += x[j] * (value * x[12 + j] - values[int(value > 0)])
    return total


@spelling(scan=1)
def seasons_in_a_list(x):
    level, seasons, total = 0.0, list(x[:12]), 0.0
    for t, value in enumerate(Y.ravel()[:150]):
        error = value - level - seasons[t % 12]
        level, total = level + x[12] * error / 4, total - error**2
        seasons[t % 12] += x[13] * error
    return total


@spelling(markov=1, scan=0)
def product_of_matrices_between_vectors(x):
    first, moves, fits = chances(x)
    return np.log(first @ reduce(np.matmul, [moves * fit for fit in fits]) @ np.ones(3))


@spelling()
def product_of_signed_matrices_times_a_vector(x):
    turns = [np.eye(3) + value * x[:9].reshape(3, 3) / 4 for value in Y[0]]
    return np.sum(reduce(np.matmul, turns) @ x[9:12] * x[12:15])


def chosen(probs):
    return lj.Categorical(probs=probs).logpdf(LABELS).sum()


@spelling(div=0)
def softmax_by_division(x):
    scores = Y[:3].T * x[:3]
    return chosen(np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True))


@spelling(exp=0)
def softmax_from_scipy(x):
    return chosen(softmax(Y[:3].T * x[:3], axis=1))


@spelling(div=0)
def softmax_with_a_reference(x):
    odds = [np.ones(40), np.exp(x[0] * Y[0]), np.exp(x[1] * Y[1])]
    return chosen(np.stack([each / sum(odds) for each in odds], axis=1))


@spelling(gather=0)
def differences_of_a_distribution_function(x):
    below = 1 / (1 + np.exp(x[0] * Y[0, :, None] - np.cumsum(np.exp(x[1:3]))))
    return chosen(np.diff(below, axis=1, prepend=0, append=1))


@spelling()
def powers_of_ratios(x):
    times, scales, shape = np.abs(Y[0]), np.exp(x[0] * Y[1]), np.exp(x[1])
    doses = LABELS / scales
    return np.sum(np.log(shape * (times / scales) ** (shape - 1)) - doses ** (1 + shape))


def model_of(function):
    @lj.model
    def model():
        lj.factor("f", function(lj.sample("x", lj.Flat(), shape=SIZE)))

    return model()


@pytest.mark.parametrize("name", SPELLINGS)
def test_value_gradient_and_size(name):
    function, most = SPELLINGS[name]
    model, rng = model_of(function), np.random.default_rng(1)
    x, direction = rng.normal(0, 0.4, SIZE), rng.normal(size=SIZE)
    value, gradient = lj.LogDensityFunction(model).value_and_grad(x)
    assert value == pytest.approx(function(x), rel=1e-11)
    slope = (function(x + 1e-6 * direction) - function(x - 1e-6 * direction)) / 2e-6
    assert gradient @ direction == pytest.approx(slope, rel=1e-6)
    nodes = topological(vectorise([link(trace_model(model)).log_density]))
    for op, count in most.items():
        assert sum(node.op == op for node in nodes) <= count


@pytest.mark.parametrize("stay", [0.3, 50.0])
def test_forward_algorithm_with_a_chance_of_leaving_that_rounds_to_zero(stay):
    def function(x):
        (p, q), weights, total = expit(x[:2]), np.array([0.5, 0.5]), 0.0
        for value in Y[0]:
            weights = weights * np.exp(-((value - x[2:4]) ** 2))
            total = total + np.log(weights.sum())
            weights = weights / weights.sum() @ np.array([[p, 1 - p], [1 - q, q]])
        return total

    density = lj.LogDensityFunction(model_of(function))
    assert "markov" in density.explain()
    assert_matches(density, function, np.r_[stay, stay, np.linspace(-1, 1, SIZE - 2)])


@pytest.mark.parametrize("axis", [0, None])
def test_shares_along_another_axis_are_no_softmax(axis):
    def function(x):
        odds = np.exp(Y[:3, :3] * x[:3])
        return lj.Categorical(probs=odds / odds.sum(axis=axis)).logpdf(LABELS[:3]).sum()

    assert lj.LogDensityFunction(model_of(function))(np.ones(SIZE)) == -np.inf


@pytest.mark.parametrize("states", [2, 4, 5])
@pytest.mark.parametrize("series", [1, 2, 3, 9])
def test_a_few_markov_chains_or_many(series, states):
    readings = np.random.default_rng(states).normal(size=(series, 21))
    first = np.ones(states) / states

    def moves(x):
        return lj.softmax(np.outer(x, x[::-1]), axis=1)

    def exact(x):
        weights = first
        for reading in readings.T:
            last = weights * stats.norm.pdf(reading[:, None], x)
            weights = last @ moves(x)
        return np.log(last.sum(axis=1)).sum()

    def likelihood(x):
        lj.sample("y", lj.HiddenMarkov(first, moves(x), lj.Normal(x, 1)), obs=readings)

    density = density_of(likelihood, states)
    assert density.explain().count("routine markov") == (series if series < 4 else 1)
    assert_matches(density, exact, np.linspace(-1, 2, states))


@pytest.mark.parametrize("reads_a_total", [False, True])
@pytest.mark.parametrize("count", [2, 3, 6])
def test_a_few_sites_by_group_become_one(count, reads_a_total):
    rng = np.random.default_rng(count)
    group, doses = rng.integers(count, size=97), rng.normal(size=97)
    outcomes = rng.poisson(2, 97)

    def total(x, log_mass):
        each = (
            log_mass(x[k] + x[-1] * doses[group == k], outcomes[group == k]).sum()
            for k in range(count)
        )
        first, *rest = each
        return sum(rest, first) + (np.sin(first) if reads_a_total else 0)

    def likelihood(x):
        lj.factor("y", total(x, lambda log_rate, y: lj.Poisson(log_rate=log_rate).logpdf(y)))

    def exact(x):
        return total(x, lambda log_rate, y: stats.poisson.logpmf(y, np.exp(log_rate)))

    density = density_of(likelihood, count + 1)
    assert (longest_loop(density) == 97) != reads_a_total
    assert_matches(density, exact, rng.normal(size=count + 1))
