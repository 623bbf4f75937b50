"""The error for faults in a model or its data, the user's line, and hints for misspelt names."""

import os
import sys
from collections.abc import Iterable
from types import FrameType

_LIBRARY = os.path.dirname(__file__) + os.sep
_GO_BETWEENS = ("numpy", "scipy", "pandas", "contextlib", "functools", "runpy")


def user_line(skipped: int = 0) -> str | None:
    """'file:line' of the innermost running frame that belongs to the user.

    Looking at a frame is slow, so a caller may say how many are surely the library's.
    """
    frame: FrameType | None = sys._getframe(1 + skipped)
    while frame is not None:
        if not (file := frame.f_code.co_filename).startswith(_LIBRARY):
            package = frame.f_globals.get("__name__", "").partition(".")[0]
            if package not in _GO_BETWEENS:
                return f"{file}:{frame.f_lineno}"
        frame = frame.f_back
    return None


def levels_to_user() -> int:
    """The `stacklevel` that puts the caller's warning at the first line outside logjoint."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARY):
        level, frame = level + 1, frame.f_back
    return level


def did_you_mean(wanted: str, known: Iterable[str], likeness: float = 0.6, quote: str = "") -> str:
    """A clause that proposes the known name nearest to a misspelt one, or nothing."""
    import difflib

    names = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(wanted.lower(), names, n=1, cutoff=likeness)
    return f"; did you mean {quote}{names[nearest[0]]}{quote}?" if nearest else ""


class ModelError(ValueError):
    """A fault in a model or its data. The message ends with where it is.

    `where` defaults to the user's line that is running.
    """

    def __init__(self, problem: str, where: str | None = None) -> None:
        self.problem = problem
        self.where = where or user_line()
        super().__init__(problem, self.where)

    def __str__(self) -> str:
        return f"{self.problem} (at {self.where})" if self.where else self.problem
