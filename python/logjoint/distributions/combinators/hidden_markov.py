"""Sequences whose elements come from components that a hidden Markov chain picks."""

from collections.abc import Mapping
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from logjoint.distributions.combinators.components import Components
from logjoint.distributions.composed import (
    Composed,
    log_of_probabilities,
    unless_invalid,
    with_shape,
)
from logjoint.distributions.noise import Noise
from logjoint.distributions.supports import Simplex, Support
from logjoint.graph import build as g
from logjoint.graph.node import Node, Shape
from logjoint.graph.ops.markov import sum_over_paths, walk
from logjoint.graph.tracing import Traced, as_node, is_traced


class HiddenMarkov(Composed):
    """A sequence along the last axis, with its hidden states summed out.

    The first state is k with probability `initial[k]`, and j follows i with probability
    `transition[i, j]`. With `time_varying`, `transition[t]` leads from time t to t + 1. Further
    leading axes of either are a batch of sequences. `components` is as for a Mixture, and each
    broadcasts against the value, so its parameters may differ by time and by sequence.
    """

    initial: Any
    transition: Any
    components: Components

    def __init__(
        self, initial: Any, transition: Any, components: Any, *, time_varying: bool = False
    ) -> None:
        super().__init__(initial=initial, transition=transition)
        self._time_varying = time_varying
        (count,) = self._last_axes("initial", 1)
        if self._last_axes("transition", 2)[0] != count or self.transition.ndim < 2 + time_varying:
            expected = f"({'length - 1, ' * time_varying}{count}, {count})"
            raise self._error(
                f"expected transition to end in shape {expected}, got {self.transition.shape}"
            )
        self.components = Components("HiddenMarkov", components, count)

    @property
    def event_ndims(self) -> Mapping[str, int]:  # type: ignore[override]
        return {"initial": 1, "transition": 2 + self._time_varying, "components": 1}

    @property
    def event_shape(self) -> Shape:  # type: ignore[override]
        """The length is 1 unless the parameters give it."""
        if self._time_varying:
            return (self.transition.shape[-3] + 1, *self.components.event_shape)
        return (*(self.components.batch_shape[-1:] or (1,)), *self.components.event_shape)

    @cached_property
    def support(self) -> Support:
        return self.components.support

    def check_parameters(self) -> None:
        self._require_in("initial", Simplex())
        self._require_in("transition", Simplex())
        self.components.check_parameters()

    def _check_event(self, shape: Shape) -> None:
        event = self.event_shape
        if len(shape) < len(event) or event[0] != 1 or self._time_varying:
            super()._check_event(shape)

    def _by_step(self, transition: Any) -> Any:
        return transition if self._time_varying else transition[..., None, :, :]

    def _logpdf(self, x: Any) -> Any:
        logs, moves = self.components.each("logpdf", x), self._by_step(_log(self.transition))
        rank = x.ndim - len(self.event_shape)
        batch, length = np.broadcast_shapes(x.shape[:rank], self.batch_shape), x.shape[rank]
        count = self.initial.shape[-1]
        if isinstance(logs, list):
            emissions = g.stack([_chains_last(each, batch, (length,)) for each in logs])
        else:
            emissions = g.transpose(_chains_last(logs, batch, (length, count)), (1, 0, 2))
        initial = _chains_last(_log(self.initial), batch, (count,))
        if length > 1:
            steps = g.transpose(_chains_last(moves, batch, moves.shape[-3:]), (1, 2, 0, 3))
            total = sum_over_paths(initial, steps, emissions)
        else:
            total = g.logsumexp(initial + g.reduce_sum(emissions, 1), 0)
        total = g.reshape(total, batch)
        traced = is_traced([logs, self.initial, moves])
        return unless_invalid(self._is_valid(), Traced(total) if traced else total.value)

    def _is_valid(self) -> Any:
        rows = Simplex().contains(self.transition)
        return Simplex().contains(self.initial) & rows.all((-2, -1) if self._time_varying else -1)

    def _draw(self, noise: Noise) -> Any:
        shape = noise.shape[: len(noise.shape) - len(self.components.event_shape)]
        given = (self.initial, self._by_step(self.transition), with_shape(noise, shape).uniform())
        states = walk(*map(as_node, given))
        labels = states.value if states.is_constant else Traced(states)
        valid = np.expand_dims(self._is_valid(), -1)
        return self.components.draw(noise, unless_invalid(valid, labels))


def _log(probs: Any) -> Any:
    return log_of_probabilities(probs, probs)


def _chains_last(array: Any, batch: Shape, event: Shape) -> Node:
    whole = g.broadcast_to(as_node(array), (*batch, *event))
    return g.move_axis(g.reshape(whole, (prod(batch), *event)), 0, -1)
