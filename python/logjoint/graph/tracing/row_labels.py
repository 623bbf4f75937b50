"""Refuses keys that pandas would take as labels, where a model would take them as positions.

That holds for bound Series, and for traced vectors that would be Series were they numbers.
"""

from typing import Any

import numpy as np

from logjoint.graph.node import Node, is_elementwise, topological
from logjoint.graph.tracing.branches import series_of_path
from logjoint.graph.tracing.concrete import is_frozen
from logjoint.graph.tracing.entries import Entry
from logjoint.graph.tracing.faults import BadIndexError


def is_shuffled(index: Any) -> bool:
    """Whether a pandas index holds the positions of its rows, in another order."""
    if index.dtype.kind not in "iu" or index.is_monotonic_increasing or not index.is_unique:
        return False
    last = len(index) - 1
    return bool(0 in index and last in index and (index.min(), index.max()) == (0, last))


def label_or_position() -> BadIndexError:
    return BadIndexError(
        "these integers may be labels of the Series or positions in it, and the two differ. Write "
        "series.loc[labels] or series.values[positions], or pass frame.reset_index(drop=True)"
    )


def may_be_labels(key: Any) -> bool:
    """Whether these are integers from the data or from a pandas index."""
    if type(key) is Entry:
        return True
    is_from_data = getattr(key, "is_data", False) and is_frozen(key)
    is_from_pandas = hasattr(type(key), "get_indexer") or hasattr(type(key), "iloc")
    return bool((is_from_data or is_from_pandas) and key.size and np.asarray(key).dtype.kind == "i")


def check_labels(key: Any, index: Any) -> None:
    """Raises if they name other rows as labels, as in `sizes[group]` after value_counts."""
    if type(key) is Entry:
        is_unclear = is_shuffled(index)
    else:
        codes = np.asarray(key).ravel()
        rows = index.get_indexer(codes) if index.is_unique else codes
        is_unclear = rows.min() >= 0 and (rows != codes).any()
    if is_unclear:
        raise label_or_position()


def check_key_of_traced(node: Node, key: Any) -> None:
    if series_of_path() and may_be_labels(key) and (series := _series_behind(node)) is not None:
        series = getattr(series, "pandas_object", series)
        if series is not None:
            check_labels(key, series.index)


def note_series(node: Node, series: Any) -> None:
    """The node holds the values of a Series, bound or not."""
    if node.ndim == 1 and (known := series_of_path()) is not None:
        known[node] = series


def _series_behind(node: Node) -> Any:
    """A Series whose index pandas' arithmetic would hand on to this node, or None."""
    known = series_of_path()
    if not known or node.ndim != 1:
        return None

    def ends_search(x: Node) -> bool:
        return x in known or x.shape != node.shape or x.op == "where" or not is_elementwise(x)

    for each in topological([node], ends_search):
        if not ends_search(each):
            known[each] = next((known[x] for x in each.args if known.get(x) is not None), None)
    return known.get(node)


def without_labels(node: Node) -> Node:
    """The same values as a plain array."""
    if _series_behind(node) is None:
        return node
    twin = Node(node.op, node.args, node.shape, node.attr)
    note_series(twin, None)
    return twin
