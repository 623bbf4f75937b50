"""Rebuilding a graph from its leaves up, the bodies of its scans included."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from logjoint.graph.node import Node, make, remake, topological

# Gives a node of the same shape and meaning, or None to keep it.
Change = Callable[[Node], Node | None]


def rewrite(roots: Sequence[Node], change: Change) -> list[Node]:
    new: dict[Node, Node] = {}
    is_unchanged = new.keys().isdisjoint
    for old in topological(roots):
        node = old
        if old.op == "scan":
            body = replace(old.attr, results=tuple(rewrite(old.attr.results, change)))
            node = make("scan", tuple(map(new.get, old.args, old.args)), old.shape, body)
        elif not is_unchanged(old.args):
            node = remake(old, map(new.get, old.args, old.args))
        node = change(node) or node
        if node is not old:
            new[old] = node
    return [new.get(root, root) for root in roots]
