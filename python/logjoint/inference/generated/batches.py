"""Computing variables for many draws: one compiled function, run on a batch at a time."""

import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.graph import build as g
from logjoint.graph.compile import BatchedFunction
from logjoint.graph.node import Node, topological
from logjoint.inference.generated.assembly import stored
from logjoint.inference.generated.draws import join_draws
from logjoint.inference.generated.memory import check_room
from logjoint.modeling.definitions import resolve
from logjoint.modeling.variables import Variable as Assembled
from logjoint.output.variable import Variable

# A batch is small beside the stored draws, and long enough to hide the cost of a call.
_VALUES_A_BATCH = 2**18
_MOST_ROWS = 1024
_LEAST_ROWS = 8
# A batch is padded to whole tiles, whose length is a power of two. For a short one that would tell.
_LEAST_UNEVEN_ROWS = 128


class BatchedVariables:
    """Some variables as a function of the `inputs`, with each placeholder's definition put in.

    Variables of one shape and type are computed and stored side by side, so that ten thousand
    scalars cost no more than one long vector.
    """

    def __init__(
        self,
        inputs: Sequence[Node],
        variables: Sequence[Assembled],
        definitions: Mapping[Node, Node],
    ) -> None:
        self.variables = variables
        self.groups: dict[tuple[tuple[int, ...], np.dtype[Any]], list[int]] = {}
        for number, variable in enumerate(variables):
            self.groups.setdefault((variable.value.shape, _stored_type(variable)), []).append(
                number
            )
        stacked = [g.stack([variables[n].value for n in group]) for group in self.groups.values()]
        outputs = join_draws(resolve(stacked, definitions))
        nodes = [node for node in topological(outputs) if not node.is_constant]
        self.is_random = any(node.op == "stream" for node in nodes)
        width = sum(node.size for node in (*inputs, *outputs))
        widest = max(width, 1, *(node.size for node in nodes))
        self._most_rows = min(max(_VALUES_A_BATCH // widest, _LEAST_ROWS), _MOST_ROWS)
        self.bytes_per_draw = sum(
            len(group) * math.prod(shape) * dtype.itemsize
            for (shape, dtype), group in self.groups.items()
        )
        self.function = BatchedFunction(inputs, outputs, inputs)

    def rows(self, draws: int) -> int:
        """How many of a chain's draws make a batch. Like lengths share one compiled program."""
        if self._most_rows < _LEAST_UNEVEN_ROWS:
            return 1 << (self._most_rows - 1).bit_length()
        return math.ceil(draws / math.ceil(draws / self._most_rows)) if draws else 1


class Results:
    """Room for every draw of the variables. Each chain may be filled from its own thread."""

    def __init__(self, program: BatchedVariables, chains: int, draws: int, advice: str) -> None:
        check_room(program.bytes_per_draw * chains * draws, advice)
        self._program = program
        self._arrays = [
            np.empty((len(group), chains, draws, *shape), dtype)
            for (shape, dtype), group in program.groups.items()
        ]
        self._whole_numbers = threading.Lock()

    def fill(
        self,
        chain: int,
        first: int,
        inputs: Sequence[NDArray[Any]],
        rng: np.random.Generator | None,
    ) -> None:
        """Computes one batch, and stores it from the draw `first` on."""
        for number, batch in enumerate(self._program.function(*inputs, rng=rng)):
            place = (slice(None), chain, slice(first, first + len(batch)))
            if self._arrays[number].dtype.kind == "f":
                self._arrays[number][place] = batch.swapaxes(0, 1)
                continue
            with self._whole_numbers:
                if not _fits_an_integer(batch):
                    self._arrays[number] = self._arrays[number].astype(float, copy=False)
                self._arrays[number][place] = batch.swapaxes(0, 1)

    def variables(self, chains: Any = slice(None), draws: int | None = None) -> list[Variable]:
        """Some chains' first draws, in the order in which the program was given the variables."""
        found = {}
        for array, group in zip(self._arrays, self._program.groups.values(), strict=True):
            for number, values in zip(group, array[:, chains, :draws], strict=True):
                found[number] = stored(self._program.variables[number], values)
        return [found[number] for number in range(len(found))]


def _stored_type(variable: Assembled) -> np.dtype[Any]:
    kind = variable.dtype.kind if variable.mask is None else "f"
    return np.dtype({"b": bool, "i": np.int64, "u": np.int64}.get(kind, float))


def _fits_an_integer(batch: NDArray[np.float64]) -> bool:
    """Not NaN, which an invalid parameter gives, nor a count too great for 64 bits."""
    return bool(batch.min(initial=0) > -(2.0**63) and batch.max(initial=0) < 2.0**63)
