"""The names by which the first release's pickles of fits and models refer to libraries.

Each gives the library's own module or function, which a model wraps again when it is unpickled.
"""

from importlib import import_module as _Module  # noqa: F401
from typing import Any


def _one(kind: Any, name: str) -> Any:
    return kind(name)


def stand_in(original: Any) -> Any:
    return original
