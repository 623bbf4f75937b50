"""Every scalar family at ordinary parameters, against SciPy and finite differences."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import logjoint as lj
from distributions.scalar_cases import CASES
from graph.rewrite_checks import assert_matches, density_of
from logjoint import _core
from logjoint.distributions.compiled import COMPILED_FROM
from logjoint.graph import build as g
from logjoint.graph.evaluate import evaluate
from logjoint.graph.tracing import symbol

pytestmark = pytest.mark.parametrize("case", CASES, ids=str)
LEVELS = np.array([0.001, 0.05, 0.2, 0.41, 0.55, 0.6, 0.8, 0.95, 0.999])


def points(case):
    return case.scipy(*case.ordinary).ppf(LEVELS)


def assert_uniform(below, at_most):
    """Given P(X < draw) and P(X <= draw), the draws follow that law."""
    jitter = np.random.default_rng(0).random(np.shape(below))
    assert stats.kstest(np.ravel(below + jitter * (at_most - below)), "uniform").pvalue > 1e-4


def assert_follows(draws, case):
    reference = case.scipy(*case.ordinary)
    step = 1 if case.make().is_discrete else 0
    assert_uniform(reference.cdf(draws - step), reference.cdf(draws))


def test_values_match_scipy(case):
    ours, theirs = case.make(), case.scipy(*case.ordinary)
    x = np.concatenate([points(case), [-40.0, -0.5, 0.5, 1.5, 13.0]])
    logpdf = theirs.logpmf if ours.is_discrete else theirs.logpdf
    np.testing.assert_allclose(ours.logpdf(x), logpdf(x), rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(np.exp(ours.logcdf(x)), theirs.cdf(x), atol=1e-12)
    np.testing.assert_allclose(np.exp(ours.logsf(x)), theirs.sf(x), atol=1e-12)
    np.testing.assert_array_equal(ours.support.contains(x), logpdf(x) > -np.inf)
    assert [ours.logpdf(each) for each in x.tolist()] == list(ours.logpdf(x))


def test_very_many_values_agree_with_few(case):
    x = np.append(points(case), [-50, 0, 1e200, np.inf, np.nan])
    many = np.resize(points(case), (2, COMPILED_FROM // 2 + 3))
    many[1, 5 : 5 + x.size] = x
    for method in (
        ["logpdf"] if "shape" in case.kinds or "count" in case.kinds else ["logpdf", "logsf"]
    ):
        function = getattr(case.make(), method)
        np.testing.assert_allclose(function(many)[1, 5 : 5 + x.size], function(x), rtol=1e-13)


def test_mass_between_bounds(case):
    ours, theirs = case.make(), case.scipy(*case.ordinary)
    x = np.concatenate([[-np.inf], points(case), [np.inf]])
    lower, upper = x[:, None], x
    expected = np.maximum(theirs.cdf(upper) - theirs.cdf(lower - ours.is_discrete), 0)
    np.testing.assert_allclose(np.exp(ours.log_mass(lower, upper)), expected, atol=1e-12)
    np.testing.assert_allclose(np.exp(ours.log_mass(x, None)), expected[:, -1], atol=1e-12)
    np.testing.assert_allclose(np.exp(ours.log_mass(None, x)), expected[0], atol=1e-12)
    assert ours.log_mass() == 0


@pytest.mark.parametrize(
    "suffix", ["logpdf", "logcdf", "logsf", "log_mass", "logpdf_between", "quantile"]
)
def test_partials_match_finite_differences(case, suffix):
    formula = _core.Formula(f"{case}.{suffix}")
    x = points(case)
    own = {
        "log_mass": [x[:4], x[5:]],
        "logpdf_between": [x[4], x[:4], x[5:]],
        "quantile": [0.3, x[:4], x[5:]],
    }.get(suffix, [x])
    arguments = [*own, *case.ordinary]
    smooth = [not case.make().is_discrete] * len(own) + [kind != "count" for kind in case.kinds]
    possible = np.isfinite(formula(*arguments))
    for position in np.flatnonzero(smooth):
        up, down = list(arguments), list(arguments)
        step = 2e-7 if position < len(own) else 1e-6
        up[position], down[position] = up[position] + step, down[position] - step
        expected = (formula(*up)[possible] - formula(*down)[possible]) / (2 * step)
        got = formula.partials(*arguments)[position][possible]
        np.testing.assert_allclose(got, expected, rtol=2e-5, atol=2e-6)


def test_draws_follow_the_density(case):
    draws = case.make().sample(1, (40, 50))
    assert draws.dtype == (np.int64 if case.make().is_discrete else float)
    assert type(case.make().sample(1)) is (int if case.make().is_discrete else float)
    assert_follows(draws, case)


def test_draws_in_the_graph_follow_the_density(case):
    inputs = {
        g.placeholder((), name): np.array(value) for name, (value, _) in case.parameters.items()
    }
    node = case.make(*map(symbol, inputs)).draw_node(g.stream(), (2000,))
    assert_follows(evaluate([node], inputs, rng=np.random.default_rng(2))[0], case)


@pytest.mark.parametrize("levels", [(0.2, 0.9), (1e-9, 1e-7), (0.5, 0.501), (1 - 1e-9, 1.0)])
def test_truncated_draws_follow_the_density(case, levels):
    ours = case.make()
    lower, upper = _core.Formula(f"{case}.quantile")(levels, -np.inf, np.inf, *case.ordinary)
    upper = np.inf if levels[1] == 1 else upper
    draws = ours.sample_between(3, lower, upper, 300)
    assert np.all((lower <= draws) & (draws <= upper))
    total = ours.log_mass(lower, upper)
    assert_uniform(
        *(np.exp(ours.log_mass(lower, x) - total) for x in (draws - ours.is_discrete, draws))
    )


def test_quantiles_match_scipy(case):
    ours = _core.Formula(f"{case}.quantile")(LEVELS, -np.inf, np.inf, *case.ordinary)
    np.testing.assert_allclose(ours, points(case), rtol=1e-9, atol=1e-12)


def test_infinite_and_missing_points(case):
    ours = case.make()
    x = np.array([-np.inf, np.inf, np.nan])
    np.testing.assert_array_equal(ours.logpdf(x), [-np.inf, -np.inf, np.nan])
    np.testing.assert_array_equal(ours.logcdf(x), [-np.inf, 0, np.nan])
    np.testing.assert_array_equal(ours.logsf(x), [0, -np.inf, np.nan])


INVALID = {
    "loc": [np.inf],
    "real": [np.inf],
    "angle": [np.inf],
    "logits": [],
    "scale": [-2.0, -np.inf],
    "spread": [-2.0, 0.0],
    "shape": [-2.0, -0.3],
    "probs": [-0.1, 1.1],
    "count": [2.5],
}


def test_invalid_parameters_give_nan_and_are_named(case):
    case.make().check_parameters()
    for position, (name, (_, kind)) in enumerate(case.parameters.items()):
        for value in [np.nan, *INVALID[kind]]:
            values = case.ordinary
            values[position] = np.array([values[position], value])
            ours = case.make(*values)
            for method in (ours.logpdf, ours.logcdf, ours.logsf):
                assert np.isnan(method(points(case)[:, None])).tolist() == [[False, True]] * 9
            with pytest.raises(lj.ModelError, match=name):
                ours.check_parameters()
            with pytest.raises(lj.ModelError, match=name):
                ours.sample(0)


def test_draws_in_the_graph_are_nan_where_a_parameter_is_invalid(case):
    inputs = [g.placeholder((2,)) for _ in case.ordinary]
    ours, stream = case.make(*map(symbol, inputs)), g.stream()
    nodes = [ours.draw_node(stream, (2,)), ours.draw_between_node(stream, -1e9, 1e9, (2,))]
    for position, (_, kind) in enumerate(case.parameters.values()):
        for value in [np.nan, *(each for each in INVALID[kind] if each not in (0, np.inf))]:
            values = np.column_stack([case.ordinary] * 2).astype(float)
            values[position, 1] = value
            given = dict(zip(inputs, values, strict=True))
            for draws in evaluate(nodes[: 1 + (value == value)], given, np.random.default_rng(0)):
                assert np.isnan(draws).tolist() == [False, True]


def test_parameters_broadcast_and_can_be_changed(case):
    first, *rest = case.ordinary
    batch = case.make(np.full((3, 1), first), *(np.full(2, each) for each in rest))
    x = points(case)[3]
    assert batch.batch_shape == (3, 2 if rest else 1)
    np.testing.assert_array_equal(
        batch.logpdf(x), np.full(batch.batch_shape, case.make().logpdf(x))
    )
    assert batch.sample(0).shape == batch.batch_shape
    assert batch.sample(0, (4, 3, 2)).shape == (4, 3, 2)
    with pytest.raises(lj.ModelError, match="expected a shape that ends in"):
        batch.sample(0, 2)
    one = pickle.loads(pickle.dumps(batch)).map_parameters(lambda value, _: value.flat[0])
    assert one.batch_shape == ()
    assert one.logpdf(x) == case.make().logpdf(x)


def test_a_narrow_interval_has_the_mass_of_its_density(case):
    ours, x = case.make(), points(case)[3]
    if ours.is_discrete:
        expected = special.logsumexp(ours.logpdf(x + np.arange(3)))
        assert ours.log_mass(x - 0.5, x + 2.5) == pytest.approx(expected, abs=1e-12)
        return
    for end in x + 10.0 ** np.arange(-14, -5):
        expected = ours.logpdf((x + end) / 2) + np.log(end - x)
        assert ours.log_mass(x, end) == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("are_known", [True, False], ids=["known", "latent"])
def test_rows_without_one_bound_stay_in_the_fast_program(case, are_known, fallbacks):
    x, reference = points(case), case.scipy(*case.ordinary)
    lowest, highest = reference.support()
    lower = np.array([-np.inf, lowest, x[2], x[3], x[1], -np.inf])
    upper = np.array([x[5], x[6], np.inf, highest, x[7], np.inf])
    is_free = [kind not in ("count", "angle") for kind in case.kinds]
    is_discrete = case.make().is_discrete

    def arguments(shifts):
        own = [x + shifts[k] if is_free[k] else x for k, x in enumerate(case.ordinary)]
        moved = 0.0 if are_known or is_discrete else shifts[-1]
        return own, lower + moved, upper + moved

    def likelihood(shifts):
        parameters, *ends = arguments(shifts)
        ours = case.make(*parameters)
        lj.factor("mass", ours.log_mass(*ends))
        lj.factor("below", np.exp(ours.logcdf(np.concatenate(ends))))

    def exact(shifts):
        parameters, first, last = arguments(shifts)
        cdf = case.scipy(*parameters).cdf
        return np.log(cdf(last) - cdf(first - is_discrete)).sum() + cdf(np.r_[first, last]).sum()

    # A bound at the very end of a support that moves would be a kink.
    at = 1e-3 * np.arange(1, len(is_free) + 2)
    assert_matches(density_of(likelihood, len(at)), exact, at, rel=1e-9)
    assert not fallbacks
