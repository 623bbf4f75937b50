"""Loops must keep their values and gradients, and end up with a size that ignores their length."""

from collections import Counter

import numpy as np
import pytest

from logjoint.graph import build as g
from logjoint.graph.builder import Builder
from logjoint.graph.derivative import gradients
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import remake, topological
from logjoint.graph.passes.vectorise import vectorise
from logjoint.graph.strides import Placement

SIZE = 700
LOOPS = {}


def loop(*ops):
    """Registers a generator of terms, with the ops that its array form must have."""

    def register(function):
        LOOPS[function.__name__] = function, ops
        return function

    return register


def item(x, index):
    return g.view(x, lambda a: a[index])


def tanh(x):
    return g.apply("tanh", x)


def miss(x, value):
    return g.apply("square", x - value)


@loop("matmul")
def regression_by_columns(x, rng, n):
    for row in rng.choice([0.0, 1.0, 0.3, -2.0], (n, 4)):
        yield miss(item(x, 9) + sum(row[k] * item(x, k) for k in range(4)), rng.normal())


@loop("matmul")
def regression_by_dot_products(x, rng, n):
    for row in rng.normal(size=(n, 3)):
        yield miss(g.matmul(g.constant(row), item(x, slice(2, 5))), rng.normal())


@loop("matmul")
def regression_that_skips_zeros(x, rng, n):
    for row in rng.choice([0.0, 0.7, -2.0], (n, 9), p=[0.3, 0.35, 0.35]):
        yield miss(sum((row[k] * item(x, k) for k in range(9) if row[k]), item(x, 9)), 1.0)


@loop("gather")
def shared_group_effects(x, rng, n):
    effects = [item(x, 0) + tanh(item(x, 1) * item(x, 2 + j)) for j in range(10)]
    for j in rng.integers(10, size=n):
        yield miss(effects[j] + item(x, 20) * rng.normal(), rng.normal())


@loop("gather")
def views_of_views(x, rng, n):
    rows = [g.make("view", (x,), (3,), Placement(3 * j, (1,))) for j in range(20)]
    for j, k in rng.integers((20, 3), size=(n, 2)).tolist():
        yield miss(g.make("view", (rows[j],), (), Placement(k, ())), rng.normal())


@loop("scatter")
def rows_of_uneven_length(x, rng, n):
    for count in rng.integers(1, 6, n):
        yield tanh(sum(tanh(item(x, int(k))) for k in rng.integers(SIZE, size=count)))


@loop()
def differences_of_shared_values(x, rng, n):
    values = [tanh(item(x, t) * rng.normal()) for t in range(n)]
    for t in range(1, n):
        yield miss(values[t], values[t - 1])


@loop()
def branches_on_data(x, rng, n):
    for t in range(n):
        yield -tanh(item(x, t)) if rng.random() < 0.5 else g.apply("exp", item(x, t) * 0.3)


@loop()
def small_matrices(x, rng, n):
    weights = g.reshape(item(x, slice(6)), (2, 3))
    for t in range(n):
        inputs = g.stack([item(x, t), g.constant(rng.normal()), tanh(item(x, t + 1))])
        hidden = tanh(g.matmul(weights, inputs))
        yield g.logsumexp(hidden) * item(hidden, int(rng.integers(2)))


@loop()
def stacked_then_used_whole(x, rng, n):
    items = [tanh(item(x, t)) if t % 3 else g.constant(rng.normal()) for t in range(n)]
    yield g.reduce_sum(miss(g.stack(items), rng.normal(size=n)))


@loop("gather", "matmul")
def groups_of_uneven_size(x, rng, n):
    start = 0
    for j, size in enumerate(rng.integers(2, 12, n // 10)):
        own = g.matmul(g.constant(rng.normal(size=(size, 2))), item(x, slice(2 * j, 2 * j + 2)))
        common = g.matmul(g.constant(rng.normal(size=(size, 3))), item(x, slice(3)))
        rows = item(x, slice(start, start + size)) + g.gather(x, rng.integers(9, size=size))
        yield g.reduce_sum(miss(own + common + tanh(item(x, j)) * rows, rng.normal(size=size)))
        start += size


@loop("recurrence")
def autoregression(x, rng, n):
    rate, state = tanh(item(x, 0)), g.apply("exp", item(x, 1))
    for t in range(n):
        yield miss(state, rng.normal())
        state = rate * state + item(x, 2 + t)


@loop("recurrence")
def error_correction(x, rng, n):
    level = g.constant(0.0)
    for value in rng.normal(size=n):
        error = value - level
        level = level + g.apply("expit", item(x, 0)) * error
        yield g.apply("square", error)


@loop("recurrence")
def running_total(x, rng, n):
    total = item(x, 0)
    for t in range(1, n):
        total = total + item(x, t)
        yield miss(total, rng.normal())


@loop("recurrence")
def doses_now_and_then(x, rng, n):
    amount = item(x, 0)
    for _ in range(n):
        amount = amount * g.apply("expit", item(x, 1) * rng.random())
        if rng.random() < 0.3:
            amount = amount + item(x, 2) * rng.random()
        yield miss(amount, rng.normal())


@loop("recurrence")
def one_recurrence_feeds_another(x, rng, n):
    error, variance = item(x, 0), g.apply("exp", item(x, 1))
    for value in rng.normal(size=n):
        variance = 0.1 + 0.2 * g.apply("square", error) + g.apply("expit", item(x, 2)) * variance
        error = value - tanh(item(x, 3)) * error
        yield g.apply("square", error) / variance + g.apply("log", variance)


@loop("recurrence")
def panel(x, rng, n):
    for person in range(9):
        state = item(x, person)
        for _ in range(n // 4):
            state = tanh(item(x, 10 + person)) * state + rng.normal()
            yield miss(state, rng.normal())


@loop("recurrence")
def uneven_panel_with_doses(x, rng, n):
    for person in range(9):
        state = item(x, person)
        for _ in range(n // 4 + person):
            state = tanh(item(x, 10 + person)) * state
            if rng.random() < 0.4:
                state = state + item(x, 30) * rng.normal()
            yield miss(state, rng.normal())


@loop("recurrence")
def layers_that_feed_each_other(x, rng, n):
    states = [item(x, layer) for layer in range(4)]
    for value in rng.normal(size=n):
        for layer in range(4):
            value = states[layer] = item(x, 9) * 0.1 * states[layer] + tanh(g.as_node(value))
        yield miss(value, 1.0)


@loop("scan")
def second_order(x, rng, n):
    older, newer = item(x, 0), item(x, 1)
    for _ in range(n):
        older, newer = newer, 0.5 * newer + 0.3 * tanh(item(x, 2)) * older + rng.normal()
        yield miss(newer, rng.normal())


@loop("scan")
def two_coupled_states(x, rng, n):
    susceptible, infected = g.constant(0.99), g.constant(0.01)
    for _ in range(n):
        new = g.apply("expit", item(x, 0)) * susceptible * infected
        susceptible, infected = susceptible - new, infected + new - 0.1 * infected
        yield miss(new, rng.random())


@loop("markov")
def only_the_last_state_is_used(x, rng, n):
    forward, moves = item(x, slice(3)), g.reshape(item(x, slice(3, 12)), (3, 3))
    for value in rng.normal(size=n):
        forward = g.logsumexp(moves + forward, 1) - miss(item(x, slice(12, 15)), value)
    yield g.logsumexp(forward)


def total_of(name, n, x):
    return sum(LOOPS[name][0](x, np.random.default_rng(n), n), g.constant(0.0))


def shared(root):
    """The graph with equal nodes made one."""
    new = {}
    with Builder():
        for node in topological([root]):
            if node.is_constant:
                new[node] = g.constant(node.attr)
            else:
                new[node] = remake(node, map(new.get, node.args)) if node.args else node
    return new[root]


def assert_same(before, after, x):
    point = {x: np.random.default_rng(0).normal(0, 0.7, x.shape)}
    expected, got = (evaluate([y, *gradients(y, [x])], point) for y in (before, after))
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("n", [1, 9, 90])
@pytest.mark.parametrize("name", LOOPS)
def test_value_and_gradient_are_kept(name, n):
    x = g.placeholder((SIZE,))
    before = total_of(name, n, x)
    assert_same(before, vectorise([before])[0], x)


@pytest.mark.parametrize("name", LOOPS)
def test_repeated_subexpressions_may_be_shared(name):
    x = g.placeholder((SIZE,))
    before = shared(total_of(name, 60, x))
    assert_same(before, vectorise([before])[0], x)


@pytest.mark.parametrize("name", LOOPS)
def test_a_long_loop_becomes_a_few_array_ops(name):
    after = vectorise([total_of(name, 600, g.placeholder((SIZE,)))])
    ops = Counter(node.op for node in topological(after) if node.args)
    assert ops.total() < 200, ops
    assert set(LOOPS[name][1]) <= set(ops), ops
    assert ("scan" in ops) == ("scan" in LOOPS[name][1])


def test_many_roots_are_computed_together():
    x = g.placeholder((300,))
    roots = [g.apply("exp", item(x, t) * float(t % 7)) for t in range(300)]
    roots += [roots[0], x, g.constant(2.0), item(x, 4)]
    after, point = vectorise(roots), {x: np.linspace(-1, 1, 300)}
    assert sum(node.op == "exp" for node in topological(after)) == 1
    for got, expected in zip(evaluate(after, point), evaluate(roots, point), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-14)


def test_an_infinite_term_stays_in_the_rows_that_have_it():
    x = g.placeholder((3,))
    rows = [sum((item(x, k) for k in range(t % 3 + 1)), item(x, 0)) for t in range(30)]
    [after] = vectorise([g.stack(rows)])
    [got] = evaluate([after], {x: [1.0, 2.0, -np.inf]})
    np.testing.assert_array_equal(got, [2.0, 4.0, -np.inf] * 10)


def test_an_array_graph_is_left_alone():
    x = g.placeholder((1000,))
    root = g.reduce_sum(miss(tanh(x), np.arange(1000.0))) + item(x, 0)
    assert vectorise([root]) == [root]
