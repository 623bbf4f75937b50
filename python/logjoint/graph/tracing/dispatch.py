"""The tables in which a traced array finds each operation. Other modules here fill them."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph.tracing.faults import TracingError, is_a_traced_array

Implementation = TypeVar("Implementation", bound=Callable[..., Any])

# By name; these take Traced arguments only.
UFUNCS: dict[str, Callable[..., Any]] = {}
# By NumPy function, or by name for ndarray's own methods and for a ufunc's.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}


def implements(*functions: Any) -> Callable[[Implementation], Implementation]:
    def register(implementation: Implementation) -> Implementation:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def blame(name: str, arguments: Any, error: Exception) -> NoReturn:
    """Raise the error as a fault of the model's call of this function."""
    if isinstance(error, ModelError):
        raise error
    arrays = (x for x in arguments if isinstance(x, np.ndarray) or is_a_traced_array(x))
    shapes = " and ".join(str(x.shape) for x in arrays)
    kind = TracingError if isinstance(error, TypeError) else ModelError
    raise kind(f"{name} failed{shapes and f' on shapes {shapes}'}: {error}") from error


def translating(name: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a traced function, and report bad arguments under the name that the user called."""
    try:
        return function(*args, **kwargs)
    except (TypeError, ValueError) as error:
        blame(name, args, error)


def call(name: str, key: Any, /, *args: Any, **kwargs: Any) -> Any:
    return translating(name, FUNCTIONS[key], *args, **kwargs)
