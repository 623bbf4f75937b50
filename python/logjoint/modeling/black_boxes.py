"""Calls of Python functions that cannot be traced, which the compiled program makes later."""

from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.plain import is_masked_array
from logjoint.graph.tracing import Data, Traced, is_traced, symbol
from logjoint.graph.tracing.concrete import lasting
from logjoint.graph.tracing.traced import as_traced
from logjoint.modeling.code_facts import facts_of, set_cells
from logjoint.modeling.operands import MaskedRow
from logjoint.modeling.shapes import as_shape


def external(
    fn: Callable[..., Any], *args: Any, shape: Any = (), vjp: Callable[..., Any] | None = None
) -> Any:
    """Call a Python function that cannot be traced. Its result must have this `shape`.

    `vjp(adjoint, *args)` gives the gradient of `sum(adjoint * fn(*args))`: one array for each
    argument, in a tuple if there are several. Entries for arguments that are data are ignored.
    """
    shape = as_shape(shape)
    if any(type(arg) is MaskedRow for arg in args):
        raise ModelError("masked data can be used only as obs=")
    traced: dict[int, Traced] = {k: as_traced(arg) for k, arg in enumerate(args) if is_traced(arg)}
    dtypes = {place: value.dtype for place, value in traced.items()}
    fixed = [None if k in traced else _snapshot(arg) for k, arg in enumerate(args)]
    name = getattr(fn, "__name__", "the external function")

    def arguments(arrays: tuple[Any, ...]) -> list[Any]:
        given = {
            k: np.asarray(a).astype(dtypes[k])[()] for k, a in zip(dtypes, arrays, strict=True)
        }
        return [given.get(place, arg) for place, arg in enumerate(fixed)]

    def forward(*arrays: Any) -> Any:
        result = _real_numbers(fn(*arguments(arrays)), name)
        if result.shape != shape:
            raise ModelError(
                f"{name} returned shape {result.shape}, but external has shape={shape}"
            )
        return result

    def reverse(adjoint: Any, *arrays: Any) -> tuple[Any, ...]:
        assert vjp is not None
        adjoints = vjp(adjoint, *arguments(arrays))
        if len(fixed) == 1 and not isinstance(adjoints, tuple):
            adjoints = (adjoints,)
        if not isinstance(adjoints, tuple | list) or len(adjoints) != len(fixed):
            raise ModelError(f"the vjp of {name} must return a tuple of {len(fixed)} gradients")
        return tuple(_real_numbers(adjoints[place], f"the vjp of {name}") for place in dtypes)

    if not traced:
        result = forward()
        return result.view(Data) if shape else result[()]
    fn, vjp = _as_they_are([fn, vjp])
    forward.__name__ = name
    nodes = [value.node for value in traced.values()]
    return symbol(g.callback(forward, nodes, shape, None if vjp is None else reverse))


def _real_numbers(result: Any, name: str) -> Any:
    """NumPy would make NaN of None and drop an imaginary part, and neither is what was meant."""
    if is_traced(result):
        raise ModelError(
            f"{name} reads a parameter from around it. Pass that to lj.external as an argument"
        )
    array = np.asarray(result)
    if array.dtype.kind in "cSU" or (array.dtype == object and None in array.ravel().tolist()):
        raise ModelError(f"{name} must return real numbers, got {result!r:.60}")
    return array.astype(float)


def _snapshot(value: Any) -> Any:
    if isinstance(value, np.ndarray) and not is_masked_array(value):
        return lasting(np.asarray(value), value.dtype)
    return value


def _as_they_are(functions: list[Any]) -> list[Any]:
    """The functions with their closures' present values, since a loop goes on to its next turn.

    A variable that one of them assigns, such as a cache, stays shared.
    """
    closures: dict[int, FunctionType] = {}
    cells: dict[int, CellType] = {}
    assigned: set[str] = set()
    pending = list(functions)
    while pending:
        function = pending.pop()
        if type(function) is FunctionType and function.__closure__ and id(function) not in closures:
            closures[id(function)] = function
            assigned |= facts_of(function.__code__).assigned_cells
            pending += [cell.cell_contents for cell in set_cells(function).values()]
    for function in closures.values():
        for name, cell in set_cells(function).items():
            if name not in assigned:
                cells.setdefault(id(cell), CellType(cell.cell_contents))
    rebuilt = {}
    for key, old in closures.items():
        closure = tuple(cells.get(id(cell), cell) for cell in old.__closure__ or ())
        new = FunctionType(old.__code__, old.__globals__, old.__name__, old.__defaults__, closure)
        new.__kwdefaults__, new.__dict__ = old.__kwdefaults__, old.__dict__
        rebuilt[key] = new
    for cell in cells.values():
        cell.cell_contents = rebuilt.get(id(cell.cell_contents), cell.cell_contents)
    return [rebuilt.get(id(function), function) for function in functions]
