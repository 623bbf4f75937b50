"""Local rules that hold where bounds show a value to be finite, or positive."""

from functools import partial
from itertools import permutations, product

from logjoint.graph.builder import Rule
from logjoint.graph.node import Node, apply, number
from logjoint.graph.ops.movement import broadcast_to, zeros
from logjoint.graph.passes.factors import factors_of, product_of
from logjoint.graph.passes.ranges import Ranges
from logjoint.graph.passes.rules.scatters import only_at

_FEWEST_ROWS = 32


def rules(ranges: Ranges, of_adjoints: bool) -> dict[str, list[Rule]]:
    # Adjoints multiply by zero to detect overflow.
    table = {"weigh": [_without_mask]} if of_adjoints else _FOR_VALUES
    return {op: [partial(rule, ranges) for rule in each] for op, each in table.items()}


def _without_mask(ranges: Ranges, node: Node) -> Node | None:
    weight, x = node.args
    return weight * x if ranges[x].is_regular else None


def _switched_off(ranges: Ranges, node: Node) -> Node | None:
    """Zero times a factor that is finite, unless something overflows, is zero."""
    for zero, x in permutations(node.args):
        if number(zero) == 0 and ranges[x].is_regular:
            return zeros(node.shape)
    return None


def _mostly_switched_off(ranges: Ranges, node: Node) -> Node | None:
    for mask, picks in permutations(node.args):
        if mask.is_constant and picks.op == "gather" and mask.shape == picks.shape:
            is_mask = ranges[picks].is_regular and ((mask.attr == 0) | (mask.attr == 1)).all()
            return only_at(picks, mask.attr) if is_mask else None
    return None


def _log_of_factors(ranges: Ranges, node: Node) -> Node | None:
    """The logarithm of a product, if those of its factors take fewer functions for each row."""
    (x,) = node.args
    if x.op not in ("mul", "square") or x.size < _FEWEST_ROWS:
        return None
    sign, powers = factors_of(x)
    costly = [power for f, power in powers.items() if not has_cheap_log(f, x.size, ranges)]
    saves_exp = costly == [1] and any(f.op == "exp" and f.size == x.size for f in powers)
    if sign < 0 or (costly and not saves_exp):
        return None
    first, *rest = (apply("log", f) * float(power) for f, power in powers.items())
    return sum(rest, first)


def has_cheap_log(node: Node, rows: int, ranges: Ranges) -> bool:
    """Whether a node is positive, and its logarithm takes no function for each of so many rows."""
    inner = node.args[0] if node.op == "sqrt" else node
    return (inner.op == "exp" or _has_few_values(inner, rows)) and ranges[inner].lowest > 0


def _cancelled(ranges: Ranges, node: Node) -> Node | None:
    """A quotient of two products, without the positive factors that they share."""
    for top, inverse in permutations(node.args):
        if inverse.op != "reciprocal" or inverse.args[0].op != "mul" or node.size < _FEWEST_ROWS:
            continue
        (sign, above), (other_sign, below) = factors_of(top), factors_of(inverse.args[0])
        shared = [x for x in above if x in below and above[x] == below[x]]
        if any(x.size > 1 for x in shared) and all(ranges[x].is_positive for x in shared):
            rest = (
                product_of({x: k for x, k in side.items() if x not in shared})
                for side in (above, below)
            )
            return broadcast_to(
                next(rest) * apply("reciprocal", next(rest)) * float(sign * other_sign), node.shape
            )
    return None


def _has_few_values(node: Node, rows: int) -> bool:
    return node.is_constant or 2 * (node.args[0] if node.op == "gather" else node).size <= rows


def _both_shares(ranges: Ranges, node: Node) -> Node | None:
    """p * x + (1 - p) * x, as in a beta regression, is x."""
    a, b = node.args
    if a.op == b.op == "mul":
        for (p, x), (q, y) in product(permutations(a.args), permutations(b.args)):
            if x is y and (_is_rest(p, q) or _is_rest(q, p)) and ranges[p].is_regular:
                return broadcast_to(x, node.shape)
    return None


def _part_and_rest(ranges: Ranges, node: Node) -> Node | None:
    """a + (x - a) is x."""
    for part, rest in permutations(node.args):
        if rest.op == "sub" and rest.args[1] is part and ranges[part].is_regular:
            return broadcast_to(rest.args[0], node.shape)
    return None


def _is_rest(p: Node, q: Node) -> bool:
    """Whether q is 1 - p."""
    if p.op == q.op == "expit":
        return q.args[0] is -p.args[0]
    return q.op == "sub" and number(q.args[0]) == 1 and q.args[1] is p


def _idle_floor(ranges: Ranges, node: Node) -> Node | None:
    x, floor = node.args
    return x if number(floor) == 0 and x.shape == node.shape and ranges[x].lowest >= 0 else None


def _root_of_squares(ranges: Ranges, node: Node) -> Node | None:
    """A scale that went by way of a variance or a precision."""
    sign, powers = factors_of(node.args[0])
    if sign < 0 or node.size < _FEWEST_ROWS or not all(ranges[x].is_positive for x in powers):
        return None
    roots: dict[Node, int] = {}
    for x, power in powers.items():
        if power % 2 and x.op != "exp":
            return None
        root = apply("exp", x.args[0] * 0.5) if power % 2 else x
        roots[root] = roots.get(root, 0) + (power if power % 2 else power // 2)
    return broadcast_to(product_of(roots), node.shape)


def _never_negative(ranges: Ranges, node: Node) -> Node | None:
    x, bound = node.args
    return zeros(node.shape) if number(bound) == 0 and ranges[x].lowest >= 0 else None


_FOR_VALUES = {
    "less": [_never_negative],
    "mul": [_switched_off, _mostly_switched_off, _cancelled],
    "log": [_log_of_factors],
    "sqrt": [_root_of_squares],
    "add": [_both_shares, _part_and_rest],
    "maximum": [_idle_floor],
}
