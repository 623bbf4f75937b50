"""A scan that mostly hands elements on, as a queue of seasons does, skips the copying.

Each element that a step reads gets a slot, linked to the step that worked it out.
"""

import numpy as np

from logjoint.graph.batching import Batcher
from logjoint.graph.node import Array, Node, constant, placeholder, substitute, topological
from logjoint.graph.ops.indexing import scatter
from logjoint.graph.ops.movement import concatenate, pick, reshape, stack
from logjoint.graph.ops.scan_body import Body
from logjoint.graph.ops.scan_links import linked_scan
from logjoint.graph.passes.vectorise.scalars import elements, gains_from_scalars, spell_out

_SHORTEST, _LONGEST = 18, 2000  # in elements of the carries
_ELEMENTS_FOR_A_SLOT = 3


def without_delays(scan: Node) -> tuple[Node, Array] | None:
    """Other cells, and where each element of the scan's value lies among them."""
    body: Body = scan.attr
    size = sum(x.size for x in body.carries)
    if body.course.backwards or not _SHORTEST <= size <= _LONGEST or not _only_moves_most(body):
        return None
    by_carry = {x: [placeholder(()) for _ in range(x.size)] for x in body.carries}
    if not (results := spell_out(body.results, by_carry, _LONGEST)):
        return None
    held = {x: k for k, x in enumerate(x for each in by_carry.values() for x in each)}
    sources = np.array([held.get(y, -1) for y in results])
    made = np.flatnonzero(sources < 0)
    read = [x for x in topological([results[k] for k in made]) if x in held]
    if not made.size or (len(read) + made.size) * _ELEMENTS_FOR_A_SLOT > 2 * size:
        return None

    makers, ages = _origins(sources, body.course.length)
    # Each slot writes what its reader will need. One that is never read serves the scan's value.
    written = [int(makers[held[x]]) for x in read]
    written += [k for k in made.tolist() if k not in written]
    count, times = len(written), np.arange(body.course.length + 1)[:, None]
    first_slots = np.zeros(size, np.intp)
    first_slots[made] = [written.index(k) for k in made.tolist()]
    places = _places_in_initial(sources, len(times))
    is_made = places < 0
    places = np.where(is_made, size + (times - ages) * count + first_slots[makers], places)

    columns = [held[x] for x in read]
    links = np.full((body.course.length, count), -1)
    own = (times - ages[columns]) * count + np.arange(len(read))
    links[:, : len(read)] = np.where(is_made[:, columns], own, -1)[:-1]
    inits, steps, shared = body.split(scan.args)
    initial = concatenate([reshape(x, (x.size,)) for x in inits])
    step, slot = np.nonzero(links[:, : len(read)] < 0)
    fresh = scatter(pick(initial, places[:, columns][step, slot]), step * count + slot, links.size)

    batcher, carry, start = Batcher(len(links)), placeholder((count,)), placeholder((count,))
    for x, every in (*zip(body.steps, steps, strict=True), (start, reshape(fresh, links.shape))):
        batcher.bind(x, every)
    given = {x: a + b for x, a, b in zip(read, elements(carry), elements(start), strict=False)}
    given |= zip(body.shared, shared, strict=True)
    result = stack(substitute([results[k] if k >= 0 else constant(0.0) for k in written], given))
    cells = concatenate([initial, linked_scan(carry, result, batcher, links)])
    ends = np.cumsum([x.size for x in body.carries])[:-1]
    return cells, np.concatenate([x.ravel() for x in np.split(places, ends, 1)])


def _only_moves_most(body: Body) -> bool:
    has_copies = not set(body.carries).isdisjoint(body.results)
    has_calls = any(x.op in ("callback", "random_draw") for x in topological(body.results))
    return not has_calls and (has_copies or gains_from_scalars(body.results))


def _origins(sources: Array, length: int) -> tuple[Array, Array]:
    """For each element: which result it comes from, or -1, and how often it was handed on since."""
    makers, ages = np.arange(len(sources)), np.zeros(len(sources), np.intp)
    for _ in range(min(len(sources), length)):
        is_copy = sources[makers] >= 0
        makers, ages = np.where(is_copy, sources[makers], makers), ages + is_copy
    return np.where(sources[makers] < 0, makers, -1), ages


def _places_in_initial(sources: Array, count: int) -> Array:
    """Which initial element each state still is, or -1."""
    places = np.full((count, len(sources)), -1)
    places[0] = np.arange(len(sources))
    for row in range(1, count):
        places[row] = np.where(sources < 0, -1, places[row - 1][sources])
        if places[row].max() < 0:
            break
    return places
