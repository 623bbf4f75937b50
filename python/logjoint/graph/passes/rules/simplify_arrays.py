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
from logjoint.graph.ops.indexing import has_fixed_rows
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
from logjoint.graph.ops.recurrence import IN_BLOCKS
from logjoint.graph.ops.reduction import reduce_sum
from logjoint.graph.passes.rules import carries
from logjoint.graph.passes.rules.shifts import join_shifted_parts
from logjoint.graph.passes.rules.switches import sum_each_side
from logjoint.graph.strides import compose, placed, row_major

_MOST_PARTS_SEARCHED = 32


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


def _stack_of_neighbours(node: Node) -> Node | None:
    """[x[2], x[3], x[4]] is x[2:5]."""
    first = node.args[0]
    if first.op != "view" or len(node.args) != node.size:
        return None
    start = first.attr.offset
    for k, (part, at) in enumerate(zip(node.args, node.attr, strict=True)):
        is_next = part.op == "view" and part.attr.offset == start + k and at.offset == k
        if not (is_next and part.args == first.args and part.size == 1):
            return None
    return strided(first.args[0], row_major(node.shape)._replace(offset=start), node.shape)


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


def _recurrence(node: Node) -> Node | None:
    backwards, method = node.attr
    return (
        None
        if method == IN_BLOCKS
        else make(node.op, node.args, node.shape, (backwards, IN_BLOCKS))
    )


def _scan_of_data(node: Node) -> Node | None:
    if not all(arg.is_constant for arg in node.args) or node.attr.links is not None:
        return None
    is_random = any(OPS[x.op].takes_rng for x in topological(node.attr.results))
    return None if is_random else constant(evaluate([node])[0])


ARRAY_RULES: dict[str, list[Rule]] = {
    "view": [_view_of_view, _view_of_assembled, carries.view_of_function_of_states],
    "broadcast": [_broadcast_of_broadcast],
    "assemble": [_stack_of_neighbours, _assemble, join_shifted_parts],
    "sum": [_sum, sum_each_side],
    "recurrence": [carries.product_of_exponentials, _recurrence],
    "scan": [_scan_of_data, carries.carry_inner_value],
}
