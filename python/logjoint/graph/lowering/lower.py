"""Turns scheduled jobs into the steps of a program."""

from collections.abc import Sequence
from itertools import filterfalse

import numpy as np

from logjoint.graph.lowering.calls import describe_call
from logjoint.graph.lowering.loops import Access, Index, LoopDraft, Output, spread_over
from logjoint.graph.lowering.operands import Operand, loop_shape, squeezed
from logjoint.graph.lowering.parts import Part, decide_parts
from logjoint.graph.lowering.program import (
    Block,
    Memory,
    Place,
    Program,
    Step,
)
from logjoint.graph.lowering.scans import ScanDraft
from logjoint.graph.lowering.schedule import Job, Schedule, lying_in
from logjoint.graph.node import Node, Shape
from logjoint.graph.strides import row_major

# A later loop computes one of these again, if it has the operands at hand, rather than load it.
_CHEAP = ("add", "sub", "mul", "neg", "square")
_SHORTEST_ROW_READ_AGAIN = 4


def lower(inputs: Sequence[Node], outputs: Sequence[Node]) -> Program:
    memory = Memory()
    given = {node: (memory.new("input", node.size), 0) for node in inputs}
    wanted = [(node, (memory.new("output", node.size), 0)) for node in outputs]
    return Program(memory.buffers, _Lowering(memory, given).steps(wanted))


class _Lowering:
    def __init__(self, memory: Memory, places: dict[Node, Place]) -> None:
        self.memory = memory
        self.places = places
        self.drafts: list[LoopDraft | Step] = []
        self.computed: dict[Node, tuple[LoopDraft, int]] = {}  # the first loop to have each node
        self.saved: dict[Node, Access] = {}  # where such a node is kept for later loops
        self.parts: dict[Node, list[Part]] = {}
        self.records: dict[Node, list[int]] = {}  # the buffers of each scan's

    def steps(self, outputs: Sequence[tuple[Node, Place]]) -> list[Step]:
        roots = []
        for node, place in outputs:
            root = lying_in(node).base
            if root.size != node.size or root in self.places or not root.args:
                root = Node("assemble", (node,), node.shape, (row_major(node.shape),))
            self.places[root] = place
            roots.append(root)
        self.schedule = Schedule(roots)
        for jobs in self.schedule:
            if jobs[0].source:
                self._add_loop(jobs)
            elif jobs[0].node.op == "scan":
                self._add_scan(jobs[0])
            elif jobs[0].node.op != "record":
                inputs = [self._block(arg) for arg in jobs[0].inputs]
                results = [Block(*self._place(job.node), job.node.shape) for job in jobs]
                self.drafts.append(describe_call([job.node for job in jobs], inputs, results))
        tiled = {whole for whole, _ in self.schedule.written_within.values()}
        for node, parts in self.parts.items():
            if node not in tiled:
                decide_parts(parts, self.places[node], node.size)
        finished = (x.finish(self.memory) if isinstance(x, LoopDraft) else [x] for x in self.drafts)
        return [step for steps in finished for step in steps]

    def _place(self, node: Node) -> Place:
        if node not in self.places:
            if node.op == "placeholder":
                raise ValueError(f"the graph needs the input {node.attr!r}, which was not given")
            if node.op in ("constant", "stream"):
                self.places[node] = (
                    self.memory.constant(np.asarray(node.attr if node.is_constant else 0)),
                    0,
                )
            elif node.op == "record":
                self.places[node] = (self.records[node.args[0]][node.attr], 0)
            elif node in self.schedule.written_within:
                whole, within = self.schedule.written_within[node]
                buffer, offset = self._place(whole)
                self.places[node] = (buffer, offset + within)
            else:
                self.places[node] = (self.memory.new("workspace", node.size), 0)
        return self.places[node]

    def _block(self, node: Node) -> Block:
        base, where, _ = lying_in(node)
        buffer, offset = self._place(base)
        return Block(buffer, offset + where.offset, node.shape)

    def _add_loop(self, jobs: list[Job]) -> None:
        loop = LoopDraft(loop_shape(jobs[0].shape))
        values: dict[Node, int] = {}
        # The design matrix is read again last, when everything else has left the registers.
        for job in sorted(jobs, key=lambda job: job.node.op == "design_sums"):
            assert job.source
            if job.source.is_aligned and self.schedule.in_loop(job.source.base):
                self._compute(loop, values, job.source.base)
            self._add_output(loop, job, self._read(loop, values, job.source, job.shape))
        loop.choose_order()
        self.drafts.append(loop)

    def _add_output(self, loop: LoopDraft, job: Job, value: int) -> None:
        node, shape = job.node, job.shape
        buffer, offset = self._place(node)
        still = (0,) * len(loop.shape)
        if job.where and (scatter := job.scatter):
            place, strides = (buffer, offset + job.where.offset), row_major(scatter.shape).strides
            loop.outputs.append(
                Output("add", value, _by_row(loop, place, strides, scatter.shape, scatter.args[1]))
            )
            self.parts.setdefault(node, []).append(Part(loop, loop.outputs[-1]))
        elif job.where:
            target = Access(buffer, offset + job.where.offset, squeezed(job.where.strides, shape))
            loop.outputs.append(Output("store", value, target))
            if node.op == "assemble":
                self.parts.setdefault(node, []).append(Part(loop, loop.outputs[-1]))
            elif self.schedule.in_loop(node):
                self.saved.setdefault(node, target)
        elif node.op == "sum":
            kept = iter(row_major(node.shape).strides)
            strides = tuple(0 if axis in node.attr else next(kept) for axis in range(len(shape)))
            loop.outputs.append(
                Output("sum", value, Access(buffer, offset, squeezed(strides, shape)))
            )
        elif node.op == "log_product":
            loop.outputs.append(Output("log_product", value, Access(buffer, offset, still)))
        else:
            for column in range(node.size):
                product = loop.compute("mul", self._column(loop, node.args[0], column), value)
                loop.outputs.append(Output("sum", product, Access(buffer, offset + column, still)))

    def _compute(self, loop: LoopDraft, values: dict[Node, int], root: Node) -> None:
        """Gives the root a value in this loop, after the nodes that it needs."""
        stack, fused, computed = [root], self.schedule.fused, self.computed
        while stack:
            node = stack.pop()
            if node in values:
                continue
            missing = [*filterfalse(values.__contains__, fused.get(node, ()))]
            if node in computed and not self._is_cheap(node, missing):
                values[node] = loop.load(self._saved(node))
            elif missing:
                stack += node, *reversed(missing)
            else:
                values[node] = self._instruction(loop, values, node, self.schedule.operands[node])
                computed.setdefault(node, (loop, values[node]))

    def _is_cheap(self, node: Node, missing: list[Node]) -> bool:
        if node.size == 1 or node in self.saved:
            return False
        if node.op == "gather":
            return node.size >= _SHORTEST_ROW_READ_AGAIN * node.args[1].size
        return node.op in _CHEAP and all(base in self.saved for base in missing)

    def _saved(self, node: Node) -> Access:
        if node not in self.saved:
            loop, value = self.computed[node]
            self.saved[node] = Access(
                self.memory.new("workspace", node.size), 0, loop.own_strides()
            )
            loop.outputs.append(Output("store", value, self.saved[node]))
        return self.saved[node]

    def _instruction(
        self, loop: LoopDraft, values: dict[Node, int], node: Node, operands: list[Operand]
    ) -> int:
        if node.op not in ("gather", "design"):
            return loop.compute(
                node.op, *[self._read(loop, values, x, node.shape) for x in operands]
            )
        base, where, _ = operands[0]
        buffer, offset = self._place(base)
        offset += where.offset
        if node.op == "gather":
            table, index = node.args
            return loop.load(
                _by_row(loop, (buffer, offset), where.strides, table.shape, index), node
            )
        # Two running sums, so that each product need not wait for the one before.
        sums: list[int] = []
        columns = node.args[1].size
        for column in range(columns):
            weight = loop.load(
                Access(buffer, offset + column * where.strides[0], (0,) * len(loop.shape))
            )
            term = loop.compute("mul", self._column(loop, node.args[0], column), weight)
            sums.append(
                loop.compute("add", sums.pop(0), term) if len(sums) > (columns > 8) else term
            )
        return loop.compute("add", *sums) if len(sums) > 1 else sums[0]

    def _column(self, loop: LoopDraft, matrix: Node, column: int) -> int:
        rows = matrix.attr.reshape(*loop.shape, -1)
        return loop.load(Access(constant=rows, column=column), (matrix, column))

    def _read(self, loop: LoopDraft, values: dict[Node, int], source: Operand, shape: Shape) -> int:
        base, where, is_aligned = source
        if is_aligned and base in values:
            return values[base]
        if base.op == "stream":
            return loop.literal(0.0)
        if not base.is_constant:
            buffer, offset = self._place(base)
            return loop.load(Access(buffer, offset + where.offset, squeezed(where.strides, shape)))
        if base.size == 1 or not any(base.attr.strides):
            return loop.literal(float(base.attr.item(0)))
        return loop.load(Access(constant=spread_over(base.attr, shape, loop.shape)), (base, where))

    def _add_scan(self, job: Job) -> None:
        args = [self._block(arg) for arg in job.inputs]
        scan = ScanDraft(self.memory, job.node.attr, self._place(job.node), args)
        self.records[job.node] = scan.records
        self.drafts += scan.steps(_Lowering(self.memory, scan.places).steps(scan.results))


def _by_row(
    loop: LoopDraft, place: Place, strides: tuple[int, ...], table: Shape, index: Node
) -> Access:
    """The access of a gather from, or a scatter to, an array of this shape."""
    shape = index.shape + table[1:]
    rows = index.attr.reshape(index.shape + (1,) * (len(table) - 1))
    within = squeezed((0,) * index.ndim + strides[1:], shape)
    return Access(*place, within, Index(spread_over(rows, shape, loop.shape), strides[0], table[0]))
