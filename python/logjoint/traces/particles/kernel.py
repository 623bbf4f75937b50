"""A finished graph as a function that runs for all particles."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint import _core
from logjoint.graph import build as g
from logjoint.graph.compile import compile_batched
from logjoint.graph.node import Node, topological

Getter = Callable[[Any], Any]

# Draws with no parameters are made on lanes, a tile at a time, from a key that the generator gives.
_NOISES = {
    getattr(np.random.Generator, name): name
    for name in ("standard_normal", "standard_exponential", "random")
}
_LONGEST_TILE = 256
_LARGEST_KEPT_BLOCK = 4_000_000


class Kernel:
    """Fetches the inputs that the outputs need. An output that is an input is not copied."""

    def __init__(self, feeds: Mapping[Node, tuple[Getter, bool]], outputs: Sequence[Node]) -> None:
        passed = {node for node in outputs if node in feeds and feeds[node][1]}
        self._passed = [(at, feeds[node][0]) for at, node in enumerate(outputs) if node in passed]
        computed = [node for node in outputs if node not in passed]
        noises = {
            node: g.placeholder(node.shape)
            for node in topological(computed)
            if node.op == "random_draw" and node.attr.function in _NOISES
        }
        self._outputs = g.substitute(computed, noises)
        order = topological(self._outputs)
        self._feeds = {node: feeds[node] for node in order if node in feeds}
        self._noises = [_NOISES[draw.attr.function] for draw in noises]
        self._draws_in_python = any(node.op == "stream" for node in order)
        self._varying = [*(node for node in self._feeds if feeds[node][1]), *noises.values()]
        inputs = [*self._feeds, *noises.values()]
        self._function = compile_batched(inputs, self._outputs, self._varying)
        self._runners: dict[int, Callable[..., list[NDArray[np.float64]]]] = {}

    def _runner(self, count: int) -> Callable[..., list[NDArray[np.float64]]]:
        if not self._outputs:
            return lambda *_: []
        # glibc keeps freed memory up to twice the largest block that it has had back. Without such
        # a block, every call would return its arrays to the system and fault them in again.
        size = count * sum(node.size for node in (*self._varying, *self._outputs))
        np.empty(min(2 * size, _LARGEST_KEPT_BLOCK))
        longest = self._function.longest_tile
        tile = _even_tile(count, longest if self._draws_in_python else min(longest, _LONGEST_TILE))
        return _core.ParticleKernel(
            self._function.for_tile(tile).native,
            tile,
            [get for get, _ in self._feeds.values()],
            [varies for _, varies in self._feeds.values()],
            self._noises,
            [node.shape for node in self._outputs],
            self._draws_in_python,
        ).run

    def run(self, call: Any) -> list[NDArray[np.float64]]:
        """The outputs, for a call that has `.particles`, `.rng` and what the getters need."""
        count = call.particles
        if (run := self._runners.get(count)) is None:
            run = self._runners[count] = self._runner(count)
        results = run(call, count, call.rng)
        for at, get in self._passed:
            results.insert(at, np.asarray(get(call), dtype=np.float64))
        return results


def _even_tile(count: int, longest: int) -> int:
    """The last tile overlaps the one before, so choose a length that wastes little."""
    turns = -(-count // longest)
    return min(-(-count // (16 * turns)) * 16, longest, count)
