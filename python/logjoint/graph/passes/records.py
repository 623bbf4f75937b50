"""Has a scan keep the costly values that its gradient needs, instead of working them out again."""

from dataclasses import replace

from logjoint.graph.derivative import pull_back
from logjoint.graph.node import Node, dependents, placeholder, remake, topological
from logjoint.graph.ops.scan_body import Body, scan_node

_FUNCTIONS = ("exp", "expit", "tanh", "sqrt", "sin", "cos")
_REDUCTIONS = ("sum", "matmul", "design")
# Anything narrower is cheaper to redo afterwards, with lanes along the steps.
_NARROWEST = 4


def with_records(root: Node) -> Node:
    """Scans within others are left, since their gradients run side by side for all outer steps."""
    new: dict[Node, Node] = {}
    order = topological([root])
    for node in order if any(x.op == "scan" for x in order) else ():
        args = [new.get(arg, arg) for arg in node.args]
        if node.op == "scan" and (kept := _needed_again(node.attr)):
            new[node] = scan_node(replace(node.attr, results=(*node.attr.results, *kept)), args)
        elif not new.keys().isdisjoint(node.args):
            new[node] = remake(node, args)
    return new.get(root, root)


def _needed_again(body: Body) -> list[Node]:
    # A scan that no data drive may settle, and then has few steps to record.
    if not body.steps or sum(x.size for x in body.carries) < _NARROWEST:
        return []
    step = topological(body.results)
    if not any(map(_is_costly, step)) or any(x.op == "random_draw" for x in step):
        return []
    adjoints = [placeholder(x.shape) for x in body.carries]
    pulled = pull_back(
        body.results[: len(adjoints)], adjoints, (*body.carries, *body.steps, *body.shared)
    )
    order = topological(pulled)
    forward = dependents(order, body.carries) - dependents(order, adjoints)
    costly = set(filter(_is_costly, forward))
    return [x for x in topological(pulled, costly.__contains__) if x in costly]


def _is_costly(node: Node) -> bool:
    if node.op in _REDUCTIONS:
        return any(arg.size >= _NARROWEST * node.size for arg in node.args)
    return node.op in _FUNCTIONS and node.size >= _NARROWEST
