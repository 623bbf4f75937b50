"""Turns expressions into terms: works out their shapes, and which cells each row reads."""

import math
from functools import partial
from typing import Any

import numpy as np

from logjoint.bugs.files.datum import Datum
from logjoint.bugs.language.dialects import Reading
from logjoint.bugs.language.syntax import Call, Expression, Loop, Number, Reference, Relation
from logjoint.bugs.limits import MAX_CELLS, MAX_NODES
from logjoint.bugs.source import Position, extent
from logjoint.bugs.translation.calls import resolve_call
from logjoint.bugs.translation.scope import Scope, by_group, common
from logjoint.bugs.translation.terms import (
    Constant,
    Lookup,
    Read,
    Term,
    applied,
    known_value,
    reads,
    with_rank,
)
from logjoint.bugs.translation.variables import FIXED, OBSERVED, UNKNOWN, Indices, Variable
from logjoint.errors import did_you_mean
from logjoint.graph.tracing import Traced


class NotYetSized(Exception):
    """An array was read whose own shape is still being worked out."""

    def __init__(self, reference: Reference) -> None:
        self.reference = reference


class Resolver:
    def __init__(
        self,
        data: dict[str, Datum],
        defined: dict[str, list[Relation]],
        reading: Reading,
        redraws: bool,
    ) -> None:
        self.data, self.defined, self.reading = data, defined, reading
        self.redraws = redraws  # whether observed nodes may be given other values in a run
        self.variables: dict[str, Variable] = {}
        # Observed arrays whose values shaped the model, so that other values need a new one.
        self.built_in: set[str] = set()
        self.cells_read = 0  # by the statement in hand

    def variable(self, reference: Reference) -> Variable:
        name = reference.name
        if name in self.variables:
            return self.variables[name]
        if name in self.defined:
            raise NotYetSized(reference)
        if name not in self.data:
            hint = did_you_mean(name, sorted({*self.defined, *self.data}), 0.7)
            raise reference.position.error(
                f"{name} is neither defined in the model nor given in the data{hint}"
            )
        datum = self.numbers(reference)
        self.variables[name] = Variable(name, datum.values.shape, datum.values, origin_of(datum))
        return self.variables[name]

    def numbers(self, reference: Reference) -> Datum:
        datum = self.data[reference.name]
        if datum.is_text:
            raise reference.position.error(
                f"{datum.name} must hold numbers, but {origin_of(datum)} gives text or other "
                "objects; code each label as a number from 1"
            )
        return datum

    def spend(self, cells: float, position: Position) -> None:
        self.cells_read += int(cells)
        if self.cells_read > MAX_CELLS:
            raise position.error(f"this statement reads more than the limit of {MAX_CELLS:,} cells")

    def expand(self, loops: tuple[Loop, ...]) -> Scope:
        scope = Scope()
        for loop in loops:
            parts = list(by_group(scope, partial(self._enter, loop)))
            if not parts:
                break
            counters = {
                name: np.concatenate([part.counters[name] for part in parts])
                for name in parts[0].counters
            }
            scope = Scope(sum(part.count for part in parts), counters)
        return scope

    def _enter(self, loop: Loop, scope: Scope) -> Scope:
        position, role = loop.values.position, "the range of a loop"
        if isinstance(loop.values, Call) and loop.values.name == ":":
            first, last = (self.whole_number(end, scope, role) for end in loop.values.arguments)
            counts = np.broadcast_to(np.maximum(last - first + 1, 0), scope.count)
            listed = None
        else:
            term = with_rank(self.term(loop.values, scope), 1)
            if term is None:
                raise position.error("a loop needs a range, such as 1:N")
            listed = self.whole_numbers(term, scope, role, position)
            counts = np.full(scope.count, term.shape[0])
        total = counts.sum(dtype=float)
        if total > MAX_NODES:
            raise position.error(
                f"this loop would define {total:,.0f} nodes, past the limit of {MAX_NODES:,}"
            )
        rows = np.repeat(np.arange(scope.count), counts)
        if listed is None:
            values = np.arange(len(rows)) + (first - (np.cumsum(counts) - counts))[rows]
        else:
            values = np.broadcast_to(listed, (scope.count, listed.shape[-1])).ravel()
        return Scope(len(rows), scope.take(rows).counters | {loop.counter: values.astype(float)})

    def term(self, expression: Expression, scope: Scope) -> Term:
        if isinstance(expression, Number):
            return Constant(np.array(expression.value))
        if isinstance(expression, Call):
            if expression.name == ":":
                return self._sequence(expression, scope)
            return resolve_call(self, expression, scope)
        if expression.name in scope.counters and not expression.indices:
            return Constant(scope.counters[expression.name])
        term = self.reference(expression, scope)
        if isinstance(term, Read) and term.variable.status[term.cells].max() == FIXED:
            return Constant(np.asarray(term.variable.values[term.cells]), term.shape)
        return term

    def _sequence(self, call: Call, scope: Scope) -> Term:
        first, last = (self.whole_number(end, scope, "a range") for end in call.arguments)
        lengths = last - first + 1
        if lengths.min() < 1:
            raise call.position.error(f"this range is empty{scope.describe(lengths.argmin())}")
        if (total := lengths.sum(dtype=float)) > MAX_CELLS:
            self.spend(total, call.position)
        length = int(common(lengths))
        return Constant(first[..., None] + np.arange(length, dtype=float), (length,))

    def known(self, term: Term, scope: Scope, role: str, position: Position) -> Any:
        """The value of a term that has to follow from the data."""
        for read in reads(term):
            statuses = read.variable.status[read.cells if isinstance(read, Read) else read.table]
            if (statuses == OBSERVED).any():
                self.built_in.add(read.variable.name)
            if isinstance(read, Read) and statuses.max() == UNKNOWN:
                place = np.unravel_index(statuses.argmax(), statuses.shape)
                row = place[0] if statuses.ndim > len(read.shape) else 0
                raise read.position.error(
                    f"{role} must follow from the data, but "
                    f"{read.variable.spell(read.cells[place])} is not known{scope.describe(row)}"
                )
        if term.status().max() == UNKNOWN:
            raise position.error(f"{role} must follow from the data")
        return known_value(term)

    def whole_numbers(self, term: Term, scope: Scope, role: str, position: Position) -> Indices:
        values = np.asarray(self.known(term, scope, role, position))
        with np.errstate(invalid="ignore"):
            nearest = np.rint(values)
            wrong = ~((np.abs(values - nearest) < 1e-8) & (np.abs(values) < 2**53))
        if wrong.any():
            place = np.unravel_index(wrong.argmax(), wrong.shape)
            row = place[0] if wrong.ndim > len(term.shape) else 0
            problem = "is too large at" if abs(values[place]) >= 2**53 else "must be whole, but is"
            raise position.error(f"{role} {problem} {values[place]:.15g}{scope.describe(row)}")
        return np.asarray(nearest, np.intp)

    def whole_number(self, expression: Expression, scope: Scope, role: str) -> Indices:
        term = self.term(expression, scope)
        if (scalar := with_rank(term, 0)) is None:
            raise expression.position.error(
                f"{role} needs a scalar, but this is {extent(term.shape)}"
            )
        return self.whole_numbers(scalar, scope, role, expression.position)

    def index(self, expression: Expression, scope: Scope) -> Term:
        term = self.term(expression, scope)
        if (fitted := with_rank(term, min(len(term.shape), 1))) is None:
            raise expression.position.error(f"an index cannot be {extent(term.shape)}")
        return fitted

    def reference(
        self, reference: Reference, scope: Scope, is_target: bool = False
    ) -> Read | Lookup:
        variable, position = self.variable(reference), reference.position
        indices = reference.indices or (None,) * len(variable.shape)
        shape = variable.shape
        if len(indices) != len(shape):
            if variable.size != 1:
                count = "1 index" if len(indices) == 1 else f"{len(indices)} indices"
                raise position.error(f"{variable.name} has {count} here, but {_size_of(variable)}")
            shape = (1,) * len(indices)
        if variable.size == 0:
            raise position.error(f"{variable.name} is empty: {_size_of(variable)}")
        varying = OBSERVED if self.redraws and not is_target else UNKNOWN
        fixed: list[tuple[Indices, tuple[int, ...]]] = []
        free: list[tuple[Term, int, int]] = []
        for axis, (index, length) in enumerate(zip(indices, shape, strict=True)):
            stride = math.prod(shape[axis + 1 :])
            if index is None:
                fixed.append((np.arange(length) * stride, (length,)))
                continue
            term = self.index(index, scope)
            statuses = term.status()
            if statuses.max() >= varying:
                free.append((term, length, stride))
                if statuses.min() == UNKNOWN:
                    continue
                known = (statuses < UNKNOWN).reshape(-1, *(1,) * len(term.shape))
                checked: Term = Constant(np.where(known, known_value(term), 1), term.shape)
            else:
                checked = term
            values = self.whole_numbers(checked, scope, "an index", index.position)
            if values.min() < 1 or values.max() > length:
                _refuse_index(variable, axis, length, values, term.shape, scope, index.position)
            if checked is term:
                fixed.append(((values - 1) * stride, term.shape))
        cells, event = self._cells(fixed, scope, position)
        if free:
            return self._lookup(variable, cells, event, free, position)
        return Read(variable, cells, event, position)

    def _cells(
        self, offsets: list[tuple[Indices, tuple[int, ...]]], scope: Scope, position: Position
    ) -> tuple[Indices, tuple[int, ...]]:
        """The sum of each axis's offsets, where every vector index adds an axis."""
        event = tuple(length for _, shape in offsets for length in shape)
        varies = any(values.ndim > len(shape) for values, shape in offsets)
        if event:
            self.spend(math.prod(event) * (scope.count if varies else 1), position)
        cells: Indices = np.zeros((), np.intp)
        axis = 0
        for values, shape in offsets:
            rows = values.shape[: values.ndim - len(shape)]
            after = len(event) - axis - len(shape)
            cells = cells + values.reshape(rows + (1,) * axis + shape + (1,) * after)
            axis += len(shape)
        return np.asarray(cells), event

    def _lookup(
        self,
        variable: Variable,
        cells: Indices,
        event: tuple[int, ...],
        free: list[tuple[Term, int, int]],
        position: Position,
    ) -> Lookup:
        terms, lengths, strides = zip(*free, strict=True)
        if terms[0].shape == (1,) or len(terms) > 1:
            terms = tuple(with_rank(term, 0) or term for term in terms)
        if any(term.shape for term in terms) and len(variable.shape) > 1:
            raise position.error(
                "an index that is an unknown vector is supported only for an array with one index"
            )
        offsets: Indices = np.zeros((), np.intp)
        for length, stride in zip(lengths, strides, strict=True):
            offsets = offsets[..., None] + np.arange(length) * stride
        entries: Indices
        if cells.ndim == len(event):
            starts, entries = cells[None], np.zeros((), np.intp)
        else:
            starts, entries = np.unique(cells, axis=0 if event else None, return_inverse=True)
            entries = entries.ravel()
        self.spend(starts.size * offsets.size, position)
        table = starts[:, None] + offsets.reshape(-1, *(1,) * len(event))
        choose = partial(_choice, lengths, len(lengths) == len(starts) == 1)
        choice = applied(choose, *terms, shape=terms[0].shape)
        return Lookup(variable, table, entries, choice, choice.shape + event, position)


def _choice(lengths: tuple[int, ...], is_alone: bool, *indices: Any) -> Any:
    """The row-major number of a combination of indices, or NaN if one is out of range."""
    if is_alone and isinstance(indices[0], Traced):
        return indices[0] - 1.0  # No other entry lies beside it, so the gather gives the NaN.
    choice, valid = 0.0, True
    for index, length in zip(indices, lengths, strict=True):
        choice = choice * length + (index - 1)
        valid = valid & (index >= 1) & (index <= length) & (index == np.floor(index))
    return np.where(valid, choice, np.nan)


def origin_of(datum: Datum) -> str:
    return f"the data ({datum.where})" if datum.where else "the data"


def _size_of(variable: Variable) -> str:
    return f"{variable.origin or 'the model'} makes it {extent(variable.shape)}"


def _refuse_index(
    variable: Variable,
    axis: int,
    length: int,
    values: Indices,
    shape: tuple[int, ...],
    scope: Scope,
    position: Position,
) -> None:
    place = np.unravel_index(((values < 1) | (values > length)).argmax(), values.shape)
    row = place[0] if values.ndim > len(shape) else 0
    spelt = [
        str(values[place]) if other == axis else "" for other in range(len(variable.shape) or 1)
    ]
    reason = "indices count from 1" if values[place] < 1 else _size_of(variable)
    raise position.error(
        f"the index in {variable.name}[{','.join(spelt)}] is out of range"
        f"{scope.describe(row)}: {reason}"
    )
