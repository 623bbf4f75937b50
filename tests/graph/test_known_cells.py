"""Zeros, infinities and NaNs in the data cost nothing, and give what the careful program gives."""

import numpy as np
import pytest
from scipy import special, stats

import logjoint as lj
from graph.rewrite_checks import HITS, X, Y, assert_matches, density_of
from logjoint.graph import build as g
from logjoint.graph.compile import CompiledDensity

IS_EDGE = X[:, 1] > 1
DOSE = np.where(IS_EDGE, 0, np.abs(Y) + 0.1)
LOG_DOSE = np.log(DOSE, where=~IS_EDGE, out=np.full(len(Y), -np.inf))
END = np.where(IS_EDGE, np.inf, np.abs(Y) + 1)
EVENTS, GAPS = HITS * ~IS_EDGE, np.where(IS_EDGE, np.nan, HITS)
GRADE = np.digitize(Y, [-1, 1])


def ordinal(eta, s):
    cuts = np.r_[-np.inf, -s, s, np.inf]
    return np.log(special.ndtr(cuts[GRADE + 1] - eta) - special.ndtr(cuts[GRADE] - eta))


TERMS = {
    "an offset": lambda eta, s: lj.Poisson(log_rate=eta + LOG_DOSE).logpdf(EVENTS),
    "a log dose": lambda eta, s: lj.Bernoulli(logits=eta + s * LOG_DOSE).logpdf(EVENTS),
    "a logistic curve": lambda eta, s: Y / (1 + np.exp(s * (eta - LOG_DOSE))),
    "a ratio to the dose": lambda eta, s: Y / (1 + (np.exp(eta) / DOSE) ** s),
    "a power of the dose": lambda eta, s: Y * np.exp(-((DOSE / np.exp(eta)) ** s)),
    "a root": lambda eta, s: Y * np.sqrt(np.exp(eta) * DOSE),
    "a distance": lambda eta, s: Y * np.hypot(eta * DOSE, s * DOSE),
    "an open interval": lambda eta, s: np.log(
        np.exp(-np.exp(eta) * 0.5**s) - np.exp(-np.exp(eta) * END**s)
    ),
    "infinite cutpoints": ordinal,
    "masked gaps": lambda eta, s: np.where(IS_EDGE, 0, lj.Poisson(log_rate=eta).logpdf(GAPS)),
    "zeros beside a gamma": lambda eta, s: np.logaddexp(
        eta, lj.ZeroInflated(lj.Gamma(s, np.exp(eta)), 0.3).logpdf(DOSE)
    ),
    "masked lags": lambda eta, s: np.log(
        s + np.where(IS_EDGE, 0, np.exp(s * (1e4 * IS_EDGE) - eta))
    ),
    "gaps in a sum": lambda eta, s: np.nansum(lj.StudentT(4, eta, s).logpdf(GAPS)),
}


@pytest.mark.parametrize("name", TERMS)
def test_the_fast_program_serves(name, fallbacks):
    @np.errstate(all="ignore")
    def total(x):
        return np.sum(TERMS[name](x[0] + x[1] * X[:, 0], np.exp(x[2])))

    density = density_of(lambda x: lj.factor("f", total(x)), 3)
    assert_matches(density, total, np.array([0.2, -0.3, 0.4]))
    assert "formula" not in density.explain()
    assert not fallbacks


LAGS = np.arange(-3.0, 20)


@pytest.mark.parametrize("shape", [1.0, 2.5])
@pytest.mark.parametrize("family", ["gamma", "weibull_min", "lognorm"])
def test_a_density_at_and_before_the_start_of_its_support(family, shape, fallbacks):
    def likelihood(x):
        ours = {
            "gamma": lj.Gamma(shape, 1 / x[0]),
            "weibull_min": lj.Weibull(shape, x[0]),
            "lognorm": lj.LogNormal(np.log(x[0]), shape),
        }
        lj.factor("f", np.exp(ours[family].logpdf(LAGS)) @ Y[: len(LAGS)])

    def exact(x):
        return getattr(stats, family).pdf(LAGS, shape, scale=x[0]) @ Y[: len(LAGS)]

    density = density_of(likelihood, 1)
    assert_matches(density, exact, np.array([3.0]))
    assert not fallbacks
    assert density([-1.0]) == -np.inf


def test_an_infinity_whose_sign_depends_on_the_point_is_left_alone():
    @np.errstate(all="ignore")
    def total(x):
        return np.sum(special.expit(x[0] * LOG_DOSE) + special.expit(1 / (x[0] * DOSE)))

    density = density_of(lambda x: lj.factor("f", total(x)), 1)
    for x in ([-0.5], [0.5]):
        assert density(x) == pytest.approx(total(x), rel=1e-12)


def random_terms(rng, x):
    """Elementwise work on the three inputs and on data, some of whose cells are at an extreme."""
    is_edge = rng.random((2, 40)) < 0.3

    def data():
        edge = rng.choice([0, 0, np.inf, -np.inf, 1, np.nan])
        return g.constant(np.where(rng.choice(is_edge), edge, rng.uniform(0.2, 2, 40)))

    def made(depth):
        own = g.pick(x, rng.integers(3, size=40))
        if not depth:
            joined = g.concatenate([g.constant([rng.choice([np.inf, -np.inf])]), x])
            picked = g.gather(joined, rng.integers(4, size=40))
            return rng.choice([own, g.apply("exp", own), data(), data(), picked])
        op = rng.choice(["add", "sub", "mul", "mul", "div", "where", "maximum", *["function"] * 5])
        if op == "function":
            op = rng.choice(["exp", "expit", "sqrt", "log", "square", "neg", "softplus", "abs"])
            return g.apply(str(op), made(depth - 1))
        masks = [g.constant(rng.choice(is_edge))] if op == "where" else []
        return g.apply(str(op), *masks, made(depth - 1), made(rng.integers(depth)))

    terms = g.apply("expit", made(rng.integers(1, 5)))
    return g.where(g.constant(is_edge.any(axis=0)), 0.0, terms) if rng.random() < 0.3 else terms


def check_random_terms(number):
    rng, x = np.random.default_rng(number), g.placeholder((3,), "x")
    with np.errstate(all="ignore"):
        total = g.reduce_sum(random_terms(rng, x)) + g.reduce_sum(x)
    quick, careful = CompiledDensity(x, total), CompiledDensity(x, total, frozenset())
    for point in rng.normal(size=(3, 3)):
        (value, slopes), (expected, exact) = (f.value_and_grad(point) for f in (quick, careful))
        assert value == pytest.approx(expected, rel=1e-9)
        if np.isfinite([expected, *exact]).all():
            assert slopes == pytest.approx(exact, rel=1e-7, abs=1e-9)


@pytest.mark.parametrize("number", range(60))
def test_random_terms(number):
    check_random_terms(number)
