"""Puts a term's rows in the order of the tables that they pick from, and so needs no gathers.

That suits rows that pick most cells of a table once, or pairs of cells a fixed distance apart: a
padded panel, each value with the one before it, and the neighbours in a regular grid.
"""

from typing import NamedTuple

import numpy as np

from logjoint.graph.node import Array, Node, apply, constant
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.movement import rows
from logjoint.graph.passes.row_terms import Atom, partition
from logjoint.graph.passes.terms.row_layouts import GATHER

_MOST_BANDS, _FEWEST_ROWS = 8, 32
_FOR_GAPS = 0.5  # cycles for a place


class Band(NamedTuple):
    """Rows whose cells lie equally far apart, with a place for each from the first to the last."""

    rows: Array  # the row at each place
    is_real: Array  # or it only fills a gap

    def of(self, atom: Atom, has_safe_gaps: bool) -> Node:
        """Unless the cells of its gaps are safe to work on, they repeat the first row's."""
        if atom.source is None or atom.kind != "index":
            return atom.at(self.rows)
        first = int(atom.column[self.rows[0]])
        cells = rows(atom.source, first, first + len(self.rows))
        if has_safe_gaps or self.is_real.all():
            return cells
        return where(constant(self.is_real), cells, apply("stop_gradient", rows(cells, 0, 1)))


def bands_among(indices: list[Array], work: float) -> list[Band]:
    """`work` is a row's cycles besides gathers. Rows that no band has are better as they are."""
    first, count = indices[0], len(indices[0])
    distances = [x - first for x in indices[1:]]
    if not all(map(_are_mostly_alike, distances)):
        return []
    if (alike := partition(distances, count, count / 4)) is None:
        return []
    sizes = np.bincount(alike.group)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_BANDS]
    most_places = 0.9 * (work + GATHER * len(indices)) / (work + _FOR_GAPS * len(indices))
    members = (np.flatnonzero(alike.group == x) for x in largest if sizes[x] >= _FEWEST_ROWS)
    bands = [band for own in members if (band := _band(own, first[own], most_places))]
    return bands if 2 * sum(x.is_real.sum() for x in bands) > count else []


def _are_mostly_alike(distances: Array) -> bool:
    counts = np.sort(np.bincount(distances - distances.min()))
    return bool(2 * counts[-_MOST_BANDS:].sum() > len(distances))


def _band(own: Array, cells: Array, most_places: float) -> Band | None:
    places = cells - cells.min()
    if not len(own) <= (length := int(places.max()) + 1) <= most_places * len(own):
        return None
    found = np.full(length, -1)
    found[places] = own
    is_real = found >= 0
    has_repeats = np.count_nonzero(is_real) < len(own)
    return None if has_repeats else Band(np.where(is_real, found, found[0]), is_real)
