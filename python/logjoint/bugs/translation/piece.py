"""A piece: the nodes of one statement that have one shape and one role."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from logjoint.bugs.language.distributions import Family
from logjoint.bugs.language.syntax import Relation
from logjoint.bugs.source import Position
from logjoint.bugs.translation.terms import Read, Term
from logjoint.bugs.translation.variables import Variable

Pair = tuple[Term | None, Term | None]


class Kind(Enum):
    LOGICAL = auto()  # terms: the value
    LATENT = auto()  # terms: the parameters
    OBSERVED = auto()  # the same; some cells of a multivariate node may still be missing
    OBSERVABLE = auto()  # an observed dinterval or dround; terms: its arguments
    CONDITION = auto()  # terms: what must hold for the density not to be 0


@dataclass(frozen=True, eq=False)
class Piece:
    kind: Kind
    relation: Relation
    target: Read  # its cells always have a row axis
    terms: tuple[Term, ...]
    family: Family | None = None
    truncation: Pair = (None, None)
    censoring: Pair = (None, None)
    # For a multivariate node, the cells that the data give, or that a Dirichlet does not fix at 0.
    pattern: NDArray[np.bool_] | None = None

    @cached_property
    def variable(self) -> Variable:
        return self.target.variable

    @cached_property
    def position(self) -> Position:
        return self.target.position

    @cached_property
    def count(self) -> int:
        return len(self.target.cells)

    @cached_property
    def where(self) -> str:
        return str(self.position)

    def inputs(self) -> list[Term | None]:
        own = [self.target] if self.kind in (Kind.OBSERVED, Kind.OBSERVABLE) else []
        return [*self.terms, *self.truncation, *self.censoring, *own]
