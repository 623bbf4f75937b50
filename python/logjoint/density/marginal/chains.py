"""Sums the latent elements that form Markov chains by the forward algorithm."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from logjoint.density.marginal.dependence import NONE
from logjoint.density.marginal.paths import Path
from logjoint.density.marginal.tables import Factor, Table, combinations_of, product_of
from logjoint.distributions.noise import TracedNoise
from logjoint.graph import build as g
from logjoint.graph.node import Array, Node, Shape
from logjoint.graph.ops.markov import path_shares, possible, sum_over_paths, walk


@dataclass(eq=False, repr=False)
class Chains:
    """The chains of one path, with their log weights."""

    path: Path
    transitions: Node
    emissions: Node

    @property
    def variables(self) -> Array:
        return self.path.elements[self.path.elements != NONE]

    def log_totals(self) -> Node:
        totals = sum_over_paths(self._no_initial(), self.transitions, self.emissions)
        # An empty place in a state is summed over like any other.
        surplus = ((self.path.elements == NONE) * np.log(self.path.counts)).sum((0, 2))
        return totals - surplus if surplus.any() else totals

    def draw(self, stream: Node, digits: Node) -> Node:
        """Forwards, since the posterior is a chain whose moves have the weights found here."""
        count, length, chains = self.emissions.shape
        by_step = g.broadcast_to(self.transitions, (count, count, length - 1, chains))
        moves, states = path_shares(self._no_initial(), by_step, self.emissions)
        first, chances = g.view(states, lambda a: a[:, 0].T), TracedNoise(stream, (chains, length))
        drawn = g.transpose(walk(first, g.transpose(moves, (3, 2, 0, 1)), chances.uniform().node))
        if len(self.path.counts) == 1:
            return drawn
        by_place = g.gather(g.constant(combinations_of(self.path.counts).T), drawn)
        return g.pick(by_place, np.flatnonzero(self.path.elements != NONE))

    def _no_initial(self) -> Node:
        count, _, chains = self.emissions.shape
        return g.zeros((count, chains))


def sum_chains(paths: Sequence[Path], factors: Sequence[Factor], size: int) -> list[Chains]:
    """The factors must be just those of the chains' elements. `size` counts all the latents'."""
    result = []
    for counts in sorted({path.counts for path in paths}):
        own = [path for path in paths if path.counts == counts]
        count, width = prod(counts), len(counts)
        states = np.concatenate([x.reshape(-1, width) for x, _ in own])
        moves = np.concatenate([np.dstack([x[:-1], x[1:]]).reshape(-1, 2 * width) for x, _ in own])
        # By element, the row of its state and of the move from there. NONE has a spare place.
        state_row, move_row = np.full((2, size + 1), NONE)
        state_row[states] = np.arange(len(states))[:, None]
        move_row[moves[:, :width]] = np.arange(len(moves))[:, None]
        single, double = [], []
        for factor in factors:
            rows = state_row[factor.scope]
            first, last = rows.min(axis=1), rows.max(axis=1)
            if (within := np.flatnonzero((first == last) & (first != NONE))).size:
                single.append((factor.rows(within), first[within]))
            if (across := np.flatnonzero(first != last)).size:
                double.append((factor.rows(across), move_row[states[first[across]].max(axis=1)]))
        emissions = product_of(single, states, counts)
        transitions = product_of(double, moves, counts + counts)
        for path in own:
            members = path.elements.max(axis=2)  # one element of each state
            by_move = transitions.rows(move_row[members[:-1]].ravel())
            is_shared = all(entry.shape[0] == 1 for entry in by_move.entries)
            steps = 1 if is_shared else len(members) - 1
            by_state = emissions.rows(state_row[members].ravel())
            result.append(
                Chains(
                    path,
                    _states_first(by_move, (count, count, steps, members.shape[1])),
                    _states_first(by_state, (count, *members.shape)),
                )
            )
    return result


def _states_first(table: Table, shape: Shape) -> Node:
    length = shape[-2] * shape[-1]
    entries = [g.broadcast_to(possible(x), (length, *x.shape[1:])) for x in table.entries]
    return g.reshape(g.transpose(entries[0]) if table.is_matrix else g.stack(entries), shape)
