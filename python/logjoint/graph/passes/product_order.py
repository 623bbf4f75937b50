"""Multiplies by a matrix without making it, where it is put together from cheaper parts.

Python works `A @ B @ v` out from the left, and `np.diag`, `np.kron` and a solve each give a whole
matrix. Every such matrix gets a plan for its product, and the plan with the least work is taken.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from logjoint.graph.node import (
    Array,
    Node,
    apply,
    constant,
    is_elementwise,
    make,
    resolved,
    topological,
)
from logjoint.graph.ops.elementwise import optimistic, uses_when_fast
from logjoint.graph.ops.indexing import flat_positions, gather, is_fixed_gather, scatter
from logjoint.graph.ops.movement import (
    axis_order,
    reshape,
    source_of_reshapes,
    transpose,
)
from logjoint.graph.ops.products import as_product, matmul
from logjoint.graph.ops.reduction import nan_unless_finite, reduce_sum
from logjoint.graph.passes.diagonals import diagonal_of, is_diagonal
from logjoint.graph.strides import positions

# Work is counted in the multiplications of a product.
_BY_ELEMENT, _BY_PICKING, _BY_SOLVING, _FOR_A_STEP = 3, 5, 2, 60
_LEAST_WORK, _LEAST_SAVING, _DEEPEST = 400, 0.5, 10
_SOLVES = ("solve_lower", "lu_solve")


class _Plan(NamedTuple):
    """A way to multiply some columns by a matrix."""

    work: float  # with that of making the parts that it reads
    times: Callable[[Node], Node]


def with_cheapest_products(roots: Sequence[Node]) -> list[Node]:
    order = topological(roots)
    if not any(x.op in ("matmul", "scan", *_SOLVES) for x in order):
        return list(roots)
    planner, replacements = _Planner(uses_when_fast(roots, order)), {}
    for node in order:
        if node.op == "scan":
            if (results := tuple(with_cheapest_products(node.attr.results))) != node.attr.results:
                body = replace(node.attr, results=results)
                replacements[node] = Node(node.op, node.args, node.shape, body)
        elif node in planner.uses and (quick := planner.cheaper(node)):
            as_written = Node(node.op, node.args, node.shape, node.attr)
            replacements[node] = optimistic(reshape(quick, node.shape), as_written)
    return resolved(roots, replacements)


def _turned(x: Node, is_turned: bool) -> Node:
    return transpose(x) if is_turned else x


def _is_each(index: Array, count: int) -> bool:
    return np.array_equal(index, np.arange(count))


def _rows_of(x: Node, index: Array) -> Node:
    return x if _is_each(index, x.shape[0]) else gather(x, index)


def _cells(product: Node, rows: Array, columns: Array) -> Node:
    """A few cells of a product, such as its diagonal, each take a row and a column."""
    a, b = product.args
    return reduce_sum(_rows_of(a, rows) * _rows_of(transpose(b), columns), 1)


def _in_turn(first: _Plan, second: _Plan) -> _Plan:
    return _Plan(first.work + second.work, lambda v: second.times(first.times(v)))


def _scaling(factors: Node, size: int) -> _Plan:
    """Of the rows of an array of this size, by a factor each or by one for all."""
    column = reshape(factors, (factors.size, 1) if factors.size > 1 else ())
    return _Plan(_BY_ELEMENT * size + _FOR_A_STEP, lambda v: v * column)


class _Planner:
    def __init__(self, uses: Counter[Node]) -> None:
        self.uses = uses
        self.making, self.plan = cache(self._making), cache(self._plan)

    def cheaper(self, node: Node) -> Node | None:
        if node.op == "view" or is_fixed_gather(node):
            return self._picked(node)
        return self._product(node) or self._masked_sums(node)

    def _product(self, node: Node) -> Node | None:
        is_product = node.op == "matmul" and node.ndim == 2
        if not (operands := node.args if is_product else as_product(node)):
            return None
        a, b = operands
        making, own = self.making(a) + self.making(b), a.size * b.shape[1]
        if making + own < _LEAST_WORK:
            return None
        least, best = making + own * (1 - _LEAST_SAVING), None
        for matrix, other, is_turned in ((a, b, False), (b, a, True)):
            plan = self.plan(matrix, is_turned, other.shape[not is_turned])
            if (work := plan.work + self.making(other)) < least:
                least, best = work, _turned(plan.times(_turned(other, is_turned)), is_turned)
        return best

    def _picked(self, node: Node) -> Node | None:
        product = source_of_reshapes(table := node.args[0])
        if self.uses[table] > 1 or not self._is_mostly_unread(product, node.size):
            return None
        picked = positions(node.attr, node.shape) if node.op == "view" else flat_positions(node)
        return _cells(product, *np.divmod(picked.ravel(), product.shape[1]))

    def _masked_sums(self, node: Node) -> Node | None:
        if node.op != "sum" or node.ndim != 1 or (x := node.args[0]).op != "mul":
            return None
        product, mask = sorted(x.args, key=lambda arg: arg.is_constant)
        if not mask.is_constant or mask.shape != product.shape or self.uses[x] > 1:
            return None
        if not self._is_mostly_unread(product, int(np.count_nonzero(mask.attr))):
            return None
        places = mask.attr.nonzero()
        terms = _cells(product, *places) * mask.value[places]
        kept = places[1 - node.attr[0]]
        sums = terms if _is_each(kept, node.size) else scatter(terms, kept, node.size)
        return sum(map(nan_unless_finite, product.args), sums)

    def _is_mostly_unread(self, x: Node, cells_read: int) -> bool:
        is_own_product = x.op == "matmul" and x.ndim == 2 and self.uses[x] == 1
        is_few = 0 < _BY_PICKING * cells_read <= x.size
        return is_own_product and is_few and self.making(x) >= _LEAST_WORK

    def _making(self, x: Node, depth: int = _DEEPEST) -> float:
        """The share of the work of making a matrix that falls to one of its readers."""
        if x.ndim != 2 or not depth:
            return 0
        parts, own = x.args, 0
        if x.op == "matmul":
            own = x.size * x.args[0].shape[1] + _FOR_A_STEP
        elif x.op in _SOLVES:
            parts, own = x.args[1:], _BY_SOLVING * x.size * x.shape[0] + _FOR_A_STEP
        elif x.op == "optimistic":
            parts = x.args[:1]
        elif is_elementwise(x) or _kronecker_factors(x):
            own = _BY_ELEMENT * x.size
        elif not axis_order(x):
            return 0
        return (own + sum(self.making(part, depth - 1) for part in parts)) / max(self.uses[x], 1)

    def _plan(self, x: Node, is_turned: bool, columns: int, depth: int = _DEEPEST) -> _Plan:
        """For the product of a matrix, or of its transpose, and so many columns."""
        work = self.making(x, depth) + x.size * columns + _FOR_A_STEP
        whole = _Plan(work, lambda v: matmul(_turned(x, is_turned), v))
        by_parts = self._by_parts(x, is_turned, columns, depth - 1) if depth else None
        return by_parts if by_parts and by_parts.work < work else whole

    def _by_parts(self, x: Node, is_turned: bool, columns: int, depth: int) -> _Plan | None:
        part = partial(self.plan, is_turned=is_turned, columns=columns, depth=depth)
        if x.shape[0] == x.shape[1] and (diagonal := _diagonal(x)):
            scaling = _scaling(diagonal, diagonal.size * columns)
            # The zeros of the matrix would take a NaN to every row.
            return scaling._replace(times=lambda v: scaling.times(v) + nan_unless_finite(v))
        if axis_order(x):
            return self.plan(x.args[0], not is_turned, columns, depth)
        if x.op == "optimistic" and not x.attr and x.args[0].shape == x.shape:
            work, times = part(x.args[0])
            return _Plan(work, lambda v: optimistic(times(v), matmul(_turned(x, is_turned), v)))
        if x.op in ("add", "sub") and all(arg.shape == x.shape for arg in x.args):
            a, b = map(part, x.args)
            # Two plain matrices may nearly cancel, as observations and their means do.
            if 2 * min(a.work, b.work) > x.size * columns:
                return None
            work = a.work + b.work + _BY_ELEMENT * x.shape[is_turned] * columns
            return _Plan(work, lambda v: apply(x.op, a.times(v), b.times(v)))
        if columns == 1 and (pair := _kronecker_factors(x)):
            return _kronecker_plan(*(_turned(each, is_turned) for each in pair))
        if x.op == "matmul":
            left, right = map(part, x.args)
        elif x.op in _SOLVES:
            options = (int(x.attr[0] != is_turned),)
            work = _BY_SOLVING * x.shape[0] ** 2 * columns + _FOR_A_STEP
            left = _Plan(work, lambda v: make(x.op, (x.args[0], v), v.shape, options))
            right = part(x.args[1])
        elif x.op == "mul":
            factors, matrix = sorted(x.args, key=lambda arg: arg.size)
            rows, width = (1, 1, *factors.shape)[-2:]
            if 1 not in (rows, width) or factors.size == x.size:
                return None
            if matrix.shape != x.shape:  # a column times a row
                column, row = (matrix, factors) if width > 1 else (factors, matrix)
                left, right = part(column), part(reshape(row, (1, row.size)))
            elif width > 1:
                left, right = part(matrix), _scaling(factors, width * columns)
            else:
                left, right = _scaling(factors, x.shape[0] * columns), part(matrix)
        else:
            return None
        return _in_turn(left, right) if is_turned else _in_turn(right, left)


def _diagonal(x: Node) -> Node | None:
    if x.is_constant:
        is_plain = is_diagonal(x.attr, x.shape[0])
        return constant(x.attr.diagonal()) if is_plain else None
    return diagonal_of(x)


def _kronecker_factors(x: Node) -> tuple[Node, Node] | None:
    cells = source_of_reshapes(x)
    if cells.op != "mul" or cells.ndim != 4:
        return None
    (a, b), (m, p, n, q) = cells.args, cells.shape
    if (a.shape, b.shape, x.shape) != ((m, 1, n, 1), (1, p, 1, q), (m * p, n * q)):
        return None
    return reshape(a, (m, n)), reshape(b, (p, q))


def _kronecker_plan(a: Node, b: Node) -> _Plan:
    def times(v: Node) -> Node:
        table = reshape(v, (a.shape[1], b.shape[1]))
        return reshape(matmul(matmul(a, table), transpose(b)), (-1, 1))

    return _Plan(a.size * b.shape[1] + a.shape[0] * b.size + 2 * _FOR_A_STEP, times)
