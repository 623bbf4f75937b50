"""Tails on lanes against the exact path, which the sweeps hold to mpmath, at many more points."""

import numpy as np
import pytest
from logjoint._core import Formula

COUNT = 300


def spread(low, high):
    return lambda rng: 10 ** rng.uniform(low, high, COUNT)


def even(low, high):
    return lambda rng: rng.uniform(low, high, COUNT)


def trials(decades):
    return lambda rng: np.ceil(spread(0, decades)(rng))


FAMILIES = [
    ("gamma", spread(-4, 10), spread(-1, 1)),
    ("gamma", spread(1, 3), spread(-1, 1)),
    ("beta", spread(-4, 10), spread(-4, 10)),
    ("beta", spread(1, 3), spread(1, 3)),
    ("student_t", spread(-1, 12), even(-1, 1), spread(-1, 1)),
    ("poisson", spread(-2, 10)),
    ("poisson", spread(-1, 1.8)),
    ("negative_binomial", spread(-1, 1.7), spread(-2, 12)),
    ("binomial", trials(12), spread(-6, 0)),
    ("negative_binomial", spread(-1, 9), spread(-3, 9)),
    ("beta_binomial", trials(2.5), spread(-2, 7), spread(-2, 7)),
    ("von_mises", even(-7, 7), spread(-3, 6)),
    ("skew_normal", even(-1, 1), spread(-1, 1), lambda rng: np.sinh(even(-7, 7)(rng))),
]


def exactly(name, *arguments):
    """The value and each slope, in extended precision."""
    return np.transpose([Formula(name).exactly(*point) for point in np.broadcast(*arguments)])


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family[0])
def test_tails_and_their_slopes(family):
    name, *makers = family
    rng, is_slow = np.random.default_rng(0), name in ("von_mises", "skew_normal")
    kept = slice(COUNT // 4 if is_slow else COUNT)
    parameters = [make(rng)[kept] for make in makers]
    levels = 1 / (1 + np.exp(np.sinh(even(-4, 4)(rng))[kept]))
    x = Formula(f"{name}.quantile")(levels, -np.inf, np.inf, *parameters)
    for tail in (Formula(f"{name}.logcdf"), Formula(f"{name}.logsf")):
        value, _, *slopes = exactly(tail.name, x, *parameters)
        np.testing.assert_allclose(tail(x, *parameters), value, rtol=3e-10)
        got, expected = np.multiply([tail.partials(x, *parameters)[1:], slopes], parameters)
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-9)
