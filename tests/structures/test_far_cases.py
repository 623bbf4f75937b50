"""Values and gradients at the extremes: of one value, of several, and in a compiled density."""

import mpmath as mp
import numpy as np
import pytest

import logjoint as lj
from structures.far_cases import CASES


def truth(case):
    """The value, and each parameter's slope for a relative step, or for a step of 1 from zero."""
    numbers = np.abs([1, *case.parameters, *np.ravel(case.x)])
    decades = int(np.abs(np.log10(numbers[numbers > 0])).max())
    with mp.workdps(130 + 3 * decades):
        x = np.vectorize(mp.mpf, otypes=[object])(np.array(case.x, float)).tolist()
        point, shift = list(map(mp.mpf, case.parameters)), mp.mpf(10) ** (-20 - decades)
        value, slopes = case.truth(x, *point), []
        for i, each in enumerate(point):
            moved = [*point[:i], each + shift * (abs(each) or 1), *point[i + 1 :]]
            slopes.append((case.truth(x, *moved) - value) / shift)
    return float(value), np.array(slopes, float)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_value_and_gradient(case):
    @lj.model
    def model():
        parameters = lj.sample("parameters", lj.Flat(), shape=len(case.parameters))
        lj.sample("y", case.make(*parameters), obs=np.array([case.x] * 2))

    value, slopes = truth(case)
    point, close = np.array(case.parameters), pytest.approx(value, rel=1e-9, abs=1e-9)
    distribution = case.make(*point)
    assert distribution.logpdf(case.x) == close
    assert distribution.logpdf([case.x] * 3)[2] == close
    got, gradient = lj.LogDensityFunction(model()).value_and_grad(point)
    assert got / 2 == close
    scaled = gradient / 2 * np.where(point == 0, 1, abs(point))
    assert scaled == pytest.approx(slopes, rel=1e-8, abs=1e-8)
