"""Exceptions, Ctrl-C and the interpreter's exit, while the C++ core is on the stack."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import logjoint as lj
from logjoint.inference import crews, recording, steps
from sampling_cases import normal_mean, quiet

SAMPLERS = [lj.NUTS(), lj.Slice(), lj.IndependentMH()]


class Halt(Exception):
    pass


@lj.model
def boxed(function, vjp=lambda weight, x: -weight * x):
    lj.factor("box", lj.external(function, lj.sample("x", lj.Normal(0, 1)), vjp=vjp))


def after(calls, act, function=lambda x: -0.5 * x**2):
    """The function, which first acts on the call of that number."""
    numbers = iter(range(10**9))

    def counted(*arguments):
        if next(numbers) == calls:
            act()
        return function(*arguments)

    return counted


def halt():
    raise Halt


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("sampler", SAMPLERS, ids=repr)
def test_ctrl_c_inside_an_external_function_returns_the_draws_so_far(sampler, threads):
    with pytest.warns(lj.SamplingWarning, match="stopped|incomplete"):
        fit = lj.mcmc(
            boxed(after(1500, press_ctrl_c)),
            sampler,
            warmup=10,
            draws=10**5,
            chains=2,
            threads=threads,
            rng=0,
        )
    assert fit.incomplete and sum(each.draws for each in fit.each_chain) > 50
    assert all(np.isfinite(each["x"]).all() for each in fit.each_chain)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_inside_a_callback_returns_the_draws_so_far(threads):
    callback = after(100, press_ctrl_c, lambda *_: None)
    with pytest.warns(lj.SamplingWarning, match="stopped|incomplete"):
        fit = lj.mcmc(normal_mean(), draws=10**5, threads=threads, callback=callback, rng=0)
    assert fit.incomplete and sum(each.draws for each in fit.each_chain) >= 100


@pytest.mark.parametrize(
    ("owner", "method", "threads"),
    [
        (threading.Thread, "start", 2),
        (crews.Threads, "collect", 2),
        (crews.Inline, "collect", 1),
        (steps.Steps, "add_log_density", 1),
        (recording.Recording, "add", 1),
        (recording.Recording, "fit", 1),
    ],
)
def test_ctrl_c_between_a_chain_and_the_fit_loses_nothing(owner, method, threads, monkeypatch):
    whole, original = quiet(normal_mean(), lj.Slice()), getattr(owner, method)
    press = after(0, press_ctrl_c, lambda result: result)
    monkeypatch.setattr(owner, method, lambda *a, **k: press(original(*a, **k)))
    fit = quiet(normal_mean(), lj.Slice(), threads=threads)
    assert fit.incomplete == (method != "fit")
    np.testing.assert_array_equal(fit["mu"][0], whole["mu"][0, : fit.draws])
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_does_not_wait_for_a_slow_external_function():
    def hang():
        press_ctrl_c()
        time.sleep(1000)

    assert quiet(boxed(after(500, hang)), warmup=10).incomplete


def test_a_programs_own_handler_still_decides_what_ctrl_c_does():
    presses = []
    signal.signal(signal.SIGINT, lambda *_: presses.append(1))
    try:
        fit = quiet(boxed(after(100, press_ctrl_c)), warmup=20, draws=50, threads=2)
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    assert presses == [1] and not fit.incomplete


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_forked_during_a_run_has_the_usual_ctrl_c():
    statuses = []

    def fork(*_):
        if (child := os.fork()) == 0:
            os._exit(signal.getsignal(signal.SIGINT) is not signal.default_int_handler)
        statuses.append(os.waitpid(child, 0)[1])

    quiet(normal_mean(), chains=1, draws=1, callback=fork)
    assert statuses == [0]


def test_an_external_function_that_fails_for_good_leaves_the_draws_before_it():
    calls = iter(range(1000))
    model = boxed(lambda x: -0.5 * x**2 if next(calls, None) is not None else halt())
    with pytest.raises(Halt) as caught:
        quiet(model, lj.Slice(), warmup=10, chains=1)
    assert caught.value.fit.draws > 50


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("calls", [0, 3, 20, 700])
def test_an_exception_in_a_gradient_reaches_the_caller_at_any_stage(calls, threads):
    model = boxed(lambda x: -0.5 * x**2, after(calls, halt, lambda weight, x: -weight * x))
    with pytest.raises(Halt):
        quiet(model, threads=threads)
    assert not quiet(model, threads=threads, warmup=20, draws=20).incomplete


def test_each_thread_gets_its_own_exception():
    def refuse_positive(x):
        if x > 0:
            raise Halt(float(x))
        return x

    density = lj.LogDensityFunction(boxed(refuse_positive))

    def outcome(x):
        try:
            return density.value_and_grad([x])[1][0]
        except Halt as error:
            return error.args[0]

    points = np.linspace(-1, 1, 200)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(outcome, points)) == pytest.approx(
            np.where(points > 0, 1, -2) * points
        )


def test_an_external_function_may_call_its_own_density():
    density = lj.LogDensityFunction(boxed(lambda x: density([x - 1]) if x > 0 else 0.0))
    assert density([3.0]) == pytest.approx(lj.Normal(0, 1).logpdf(np.arange(4.0)).sum())


@pytest.mark.parametrize("result", [None, "one", [1.0, 2.0], np.complex128(1j)])
def test_an_external_function_that_gives_no_number_is_an_error(result):
    with pytest.raises(lj.ModelError, match=r"real numbers|shape"):
        lj.LogDensityFunction(boxed(lambda x: result))([0.0])


BUSY_DAEMONS = """
import ctypes, threading, time, numpy as np, logjoint as lj

@lj.model
def wide(function):
    x = lj.sample("x", lj.StudentT(3, 0, 1), shape=2000)
    lj.factor("f", function(x[0]))

def evaluate(model, started):
    density = lj.LogDensityFunction(model)
    while True:
        density(np.zeros(2000))
        started.set()

def call_from_c(model, started):
    handle, space = lj.LogDensityFunction(model).c_function(), np.zeros((3, 2000))
    call = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 5)(handle.address)
    while True:
        call(2000, *(row.ctypes.data for row in space), handle.user_data)
        started.set()

def compile_again(model, started):
    while True:
        lj.LogDensityFunction(model)(np.full((2, 2000), 1e300))
        started.set()

def sample(model, started):
    options = {"warmup": 0, "thin": 10**4, "threads": 1, "callback": lambda *_: started.set()}
    lj.mcmc(model, lj.RandomWalkMH(), **options)

for work in (evaluate, call_from_c, compile_again, sample):
    for function in (np.sin, lambda x: lj.external(np.sin, x, vjp=lambda w, x: w * np.cos(x))):
        started = threading.Event()
        threading.Thread(target=work, args=(wide(function), started), daemon=True).start()
        assert started.wait(100)

class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

last = Slow()
"""


UNCOLLECTED_FAILURE = """
import ctypes, numpy as np, logjoint as lj

@lj.model
def failing():
    lj.factor("f", lj.external(lambda x: [][0], lj.sample("x", lj.Flat()), vjp=lambda w, x: w))

handle, space = lj.LogDensityFunction(failing()).c_function(), np.zeros((3, 1))
call = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 5)(handle.address)
assert call(1, *(row.ctypes.data for row in space), handle.user_data) < 0
"""


@pytest.mark.parametrize("script", [BUSY_DAEMONS, UNCOLLECTED_FAILURE], ids=["daemons", "failure"])
def test_python_may_exit_at_any_time(script):
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=200
    )
    assert (done.returncode, done.stderr) == (0, "")
