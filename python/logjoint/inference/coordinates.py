"""The coordinates that a chain may move in, and warm-up's choice among them.

Every chain starts in the first. The others are compiled only if some chain turns out to need them.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np

from logjoint.graph.node import Array
from logjoint.inference.funnels import MANY_GROUPS, Funnels, tuning_stretches
from logjoint.inference.hierarchies import Group
from logjoint.inference.intercepts import Confounded, find_confounded
from logjoint.inference.levels import Levels
from logjoint.inference.samplers import Kernel
from logjoint.inference.space import Space
from logjoint.inference.standardised import find_standardised
from logjoint.inference.steps import Steps

# A standardised effect is rescaled where its posterior has this many times its prior's precision.
_STRONG_DATA = 4.0


class Kind(IntEnum):
    """Checkpoints hold these numbers."""

    FIRST = 0  # without the funnels of any centred hierarchies
    PLAIN = 1  # the user's own, for hierarchies that are too well measured to have a funnel
    LEVELLED = 2  # the first, with levels apart from their intercepts
    RESCALED = 3  # the same, also for effects that are written as scale * z


class Coordinates:
    def __init__(self, space: Space, turns: list[tuple[Kernel, Array]], are_free: bool) -> None:
        self._space, self._turns, self._are_free = space, turns, are_free
        self.first = Steps(space, Funnels(space) if space.groups else None, turns)

    def steps(self, kind: Kind) -> Steps:
        steps: Steps | None = getattr(self, kind.name.lower())
        if steps is None:
            raise ValueError("the checkpoint is in coordinates that this model does not have")
        return steps

    def stretches(self, warmup: int) -> list[range]:
        """The iterations whose draws `retuned` must be given."""
        if self.first.funnels:
            return tuning_stretches(warmup)
        return tuning_stretches(warmup)[-1:] if self._standardised else []

    def retuned(
        self, draws: Array, point: Array, rng: Any, is_last: bool
    ) -> tuple[Kind, Array] | None:
        """Where a chain in the first coordinates should go on from, if it should change at all."""
        funnels, tuning = self.first.funnels, point[self._space.dimension :]
        if is_last and self._has_strong_data(draws, point) and self.rescaled:
            return Kind.RESCALED, self.rescaled.entered(self._tuned_wider(draws, tuning, rng))
        if funnels is None:
            return None
        if is_last and funnels.are_needless(draws, tuning):
            funnels.to_user(draws, tuning)
            return Kind.PLAIN, draws[-1]
        point = self.first.tuned(draws, point, rng)
        if is_last and self.levelled:
            return Kind.LEVELLED, self.levelled.entered(point)
        return Kind.FIRST, point

    @cached_property
    def plain(self) -> Steps:
        return Steps(self._space, None, self._turns)

    @cached_property
    def levelled(self) -> Steps | None:
        return self._levelled(self.first, self._confounded(self.first))

    @cached_property
    def rescaled(self) -> Steps | None:
        count = sum(group.size for group in self._space.groups)
        is_new = any(one.effects[0] >= count for one in self._wider_confounded)
        return self._levelled(self._wider, self._wider_confounded) if is_new else None

    def _confounded(self, steps: Steps) -> list[Confounded]:
        return find_confounded(steps.space, steps.funnels, steps.gradient) if steps.funnels else []

    def _levelled(self, steps: Steps, confounded: Sequence[Confounded]) -> Steps | None:
        if not (confounded and steps.funnels):
            return None
        levels = Levels(steps.space, steps.funnels, confounded)
        return Steps(steps.space, steps.funnels, self._turns, levels)

    @cached_property
    def _standardised(self) -> list[Group]:
        return find_standardised(self._space) if self._are_free else []

    def _has_strong_data(self, draws: Array, point: Array) -> bool:
        """The variance of a slope is the mean curvature."""
        few = [
            g
            for g in self._standardised
            if max(len(g.sites), *g.sites[0].shape[:1], 0) < MANY_GROUPS
        ]
        if not few:
            return False
        precisions = self.first.gradient(draws, point).var(axis=0)
        each = (precisions[self._space.coordinates_of(group.sites)].mean() for group in few)
        return any(precision > _STRONG_DATA for precision in each)

    @cached_property
    def _wider(self) -> Steps:
        """With the standardised effects as further hierarchies. Untuned, they are as written."""
        first = self._space
        space = Space(
            first.graph, first.sites, [*first.groups, *self._standardised], first.discrete
        )
        return Steps(space, Funnels(space), self._turns)

    @cached_property
    def _wider_confounded(self) -> list[Confounded]:
        return self._confounded(self._wider)

    def _tuned_wider(self, draws: Array, tuning: Array, rng: Any) -> Array:
        # Only what shares a level with an intercept is surely an effect. The steps of a random
        # walk are written in the same way, and mix best as they are.
        old, new = len(tuning) // 2, sum(group.size for group in self._standardised)
        is_tuned = np.arange(old + new) < old
        is_tuned[np.concatenate([one.effects for one in self._wider_confounded])] = True
        padded = np.pad(tuning.reshape(2, old), [(0, 0), (0, new)])
        return self._wider.tuned(draws, np.append(draws[-1], padded), rng, is_tuned)
