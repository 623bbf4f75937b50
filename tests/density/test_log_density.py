"""LogDensityFunction as its callers use it."""

import ctypes
import gc
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import logjoint as lj


@lj.model
def grouped(y):
    top = lj.sample("top", lj.Exponential(1))
    share = lj.sample("share", lj.Dirichlet(np.ones(3)), shape=(2, 3))
    for j in range(3):
        mean = lj.sample(("mean", j), lj.Uniform(0, top))
        lj.sample(("y", j), lj.Normal(mean + share[0, j], 1), obs=y[j])


MODEL = grouped([0.3, 1.1, 0.4])
POINTS = np.random.default_rng(0).normal(size=(2, 5, 8))


@pytest.fixture(scope="module")
def density():
    return lj.LogDensityFunction(MODEL)


def test_ranges_answer_for_any_address_that_lies_together(density):
    assert [str(name) for name in density.ranges] == [
        "top",
        "share",
        "mean[0]",
        "mean[1]",
        "mean[2]",
    ]
    assert (density.ranges["share[1]"], density.ranges["mean"]) == (slice(3, 5), slice(5, 8))
    for address in ("share[0, 1]", "mean[0:3:2]", "y"):
        assert address not in density.ranges


def test_values_round_trip_with_any_leading_axes(density):
    values = density.constrain(POINTS)
    assert values["share"].shape == (2, 5, 2, 3) and values["mean[1]"].shape == (2, 5)
    assert density.unconstrain(values) == pytest.approx(POINTS)
    one = density.constrain(POINTS[1, 2])
    assert one["mean"] == pytest.approx(values["mean"][1, 2])
    plain = lj.LogDensityFunction(MODEL, jacobian=False)
    assert plain(POINTS[1, 2]) == pytest.approx(lj.log_joint(MODEL, one))


def test_a_batch_is_its_points(density):
    values, gradients = density.value_and_grad(POINTS[0])
    for point, value, gradient in zip(POINTS[0], values, gradients, strict=True):
        assert density(point) == pytest.approx(value)
        steps = 1e-6 * np.eye(8)
        assert gradient == pytest.approx(
            (density(point + steps) - density(point - steps)) / 2e-6, abs=1e-6
        )


def test_a_wrong_length_is_an_error_and_an_invalid_point_is_not(density):
    for use in (density, density.value_and_grad, density.constrain):
        with pytest.raises(ValueError, match="8"):
            use(np.zeros(7))
    assert density(np.full(8, np.nan)) == -np.inf


def test_vector_values_set_the_order_and_the_transforms(density):
    context = lj.InitContext(1, lj.InitFromPrior(), lj.LinkSome("share", "mean[1]"))
    accumulators = (
        lj.VectorValueAccumulator(),
        lj.RawValueAccumulator(),
        lj.LogJacobianAccumulator(),
    )
    info = lj.evaluate(MODEL, context, lj.VarInfo(*accumulators))[1]
    values = lj.ValueTree(reversed(list(info.vector_values.items())))
    own = pickle.loads(pickle.dumps(lj.LogDensityFunction(MODEL, values)))
    x = lj.internal_values_as_vector(values)
    assert own.ranges["top"] == slice(7, 8)
    assert own(x) == pytest.approx(lj.log_joint(MODEL, info.raw_values) + info.log_jacobian)
    assert own.unconstrain(info.raw_values) == pytest.approx(x)
    assert density.unconstrain(values) == pytest.approx(density.unconstrain(info.raw_values))
    x[7] = -1
    assert own(x) == -np.inf
    del values["top"]
    with pytest.raises(lj.ModelError, match="no vector value for 'top'"):
        lj.LogDensityFunction(MODEL, values)


def test_the_c_handle_outlives_its_density(density):
    handle = lj.LogDensityFunction(MODEL).c_function()
    gc.collect()
    pointer = ctypes.c_void_p
    call = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[pointer] * 4)(handle.address)
    x, gradient, value = POINTS[0, 0].copy(), np.zeros(8), np.zeros(1)
    addresses = [array.ctypes.data for array in (x, gradient, value)]
    assert call(8, *addresses, handle.user_data) == 0
    assert (value[0], *gradient) == (density(x), *density.value_and_grad(x)[1])
    assert call(7, *addresses, handle.user_data) < 0
    x[0] = np.nan
    assert call(8, *addresses, handle.user_data) > 0


def test_many_threads_share_one_density(density):
    batches = np.random.default_rng(1).normal(size=(16, 500, 8))
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(density, batches))
    assert np.array_equal(together, [density(batch) for batch in batches])


def test_explain_names_the_variables(density):
    assert "x[1:5]  share (simplex)" in density.explain()


def test_an_external_function_with_and_without_its_gradient():
    def boxed(vjp):
        x = lj.sample("x", lj.Flat(), shape=2)
        lj.factor("box", lj.external(lambda k, v: np.sin(k * v), 3.0, x, shape=2, vjp=vjp))

    x = np.array([0.1, 0.2])
    density = lj.LogDensityFunction(lj.model(boxed)(lambda g, k, v: (None, g * k * np.cos(k * v))))
    assert density.value_and_grad(x)[1] == pytest.approx(3 * np.cos(3 * x))
    plain = lj.LogDensityFunction(lj.model(boxed)(None))
    assert plain(x) == pytest.approx(np.sin(3 * x).sum())
    with pytest.raises(lj.ModelError, match="vjp"):
        plain.value_and_grad(x)


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_exception_in_an_external_function_reaches_the_caller(error):
    def fragile(x):
        if x > 0:
            raise error
        return x

    model = lj.model(lambda: lj.factor("f", lj.external(fragile, lj.sample("x", lj.Flat()))))()
    density = lj.LogDensityFunction(model)
    with pytest.raises(error):
        density([1.0])
    assert density([-1.0]) == -1


def test_an_exception_on_a_branch_counts_only_where_it_is_taken():
    @lj.model
    def guarded():
        if lj.sample("x", lj.Normal(0, 1)) > 3:
            raise OverflowError("too far")

    density = lj.LogDensityFunction(guarded())
    assert density.value_and_grad([1.0]) == pytest.approx((stats.norm.logpdf(1), -1))
    with pytest.raises(OverflowError, match="too far"):
        density([4.0])


def test_a_discrete_latent_that_cannot_be_summed_out_says_why():
    @lj.model
    def counted():
        lj.sample("y", lj.Normal(lj.sample("n", lj.Poisson(rate=3)), 1), obs=2.0)

    with pytest.raises(lj.ModelError, match=r"'n'.*cannot be summed out"):
        lj.LogDensityFunction(counted())


def test_a_model_and_its_density_keep_at_most_two_copies_of_the_data():
    @lj.model
    def logistic(X, y):
        lj.sample("y", lj.Bernoulli(logits=X @ lj.sample("b", lj.Normal(0, 1), shape=10)), obs=y)

    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(20_000, 10)), rng.integers(2, size=20_000)
    lj.LogDensityFunction(logistic(X[:9], y[:9]))
    tracemalloc.start()
    density = lj.LogDensityFunction(logistic(X, y))
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert density.dimension == 10 and held < 2 * (X.nbytes + y.nbytes)


def test_scalars_of_many_names_are_unconstrained_each_by_its_own_support():
    @lj.model
    def model():
        for k in range(3):
            lj.sample(f"real{k}", lj.Normal(0, 1))
            lj.sample(f"above{k}", lj.Flat(lower=k))
            lj.sample(f"below{k}", lj.Flat(upper=-k))
            width = lj.sample(f"within{k}", lj.Uniform(k, 2 * k + 1))
            lj.sample(f"moving{k}", lj.Uniform(-width, np.exp(width)), shape=k)

    density = lj.LogDensityFunction(model())
    for batch in ((), (4,), (2, 3), (0,)):
        x = np.random.default_rng(0).normal(size=(*batch, density.dimension))
        assert density.unconstrain(density.constrain(x)) == pytest.approx(x)
    values = density.constrain(np.zeros(density.dimension))
    for name, value in (("above2", 1.5), ("real1", np.inf), ("within1", 3), ("moving1", [-9])):
        with pytest.raises(lj.ModelError, match=f"'{name}'"):
            density.unconstrain(values | {name: value})
