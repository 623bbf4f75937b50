"""A loop of sites with one composed distribution must equal the sum of their `logpdf`s."""

import numpy as np
import pytest

import logjoint as lj
from logjoint.graph.compile import ALL_PASSES
from logjoint.graph.node import topological
from logjoint.modeling.symbolic import trace_model

COUNT = 21
RNG = np.random.default_rng(0)
X, LABELS = RNG.normal(size=COUNT), RNG.integers(3, size=COUNT)
ROWS = RNG.normal(size=(COUNT, 3))


def shares(a):
    return np.exp(a) / np.exp(a).sum()


# Each gives a turn's distribution and observation, from three parameters.
TURNS = {
    "choice": lambda a, n: (lj.Categorical(logits=a * X[n]), LABELS[n]),
    "row of choices": lambda a, n: (lj.Categorical(probs=shares(a * X[n])), LABELS[n : n + 2]),
    "rating": lambda a, n: (lj.OrderedLogistic(a[0] * X[n], np.cumsum(a[1:] ** 2)), LABELS[n]),
    "mixture": lambda a, n: (lj.Mixture(shares(a), lj.Normal(a, 1 + X[n] ** 2)), X[n]),
    "listed mixture": lambda a, n: (
        lj.Mixture([0.3, 0.7], [lj.Normal(a[0] * X[n], 1), lj.StudentT(4, a[1], 2)]),
        ROWS[n],
    ),
    "moving bound": lambda a, n: (lj.Truncated(lj.Normal(a[0], 2), lower=X[n] - 1), X[n]),
    "either side": lambda a, n: (
        lj.Truncated(lj.Normal(a[0], 2), **{"lower" if n % 2 else "upper": X[n]}),
        X[n],
    ),
    "censored": lambda a, n: (lj.Censored(lj.Normal(a[0] * X[n], 1), upper=0.2), min(X[n], 0.2)),
    "zeros": lambda a, n: (
        lj.ZeroInflated(lj.Poisson(log_rate=a[0] * X[n]), shares(a)[1]),
        LABELS[n],
    ),
    "correlated": lambda a, n: (
        lj.MultivariateNormal(a * X[n], cov=np.eye(3) + np.outer(a, a) * (n % 3)),
        ROWS[n],
    ),
    "counts": lambda a, n: (lj.Multinomial(n + 3, logits=a), np.array([n, 1, 2])),
    "proportions": lambda a, n: (lj.Dirichlet(np.exp(a * X[n])), shares(ROWS[n])),
    "sequence": lambda a, n: (
        lj.HiddenMarkov(shares(a), np.stack([shares(a * k) for k in range(3)]), lj.Normal(a, 1)),
        ROWS[n],
    ),
    "ordered": lambda a, n: (lj.Ordered(lj.Normal(a[0] * X[n], 1)), np.sort(ROWS[n])),
}


@lj.model
def looped(turn):
    a = lj.sample("a", lj.Flat(), shape=3)
    for n in range(COUNT - 1):
        distribution, value = turn(a, n)
        lj.sample(("y", n), distribution, obs=value)


@pytest.mark.parametrize("name", TURNS)
def test_value_and_gradient(name):
    def expected(a):
        pairs = (TURNS[name](a, n) for n in range(COUNT - 1))
        return sum(np.sum(distribution.logpdf(value)) for distribution, value in pairs)

    model, a = looped(TURNS[name]), np.array([0.4, -0.7, 0.9])
    assert any(node.op == "deferred" for node in topological([trace_model(model).log_joint()]))
    value, gradient = lj.LogDensityFunction(model).value_and_grad(a)
    assert value == pytest.approx(expected(a), rel=1e-12)
    slopes = [(expected(a + step) - expected(a - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-6)


def test_without_vectorising():
    model, a = looped(TURNS["rating"]), np.array([0.4, -0.7, 0.9])
    plain = lj.LogDensityFunction(model, passes=ALL_PASSES - {"vectorise"})
    assert plain(a) == pytest.approx(lj.LogDensityFunction(model)(a), rel=1e-12)


def test_a_late_fault_names_its_own_site():
    def turn(a, n):
        return lj.Categorical(logits=a), 3 if n == 15 else 0

    with pytest.raises(lj.ModelError, match=r"site 'y\[15\]'.*outside the support"):
        lj.LogDensityFunction(looped(turn))


def test_a_late_nan_names_its_own_site():
    def turn(a, n):
        return lj.Truncated(lj.Normal(a[0] * (np.nan if n == 15 else 1), 1), lower=0), 1.0

    with pytest.raises(lj.ModelError, match=r"site 'y\[15\]'.*NaN"):
        lj.LogDensityFunction(looped(turn))


@pytest.mark.filterwarnings("ignore:these draws")
def test_each_site_keeps_its_own_likelihood():
    model = looped(TURNS["choice"])
    fit = lj.mcmc(model, chains=1, warmup=20, draws=5, rng=0, progress=False)
    a = fit["a"][0, -1]
    expected = lj.Categorical(logits=a * X[:-1, None]).logpdf(LABELS[:-1])
    np.testing.assert_allclose(lj.pointwise_log_likelihood(model, fit)["y"][0, -1], expected)


DOSES = np.abs(X) * (LABELS > 0)


def hill(a, doses):
    return doses ** np.exp(a[0]) / (np.exp(a[1]) ** np.exp(a[0]) + doses ** np.exp(a[0]))


def growth(a, state, dose):
    return (0.5 + dose + state) ** np.tanh(a[2])


def in_a_loop(a):
    state = 1.0
    for dose in DOSES:
        state = growth(a, state, dose)
    return state + sum(hill(a, dose) for dose in DOSES)


def in_a_scan(a):
    state, terms = lj.scan(lambda state, x: (growth(a, state, x), hill(a, x)), 1.0, DOSES)
    return state + terms.sum()


@pytest.mark.parametrize("passes", [ALL_PASSES, frozenset()])
@pytest.mark.parametrize("spelling", [in_a_loop, in_a_scan])
def test_powers_of_scalars_some_of_them_zero(spelling, passes):
    model = lj.model(lambda: lj.factor("f", spelling(lj.sample("a", lj.Flat(), shape=3))))()
    a = np.array([0.3, -0.2, 0.6])
    value, gradient = lj.LogDensityFunction(model, passes=passes).value_and_grad(a)
    slopes = [(in_a_loop(a + step) - in_a_loop(a - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    assert value == pytest.approx(in_a_loop(a), rel=1e-12)
    assert gradient == pytest.approx(slopes, rel=1e-7)
