"""Translates a block of statements, array by array, with parents first."""

from collections import defaultdict
from copy import copy
from dataclasses import dataclass

import numpy as np

from logjoint.bugs.files.datum import Datum
from logjoint.bugs.language.dialects import Reading
from logjoint.bugs.language.syntax import Reference, Relation
from logjoint.bugs.translation.bounds import attach_cuts
from logjoint.bugs.translation.checks import check_defined, check_parameters
from logjoint.bugs.translation.cutting import claim, cut
from logjoint.bugs.translation.observables import absorb
from logjoint.bugs.translation.ordering import LongRecurrenceError, Schedule, Step, components
from logjoint.bugs.translation.piece import Kind, Piece
from logjoint.bugs.translation.resolver import NotYetSized, Resolver
from logjoint.bugs.translation.shortening import shortened
from logjoint.bugs.translation.sizing import check_declared, declared_shape, size_variables
from logjoint.bugs.translation.terms import ALL, Read, Rows, known_value, reads
from logjoint.bugs.translation.variables import FIXED, UNKNOWN, Variable
from logjoint.errors import ModelError


@dataclass(frozen=True)
class Plan:
    """`built_in` names the observed arrays whose values the steps take for granted."""

    steps: list[Step]
    variables: dict[str, Variable]
    built_in: set[str]
    logical_lines: dict[str, str]  # for each array with logical nodes, where the first is defined


def make_plan(
    relations: list[Relation],
    declarations: list[Reference],
    data: dict[str, Datum],
    reading: Reading,
    redraws: bool = False,
) -> Plan:
    """With `redraws`, the plan is for making new observations: each is drawn before it is read."""
    by_name: dict[str, list[Relation]] = defaultdict(list)
    for relation in relations:
        by_name[relation.target.name].append(relation)
    attach_cuts(by_name, data)
    declared = {declaration.name: declaration for declaration in declarations}
    parents = {
        name: [parent for parent in _names_read(own, declared.get(name)) if parent in by_name]
        for name, own in by_name.items()
    }
    resolver = Resolver(data, dict(by_name), reading, redraws)
    steps: list[Step] = []
    latents: list[Piece] = []
    try:
        for names in components(by_name, parents.__getitem__):
            own = {name: by_name[name] for name in names}
            if len(names) > 1 or names[0] in parents[names[0]]:
                _check_length(resolver, own)
            pieces = _pieces(resolver, own, declared)
            latents += [piece for piece in pieces if piece.kind is Kind.LATENT]
            steps += _steps(resolver, pieces, latents)
        for name in declared.keys() & resolver.variables.keys() - by_name.keys():
            check_declared(resolver, declared[name], declared_shape(resolver, declared[name]))
    except NotYetSized as unsized:
        raise unsized.reference.position.error(
            f"{unsized.reference.name} is needed for a range, a size or an index on the left, but "
            "itself depends on that statement; these must follow from the data"
        ) from None
    lines: dict[str, str] = {}
    for relation in relations:
        if resolver.variables[relation.target.name].logical.any():
            lines.setdefault(relation.target.name, str(relation.target.position))
    return Plan(steps, resolver.variables, resolver.built_in, lines)


def _names_read(relations: list[Relation], declaration: Reference | None) -> list[str]:
    names: dict[str, None] = {}
    for relation in relations:
        counters = {loop.counter for loop in relation.loops}
        if relation.target.name in counters and not relation.target.indices:
            raise relation.target.position.error(
                f"{relation.target.name} is the counter of a loop, so it cannot be defined"
            )
        for part in relation.expressions(*(declaration.indices if declaration else ())):
            if isinstance(part, Reference) and (part.indices or part.name not in counters):
                names[part.name] = None
    return list(names)


def _pieces(
    resolver: Resolver, by_name: dict[str, list[Relation]], declared: dict[str, Reference]
) -> list[Piece]:
    # Ranges and indices on the left may use the data of arrays that are about to be defined.
    for name in by_name.keys() & resolver.data.keys():
        datum = resolver.numbers(by_name[name][0].target)
        resolver.variables[name] = Variable(name, datum.values.shape, datum.values, None, True)
    statements = {
        name: [(relation, resolver.expand(relation.loops)) for relation in own]
        for name, own in by_name.items()
    }
    size_variables(resolver, statements, declared)
    pieces: list[Piece] = []
    everything = [statement for own in statements.values() for statement in own]
    # Logical statements go first: a node that they define counts as observed.
    everything.sort(key=lambda pair: (pair[0].is_stochastic, pair[0].target.position[1:]))
    for relation, scope in everything:
        for piece in cut(resolver, relation, scope, set(by_name)):
            claim(piece, pieces)
            pieces.append(piece)
    return pieces


def _check_length(resolver: Resolver, by_name: dict[str, list[Relation]]) -> None:
    """Refuses a huge recurrence by a part of it, before the whole takes time and memory."""
    trial = copy(resolver)
    trial.variables, trial.built_in = dict(resolver.variables), set()
    try:
        shorter = {name: [shortened(trial, x) for x in own] for name, own in by_name.items()}
        if shorter != by_name:
            Schedule(_pieces(trial, shorter, {}), trial.redraws).steps()
    except LongRecurrenceError:
        raise
    except (ModelError, NotYetSized):
        return  # The part may have faults that the whole does not.


def _steps(resolver: Resolver, pieces: list[Piece], latents: list[Piece]) -> list[Step]:
    for piece in pieces:
        check_defined(piece)
    schedule = Schedule(pieces, resolver.redraws)
    steps: list[Step] = []
    foldable = {x for x in pieces if x.kind is Kind.LOGICAL and not _reads_a_latent(x)}
    for piece, rows in schedule.steps():
        if piece in foldable:
            steps += _fold(piece, rows)
        elif piece.kind is not Kind.OBSERVABLE:
            steps.append((piece, rows))
    resolver.built_in |= schedule.read_early
    for piece in pieces:
        check_parameters(piece)
        if piece.kind is Kind.LATENT and piece.pattern is not None:
            _fix_at_zero(piece)
        if piece.kind is Kind.OBSERVABLE and not resolver.redraws:
            steps += absorb(piece, latents)
            resolver.built_in |= {read.variable.name for read in reads(*piece.inputs())}
        elif piece.kind is Kind.OBSERVED and piece.variable.logical[piece.target.cells].any():
            resolver.reading.only_in("bugs")
    return steps


def _reads_a_latent(piece: Piece) -> bool:
    """Whether every row does, so that none can follow from the data."""
    for read in reads(*piece.terms):
        variable = read.variable
        if isinstance(read, Read) and variable.stochastic.any():
            is_latent = variable.stochastic[read.cells] & ~variable.logical[read.cells]
            if (is_latent & (variable.status[read.cells] == UNKNOWN)).all():
                return True
    return False


def _fold(piece: Piece, rows: Rows) -> list[Step]:
    """Compute the nodes that follow from the data, and return a step for those that can vary."""
    variable, (term,) = piece.variable, piece.terms
    statuses = term.status(rows)
    if statuses.min() == UNKNOWN:
        return [(piece, rows)]
    cells = piece.target.cells[rows]
    variable.values[cells] = known_value(term, rows)
    variable.status[cells] = statuses.reshape(statuses.shape + (1,) * len(term.shape))
    if statuses.min() > FIXED:
        return [(piece, rows)]
    if statuses.max() == FIXED:
        return []
    varying = np.flatnonzero(statuses > FIXED)
    return [(piece, varying if rows is ALL else np.asarray(rows)[varying])]


def _fix_at_zero(piece: Piece) -> None:
    """The cells of a Dirichlet node whose weights are 0 are logical nodes."""
    assert piece.pattern is not None
    variable, cells = piece.variable, piece.target.cells[:, ~piece.pattern]
    variable.values[cells], variable.status[cells] = 0.0, FIXED
    variable.logical[cells], variable.stochastic[cells] = True, False
