"""A row of weight 0 takes no root of 0, whose slope would send every point to the careful program.

The distance from a point to itself, on the diagonal of a table of pairs, is such a root.
"""

from logjoint.graph.node import Array, Node, remake
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.row_terms import Rows, Term


def without_idle_roots(terms: list[Term], ranges: Ranges) -> list[Term]:
    masked = {
        k: Rows([node], node.shape).inside
        for k, (_, weights, node) in enumerate(terms)
        if not weights.all() and ranges[node].is_regular
    }
    # Terms that share a root go on sharing it.
    is_idle: dict[Node, Array] = {}
    for k, inside in masked.items():
        for node in inside:
            if node.op == "sqrt" and ranges[node.args[0]].lowest == 0:
                is_idle[node] = is_idle.get(node, True) & (terms[k].weights == 0)
    terms = list(terms)
    for k, inside in masked.items() if is_idle else ():
        new: dict[Node, Node] = {}
        for node in inside:
            args = [new.get(arg, arg) for arg in node.args]
            new[node] = remake(node, [args[0] + is_idle[node]] if node in is_idle else args)
        terms[k] = terms[k]._replace(node=new.get(terms[k].node, terms[k].node))
    return terms
