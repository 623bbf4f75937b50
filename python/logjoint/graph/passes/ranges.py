"""Bounds on the values of nodes, which prove many of a formula's conditions once and for all."""

import math
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import NamedTuple

from logjoint.graph.node import Node, not_among, number
from logjoint.graph.ops.indexing import is_fixed_gather
from logjoint.graph.ops.movement import is_tiled

INFINITY = math.inf
# Stands for "above zero": an exponential is positive as a real number, even where it underflows.
TINY = 5e-324
HUGE = 1.7976931348623157e308
_ABOVE_MINUS_ONE = -1 + 2**-53


class Range(NamedTuple):
    """Where a node's values lie, NaN apart. A regular node is finite unless something overflows."""

    lowest: float
    highest: float
    is_regular: bool

    @property
    def is_positive(self) -> bool:
        return self.lowest > 0 and self.is_regular


_IS_REGULAR = attrgetter("is_regular")
_UNKNOWN = Range(-INFINITY, INFINITY, False)
_REAL = Range(-HUGE, HUGE, True)


def _exp(x: float) -> float:
    return HUGE if x > 709 else max(math.exp(x), TINY)


def _product(a: Range, b: Range) -> tuple[float, float]:
    corners = [x * y if x and y else 0.0 for x in a[:2] for y in b[:2]]
    lowest = min(corners)
    return max(lowest, TINY) if a.lowest > 0 and b.lowest > 0 else lowest, max(corners)


def _magnitude(a: Range) -> tuple[float, float]:
    return max(a.lowest, -a.highest, 0.0), max(a.highest, -a.lowest)


def _square(a: Range) -> tuple[float, float]:
    size = Range(*_magnitude(a), True)
    return _product(size, size)


def _reciprocal(a: Range) -> tuple[float, float]:
    return (max(1 / a.highest, TINY), 1 / a.lowest) if a.lowest > 0 else (-INFINITY, INFINITY)


_BOUNDS: dict[str, Callable[..., tuple[float, float]]] = {
    "add": lambda a, b: (a.lowest + b.lowest, a.highest + b.highest),
    "sub": lambda a, b: (a.lowest - b.highest, a.highest - b.lowest),
    "neg": lambda a: (-a.highest, -a.lowest),
    "mul": _product,
    "square": _square,
    "abs": _magnitude,
    "reciprocal": _reciprocal,
    "div": lambda a, b: _product(a, Range(*_reciprocal(b), True)),
    "sqrt": lambda a: (math.sqrt(max(a.lowest, 0)), math.sqrt(max(a.highest, 0))),
    "exp": lambda a: (_exp(a.lowest), _exp(a.highest)),
    "expit": lambda a: (TINY, 1.0),
    "softplus": lambda a: (TINY, INFINITY),
    "expm1": lambda a: (_ABOVE_MINUS_ONE, -TINY if a.highest < 0 else INFINITY),
    "log_ndtr": lambda a: (-INFINITY, 0.0),
    **dict.fromkeys(("tanh", "sin", "cos"), lambda a: (-1.0, 1.0)),
    **dict.fromkeys(("tanh_slope", "ndtr"), lambda a: (0.0, 1.0)),
    "logaddexp": lambda a, b: (max(a.lowest, b.lowest), INFINITY),
    "logsumexp": lambda a: (a.lowest, INFINITY),
    "log": lambda a: (-INFINITY, 0.0 if a.highest <= 1 else INFINITY),
    "log1p": lambda a: (0.0 if a.lowest >= 0 else -INFINITY, INFINITY),
    **dict.fromkeys(
        ("maximum", "larger"), lambda a, b: (max(a.lowest, b.lowest), max(a.highest, b.highest))
    ),
    "minimum": lambda a, b: (min(a.lowest, b.lowest), min(a.highest, b.highest)),
    "where": lambda _, a, b: (min(a.lowest, b.lowest), max(a.highest, b.highest)),
    **dict.fromkeys(("design", "recurrence"), lambda *_: (-INFINITY, INFINITY)),
    **dict.fromkeys(("less", "less_equal", "equal", "not_equal"), lambda a, b: (0.0, 1.0)),
    **dict.fromkeys(("view", "broadcast", "stop_gradient", "max"), lambda a: a[:2]),
}
# The lowest value of the last argument at which each op is finite.
_DOMAINS = {"reciprocal": TINY, "div": TINY, "sqrt": 0.0, "log": TINY, "log1p": _ABOVE_MINUS_ONE}


def _of_sums(terms: Range, at_least_one: bool) -> tuple[float, float]:
    lowest = -INFINITY if terms.lowest < 0 else terms.lowest * at_least_one
    return lowest, INFINITY if terms.highest > 0 else 0.0


def _tests_for_positive(condition: Node, x: Node) -> bool:
    return condition.op == "less" and condition.args[1] is x and number(condition.args[0]) == 0


class Ranges:
    def __init__(self, finite: Iterable[Node] = ()) -> None:
        """Nothing is known of an input unless it is among the `finite`."""
        self._known: dict[Node, Range] = dict.fromkeys(finite, _REAL)

    def __getitem__(self, root: Node) -> Range:
        known = self._known
        for node in () if root in known else not_among([root], known):
            known[node] = self._derive(node)
        return known[root]

    def _derive(self, node: Node) -> Range:
        if node.is_constant:
            values = node.attr
            ends = (values.min(), values.max()) if node.size > 1 else (sum(values.flat),) * 2
            lowest, highest = map(float, ends)
            return (
                Range(lowest, highest, highest - lowest < INFINITY)
                if lowest <= highest
                else _UNKNOWN
            )
        args = list(map(self._known.__getitem__, node.args))
        is_regular = all(map(_IS_REGULAR, args))
        if node.op == "where" and _tests_for_positive(*node.args[:2]):
            args[1] = Range(max(args[1].lowest, TINY), max(args[1].highest, TINY), is_regular)
        if node.op == "sub" and node.args[1].op == "expit" and number(node.args[0]) == 1:
            lowest, highest, _ = args[1]
        elif node.op in _BOUNDS:
            lowest, highest = _BOUNDS[node.op](*args)
            is_regular &= args[-1].lowest >= _DOMAINS.get(node.op, -INFINITY)
        elif node.op == "optimistic":
            return args[0] if args[0].is_regular else _UNKNOWN
        elif node.op == "gather":
            lowest, highest, _ = args[0]
            is_regular &= node.args[1].is_constant
        elif node.op == "sum":
            lowest, highest = _of_sums(args[0], True)
        elif node.op == "matmul":
            lowest, highest = _of_sums(Range(*_product(*args), True), True)
        elif node.op == "assemble":
            parts = Range(min(x.lowest for x in args), max(x.highest for x in args), True)
            lowest, highest = parts[:2] if is_tiled(node) else _of_sums(parts, False)
        else:
            return _UNKNOWN
        if not lowest <= highest:
            return _UNKNOWN
        if is_regular:
            lowest, highest = max(lowest, -HUGE), min(highest, HUGE)
        return Range(lowest, highest, is_regular)

    def proves(self, condition: Node) -> bool | None:
        """Whether a comparison holds everywhere, fails everywhere, or cannot be told."""
        if condition.op == "broadcast" or is_fixed_gather(condition):
            return self.proves(condition.args[0])
        if condition.op == "where":
            first, second = map(self.proves, condition.args[1:])
            return first if first == second else None
        if condition.op not in ("less", "less_equal"):
            return None
        left, right = (self[arg] for arg in condition.args)
        strict = condition.op == "less"
        if left.highest < right.lowest or (not strict and left.highest <= right.lowest):
            return True
        if left.lowest > right.highest or (strict and left.lowest >= right.highest):
            return False
        return None
