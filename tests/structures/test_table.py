"""Every composed distribution against its table row: values, gradients, batches and draws."""

import numpy as np
import pytest

import logjoint as lj
from logjoint.graph import build as g
from logjoint.graph.batching import batch
from logjoint.graph.derivative import pull_back
from logjoint.graph.evaluate import evaluate
from logjoint.graph.tracing import symbol
from structures.structured_cases import CASES

pytestmark = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def truths(case, arguments):
    return np.array([case.truth(x, *arguments) for x in np.array(case.values, dtype=float)])


def traced(case):
    inputs = [g.placeholder(np.shape(argument)) for argument in case.arguments]
    return inputs, case.make(*map(symbol, inputs))


def slopes(function, arguments, position, step=1e-6):
    result = np.zeros(np.shape(arguments[position]))
    for cell in np.ndindex(result.shape):
        change = np.zeros(result.shape)
        change[cell] = step
        ends = [
            function([*arguments[:position], arguments[position] + d, *arguments[position + 1 :]])
            for d in (change, -change)
        ]
        result[cell] = (ends[0] - ends[1]) / (2 * step)
    return result


def test_density(case):
    distribution = case.make(*case.arguments)
    distribution.check_parameters()
    expected = truths(case, case.arguments)
    assert distribution.logpdf(case.values) == pytest.approx(expected, rel=1e-11)
    assert distribution.logpdf(case.values[0]) == pytest.approx(expected[0], rel=1e-11)
    assert np.all(distribution.support.contains(np.array(case.values)))


def test_single_values_follow_the_parameters_though_they_share_a_program(case):
    for factor in (1.0, 1.01):
        arguments = [np.multiply(argument, factor) for argument in case.arguments]
        got = [case.make(*arguments).logpdf(x) for x in case.values]
        assert got == pytest.approx(truths(case, arguments), rel=1e-11)


def test_density_of_traced_values_and_parameters(case):
    inputs, distribution = traced(case)
    x = g.placeholder(np.shape(case.values))
    given = dict(zip([*inputs, x], [*case.arguments, np.array(case.values, float)], strict=True))
    (got,) = evaluate([distribution.logpdf(symbol(x)).node], given)
    assert got == pytest.approx(truths(case, case.arguments), rel=1e-11)


def test_gradient(case):
    inputs, distribution = traced(case)
    weights = np.linspace(1, 2, len(case.values))
    total = (distribution.logpdf(case.values) * weights).sum().node
    given = dict(zip(inputs, case.arguments, strict=True))
    gradients = evaluate(pull_back([total], [g.constant(1.0)], inputs, careful=True), given)
    for position, got in enumerate(gradients):
        expected = slopes(
            lambda moved: case.make(*moved).logpdf(case.values) @ weights, case.arguments, position
        )
        assert got == pytest.approx(expected, rel=1e-5, abs=1e-6)


def test_a_batch_of_parameters(case):
    inputs, distribution = traced(case)
    both = [np.stack([argument, np.multiply(argument, 1.01)]) for argument in case.arguments]
    stacked = dict(zip(inputs, map(g.constant, both), strict=True))
    (got,) = evaluate(batch([distribution.logpdf(case.values).node], stacked), {})
    assert got[1] == pytest.approx(truths(case, [each[1] for each in both]), rel=1e-11)

    def doubled(value, event_ndim):
        padding = (1,) * (event_ndim - np.ndim(value))
        lead = (2, 1, 1)[: 3 - (np.ndim(value) > event_ndim)]
        return np.broadcast_to(value, (*lead, *padding, *np.shape(value)))

    got = case.make(*case.arguments).map_parameters(doubled).logpdf(case.values)
    assert got.shape == (2, 1, len(case.values))
    assert got[1, 0] == pytest.approx(truths(case, case.arguments), rel=1e-11)


@pytest.mark.parametrize("in_graph", [False, True])
def test_draws_follow_the_density(case, in_graph):
    """The score has mean 0 only if draws come from the density."""
    count, rng = 4000, np.random.default_rng(1)
    shape = (count, *np.shape(case.values)[1:])
    distribution = case.make(*case.arguments)
    inputs, symbolic = traced(case)
    if in_graph and symbolic.can_sample:
        given = dict(zip(inputs, case.arguments, strict=True))
        (draws,) = evaluate([symbolic.draw_node(g.stream(), shape)], given, rng)
    else:
        draws = distribution.sample(rng, shape)
        assert np.issubdtype(draws.dtype, np.integer) == distribution.is_discrete
    assert draws.shape == shape
    assert np.isfinite(distribution.logpdf(draws)).all()
    if isinstance(distribution, lj.Ordered):
        return
    for position, argument in enumerate(case.arguments):
        change = 1e-6 * rng.normal(size=np.shape(argument))
        moved = [*case.arguments[:position], argument + change, *case.arguments[position + 1 :]]
        other = case.make(*moved)
        bounds = [(getattr(x, "lower", 0), getattr(x, "upper", 0)) for x in (distribution, other)]
        if bounds[0] == bounds[1]:
            scores = other.logpdf(draws) - distribution.logpdf(draws)
            assert abs(scores.mean()) <= 4.5 * scores.std() / np.sqrt(count) + 1e-14


def test_the_compiled_density(case, fallbacks):
    sizes = np.cumsum([np.size(argument) for argument in case.arguments])

    def arguments_of(flat):
        pieces = zip([0, *sizes], sizes, case.arguments, strict=False)
        return [flat[start:stop].reshape(np.shape(like)) for start, stop, like in pieces]

    @lj.model
    def model():
        flat = lj.sample("flat", lj.Flat(), shape=sizes[-1])
        lj.sample("y", case.make(*arguments_of(flat)), obs=case.values)

    point = np.concatenate([np.ravel(argument) for argument in case.arguments])
    value, gradient = lj.LogDensityFunction(model()).value_and_grad(point)
    assert value == pytest.approx(truths(case, case.arguments).sum(), rel=1e-10)
    expected = slopes(
        lambda x: case.make(*arguments_of(x[0])).logpdf(case.values).sum(), [point], 0
    )
    assert gradient == pytest.approx(expected, rel=1e-5, abs=1e-6)
    assert not fallbacks
