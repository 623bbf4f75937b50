"""Variable elimination, in rounds that each sum out many elements that share no factor."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import log, prod
from typing import NamedTuple

import numpy as np

from logjoint.density.marginal.chains import Chains, sum_chains
from logjoint.density.marginal.dependence import NONE
from logjoint.density.marginal.latents import (
    MOST_CELLS,
    MOST_COMBINATIONS,
    TOO_MANY_CELLS,
    TOO_MANY_COMBINATIONS,
    CoupledError,
)
from logjoint.density.marginal.paths import Path, simple_paths, wide_paths
from logjoint.density.marginal.tables import Factor, equal_rows, joined, product_of
from logjoint.graph import build as g
from logjoint.graph.node import Array, Node
from logjoint.graph.ops.markov import draw_categories, possible

# Tables up to this size are made even where smaller ones could be, to save rounds.
_CHEAP_COMBINATIONS = 256
_MOST_ALIKE_FACTORS = 6
_FEW_ROUNDS = 4
_SLACK = 1e-9


@dataclass(eq=False, repr=False)
class Conditionals:
    """Some elements' log weights, given their neighbours that were summed out after them."""

    factor: Factor

    @property
    def variables(self) -> Array:
        return self.factor.scope[:, 0]

    def draw(self, stream: Node, digits: Node) -> Node:
        scope, (count, *others), table = self.factor
        matrix = possible(table.matrix())
        length, rest = matrix.shape[0], prod(others)
        logs = g.reshape(
            g.transpose(g.reshape(matrix, (length, count, rest)), (0, 2, 1)), (-1, count)
        )
        if others:
            row = g.constant(np.arange(length))
            for column, other in enumerate(others, 1):
                row = row * float(other) + g.pick(digits, scope[:, column])
            logs = g.gather(logs, row)
        weights = g.apply("exp", logs - g.reshape(g.reduce_max(logs, 1), (-1, 1)))
        every = g.broadcast_to(weights, (len(scope), count))
        return g.random_draw(draw_categories, stream, [every], (len(scope),))


Step = Conditionals | Chains


class _Round(NamedTuple):
    """The elements to sum out next: along chains, or else each with its neighbours."""

    variables: Array
    paths: list[Path]
    scopes: list[Array]


def eliminate(factors: list[Factor], counts: Array) -> tuple[list[Node], list[Step]]:
    """Arrays that add up to the log of the sum over everything, and the steps that made them."""
    sums: list[Node] = []
    steps: list[Step] = []
    pairs = _neighbours([factor.scope for factor in factors], len(counts))
    rounds = _plan(pairs, counts, simple_paths)
    if len(rounds) > _FEW_ROUNDS:
        with suppress(CoupledError):
            rounds = min(rounds, _plan(pairs, counts, _any_paths), key=len)
    for variables, paths, scopes in rounds:
        chosen = np.zeros(len(counts), bool)
        chosen[variables] = True
        taken, factors = _split(_few(factors), chosen)
        if paths:
            chains = sum_chains(paths, taken, len(counts))
            sums += [chain.log_totals() for chain in chains]
            steps += chains
            continue
        for whole in _products(scopes, taken, counts):
            steps.append(Conditionals(whole))
            table = whole.table.summed_over_first(whole.counts[0])
            factors.append(Factor(whole.scope[:, 1:], whole.counts[1:], table))
    return [*sums, *(x.table.full(x.table.entries[0]) for x in factors)], steps


def _any_paths(pairs: Array, counts: Array) -> list[Path]:
    return simple_paths(pairs, counts) or wide_paths(pairs, counts)


def _plan(pairs: Array, counts: Array, find: Callable[[Array, Array], list[Path]]) -> list[_Round]:
    """The order is settled before any table is made, so that a refusal is quick."""
    rounds = []
    waiting, cells = counts > 1, 0
    # Any fixed shuffle breaks ties so that a constant share of a long run is chosen at once.
    ties = np.argsort(1e8 * np.sin(np.arange(len(counts))) % 1)
    while waiting.any():
        if paths := find(pairs, counts):
            variables, scopes = np.concatenate([x[x != NONE] for x, _ in paths]), []
            cells += sum(x[..., 0].size * prod(own) ** 2 for x, own in paths)
        else:
            chosen = _cheapest(pairs, counts, waiting, ties)
            variables, scopes = np.flatnonzero(chosen), _scopes(pairs, counts, chosen)
            cells += sum(len(scope) * prod(counts[scope[0]].tolist()) for scope in scopes)
        if cells > MOST_CELLS:
            raise CoupledError(variables, TOO_MANY_CELLS)
        rounds.append(_Round(variables, paths, list(scopes)))
        waiting[variables] = False
        remaining = pairs[:, waiting[pairs[0]] & waiting[pairs[1]] & (pairs[0] < pairs[1])].T
        pairs = _neighbours([remaining, *(scope[:, 1:] for scope in scopes)], len(counts))
    return rounds


def _few(factors: Sequence[Factor]) -> list[Factor]:
    """Many small factors would each cost as much as a whole round."""
    alike: dict[tuple[int, ...], list[Factor]] = {}
    for factor in factors:
        alike.setdefault(factor.counts, []).append(factor)
    return [
        factor
        for counts, group in alike.items()
        for factor in ([joined(group)] if counts and len(group) > _MOST_ALIKE_FACTORS else group)
    ]


def _neighbours(scopes: Sequence[Array], size: int) -> Array:
    """Two rows: the pairs of elements that share a factor, both ways round and in order."""
    keys = [np.empty(0, np.intp)]
    for scope in scopes:
        first, second = np.nonzero(~np.eye(scope.shape[1], dtype=bool))
        keys.append((scope[:, first] * size + scope[:, second]).ravel())
    ordered = np.sort(np.concatenate(keys))
    return np.array(np.divmod(ordered[np.diff(ordered, prepend=-1) > 0], size))


def _cheapest(pairs: Array, counts: Array, waiting: Array, ties: Array) -> Array:
    """Elements that need small tables, and smaller ones than any of their neighbours."""
    logs = np.log(counts)
    costs = np.round(logs + np.bincount(pairs[0], logs[pairs[1]], len(counts)), 10)
    least, limit = costs[waiting].min(), log(MOST_COMBINATIONS) + _SLACK
    if least > limit:
        raise CoupledError(np.flatnonzero(waiting), TOO_MANY_COMBINATIONS)
    chosen = waiting & (costs <= min(max(least + log(2), log(_CHEAP_COMBINATIONS)) + _SLACK, limit))
    (own, other), (own_tie, other_tie) = costs[pairs], ties[pairs]
    chosen[pairs[0, (other < own) | ((other == own) & (other_tie < own_tie))]] = False
    return chosen


def _split(factors: Sequence[Factor], chosen: Array) -> tuple[list[Factor], list[Factor]]:
    """The rows that have a chosen element, and the others."""
    taken: list[Factor] = []
    kept: list[Factor] = []
    for factor in factors:
        has = chosen[factor.scope].any(axis=1)
        for part, rows in ((taken, has), (kept, ~has)):
            if rows.any():
                part.append(factor.rows(np.flatnonzero(rows)))
    return taken, kept


def _scopes(pairs: Array, counts: Array, chosen: Array) -> list[Array]:
    """Rows of a chosen element and its neighbours, grouped by how many values those have."""
    variables = np.flatnonzero(chosen)
    own, other = pairs[:, chosen[pairs[0]]]
    columns = np.arange(len(own)) - np.searchsorted(own, own) + 1
    scope = np.full((len(variables), columns.max(initial=0) + 1), -1)
    scope[:, 0] = variables
    scope[np.searchsorted(variables, own), columns] = other
    groups = equal_rows(np.where(scope < 0, 0, counts[scope]))
    return [scope[np.ix_(rows, shape > 0)] for shape, rows in groups]


def _products(scopes: Sequence[Array], factors: Sequence[Factor], counts: Array) -> list[Factor]:
    group_of, row_of = np.full((2, len(counts)), -1)
    for number, scope in enumerate(scopes):
        group_of[scope[:, 0]], row_of[scope[:, 0]] = number, np.arange(len(scope))
    parts: list[list[tuple[Factor, Array]]] = [[] for _ in scopes]
    for factor in factors:
        targets = row_of[factor.scope].max(axis=1)
        for (number,), rows in equal_rows(group_of[factor.scope].max(axis=1, keepdims=True)):
            parts[number].append((factor.rows(rows), targets[rows]))
    shapes = [tuple(counts[scope[0]].tolist()) for scope in scopes]
    return [
        Factor(scope, shape, product_of(own, scope, shape))
        for scope, shape, own in zip(scopes, shapes, parts, strict=True)
    ]
