"""Python branches on traced values."""

import numpy as np
import pytest
from scipy import stats

import logjoint as lj
from logjoint.graph import build as g
from logjoint.graph.evaluate import evaluate
from logjoint.graph.tracing import MAX_PATHS, as_node, decisions, explore, merge, symbol

NODE = g.placeholder((12,))


def paths_of(function):
    return explore(lambda: function(symbol(NODE)))


def nested(x):
    if x[0] > 0 and not x[1] > x[0]:
        return max(x[2], 0.1)
    return x[3] if 0 < x[4] < 1 else np.max([x[5], x[6], 0.0])


def test_merged_paths_agree_with_python():
    paths = paths_of(nested)
    roots = [merge([(path.condition, as_node(path.result)) for path in paths])]
    for x in np.random.default_rng(0).normal(size=(50, 12)):
        value, *taken = evaluate(roots + [path.condition for path in paths], {NODE: x})
        assert value == nested(x)
        assert sum(taken) == 1


def test_a_comparison_as_a_python_number_branches():
    assert [path.result for path in paths_of(lambda x: [5, 7][int(x[0] > 0)])] == [7, 5]


def test_asking_again_adds_no_path():
    assert len(paths_of(lambda x: [1 if x[0] > 0 else 2 for _ in range(30)])) == 2


def test_decisions_are_those_made_so_far():
    paths = paths_of(lambda x: (decisions(), bool(x[0] > 0), decisions()))
    assert [path.result[0] for path in paths] == [(), ()]
    assert [path.result[2][0][1] for path in paths] == [True, False]


def test_an_inner_exploration_keeps_its_branches():
    (outer,) = paths_of(lambda x: explore(lambda: bool(x[0] > 0)))
    assert [path.result for path in outer.result] == [True, False]


def test_an_exception_stays_with_its_path():
    failed, passed = paths_of(lambda x: 1 / 0 if x[0] > 0 else 1)
    assert isinstance(failed.error, ZeroDivisionError)
    assert passed.error is None
    with pytest.raises(ZeroDivisionError):
        paths_of(lambda x: 1 / 0 if x[0] > 0 else 2 / 0)


def test_code_that_cannot_be_traced_is_an_error_on_any_path():
    with pytest.raises(lj.ModelError, match="plain float"):
        paths_of(lambda x: 1 if x[0] > 0 else float(x[1]))


def halved(x):
    value = x[0]
    while value > 1:
        value = value / 2
    return value


@pytest.mark.parametrize("function", [halved, lambda x: [max(item, 0) for item in x]])
def test_too_many_paths_are_refused(function):
    with pytest.raises(lj.ModelError, match=rf"{MAX_PATHS} paths.*np\.where.*test_branches\.py"):
        paths_of(function)


def test_the_limit_itself_is_allowed():
    assert len(paths_of(lambda x: [max(item, 0) for item in x[:8]])) == MAX_PATHS


def test_too_many_paths_are_refused_without_scoring_the_sites_on_each():
    scored = []

    class Counted(lj.Distribution):
        def logpdf(self, x):
            scored.append(x)
            return -(x**2)

    @lj.model
    def folded(count, ladder):
        x = lj.sample("x", Counted(), shape=count)
        lj.sample("y", lj.Normal(x[:2], 1), obs=np.ma.masked_array([0.0, 1.0], [True, False]))
        for k in range(count):
            if x[k] < 0:
                continue
            if ladder:
                lj.factor("first", float(k))
                break

    with pytest.raises(lj.ModelError, match="more than 256 paths") as caught:
        lj.LogDensityFunction(folded(9, ladder=False))
    assert len(scored) == 1
    assert "test_branches.py" in caught.value.where
    # Many tests on one path need not be many paths.
    x = np.array([*-np.ones(11), 1.0, 0.0])
    expected = -12 + 11 + 2 * stats.norm.logpdf(0) - 0.5 * (1 + 4)
    assert lj.LogDensityFunction(folded(12, ladder=True))(x) == pytest.approx(expected)
