"""Some of the cells of a site, and their share of its density.

Cells are flagged by an array of the site's shape, or all alike by one NumPy bool.
"""

from collections.abc import Iterable
from math import inf
from typing import Any

import numpy as np

from logjoint.modeling.site import Site
from logjoint.traces.selection import is_under
from logjoint.values import ValueTree, VarName, indices

ALL: Any = np.True_
NONE: Any = np.False_


def has_any(cells: Any) -> bool:
    """Whether a cell is flagged."""
    return bool(cells.any() if type(cells) is np.ndarray else cells)


def has_all(cells: Any) -> bool:
    """Whether every cell is."""
    return bool(cells.all() if type(cells) is np.ndarray else cells)


def selected_cells(site: Site, selection: Iterable[VarName]) -> Any:
    """The cells at or under any of these addresses."""
    cells, index = NONE, site.address.index
    for top in selection:
        if not is_under(site.address, top):
            continue
        head = index[: len(top.index)]
        if len(head) < len(top.index) or not indices.is_single(head + top.index):
            cells = cells | indices.cells_under(index, site.shape, top.index)
        elif head == top.index:
            return ALL
    return cells


def cells_in(tree: ValueTree, site: Site, is_flag: bool = False) -> Any:
    """The cells that a tree has a value for, or a true value if it holds flags."""
    spanned = site.address.with_index(indices.spanning(site.address.index, site.shape))
    found = tree.cover(spanned if site.shape else site.address, site.shape)
    if found is None or np.shape(found[0]) != site.shape:
        return NONE
    present = ALL if found[1] is None else found[1]
    return present & np.asarray(found[0], dtype=bool) if is_flag else present


def terms_where(site: Site, cells: Any) -> float:
    """The site's log density over the batch elements of which every cell is flagged."""
    if not has_any(cells):
        return 0.0
    if has_all(cells):
        return site.score
    terms = np.asarray(site.log_density)
    total = float(terms[cells.all(axis=tuple(range(terms.ndim, cells.ndim)))].sum())
    return total if total == total else -inf


def totals_where(site: Site, cells: Any) -> float:
    """How far the log density of those batch elements is above that of drawing them."""
    totals = site.distribution.log_total(site.shape)
    if not has_any(totals) or not has_any(cells):
        return 0.0
    events = tuple(range(-len(site.distribution.event_shape), 0))
    return float(np.where(np.broadcast_to(cells, site.shape).all(axis=events), totals, 0).sum())


def drawn_terms(site: Site, cells: Any) -> float:
    """The log density of drawing the flagged batch elements."""
    return terms_where(site, cells) - totals_where(site, cells)


def total_score(sites: Iterable[Site]) -> float:
    """The sum of the scored sites' log densities."""
    return sum([site.score for site in sites if site.is_scored], 0.0)
