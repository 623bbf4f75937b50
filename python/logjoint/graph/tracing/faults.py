"""Errors for what cannot be traced."""

import linecache
import re
import sys
import traceback
import warnings
from collections.abc import Iterable
from contextvars import ContextVar
from types import FrameType
from typing import Any

from logjoint.errors import ModelError, levels_to_user, user_line

_OWN_VERSIONS = ("logsumexp", "softmax", "log_softmax", "solve_triangular", "cho_solve", "expm")
_IN_NUMPY_LINALG = ("cholesky", "solve", "inv", "det", "eigh", "eigvalsh", "norm")
LIBRARIES = ("logjoint", "numpy", "scipy", "pandas")
_MATH_NAMES = {
    "pow": "np.power",
    "fabs": "np.abs",
    "lgamma": "scipy.special.gammaln",
    **{name: f"scipy.special.{name}" for name in ("gamma", "erf", "erfc")},
    **{f"a{name}": f"np.arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "tanh")},
}


class TracingError(ModelError, TypeError):
    """Code that has no meaning on symbolic values, whichever branch it is in."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        if (made := errors_made.get()) is not None:
            made.append(self)

    def was_swallowed(self) -> bool:
        """Whether the user's code caught it, other than by asking for a TypeError."""
        catcher = self.__traceback__.tb_frame if self.__traceback__ else None
        return bool(catcher and is_users(catcher) and "TypeError" not in catcher.f_code.co_names)


# Those of the path that is being traced.
errors_made: ContextVar[list[TracingError] | None] = ContextVar("logjoint_errors", default=None)


class BadIndexError(ModelError, IndexError):
    """An index that is out of range, negative in the data, or not made of integers."""


def is_a_traced_array(value: Any) -> bool:
    """For the modules that `Traced` itself imports."""
    return hasattr(type(value), "row_values")


def unsupported(name: str) -> TracingError:
    return TracingError(
        f"{name} cannot be applied to a value that depends on a parameter. Write it with other "
        "NumPy operations, or call it through lj.external"
    )


def warn_of_hidden_nan() -> None:
    warnings.warn(
        "the data has NaN, for which a comparison is false, so each missing value counts as a 0 "
        f"here. Leave those rows out, or say what they mean with np.isnan (at {user_line()})",
        stacklevel=levels_to_user(),
    )


def not_a_number() -> TracingError:
    """The error for float(traced), worded for what the user's line seems to do."""
    error = TracingError("")
    path, _, number = (error.where or ":0").rpartition(":")
    if call := re.search(r"\bmath\.(\w+)\(", linecache.getline(path, int(number))):
        name = call[1]
        return TracingError(
            f"math.{name} needs a plain float, and this value depends on a parameter. "
            f"Use {_MATH_NAMES.get(name, f'np.{name}')}"
        )
    return TracingError(
        "a value that depends on a parameter cannot become a plain float. Use NumPy's functions "
        "(np.exp, not math.exp), leave out float(), and make an array that is to hold such values "
        "with lj.zeros(shape) or lj.asarray(x)"
    )


def not_an_integer() -> TracingError:
    return TracingError(
        "a value that depends on a parameter cannot become a plain integer. To index a list or a "
        "NumPy array with it, write lj.asarray(table)[index]. In place of a slice or a range that "
        "ends at it, use a mask: np.where(np.arange(n) < k, before, after). To round it, use "
        ".astype(int)"
    )


def caret_for_power() -> TracingError:
    return TracingError(
        "in Python, ^ is exclusive or. Write x**2 for a power, or np.bitwise_xor if that is meant"
    )


def matrix_operator(symbol: str) -> TracingError:
    return TracingError(
        f"{symbol} on an np.matrix is a matrix operation, but the model's copy is an array. Write "
        "A @ B for a matrix product, or pass np.asarray(A) to work by element"
    )


def own_random_numbers(name: str) -> TracingError:
    return TracingError(
        f"{name} draws random numbers of its own, which would be frozen at one value. "
        "Use lj.sample for a random variable, or draw them outside and pass them as data"
    )


def negative_index(lowest: int) -> BadIndexError:
    return BadIndexError(
        f"an index from the data is negative ({lowest}). Indices count from 0, and pandas codes a "
        "missing label as -1: drop those rows or give them a code of their own"
    )


def not_numbers(item: Any) -> ModelError:
    """The error for an item of what should be an array of numbers."""
    kind, mend = type(item).__name__, ""
    if isinstance(item, str | bytes):
        is_numeral = re.fullmatch(r"\s*[-+]?\d*[.,]\d+\s*", str(item))
        mend = (
            "Convert it with pd.to_numeric"
            if is_numeral
            else "Turn labels into integer codes first: "
            "labels, codes = np.unique(column, return_inverse=True)"
        )
        return ModelError(f"expected numbers, got text such as {str(item)!r}. {mend}")
    if kind.lower().startswith(("date", "time")):
        mend = ". Count it in some unit, as in (t - t.min()) / np.timedelta64(1, 'D')"
    elif kind == "Model":
        mend = ". Run one model inside another with lj.submodel(address, model)"
    elif hasattr(item, "logpdf"):
        mend = ". A distribution is not a value: use what lj.sample(address, distribution) returns"
    elif isinstance(item, Iterable):
        mend = ". Make a list or an array of it"
    return ModelError(f"expected real numbers, got {kind}{mend}")


def changes_data(where: str | None = None) -> ModelError:
    return ModelError(
        "the model changes its data in place. Write x = x - y for x -= y, or change a copy made "
        "with lj.asarray(x)",
        where,
    )


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


def is_users(frame: FrameType) -> bool:
    return _package(frame) not in LIBRARIES


def _library_frames(innermost_first: Iterable[FrameType]) -> Iterable[FrameType]:
    for frame in innermost_first:
        if is_users(frame):
            return
        yield frame


def scipy_caller_defers() -> bool:
    """Whether a sparse matrix is converting a traced value, and so should be made to defer to it.

    Raises if any other part of SciPy is: only its ufuncs hand a call over.
    """
    frames = _library_frames(frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    callers = [frame for frame in frames if _package(frame) == "scipy"]
    if not callers:
        return False
    outermost = callers[-1]
    if outermost.f_code.co_name in ("__matmul__", "dot"):
        return True
    # SciPy's decorators keep the function that they wrap in `f` or `func`.
    wrapped = outermost.f_locals.get("f") or outermost.f_locals.get("func")
    name = getattr(wrapped, "__name__", outermost.f_code.co_name)
    module = str(getattr(wrapped, "__module__", outermost.f_globals["__name__"]))
    module = ".".join(module.split(".")[:2])
    if name in _OWN_VERSIONS:
        mend = f"Use lj.{name}"
    elif module == "scipy.linalg" and name in _IN_NUMPY_LINALG:
        mend = f"Use np.linalg.{name}"
    elif module == "scipy.stats":
        mend = "Use logjoint's distributions, as in lj.Normal(loc, scale).logpdf(x)"
    else:
        raise unsupported(f"{module}.{name}")
    raise TracingError(f"{module}.{name} cannot take a value that depends on a parameter. {mend}")
