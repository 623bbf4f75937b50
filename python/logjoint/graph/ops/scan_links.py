"""Scans whose steps take up where any earlier steps left off, and not just the last."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from logjoint.graph.batching import Batcher
from logjoint.graph.derivative import pull_back
from logjoint.graph.node import (
    Array,
    Node,
    placeholder,
    substitute,
)
from logjoint.graph.ops.movement import (
    zeros,
)
from logjoint.graph.ops.recurrence import Course
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.ops.scan_body import Body, body_of, record, scan_node


def linked_scan(
    carry: Node, result: Node, batcher: Batcher, links: Array, backwards: bool = False
) -> Node:
    """The states of a vector whose elements come from any earlier steps, and not from the last.

    `links[t, k]` is the flat position among the states of element k for step t, or -1 for a 0.
    None is named twice. The batcher knows the step's other inputs. What each step read is the
    scan's first record.
    """
    course = Course(len(links), backwards)
    body, _, given = body_of([carry], [result], batcher, course)
    links = np.where(links < 0, links.size * backwards, links)
    body = replace(body, results=(*body.results, *body.carries), links=links)
    return scan_node(body, [zeros(carry.shape), *given])


def linked_derivatives(node: Node, links: Array, adjoint: Node, masked: bool) -> list[Node]:
    """Follows the links the other way, carrying the adjoints of what each step read."""
    body: Body = node.attr
    _, steps, shared = body.split(node.args)
    (carry,), (given,) = body.carries, body.states(adjoint)
    later, direct = placeholder(carry.shape), placeholder(carry.shape)
    inputs = (carry, *body.steps, *body.shared)
    pulled = pull_back(body.results[:1], [later + direct], inputs, careful=masked)
    kept = {y: placeholder(y.shape) for y in body.recorded}
    through, *others = substitute(pulled, kept | dict(zip(body.shared, shared, strict=True)))
    batcher = Batcher(len(links))
    batcher.bind(direct, body.course.after(given))
    for position, x in enumerate(kept.values()):
        batcher.bind(x, record(node, position))
    for x, every in zip(body.steps, steps, strict=True):
        batcher.bind(x, every)
    readers = np.full(node.size, -1)
    readers[links.ravel()] = np.arange(links.size)
    back = linked_scan(later, through, batcher, readers[carry.size :].reshape(links.shape), True)
    batcher.bind(later, record(back, 0))
    stacked = batcher.stacked(others)
    by_step, by_shared = stacked[: len(steps)], stacked[len(steps) :]
    return [zeros(carry.shape), *by_step, *(reduce_sum(x, 0) for x in by_shared)]
