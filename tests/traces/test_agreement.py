"""Particles against single traces, on models that combine loops, branches and dynamic addresses."""

import numpy as np
import pytest

import logjoint as lj
from logjoint.values import VarName, indices

DATA = np.array([0.3, 1.1, 0.4, -0.8, 0.2])
COUNT = 5


@lj.model
def slot(mean):
    i = lj.sample("i", lj.Bernoulli(probs=0.4))
    near = lj.sample(("x", i), lj.Normal(mean, 1))
    lj.sample(("x", 1 - i, "far"), lj.Normal(near, 2), shape=2)
    return near


@lj.model
def slots_in_a_scan(data):
    def step(mean, y):
        near = lj.submodel("part", slot(mean))
        lj.sample("y", lj.Normal(near, 1), obs=y)
        return 0.5 * mean + near, near

    return lj.scan(step, lj.sample("first", lj.Normal(0, 1)), data, name="chain")[0]


@lj.model
def dynamic_prefix(data):
    i = lj.sample("i", lj.Categorical(probs=[0.2, 0.3, 0.5]))
    near = lj.submodel(("group", i), slot(0.5))
    lj.vmap(
        lambda y: lj.sample("y", lj.Normal(lj.sample("z", lj.Normal(near, 1)), 1), obs=y),
        data,
        name=("rows", i),
    )


@lj.model
def nested(data):
    def step(level, y):
        inner = lj.scan(
            lambda x, _: (lj.sample("x", lj.Normal(x, 1)), None), level, length=2, name="inner"
        )[0]
        wide = lj.vmap(
            lambda k: lj.sample("w", lj.Gamma(2 + k, np.exp(-(inner**2)) + 1)),
            np.arange(2.0),
            name="wide",
        )
        lj.sample("y", lj.Normal(inner, wide.sum()), obs=y)
        return inner, inner

    return lj.scan(step, 0.0, data, name="chain")[1]


@lj.model
def switching(data):
    def step(state, y):
        on, level = state
        on = lj.sample("on", lj.Bernoulli(probs=np.where(on, 0.7, 0.4)))
        if on:
            level = level + lj.sample("jump", lj.StudentT(4, 0, 1))
        lj.sample("y", lj.Laplace(level, 1), obs=y)
        return (on, level), level

    end = lj.scan(step, (0, 0.0), data, name="chain")[0][1]
    if end > 0:
        lj.sample("prize", lj.Exponential(1 + end))


@lj.model
def with_gaps(data):
    scale = lj.sample("scale", lj.LogNormal(0, 0.3))

    def step(before, y):
        y = lj.sample("y", lj.Normal(0.5 * before + lj.sample("x", lj.Normal(0, 1)), scale), obs=y)
        return y, y

    return lj.scan(step, 0.0, np.ma.array(data, mask=np.arange(len(data)) % 2), name="chain")[1]


@lj.model
def unnamed(data):
    def step(x, y):
        x = lj.sample("x", lj.MultivariateNormal(x, cov=np.eye(2) + 0.5))
        lj.sample("y", lj.Normal(x.sum(), 1), obs=y)
        return x, x

    return lj.scan(step, np.zeros(2), data)[1]


@lj.model
def loop_on_a_branch(data):
    if lj.sample("long", lj.Bernoulli(probs=0.5)):
        lj.submodel("inner", unnamed(data))
    else:
        lj.sample("other", lj.Normal(0, 1), shape=len(data))


MODELS = [slots_in_a_scan, dynamic_prefix, nested, switching, with_gaps, unnamed, loop_on_a_branch]


def numbers(choices, particle=None):
    """One particle's choices, or a single trace's, as a number for each cell."""
    found = {}
    if isinstance(choices, lj.ChoiceMap):
        held = [(c.address, c.indices, c.value, c.flag) for c in choices.choices]
    else:
        held = [(name, (), value, None) for name, value in choices.items()]
    for name, keys, value, flag in held:
        own = np.asarray(value if particle is None else value[particle])
        for cell in np.ndindex(own.shape):
            if flag is None or flag[(particle, *cell)[: flag.ndim]]:
                given = iter([int(key[(particle, *cell)[: key.ndim]]) for key in keys])
                index = tuple(
                    next(given) if type(e) is indices.RunTimeIndex else e for e in name.index
                )
                found[name.with_index(index).at(cell)] = own[cell]
    return found


def as_single(model, trace, particle):
    single, weight = model.importance(0, numbers(trace.choices, particle))
    assert weight == pytest.approx(trace.score[particle])
    return single


def check_update(old, constraints, args=None):
    """Each particle's weight and discard, from the scores of single traces."""
    new, weight, discard = old.update(5, constraints, args)
    for particle in range(old.particles):
        before, after = (numbers(each.choices, particle) for each in (old, new))
        given = numbers(constraints, particle)
        assert all(after[name] == given.get(name, before.get(name, after[name])) for name in after)
        assert numbers(discard, particle) == {
            name: x for name, x in before.items() if name in given or name not in after
        }
        first, second = as_single(old.model, old, particle), as_single(new.model, new, particle)
        fresh = [name for name in after if name not in before and name not in given]
        expected = second.score - first.score - second.project(lj.select(*fresh))
        assert weight[particle] == pytest.approx(expected, abs=1e-9)
        single, own_weight, own_discard = first.update(5, given, args)
        drawn = [name for name in numbers(single.choices) if name not in before | given]
        assert own_weight == pytest.approx(
            single.score - first.score - single.project(lj.select(*drawn)), abs=1e-9
        )
        assert single.score == pytest.approx(lj.log_joint(single.model, single.choices))
        if not drawn:
            assert numbers(own_discard) == numbers(discard, particle)


@pytest.mark.parametrize("model", MODELS)
def test_updates_to_other_choices_and_other_lengths(model):
    old = model(DATA[:3]).simulate(1, COUNT)
    check_update(old, old.model.simulate(2, COUNT).choices)
    for data in (DATA, DATA[3:]):
        check_update(old, lj.ValueTree(None, batch_shape=(COUNT,)), (data,))


@pytest.mark.parametrize(
    ("model", "address", "values"),
    [
        (slots_in_a_scan, "chain[1].part.i", [0, 1, 0, 1, 1]),
        (slots_in_a_scan, "first", DATA),
        (dynamic_prefix, "i", [0, 1, 2, 1, 0]),
        (nested, "chain[1].inner[1].x", DATA),
        (switching, "chain[1].on", [0, 1, 0, 1, 1]),
        (with_gaps, "chain[1].y", DATA),
        (with_gaps, "chain[2].x", DATA),
        (unnamed, "x[1, 0]", DATA),
        (loop_on_a_branch, "long", [0, 1, 0, 1, 1]),
    ],
)
def test_an_update_or_a_new_draw_of_one_site(model, address, values):
    old, constraints = model(DATA).simulate(1, COUNT), lj.ValueTree(None, batch_shape=(COUNT,))
    constraints[address] = np.array(values)
    check_update(old, constraints)
    new, weight = old.regenerate(2, lj.select(address))
    for particle in range(COUNT):
        first, second = (as_single(old.model, each, particle) for each in (old, new))
        before, after = numbers(first.choices), numbers(second.choices)
        differing = [name for name in before | after if before.get(name) != after.get(name)]
        differing.append(VarName(address))
        rest = [
            each.score - each.project(lj.select(*(name for name in differing if name in own)))
            for each, own in ((first, before), (second, after))
        ]
        assert weight[particle] == pytest.approx(rest[1] - rest[0], abs=1e-9)


@lj.model
def many_sites():
    lj.sample("grid", lj.Normal(0, 1), shape=(30, 2))
    for k in range(30):
        lj.sample(("unit", k, "level"), lj.Normal(0, 1))
        lj.sample(("unit", k, "pair"), lj.Normal(0, 1), shape=2)


@pytest.mark.parametrize("particles", [None, 3])
def test_a_selection_of_many_cells(particles):
    old, odd = many_sites().simulate(1, particles), [*range(3, 30, 2), 5]
    selection = lj.select(
        *(("grid", k) for k in odd),
        *(("unit", k) for k in odd),
        *(("grid", k, 1) for k in range(9)),
    )
    rows = np.isin(np.arange(30), odd)
    chosen = {
        "grid": rows[:, None] | (np.arange(30)[:, None] < [0, 9]),
        "unit.level": rows,
        "unit.pair": rows[:, None] | [False, False],
    }
    new, expected = old.regenerate(2, selection)[0], 0.0
    for name, flags in chosen.items():
        assert ((new[name] != old[name]) == flags).all()
        expected += lj.Normal(0, 1).logpdf(old[name])[..., flags].sum(axis=-1)
    assert old.project(selection) == pytest.approx(expected)
