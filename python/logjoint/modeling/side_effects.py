"""A step of a loop is traced once, so what it does to the model's variables happens only once."""

import functools
import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count, islice
from types import CellType, FunctionType, GeneratorType, MethodType
from typing import Any

import numpy as np

from logjoint.errors import user_line
from logjoint.graph.tracing import Traced, TracingError, is_tracing
from logjoint.graph.tracing.faults import LIBRARIES
from logjoint.modeling.code_facts import facts_of, outside_values, set_cells
from logjoint.modeling.run import Run

# A model may make a loop in each turn of a long one, and the later ones are like the first.
_MOST_CHECKS_A_LINE = 3
_MOST_ITEMS = 256
_DEEPEST = 4
_CONSTANT = frozenset([int, float, bool, str, type(None), np.float64, np.int64])

# By the id of a thing that can change: its variable's name, the thing, and what it holds.
_States = dict[int, tuple[str, Any, Any]]


@contextmanager
def refusing_side_effects(step: Callable[..., Any], run: Run) -> Iterator[None]:
    """TracingError if the step changes what the model made. A log from outside it may change."""
    before: _States = {}
    if is_tracing():
        place = (user_line(), getattr(step, "__code__", None))
        run.loops_made[place] = made = run.loops_made.get(place, 0) + 1
        before = _states([step]) if made <= _MOST_CHECKS_A_LINE else {}
    yield
    changed = [entry for entry in before.values() if not _is_same(_state(entry[1]), entry[2])]
    if changed:
        function = run.model.function
        read = outside_values(function) if type(function) is FunctionType else []
        outside = _states([function, *read, *run.model.arguments.values()])
        for name, thing, (_, parts) in changed:
            # A count of calls is harmless, but a traced value that replaces another is a carry.
            pairs = zip(parts, _state(thing)[1], strict=False)
            is_carried = any(new is not old and type(new) is Traced for old, new in pairs)
            if is_carried or (id(thing) not in outside and type(thing) is not FunctionType):
                raise TracingError(
                    f"the step of this loop changes {name}, which is outside it, but a step is "
                    "traced only once. Return the value as the carry or output of lj.scan, or "
                    "write a Python for loop"
                )


def _states(roots: Iterable[Any]) -> _States:
    found: _States = {}
    level = [("a variable", root) for root in roots]
    for _ in range(2 * _DEEPEST):  # A closure takes two levels: the cell, and what it holds.
        below: list[tuple[str, Any]] = []
        for name, thing in level:
            if type(thing) not in _CONSTANT and id(thing) not in found:
                found[id(thing)] = (name, thing, _state(thing))
                if type(thing) is FunctionType:
                    below += [(repr(key), cell) for key, cell in set_cells(thing).items()]
                else:
                    below += [(name, part) for part in _parts(thing)]
        level = below
    return found


def _parts(thing: Any) -> list[Any]:
    """The first of the objects that a thing holds."""
    kind = type(thing)
    if kind is CellType:
        return [thing.cell_contents]
    if kind is FunctionType:
        return list(map(thing.__globals__.get, facts_of(thing.__code__).assigned_globals))
    if kind is MethodType:
        return [thing.__func__, thing.__self__]
    if kind is functools.partial:
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, list | tuple | dict | deque):
        return list(islice(thing.values() if isinstance(thing, dict) else thing, _MOST_ITEMS))
    is_library = kind.__module__.partition(".")[0] in (*LIBRARIES, "builtins")
    return [] if is_library else list(islice(getattr(thing, "__dict__", {}).values(), _MOST_ITEMS))


def _state(thing: Any) -> tuple[Any, list[Any]]:
    """A summary to compare by value, and parts to compare by identity."""
    if type(thing) is Traced:
        window = thing.window
        return (
            (len(window.cells.sources), []) if window and window.is_written else (1, [thing.node])
        )
    if isinstance(thing, np.ndarray):
        return thing.flat[:_MOST_ITEMS].tobytes() if thing.flags.writeable else None, []
    if type(thing) is GeneratorType:
        frame = thing.gi_frame
        return frame and frame.f_lasti, list(frame.f_locals.values()) if frame else []
    if isinstance(thing, Iterator):
        return repr(thing) if type(thing) is count else operator.length_hint(thing), _parts(thing)
    # A dict or an object that only gains entries is a cache, which gives the same values.
    is_sized = isinstance(thing, list | set | deque)
    return len(thing) if is_sized else None, _parts(thing)


def _is_same(now: tuple[Any, list[Any]], then: tuple[Any, list[Any]]) -> bool:
    return now[0] == then[0] and all(map(operator.is_, now[1], then[1]))
