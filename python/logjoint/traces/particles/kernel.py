"""A finished graph as a function that runs for all particles."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logjoint import _core
from logjoint.graph import build as g
from logjoint.graph.compile import BatchedFunction
from logjoint.graph.node import Node, topological

Getter = Callable[[Any], Any]

# Draws with no parameters are made on lanes, a tile at a time, from a key that the generator gives.
_NOISES = {
    getattr(np.random.Generator, name): name
    for name in ("standard_normal", "standard_exponential", "random")
}
_LONGEST_TILE = 512


class Cell(NamedTuple):
    """A getter of one column of one of a call's `.rows`, which C++ can fetch without Python."""

    row: int
    column: int

    def __call__(self, call: Any) -> Any:
        return call.rows[self.row][self.column]


class Outline(NamedTuple):
    """See `KernelOutline` in cpp/bindings/particle_kernel.hpp."""

    inputs: list[Getter]
    varies: list[bool]
    noises: list[str]
    shapes: list[tuple[int, ...]]
    passed: list[tuple[int, Getter]]
    flags: list[int]
    report: Callable[[Any, Any], None] | None
    draws_in_python: bool


class Kernel:
    """Fetches the inputs that the outputs need. An output that is an input is not copied."""

    def __init__(
        self,
        feeds: Mapping[Node, tuple[Getter, bool]],
        outputs: Sequence[Node],
        flags: list[int],
        report: Callable[[Any, Any], None] | None,
    ) -> None:
        passed = {node for node in outputs if node in feeds and feeds[node][1]}
        computed = [node for node in outputs if node not in passed]
        noises = {
            node: g.placeholder(node.shape)
            for node in topological(computed)
            if node.op == "random_draw" and node.attr.function in _NOISES
        }
        computed = g.substitute(computed, noises)
        order = topological(computed)
        inputs = [node for node in order if node in feeds]
        varying = [*(node for node in inputs if feeds[node][1]), *noises.values()]
        self._function = BatchedFunction([*inputs, *noises.values()], computed, varying)
        self._outline = Outline(
            [feeds[node][0] for node in inputs],
            [feeds[node][1] for node in inputs],
            [_NOISES[draw.attr.function] for draw in noises],
            [node.shape for node in computed],
            [(at, feeds[node][0]) for at, node in enumerate(outputs) if node in passed],
            flags,
            report,
            any(node.op == "stream" for node in order),
        )
        self._natives: dict[int, Any] = {}

    def native(self, count: int) -> Any:
        """The `_core.ParticleKernel` for this many particles."""
        if count not in self._natives:
            _keep_freed_memory()
            longest = self._function.longest_tile
            if not self._outline.draws_in_python:
                longest = min(longest, _LONGEST_TILE)
            tile = _even_tile(count, longest)
            function = self._function.for_tile(tile).native
            self._natives[count] = _core.ParticleKernel(function, tile, count, self._outline)
        return self._natives[count]

    def __call__(self, call: Any) -> list[NDArray[np.float64]]:
        """The outputs, for a call that has `.particles`, `.rng` and what the getters need."""
        return self.native(call.particles).run(call, call.rng)


@cache
def _keep_freed_memory() -> None:
    """glibc keeps freed memory up to twice the largest block, below 32 MiB, that it had back.

    With no such block, every call would return its arrays to the system and fault them in again.
    """
    np.empty(4_000_000)


def _even_tile(count: int, longest: int) -> int:
    """The last tile overlaps the one before, so choose a length that wastes little."""
    turns = -(-count // longest)
    return min(-(-count // (16 * turns)) * 16, longest, count)
