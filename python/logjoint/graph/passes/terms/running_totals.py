"""A weighted sum of running totals, as a weighted sum of their steps.

So is a sum of the logarithms of running products, such as each subject's chance to survive so long.
"""

from itertools import permutations

import numpy as np

from logjoint.graph.node import Array, Node, apply, number
from logjoint.graph.ops.indexing import flat_positions, is_fixed_gather
from logjoint.graph.ops.movement import broadcast_to
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.row_terms import Term
from logjoint.graph.strides import positions

# Each of many small terms must not cost a pass over all the states.
_MOST_STATES_PER_READ = 1024


def by_steps(term: Term, ranges: Ranges) -> list[Term]:
    """Nothing if the term is not such a sum."""
    is_log = term.node.op == "log"
    if is_log and (parts := _with_running_product_apart(term, ranges)):
        return parts
    found = _states_read(term.node.args[0] if is_log else term.node)
    if found is None:
        return []
    states, picked = found
    factor, addend, initial = states.args
    if not is_log and number(factor) == 1:
        steps = addend
    elif is_log and number(addend) == 0 and min(ranges[factor].lowest, ranges[initial].lowest) >= 0:
        steps, initial = broadcast_to(apply("log", factor), addend.shape), apply("log", initial)
    else:
        return []
    if not (ranges[steps].is_regular and ranges[initial].is_regular):
        return []
    of_states = np.bincount(picked, term.flat_weights(), states.size).reshape(states.shape)
    from_the_end = slice(None, None, 1 if states.attr[0] else -1)
    totals = np.cumsum(of_states[from_the_end], axis=0)
    return [
        Term(term.coefficient, totals[-1], initial),
        Term(term.coefficient, totals[:-1][from_the_end], steps),
    ]


def _with_running_product_apart(term: Term, ranges: Ranges) -> list[Term]:
    (product,) = term.node.args
    for states, rest in permutations(product.args) if product.op == "mul" else ():
        if states.shape == product.shape and (
            steps := by_steps(term._replace(node=apply("log", states)), ranges)
        ):
            return [*steps, term._replace(node=broadcast_to(apply("log", rest), product.shape))]
    return []


def _states_read(node: Node) -> tuple[Node, Array] | None:
    """The recurrence whose states a node only selects, and their flat positions."""
    selections, reads = [], node.size
    while node.op == "view" or is_fixed_gather(node):
        selections.append(node)
        node = node.args[0]
    # A single series is cheap, and is mostly needed by other terms as well.
    if node.op != "recurrence" or node.ndim == 1 or node.size > _MOST_STATES_PER_READ * reads:
        return None
    picked = np.arange(node.size)
    for x in reversed(selections):
        picked = picked[positions(x.attr, x.shape) if x.op == "view" else flat_positions(x)].ravel()
    return node, picked
