"""NumPy's elementwise functions on traced values."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.graph.ops.elementwise import finite_test
from logjoint.graph.tracing.concrete import BOOL, FLOAT, INT, dtype_for
from logjoint.graph.tracing.dispatch import UFUNCS, Implementation, implements
from logjoint.graph.tracing.faults import TracingError, caret_for_power
from logjoint.graph.tracing.traced import Traced, applied, as_node, as_traced, common_dtype

_LARGEST_PRODUCT_POWER, _LARGEST_IN_ARRAY = 32, 1023
_LARGEST_CHEAP_POWER = 3  # Past it, exp(y log x) does better for an array of exponents.
_SHIFTS: dict[str, Callable[..., Any]] = {"add": np.add, "sub": np.subtract}


def lane_op(op: str, *args: Any, dtype: np.dtype[Any] = FLOAT) -> Traced:
    return Traced(g.apply(op, *map(as_node, args)), dtype)


def formula(name: str, *args: Any) -> Traced:
    return Traced(g.formula(name, *map(as_node, args)))


def ufunc(*names: str) -> Callable[[Implementation], Implementation]:
    def register(implementation: Implementation) -> Implementation:
        UFUNCS.update(dict.fromkeys(names, implementation))
        return implementation

    return register


def _shifted_values(op: str, a: Traced, b: Traced) -> Any:
    """What `group - 1` stands for in the steps of a loop, so that it is checked as an index."""
    row, shift = (a, b) if b.row_values is None else (b, a)
    if not getattr(row.row_values, "is_data", False) or not shift.node.is_constant:
        return None
    return _SHIFTS[op](*(x.row_values if x is row else x.known() for x in (a, b)))


def _arithmetic(op: str, on_booleans: str | None) -> Callable[[Traced, Traced], Traced]:
    def apply(a: Traced, b: Traced) -> Traced:
        if a.dtype is FLOAT or b.dtype is FLOAT:
            return Traced(g.apply(op, a.node, b.node))
        if a.dtype is BOOL and b.dtype is BOOL and on_booleans:
            return Traced(g.apply(on_booleans, a.node, b.node), BOOL)
        result = Traced(g.apply(op, a.node, b.node), INT)
        if op in _SHIFTS and not result.shape:
            result.row_values = _shifted_values(op, a, b)
        return result

    return apply


def _unary(op: str) -> Callable[[Traced], Traced]:
    return lambda x: Traced(applied(op, x))


def _direct(op: str, dtype: np.dtype[Any]) -> Callable[..., Traced]:
    return lambda *args: Traced(g.apply(op, *map(as_node, args)), dtype)


@implements(np.where)
def where(condition: Any, *choices: Any) -> Any:
    condition = as_traced(condition)
    if not choices:
        if (known := condition.known()) is None:
            raise TracingError(
                "np.where(condition) on a parameter would give an array of unknown length. "
                "Use np.where(condition, a, b)"
            )
        return np.where(known)
    a, b = map(as_traced, choices)
    if condition.node.is_constant and (np.all(flags := condition.node.value) or not np.any(flags)):
        shape = np.broadcast_shapes(condition.shape, a.shape, b.shape)
        return Traced(g.broadcast_to((a if np.all(flags) else b).node, shape), common_dtype(a, b))
    return lane_op("where", truth(condition), a, b, dtype=common_dtype(a, b))


def is_number(x: Any) -> Traced:
    """Not NaN."""
    return Traced(finite_test(as_traced(x).node, allows_infinite=True), BOOL)


def truth(x: Traced) -> Traced:
    return x if x.dtype is BOOL else lane_op("not_equal", x, 0.0, dtype=BOOL)


@implements(".astype", np.astype)
def astype(x: Traced, dtype: DTypeLike, copy: bool = True) -> Traced:
    target = dtype_for(dtype)
    if target is BOOL:
        return +truth(x)
    result = Traced((trunc(x) if target is INT else x).node, target)
    if x.row_values is not None:
        result.row_values = x.row_values.astype(target)
    return result


@ufunc("sqrt")
def sqrt(x: Traced) -> Traced:
    root = Traced(applied("sqrt", x))
    # A matrix of distances is 0 on its diagonal whatever the parameters, and the root's infinite
    # slope there would make the gradient NaN.
    is_square = len(x.shape) > 1 and x.shape[-1] == x.shape[-2] > 1
    return where(x == 0, 0.0, root) if is_square else root


def _whole_power(x: Traced, exponent: int) -> Traced:
    if exponent == 1:
        return x
    squared = Traced(g.apply("square", _whole_power(x, exponent // 2).node), x.dtype)
    return squared * x if exponent % 2 else squared


def _fixed_power(x: Traced, exponent: Any) -> Traced | None:
    """Small whole powers as products, and halves through sqrt; None for any other."""
    if not exponent.shape and (number := float(exponent)):
        size = abs(number)
        if size > _LARGEST_PRODUCT_POWER or 2 * size % 1:
            return None
        result = _whole_power(sqrt(x), int(2 * size)) if size % 1 else _whole_power(x, int(size))
        return result if number > 0 else 1.0 / result
    if not (exponent == np.clip(np.floor(exponent), 0, _LARGEST_IN_ARRAY)).all():
        return None
    whole = exponent.astype(int)
    result = as_traced(np.ones(np.broadcast_shapes(x.shape, whole.shape), x.dtype))
    for bit in range(int(whole.max(initial=0)).bit_length()):
        result = result * where(whole >> bit & 1, _whole_power(x, 2**bit), 1)
    if x.dtype is FLOAT and whole.max(initial=0) > _LARGEST_CHEAP_POWER:
        return Traced(g.optimistic((x.log() * exponent).exp().node, result.node, if_regular=True))
    return result


@ufunc("power")
def power(x: Traced, y: Traced) -> Traced:
    dtype = FLOAT if common_dtype(x, y) is FLOAT else INT
    if y.node.is_constant:
        result = _fixed_power(Traced(x.node, dtype), y.node.value)
        if result is not None:
            return result
    if dtype is INT:
        return Traced(rint(formula("power", x, y)).node, INT)
    if y.dtype is not FLOAT and not (x.node.is_constant and np.all(x.node.value > 0)):
        return _signed_power(x, y)
    if x.shape or y.shape or (x.node.is_constant and y.node.is_constant):
        return _real_power(x, y)
    return Traced(Node("deferred", (x.node, y.node), (), _SCALAR_POWER))


def _signed_power(x: Traced, count: Traced) -> Traced:
    """A whole exponent, with which a negative base is to be expected."""
    odd = count % 2
    even_part = ((count - odd) * abs(x).log()).exp()
    return Traced(
        g.optimistic((even_part * where(odd, x, 1.0)).node, formula("power", x, count).node)
    )


def _real_power(x: Traced, y: Traced) -> Traced:
    # A base of 0, such as a dose of 0 over a parameter, must not put 0 * inf in the gradient.
    is_zero = Traced(g.equal_passing_nan(x.node, 0.0), BOOL)
    base = where(is_zero, 1.0, x)
    general = g.optimistic((y * base.log()).exp().node, formula("power", base, y).node)
    at_zero = where(y == 1, x, where(y > 0, 0.0, where(y == 0, 1.0, np.inf)))
    exact = where(is_zero, at_zero, general)
    if _may_stay_zero(x.node):
        return exact
    return Traced(g.optimistic((y * x.log()).exp().node, exact.node))


class _ScalarPower:
    """A power takes some twenty nodes, which a loop should not make in every turn."""

    def __init__(self, function: Callable[[Traced, Traced], Traced]) -> None:
        self._function = function

    def nodes(self, args: Sequence[Node], stacked: Sequence[bool]) -> Node:
        return self._function(*map(Traced, args)).node


_SCALAR_POWER = _ScalarPower(_real_power)
_POWER_BY_COUNT = _ScalarPower(lambda x, count: power(x, Traced(count.node, INT)))


@ufunc("power by a count")
def _power_by_count(x: Traced, count: Traced) -> Traced:
    """Spelt out as products, the turns of a loop would differ with the count that each reads."""
    if x.node.is_constant or count.node.value > _LARGEST_PRODUCT_POWER:
        return power(x, count)
    return Traced(Node("deferred", (x.node, count.node), (), _POWER_BY_COUNT))


def _may_stay_zero(node: Node, depth: int = 4) -> bool:
    """False if the node is zero at no more than stray points."""
    if node.is_constant:
        return not node.attr.all()
    if depth and node.op == "add":
        return all(_may_stay_zero(term, depth - 1) for term in node.args)
    if not depth or node.op not in ("mul", "div", "view", "gather"):
        return node.op != "exp"
    factors = node.args if node.op == "mul" else node.args[:1]
    return any(_may_stay_zero(factor, depth - 1) for factor in factors)


@ufunc("floor")
def floor(x: Traced) -> Traced:
    return lane_op("floor", x) if x.dtype is FLOAT else +x


@ufunc("ceil")
def ceil(x: Traced) -> Traced:
    return -floor(-x)


@ufunc("trunc")
def trunc(x: Traced) -> Traced:
    return where(x < 0, ceil(x), floor(x)) if x.dtype is FLOAT else +x


@ufunc("rint")
def rint(x: Traced) -> Traced:
    """Halves go to the even neighbour."""
    below = floor(x)
    fraction = x - below
    is_odd = below != 2 * floor(0.5 * below)
    return below + ((fraction > 0.5) | ((fraction == 0.5) & is_odd))


@implements(np.round, np.around)
def round_to(a: Any, decimals: int = 0) -> Traced:
    a = as_traced(a)
    if decimals < 0:
        return Traced((rint(a / 10.0**-decimals) * 10.0**-decimals).node, a.dtype)
    return rint(a * 10.0**decimals) / 10.0**decimals if a.dtype is FLOAT else +a


@ufunc("floor_divide")
def floor_divide(a: Traced, b: Traced) -> Traced:
    return Traced(floor(a / b).node, FLOAT if common_dtype(a, b) is FLOAT else INT)


@ufunc("sign")
def sign(x: Traced) -> Traced:
    return where(x > 0, 1, where(x < 0, -1, where(x == 0, 0, x)))


def _bitwise(symbol: str, logical: str) -> Callable[..., Traced]:
    def apply(*args: Traced) -> Traced:
        dtype = common_dtype(*args)
        if dtype is FLOAT and symbol == "^":
            raise caret_for_power()
        if dtype is FLOAT:
            raise TracingError(
                f"{symbol} needs booleans or integers. Put each comparison in brackets, as in "
                f"(a > 0) & (b > 0), or use np.{logical}"
            )
        if dtype is BOOL:
            return UFUNCS[logical](*args)
        # Bit by bit along a new axis, in two's complement.
        places = 2 ** np.arange(53)
        bits = UFUNCS[logical](*(x[..., None] // places % 2 for x in args))
        return (bits * np.append(places[:-1], -places[-1])).sum(-1)

    return apply


@ufunc("hypot")
def hypot(a: Traced, b: Traced) -> Traced:
    largest = np.maximum(abs(a), abs(b))
    scale = where(largest > 1e150, 2.0**-600, where(largest < 1e-150, 2.0**600, 1.0))
    careful = np.sqrt((a * scale) ** 2 + (b * scale) ** 2) / scale
    total = lane_op("finite", a * a + b * b)
    if not any(x.node.is_constant and (np.abs(x.node.attr) > 1e-150).all() for x in (a, b)):
        total = where((largest > 0) & (largest < 1e-150), np.nan, total)
    return Traced(g.optimistic(sqrt(total).node, as_traced(careful).node))


def _negate_unless(positive: Traced, x: Traced) -> Traced:
    return where(positive, x, -x)


def _signbit(x: Traced) -> Traced:
    return (x < 0) | ((x == 0) & (1 / x < 0))


UFUNCS.update(
    {name: _unary(name) for name in ("exp", "log", "log1p", "expm1", "tanh")},
    **{name: _direct(name, BOOL) for name in ("less", "less_equal", "equal", "not_equal")},
    add=_arithmetic("add", "maximum"),
    subtract=_arithmetic("sub", None),
    multiply=_arithmetic("mul", "mul"),
    maximum=_arithmetic("maximum", "maximum"),
    minimum=_arithmetic("minimum", "minimum"),
    divide=_direct("div", FLOAT),
    logaddexp=_direct("logaddexp", FLOAT),
    greater=lambda a, b: b < a,
    greater_equal=lambda a, b: b <= a,
    negative=lambda x: Traced(g.apply("neg", x.node), FLOAT if x.dtype is FLOAT else INT),
    positive=lambda x: +x,
    conjugate=lambda x: +x,
    absolute=lambda x: lane_op("abs", x, dtype=x.dtype),
    fabs=_direct("abs", FLOAT),
    square=lambda x: lane_op("square", x, dtype=x.dtype),
    reciprocal=lambda x: 1.0 / x,
    float_power=lambda a, b: power(Traced(a.node), b),
    cbrt=lambda x: _negate_unless(x >= 0, abs(x) ** (1 / 3)),
    exp2=lambda x: np.exp(x * math.log(2)),
    log2=lambda x: np.log(x) / math.log(2),
    log10=lambda x: np.log(x) / math.log(10),
    logaddexp2=lambda a, b: np.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    remainder=lambda a, b: a - b * floor_divide(a, b),
    fmod=lambda a, b: a - b * Traced(trunc(a / b).node, common_dtype(a, b)),
    divmod=lambda a, b: (a // b, a % b),
    modf=lambda x: (x - trunc(x), trunc(x)),
    signbit=_signbit,
    copysign=lambda a, b: _negate_unless(~_signbit(b), np.fabs(a)),
    heaviside=lambda x, half: where(x > 0, 1.0, where(x == 0, half, where(x < 0, 0.0, x))),
    fmax=lambda a, b: where((a >= b) | np.isnan(b), a, b),
    fmin=lambda a, b: where((a <= b) | np.isnan(b), a, b),
    isnan=lambda x: ~is_number(x),
    isinf=lambda x: is_number(x) & ~np.isfinite(x),
    isfinite=lambda x: Traced(finite_test(x.node, allows_infinite=False), BOOL),
    logical_and=lambda a, b: lane_op("mul", truth(a), truth(b), dtype=BOOL),
    logical_or=lambda a, b: lane_op("maximum", truth(a), truth(b), dtype=BOOL),
    logical_xor=lambda a, b: lane_op("not_equal", truth(a), truth(b), dtype=BOOL),
    logical_not=lambda x: x == 0,
    bitwise_and=_bitwise("&", "logical_and"),
    bitwise_or=_bitwise("|", "logical_or"),
    bitwise_xor=_bitwise("^", "logical_xor"),
    invert=_bitwise("~", "logical_not"),
)


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    lower, upper = min if a_min is None else a_min, max if a_max is None else a_max
    raised = +as_traced(a) if lower is None else np.maximum(as_traced(a), lower)
    return raised if upper is None else np.minimum(raised, upper)


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


@implements(np.choose)
def choose(a: Any, choices: Any) -> Any:
    return select([as_traced(a) == place for place in range(len(choices))], list(choices), np.nan)


@implements(np.piecewise)
def piecewise(x: Any, condlist: Any, funclist: Any) -> Any:
    conditions = list(condlist) if isinstance(condlist, list | tuple) else [condlist]
    pieces = [piece(x) if callable(piece) else piece for piece in funclist]
    default = pieces.pop() if len(pieces) > len(conditions) else 0.0
    return select(conditions[::-1], pieces[::-1], default)


@implements(np.nan_to_num)
def nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = np.finfo(float).max
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return where(np.isfinite(x), x, select([x == np.inf, x == -np.inf], [high, low], nan))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = as_traced(a), as_traced(b)
    return ((abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)


@implements(np.sinc)
def sinc(x: Traced) -> Any:
    return where(x == 0, 1.0, np.sin(np.pi * x) / (np.pi * x))


UFUNCS["clip"] = clip  # the ufunc behind ndarray.clip
implements(np.array_equal)(lambda a, b: np.shape(a) == np.shape(b) and (as_traced(a) == b).all())
implements(np.fix)(trunc)
implements(np.real, np.real_if_close, ".conj")(lambda val: val)
implements(np.isposinf)(lambda x: x == np.inf)
implements(np.isneginf)(lambda x: x == -np.inf)
implements(np.allclose)(lambda *args, **kwargs: isclose(*args, **kwargs).all())
