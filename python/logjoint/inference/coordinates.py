"""The coordinates that a chain may move in, and warm-up's choice among them.

Every chain starts in the first. The others are compiled only if some chain turns out to need them.
"""

from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np

from logjoint.graph.node import Array
from logjoint.inference.funnels import DRAWS_USED, Funnels, tuning_stretches
from logjoint.inference.hierarchies import Group
from logjoint.inference.intercepts import Confounded, find_confounded
from logjoint.inference.levels import Levels
from logjoint.inference.once import made_once
from logjoint.inference.rescaling import has_few_strong_levels, would_be_untied
from logjoint.inference.samplers import Kernel
from logjoint.inference.space import Space
from logjoint.inference.standardised import find_standardised
from logjoint.inference.steps import Steps

# How many times as many draws it takes to see a scale's spread as to tune the coordinates.
_LONGER = 7

Turns = list[tuple[Kernel, Array]]


class Kind(IntEnum):
    """Checkpoints hold these numbers."""

    FIRST = 0  # without the funnels of any centred hierarchies
    PLAIN = 1  # the user's own, for hierarchies that are too well measured to have a funnel
    LEVELLED = 2  # the first, with levels apart from their intercepts
    RESCALED = 3  # the same, also for effects that are written as scale * z
    UNMIXED = 4  # the same, also for several effects of each group that are written as z @ matrix


class Coordinates:
    def __init__(self, space: Space, turns: Turns, are_free: bool) -> None:
        self._space, self._turns, self._are_free = space, turns, are_free
        self.first = Steps(space, Funnels(space) if space.groups else None, turns)

    def steps(self, kind: Kind) -> Steps:
        steps: Steps | None = getattr(self, kind.name.lower())
        if steps is None:
            raise ValueError("the checkpoint is in coordinates that this model does not have")
        return steps

    def stretches(self, warmup: int) -> list[range]:
        """The iterations whose draws `retuned` must be given."""
        stretches = tuning_stretches(warmup)
        if not (stretches and self._standardised):
            return stretches if self.first.funnels else []
        *earlier, last = stretches
        start = max([last.stop - _LONGER * len(last), 0, *(stretch.stop for stretch in earlier)])
        return [*(earlier if self.first.funnels else []), range(start, last.stop)]

    def retuned(
        self, draws: Array, point: Array, rng: Any, is_last: bool
    ) -> tuple[Kind, Array] | None:
        """Where a chain in the first coordinates should go on from, if it should change at all."""
        funnels, tuning = self.first.funnels, point[self._space.dimension :]
        if is_last and self._standardised and (change := self._rescale(draws, point, rng)):
            return change
        draws = draws[-DRAWS_USED:]
        if funnels is None:
            return None
        if is_last and funnels.are_needless(draws, tuning):
            funnels.to_user(draws, tuning)
            return Kind.PLAIN, draws[-1]
        point = self.first.tuned(draws, point, rng)
        if is_last and self.levelled:
            return Kind.LEVELLED, self.levelled.entered(point)
        return Kind.FIRST, point

    @made_once
    def plain(self) -> Steps:
        return Steps(self._space, None, self._turns)

    @made_once
    def levelled(self) -> Steps | None:
        return _levelled(self.first, _confounded(self.first), self._turns)

    @property
    def rescaled(self) -> Steps | None:
        return self._wider[Kind.RESCALED].steps

    @property
    def unmixed(self) -> Steps | None:
        return self._wider[Kind.UNMIXED].steps

    @made_once
    def _standardised(self) -> list[Group]:
        return find_standardised(self._space) if self._are_free else []

    @made_once
    def _wider(self) -> dict[Kind, "_Wider"]:
        groups = self._standardised
        mixed = {group.sites[0] for group in groups if group.mixing}
        each = {
            Kind.RESCALED: [group for group in groups if not group.mixing],
            Kind.UNMIXED: [
                group for group in groups if group.mixing or group.sites[0] not in mixed
            ],
        }
        return {kind: _Wider(self._space, groups, self._turns) for kind, groups in each.items()}

    def _rescale(self, draws: Array, point: Array, rng: Any) -> tuple[Kind, Array] | None:
        space, groups, last = self._space, self._standardised, draws[-DRAWS_USED:]
        gradient = partial(self.first.gradient, point=point)
        slopes = gradient(last)
        gaining = [g for g in groups if would_be_untied(space, g, draws, slopes, gradient, rng)]
        kind = Kind.UNMIXED if any(group.mixing for group in gaining) else Kind.RESCALED
        wider = self._wider[kind]
        if not (gaining or any(has_few_strong_levels(space, g, slopes) for g in wider.groups)):
            return None
        entered = wider.entered(last, point[space.dimension :], gaining, rng)
        return None if entered is None else (kind, entered)


class _Wider:
    """With standardised effects as further hierarchies. Untuned, they are as written."""

    def __init__(self, first: Space, groups: list[Group], turns: Turns) -> None:
        self._first, self.groups, self._turns = first, groups, turns

    @made_once
    def steps(self) -> Steps | None:
        if not self.groups:
            return None
        return _levelled(self._unlevelled, self._confounded, self._turns) or self._unlevelled

    def entered(self, draws: Array, tuning: Array, gaining: list[Group], rng: Any) -> Array | None:
        """The last of the draws, which are in the first coordinates, if there is any to tune."""
        old = len(tuning) // 2
        is_tuned = np.repeat(
            [True, *(group in gaining for group in self.groups)],
            [old, *(group.size for group in self.groups)],
        )
        # Few levels say little of their scale, but what trades off with an intercept is an effect.
        for one in self._confounded:
            is_tuned[one.effects] = True
        if not (is_tuned[old:].any() and self.steps):
            return None
        padded = np.pad(tuning.reshape(2, old), [(0, 0), (0, len(is_tuned) - old)])
        point = self._unlevelled.tuned(draws, np.append(draws[-1], padded), rng, is_tuned)
        return self.steps.entered(point)

    @made_once
    def _unlevelled(self) -> Steps:
        first = self._first
        space = Space(first.graph, first.sites, [*first.groups, *self.groups], first.discrete)
        return Steps(space, Funnels(space), self._turns)

    @made_once
    def _confounded(self) -> list[Confounded]:
        return _confounded(self._unlevelled)


def _confounded(steps: Steps) -> list[Confounded]:
    return find_confounded(steps.space, steps.funnels, steps.gradient) if steps.funnels else []


def _levelled(steps: Steps, confounded: list[Confounded], turns: Turns) -> Steps | None:
    if not (confounded and steps.funnels):
        return None
    return Steps(steps.space, steps.funnels, turns, Levels(steps.space, steps.funnels, confounded))
