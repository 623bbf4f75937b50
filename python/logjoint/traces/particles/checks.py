"""Faults that show only at run time, as one result of a graph that names the first of them."""

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.traces.particles.entries import Entry
from logjoint.traces.particles.flags import NO, choose, spread
from logjoint.values import VarName, indices

if TYPE_CHECKING:
    from logjoint.traces.particles.plan import Call, Plan, Results


class Check(NamedTuple):
    """Fails where `bad` flags cells of the entry, unless there is an `excuse` and it is -inf."""

    entry: Entry
    bad: Node
    problem: str | Exception
    excuse: Node | None


class Report:
    """Adds results to a plan. Given them, it raises for the first particle that has failed."""

    def __init__(self, plan: "Plan", checks: Sequence[Check]) -> None:
        self._plan, self._checks = plan, checks
        self.code = plan.output_flag(_first_failure(checks))
        keys = (node for check in checks for node in check.entry.indices)
        self._keys = {node: plan.output(node) for node in dict.fromkeys(keys) if plan.varies(node)}
        self._excuses = [None if c.excuse is None else plan.output(c.excuse) for c in checks]

    def __call__(self, call: "Call", results: "Results") -> None:
        positions, numbers = np.divmod(
            np.nan_to_num(results[self.code], nan=1).astype(np.intp) - 1, len(self._checks)
        )
        failed = positions >= 0
        for number, at in enumerate(self._excuses):
            if at is not None:
                failed &= (numbers != number) | (results[at] > -np.inf)
        if not failed.any():
            return
        particle = int(failed.argmax())
        entry, bad, problem, _ = self._checks[numbers[particle]]
        if isinstance(problem, Exception):
            raise problem
        cell = tuple(map(int, np.unravel_index(positions[particle], entry.value.shape[: bad.ndim])))
        keys = []
        for node in entry.indices:
            at = self._keys.get(node)
            key = self._plan.shared_value(node, call) if at is None else results[at][particle]
            keys.append(int(np.nan_to_num(key[cell[: node.ndim]].flat[0] if node.shape else key)))
        address = with_keys(entry.address, keys).at(cell)
        raise in_particle(address, problem, particle, entry.site and entry.site.line)


def _first_failure(checks: Sequence[Check]) -> Node:
    """0, or 1 + the number of the check + the number of checks times the position of its cell."""
    code = NO
    for number, (entry, bad, *_) in reversed(list(enumerate(checks))):
        shape, failed, position = entry.value.shape[: bad.ndim], bad, NO
        if shape:  # Counted down, so that the largest is the first.
            order = g.constant(np.arange(prod(shape), 0, -1, dtype=float).reshape(shape))
            rank = g.reduce_max(spread(bad, shape) * order, tuple(range(bad.ndim)))
            failed, position = g.apply("less", 0.0, rank), float(order.size) - rank
        code = choose(failed, position * float(len(checks)) + (number + 1.0), code)
    return code


def in_particle(address: VarName, problem: str, particle: int, line: Any = None) -> ModelError:
    """The error for a fault at an address in one particle."""
    return ModelError(f"'{address}' {problem}, in particle {particle}", line)


def with_keys(address: VarName, keys: Sequence[int | None]) -> VarName:
    """The address with its dynamic entries replaced by these integers, where they are given."""
    remaining = iter(keys)
    found = (next(remaining) if type(e) is indices.RunTimeIndex else None for e in address.index)
    pairs = zip(address.index, found, strict=True)
    return address.with_index(tuple(entry if key is None else key for entry, key in pairs))
