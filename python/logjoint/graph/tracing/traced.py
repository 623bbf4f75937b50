"""The symbolic array that a model's code sees in place of an ndarray.

It holds a node and hands every operation to the tables below, which the other modules of this
package fill.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.graph.tracing import faults
from logjoint.graph.tracing.branches import decide
from logjoint.graph.tracing.cells import Cells, Move, Window
from logjoint.graph.tracing.entries import Entry, NegativeEntry

FLOAT: np.dtype[Any] = np.dtype(np.float64)
INT: np.dtype[Any] = np.dtype(np.int64)
BOOL: np.dtype[Any] = np.dtype(np.bool_)
_KINDS = {"f": FLOAT, "i": INT, "u": INT, "b": BOOL}
_NUMBERS = {float: FLOAT, np.float64: FLOAT, int: INT, np.int64: INT, bool: BOOL, np.bool_: BOOL}
_NUMBERS |= {Entry: INT, NegativeEntry: INT}

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

# By name; these take Traced arguments only.
UFUNCS: dict[str, Callable[..., Any]] = {}
# By NumPy function, or by name for ndarray's own methods and for a ufunc's.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}

_METHODS_LIKE_FUNCTIONS = frozenset(
    "all any argmax argmin argsort choose clip copy cumprod cumsum diagonal dot max mean min "  # noqa: SIM905
    "nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes take trace var".split()
)


def implements(*functions: Any) -> Callable[[Implementation], Implementation]:
    def register(implementation: Implementation) -> Implementation:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def _operator(name: str, reflected: bool = False) -> Callable[["Traced", Any], "Traced"]:
    def method(self: "Traced", other: Any) -> Any:
        if type(other) is not Traced:
            if other is None or getattr(other, "__array_ufunc__", True) is None:
                return NotImplemented
            other = as_traced(other)
        try:
            return UFUNCS[name](other, self) if reflected else UFUNCS[name](self, other)
        except ValueError as error:
            _blame(name, (other, self) if reflected else (self, other), error)

    return method


def _operators(name: str) -> tuple[Callable[["Traced", Any], "Traced"], ...]:
    """The plain, reflected and in-place forms."""
    plain = _operator(name)

    def in_place(self: "Traced", other: Any) -> "Traced":
        if not self.shape:
            return plain(self, other)
        result = plain(self, other)
        if self.window is None and (result.shape, result.dtype) == (self.shape, self.dtype):
            self._node, self.row_values = result.node, None  # no view needs to know
        else:
            self[...] = result
        return self

    return plain, _operator(name, reflected=True), in_place


def _blame(name: str, arguments: Any, error: Exception) -> NoReturn:
    if isinstance(error, ModelError):
        raise error
    shapes = " and ".join(str(x.shape) for x in arguments if isinstance(x, Traced | np.ndarray))
    kind = faults.TracingError if isinstance(error, TypeError) else ModelError
    raise kind(f"{name} failed{shapes and f' on shapes {shapes}'}: {error}") from error


def translating(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a traced function, and report bad arguments under the name that the user called."""
    try:
        return function(*args, **kwargs)
    except (TypeError, ValueError) as error:
        _blame(name, args, error)


def _call(name: str, key: Any, /, *args: Any, **kwargs: Any) -> Any:
    return translating(name, FUNCTIONS[key], *args, **kwargs)


class Traced:
    """An array of float64, int64 or bool whose value is known only at run time."""

    __slots__ = ("_node", "dtype", "elements", "row_values", "shape", "window")
    # pandas leaves an operator to the side with the higher priority.
    __pandas_priority__ = 10_000

    def __init__(self, node: Node, dtype: np.dtype[Any] = FLOAT) -> None:
        self._node = node
        self.shape: tuple[int, ...] = node.shape
        self.dtype = dtype
        self.window: Window | None = None
        self.row_values: NDArray[Any] | None = None
        self.elements: dict[int, Node] | None = None  # those read so far, if it is never written

    @property
    def node(self) -> Node:
        """What the array holds now; a later assignment does not change the node."""
        window = self.window
        if window is not None and window.sources_seen != len(window.cells.sources):
            self._node = window.cells.read(window.positions)
            window.sources_seen = len(window.cells.sources)
        return self._node

    def memory(self) -> Window:
        if self.window is None:
            self.window = Window(Cells(self._node))
        return self.window

    def viewed(self, move: Move, node: Node | None = None) -> "Traced":
        """`move(self)`, sharing memory with this array. `node` is its value, if that is at hand."""
        window = self.memory()
        shown = Window(window.cells, (*window.moves, move))
        if window.is_written:
            view = Traced(self._node, self.dtype)
            shown.positions = move(window.positions)
            view.shape = shown.positions.shape
        else:
            view = Traced(g.view(self._node, move) if node is None else node, self.dtype)
        if view.shape or window.is_written:
            view.window = shown
        return view if view.shape else Traced(view.node, self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> "Traced":
        return _call("transpose", np.transpose, self)

    @property
    def mT(self) -> "Traced":
        return _call("mT", np.matrix_transpose, self)

    def known(self) -> Any:
        """The value as NumPy would hold it, or None if it depends on a parameter."""
        node = self.node
        return np.asarray(node.value).astype(self.dtype)[()] if node.is_constant else None

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __divmod__, __rdivmod__ = _operators("divmod")[:2]
    __lt__, __gt__ = _operators("less")[:2]
    __le__, __ge__ = _operators("less_equal")[:2]
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]

    def __matmul__(self, other: Any) -> "Traced":
        return _call("matmul", "@", self, other)

    def __rmatmul__(self, other: Any) -> "Traced":
        return _call("matmul", "@", other, self)

    def __neg__(self) -> "Traced":
        return UFUNCS["negative"](self)

    def __pos__(self) -> "Traced":
        return Traced(self.node, self.dtype)

    def __abs__(self) -> "Traced":
        return UFUNCS["absolute"](self)

    def __invert__(self) -> "Traced":
        return UFUNCS["invert"](self)

    def __round__(self, digits: int | None = None) -> "Traced":
        return self.round().astype(int) if digits is None else self.round(digits)

    def __floor__(self) -> "Traced":
        return UFUNCS["floor"](self).astype(int)

    def __ceil__(self) -> "Traced":
        return UFUNCS["ceil"](self).astype(int)

    def __getitem__(self, key: Any) -> Any:
        return FUNCTIONS["getitem"](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        FUNCTIONS["setitem"](self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of a scalar")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __bool__(self) -> bool:
        if self.size != 1:
            raise faults.TracingError(
                f"an array of shape {self.shape} is neither true nor false. Use "
                "np.where(condition, a, b) to choose by element, or .any() or .all()"
            )
        node = g.reshape(self.astype(bool).node, ())
        return bool(node.value) if node.is_constant else decide(node)

    def __float__(self) -> float:
        if self.dtype is BOOL and not self.shape:
            return float(bool(self))
        if (value := self.known()) is None:
            raise faults.not_a_number()
        return float(value)

    def __int__(self) -> int:
        if self.dtype is BOOL and not self.shape:
            return int(bool(self))
        if (value := self.known()) is None:
            raise faults.not_an_integer()
        return int(value)

    def __index__(self) -> int:
        if (value := self.known()) is None:
            raise faults.not_an_integer()
        return value.__index__()

    def __hash__(self) -> int:
        if (value := self.known()) is not None:
            return hash(value)
        # Hashing by identity would make `z in {1, 2}` silently false.
        raise faults.TracingError(
            "a value that depends on a parameter cannot be looked up in a dict or a set. Use "
            "lj.asarray(table)[index] or np.isin"
        )

    def __repr__(self) -> str:
        return f"Traced[{self.dtype}, shape={self.shape}]"

    def __format__(self, specification: str) -> str:
        value = self.known()
        return repr(self) if value is None else format(value, specification)

    def __copy__(self, memo: Any = None) -> "Traced":
        return +self

    __deepcopy__ = __copy__

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS_LIKE_FUNCTIONS:
            return partial(_call, name, getattr(np, name), self)
        if f".{name}" in FUNCTIONS:
            return partial(_call, name, f".{name}", self)
        # On an array of objects, np.exp calls each element's .exp(), and so on.
        if name in UFUNCS and isinstance(getattr(np, name, None), np.ufunc):
            return partial(getattr(np, name), self)
        if name == "real":
            return self
        if name == "flat":
            return self.ravel()
        if name == "to_numpy":  # With pandas' own arithmetic, this would have been a Series.
            return self.__pos__
        if name == "values":
            return self
        raise AttributeError(
            f"a value that depends on a parameter is an array, and has no attribute {name!r}"
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if (value := self.known()) is not None:
            return np.asarray(value, dtype)
        if faults.scipy_caller_defers():
            return np.array(None)
        if dtype is not None and np.dtype(dtype) != object:
            raise faults.not_a_number() if np.dtype(dtype).kind == "f" else faults.not_an_integer()
        elements = np.empty(self.shape, object)
        for index in np.ndindex(self.shape):
            elements[index] = self[index] if index else self
        return elements

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__
        if method == "__call__" and not kwargs and name in UFUNCS:
            try:
                return UFUNCS[name](*map(as_traced, args))
            except ValueError as error:
                _blame(name, args, error)
        return _call(name, f"ufunc.{method}", ufunc, *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".replace("numpy", "np", 1)
        if function in FUNCTIONS:
            return _call(name, function, *args, **kwargs)
        return call_on_known(name, function, args, kwargs)


def call_on_known(name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Any function at all can take traced arrays that hold only constants."""

    def known(x: Any) -> Any:
        if isinstance(x, list | tuple):
            return type(x)(map(known, x))
        if isinstance(x, Traced) and (x := x.known()) is None:
            raise faults.unsupported(name)
        return x

    return function(*known(args), **{key: known(x) for key, x in kwargs.items()})


def dtype_for(dtype: DTypeLike) -> np.dtype[Any]:
    """Which of the three traced types stands for `dtype`."""
    kind = np.dtype(dtype).kind
    if kind not in _KINDS:
        raise ModelError(f"expected real numbers, got values of type {np.dtype(dtype)}")
    return _KINDS[kind]


def common_dtype(*arrays: Traced) -> np.dtype[Any]:
    dtype = BOOL
    for array in arrays:
        if array.dtype is FLOAT:
            return FLOAT
        if array.dtype is INT:
            dtype = INT
    return dtype


def symbol(node: Node, dtype: DTypeLike = float, values: NDArray[Any] | None = None) -> Traced:
    """Wrap a node. `values`, if given, are all the data that it will stand for, one at a time."""
    traced = Traced(node, FLOAT if dtype is float else dtype_for(dtype))
    traced.row_values = values
    return traced


def only_numbers(items: Iterable[Any]) -> bool:
    """A quick test for long lists: whether every item is of one of the usual number types."""
    return _NUMBERS.keys() >= set(map(type, items))


def is_traced(x: Any) -> bool:
    """Whether `x` is traced, or is a list, tuple or array of objects that holds such a value."""
    if isinstance(x, np.ndarray):
        return x.dtype.hasobject and any(map(is_traced, x.flat))
    if isinstance(x, list | tuple):
        return not only_numbers(x) and any(map(is_traced, x))
    return isinstance(x, Traced) or (hasattr(type(x), "iloc") and _holds_traced(x))


def _holds_traced(table: Any) -> bool:
    """pandas computes on traced values as objects."""
    return object in np.atleast_1d(table.dtypes).tolist() and is_traced(np.asarray(table))


def as_numbers(x: Any) -> NDArray[Any]:
    """Concrete data as an array that arithmetic can use."""
    if type(x) is not np.ndarray and getattr(x, "_mask", None) is not None and np.any(x._mask):
        raise ModelError(
            "masked data can be used only as obs=. To model the missing values, observe the array "
            "at a site of its own and use what lj.sample returns; or use .filled(value)"
        )
    array = np.asarray(x)
    if array.dtype.kind in _KINDS:
        return array
    others = (item for item in array.flat if not isinstance(item, int | float | np.number))
    if array.dtype.kind == "O" and (item := next(others, others)) is others:
        return array.astype(float)
    if not array.size:
        raise ModelError(f"expected real numbers, got {array.dtype}")
    text = (each for each in array.flat[:100] if isinstance(each, str | bytes))
    raise faults.not_numbers(next(text, item if array.dtype.kind == "O" else array.flat[0]))


def is_frozen(array: NDArray[Any]) -> bool:
    """Whether the memory is read-only at its owner, as a model's own data is."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array.flags.owndata and not array.flags.writeable


def lasting(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """The array for a graph to keep: a copy, unless nothing can change it."""
    return array.astype(dtype, copy=not is_frozen(array))


def as_traced(x: Any) -> Traced:
    """`x` itself if it is traced; otherwise a traced copy of it."""
    if type(x) is Traced:
        return x
    if (dtype := _NUMBERS.get(type(x))) is not None:
        return Traced(g.as_node(float(x)), dtype)
    if isinstance(x, Node):
        return Traced(x)
    if hasattr(type(x), "iloc"):
        x = np.asarray(x)
    if is_traced(x):
        if isinstance(x, np.ndarray) and x.ndim == 0:
            return as_traced(x.item())
        items = [as_traced(item) for item in x]
        if len(shapes := {item.shape for item in items}) > 1:
            raise ModelError(f"cannot make one array from items of shapes {sorted(shapes)}")
        return Traced(g.stack([item.node for item in items]), common_dtype(*items))
    if getattr(x, "hides_nan", False):
        faults.warn_of_hidden_nan()
    array = as_numbers(x)
    dtype = _KINDS[array.dtype.kind]
    return Traced(g.constant(lasting(array, dtype)), dtype)


def as_node(x: Any) -> Node:
    """The node for a traced value, a number, an array, nested lists or an array of objects."""
    return x.node if type(x) is Traced else as_traced(x).node


def as_operand(x: Any) -> Any:
    """An ndarray, or a Traced that later assignments to `x` do not change."""
    if type(x) is Traced and not x.shape and x.node.op != "constant":
        return x
    if not is_traced(x):
        return as_numbers(x)
    traced = as_traced(x)
    return np.asarray(traced) if traced.node.is_constant else +traced if traced.shape else traced
