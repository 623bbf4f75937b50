"""The arrays of a model: what is known of each cell when compiling, and its value in a run."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.bugs.source import cell_name
from logjoint.graph import build as g
from logjoint.graph.tracing import Traced, as_node
from logjoint.graph.tracing.cells import Cells

Indices = NDArray[np.intp]

# What a value depends on. The status of an expression is the largest status among its parts.
FIXED, OBSERVED, UNKNOWN = 0, 1, 2


class Variable:
    """One array, flat and row-major. `values` holds the data and all that follows from it."""

    def __init__(
        self,
        name: str,
        shape: tuple[int, ...],
        data: NDArray[np.float64] | None = None,
        origin: str | None = None,
        is_stochastic: bool = False,
    ) -> None:
        self.name, self.shape, self.size = name, shape, math.prod(shape)
        self.origin = origin  # where its shape was given, if not by the statements that define it
        self.values = np.full(self.size, np.nan) if data is None else data.flatten()
        self.given = ~np.isnan(self.values)
        self.status = np.full(self.size, UNKNOWN, np.int8)
        self.status[self.given] = OBSERVED if is_stochastic else FIXED
        self.logical = np.zeros(self.size, bool)
        self.stochastic = np.zeros(self.size, bool)
        # Bounds that dinterval and dround put on latent cells.
        self.limits: tuple[NDArray[np.float64], NDArray[np.float64]] | None = None

    def defined(self, cells: Indices) -> NDArray[np.bool_]:
        return self.given[cells] | self.logical[cells] | self.stochastic[cells]

    def spell(self, cell: Any) -> str:
        return cell_name(self.name, self.shape, int(cell))


class Store:
    """The values of one run. A cell that has not been written holds what the data imply."""

    def __init__(self) -> None:
        self._concrete: dict[str, NDArray[np.float64]] = {}
        self._traced: dict[str, Cells] = {}
        self._read_by: dict[Hashable, Traced] = {}

    def is_traced(self, variable: Variable) -> bool:
        return variable.name in self._traced

    def read(self, variable: Variable, cells: Any) -> Any:
        if variable.name not in self._traced:
            return self._concrete.get(variable.name, variable.values)[cells]
        node = self._traced[variable.name].read(cells)
        return node.value if node.is_constant else Traced(node)

    def read_once(self, reader: Hashable, variable: Variable, cells: Any) -> Any:
        """For cells that every step of a recurrence reads, and that are written before it."""
        if (value := self._read_by.get(reader)) is None:
            value = self.read(variable, cells)
            if isinstance(value, Traced):
                self._read_by[reader] = value
        return value

    def write(self, variable: Variable, cells: Any, value: Any) -> None:
        """`value` broadcasts to the shape of `cells`."""
        name = variable.name
        if isinstance(value, Traced) and name not in self._traced:
            self._traced[name] = Cells(g.constant(self._concrete.get(name, variable.values)))
        if name in self._traced:
            self._traced[name].write(cells, as_node(value))
            return
        if name not in self._concrete:
            self._concrete[name] = variable.values.copy()
        self._concrete[name][cells] = value
