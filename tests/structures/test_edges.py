"""Composed distributions at the extremes, and the mistakes that users make with them."""

import mpmath
import numpy as np
import pytest
from scipy import special, stats

import logjoint as lj
from logjoint.graph import build as g
from logjoint.graph.evaluate import evaluate
from logjoint.graph.ops.markov import path_shares, sum_over_paths
from logjoint.graph.tracing import symbol
from structures.structured_cases import CASES

INF = np.inf
EYE = np.eye(2)
STICKY = np.array([[0.9, 0.1], [0.2, 0.8]])


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(60):
        yield


def close(truth):
    return pytest.approx(float(truth), rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("size", 10.0 ** np.arange(-8, 15, 2))
def test_parameters_of_every_size(size):
    log, gamma, big = mpmath.log, mpmath.loggamma, mpmath.mpf(size)
    shares = np.array([0.25, 0.25, 0.5])
    dirichlet = gamma(4 * big) - 2 * gamma(big) - gamma(2 * big) - (6 * big - 5) * log(2)
    assert lj.Dirichlet(4 * size * shares).logpdf(shares) == close(dirichlet)
    student = -log(2 * mpmath.pi) - (big + 2) / 2 * mpmath.log1p(5 / big)
    assert lj.MultivariateStudentT(size, 0, cov=EYE).logpdf([1, 2]) == close(student)
    lkj = gamma(big + 0.5) - gamma(big) - log(mpmath.pi) / 2
    assert lj.LKJCholesky(2, size).logpdf(EYE) == close(lkj)
    if size >= 1:
        counts = gamma(4 * big + 1) - 2 * gamma(big + 1) - gamma(2 * big + 1) - 6 * big * log(2)
        assert lj.Multinomial(4 * size, probs=shares).logpdf(4 * size * shares) == close(counts)
        df = 4 * big
        wishart = (df - 3) * log(df) - df - df * log(2) - log(mpmath.pi) / 2
        wishart -= gamma(df / 2) + gamma((df - 1) / 2)
        assert lj.Wishart(4 * size, EYE).logpdf(4 * size * EYE) == close(wishart)


@pytest.mark.parametrize("predictor", [-1e6, -800, -30, 0.3, 40, 800])
@pytest.mark.parametrize("gap", [1e-12, 1e-3, 5, 900])
def test_ordered_logistic_in_the_tails(predictor, gap):
    cutpoints = [0.5, 0.5 + gap]
    low, high = (mpmath.mpf(each) - predictor for each in cutpoints)
    ends = (1 + mpmath.exp(low)) * (1 + mpmath.exp(high))
    expected = [
        -mpmath.log1p(mpmath.exp(-low)),
        mpmath.log((mpmath.exp(high) - mpmath.exp(low)) / ends),
    ]
    distribution = lj.OrderedLogistic(predictor, cutpoints)
    assert distribution.logpdf([0, 1]) == pytest.approx(np.array(expected, float), rel=1e-9)
    assert distribution.logsf(1) == pytest.approx(float(-mpmath.log1p(mpmath.exp(high))), rel=1e-9)


@pytest.mark.parametrize("lower", [-30.0, 1.0, 10.0, 40.0, 1e4])
@pytest.mark.parametrize("width", [1e-10, 1e-3, 1.0, INF])
def test_truncation_narrow_and_far(lower, width):
    upper = lower + width
    x = lower + min(width / 2, 0.01)
    sign = 1 if lower > 0 else -1
    mass = abs(mpmath.ncdf(-sign * lower) - mpmath.ncdf(-sign * upper))
    distribution = lj.Truncated(lj.Normal(0, 1), lower, upper)
    assert distribution.logpdf(x) == close(mpmath.log(mpmath.npdf(x) / mass))
    assert distribution.support.contains(distribution.sample(1, 20)).all()


@pytest.mark.parametrize(
    ("distribution", "x", "expected"),
    [
        (lj.Categorical(logits=[800, -800, 0]), [1, 3, -1, 0.5], [-1600, -INF, -INF, -INF]),
        (lj.Categorical(probs=[0.5, 0, 0.5]), [1, np.nan], [-INF, -INF]),
        (
            lj.Dirichlet([1, 2, 1]),
            [[0, 0.5, 0.5], [0.5, 0, 0.5], [1, 1, -1]],
            [np.log(3), -INF, -INF],
        ),
        (lj.Multinomial(2, probs=[0, 1]), [[0, 2], [1, 1], [0, 1], [-1, 3]], [0, -INF, -INF, -INF]),
        (lj.Multinomial(0, logits=[-INF, 0]), [0, 0], 0),
        (lj.MultivariateStudentT(INF, 0, cov=EYE), [1, 2], -2.5 - np.log(2 * np.pi)),
        (lj.MultivariateNormal(0, cov=EYE), [[INF, 0], [1e200, 0]], [-INF, -INF]),
        (lj.LKJCholesky(2, 1), [[[1, 0], [1, 1]], [[1, 0], [0, -1]]], [-INF, -INF]),
        (lj.Wishart(3, EYE), [[[1, 2], [2, 1]], [[1, 0], [0.5, 1]]], [-INF, -INF]),
        (lj.Ordered(lj.Flat()), [[0, 1], [1, 0]], [0, -INF]),
        (lj.Censored(lj.Exponential(1), upper=900), [900, 901], [-900, -INF]),
        (lj.Censored(lj.Exponential(1), upper=[2, INF]), [2, 2], [-2, -2]),
        (lj.Censored(lj.Exponential(1), upper=[2, INF]), 1, np.array([-1, -1])),
        (lj.ZeroInflated(lj.Poisson(rate=900), [0, 1]), [0, 1], [-900, -INF]),
        (lj.Mixture([0, 1], lj.Exponential([1, 900])), [1, -1], [np.log(900) - 900, -INF]),
        (lj.HiddenMarkov([1, 0], EYE, lj.Poisson(rate=[0, 1])), [[0, 0], [0, 1]], [0, -INF]),
        (lj.HiddenMarkov([1, 0], EYE, lj.Poisson(rate=[0, 1])), [], 0),
    ],
)
def test_boundaries(distribution, x, expected):
    got = distribution.logpdf(x)
    assert np.shape(got) == np.shape(expected)
    assert got == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if np.ndim(case.values) == 1],
    ids=lambda case: case.name,
)
def test_tails_add_up_the_density(case):
    distribution = case.make(*case.arguments)
    draws = distribution.sample(1, 4000)
    points = np.array([-9.0, *case.values, 0.5, 30.0])
    below, above = np.exp(distribution.logcdf(points)), np.exp(distribution.logsf(points))
    assert below + above == pytest.approx(1, abs=1e-12)
    assert below == pytest.approx((draws <= points[:, None]).mean(axis=1), abs=0.03)
    if distribution.is_discrete:
        every = np.arange(31)
        masses = np.exp(distribution.logpdf(every))
        assert below == pytest.approx((every <= points[:, None]) @ masses, abs=1e-12)


def in_logs(initial, transitions, emissions):
    """The total and the state probabilities of one chain."""
    forward, backward = [initial + emissions[:, 0]], [np.zeros(len(initial))]
    for t in range(1, emissions.shape[1]):
        forward.append(special.logsumexp(forward[-1][:, None] + transitions, 0) + emissions[:, t])
        backward.append(special.logsumexp(transitions + emissions[:, -t] + backward[-1], 1))
    total = special.logsumexp(forward[-1])
    return total, np.exp(np.array(forward) + backward[::-1] - total).T


@pytest.mark.parametrize(
    ("count", "chains"), [(1, 2), (2, 1), (2, 9), (3, 1), (3, 3), (4, 1), (4, 3), (5, 1), (5, 2)]
)
@pytest.mark.parametrize("spread", [1, 30, 1000])
@pytest.mark.parametrize("moves", ["free", "rare", "onward", "none"])
def test_paths_are_not_lost_to_underflow(count, chains, spread, moves):
    rng = np.random.default_rng(count + chains)
    emissions = spread * rng.normal(size=(count, 41, chains))
    # The last state looks hopeless from either end, and is the likeliest over all.
    emissions[-1] += spread * np.repeat([-4, 9, -4], [12, 17, 12])[:, None]
    penalty = {
        "free": 0,
        "rare": -900 * (1 - np.eye(count)),
        "onward": np.where(np.tri(count, k=-1), -INF, 0),
        "none": np.where(np.eye(count), 0, -INF),
    }[moves]
    transitions = (rng.normal(size=(chains, 1, count, count)) + penalty).transpose(2, 3, 1, 0)
    initial = rng.normal(size=(count, chains))
    nodes = [g.constant(each) for each in (initial, transitions, emissions)]
    totals, (moved, states) = sum_over_paths(*nodes).value, path_shares(*nodes)
    for chain in range(chains):
        total, shares = in_logs(
            initial[:, chain], transitions[:, :, 0, chain], emissions[..., chain]
        )
        assert totals[chain] == pytest.approx(total, rel=1e-13)
        np.testing.assert_allclose(states.value[..., chain], shares, atol=1e-9)
        np.testing.assert_allclose(
            moved.value[..., 0, chain].sum(0), shares[:, 1:].sum(1), atol=1e-8
        )


def test_single_categories_are_drawn_as_an_array_of_them_is():
    distribution, rng = lj.Categorical(probs=[0.2, 0.0, 0.5, 0.3, 0.0]), np.random.default_rng(3)
    assert [distribution.sample(rng) for _ in range(200)] == list(distribution.sample(3, 200))


def test_ordered_draws():
    assert lj.Ordered(lj.Uniform(0, 1)).sample(1, (4000, 3)).mean(0) == pytest.approx(
        [0.25, 0.5, 0.75], abs=0.02
    )
    gaps = np.diff(lj.Ordered(lj.Normal([1, 0], 1)).sample(1, (4000, 2))).ravel()
    assert stats.kstest(gaps, stats.truncnorm(2**-0.5, INF, -1, 2**0.5).cdf).pvalue > 1e-3


def test_sparse_dirichlet_draws_stay_inside():
    distribution = lj.Dirichlet(np.full(4, 1e-3))
    assert np.isfinite(distribution.logpdf(distribution.sample(1, (200, 4)))).all()


@pytest.mark.parametrize(
    ("make", "bad", "x"),
    [
        (lambda p: lj.Categorical(probs=p), [0.5, 0.6], 0),
        (lambda p: lj.Categorical(probs=p), [1.5, -0.5], 0),
        (lambda p: lj.Categorical(probs=p[np.array([1, 0, 1])]), [[1, 0], [0.5, 0.6]], [0, 0, 0]),
        (lambda p: lj.Multinomial(1, probs=p), [0.5, 0.6], [1, 0]),
        (lambda c: lj.OrderedLogistic(0, c), [1, 0], 0),
        (lj.Dirichlet, [1, -0.5], [0.5, 0.5]),
        (lambda a: lj.MultivariateNormal(0, cov=a), [[1, 0], [0.5, 1]], [0, 0]),
        (lambda a: lj.MultivariateNormal(0, precision=a), [[1, 2], [2, 1]], [0, 0]),
        (lambda a: lj.MultivariateNormal(0, scale_tril=a), [[1, 0.5], [0.5, 1]], [0, 0]),
        (lambda df: lj.Wishart(df, EYE), 1, EYE),
        (lambda c: lj.LKJCholesky(2, c), 0, EYE),
        (lambda w: lj.Mixture(w, lj.Normal([0, 1], 1)), [1, 1], 0),
        (lambda s: lj.Mixture([0.5, 0.5], lj.Normal(0, s)), [1, -1], 0),
        (lambda p: lj.ZeroInflated(lj.Poisson(rate=1), p), -0.5, 1),
        (lambda b: lj.Truncated(lj.Gamma(2, 1), upper=b), -1, -2),
        (lambda a: lj.HiddenMarkov([1, 0], a, lj.Normal([0, 1], 1)), STICKY.T, [0, 0]),
    ],
)
def test_invalid_parameters_are_named_if_known_and_never_scored(make, bad, x):
    bad = np.array(bad, dtype=float)
    with pytest.raises(lj.ModelError, match="expected"):
        make(bad).check_parameters()
    given = g.placeholder(bad.shape)
    (got,) = evaluate([make(symbol(given)).logpdf(x).node], {given: bad})
    assert not got.sum() > -INF


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lj.Categorical(probs=0.5), "a vector"),
        (lambda: lj.Dirichlet([1, 1]).logpdf([0.2, 0.3, 0.5]), r"ends in \(2,\)"),
        (lambda: lj.MultivariateNormal([0, 0, 0], cov=EYE), "loc"),
        (lambda: lj.MultivariateNormal([0, 0], cov=[1, 1]), "square matrix"),
        (lambda: lj.LKJCholesky(1.5, 2), "dimension"),
        (lambda: lj.Truncated(lj.Normal, 0), "distribution of numbers"),
        (lambda: lj.Truncated(lj.Dirichlet([1, 1]), 0), "distribution of numbers"),
        (lambda: lj.Ordered(lj.Poisson(rate=1)), "continuous"),
        (lambda: lj.Mixture([0.5, 0.5], lj.Normal([0, 1, 2], 1)), "2 components"),
        (lambda: lj.Mixture([0.5, 0.5], [lj.Normal(0, 1), lj.Poisson(rate=1)]), "all discrete"),
        (lambda: lj.HiddenMarkov([1, 0, 0], STICKY, lj.Normal([0, 1], 1)), "transition"),
        (lambda: lj.Censored(lj.Normal(0, 1), 0).support.transform, "single points"),
    ],
)
def test_a_mistake_is_explained(call, words):
    with pytest.raises(lj.ModelError, match=words):
        call()


@pytest.mark.parametrize(
    ("distribution", "odd"),
    [
        (lj.Dirichlet([1, 3]), [[0, 1], [1, 0], [2, -1]]),
        (lj.Multinomial(4, probs=[0.25, 0.75]), [[0, 4], [1, 1], [0.5, 3.5]]),
        (lj.MultivariateNormal([1, 2], cov=STICKY @ STICKY.T), [[INF, 0], [1e200, 0], [np.nan, 0]]),
    ],
)
def test_enough_values_to_be_compiled_give_the_same_answers(distribution, odd):
    values = np.vstack([distribution.sample(1, (97, 2)), odd])
    many = distribution.logpdf(np.broadcast_to(values, (5001, 100, 2)))
    np.testing.assert_allclose(many[-1], distribution.logpdf(values), rtol=1e-12, atol=1e-13)


def test_single_precision_data_are_censored_at_a_bound_that_they_round():
    bound = 0.7
    y = np.minimum([-0.5, 3.0, 2.0], bound).astype(np.float32)
    expected = stats.norm.logpdf(-0.5) + 2 * stats.norm.logsf(bound)

    @lj.model
    def readings(y):
        lj.sample("y", lj.Censored(lj.Normal(lj.sample("mean", lj.Flat()), 1), upper=bound), obs=y)

    assert lj.Censored(lj.Normal(0, 1), upper=bound).logpdf(y).sum() == pytest.approx(expected)
    assert lj.LogDensityFunction(readings(y))([0.0]) == pytest.approx(expected)
