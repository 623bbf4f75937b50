"""Spells work on tiny arrays out element by element."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Array, Node, is_elementwise, topological
from logjoint.graph.ops.indexing import has_fixed_rows, is_fixed_gather, row_numbers
from logjoint.graph.ops.markov import log_add
from logjoint.graph.ops.movement import placement_in_source, strided
from logjoint.graph.strides import Placement, positions

_LARGEST = 32
_MOST_OPS = 400
_OPS_IN_A_LOOP = 8  # A loop over a tiny array costs about as much as this many scalar ops.
_MOST_CHOICES = 4
_MIXING = ("view", "assemble", "sum", "max", "logsumexp", "matmul", "gather", "scatter")

LogSum = Callable[[Sequence[Node]], Node]


def elements(node: Node) -> list[Node]:
    return [strided(node, Placement(k, ()), ()) for k in range(node.size)]


def gains_from_scalars(roots: Sequence[Node]) -> bool:
    """Whether the work mixes the elements of arrays too small for lanes to make up for it."""
    work = [node for node in topological(roots) if node.args]
    is_small = sum(map(_cost, work)) <= min(_MOST_OPS, _OPS_IN_A_LOOP * len(work))
    return is_small and any(node.op in _MIXING for node in work)


def spell_out(
    roots: Sequence[Node],
    given: dict[Node, list[Node]],
    largest: int = _LARGEST,
    log_sum: LogSum = log_add,
) -> list[Node] | None:
    """The elements of all the roots, given those of some nodes, if every op has a scalar form."""
    order = [node for node in topological(roots, given.__contains__) if node not in given]
    if not all(0 < x.size <= largest and (not x.args or _can_be_spelt_out(x)) for x in order):
        return None
    known = dict(given)
    for node in order:
        args = [known[arg] for arg in node.args]
        known[node] = _spelt_out(node, args, log_sum) if args else elements(node)
    return [each for root in roots for each in known[root]]


def _can_be_spelt_out(node: Node) -> bool:
    if node.op == "gather":
        return has_fixed_rows(node) or node.args[0].shape[0] <= _MOST_CHOICES
    if node.op == "scatter":
        return has_fixed_rows(node)
    return is_elementwise(node) or node.op in (*_MIXING, "broadcast")


def _cost(node: Node) -> int:
    if node.op == "matmul":
        return 2 * node.size * node.args[0].shape[-1]
    if node.op in ("sum", "max", "logsumexp"):
        return node.args[0].size
    return node.size if is_elementwise(node) else 0


def _cells(node: Node) -> Array:
    return np.arange(node.size).reshape(node.shape)


def _at(scalars: list[Node], cells: Array) -> list[Node]:
    return [scalars[cell] for cell in cells.ravel().tolist()]


def _total(terms: Iterable[Node]) -> Node:
    """In pairs, so that a step waits for as few additions as it can."""
    terms = list(terms) or [g.constant(0.0)]
    half = len(terms) // 2
    return _total(terms[:half]) + _total(terms[half:]) if half else terms[0]


def _spelt_out(node: Node, args: list[list[Node]], log_sum: LogSum) -> list[Node]:
    op, first = node.op, node.args[0]
    if is_elementwise(node):
        spread = (
            _at(own, np.broadcast_to(_cells(arg), node.shape))
            for own, arg in zip(args, node.args, strict=True)
        )
        return [g.apply(op, *each, attr=node.attr) for each in zip(*spread, strict=True)]
    if op in ("view", "broadcast"):
        return _at(args[0], positions(placement_in_source(node), node.shape))
    if is_fixed_gather(node):
        return _at(args[0], _cells(first)[row_numbers(node.args[1])])
    if op == "gather":
        return _chosen(first, *args)
    if op == "matmul":
        rows, columns = np.broadcast_arrays(
            _cells(first)[..., None, :], _cells(node.args[1]).swapaxes(-1, -2)[..., None, :, :]
        )
        products = list(map(Node.__mul__, _at(args[0], rows), _at(args[1], columns)))
        return [_total(_at(products, x)) for x in np.arange(rows.size).reshape(node.size, -1)]
    if op in ("assemble", "scatter"):
        return _added_up(node, args)
    cells = np.moveaxis(_cells(first), node.attr, range(-len(node.attr), 0))
    groups = [_at(args[0], row) for row in cells.reshape(node.size, -1)]
    if op == "max":
        return [reduce(partial(g.apply, "maximum"), row) for row in groups]
    return [_total(row) if op == "sum" else log_sum(row) for row in groups]


def _chosen(table: Node, entries: list[Node], indices: list[Node]) -> list[Node]:
    """Rows of a table, by indices that are known only at run time."""
    results = []
    for index in indices:
        for column in _cells(table).reshape(table.shape[0], -1).T:
            result = g.constant(np.nan)
            for row, entry in enumerate(_at(entries, column)):
                result = g.where(g.apply("equal", index, float(row)), entry, result)
            results.append(result)
    return results


def _added_up(node: Node, args: list[list[Node]]) -> list[Node]:
    if node.op == "scatter":
        targets = [_cells(node)[row_numbers(node.args[1])]]
    else:
        targets = [positions(at, x.shape) for at, x in zip(node.attr, node.args, strict=True)]
    terms: list[list[Node]] = [[] for _ in range(node.size)]
    for cells, own in zip(targets, args, strict=False):
        for cell, scalar in zip(cells.ravel().tolist(), own, strict=True):
            terms[cell].append(scalar)
    return list(map(_total, terms))
