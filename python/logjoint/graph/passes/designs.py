"""Cheaper forms of a design matrix: gathers, if it is mostly zeros or repeats, or else a call."""

import numpy as np

from logjoint.graph.node import Node, constant, make
from logjoint.graph.ops.indexing import gather
from logjoint.graph.ops.movement import reshape
from logjoint.graph.ops.products import design
from logjoint.graph.passes.row_terms import partition

# A gather and its scatter cost as much as this many dense columns.
COLUMNS_PER_GATHER = 12
_MOST_FUSED_COLUMNS, _LARGEST_IN_CACHE = 160, 1 << 21
AS_ROUTINE = "as a routine"  # the attribute of a product that is not to become a design again


def sparse_product(matrix: Node, coefficients: Node) -> Node | None:
    """matrix @ coefficients, if that is quicker by the entries that are not zero."""
    values = matrix.attr
    if values.ndim != 2 or min(values.shape) < 2 * COLUMNS_PER_GATHER:
        return None
    sample = values[:: len(values) // 16]
    if np.count_nonzero(sample) * 2 > sample.size:
        return None
    is_set = values != 0
    is_dense = is_set.sum(axis=0) * 2 > len(values)
    is_set[:, is_dense] = False
    counts = is_set.sum(axis=1)
    width = int(counts.max())
    if not 0 < width * COLUMNS_PER_GATHER <= (~is_dense).sum() / 1.5 or width > 64:
        return None
    row, column = np.nonzero(is_set)
    rank = np.arange(len(row)) - (np.cumsum(counts) - counts)[row]
    index, weights = np.full((width, len(values)), column[0]), np.zeros((width, len(values)))
    index[rank, row], weights[rank, row] = column, values[row, column]
    first, *rest = (
        gather(coefficients, i) * constant(w) for i, w in zip(index, weights, strict=True)
    )
    if is_dense.any():
        rest.append(
            design(constant(values[:, is_dense]), gather(coefficients, np.flatnonzero(is_dense)))
        )
    return sum(rest, first)


def _without_repeats(matrix: Node, coefficients: Node) -> Node | None:
    if matrix.ndim != 2 or matrix.shape[1] < 1.5 * COLUMNS_PER_GATHER:
        return None
    equal = partition([matrix.attr], matrix.shape[0], matrix.shape[0] / 8)
    if equal is None:
        return None
    distinct = constant(matrix.attr[equal.first])
    product = sparse_product(distinct, coefficients) or design(distinct, coefficients)
    return gather(product, equal.group)


def _by_routine(matrix: Node, coefficients: Node) -> Node | None:
    """Code for each of so many columns pays only where it saves a second read from main memory."""
    columns = coefficients.size
    if matrix.ndim != 2 or columns <= _MOST_FUSED_COLUMNS or matrix.size > _LARGEST_IN_CACHE:
        return None
    args = (matrix, reshape(coefficients, (columns, 1)))
    return reshape(make("matmul", args, (matrix.shape[0], 1), AS_ROUTINE), matrix.shape[:1])


def cheapest_form(node: Node) -> Node | None:
    if node.op != "design":
        return None
    return _without_repeats(*node.args) or sparse_product(*node.args) or _by_routine(*node.args)
