"""Live chains: one that runs the C++ kernels, and one that calls a user's sampler."""

from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from logjoint import _core
from logjoint.graph.compile import raise_failure
from logjoint.graph.node import Array
from logjoint.inference.checkpoint import pickled, unpickled
from logjoint.inference.coordinates import Kind
from logjoint.inference.interrupts import interruptibly
from logjoint.inference.segments import Segment, State, chain_generator

if TYPE_CHECKING:
    from logjoint.inference.plan import Plan

# A segment's draws are a passing copy, so they are kept small.
_SEGMENT_ELEMENTS = 1 << 18
_TYPES = {
    "n_steps": np.int64,
    "n_evaluations": np.int64,
    "tree_depth": np.int64,
    "is_accept": bool,
    "numerical_error": bool,
    "is_adapt": bool,
}
# When several steps of an iteration report one statistic. Others are the last step's.
_MERGES: dict[str, Callable[..., Array]] = {
    "n_steps": np.sum,
    "n_evaluations": np.sum,
    "tree_depth": np.max,
    "numerical_error": np.max,
    "is_accept": np.max,
    "acceptance_rate": np.mean,
}


class KernelWalker:
    def __init__(self, plan: "Plan", chain: int) -> None:
        self._plan, self._chain = plan, chain
        self._rng = chain_generator(plan.entropy, chain)
        self._use(Kind.FIRST)
        self._statistics: list[str] = self._core.statistics
        self._is_placed = False

    def _use(self, kind: Kind) -> None:
        self._kind, self._steps = kind, self._plan.coordinates.steps(kind)
        self._core = self._steps.new_chain(self._plan.schedule.warmup)

    def advance(self, seconds: float, most_draws: int, stop: Any) -> Segment:
        plan, schedule = self._plan, self._plan.schedule
        deadline, before = perf_counter() + seconds, schedule.kept_before(self._core.iteration)
        most_draws = min(most_draws, 1 + _SEGMENT_ELEMENTS // (plan.space.dimension + 16))
        end = schedule.end_after(self._core.iteration, most_draws)
        draws, stats = self._tables(schedule.kept_before(end) - before)

        def run() -> None:
            if not self._is_placed:
                self._core.restart(self._steps.start(plan.given[self._chain], self._rng), 0)
                self._is_placed = True
            if self._warm_up(deadline, stop):
                left = deadline - perf_counter()
                self._run(end, schedule.warmup, schedule.thin, draws, stats, left, stop)

        error = _failure_of(interruptibly, run)
        count = schedule.kept_before(self._core.iteration) - before
        draws, named = draws[:count], self._named(stats[:count])
        point = self._core.values
        later = _failure_of(self._steps.add_log_density, draws, point, named)
        self._steps.to_user(draws, point, named)
        return Segment(self._chain, self._core.iteration, draws, named, error=error or later)

    def save(self) -> State:
        numbers = np.append(self._core.save(), self._kind)
        return State(self._core.iteration, dict(self._rng.bit_generator.state), numbers)

    def load(self, state: State) -> None:
        self._rng.bit_generator.state = state.rng
        self._use(Kind(int(state.numbers[-1])))
        self._core.load(state.numbers[:-1])
        self._is_placed = True

    def _warm_up(self, deadline: float, stop: Any) -> bool:
        """Runs what is left of warm-up, and says whether that is over."""
        warmup, iteration = self._plan.schedule.warmup, self._core.iteration
        if iteration >= warmup:
            return True
        stretches = self._plan.coordinates.stretches(warmup)
        for stretch in [s for s in stretches if s.start >= iteration] + [range(warmup, 0)]:
            self._run(stretch.start, warmup, 1, *self._tables(0), deadline - perf_counter(), stop)
            if self._core.iteration < stretch.start:
                break
            if stretch:
                draws, stats = self._tables(len(stretch))
                self._run(stretch.stop, stretch.start, 1, draws, stats, np.inf, stop)
                self._retune(draws, is_last=stretch is stretches[-1])
        self._steps.drift.check(self._core.values)
        return bool(self._core.iteration == warmup)

    def _retune(self, draws: Array, is_last: bool) -> None:
        point, iteration = self._core.values, self._core.iteration
        if change := self._plan.coordinates.retuned(draws, point, self._rng, is_last):
            kind, point = change
            if kind is not self._kind:
                self._use(kind)
            self._core.restart(point, iteration)

    def _run(self, end: int, *arguments: Any) -> None:
        try:
            self._core.advance(self._rng.bit_generator, end, *arguments)
            return
        except _core.DensityFailure as failure:
            cause = failure
        raise_failure()
        raise cause

    def _tables(self, rows: int) -> tuple[Array, Array]:
        return np.empty((rows, self._plan.space.dimension)), np.empty((rows, len(self._statistics)))

    def _named(self, stats: Array) -> dict[str, Array]:
        columns: dict[str, list[int]] = {}
        for column, name in enumerate(self._statistics):
            columns.setdefault(name, []).append(column)
        named = {}
        for name, own in columns.items():
            is_merged = len(own) > 1 and name in _MERGES
            values = _MERGES[name](stats[:, own], axis=1) if is_merged else stats[:, own[-1]]
            named[name] = values.astype(_TYPES.get(name, float))
        return named


class UserWalker:
    def __init__(self, plan: "Plan", chain: int) -> None:
        self._plan, self._chain = plan, chain
        self._rng = chain_generator(plan.entropy, chain)
        self._iteration = 0
        self._state: Any = None

    def advance(self, seconds: float, most_draws: int, stop: Any) -> Segment:
        plan, deadline = self._plan, perf_counter() + seconds
        schedule, sampler, density = plan.schedule, plan.sampler, plan.density
        end = schedule.end_after(self._iteration, most_draws)
        kept: list[Any] = []

        def run() -> None:
            if self._iteration == 0 and hasattr(sampler, "initial_state"):
                start = plan.coordinates.first.start(plan.given[self._chain], self._rng)
                self._state = sampler.initial_state(self._rng, density, start)
            while self._iteration < end and not stop.is_set():
                transition, self._state = _pair(
                    sampler.step(self._rng, density, self._state), "step", "(transition, state)"
                )
                since = self._iteration - schedule.warmup
                if since >= 0 and since % schedule.thin == 0:
                    kept.append(self._unpacked(transition) if plan.unpacks else transition)
                self._iteration += 1
                if perf_counter() > deadline:
                    break

        error = _failure_of(interruptibly, run)
        if not plan.unpacks:
            nothing = np.empty((len(kept), 0))
            return Segment(self._chain, self._iteration, nothing, [], tuple(kept), error)
        draws = np.array([x for x, _ in kept]).reshape(len(kept), density.dimension)
        return Segment(self._chain, self._iteration, draws, [s for _, s in kept], error=error)

    def save(self) -> State:
        return State(self._iteration, {}, pickled((self._rng, self._state)))

    def load(self, state: State) -> None:
        self._iteration = state.iteration
        self._rng, self._state = unpickled(state.numbers)

    def _unpacked(self, transition: Any) -> tuple[Array, dict[str, Any]]:
        """Copies, since a sampler may go on to change its arrays in place."""
        method = "transition_params_and_stats"
        x, stats = _pair(getattr(self._plan.sampler, method)(transition), method, "(vector, stats)")
        x, dimension = np.array(x, dtype=float), self._plan.space.dimension
        if x.shape != (dimension,):
            raise ValueError(f"{method}: expected a vector of shape ({dimension},), got {x.shape}")
        pairs = dict(stats or {}).items()
        return x, {k: v.copy() if isinstance(v, np.ndarray) else v for k, v in pairs}


def _failure_of(work: Callable[..., None], *arguments: Any) -> BaseException | None:
    try:
        work(*arguments)
    except BaseException as raised:
        return raised
    return None


def _pair(result: Any, method: str, expected: str) -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(f"{method}: expected it to return {expected}, got {type(result).__name__}")
    return result[0], result[1]
