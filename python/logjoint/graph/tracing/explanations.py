"""Plain words for the complaints of Python and NumPy about a model's code."""

import traceback

from logjoint.errors import ModelError
from logjoint.graph.tracing.faults import (
    BadIndexError,
    TracingError,
    changes_data,
    is_a_traced_array,
    is_users,
)

_OBJECT_ARRAY_SIGNS = (
    "dtype('O')",
    "loop of ufunc does not support",
    "not supported for the input types",
    "'float' object has no attribute",
)
_BAD_INDEX_SIGNS = ("only integers, slices", "arrays used as indices must be")
_OF_OTHER_LIBRARIES = {
    **dict.fromkeys(("plate", "expand", "to_event"), "Give lj.sample the whole value's shape="),
    "log_prob": "Use .logpdf",
    "Deterministic": "Use lj.deterministic",
    "Potential": "Use lj.factor",
}


def _line_of(error: BaseException) -> str | None:
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_users(frame):
            return f"{frame.f_code.co_filename}:{number}"
    return None


def _takes_data_for_a_list(error: AttributeError) -> bool:
    return getattr(type(error.obj), "is_data", False) and hasattr(list, error.name or "")


def explained(error: Exception, tracing: bool = False) -> Exception:
    """A ModelError that says what `error` means for a model, or else `error` itself."""
    if isinstance(error, ModelError):
        return error
    # NumPy hides the error from float(traced) behind "setting an array element with a sequence".
    if isinstance(error.__cause__, TracingError):
        return error.__cause__
    text, where = str(error), _line_of(error)
    if isinstance(error, IndexError) and any(sign in text for sign in _BAD_INDEX_SIGNS):
        return TracingError(
            "a plain NumPy array needs an index of plain integers. For an index that depends on a "
            "parameter, pass the array to the model as an argument or write "
            "lj.asarray(table)[index]; for an index held as floats, use .astype(int)",
            where,
        )
    if isinstance(error, IndexError) and "index" in text:
        return BadIndexError(f"{text}; indices count from 0", where)
    if isinstance(error, AttributeError) and _takes_data_for_a_list(error):
        return ModelError(
            f"a list becomes an array when it is passed to a model, and has no .{error.name}. "
            f"Write list(x).{error.name}, or pass a tuple",
            where,
        )
    if isinstance(error, AttributeError) and error.name in _OF_OTHER_LIBRARIES:
        owner = getattr(error.obj, "__name__", type(error.obj).__module__)
        if owner.startswith("logjoint"):
            return ModelError(f"{text}. {_OF_OTHER_LIBRARIES[error.name]}", where)
    if isinstance(error, AttributeError) and is_a_traced_array(error.obj):
        return AttributeError(
            f"a value that depends on a parameter is an array, and has no attribute {error.name!r}"
        )
    if isinstance(error, TypeError) and "operand type" in text and "'NoneType'" in text:
        return ModelError("arithmetic on None: is some of the model's data missing?", where)
    if isinstance(error, ValueError) and "negative integer powers" in text:
        return ModelError("an integer has no negative power in NumPy: write x**-1.0", where)
    if isinstance(error, ValueError) and "read-only" in text:
        return changes_data(where)
    if isinstance(error, ValueError) and "broadcast" in text:
        return ModelError(text.strip(), where)
    if tracing and any(sign in text for sign in _OBJECT_ARRAY_SIGNS):
        return TracingError(
            "NumPy was given a list, or an np.array, of values that depend on parameters, and "
            "does not hand such calls over. Build the array with lj.asarray([...]). "
            f"NumPy said: {text}",
            where,
        )
    return error
