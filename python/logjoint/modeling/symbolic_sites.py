"""Records each site of a run on symbolic values, with the nodes of its value and log density."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from logjoint.distributions.base import Distribution, as_parameter
from logjoint.distributions.family import Family
from logjoint.errors import ModelError, user_line
from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.graph.tracing import Traced, as_node, as_traced, decisions
from logjoint.graph.tracing.concrete import BOOL, FLOAT, INT
from logjoint.modeling import parts, replicates
from logjoint.modeling.branching import Visit
from logjoint.modeling.checks import check_parameters, check_value
from logjoint.modeling.claims import Claims
from logjoint.modeling.models import Model
from logjoint.modeling.parts import Given
from logjoint.modeling.repeats import Repeats
from logjoint.modeling.run import Run, Scope
from logjoint.modeling.site import OBSERVED, Site
from logjoint.modeling.site_graph import Loop, SiteGraph
from logjoint.values import VarName, indices

_ZERO = g.constant(0.0)
_FRAMES_TO_MODEL = 3  # at least: `visit`, `Run.sample` and `lj.sample`


class SiteRecorder(Run):
    """A run in which each latent is a placeholder. Inside `loop`, it is one step's row of one."""

    def __init__(self, model: Model, free: Callable[[VarName], bool] | None, dynamic: bool) -> None:
        super().__init__(model)
        self.free = free
        self.freed: list[VarName] = []
        self.repeats = None if dynamic else Repeats()
        self.visits: list[Visit] = []
        self.loop: Loop | None = None
        self.dynamic_counts: Counter[tuple[str, ...]] = Counter()
        self.failure_count = 0
        # Shared by all paths, so that a latent is one input whichever way the code went.
        self.inputs: dict[Any, Node] = {}

    def recorded(self, scope: Scope, loop: Loop | None, code: Callable[[], Any]) -> Any:
        """The visits that one path through some code makes, and what it returns."""
        outer = self.scope, self.loop, self.visits, self.claims, self.dynamic_counts
        self.scope, self.loop, self.visits, self.claims = scope, loop, [], Claims()
        self.dynamic_counts = self.dynamic_counts.copy()
        try:
            return self.visits, code()
        finally:
            self.scope, self.loop, self.visits, self.claims, self.dynamic_counts = outer

    def failure_address(self, prefix: VarName | None = None) -> VarName:
        self.failure_count += 1
        return VarName(prefix or (), f"exception {self.failure_count}")

    def _input(self, address: VarName, shape: tuple[int, ...]) -> Node:
        node = self.inputs.get((address, shape))
        if node is None:
            node = self.inputs[address, shape] = g.placeholder(shape, address.names[-1])
        return node

    def _at_this_step(self, array: Node) -> Node:
        return array if self.loop is None else self.loop.innermost_row(array)

    def _numbered(self, site: Site) -> tuple[Node, ...]:
        """Take the nodes out of a dynamic address, leaving one that is the same on every path."""
        index, number = site.address.index, self.dynamic_counts[site.address.names]
        self.dynamic_counts[site.address.names] += 1
        marker = indices.RunTimeIndex(number)
        site.address = site.address.with_index(
            tuple(marker if type(entry) is indices.RunTimeIndex else entry for entry in index)
        )
        return tuple(entry.value.node for entry in index if type(entry) is indices.RunTimeIndex)

    def visit(self, site: Site) -> None:
        before, distribution, given = decisions(), site.distribution, site.value
        address, role = site.address, site.role
        site.line = site.line or user_line(_FRAMES_TO_MODEL)
        dynamic = (
            ()
            if indices.is_single(address.index) or not address.is_dynamic
            else self._numbered(site)
        )
        dtype = FLOAT
        if distribution is not None:
            check_parameters(site)
            dtype = INT if distribution.is_discrete else FLOAT
        if given is None or (self.free and role is OBSERVED and self.free(site.address)):
            whole = self._input(site.address, self.scope.loop_shape + site.shape)
            # The code may use redrawn data as the truth values that they were, as in `~y`.
            are_flags = given is not None and dtype is INT and given.dtype.kind == "b"
            given = Traced(self._at_this_step(whole), BOOL if are_flags else dtype)
        elif distribution is not None and type(given) is not Traced:
            check_value(site, given)
        # One node serves as the value and inside the density, so that data is converted once.
        value = site.value = as_traced(given)
        record = SiteGraph(
            site.address,
            role,
            distribution if isinstance(distribution, Family) else _lasting(distribution),
            as_node(value),
            _ZERO,
            site.shape,
            site.dims,
            site.line,
            value.dtype if distribution is None else dtype,
            site.is_prior,
        )
        record.indices = dynamic
        if site.is_scored:
            repeats = self.repeats if self.loop is None else None
            try:
                if repeats is None or not repeats.score(site, record):
                    record.log_density = as_node(site.log_density)
            except ModelError as error:
                raise site.error(error.problem, type(error)) from None
        site.value = given
        self.visits.append(Visit(record, before, decisions()))

    def visit_part(self, whole: Site, part: parts.Part) -> None:
        self.visit(part.site)
        record = self.visits[-1].site
        record.mask, record.dims = part.mask, whole.dims

    def _given(self, site: Site, obs: Any) -> Given | None:
        given = super()._given(site, obs)
        if given is not None and self.free and self.free(site.address):
            given, cells = replicates.freed(site.address, given, obs is not None)
            self.freed += cells
        return given


def _lasting(distribution: Any) -> Any:
    """The user's own classes keep the arrays that they are given, which the model may change."""
    if distribution is None or not _shares_an_array(distribution):
        return distribution
    return distribution.map_parameters(lambda x, _: as_parameter(x) if _is_mutable(x) else x)


def _shares_an_array(distribution: Distribution) -> bool:
    is_users = not type(distribution).__module__.startswith("logjoint.")
    for value in distribution.parameters.values():
        if isinstance(value, Distribution):
            if not isinstance(value, Family) and _shares_an_array(value):
                return True
        elif is_users and _is_mutable(value):
            return True
    return False


def _is_mutable(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return bool(value.flags.writeable and value.ndim and value.dtype.kind in "fiub")
    return type(value) is Traced and bool(value.shape)
