"""Local rules, applied as each node is made. They hold for real numbers and keep every NaN."""

import math

import numpy as np

from logjoint.graph.builder import Rule
from logjoint.graph.node import (
    Node,
    apply,
    constant,
    number,
    remake,
)
from logjoint.graph.op import OPS
from logjoint.graph.ops import formula, special  # noqa: F401 (RULES is made from the op table)
from logjoint.graph.ops.elementwise import where
from logjoint.graph.ops.movement import (
    broadcast_to,
    reshape,
)
from logjoint.graph.passes.rules.gathers import push_into_gathers
from logjoint.graph.passes.rules.simplify_arrays import ARRAY_RULES
from logjoint.graph.passes.rules.switches import work_on_each_side
from logjoint.graph.passes.rules.transposes import lift_reshapes, lift_transposes
from logjoint.graph.passes.rules.zeros import log_around_zeros


def compact(node: Node) -> Node:
    """The smallest node that broadcasts to this one."""
    if node.op == "broadcast":
        return node.args[0]
    if not node.shape:
        return node
    if node.size == 1:
        return reshape(node, ())
    if node.op == "constant" and 0 in node.attr.strides:
        if (value := number(node)) is not None:
            return constant(value)
        least = node.attr[
            tuple(slice(None) if stride else slice(1) for stride in node.attr.strides)
        ]
        return node if least.shape == node.shape else constant(least)
    return node


def _lift_broadcasts(node: Node) -> Node | None:
    for arg in node.args:
        if arg.shape and (arg.size == 1 or arg.op in ("broadcast", "constant")):
            break
    else:
        return None
    args = tuple(map(compact, node.args))
    return (
        None
        if args == node.args
        else broadcast_to(apply(node.op, *args, attr=node.attr), node.shape)
    )


def _larger_first(node: Node) -> Node | None:
    a, b = node.args
    is_less = a.size < b.size or (a.size == b.size and a.op == "constant" != b.op)
    return apply(node.op, b, a) if is_less else None


def _add(node: Node) -> Node | None:
    a, b = node.args
    if number(b) == 0:
        return a
    if b.op == "neg":
        return a - b.args[0]
    return b - a.args[0] if a.op == "neg" else None


def _sub(node: Node) -> Node | None:
    a, b = node.args
    if number(b) == 0:
        return a
    if number(a) == 0:
        return -b
    if number(a) == 1 and b.op == "expit":
        return apply("expit", -b.args[0])
    if number(a) == 1 and (share := share_of(b)):
        return share[1] * share[2]
    if a.op == b.op == "softplus" and b.args[0] is -a.args[0]:
        return a.args[0]
    return a + b.args[0] if b.op == "neg" else None


def share_of(share: Node) -> tuple[Node, Node, Node] | None:
    """a, b and 1 / (a + b), if the node is a / (a + b)."""
    for own, inverse in (share.args, share.args[::-1]) if share.op == "mul" else ():
        if (
            inverse.op == "reciprocal"
            and (total := inverse.args[0]).op == "add"
            and own in total.args
        ):
            return own, total.args[total.args[0] is own], inverse
    return None


def _data_together(node: Node) -> Node | None:
    """(x + a) + (y + b) for data x and y, so that rows with the same total are seen to be equal."""
    if not all(x.op == "add" and x.args[0].is_constant and x.args[1].size == 1 for x in node.args):
        return None
    (x, a), (y, b) = (each.args for each in node.args)
    return (x + y) + (a + b) if min(x.attr.min(), y.attr.min()) >= 0 else None


def _neg(node: Node) -> Node | None:
    (x,) = node.args
    if x.op == "mul" and x.args[1].is_constant and not x.args[1].shape:
        return x.args[0] * -x.args[1]
    return x.args[0] if x.op == "neg" else None


def _mul(node: Node) -> Node | None:
    a, b = node.args
    if (factor := number(b)) in (1, -1):
        return a if factor == 1 else -a
    if a is b:
        return apply("square", a)
    if a.op == "neg":
        return a.args[0] * -b if b.size < a.size or b.is_constant else -(a.args[0] * b)
    if b.op == "neg" and b.size == node.size:
        return -(a * b.args[0])
    if a.op == "mul":
        inner = a.args[1]
        if (inner.is_constant and b.is_constant) or inner.size * b.size < a.size:
            joined = inner * b
            if not joined.is_constant or np.all(
                np.abs(np.log2(np.abs(joined.attr) + 1e-320)) < 900
            ):
                return a.args[0] * joined
    for top, bottom in ((a, b), (b, a)):
        if top.op == "exp" and bottom.op == "expit" and bottom.args[0] is -top.args[0]:
            return apply("expit", top.args[0])
    return None


def _one_factor_by_row(node: Node) -> Node | None:
    """As in p**y * q**(1 - y), where the data make one of the two factors 1."""
    if not all(
        x.op == "where" and x.args[0].is_constant and number(x.args[2]) == 1 for x in node.args
    ):
        return None
    (mask, first, _), (other_mask, second, _) = (x.args for x in node.args)
    is_either = np.all((mask.attr == 0) != (other_mask.attr == 0))
    return broadcast_to(where(mask, first, second), node.shape) if is_either else None


def _div(node: Node) -> Node | None:
    exponent = number(node.args[0]) == 1 and _one_plus_exp(node.args[1])
    return broadcast_to(apply("expit", -exponent), node.shape) if exponent else None


def _one_plus_exp(x: Node) -> Node | None:
    """u, if x is 1 + exp(u)."""
    is_match = x.op == "add" and x.args[0].op == "exp" and number(x.args[1]) == 1
    return x.args[0].args[0] if is_match else None


def _reciprocal(node: Node) -> Node | None:
    (x,) = node.args
    if exponent := _one_plus_exp(x):
        return apply("expit", -exponent)
    if x.op == "exp":
        return apply("exp", -x.args[0])
    return x.args[0] if x.op == "reciprocal" else None


def _unless_negative(x: Node) -> Node:
    return where(apply("less", x, 0.0), math.nan, x)


def _square(node: Node) -> Node | None:
    (x,) = node.args
    if x.op == "sqrt":
        return _unless_negative(x.args[0])
    return apply("square", x.args[0]) if x.op in ("neg", "abs") else None


def _log(node: Node) -> Node | None:
    (x,) = node.args
    if x.op == "exp":
        return x.args[0]
    if x.op == "view" and x.args[0].op == "exp":
        return remake(x, x.args[0].args)
    if x.op == "sqrt":
        return apply("log", x.args[0]) * 0.5
    if x.op == "reciprocal":
        return -apply("log", x.args[0])
    if x.op == "expit":
        return -apply("softplus", -x.args[0])
    if exponent := _one_plus_exp(x):
        return apply("softplus", exponent)
    if x.op == "mul":
        for first, second in (x.args, x.args[::-1]):
            is_free = second.size < x.size or second.is_constant or second.op == "exp"
            if first.op == "exp" or (first.op == "expit" and is_free):
                return apply("log", first) + apply("log", second)
    return None


def _log1p(node: Node) -> Node | None:
    (x,) = node.args
    if x.op == "neg" and x.args[0].op == "expit":
        return -apply("softplus", x.args[0].args[0])
    if x.op == "expm1":
        return x.args[0]
    return apply("softplus", x.args[0]) if x.op == "exp" else None


def _logaddexp(node: Node) -> Node | None:
    return apply("softplus", node.args[0]) if number(node.args[1]) == 0 else None


def _less(node: Node) -> Node | None:
    a, b = node.args
    return apply("less", a, b.args[0]) if b.op == "sqrt" and number(a) == 0 else None


def _where(node: Node) -> Node | None:
    condition, chosen, otherwise = node.args
    if (value := number(condition)) is not None:
        return broadcast_to(chosen if value else otherwise, node.shape)
    return broadcast_to(chosen, node.shape) if chosen is otherwise else None


def _weigh(node: Node) -> Node | None:
    weight, x = node.args
    is_safe = (x.is_constant and np.isfinite(x.attr).all()) or (
        weight.is_constant and weight.attr.all()
    )
    return weight * x if is_safe else None


_OWN_RULES: dict[str, list[Rule]] = {
    "add": [_larger_first, _add, _data_together],
    "sub": [_sub],
    "neg": [_neg],
    "mul": [_larger_first, _mul, _one_factor_by_row],
    "div": [_div],
    "reciprocal": [_reciprocal],
    "square": [_square],
    "log": [_log, log_around_zeros],
    "log1p": [_log1p],
    "logaddexp": [_larger_first, _logaddexp],
    "exp": [lambda node: _unless_negative(x.args[0]) if (x := node.args[0]).op == "log" else None],
    "decay": [lambda node: apply("decay", x.args[0]) if (x := node.args[0]).op == "neg" else None],
    "less": [_less],
    "where": [_where],
    "weigh": [_weigh],
}
RULES: dict[str, list[Rule]] = {
    **{
        name: [
            _lift_broadcasts,
            lift_transposes,
            lift_reshapes,
            *_OWN_RULES.get(name, ()),
            push_into_gathers,
            work_on_each_side,
        ]
        for name, op in OPS.items()
        if op.kind == "elementwise"
    },
    **ARRAY_RULES,
}
