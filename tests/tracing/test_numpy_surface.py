"""Every case of the table, against NumPy's values and against finite differences."""

import inspect

import numpy as np
import pytest

from logjoint.graph import build as g
from logjoint.graph.compile import BatchedFunction, compile_function
from logjoint.graph.derivative import gradients
from logjoint.graph.evaluate import evaluate
from logjoint.graph.tracing import as_traced, explore, symbol
from tracing.inputs import INPUTS
from tracing.numpy_cases import CASES


def outputs(case, inputs):
    with np.errstate(all="ignore"):
        result = case(**inputs)
    return result if isinstance(result, tuple) else (result,)


def by_interpreter(inputs, roots, values):
    return evaluate(roots, dict(zip(inputs, values, strict=True)))


def by_executor(inputs, roots, values):
    return compile_function(inputs, roots)(*values)


def in_a_batch(inputs, roots, values):
    stacked = [np.stack([value] * 5) for value in values]
    return [x[3] for x in BatchedFunction(inputs, roots, inputs)(*stacked)]


@pytest.mark.parametrize("run", [by_interpreter, by_executor, in_a_batch])
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_match_numpy(name, run):
    case, reference = CASES[name]
    values = {key: INPUTS[key] for key in inspect.signature(case).parameters}
    nodes = {key: g.placeholder(value.shape, key) for key, value in values.items()}
    symbols = {key: symbol(node, values[key].dtype) for key, node in nodes.items()}
    (path,) = explore(lambda: [as_traced(x) for x in outputs(case, symbols)])
    expected = [np.asarray(x) for x in outputs(reference, values)]

    rng = np.random.default_rng(0)
    weights = [rng.normal(size=x.shape) for x in expected]
    assert [x.shape for x in path.result] == [x.shape for x in expected]
    total = sum((x * weight).sum() for x, weight in zip(path.result, weights, strict=True))
    real = [key for key in values if values[key].dtype.kind == "f"]
    slopes = gradients(total.node, [nodes[key] for key in real])
    roots = [x.node for x in path.result] + slopes
    found = run(list(nodes.values()), roots, list(values.values()))

    for traced, got, wanted in zip(path.result, found, expected, strict=False):
        np.testing.assert_allclose(got, wanted.astype(float), rtol=1e-11, atol=1e-13)
        assert traced.dtype.kind == wanted.dtype.kind or wanted.dtype == object

    def weighted(key, change):
        moved = outputs(reference, values | {key: values[key] + change})
        return sum(np.sum(np.asarray(x, float) * w) for x, w in zip(moved, weights, strict=True))

    for key, slope in zip(real, found[len(expected) :], strict=True):
        step = 1e-6 * rng.normal(size=slope.shape)
        difference = (weighted(key, step) - weighted(key, -step)) / 2
        assert np.sum(slope * step) == pytest.approx(difference, rel=1e-6, abs=1e-12), key


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name][0] is not CASES[name][1]])
def test_own_functions_take_concrete_values(name):
    case, reference = CASES[name]
    values = {key: INPUTS[key] for key in inspect.signature(case).parameters}
    for got, wanted in zip(outputs(case, values), outputs(reference, values), strict=True):
        assert isinstance(got, np.ndarray | np.float64)
        np.testing.assert_allclose(got, wanted, rtol=1e-11, atol=1e-13)
