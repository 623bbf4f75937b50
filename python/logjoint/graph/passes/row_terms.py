"""A term of a log density, and what its rows depend on."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from logjoint.graph.node import (
    Array,
    Node,
    Shape,
    apply,
    constant,
    is_elementwise,
    number,
    topological,
)
from logjoint.graph.ops.indexing import flat_positions, gather, is_fixed_gather
from logjoint.graph.ops.movement import reshape, source_of_reshapes
from logjoint.graph.ops.products import design
from logjoint.graph.plain import repeated, unique

LOGARITHMS = ("log", "log1p", "softplus", "logaddexp")
SIMPLE_OPS = ("add", "sub", "mul", "neg", "square", "abs", "where", "less", "less_equal", "equal")
_ROWS_TRIED = 64  # before all are


class Term(NamedTuple):
    """coefficient * sum(weights * node). The weights broadcast to the node's shape."""

    coefficient: Node
    weights: Array
    node: Node

    def flat_weights(self) -> Array:
        return repeated(self.weights, self.node.shape).ravel()


def with_nodes(terms: list[Term], change: Callable[[list[Node]], list[Node]]) -> list[Term]:
    """Changes the terms' nodes and their coefficients together, since they may share work."""
    new = change([x for term in terms for x in (term.coefficient, term.node)])
    return [Term(new[2 * k], term.weights, new[2 * k + 1]) for k, term in enumerate(terms)]


def weights_of_operand(weights: Array, whole: Node, part: Node) -> Array:
    """The weights of an operand, given those of the node that it is broadcast in."""
    if part.shape == whole.shape:
        return weights
    if weights.ndim == 0:
        return weights * (whole.size // part.size)
    lead = whole.ndim - part.ndim
    axes = tuple(axis for axis in range(whole.ndim) if axis < lead or part.shape[axis - lead] == 1)
    return repeated(weights, whole.shape).sum(axes).reshape(part.shape)


def is_guard(node: Node) -> bool:
    """Whether a node is only ever 0 or NaN."""
    if node.op != "where":
        return False
    values = [number(arg) for arg in node.args[1:]]
    return 0 in values and any(value is not None and math.isnan(value) for value in values)


def is_sign_check(node: Node) -> bool:
    """Whether a node is its last argument, or NaN where that is negative."""
    if node.op != "where" or not math.isnan(number(node.args[1]) or 0):
        return False
    test, _, x = node.args
    return test.op == "less" and test.args[0] is x and number(test.args[1]) == 0


def is_zero_check(node: Node) -> bool:
    """Whether a node is the logarithm of a chance, with no slope where that is 0."""
    if node.op != "where" or number(node.args[1]) != -math.inf:
        return False
    test, _, log = node.args
    is_of_chance = test.op == "equal" and log.op == "log" and log.args == test.args[:1]
    return is_of_chance and number(test.args[1]) == 0


class Atom(NamedTuple):
    """What a term's rows differ by: data, a design matrix, or the element of an array they use."""

    kind: str  # "data", "design" or "index"
    column: Array  # with one row for each of the term's
    source: Node | None = None  # the coefficients, or the flat array

    def at(self, rows: Array) -> Node:
        picked = constant(self.column[rows])
        if self.source is None:
            return picked
        return design(picked, self.source) if self.kind == "design" else gather(self.source, picked)


def _atom(node: Node, shape: Shape, takes_any: bool) -> Atom | None:
    def flat(array: Array) -> Array:
        return repeated(array, shape).reshape(-1)

    if node.is_constant:
        return Atom("data", flat(node.attr))
    source = source_of_reshapes(node)
    if source.op == "design" and node.shape == shape:
        matrix, coefficients = source.args
        return Atom("design", matrix.attr.reshape(node.size, -1), coefficients)
    if is_fixed_gather(source):
        table, cells = source.args[0], flat_positions(source).reshape(node.shape)
        return Atom("index", flat(cells), reshape(table, (table.size,)))
    if takes_any or node.size < math.prod(shape):
        return Atom("index", flat(np.arange(node.size).reshape(node.shape)), reshape(node, (-1,)))
    return None


class Rows:
    """Nodes of one shape as functions of their atoms, so that they can be made for other rows.

    With `takes_any`, an operand with an element of its own for every row is an atom too.
    """

    def __init__(self, roots: Sequence[Node], shape: Shape, takes_any: bool = False) -> None:
        def is_border(node: Node) -> bool:
            return node.shape != shape or not is_elementwise(node)

        order = topological(roots, is_border)
        self.inside = [node for node in order if not is_border(node)]
        self.border = [node for node in order if is_border(node) and node.size > 1]
        self.shape, self._takes_any = shape, takes_any

    @functools.cached_property
    def atoms(self) -> dict[Node, Atom] | None:
        """None if some operand is not one."""
        found = {}
        for node in sorted(self.border, key=lambda x: x.op in ("constant", "design", "gather")):
            if not (atom := _atom(node, self.shape, self._takes_any)):
                return None
            found[node] = atom
        return found

    def remade(self, roots: Sequence[Node], new_atom: Callable[[Atom], Node]) -> list[Node]:
        assert self.atoms is not None
        new = {node: new_atom(atom) for node, atom in self.atoms.items()}

        def of(node: Node) -> Node:
            return new[node] if node.size > 1 else reshape(node, ())

        for node in self.inside:
            new[node] = apply(node.op, *map(of, node.args), attr=node.attr)
        return list(map(of, roots))


class Partition(NamedTuple):
    group: Array  # of each row
    first: Array  # row of each group

    def decides(self, column: Array) -> bool:
        """Whether the rows of each group are equal in the column."""
        few = slice(None, None, len(column) // _ROWS_TRIED + 1)
        if (column[self.first[self.group[few]]] != column[few]).any():
            return False
        return bool((column[self.first][self.group] == column).all())


def ranks_in_runs(sizes: Array) -> Array:
    """0, 1, 2, ... afresh in each of the runs of these sizes."""
    ranks: Array = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks


def partition(columns: Iterable[Array], count: int, most_groups: float) -> Partition | None:
    """Groups rows that are equal in all columns, unless there would be too many groups."""
    matrices = [np.asarray(column).reshape(count, -1) for column in columns]
    if not matrices:
        return Partition(np.zeros(count, np.intp), np.zeros(1, np.intp))
    if (
        len(matrices) == 1
        and matrices[0].dtype == np.intp
        and matrices[0].shape[1] == 1
        and 0 <= matrices[0].min() <= matrices[0].max() < 4 * count
    ):
        keys = matrices[0][:, 0]
        is_used = np.bincount(keys) > 0
        group = (np.cumsum(is_used) - 1)[keys]
    else:
        # Few groups mean many repeats even in a small sample.
        sample = np.arange(8 * math.isqrt(count)) * 0.6180339887498949 % 1
        if sample.size < count // 4:
            picked = unique(((sample * 1e4) ** 2 % 1 * count).astype(np.intp))
            if unique(_hashes([matrix[picked] for matrix in matrices])).size == picked.size:
                return None
        group = np.unique(_hashes(matrices), return_inverse=True)[1]
    groups = int(group.max()) + 1
    if groups > most_groups:
        return None
    first = np.empty(groups, np.intp)
    first[group[::-1]] = np.arange(count - 1, -1, -1)
    leaders = first[group]
    is_exact = all(np.array_equal(matrix, matrix[leaders]) for matrix in matrices)
    return Partition(group, first) if is_exact else None


def _hashes(matrices: list[Array]) -> Array:
    hashes = np.zeros(len(matrices[0]), np.uint64)
    for matrix in matrices:
        for column in matrix.T:
            hashes ^= (column + 0.0).astype(np.float64, copy=False).view(np.uint64)
            hashes ^= hashes >> np.uint64(32)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes
