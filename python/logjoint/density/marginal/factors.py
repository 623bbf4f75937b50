"""Evaluates a term for every combination of the latent elements that each of its elements reads.

The reads are given colours, different within an element. Every read of one colour then takes the
same digit, so the term is evaluated once for each combination of the colours' digits.
"""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np

from logjoint.density.marginal.dependence import NONE, Dependence, distinct
from logjoint.density.marginal.latents import (
    MOST_CELLS,
    MOST_COMBINATIONS,
    TOO_MANY_CELLS,
    TOO_MANY_COMBINATIONS,
    CoupledError,
)
from logjoint.density.marginal.tables import (
    MOST_SEPARATE,
    Factor,
    Table,
    combinations_of,
    equal_rows,
    flat_combinations,
)
from logjoint.graph import build as g
from logjoint.graph.batching import batch
from logjoint.graph.node import Array, Node, is_elementwise, remake
from logjoint.graph.ops.indexing import has_fixed_rows, names_a_row
from logjoint.graph.ops.movement import strided
from logjoint.graph.plain import unique


def factors_of(term: Node, dependence: Dependence) -> Iterator[Factor]:
    """The term's elements, grouped by how many values the latent elements that they read have."""
    sources, computed = dependence.behind(term)
    reads = dependence.of(term)
    scope, colours = _coloured(reads.reshape(term.size, reads.shape[-1]), sources, dependence)
    counts = np.where(scope == NONE, 1, dependence.latents.counts[scope])
    widest = counts.max(axis=0).tolist()
    if prod(widest) > MOST_COMBINATIONS:
        raise CoupledError(scope[scope != NONE], TOO_MANY_COMBINATIONS)
    if prod(widest) * max(node.size for node in (term, *computed)) > MOST_CELLS:
        raise CoupledError(scope[scope != NONE], TOO_MANY_CELLS)
    _check_indices(term, computed, dependence)
    settings = {source: _Setting(source, colours[source], widest, dependence) for source in sources}

    def value_at(digits: Sequence[Node]) -> Node:
        new = {source: setting.at(digits) for source, setting in settings.items()}
        for node in computed:
            new[node] = _rebuilt(node, [new.get(arg, arg) for arg in node.args])
        value = new.get(term, term)
        once = _unrepeated(value)
        return g.reshape(once if once.size == 1 else value, (-1,))

    every = combinations_of(widest).astype(float)
    if prod(widest) <= MOST_SEPARATE:
        entries = [value_at([g.constant(digit) for digit in digits]) for digits in every.T]
    else:
        inputs = {g.placeholder(()): g.constant(digits) for digits in every}
        entries = [g.transpose(batch([value_at(list(inputs))], inputs)[0])]
    return _by_counts(Table(entries, term.size), scope, counts)


def _by_counts(table: Table, scope: Array, counts: Array) -> Iterator[Factor]:
    """Drops the combinations that were padding, or that give one element two values."""
    width = scope.shape[1]
    first = (scope[:, :, None] == scope[:, None, :]).argmax(axis=-1) if width else scope
    widest = counts.max(axis=0).tolist()
    for key, rows in equal_rows(np.hstack([counts, first])):
        own, same = key[:width], key[width:]
        kept = np.flatnonzero((own > 1) & (same == np.arange(width)))
        shape = tuple(own[kept].tolist())
        digits = np.zeros((width, prod(shape)), np.intp)
        digits[kept] = combinations_of(shape)
        columns = flat_combinations(digits[same], widest)
        yield Factor(scope[np.ix_(rows, kept)], shape, table.rows(rows).columns(columns))


def _coloured(
    reads: Array, sources: Sequence[Node], dependence: Dependence
) -> tuple[Array, dict[Node, Array | int]]:
    """The latent element of each colour in each row, and the colours of each source's places."""
    numbers, elements = np.divmod(reads, max(dependence.size, 1))
    elements = np.where(reads == NONE, NONE, elements)
    columns: list[Array] = []
    colours: dict[Node, Array | int] = {}
    # One colour for a whole source keeps it one number, which later steps can work with.
    for source in sources:
        is_own = (numbers == dependence.sources[source]) & (reads != NONE)
        if (is_own.sum(axis=1) > 1).any():
            return _coloured_by_element(distinct(elements), sources, dependence)
        own = np.where(is_own, elements, NONE).max(axis=1, initial=NONE)
        fits = (((own == each) | (own == NONE) | (each == NONE)).all() for each in columns)
        colours[source] = colour = next((k for k, fit in enumerate(fits) if fit), len(columns))
        columns[colour : colour + 1] = [np.max([own, *columns[colour : colour + 1]], axis=0)]
    if len(columns) > 2 and len(columns) > distinct(elements).shape[1]:
        return _coloured_by_element(distinct(elements), sources, dependence)
    return np.stack(columns, axis=1) if columns else elements, colours


def _coloured_by_element(
    elements: Array, sources: Sequence[Node], dependence: Dependence
) -> tuple[Array, dict[Node, Array | int]]:
    neighbours: dict[int, set[int]] = {}
    for row in unique(elements, axis=0).tolist():
        for element in row:
            neighbours.setdefault(element, set()).update(row)
    neighbours.pop(NONE, None)
    chosen: dict[int, int] = {}
    for element in sorted(neighbours):
        taken = {chosen.get(other) for other in neighbours[element]}
        chosen[element] = next(k for k in range(len(taken) + 1) if k not in taken)
    colour_of = np.zeros(dependence.size, np.intp)
    colour_of[list(chosen)] = list(chosen.values())
    scope = np.full((len(elements), max(chosen.values(), default=0) + 1), NONE)
    rows, places = np.nonzero(elements != NONE)
    scope[rows, colour_of[elements[rows, places]]] = elements[rows, places]
    return scope, {source: colour_of[dependence.elements[source]] for source in sources}


class _Setting:
    """A source's value, given the digit of each colour."""

    def __init__(
        self, source: Node, colours: Array | int, widest: Sequence[int], dependence: Dependence
    ) -> None:
        elements, latents = dependence.elements[source], dependence.latents
        self.source, self.colours = source, colours
        self.is_latent = elements != NONE
        self.rest = dependence.rest[source]
        self.lowest, self.last = (
            _one_if_alike(each[elements], self.is_latent)
            for each in (latents.lowest, latents.counts - 1.0)
        )
        self.is_padded = np.any(self.last < np.take(widest, colours) - 1)

    def at(self, digits: Sequence[Node]) -> Node:
        if isinstance(self.colours, int):
            value = digits[self.colours]
        else:
            value = g.gather(g.stack(digits), self.colours)
        if self.is_padded:
            value = g.apply("minimum", value, self.last)
        if np.any(self.lowest):
            value = value + self.lowest
        if not self.is_latent.all():
            value = g.where(self.is_latent, value, self.rest)
        return g.broadcast_to(value, self.source.shape)


def _one_if_alike(values: Array, matter: Array) -> Array | float:
    chosen = np.asarray(values)[matter]
    return float(chosen[0]) if chosen.size and (chosen == chosen[0]).all() else values


def _unrepeated(node: Node) -> Node:
    """A node that broadcasts to this one."""
    if node.is_constant and 0 in node.attr.strides:
        return g.constant(
            node.attr[tuple(slice(None if step else 1) for step in node.attr.strides)]
        )
    if node.op == "gather" and node.args[0].shape == (1,) and has_fixed_rows(node):
        return g.reshape(node.args[0], ())
    return node.args[0] if node.op == "broadcast" else node


def _rebuilt(node: Node, args: list[Node]) -> Node:
    """The node on new arguments. What is now the same in every row is computed once."""
    if node.op == "view":
        return strided(args[0], node.attr, node.shape)
    if node.op == "broadcast":
        result = args[0]
    elif node.op == "gather":
        result = g.gather(args[0], _unrepeated(args[1]))
    elif is_elementwise(node):
        result = _simplified(node, [_unrepeated(arg) for arg in args])
    else:
        return remake(node, args)
    return g.broadcast_to(result, node.shape)


def _simplified(node: Node, args: list[Node]) -> Node:
    """An indicator that is 0 must switch a probability off whatever its slope."""
    known = [arg.value.item() if arg.is_constant and arg.size == 1 else None for arg in args]
    if node.op == "where" and known[0] is not None:
        return args[1 if known[0] else 2]
    if node.op == "mul" and 0 in known:
        return g.constant(0.0)
    if node.op == "mul" and 1 in known:
        return args[1 - known.index(1)]
    return g.apply(node.op, *args, attr=node.attr)


def _check_indices(term: Node, computed: Sequence[Node], dependence: Dependence) -> None:
    """A latent that can index out of range is a mistake, unless a condition may guard it."""
    unguarded = {term}
    for node in reversed(computed):
        if node not in unguarded:
            continue
        unguarded.update(node.args[:1] if node.op == "where" else node.args)
        if node.op == "gather" and dependence.varies(index := node.args[1]):
            rows = dependence.possible_values(index)
            if rows is not None and not (fits := names_a_row(rows, node.args[0].shape[0])).all():
                read = dependence.of(index)[~fits.all(axis=-1)].max()
                (site,) = dependence.latents.sites_of(read % dependence.size)
                raise site.error(
                    "some of its values are out of range where it is used as an index. Its "
                    f"support is {site.distribution.support.describe().removeprefix('a ')}"
                    + ("" if site.address.spelling.origin else ", and indices count from 0")
                )
