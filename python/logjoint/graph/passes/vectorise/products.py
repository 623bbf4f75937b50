"""A vector times a long product of matrices is multiplied by one of them at a time."""

from collections.abc import Sequence
from functools import reduce

from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.graph.passes.vectorise.chains import FEWEST_STEPS, Chain
from logjoint.graph.passes.vectorise.table import Table


def vectors_first(table: Table, chains: Sequence[Chain]) -> dict[Node, Node]:
    """Replacements for such products, where nothing else reads the product of the matrices."""
    replacements: dict[Node, Node] = {}
    if not any(
        all(table.nodes[x].op == "matmul" for x in chain.nodes.tolist()) for chain in chains
    ):
        return replacements
    for number, node in enumerate(table.nodes):
        if node.op == "matmul" and node.ndim == 2 and 1 in node.shape:
            side = int(node.shape[0] == 1)  # of the matrices
            factors = _factors(table, table.args[number][side])
            if len(factors) >= FEWEST_STEPS:
                replacements[node] = (
                    reduce(g.matmul, factors, node.args[0])
                    if side
                    else reduce(lambda x, a: g.matmul(a, x), factors[::-1], node.args[1])
                )
    return replacements


def _factors(table: Table, product: int) -> list[Node]:
    """From left to right."""
    factors, stack = [], [product]
    while stack:
        node = table.nodes[number := stack.pop()]
        if node.op == "matmul" and table.uses[number] == 1 and min(node.shape) > 1:
            stack += table.args[number][::-1]
        else:
            factors.append(node)
    return factors
