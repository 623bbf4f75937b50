"""The variables and cells that a user names, as in `keep=`, `new=` and `summary(...)`."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.errors import ModelError
from logjoint.values import Spelling, VarName, indices
from logjoint.values.varname import suggestion


class Choice:
    """Addresses of whole variables, of their parts, or of everything under a prefix.

    Each must name something among the `known` variables of the `owner`.
    """

    def __init__(
        self, addresses: Iterable[Any], spelling: Spelling, known: Collection[VarName], owner: str
    ) -> None:
        self._by_names: dict[tuple[str, ...], list[VarName]] = {}
        prefixes = {v.names[:depth] for v in known for depth in range(1, len(v.names) + 1)}
        for address in each_address(addresses):
            name = VarName.of(address, spelling)
            if name.names not in prefixes:
                hint = suggestion(name, known) if name.names else ""
                raise ModelError(f"{owner} has no variable '{name}'{hint}")
            self._by_names.setdefault(name.names, []).append(name)

    def __contains__(self, variable: VarName) -> bool:
        return bool(self._naming(variable))

    def _naming(self, variable: VarName) -> list[VarName]:
        """The addresses that touch a variable, with their indices counted from within it."""
        prefixes = (variable.names[: depth + 1] for depth in range(len(variable.names)))
        names = [name for prefix in prefixes for name in self._by_names.get(prefix, ())]
        if not variable.index:
            return names
        depth = len(variable.index)
        within = (n for n in names if n.index[:depth] == variable.index[: len(n.index)])
        return [name.with_index(name.index[depth:]) for name in within]

    def cells(
        self, variable: VarName, shape: tuple[int, ...], present: NDArray[np.bool_] | None = None
    ) -> NDArray[np.bool_] | None:
        """Which of the variable's `present` cells are named. None stands for all of them."""
        names = self._naming(variable)
        if any(not name.index for name in names):
            return present
        chosen = np.zeros(shape, dtype=bool)
        for name in names:
            index = indices.close_by_extent(name.index, shape)
            if len(index) > len(shape) or np.any(
                indices.extent(index) > np.array(shape)[: len(index)]
            ):
                raise ModelError(f"'{name}' is out of range: '{variable}' has shape {shape}")
            chosen[indices.numpy_index(index)] = True
        chosen = chosen if present is None else chosen & present
        return None if chosen.all() else chosen


def each_address(addresses: Any) -> list[Any]:
    """A lone string is one address, not a sequence of them; a list among them is spread out."""
    if isinstance(addresses, str | VarName):
        return [addresses]
    return [one for item in addresses for one in (item if isinstance(item, list) else [item])]
