"""Gives a step a slot for each element it touches, linked to the slot that last held it."""

import numpy as np

from logjoint.graph.batching import Batcher, batch
from logjoint.graph.node import (
    Array,
    Node,
    apply,
    constant,
    is_elementwise,
    number,
    placeholder,
    remake,
)
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.indexing import gather, scatter
from logjoint.graph.ops.movement import broadcast_to, concatenate, pick, reshape, rows
from logjoint.graph.ops.scan_links import linked_scan
from logjoint.graph.passes.touched import Touched
from logjoint.graph.strides import positions

_LANES, _LEAST_FILLED, _ROUNDS_SEARCHED = (16, 8, 4), 0.55, 32


class Slots:
    """`columns` has the element of the wide carries in each slot at each step."""

    def __init__(self, scan: Node, touched: Touched, columns: Array) -> None:
        self.body, self.touched, self.columns = scan.attr, touched, columns
        self.inits = self.body.split(scan.args)[0]
        self.by_step: dict[Node, Node] = {}  # the inputs of the new step, with all their values

    def cells_and_places(self) -> tuple[Node, Array]:
        """The initial values and then the slots' results, and where each old state lies there."""
        carries, length = self.body.carries, len(self.columns)
        initial = concatenate([reshape(x, (x.size,)) for x in self.inits])
        starts = np.cumsum([0, *(x.size for x in carries)])
        by_carry = [self.columns if x.shape else np.zeros((length, 1), np.intp) for x in carries]
        elements = np.hstack([x + start for x, start in zip(by_carry, starts, strict=False)])
        rounds = _in_rounds(elements)
        slots = _slot_positions(rounds, elements.shape[1])
        places = np.zeros((length + 1, initial.size), np.intp)
        places[0] = np.arange(initial.size)
        np.put_along_axis(places[1:], elements, initial.size + slots, 1)
        np.maximum.accumulate(places, out=places)
        sources = np.take_along_axis(places[:-1], elements, 1) - initial.size
        states = self._states(rounds, sources, initial, elements)
        cells = concatenate([initial, states])
        return cells, np.concatenate([x.ravel() for x in np.split(places, starts[1:-1], 1)])

    def _states(self, rounds: Array, sources: Array, initial: Node, elements: Array) -> Node:
        """A slot with a negative source starts from its initial value, as do those of a gap."""
        count, lanes = sources.shape[1], rounds.shape[1]
        steps = np.where(rounds < 0, rounds[:, :1], rounds)
        links = np.where(rounds[:, None] < 0, -1, sources[steps].swapaxes(1, 2)).clip(-1)
        firsts = pick(initial, elements[steps].swapaxes(1, 2)[links < 0])
        fresh = reshape(scatter(firsts, np.flatnonzero(links < 0), links.size), links.shape)
        given = [placeholder(()) for _ in range(count)]
        results = self._results(given)

        batcher, carry = Batcher(len(rounds)), placeholder((count * lanes,))

        def by_round(stacked: Node) -> Node:
            batcher.bind(row := placeholder(stacked.shape[1:]), stacked)
            return row

        linked = reshape(carry, (count, lanes))
        if not fresh.is_constant or fresh.value.any():
            linked = linked + by_round(fresh)
        wide = {x: reshape(rows(linked, k, k + 1), (lanes,)) for k, x in enumerate(given)}
        wide |= {
            x: by_round(_only(stacked, steps) if stacked.ndim == 1 else gather(stacked, steps))
            for x, stacked in self.by_step.items()
        }
        result = concatenate(batch(results, wide))
        return linked_scan(carry, result, batcher, links.reshape(len(rounds), -1))

    def _by_step(self, stacked: Node) -> Node:
        if stacked.is_constant and (value := number(constant(stacked.attr))) is not None:
            return broadcast_to(value, stacked.shape[1:])
        self.by_step[row := placeholder(stacked.shape[1:])] = stacked
        return row

    def _at(self, table: Node, column: Array) -> Node:
        """One element for each step, of a vector or of a row for each step."""
        first = np.arange(len(column)) * table.shape[1] if table.ndim == 2 else 0
        return self._by_step(_only(table, first + column))

    def _results(self, given: list[Node]) -> list[Node]:
        touched, slots = self.touched, iter(given)
        count = self.columns.shape[1]
        # Each node as a list: its value in each slot if it is wide, and otherwise itself.
        new = {x: [next(slots) for _ in range(count if x.shape else 1)] for x in self.body.carries}
        for node in touched.order:
            if node in new:
                continue
            if not node.args:
                new[node] = self._input(node)
            elif touched.is_wide(node):
                operands = (
                    new[x] if touched.is_wide(x) else [reshape(new[x][0], ())] * count
                    for x in node.args
                )
                new[node] = [
                    apply(node.op, *each, attr=node.attr) for each in zip(*operands, strict=True)
                ]
            elif any(map(touched.is_wide, node.args)):
                new[node] = [reshape(self._read(node, new[node.args[0]]), node.shape)]
            else:
                new[node] = [remake(node, [new[x][0] for x in node.args])]
        return [each for result in self.body.results for each in new[result]]

    def _input(self, node: Node) -> list[Node]:
        stacked, steady = self.touched.stacked.get(node), self.touched.shared.get(node, node)
        if self.touched.is_wide(node):
            return [self._at(stacked or steady, column) for column in self.columns.T]
        return [self._by_step(stacked) if stacked else steady]

    def _read(self, node: Node, slots: list[Node]) -> Node:
        value, *others = slots
        if (position := self.touched.position_read(node)) is None:
            return sum(others, value)
        for slot, column in zip(others, self.columns.T[1:], strict=True):
            value = where(self._by_step(constant(column == position)), slot, value)
        return value


def _only(node: Node, cells: Array, depth: int = 4) -> Node:
    """These cells of a table, without the work on its others."""
    if depth and node.op == "view":
        return _only(node.args[0], positions(node.attr, node.shape).ravel()[cells], depth - 1)
    if not depth or not is_elementwise(node):
        return pick(node, cells)
    args = [
        _only(broadcast_to(x, node.shape), cells, depth - 1) if x.shape else x for x in node.args
    ]
    return broadcast_to(apply(node.op, *args, attr=node.attr), cells.shape)


def _in_rounds(elements: Array) -> Array:
    """Rows of steps that share no element and so can share the lanes, with -1 in the gaps."""
    steps = elements.tolist()
    for lanes in _LANES:
        next_free, rounds = [0] * (int(elements.max()) + 1), list[list[int]]()
        first_open = 0
        for step, own in enumerate(steps):
            at = max(first_open, *map(next_free.__getitem__, own))
            while at < len(rounds) and len(rounds[at]) == lanes:
                at += 1
            rounds += [[]] * (at == len(rounds))
            rounds[at].append(step)
            first_open = max(first_open, at - _ROUNDS_SEARCHED)
            for element in own:
                next_free[element] = at + 1
        if len(rounds) * lanes * _LEAST_FILLED <= len(steps):
            return np.array([each + [-1] * (lanes - len(each)) for each in rounds])
    return np.arange(len(steps))[:, None]


def _slot_positions(rounds: Array, count: int) -> Array:
    """Where each step's results lie among the states, whose rows are slots by lanes."""
    at, lane = np.nonzero(rounds >= 0)
    found = np.empty((len(at), count), np.intp)
    slot_rows = (at[:, None] + 1) * count + np.arange(count)
    found[rounds[at, lane]] = slot_rows * rounds.shape[1] + lane[:, None]
    return found
