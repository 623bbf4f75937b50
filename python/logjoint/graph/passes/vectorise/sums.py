"""Lays out the terms of scalar sums, one sum a row, as a few columns that can each be packed."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from logjoint.graph.node import Array
from logjoint.graph.passes.vectorise.table import FEWEST_ROWS, Table

_MOST_SLOTS = 256
_MOST_ALTERNATIVES = 4
_DENSE_SHARE = 16  # A value gets a column of a matrix if one row in this many uses it.


@dataclass(eq=False, repr=False)
class Terms:
    """Some terms of every row. With neither `rows` nor `matrix`, each has `count`, in turn."""

    column: Sequence[int]
    negated: bool
    count: int = 1
    rows: Array | None = None  # the row of each term
    matrix: Array | None = None  # by row, the coefficient of each value in the column


def lay_out_sums(table: Table, members: Sequence[int]) -> list[Terms]:
    """Nothing if the members are not sums, or are one sum too short to gain from this."""
    first = members[0]
    if len(members) == 1 and _stacks_terms(table, first):
        rows = [_flatten(table, table.args[table.args[first][0]][::-1])]
    elif table.is_sum[first]:
        rows = [_flatten(table, _operands(table, member)) for member in members]
    else:
        return []
    if len(rows) == 1:
        return list(_total(table, rows[0]))
    width = len(rows[0])
    if width <= min(_MOST_SLOTS, 2 * len(rows)) and all(len(row) == width for row in rows):
        slots = list(zip(*rows, strict=True))
        if all(min(slot) >= 0 or max(slot) < 0 for slot in slots):
            return [_signed(slot) for slot in slots]
    family = table.family
    kinds = [[family[term] if term >= 0 else ~family[~term] for term in row] for row in rows]
    counts = Counter(kind for row in kinds for kind in row)
    # Each bucket costs a pass over all the rows, so rare kinds share one for each sign.
    rare = {kind for kind, count in counts.items() if count * _DENSE_SHARE < len(rows)}
    rare = rare if len(rare) > _MOST_ALTERNATIVES else set()
    buckets: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for number, row in enumerate(rows):
        for term, kind in zip(row, kinds[number], strict=True):
            where, terms = buckets[(term < 0,) if kind in rare else kind]
            where.append(number)
            terms.append(term)
    return [
        each
        for where, terms in buckets.values()
        for each in _uneven(table, np.array(where), _signed(terms), len(rows))
    ]


def _stacks_terms(table: Table, number: int) -> bool:
    """Whether a node is the total of a stack of scalars that has no other use."""
    node = table.nodes[number]
    if node.op != "sum" or node.shape:
        return False
    [stack] = table.args[number]
    if table.nodes[stack].op != "assemble" or table.uses[stack] > 1:
        return False
    return not any(table.nodes[part].shape for part in table.args[stack])


def _operands(table: Table, number: int) -> tuple[int, int]:
    """Last first. A term that is subtracted is written as its complement, ~number."""
    left, right = table.args[number]
    return ~right if table.nodes[number].op == "sub" else right, left


def _flatten(table: Table, operands: Sequence[int]) -> list[int]:
    """The terms from left to right. A later difference stays whole, as it may cancel within."""
    nodes, is_sum, uses = table.nodes, table.is_sum, table.uses
    terms: list[int] = []
    stack = list(operands)
    while stack:
        term = stack.pop()
        if (
            term >= 0
            and is_sum[term]
            and uses[term] == 1
            and (not terms or nodes[term].op == "add")
        ):
            stack += _operands(table, term)
        else:
            terms.append(term)
    return terms


def _signed(terms: Sequence[int]) -> Terms:
    return Terms(terms, False) if terms[0] >= 0 else Terms([~term for term in terms], True)


def _total(table: Table, terms: list[int]) -> Iterator[Terms]:
    """One long sum: each wide group becomes the sum of an array, where its first term stood."""
    groups: dict[int, list[int]] = {}
    grouped: set[int] = set()
    for negated in (False, True) if len(terms) >= FEWEST_ROWS else ():
        wide, _ = table.partition(~x if negated else x for x in terms if (x < 0) == negated)
        parted = (part for each in wide for part in _by_shared_argument(table, each))
        for group in (run for each in parted for run in _evenly_spaced(table, each)):
            signed = [~x for x in group] if negated else group
            groups[signed[0]] = signed
            grouped.update(signed)
    for term in terms:
        if term not in grouped:
            yield _signed([term])
        elif group := groups.pop(term, []):
            each = _signed(group)
            each.count = len(group)
            yield each


def _by_shared_argument(table: Table, group: list[int]) -> Iterator[list[int]]:
    """Parts terms that look alike but have different scales, say: they are separate likelihoods."""
    for column in zip(*map(table.args.__getitem__, group), strict=False):
        choices = set(column)
        if 1 < len(choices) <= min(_MOST_ALTERNATIVES, len(group) // FEWEST_ROWS):
            for choice in sorted(choices):
                yield [term for term, arg in zip(group, column, strict=True) if arg == choice]
            return
    yield group


def _evenly_spaced(table: Table, group: list[int]) -> list[list[int]]:
    """The terms as a few runs that each read a slice, if they can be. Short runs are left out."""
    order = table.reading_order(group)
    runs: list[list[int]] = []
    step = previous = 0
    for offset, term in order:
        if not runs or (len(runs[-1]) > 1 and offset - previous != step):
            # Of two strays, the second may be where the next run starts.
            stray = runs and len(runs[-1]) == 2
            runs.append([runs[-1].pop()] if stray else [])
        step, previous = offset - previous, offset
        runs[-1].append(term)
        if len(runs) > _MOST_ALTERNATIVES:
            return [[term for _, term in order]]
    return [run for run in runs if len(run) >= FEWEST_ROWS] or [group]


def _uneven(table: Table, where: Array, terms: Terms, rows: int) -> Iterator[Terms]:
    """Terms of one family, of which each row may have any number."""
    counts = np.bincount(where, minlength=rows)
    if counts.min() < counts.max():
        values, matrix, rest = _common_values(table, where, terms.column, rows)
        if values:
            yield Terms(values, terms.negated, matrix=matrix)
            if not rest:
                return
            where, terms.column = where[rest], [terms.column[position] for position in rest]
            counts = np.bincount(where, minlength=rows)
    count = int(counts[0])
    if counts.min() < counts.max():
        yield Terms(terms.column, terms.negated, rows=where)
    elif count <= min(_MOST_SLOTS, 2 * rows):
        yield from (Terms(terms.column[slot::count], terms.negated) for slot in range(count))
    else:
        yield Terms(terms.column, terms.negated, count)


def _common_values(
    table: Table, where: Array, terms: Sequence[int], rows: int
) -> tuple[list[int], Array, list[int]]:
    """The values that many rows use, their coefficients, and the positions of the other terms."""
    nodes, scaled = table.nodes, []
    for term in terms:
        value, coefficient = term, 1.0
        if nodes[term].op == "mul":
            for factor, other in (table.args[term], table.args[term][::-1]):
                if nodes[factor].op == "constant" and nodes[factor].attr:
                    value, coefficient = other, float(nodes[factor].attr)
        base = table.base[value]
        scaled.append((value if base == value else (base, table.places[value]), value, coefficient))
    frequency = Counter(label for label, _, _ in scaled)
    often = max(2, rows // _DENSE_SHARE)
    # The levels of one factor are about as common as each other, and must stay together.
    often = max(often, 2 * max((n for n in frequency.values() if n < often), default=0))
    places: dict[Hashable, int] = {}
    values: list[int] = []
    matrix, rest = np.zeros((rows, sum(n >= often for n in frequency.values()))), []
    for position, (label, value, coefficient) in enumerate(scaled):
        if frequency[label] < often:
            rest.append(position)
            continue
        if label not in places:
            places[label] = len(values)
            values.append(value)
        matrix[where[position], places[label]] += coefficient
    # In the order of their array, so that they may be a slice of it.
    order = np.argsort([table.places[x].offset if x in table.places else -1 for x in values])
    return [values[column] for column in order], matrix[:, order], rest
