"""Gives scans the form that suits their width: lanes across like ones, registers for tiny ones."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.batching import batch
from logjoint.graph.linearity import affine_parts
from logjoint.graph.node import Array, Node, resolved, topological
from logjoint.graph.ops.recurrence import Course
from logjoint.graph.ops.scan import rebuild, scan_states
from logjoint.graph.ops.scan_body import Body
from logjoint.graph.passes.vectorise.forward import MOST_SERIES, as_markov_chains
from logjoint.graph.passes.vectorise.probabilities import scan_on_logarithms
from logjoint.graph.passes.vectorise.scalars import elements, gains_from_scalars, spell_out
from logjoint.graph.passes.vectorise.table import all_equal, has_repeats
from logjoint.graph.strides import positions

FEWEST_SIDE_BY_SIDE = 4
_MOST_PADDING = 4

Vectorise = Callable[[Sequence[Node]], list[Node]]
_Item = TypeVar("_Item")


class _Moved(NamedTuple):
    """Where the elements of a scan's value now are."""

    array: Node
    places: Array


def with_steps_packed(roots: Sequence[Node], vectorise: Vectorise) -> list[Node]:
    """Vectorises the Python loops inside each step."""
    new = {}
    for node in topological(roots):
        if node.op == "scan" and has_repeats(topological(node.attr.results)):
            results = tuple(vectorise(node.attr.results))
            if results != node.attr.results:
                packed = Node("scan", node.args, node.shape, replace(node.attr, results=results))
                new[node] = rebuild(packed, node.args, list)
    return resolved(roots, new)


def side_by_side(roots: Sequence[Node]) -> list[Node]:
    """Joins the scans that a Python loop made, one a turn, whatever their lengths."""
    order = topological(roots)
    count = sum(node.op == "scan" for node in order)
    if count < FEWEST_SIDE_BY_SIDE:
        return list(roots)
    if count <= MOST_SERIES and (summed := as_markov_chains(order)):
        roots = resolved(roots, summed)
        order = topological(roots)
    alike, depths = defaultdict(list), dict[Node, int]()
    for node in order:
        depths[node] = max([depths[arg] for arg in node.args], default=0) + (node.op == "scan")
        if node.op == "scan" and not node.attr.course.backwards:
            alike[depths[node], _form(node.attr)].append(node)
    moved: dict[Node, _Moved] = {}
    for scans in alike.values():
        fewest = max(FEWEST_SIDE_BY_SIDE, *(x.size for x in scans[0].attr.carries))
        for part in of_like_length(scans, lambda x: x.attr.course.length):
            if len(part) >= fewest:
                moved |= _joined(part)
    return _redirected(roots, order, moved)


def of_like_length(items: list[_Item], length: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    """Parts in which the shortest is worth padding to the longest."""
    while items:
        shortest = max(map(length, items)) / _MOST_PADDING
        yield [x for x in items if length(x) >= shortest]
        items = [x for x in items if length(x) < shortest]


def must_stop(results: Sequence[Node], carries: Iterable[Node]) -> bool:
    """Whether a series that has ended must keep its carries. Affine steps cannot make them NaN."""
    states = list(carries)
    return any(affine_parts(y, states) is None for y in results)


def with_tiny_steps_recast(roots: Sequence[Node]) -> list[Node]:
    """Steps that mix the elements of tiny arrays become Markov chains, or else scalar code."""
    order = topological(roots)
    scans = [node for node in order if node.op == "scan"]
    if not scans:
        return list(roots)
    roots = resolved(roots, as_markov_chains(order))
    for scan in scans if len(roots) == 1 else ():
        if restated := scan_on_logarithms(roots[0], scan):
            summed = resolved([restated], as_markov_chains(topological([restated])))
            roots = summed if _count_scans(summed) < _count_scans(roots) else roots
    order = topological(roots)
    moved = {x: found for x in order if x.op == "scan" and (found := _on_scalars(x))}
    return _redirected(roots, order, moved)


def _count_scans(roots: Sequence[Node]) -> int:
    return sum(node.op == "scan" for node in topological(roots))


def _form(body: Body) -> Hashable:
    """What bodies share that differ only in their inputs and constants."""
    inputs = (*body.carries, *body.steps, *body.shared)
    numbers = {x: k for k, x in enumerate(topological([*inputs, *body.results]))}
    lines = [
        (x.op, x.shape, x.attr if x.args else None, *[numbers[arg] for arg in x.args])
        for x in numbers
    ]
    return len(body.carries), len(body.steps), *lines, *[numbers[y] for y in body.results]


def _joined(scans: list[Node]) -> dict[Node, _Moved]:
    body: Body = scans[0].attr
    lengths = np.array([scan.attr.course.length for scan in scans])
    count, longest = len(scans), int(lengths.max())
    inits, steps, shared = (
        list(zip(*role, strict=True))
        for role in zip(*(body.split(scan.args) for scan in scans), strict=True)
    )
    literals = zip(
        *([x for x in topological(scan.attr.results) if x.is_constant] for scan in scans),
        strict=True,
    )
    wide = {x: g.placeholder((count, *x.shape)) for x in (*body.carries, *body.steps)}
    same = {}
    for x, each in (*zip(body.shared, shared, strict=True), *((own[0], own) for own in literals)):
        if all_equal(each):
            same[x] = each[0]
        else:
            wide[x] = g.stack(each)
    # A scan that has ended sees its last row again, and may keep its carries.
    times = np.arange(longest)[:, None]
    rows = np.cumsum(lengths) - lengths + np.minimum(times, lengths - 1)
    xs = {
        wide[x]: g.gather(g.concatenate(each), rows)
        for x, each in zip(body.steps, steps, strict=True)
    }
    results = list(body.results)
    if lengths.min() < longest and must_stop(results, body.carries):
        is_running = g.placeholder(())
        wide[is_running] = g.placeholder((count,))
        xs[wide[is_running]] = g.constant(times < lengths)
        results = [g.where(is_running, *pair) for pair in zip(results, body.carries, strict=True)]
    results = g.substitute(batch(results, wide), same)
    carries, firsts = [wide[x] for x in body.carries], [g.stack(each) for each in inits]
    states = scan_states(carries, results, firsts, xs, Course(longest))
    flat = g.concatenate([g.reshape(x, (x.size,)) for x in states])
    cells = _numbered(states)
    return {
        scan: _Moved(flat, np.concatenate([x[: length + 1, k].ravel() for x in cells]))
        for k, (scan, length) in enumerate(zip(scans, lengths.tolist(), strict=True))
    }


def _numbered(arrays: Sequence[Node]) -> list[Array]:
    """The position of each element once the arrays are flat and end to end."""
    starts = np.cumsum([0, *(x.size for x in arrays)])
    return [
        start + np.arange(x.size).reshape(x.shape)
        for x, start in zip(arrays, starts[:-1], strict=True)
    ]


def _on_scalars(scan: Node) -> _Moved | None:
    body: Body = scan.attr
    if not gains_from_scalars(body.results):
        return None
    inits, steps, shared = body.split(scan.args)
    carries = {x: [g.placeholder(()) for _ in range(x.size)] for x in body.carries}
    results = spell_out(body.results, carries)
    if results is None:
        return None
    states = scan_states(
        [each for own in carries.values() for each in own],
        g.substitute(results, dict(zip(body.shared, shared, strict=True))),
        [each for init in inits for each in elements(init)],
        dict(zip(body.steps, steps, strict=True)),
        body.course,
    )
    cells = np.arange(scan.size).reshape(len(states), -1)
    by_carry = np.split(cells, np.cumsum([x.size for x in body.carries])[:-1])
    return _Moved(g.concatenate(states), np.concatenate([x.T.ravel() for x in by_carry]))


def _redirected(roots: Sequence[Node], order: list[Node], moved: dict[Node, _Moved]) -> list[Node]:
    """Views of a scan read its new array directly, so that they can stay views."""
    new = {scan: g.pick(*where) for scan, where in moved.items()}
    for node in order if moved else ():
        if node.op == "view" and (where := moved.get(node.args[0])):
            new[node] = g.pick(where.array, where.places[positions(node.attr, node.shape)])
    return resolved(roots, new)
