"""Cheaper forms of a design matrix: gathers, if it is mostly zeros or repeats, or else a call."""

from functools import partial

import numpy as np

from logjoint.graph.node import Array, Node, constant, resolved, topological, use_counts
from logjoint.graph.ops.indexing import gather, is_fixed_gather, row_numbers, scatter
from logjoint.graph.ops.movement import concatenate, is_reshape, reshape, rows, zeros
from logjoint.graph.ops.products import design, routine_product
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.rewrite import rewrite
from logjoint.graph.passes.row_terms import Rows, Term, partition, ranks_in_runs, with_nodes
from logjoint.graph.plain import aligned_empty

# A gather and its scatter cost as much as this many dense columns. They cost far less where the
# rows can be laid out in runs that share the index.
COLUMNS_PER_GATHER, _COLUMNS_PER_GATHER_IN_RUNS = 12, 2
_SHORTEST_MEAN_RUN, _COLUMNS_LOST_TO_GAPS = 12, 4
_ROWS_SAMPLED = 48
LARGEST_COPIED_AGAIN = 1 << 14  # for its adjoint, which would fill the cache a second time
_NARROWEST_BANDED, _MOST_BANDS = 96, 8
MOST_FUSED_COLUMNS, _LARGEST_IN_CACHE = 160, 1 << 21
_CACHE_LINE = 8
_LARGEST_TINY, _FEWEST_PICKS, _MOST_INDICATOR_CELLS = 7, 12, 1 << 14


def with_cheapest_designs(terms: list[Term]) -> list[Term]:
    def is_alone(matrix: Node) -> bool:
        """Whether nothing else has a say in the order of its rows."""
        shape = matrix.shape[:1]
        borders = (Rows([x.node], shape).border for x in terms if x.node.shape == shape)
        sources = [
            {x.args[0] if x.op == "design" else x for x in border if not x.is_constant}
            for border in borders
        ]
        return {len(each) for each in sources if matrix in each} == {1}

    def cheapest_form(node: Node) -> Node | None:
        if node.op != "design" or node.ndim != 1 or not _pays(1, node.args[1].size, True):
            return None
        matrix, coefficients = node.args
        has_runs = is_alone(matrix)
        return (
            _without_repeats(matrix, coefficients, has_runs)
            or sparse_product(matrix, coefficients, has_runs)
            or banded_product(matrix, coefficients)
            or product_by_routine(matrix, coefficients)
        )

    return with_nodes(terms, partial(rewrite, change=cheapest_form))


def with_designs_as_tables(terms: list[Term]) -> list[Term]:
    """A design that is used only in another shape takes that shape, and so joins the loop."""
    order = topological(x for term in terms for x in (term.coefficient, term.node))
    tables = [x for x in order if x.ndim > 1 and is_reshape(x) and x.args[0].op == "design"]
    tables = [x for x in tables if max(x.shape) < x.size]
    if not tables:
        return terms
    uses = use_counts((term.node for term in terms), order)
    reshaped = {
        x: design(reshape(flat.args[0], (*x.shape, -1)), flat.args[1])
        for x in tables
        if uses[flat := x.args[0]] == 1
    }
    return with_nodes(terms, partial(resolved, definitions=reshaped))


def with_designs_for_tiny_tables(terms: list[Term], ranges: Ranges) -> list[Term]:
    """The converse, for the picks that are left: adding to so few adjoints, each row would wait."""
    designs: dict[Node, Node] = {}
    for term in (term for term in terms if term.node.size >= _FEWEST_PICKS):
        for x in Rows([term.node], term.node.shape).border:
            is_safe = x not in designs and is_fixed_gather(x) and ranges[x.args[0]].is_regular
            if is_safe and (found := as_tiny_design(x.args[0], row_numbers(x.args[1]))):
                designs[x] = found
    return with_nodes(terms, partial(resolved, definitions=designs))


def as_tiny_design(table: Node, index: Array) -> Node | None:
    """table[index], except that a NaN reaches every row."""
    used = np.flatnonzero(np.bincount(index.ravel()))
    if table.ndim > 1 or index.size < _FEWEST_PICKS or not is_tiny_table(used.size, index.size):
        return None
    return design(constant((index[..., None] == used) * 1.0), gather(table, used))


def is_tiny_table(levels: int, rows: int) -> bool:
    return levels <= _LARGEST_TINY and levels * rows <= _MOST_INDICATOR_CELLS


def sample_of_rows(values: Array) -> Array:
    return values[:: max(len(values) // _ROWS_SAMPLED, 1)]


def _pays(gathers: int, columns: int, in_runs: bool) -> bool:
    if in_runs:
        return gathers * _COLUMNS_PER_GATHER_IN_RUNS + _COLUMNS_LOST_TO_GAPS <= columns
    return gathers * COLUMNS_PER_GATHER <= columns


def _with_dense(product: Node, values: Array, coefficients: Node, is_dense: Array) -> Node:
    if not is_dense.any():
        return product
    own = gather(coefficients, np.flatnonzero(is_dense))
    return product + design(constant(values[:, is_dense]), own)


def sparse_product(matrix: Node, coefficients: Node, has_runs: bool = False) -> Node | None:
    """matrix @ coefficients, if that is quicker by the entries that are not zero."""
    values = matrix.attr
    if values.ndim != 2 or len(values) < 2 * COLUMNS_PER_GATHER:
        return None
    sample = sample_of_rows(values)
    if not _pays(1, values.shape[1], has_runs) or np.count_nonzero(sample) * 2 > sample.size:
        return None
    is_set = values != 0
    is_dense = is_set.sum(axis=0) * 2 > len(values)
    is_set[:, is_dense] = False
    counts = is_set.sum(axis=1)
    width = int(counts.max())
    most_patterns = len(values) / _SHORTEST_MEAN_RUN
    in_runs = has_runs and bool(partition([np.packbits(is_set, 1)], len(values), most_patterns))
    if not 0 < width <= 64 or not _pays(width, int((~is_dense).sum()), in_runs):
        return None
    row, column = np.nonzero(is_set)
    rank = ranks_in_runs(counts)
    index, weights = np.full((width, len(values)), column[0]), np.zeros((width, len(values)))
    index[rank, row], weights[rank, row] = column, values[row, column]
    if patterns := in_runs and partition([index.T], len(values), most_patterns):
        # By way of one grouping, which all the gathers then share.
        picked = [gather(gather(coefficients, i[patterns.first]), patterns.group) for i in index]
    else:
        picked = [gather(coefficients, i) for i in index]
    first, *rest = (x * constant(w) for x, w in zip(picked, weights, strict=True))
    return _with_dense(sum(rest, first), values, coefficients, is_dense)


def scattered_product(matrix: Node, coefficients: Node) -> Node | None:
    """A few long rows that each add up their own part of a vector, entry by entry."""
    values, sample = matrix.attr, sample_of_rows(matrix.attr)
    # A column of zeros would hide a NaN.
    if not _pays(int(np.count_nonzero(sample)), 2 * sample.size, False) or not values.any(0).all():
        return None
    column, row = np.nonzero(values.T)
    return scatter(gather(coefficients, column) * constant(values[row, column]), row, len(values))


def _without_repeats(matrix: Node, coefficients: Node, has_runs: bool) -> Node | None:
    """Columns of few values, such as indicators, are multiplied once for each combination."""
    values, count = matrix.attr, matrix.shape[0]
    if not _pays(1, values.shape[1], has_runs) or count < 2 * _SHORTEST_MEAN_RUN:
        return None
    sample = np.sort(sample_of_rows(values), axis=0)
    has_few = (sample[1:] != sample[:-1]).sum(axis=0) < len(sample) / 4
    for repeats in [np.ones_like(has_few), has_few][: 2 - has_few.all()]:
        if not _pays(1, int(repeats.sum()), has_runs):
            continue
        columns = values if repeats.all() else values[:, repeats]
        if equal := partition([columns], count, count / _SHORTEST_MEAN_RUN):
            distinct = constant(columns[equal.first])
            own = gather(coefficients, np.flatnonzero(repeats))
            product = sparse_product(distinct, own) or design(distinct, own)
            return _with_dense(gather(product, equal.group), values, coefficients, ~repeats)
    return None


def _routine(matrix: Node, coefficients: Node) -> Node:
    """With rows of whole cache lines, since a load that straddles two takes twice as long."""
    count, width = matrix.shape
    padded = aligned_empty((count, width + -width % _CACHE_LINE))
    padded[:, :width], padded[:, width:] = matrix.attr, 0
    column = reshape(concatenate([coefficients, zeros((-width % _CACHE_LINE,))]), (-1, 1))
    return reshape(routine_product(constant(padded), column), (count,))


def product_by_routine(matrix: Node, coefficients: Node) -> Node | None:
    """Code for each of so many columns pays only where it saves a second read from main memory."""
    is_wide = coefficients.size > MOST_FUSED_COLUMNS and matrix.size <= _LARGEST_IN_CACHE
    return _routine(matrix, coefficients) if is_wide else None


def banded_product(matrix: Node, coefficients: Node) -> Node | None:
    """Leaves out the zeros at either end of the rows, as of a triangular factor."""
    values, (count, width) = matrix.attr, matrix.shape
    if min(count, width) < _NARROWEST_BANDED or (values[0, -1] and values[-1, 0]):
        return None
    height = 4 * -(-count // (4 * min(_MOST_BANDS, count // 16)))
    bands = []
    for top in range(0, count, height):
        used = np.flatnonzero(values[top : top + height].any(axis=0))
        start, stop = (int(used[0]) // 8 * 8, int(used[-1]) + 1) if used.size else (0, 1)
        bands.append((values[top : top + height, start:stop], start))
    if sum(band.size for band, _ in bands) > 0.7 * values.size:
        return None
    times = _routine if values.size > LARGEST_COPIED_AGAIN else design
    return concatenate(
        [times(constant(x.copy()), rows(coefficients, at, at + x.shape[1])) for x, at in bands]
    )
