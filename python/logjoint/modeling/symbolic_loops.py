"""Traces the step of a `scan` once, and records its sites as those of all the steps."""

from collections.abc import Callable
from operator import pos
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.batching import batch
from logjoint.graph.plain import is_masked_array
from logjoint.graph.tracing import Traced, as_traced, decisions, explore, symbol
from logjoint.graph.tracing.faults import TracingError
from logjoint.modeling import nests, parts, stacking
from logjoint.modeling.branching import Visit, merge_results, merge_sites
from logjoint.modeling.checks import check_parameters, check_value
from logjoint.modeling.models import Model
from logjoint.modeling.operands import MaskedRow
from logjoint.modeling.parts import Given
from logjoint.modeling.run import Run, Scope, Step, checked_step
from logjoint.modeling.site import DataError, Role, Site
from logjoint.modeling.site_graph import Loop, SiteGraph, leading
from logjoint.modeling.symbolic_sites import SiteRecorder
from logjoint.values import VarName, indices

_MOST_NESTED_SCANS = 32


class _Finished(BaseException):
    """Ends a run after a loop, with that loop's outputs."""


class SymbolicRun(SiteRecorder):
    """With `until=(n, length)`, the run ends after that many steps of its n-th outermost loop."""

    def __init__(
        self,
        model: Model,
        free: Callable[[VarName], bool] | None,
        dynamic: bool,
        until: tuple[int, int] | None,
    ) -> None:
        super().__init__(model, free, dynamic)
        self.until = until
        self.loop_count = 0

    def execute(self) -> Any:
        self.loop_count, self.loops_made = 0, {}
        try:
            return super().execute()
        except _Finished as finished:
            return finished.args[0]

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
