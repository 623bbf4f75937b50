"""Evaluates a graph node by node with NumPy: slow, but with no set-up, and the reference."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from logjoint.graph.node import Array, Node, topological
from logjoint.graph.op import OPS


def evaluate(
    roots: Sequence[Node],
    inputs: Mapping[Node, Any] | None = None,
    rng: np.random.Generator | None = None,
) -> list[Array]:
    """The value of each root. Any node may be given a value, not only a placeholder."""
    given = inputs or {}
    values: dict[Node, Array] = {}
    with np.errstate(all="ignore"):
        for node in topological(roots, given.__contains__):
            if node in given:
                value = given[node]
            elif node.op == "placeholder":
                raise ValueError(f"no value was given for the input {node.attr!r}")
            else:
                op, arrays = OPS[node.op], [values[arg] for arg in node.args]
                value = (
                    op.evaluate(node, rng, *arrays) if op.takes_rng else op.evaluate(node, *arrays)
                )
            values[node] = array = np.asarray(value, dtype=np.float64)
            if array.shape != node.shape:
                raise ValueError(f"{node.op}: expected shape {node.shape}, got {array.shape}")
    return [values[root] for root in roots]
