"""Loops with a carry. Only what truly recurs stays in the loop; the rest runs for all steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from logjoint.graph.batching import Batcher
from logjoint.graph.derivative import pull_back
from logjoint.graph.evaluate import evaluate
from logjoint.graph.linearity import affine_parts
from logjoint.graph.node import (
    Array,
    Node,
    constant,
    dependents,
    is_elementwise,
    number,
    placeholder,
    substitute,
    topological,
)
from logjoint.graph.op import OPS, Op
from logjoint.graph.ops.deferred import spelt_out
from logjoint.graph.ops.movement import (
    broadcast_to,
    concatenate,
    is_tiled,
    move_axis,
    reshape,
    source_of_reshapes,
    strided,
    with_last_axis,
    zeros,
)
from logjoint.graph.ops.recurrence import Course, affine_states
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.ops.scan_body import Body, body_of, record, scan_node
from logjoint.graph.ops.scan_links import linked_derivatives
from logjoint.graph.strides import placement


def scan(
    carries_in: Sequence[Node],
    carries_out: Sequence[Node],
    inits: Sequence[Node],
    xs_in: Sequence[Node],
    xs: Sequence[Node],
    ys: Sequence[Node],
    length: int,
    backwards: bool = False,
    finds_lines: bool = True,
) -> tuple[list[Node], list[Node]]:
    """The final carries and the stacked ys of a body that was traced once on placeholders."""
    inits = [broadcast_to(init, x.shape) for init, x in zip(inits, carries_in, strict=True)]
    if length == 0:
        return list(inits), [constant(np.zeros((0, *y.shape))) for y in ys]
    course, count = Course(length, backwards), len(carries_out)
    step = spelt_out([*carries_out, *ys], [*carries_in, *xs_in])
    solver = _Solver(carries_in, step[:count], inits, dict(zip(xs_in, xs, strict=True)), course)
    solver.solve(finds_lines)
    finals = [solver.totals.get(x) or course.final(solver.states[x]) for x in carries_in]
    return finals, solver.batcher.stacked(step[count:])


def scan_states(
    carries: Sequence[Node],
    results: Sequence[Node],
    inits: Sequence[Node],
    steps: dict[Node, Node],
    course: Course,
) -> list[Node]:
    """All the states of each carry, the initial one too."""
    solver = _Solver(carries, results, inits, steps, course)
    solver.solve()
    return [solver.states[x] for x in carries]


class _Solver:
    """Finds the states of each carry, those that others depend on first."""

    def __init__(
        self,
        carries: Sequence[Node],
        results: Sequence[Node],
        inits: Sequence[Node],
        steps: dict[Node, Node],
        course: Course,
    ) -> None:
        self.course = course
        self.open = {x: broadcast_to(y, x.shape) for x, y in zip(carries, results, strict=True)}
        self.inits = dict(zip(carries, inits, strict=True))
        self.states: dict[Node, Node] = {}
        self.totals: dict[Node, Node] = {}  # the final values of carries that only add terms up
        self.batcher = Batcher(course.length)
        for node, stacked in steps.items():
            self.batcher.bind(node, stacked)

    def solve(self, finds_lines: bool = True) -> None:
        while self.open:
            needs = {x: self.open.keys() & topological([y]) for x, y in self.open.items()}
            group = min((self._closure(x, needs) for x in self.open), key=len)
            carry = group[0]
            if len(group) == 1 and not needs[carry]:
                self._shift(carry)
            elif finds_lines and len(group) == 1 and (line := _as_line(self.open[carry], carry)):
                self._line(carry, *line)
            else:
                self._loop(group)

    def _closure(self, carry: Node, needs: dict[Node, set[Node]]) -> list[Node]:
        found, queue = {carry}, [carry]
        while queue:
            fresh = needs[queue.pop()] - found
            found |= fresh
            queue.extend(fresh)
        return [x for x in self.open if x in found]

    def _shift(self, carry: Node) -> None:
        (after,) = self.batcher.stacked([self.open.pop(carry)])
        first = reshape(self.inits[carry], (1, *carry.shape))
        length, backwards = self.course
        order = -1 if backwards else 1
        self.states[carry] = concatenate([first, after][::order])
        self.batcher.bind(
            carry, concatenate([first, Course(length - 1, backwards).before(after)][::order])
        )

    def _line(self, carry: Node, slope: Node, intercept: Node) -> None:
        a, b = self.batcher.stacked([slope, intercept])
        a = a if self.batcher.varies(slope) else slope
        if number(slope) == 1:
            self.totals[carry] = self.inits[carry] + reduce_sum(b, 0)
        self._settle(carry, affine_states(a, b, self.inits[carry], self.course.backwards))

    def _settle(self, carry: Node, every: Node) -> None:
        self.states[carry] = every
        self.batcher.bind(carry, self.course.before(every))
        result, after = self.open.pop(carry), self.course.after(every)
        self.batcher.bind_if_new(result, after)
        # What a step appends to a window is at hand too.
        if result.op == "assemble" and len(result.args) == 2 and is_tiled(result):
            for part, (offset, strides) in zip(result.args, result.attr, strict=True):
                shape = (self.course.length, *part.shape)
                stacked = strided(after, placement(offset, (result.size, *strides), shape), shape)
                source = source_of_reshapes(part)
                if source.op != "view":
                    self.batcher.bind_if_new(source, reshape(stacked, (shape[0], *source.shape)))

    def _loop(self, group: list[Node]) -> None:
        body, calls, given = body_of(
            group, [self.open[x] for x in group], self.batcher, self.course
        )
        inits = [*(self.inits[x] for x in group), *(broadcast_to(0.0, x.shape) for x in calls)]
        states = body.states(scan_node(body, [*inits, *given]))
        for call, state in zip(calls, states[len(group) :], strict=True):
            self.batcher.bind(call, self.course.after(state))
        for carry, state in zip(group, states, strict=False):
            self._settle(carry, state)


def _as_line(result: Node, carry: Node) -> tuple[Node, Node] | None:
    """Slope and intercept, if each element of the result is affine in that element of the carry."""
    inside = dependents(topological([result]), [carry]) - {carry}
    parts = affine_parts(result, [carry]) if all(map(is_elementwise, inside)) else None
    if parts is None or parts.linear is None:
        return None
    (slope,) = substitute([parts.linear], {carry: broadcast_to(1.0, carry.shape)})
    return slope, parts.free or zeros(carry.shape)


def rebuild(
    node: Node, args: Sequence[Node], change: Callable[[Sequence[Node]], list[Node]]
) -> Node:
    """A scan on new arguments, with `change` applied to its step and the loop found afresh."""
    body: Body = node.attr
    inits, steps, shared = body.split(args)
    results = substitute(change(body.results), dict(zip(body.shared, shared, strict=True)))
    by_step = dict(zip(body.steps, steps, strict=True))
    states = scan_states(body.carries, results, inits, by_step, body.course)
    return concatenate([reshape(x, (x.size,)) for x in states])


def _evaluate(node: Node, rng: np.random.Generator | None, *arrays: Array) -> Array:
    body: Body = node.attr
    count = len(body.carries)
    values = dict(zip((*body.carries, *body.steps, *body.shared), arrays, strict=True))
    states = [list(arrays[:count])]
    order = -1 if body.course.backwards else 1
    for t in range(body.course.length)[::order]:
        values.update(zip(body.carries, states[-1], strict=True))
        values.update((x, every[t]) for x, every in zip(body.steps, arrays[count:], strict=False))
        states.append(evaluate(body.results[:count], values, rng))
    return np.concatenate([np.ravel([state[k] for state in states[::order]]) for k in range(count)])


def _derivatives(node: Node, adjoint: Node, masked: bool, careful: bool) -> list[Node]:
    """Runs the adjoints of the carries backwards; those of the other inputs are its ys."""
    body: Body = node.attr
    if body.links is not None:
        return linked_derivatives(node, body.links, adjoint, masked)
    course = body.course
    _, steps, shared = body.split(node.args)
    given, states = body.states(adjoint), body.states(node)
    incoming = [placeholder(x.shape) for x in body.carries]
    direct = [placeholder(x.shape) for x in body.carries]
    # Draws are not made again: their recorded values stand in for them.
    draws = {y: placeholder(y.shape) for y in body.results if y.op == "random_draw"}
    recorded = [course.after(states[body.results.index(y)]) for y in draws]
    kept = {y: placeholder(y.shape) for y in body.recorded}
    recorded += [record(node, k) for k in range(len(kept))]
    count = len(incoming)
    inputs = (*body.carries, *body.steps, *body.shared)
    pulled = pull_back(substitute(body.results[:count], draws), incoming, inputs, careful=masked)
    pulled = substitute(pulled, kept | dict(zip(body.shared, shared, strict=True)))
    earlier = [course.before(x) for x in (*states, *given)]
    finals, stacked = scan(
        incoming,
        [through + own for through, own in zip(pulled, direct, strict=False)],
        [course.final(x) for x in given],
        [*body.carries, *direct, *body.steps, *draws.values(), *kept.values()],
        [*earlier, *steps, *recorded],
        pulled[count:],
        *course.reversed(),
        # A recurrence has no masks: it would multiply an adjoint of 0 by an unused step's NaN.
        finds_lines=not careful,
    )
    by_step, by_shared = stacked[: len(steps)], stacked[len(steps) :]
    return [*finals, *by_step, *(reduce_sum(x, 0) for x in by_shared)]


def _batch(node: Node, args: Sequence[Node], flags: Sequence[bool], length: int) -> Node:
    body: Body = node.attr
    count = len(body.carries)
    inputs = (*body.carries, *body.steps, *body.shared)
    wide = [k < count or flag for k, flag in enumerate(flags)]
    batcher, new = Batcher(length), []
    for x, widened in zip(inputs, wide, strict=True):
        new.append(placeholder((*x.shape, length)) if widened else x)
        if widened:
            batcher.bind(x, move_axis(new[-1], -1, 0))
    results = tuple(move_axis(y, 0, -1) for y in batcher.stacked(body.results))
    carries, steps, shared = map(tuple, body.split(new))
    inits = [with_last_axis(x, flag, length) for x, flag in zip(args[:count], flags, strict=False)]
    flat = scan_node(Body(carries, steps, shared, results, body.course), [*inits, *args[count:]])
    return reshape(flat, (*node.shape, length))


def _evaluate_record(node: Node, _: Array) -> Array:
    raise ValueError("a scan's records exist only in a compiled program")


OPS["record"] = Op("structural", _evaluate_record)
OPS["scan"] = Op("structural", _evaluate, derivatives=_derivatives, batching=_batch, takes_rng=True)
