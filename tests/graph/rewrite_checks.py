"""Data and checks that the tests of the passes share."""

import numpy as np
import pytest

import logjoint as lj

_RNG = np.random.default_rng(0)
N = 600
X = _RNG.normal(size=(N, 3))
GROUP = _RNG.integers(0, 12, N)
Y = X @ [1.0, -2.0, 0.5] + _RNG.normal(size=N)
HITS = (_RNG.uniform(size=N) < 0.4).astype(int)


def density_of(likelihood, size):
    @lj.model
    def model():
        likelihood(lj.sample("x", lj.Flat(), shape=size))

    return lj.LogDensityFunction(model())


def longest_loop(density):
    heads = [line for line in density.explain().splitlines() if line.strip().startswith("loop")]
    return max(np.prod(eval(head.strip()[5:-1])) for head in heads)


def assert_matches(density, exact, x, rel=1e-11):
    value, gradient = density.value_and_grad(x)
    steps = 1e-6 * np.eye(len(x))
    differences = [(exact(x + step) - exact(x - step)) / 2e-6 for step in steps]
    assert value == pytest.approx(exact(x), rel=rel)
    assert density(x) == pytest.approx(value, rel=1e-13)
    assert gradient == pytest.approx(differences, rel=1e-5, abs=1e-4)
