"""Nodes are made and walked in the core, which must refuse whatever is not one."""

import gc
import pickle
import weakref
from contextlib import suppress

import numpy as np
import pytest

from logjoint import _core
from logjoint.graph import build as g
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import Node, remake, substitute, topological
from logjoint.graph.passes.vectorise.table import CycleError, Table
from logjoint.graph.tracing import Traced

X = g.placeholder((3,), "x")


def test_fields():
    node = g.apply("formula", X, np.ones((2, 1)), attr="power")
    assert (node.op, node.shape, node.attr, node.size, node.ndim) == (
        "formula",
        (2, 3),
        "power",
        6,
        2,
    )
    assert [arg.is_constant for arg in node.args] == [False, True]
    assert g.apply("add", 1.0, 2).value == 3
    with pytest.raises(AttributeError):
        node.args = (node,)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Node("add", (X, 1.0), ()),
        lambda: Node("add", [X], ()),
        lambda: Node("add", (), [3]),
        lambda: Node("add", (), (None,)),
        lambda: Node(None, (), ()),
        lambda: Node("add"),
        lambda: object.__new__(Node),
        lambda: _core.NodeFields("add", (), ()),
        lambda: g.apply(),
        lambda: g.apply("neg", X, other=1),
        lambda: g.make("neg", (None,), ()),
        lambda: remake(None, ()),
        lambda: remake(X + X, 3),
        lambda: topological([X, None]),
        lambda: substitute([X + X], {X: None}),
        lambda: Table([X + X], {X: None}),
        lambda: Table([Node("view", (X,), (), 3)], {}),
        lambda: Table([Node("neg", (X,), (3,), [])], {}),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(TypeError):
        call()


def test_a_replacement_that_needs_what_it_replaces_is_a_cycle():
    with pytest.raises(CycleError):
        Table([X], {X: -X})


def test_a_long_chain_is_walked_rebuilt_and_freed_without_recursion():
    start = node = g.placeholder(())
    for _ in range(200_000):
        node = -node
    order = topological([node])
    assert len(order) == 200_001 and order[0] is start and order[-1] is node
    assert substitute([node], {start: start * 2.0})[0] is not node
    first = weakref.ref(start)
    del start, node, order
    assert first() is None


def test_a_cycle_through_an_attribute_is_collected():
    held = []
    held.append(-Node("callback", (X,), (), (held,)))
    node = weakref.ref(held[0])
    del held
    gc.collect()
    assert node() is None


@pytest.mark.parametrize("length", [1, 3, 100])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_node_knows_that_it_may_read_nan(length, dtype):
    values = np.ones(2 * length, dtype)
    values[-1] = np.nan
    for given in (values, values[1::2], values[-1]):
        assert (-(g.placeholder(()) + given)).may_read_nan
    assert not (X * np.ones(3) + 1.0).may_read_nan


def test_nodes_pickle():
    x, y = pickle.loads(pickle.dumps((X, X * X + 1.0)))
    np.testing.assert_array_equal(evaluate([y], {x: [1, 2, 3]})[0], [2, 5, 10])


def test_a_walk_may_be_made_during_another():
    shared = X * X
    root = (shared + 1.0) * (shared + 2.0)
    assert topological([root], lambda node: not topological([node, root])) == topological([root])


@pytest.mark.parametrize(
    "call",
    [
        lambda table, free: _core.longest_path(table, free, [5], 0, 1),
        lambda table, free: _core.longest_path(table, free[:1], [0], 0, 1),
        lambda table, free: _core.between(table, free, 0, [-1]),
        lambda table, free: _core.last_uses(table, [0, 1], [0]),
        lambda table, free: _core.describe_steps(table, [0, 2], [0, 0], [0, 0], 1, 1),
    ],
)
def test_numbers_that_are_not_in_a_table_are_refused(call):
    with pytest.raises((IndexError, ValueError)):
        call(Table([-X], {}).native, np.zeros(2, np.int64))


@pytest.mark.parametrize("field", ["_node", "shape", "dtype", "window"])
@pytest.mark.parametrize("damage", [delattr, lambda traced, field: setattr(traced, field, 1)])
def test_a_damaged_traced_array_raises_or_computes(field, damage):
    traced, whole = Traced(X), Traced(X)
    damage(traced, field)
    for compute in (lambda: traced * 2.0, lambda: whole - traced, lambda: 1 / traced):
        with suppress(TypeError, AttributeError):
            assert compute().shape == (3,)


@pytest.mark.parametrize("arguments", [(), (None,), (X, float, 1)])
def test_a_traced_array_needs_a_node(arguments):
    with pytest.raises(TypeError):
        Traced(*arguments)
