"""The compiled steps of an iteration, in the user's coordinates or in funnel-free ones."""

from typing import Any

import numpy as np

from logjoint import _core
from logjoint.graph.node import Array
from logjoint.inference.angles import Mirror, angle_coordinates
from logjoint.inference.blocks import Block, Elementwise, Joint
from logjoint.inference.funnels import Funnels
from logjoint.inference.improper import Drift
from logjoint.inference.levels import Levels
from logjoint.inference.once import made_once
from logjoint.inference.samplers import NUTS, Kernel, Slice
from logjoint.inference.space import RowFunction, Space
from logjoint.inference.starts import Starts


class Steps:
    """A point is a chain's whole vector: the flat one, then any tuning of its funnels."""

    def __init__(
        self,
        space: Space,
        funnels: Funnels | None,
        turns: list[tuple[Kernel, Array]],
        levels: Levels | None = None,
    ) -> None:
        self.space, self.funnels, self._levels = space, funnels, levels
        self._vectors = [space.x, funnels.tuning] if funnels else [space.x]
        self._target = (levels or funnels or space).log_density
        self._starts = Starts(space, funnels)
        self._blocks: list[Block] = []
        if (angles := angle_coordinates(space)).size:
            self._blocks.append(Mirror(angles, self._vectors, self._target))
        for kernel, where in turns:
            common = where, self._vectors, self._target
            if isinstance(kernel, Slice):
                self._blocks.append(Elementwise(kernel, *common, self._starts.bounds))
            else:
                self._blocks.append(Joint(kernel, *common, self._starts.prior_shape))
        last = self._blocks[-1] if self._blocks else None
        self._reports_log_density = isinstance(last, Joint) and last.is_whole
        joint = (block for block in self._blocks if isinstance(block, Joint))
        self._nuts = [block for block in joint if isinstance(block.kernel, NUTS)]
        self.drift = Drift(space, self._height, self.gradient if self._nuts else None)

    def new_chain(self, warmup: int) -> Any:
        chain = _core.Chain(sum(vector.size for vector in self._vectors))
        for block in self._blocks:
            block.add_to(chain, warmup)
        return chain

    def start(self, given: Any, rng: Any) -> Array:
        return self._starts.find(given, rng, self._height, lambda: self._sweeps)

    def tuned(self, draws: Array, point: Array, rng: Any, is_tuned: Array | bool = True) -> Array:
        """The point in funnel-free coordinates that are tuned to these draws."""
        assert self.funnels is not None
        tuning = point[self.space.dimension :]
        tuned = self.funnels.tuned(
            draws, tuning, lambda rows: self.gradient(rows, point), rng, is_tuned
        )
        return tuned if self._height(tuned) > -np.inf else point

    def entered(self, point: Array) -> Array:
        """The point in these coordinates, given in those of their funnels alone."""
        return self._levels.from_funnels(point) if self._levels else point

    def add_log_density(self, draws: Array, point: Array, stats: dict[str, Array]) -> None:
        """Where no step reports it. It stays NaN if an external function raises."""
        if not self._reports_log_density:
            stats["log_density"] = np.full(len(draws), np.nan)
            stats["log_density"] = self._log_densities(draws, point)

    def to_user(self, draws: Array, point: Array, stats: dict[str, Array]) -> None:
        """Puts the draws, and the statistic `log_density`, in the user's coordinates."""
        tuning = point[self.space.dimension :]
        if self._levels:
            stats["log_density"] = stats["log_density"] - self._levels.to_funnels(draws, tuning)
        if self.funnels:
            stats["log_density"] = stats["log_density"] - self.funnels.to_user(draws, tuning)

    @made_once
    def _whole(self) -> RowFunction:
        return RowFunction(self._vectors, [self._target])

    def _log_densities(self, rows: Array, point: Array) -> Array:
        tuning = [point[self.space.dimension :]] if self.funnels else []
        return self._whole(rows, *tuning)[0]

    @made_once
    def _sweeps(self) -> list[Elementwise]:
        discrete = self.space.coordinates_of(self.space.discrete)
        sweeps = [
            block
            for block in self._blocks
            if isinstance(block, Elementwise) and np.isin(block.coordinates, discrete).all()
        ]
        if sweeps and np.isin(discrete, np.concatenate([b.coordinates for b in sweeps])).all():
            return sweeps
        return [Elementwise(Slice(), discrete, self._vectors, self._target, self._starts.bounds)]

    def _height(self, point: Array) -> float:
        """The log density, or -inf if it or a gradient that is needed is not finite."""
        height = 0.0
        for block in self._nuts:
            height, gradient = block.compiled.value_and_grad(point[block.order])
            if not np.isfinite(gradient).all():
                return -np.inf
        if not (self._nuts and self._reports_log_density):
            (height,) = self._log_densities(point[None, : self.space.dimension], point)
        return float(height) if np.isfinite(height) else -np.inf

    def gradient(self, rows: Array, point: Array) -> Array:
        """At flat vectors, with the tuning in `point`. It is 0 where NUTS does not move."""
        whole, result = np.tile(point, (len(rows), 1)), np.zeros(rows.shape)
        whole[:, : self.space.dimension] = rows
        for block in self._nuts:
            values, slopes = block.compiled.value_and_grad(whole[:, block.order])
            result[:, block.coordinates] = np.where(np.isfinite(values)[:, None], slopes, np.nan)
        return result
