"""The sine of data plus a phase, from sines and cosines of each, which the rows then share."""

from logjoint.graph.builder import Rule
from logjoint.graph.node import Node, apply, constant
from logjoint.graph.ops.movement import broadcast_to
from logjoint.graph.passes.affine import affine_form

_FEWEST_ROWS, _FEWEST_ROWS_PER_PHASE = 32, 4


def _by_angle_sum(node: Node) -> Node | None:
    (angle,) = node.args
    form = affine_form(angle, moves=0) if angle.size >= _FEWEST_ROWS else None
    if not form or (known := form.pop(None)).size < _FEWEST_ROWS_PER_PHASE:
        return None
    if any(x is None or x.op == "design" or (k != k.flat[0]).any() for x, k in form.items()):
        return None
    phase = sum((x * float(k.flat[0]) for x, k in form.items() if x), constant(0.0))
    values = phase.args[0] if phase.op == "gather" else phase
    if _FEWEST_ROWS_PER_PHASE * values.size > node.size:
        return None
    sine, cosine = apply("sin", phase), apply("cos", phase)
    first, second = (cosine, sine) if node.op == "sin" else (-sine, cosine)
    return broadcast_to(apply("sin", known) * first + apply("cos", known) * second, node.shape)


RULES: dict[str, list[Rule]] = {"sin": [_by_angle_sum], "cos": [_by_angle_sum]}
