"""The values that a run is given for its latents, and which of them no site has taken."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.modeling.conditioning import Usage
from logjoint.modeling.site import Site
from logjoint.traces import complaints
from logjoint.traces.choice_maps import as_choices
from logjoint.traces.masks import along_leading
from logjoint.traces.single.cells import ALL, NONE, cells_in
from logjoint.values import Spelling, ValueTree, VarName, indices
from logjoint.values.partial_array import is_numeric

Pairs = list[tuple[VarName, Any]]


class Constraints:
    """Values that line up with whole sites are found by address, however large their index.

    The first that does not moves them all into a tree, which matches any cells.
    """

    def __init__(self, values: Pairs | ValueTree, spelling: Spelling) -> None:
        self._spelling = spelling
        self._usage = Usage(values) if isinstance(values, ValueTree) else None
        pairs = [] if isinstance(values, ValueTree) else values
        self.is_empty = self._usage is None and not pairs
        self._by_address = dict(pairs)
        self._taken: set[VarName] = set()
        self._depths: dict[tuple[str, ...], int] = {}
        for name, value in pairs:
            is_level = self._depths.setdefault(name.names, len(name.index)) == len(name.index)
            is_plain = is_numeric(value) and not hasattr(value, "mask")
            if not (is_level and is_plain and name.names and indices.is_single(name.index)):
                self._usage = Usage(ValueTree(pairs, spelling))
                break

    @classmethod
    def of(cls, given: Any, spelling: Spelling) -> "Constraints":
        """From whatever a user may pass."""
        if isinstance(given, ValueTree) and not given.batch_shape:
            return cls(given, spelling)
        pairs = []
        for address, _, value, flag, *_ in as_choices(given, None, spelling):
            if flag is not None:
                flags = np.broadcast_to(along_leading(flag, np.ndim(value)), np.shape(value))
                value = np.ma.array(value, mask=~flags)
            pairs.append((address, value))
        _refuse_overlap(pairs, spelling)
        return cls(pairs, spelling)

    def _exact(self, site: Site) -> Any:
        """The value at just this address, if any. Where that will not do, it makes the tree."""
        address = site.address
        if self._usage is not None or (depth := self._depths.get(address.names)) is None:
            return None
        if depth == len(address.index) and indices.is_single(address.index):
            value = self._by_address.get(address)
            if value is None or getattr(value, "shape", ()) == site.shape:
                return value
        self._usage = Usage(ValueTree(self._by_address, self._spelling))
        for name in self._taken:
            self._usage.take(name, np.shape(self._by_address[name]))
        return None

    def take(self, site: Site) -> tuple[Any, Any] | None:
        """As `ValueTree.cover`."""
        if (value := self._exact(site)) is not None:
            self._taken.add(site.address)
            return value, None
        return None if self._usage is None else self._usage.take(site.address, site.shape)

    def touch(self, site: Site) -> bool:
        """Whether anything is given at a site's address, even of another shape."""
        if self._exact(site) is not None:
            return True
        return self._usage is not None and bool(self._usage.tree.cover(site.address, site.shape))

    def cells_of(self, site: Site) -> Any:
        """The site's cells that are given."""
        if self._exact(site) is not None:
            return ALL
        return NONE if self._usage is None else cells_in(self._usage.tree, site)

    def addresses(self) -> Iterable[VarName]:
        """Addresses that between them hold all the cells."""
        if self._usage is None or self._by_address:
            return self._by_address
        return [address for address, _ in self._usage.tree.regions()]

    def unused(self) -> Pairs:
        """What has not been taken."""
        if self._usage is not None:
            return list(self._usage.unused().items())
        return [pair for pair in self._by_address.items() if pair[0] not in self._taken]


def _refuse_overlap(pairs: Pairs, spelling: Spelling) -> None:
    """A tree would let the later of two values for a cell win."""
    depths = {(name.names, len(name.index)) for name, _ in pairs}
    are_cells = len(depths) == len({names for names, _ in depths}) and all(
        indices.is_single(name.index) for name, _ in pairs
    )
    if len(pairs) < 2 or (are_cells and len(dict(pairs)) == len(pairs)):
        return

    def overlap(count: int) -> bool:
        sizes = (np.ma.count(value) for _, value in pairs[:count])
        return ValueTree(pairs[:count], spelling).size < sum(sizes)

    if overlap(len(pairs)):
        name, _ = pairs[bisect_left(range(len(pairs) + 1), True, key=overlap) - 1]
        raise ModelError(f"'{name}' {complaints.CONSTRAINED_TWICE}")
