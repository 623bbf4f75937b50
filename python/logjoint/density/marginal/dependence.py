"""Which latent elements each element of a node reads.

A *source* is a node whose elements are latent elements moved about (`z[group]`, `z[:-1]`) and which
something computes with. A *read* is `source number * size + latent element`. Telling the sources
apart lets all of `z[:-1]` take one value while all of `z[1:]` takes another.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from logjoint.density.marginal.latents import TOO_MANY_COMBINATIONS, CoupledError, Latents
from logjoint.graph import build as g
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import Array, Node, Shape, is_elementwise, remake, topological
from logjoint.graph.op import OPS
from logjoint.graph.ops.indexing import has_fixed_rows, is_fixed_gather, names_a_row, row_numbers
from logjoint.graph.plain import unique
from logjoint.graph.strides import positions

NONE = -1
# Room for each of the most elements that can be enumerated together to be read a few times.
_MOST_READS = 48
_SOLVERS = ("solve_lower", "lu_solve")
_ON_MATRICES = ("cholesky", "lu", "eigh", "expm")


class Dependence:
    """`reads[node]` has the node's shape and a last axis of reads, padded with NONE."""

    def __init__(self, terms: Sequence[Node], latents: Latents) -> None:
        self.latents, self.size = latents, latents.flat.size
        # For a node that only moves: the latent element in each place, or NONE.
        self.elements: dict[Node, Array] = {latents.flat: np.arange(self.size)}
        # The same node with its latent elements at 0.
        self.rest: dict[Node, Node] = {latents.flat: g.zeros((self.size,))}
        self.reads: dict[Node, Array] = {}
        self.sources: dict[Node, int] = {}
        coupled = []
        for node in topological(terms):
            if not node.size or not any(map(self.varies, node.args)) or self._follow_moves(node):
                continue
            try:
                self.reads[node] = self._reads_of(node)
            except CoupledError as error:
                coupled.append(error.elements % self.size)
        if coupled:
            raise CoupledError(np.concatenate(coupled), TOO_MANY_COMBINATIONS)

    def varies(self, node: Node) -> bool:
        return node in self.reads or node in self.elements

    def behind(self, term: Node) -> tuple[list[Node], list[Node]]:
        """A term's sources, and the nodes that are computed from them, in order."""
        order = topological([term], lambda node: node not in self.reads)
        return [x for x in order if x in self.elements], [x for x in order if x in self.reads]

    def of(self, node: Node) -> Array:
        """The reads of any node."""
        if node in self.elements:
            elements = self.elements[node]
            offset = self.sources.setdefault(node, len(self.sources)) * self.size
            return np.where(elements == NONE, NONE, elements + offset)[..., None]
        return self.reads.get(node, np.empty((*node.shape, 0), np.intp))

    def possible_values(self, node: Node) -> Array | None:
        """Along a last axis, if each element is a function of one latent element and data."""
        latents, reads = self.latents, self.of(node)
        inputs = {each for each in topological([node]) if not each.args and not each.is_constant}
        elements = distinct(np.where(reads == NONE, NONE, reads % self.size))
        if inputs - {latents.flat} or elements.shape[-1] > 1:
            return None
        digits = range(latents.counts[elements[elements != NONE]].max(initial=1))
        flats = (latents.lowest + np.minimum(digit, latents.counts - 1) for digit in digits)
        return np.stack([evaluate([node], {latents.flat: flat})[0] for flat in flats], axis=-1)

    def _follow_moves(self, node: Node) -> bool:
        args = node.args
        if any(arg in self.reads for arg in args):
            return False
        move = OPS[node.op].evaluate
        if node.op in ("view", "broadcast"):
            self.elements[node] = move(node, self.elements[args[0]])
        elif is_fixed_gather(node):
            self.elements[node] = self.elements[args[0]][row_numbers(args[1])]
        elif node.op == "assemble" and move(node, *(np.ones(x.shape) for x in args)).max() <= 1:
            counted = (self.elements.get(x, np.full(x.shape, NONE)) + 1 for x in args)
            self.elements[node] = move(node, *counted).astype(np.intp) - 1
        else:
            return False
        self.rest[node] = remake(node, [self.rest.get(arg, arg) for arg in args])
        return True

    def _reads_of(self, node: Node) -> Array:
        op, args, shape = node.op, node.args, node.shape
        if is_elementwise(node) or op == "broadcast":
            return _together([self.of(arg) for arg in args if self.varies(arg)], shape)
        given = [self.of(arg) for arg in args]
        first = given[0]
        if op == "view":
            return _flat(first)[positions(node.attr, shape)]
        if op in ("sum", "max", "logsumexp"):
            return _over(first, node.attr).reshape(*shape, -1)
        if op == "gather":
            return self._gathered(node, *given)
        if op == "assemble":
            places = [positions(at, x.shape) for x, at in zip(args, node.attr, strict=True)]
            return _collected(places, given, shape)
        if op == "scatter" and has_fixed_rows(node):
            targets = np.arange(node.size).reshape(shape)[row_numbers(args[1])]
            return _collected([targets], [first], shape)
        if op == "matmul" and args[0].is_constant and node.ndim == 2:
            rows, inner = np.nonzero(args[0].attr)
            return _collected([np.arange(node.size).reshape(shape)[rows]], [given[1][inner]], shape)
        if op == "matmul":
            return _together([_over(first, [-1]), _over(given[1], [-2])], shape)
        if op in _SOLVERS:
            return _together([_over(first, [-2, -1]), _over(given[1], [-2])], shape)
        if op == "recurrence":
            return _together([_over(first, [0]), _over(given[1], [0]), given[2]], shape)
        # Anything else mixes all that it is given, except along its batch axes.
        batch = (
            node.ndim - 2 if op in _ON_MATRICES else node.ndim - 1 if op == "lu_determinant" else 0
        )
        if op == "callback":
            batch = node.ndim - len(node.attr.shape)
        kept = (*shape[:batch], *(1,) * (node.ndim - batch), -1)
        mixed = [_over(x, range(batch, x.ndim - 1)).reshape(kept) for x in given if x.size]
        return _together(mixed, shape)

    def _gathered(self, node: Node, table: Array, index: Array) -> Array:
        if has_fixed_rows(node):
            return table[row_numbers(node.args[1])]
        index = index.reshape(*index.shape[:-1], *(1,) * (table.ndim - 2), index.shape[-1])
        rows = self.possible_values(node.args[1]) if table.size else None
        if rows is None:
            return _together([index, _over(table, [0])[0]], node.shape)
        reached = table[np.where(names_a_row(rows, len(table)), rows, 0).astype(np.intp)]
        axis = rows.ndim - 1
        return _together([index, _over(reached, [axis]).squeeze(axis)], node.shape)


def distinct(reads: Array) -> Array:
    """Without repeats along the last axis, and with no more padding than is needed."""
    if reads.shape[-1] <= 1:
        return reads
    ordered = np.sort(reads, axis=-1)
    ordered[..., 1:][ordered[..., 1:] == ordered[..., :-1]] = NONE
    ordered.sort(axis=-1)
    width = (ordered != NONE).sum(axis=-1).max(initial=0)
    if width > _MOST_READS:
        wide = ordered[ordered[..., -_MOST_READS - 1] != NONE]
        raise CoupledError(wide[wide != NONE], TOO_MANY_COMBINATIONS)
    return ordered[..., ordered.shape[-1] - width :]


def _flat(reads: Array) -> Array:
    return reads.reshape(prod(reads.shape[:-1]), reads.shape[-1])


def _together(parts: Sequence[Array], shape: Shape) -> Array:
    if not parts:  # Its operands share an array with latents, but read none of them.
        return np.empty((*shape, 0), np.intp)
    least = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    spread = [np.broadcast_to(part, (*least, part.shape[-1])) for part in parts]
    reads = spread[0] if len(spread) == 1 else distinct(np.concatenate(spread, axis=-1))
    return np.broadcast_to(reads, (*shape, reads.shape[-1]))


def _over(reads: Array, axes: Sequence[int]) -> Array:
    """The union along some of a node's axes, which stay with length 1."""
    *shape, width = reads.shape
    chosen = [axis % len(shape) for axis in axes]
    moved = np.moveaxis(reads, chosen, range(len(shape) - len(chosen), len(shape)))
    kept = [1 if axis in chosen else length for axis, length in enumerate(shape)]
    return distinct(moved.reshape(*kept, width * prod(shape[axis] for axis in chosen)))


def _collected(places: Sequence[Array], parts: Sequence[Array], shape: Shape) -> Array:
    """For each flat position of an array, the union of the reads that are placed there."""
    pairs = zip(places, parts, strict=True)
    targets = np.concatenate([np.repeat(at.ravel(), part.shape[-1]) for at, part in pairs])
    reads = np.concatenate([part.ravel() for part in parts])
    base = reads.max(initial=0) + 1
    targets, reads = np.divmod(unique((targets * base + reads)[reads != NONE]), base)
    columns = np.arange(len(targets)) - np.searchsorted(targets, targets)
    if (too_wide := columns >= _MOST_READS).any():
        raise CoupledError(reads[np.isin(targets, targets[too_wide])], TOO_MANY_COMBINATIONS)
    result = np.full((prod(shape), columns.max(initial=-1) + 1), NONE)
    result[targets, columns] = reads
    return result.reshape(*shape, result.shape[-1])
