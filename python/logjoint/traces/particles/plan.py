"""A graph under construction, with where its inputs come from and what it must check."""

from collections.abc import Callable, Sequence
from math import prod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import Node, topological
from logjoint.traces.choices import Choice
from logjoint.traces.particles.entries import Entry
from logjoint.traces.particles.flags import NO, choose, is_all, is_none, spread
from logjoint.traces.particles.kernel import Getter, Kernel
from logjoint.values import VarName, indices

# The objects of one call of an operation, from which each input takes its array.
Call = SimpleNamespace
Results = Sequence[NDArray[Any]]


class _Check(NamedTuple):
    entry: Entry
    bad: Node
    problem: str | Exception


class Plan:
    """Nodes are of one particle. `compile` gives a function of a Call for all the particles."""

    def __init__(self) -> None:
        self.stream = g.stream()
        # Once set, a log weight: checks added from then on count only where it is above -inf.
        self.excuse: Node | None = None
        self._binding_checks = 0
        self._feeds: dict[Node, tuple[Getter, bool]] = {}
        self._outputs: dict[Node, int] = {}
        self._checks: list[_Check] = []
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
            self._checks.append(_Check(entry, bad, problem))
            self._binding_checks += self.excuse is None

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
        report = self._reporter() if self._checks else None
        return Kernel(self._feeds, list(self._outputs), self._flags, report)

    def _reporter(self) -> Callable[[Call, Results], None]:
        """Raises for the first particle that has failed a check."""
        checks, (code, key_places) = self._checks, self._summarise(self._checks)
        self._flags.insert(0, self._flags.pop())
        excuse = None if self.excuse is None else self.output(self.excuse)

        def report(call: Call, results: Results) -> None:
            failed = results[code] != 0
            if excuse is not None:
                is_binding = (results[code] - 1) % len(checks) < self._binding_checks
                failed &= is_binding | (results[excuse] > -np.inf)
                if not failed.any():
                    return
            particle = int(failed.argmax())
            position, number = divmod(int(results[code][particle]) - 1, len(checks))
            entry, bad, problem = checks[number]
            if isinstance(problem, Exception):
                raise problem
            cell = tuple(map(int, np.unravel_index(position, entry.value.shape[: bad.ndim])))
            keys = []
            for node in entry.indices:
                at = key_places.get(node)
                key = self._shared_value(node, call) if at is None else results[at][particle]
                keys.append(
                    int(np.nan_to_num(key[cell[: node.ndim]].flat[0] if node.shape else key))
                )
            address = with_keys(entry.address, keys).at(cell)
            raise in_particle(address, problem, particle, entry.site and entry.site.line)

        return report

    def _summarise(self, checks: Sequence[_Check]) -> tuple[int, dict[Node, int]]:
        """Output a number for the first failed check and its element, and the indices that vary."""
        code = NO
        for number, (entry, bad, _) in reversed(list(enumerate(checks))):
            shape, failed, position = entry.value.shape[: bad.ndim], bad, NO
            if shape:  # Counted down, so that the largest is the first.
                order = g.constant(np.arange(prod(shape), 0, -1, dtype=float).reshape(shape))
                rank = g.reduce_max(spread(bad, shape) * order, tuple(range(bad.ndim)))
                failed, position = g.apply("less", 0.0, rank), float(order.size) - rank
            code = choose(failed, position * float(len(checks)) + (number + 1.0), code)
        keys = dict.fromkeys(node for check in checks for node in check.entry.indices)
        return self.output_flag(code), {
            node: self.output(node) for node in keys if self.varies(node)
        }

    def _shared_value(self, node: Node, call: Call) -> Any:
        inputs = (each for each in topological([node]) if each in self._feeds)
        return evaluate([node], {each: self._feeds[each][0](call) for each in inputs})[0]


def in_particle(address: VarName, problem: str, particle: int, line: Any = None) -> ModelError:
    """The error for a fault at an address in one particle."""
    return ModelError(f"'{address}' {problem}, in particle {particle}", line)


def with_keys(address: VarName, keys: Sequence[int | None]) -> VarName:
    """The address with its dynamic entries replaced by these integers, where they are given."""
    remaining = iter(keys)
    found = (next(remaining) if type(e) is indices.RunTimeIndex else None for e in address.index)
    pairs = zip(address.index, found, strict=True)
    return address.with_index(tuple(entry if key is None else key for entry, key in pairs))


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
