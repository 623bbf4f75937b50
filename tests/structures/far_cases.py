"""Composed distributions where their terms cancel or overflow, each with its density in mpmath."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np

import logjoint as lj
from distributions import references as exact
from distributions.scalar_cases import CASES as SCALAR_CASES

INF = np.inf
SCALARS = {str(case): case for case in SCALAR_CASES}
log, lgamma = mp.log, mp.loggamma


class Far(NamedTuple):
    name: str
    make: Callable[..., Any]
    parameters: tuple[float, ...]
    x: Any
    truth: Callable[..., Any]  # (x, *parameters)


def truncated(name, parameters, x, lower=None, upper=None):
    """The density falls from the first bound that is given, or from `upper` if x is nearer it."""
    case = SCALARS[name]
    is_falling = upper is None or (lower is not None and x - lower <= upper - x)
    start, end = (lower, upper) if is_falling else (upper, lower)
    direction = 1 if is_falling else -1
    length = mp.inf if end is None else abs(mp.mpf(end) - start)
    known = {i: each for i, each in enumerate(parameters) if case.kinds[i] == "count"}

    def whole(free):
        rest = iter(free)
        return [known[i] if i in known else next(rest) for i in range(len(parameters))]

    def truth(x, *free):
        given, top = list(map(mp.mpf, whole(free))), mp.mpf(start)

        def height(t):
            return mp.exp(case.logpdf(top + direction * t, *given) - case.logpdf(top, *given))

        if case.make().is_discrete:
            slope = -log(height(1))
            count = min(length, int(80 / slope) + 1)
            mass = (
                mp.fsum(map(height, range(int(count) + 1)))
                if count < 1000
                else mp.sumem(height, [0, count], tol=1e-30)
            )
        else:
            step = mp.mpf(10) ** -60
            scale = -step / log(height(step))
            cuts = sorted({min(length, scale * reach) for reach in (0, 8, 30, 80)})
            mass = gauss(height, cuts)
        return log(height(direction * (x - top)) / mass)

    def make(*free):
        return lj.Truncated(case.make(*whole(free)), lower, upper)

    free = tuple(each for i, each in enumerate(parameters) if i not in known)
    return Far(f"{name}{parameters} in [{lower}, {upper}]", make, free, x, truth)


def gauss(function, cuts):
    nodes, weights = np.polynomial.legendre.leggauss(24)
    return mp.fsum(
        (b - a) / 2 * weight * function(a + (b - a) / 2 * (1 + mp.mpf(node)))
        for a, b in pairwise(cuts)
        for node, weight in zip(nodes, weights, strict=True)
    )


def dirichlet(x, *a):
    return lgamma(sum(a)) + sum((k - 1) * log(p) - lgamma(k) for p, k in zip(x, a, strict=True))


def multinomial(x, *logits):
    total = log(sum(map(mp.exp, logits)))
    terms = (k * (each - total) - lgamma(k + 1) for k, each in zip(x, logits, strict=True))
    return lgamma(sum(x) + 1) + sum(terms)


def pair(a, b, r):
    return np.stack([np.stack([a * a, a * b * r]), np.stack([a * b * r, b * b])])


def distance(x, a, b, r):
    u, v = x[0] / a, x[1] / b
    return (u * u - 2 * r * u * v + v * v) / (1 - r * r), log(
        2 * mp.pi * a * b * mp.sqrt(1 - r * r)
    )


def normal(x, *shape):
    squared, constant = distance(x, *shape)
    return -squared / 2 - constant


def student(x, df, *shape):
    squared, constant = distance(x, *shape)
    return -(df + 2) / 2 * mp.log1p(squared / df) - constant


def wishart(x, df, scale):
    """With a multiple of the identity as its scale."""
    determinant = x[0][0] * x[1][1] - x[0][1] ** 2
    constant = df * log(2 * scale) + log(mp.pi) / 2 + lgamma(df / 2) + lgamma((df - 1) / 2)
    return (df - 3) / 2 * log(determinant) - (x[0][0] + x[1][1]) / (2 * scale) - constant


def inverse_wishart(x, df, scale):
    inverse = mp.matrix(x) ** -1
    return wishart(inverse.tolist(), df, 1 / scale) + 3 * log(mp.det(inverse))


def lkj(x, concentration):
    constant = lgamma(concentration + 0.5) - lgamma(concentration) - log(mp.pi) / 2
    return constant + (2 * concentration - 2) * log(x[1][1])


def ordinal(x, predictor, low, high):
    below = [0, exact.expit(low - predictor), exact.expit(high - predictor), 1]
    above = [1, exact.expit(predictor - low), exact.expit(predictor - high), 0]
    k = int(x)
    return log(below[k + 1] - below[k] if below[k] < 0.5 else above[k] - above[k + 1])


def of(name, x, *parameters):
    return mp.exp(SCALARS[name].logpdf(x, *map(mp.mpf, parameters)))


def tail(name, side, x, *parameters):
    return SCALARS[name].tails(mp.mpf(x), *map(mp.mpf, parameters))[side]


def two_states(x, stay, mean):
    forward = [of("normal", x[0], 0, 1) / 2, of("normal", x[0], mean, 1) / 2]
    for y in x[1:]:
        forward = [
            (forward[k] * stay + forward[1 - k] * (1 - stay)) * of("normal", y, k * mean, 1)
            for k in (0, 1)
        ]
    return log(sum(forward))


def positive_normals(x, weight, first, second, scale):
    parts = [(weight, first, 1), (1 - weight, second, scale)]
    density = sum(share * mp.npdf(x, loc, spread) for share, loc, spread in parts)
    return log(density / sum(share * mp.ncdf(loc / spread) for share, loc, spread in parts))


def positive_mixture(is_list):
    def make(weight, first, second, scale):
        apart = [lj.Normal(first, 1), lj.Normal(second, scale)]
        components = apart if is_list else lj.Normal(vector(first, second), vector(1, scale))
        return lj.Truncated(lj.Mixture(vector(weight, 1 - weight), components), 0)

    return make


def positive_normal(x, loc):
    return positive_normals(x, 1, loc, 0, 1)


def rows(name, make, truth, *points):
    return [Far(f"{name}{tuple(rest)} at {x}", make, tuple(rest), x, truth) for x, *rest in points]


def vector(*items):
    return np.stack(items)


EYE = np.eye(2)
CASES = [
    truncated("normal", (-1e6, 1.0), 2e-6, 0.0),
    truncated("normal", (3e12, 2.0), -1e-12, upper=0.0),
    truncated("normal", (-1e30, 1e-3), 1e-37, 0.0, 3e-36),
    truncated("normal", (1e8, 1.0), 0.0, -1e-20, 1e-21),
    truncated("normal", (-2e3, 1.0), 1e-3, 0.0),
    truncated("half_normal", (1e-7,), 1.0, 1.0),
    truncated("log_normal", (-30.0, 1e-5), 1.0, 1.0),
    truncated("laplace", (-1e13, 1.0), 0.7, 0.0, 3.0),
    truncated("logistic", (1e15, 2.0), -0.7, upper=0.0),
    truncated("gumbel", (40.0, 1.0), -1e-18, upper=0.0),
    truncated("gumbel", (-1e12, 1.0), 2.0, 0.0),
    truncated("skew_normal", (1e4, 1.0, 500.0), -1e-10, upper=0.0),
    truncated("student_t", (1e14, -1e7, 1.0), 1e-7, 0.0),
    truncated("exponential", (1e12,), 1.0, 1.0),
    truncated("gamma", (1e12, 1.0), 5.0, upper=5.0),
    truncated("inverse_gamma", (3.0, 1e13), 2.0, upper=2.0),
    truncated("beta", (1e11, 3e11), 0.5, 0.5, 0.9),
    truncated("weibull", (8.0, 0.01), 1.0, 1.0),
    truncated("pareto", (1e10, 1.0), 3.0, 3.0),
    truncated("von_mises", (2.0, 1e12), 0.0, -1.0, 0.0),
    truncated("poisson", (1e13,), 4, 0, 5),
    truncated("poisson", (2.0,), 1e12 + 1, 1e12),
    truncated("poisson_log", (40.0,), 2, 0, 3),
    truncated("binomial", (1e14, 0.3), 7, 0, 9),
    truncated("negative_binomial", (1.0, 2.0), 1e13 + 3, 1e13),
    truncated("geometric", (1e-4,), 1e15 + 30, 1e15),
    truncated("geometric", (2e-3,), 1e15 + 30, 1e15, 1e15 + 600),
    *rows(
        "Truncated Mixture",
        positive_mixture(is_list=False),
        positive_normals,
        (2e-6, 0.3, -1e6, -3e6, 2.0),
        (1e-9, 0.3, -1e12, -4e9, 2.0),
        (3e-3, 0.3, -1000.0, -2000.002, 2.0),
        (0.5, 0.3, -1e12, 1.0, 2.0),
    ),
    *rows(
        "Truncated Mixture of a list",
        positive_mixture(is_list=True),
        positive_normals,
        (2e-8, 0.9, -1e8, -1e9, 0.5),
    ),
    *rows(
        "Truncated twice",
        lambda loc: lj.Truncated(lj.Truncated(lj.Normal(loc, 1), 2 * loc), 0),
        positive_normal,
        (2e-8, -1e8),
    ),
    *rows(
        "Truncated ZeroInflated",
        lambda loc: lj.Truncated(lj.ZeroInflated(lj.Normal(loc, 1), 0.2), 1e-300),
        positive_normal,
        (2e-8, -1e8),
    ),
    *rows(
        "Dirichlet",
        lambda *a: lj.Dirichlet(vector(*a)),
        dirichlet,
        ([0.25, 0.25, 0.5], 1e12, 1.000001e12, 2e12),
        ([2.0**-40, 0.5, 0.5 - 2.0**-40], 2.0, 1e12, 1e12),
        ([1e-60, 1e-40, 1.0], 1e-5, 1e-9, 0.5),
        ([0.25, 0.25, 0.5], 1e-40, 1e-50, 1e-60),
        ([0.25, 0.25, 0.5], 2e4, 2.01e4, 4e4),
    ),
    *rows(
        "Multinomial",
        lambda *logits: lj.Multinomial(4e12, logits=vector(*logits)),
        multinomial,
        ([1e12, 1e12 + 1e6, 2e12 - 1e6], 0.0, 0.0, np.log(2)),
        ([4e12 - 3, 3, 0], 0.0, -28.0, -900.0),
        ([4e12, 0, 0], 700.0, 650.0, -3.0),
    ),
    *rows(
        "Categorical",
        lambda *logits: lj.Categorical(logits=vector(*logits)),
        lambda x, *logits: multinomial([int(x == k) for k in range(3)], *logits),
        (0, 1e5, 1e5 - 1, 0.0),
        (2, 800.0, -800.0, -1e300),
    ),
    *rows(
        "OrderedLogistic",
        lambda predictor, *cuts: lj.OrderedLogistic(predictor, vector(*cuts)),
        ordinal,
        (1, 900.0, -1.0, 1.0),
        (1, 0.5, 1e-200, 3e-200),
        (0, -1e5, 3.0, 4.0),
        (2, -1e12, -1e3, 1e3),
    ),
    *rows(
        "MultivariateNormal",
        lambda *shape: lj.MultivariateNormal(0, cov=pair(*shape)),
        normal,
        ([1e-100, 2e100], 1e-100, 1e100, 0.5),
        ([1e100, 2e100], 1e100, 1e100, 0.5),
        ([1e-120, -1e-120], 1e-120, 3e-120, -0.25),
        ([1e120, 1.0], 1.0, 2.0, 0.5),
        ([1.0, 1.001], 1.0, 1.0, 1 - 2.0**-20),
    ),
    *rows(
        "MultivariateStudentT",
        lambda df, *shape: lj.MultivariateStudentT(df, 0, cov=pair(*shape)),
        student,
        ([1.0, 2.0], 1e12, 1.0, 2.0, 0.5),
        ([1.0, 2.0], 1e200, 1.0, 2.0, 0.5),
        ([1.0, 2.0], 1e-100, 1.0, 2.0, 0.5),
        ([1e200, -1e180], 3.0, 1.0, 2.0, 0.5),
    ),
    *rows(
        "Wishart",
        lambda df, scale: lj.Wishart(df, scale * EYE),
        wishart,
        ([[2.0**40 + 1e6, 3e5], [3e5, 2.0**40]], 2.0**40, 1.0),
        ([[2.0, 0.5], [0.5, 1.0]], 1 + 2.0**-40, 1.0),
        ([[2e-200, 1e-200], [1e-200, 1e-200]], 4.0, 1e-200),
        ([[2e200, 1e200], [1e200, 1e200]], 4.0, 1e200),
        ([[2e-200, 1e-200], [1e-200, 1e-200]], 4.0, 1e150),
    ),
    *rows(
        "InverseWishart",
        lambda df, scale: lj.InverseWishart(df, scale * EYE),
        inverse_wishart,
        ([[1.00001, 1e-6], [1e-6, 1.0]], 2.0**34, 2.0**34),
        ([[2e200, 1e200], [1e200, 1e200]], 4.0, 1e-150),
    ),
    *rows(
        "LKJCholesky",
        lambda concentration: lj.LKJCholesky(2, concentration),
        lkj,
        ([[1, 0], [1e-6, np.sqrt(1 - 1e-12)]], 1e12),
        ([[1, 0], [1.0, 1e-200]], 1e-100),
        ([[1, 0], [0.6, 0.8]], 1e250),
    ),
    *rows(
        "Mixture",
        lambda w, a, b: lj.Mixture(vector(w, 1 - w), [lj.Normal(a, 1), lj.Normal(b, 1)]),
        lambda x, w, a, b: log(w * of("normal", x, a, 1) + (1 - w) * of("normal", x, b, 1)),
        (0.0, 1e-300, 1.0, 37.0),
        (1e5, 0.5, 0.0, 1e-5),
        (0.0, 0.25, 1e200, 2.0),
        (1e100, 0.25, 1.0, 1e99),
    ),
    *rows(
        "ZeroInflated",
        lambda rate, chance: lj.ZeroInflated(lj.Poisson(rate=rate), chance),
        lambda x, rate, chance: log(chance * (x == 0) + (1 - chance) * of("poisson", x, rate)),
        (0, 700.0, 1e-304),
        (0, 1e200, 0.5),
        (1e13, 1.0000001e13, 0.5),
        (3, 1e-200, 1 - 2.0**-50),
    ),
    *rows(
        "Censored gamma",
        lambda a, rate: lj.Censored(lj.Gamma(a, rate), upper=2.0),
        lambda x, a, rate: log(tail("gamma", 1, x, a, rate)),
        (2.0, 1e-12, 1.0),
        (2.0, 3.0, 1e12),
        (2.0, 2000.0, 1010.0),
        (2.0, 0.01, 1e-100),
    ),
    *rows(
        "Censored t",
        lambda df, loc: lj.Censored(lj.StudentT(df, loc, 1), lower=0.0),
        lambda x, df, loc: log(tail("student_t", 0, x, df, loc, 1)),
        (0.0, 3.0, 1e200),
        (0.0, 1e9, 5.0),
        (0.0, 1e-6, 1e10),
    ),
    *rows(
        "HiddenMarkov",
        lambda stay, mean: lj.HiddenMarkov(
            [0.5, 0.5],
            vector(vector(stay, 1 - stay), vector(1 - stay, stay)),
            lj.Normal(vector(0 * mean, mean), 1),
        ),
        two_states,
        ([0.0, 0.1, 1e3, 0.0], 1e-300, 1e3),
        ([1e6, -1e6, 1e6], 0.5, 1e-6),
        ([0.0, 1e100, 1.0], 0.9, 1e100),
    ),
]
