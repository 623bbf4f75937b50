"""Refusing a model that draws random numbers of its own, which tracing would freeze."""

import pickle
import sys
import threading
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

from logjoint.graph.node import Node, topological
from logjoint.graph.tracing.faults import own_random_numbers
from logjoint.modeling.code_facts import facts_of
from logjoint.modeling.models import Model

Result = TypeVar("Result")


def without_own_draws(
    model: Model, trace: Callable[[], Result], roots: Callable[[Result], Iterable[Node]]
) -> Result:
    """What `trace` gives, unless it draws random numbers. `roots` are the nodes of its graph."""
    results = []
    # A change on the first run alone may be a library's import, or code that sets a seed.
    for _ in range(2):
        before = _states(model)
        results.append(trace())
        if _states(model) == before:
            return results[-1]
    # Another thread may have drawn them. If so, the two runs have made the same graph.
    if threading.active_count() > 1 and not _names_a_generator(model):
        first, second = (_constants(roots(result)) for result in results)
        if first == second:
            return results[-1]
    raise own_random_numbers(model.name)


def _states(model: Model) -> list[Any]:
    """Of the global generators, and of those that the model's code can see."""
    # Importing waits for a module that another thread has only begun to import.
    states: list[Any] = [import_module("random").getstate()] if "random" in sys.modules else []
    if "numpy.random" in sys.modules:
        states.append(pickle.dumps(np.random.get_state(legacy=False)))  # noqa: NPY002
    return states + [pickle.dumps(generator) for generator in model.shared.generators]


def _names_a_generator(model: Model) -> bool:
    """Two draws can agree by chance, as two tosses of a coin do."""
    code = getattr(model.function, "__code__", None)
    names = facts_of(code).attributes | facts_of(code).globals if code else set()
    return bool(model.shared.generators or names & {"random", "rvs"})


def _constants(roots: Iterable[Node]) -> list[Any]:
    return [
        (node.op, node.shape, node.attr.tobytes() if isinstance(node.attr, np.ndarray) else None)
        for node in topological(roots)
    ]
