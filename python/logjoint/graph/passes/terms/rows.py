"""Rearranges the rows of terms: equal ones are merged, and grouped ones are laid out by group."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from logjoint.graph.node import Array, Node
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
from logjoint.graph.passes.terms.row_layouts import best_layout

_FEWEST_ROWS = 32
_STREAMS = 16
_MOST_LIVE = 0.75
_SIMPLE_OP, _FUNCTION = 0.25, 2.5  # cycles for a row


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


def rearrange_rows(terms: list[Term], ranges: Ranges) -> list[Term]:
    is_large = [term.node.size >= _FEWEST_ROWS and not term.node.is_constant for term in terms]
    result = [term for term, large in zip(terms, is_large, strict=True) if not large]
    for cluster in _clusters(term for term, large in zip(terms, is_large, strict=True) if large):
        for part in _without_idle_rows(cluster, ranges):
            result += _by_group(_merged(part), ranges)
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
    """Leaves out of costly terms the rows that a mask of zeros switches off. Guards keep theirs."""
    terms = [term for term in cluster.terms if not is_guard(term.node)]
    if not terms or not all(term.weights.ndim and ranges[term.node].is_regular for term in terms):
        return [cluster]
    live = np.flatnonzero(np.any([term.flat_weights() != 0 for term in terms], axis=0))
    rows = _Cluster.of(terms).rows
    if not 0 < live.size <= _MOST_LIVE * cluster.size or rows.atoms is None:
        return [cluster]
    has_broadcast = any(x.size < cluster.size and not x.is_constant for x in rows.atoms)
    if has_broadcast or all(node.op in SIMPLE_OPS for node in rows.inside):
        return [cluster]
    nodes = rows.remade([term.node for term in terms], lambda atom: atom.at(live))
    cut = _with_rows(terms, nodes, [term.flat_weights()[live] for term in terms])
    guards = [term for term in cluster.terms if is_guard(term.node)]
    return [_Cluster.of(each) for each in (cut, guards) if each]


def _merged(cluster: _Cluster) -> _Cluster:
    terms, rows = cluster
    if not rows.inside or rows.atoms is None:
        return cluster
    # Weights rule out logarithms of products, and merging turns broadcasts into gathers.
    has_product = any(term.node.op in LOGARITHMS and not term.weights.ndim for term in terms)
    has_broadcast = any(x.size < cluster.size and not x.is_constant for x in rows.atoms)
    gain = 3 if has_broadcast else 1.8 if has_product else 1.2
    equal = partition(
        [atom.column for atom in rows.atoms.values()], cluster.size, cluster.size / gain
    )
    if equal is None:
        return cluster
    nodes = rows.remade([term.node for term in terms], lambda atom: atom.at(equal.first))
    totals = [np.bincount(equal.group, term.flat_weights()) for term in terms]
    return _Cluster.of(_with_rows(terms, nodes, totals))


def _with_rows(terms: list[Term], nodes: list[Node], weights: list[Array]) -> list[Term]:
    return [
        Term(
            term.coefficient,
            np.ones(()) if is_guard(node) else each,
            broadcast_to(node, each.shape),
        )
        for term, node, each in zip(terms, nodes, weights, strict=True)
    ]


def _by_group(cluster: _Cluster, ranges: Ranges) -> list[Term]:
    terms, rows = cluster
    if not rows.inside or len(rows.shape) > 1 or cluster.size < _FEWEST_ROWS or rows.atoms is None:
        return terms
    indices = [atom.column for atom in rows.atoms.values() if atom.kind == "index"]
    if not indices:
        return terms
    work = sum(_SIMPLE_OP if node.op in SIMPLE_OPS else _FUNCTION for node in rows.inside)
    work += sum(_SIMPLE_OP * atom.column.size / cluster.size for atom in rows.atoms.values())
    layout = best_layout(indices, work, all(ranges[term.node].is_regular for term in terms))
    if layout is None:
        return _interleaved(cluster) if any(map(_repeats_closely, indices)) else terms

    def arranged(atom: Atom) -> Node:
        return atom.at(layout.rows_for(atom.column) if atom.kind == "index" else layout.rows)

    nodes = rows.remade([term.node for term in terms], arranged)
    weights = [term.flat_weights()[layout.rows] * layout.is_real for term in terms]
    return _with_rows(terms, nodes, weights)


def _repeats_closely(index: Array) -> bool:
    return len(index) > _STREAMS**2 and bool(np.mean(index[1:] == index[:-1]) > 0.25)


def _interleaved(cluster: _Cluster) -> list[Term]:
    """Takes rows from far apart in turn, so that no addition to an adjoint waits for the last."""
    terms, rows = cluster
    order = np.argsort(np.arange(cluster.size) % -(-cluster.size // _STREAMS), kind="stable")
    nodes = rows.remade([term.node for term in terms], lambda atom: atom.at(order))
    return _with_rows(terms, nodes, [term.flat_weights()[order] for term in terms])
