"""Tracing runs code once, so code whose effects would differ from run to run is refused."""

import itertools
import random
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import logjoint as lj

Y = np.array([1.0, 2.0, 4.0])


class Clock:
    def __init__(self):
        self.now = 0

    def tick(self):
        self.now += 1
        return self.now


def through_a_helper():
    calls = 0

    def count():
        nonlocal calls
        calls += 1
        return calls

    return lambda y: y * count()


def by(make, use):
    def step():
        state = make()
        return lambda y: y * use(state)

    return step


def add_one(array):
    array += 1
    return array[0]


@pytest.mark.parametrize(
    "make_step",
    [
        through_a_helper,
        by(Clock, lambda clock: clock.tick()),
        by(lambda: SimpleNamespace(clock=Clock()), lambda state: state.clock.tick()),
        by(itertools.count, next),
        by(lambda: iter([1, 2, 3]), next),
        by(lambda: (k for k in range(3)), next),
        by(lambda: [1, 2, 3], list.pop),
        by(lambda: np.zeros(2), add_one),
        by(lambda: lj.zeros(2), add_one),
    ],
)
def test_a_step_that_changes_the_models_state_is_refused(make_step):
    with pytest.raises(lj.ModelError, match="step of this loop changes"):
        lj.LogDensityFunction(lj.model(lambda: lj.factor("f", lj.vmap(make_step(), Y)))())


def test_a_step_may_keep_a_log_and_a_cache():
    log = []

    @lj.model
    def model():
        b, cache = lj.sample("b", lj.Flat(), shape=2), {}

        def step(y):
            log.append(y)
            return y * cache.setdefault("scale", 3.0) * b[1:][0]

        lj.factor("f", lj.vmap(step, Y))

    assert lj.LogDensityFunction(model())([0.0, 1.0]) == 21
    assert len(log) == 1


def helper_with_a_generator(generator):
    return lambda: generator.random()


@pytest.mark.parametrize(
    "noise",
    [
        lambda: np.random.default_rng().normal(),
        helper_with_a_generator(np.random.default_rng(0)),
        helper_with_a_generator(np.random.RandomState(0)),
        helper_with_a_generator(random.Random(0)),
    ],
)
def test_random_numbers_from_any_generator_are_refused(noise):
    with pytest.raises(lj.ModelError, match="random numbers of its own"):
        lj.LogDensityFunction(lj.model(lambda: lj.factor("f", noise()))())


def test_numbers_from_a_seed_are_data():
    model = lj.model(lambda: lj.factor("f", np.random.default_rng(1).normal()))()
    assert lj.LogDensityFunction(model)([]) == np.random.default_rng(1).normal()


def test_the_draws_of_another_thread_are_not_the_models():
    asked, drawn, stop = threading.Semaphore(0), threading.Semaphore(0), threading.Event()

    def draw_when_asked():
        while asked.acquire() and not stop.is_set():
            np.random.normal()  # noqa: NPY002
            drawn.release()

    @lj.model
    def model(mean):
        asked.release()
        drawn.acquire()
        lj.sample("x", lj.Normal(mean(), 1))

    thread = threading.Thread(target=draw_when_asked)
    thread.start()
    try:
        assert lj.LogDensityFunction(model(float))([0.0]) == pytest.approx(stats.norm.logpdf(0))
        with pytest.raises(lj.ModelError, match="random numbers of its own"):
            lj.LogDensityFunction(model(stats.norm.rvs))
    finally:
        stop.set()
        asked.release()
        thread.join()


def test_an_except_cannot_hide_that_code_does_not_trace():
    @lj.model
    def guarded():
        x = lj.sample("x", lj.Normal(0, 1))
        try:
            fit = float(x)
        except Exception:
            fit = -1e10
        lj.factor("fit", fit)

    @lj.model
    def prepared():
        x = lj.sample("x", lj.Flat())
        try:
            lj.factor("fit", float(x))
        except TypeError:
            lj.factor("fit", x)

    with pytest.raises(lj.ModelError, match=r"plain float.*test_hidden_state"):
        lj.LogDensityFunction(guarded())
    assert lj.LogDensityFunction(prepared())([2.0]) == 2


def test_an_iterator_that_one_run_would_use_up_is_refused():
    pairs = zip(Y, Y, strict=True)
    for bind in (lambda: lj.model(lambda given: given)(pairs), lj.model(lambda: list(pairs))):
        with pytest.raises(lj.ModelError, match="reads a zip"):
            bind()


def test_a_black_box_made_in_a_loop_keeps_its_own_turn():
    @lj.model
    def model():
        x = lj.sample("x", lj.Flat())

        def scaled(value):
            return value * factor

        for turn, factor in enumerate(Y):  # noqa: B007
            lj.factor(("f", turn), lj.external(scaled, x, vjp=lambda adjoint, _: scaled(adjoint)))

    value, gradient = lj.LogDensityFunction(model()).value_and_grad([2.0])
    assert (value, gradient[0], lj.log_joint(model(), {"x": 2.0})) == (14, 7, 14)


def test_a_black_box_that_reads_a_parameter_says_so():
    @lj.model
    def model():
        x, y = lj.sample("x", lj.Flat(), shape=2)
        lj.factor("f", lj.external(lambda value: value * y, x))

    with pytest.raises(lj.ModelError, match="as an argument"):
        lj.LogDensityFunction(model())([1.0, 1.0])


@pytest.mark.parametrize("is_traced", [False, True])
def test_the_users_distribution_keeps_the_values_that_an_array_had(is_traced):
    class Sharp(lj.Distribution):
        def __init__(self, loc):
            self.loc = loc

        def logpdf(self, x):
            return lj.Normal(self.loc, 1e-6).logpdf(x)

        def sample(self, rng, shape=None):
            return rng.normal(self.loc, 1e-6, shape)

    @lj.model
    def model():
        state = np.zeros(2) + (lj.sample("start", lj.Normal(0, 1e-6)) if is_traced else 0)
        for t in range(3):
            state += 1
            lj.sample(("x", t), Sharp(state))

    assert lj.prior_predictive(model(), 1, rng=1)["x"][0, 0, :, 0] == pytest.approx([1, 2, 3], 1e-4)


def test_a_step_cannot_carry_a_value_in_an_object_from_outside():
    class Filter:
        @lj.model
        def model(self):
            self.level = lj.sample("start", lj.Normal(0, 1))
            lj.factor("f", lj.vmap(self.step, Y))

        def step(self, y):
            self.level = self.level + y
            return self.level

    with pytest.raises(lj.ModelError, match="step of this loop changes"):
        lj.LogDensityFunction(Filter().model())
