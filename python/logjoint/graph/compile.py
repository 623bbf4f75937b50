"""Graphs in, functions that run in C++ out.

Each has a fast program, made with rewrites that hold for real numbers and that gives NaN where it
would be inaccurate, and a careful one, made on first need, that runs only where the first fails.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from logjoint import _core
from logjoint.graph.batching import batch
from logjoint.graph.lowering.explain import cost_of, cost_of_short_loops, explain
from logjoint.graph.lowering.program import Loop, Step
from logjoint.graph.node import Array, Node, placeholder, topological
from logjoint.graph.ops.calls import MissingGradientError
from logjoint.graph.ops.movement import broadcast_to
from logjoint.graph.pipeline import (
    ALL_PASSES,
    Passes,
    density_program,
    function_program,
    vectorised,
)

__all__ = [
    "ALL_PASSES",
    "BatchedFunction",
    "CompiledDensity",
    "CompiledFunction",
    "compile_function",
]

# Every compile needs this, and would take longer to import it than to compile.
if _core.simd_level() != "baseline":
    importlib.import_module("iced_x86")

# A batch runs in tiles, with about this many elements in the largest array of one.
_TILE_ELEMENTS = 1 << 13
_LONGEST_TILE = 1024
_MOST_DRAWN = 1 << 18
# The estimated nanoseconds of a gradient below which a batch may run with lanes across its points.
_MOST_COST_ACROSS_POINTS = 50_000
_MOST_INSTRUCTIONS, _IDLE_SHARE = 2000, 0.2

raise_failure: Callable[[], None] = _core.raise_failure


class CompiledFunction:
    """Called with an array for each input; gives a list with one for each output."""

    def __init__(self, inputs: Sequence[Node], outputs: Sequence[Node], passes: Passes) -> None:
        self.input_shapes = [node.shape for node in inputs]
        self.output_shapes = [node.shape for node in outputs]
        self._program = function_program(inputs, outputs, passes, careful=False)
        self.cost = cost_of(self._program.steps)
        careful = partial(function_program, inputs, outputs, passes, careful=True)
        self.native = _core.Function(self._program, careful, "machine_code" in passes, self.cost)

    def __call__(self, *arrays: Any, rng: np.random.Generator | None = None) -> list[Array]:
        _check_shapes([np.shape(array) for array in arrays], self.input_shapes)
        results = [np.empty(shape) for shape in self.output_shapes]
        self.native.run(arrays, results, 1, rng)
        return results

    @property
    def address(self) -> int:
        """For one input and one output: int64_t fn(const double*, double*, void* user_data)."""
        return int(self.native.address)

    @property
    def user_data(self) -> int:
        return int(self.native.user_data)

    def explain(self) -> str:
        return explain(self._program)

    raise_failure = staticmethod(raise_failure)


def _check_shapes(given: Sequence[Any], expected: Sequence[Any]) -> None:
    if given != expected:
        raise ValueError(f"expected inputs of shapes {expected}, got {given}")


def compile_function(
    inputs: Sequence[Node], outputs: Sequence[Node], passes: Passes = ALL_PASSES
) -> CompiledFunction:
    return CompiledFunction(inputs, vectorised(outputs, passes), passes)


def _longest_tile(nodes: Sequence[Node], draws: bool) -> int:
    largest = max([1, *(node.size for node in nodes if not node.is_constant)])
    fitting = min(_TILE_ELEMENTS // largest, _LONGEST_TILE)
    if draws:  # Each is a call of Python, which a tile shares.
        fitting = max(fitting, min(_MOST_DRAWN // largest, 256))
    # Large arrays fill the lanes by themselves.
    return 1 << fitting.bit_length() - 1 if fitting >= 16 else 1


class BatchedFunction:
    """The same with a leading axis, of any length, on some inputs and on all outputs."""

    def __init__(
        self,
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        batched: Sequence[Node],
        passes: Passes = ALL_PASSES,
    ) -> None:
        self._inputs, self._outputs, self._passes = (
            list(inputs),
            vectorised(outputs, passes),
            passes,
        )
        self._is_batched = [node in batched for node in inputs]
        order = topological(self._outputs)
        self._streams = [node for node in order if node.op == "stream"]
        self.longest_tile = _longest_tile(order, draws=bool(self._streams))
        self._by_tile: dict[int, CompiledFunction] = {}

    def __call__(
        self, *arrays: Any, rng: np.random.Generator | None = None, count: int | None = None
    ) -> list[Array]:
        """`count` is needed only if no input is batched."""
        pairs = [
            (np.asarray(x, np.float64), flag)
            for x, flag in zip(arrays, self._is_batched, strict=True)
        ]
        if count is None:
            count = next(len(array) for array, flag in pairs if flag)
        expected = [
            (count,) * flag + x.shape
            for x, flag in zip(self._inputs, self._is_batched, strict=True)
        ]
        _check_shapes([array.shape for array, _ in pairs], expected)
        results = [np.empty((count, *node.shape)) for node in self._outputs]
        if count == 0:
            return results
        tile = min(self.longest_tile, 1 if count < 4 else 32 if count < 256 else _LONGEST_TILE)
        native = self.for_tile(tile).native
        whole = count - count % tile
        if whole:
            given = [array[:whole] if flag else array for array, flag in pairs]
            native.run(given, [result[:whole] for result in results], whole // tile, rng)
        if whole < count:
            padded = np.minimum(np.arange(whole, whole + tile), count - 1)
            last = [np.empty((tile, *node.shape)) for node in self._outputs]
            native.run([array[padded] if flag else array for array, flag in pairs], last, 1, rng)
            for result, rest in zip(results, last, strict=True):
                result[whole:] = rest[: count - whole]
        return results

    def for_tile(self, tile: int) -> CompiledFunction:
        """The function of exactly this many."""
        if tile not in self._by_tile:
            inputs, outputs = self._inputs, self._outputs
            flagged = [x for x, flag in zip(inputs, self._is_batched, strict=True) if flag]
            wide = {x: placeholder((tile, *x.shape), x.attr) for x in flagged}
            wide |= {token: broadcast_to(token, (tile,)) for token in self._streams}
            if tile > 1:
                inputs = [wide.get(x, x) for x in inputs]
                outputs = (
                    batch(outputs, wide)
                    if wide
                    else [broadcast_to(y, (tile, *y.shape)) for y in outputs]
                )
            self._by_tile[tile] = CompiledFunction(inputs, outputs, self._passes)
        return self._by_tile[tile]


def _gains_across_points(steps: list[Step], cost: float) -> bool:
    """Whether lanes are idle, a second compile would be quick, and its arrays stay in the cache."""
    instructions = sum(len(step.body) for step in steps if isinstance(step, Loop))
    is_small = instructions < _MOST_INSTRUCTIONS and cost < _MOST_COST_ACROSS_POINTS
    return is_small and cost_of_short_loops(steps) > _IDLE_SHARE * cost


class CompiledDensity:
    """`value` and `value_and_grad` take a point or a row of them. An invalid point gives -inf.

    `address` and `user_data` are the C entry point, to which a null gradient means the value alone.
    After it returns a negative status, `raise_failure` on the same thread raises the cause.
    """

    def __init__(
        self, x: Node, log_density: Node, passes: Passes = ALL_PASSES, fixed: Sequence[Node] = ()
    ) -> None:
        """The values of `fixed` follow those of x in each point, and get no gradient."""
        free, program = x.size, partial(density_program, fixed=fixed)
        (log_density,) = vectorised([log_density], passes)
        self.missing_gradient: MissingGradientError | None = None
        try:
            self._program = program(x, free, log_density, passes, careful=False)
        except MissingGradientError as error:
            self.missing_gradient, free = error.with_traceback(None), 0
            self._program = program(x, free, log_density, passes, careful=False)
        self.cost = cost_of(self._program.steps)
        another = partial(program, x, free, log_density, passes)
        careful, wide = partial(another, careful=True), None
        if _gains_across_points(self._program.steps, self.cost):
            wide = partial(another, careful=False, points=_core.Density.points_at_once)
        native = _core.Density(self._program, careful, "machine_code" in passes, self.cost, wide)
        self.native = native
        self.value: Callable[[Any], Any] = native.value
        self.value_and_grad: Callable[[Any], Any] = native.value_and_grad
        if self.missing_gradient:
            self.value_and_grad = partial(_refuse, self.missing_gradient)
        self.address: int = native.address
        self.user_data: int = native.user_data

    def explain(self) -> str:
        return explain(self._program)

    raise_failure = staticmethod(raise_failure)


def _refuse(error: MissingGradientError, _: Any) -> None:
    raise MissingGradientError(error.problem, error.where)
