"""Finds standard normal matrices that the model turns into several effects for each group.

Varying intercepts and slopes are usually written as `z @ (scales[:, None] * L).T`, or with the
scales applied afterwards, or column by column. Each effect is then its own `z` times a diagonal
element, plus a location that is made of the `z` before it: a hierarchy of one level for each.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import Array, Node
from logjoint.inference.hierarchies import Group, Mixing
from logjoint.inference.space import Space
from logjoint.modeling.site_graph import SiteGraph

_MOST_EFFECTS = 8
# In a long Python loop, the first turns stand for the rest.
_MOST_NODES = 500


class _Effects(NamedTuple):
    """A node of which each element is one of the effects of some group."""

    labels: Array  # which effect
    matrix: Node | None  # from a group's `z` to its effects, unless they are the same


def as_correlated(
    space: Space, site: SiteGraph, order: list[Node], varying: set[Node], tainted: set[Node]
) -> Group | None:
    """The site is a standard normal. Its scales must not be among the `tainted`."""
    if len(site.shape) != 2 or not 1 < min(site.shape) <= min(_MOST_EFFECTS, max(site.shape) - 1):
        return None
    count, axis = min(site.shape), int(np.argmin(site.shape))
    known = {site.value: _Effects(np.indices(site.shape)[axis], None)}
    matrix, scales = None, defaultdict[int, dict[Any, Node]](dict)
    for node in order:
        if len(known) > _MOST_NODES:
            break
        for position, arg in enumerate(node.args):
            if (effects := known.get(arg)) is None:
                continue
            other = node.args[position - 1]
            if node.op == "view" or (node.op == "gather" and other.is_constant):
                known[node] = effects._replace(labels=evaluate([node], {arg: effects.labels})[0])
            elif other in tainted:
                continue
            elif node.op == "mul" and other in varying and other.size <= count:
                for label, scale in _scales(effects.labels, other):
                    scales[label][factor_key(scale)] = scale
            elif node.op == "matmul" and (mixed := _mixed(effects, other, position, count)):
                known[node], matrix = mixed, mixed.matrix
    if scales and [len(scales[label]) for label in range(count)] != [1] * count:
        return None
    matrix = matrix or g.constant(np.eye(count))
    if scales:
        matrix *= g.stack([scale for label in range(count) for scale in scales[label].values()])
    return _group(space, site, matrix, axis)


def factor_key(factor: Node) -> Any:
    """The same each time that the model takes the same elements of an array."""
    return (factor.args[0], factor.attr) if factor.op == "view" else factor


def _scales(labels: Array, factor: Node) -> list[tuple[int, Node]]:
    """Each effect with each element of the factor that multiplies it."""
    pairs = labels * factor.size + np.arange(factor.size).reshape(factor.shape)
    found = np.divmod(np.unique(pairs[np.isfinite(pairs)]).astype(int), factor.size)
    return [(int(label), g.pick(factor, np.array(at))) for label, at in zip(*found, strict=True)]


def _mixed(effects: _Effects, other: Node, position: int, count: int) -> _Effects | None:
    """Their product with a square matrix, if it runs over each group's effects."""
    labels = effects.labels.T if position else effects.labels
    if other.shape != (count, count) or not (labels == np.arange(count)).all():
        return None
    matrix = g.transpose(other) if position else other
    return effects._replace(matrix=g.matmul(effects.matrix, matrix) if effects.matrix else matrix)


def _group(space: Space, site: SiteGraph, matrix: Node, axis: int) -> Group | None:
    """Nothing unless the matrix is triangular, with a diagonal that the latents change."""
    points = np.random.default_rng(0).uniform(-1, 1, (2, space.dimension))
    resolved, count = space.resolve([matrix]), matrix.shape[0]
    one, other = (evaluate(resolved, {space.x: point})[0] for point in points)
    is_lower = np.tril(one, -1).any()
    if (is_lower and np.triu(one, 1).any()) or not np.abs(np.diag(one - other)).min() > 1e-9:
        return None
    effects = range(count)[:: -1 if is_lower else 1]
    weights = {
        k: {j: g.pick(matrix, np.array(j * count + k)) for j in effects if j != k and one[j, k]}
        for k in effects
    }
    diagonal = g.pick(matrix, np.expand_dims(np.arange(count) * (count + 1), 1 - axis))
    return Group([site], False, [diagonal], True, Mixing(site.shape, axis, weights))
