"""The event that a run of a model emits at each site."""

from collections.abc import Iterator
from enum import StrEnum
from math import inf
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.values import VarName, indices
from logjoint.values.indices import Shape

Dims = tuple[str | None, ...] | None


class Role(StrEnum):
    """What a site is to the model."""

    LATENT = "latent"
    OBSERVED = "observed"
    FIXED = "fixed"
    DETERMINISTIC = "deterministic"
    FACTOR = "factor"


class Origin(StrEnum):
    """Where a site's value came from in one run."""

    GIVEN = "given"
    KEPT = "kept"
    DRAWN = "drawn"


# Reading a member from its enumeration takes as long as two calls, at every site.
LATENT, OBSERVED, FIXED = Role.LATENT, Role.OBSERVED, Role.FIXED
DETERMINISTIC, FACTOR = Role.DETERMINISTIC, Role.FACTOR
GIVEN, DRAWN = Origin.GIVEN, Origin.DRAWN


class DataError(ModelError):
    """A fault that no values of the parameters could mend."""


class SiteBase:
    """What a site in one run shares with a site in a graph."""

    __slots__ = ()
    address: VarName
    role: Role
    line: str | None

    @property
    def is_scored(self) -> bool:
        """Whether the site adds to the log joint."""
        return self.role is not FIXED and self.role is not DETERMINISTIC

    def error(self, problem: str, kind: type[ModelError] = ModelError) -> ModelError:
        """An error that names this site and its line."""
        return kind(f"site '{self.address}': {problem}", self.line)


class Site(SiteBase):
    """One site in one run. A factor's `value` is its log weight."""

    __slots__ = (
        "address",
        "dims",
        "distribution",
        "is_linked",
        "is_prior",
        "line",
        "linked_value",
        "origin",
        "role",
        "shape",
        "terms",
        "total",
        "value",
    )

    def __init__(
        self,
        address: VarName,
        role: Role,
        distribution: Any,
        shape: Shape,
        value: Any = None,
        dims: Dims = None,
        line: str | None = None,
    ) -> None:
        self.address = address
        self.role = role
        self.distribution = distribution
        self.shape = shape
        self.value = value
        self.dims = dims
        self.line = line
        self.origin = GIVEN
        self.is_prior = role is LATENT
        self.is_linked = False
        self.linked_value: Any = None
        self.terms: Any = None  # `log_density`, once something has asked for it
        self.total: float | None = None  # `score`, likewise

    @property
    def log_density(self) -> Any:
        """One term for each batch element; 0 for a site that is not scored."""
        if self.terms is None:
            if self.role is FACTOR:
                self.terms = self.value
            else:
                self.terms = self.distribution.logpdf(self.value) if self.is_scored else 0.0
        return self.terms

    @property
    def score(self) -> float:
        """The sum of a concrete site's terms, -inf where a parameter is invalid."""
        if self.total is None:
            terms = self.log_density
            total = float(terms if isinstance(terms, float) else np.add.reduce(terms, None))
            self.total = total if total == total else -inf
        return self.total

    def linked(self) -> Any:
        """The value in unconstrained space."""
        if self.linked_value is None:
            self.linked_value = self.distribution.support.transform.inverse(self.value)
        return self.linked_value

    def units(self) -> Iterator[tuple[VarName, Shape]]:
        """The address and position of each piece that has a vector value of its own.

        That is the whole site, unless its cells are scattered.
        """
        count = scattered_axes(self.address, self.shape, self.distribution)
        if not count:
            yield self.address, ()
            return
        for position in np.ndindex(self.shape[:count]):
            yield self.address.at(position), position

    def __repr__(self) -> str:
        return f"<{self.role} site {self.address}>"


def scattered_axes(address: VarName, shape: Shape, distribution: Any) -> int:
    """How many leading axes of a site's value run over cells that need not be neighbours."""
    for number, entry in enumerate(address.index):
        if type(entry) is indices.Cells:
            through = len(indices.selection_shape(address.index[: number + 1]))
            return min(through, len(shape) - len(distribution.event_shape))
    return 0
