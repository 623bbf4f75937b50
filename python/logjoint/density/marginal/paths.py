"""Finds the latent elements that form Markov chains.

A *path* has the shape (length, chains, width). It lists the elements that make up each state of
each chain. An element's neighbours all lie in its own state or the next one on either side.
"""

from collections import Counter, defaultdict
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from logjoint.density.marginal.dependence import NONE
from logjoint.graph.node import Array

_MOST_STATES = 32
_FEWEST_STEPS = 8


class Path(NamedTuple):
    elements: Array  # NONE where a state has fewer than others
    counts: tuple[int, ...]  # how many values the elements have, along the last axis


def simple_paths(pairs: Array, counts: Array) -> list[Path]:
    """Runs of neighbours that touch nothing else, with one element to a state."""
    degrees = np.bincount(pairs[0], minlength=len(counts))
    ends = np.flatnonzero(degrees == 1)
    # Knowing one neighbour of an element that has two, their sum gives the other.
    sums = np.bincount(pairs[0], pairs[1], len(counts)).astype(np.intp)
    ends = ends[degrees[sums[ends]] == 2]
    if not len(ends):
        return []
    degree_of, sum_of, count_of = degrees.tolist(), sums.tolist(), counts.tolist()
    found: dict[tuple[int, int], list[list[int]]] = {}
    finished = set()
    for start in ends.tolist():
        if start in finished:
            continue
        path = [start, sum_of[start]]
        while degree_of[path[-1]] == 2:
            path.append(sum_of[path[-1]] - path[-2])
        finished.add(path[-1])
        if degree_of[path[-1]] == 1 and all(count_of[each] == count_of[start] for each in path):
            found.setdefault((count_of[start], len(path)), []).append(path)
    return [Path(np.array(own).T[..., None], key[:1]) for key, own in sorted(found.items())]


def wide_paths(pairs: Array, counts: Array) -> list[Path]:
    """Long and narrow sets of neighbours, such as a chain of higher order or two coupled ones.

    The elements at one distance from an end make up a state.
    """
    if not (inside := _far_from_first(pairs, len(counts))):
        return []
    starts = np.searchsorted(pairs[0], np.arange(len(counts) + 1)).tolist()
    others = pairs[1].tolist()
    neighbours = [others[start:stop] for start, stop in pairwise(starts)]
    count_of = counts.tolist()
    found: dict[tuple[tuple[int, ...], int], list[list[list[int]]]] = defaultdict(list)
    finished: set[int] = set()
    for start in inside:
        if start in finished:
            continue
        farthest = _by_distance(start, neighbours)[-1]
        states = _by_distance(min(farthest, key=lambda x: len(neighbours[x])), neighbours)[::-1]
        finished.update(*states)
        slots = _slots({tuple(sorted([count_of[x] for x in state])) for state in states})
        if len(states) >= _FEWEST_STEPS and prod(slots) <= _MOST_STATES:
            found[slots, len(states)].append([_placed(x, slots, count_of) for x in states])
    return [Path(np.array(own).swapaxes(0, 1), key[0]) for key, own in sorted(found.items())]


def _far_from_first(pairs: Array, size: int) -> list[int]:
    """Some elements of each set that is long enough. This spares the search all small sets."""
    before = least = np.arange(size)
    for _ in range(_FEWEST_STEPS // 2):
        before, least = least, least.copy()
        np.minimum.at(least, pairs[0], before[pairs[1]])
    return np.flatnonzero(least != before).tolist()


def _by_distance(start: int, neighbours: list[list[int]]) -> list[list[int]]:
    levels, seen = [[start]], {start}
    while onward := {other for each in levels[-1] for other in neighbours[each]} - seen:
        levels.append(sorted(onward))
        seen |= onward
    return levels


def _slots(states: set[tuple[int, ...]]) -> tuple[int, ...]:
    """The fewest counts that have room for those of any one state."""
    most: Counter[int] = Counter()
    for state in states:
        most |= Counter(state)
    return tuple(sorted(most.elements()))


def _placed(state: list[int], slots: tuple[int, ...], count_of: list[int]) -> list[int]:
    placed = [NONE] * len(slots)
    for element in state:
        placed[placed.index(NONE, slots.index(count_of[element]))] = element
    return placed
