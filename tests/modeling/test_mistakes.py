"""The usual slips, each of which must get a message that says where and what to do."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import logjoint as lj

Y = np.array([0.3, 1.1, 0.4])
STANDARD = lj.Normal(0, 1)


def twice(first, second, **options):
    lj.sample(first, STANDARD, **options)
    lj.sample(second, STANDARD)


def observe(y, mean=0.0):
    lj.sample("y", lj.Normal(lj.sample("mu", STANDARD) + mean, 1), obs=y)


def predictor(x):
    return lj.sample("a", STANDARD) + lj.sample("b", STANDARD) * x


def total_outside_a_step():
    total = 0

    def step(carry, x):
        nonlocal total
        total += x
        return carry, None

    lj.scan(step, 0, Y)


def forgotten_submodel():
    lj.model(observe)(Y)


SLIPS = {
    "'x' is used twice": lambda: twice("x", "x"),
    r"'x\[1\]' overlaps the earlier site 'x'": lambda: twice("x", "x[1]", shape=3),
    r"'x\[99\]' overlaps the earlier site 'x\[0:100\]'": lambda: twice("x[0:100]", "x[99]"),
    r"'x\[0, 1\]' overlaps the earlier site 'x\[0\]'": lambda: twice("x[0]", "x[0, 1]", shape=2),
    r"'t\[2\]\.x' overlaps|'t\[2\]\.x' is used twice": lambda: (
        lj.vmap(lambda _: lj.sample("x", STANDARD), Y, name="t"),
        lj.sample("t[2].x", STANDARD),
    ),
    "names a cell twice": lambda: lj.sample(("x", [1, 1]), STANDARD),
    r"'y'.*\(3, 1\).*\(3,\).*column": lambda: observe(Y[:, None], Y),
    r"'y'.*\(3,\).*\(3, 3\).*column": lambda: observe(Y, Y + Y[:, None]),
    r"'y'.*shape \(\).*\(3,\)": lambda: observe(0.5, Y),
    r"'y'.*y\[1\] is NaN.*masked_invalid": lambda: observe([0.1, np.nan]),
    "'y'.*computed from NaN": lambda: observe(Y, np.array([0, np.nan, 0])),
    "'y'.*text such as 'a'": lambda: observe(["a", "b"]),
    r"'k'.*k\[1\] is 3, outside.*count from 0": lambda: lj.sample(
        "k", lj.Categorical(probs=np.ones(3) / 3), obs=[1, 3, 2]
    ),
    r"'t\[0:2\]\.n'.*t\[1\]\.n is -2": lambda: lj.vmap(
        lambda n: lj.sample("n", lj.Poisson(rate=2), obs=n), [1, -2], name="t"
    ),
    "'y'.*scale": lambda: lj.sample("y", lj.Normal(1, -2), obs=0.0),
    "address comes first": lambda: lj.sample(STANDARD, "x"),
    r"lj\.Normal\(\.\.\.\)": lambda: lj.sample("x", lj.Normal),
    "one of logjoint's": lambda: lj.sample("x", stats.norm()),
    "data goes in obs=": lambda: lj.sample("y", Y),
    r"'x\[0:3\]'.*\(3,\).*\(2,\)": lambda: lj.sample("x[0:3]", lj.Dirichlet(np.ones(2))),
    "'x'.*shape of whole numbers": lambda: lj.sample("x", STANDARD, shape=2.5),
    "dim 'unit' has length 3 here, but 2": lambda: [
        lj.sample(name, STANDARD, shape=n, dims="unit") for name, n in (("a", 2), ("b", 3))
    ],
    r"must return \(carry, y\)": lambda: lj.scan(lambda carry, x: carry + x, 0.0, Y),
    "carry of a scan must keep its form": lambda: lj.scan(lambda c, x: (c + Y, x), 0.0, Y),
    r"lengths \[2, 3\]": lambda: lj.vmap(lambda a, b: a, Y, Y[:2]),
    "only as obs": lambda: lj.factor("f", lj.sample("x", STANDARD) * np.ma.masked_less(Y, 1)),
    "'x'.*over the limit": lambda: lj.sample("x", STANDARD, shape=10**12),
    "over the limit of": lambda: lj.scan(lambda c, _: (c, None), 0.0, length=10**12),
    "call it first": lambda: lj.submodel("inner", lj.model(observe)),
    r"only binds its data.*lj\.submodel": forgotten_submodel,
    r"got Model.*lj\.submodel": lambda: lj.Normal(lj.model(observe)(Y), 1),
    "A distribution is not a value": lambda: lj.Normal(STANDARD, 1),
    "X @ beta": lambda: observe(Y, np.ones((3, 2))),
    r"x\*\*2 for a power": lambda: np.arange(3) ^ 2,
    r"x\*\*-1\.0": lambda: np.arange(1, 3) ** -1,
    "data missing": lambda: observe(Y, None),
    "whole value's shape=": lambda: lj.plate("n", 3),
    "timedelta64": lambda: observe(np.arange(3).astype("M8[D]")),
    r"pd\.to_numeric": lambda: observe(["0.5", "1,5"]),
    "only a part of a vector": lambda: lj.sample(
        "p", lj.Dirichlet(np.ones(3)), obs=np.ma.masked_less([0.1, 0.4, 0.5], 0.2)
    ),
}


@pytest.mark.parametrize(("message", "body"), SLIPS.items())
@pytest.mark.parametrize("use", [lj.LogDensityFunction, lj.evaluate])
def test_a_slip_is_named_with_its_line(message, body, use):
    with pytest.raises(lj.ModelError, match=message) as caught:
        use(lj.model(body)())
    assert "test_mistakes.py:" in str(caught.value)


@pytest.mark.parametrize(
    ("message", "body"),
    [
        ("np.exp", lambda: lj.factor("f", math.exp(lj.sample("x", STANDARD, shape=2)))),
        ("changes 'total'.*carry", total_outside_a_step),
        ("changes 'out'", lambda: (out := [], lj.vmap(lambda x: out.append(x), Y))),
        ("in a tuple", lambda: lj.sample(f"x[{lj.sample('k', lj.Poisson(rate=1))}]", STANDARD)),
        ("some branches only", lambda: lj.sample("x", STANDARD) > 0 and lj.sample("z", STANDARD)),
        ("np.where", lambda: sum(1 for x in lj.sample("x", STANDARD, shape=12) if x > 0)),
    ],
)
def test_code_that_cannot_be_compiled_says_what_to_write(message, body):
    with pytest.raises(lj.ModelError, match=message):
        lj.LogDensityFunction(lj.model(body)())


@lj.model
def regression(y):
    sigma = lj.sample("sigma", lj.Exponential(1))
    lj.sample("y", lj.Normal(lj.sample("mu", STANDARD, shape=3), sigma), obs=y)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.condition(simga=1.0), "'simga' is conditioned.*did you mean 'sigma'"),
        (lambda m: m.fix({"mu[3]": 1.0}), r"'mu\[3\]' is fixed"),
        (lambda m: m.condition(mu=1.0), r"'mu'.*shape \(\).*\(3,\)"),
        (lambda m: m.condition(sigma=-1.0), "'sigma'.*outside the support"),
        (lambda m: m.fix(sigma=-1.0), "'sigma'.*outside the support"),
        (lambda m: m.decondition("yy"), "did you mean 'y'"),
        (lambda m: m.unfix("mu"), "'mu' is not fixed"),
    ],
)
@pytest.mark.parametrize("use", [lj.LogDensityFunction, lj.evaluate])
def test_conditioning_that_does_not_fit(change, message, use):
    with pytest.raises(lj.ModelError, match=message):
        use(change(regression(Y)))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"mu": Y, "simga": 1}, "'sigma'.*misspelt as 'simga'"),
        ({"mu": Y, "sigma": -1}, "'sigma'.*outside the support"),
        ({"mu": Y[:2], "sigma": 1}, r"'mu'.*\(3,\).*\(2,\)"),
        ({"mu[0:2]": Y[:2], "sigma": 1}, r"mu\[2\]"),
        ({"mu": [0, np.nan, 0], "sigma": 1}, r"mu\[1\] is NaN"),
    ],
)
def test_values_that_do_not_fit(values, message):
    with pytest.raises(lj.ModelError, match=message):
        lj.log_joint(regression(Y), values)
    with pytest.raises(lj.ModelError, match=message):
        lj.LogDensityFunction(regression(Y)).unconstrain(values)


def test_a_misspelt_value_is_not_left_to_the_fallback():
    context = lj.InitContext(1, lj.InitFromParams({"simga": 1}, lj.InitFromPrior()))
    with pytest.raises(lj.ModelError, match="did you mean 'sigma'"):
        lj.evaluate(regression(Y), context)


def test_data_outside_a_support_that_moves_is_no_error():
    @lj.model
    def capped():
        lj.sample("y", lj.Uniform(0, lj.sample("top", lj.Exponential(1))), obs=2.0)

    assert lj.log_joint(capped(), {"top": 1.0}) == -np.inf


def test_nan_in_rows_that_are_left_out_is_no_error():
    @lj.model
    def complete_cases(x, y):
        mean = lj.sample("slope", STANDARD) * x
        lj.sample("y", lj.Normal(mean[~np.isnan(x)], 1), obs=y[~np.isnan(x)])

    density = lj.LogDensityFunction(complete_cases([1, np.nan], [2.0, 3.0]))
    assert density.value_and_grad([0.0])[1] == pytest.approx([2])


def test_a_model_that_is_not_bound():
    for use in (lj.LogDensityFunction, lj.evaluate, lambda m: m.condition(mu=Y)):
        with pytest.raises(lj.ModelError, match=r"call it first, as in regression\(y\)"):
            use(regression)
    with pytest.raises(TypeError, match=r"regression\(y\): missing.*'y'"):
        regression()
    with pytest.raises(lj.ModelError, match="outside a model"):
        observe(Y)


def test_random_numbers_are_not_frozen_into_a_model():
    rng = np.random.default_rng(0)
    for noise in (lambda: np.random.normal(), lambda: rng.normal()):  # noqa: NPY002
        with pytest.raises(lj.ModelError, match="random numbers of its own"):
            lj.LogDensityFunction(lj.model(noise)())


def test_a_misspelt_dim_and_a_misplaced_obs():
    labelled = lj.model(lambda: lj.sample("z", STANDARD, shape=2, dims="group"))()
    with pytest.raises(lj.ModelError, match=r"'grp'.*did you mean 'group'"):
        lj.LogDensityFunction(labelled.with_coords(grp=["a", "b"]))
    with pytest.raises(TypeError, match="obs=data"):
        lj.LogDensityFunction(lj.model(lambda: lj.sample("y", STANDARD, Y))())


def test_a_forgotten_obs_gets_a_warning():
    @lj.model
    def same_name(y):
        lj.sample("y", lj.Normal(lj.sample("mu", STANDARD), y.std()), shape=3)

    @lj.model
    def other_name(x, y):
        lj.sample("obs", lj.Normal(lj.sample("slope", STANDARD) * x, 1), shape=len(y))

    for model in (same_name(Y), other_name(Y + 1, Y)):
        with pytest.warns(UserWarning, match="Add obs=y.*test_mistakes.py"):
            lj.LogDensityFunction(model)


@pytest.mark.parametrize(
    ("body", "data", "words"),
    [
        (lambda d: lj.sample("y", lj.Normal(d.x, 1)), pd.DataFrame({"x": -Y, "y": Y}), r"d\['y'\]"),
        (lambda k: lj.sample("k", lj.Binomial(5, probs=0.5)), 3, "Add obs=k"),
        (lambda y: lj.sample("seen", STANDARD), Y, "Add obs=y"),
        (lambda x: lj.factor("f", (Y + 1 - predictor(x)) ** 2), Y[:, None], "x is a column"),
        (lambda y: lj.factor("f", lj.Normal(predictor(-Y)).logpdf(y)), Y[:, None], "3 x 3 pairs"),
        (lambda x: lj.sample("k", lj.Bernoulli(probs=predictor(x)), obs=x > 1), Y, "logits="),
        (lambda x: lj.sample("y", lj.Normal(1, predictor(x)), obs=Y), Y, "scale.*linear in"),
    ],
)
def test_a_likely_slip_gets_a_warning(body, data, words):
    with pytest.warns(UserWarning, match=f"{words}.*test_mistakes.py"):
        lj.LogDensityFunction(lj.model(body)(data))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("body", "data"),
    [
        (lambda x: lj.factor("f", (predictor(x) - x.ravel()) ** 2), Y[:, None]),
        (lambda x: lj.factor("f", predictor(x)[:, None] - Y), Y + 1),
        (lambda x: lj.sample("y", lj.Normal(0, predictor(x) ** 2), obs=Y), Y),
        (lambda x: lj.sample("y", lj.Normal(0, x * lj.sample("s", lj.Gamma(2, 1))), obs=Y), Y),
        (lambda x: lj.sample("x", lj.Normal(x, 1)), 3.0),
    ],
)
def test_what_only_resembles_a_slip_gets_no_warning(body, data):
    lj.LogDensityFunction(lj.model(body)(data))


def test_integers_in_the_data_do_not_overflow():
    model = lj.model(lambda year, n: (year**6, n * n, np.square(n), year * 2))([2000], [4 * 10**9])
    results = lj.evaluate(model)[0]
    assert [x[0] for x in results] == [6.4e19, 1.6e19, 1.6e19, 4000]
    assert results[-1].dtype == np.int64


@pytest.mark.filterwarnings("error")
def test_a_prior_with_data_for_parameters_gets_no_warning():
    @lj.model
    def prior(mu, spread):
        lj.sample("mu", lj.Normal(mu, 2 * spread))

    assert lj.LogDensityFunction(prior(Y, Y)).dimension == 3


OFFSETS = np.array([1.0, 2.0])


def offset(index):
    return OFFSETS[index]


def test_a_global_array_may_change_after_binding_and_take_a_traced_index():
    @lj.model
    def shifted():
        lj.sample("y", lj.Normal(offset(lj.sample("k", lj.Bernoulli(probs=0.5))), 1), obs=0.0)

    model, saved = shifted(), OFFSETS.copy()
    OFFSETS[:] = 99
    try:
        assert lj.LogDensityFunction(model)([]) == pytest.approx(
            np.log(stats.norm.pdf(saved).mean())
        )
    finally:
        OFFSETS[:] = saved
