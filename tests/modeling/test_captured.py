"""A model means what it meant when it was bound, whatever changes afterwards."""

import functools
import importlib
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import logjoint as lj

HELPERS = """
import numpy as np
import logjoint as lj

SCALE = 2.0

def scale():
    held = np.zeros(1)
    held[0] = SCALE
    return held[0]

@lj.model
def part():
    return SCALE
"""


class Settings:
    def __init__(self, scale):
        self.scale = scale

    def read(self):
        return self.scale

    @lj.model
    def model(self):
        lj.factor("f", self.scale * lj.sample("x", lj.Flat()))


def scaled(read, *args):
    return lj.model(lambda *args: lj.factor("f", read(*args) * lj.sample("x", lj.Flat())))(*args)


def assert_scale(model, expected):
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert lj.LogDensityFunction(each)([1.0]) == lj.log_joint(each, {"x": 1.0}) == expected


def test_containers_and_objects_are_copied():
    items, table, space = [2.0], {"prior": {"scale": 2.0}}, SimpleNamespace(scale=np.full(1, 2.0))
    settings, frames = Settings(2.0), (pd.DataFrame({"scale": [2.0]}),)

    class Prior:
        scale = 2.0

    def models():
        return [
            scaled(lambda: items[0]),
            scaled(lambda: table["prior"]["scale"]),
            scaled(lambda: space.scale[0]),
            scaled(lambda: settings.scale if settings.scale > 0 else 0),
            scaled(lambda: frames[0].scale.sum()),
            scaled(lambda: Prior.scale),
            scaled(lambda given: given.scale, settings),
            scaled(settings.read),
            scaled(functools.partial(sum, items)),
            settings.model(),
        ]

    before = models()
    items[0] = table["prior"]["scale"] = space.scale[0] = settings.scale = Prior.scale = 3.0
    frames[0].loc[0, "scale"] = 3.0
    for old, new in zip(before, models(), strict=True):
        assert_scale(old, 2)
        assert_scale(new, 3)


def test_the_globals_of_the_users_other_modules_are_copied(tmp_path, monkeypatch):
    (tmp_path / "own_helpers.py").write_text(HELPERS)
    monkeypatch.syspath_prepend(tmp_path)
    helpers = importlib.import_module("own_helpers")
    monkeypatch.setitem(sys.modules, "own_helpers", helpers)
    scale, part = helpers.scale, helpers.part
    models = [
        scaled(lambda: helpers.SCALE),
        scaled(lambda: helpers.scale()),
        scaled(scale),
        scaled(lambda: lj.submodel("part", part())),
    ]
    helpers.SCALE = 3.0
    for model in models:
        assert_scale(model, 2)


def test_what_the_model_itself_changes_stays_shared():
    class Counter:
        def __init__(self):
            self.calls = 0

        def count(self):
            self.calls += 1

    log, tally, counter = [], {"runs": 0}, Counter()

    def a_length():
        return len(log)

    def note():
        log.append(1)
        tally["runs"] += 1
        counter.count()

    model = lj.model(lambda: (note(), a_length())[1])()
    assert [lj.evaluate(model)[0] for _ in range(2)] == [1, 2]
    assert len(log) == tally["runs"] == counter.calls == 2


@pytest.mark.parametrize("which", [0, 1])
def test_objects_and_functions_keep_their_identity(which):
    first, second = modes = Settings(1.0), Settings(2.0)
    names, links = {first: 0, second: 1}, (scaled, assert_scale)
    model = lj.model(lambda mode, link: (mode is second, names[mode], link is assert_scale))
    assert lj.evaluate(model(modes[which], links[which]))[0] == (which,) * 3


SETTINGS = """
import logjoint as lj

SCALE, TABLE, LOG, RUNS = 2.0, {"scale": 2.0}, [], 0

class Prior:
    scale, made = 2.0, 0

    def __init__(self):
        Prior.made += 1
        self.calls, self.own = 0, 2.0

    def read(self):
        LOG.append(self.scale)
        return SCALE

    def count(self):
        self.calls += 1
        return self.own

class Tilted(lj.Distribution):
    def logpdf(self, x):
        return TABLE["scale"] * x

def counted():
    global RUNS
    RUNS += 1
    return SCALE

prior = Prior()
"""


@pytest.mark.parametrize(
    ("read", "change", "name"),
    [
        ("prior.read()", "SCALE = 3.0", "SCALE"),
        ("Prior().scale", "Prior.scale = 3.0", "Prior.scale"),
        ("prior.count()", "prior.own = 3.0", "Prior.own"),
        ("Tilted().logpdf(1.0)", "TABLE['scale'] = 3.0", "TABLE"),
        ("counted()", "SCALE = 3.0", "SCALE"),
    ],
)
def test_a_change_to_what_cannot_be_copied_is_refused(read, change, name):
    namespace = {"__name__": "__main__"}
    exec(f"{SETTINGS}\nmodel = lj.model(lambda: {read})", namespace)
    old, other = namespace["model"](), namespace["model"]()
    assert [lj.evaluate(model)[0] for model in (old, other, old)] == [2, 2, 2]
    exec(change, namespace)
    for use in (lj.evaluate, lj.LogDensityFunction, pickle.dumps):
        with pytest.raises(lj.ModelError, match=f"'{name}' has changed"):
            use(old)
    assert lj.evaluate(namespace["model"]())[0] == 3


def test_an_empty_container_is_copied_unless_some_code_may_fill_it():
    overrides, log = {}, []
    model = scaled(lambda: overrides.get("scale", 2.0))
    overrides["scale"] = 3.0
    assert_scale(model, 2)

    def note(where):
        where.append(1)

    lj.evaluate(lj.model(lambda: note(log))())
    assert log == [1]


def test_an_estimator_may_store_its_results_beside_its_model():
    class Estimator:
        def __init__(self):
            self.scale, self.mean = 2.0, None

        def fit(self, y):
            model = scaled(lambda y: self.scale * y.mean(), y)
            self.mean = 5.0
            return model

    assert_scale(Estimator().fit([1.0]), 2)
