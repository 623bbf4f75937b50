"""Local rules for the ops that are not elementwise."""

import math

import numpy as np

from logjoint.graph.builder import Rule
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import (
    Node,
    constant,
    make,
    remake,
    topological,
)
from logjoint.graph.op import OPS
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.indexing import gather, has_fixed_rows
from logjoint.graph.ops.movement import (
    broadcast_to,
    evenly_picked,
    is_tiled,
    owners,
    placement_in_source,
    reshape,
    source_of_reshapes,
    strided,
    zeros,
)
from logjoint.graph.ops.products import design, matmul
from logjoint.graph.ops.recurrence import IN_BLOCKS
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.passes.affine import through_constant_map
from logjoint.graph.passes.rules import carries
from logjoint.graph.passes.rules.shifts import join_shifted_parts
from logjoint.graph.passes.rules.switches import sum_each_side
from logjoint.graph.strides import compose, placed

_MOST_PARTS_SEARCHED = 32
_FEWEST_ROWS = 32
_LARGEST_INVERTED, _WORST_CONDITION_INVERTED = 128, 1e4


def _view_of_view(node: Node) -> Node | None:
    (x,) = node.args
    if x.op not in ("view", "broadcast"):
        return None
    both = compose(placement_in_source(x), x.shape, node.attr, node.shape)
    return both and strided(x.args[0], both, node.shape)


def _broadcast_of_broadcast(node: Node) -> Node | None:
    (x,) = node.args
    return broadcast_to(x.args[0], node.shape) if x.op == "broadcast" else None


def _view_of_assembled(node: Node) -> Node | None:
    (whole,) = node.args
    if (
        whole.op != "assemble"
        or len(whole.args) > _MOST_PARTS_SEARCHED
        or whole.size > 64 * node.size + 1024
    ):
        return None
    owner = owners(whole.attr, tuple(part.shape for part in whole.args), whole.size)
    if owner is None:
        return None
    picked = placed(owner, node.attr, node.shape)
    if picked.min() != picked.max():
        return None
    part, at = whole.args[picked.flat[0]], whole.attr[picked.flat[0]]
    within = np.empty(whole.size, np.intp)
    placed(within, at, part.shape)[...] = np.arange(part.size).reshape(part.shape)
    return evenly_picked(part, placed(within, node.attr, node.shape))


def _assemble(node: Node) -> Node | None:
    if len(node.args) > 4 or not is_tiled(node):
        return None
    if len(node.args) == 2 and (states := carries.all_states(node)):
        return states
    # Data with a parameter or two in it, such as a lagged series, need not be copied.
    varying = [k for k, part in enumerate(node.args) if not part.is_constant]
    if node.size < 16 or any(node.args[k].size > 1 for k in varying):
        return None
    total = remake(node, [part if part.is_constant else zeros(part.shape) for part in node.args])
    for k in varying:
        is_here = (np.arange(node.size) == node.attr[k].offset).reshape(node.shape)
        total = where(is_here, node.args[k], total)
    return total


def _sum(node: Node) -> Node | None:
    (x,), axes = node.args, node.attr
    if x.op == "neg":
        return -reduce_sum(x.args[0], axes)
    if x.op == "broadcast":
        source = x.args[0]
        inner = (
            reshape(source, (1,) * (x.ndim - source.ndim) + source.shape) if source.shape else None
        )
        if inner is None:
            return broadcast_to(source * float(x.size // node.size), node.shape)
        copies = math.prod(x.shape[axis] // inner.shape[axis] for axis in axes)
        return broadcast_to(reduce_sum(inner, axes) * float(copies), node.shape)
    if x.op == "mul" and not x.args[1].shape:
        return reduce_sum(x.args[0], axes) * x.args[1]
    if x.op == "scatter" and not node.shape and has_fixed_rows(x):
        return reduce_sum(x.args[0])
    if not node.shape and (source_of_reshapes(x) is not x or x.op == "sum"):
        return reduce_sum(x.args[0])
    return None


def _design(node: Node) -> Node | None:
    """Leaves out the columns whose coefficients the data switch off."""
    matrix, coefficients = node.args
    if coefficients.op != "mul" or not (switches := coefficients.args[1]).is_constant:
        return None
    if (
        switches.shape != coefficients.shape
        or not 0 < np.count_nonzero(switches.attr) < switches.size
    ):
        return None
    if not np.isfinite(matrix.attr).all():
        return None
    kept = np.flatnonzero(switches.attr)
    # What is left out is 0, or a NaN that must still reach every row.
    left_out = reduce_sum(gather(coefficients, np.flatnonzero(switches.attr == 0)))
    return design(constant(matrix.attr[..., kept]), gather(coefficients, kept)) + left_out


def _sum_along_rows(node: Node) -> Node | None:
    """`(X * b).sum(axis=1)` is `X @ b`."""
    (x,) = node.args
    if x.op != "mul" or x.ndim != 2 or node.attr != (1,) or node.size < _FEWEST_ROWS:
        return None
    data, row = x.args
    is_product = data.is_constant and data.shape == x.shape and row.shape[-1:] == (row.size,)
    return matmul(data, reshape(row, (row.size,))) if is_product and row.size > 1 else None


def _product_with_scaled_data(node: Node) -> Node | None:
    """(c A) B is c (A B), where the product is smaller than the data."""
    for k, x in enumerate(node.args):
        if x.op == "mul" and x.args[0].is_constant and not x.args[1].shape and node.size < x.size:
            data, factor = x.args
            return remake(node, (node.args[0], data) if k else (data, node.args[1])) * factor
    return None


def _solve_with_data(node: Node) -> Node | None:
    """A product with the inverse, where that is accurate: no row then waits for the one before."""
    factor, b = node.args
    size = factor.shape[-1]
    if not factor.is_constant or factor.ndim > 2 or size > _LARGEST_INVERTED:
        return None
    inverse = make(node.op, (factor, constant(np.eye(size))), factor.shape, node.attr)
    condition = np.abs(inverse.value).sum(axis=1).max() * np.abs(factor.value).sum(axis=1).max()
    return matmul(inverse, b) if condition < _WORST_CONDITION_INVERTED else None


def _recurrence(node: Node) -> Node | None:
    backwards, method = node.attr
    return (
        None
        if method == IN_BLOCKS
        else make(node.op, node.args, node.shape, (backwards, IN_BLOCKS))
    )


def _scan_of_data(node: Node) -> Node | None:
    if not all(arg.is_constant for arg in node.args):
        return None
    is_random = any(OPS[x.op].takes_rng for x in topological(node.attr.results))
    return None if is_random else constant(evaluate([node])[0])


ARRAY_RULES: dict[str, list[Rule]] = {
    "view": [_view_of_view, _view_of_assembled, carries.view_of_function_of_states],
    "broadcast": [_broadcast_of_broadcast],
    "assemble": [_assemble, join_shifted_parts],
    "sum": [_sum_along_rows, _sum, sum_each_side],
    "design": [through_constant_map, _design],
    "matmul": [through_constant_map, _product_with_scaled_data],
    "lu_solve": [through_constant_map],
    "solve_lower": [through_constant_map, _solve_with_data],
    "recurrence": [carries.product_of_exponentials, _recurrence],
    "scan": [_scan_of_data, carries.carry_inner_value],
}
