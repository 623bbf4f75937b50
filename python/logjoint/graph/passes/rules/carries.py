"""Local rules for carries that follow a line inside a function, and for that function of them."""

from logjoint.graph.node import (
    Node,
    apply,
    is_elementwise,
    number,
    placeholder,
    substitute,
    topological,
)
from logjoint.graph.ops.movement import reshape, source_of_reshapes, strided
from logjoint.graph.ops.recurrence import affine_states
from logjoint.graph.ops.scan import scan_states
from logjoint.graph.ops.scan_body import Body
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.strides import row_major

_INVERSES = {"sqrt": "square", "reciprocal": "reciprocal", "exp": "log"}


def carry_inner_value(node: Node) -> Node | None:
    """For a step that begins by undoing the function with which it ends.

    A volatility that is squared to make the next one is such a carry. Its square follows a line.
    """
    body: Body = node.attr
    outer = body.results[0].op
    if len(body.results) > 1 or body.links is not None or outer not in _INVERSES:
        return None
    (carry,), ((init,), steps, shared) = body.carries, body.split(node.args)
    (inner,) = body.results[0].args
    readers = [x for x in topological([inner]) if carry in x.args]
    if [x.op for x in readers] != [_INVERSES[outer]] or inner.shape != carry.shape:
        return None
    value, ranges = placeholder(carry.shape), Ranges()
    given = {readers[0]: value} | dict(zip(body.shared, shared, strict=True))
    by_step = dict(zip(body.steps, steps, strict=True))
    first = apply(_INVERSES[outer], init)
    (states,) = scan_states([value], substitute([inner], given), [first], by_step, body.course)
    # The root of a negative state would have made all the later ones NaN.
    if outer == "sqrt" and not (
        states.op == "recurrence" and all(ranges[x].lowest >= 0 for x in (init, *states.args[:2]))
    ):
        return None
    return reshape(apply(outer, states), node.shape)


def product_of_exponentials(node: Node) -> Node | None:
    """The running product as the exponential of a running sum, whose logarithm is then free."""
    a, b, initial = node.args
    if a.op != "exp" or a.shape != b.shape or number(b) != 0 or Ranges()[initial].lowest <= 0:
        return None
    return apply("exp", affine_states(1.0, a.args[0], apply("log", initial), node.attr[0]))


def view_of_function_of_states(node: Node) -> Node | None:
    """The function goes outside, where it meets those that read it."""
    (x,) = node.args
    is_function = is_elementwise(x) and [arg.op for arg in x.args] == ["recurrence"]
    if is_function and 2 * node.size > x.size:
        return apply(x.op, strided(x.args[0], node.attr, node.shape), attr=x.attr)
    return None


def all_states(node: Node) -> Node | None:
    """A recurrence, or a function of one, whose initial state the node puts back in front."""
    first, last = node.args

    def outer(x: Node) -> Node:
        return x if rest is last else apply(last.op, x, attr=last.attr)

    rest = last.args[0] if is_elementwise(last) and len(last.args) == 1 else last
    if rest.op != "view" or (every := rest.args[0]).op != "recurrence" or every.attr[0]:
        return None
    is_rest = every.shape == node.shape and rest.attr == node.attr[1] and node.attr[0].offset == 0
    is_rest &= rest.attr == (first.size, row_major(rest.shape).strides)
    is_first = source_of_reshapes(first) is source_of_reshapes(outer(every.args[2]))
    return outer(every) if is_rest and is_first else None
