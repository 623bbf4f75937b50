"""Finds a forward algorithm written by hand, and gives it to the routine for Markov chains.

That is a scan whose step is linear in the exponentials of its carries, as is what reads its end.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial, reduce

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.batching import Batcher
from logjoint.graph.node import Node, topological
from logjoint.graph.ops.markov import sum_over_paths
from logjoint.graph.ops.scan_body import Body
from logjoint.graph.passes.vectorise.scalars import elements, spell_out
from logjoint.graph.passes.vectorise.table import all_equal

# log(sum(exp(state + terms))): for each state's number, the terms of its log weight.
Weights = dict[int, tuple[Node, ...]]

MOST_SERIES = 64  # Each has code of its own. More run side by side, as scans.
_MOST_STATES = 16
_MOST_NODES_AFTER = 2000
LOG_SUMS = ("logsumexp", "logaddexp")
_log_add = partial(reduce, partial(g.apply, "logaddexp"))


def as_markov_chains(order: list[Node]) -> dict[Node, Node]:
    """Replacements for the results of such scans, among nodes in topological order."""
    moves = {x: found for x in order if x.op == "scan" and (found := _moves(x.attr))}
    replacements = {}
    for scan, (end, after) in _ends(order, moves).items() if moves else ():
        if last := _last(scan, end, after):
            replacements[end] = g.reshape(_total(scan, moves[scan], last), end.shape)
    return replacements


def _ends(order: list[Node], scans: Collection[Node]) -> dict[Node, tuple[Node, set[Node]]]:
    """For each scan that is read only through one log-sum: that, and the nodes between them."""
    owners = {scan: scan for scan in scans}  # the scan on which alone a node depends
    readers: dict[Node, list[Node]] = defaultdict(list)
    ends = {}
    for node in order:
        if owners.keys().isdisjoint(node.args):
            continue
        owned = [arg for arg in node.args if arg in owners]
        for arg in owned:
            readers[arg].append(node)
        if node not in scans and len({owners[arg] for arg in owned}) == 1:
            owners[node] = owners[owned[0]]
            if node.op in LOG_SUMS and node.size == 1:
                ends[owners[node]] = node
    found = {}
    for scan, end in ends.items():
        between = topological([end], lambda x: x in scans or x not in owners)
        after = {x for x in between if owners.get(x) is scan}
        is_sole = all(after.issuperset(readers[x]) for x in after - {end})
        if is_sole and len(after) <= _MOST_NODES_AFTER:
            found[scan] = end, after
    return found


def _moves(body: Body) -> list[Weights] | None:
    """For each state, the weights of the moves to it."""
    order = topological(body.results)
    if (
        body.course.backwards
        or not 1 < sum(x.size for x in body.carries) <= _MOST_STATES
        or not any(x.op in LOG_SUMS for x in order)
    ):
        return None
    carries = {x: [g.placeholder(()) for _ in range(x.size)] for x in body.carries}
    results = spell_out(body.results, carries, _MOST_STATES**2, _log_add)
    states = [each for own in carries.values() for each in own]
    return _weights(results, states) if results else None


def _last(scan: Node, end: Node, after: set[Node]) -> Weights | None:
    """The weights of the final states in a node that reads nothing else of the scan."""
    body: Body = scan.attr
    flat, states = [g.placeholder(())] * scan.size, list[Node]()
    stop = 0
    for carry in body.carries:
        stop += carry.size * (body.course.length + 1)
        flat[stop - carry.size : stop] = own = [g.placeholder(()) for _ in range(carry.size)]
        states += own
    order = topological([end], lambda x: x is scan or x not in after)
    given = {x: elements(x) for x in order if x not in after and x.size <= _MOST_STATES**2}
    result = spell_out([end], given | {scan: flat}, max(scan.size, _MOST_STATES**2), _log_add)
    free = [x for own in given.values() for x in own]
    weights = _weights(result, [*states, flat[0]], free) if result else None
    return weights[0] if weights and len(states) not in weights[0] else None


def _weights(
    roots: list[Node], states: list[Node], given: Sequence[Node] = ()
) -> list[Weights] | None:
    known: dict[Node, Weights] = {x: {k: ()} for k, x in enumerate(states)}
    for node in topological(roots, set(given).__contains__):
        parts = [known.get(arg) for arg in node.args]
        if not any(parts):
            continue
        first, second = parts[0], parts[-1]
        if node.op == "logaddexp" and first and second:
            both = {k: (_log_add([_sum(first[k]), _sum(second[k])]),) for k in first if k in second}
            known[node] = first | second | both
        elif node.op in ("add", "sub") and first and not second:
            term = node.args[1] if node.op == "add" else -node.args[1]
            known[node] = {k: (*terms, term) for k, terms in first.items()}
        elif node.op == "add" and second and not first:
            known[node] = {k: (*terms, node.args[0]) for k, terms in second.items()}
        else:
            return None
    return [known[root] for root in roots] if all(root in known for root in roots) else None


def _sum(terms: Sequence[Node]) -> Node:
    return sum(terms[1:], terms[0]) if terms else g.constant(0.0)


def _total(scan: Node, moves: list[Weights], last: Weights) -> Node:
    body: Body = scan.attr
    inits, steps, shared = body.split(scan.args)
    count, length, never = len(moves), body.course.length, (g.constant(-np.inf),)
    batcher = Batcher(length)
    for x, every in zip(body.steps, steps, strict=True):
        batcher.bind(x, every)
    table = {(j, k): terms for k, weights in enumerate(moves) for j, terms in weights.items()}
    arriving, leaving = (_take_shared(table, side, count, batcher) for side in (1, 0))
    entries = [_sum(table.get((j, k), never)) for j in range(count) for k in range(count)]
    entries = batcher.stacked(entries) if any(map(batcher.varies, entries)) else entries
    rows = [
        g.concatenate([g.zeros((1,)), arriving[k]])
        + g.concatenate([leaving[k], g.reshape(_sum(last.get(k, never)), (1,))])
        for k in range(count)
    ]
    total = sum_over_paths(
        g.concatenate([g.reshape(x, (x.size, 1)) for x in inits]),
        g.reshape(g.stack(entries), (count, count, -1, 1)),
        g.reshape(g.stack(rows), (count, length + 1, 1)),
    )
    return g.substitute([total], dict(zip(body.shared, shared, strict=True)))[0]


def _take_shared(
    table: dict[tuple[int, int], tuple[Node, ...]], side: int, count: int, batcher: Batcher
) -> list[Node]:
    """For each state, removes what varies by step if all the moves from it, or to it, share that.

    It is the state's emission, and without it the moves may be the same at every step.
    """
    emissions = []
    for state in range(count):
        own = [move for move in table if move[side] == state]
        varying = batcher.stacked([_sum([x for x in table[k] if batcher.varies(x)]) for k in own])
        is_shared = bool(own) and all_equal(varying)
        emissions.append(varying[0] if is_shared else g.zeros((batcher.length,)))
        for move in own if is_shared else ():
            table[move] = tuple(x for x in table[move] if not batcher.varies(x))
    return emissions
