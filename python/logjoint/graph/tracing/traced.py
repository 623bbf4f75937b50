"""The symbolic array that a model's code sees in place of an ndarray.

It holds a node and hands every operation to the tables of `dispatch`.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from logjoint import _core
from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.node import Node, apply, constant
from logjoint.graph.tracing import faults
from logjoint.graph.tracing.branches import decide
from logjoint.graph.tracing.cells import Cells, Move, Window
from logjoint.graph.tracing.concrete import (
    BOOL,
    FLOAT,
    INT,
    NUMBERS,
    as_numbers,
    check_distinct_as_reals,
    dtype_for,
    lasting,
    only_numbers,
)
from logjoint.graph.tracing.dispatch import FUNCTIONS, UFUNCS, blame, call
from logjoint.graph.tracing.entries import Entry
from logjoint.graph.tracing.row_labels import note_series, without_labels

_METHODS_LIKE_FUNCTIONS = (
    "all any argmax argmin argsort choose clip copy cumprod cumsum diagonal dot max mean min "
    "nonzero prod ravel repeat round searchsorted squeeze std sum swapaxes take trace var"
)
_OTHER_METHODS = "astype conj fill flatten item reshape sort tolist transpose"
# On real numbers, each of these is one op, which the core makes: it is most of what a loop does.
_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}


def _operator(name: str, reflected: bool = False) -> Callable[["Traced", Any], "Traced"]:
    is_power = name == "power" and not reflected

    def method(self: "Traced", other: Any) -> Any:
        if is_power and type(other) is int and other == 2 and self.dtype is FLOAT:
            return Traced(applied("square", self))
        if is_power and type(other) is Entry and self.dtype is FLOAT and not self.shape:
            return UFUNCS["power by a count"](self, as_traced(other))
        if type(other) is not Traced:
            if other is None or getattr(other, "__array_ufunc__", True) is None:
                return NotImplemented
            if name == "multiply" and self.shape and getattr(other, "was_matrix", False):
                raise faults.matrix_operator("*")
            other = as_traced(other)
        try:
            return UFUNCS[name](other, self) if reflected else UFUNCS[name](self, other)
        except ValueError as error:
            blame(name, (other, self) if reflected else (self, other), error)

    if name in _ARITHMETIC:
        return _core.real_arithmetic(_ARITHMETIC[name], reflected, method)
    return method


_FOR_UFUNCS = {name: (_operator(name), _operator(name, reflected=True)) for name in _ARITHMETIC}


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


if TYPE_CHECKING:

    class TracedFields:
        _node: Node
        shape: tuple[int, ...]
        dtype: np.dtype[Any]
        window: Window | None
        row_values: NDArray[Any] | None
        # The elements read so far, if it is never written; or the functions taken of a scalar.
        made: dict[Any, Node] | None

        def __init__(self, node: Node, dtype: np.dtype[Any] = FLOAT, /) -> None: ...

        @property
        def node(self) -> Node:
            """What the array holds now; a later assignment does not change the node."""

else:
    TracedFields = _core.traced_fields(FLOAT)


class Traced(TracedFields):
    """An array of float64, int64 or bool whose value is known only at run time."""

    __slots__ = ()
    # pandas leaves an operator to the side with the higher priority.
    __pandas_priority__ = 10_000

    def _current_node(self) -> Node:
        """The `node` of an array that has a window, or another shape than `_node`."""
        window = self.window
        if window is not None and window.sources_seen != len(window.cells.sources):
            self._node = window.cells.read(window.positions)
            window.sources_seen = len(window.cells.sources)
        if self.shape != self._node.shape:  # A setter would slow every reading.
            raise faults.TracingError(
                "the shape of a value that depends on a parameter cannot be assigned. Write "
                f"x = x.reshape({self.shape})"
            )
        return self._node

    def __reduce__(self) -> tuple[Any, ...]:
        return Traced, (self.node, self.dtype)

    def memory(self) -> Window:
        if self.window is None:
            self.window = Window(Cells(self.node))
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
            view = Traced(g.view(self.node, move) if node is None else node, self.dtype)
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
        return call("transpose", np.transpose, self)

    @property
    def mT(self) -> "Traced":
        return call("mT", np.matrix_transpose, self)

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
        return call("matmul", "@", self, other)

    def __rmatmul__(self, other: Any) -> "Traced":
        return call("matmul", "@", other, self)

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

    @property
    def real(self) -> "Traced":
        return self

    @property
    def flat(self) -> "Traced":
        # Unlike ravel, it shares the memory of a transposed array too.
        return self.viewed(np.ravel, self.ravel().node)

    def to_numpy(self) -> "Traced":
        """With pandas' own arithmetic, this would have been a Series."""
        return Traced(without_labels(self.node), self.dtype)

    @property
    def values(self) -> "Traced":
        node = without_labels(self.node)
        return self if node is self.node else Traced(node, self.dtype)

    if TYPE_CHECKING:  # See `_add_methods`. At run time this would slow every attribute.

        def __getattr__(self, name: str) -> Any: ...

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
            if name in _FOR_UFUNCS and _QUICK_OPERANDS.issuperset(map(type, args)):
                is_second = args[0] is not self  # as in y[n] - level
                return _FOR_UFUNCS[name][is_second](self, args[not is_second])
            try:
                return UFUNCS[name](*map(as_traced, args))
            except ValueError as error:
                blame(name, args, error)
        return call(name, f"ufunc.{method}", ufunc, *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = f"{function.__module__}.{function.__name__}".replace("numpy", "np", 1)
        if function in FUNCTIONS:
            return call(name, function, *args, **kwargs)
        return call_on_known(name, function, args, kwargs)


_QUICK_OPERANDS = {Traced, *NUMBERS}


def _add_methods() -> None:
    def method(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: function(*args, **kwargs)

    # On an array of objects, np.exp calls each element's .exp(), and so on.
    functions: dict[str, Any] = {x.__name__: x for x in vars(np).values() if type(x) is np.ufunc}
    functions |= {name: partial(call, name, f".{name}") for name in _OTHER_METHODS.split()}
    for name in _METHODS_LIKE_FUNCTIONS.split():
        functions[name] = partial(call, name, getattr(np, name))
    for name, function in functions.items():
        setattr(Traced, name, method(function))


_add_methods()


def call_on_known(name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Any function at all can take traced arrays that hold only constants."""

    def known(x: Any) -> Any:
        if isinstance(x, list | tuple):
            return type(x)(map(known, x))
        if isinstance(x, Traced) and (x := x.known()) is None:
            raise faults.unsupported(name)
        return x

    return function(*known(args), **{key: known(x) for key, x in kwargs.items()})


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


def is_traced(x: Any) -> bool:
    """Whether `x` is traced, or is a list, tuple or array of objects that holds such a value."""
    if type(x) is Traced:
        return True
    if isinstance(x, np.ndarray):
        return x.dtype.hasobject and any(map(is_traced, x.flat))
    if isinstance(x, (list, tuple)):
        return not only_numbers(x) and any(map(is_traced, x))
    return hasattr(type(x), "iloc") and _holds_traced(x)


def _holds_traced(table: Any) -> bool:
    """pandas computes on traced values as objects."""
    return object in np.atleast_1d(table.dtypes).tolist() and is_traced(np.asarray(table))


def as_traced(x: Any) -> Traced:
    """`x` itself if it is traced; otherwise a traced copy of it."""
    if type(x) is Traced:
        return x
    if (dtype := NUMBERS.get(type(x))) is not None:
        return Traced(constant(float(x)), dtype)
    if type(x) is np.ndarray and x.dtype is FLOAT:
        return Traced(constant(lasting(x, FLOAT)))
    if isinstance(x, Node):
        return Traced(x)
    if hasattr(type(x), "iloc") or hasattr(type(x), "pandas_object"):
        traced = _traced_array(x if isinstance(x, np.ndarray) else np.asarray(x))
        note_series(traced.node, x)
        return traced
    return _traced_array(x)


def _traced_array(x: Any) -> Traced:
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
    dtype = dtype_for(array.dtype)
    if dtype is INT:
        check_distinct_as_reals(array)
    return Traced(constant(lasting(array, dtype)), dtype)


def as_node(x: Any) -> Node:
    """The node for a traced value, a number, an array, nested lists or an array of objects."""
    if type(x) is Traced:
        return x.node
    return constant(x) if type(x) is float else as_traced(x).node


def applied(op: str, x: Traced) -> Node:
    """A function of x. That of a parameter is made once, however many turns of a loop take it."""
    node = x.node
    if node.args or node.shape:
        return apply(op, node)
    if x.made is None:
        x.made = {}
    return x.made.get((op, node)) or x.made.setdefault((op, node), apply(op, node))


def as_operand(x: Any) -> Any:
    """An ndarray, or a Traced that later assignments to `x` do not change."""
    if type(x) is Traced and not (node := x.node).is_constant:
        return Traced(node, x.dtype) if x.shape else x
    if not is_traced(x):
        return as_numbers(x)
    traced = as_traced(x)
    return (
        np.asarray(traced.known())
        if traced.node.is_constant
        else +traced
        if traced.shape
        else traced
    )
