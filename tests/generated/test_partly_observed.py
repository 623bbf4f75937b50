"""Variables whose cells have different roles, in predictions and flat vectors."""

import pickle

import numpy as np
import pandas as pd
import pytest

import logjoint as lj

X = np.array([1.0, 2.0, 3.0])
GAPPY = np.ma.masked_invalid([1.0, np.nan, 3.0])
SHARP = 1e-3


def run(model, **options):
    return lj.mcmc(model, **{"draws": 50, "warmup": 150, "chains": 1, "rng": 1} | options)


def assert_near(draws, expected):
    np.testing.assert_allclose(draws, np.broadcast_to(expected, draws.shape), atol=0.1)


@lj.model
def reading(mean, y):
    lj.sample("y", lj.Normal(mean, SHARP), obs=y)


@lj.model
def line(x, y, spelling):
    slope = lj.sample("slope", lj.Normal(0, 10))
    if spelling == "array":
        lj.sample("y", lj.Normal(slope * x, SHARP), obs=y)
    elif spelling == "loop":
        for i in range(3):
            lj.sample(("y", i), lj.Normal(slope * x[i], SHARP), obs=y[i])
    else:
        lj.vmap(lambda x, y: lj.sample("y", lj.Normal(slope * x, SHARP), obs=y), x, y)


def spelt(spelling, x, y):
    if spelling == "bugs":
        text = "slope ~ dnorm(0, 0.01); for (i in 1:3) { y[i] ~ dnorm(slope * x[i], 1.0E6) }"
        return lj.bugs.compile(text, {"x": x, "y": y})
    if spelling == "condition":
        return line(x, None, "array").condition(y=y)
    return line(x, y, spelling)


@lj.model
def levels(y):
    level = lj.sample("level", lj.Normal(0, 5), dims="site")
    lj.sample("y", lj.Normal(level, SHARP), obs=y, dims="site")


LEVELS = levels(X).with_coords(site=["a", "b", "c"])
pytestmark = pytest.mark.filterwarnings("ignore::logjoint.SamplingWarning")


@pytest.mark.parametrize("spelling", ["array", "loop", "vmap", "bugs", "condition"])
def test_missing_responses_follow_the_new_data(spelling):
    fit = run(spelt(spelling, X, GAPPY))
    for y in (GAPPY, np.ma.masked_all(3), np.ma.masked_equal(X, 1)):
        assert_near(lj.predict(spelt(spelling, 10 * X, y), fit, rng=1)["y"], 10 * X)


def test_the_rest_of_a_partly_conditioned_parameter_keeps_its_posterior():
    model = LEVELS.condition({"level[0]": 1.0})
    fit = run(model)
    predicted = lj.predict(model, fit, rng=1)
    np.testing.assert_array_equal(predicted["level[1:]"], fit["level[1:]"])
    assert_near(predicted["y[1:]"], X[1:])
    assert predicted["level[0]"].std() > 3
    assert_near(lj.predict(LEVELS, fit, rng=1)["y"], X)


def test_a_missing_covariate_in_bugs_keeps_its_posterior():
    text = "for (i in 1:3) { x[i] ~ dnorm(0, 0.01); y[i] ~ dnorm(x[i], 1.0E6) }"
    model = lj.bugs.compile(text, {"x": GAPPY, "y": X})
    assert_near(lj.predict(model, run(model), rng=1)["y[2]"], 2.0)


@pytest.mark.parametrize("spelling", ["array", "loop", "vmap"])
def test_observed_cells_are_redrawn_beside_fixed_ones(spelling):
    fit = run(line(X, X, spelling))
    model = line(10 * X, X, spelling).fix({"y[1]": 7.0})
    assert_near(lj.predict(model, fit, rng=1)["y"], [10, 7, 30])
    prior = lj.prior_predictive(model, 20, rng=1)
    assert_near(prior["y"] - prior["slope"][..., None] * [10, 0, 30], [0, 7, 0])


def test_masked_rows_pass_through_a_submodel_to_vector_values():
    @lj.model
    def rows(y):
        lj.vmap(lambda row: lj.submodel("row", reading(np.zeros(2), row)), y, name="all")

    model = rows(np.ma.masked_invalid([[np.nan, np.nan], [0.001, np.nan], [0.0, 0.002]]))
    context = lj.InitContext(1, lj.InitFromPrior(), lj.LinkAll())
    values = lj.evaluate(model, context, lj.VarInfo(lj.VectorValueAccumulator()))[1].vector_values
    flat = lj.internal_values_as_vector(values)
    expected = lj.Normal(0, SHARP).logpdf(np.append(flat, [0.001, 0.0, 0.002])).sum()
    assert lj.LogDensityFunction(model, values)(flat) == pytest.approx(expected)


def test_merging_a_masked_array_sets_only_its_cells():
    assert lj.ValueTree() | {"y": GAPPY} == {"y[0]": 1.0, "y[2]": 3.0}
    np.testing.assert_array_equal((lj.ValueTree({"y": -X}) | {"y": GAPPY})["y"], [1, -2, 3])


def test_a_start_for_a_cell_out_of_range_is_refused():
    with pytest.raises(lj.ModelError, match=r"init: 'level\[3\]' is out of range"):
        run(LEVELS, init={"level[3]": 1.0})


def test_a_series_in_another_order_than_the_labels_is_refused():
    backwards = pd.Series(X[::-1], ["c", "b", "a"])
    for attempt in (
        lambda: lj.LogDensityFunction(LEVELS.with_args(backwards)),
        lambda: LEVELS.fix(level=backwards),
        lambda: LEVELS.condition({"level": backwards}),
    ):
        with pytest.raises(lj.ModelError, match="labels of 'site' in another order"):
            attempt()
    ordered = backwards.sort_index()
    found = lj.log_joint(LEVELS.with_args(ordered).condition(level=ordered), {})
    assert found == lj.log_joint(LEVELS, {"level": X})


def test_data_in_the_place_of_the_sampler_is_named():
    with pytest.raises(TypeError, match=r"lj.mcmc\(model\(\*\*data\)\)"):
        lj.mcmc(LEVELS, {"y": X})


@pytest.mark.parametrize(
    ("change", "data", "observed"),
    [
        (lambda model: model.decondition("y[1]"), {"y": X}, [2, 3]),
        (lambda model: model.fix({"y[2]": 0}), {"y": X}, [1, 3]),
        (lambda model: model.condition({"y[2:3]": [4, 5]}), {}, [4, 5]),
    ],
)
def test_deviance_counts_what_is_observed_after_conditioning(change, data, observed):
    text = "m ~ dnorm(0, 1); for (i in 1:3) { y[i] ~ dnorm(m, 1) }"
    fit = run(change(lj.bugs.compile(text, data, deviance=True)))
    expected = (np.log(2 * np.pi) + (fit["m"][..., None] - observed) ** 2).sum(axis=-1)
    np.testing.assert_allclose(fit["deviance"], expected)


@pytest.mark.parametrize(
    ("undo", "series"),
    [
        (lambda model: model.condition({"y[2]": 5}).decondition(), X),
        (lambda model: model.fix({"y[2]": 5}).unfix(), X),
        (lambda model: pickle.loads(pickle.dumps(model.fix(y=-X))).unfix("y"), X),
        (lambda model: model.condition({"y[2]": 5}).fix({"y[2]": 7}).unfix("y[2]"), [1, 5, 3]),
    ],
)
def test_undoing_a_change_restores_the_data_that_bugs_nodes_read(undo, series):
    text = "m ~ dnorm(0, 1); y[1] ~ dnorm(m, 1); for (t in 2:3) { y[t] ~ dnorm(y[t - 1], 1) }"
    found = lj.log_likelihood(undo(lj.bugs.compile(text, {"y": X})), {"m": 0.0})
    assert found == pytest.approx(lj.Normal(0, 1).logpdf(np.diff(series, prepend=0)).sum())


def test_submodels_cannot_label_one_dim_differently():
    @lj.model
    def both(labels):
        lj.submodel("first", LEVELS)
        lj.submodel("second", LEVELS.with_coords(site=labels))

    assert lj.LogDensityFunction(both(["a", "b", "c"])).dimension == 6
    with pytest.raises(lj.ModelError, match="dim 'site' different labels"):
        lj.LogDensityFunction(both(["c", "b", "a"]))


def test_missing_data_in_a_loop_at_addresses_from_the_data():
    @lj.model
    def placed(places, y):
        slope = lj.sample("slope", lj.Normal(0, 10))
        lj.vmap(lambda i, y: lj.sample(("y", i), lj.Normal(slope * i, SHARP), obs=y), places, y)

    model = placed([1, 4, 3], GAPPY)
    fit = run(model)
    assert_near(fit["y[1, 4]"], 4.0)
    assert_near(lj.predict(model, fit, rng=1)["y[1, 4]"], 4.0)
    density = lj.LogDensityFunction(model)
    values = {"slope": 1.0, "y[1, 4]": 4.001}
    assert density(density.unconstrain(values)) == pytest.approx(lj.log_joint(model, values))
