"""Whether effects that are written as `scale * z` would mix better in funnel-free coordinates.

As written, the data tie the scale to every `z` at once. Those coordinates untie it, as long as the
data speak of each effect apart. Where they do not, as of the steps of a random walk, the effects
would hold the scale instead, and far more tightly. Warm-up can see that beforehand: the scale then
ranges more widely than the effects' information about it would let it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from logjoint.graph.batching import batch
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import Array, placeholder
from logjoint.inference.funnels import MANY_GROUPS, probe_steps
from logjoint.inference.hierarchies import Group
from logjoint.inference.space import Space

# Effects are well measured where their posterior has this many times their prior's precision.
_STRONG_DATA = 4.0
# The variance of a log scale times the information on it, which is about 1 if nothing competes.
_MOST_EXCESS = 2.7
# With less on the scale, it is hardly tied as it is written.
_LEAST_INFORMATION = 6.0
# Where the data speak mostly of sums of effects, they must be strong, or rescaling makes a funnel.
_MOST_COUPLING, _LEAST_SHARE_IF_COUPLED = 4.0, 0.65


def has_few_strong_levels(space: Space, group: Group, slopes: Array) -> bool:
    """The variance of a slope is the mean curvature."""
    is_few = max(len(group.sites), *group.sites[0].shape[:1], 0) < MANY_GROUPS
    return is_few and bool(
        slopes[:, space.coordinates_of(group.sites)].var(axis=0).mean() > _STRONG_DATA
    )


def would_be_untied(
    space: Space,
    group: Group,
    draws: Array,
    slopes: Array,
    gradient: Callable[[Array], Array],
    rng: Any,
) -> bool:
    """The `slopes` are those at the last few of the draws."""
    if not group.is_only_scaled:
        return False
    where, points = space.coordinates_of(group.sites), draws[-len(slopes) :].copy()
    with np.errstate(all="ignore"):
        steps = probe_steps(slopes[:, where], rng)
        points[:, where] += steps
        # The data's curvature along each effect, give or take that between it and the others.
        probes = (slopes - gradient(points))[:, where] / steps - 1
        curvature = probes.mean(axis=0)
        data_share = 1 - 1 / np.maximum(1 + curvature, 1)
        information = 2 * data_share**2
        is_coupled = probes.var(axis=0).sum() > _MOST_COUPLING * (curvature**2).sum()
        if not information.sum() > _LEAST_INFORMATION or (
            is_coupled and data_share.mean() < _LEAST_SHARE_IF_COUPLED
        ):
            return False
        rows = placeholder(draws.shape)
        (scales,) = evaluate(batch(space.resolve([group.scale()]), {space.x: rows}), {rows: draws})
        scales = scales.reshape(len(draws), -1)
        _, first, which = np.unique(scales[-1], return_index=True, return_inverse=True)
        which, scales = np.broadcast_to(which, where.shape), scales[:, first]
        # Unlike the variance of the logarithm, this makes little of the time spent near 0.
        spread = scales.var(axis=0) / (scales**2).mean(axis=0)
        excess = spread * np.bincount(which, information)
    # Scales of one effect each may still move together, which this would not see.
    return bool(np.bincount(which).min() > 1 and excess.mean() < _MOST_EXCESS)
