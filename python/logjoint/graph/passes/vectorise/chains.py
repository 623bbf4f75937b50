"""Finds the nodes that truly recur, and cuts each chain of them into steps.

A node's *role* is what it computes, a few levels down. Roles that lead back to themselves belong to
a recurrence; those that only feed it or read it do not. Roles only guide the search: whatever is
found is rerolled exactly or left alone.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from logjoint import _core
from logjoint.graph.node import Array
from logjoint.graph.passes.vectorise.table import Table, can_pack
from logjoint.graph.plain import unique

FEWEST_STEPS = 12
_ROLE_LEVELS = 3
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MIXER_INVERSE = np.uint64(pow(int(_MIXER), -1, 2**64))
_NONE = -1
_COMPILING_IN_STEPS = 200  # A node in a step's code costs as much as running it this many times.


class Chain(NamedTuple):
    nodes: Array  # with arguments first
    steps: Array  # for each, the first end that needs it
    ends: Array  # The last node of each step, which depends on the step before.


def find_chains(table: Table) -> list[Chain]:
    depth = table.arrays.depth
    if depth.max() < 2 * FEWEST_STEPS:
        return []
    roles, edges = _roles(table)
    cycles = _cycles(edges)
    of_role, packable = np.full(len(depth), _NONE), table.select(can_pack)
    of_role[list(cycles)] = list(cycles.values())
    # By node, the cycle that its role is on, until a chain claims the node.
    free = np.full(len(depth), _NONE)
    free[packable] = of_role[roles[-1][packable]]
    lasts = np.flatnonzero(free != _NONE)
    lasts = lasts[np.argsort(depth[lasts], kind="stable")[::-1]]
    chains, tried = [], 0
    is_sum = np.zeros(len(depth), bool)
    is_sum[table.select(lambda x: x.op in ("add", "sub"))] = True
    while tried < len(lasts):
        path, tried = _core.longest_path(table.native, free, lasts, tried, FEWEST_STEPS)
        if len(path) >= FEWEST_STEPS and not _is_total(table, path, is_sum):
            path, inside, live = _steady_part(table, path, free)
            if len(ends := _step_ends(table, path, live, roles)):
                nodes, steps = _core.between(table.native, free, path[0], ends)
                chains.append(Chain(nodes, steps, ends))
            free[inside] = _NONE
        free[path] = _NONE
    return chains


def _roles(table: Table) -> tuple[list[Array], list[tuple[int, int]]]:
    """Each node's role at each level of detail, and which of the finest roles use which."""
    starts, args, count = table.arrays.starts, table.arrays.args, len(table.nodes)
    users = np.repeat(np.arange(count), np.diff(starts))
    position = np.arange(len(args)) - starts[users]
    weights = (2 * position + 3).astype(np.uint64) * _MIXER
    levels: list[Array] = [table.arrays.kind.astype(np.uint64)]
    for _ in range(_ROLE_LEVELS):
        mixed = levels[0] + np.uint64(1)
        np.add.at(mixed, users, (levels[-1][args] + np.uint64(1)) * weights)
        mixed *= _MIXER
        levels.append(mixed ^ (mixed >> np.uint64(29)))
    finest = np.searchsorted(unique(levels[-1]), levels[-1])
    pairs = unique(finest[users] * count + finest[args])
    edges = [divmod(pair, count) for pair in pairs.tolist()]
    return [*levels[:-1], finest], edges


def _cycles(edges: list[tuple[int, int]]) -> dict[int, int]:
    """For each vertex on a cycle, its strongly connected component, by Kosaraju's algorithm."""
    forward, backward = defaultdict(list), defaultdict(list)
    for tail, head in edges:
        forward[tail].append(head)
        backward[head].append(tail)

    def finished(start: int, graph: dict[int, list[int]], seen: set[int]) -> Iterator[int]:
        stack = [] if start in seen else [(start, iter(graph[start]))]
        seen.add(start)
        while stack:
            for vertex in stack[-1][1]:
                if vertex not in seen:
                    seen.add(vertex)
                    stack.append((vertex, iter(graph[vertex])))
                    break
            else:
                yield stack.pop()[0]

    seen: set[int] = set()
    order = [vertex for start in list(forward) for vertex in finished(start, forward, seen)]
    seen, components = set(), dict[int, int]()
    for start in reversed(order):
        component = list(finished(start, backward, seen))
        if len(component) > 1 or (component and start in forward[start]):
            components |= dict.fromkeys(component, start)
    return components


def _is_total(table: Table, path: Array, is_sum: Array) -> bool:
    """Whether the path only adds up terms, which a sum does better than a recurrence."""
    if np.count_nonzero(~is_sum[path] | (table.arrays.uses[path] > 1)) >= FEWEST_STEPS:
        return False
    last = table.nodes[path[-1]]
    return not last.shape or len(path) < 4 * last.size


def _steady_part(table: Table, path: Array, free: Array) -> tuple[Array, Array, Array]:
    """The path less any start that every step reads, the nodes between its ends, and how many
    values are carried past each place on it."""
    inside, births, deaths = _lifetimes(table, path, free)
    lasting = births[deaths - births > len(path) // 2]
    if len(lasting) and lasting.max() + 1 < len(path):
        path = path[lasting.max() + 1 :]
        inside, births, deaths = _lifetimes(table, path, free)
    live = _alive(births, deaths, np.arange(len(path)))
    if np.count_nonzero(live == 1) < FEWEST_STEPS:  # Fewer, perhaps, if work is done by depth.
        depth = table.arrays.depth
        deepest_use = _core.last_uses(table.native, inside, depth[inside])
        live = np.minimum(live, _alive(depth[inside], deepest_use, depth[path]))
    return path, inside, live


def _lifetimes(table: Table, path: Array, free: Array) -> tuple[Array, Array, Array]:
    """The nodes between the ends of a path, and the places on it that first and last need each."""
    inside, births = _core.between(table.native, free, path[0], path)
    return inside, births, _core.last_uses(table.native, inside, births)


def _alive(births: Array, deaths: Array, times: Array) -> Array:
    born, dead = (np.sort(each).searchsorted(times, "right") for each in (births, deaths))
    return born - dead


def _step_ends(table: Table, path: Array, carries: Array, roles: list[Array]) -> Array:
    """The nodes of one role on the path, chosen for short steps that are alike and carry little."""
    levels, is_read = [level[path] for level in roles], table.arrays.uses[path] > 1
    candidates: list[Array] = []
    for level in levels:
        found, firsts, counts = np.unique(level, return_index=True, return_counts=True)
        often = [found[k] for k in np.lexsort((firsts, counts)) if counts[k] >= FEWEST_STEPS]
        for role in often[:6] + often[6:][-6:]:
            each = np.flatnonzero(level == role)
            # A finer role often differs from a coarser one only in missing the first few steps.
            if not any(known[-len(each) :].tobytes() == each.tobytes() for known in candidates):
                candidates.append(each)
    # The ops from place a to place b have the hash (sums[b] - sums[a]) / _MIXER**a.
    powers, inverses = (np.full(len(path), x).cumprod() for x in (_MIXER, _MIXER_INVERSE))
    terms = (levels[0] + np.uint64(1)) * powers
    sums = terms.cumsum() - terms

    def cost(places: Array) -> tuple[float, int]:
        hashes = (sums[places[1:]] - sums[places[:-1]]) * inverses[places[:-1]]
        _, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
        lengths, counts = np.diff(places)[firsts[counts > 1]], counts[counts > 1]
        code, alone = lengths.sum(), len(path) - lengths @ counts
        # Where the steps' results are what the rest of the model reads, nothing is computed twice.
        carried, read = carries[places].mean(), is_read[places].mean()
        work = code * (len(places) + _COMPILING_IN_STEPS) * max(1.0, carried) * (1.2 - 0.2 * read)
        work *= table.nodes[path[places[-1]]].size ** 0.1  # Of like cuts, the narrowest.
        return work + alone * _COMPILING_IN_STEPS / 8, places[0]

    return path[min(candidates, key=cost)] if candidates else path[:0]
