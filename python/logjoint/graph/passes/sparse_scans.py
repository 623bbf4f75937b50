"""A scan whose steps each touch a few elements of a wide carry works on those alone.

Ratings that each game updates, and the values of the options that a learner picks, are such
carries.
"""

from typing import NamedTuple

import numpy as np

from logjoint.graph.node import (
    Array,
    Node,
    constant,
    remake,
    topological,
)
from logjoint.graph.ops.movement import pick
from logjoint.graph.ops.reduction import nan_unless_finite
from logjoint.graph.passes.delays import without_delays
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.slots import Slots
from logjoint.graph.passes.touched import Touched
from logjoint.graph.strides import positions

_FEWEST_STEPS, _MOST_SLOTS = 8, 8
# Without an index to look up at each step, narrower carries are as quick on lanes.
_NARROWEST_WITHOUT_INDEX = 12


class _Moved(NamedTuple):
    """Where the elements of a scan, or of a view of one, now lie."""

    cells: Node
    places: Array
    relies_on_zeros: bool

    def picked(self) -> Node:
        cells = self.cells + nan_unless_finite(self.cells) if self.relies_on_zeros else self.cells
        return pick(cells, self.places)


def with_sparse_scans(root: Node, ranges: Ranges) -> Node:
    order = topological([root])
    new: dict[Node, Node] = {}
    moved: dict[Node, _Moved] = {}
    for node in order if any(x.op == "scan" for x in order) else ():
        is_changed = not new.keys().isdisjoint(node.args)
        if node.op == "view" and node.args[0] in moved:
            whole = moved[node.args[0]]
            places = whole.places.ravel()[positions(node.attr, node.shape)]
            moved[node] = whole._replace(places=places)
        elif picked := _weighted_sums(node, moved):
            new[node] = picked
        elif is_changed:
            new[node] = remake(node, map(new.get, node.args, node.args))
        if node.op == "scan" and (scan := new.get(node, node)).op == "scan":
            slots = _slots_of(scan, ranges)
            if found := slots.cells_and_places() if slots else without_delays(scan):
                moved[node] = _Moved(*found, slots is not None and slots.touched.relies_on_zeros)
        if node in moved:
            new[node] = moved[node].picked()
    return new.get(root, root)


def _weighted_sums(node: Node, moved: dict[Node, _Moved]) -> Node | None:
    """Each step's sum of its states times data that are mostly 0."""
    if node.op != "sum" or node.ndim != 1 or (product := node.args[0]).op != "mul":
        return None
    states, data = product.args
    if states not in moved or not data.is_constant or data.shape != states.shape:
        return None
    cells, places, _ = moved[states]
    places, weights = (
        np.moveaxis(x, node.attr, range(1, x.ndim)).reshape(node.size, -1)
        for x in (places, data.attr)
    )
    count = int(np.count_nonzero(weights, axis=1).max())
    if not 0 < count <= _MOST_SLOTS:
        return None
    columns = np.argsort(weights == 0, axis=1, kind="stable")[:, :count]
    chosen = (np.take_along_axis(x, columns, 1).T for x in (places, weights))
    terms = (pick(cells, at) * constant(w) for at, w in zip(*chosen, strict=True))
    return sum(terms, nan_unless_finite(cells))


def _slots_of(scan: Node, ranges: Ranges) -> Slots | None:
    length, backwards = scan.attr.course
    shapes = {x.shape for x in scan.attr.carries} - {()}
    if backwards or length < _FEWEST_STEPS or [len(shape) for shape in shapes] != [1]:
        return None
    ((width,),) = shapes
    touched = Touched(scan, width, ranges)
    has_index = any(x.op == "gather" for x in touched.order)
    if width < (2 if has_index else _NARROWEST_WITHOUT_INDEX) or not scan.attr.steps:
        return None
    if (every := touched.flags()) is None:
        return None
    # An element's slot follows what first touches it, so that most steps use theirs alike.
    ranks = np.full((length, width), len(every), np.int16)
    for rank, flags in reversed(list(enumerate(every))):
        if np.any(flags):
            np.copyto(ranks, rank, where=flags)
    count = int(np.count_nonzero(ranks < len(every), axis=1).max())
    if not 0 < count <= min(_MOST_SLOTS, width if has_index else width // 4):
        return None
    return Slots(scan, touched, np.argsort(ranks, axis=1, kind="stable")[:, :count])
