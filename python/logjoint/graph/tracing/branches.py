"""Python `if` on a traced value: run the function once for each path, and choose at run time."""

import functools
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.graph.op import OPS
from logjoint.graph.tracing.explanations import explained
from logjoint.graph.tracing.faults import TracingError, errors_made

MAX_PATHS = 256
_KEY_DEPTH = 4

# Each test that a path has made, in order, and its answer.
Decisions = tuple[tuple[Node, bool], ...]


class Path(NamedTuple):
    """One way through the branches: 1 where it is taken, and what it returned or raised."""

    condition: Node
    result: Any
    error: Exception | None
    decisions: Decisions


@dataclass(eq=False, repr=False)
class _Run:
    """One path while it is being traced."""

    script: list[bool]  # the answers to give first; later questions get True
    spare_paths: int
    traced_calls: set[Hashable]  # those whose arrays are later given traced values
    decisions: Decisions = ()
    answers: dict[Hashable, bool] = field(default_factory=dict)
    series: dict[Node, Any] = field(default_factory=dict)


_RUN: ContextVar[_Run | None] = ContextVar("logjoint_run", default=None)


def is_tracing() -> bool:
    """Whether the caller runs inside `explore`."""
    return _RUN.get() is not None


class Origin(NamedTuple):
    """The call in a model's code that made an array."""

    call: Hashable
    traced_calls: set[Hashable]

    @property
    def must_trace(self) -> bool:
        return self.call in self.traced_calls


class _Retrace(BaseException):
    """Starts the current path again."""


def origin_of(caller: FrameType) -> Origin | None:
    """The call that this frame is making, if it is being traced."""
    run = _RUN.get()
    return Origin((id(caller.f_code), caller.f_lasti), run.traced_calls) if run else None


def retrace(origin: Origin | None) -> None:
    """Start the path again, with a traced array from that call. Returns if that cannot help."""
    run = _RUN.get()
    if run and origin and origin.traced_calls is run.traced_calls and not origin.must_trace:
        run.traced_calls.add(origin.call)
        raise _Retrace


def decisions() -> Decisions:
    """The branches taken so far on the path that the innermost `explore` is tracing."""
    run = _RUN.get()
    return run.decisions if run else ()


def series_of_path() -> dict[Node, Any] | None:
    """For vectors of the path being traced, the pandas Series that each has its rows from."""
    run = _RUN.get()
    return run.series if run else None


def condition_of(taken: Decisions) -> Node:
    """1 where every test has its answer, and 0 elsewhere."""
    factors = [question if answer else 1.0 - question for question, answer in taken]
    return functools.reduce(Node.__mul__, factors) if factors else g.constant(1.0)


def _key(node: Node, depth: int = _KEY_DEPTH) -> Hashable:
    """Equal for two spellings of the same test, so that asking again adds no path."""
    if node.is_constant and not node.shape:
        return float(node.value)
    if depth == 0 or not 0 < len(node.args) <= 3 or OPS[node.op].takes_rng:
        return node
    return (node.op, node.shape, node.attr, *(_key(arg, depth - 1) for arg in node.args))


def decide(question: Node) -> bool:
    """The answer, on the path being traced, to a scalar that is 0 or 1."""
    run = _RUN.get()
    if run is None:
        raise TracingError(
            "Python cannot branch here on a value that depends on a parameter. "
            "Use np.where(condition, a, b)"
        )
    key = _key(question)
    if key not in run.answers:
        if len(run.decisions) == len(run.script):
            run.spare_paths -= 1
            if run.spare_paths < 0:
                raise TracingError(
                    f"branches on parameters give more than {MAX_PATHS} paths through the model. "
                    "Use np.where(condition, a, b) in place of `if`, np.maximum and np.minimum in "
                    "place of max and min, and & and | in place of `and` and `or`"
                )
            run.script.append(True)
        run.answers[key] = run.script[len(run.decisions)]
        run.decisions += ((question, run.answers[key]),)
    return run.answers[key]


def explore(function: Callable[[], Any], scout: Callable[[], Any] | None = None) -> list[Path]:
    """Call `function` once for each path through its branches on traced values.

    Exactly one condition is 1 at any point. An exception is kept with its path, unless no path
    gets through or it says that the code cannot be traced. `scout` takes the same branches with
    less work, and is used to find out sooner that there are too many paths.
    """
    paths: list[Path] = []
    scripts: list[list[bool]] = [[]]
    traced_calls: set[Hashable] = set()
    while scripts:
        # The shortest has the most paths after it, so too many are found out soonest.
        script = scripts.pop(min(range(len(scripts)), key=lambda k: len(scripts[k])))
        given = len(script)
        run = _Run(script, MAX_PATHS - len(paths) - len(scripts) - 1, traced_calls)
        errors: list[TracingError] = []
        token, errors_token = _RUN.set(run), errors_made.set(errors)
        result, failure = None, None
        try:
            result = function()
        except _Retrace:
            scripts.append(script[:given])
            continue
        except Exception as error:
            failure = explained(error, tracing=True)
            if failure is not error and failure is not error.__cause__:
                failure.__cause__ = error
        finally:
            _RUN.reset(token)
            errors_made.reset(errors_token)
        if isinstance(failure, TracingError):
            raise failure
        # An `except` that was meant for a bad point would otherwise be taken at every point.
        for swallowed in filter(TracingError.was_swallowed, errors):
            raise swallowed
        if scout and 2 ** len(run.decisions) > MAX_PATHS:
            _count_paths(scout)
            scout = None
        paths.append(Path(condition_of(run.decisions), result, failure, run.decisions))
        scripts += [[*script[:number], False] for number in range(given, len(script))]
    paths.sort(key=lambda path: [not answer for _, answer in path.decisions])
    if paths[0].error is not None and all(path.error is not None for path in paths):
        raise paths[0].error
    return paths


def _count_paths(scout: Callable[[], Any]) -> None:
    try:
        explore(scout)
    except TracingError:
        raise
    except Exception:
        return  # If this is a fault of the model's, the paths themselves will meet it.


def merge(paths: Sequence[Sequence[Any]]) -> Node:
    """One node from (condition, node) pairs; the last stands wherever no other condition holds."""
    merged: Node = g.as_node(paths[-1][1])
    for condition, node, *_ in reversed(paths[:-1]):
        if node is not merged:
            merged = g.apply("where", condition, node, merged)
    return merged
