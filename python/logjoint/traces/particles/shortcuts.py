"""The move that a filter makes at every step, with next to no Python around it.

It serves a proposal for one step of the unfinished loop, whose arguments are numbers or constants.
"""

from collections.abc import Callable
from typing import Any

from logjoint import _core
from logjoint.traces.particles.fingerprints import Fingerprint
from logjoint.traces.particles.metropolis import MOST_FOLLOWING, Metropolis
from logjoint.traces.particles.moves import Extent
from logjoint.traces.particles.patches import State
from logjoint.traces.particles.plan import Call

_MOST_KNOWN = 32


class Shortcut:
    """Made from one call of `mh`, and good for those with arguments like its own."""

    def __init__(self, moves: Metropolis, function: Any, arguments: dict[str, Any]) -> None:
        assert moves.locality is not None
        self._moves, self._locality = moves, moves.locality
        self._particles = next(iter(arguments.values())).particles
        self.made_for = moves, self._particles
        named, inputs = list(enumerate(list(arguments.items())[1:])), moves.proposal.arguments
        self._types = [type(value) for _, (_, value) in named]
        self._inputs = [(at, name) for at, (name, _) in named if name in inputs]
        self._constants = [(at, value) for at, (name, value) in named if name not in inputs]
        self._fixed = [function, *(value for _, value in self._constants)]
        self._fingerprint = Fingerprint(self._fixed).keep()
        self._natives: dict[float, Callable[..., Any]] = {}

    @classmethod
    def offer(
        cls, known: dict[Any, Any], proposal: Any, moves: Metropolis, arguments: dict[str, Any]
    ) -> None:
        """Let the proposal's shortcut be one for this call, if there can be one."""
        locality, trace = moves.locality, next(iter(arguments.values()))
        if locality is None or locality.track is not trace.unfinished:
            return
        if not locality.is_one_shared_step or len(moves.proposal.views) > 1:
            return
        if (old := known.get(proposal)) and old.made_for == (moves, trace.particles):
            return
        if len(known) >= _MOST_KNOWN:
            known.clear()
        known[proposal] = cls(moves, proposal.function, arguments)

    def step(self, trace: Any, rng: Any, args: tuple[Any, ...]) -> tuple[State, Any] | None:
        """As `Metropolis.step`; None if this call is not one that it serves."""
        history = (histories := trace.histories)[-1]
        is_alike = [*map(type, args)] == self._types and trace.particles == self._particles
        if (
            not is_alike
            or type(history) is not _core.Lineage
            or not self._fingerprint.matches(self._fixed)
        ):
            return None
        for at, value in self._constants:
            if args[at] is not value:
                return None
        arguments = {}
        for at, name in self._inputs:
            arguments[name] = value = args[at]
            if value < 0 and not isinstance(value, float):  # It may count from the end.
                return None
        length = history.length
        call = Call(
            trace=trace, particles=self._particles, rng=rng, arguments=arguments, length=length
        )
        start, *read_steps = self._locality.find_steps(call)
        following = 0 if start == length - 1 else self._locality.track.reach
        if not 0 <= start < length or following > MOST_FOLLOWING:
            return None
        if start < length - 1 and not history.is_whole(start - 1):
            return None
        call.start, run = start, self._natives.get(following) or self._native(following)
        histories = histories.copy()
        histories[-1], accepted = run(call, rng, history, start, read_steps)
        return (trace.arrays, histories), accepted

    def _native(self, following: float) -> Callable[..., Any]:
        width = 1 + int(following)
        kernel, changes, margin = self._moves.window(Extent(1, width, is_anchored=True))
        move = _core.WindowMove(kernel.native(self._particles), width, changes.cells, margin)
        return self._natives.setdefault(following, move.run)
