"""A product of exponentials that nothing else uses becomes the exponential of a sum."""

from collections.abc import Sequence
from typing import NamedTuple

from logjoint.graph.node import Node, apply, number, remake, topological, use_counts
from logjoint.graph.ops.movement import broadcast_to


class _Product(NamedTuple):
    """exp(exponent) * rest"""

    exponent: Node
    rest: Node | None


def merge_exponentials(roots: Sequence[Node]) -> list[Node]:
    order = topological(roots)
    if sum(node.op == "exp" and node.size > 1 for node in order) < 2:
        return list(roots)
    uses = use_counts(roots, order)
    products: dict[Node, _Product] = {}
    new: dict[Node, Node] = {}
    for node in order:
        args = tuple(map(new.get, node.args, node.args)) if new else node.args
        if args != node.args:
            new[node] = remake(node, args)
        if node.op == "exp":
            products[node] = _Product(args[0], None)
        elif node.op == "mul" and node.size > 1 and not products.keys().isdisjoint(node.args):
            # A smaller exponential is cheaper as it is.
            own = [x in products and uses[x] == 1 and x.shape == node.shape for x in node.args]
            parts = [products[x] for x, is_own in zip(node.args, own, strict=True) if is_own]
            if not parts:
                continue
            others = [x for x, is_own in zip(args, own, strict=True) if not is_own]
            first, *second = (x.exponent for x in parts)
            exponent, rest = sum(second, first), _times([*(x.rest for x in parts), *others])
            products[node] = _Product(exponent, rest)
            if second:
                merged = apply("exp", exponent)
                new[node] = broadcast_to(merged * rest if rest else merged, node.shape)
    return [new.get(root, root) for root in roots]


def _times(factors: list[Node | None]) -> Node | None:
    kept = [x for x in factors if x and number(x) != 1]
    return kept[0] * kept[1] if len(kept) == 2 else next(iter(kept), None)
