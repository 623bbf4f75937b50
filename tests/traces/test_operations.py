"""Trace operations: against closed forms, and particles against single traces."""

import pickle

import numpy as np
import pytest
from scipy import stats

import logjoint as lj

normal = stats.norm.logpdf
READINGS = np.array([0.3, 1.1, 0.4, -0.8, 0.2])
COUNT = 6


@lj.model
def walk(readings):
    scale = lj.sample("scale", lj.LogNormal(0, 0.2))

    def step(previous, reading):
        heading = lj.sample("heading", lj.Normal(previous, scale))
        lj.sample("reading", lj.Normal(heading, 1), obs=reading)
        return heading, heading

    return lj.scan(step, 0.0, readings, name="chain")[1]


@lj.model
def accumulating(readings):
    """Every step changes all the later ones, and the end is observed."""

    def step(level, reading):
        level = 0.5 * level + lj.sample("heading", lj.Normal(0, 1), shape=2).sum()
        lj.sample("reading", lj.Normal(level, 1), obs=reading)
        return level, level

    return lj.scan(step, 0.0, readings, name="chain")[1]


@lj.model
def watched(readings):
    headings = lj.submodel("inner", walk(readings))
    lj.sample("total", lj.Normal(headings.sum(), 1), obs=0.5)
    return headings


@lj.model
def branching():
    wet = lj.sample("wet", lj.Bernoulli(probs=0.3))
    mean = lj.sample("rain", lj.Exponential(1)) if wet else 0.0
    lj.sample("gauge", lj.Normal(mean, 1), obs=0.8)
    return mean


def one_particle(choices, number):
    return {name: value[number] for name, value in choices.items()}


CASES = {
    "one step": (walk(READINGS), ("chain", 2, "heading"), ()),
    "first step": (walk(READINGS), ("chain", 0, "heading"), ()),
    "last step": (walk(READINGS), ("chain", 4, "heading"), ()),
    "all steps": (walk(READINGS), ("chain", "heading"), (5,)),
    "a slice of steps": (walk(READINGS), "chain[1:3].heading", (2,)),
    "before the loop": (walk(READINGS), "scale", ()),
    "a true recurrence": (accumulating(READINGS), ("chain", 1, "heading"), (2,)),
    "a cell of a step": (accumulating(READINGS), "chain[3].heading[1]", ()),
    "a loop that is read later": (watched(READINGS), ("inner", "chain", 1, "heading"), ()),
    "missing data": (walk(np.ma.array(READINGS, mask=[0, 1, 0, 1, 0])), "chain[3].reading", ()),
    "conditioned steps": (
        walk(READINGS).condition({"chain[2].heading": 1}),
        "chain[1].heading",
        (),
    ),
}


@pytest.mark.parametrize(("model", "address", "shape"), CASES.values(), ids=CASES)
def test_particles_agree_with_single_traces_and_a_discard_undoes_an_update(model, address, shape):
    values = np.random.default_rng(0).uniform(0.5, 1.5, (COUNT, *shape))
    old = model.simulate(1, particles=COUNT)
    new, weight, discard = old.update(2, {address: values})
    assert np.array_equal(new[address], values)
    assert np.array_equal(discard[address], old[address])
    assert weight == pytest.approx(new.score - old.score)
    for number in range(0, COUNT, 2):
        single, score = model.importance(0, one_particle(old.choices, number))
        assert score == pytest.approx(old.score[number])
        assert score == pytest.approx(lj.log_joint(model, single.choices))
        changed, own_weight, own_discard = single.update(0, {address: values[number]})
        assert (own_weight, changed.score) == pytest.approx((weight[number], new.score[number]))
        assert changed.retval == pytest.approx(new.retval[number])
        back, back_weight, _ = changed.update(0, own_discard)
        assert back.choices == single.choices
        assert back_weight == pytest.approx(-own_weight)
    restored, opposite, _ = new.update(3, discard)
    assert restored.choices == old.choices
    assert opposite == pytest.approx(-weight)


@pytest.mark.parametrize(("model", "address", "_"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("particles", [None, COUNT])
def test_regenerate_weighs_all_but_the_selection(model, address, _, particles):
    old, selection = model.simulate(1, particles), lj.select(address)
    new, weight = old.regenerate(2, selection)
    assert np.all(new[address] != old[address])
    rest = (new.score - new.project(selection)) - (old.score - old.project(selection))
    assert weight == pytest.approx(rest)


@pytest.mark.parametrize("particles", [None, COUNT])
def test_importance_weighs_constraints_and_data(particles):
    trace, weight = walk(READINGS).importance(1, {"scale": 2.0, "chain[0].heading": 0.5}, particles)
    data = normal(READINGS, trace.retval).sum(axis=-1)
    assert weight == pytest.approx(stats.lognorm(0.2).logpdf(2) + normal(0.5, 0, 2) + data)
    assert trace.project(lj.select(("chain", "reading"))) == pytest.approx(data)
    assert np.all(trace["chain", 3, "reading"] == READINGS[3])


@pytest.mark.parametrize("particles", [None, COUNT])
def test_an_update_lengthens_and_shortens_a_scan(particles):
    short = walk(READINGS[:3]).simulate(1, particles)
    long, weight, discard = short.update(2, {}, args=(READINGS,))
    assert np.array_equal(long.retval[..., :3], short.retval) and not discard
    assert weight == pytest.approx(normal(READINGS[3:], long.retval[..., 3:]).sum(axis=-1))
    again, weight, discard = long.update(3, {}, args={"readings": READINGS[:3]})
    assert weight == pytest.approx(short.score - long.score)
    assert again.choices == short.choices
    assert [str(name) for name in discard] == ["chain[3].heading", "chain[4].heading"]


@pytest.mark.parametrize("particles", [None, COUNT])
def test_an_update_adds_and_drops_sites(particles):
    dry = branching().importance(1, {"wet": 0}, particles)[0]
    wet, weight, _ = dry.update(2, {"wet": 1})
    assert weight == pytest.approx(np.log(3 / 7) + normal(0.8, wet.retval) - normal(0.8))
    back, weight, discard = wet.update(3, {"wet": 0})
    assert weight == pytest.approx(dry.score - wet.score)
    assert np.array_equal(discard["rain"], wet.retval)
    assert "rain" not in back


def test_sites_on_a_branch_are_masked_by_particle():
    trace = branching().simulate(1, particles=200)
    rain = trace["rain"]
    assert np.array_equal(rain.flag, trace["wet"] == 1)
    assert np.array_equal(trace.retval, np.where(rain.flag, rain.value, 0))
    assert branching().assess(trace.choices)[0] == pytest.approx(trace.score)
    with pytest.raises(lj.ModelError, match=r"rain.*particle \d"):
        rain.unmask()


def test_a_false_flag_is_no_constraint():
    old, flag = walk(READINGS).simulate(1, COUNT), np.arange(COUNT) % 2 == 0
    address = ("chain", 2, "heading")
    new, weight, discard = old.update(2, {address: lj.Mask(flag, np.full(COUNT, 9.0))})
    assert np.array_equal(new[address], np.where(flag, 9, old[address]))
    assert np.array_equal(weight != 0, flag) and np.array_equal(discard[address].flag, flag)


def test_old_traces_stay_as_they_were():
    rng = np.random.default_rng(0)
    traces = [walk(READINGS).simulate(rng, COUNT)]
    expected = [traces[0].retval.copy()]
    for _ in range(60):
        parent, values = rng.integers(len(traces)), rng.normal(size=COUNT)
        steps = rng.integers(5, size=COUNT) if rng.random() < 0.5 else int(rng.integers(5))
        traces.append(traces[parent].update(rng, [(("chain", steps, "heading"), values)])[0])
        expected.append(expected[parent].copy())
        expected[-1][np.arange(COUNT), steps] = values
    for number in rng.permutation(len(traces)):
        assert np.array_equal(traces[number]["chain", "heading"], expected[number])


def test_a_single_edit_runs_only_the_steps_that_it_changes():
    ran = []

    @lj.model
    def counted():
        def step(previous, t):
            ran.append(t)
            return (lj.sample("x", lj.Normal(previous, 1)),) * 2

        return lj.scan(step, 0.0, np.arange(200), name="chain")[1]

    trace = counted().simulate(1)
    ran.clear()
    new, weight, _ = trace.update(2, {("chain", 70, "x"): 0.0})
    assert ran == [70, 71]
    assert new.score == pytest.approx(normal(np.diff(new.retval, prepend=0)).sum())
    assert weight == pytest.approx(new.score - trace.score)


def test_a_single_trace_may_have_any_structure():
    @lj.model
    def pile():
        count = lj.sample("count", lj.Poisson(rate=2))
        return sum(lj.sample(f"stone[{k}]", lj.Normal(0, 1)) for k in range(count))

    three = pile().importance(1, {"count": 3})[0]
    one, weight, discard = three.update(2, {"count": 1})
    assert [str(name) for name in discard] == ["count", "stone[1]", "stone[2]"]
    assert (one.retval, weight) == pytest.approx((three["stone[0]"], one.score - three.score))


@pytest.mark.parametrize("particles", [None, COUNT])
@pytest.mark.parametrize(
    ("constraints", "named"),
    [
        ({"scael": 1.0}, "scael.*did you mean 'scale'"),
        ({("chain", 5, "heading"): 1.0}, r"chain\[5\]\.heading"),
        ({("chain", 1, "reading"): 1.0}, r"chain\[1\]\.reading.*observed"),
        ({"scale": [1.0, 2.0]}, "scale"),
        ({"chain[0:2].heading": [1.0, 2.0], "chain[1].heading": 3.0}, r"chain\[1\].*twice"),
        ({("chain", "heading"): np.zeros(7)}, r"chain.*heading"),
    ],
)
def test_a_bad_constraint_is_named_and_changes_nothing(constraints, named, particles):
    trace = walk(READINGS).simulate(1, particles)
    with pytest.raises(lj.ModelError, match=named):
        trace.update(2, constraints)
    assert trace.choices == walk(READINGS).simulate(1, particles).choices


@pytest.mark.parametrize("particles", [None, COUNT])
def test_other_mistakes_are_named(particles):
    trace = walk(READINGS).simulate(1, particles)
    choices = trace.choices
    del choices["chain[3].heading"]
    with pytest.raises(lj.ModelError, match=r"chain\[3\]\.heading"):
        walk(READINGS).assess(choices)
    with pytest.raises(lj.ModelError, match="did you mean 'scale'"):
        trace.regenerate(1, lj.select("scael"))
    with pytest.raises(lj.ModelError, match=r"chain\[9\]"):
        trace["chain", 9, "heading"]


@pytest.mark.parametrize("particles", [None, COUNT])
def test_a_value_outside_its_support_has_no_weight(particles):
    assert np.all(walk(READINGS).simulate(1, particles).update(2, {"scale": -1})[1] == -np.inf)


@pytest.mark.parametrize("particles", [None, COUNT])
def test_traces_pickle(particles):
    trace = walk(READINGS).simulate(1, particles)
    assert pickle.loads(pickle.dumps(trace)).score == pytest.approx(trace.score)


def test_a_changed_global_is_not_served_from_the_cache():
    settings = {"mean": 0.0}

    @lj.model
    def centred():
        return lj.sample("x", lj.Normal(settings["mean"], 1e-9))

    assert centred().simulate(1, 4).retval == pytest.approx(0, abs=1e-6)
    settings["mean"] = 5.0
    assert centred().simulate(1, 4).retval == pytest.approx(5)
