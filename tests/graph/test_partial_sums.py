"""A sum along one axis of a table, taken term by term."""

import numpy as np
import pytest
from scipy import special, stats

import logjoint as lj
from graph.rewrite_checks import X, Y, assert_matches, density_of, longest_loop

SITES, VISITS, MOST = 40, 14, 20
SEEN = np.floor(np.abs(Y[: SITES * VISITS]) * 1.5).reshape(SITES, VISITS)
PRESENT = np.arange(MOST)


@pytest.mark.parametrize("is_latent", [False, True])
def test_visits_to_sites_for_each_number_of_animals(is_latent, fallbacks):
    def logits(x):
        return x[0] * X[:SITES, :1] + x[1] * X[:VISITS, 1]

    def likelihood(x):
        if is_latent:
            present = lj.sample("n", lj.DiscreteUniform(0, MOST - 1), shape=SITES)
            lj.sample("y", lj.Binomial(present[:, None], logits=logits(x)), obs=SEEN)
        else:
            terms = lj.Binomial(PRESENT[:, None, None], logits=logits(x)).logpdf(SEEN)
            lj.factor("y", lj.logsumexp(terms.sum(axis=2), axis=0) - np.log(MOST))

    def exact(x):
        terms = stats.binom.logpmf(SEEN, PRESENT[:, None, None], special.expit(logits(x)))
        return np.sum(special.logsumexp(terms.sum(axis=2), axis=0) - np.log(MOST))

    density = density_of(likelihood, 2)
    assert_matches(density, exact, np.array([0.2, -0.3]))
    assert longest_loop(density) <= SITES * MOST
    assert not fallbacks


@pytest.mark.parametrize("axes", [0, 1, 2, (0, 1), (0, 2), (1, 2)], ids=str)
def test_terms_of_every_shape(axes):
    data = Y[:600].reshape(5, 20, 6)

    def total(x):
        a, b, c = x[:5, None, None], x[5:25, None], x[25:]
        table = a * b - data * c + np.sin(a * b * c) - b + data + 2.0 - a * c**2 / (1 + b**2)
        return np.tanh(0.01 * table.sum(axis=axes)).sum()

    assert_matches(density_of(lambda x: lj.factor("f", total(x)), 31), total, X[:31, 0].copy())
