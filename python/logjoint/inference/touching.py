"""Finds which elements of a vector each term of a log density reads.

The answer may say too much, which only costs time, and never too little.
"""

from typing import NamedTuple

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Array, Node, is_elementwise, topological
from logjoint.graph.ops.indexing import has_fixed_rows, is_fixed_gather, row_numbers
from logjoint.graph.strides import positions
from logjoint.modeling.site_graph import total

_MOST_PAIRS = 20_000_000
# A running total in a loop would otherwise make sets of every size.
_MOST_SHARED = 256
_NOTHING = np.empty(0, np.int64)


class _Reads(NamedTuple):
    """Element `cells[j]` of a node reads element `elements[j]` of the vector, sorted by cell.

    Every cell also reads those in `shared`, where None stands for the whole vector.
    """

    cells: Array
    elements: Array
    shared: frozenset[int] | None

    def whole(self) -> frozenset[int] | None:
        if self.shared is None or not self.elements.size:
            return self.shared
        distinct = np.unique(self.elements)
        return None if distinct.size > _MOST_SHARED else self.shared.union(distinct.tolist())


class Touching(NamedTuple):
    """Element i touches `terms[touched[starts[i] : starts[i + 1]]]`."""

    terms: Node
    starts: Array
    touched: Array


def touching(x: Node, terms: list[Node]) -> Touching:
    """Adds up the terms that read only one element of the vector x, element by element.

    Those that read several stay as they are.
    """
    reads = _reads_of(x, terms)
    own, owners, coupled = [], [], []
    several: list[Node] = []
    pairs: list[tuple[Array, Array]] = [(np.arange(x.size), np.arange(x.size))]
    count = x.size
    for term in filter(reads.__contains__, terms):
        cells, elements, shared = reads[term]
        if shared != frozenset():
            whole = reads[term].whole()
            if whole is None or len(whole) == x.size:
                coupled.append(term)
                continue
            term, elements = g.reduce_sum(term), np.array(sorted(whole))
            cells = np.zeros(len(whole), np.int64)
        flat = g.reshape(term, (term.size,))
        alone = np.bincount(cells)[cells] == 1
        if alone.any():
            own.append(g.pick(flat, cells[alone]))
            owners.append(elements[alone])
        if not alone.all():
            kept, numbers = np.unique(cells[~alone], return_inverse=True)
            several.append(g.pick(flat, kept))
            pairs.append((elements[~alone], count + numbers))
            count += kept.size
    if coupled:
        # No two elements can move at once, so one sum serves, and the passes can collapse it.
        whole_sum = g.reshape(total([term for term in terms if term in reads]), (1,))
        return Touching(whole_sum, np.arange(x.size + 1), np.zeros(x.size, np.int64))
    elements, touched = map(np.concatenate, zip(*pairs, strict=True))
    order = np.argsort(elements, kind="stable")
    starts = np.searchsorted(elements[order], np.arange(x.size + 1))
    joined = g.concatenate([_by_owner(own, owners, x.size), *several])
    return Touching(joined, starts, touched[order])


def _by_owner(parts: list[Node], owners: list[Array], size: int) -> Node:
    """A loop's many small parts are joined first; each large one is added where it is."""
    is_small = [4 * part.size < size for part in parts]
    groups = [[k] for k, small in enumerate(is_small) if not small]
    groups += [[k for k, small in enumerate(is_small) if small]] if any(is_small) else []
    sums = []
    for group in groups:
        part, index = g.concatenate([parts[k] for k in group]), [owners[k] for k in group]
        rows = np.concatenate(index)
        sums.append(part if np.array_equal(rows, np.arange(size)) else g.scatter(part, rows, size))
    return sum(sums[1:], sums[0]) if sums else g.zeros((size,))


def _reads_of(x: Node, roots: list[Node]) -> dict[Node, _Reads]:
    """For each node that reads any of x."""
    every = np.arange(x.size)
    reads = {x: _Reads(every, every, frozenset())}
    for node in topological(roots):
        parts = [_through(node, k, reads[arg]) for k, arg in enumerate(node.args) if arg in reads]
        parts = [part for part in parts if part.cells.size or part.shared != frozenset()]
        if parts:
            reads[node] = _union(parts, x.size, node.size)
    return reads


def _union(parts: list[_Reads], width: int, size: int) -> _Reads:
    if size == 1:
        parts = [_Reads(_NOTHING, _NOTHING, part.whole()) for part in parts]
    sets = [part.shared for part in parts if part.shared is not None]
    shared = frozenset[int]().union(*sets)
    if len(sets) < len(parts) or len(shared) > _MOST_SHARED:
        return _Reads(_NOTHING, _NOTHING, None)
    keys = [part.cells * width + part.elements for part in parts if part.cells.size]
    if not keys:
        return _Reads(_NOTHING, _NOTHING, shared)
    joined = np.concatenate(keys)
    if not (joined[1:] > joined[:-1]).all():
        joined = np.sort(joined, kind="stable")
        joined = joined[np.append(True, joined[1:] != joined[:-1])]
    return _Reads(joined // width, joined % width, shared)


def _through(node: Node, position: int, reads: _Reads) -> _Reads:
    """What a node reads by way of one of its arguments, in any order."""
    arg = node.args[position]
    if node.op == "assemble" and reads.shared:
        rows = np.repeat(np.arange(arg.size), len(reads.shared))
        listed = _Reads(rows, np.tile(sorted(reads.shared), arg.size), frozenset())
        reads = _union([listed, reads._replace(shared=frozenset())], 2**31, 0)
    if not reads.cells.size or (is_elementwise(node) and arg.shape == node.shape):
        return reads
    if (flow := _flow(node, position)) is not None:
        sources, targets = (np.ravel(side) for side in np.broadcast_arrays(*flow))
        starts = np.searchsorted(reads.cells, sources)
        counts = np.searchsorted(reads.cells, sources, side="right") - starts
        if (pairs := int(counts.sum())) <= _MOST_PAIRS:
            picked = np.arange(pairs) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
            return _Reads(np.repeat(targets, counts), reads.elements[picked], reads.shared)
    return _Reads(_NOTHING, _NOTHING, reads.whole())


def _flow(node: Node, position: int) -> tuple[Array, Array] | None:
    """Cells of an argument, and the cells of the node that they go into. None if all go to all."""
    arg = node.args[position]
    if node.op == "view":
        return positions(node.attr, node.shape), _cells(node)
    if node.op == "assemble":
        return _cells(arg), positions(node.attr[position], arg.shape)
    if is_elementwise(node) or node.op == "broadcast":
        return _cells(arg), _cells(node)
    if node.op in ("sum", "max", "logsumexp"):
        return _cells(arg), np.expand_dims(_cells(node), node.attr)
    if node.op == "gather" and position == 1:
        return _cells(arg).reshape(-1, 1), _cells(node).reshape(arg.size, -1)
    if is_fixed_gather(node):
        return _cells(arg)[row_numbers(node.args[1])], _cells(node)
    if node.op == "gather" and node.size * arg.shape[0] <= _MOST_PAIRS:
        return _cells(arg).reshape(arg.shape[0], 1, -1), _cells(node).reshape(node.args[1].size, -1)
    if node.op == "scatter" and has_fixed_rows(node):
        return _cells(arg), _cells(node)[row_numbers(node.args[1])]
    if node.op == "matmul" and node.size * node.args[0].shape[-1] <= _MOST_PAIRS:
        return _flow_in_product(node, position)
    return None


def _flow_in_product(node: Node, position: int) -> tuple[Array, Array] | None:
    def spread(array: Array, side: int) -> Array:
        return array[..., None, :, :] if side else array[..., None]

    flow = spread(_cells(node.args[position]), position), _cells(node)[..., None, :]
    other = node.args[1 - position]
    if not other.is_constant:
        return flow
    if np.count_nonzero(other.attr) == other.size and node.args[position].size in other.shape:
        return None
    sources, targets, used = np.broadcast_arrays(*flow, spread(other.attr != 0, 1 - position))
    return sources[used], targets[used]


def _cells(node: Node) -> Array:
    return np.arange(node.size).reshape(node.shape)
