"""Moments, quantiles and convergence diagnostics for every scalar of some variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint import _core
from logjoint.output.variable import Variable

# The order in which the C++ core gives them; the quantiles follow.
_COLUMNS = ("r_hat", "ess_bulk", "ess_tail", "mean", "sd", "mcse")


@dataclass(frozen=True)
class Statistics:
    """One row for each scalar that the variables hold, in their order."""

    variables: Sequence[Variable]
    coords: Mapping[str, NDArray[Any]]
    columns: dict[str, NDArray[np.float64]]

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Each variable's first row, and then the number of rows."""
        return np.cumsum([0, *(len(variable.cells) for variable in self.variables)])

    def owners(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        """Which variable each row belongs to."""
        return np.searchsorted(self.starts, rows, side="right") - 1

    def label(self, row: int) -> str:
        owner = int(self.owners(np.array(row)))
        variable = self.variables[owner]
        return variable.labels(self.coords, variable.cells[[row - self.starts[owner]]])[0]

    def sizes_of_spreads(self, rows: NDArray[np.intp]) -> NDArray[np.float64]:
        """For these rows, in order, the ESS of a draw's distance from the median."""
        owners, distances = self.owners(rows), []
        for owner in dict.fromkeys(owners.tolist()):
            variable = self.variables[owner]
            cells = variable.cells[rows[owners == owner] - self.starts[owner]]
            draws = variable.columns()[..., cells].astype(float)
            distances.append(np.abs(draws - np.median(draws, axis=(0, 1))))
        if not distances:
            return np.empty(0)
        return np.asarray(_core.summarise(distances, [], False, 1)[:, _COLUMNS.index("ess_bulk")])

    def labels(self) -> list[str]:
        return [label for variable in self.variables for label in variable.labels(self.coords)]


def compute_statistics(
    variables: Sequence[Variable],
    coords: Mapping[str, NDArray[Any]],
    quantiles: Sequence[float] | None = None,
    threads: int | None = None,
) -> Statistics:
    """With `quantiles` None, only what the report needs is worked out."""
    arrays = [variable.columns() for variable in variables]
    table = _core.summarise(
        arrays, list(quantiles or ()), quantiles is not None, _core.allowed_threads(threads or 0)
    )
    if any(variable.present is not None for variable in variables):
        starts = np.cumsum([0, *(array.shape[2] for array in arrays)])
        table = table[
            np.concatenate([v.cells + s for v, s in zip(variables, starts, strict=False)])
        ]
    names = [*_COLUMNS, *(quantile_name(probability) for probability in quantiles or ())]
    return Statistics(variables, coords, dict(zip(names, table.T, strict=True)))


def quantile_name(probability: float) -> str:
    return f"{100 * probability:.10g}%"
