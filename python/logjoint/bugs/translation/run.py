"""Runs the steps of a plan as a model body, on concrete or traced values alike."""

from collections.abc import Callable
from typing import Any

import numpy as np

from logjoint.bugs.translation.addresses import address_of
from logjoint.bugs.translation.bounds import just_above
from logjoint.bugs.translation.piece import Kind, Pair, Piece
from logjoint.bugs.translation.plan import Plan
from logjoint.bugs.translation.scope import groups
from logjoint.bugs.translation.terms import ALL, Grid, Rows, Term
from logjoint.bugs.translation.variables import Indices, Store
from logjoint.distributions import Distribution, Flat, Truncated
from logjoint.errors import ModelError
from logjoint.graph.tracing import Traced
from logjoint.modeling import deterministic, factor, sample
from logjoint.modeling.language import observed_cells


def run_model(plan: Plan, with_deviance: bool) -> None:
    run = _Run(sample, factor)
    store = run.steps(plan)
    for name, line in plan.logical_lines.items():
        variable = plan.variables[name]
        cells = np.flatnonzero(variable.logical & ~variable.stochastic)
        if len(cells):
            address, cells = address_of(variable, cells)
            deterministic(address, store.read(variable, cells), where=line)
    if with_deviance:
        terms = [_log_likelihood(*site) for site in run.sampled]
        deterministic("deviance", -2 * sum(terms + [np.sum(mass) for mass in run.masses], 0.0))


def _log_likelihood(address: Any, distribution: Distribution, value: Any, has_data: bool) -> Any:
    events = tuple(range(-len(distribution.event_shape), 0))
    observed = observed_cells(address, value.shape, has_data).any(axis=events)
    return np.sum(np.where(observed, distribution.logpdf(value), 0.0)) if observed.any() else 0.0


def run_forward(plan: Plan, rng: Any) -> dict[str, Any]:
    """The value of every array, with each latent node drawn once: what a data block means."""
    generator = np.random.default_rng(rng)

    def draw(_: Any, distribution: Distribution, obs: Any, shape: Any, where: str) -> Any:
        if obs is None and not distribution.can_sample:
            raise ModelError("a data block cannot draw from an improper distribution", where)
        return distribution.sample(generator, shape) if obs is None else obs

    store = _Run(draw, lambda *_, **__: None).steps(plan)
    return {
        name: store.read(variable, np.arange(variable.size)).reshape(variable.shape)
        for name, variable in plan.variables.items()
        if variable.logical.any() or variable.stochastic.any()
    }


class _Run:
    def __init__(self, sample: Callable[..., Any], factor: Callable[..., None]) -> None:
        self.sample, self.factor = sample, factor
        self.store = Store()
        self.sampled: list[tuple[Any, Distribution, Any, bool]] = []
        self.masses: list[Any] = []  # the log probabilities of censored observations

    def steps(self, plan: Plan) -> Store:
        with np.errstate(all="ignore"):
            for piece, rows in plan.steps:
                try:
                    self.step(piece, 0 if piece.count == 1 else rows)
                except ModelError as error:
                    raise type(error)(error.problem, piece.where) from None
        return self.store

    def step(self, piece: Piece, rows: Rows) -> None:
        cells = piece.target.cells[rows]
        if piece.kind is Kind.LOGICAL:
            (term,) = piece.terms
            if rows is ALL and len(piece.relation.loops) > 1:
                cells = address_of(piece.variable, cells, len(term.shape))[1]
            batch = cells.shape[: cells.ndim - len(term.shape)]
            self.store.write(piece.variable, cells, self.shaped(term, rows, batch))
        elif piece.kind is Kind.CONDITION:
            address, cells = address_of(piece.variable, cells, label="bounded({})")
            holds = self.shaped(piece.terms[0], rows, cells.shape)
            terms = np.broadcast_to(np.where(holds, 0.0, -np.inf), cells.shape)
            self.factor(address, terms, where=piece.where)
        elif piece.pattern is not None:
            self.patterned(piece, rows)
        elif piece.kind is Kind.LATENT and piece.variable.limits is not None and cells.ndim == 1:
            # Nodes that are censored on the same sides share a transform.
            lower, upper = (np.isfinite(limit[cells]) for limit in piece.variable.limits)
            for group in groups(2 * lower + upper):
                self.site(piece, np.arange(piece.count)[rows][group])
        else:
            self.site(piece, rows)

    def shaped(self, term: Term, rows: Rows, batch: tuple[int, ...]) -> Any:
        """The term's value, with its rows laid out like the site's."""
        if rows is ALL and len(batch) > 1:
            return term.evaluate(Grid(batch), self.store)
        value = term.evaluate(rows, self.store)
        return value.reshape(batch + term.shape) if value.ndim > len(term.shape) else value

    def bounds(self, pair: Pair, rows: Rows, batch: tuple[int, ...]) -> list[Any]:
        return [None if term is None else self.shaped(term, rows, batch) for term in pair]

    def site(self, piece: Piece, rows: Rows) -> None:
        family = piece.family
        assert family is not None
        address, cells = address_of(piece.variable, piece.target.cells[rows], family.event)
        batch = cells.shape[: cells.ndim - family.event]
        distribution = family.build(*[self.shaped(term, rows, batch) for term in piece.terms])
        if piece.truncation != (None, None):
            distribution = _truncated(distribution, *self.bounds(piece.truncation, rows, batch))
        lower = upper = None
        if piece.censoring != (None, None):
            lower, upper = self.bounds(piece.censoring, rows, batch)
        if piece.variable.limits is not None and piece.kind is Kind.LATENT and not family.event:
            lower = _tightened(np.maximum, lower, piece.variable.limits[0][cells])
            upper = _tightened(np.minimum, upper, piece.variable.limits[1][cells])
        if lower is not None or upper is not None:
            distribution = self.censored(piece, cells, distribution, lower, upper)
        self.visit(piece, address, cells, distribution, piece.kind is Kind.OBSERVED)

    def censored(
        self, piece: Piece, cells: Indices, distribution: Distribution, lower: Any, upper: Any
    ) -> Distribution:
        """Lying within the bounds is an observation, and given that, the node is truncated.

        Written so, a censored node with no children leaves the sampler's target altogether.
        """
        if isinstance(distribution, Flat):
            return Flat(lower, upper)
        truncated = _truncated(distribution, lower, upper)
        mass = np.broadcast_to(
            distribution.log_mass(*_whole(distribution, lower, upper)), cells.shape
        )
        self.masses.append(mass)
        address, _ = address_of(piece.variable, cells, label="censored({})")
        self.factor(address, mass, where=piece.where)
        return truncated

    def visit(
        self,
        piece: Piece,
        address: Any,
        cells: Indices,
        distribution: Distribution,
        is_observed: bool,
    ) -> Any:
        observed = piece.variable.values[cells] if is_observed else None
        value = self.sample(
            address, distribution, obs=observed, shape=cells.shape, where=piece.where
        )
        value = value if isinstance(value, Traced) else np.asarray(value, float)
        self.store.write(piece.variable, cells, value)
        self.sampled.append((address, distribution, value, is_observed))
        return value

    def patterned(self, piece: Piece, rows: Rows) -> None:
        """A vector whose cells are not all alike: partly observed, or with structural zeros."""
        family, pattern = piece.family, piece.pattern
        assert family is not None and pattern is not None
        cells = piece.target.cells[rows]
        parameters = [term.evaluate(rows, self.store) for term in piece.terms]

        def visit(chosen: Any, values: list[Any], is_observed: bool) -> Any:
            address, placed = address_of(piece.variable, cells[..., chosen], 1)
            laid_out = [
                value.reshape(placed.shape[:-1] + value.shape[1:])
                if value.ndim > len(term.shape)
                else value
                for value, term in zip(values, piece.terms, strict=True)
            ]
            drawn = self.visit(piece, address, placed, family.build(*laid_out), is_observed)
            return drawn.reshape(cells[..., chosen].shape)

        if family.split is not None:
            marginal, conditional = family.split(pattern, *parameters)
            visit(~pattern, conditional(visit(pattern, marginal, True)), False)
        else:
            visit(pattern, [parameters[0][..., pattern]], piece.kind is Kind.OBSERVED)


def _whole(distribution: Distribution, lower: Any, upper: Any) -> tuple[Any, Any]:
    """The bounds of a discrete node include the whole numbers between them."""
    if not distribution.is_discrete:
        is_known = lower is not None and not isinstance(lower, Traced)
        # To a continuous node, an interval that is open at 0 starts there.
        return np.where(lower == just_above(0.0), 0.0, lower) if is_known else lower, upper
    return None if lower is None else np.ceil(lower), None if upper is None else np.floor(upper)


def _truncated(distribution: Distribution, lower: Any, upper: Any) -> Distribution:
    return Truncated(distribution, *_whole(distribution, lower, upper))


def _tightened(choose: Callable[[Any, Any], Any], bound: Any, limit: Any) -> Any:
    if not np.isfinite(limit).any():
        return bound
    return limit if bound is None else choose(bound, limit)
