"""What a single trace keeps of a run, laid out so that one step can be replaced cheaply."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from logjoint.modeling.site import Role, Site
from logjoint.values import Spelling, ValueTree, VarName, indices

Sites = dict[VarName, Site]

_CHUNK = 64


class StepRecord(NamedTuple):
    """One step of a loop, with the sites of any loops inside it."""

    sites: Sites
    carry: Any
    y: Any


@dataclass(eq=False)
class LoopRecord:
    """A loop at the top of a model. Records share the chunks of steps that they have in common."""

    name: VarName
    length: int
    chunks: list[list[StepRecord]]
    ys: Any
    _columns: dict[tuple[str, ...], Any] = field(default_factory=dict)

    @classmethod
    def of(cls, name: VarName, steps: list[StepRecord], ys: Any) -> "LoopRecord":
        """A record of these steps."""
        chunks = [steps[start : start + _CHUNK] for start in range(0, len(steps), _CHUNK)]
        return cls(name, len(steps), chunks, ys)

    def __getitem__(self, t: int) -> StepRecord:
        return self.chunks[t // _CHUNK][t % _CHUNK]

    def __iter__(self) -> Iterator[StepRecord]:
        return (step for chunk in self.chunks for step in chunk)

    def replaced(self, steps: Mapping[int, StepRecord], ys: Any) -> "LoopRecord":
        """A record that differs in these steps."""
        changed = LoopRecord(self.name, self.length, list(self.chunks), ys)
        for number in {t // _CHUNK for t in steps}:
            changed.chunks[number] = list(changed.chunks[number])
        for t, step in steps.items():
            changed.chunks[t // _CHUNK][t % _CHUNK] = step
        for names, old in self._columns.items():
            rows = [changed._value(names, t) for t in steps]
            if old is not None and all(
                row is not None and row.shape == old.shape[1:] for row in rows
            ):
                column = changed._columns[names] = old.astype(np.result_type(old, *rows))
                column[list(steps)] = rows
                column.flags.writeable = False
        return changed

    def step_of(self, address: VarName) -> Any:
        """The index entry that would be this loop's step: -1 if there is none, None if no cell of
        the address can be in the loop."""
        names, head = self.name.names, self.name.index
        if address.names[: len(names)] != names[: len(address.names)]:
            return None
        for own, given in zip(head, address.index, strict=False):
            if type(given) is int and given != own:
                return None
        return address.index[len(head)] if len(address.index) > len(head) else -1

    def _value(self, names: tuple[str, ...], t: int) -> Any:
        site = self[t].sites.get(
            VarName.from_fields(names, (*self.name.index, t), (), self.name.spelling)
        )
        return None if site is None else site.value

    def column(self, names: tuple[str, ...]) -> Any:
        """A site's values in all steps, or None unless every step has it with one shape."""
        if names not in self._columns:
            rows = [self._value(names, t) for t in range(self.length)]
            whole = len({getattr(row, "shape", None) for row in rows}) == 1 and rows[0] is not None
            self._columns[names] = column = np.array(rows) if whole else None
            if column is not None:
                column.flags.writeable = False
        return self._columns[names]


def touched_steps(loop: LoopRecord, addresses: Iterable[VarName]) -> list[int]:
    """The steps that these addresses may reach into, in order."""
    steps: set[int] = set()
    for address in addresses:
        entry = loop.step_of(address)
        if type(entry) is indices.OpenRange or entry == -1:
            return list(range(loop.length))
        if entry is not None:
            steps.update(
                [entry] if type(entry) is int else indices.mesh((entry,))[0].ravel().tolist()
            )
    return sorted(t for t in steps if t < loop.length)


def tree_of(sites: Iterable[Site], spelling: Spelling, latent_only: bool = True) -> ValueTree:
    """The values of these sites."""
    tree = ValueTree(None, spelling)
    for site in sites:
        if site.role is Role.LATENT or not latent_only:
            tree.put(site.address, site.value)
    return tree
