"""What `condition`, `fix` and `decondition` say about each site of a run."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph.tracing import is_traced
from logjoint.modeling.parts import FIXED, LATENT, OBSERVED, Given
from logjoint.values import ValueTree, VarName, indices
from logjoint.values.indices import Shape
from logjoint.values.nearby import nearby
from logjoint.values.varname import suggestion

if TYPE_CHECKING:
    from logjoint.modeling.models import Model


class Usage:
    """Hands out the values of a tree, and knows which have not been asked for."""

    def __init__(self, tree: ValueTree) -> None:
        self.tree = tree
        self._taken: dict[VarName, tuple[Shape, int]] = {}

    def take(self, name: VarName, shape: Shape) -> tuple[Any, Any] | None:
        """As `ValueTree.cover`."""
        found = self.tree.cover(name, shape)
        if found is not None:
            value, present = found
            count = getattr(value, "size", 1) if present is None else int(present.sum())
            self._taken[name] = shape, count
        return found

    def has_taken(self, name: VarName) -> bool:
        """Whether any cell of this address's variable has been taken."""
        return any(taken.names == name.names for taken in self._taken)

    def unused(self) -> ValueTree:
        """What has not been taken."""
        if sum(count for _, count in self._taken.values()) == self.tree.size:
            return ValueTree()
        left = self.tree.copy()
        for name, (shape, _) in self._taken.items():
            left.discard(name.with_index(indices.spanning(name.index, shape)), below=False)
        return left


class Conditioning:
    """One model's conditioned, fixed and released addresses, under the prefix where it runs."""

    def __init__(self, model: "Model", prefix: VarName | None, loop_ndim: int) -> None:
        self.model = model
        self._names, self._entries = (len(prefix.names), len(prefix.index)) if prefix else (0, 0)
        self._loop_ndim = loop_ndim  # Loops around the model, which its own addresses do not see.
        self._usages = (
            (OBSERVED, "conditioned", Usage(model.conditioned)),
            (FIXED, "fixed", Usage(model.fixed)),
        )
        self._to_release = nearby(model.released)
        self._released: set[VarName] = set()
        self._seen: dict[tuple[str, ...], VarName] = {}

    def _relative(self, address: VarName) -> VarName:
        if not self._names and not self._entries:
            return address
        cuts = tuple(max(cut - self._entries, 0) for cut in address.cuts[self._names :])
        names, index = address.names[self._names :], address.index[self._entries :]
        return VarName.from_fields(names, index, cuts, address.spelling)

    def touches(self, address: VarName) -> bool:
        """Whether anything is said about the variable that this address belongs to."""
        name = self._relative(address)
        self._seen.setdefault(name.names, name)
        return (
            self.model.conditioned.has_variable(name)
            or self.model.fixed.has_variable(name)
            or bool(self._releasing(name))
        )

    def _releasing(self, name: VarName) -> list[VarName]:
        tops = self._to_release.near(name) if self.model.released else ()
        return [top for top in tops if name.names[: len(top.names)] == top.names]

    def apply(self, address: VarName, given: Given) -> Given:
        """The values and roles of a site's cells after this model has had its say."""
        if address.is_dynamic:
            raise ModelError("a variable with a dynamic address cannot be conditioned or fixed")
        name, (values, roles) = self._relative(address), given
        shape = roles.shape[self._loop_ndim :]
        for top in self._releasing(name):
            freed = indices.cells_under(name.index, shape, top.index)
            if freed.any():
                self._released.add(top)
                roles = np.where(freed, np.int8(LATENT), roles)
        for code, verb, usage in self._usages:
            if (found := usage.take(name, shape)) is None:
                continue
            value, present = found
            if np.shape(value) != shape or not _is_numbers(value):
                got = f"shape {np.shape(value)}" if _is_numbers(value) else repr(value)
                raise ModelError(f"it is {verb} on {got}, expected numbers of shape {shape}")
            if present is None:
                values = np.broadcast_to(value, roles.shape) if roles.shape else np.asarray(value)
                roles = np.full(roles.shape, code, np.int8)
            else:
                values, roles = np.where(present, value, values), np.where(present, code, roles)
        return Given(values, roles)

    def check_all_used(self) -> None:
        """ModelError for an address that no site has taken a value from."""
        for top in self.model.released:
            if top not in self._released:
                raise _unused("deconditioned", top, self._seen.values())
        for _, verb, usage in self._usages:
            for name in usage.unused():
                raise _unused(verb, name, self._seen.values())


def _is_numbers(value: Any) -> bool:
    return is_traced(value) or np.asarray(value).dtype.kind in "fiub"


def _unused(verb: str, name: VarName, sites: Iterable[VarName]) -> ModelError:
    return ModelError(
        f"'{name}' is {verb}, but no sampled site has that address{suggestion(name, sites)}"
    )
