"""Scans that run in blocks give what their steps give one by one."""

import numpy as np
import pytest

import logjoint as lj
from graph.rewrite_checks import Y, assert_matches, density_of
from logjoint.graph import build as g
from logjoint.graph.compile import ALL_PASSES, compile_function

RNG = np.random.default_rng(1)


def one_by_one(step, state, xs):
    ys = []
    for x in xs:
        state, y = step(state, x)
        ys.append(y)
    return state, np.array(ys)


def assert_scan_matches(terms, size, mark):
    density = density_of(lambda x: lj.factor("f", np.sum(terms(lj.scan, x))), size)
    assert mark in density.explain()
    assert_matches(density, lambda x: np.sum(terms(one_by_one, x)), RNG.normal(size=size) / 4)


@pytest.mark.parametrize("length", [16, 19, 67])
@pytest.mark.parametrize(("states", "is_steady"), [(2, True), (3, True), (4, True), (2, False)])
def test_states_that_mix_linearly(states, is_steady, length):
    def terms(scan, x):
        matrix = x[states:].reshape(states, states)

        def step(h, y):
            return matrix @ (h if is_steady else h * np.cos(y)) + y, h

        return np.sin(scan(step, x[:states], Y[:length])[1])

    assert_scan_matches(terms, states + states**2, "coupled_recurrence")


def test_the_adjoint_of_two_states_is_such_a_scan():
    def terms(scan, x):
        def step(carry, y):
            a, b = carry
            return (np.tanh(a * x[0] + b), np.sin(b * x[1] - a + y)), a * b

        return scan(step, (x[2], 0.5), Y[:50])[1]

    assert_scan_matches(terms, 3, "coupled_recurrence")


def test_blocks_that_overflow_give_way_to_the_steps():
    def likelihood(x):
        step = lambda h, _: (h[::-1] * np.array([1e200, 1e-200]) * x[0], None)  # noqa: E731
        lj.factor("f", lj.scan(step, np.array([1.0, 1e-200]), length=40)[0][0])

    value, gradient = density_of(likelihood, 1).value_and_grad([1.0])
    assert (value, gradient[0]) == (pytest.approx(1), pytest.approx(40))


def test_a_kalman_filter_stops_once_its_variance_settles():
    def terms(scan, x):
        noise, drift = np.exp(x[0]), np.exp(x[1])

        def step(carry, y):
            mean, variance = carry
            total = variance + noise
            after = (mean + variance / total * (y - mean), variance * noise / total + drift)
            return after, np.log(total) + (y - mean) ** 2 / total

        return scan(step, (0.0, 1.0), Y[:203])[1]

    assert_scan_matches(terms, 2, "until nothing changes")


@pytest.mark.parametrize("passes", [ALL_PASSES, ALL_PASSES - {"machine_code"}])
@pytest.mark.parametrize("rate", [0.5, 2.8, 3.2, 3.5, 3.83, 3.99])
def test_settled_and_unsettled_scans_keep_every_bit(rate, passes):
    """The logistic map dies out, settles, cycles with period 2, 4 or 3, or never repeats."""
    given, state = g.placeholder(()), g.placeholder(())
    after = state * (1.0 - state) * given
    _, (states,) = g.scan([state], [after], [g.constant(0.3)], [], [], [state], 2005)
    compiled = compile_function([given], [states], passes)
    assert "until nothing changes" in compiled.explain()
    expected = one_by_one(lambda h, _: (h * (1 - h) * rate, h), 0.3, range(2005))[1]
    assert np.array_equal(compiled(rate)[0], expected)


def test_many_points_of_a_scan_run_side_by_side_and_invalid_ones_alone():
    def last(scan, x):
        return scan(lambda h, y: (np.tanh(h * x[0] + y), h), np.log(x[1]), Y[:30])[0]

    density = density_of(lambda x: lj.factor("f", last(lj.scan, x)), 2)
    points = RNG.normal(size=(300, 2))
    expected = [last(one_by_one, x) if x[1] > 0 else -np.inf for x in points]
    values, gradients = density.value_and_grad(points)
    assert density(points) == pytest.approx(expected, rel=1e-12)
    assert values == pytest.approx(expected, rel=1e-12)
    assert gradients == pytest.approx(np.array([density.value_and_grad(x)[1] for x in points]))


def test_steps_that_nothing_reads_add_nothing_to_the_gradient():
    values = np.r_[np.ones(10), -100, np.ones(10)]

    def early_states(scan, x):
        with np.errstate(invalid="ignore"):
            states = scan(lambda h, y: (np.sqrt(h + x[0] * y) + h / 10,) * 2, 1.0, values)[1]
        return states[:8].sum()

    density = density_of(lambda x: lj.factor("f", early_states(lj.scan, x)), 1)
    assert_matches(density, lambda x: early_states(one_by_one, x), np.ones(1))


@pytest.mark.parametrize("width", [8, 13, 20])
def test_a_wide_scan_records_what_its_gradient_reads(width):
    def terms(scan, x):
        def step(h, y):
            gate = 1 / (1 + np.exp(x[width:].reshape(width, width) @ h))
            return gate * np.tanh(h + y) + np.sqrt(1 + h**2) / 3, h

        return scan(step, x[:width], Y[:30])[1] ** 2

    size = width + width**2
    assert_scan_matches(terms, size, "tanh")
    assert (
        density_of(lambda x: lj.factor("f", terms(lj.scan, x)), size).explain().count("tanh") == 1
    )


def test_a_wide_scan_within_another():
    def terms(scan, x):
        def outer(h, y):
            last, _ = scan(lambda v, z: (np.tanh(v * x[:6] + z * y), 0.0), h, Y[:7])
            return np.sin(last + x[6:]), last

        return scan(outer, x[6:], Y[:9])[1]

    assert_scan_matches(terms, 12, "repeat")


@pytest.mark.parametrize("options", [2, 4, 5])
@pytest.mark.parametrize("learners", [3, 9, 30, 70])
@pytest.mark.parametrize("by_index", [False, True])
def test_many_learners_with_a_few_options_each(options, learners, by_index):
    rng, everyone = np.random.default_rng(1), np.arange(learners)
    choices, rewards = rng.integers(options, size=(20, learners)), rng.normal(size=(20, learners))

    def step(rates, values, choice, is_chosen, reward):
        chances = lj.log_softmax(values, -1)[everyone, choice].sum()
        if by_index:
            values = values.copy()
            values[everyone, choice - options] += rates * (reward - values[everyone, choice])
            return values, chances
        return values + is_chosen * rates[:, None] * (reward[:, None] - values), chances

    def total(x):
        rates, start = lj.expit(x[0] + x[1] * everyone / learners), np.zeros((learners, options))
        rows = (choices, np.eye(options)[choices], rewards)
        return lj.scan(lambda values, row: step(rates, values, *row), start, rows)[1].sum()

    density = density_of(lambda x: lj.factor("f", total(x)), 2)
    assert_matches(density, total, np.array([-0.5, 1.0]))
