"""Joins those summands of a linear predictor that are cheaper together."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import compress

import numpy as np

from logjoint.graph.node import Array, Node, constant, resolved, topological, use_counts
from logjoint.graph.ops.indexing import gather, is_fixed_gather, row_numbers
from logjoint.graph.ops.movement import stack
from logjoint.graph.ops.products import design
from logjoint.graph.passes.row_terms import Partition, Term, partition, with_nodes
from logjoint.graph.passes.terms.designs import is_tiny_table

_SIGNS = {"add": (1.0, 1.0), "sub": (1.0, -1.0), "neg": (-1.0,)}
_FEWEST_ROWS_IN_CELL, _FEWEST_IN_PERIODS, _SHORTEST_MEAN_RUN = 6, 128, 2.5
# Longer columns are read where they lie, which takes no copy.
_FEWEST_COLUMNS, _COLUMN_LENGTHS = 4, range(512, 1 << 18)

Summands = list[tuple[Node, float]]  # with their signs
# Given a sum's summands, and those of its shape that nothing else uses.
Join = Callable[[Summands, set[Node]], Node | None]


def with_joined_designs(terms: list[Term]) -> list[Term]:
    """`A @ b - B @ b` is `(A - B) @ b`, unless either product is needed by itself too."""
    order = topological(term.node for term in terms)
    on_each = Counter((x.shape, x.args[1]) for x in order if x.op == "design")
    has_pair = max(on_each.values(), default=0) > 1
    return _with_sums_joined(terms, order, _one_design) if has_pair else terms


def with_columns_as_designs(terms: list[Term]) -> list[Term]:
    """A design lays its columns out together, so that a long loop reads one stream of data."""
    order = topological(term.node for term in terms)
    has_enough = sum(map(_is_scaled_column, order)) >= _FEWEST_COLUMNS
    return _with_sums_joined(terms, order, _design_of_columns) if has_enough else terms


def with_traits_by_subject(terms: list[Term]) -> list[Term]:
    """In a row for each subject and period, the repeats of the traits show who the subject is."""
    return _with_sums_joined(terms, topological(term.node for term in terms), _once_for_each_run)


def with_effects_by_cell(terms: list[Term]) -> list[Term]:
    """The effects of several factors are added up once for each cell, which a row then picks."""
    return _with_sums_joined(terms, topological(term.node for term in terms), _fewest_picks)


def _with_sums_joined(terms: list[Term], order: list[Node], join: Join) -> list[Term]:
    uses = use_counts((term.node for term in terms), order)
    replacements: dict[Node, Node] = {}
    inner: set[Node] = set()
    for node in reversed(order):
        if node.op in _SIGNS and node.shape and node not in inner:
            summands, pending = [], [(node, 1.0)]
            while pending:
                x, sign = pending.pop()
                if x is node or (x.op in _SIGNS and x.shape == node.shape and uses[x] == 1):
                    inner.add(x)
                    pending += zip(x.args, (sign * own for own in _SIGNS[x.op]), strict=True)
                else:
                    summands.append((x, sign))
            lone = {x for x, _ in summands if x.shape == node.shape and uses[x] == 1}
            if total := join(summands, lone):
                replacements[node] = total
    return with_nodes(terms, partial(resolved, definitions=replacements))


def _total(summands: Summands) -> Node:
    first, *rest = (x * sign for x, sign in summands)
    return sum(rest, first)


def _one_design(summands: Summands, lone: set[Node]) -> Node | None:
    on_each: dict[Node, Summands] = defaultdict(list)
    others: Summands = []
    for x, sign in summands:
        (on_each[x.args[1]] if x.op == "design" and x in lone else others).append((x, sign))
    if max(map(len, on_each.values()), default=0) < 2:
        return None
    designs = (
        design(constant(sum(sign * x.args[0].value for x, sign in parts)), table)
        for table, parts in on_each.items()
    )
    return _total([*((x, 1.0) for x in designs), *others])


def _is_scaled_column(x: Node) -> bool:
    is_long = x.op == "mul" and x.ndim == 1 and x.size in _COLUMN_LENGTHS
    return is_long and x.args[0].is_constant and not x.args[1].shape


def _design_of_columns(summands: Summands, lone: set[Node]) -> Node | None:
    columns = [each for each in summands if each[0] in lone and _is_scaled_column(each[0])]
    if len(columns) < _FEWEST_COLUMNS:
        return None
    # Neighbouring elements of one vector are then that vector again.
    columns.sort(key=lambda each: getattr(each[0].args[1].attr, "offset", 0))
    matrix = np.column_stack([x.args[0].value * sign for x, sign in columns])
    product = design(constant(matrix), stack([x.args[1] for x, _ in columns]))
    return _total([(product, 1.0), *(each for each in summands if each not in columns)])


def _once_for_each_run(summands: Summands, lone: set[Node]) -> Node | None:
    own = [each for each in summands if each[0] in lone and each[0].ndim == 1]
    indices = [_index(x) for x, _ in own if is_fixed_gather(x)]
    traits = [
        (x, sign)
        for x, sign in own
        if x.op == "design" or (x.op == "mul" and x.args[0].is_constant and not x.args[1].shape)
    ]
    if not indices or not traits or (count := traits[0][0].size) < _FEWEST_IN_PERIODS:
        return None

    def changes(stop: int) -> Array:
        columns = np.column_stack([x.args[0].attr[:stop] for x, _ in traits])
        return np.append(True, (columns[1:] != columns[:-1]).any(axis=1))

    if changes(_FEWEST_IN_PERIODS).mean() > 1.5 / _SHORTEST_MEAN_RUN:
        return None
    runs = Partition(np.cumsum(is_first := changes(count)) - 1, np.flatnonzero(is_first))
    cells = [len(runs.first) * (int(x.max()) + 1) for x in indices if not runs.decides(x)]
    if _SHORTEST_MEAN_RUN * len(runs.first) > count or not cells or min(cells) > 2.5 * count:
        return None
    subjects = len(runs.first)
    if partition([x.args[0].attr[runs.first] for x, _ in traits], subjects, subjects / 2):
        return None  # Equal rows will be merged instead.
    table = _total([(_at(x, runs.first), sign) for x, sign in traits])
    return _total([(gather(table, runs.group), 1.0), *(x for x in summands if x not in traits)])


def _at(product: Node, rows: Array) -> Node:
    data, coefficients = constant(product.args[0].attr[rows]), product.args[1]
    return design(data, coefficients) if product.op == "design" else data * coefficients


def _fewest_picks(summands: Summands, lone: set[Node]) -> Node | None:
    picks = [x for x in summands if x[0] in lone and x[0].ndim == 1 and is_fixed_gather(x[0])]
    if len(picks) < 2 or len(groups := _by_shared_cells(picks)) in (0, len(picks)):
        return None
    joined, scalars = Summands(), [each for each in summands if not each[0].shape]
    for cells, members in groups:
        by_cell = [(gather(x.args[0], _index(x)[cells.first]), sign) for x, sign in members]
        table = _total(by_cell if joined else by_cell + scalars)
        joined.append((gather(table, cells.group), 1.0))
    return _total([*joined, *(each for each in summands if each[0].shape and each not in picks)])


def _index(pick: Node) -> Array:
    return row_numbers(pick.args[1])


def _by_shared_cells(picks: Summands) -> list[tuple[Partition, Summands]]:
    """All together if they make few cells, or else the finest with those that it is nested in,
    and the rest likewise. Nothing if the rows of one seldom repeat."""
    count, groups = picks[0][0].size, list[tuple[Partition, Summands]]()
    picks = sorted(picks, key=lambda each: -each[0].args[0].size)
    while picks:
        # Beside a larger table, tiny ones are best left apart, to become designs.
        may_join = not groups or not is_tiny_table(picks[0][0].args[0].size, count)
        indices = [_index(x) for x, _ in picks]
        if may_join and (cells := partition(indices, count, count / _FEWEST_ROWS_IN_CELL)):
            return [*groups, (cells, picks)]
        if not (cells := partition(indices[:1], count, count / 2)):
            return []
        is_nested = [cells.decides(index) for index in indices]
        groups.append((cells, list(compress(picks, is_nested))))
        picks = [each for each, nested in zip(picks, is_nested, strict=True) if not nested]
    return groups
