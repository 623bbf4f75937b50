"""The plainest address for a set of cells: a name, a box of ranges, or else index arrays."""

import math

import numpy as np

from logjoint.bugs.translation.variables import Indices, Variable
from logjoint.values import Spelling, VarName

SPELLING = Spelling(origin=1, dotted=True)


def address_of(
    variable: Variable, cells: Indices, event_rank: int = 0, label: str = "{}"
) -> tuple[VarName, Indices]:
    """The address, and the cells in the shape of its value, whose last axes stay as they are.

    `label` makes another name from the variable's, for a site that goes with those cells.
    """
    names = (label.format(variable.name),)
    if not cells.ndim and variable.size > 1:  # A recurrence has one of these at every step.
        position = np.unravel_index(cells, variable.shape) if variable.shape[1:] else (cells,)
        return VarName.from_fields(names, tuple(map(int, position)), (), SPELLING), cells
    name = VarName.from_fields(names, (), (), SPELLING)
    event = cells.shape[cells.ndim - event_rank :]

    def ends_in_event(shape: tuple[int, ...]) -> bool:
        return shape[len(shape) - event_rank :] == event and len(shape) >= event_rank

    flat = cells.ravel()
    if (flat[1:] > flat[:-1]).all():
        if flat.size == variable.size:
            if ends_in_event(variable.shape):
                return name, flat.reshape(variable.shape)
            if not variable.shape:
                return name, flat.reshape(event)
        axes = np.unravel_index(flat, variable.shape)
        ranges = [range(axis.min(), axis.max() + 1) for axis in axes]
        shape = tuple(len(span) for span in ranges if len(span) > 1)
        if math.prod(shape) == flat.size and ends_in_event(shape):
            index = tuple(span if len(span) > 1 else span.start for span in ranges)
            return name.with_index(index), flat.reshape(shape)
    return VarName(name, *np.unravel_index(cells, variable.shape), spelling=SPELLING), cells
