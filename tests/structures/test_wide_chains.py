"""Chains of higher order and coupled chains, against NumPy's contraction of the same weights."""

import numpy as np
import pytest

import logjoint as lj
from logjoint.density.marginal.chains import Chains
from logjoint.graph import build as g
from logjoint.graph.batching import batch
from logjoint.graph.evaluate import evaluate
from structures.test_marginal import marginal_of


def of_order(order, length, start=0):
    return [tuple(range(t, t + order + 1)) for t in range(start, start + length - order)]


# For each structure, how many values each element has, and the elements that each term reads.
STRUCTURES = {
    "second order": ([2] * 40, of_order(2, 40)),
    "second order, three values": ([3] * 31, of_order(2, 31)),
    "third order": ([2] * 41, of_order(3, 41)),
    "two lengths and a stray": (
        [2] * 101,
        [*of_order(2, 30), *of_order(2, 30, 30), *of_order(2, 40, 60), (100,)],
    ),
    "coupled, with unlike counts": (
        [2, 3] * 24,
        [*((t, t + 2) for t in range(46)), *((t, t + 1) for t in range(0, 48, 2))],
    ),
    "ring": ([3] * 80, [(t, (t + 1) % 80) for t in range(80)]),
}


def weights_of(name):
    counts, scopes = STRUCTURES[name]
    rng = np.random.default_rng(0)
    return [rng.normal(size=[counts[x] for x in scope]) for scope in scopes]


@lj.model
def structured(name):
    counts, scopes = STRUCTURES[name]
    a = lj.sample("a", lj.Flat())
    z = [lj.sample(("z", t), lj.DiscreteUniform(0, count - 1)) for t, count in enumerate(counts)]
    for k, (scope, weights) in enumerate(zip(scopes, weights_of(name), strict=True)):
        lj.factor(("term", k), a * lj.asarray(weights)[tuple(z[x] for x in scope)])


def contracted(name, a, kept=()):
    """The summed weights, for each combination of the kept elements."""
    counts, scopes = STRUCTURES[name]
    terms = sorted(zip(scopes, weights_of(name), strict=True), key=lambda term: max(term[0]))
    table, axes = np.ones(()), []
    for k, (scope, weights) in enumerate(terms):
        present = sorted({*axes, *scope})
        needed = [x for x in present if x in kept or any(x in s for s, _ in terms[k + 1 :])]
        labels = ([present.index(x) for x in each] for each in (axes, scope, needed))
        table = np.einsum(table, next(labels), np.exp(a * weights), *labels)
        axes = needed
    return table / np.prod(counts, dtype=float)


@pytest.mark.parametrize("name", STRUCTURES)
def test_the_density_and_gradient(name, fallbacks):
    density = lj.LogDensityFunction(structured(name))
    assert any(type(x) is Chains and len(x.path.counts) > 1 for x in density.target.marginal._steps)
    value, gradient = density.value_and_grad([0.7])
    below, at, above = (np.log(contracted(name, 0.7 + d)) for d in (-1e-5, 0, 1e-5))
    assert value == pytest.approx(at, rel=1e-11)
    assert gradient[0] == pytest.approx((above - below) / 2e-5, rel=1e-7)
    assert not fallbacks


@pytest.mark.parametrize("name", STRUCTURES)
def test_draws_of_neighbours(name):
    graph, marginal = marginal_of(structured(name))
    stream, count = g.stream(), 4000
    draws = g.stack(list(marginal.posterior_draws(stream).values()))
    nodes = batch([draws], {stream: g.broadcast_to(stream, (count,))})
    (drawn,) = evaluate(nodes, {graph.latents[0].value: 0.7}, np.random.default_rng(1))
    for first in (0, 1, 14, 15, drawn.shape[1] - 2):
        expected = contracted(name, 0.7, (first, first + 1))
        seen = np.zeros(expected.shape)
        np.add.at(seen, tuple(drawn[:, first : first + 2].astype(int).T), 1)
        np.testing.assert_allclose(seen / count, expected / expected.sum(), atol=0.03)
