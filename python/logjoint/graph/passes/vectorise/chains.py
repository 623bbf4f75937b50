"""Finds the nodes that truly recur, and cuts each chain of them into steps.

A node's *role* is what it computes, a few levels down. Roles that lead back to themselves belong to
a recurrence; those that only feed it or read it do not. Roles only guide the search: whatever is
found is rerolled exactly or left alone.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np

from logjoint.graph.node import Array
from logjoint.graph.passes.vectorise.table import Table, can_pack
from logjoint.graph.plain import unique

FEWEST_STEPS = 12
_ROLE_LEVELS = 3
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_COMPILING_IN_STEPS = 200  # A node in a step's code costs as much as running it this many times.


class Chain(NamedTuple):
    nodes: set[int]
    ends: list[int]  # The last node of each step, which depends on the step before.


def find_chains(table: Table) -> list[Chain]:
    if max(table.depth) < 2 * FEWEST_STEPS:
        return []
    roles, edges = _roles(table)
    cycles = _cycles(edges)
    # By node, the cycle that its role is on, until a chain claims the node.
    free = {x: cycles[role] for x, role in enumerate(roles[-1].tolist()) if role in cycles}
    free = {x: cycle for x, cycle in free.items() if can_pack(table.nodes[x])}
    chains = []
    for last in sorted(free, key=lambda x: (table.depth[x], x), reverse=True):
        if last not in free:
            continue
        path = _longest_path(table, last, free)
        births: dict[int, int] = {}
        if len(path) >= FEWEST_STEPS and not _is_total(table, path):
            path, births, live = _steady_part(table, path, free)
            if ends := _step_ends(table, path, live, roles):
                chains.append(Chain(set(births), ends))
        for number in (*path, *births):
            free.pop(number, None)
    return chains


def _roles(table: Table) -> tuple[list[Array], list[tuple[int, int]]]:
    """Each node's role at each level of detail, and which of the finest roles use which."""
    labels: dict[Hashable, int] = {}
    own = [
        labels.setdefault((x.op, x.shape, x.attr if x.op == "formula" else None), len(labels))
        for x in table.nodes
    ]
    count = len(own)
    arity = np.fromiter(map(len, table.args), np.intp, count)
    args = np.fromiter(chain.from_iterable(table.args), np.intp)
    users = np.repeat(np.arange(count), arity)
    position = np.arange(len(args)) - (np.cumsum(arity) - arity)[users]
    weights = (2 * position + 3).astype(np.uint64) * _MIXER
    levels: list[Array] = [np.array(own, dtype=np.uint64)]
    for _ in range(_ROLE_LEVELS):
        mixed = levels[0] + np.uint64(1)
        np.add.at(mixed, users, (levels[-1][args] + np.uint64(1)) * weights)
        mixed *= _MIXER
        levels.append(mixed ^ (mixed >> np.uint64(29)))
    finest = np.unique(levels[-1], return_inverse=True)[1]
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


def _longest_path(table: Table, last: int, free: dict[int, int]) -> list[int]:
    path, cycle, depth = [last], free[last], table.depth
    while True:
        best = -1
        for arg in table.args[path[-1]]:
            if free.get(arg) == cycle and (best < 0 or depth[arg] > depth[best]):
                best = arg
        if best < 0:
            return path[::-1]
        path.append(best)


def _is_total(table: Table, path: list[int]) -> bool:
    """Whether the path only adds up terms, which a sum does better than a recurrence."""
    nodes = table.nodes
    if sum(nodes[x].op not in ("add", "sub") or table.uses[x] > 1 for x in path) >= FEWEST_STEPS:
        return False
    return not nodes[path[-1]].shape or len(path) < 4 * nodes[path[-1]].size


def _steady_part(
    table: Table, path: list[int], free: dict[int, int]
) -> tuple[list[int], dict[int, int], list[int]]:
    """The path less any start that every step reads, the nodes between its ends with the place on
    the path that first needs each, and how many values are carried past each place."""
    births, deaths = _lifetimes(table, path, free)
    lasting = [born for x, born in births.items() if deaths[x] - born > len(path) // 2]
    if lasting and max(lasting) + 1 < len(path):
        path = path[max(lasting) + 1 :]
        births, deaths = _lifetimes(table, path, free)
    change = Counter(births.values())
    change.subtract(deaths.values())
    live = list(accumulate(change[place] for place in range(len(path))))
    if live.count(1) < FEWEST_STEPS:
        live = list(map(min, live, _live_by_depth(table, path, births)))
    return path, births, live


def _live_by_depth(table: Table, path: list[int], inside: dict[int, int]) -> list[int]:
    """How many values are carried past each place, if all that is no deeper is done by then."""
    depth = table.depth
    deepest_use = {x: depth[x] for x in inside}
    for user in inside:
        for arg in table.args[user]:
            if deepest_use.get(arg, depth[user]) < depth[user]:
                deepest_use[arg] = depth[user]
    places = [depth[x] for x in path]
    born, dead = np.sort([depth[x] for x in inside]), np.sort(list(deepest_use.values()))
    return (born.searchsorted(places, "right") - dead.searchsorted(places, "right")).tolist()


def _lifetimes(
    table: Table, path: list[int], free: dict[int, int]
) -> tuple[dict[int, int], dict[int, int]]:
    args, cycle, start = table.args, free[path[0]], path[0]
    births, deaths, seen = {start: 0}, {start: 0}, {start}
    for place, top in enumerate(path[1:], 1):
        found = [top]
        seen.add(top)
        for number in found:
            for arg in args[number]:
                if arg > start and arg not in seen and free.get(arg) == cycle:
                    seen.add(arg)
                    found.append(arg)
        for number in sorted(found):
            for arg in args[number]:
                if arg in births:
                    births[number] = deaths[number] = deaths[arg] = place
    return births, deaths


def _step_ends(table: Table, path: list[int], live: list[int], roles: list[Array]) -> list[int]:
    """The nodes of one role on the path, chosen for short steps that are alike and carry little."""
    levels = [np.take(level, path) for level in roles]
    ops, width = levels[0].tobytes(), levels[0].itemsize
    carries, is_read = np.array(live), np.array([table.uses[x] > 1 for x in path])
    candidates: list[list[int]] = []
    for level in levels:
        found, firsts, counts = np.unique(level, return_index=True, return_counts=True)
        often = [found[k] for k in np.lexsort((firsts, counts)) if counts[k] >= FEWEST_STEPS]
        for role in often[:6] + often[6:][-6:]:
            each = np.flatnonzero(level == role).tolist()
            # A finer role often differs from a coarser one only in missing the first few steps.
            if not any(known[-len(each) :] == each for known in candidates):
                candidates.append(each)

    def cost(places: list[int]) -> tuple[float, int]:
        kinds = Counter([ops[a * width : b * width] for a, b in pairwise(places)])
        repeated = [(len(kind) // width, count) for kind, count in kinds.items() if count > 1]
        code = sum(length for length, _ in repeated)
        alone = len(path) - sum(length * count for length, count in repeated)
        # Where the steps' results are what the rest of the model reads, nothing is computed twice.
        carried, read = carries[places].mean(), is_read[places].mean()
        work = code * (len(places) + _COMPILING_IN_STEPS) * max(1.0, carried) * (1.2 - 0.2 * read)
        work *= table.nodes[path[places[-1]]].size ** 0.1  # Of like cuts, the narrowest.
        return work + alone * _COMPILING_IN_STEPS / 8, places[0]

    return [path[place] for place in min(candidates, key=cost, default=[])]
