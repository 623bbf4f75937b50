"""A scan whose few states are affine in each other becomes one routine, with lanes along its steps.

Exponential smoothing and moving averages are such scans, and so is the adjoint of any other.
"""

from collections.abc import Sequence

import numpy as np

from logjoint.graph.batching import Batcher
from logjoint.graph.linearity import affine_parts
from logjoint.graph.node import Array, Node, constant, make, substitute
from logjoint.graph.ops.movement import concatenate, reshape, rows, stack, transpose, zeros
from logjoint.graph.ops.scan_body import Body

_FEWEST_STEPS = 16
# Composing steps costs the cube of the number of states, unless their matrix is always the same.
_MOST_STATES, _MOST_STATES_IF_UNSTEADY = 4, 2


def as_coupled_recurrence(node: Node) -> Node | None:
    if node.op != "scan" or node.attr.links is not None:
        return None
    body: Body = node.attr
    length, backwards = body.course
    ends = np.cumsum([0, *(x.size for x in body.carries)]).tolist()
    size = ends[-1]
    if length < _FEWEST_STEPS or not 1 < size <= _MOST_STATES:
        return None
    linear, free = affine_parts(_flat(body.results), body.carries) or (None, None)
    if linear is None:
        return None
    inits, steps, shared = body.split(node.args)
    places = list(zip(body.carries, ends, ends[1:], strict=False))

    def at(root: Node, state: Array) -> Node:
        given = {x: constant(state[start:stop].reshape(x.shape)) for x, start, stop in places}
        return substitute([root], given | dict(zip(body.shared, shared, strict=True)))[0]

    batcher = Batcher(length)
    for x, every in zip(body.steps, steps, strict=True):
        batcher.bind(x, every)
    slopes = stack([at(linear, unit) for unit in np.eye(size)], axis=1)
    if not batcher.varies(slopes):
        slopes = reshape(slopes, (size, size, 1))
    elif size <= _MOST_STATES_IF_UNSTEADY:
        slopes = transpose(batcher.stacked([slopes])[0], (1, 2, 0))
    else:
        return None
    intercepts = transpose(batcher.stacked([at(free or zeros((size,)), np.zeros(size))])[0])
    args = (slopes, intercepts, _flat(inits))
    states = make("coupled_recurrence", args, (size, length + 1), (backwards,))
    return _flat([transpose(rows(states, start, stop)) for _, start, stop in places])


def _flat(nodes: Sequence[Node]) -> Node:
    return concatenate([reshape(x, (x.size,)) for x in nodes])
