"""Every way to make a node, in one place: `from logjoint.graph import build as g`."""

from logjoint.graph.node import Node, apply, as_node, constant, make, placeholder, substitute
from logjoint.graph.ops import special  # noqa: F401 (adds its ops to the table)
from logjoint.graph.ops.calls import callback, random_draw, stream
from logjoint.graph.ops.elementwise import equal_passing_nan, optimistic, where
from logjoint.graph.ops.formula import formula
from logjoint.graph.ops.indexing import gather, scatter
from logjoint.graph.ops.movement import (
    assemble,
    broadcast_to,
    concatenate,
    flip,
    move_axis,
    pick,
    reshape,
    rows,
    stack,
    transpose,
    view,
    zeros,
)
from logjoint.graph.ops.products import matmul
from logjoint.graph.ops.recurrence import recurrence
from logjoint.graph.ops.reduction import logsumexp, reduce_max, reduce_sum
from logjoint.graph.ops.scan import scan

__all__ = [
    "Node",
    "apply",
    "as_node",
    "assemble",
    "broadcast_to",
    "callback",
    "concatenate",
    "constant",
    "equal_passing_nan",
    "flip",
    "formula",
    "gather",
    "logsumexp",
    "make",
    "matmul",
    "move_axis",
    "optimistic",
    "pick",
    "placeholder",
    "random_draw",
    "recurrence",
    "reduce_max",
    "reduce_sum",
    "reshape",
    "rows",
    "scan",
    "scatter",
    "stack",
    "stream",
    "substitute",
    "transpose",
    "view",
    "where",
    "zeros",
]
