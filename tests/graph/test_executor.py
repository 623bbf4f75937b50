"""The executor from outside: threads, forks, memory, and programs that are not valid."""

import ctypes
import gc
import os
import re
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import special, stats

import logjoint as lj
from fuzz_programs import fuzz

ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)
LARGE = """
import numpy as np, logjoint as lj
rng = np.random.default_rng(0)
N = 100_003
X, group, y = rng.normal(size=(N, 4)), rng.integers(0, 40, N), rng.integers(0, 2, N)

@lj.model
def large(X, group, y):
    beta = lj.sample("beta", lj.Flat(), shape=4)
    effect = lj.sample("effect", lj.Flat(), shape=40)
    lj.sample("y", lj.Bernoulli(logits=X @ beta + effect[group]), obs=y)

density, x = lj.LogDensityFunction(large(X, group, y)), rng.normal(size=44)
"""


def run_script(script, **environment):
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def large():
    names = {}
    exec(LARGE, names)
    return names


def test_a_loop_that_threads_share_is_right(large):
    X, group, y, x = (large[name] for name in ("X", "group", "y", "x"))
    assert "share among threads" in large["density"].explain()
    logits = X @ x[:4] + x[4:][group]
    residual = y - special.expit(logits)
    value, gradient = large["density"].value_and_grad(x)
    assert value == pytest.approx((y * logits - np.logaddexp(0, logits)).sum(), rel=1e-12)
    assert gradient == pytest.approx(np.r_[residual @ X, np.bincount(group, residual)], rel=1e-9)


@pytest.mark.parametrize(("rows", "columns", "outputs"), [(3003, 700, 1), (4003, 70, 20)])
def test_products_that_threads_share_are_right(rows, columns, outputs):
    rng = np.random.default_rng(0)
    X, W = rng.normal(size=(rows, columns)), rng.normal(size=(columns, outputs)) / 9

    @lj.model
    def layer():
        lj.factor("f", np.sin(X @ lj.sample("W", lj.Flat(), shape=W.shape)).sum())

    density = lj.LogDensityFunction(layer())
    assert len(re.findall(r"\n  window.* = routine matmul", density.explain())) == 2
    value, gradient = density.value_and_grad(W.ravel())
    assert value == pytest.approx(np.sin(X @ W).sum(), rel=1e-11)
    assert gradient == pytest.approx((X.T @ np.cos(X @ W)).ravel(), abs=1e-10)


def test_formulas_that_threads_share_are_right():
    y = np.random.default_rng(0).exponential(size=20_001)

    @lj.model
    def tails():
        lj.factor("f", lj.Gamma(2.5, rate=lj.sample("rate", lj.Flat())).logcdf(y).sum())

    density, law = lj.LogDensityFunction(tails()), stats.gamma(2.5)
    assert re.search(r"\n  window.* = formula", density.explain())
    value, gradient = density.value_and_grad([1.5])
    assert value == pytest.approx(law.logcdf(1.5 * y).sum(), rel=1e-11)
    assert gradient == pytest.approx([(y * law.pdf(1.5 * y) / law.cdf(1.5 * y)).sum()], rel=1e-9)


def test_one_thread_gives_the_same_bits(large):
    value, gradient = large["density"].value_and_grad(large["x"])
    show = (
        "value, gradient = density.value_and_grad(x); print(value.hex(), gradient.tobytes().hex())"
    )
    alone = run_script(LARGE + show, LOGJOINT_THREADS="1")
    assert alone.split() == [value.hex(), gradient.tobytes().hex()]


def test_many_threads_may_call_one_density(large):
    density = large["density"]
    points = large["x"] * np.linspace(0, 1, 48)[:, None]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(density.value_and_grad, points))
    for point, (value, gradient) in zip(points, together, strict=True):
        assert value == density.value_and_grad(point)[0]
        assert np.array_equal(gradient, density.value_and_grad(point)[1])


def test_a_density_works_after_a_fork():
    script = """
import os
before = density.value_and_grad(x)[0]
if os.fork() == 0:
    os._exit(int(density.value_and_grad(x)[0] != before))
print(os.wait()[1])
"""
    assert run_script(LARGE + script).strip() == "0"


@lj.model
def root():
    lj.factor("root", np.sqrt(lj.sample("x", lj.Flat())))


def test_the_c_handle_outlives_its_density_and_reports_each_status():
    handle = lj.LogDensityFunction(root()).c_function()
    gc.collect()
    gradient, value = np.empty(1), np.empty(1)

    def call(x, size=1):
        point = np.array([x])
        arrays = (each.ctypes.data for each in (point, gradient, value))
        return ENTRY(handle.address)(size, *arrays, handle.user_data)

    assert (call(4.0), value[0], gradient[0]) == (0, 2, 0.25)
    assert (call(-4.0), value[0], gradient[0]) == (1, -np.inf, 0)
    assert (call(np.nan), value[0]) == (1, -np.inf)
    assert call(4.0, size=2) < 0


def test_a_model_and_its_density_hold_two_copies_of_the_data():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40_000, 40)), rng.integers(0, 2, 40_000)

    @lj.model
    def logistic(X, y):
        lj.sample("y", lj.Bernoulli(logits=X @ lj.sample("b", lj.Flat(), shape=40)), obs=y)

    lj.LogDensityFunction(logistic(X[:99], y[:99]))(np.full(40, 1e308))
    tracemalloc.start()
    density = lj.LogDensityFunction(logistic(X, y))
    for point in (np.zeros(40), np.full(40, 1e308)):
        density(point), density.value_and_grad(point)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 2.1 * (X.nbytes + y.nbytes)


def test_damaged_programs_are_refused_or_run_safely():
    refused, ran = fuzz(rounds=1500, seed=0)
    assert refused > 300 and ran > 100


def test_a_batch_across_the_lanes_agrees_with_single_points():
    rng = np.random.default_rng(0)
    X, y, hits = rng.normal(size=(40, 2)), rng.normal(size=40), np.array([0, 1, 1, 0, 1, 1])

    @lj.model
    def small(X):
        beta = lj.sample("beta", lj.Normal(0, 1), shape=2)
        lj.sample("y", lj.Normal(X @ beta, np.sqrt(lj.sample("variance", lj.Flat()))), obs=y)
        lj.sample("hits", lj.Bernoulli(logits=X[:6] @ beta), obs=hits)

    density, points = lj.LogDensityFunction(small(X)), rng.normal(size=(301, 3))
    values, gradients = density.value_and_grad(points)
    assert np.array_equal(values == -np.inf, points[:, 2] < 0)
    for point, value, gradient in zip(points, values, gradients, strict=True):
        assert value == pytest.approx(density(point), rel=1e-13)
        assert gradient == pytest.approx(density.value_and_grad(point)[1], rel=1e-10)


def test_there_is_no_c_handle_without_a_gradient():
    @lj.model
    def boxed():
        lj.factor("box", lj.external(lambda x: -x * x, lj.sample("x", lj.Flat())))

    density = lj.LogDensityFunction(boxed())
    assert density([2.0]) == -4
    with pytest.raises(lj.ModelError, match="vjp"):
        density.c_function()
