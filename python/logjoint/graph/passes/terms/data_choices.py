"""Works out each branch of a choice that the data make, such as censoring, for its own rows."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from logjoint.graph.node import (
    Array,
    Node,
    Shape,
    dependents,
    is_elementwise,
    topological,
    use_counts,
)
from logjoint.graph.ops.movement import broadcast_to
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.row_terms import SIMPLE_OPS, Atom, Rows, Term, weights_of_operand

_FEWEST_ROWS, _MOST_PICKED = 32, 0.3
_LEAST_SAVED = 0.4  # functions for each row


def _branches(choice: Node) -> list[tuple[Node, Array, Rows]]:
    condition, first, second = choice.args
    is_first = np.broadcast_to(condition.attr != 0, choice.shape)
    pairs = ((first, is_first), (second, ~is_first))
    return [(branch, is_taken, Rows([branch], choice.shape)) for branch, is_taken in pairs]


def _masked(term: Term, branch: Node, is_taken: Array) -> Term:
    own = weights_of_operand(term.weights * is_taken, term.node, branch)
    return Term(term.coefficient, own, branch)


def _cut(term: Term, branch: Node, is_taken: Array, rows: Rows) -> Iterator[Term]:
    if (taken := np.flatnonzero(is_taken)).size:
        (cut,) = rows.remade([branch], functools.partial(Atom.at, rows=taken))
        yield Term(term.coefficient, term.flat_weights()[taken], broadcast_to(cut, taken.shape))


def _functions(roots: list[Node], shape: Shape) -> int:
    """How many values of functions the rows take."""
    return sum(x.size for x in Rows(roots, shape).inside if x.op not in SIMPLE_OPS)


def _flag_on_functions(rows: Rows) -> Array | None:
    """By row, the outermost data that choose, or multiply by 0 and 1, what a function gives."""
    costly = dependents(rows.inside, (x for x in rows.inside if x.op not in SIMPLE_OPS))
    for node in reversed(rows.inside):
        if node.op in ("where", "mul") and not costly.isdisjoint(node.args):
            flag = node.args[node.op == "mul"]
            if flag.is_constant and flag.size > 1:
                is_set = flag.attr == 1
                if 0 < is_set.sum() < flag.size and (is_set | (flag.attr == 0)).all():
                    return np.broadcast_to(is_set, rows.shape)
    return None


class DataChoices:
    def __init__(self, log_density: Node, ranges: Ranges) -> None:
        self._log_density, self._ranges = log_density, ranges

    def split(self, term: Term) -> Iterator[Term]:
        node = term.node
        if node.size < _FEWEST_ROWS:
            return
        branches = _branches(node)
        are_regular = [self._ranges[branch].is_regular for branch, _, _ in branches]
        if all(are_regular) and any(
            not self._overworked.isdisjoint(rows.inside) for _, _, rows in branches
        ):
            yield from (_masked(term, branch, is_taken) for branch, is_taken, _ in branches)
        elif all(rows.atoms is not None for _, _, rows in branches):
            for branch, is_taken, rows in branches:
                yield from _cut(term, branch, is_taken, rows)
        else:  # Each row has a latent of its own, which is picked for the rarer branch alone.
            (rare, is_rare, _), (usual, is_usual, _) = sorted(branches, key=lambda x: x[1].sum())
            is_worth_picking = is_rare.mean() <= _MOST_PICKED and _functions([rare], node.shape)
            if is_worth_picking and self._ranges[usual].is_regular:
                yield from _cut(term, rare, is_rare, Rows([rare], node.shape, takes_any=True))
                yield _masked(term, usual, is_usual)

    def split_within(self, term: Term) -> Iterator[Term]:
        """The same for a function of such choices, as in the logarithm of `f**d * s**(1 - d)`."""
        node = term.node
        if node.size < _FEWEST_ROWS or node.op in SIMPLE_OPS or not is_elementwise(node):
            return
        rows = Rows([node], node.shape)
        if (is_first := _flag_on_functions(rows)) is None or rows.atoms is None:
            return
        parts = [*_cut(term, node, is_first, rows), *_cut(term, node, ~is_first, rows)]
        within = use_counts([], rows.inside)
        shared = [x for x in rows.inside if x is not node and self._uses[x] > within[x]]
        left = _functions(shared, node.shape) + sum(
            _functions([x.node], x.node.shape) for x in parts
        )
        if left <= _functions([node], node.shape) - _LEAST_SAVED * node.size:
            yield from parts

    @functools.cached_property
    def _uses(self) -> Counter[Node]:
        return use_counts([], topological([self._log_density]))

    @functools.cached_property
    def _overworked(self) -> set[Node]:
        """Functions that several branches need for the same rows. Those are masked, not cut."""
        rows_needed: dict[Node, int] = defaultdict(int)
        for node in topological([self._log_density]):
            if node.op == "where" and node.args[0].is_constant and node.size >= _FEWEST_ROWS:
                for _, is_taken, rows in _branches(node):
                    count = int(np.count_nonzero(is_taken))
                    for function in (x for x in rows.inside if x.op not in SIMPLE_OPS):
                        rows_needed[function] += count
        return {node for node, count in rows_needed.items() if count > node.size}
