"""The affine recurrence h[t] = a[t] * h[t - 1] + b[t], along the first axis.

A node holds every state, the initial one too. Its options are whether it runs from the last row to
the first, and whether it may work in blocks, which multiplies coefficients together and so may
overflow where the steps do not.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from logjoint.graph.node import Node, as_node, make
from logjoint.graph.op import routine_op
from logjoint.graph.ops.movement import broadcast_to, reshape, rows, with_last_axis
from logjoint.graph.ops.reduction import sum_to

IN_ORDER, IN_BLOCKS = 0, 1


class Course(NamedTuple):
    """How many steps, and which way. An array of states has one row more than there are steps."""

    length: int
    backwards: bool = False

    def reversed(self) -> "Course":
        return Course(self.length, not self.backwards)

    def before(self, states: Node) -> Node:
        return rows(states, self.backwards, self.length + self.backwards)

    def after(self, states: Node) -> Node:
        return self.reversed().before(states)

    def initial(self, states: Node) -> Node:
        row = self.length * self.backwards
        return reshape(rows(states, row, row + 1), states.shape[1:])

    def final(self, states: Node) -> Node:
        return self.reversed().initial(states)


def recurrence(a: Any, b: Any, initial: Any = 0.0) -> Node:
    """All of h, where h[-1] is `initial` and a and b are broadcast together."""
    every = affine_states(a, b, initial)
    return rows(every, 1, every.shape[0])


def affine_states(a: Any, b: Any, initial: Any, backwards: bool = False) -> Node:
    """The same with the initial state too."""
    a, b = as_node(a), as_node(b)
    length, *each = shape = np.broadcast_shapes(a.shape, b.shape)
    if 0 in shape:
        return broadcast_to(initial, (length + 1, *each))
    if a.op == "broadcast":
        a = a.args[0]
    is_steady = a.ndim < len(shape) or a.shape[0] == 1
    args = (
        broadcast_to(a, (1, *each) if is_steady else shape),
        broadcast_to(b, shape),
        broadcast_to(initial, each),
    )
    return make("recurrence", args, (length + 1, *each), (backwards, IN_ORDER))


def _derivative(node: Node, adjoint: Node, position: int) -> Node:
    a, b, _ = node.args
    backwards, method = node.attr
    course = Course(b.shape[0], backwards)
    args = (a, course.before(adjoint), course.final(adjoint))
    total = make("recurrence", args, node.shape, (not backwards, method))
    if position == 2:
        return course.initial(total)
    after = course.after(total)
    return after if position == 1 else sum_to(after * course.before(node), a.shape)


def _batch(node: Node, args: Sequence[Node], flags: Sequence[bool], length: int) -> Node:
    spread = tuple(with_last_axis(x, flag, length) for x, flag in zip(args, flags, strict=True))
    return make("recurrence", spread, (*node.shape, length), node.attr)


routine_op("recurrence", _derivative, _batch)
# The same for a matrix of slopes, with the steps on the last axis. Made after the derivative.
routine_op("coupled_recurrence", None)
