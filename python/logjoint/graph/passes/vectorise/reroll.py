"""Rebuilds chains as scans, which become affine recurrences where they can.

A run of steps with one description is a scan's body.
If an `if` on the data gave a few descriptions, the body has them all
and chooses by step. Like chains share one scan, side by side, whatever their lengths.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.batching import batch
from logjoint.graph.node import Array, Node, Shape, is_elementwise, topological
from logjoint.graph.ops.deferred import spelt_out
from logjoint.graph.ops.recurrence import Course
from logjoint.graph.ops.scan import scan_states
from logjoint.graph.passes.vectorise.chains import FEWEST_STEPS, Chain
from logjoint.graph.passes.vectorise.scans import FEWEST_SIDE_BY_SIDE, must_stop, of_like_length
from logjoint.graph.passes.vectorise.steps import Code, Step, describe, with_head
from logjoint.graph.passes.vectorise.table import (
    FEWEST_ROWS,
    Table,
    all_equal,
    is_wide,
)
from logjoint.graph.plain import unique
from logjoint.graph.strides import placements, row_major

_MOST_VARIANTS = 8
_SHORT_RUN = 64
_DEEPEST_MERGE = 24
_ENDED = -1  # in place of a code, after the last step of a run that is shorter than others

Slot = tuple[Shape, int]


def reroll(table: Table, chains: Sequence[Chain], side_by_side: bool) -> dict[Node, Node]:
    """For the nodes carried from step to step, their replacements: rows of a scan's result."""
    numbers: dict[Code, int] = {}
    described = [describe(table, chain, numbers) for chain in chains]
    codes = list(numbers)
    counts = Counter(step.code for steps in described for step in steps)
    alike = defaultdict(list)
    for steps in described:
        for ordinal, run in enumerate(_runs(steps, codes, counts)):
            usual = max({step.code for step in run}, key=lambda code: (counts[code], code))
            alike[usual, ordinal].append(run)
    if _pack_step_by_step(table, [run for runs in alike.values() for run in runs]):
        return {}
    scans = []
    for runs in (part for each in alike.values() for part in of_like_length(each, len)):
        variants = {step.code for run in runs for step in run}
        joined = (
            side_by_side and len(runs) >= FEWEST_SIDE_BY_SIDE and len(variants) <= _MOST_VARIANTS
        )
        # Steps left out at the start would split all that reads a run into small packs.
        whole = [with_head(table, x, codes[x[0].code]) if side_by_side else x for x in runs]
        scans += [whole] if joined else [[run] for run in whole]
    if len(scans) > max([FEWEST_ROWS, *(len(runs[0]) // 2 for runs in scans)]):
        return {}  # Many short chains of different kinds: packing across them gives less code.
    replacements: dict[Node, Node] = {}
    for runs in scans:
        _Scan(table, codes, runs).replace(replacements)
    return replacements


def _pack_step_by_step(table: Table, runs: list[list[Step]]) -> bool:
    """Many short chains of uneven length then need no padding, and fuse with what reads them.

    That takes steps that are all alike, and are all read alike.
    """
    lengths = {len(run) for run in runs}
    if len(lengths) < 2 or max(lengths) > min(_SHORT_RUN, 2 * len(runs)):
        return False
    steps = [step for run in runs for step in run[:-1]]
    readings = {(step.code, *[table.uses[x] for x in step.after]) for step in steps}
    return len({step.code for step in steps}) == 1 and len(readings) <= 2


def _runs(steps: list[Step], codes: list[Code], counts: Counter[int]) -> Iterator[list[Step]]:
    """Stretches of steps with few descriptions. Odd steps at either end stay as they are."""
    common = sorted({x.code for x in steps}, key=lambda code: (-counts[code], code))
    allowed = set(common[:_MOST_VARIANTS])
    run: list[Step] = []
    for step in (*steps, None):
        if step and step.code in allowed:
            run.append(step)
            continue
        own = Counter(x.code for x in run)
        usual = [t for t, x in enumerate(run) if own[x.code] > 2]
        if len(usual) >= FEWEST_STEPS - 4:
            run = run[usual[0] : usual[-1] + 1]
            if is_wide(len(run), max(int(np.prod(x)) for x in codes[run[0].code].carried)):
                yield run
        run = []


def _slots(shapes: Sequence[Shape]) -> list[Slot]:
    """Names for carried values that hold however many there are: a shape, and a count of those."""
    return [(shape, shapes[:k].count(shape)) for k, shape in enumerate(shapes)]


def _either(condition: Node, chosen: Node, otherwise: Node) -> Node:
    """`where`, moved before the work that the two end with if that takes no more choices."""
    merged: dict[tuple[Node, Node], Node] = {}
    choices = []

    def merge(a: Node, b: Node, depth: int) -> Node:
        if (a, b) not in merged:
            is_alike = a.args and (a.op, a.shape) == (b.op, b.shape) and a.attr == b.attr
            if all_equal([a, b]):
                merged[a, b] = a
            elif depth and is_alike and is_elementwise(a):
                args = (merge(x, y, depth - 1) for x, y in zip(a.args, b.args, strict=True))
                merged[a, b] = g.apply(a.op, *args, attr=a.attr)
            else:
                merged[a, b] = g.where(condition, a, b)
                choices.append(bool(a.args or b.args))
        return merged[a, b]

    shared = merge(chosen, otherwise, _DEEPEST_MERGE)
    return shared if sum(choices) <= 1 else g.where(condition, chosen, otherwise)


class _Scan:
    """One scan for some runs. If there are several, each value gains a leading axis."""

    def __init__(self, table: Table, codes: list[Code], runs: list[list[Step]]) -> None:
        self.nodes, self.codes, self.runs = table.nodes, codes, runs
        self.lead = (len(runs),) if len(runs) > 1 else ()
        self.kinds = np.full((max(map(len, runs)), len(runs)), _ENDED)  # by step and run
        for row, run in enumerate(runs):
            self.kinds[: len(run), row] = [step.code for step in run]
        self.carries: dict[Slot, Node] = {}
        self.xs: dict[Node, Node] = {}  # placeholders for a step's inputs, and all steps' values
        self.by_run: dict[Node, Node] = {}  # placeholders, and what has a row for each run

    def replace(self, replacements: dict[Node, Node]) -> None:
        results: dict[Slot, Node] = {}
        slots_after = {}
        kinds = unique(self.kinds).tolist()
        for kind in (x for x in kinds if x != _ENDED):
            values = self.body(kind)
            slots_after[kind] = _slots([value.shape for value in values])
            chosen = self.by_step(g.constant((self.kinds == kind).reshape(-1, *self.lead)))
            is_held = _ENDED in kinds and (
                len(kinds) > 2 or must_stop(values, self.carries.values())
            )
            for slot, value in zip(slots_after[kind], values, strict=True):
                carry = self.carry(slot)
                otherwise = results.get(slot, carry if is_held else None)
                results[slot] = _either(chosen, value, otherwise) if otherwise else value
        step_results = [results.get(slot, carry) for slot, carry in self.carries.items()]
        copies = self.copies_of_starts(step_results) if self.lead else {}
        states = self.states(step_results, copies)
        moved: dict[Slot, dict[Node, int]] = {slot: {} for slot in states}  # with their offsets
        for row, run in enumerate(self.runs):
            known = {x for x in run[0].before if self.nodes[x] not in copies}
            slots = [_slots(self.codes[run[0].code].carried), *(slots_after[x.code] for x in run)]
            for t, numbers in enumerate([run[0].before, *(step.after for step in run)]):
                for number, slot in zip(numbers, slots[t], strict=True):
                    if number not in known:
                        known.add(number)
                        node = self.nodes[number]
                        moved[slot][node] = (t * len(self.runs) + row) * node.size
        for slot, offsets in moved.items():
            places = placements(offsets.values(), row_major(slot[0]).strides)
            views = map(partial(Node, "view", (states[slot],), slot[0]), places)
            replacements.update(zip(offsets, views, strict=True))

    def copies_of_starts(self, results: list[Node]) -> dict[Node, Node]:
        """The scan begins from these, so that first states too can be read from its result."""
        starts = [self.nodes[x] for run in self.runs for x in run[0].before]
        given = [*results, *self.xs.values(), *self.by_run.values()]
        needed = set(topological([*given, *(arg for x in starts for arg in x.args)]))
        free = (x for x in starts if x.args and x.op != "view" and x not in needed)
        return {x: Node(x.op, x.args, x.shape, x.attr) for x in free}

    def states(self, results: list[Node], copies: dict[Node, Node]) -> dict[Slot, Node]:
        """All the states of each slot. One that a run does not start with holds ones."""
        firsts = [
            dict(zip(_slots(self.codes[run[0].code].carried), run[0].before, strict=True))
            for run in self.runs
        ]
        inits = []
        for slot in self.carries:
            ones = g.constant(np.ones(slot[0]))
            starts = [self.nodes[first[slot]] if slot in first else ones for first in firsts]
            starts = [copies.get(x, x) for x in starts]
            inits.append(g.stack(starts) if self.lead else starts[0])
        carries = [self.by_run.get(carry, carry) for carry in self.carries.values()]
        results = batch(results, self.by_run) if self.lead else results
        results = spelt_out(results, [*carries, *self.xs])
        stacked = scan_states(carries, results, inits, self.xs, Course(len(self.kinds)))
        return dict(zip(self.carries, stacked, strict=True))

    def carry(self, slot: Slot) -> Node:
        if slot not in self.carries:
            self.carries[slot] = carry = g.placeholder(slot[0])
            if self.lead:
                self.by_run[carry] = g.placeholder((*self.lead, *slot[0]))
        return self.carries[slot]

    def by_step(self, every: Node) -> Node:
        """The value at one step of one run, given the values at all."""
        value = g.placeholder(every.shape[1 + len(self.lead) :])
        if self.lead:
            self.by_run[value] = g.placeholder(every.shape[1:])
        self.xs[self.by_run.get(value, value)] = every
        return value

    def body(self, kind: int) -> list[Node]:
        """What one kind of step carries out."""
        code, is_kind = self.codes[kind], self.kinds == kind
        values = [self.carry(slot) for slot in _slots(code.carried)]
        steps = (self.runs[row][t] for t, row in np.argwhere(is_kind).tolist())
        columns = zip(*(step.inputs for step in steps), strict=True)
        for line in code.lines:
            if len(line) == 2:
                values.append(self.input([self.nodes[x] for x in next(columns)], is_kind))
            else:
                op, attr, shape, operands = line
                values.append(g.make(op, tuple(values[k] for k in operands), shape, attr))
        return [values[k] for k in code.results]

    def input(self, given: list[Node], is_kind: Array) -> Node:
        """An input's value in the body, given its node at each step of one kind."""
        first = given[0]
        if all_equal(given):
            return first
        if self.lead:
            own: list[list[Node]] = [[] for _ in self.runs]
            for row, node in zip(is_kind.nonzero()[1].tolist(), given, strict=True):
                own[row].append(node)
            if all(all_equal(nodes) for nodes in own if nodes):
                value = g.placeholder(first.shape)
                self.by_run[value] = g.stack([nodes[0] if nodes else first for nodes in own])
                return value
        if all(node.is_constant for node in given):
            every = g.constant(np.array([node.attr for node in given], float))
        else:
            every = g.stack(given)
        if len(given) < is_kind.size:
            # Steps of another kind see a neighbour's input, and their result is not chosen.
            every = g.gather(every, np.maximum(np.cumsum(is_kind) - 1, 0))
        return self.by_step(g.reshape(every, (len(is_kind), *self.lead, *first.shape)))
