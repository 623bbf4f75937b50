"""Rearranges the rows of terms: equal ones are merged, and grouped ones are laid out by group."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from logjoint.graph.node import Array, Node
from logjoint.graph.ops.indexing import flat_positions, is_fixed_gather
from logjoint.graph.ops.movement import broadcast_to
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.row_terms import (
    LOGARITHMS,
    SIMPLE_OPS,
    Atom,
    Rows,
    Term,
    is_guard,
    partition,
)
from logjoint.graph.passes.terms.row_layouts import (
    Layout,
    are_best_as_designs,
    as_they_come,
    best_layout,
    natural_shape,
    table_shape,
)
from logjoint.graph.passes.terms.summands import with_effects_by_cell
from logjoint.graph.passes.terms.table_order import bands_among

_FEWEST_ROWS = 32
_STREAMS = 16
_SHORTEST_TABLE_ROW, _SHORTEST_AXIS_FOR_LANES = 3, 8
_MOST_LIVE, _MOST_LIVE_IN_TABLE, _MOST_LIVE_IF_CHEAP = 0.75, 0.6, 0.05
_SIMPLE_OP, _FUNCTION = 0.25, 2.5  # cycles for a row
_SAVED_BY_PRODUCT = {"exp": _FUNCTION - _SIMPLE_OP, "softplus": _FUNCTION / 2}


class _Cluster(NamedTuple):
    """Terms that are worked out together, for the same rows."""

    terms: list[Term]
    rows: Rows

    @staticmethod
    def of(terms: list[Term]) -> "_Cluster":
        return _Cluster(terms, Rows([term.node for term in terms], terms[0].node.shape))

    @property
    def size(self) -> int:
        return self.terms[0].node.size

    @property
    def has_broadcast(self) -> bool:
        return any(x.size < self.size and not x.is_constant for x in self.rows.border)

    @property
    def indices(self) -> list[Array]:
        """What the rows pick from tables, if they could be put in another order."""
        rows = self.rows
        if not rows.inside or self.has_broadcast or self.size < _FEWEST_ROWS or not rows.atoms:
            return []
        return [atom.column for atom in rows.atoms.values() if atom.kind == "index"]

    @property
    def work(self) -> float:
        """A row's cycles besides gathers."""
        ops = sum(_SIMPLE_OP if node.op in SIMPLE_OPS else _FUNCTION for node in self.rows.inside)
        read = sum(atom.column.size for atom in (self.rows.atoms or {}).values())
        return ops + _SIMPLE_OP * read / self.size

    @property
    def saved_in_grid(self) -> float:
        """There the exponential of a sum of effects is a product."""
        effects, saved = {x for x in self.rows.border if x.op != "design"}, 0.0
        for node in self.rows.inside:
            if all(x in effects or x.size == 1 for x in node.args):
                effects.update([node] if node.op in ("add", "sub", "neg") else ())
                saved += _SAVED_BY_PRODUCT.get(node.op, 0.0)
        return saved

    def remade(
        self, new_atom: Callable[[Atom], Node], rows: Array, is_real: Array | bool = True
    ) -> list[Term]:
        """The terms for these rows, where those that are not real have no weight."""
        nodes = self.rows.remade([term.node for term in self.terms], new_atom)
        return _with_rows(self.terms, nodes, [x.flat_weights()[rows] * is_real for x in self.terms])

    def at(self, rows: Array) -> list[Term]:
        return self.remade(lambda atom: atom.at(rows), rows)

    def laid_out(self, layout: Layout) -> list[Term]:
        """What is steady along an axis, such as a subject's traits, is then worked on once."""
        rows, is_real, _ = layout
        return self.remade(lambda atom: atom.at(layout.rows_for(atom.column)), rows, is_real)


def rearrange_rows(terms: list[Term], ranges: Ranges) -> list[Term]:
    is_large = [term.node.size >= _FEWEST_ROWS and not term.node.is_constant for term in terms]
    result = [term for term, large in zip(terms, is_large, strict=True) if not large]
    for cluster in _clusters(term for term, large in zip(terms, is_large, strict=True) if large):
        for part in _without_idle_rows(cluster, ranges):
            ordered, rest = _in_table_order(_by_cell(_merged(part)), ranges)
            result += ordered + (_by_group(rest, ranges) if rest else [])
    return result


def _clusters(terms: Iterable[Term]) -> list[_Cluster]:
    """A term joins one whose rows depend on all that its own do, unless it is on data alone."""
    singles = sorted((_Cluster.of([term]) for term in terms), key=lambda x: -len(x.rows.border))
    joined: list[tuple[set[Node], list[Term]]] = []
    for single in singles:
        (term,), border = single.terms, set(single.rows.border)
        shared = {node for node in border if not node.is_constant}
        for others, members in joined:
            is_related = not shared.isdisjoint(others) and len(border & others) * 2 > len(border)
            if members[0].node.shape == term.node.shape and (is_related or border == others):
                others |= border
                members.append(term)
                break
        else:
            joined.append((border, [term]))
    return [_Cluster.of(members) for _, members in joined]


def _without_idle_rows(cluster: _Cluster, ranges: Ranges) -> list[_Cluster]:
    """Leaves out the rows that a mask of zeros switches off, if that pays. Guards keep theirs."""
    terms = [term for term in cluster.terms if not is_guard(term.node)]
    if not terms or not all(term.weights.ndim and ranges[term.node].is_regular for term in terms):
        return [cluster]
    live = np.flatnonzero(np.any([term.flat_weights() != 0 for term in terms], axis=0))
    rows = (costly := _Cluster.of(terms)).rows
    if not 0 < live.size <= _MOST_LIVE * cluster.size or rows.atoms is None:
        return [cluster]
    gains_little = costly.has_broadcast and live.size > _MOST_LIVE_IN_TABLE * cluster.size
    is_cheap = all(node.op in SIMPLE_OPS for node in rows.inside)
    if gains_little or (is_cheap and live.size > _MOST_LIVE_IF_CHEAP * cluster.size):
        return [cluster]
    guards = [term for term in cluster.terms if is_guard(term.node)]
    return [_Cluster.of(each) for each in (costly.at(live), guards) if each]


def _merged(cluster: _Cluster) -> _Cluster:
    terms, rows = cluster
    if rows.atoms is None or not (rows.inside or terms[0].node.op == "gather"):
        return cluster
    # Weights rule out logarithms of products, and merging turns broadcasts into gathers.
    has_product = any(term.node.op in LOGARITHMS and not term.weights.ndim for term in terms)
    gain = 3 if cluster.has_broadcast else 1.8 if has_product and not _fills_grid(cluster) else 1.2
    equal = partition(
        [atom.column for atom in rows.atoms.values()], cluster.size, cluster.size / gain
    )
    if equal is None:
        return cluster
    nodes = rows.remade([term.node for term in terms], lambda atom: atom.at(equal.first))
    totals = [np.bincount(equal.group, term.flat_weights()) for term in terms]
    return _Cluster.of(_with_rows(terms, nodes, totals))


def _by_cell(cluster: _Cluster) -> _Cluster:
    indices = cluster.indices
    if len(indices) < 2 or are_best_as_designs(indices):
        return cluster
    if (shape := table_shape(indices)) and min(shape) >= _SHORTEST_TABLE_ROW:
        return cluster
    return _Cluster.of(with_effects_by_cell(cluster.terms))


def _fills_grid(cluster: _Cluster) -> bool:
    """Whether rows differ only by a pair of groups, of which there are no more than rows."""
    atoms = list((cluster.rows.atoms or {}).values())
    sizes = [atom.source.size for atom in atoms if atom.source and atom.kind == "index"]
    return len(sizes) == len(atoms) == 2 and sizes[0] * sizes[1] <= cluster.size


def _with_rows(terms: list[Term], nodes: list[Node], weights: list[Array]) -> list[Term]:
    return [
        Term(
            term.coefficient,
            np.ones(()) if is_guard(node) else each,
            broadcast_to(node, each.shape),
        )
        for term, node, each in zip(terms, nodes, weights, strict=True)
    ]


def _in_table_order(cluster: _Cluster, ranges: Ranges) -> tuple[list[Term], _Cluster | None]:
    """The terms for the rows that gain by it, and the other rows."""
    if not (indices := cluster.indices) or not (bands := bands_among(indices, cluster.work)):
        return [], cluster
    ordered, is_left = [], np.ones(cluster.size, bool)
    for band in bands:
        terms = cluster.remade(partial(band.of, has_safe_gaps=True), *band)
        if not all(ranges[term.node].is_regular for term in terms):
            terms = cluster.remade(partial(band.of, has_safe_gaps=False), *band)
        ordered += terms
        is_left[band.rows] = False
    return ordered, _Cluster.of(cluster.at(np.flatnonzero(is_left))) if is_left.any() else None


def _by_group(cluster: _Cluster, ranges: Ranges) -> list[Term]:
    if not (indices := cluster.indices):
        return cluster.terms if cluster.rows.atoms else _as_table(cluster)
    shape = natural_shape(indices) if len(indices) > 1 else None
    # Two groupings along two axes are a grid in any order of the rows, which the layouts find.
    are_two_groupings = len(indices) == 2 and all(x.max() < cluster.size // 2 for x in indices)
    fewest_axes = 3 if are_two_groupings else 2
    if shape and len(shape) >= fewest_axes and max(shape) >= _SHORTEST_AXIS_FOR_LANES:
        return cluster.laid_out(as_they_come(shape))
    is_regular = all(ranges[term.node].is_regular for term in cluster.terms)
    layout = best_layout(indices, cluster.work, cluster.saved_in_grid, may_invent_rows=is_regular)
    if layout is None:
        return _interleaved(cluster) if any(map(_repeats_closely, indices)) else cluster.terms
    return cluster.laid_out(layout)


def _as_table(cluster: _Cluster) -> list[Term]:
    """Rows that must keep their order become a table, if groups of one size follow each other."""
    terms, rows = cluster
    if len(rows.shape) != 1 or cluster.size < _FEWEST_ROWS:
        return terms
    for index in (flat_positions(x) for x in rows.border if is_fixed_gather(x)):
        if (shape := table_shape([index])) and shape[1] >= _SHORTEST_TABLE_ROW:
            every = Rows([term.node for term in terms], rows.shape, takes_any=True)
            return _Cluster(terms, every).laid_out(as_they_come(shape))
    return terms


def _repeats_closely(index: Array) -> bool:
    return len(index) > _STREAMS**2 and bool(np.mean(index[1:] == index[:-1]) > 0.25)


def _interleaved(cluster: _Cluster) -> list[Term]:
    """Takes rows from far apart in turn, so that no addition to an adjoint waits for the last."""
    turn = np.arange(cluster.size) % -(-cluster.size // _STREAMS)
    return cluster.at(np.argsort(turn, kind="stable"))
