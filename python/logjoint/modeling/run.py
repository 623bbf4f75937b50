"""The one evaluator. A run turns a model's calls of `sample` and the rest into a stream of sites.

Subclasses say where a latent's value comes from and what becomes of each site: concrete runs ask
a context and feed accumulators, and symbolic runs record a graph.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logjoint.distributions import Distribution
from logjoint.errors import ModelError
from logjoint.graph.plain import is_masked_array
from logjoint.graph.tracing import Data, Traced
from logjoint.graph.tracing.series import pandas_axes
from logjoint.modeling import nests, parts, shapes
from logjoint.modeling.claims import Claims
from logjoint.modeling.conditioning import Conditioning
from logjoint.modeling.operands import as_operand, not_a_distribution
from logjoint.modeling.parts import Given
from logjoint.modeling.site import LATENT, OBSERVED, Role, Site
from logjoint.values import Spelling, VarName, indices
from logjoint.values.indices import Shape
from logjoint.values.partial_array import check_size

if TYPE_CHECKING:
    from logjoint.modeling.models import Model

Step = Callable[[Any, Any], Any]
_NO_AXES: Shape = ()  # There is only one empty tuple.
_NUMBERS = frozenset([np.float64, np.int64, np.bool_])

current_run: ContextVar["Run | None"] = ContextVar("logjoint_current_run", default=None)


class Scope(NamedTuple):
    """Where in a model a run is."""

    prefix: VarName | None
    spelling: Spelling
    conditionings: tuple[Conditioning, ...]  # Innermost first, so that the outermost wins.
    loop_shape: Shape  # The lengths of the loops around that are being traced as one step.


class Run:
    """One pass through a model's code."""

    def __init__(self, model: "Model") -> None:
        self.model = model
        self.scope = Scope(None, model.spelling, (), ())
        self.claims = Claims()
        self.coords: dict[str, Any] = {}
        self.loops_made: dict[Any, int] = {}  # By their place in the code.
        self.dim_lengths: dict[str, int] = {}
        self.conditionings: dict[VarName | None, Conditioning] = {}

    def visit(self, site: Site) -> None:
        """Take in a site, giving it a value if it is latent."""
        raise TypeError("a run must define visit")

    def execute(self) -> Any:
        """Run the model and return what it returns."""
        token = current_run.set(self)
        try:
            return self.call(self.model, None)
        except TypeError as error:
            if str(error).startswith("sample() "):
                error.add_note(
                    "Write lj.sample(address, distribution, obs=data, shape=..., dims=...)"
                )
            raise
        finally:
            current_run.reset(token)

    def call(self, model: "Model", prefix: VarName | None) -> Any:
        """Run a model's function under a prefix."""
        outer = self.scope
        conditionings = outer.conditionings
        if model.conditioned or model.fixed or model.released:
            if prefix not in self.conditionings:
                self.conditionings[prefix] = Conditioning(model, prefix, len(outer.loop_shape))
            conditionings = (self.conditionings[prefix], *conditionings)
        for dim, labels in model.coords.items():
            if dim not in self.model.coords:
                shapes.check_same_labels(dim, self.coords.get(dim, labels), labels)
            self.coords.setdefault(dim, labels)
        self.scope = Scope(prefix, model.spelling, conditionings, outer.loop_shape)
        try:
            return model.call()
        finally:
            self.scope = outer

    def qualify(self, address: Any) -> VarName:
        """The full address of what the running code calls `address`."""
        prefix, spelling, _, _ = self.scope
        name = VarName.of(address, spelling)
        if not name.names:
            raise ModelError(f"an address starts with a name, got {address!r}")
        return name if prefix is None else prefix.joined(name)

    def sample(
        self, address: Any, distribution: Any, obs: Any, shape: Any, dims: Any, line: str | None
    ) -> Any:
        """The value of a sampled site."""
        if not isinstance(distribution, Distribution):
            raise not_a_distribution(address, distribution)
        site = Site(self.qualify(address), LATENT, distribution, (), None, None, line)
        given, scope = None, self.scope
        try:
            if obs is not None:
                for labels in pandas_axes(obs) if dims else ():
                    shapes.check_order("obs", labels, shapes.as_dims(dims), self.coords)
                obs = as_operand(obs, True)
            is_number = (
                (shape is None or shape is _NO_AXES)
                and dims is None
                and (obs is None or type(obs) in _NUMBERS)
            )
            is_number = is_number and not (distribution.batch_shape or distribution.event_shape)
            if not is_number or not indices.is_single(site.address.index):
                self._shape(site, obs, shape, dims)
            if not is_number or scope.conditionings:
                given = self._given(site, obs)
        except ModelError as error:
            raise site.error(error.problem, type(error)) from None
        self.claims.claim(site.address, scope.loop_shape + site.shape)
        if given is not None:
            return _handed_out(self.visit_given(site, given))
        if obs is not None:
            site.role, site.is_prior, site.value = OBSERVED, False, obs
        self.visit(site)
        return site.value if type(site.value) in _NUMBERS else _handed_out(site.value)

    def _shape(self, site: Site, obs: Any, shape: Any, dims: Any) -> None:
        """Give a sampled site the shape and dims that its arguments agree on."""
        if shape is not None:
            shape = shapes.as_shape(shape)
        if dims is not None:
            site.dims = shapes.as_dims(dims)
            if shape is None and obs is None:
                shape = shapes.shape_from_coords(site.dims, self.coords)
        observed = None if obs is None else getattr(obs, "shape", ())
        selected = self._selected(site.address)
        self._settle(
            site, shapes.site_shape(site.distribution, selected, shape, observed), selected
        )

    def record(
        self, address: Any, role: Role, value: Any, dims: Any, prior: bool, line: str | None
    ) -> Any:
        """A deterministic or a factor."""
        site = Site(self.qualify(address), role, None, (), None, None, line)
        try:
            site.value = as_operand(value)
            site.dims = None if dims is None else shapes.as_dims(dims)
            self._settle(site, getattr(site.value, "shape", ()), self._selected(site.address))
        except ModelError as error:
            raise site.error(error.problem, type(error)) from None
        site.is_prior = prior
        self.claims.claim(site.address, self.scope.loop_shape + site.shape)
        self.visit(site)
        return _handed_out(site.value)

    def _selected(self, address: VarName) -> Shape:
        if not address.index or indices.is_single(address.index):
            return ()
        return address.shape[len(self.scope.loop_shape) :]

    def _settle(self, site: Site, shape: Shape, selected: Shape) -> None:
        """Give the site its shape, which closes any open slice in its address."""
        site.shape = shape
        if shape:
            check_size(self.scope.loop_shape + shape)
        index = site.address.index
        if index and indices.OpenRange in map(type, index):
            try:
                index = indices.close_by_value(index, self.scope.loop_shape + shape)
            except ValueError as error:
                raise ModelError(str(error)) from None
            site.address = site.address.with_index(index)
            selected = self._selected(site.address)
        if selected:
            shapes.check_selection(selected, shape)
        if site.dims is not None:
            shapes.check_dims(site.dims, shape, self.coords, self.dim_lengths)

    def _given(self, site: Site, obs: Any) -> Given | None:
        """Values and roles cell by cell, unless the site is plainly latent or plainly observed."""
        conditionings = self.scope.conditionings
        speaking = conditionings and [c for c in conditionings if c.touches(site.address)]
        if not speaking and not hasattr(type(obs), "mask"):
            return None
        shape = self.scope.loop_shape + site.shape
        if obs is None:
            given = Given(np.zeros(shape), np.full(shape, parts.LATENT, dtype=np.int8))
        else:
            values, missing = self.unmasked(obs)
            roles = np.where(missing, np.int8(parts.LATENT), np.int8(parts.OBSERVED))
            given = Given(values, roles if roles.shape == shape else np.broadcast_to(roles, shape))
        for conditioning in speaking:
            given = conditioning.apply(site.address, given)
        return given if given.values is obs else parts.typed(given, site.distribution.is_discrete)

    def unmasked(self, obs: Any) -> tuple[Any, Any]:
        """An observation's values and where they are missing, in all steps of the loops around."""
        if is_masked_array(obs):
            values, missing = np.array(obs), np.ma.getmaskarray(obs)
            values[missing] = 0
            return values, missing
        return obs, False

    def visit_given(self, site: Site, given: Given) -> Any:
        """Visit a site as its cells' roles say, in parts if they differ, and return its value."""
        code = int(given.roles.flat[0]) if given.roles.size else parts.OBSERVED
        if given.roles.size < 2 or not np.count_nonzero(given.roles != code):
            site.role, site.is_prior = parts.ROLES[code], code == parts.LATENT
            if code != parts.LATENT:
                site.value = as_operand(given.values)
            self.visit(site)
            return site.value
        pieces, whole = parts.split(site, given)
        for piece in pieces:
            if whole is None or piece.site.role is Role.LATENT:
                self.visit_part(site, piece)
        value = parts.complete(pieces, site.shape, site.distribution.is_discrete)
        if whole is not None:
            whole.value = value
            self.visit(whole)
        return value

    def visit_part(self, whole: Site, part: parts.Part) -> None:
        """Take in one part of a site."""
        self.visit(part.site)

    def scan(self, step: Step, init: Any, xs: Any, length: int, name: VarName | None) -> Any:
        """Run a loop step by step."""
        carry, ys = init, []
        for t in range(length):
            carry, y = self.run_step(step, carry, xs, t, name)
            ys.append(y)
        return carry, stack_steps(ys)

    def run_step(self, step: Step, carry: Any, xs: Any, t: int, name: VarName | None) -> Any:
        """One step of a loop, with its sites under the loop's name and the step's number."""
        outer = self.scope
        loop = name or VarName(spelling=self.model.spelling)
        self.scope = Scope(loop.with_index((*loop.index, t)), *outer[1:])
        try:
            row = nests.map_leaves(lambda column: column[t], xs)
            return checked_step(step, nests.map_leaves(_handed_out, carry), row, check=t == 0)
        finally:
            self.scope = outer


def checked_step(step: Step, carry: Any, row: Any, check: bool = True) -> tuple[Any, Any]:
    """What a step returns, which must be a carry like the one it got, and an output."""
    result = step(carry, row)
    if not isinstance(result, tuple) or len(result) != 2:
        raise ModelError(f"the step of a scan must return (carry, y), got {result!r}")
    if check and (after := nests.shapes(result[0])) != (before := nests.shapes(carry)):
        raise ModelError(
            f"the carry of a scan must keep its form: the step got {before} and returned {after}"
        )
    return result


def stack_steps(ys: list[Any]) -> Any:
    """One nest of arrays from a nest for each step."""
    if not ys:
        return np.zeros(0).view(Data)
    columns = zip(*map(nests.leaves, ys), strict=True)
    return nests.refill(ys[0], [np.array(column).view(Data) for column in columns])


def _handed_out(value: Any) -> Any:
    """The value as the model's code gets it: one that it may change without changing the site's."""
    if isinstance(value, np.ndarray):
        if value.flags.writeable:
            return value.copy().view(Data)
        return value if type(value) is Data else value.view(Data)
    return +value if type(value) is Traced and value.shape and value.row_values is None else value
