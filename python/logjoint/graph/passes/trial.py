"""A guess at whether a fast form will mostly work, since each point where it fails costs double."""

import numpy as np

from logjoint.graph.node import Array, Node, constant, substitute, topological

_MOST_NODES = 200
_NOT_TRIED = ("callback", "random_draw", "scan")


def is_finite_at_trial_point(node: Node) -> bool:
    """With small, positive inputs, which suit scales, chances and correlations alike."""
    order = topological([node])
    if len(order) > _MOST_NODES or any(x.op in _NOT_TRIED for x in order):
        return False
    inputs = (x for x in order if x.op == "placeholder")
    trial = {x: constant(_scattered(x.size).reshape(x.shape)) for x in inputs}
    return bool(np.isfinite(substitute([node], trial)[0].value).all())


def _scattered(count: int) -> Array:
    """From 0.1 to 0.9, with no pattern that would make a matrix of them singular."""
    return 0.1 + 0.8 * np.sin(np.arange(count) ** 2.0) ** 2
