"""A run's file on disk: the state of every chain, its draws so far, and whose run it is."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from time import perf_counter
from typing import Any

import numpy as np

from logjoint.graph.node import Array, Node, topological
from logjoint.inference.segments import Schedule, Segment, State, Stats
from logjoint.output.archive import read_archive, unreadable, write_archive

_FORMAT = "logjoint checkpoint"
_VERSION = 1
_MODEL = "model or data"
_LEAST_SECONDS_BETWEEN = 1.0
_SHARE_OF_TIME = 0.05


class Checkpoint:
    """`identity` has a text for each thing that a resumed run must share with the first."""

    def __init__(self, path: Any, identity: dict[str, str], schedule: Schedule) -> None:
        self.path = os.fspath(path)
        self._identity = identity
        self._schedule = schedule
        self._entropy: list[int] = []
        # Only the last of each chain's segments still has its state.
        self._segments: dict[int, list[Segment]] = {}
        self._due = 0.0
        self._unwritten = True

    def open(
        self, entropy: list[int], seeded: bool, reproduces: Callable[[list[Segment]], bool]
    ) -> tuple[list[int], list[Segment]]:
        """The run's seed and each chain's segment so far. A new file is written at once.

        Another release of logjoint may spell the same model as another graph. In its file, the
        model counts as the same if it `reproduces` what the segments recorded. If they have no
        draws to tell by, the chains start again.
        """
        self._entropy = entropy
        # An empty file is what `mkstemp` and `touch` leave.
        if not os.path.exists(self.path) or os.path.getsize(self.path) == 0:
            self.write()
            return entropy, []
        header, arrays = read_archive(self.path)
        if header.get("format") != _FORMAT or header.get("version") != _VERSION:
            raise ValueError(
                f"{self.path} is not a checkpoint of this version of logjoint; choose another path"
            )
        try:
            differing = [k for k, v in self._identity.items() if header["identity"].get(k) != v]
            self._entropy = [int(word) for word in header["entropy"]]
            differing += ["rng"] if seeded and self._entropy != entropy else []
            may_be_respelt = differing == [_MODEL] and header.get("release") != _release()
            entries = header["chains"] if may_be_respelt or not differing else []
            segments = [self._segment(entry, arrays) for entry in entries]
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise unreadable(self.path, f"{type(error).__name__}: {error}") from error
        if may_be_respelt and not any(len(segment.draws) for segment in segments):
            segments = []
        elif differing and not (may_be_respelt and reproduces(segments)):
            raise ValueError(
                f"{self.path} is the checkpoint of a run with another {' and '.join(differing)}. "
                "Restore those to resume it, or choose another path."
            )
        for segment in segments:
            self._remember(segment)
        self._unwritten = False
        self._due = perf_counter() + _LEAST_SECONDS_BETWEEN
        return self._entropy, segments

    def add(self, segment: Segment) -> None:
        """Takes a segment that ended in a state, and writes the file if that is due."""
        if segment.state is not None:
            self._remember(segment)
            if perf_counter() >= self._due:
                self.write()

    def write(self) -> None:
        if not self._unwritten:
            return
        start = perf_counter()
        arrays: dict[str, Array] = {}
        chains = []
        for chain, segments in self._segments.items():
            whole = joined(segments)
            self._segments[chain], state = [whole], whole.state
            assert state is not None
            arrays |= {f"{chain}/state": state.numbers, f"{chain}/draws": whole.draws}
            if isinstance(whole.stats, dict):
                arrays |= {f"{chain}/stats/{name}": a for name, a in whole.stats.items()}
            else:
                arrays[f"{chain}/objects"] = pickled((whole.stats, whole.transitions))
            chains.append({"chain": chain, "iteration": state.iteration, "rng": state.rng})
        header = {"format": _FORMAT, "version": _VERSION, "identity": self._identity}
        header |= {"release": _release(), "entropy": self._entropy, "chains": chains}
        write_archive(self.path, header, arrays)
        self._unwritten = False
        end = perf_counter()
        self._due = end + max(_LEAST_SECONDS_BETWEEN, (end - start) / _SHARE_OF_TIME)

    def _remember(self, segment: Segment) -> None:
        self._unwritten = True
        segments = self._segments.get(segment.chain, [])
        stripped = [last._replace(state=None) for last in segments[-1:]]
        self._segments[segment.chain] = [*segments[:-1], *stripped, segment]

    def _segment(self, entry: dict[str, Any], arrays: dict[str, Array]) -> Segment:
        chain, iteration = int(entry["chain"]), int(entry["iteration"])
        prefix = f"{chain}/stats/"
        stats: Stats = {
            k.removeprefix(prefix): a for k, a in arrays.items() if k.startswith(prefix)
        }
        transitions = ()
        # Only a run with a user's sampler has objects, and no other run unpickles anything.
        if "sampler class" in self._identity:
            stats, transitions = unpickled(arrays[f"{chain}/objects"])
        draws = arrays[f"{chain}/draws"]
        if not 0 <= iteration <= self._schedule.iterations or not (
            0 <= chain < int(self._identity["number of chains"])
            and draws.ndim == 2
            and len(draws) == self._schedule.kept_before(iteration)
        ):
            raise ValueError(f"chain {chain} does not fit the run")
        state = State(iteration, entry["rng"], arrays[f"{chain}/state"])
        return Segment(chain, iteration, draws, stats, transitions, state=state)


@cache
def _release() -> str:
    """A digest of the package's source, since a version number may outlast a change to graphs."""
    from pathlib import Path  # slow to import, and most runs have no checkpoint

    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return digest([np.frombuffer(path.read_bytes(), np.uint8) for path in sources])


def joined(segments: list[Segment]) -> Segment:
    """Consecutive segments of one chain as one."""
    if len(segments) == 1:
        return segments[0]
    return segments[-1]._replace(
        draws=np.concatenate([segment.draws for segment in segments]),
        stats=joined_stats([segment.stats for segment in segments]),
        transitions=tuple(t for segment in segments for t in segment.transitions),
    )


def joined_stats(parts: list[Any]) -> Stats:
    if isinstance(parts[0], dict):
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return [stats for part in parts for stats in part]


def pickled(value: Any) -> Array:
    import cloudpickle

    return np.frombuffer(cloudpickle.dumps(value), np.uint8)


def unpickled(array: Array) -> Any:
    import pickle

    return pickle.loads(array.tobytes())


def digest(*parts: Any) -> str:
    """A hash of graphs, arrays and plain values that is the same in every process."""
    import hashlib

    total = hashlib.blake2b(digest_size=16)
    numbers: dict[Node, int] = {}

    def add_all(values: Iterable[Any]) -> None:
        total.update(b"(")
        for value in values:
            add(value)
        total.update(b")")

    def add(value: Any) -> None:
        if isinstance(value, Node):
            for node in topological([value], numbers.__contains__):
                if node not in numbers:
                    numbers[node] = len(numbers)
                    total.update(f"{node.op}{node.shape}{[numbers[a] for a in node.args]}".encode())
                    add(node.attr)
            add(numbers[value])
        elif isinstance(value, np.ndarray):
            add((value.dtype.str, value.shape))
            total.update(np.ascontiguousarray(value).data)
        elif isinstance(value, tuple | list):
            add_all(value)
        elif value is None or isinstance(value, int | float | str | slice | np.generic):
            total.update(f"{value!r},".encode())
        elif callable(value):
            add(getattr(value, "__qualname__", type(value).__qualname__))
        else:
            names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
            add_all(getattr(value, name, None) for name in names if not name.startswith("_"))

    add_all(parts)
    return total.hexdigest()
