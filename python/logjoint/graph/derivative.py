"""The one derivative pass: reverse mode, as a rewrite from the rules in the op table."""

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from logjoint.graph.builder import Builder
from logjoint.graph.node import (
    Node,
    Shape,
    active_builder,
    apply,
    as_node,
    constant,
    dependents,
    make,
    number,
    remake,
    topological,
)
from logjoint.graph.op import OPS
from logjoint.graph.ops.movement import assemble, broadcast_to, is_reshape, reshape, zeros
from logjoint.graph.ops.reduction import reduce_sum, sum_to
from logjoint.graph.strides import row_major


class Adjoint(NamedTuple):
    """factor * scale * array, broadcast to its node's shape; None stands for 1.

    The number and the scalar stay apart for as long as they can, so that they multiply sums rather
    than their terms. A `masked` array may hold zeros that must stay zero even against NaN.
    """

    factor: float
    scale: Node | None
    array: Node | None
    masked: bool

    def whole(self) -> Node:
        scale = self.scale if self.factor == 1 else _times(self.scale, constant(self.factor))
        return _times(self.array, scale, "weigh" if self.masked else "mul") or constant(1.0)

    def times(self, partial: Node) -> "Adjoint":
        factor, scale, array, masked = self
        while True:
            by = partial.args[1] if partial.op == "mul" else partial
            value = -1.0 if partial.op == "neg" else number(by) if not by.shape else None
            if value is None or not 1e-100 < abs(factor * value) < 1e100:
                break
            factor *= value
            if partial.is_constant:
                return Adjoint(factor, scale, array, masked)
            partial = partial.args[0]
        if masked or partial.shape:
            return Adjoint(
                factor, scale, _times(array, partial, "weigh" if masked else "mul"), masked
            )
        return Adjoint(factor, _times(scale, partial), array, masked)

    def with_array(self, array: Node) -> "Adjoint":
        if array.op == "broadcast":
            array = array.args[0]
        if array.size > 1 and (value := number(array)) is not None:
            array = constant(value)
        bare = Adjoint(self.factor, self.scale, None, self.masked)
        return bare.times(reshape(array, ()) if array.size == 1 else array)


def _times(a: Node | None, b: Node | None, op: str = "mul") -> Node | None:
    return apply(op, a, b) if a and b else a or b


def gradients(output: Node, wrt: Sequence[Node]) -> list[Node]:
    """The gradient of a scalar by each of some nodes."""
    return pull_back([output], [constant(1.0)], wrt)


def pull_back(
    outputs: Sequence[Node], adjoints: Sequence[Node], wrt: Sequence[Node], careful: bool = False
) -> list[Node]:
    """The adjoints of `wrt`, given those of the outputs. If `careful`, every zero is a mask."""
    with nullcontext() if active_builder.get() else Builder():
        sources = set(wrt)
        order = topological(outputs, sources.__contains__)
        active = dependents(order, sources)
        pending: dict[Node, list[Adjoint]] = {}
        for output, adjoint in zip(outputs, adjoints, strict=True):
            pending.setdefault(output, []).append(
                Adjoint(1, None, None, careful).with_array(adjoint)
            )
        for node in reversed(order):
            if node not in active or node not in pending or node in sources:
                continue
            parts = pending.pop(node)
            if is_reshape(node) and any(_is_piece(part.array, node) for part in parts):
                # Pieces are joined with those that reach the array in its other shapes.
                (arg,) = node.args
                pending.setdefault(arg, []).extend(_reshaped(x, node, arg.shape) for x in parts)
                continue
            for arg, part in _pass_to_arguments(node, _add_up(parts, node), active, careful):
                pending.setdefault(arg, []).append(part)
        return [
            broadcast_to(_add_up(pending[x], x).whole(), x.shape)
            if x in pending
            else zeros(x.shape)
            for x in wrt
        ]


def _add_up(parts: list[Adjoint], node: Node) -> Adjoint:
    if len(parts) == 1:
        return parts[0]
    by_scale: dict[Node | None, list[Adjoint]] = {}
    for part in parts:
        by_scale.setdefault(part.scale, []).append(part)
    sums = [_add_alike(alike, node) for alike in by_scale.values()]
    if len(sums) == 1:
        return sums[0]
    return _add_alike([Adjoint(1, None, each.whole(), each.masked) for each in sums], node)


def _is_piece(array: Node | None, node: Node) -> bool:
    """Whether an adjoint is parts placed in zeros. Once they outgrow the whole, it stays whole:
    along a recurrence, the list of parts would otherwise multiply at every step."""
    if array is None or array.shape != node.shape:
        return False
    return array.op == "scatter" or (
        array.op == "assemble" and sum(x.size for x in array.args) <= node.size
    )


def _reshaped(adjoint: Adjoint, node: Node, shape: Shape) -> Adjoint:
    if (array := adjoint.array) is None:
        return adjoint
    if not _is_piece(array, node):
        array = reshape(broadcast_to(array, node.shape), shape)
    elif array.op == "assemble":
        array = make("assemble", array.args, shape, array.attr)
    else:
        array = make("assemble", (array,), shape, (row_major(node.shape),))
    return adjoint._replace(array=array)


def _scaled(piece: Node, ratio: float) -> Node:
    if ratio == 1:
        return piece
    if piece.op == "scatter":
        return remake(piece, (piece.args[0] * ratio, piece.args[1]))
    return piece * ratio


def _add_alike(parts: list[Adjoint], node: Node) -> Adjoint:
    """Adds adjoints of the same scale."""
    if len(parts) == 1:
        return parts[0]
    is_piece = [_is_piece(part.array, node) for part in parts]
    first = parts[is_piece.index(True) if any(is_piece) else 0]
    common = first.factor if all(abs(part.factor) == abs(first.factor) for part in parts) else 1
    arrays, pieces, places = [], [], []
    # Many small views or gathers of one array must not each cost the whole array.
    joins = sum(is_piece) > 1
    for (factor, _, array, _), piece in zip(parts, is_piece, strict=True):
        ratio = factor / common
        if array is None or not (piece and joins):
            arrays.append(Adjoint(ratio, None, array, False).whole())
        elif array.op == "assemble":
            pieces += [_scaled(arg, ratio) for arg in array.args]
            places += array.attr
        else:
            pieces.append(_scaled(array, ratio))
            places.append(row_major(node.shape))
    if pieces:
        arrays.append(assemble(pieces, places, node.shape))
    # Those that came first are those that are ready last, as they are furthest from the leaves.
    arrays.reverse()
    arrays.sort(key=lambda array: (array.size, not array.is_constant))
    total = functools.reduce(Node.__add__, arrays)
    return Adjoint(common, first.scale, None, any(part.masked for part in parts)).with_array(total)


def _pass_to_arguments(
    node: Node, adjoint: Adjoint, active: set[Node], careful: bool
) -> Iterator[tuple[Node, Adjoint]]:
    rule = OPS[node.op].derivatives
    together = rule and rule(
        node, broadcast_to(adjoint.whole(), node.shape), adjoint.masked, careful
    )
    for position, arg in enumerate(node.args):
        if arg not in active:
            continue
        if together:
            yield arg, Adjoint(1, None, together[position], adjoint.masked)
        elif careful and OPS[node.op].kind == "routine":
            if part := _pass_through_nan(node, adjoint, position):
                yield arg, part
        elif part := _pass_on(node, adjoint, position):
            yield arg, part


def _zero_unless_finite(x: Node) -> Node:
    return apply("where", apply("less", apply("abs", x), math.inf), x, 0.0)


def _pass_through_nan(node: Node, adjoint: Adjoint, position: int) -> Adjoint | None:
    """A routine multiplies without masks. Any NaN in its result is unused, or the value is NaN."""
    if node.op in ("matmul", "recurrence"):
        args = (x if x.is_constant else _zero_unless_finite(x) for x in node.args)
        return _pass_on(remake(node, args), adjoint, position)
    part = _pass_on(node, adjoint, position)
    if part is None or part.array is None:
        return part
    has_failed = reduce_sum(apply("not_equal", node, node))
    is_spoilt = apply("not_equal", part.array, part.array) * has_failed
    return part._replace(array=apply("where", is_spoilt, 0.0, part.array))


def _pass_on(node: Node, adjoint: Adjoint, position: int) -> Adjoint | None:
    op, arg = OPS[node.op], node.args[position]
    if node.op == "where" and position:
        branches = (adjoint.array or 1.0, 0.0)[:: 1 if position == 1 else -1]
        adjoint = adjoint._replace(array=apply("where", node.args[0], *branches), masked=True)
    elif op.partial and (partial := op.partial(node, position)) is not None:
        adjoint = adjoint.times(as_node(partial))
    elif not op.derivative:
        return None
    elif node.op != "broadcast":
        if node.op == "view" and arg.size > node.size:
            # The pieces of an array are joined without their scales.
            adjoint = Adjoint(1, None, adjoint.whole(), adjoint.masked)
        result = op.derivative(node, broadcast_to(adjoint.array or 1.0, node.shape), position)
        return adjoint.with_array(result) if result else None
    if arg.shape == node.shape:
        return adjoint
    return adjoint.with_array(sum_to(broadcast_to(adjoint.array or 1.0, node.shape), arg.shape))
