"""Marks the functions whose NaN a comparison or an index could hide.

Quick forms give NaN at extreme arguments, and rely on it to reach the output.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from logjoint.graph.node import Node, make, number, remake, topological
from logjoint.graph.passes.care import sensitive_arguments
from logjoint.graph.passes.rewrite import rewrite

EXACT = "exact"  # as the attribute of a function that must keep its form
_WITH_QUICK_FORMS = ("exp", "log", "log1p", "expit", "softplus")
# A NaN in any element of any argument of these is in their result.
_KEEP_NAN = frozenset(
    (
        *_WITH_QUICK_FORMS,
        *("add", "sub", "mul", "div", "neg", "square", "reciprocal", "sqrt", "abs", "finite"),
        *("lgamma", "tanh", "logaddexp", "stop_gradient", "with_slopes"),
        *("sum", "sum_of_logs", "broadcast", "assemble", "design", "matmul", "recurrence"),
    )
)


def mark_exact(roots: Sequence[Node]) -> list[Node]:
    order = topological(roots)
    at_risk = _at_risk(roots, order)
    new: dict[Node, Node] = {}
    for node in order if at_risk else ():
        if not node.args:
            continue
        args = tuple(new.get(arg, arg) for arg in node.args)
        if node not in at_risk:
            new[node] = remake(node, args) if args != node.args else node
        elif node.op == "scan":
            body = replace(node.attr, results=tuple(rewrite(node.attr.results, _marked)))
            new[node] = make("scan", args, node.shape, body)
        else:
            new[node] = _marked(same := remake(node, args)) or same
    return [new.get(root, root) for root in roots]


def _marked(node: Node) -> Node | None:
    return make(node.op, node.args, node.shape, EXACT) if node.op in _WITH_QUICK_FORMS else None


def _at_risk(roots: Sequence[Node], order: list[Node]) -> set[Node]:
    """What feeds a comparison or an index by way of no node whose NaN is sure to be noticed."""
    noticed, at_risk = {roots[0]}, set[Node]()  # The value may be asked for alone.
    for node in reversed(order):
        if node.op == "scan" and _compares(node):
            at_risk.add(node)
        elif node in noticed:
            at_risk.discard(node)
        if node in noticed:
            noticed.update(_noticed_with(node))
        if node in at_risk:
            at_risk.update(node.args)
        else:
            at_risk.update(sensitive_arguments(node))
    return at_risk


def _noticed_with(node: Node) -> Sequence[Node]:
    if node.op in _KEEP_NAN or (node.op == "view" and node.size == node.args[0].size):
        return node.args
    is_guard = node.op == "where" and not math.isfinite(number(node.args[2]) or 0)
    if is_guard and node.args[0].op in ("less", "less_equal", "equal"):
        return (node.args[0], *node.args[0].args)
    return ()


def _compares(scan: Node) -> bool:
    return any(
        (x.op == "scan" and _compares(x)) or (x.op != "where" and sensitive_arguments(x))
        for x in topological(scan.attr.results)
    )
