"""Orders the work of a graph so that all that can share a loop does.

A job is something that must reach memory: a sum, a scatter, a part of an assembled array, a copy,
or a call. Elementwise nodes are not jobs; they are computed by the loops that need them. The
smallest loop that is ready always runs first, so large ones wait until they can take most along.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from logjoint.graph.lowering.calls import call_inputs, call_key
from logjoint.graph.lowering.operands import (
    Operand,
    is_computed_in_loop,
    is_indexed_in_loop,
    loop_shape,
    operand,
)
from logjoint.graph.node import Node, Shape
from logjoint.graph.op import OPS
from logjoint.graph.ops.movement import axis_order, is_tiled
from logjoint.graph.strides import Placement, row_major

_GIVEN = ("constant", "placeholder", "stream")


@dataclass(eq=False, repr=False)
class Job:
    """Writes to `node`. With a `source`, it is part of a loop over `shape`."""

    node: Node
    source: Operand | None = None
    shape: Shape = ()
    where: Placement | None = None  # for a copy or a part
    inputs: Sequence[Node] = ()  # for a call or a scan
    scatter: Node | None = None  # whose rows the source is


class Schedule:
    """Iterating gives lists of jobs: those of one loop, or of one call."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self.operands: dict[Node, list[Operand]] = {}  # of each node that loops compute
        self.fused: dict[Node, list[Node]] = {}  # those that the same loop computes
        self.written_within: dict[Node, tuple[Node, int]] = {}  # which array, and at what offset
        self._roots = set(roots)
        # A task is a job, a node that a loop could now compute, or (node,) once it is in memory.
        self._waiting_for: dict[Any, int] = {}
        self._waiters: dict[Any, list[Any]] = {}
        self._in_loop: dict[Node, bool] = {}
        self._read: dict[tuple[Node, Shape], tuple[Operand, Any]] = {}  # with the task it waits for
        self._loops: dict[Shape, list[Job]] = {}
        self._calls: dict[Any, list[Job]] = {}
        unvisited: list[Any] = [(root,) for root in roots]
        free = []
        while unvisited:
            task = unvisited.pop()
            if task in self._waiting_for:
                continue
            needs = self._needs(task)
            self._waiting_for[task] = len(needs)
            for need in needs:
                self._waiters.setdefault(need, []).append(task)
            unvisited += needs
            if not needs:
                free.append(task)
        self._release(free[::-1])

    def __iter__(self) -> Iterator[list[Job]]:
        while self._loops or self._calls:
            smallest = min(self._loops, key=math.prod, default=None)
            if self._calls and smallest != ():
                jobs = self._calls.pop(next(iter(self._calls)))
            else:
                assert smallest is not None
                jobs = self._loops.pop(smallest)
            yield jobs
            self._release([task for job in jobs for task in self._done(job)])

    def in_loop(self, node: Node) -> bool:
        known = self._in_loop.get(node)
        if known is None:
            known = self._in_loop[node] = is_computed_in_loop(node)
        return known

    def _done(self, task: Any) -> list[Any]:
        freed = []
        for waiter in self._waiters.get(task, ()):
            self._waiting_for[waiter] -= 1
            if not self._waiting_for[waiter]:
                freed.append(waiter)
        return freed

    def _release(self, tasks: list[Any]) -> None:
        for task in tasks:
            if type(task) is not Job:
                tasks += self._done(task)
            elif task.source:
                self._loops.setdefault(loop_shape(task.shape), []).append(task)
            else:
                self._calls.setdefault(call_key(task.node), []).append(task)

    def _reading(self, source: Operand) -> Any:
        return source.base if source.is_aligned and self.in_loop(source.base) else (source.base,)

    def _needs(self, task: Any) -> list[Any]:
        if type(task) is tuple:
            return self._jobs(task[0])
        if type(task) is Job:
            if task.source:
                return [self._reading(task.source)]
            return [(lying_in(arg).base,) for arg in task.inputs if not arg.is_constant]
        if task.op in ("gather", "design"):
            table = task.args[task.op == "design"]
            self.operands[task] = [operand(table, table.shape)]
            return [(self.operands[task][0].base,)]
        needs, fused, operands = [], [], []
        for arg in task.args:
            key = arg, task.shape
            if (known := self._read.get(key)) is None:
                source = operand(*key)
                known = self._read[key] = (
                    source,
                    not source.base.is_constant and self._reading(source),
                )
            operands.append(known[0])
            if known[1]:
                needs.append(known[1])
                if type(known[1]) is Node:
                    fused.append(known[1])
        self.operands[task], self.fused[task] = operands, fused
        return needs

    def _part(self, whole: Node, part: Node, where: Placement) -> Any:
        """A result that would only be copied into an array is written there in the first place."""
        if where.strides == row_major(part.shape).strides and part.size > 1:
            is_tile = len(whole.args) < 32 and is_tiled(whole)
            if part.op == "scatter" and is_indexed_in_loop(part) and not is_tile:
                rows = part.args[0]
                return Job(whole, operand(rows, rows.shape), rows.shape, where, scatter=part)
            is_free = part not in self.written_within and part not in self._roots
            if is_free and is_tile and (OPS[part.op].kind == "routine" or part.op == "assemble"):
                self.written_within[part] = (whole, where.offset)
                return (part,)
        return self._copy(whole, part, where)

    def _copy(self, whole: Node, part: Node, where: Placement) -> Job:
        """The loop that computes a transposed array stores it transposed."""
        if (order := axis_order(part)) and self.in_loop(part.args[0]):
            strides = tuple(where.strides[order.index(axis)] for axis in range(part.ndim))
            part, where = part.args[0], where._replace(strides=strides)
        return Job(whole, operand(part, part.shape), part.shape, where)

    def _jobs(self, node: Node) -> list[Any]:
        if node.op in _GIVEN or node.size == 0:
            return []
        if node.op == "assemble":
            return [self._part(node, *each) for each in zip(node.args, node.attr, strict=True)]
        if node.op in ("view", "broadcast") or self.in_loop(node):
            return [self._copy(node, node, row_major(node.shape))]
        if node.op in ("sum", "log_product", "design_sums"):
            return [Job(node, operand(node.args[-1], node.args[-1].shape), node.args[-1].shape)]
        if node.op == "scatter" and is_indexed_in_loop(node):
            rows = node.args[0]
            return [
                Job(node, operand(rows, rows.shape), rows.shape, Placement(0, ()), scatter=node)
            ]
        return [Job(node, inputs=call_inputs(node))]


def lying_in(node: Node) -> Operand:
    """Where a node's elements lie contiguously: in what it is a view of, or else in a copy."""
    found, own = operand(node, node.shape), row_major(node.shape)
    return found if found.where.strides == own.strides else Operand(node, own, True)
