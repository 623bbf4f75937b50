"""A site and a loop as the symbolic run records them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.modeling.parts import Given
from logjoint.modeling.site import Dims, Role, SiteBase
from logjoint.values import VarName
from logjoint.values.indices import Shape


@dataclass(eq=False, repr=False, slots=True)
class SiteGraph(SiteBase):
    """One site. Inside a loop it stands for all the steps, stacked on its leading axes."""

    address: VarName
    role: Role
    distribution: Any  # None for a deterministic or a factor.
    value: Node  # For a latent, a placeholder in the model's own space.
    log_density: Node  # One term for each batch element; 0 if the site is not scored.
    shape: Shape
    dims: Dims  # For a part of a site, those of the whole.
    line: str | None
    dtype: np.dtype[Any]
    is_prior: bool = False
    # If this is a part of a site, which elements of that site's leading axes it has.
    mask: NDArray[np.bool_] | None = None
    # 1 where the site runs (with one flag a step, in a loop), or None if it always does.
    active: Node | None = None
    # If the code before it branched: each condition, with the site as it is under that condition.
    branches: Sequence[tuple[Node, "SiteGraph"]] = ()
    # The outermost loop around, this site in one step of it, and the lengths of all loops around.
    loop: "Loop | None" = None
    step: "SiteGraph | None" = None
    loop_shape: Shape = ()
    # For the address's dynamic entries, in order.
    indices: tuple[Node, ...] = ()
    # In one step of a loop, if only some steps or cells are latent: the flags of those that are,
    # the values of the others, and the same for all the steps as arrays.
    partial: tuple[Node, Node, Given] | None = None
    # What the code raised, if this is a factor that stands for a branch that failed.
    failure: Exception | None = None

    @property
    def is_discrete(self) -> bool:
        """Whether its values are whole numbers."""
        return self.dtype.kind != "f"

    def __repr__(self) -> str:
        return f"<{self.role} site {self.address} {self.shape}>"


@dataclass(eq=False, repr=False)
class Loop:
    """A `scan`, as one step on placeholders."""

    name: VarName | None
    length: int
    outer: "Loop | None"
    number: int = 0  # Among the model's outermost loops.
    inits: list[Node] = field(default_factory=list)
    carries_in: list[Node] = field(default_factory=list)
    carries_out: list[Node] = field(default_factory=list)
    # Each placeholder of the step that is a row of an array, with that array.
    rows: dict[Node, Node] = field(default_factory=dict)
    sites: list[SiteGraph] = field(default_factory=list)
    outputs: Any = None  # The stacked `y`s, as the code after the loop gets them.
    finals: list[Node] = field(default_factory=list)  # Likewise, the last carries.
    is_branched: bool = False  # Whether a branch before it decides if, or how, it runs.
    _row_of: dict[Node, Node] = field(default_factory=dict)

    def row(self, array: Node) -> Node:
        """This step's row of an array of the enclosing code."""
        if array not in self._row_of:
            self._row_of[array] = row = g.placeholder(array.shape[1:], "row")
            self.rows[row] = array
        return self._row_of[array]

    def innermost_row(self, array: Node) -> Node:
        """This step's share of an array with a leading axis for every loop around."""
        return self.row(array if self.outer is None else self.outer.innermost_row(array))

    def run(self, outputs: Sequence[Node]) -> tuple[list[Node], list[Node]]:
        """The final carries, and these nodes of the step stacked."""
        inputs, arrays = list(self.rows), list(self.rows.values())
        finals, stacked = g.scan(
            self.carries_in, self.carries_out, self.inits, inputs, arrays, outputs, self.length
        )
        return finals, [self.rows.get(y, all_y) for y, all_y in zip(outputs, stacked, strict=True)]


def total(terms: Sequence[Node]) -> Node:
    """The sum of every element of every term."""
    sums = [g.reduce_sum(term) if term.shape else term for term in terms]
    if len(sums) <= 1:
        return sums[0] if sums else g.constant(0.0)
    return g.reduce_sum(g.stack(sums), (0,))


def leading(flags: Node, ndim: int) -> Node:
    """Flags on the leading axes of a value, shaped to broadcast against all `ndim` of its axes."""
    return g.reshape(flags, flags.shape + (1,) * (ndim - flags.ndim)) if flags.shape else flags
