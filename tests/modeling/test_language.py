"""Each construct of the language: by hand, by a concrete run, and through the graph."""

import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from logjoint.density.conversion import Converter
from logjoint.density.target import link
from logjoint.graph.evaluate import evaluate
from logjoint.modeling.definitions import draw_sites, resolve
from logjoint.modeling.symbolic import trace_model

normal = stats.norm.logpdf
READINGS = np.array([0.3, 1.1, 0.4, -0.8])


def agree(model, values, expected):
    """The log joint, the flat vector and the Jacobian must be the same by both routes."""
    assert lj.log_joint(model, values) == pytest.approx(expected)
    context = lj.InitContext(0, lj.InitFromParams(values), lj.LinkAll())
    info = lj.VarInfo(lj.VectorValueAccumulator(), lj.LogJacobianAccumulator())
    info = lj.evaluate(model, context, info)[1]
    target = link(trace_model(model))
    x = lj.internal_values_as_vector(info.vector_values)
    assert Converter(target).unconstrain(values) == pytest.approx(x)
    for name, vector in info.vector_values.items():
        assert x[target.order[name]] == pytest.approx(vector.value)
    got = evaluate([target.log_density], {target.x: x})[0]
    assert got == pytest.approx(expected + info.log_jacobian)


@lj.model
def regression(y):
    mu = lj.sample("mu", lj.Normal(0, 1), shape=len(y))
    sigma = lj.sample("sigma", lj.Exponential(1))
    return lj.sample("y", lj.Normal(mu, sigma), obs=y)


MU = np.array([0.1, 0.2, 0.3, 0.4])


def test_prior_likelihood_and_factors():
    @lj.model
    def weighted():
        lj.submodel("inner", regression(READINGS))
        lj.factor("penalty", -np.ones(2), prior=True)
        lj.factor("bonus", 0.25)

    values = {"inner": {"mu": MU, "sigma": 2.0}}
    prior, likelihood = normal(MU).sum() - 2 - 2, normal(READINGS, MU, 2).sum() + 0.25
    assert lj.log_prior(weighted(), values) == pytest.approx(prior)
    assert lj.log_likelihood(weighted(), values) == pytest.approx(likelihood)
    agree(weighted(), values, prior + likelihood)


def test_masked_observations_are_latent_whatever_lies_under_the_mask():
    y = np.ma.array([0.3, np.nan, 0.4, 1e300], mask=[0, 1, 0, 1])
    values = {"mu": MU, "sigma": 2.0, "y[1]": 5.0, "y[3]": 6.0}
    completed = [0.3, 5, 0.4, 6]
    agree(regression(y), values, normal(MU).sum() - 2 + normal(completed, MU, 2).sum())
    context = lj.InitContext(0, lj.InitFromParams(values))
    retval, info = lj.evaluate(regression(y), context, lj.VarInfo(lj.RawValueAccumulator()))
    assert list(retval) == completed
    assert [str(key) for key in info.raw_values] == ["mu", "sigma", "y[1]", "y[3]"]
    assert lj.log_likelihood(regression(y), values) == pytest.approx(
        normal([0.3, 0.4], MU[::2], 2).sum()
    )


def test_conditioning_and_fixing_in_part():
    model = regression(READINGS).condition({"mu[1:3]": MU[1:3]}).fix({"mu[3]": MU[3], "sigma": 2})
    likelihood = normal(READINGS, MU, 2).sum()
    agree(model, {"mu[0]": MU[0]}, normal(MU[:3]).sum() + likelihood)
    assert lj.log_prior(model, {"mu[0]": MU[0]}) == pytest.approx(normal(MU[0]))
    undone = model.decondition("mu[2]").unfix("sigma")
    agree(
        undone, {"mu[0]": MU[0], "mu[2]": MU[2], "sigma": 2}, normal(MU[:3]).sum() - 2 + likelihood
    )
    assert link(trace_model(model.decondition().unfix())).x.shape == (5,)


def test_deconditioning_frees_data():
    model = regression(READINGS).decondition("y[2:]")
    values = {"mu": MU, "sigma": 1.0, "y[2:]": [7.0, 8.0]}
    agree(model, values, normal(MU).sum() - 1 + normal([0.3, 1.1, 7, 8], MU).sum())


def test_a_submodel_keeps_its_conditioning_and_the_outer_model_wins():
    @lj.model
    def groups():
        for i in range(2):
            lj.submodel(("group", i), regression(READINGS).fix(sigma=3.0))

    model = groups().fix({"group[1].sigma": 2.0})
    expected = 2 * normal(MU).sum() + normal(READINGS, MU, [[3], [2]]).sum()
    agree(model, {"group.mu": [MU, MU]}, expected)


@lj.model
def walk(readings):
    def step(previous, reading):
        heading = lj.sample("heading", lj.Normal(previous, 1))
        seen = lj.sample("reading", lj.Normal(heading, 0.5), obs=reading)
        return 0.5 * heading + 0.1 * seen, heading

    return lj.scan(step, 0, readings, name="chain")[1]


def walk_density(headings, readings):
    means = np.r_[0, 0.5 * headings[:-1] + 0.1 * readings[:-1]]
    return normal(headings, means).sum() + normal(readings, headings, 0.5).sum()


def test_sites_in_a_scan():
    agree(walk(READINGS), {("chain", "heading"): MU}, walk_density(MU, READINGS))
    agree(
        walk(READINGS),
        {("chain", t, "heading"): MU[t] for t in range(4)},
        walk_density(MU, READINGS),
    )


def test_missing_and_conditioned_steps_of_a_scan():
    model = walk(np.ma.array(READINGS, mask=[0, 1, 1, 0])).condition({"chain[2].heading": MU[2]})
    values = {"chain.heading": MU, "chain[1].reading": 1.1, "chain[2].reading": 0.4}
    agree(model, values, walk_density(MU, READINGS))
    assert [str(key) for key in link(trace_model(model)).order] == [
        *(f"chain[{t}].heading" for t in (0, 1, 3)),
        *(f"chain[{t}].reading" for t in (1, 2)),
    ]


def test_a_scan_is_traced_once():
    calls = []

    @lj.model
    def counted():
        def step(x, _):
            calls.append(1)
            return lj.sample("x", lj.Normal(x, 1)), None

        lj.scan(step, 0.0, length=1000)

    assert [(str(s.address), s.shape) for s in trace_model(counted()).sites] == [("x", (1000,))]
    assert len(calls) == 1


def test_bounds_that_depend_on_the_step_before():
    @lj.model
    def rising():
        lj.scan(lambda low, _: (lj.sample("x", lj.Uniform(low, low + 2)), None), 0.0, length=3)

    agree(rising(), {"x": [1.5, 1.7, 3.6]}, 3 * np.log(0.5))


def test_a_site_after_a_scan_may_extend_its_variable():
    @lj.model
    def one_more():
        last, _ = lj.scan(lambda x, _: (lj.sample("x", lj.Normal(x, 1)), None), 0.0, length=3)
        lj.sample("x[3]", lj.Normal(last, 1))

    agree(one_more(), {"x": MU}, 4 * normal(0.1))


def test_vectors_of_different_lengths_share_a_name():
    ragged = lj.model(lambda: [lj.sample(("p", k), lj.Dirichlet(np.ones(k + 2))) for k in range(2)])
    agree(ragged(), {"p[0]": [0.4, 0.6], "p[1]": [0.2, 0.3, 0.5]}, np.log(2))


def test_nested_loops_and_indexed_sites_keep_tree_order():
    grid = np.arange(6.0).reshape(2, 3)

    @lj.model
    def panel(y):
        def unit(row):
            first, second = (lj.sample(("b", k), lj.Exponential(1)) for k in (1, 0))
            lj.vmap(lambda v: lj.sample("y", lj.Normal(first, second), obs=v), row, name="visit")

        lj.vmap(unit, y, name="unit")

    b = np.array([[1.0, 2.0], [3.0, 4.0]])
    expected = -b.sum() + normal(grid, b[:, 1:], b[:, :1]).sum()
    agree(panel(grid), {"unit.b": b}, expected)
    masked = np.ma.array(grid, mask=grid == 4)
    agree(panel(masked), {"unit.b": b, "unit[1].visit[1].y": 4.0}, expected)


def test_draws_in_a_scan_feed_the_next_step():
    graph = trace_model(walk(np.zeros(4000)))
    (site,) = graph.latents
    nodes = resolve([site.value], draw_sites([site]))
    (headings,) = evaluate(nodes, rng=np.random.default_rng(0))
    assert np.corrcoef(headings[1:], headings[:-1])[0, 1] == pytest.approx(0.5, abs=0.05)


@lj.model
def switching():
    x = lj.sample("x", lj.Normal(0, 1))
    s = lj.sample("s", lj.Exponential(2) if x > 0 else lj.Normal(0, 1))
    if s > 1:
        lj.sample("y", lj.Normal(s, 1), obs=0.5)

    def step(level, _):
        new = lj.sample("level", lj.Normal(level if level > 0 else x, 1))
        return new, None

    lj.scan(step, s, length=2)


@pytest.mark.parametrize(("x", "s"), [(0.5, 0.3), (0.5, 2.0), (-0.5, -0.3), (-0.5, 2.0)])
def test_branches_choose_distributions_supports_and_sites(x, s):
    expected = normal(x) + (np.log(2) - 2 * s if x > 0 else normal(s)) + (s > 1) * normal(0.5, s)
    expected += normal(-1, s if s > 0 else x) + normal(0.2, x)
    agree(switching(), {"x": x, "s": s, "level": [-1, 0.2]}, expected)


def test_loops_of_scalar_sites_with_their_own_bounds():
    @lj.model
    def looped():
        top = lj.sample("top", lj.Uniform(5, 6))
        for i in (2, 0, 1):
            lj.sample(("a", i), lj.Uniform(i, 2 * i + 1))
            lj.sample(f"b[{i}]", lj.Uniform(0, top))

    values = {"top": 5.5, "a": [0.5, 1.2, 4.0], "b": [1, 2, 3]}
    agree(looped(), values, -np.log(6) - 3 * np.log(5.5))


def test_external_functions_run_on_numbers():
    @lj.model
    def boxed():
        x = lj.sample("x", lj.Normal(0, 1), shape=2)
        lj.factor("box", lj.external(lambda v, label: float(v[0]) * len(label), x, "abc"))

    agree(boxed(), {"x": [0.5, 1.0]}, normal([0.5, 1]).sum() + 1.5)


def test_the_code_may_change_a_value_without_changing_the_site():
    @lj.model
    def in_place():
        x = lj.sample("x", lj.Normal(0, 1), shape=2)
        x += 1
        total = lj.zeros(3)
        total[1:] = x
        lj.factor("total", total)

    agree(in_place(), {"x": [0.5, 1.0]}, normal([0.5, 1]).sum() + 3.5)


def test_coords_give_a_shape():
    @lj.model
    def labelled():
        lj.sample("z", lj.Normal(0, 1), dims="school")

    graph = trace_model(labelled().with_coords(school=["a", "b"]))
    assert (graph.sites[0].shape, list(graph.coords["school"])) == ((2,), ["a", "b"])


def test_scans_nested_past_the_limit_are_refused():
    def nested(depth, value):
        if not depth:
            return np.tanh(value)
        return lj.scan(lambda carry, _: (nested(depth - 1, carry), None), value, length=1)[0]

    @lj.model
    def model():
        lj.factor("f", nested(200, lj.sample("x", lj.Normal(0, 1))))

    with pytest.raises(lj.ModelError, match="nested more than 32"):
        lj.LogDensityFunction(model())
