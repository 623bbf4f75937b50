"""Coordinates in which a grouping with few levels does not drag an intercept along.

The data fix only the sum of an intercept and the effects' common level. The level alone is as free
as the scale lets it be, so the two lie on a ridge whose length changes with the scale: a funnel
that no single effect shows. Here the intercept's coordinate stands for that sum, and the level is
drawn out to its conditional standard deviation.

This comes before the coordinates of `funnels`, and uses the precisions and centres tuned there. For
a normal likelihood and one grouping, the result is exactly a standard normal given the scale.
"""

from collections.abc import Sequence

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import Array, Node
from logjoint.inference.funnels import Funnels
from logjoint.inference.intercepts import Confounded
from logjoint.inference.space import RowFunction, Space
from logjoint.modeling.site_graph import total


class Levels:
    def __init__(self, space: Space, funnels: Funnels, confounded: Sequence[Confounded]) -> None:
        self._x, self._tuning = space.x, funnels.tuning
        locs, scales = funnels.parents()
        forth, back, log_stretches, changed = [], [], [], []
        for effects, intercepts, weights, variance in confounded:
            z, loc, scale = (
                g.pick(space.x, funnels.where[effects]),
                *(g.pick(node, effects) for node in (locs, scales)),
            )
            precision, centre = (
                g.pick(funnels.tuning, k + effects) for k in (0, len(funnels.where))
            )
            gain = 1.0 + precision * g.apply("square", scale)
            # How z follows a shift of the centres, and what each centre says of the level.
            response, evidence = precision * scale / g.apply("sqrt", gain), precision / gain
            conditional, marginal = (1 / variance + g.reduce_sum(p) for p in (precision, evidence))
            stretch = g.apply("sqrt", conditional / marginal)
            offset, along = g.reduce_sum(evidence * (centre - loc)), g.reduce_sum(response * z)
            # The effects' weighted mean distance from their centres.
            level = (along / stretch - offset) / marginal
            forth += [response * ((along / (1 + stretch) - offset) / marginal), -level * weights]
            own = (along + offset * (stretch * stretch - 1)) / stretch
            back += [
                response * ((offset - own / (1 + stretch)) / marginal),
                (along - offset) / conditional * weights,
            ]
            changed += [funnels.where[effects], intercepts]
            log_stretches.append(g.apply("log", stretch))
        index, log_volume = np.concatenate(changed), total(log_stretches)
        unlevelled, self._levelled = (
            space.x + g.scatter(g.concatenate(changes), index, space.dimension)
            for changes in (forth, back)
        )
        (log_density,) = g.substitute([funnels.log_density], {space.x: unlevelled})
        self.log_density: Node = log_density + log_volume
        self._undo = RowFunction([space.x, funnels.tuning], [unlevelled, log_volume])

    def from_funnels(self, point: Array) -> Array:
        """Takes and gives a chain's whole vector."""
        x, tuning = np.split(point, [self._x.size])
        (levelled,) = evaluate([self._levelled], {self._x: x, self._tuning: tuning})
        return np.concatenate([levelled, tuning])

    def to_funnels(self, draws: Array, tuning: Array) -> Array:
        """Changes the draws in place. Returns what their log density loses by it."""
        draws[:], log_volume = self._undo(draws, tuning)
        return log_volume
