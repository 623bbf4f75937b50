"""The alternatives of a mixture or a hidden Markov model, however they were given."""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from logjoint.distributions.base import Distribution, shape_of
from logjoint.distributions.composed import can_be_sliced, draw_from, with_shape
from logjoint.distributions.family import Family
from logjoint.distributions.multivariate.categories import take_entries
from logjoint.distributions.noise import Noise
from logjoint.distributions.supports import Bounded, Integers, Interval, Real, Support, WithAtoms
from logjoint.errors import ModelError

# Up to this many components are computed one by one, in a single loop over the values.
_MOST_SEPARATE = 16


class Components(Distribution):
    """A list of distributions, or one whose last batch axis runs over the components.

    The batch shape is that of one component.
    """

    def __init__(self, owner: str, given: Any, count: int) -> None:
        self._count = count
        self._is_list = not isinstance(given, Distribution)
        members = list(given) if isinstance(given, Sequence) else [given]
        if not all(isinstance(member, Distribution) for member in members):
            raise ModelError(
                f"{owner}: expected a distribution or a list of them as components, got {given!r}"
            )
        found = (len(members),) if self._is_list else given.batch_shape[-1:]
        if found != (count,):
            got = f"{len(members)}" if self._is_list else f"batch shape {given.batch_shape}"
            raise ModelError(
                f"{owner}: expected {count} components, in a list or along the last axis of one "
                f"distribution's parameters, got {got}"
            )
        self._members: list[Distribution] = members
        kinds = {(member.event_shape, member.is_discrete) for member in members}
        if len(kinds) > 1:
            raise ModelError(
                f"{owner}: expected components that are all discrete or all continuous, with "
                f"values of one shape, got {members}"
            )
        self.event_shape = members[0].event_shape

    @property
    def parameters(self) -> dict[str, Any]:
        return {str(number): member for number, member in enumerate(self._members)}

    @property
    def batch_shape(self) -> tuple[int, ...]:
        if self._is_list:
            return self._broadcast({name: x.batch_shape for name, x in self.parameters.items()})
        return self._members[0].batch_shape[:-1]

    @cached_property
    def support(self) -> Support:
        supports = [member.support for member in self._members]
        if all(type(support) is Real for support in supports):
            return supports[0]
        bounds = [getattr(supports[0], side, None) for side in ("lower", "upper", "total")]
        if not self._is_list and any(bound is not None and shape_of(bound) for bound in bounds):
            supports = [member.support for member in self._separate or self._sliced()]
        return hull(supports)

    @property
    def can_sample(self) -> bool:
        return all(member.can_sample for member in self._members)

    def map_parameters(self, change: Callable[[Any, int], Any]) -> "Components":
        own = 0 if self._is_list else 1
        members = [x.map_parameters(lambda v, ndim: change(v, ndim + own)) for x in self._members]
        return Components("Components", members if self._is_list else members[0], self._count)

    def each(self, method: str, *values: Any) -> Any:
        """A method's result for every component: a list, or an array with them on the last axis."""
        if self._separate:
            return [getattr(member, method)(*values) for member in self._separate]
        axis = -1 - len(self.event_shape)
        spread = [None if value is None else np.expand_dims(value, axis) for value in values]
        return getattr(self._members[0], method)(*spread)

    def stacked(self, method: str, *values: Any) -> Any:
        """The same, always as an array."""
        results = self.each(method, *values)
        return np.stack(np.broadcast_arrays(*results), -1) if self._separate else results

    def draw(self, noise: Noise, labels: Any) -> Any:
        """A value from the component that each label names."""
        if not self._is_list and isinstance(family := self._members[0], Family):
            return draw_from(noise, self._chosen(family, labels)) + 0 * labels
        ones = (1,) * len(self.event_shape)
        labels = np.reshape(labels, (*np.shape(labels), *ones))
        if self._separate:
            draws = [draw_from(noise, member) for member in self._separate]
            result = draws[0] + 0 * labels
            for number, drawn in enumerate(draws[1:], 1):
                result = np.where(labels == number, drawn, result)
            return result
        axis = len(noise.shape) - len(ones)
        shape = (*noise.shape[:axis], self._count, *noise.shape[axis:])
        chosen = np.expand_dims(labels, axis) == np.arange(self._count).reshape(-1, *ones)
        drawn = draw_from(with_shape(noise, shape), self._members[0])
        return np.where(chosen, drawn, 0).sum(axis=axis) + 0 * labels

    def __repr__(self) -> str:
        return repr(self._members if self._is_list else self._members[0])

    @cached_property
    def _separate(self) -> list[Distribution] | None:
        if self._is_list:
            return self._members
        can_slice = self._count <= _MOST_SEPARATE and can_be_sliced(self._members[0])
        return self._sliced() if can_slice else None

    @staticmethod
    def _chosen(family: Family, labels: Any) -> Family:
        """The family at each label's own parameters, so that one draw serves any number of them."""
        positions = np.where(labels >= 0, labels, 0.0)  # A label is NaN if its weights are invalid.

        def take(value: Any, _: int) -> Any:
            if not (shape := shape_of(value)):
                return value
            return value[..., 0] if shape[-1] == 1 else take_entries(value, positions)

        return family.map_parameters(take)

    def _sliced(self) -> list[Distribution]:
        def component(number: int) -> Distribution:
            def take(value: Any, event_ndim: int) -> Any:
                axis = len(shape_of(value)) - event_ndim - 1
                if axis < 0:
                    return value
                taken = value[(slice(None),) * axis + (min(number, value.shape[axis] - 1),)]
                return float(taken) if isinstance(taken, np.generic) else taken

            return self._members[0].map_parameters(take)

        return [component(number) for number in range(self._count)]


def hull(supports: Sequence[Support]) -> Support:
    """The least support of one kind that holds all of these."""
    first = supports[0]
    if not all(isinstance(support, Interval | Integers) for support in supports):
        if any(type(support) is not type(first) for support in supports):
            raise ModelError(f"expected components on the same kind of set, got {list(supports)}")
        return type(first)() if isinstance(first, Bounded) else first

    def widest(side: str, choose: Any) -> Any:
        bounds = [getattr(support, side) for support in supports]
        kinds = set(map(type, bounds))
        if type(None) in kinds:
            return None
        if kinds == {float}:
            return min(bounds) if side == "lower" else max(bounds)
        return reduce(lambda a, b: a if a is b else choose(a, b), bounds)

    has_atoms = any(isinstance(support, WithAtoms) for support in supports)
    kind = Integers if first.is_discrete else WithAtoms if has_atoms else Interval
    return kind(widest("lower", np.minimum), widest("upper", np.maximum))
