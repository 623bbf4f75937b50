"""Symbolic arrays with NumPy's surface, bound data, and branches on parameters."""

# Importing these modules fills the tables that `Traced` dispatches to.
from logjoint.graph.tracing import (  # noqa: F401
    functions,
    linalg,
    numerics,
    ordering,
    products,
    shapes,
    special,
    ufunc_methods,
)
from logjoint.graph.tracing.binding import bind_data
from logjoint.graph.tracing.branches import (
    MAX_PATHS,
    Path,
    condition_of,
    decisions,
    explore,
    is_tracing,
    merge,
)
from logjoint.graph.tracing.data import Array, Data, asarray, zeros
from logjoint.graph.tracing.explanations import explained
from logjoint.graph.tracing.faults import TracingError
from logjoint.graph.tracing.frames import Table
from logjoint.graph.tracing.traced import (
    Traced,
    as_node,
    as_operand,
    as_traced,
    is_traced,
    symbol,
)

__all__ = [
    "MAX_PATHS",
    "Array",
    "Data",
    "Path",
    "Table",
    "Traced",
    "TracingError",
    "as_node",
    "as_operand",
    "as_traced",
    "asarray",
    "bind_data",
    "condition_of",
    "decisions",
    "explained",
    "explore",
    "functions",
    "is_traced",
    "is_tracing",
    "merge",
    "symbol",
    "zeros",
]
