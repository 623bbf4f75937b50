"""What a scan node holds: one step, on placeholders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from logjoint.graph.batching import Batcher
from logjoint.graph.node import (
    Array,
    Node,
    dependents,
    make,
    placeholder,
    substitute,
    topological,
)
from logjoint.graph.ops.movement import (
    reshape,
    rows,
)
from logjoint.graph.ops.recurrence import Course

_Arg = TypeVar("_Arg")


@dataclass(frozen=True, eq=False)
class Body:
    """One step. A scan node's arguments are the values of `carries`, `steps` and `shared`.

    Its value is flat: for each carry in turn, all its states.
    """

    carries: tuple[Node, ...]
    steps: tuple[Node, ...]  # inputs with a row for each step
    shared: tuple[Node, ...]  # inputs that are the same at each step
    results: tuple[Node, ...]  # the next value of each carry, then any that are recorded
    course: Course
    links: Array | None = None  # of a linked scan

    def states(self, flat: Node) -> list[Node]:
        found, start = [], 0
        for carry in self.carries:
            stop = start + (self.course.length + 1) * carry.size
            found.append(reshape(rows(flat, start, stop), (self.course.length + 1, *carry.shape)))
            start = stop
        return found

    @property
    def recorded(self) -> tuple[Node, ...]:
        return self.results[len(self.carries) :]

    def split(self, args: Sequence[_Arg]) -> tuple[Sequence[_Arg], Sequence[_Arg], Sequence[_Arg]]:
        first, second = len(self.carries), len(self.carries) + len(self.steps)
        return args[:first], args[first:second], args[second:]


def body_of(
    carries: list[Node], results: list[Node], batcher: Batcher, course: Course
) -> tuple[Body, list[Node], list[Node]]:
    """What depends on the carries, the calls in that, and the values of its other inputs."""
    order = topological(results)
    inside = dependents(order, carries)
    # A call is recorded rather than made again when the ys are computed.
    calls = [x for x in order if x in inside and x.op in ("random_draw", "callback")]
    used = [arg for x in order if x in inside for arg in x.args] + results
    border = [x for x in dict.fromkeys(used) if x not in inside and not x.is_constant]
    steps = [x for x in border if batcher.varies(x)]
    shared = [x for x in border if not batcher.varies(x)]
    inputs = {x: placeholder(x.shape) for x in (*carries, *steps, *shared)}
    body = Body(
        (*(inputs[x] for x in carries), *(placeholder(x.shape) for x in calls)),
        tuple(inputs[x] for x in steps),
        tuple(inputs[x] for x in shared),
        tuple(substitute([*results, *calls], inputs)),
        course,
    )
    return body, calls, [*batcher.stacked(steps), *shared]


def scan_node(body: Body, args: Sequence[Node]) -> Node:
    size = (body.course.length + 1) * sum(carry.size for carry in body.carries)
    return make("scan", tuple(args), (size,), body)


def record(node: Node, position: int) -> Node:
    """A value that a scan recorded at each step. Only its gradient may read it."""
    body: Body = node.attr
    return make("record", (node,), (body.course.length, *body.recorded[position].shape), position)
