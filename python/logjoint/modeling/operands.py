"""What the model's code hands to a site, in the forms that a run works with."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.distributions import Distribution
from logjoint.errors import ModelError
from logjoint.graph.plain import is_masked_array
from logjoint.graph.tracing import Data, Traced, is_traced
from logjoint.graph.tracing.concrete import as_numbers, is_frozen
from logjoint.graph.tracing.entries import Entry
from logjoint.graph.tracing.traced import as_traced

_READY = frozenset([np.float64, np.int64, np.bool_])


class MaskedRow:
    """One step's share of masked data, while a loop is traced. It can only be indexed or observed.

    `data` is the whole array, whose first `loop_ndim` axes are the steps of the loops around.
    """

    mask = True

    def __init__(self, data: Any, loop_ndim: int) -> None:
        self.data = data
        self.loop_ndim = loop_ndim
        self.shape: tuple[int, ...] = data.shape[loop_ndim:]
        self.ndim = len(self.shape)

    def padded(self, loop_ndim: int) -> Any:
        """The whole array as seen from inside more loops, in whose steps it does not vary."""
        steps = self.data.shape[: self.loop_ndim] + (1,) * (loop_ndim - self.loop_ndim)
        return self.data.reshape(steps + self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> "MaskedRow":
        key = key if isinstance(key, tuple) else (key,)
        if is_traced(key):
            self.__array__()
        return MaskedRow(self.data[(slice(None),) * self.loop_ndim + key], self.loop_ndim)

    def __array__(self, *_: Any, **__: Any) -> NDArray[Any]:
        raise ModelError(
            "masked data can be used only as obs=. Observe it at a site of its own and use what "
            "lj.sample returns"
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __array__
    __truediv__ = __rtruediv__ = __pow__ = __lt__ = __gt__ = __le__ = __ge__ = __array__


def as_operand(value: Any, masked: bool = False) -> Any:
    """A NumPy scalar, an array that the model's code can no longer change, or a traced value."""
    kind = type(value)
    if kind in _READY:
        return value
    if kind is float:
        return np.float64(value)
    if kind is Entry or (kind is int and -(2**63) <= value < 2**63):
        return np.int64(value)
    if kind is Traced:
        if value.node.is_constant:
            return value.known()
        return +value if value.shape and value.row_values is None else value
    if masked and (kind is MaskedRow or (is_masked_array(value) and np.count_nonzero(value.mask))):
        return value
    if is_traced(value):
        return as_traced(value)
    if masked and isinstance(value, list | tuple) and any(map(_is_hole, value)):
        return np.ma.array(
            [0 if x is np.ma.masked else x for x in value], mask=[x is np.ma.masked for x in value]
        )
    if value is None:
        raise ModelError(f"expected numbers, got {value!r}")
    try:
        array = as_numbers(value)
    except ValueError as error:
        raise ModelError(getattr(error, "problem", f"expected an array: {error}")) from None
    if isinstance(value, Data) and array.ndim and is_frozen(array):
        return value if kind is Data else value.view(Data)
    return np.array(array, dtype=np.float64 if array.dtype.kind == "f" else None)[()]


def _is_hole(item: Any) -> bool:
    return is_masked_array(item) and item is np.ma.masked


def not_a_distribution(address: Any, given: Any) -> ModelError:
    """The error for the second argument of `sample`, worded for the likely slip."""
    if isinstance(address, Distribution):
        return ModelError(f"the address comes first: write lj.sample({given!r}, distribution)")
    if isinstance(given, type) and issubclass(given, Distribution):
        mend = f"give it its parameters, as in lj.{given.__name__}(...)"
    elif type(given).__name__ in ("Model", "ModelFunction"):
        mend = "run a model with lj.submodel"
    elif hasattr(given, "logpdf") or hasattr(given, "logpmf") or hasattr(given, "log_prob"):
        mend = "use one of logjoint's, or subclass lj.Distribution"
    else:
        mend = "data goes in obs=, and a computed value in lj.deterministic"
    got = given.__name__ if isinstance(given, type) else type(given).__name__
    return ModelError(f"site {address!r}: expected a distribution, got {got}; {mend}")
