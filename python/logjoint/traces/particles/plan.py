"""A graph under construction, with where its inputs come from and what it must check."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.graph import build as g
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import Node, topological
from logjoint.traces.choices import Choice
from logjoint.traces.particles.checks import Check, Report, with_keys
from logjoint.traces.particles.entries import Entry
from logjoint.traces.particles.flags import is_all, is_none, spread
from logjoint.traces.particles.kernel import Getter, Kernel
from logjoint.values import indices

# The objects of one call of an operation, from which each input takes its array.
Call = SimpleNamespace
Results = Sequence[NDArray[Any]]


class Plan:
    """Nodes are of one particle. `compile` gives a function of a Call for all the particles."""

    def __init__(self) -> None:
        self.stream = g.stream()
        # Once set, a log weight: checks added from then on count only where it is above -inf.
        self.excuse: Node | None = None
        self._feeds: dict[Node, tuple[Getter, bool]] = {}
        self._outputs: dict[Node, int] = {}
        self._checks: list[Check] = []
        self._flags: list[int] = []

    def input(self, shape: Sequence[int], get: Getter, varies: bool = True) -> Node:
        """A placeholder for an array, with a leading particle axis if it `varies`."""
        node = g.placeholder(shape)
        self._feeds[node] = get, varies
        return node

    def output(self, node: Node) -> int:
        """The place of a node among the results."""
        return self._outputs.setdefault(node, len(self._outputs))

    def output_flag(self, node: Node) -> int:
        """The place of a result that is None if the node is 0 for all particles."""
        self._flags.append(self.output(node + 0.0))  # A node, and so a place, of its own.
        return self._flags[-1]

    def varies(self, node: Node) -> bool:
        """Whether a node can differ from one particle to another."""
        return any(
            each is self.stream or (each in self._feeds and self._feeds[each][1])
            for each in topological([node])
        )

    def forbid(self, entry: Entry, bad: Node, problem: str | Exception) -> None:
        """An error, naming the cell and the particle, wherever these flags of an entry are 1."""
        if not is_none(bad) and entry.value.size:
            self._checks.append(Check(entry, bad, problem, self.excuse))

    def emit(self, entries: Sequence[Entry]) -> Callable[[Results], list[Choice]]:
        """Output these entries. The function makes choices of them from the results."""
        outlines = [self._outline(entry) for entry in entries if not is_none(entry.flag)]
        return lambda results: [c for outline in outlines if (c := outline(results)) is not None]

    def _outline(self, entry: Entry) -> Callable[[Results], Choice | None]:
        value, dtype = self.output(entry.value), entry.site.dtype if entry.site else float
        places = [
            (self.output(node), bool(node.shape) or self.varies(node)) for node in entry.indices
        ]
        flag = None
        if not is_all(entry.flag):
            flag = self.output(spread(entry.flag, entry.value.shape[: entry.flag.ndim]))
        flag_varies = self.varies(entry.flag) or any(varies for _, varies in places)

        def fill(results: Results) -> Choice | None:
            flags = None if flag is None else results[flag] != 0
            if flags is not None and not flags.any():
                return None
            keys = [
                as_type(results[at], np.intp) if varies else int(results[at][0])
                for at, varies in places
            ]
            address = with_keys(entry.address, [key if type(key) is int else None for key in keys])
            array = as_type(results[value], dtype)
            if flags is not None and not flag_varies:
                if not flags[0].all():
                    spanned = indices.spanning(address.index, flags.shape[1:])
                    address = address.with_index(indices.restricted(spanned, flags[0]))
                    array = array[:, flags[0]]
                flags = None
            return Choice(address, tuple(key for key in keys if type(key) is not int), array, flags)

        return fill

    def compile(self) -> Kernel:
        """A function of a Call, which has `.particles` and `.rng`."""
        report = Report(self, self._checks) if self._checks else None
        flags = self._flags if report is None else list(dict.fromkeys([report.code, *self._flags]))
        return Kernel(self._feeds, list(self._outputs), flags, report)

    def shared_value(self, node: Node, call: Call) -> Any:
        """The value of a node that does not vary, worked out without compiling it."""
        inputs = (each for each in topological([node]) if each in self._feeds)
        return evaluate([node], {each: self._feeds[each][0](call) for each in inputs})[0]


def possible_or_not(log_weights: NDArray[Any]) -> NDArray[Any]:
    """-inf in the place of NaN, which comes from invalid parameters.

    This is not done in the graph, where a comparison would keep every density in its slow form.
    """
    return np.fmax(log_weights, -np.inf)


def as_type(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """A result as a user gets it: in its site's type, and never writable."""
    if array.dtype != dtype:
        with np.errstate(invalid="ignore"):
            array = array.astype(dtype)
    array = array.view()
    array.flags.writeable = False
    return array
