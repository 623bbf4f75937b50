"""The evaluator on symbolic values: a model becomes a graph, with a placeholder for each latent."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import pos
from typing import Any

import numpy as np

from logjoint.errors import ModelError, user_line
from logjoint.graph import build as g
from logjoint.graph.batching import batch
from logjoint.graph.collector import collector_paused
from logjoint.graph.node import Node
from logjoint.graph.plain import is_masked_array
from logjoint.graph.tracing import Traced, as_traced, decisions, explore, symbol
from logjoint.graph.tracing.faults import TracingError
from logjoint.modeling import nests, parts, replicates, stacking
from logjoint.modeling.branching import Visit, merge_results, merge_sites
from logjoint.modeling.checks import check_parameters, check_value
from logjoint.modeling.claims import Claims
from logjoint.modeling.graph_checks import check_coords, check_graph, random_states
from logjoint.modeling.models import Model, as_model
from logjoint.modeling.operands import MaskedRow
from logjoint.modeling.parts import Given
from logjoint.modeling.repeats import Repeats
from logjoint.modeling.run import Run, Scope, Step, checked_step
from logjoint.modeling.site import DataError, Role, Site
from logjoint.modeling.site_graph import Loop, SiteGraph, leading, total
from logjoint.modeling.variables import Variable, assemble_variables
from logjoint.values import VarName, indices

_MOST_NESTED_SCANS = 32
_ZERO = g.constant(0.0)
_FLOAT, _INT = np.dtype(np.float64), np.dtype(np.int64)


@dataclass(eq=False)
class ModelGraph:
    """A model's sites in the order in which they ran.

    The numeric leaves of `retval` are concrete or traced. It is a ModelError, to be raised by
    whoever needs it, if branches return values of different forms.
    """

    model: Model
    sites: list[SiteGraph]
    retval: Any
    coords: dict[str, Any]
    freed: Sequence[VarName] = ()  # Observed cells that `free` has made latent.

    @property
    def latents(self) -> list[SiteGraph]:
        """The latent sites, discrete ones included."""
        return [site for site in self.sites if site.role is Role.LATENT]

    def log_joint(self) -> Node:
        """The sum of all scored sites."""
        return total([site.log_density for site in self.sites if site.is_scored])

    def variables(self, sites: Iterable[SiteGraph] | None = None) -> list[Variable]:
        """These sites, or the latent ones, gathered into whole arrays by name, in tree order."""
        return assemble_variables(self.latents if sites is None else sites)


@collector_paused()
def trace_model(
    model: Model,
    *,
    free: Callable[[VarName], bool] | None = None,
    dynamic: bool = False,
    until: tuple[int, int] | None = None,
) -> ModelGraph:
    """Run a model on symbolic values, checking its data on the way.

    An observed site that `free` picks has a placeholder for its value, as a latent has, so that
    it can be drawn afresh. Addresses that depend on sampled values are an error unless `dynamic`.
    With `until=(n, length)`, the run ends after that many steps of its n-th outermost loop.
    """
    is_plain = free is None and not dynamic and until is None
    if is_plain and (graph := as_model(model).take_graph()):
        return graph
    # A change on the first run alone may be a library's import, or code that sets a seed.
    for _ in range(2):
        run, before = _SymbolicRun(as_model(model), free, until, dynamic), random_states(model)
        paths = explore(partial(run.recorded, run.scope, None, run.execute))
        if random_states(model) == before:
            break
    else:
        raise ModelError(
            f"{model.name} draws random numbers of its own, which would be frozen at one value. "
            "Use lj.sample for a random variable, or draw them outside and pass them as data"
        )
    check_coords(run.coords, run.dim_lengths)
    sites = merge_sites(paths, run.failure_address)
    if run.loop_count:
        stacking.spell_out_shared(sites)
    for conditioning in run.conditionings.values() if until is None else ():
        conditioning.check_all_used()
    try:
        retval = merge_results(paths)
    except ModelError as error:
        retval = error
    check_graph(model, sites, dynamic)
    return ModelGraph(model, sites, retval, run.coords, run.freed)


class _Finished(BaseException):
    """Ends a run after a loop, with that loop's outputs."""


class _SymbolicRun(Run):
    def __init__(
        self,
        model: Model,
        free: Callable[[VarName], bool] | None,
        until: tuple[int, int] | None,
        dynamic: bool,
    ) -> None:
        super().__init__(model)
        self.free, self.until = free, until
        self.freed: list[VarName] = []
        self.repeats = None if dynamic else Repeats()
        self.loop_count = 0
        self.visits: list[Visit] = []
        self.loop: Loop | None = None
        self.dynamic_counts: Counter[tuple[str, ...]] = Counter()
        self.failure_count = 0
        # Shared by all paths, so that a latent is one input whichever way the code went.
        self.inputs: dict[Any, Node] = {}

    def execute(self) -> Any:
        self.loop_count = 0
        try:
            return super().execute()
        except _Finished as finished:
            return finished.args[0]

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
        site.line = site.line or user_line()
        dynamic = self._numbered(site) if site.address.index and site.address.is_dynamic else ()
        if distribution is not None:
            check_parameters(site)
        if given is None or (self.free and site.role is Role.OBSERVED and self.free(site.address)):
            whole = self._input(site.address, self.scope.loop_shape + site.shape)
            dtype = _INT if distribution.is_discrete else _FLOAT
            given = site.value = Traced(self._at_this_step(whole), dtype)
        elif distribution is not None and type(given) is not Traced:
            check_value(site, given)
        # One node serves as the value and inside the density, so that data is converted once.
        value = site.value = as_traced(given)
        record = SiteGraph(
            site.address,
            site.role,
            distribution,
            value.node,
            _ZERO,
            site.shape,
            site.dims,
            site.line,
            value.dtype if distribution is None else _INT if distribution.is_discrete else _FLOAT,
            site.is_prior,
            indices=dynamic,
        )
        if site.is_scored:
            self._score(site, record)
        site.value = given
        self.visits.append(Visit(record, before, decisions()))

    def _score(self, site: Site, record: SiteGraph) -> None:
        try:
            if not (self.repeats and self.loop is None and self.repeats.score(site, record)):
                record.log_density = as_traced(site.log_density).node
        except ModelError as error:
            raise site.error(error.problem, type(error)) from None

    def visit_part(self, whole: Site, part: parts.Part) -> None:
        self.visit(part.site)
        record = self.visits[-1].site
        record.mask, record.dims = part.mask, whole.dims

    def unmasked(self, obs: Any) -> tuple[Any, Any]:
        if type(obs) is MaskedRow:
            obs = obs.padded(len(self.scope.loop_shape))
        elif type(obs) is Traced and self.loop is not None:
            node = obs.node
            loop: Loop | None = self.loop
            while loop is not None:
                unused = {g.placeholder(()): g.zeros((loop.length,))}
                node, loop = batch([node], loop.rows | unused)[0], loop.outer
            if not node.is_constant:
                raise ModelError("in a loop, obs must be data if the site is also conditioned")
            obs = node.value
        return super().unmasked(obs)

    def _given(self, site: Site, obs: Any) -> Given | None:
        given = super()._given(site, obs)
        if given is not None and self.free and self.free(site.address):
            given, cells = replicates.freed(site.address, given, obs is not None)
            self.freed += cells
        return given

    def visit_given(self, site: Site, given: Given) -> Any:
        if self.loop is None or not given.roles.any():
            return super().visit_given(site, given)
        is_discrete, shape = site.distribution.is_discrete, given.roles.shape
        given = Given(np.broadcast_to(given.values, shape), given.roles)
        code = int(given.roles.flat[0])
        if (given.roles == code).all():
            site.role, site.is_prior = parts.ROLES[code], False
            site.value = self._row_symbol(given.values)
            self.visit(site)
            return site.value
        # The steps' parts are made when the loop closes. Here it is enough to fill in the value.
        all_steps = Site(site.address, site.role, site.distribution, shape, None, None, site.line)
        pieces = parts.cells_by_role(all_steps, given)
        for piece, _ in pieces:
            if piece.role is Role.LATENT:
                piece.value = symbol(self._input(piece.address, piece.shape))
        whole = as_traced(parts.complete(pieces, shape, is_discrete))
        # Paths through the step must share this row too.
        node = self.inputs.setdefault((site.address, self.loop.length, "completed"), whole.node)
        site.value = symbol(self._at_this_step(node), whole.dtype)
        self.visit(site)
        is_latent, known = (
            self._row_symbol(given.roles == parts.LATENT),
            self._row_symbol(given.values),
        )
        self.visits[-1].site.partial = (is_latent.node, known.node, given)
        return site.value

    def _row_symbol(self, array: Any) -> Traced:
        return symbol(self._at_this_step(as_traced(array).node), array.dtype)

    def scan(self, step: Step, init: Any, xs: Any, length: int, name: VarName | None) -> Any:
        if len(self.scope.loop_shape) == _MOST_NESTED_SCANS:
            raise TracingError(
                f"scans are nested more than {_MOST_NESTED_SCANS} deep, which is the limit"
            )
        is_last = self.until is not None and self.loop is None and self.until[0] == self.loop_count
        self.loop_count += self.loop is None
        if self.until is not None and is_last:
            length = self.until[1]
            xs = nests.map_leaves(lambda column: column[:length], xs)
        loop, outer = Loop(name, length, self.loop), self.scope
        prefix = VarName(name or (), range(length), spelling=self.model.spelling)
        scope = Scope(prefix, outer.spelling, outer.conditionings, (*outer.loop_shape, length))
        inits = [as_traced(leaf) for leaf in nests.leaves(init)]
        loop.number = self.loop_count - 1
        loop.inits = [leaf.node for leaf in inits]
        loop.carries_in = [g.placeholder(leaf.shape, "carry") for leaf in inits]
        rows = [self._row_maker(loop, column) for column in nests.leaves(xs)]
        dtypes = [leaf.dtype for leaf in inits]

        def one_step() -> Any:
            carry = nests.refill(init, map(symbol, loop.carries_in, dtypes))
            return checked_step(step, carry, nests.refill(xs, [make() for make in rows]))

        while True:  # A carry that starts as an integer may turn out to hold real numbers.
            paths = explore(lambda: self.recorded(scope, loop, one_step))
            carry, y = merge_results(paths)
            carries = [as_traced(leaf) for leaf in nests.leaves(carry)]
            wider = [
                np.result_type(was, now.dtype) for was, now in zip(dtypes, carries, strict=True)
            ]
            if wider == dtypes:
                break
            dtypes = wider
        loop.carries_out = [leaf.node for leaf in carries]
        loop.sites = merge_sites(paths, lambda: self.failure_address(prefix))
        ys = [as_traced(leaf) for leaf in nests.leaves(y)]
        wanted = [node for site in loop.sites for node in stacking.nodes_of(site)]
        finals, stacked = loop.run([leaf.node for leaf in ys] + wanted)
        remaining = iter(stacked[len(ys) :])
        for site in loop.sites:
            self._visit_stacked(stacking.stacked(site, loop, remaining))
        outputs = (symbol(node, leaf.dtype) for node, leaf in zip(stacked, ys, strict=False))
        loop.outputs, loop.finals = nests.refill(y, outputs), finals
        if is_last:
            raise _Finished(loop.outputs)
        return nests.refill(carry, map(symbol, finals, dtypes)), nests.map_leaves(pos, loop.outputs)

    def _row_maker(self, loop: Loop, column: Any) -> Callable[[], Any]:
        """Gives the step its row of a column, anew for each path, which may assign to it."""
        depth = len(self.scope.loop_shape)
        if type(column) is MaskedRow or is_masked_array(column):
            padded = (column if type(column) is MaskedRow else MaskedRow(column, 0)).padded(depth)
            return lambda: MaskedRow(padded, depth + 1)
        traced = as_traced(column)
        values = traced.row_values if type(column) is Traced else np.asanyarray(column)
        if values is not None:
            values = values.reshape(-1, *traced.shape[1:]) if values.size else None
        row = loop.row(traced.node)
        return lambda: symbol(row, traced.dtype, values)

    def _visit_stacked(self, site: SiteGraph) -> None:
        if site.address.is_dynamic:
            self.dynamic_counts[site.address.names] += 1
        if self.loop is not None:
            self.claims.claim(site.address, self.scope.loop_shape + site.shape)
            self.visits.append(Visit(site, decisions(), decisions()))
            return
        claimed, site.address = site.address, stacking.final_address(site)
        self.claims.claim(site.address if site.address.index else claimed, site.shape)
        event = Site(claimed, site.role, site.distribution, site.shape, None, site.dims, site.line)
        if site.partial is not None:
            self._visit_stacked_parts(site, event, site.partial[2])
            return
        if site.distribution is not None and site.active is None:
            check_parameters(event)
            if site.value.is_constant:
                check_value(event, site.value.value, DataError)
        self.visits.append(Visit(site, decisions(), decisions()))

    def _visit_stacked_parts(self, site: SiteGraph, event: Site, given: Given) -> None:
        count = len(self.visits)
        Run.visit_given(self, event, given)
        for part, *_ in self.visits[count:]:
            part.loop, part.step, part.loop_shape = site.loop, site.step, site.loop_shape
            if event.address.is_dynamic and part.mask is not None and not site.indices:
                spanned = indices.spanning(site.address.index, part.mask.shape)
                part.address = site.address.with_index(indices.restricted(spanned, part.mask))
            if site.active is not None:
                part.active = site.active
                if part.mask is not None:
                    spread = g.broadcast_to(leading(site.active, part.mask.ndim), part.mask.shape)
                    part.active = g.pick(spread, np.flatnonzero(part.mask))
                flags = leading(part.active, part.log_density.ndim)
                part.log_density = g.apply("where", flags, part.log_density, 0.0)
