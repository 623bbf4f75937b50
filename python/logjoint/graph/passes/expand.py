"""Makes a graph afresh with each node in its fast or its exact form, as its care allows."""

from collections.abc import Sequence
from functools import partial

from logjoint.graph.node import Node, constant, number, remake, topological
from logjoint.graph.ops.linalg import OF_LU, without_lu
from logjoint.graph.ops.markov import spelt_out_possible
from logjoint.graph.ops.movement import broadcast_to, zeros
from logjoint.graph.ops.scan import rebuild
from logjoint.graph.passes.care import Care, care_of, chosen_for
from logjoint.graph.passes.formulas import divide, spell_out
from logjoint.graph.passes.ranges import Ranges


def expand(roots: Sequence[Node], least: Care, is_density: bool, ranges: Ranges) -> list[Node]:
    """Makes every node afresh in the active builder.

    A density is yet to be differentiated, and in it a / b becomes a * (1 / b).
    """
    order = topological(roots)
    cares = care_of(roots, order, least, ranges)
    new: dict[Node, Node] = {}
    for node in order:
        if (care := cares.get(node)) is None:
            continue
        is_exact = care is Care.EXACT
        if chosen := chosen_for(node, care, ranges):
            new[node] = broadcast_to(new[chosen], node.shape)
        elif node.size == 0 or node.is_constant:
            new[node] = constant(node.attr) if node.size else zeros(node.shape)
        else:
            args = list(map(new.__getitem__, node.args))
            if node.op == "scan":
                in_step = partial(expand, least=care, is_density=is_density, ranges=ranges)
                new[node] = rebuild(node, args, in_step)
            elif node.op == "formula" and not is_exact:
                new[node] = broadcast_to(spell_out(node.attr, args, ranges, is_density), node.shape)
            elif node.op in ("add", "sub") and not is_exact and (x := _from_one_by_erf(node)):
                argument = new[x] if node.op == "sub" else -new[x]
                complement = spell_out("erfc", [argument], ranges, is_density)
                new[node] = broadcast_to(complement, node.shape)
            elif node.op == "factored":
                new[node] = args[0]
            elif node.op == "cholesky" and node.args[0].op == "factored":
                new[node] = new[node.args[0].args[1]]
            elif node.op in OF_LU and not is_exact and (lower := _known_factor(node.args[0])):
                new[node] = without_lu(node, new[lower], *args[1:])
            elif node.op == "possible":
                new[node] = spelt_out_possible(node, args[0], is_exact)
            elif node.op == "div" and is_density and care is Care.FAST:
                new[node] = divide(*args)
            else:
                new[node] = remake(node, args) if args else node
    return [new[root] for root in roots]


def _known_factor(lu: Node) -> Node | None:
    return lu.args[0].args[1] if lu.op == "lu" and lu.args[0].op == "factored" else None


def _from_one_by_erf(node: Node) -> Node | None:
    """x, if the node is 1 + erf(x) or 1 - erf(x)."""
    one, other = node.args[::-1] if node.op == "add" and node.args[0].op == "formula" else node.args
    is_erf = other.op == "formula" and other.attr == "erf"
    return other.args[0] if is_erf and number(one) == 1 else None
