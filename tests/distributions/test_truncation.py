"""The quick ways to truncate a continuous family, against its exact formulas."""

import numpy as np
import pytest

from distributions.scalar_cases import CASES
from logjoint import _core
from logjoint.distributions.inversion import quantiles

CONTINUOUS = [case for case in CASES if not case.make().is_discrete]
pytestmark = pytest.mark.parametrize("case", CONTINUOUS, ids=str)
LEVELS = np.array([0.001, 0.05, 0.41, 0.55, 0.95, 0.999])


@pytest.mark.parametrize("ends", [(0, 1), (0, 1e-4), (1e-30, 1e-20), (0.4, 0.401), (1 - 1e-6, 1)])
def test_quantiles_on_lanes_match_the_exact_ones(case, ends):
    exact = _core.Formula(f"{case}.quantile")
    lower, upper = exact(ends, -np.inf, np.inf, *case.ordinary)
    bounds = (lower if ends[0] else -np.inf, upper if ends[1] < 1 else np.inf)
    levels = np.r_[2.0**-54, LEVELS, 1 - 2.0**-53]
    expected = exact(levels, *bounds, *case.ordinary)
    got = quantiles(case.make(), levels, *bounds, *case.ordinary)
    np.testing.assert_allclose(got, expected, rtol=1e-10, atol=1e-10 * np.ptp(expected[1:-1]))


def test_a_cut_at_the_median_doubles_the_density(case):
    ours, theirs = case.make(), case.scipy(*case.ordinary)
    x, median = theirs.ppf(LEVELS), float(theirs.median())
    above, below = ours.logpdf_between(x, median), ours.logpdf_between(x, None, median)
    expected = theirs.logpdf(x) + np.log(2)
    np.testing.assert_allclose(np.where(x > median, above, below), expected, atol=1e-9)
