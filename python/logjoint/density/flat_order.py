"""Where each latent lies in the flat vector, which is in tree order."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint import _core
from logjoint.distributions.transforms import Transform
from logjoint.modeling.site import scattered_axes
from logjoint.modeling.site_graph import SiteGraph
from logjoint.values import Spelling, VarName, indices
from logjoint.values.indices import Shape
from logjoint.values.varname import suggestion

Positions = slice | NDArray[np.intp]


def unit_shape(site: SiteGraph) -> Shape:
    """The leading axes along which a concrete run gives this site separate vector values."""
    steps = len(site.loop_shape) if site.mask is None else 0
    return site.shape[: max(steps, scattered_axes(site.address, site.shape, site.distribution))]


def _first_cell(site: SiteGraph) -> tuple[int, ...]:
    index = site.address.index
    if indices.is_single(index):
        return index
    return tuple(int(grid.flat[0]) if grid.size else 0 for grid in indices.mesh(index))


class FlatOrder(Mapping[Any, slice]):
    """A mapping from addresses to slices of the flat vector.

    Its keys are the sites. Any address can be looked up whose coordinates lie together.
    """

    def __init__(
        self,
        variables: Sequence[Sequence[SiteGraph]],
        transforms: Mapping[SiteGraph, Transform],
        spelling: Spelling,
    ) -> None:
        self.spelling, self.transforms = spelling, transforms
        groups = [
            sorted(group, key=_first_cell) if len(group) > 1 else group for group in variables
        ]
        self.sites = [site for group in groups for site in group]
        self.layout = _core.Layout([(transforms[site].kind, site.shape) for site in self.sites])
        self.dimension: int = self.layout.dimension
        # An array, not a slice, for a site whose steps or cells alternate with another's.
        self.positions: dict[SiteGraph, Positions] = {
            site: self.layout.range(number) for number, site in enumerate(self.sites)
        }
        self._by_name = {group[0].address.names: group for group in groups}
        self.interleaved: set[tuple[str, ...]] = set()
        for names, group in self._by_name.items():
            if len(group) > 1 and any(site.shape and unit_shape(site) for site in group):
                self.interleaved.add(names)
                self._interleave(group)

    def _interleave(self, group: Sequence[SiteGraph]) -> None:
        """Put the units of a variable's sites in row-major order of their first cells."""
        corners, lengths, held = [], [], [self.coordinates(site) for site in group]
        for site, own in zip(group, held, strict=True):
            units = unit_shape(site)
            grids = indices.mesh(indices.spanning(site.address.index, site.shape))
            first: Any = (..., *(0,) * (len(site.shape) - len(units)))
            count = prod(units) if site.value.size else 0
            corners.append([grid[first].ravel() if count else np.zeros(0, int) for grid in grids])
            lengths.append(np.full(count, len(own) // max(count, 1)))
        depth = max(map(len, corners))
        keys = np.concatenate(
            [np.array(each + [0 * each[0]] * (depth - len(each))) for each in corners], axis=1
        )
        ranks = np.argsort(np.lexsort(keys[::-1]))
        old = np.concatenate(held)
        new = old[np.argsort(np.argsort(np.repeat(ranks, np.concatenate(lengths)), kind="stable"))]
        cuts = pairwise(accumulate(map(len, held), initial=0))
        for site, (start, stop) in zip(group, cuts, strict=True):
            self.positions[site] = as_slice(new[start:stop]) or new[start:stop]

    def coordinates(self, site: SiteGraph) -> NDArray[np.intp]:
        """The positions of a site's coordinates."""
        where = self.positions[site]
        return np.arange(where.start, where.stop) if isinstance(where, slice) else where

    def find(self, address: Any) -> NDArray[np.intp]:
        """The positions of all that is at or under an address, in order; KeyError if none."""
        name = VarName.of(address, self.spelling)
        if (site := self._by_address.get(name)) is not None:
            return self.coordinates(site)
        groups = (g for names, g in self._by_name.items() if names[: len(name.names)] == name.names)
        found = [self._within(site, name) for group in groups for site in group]
        if not any(map(len, found)):
            near = suggestion(name, (group[0].address for group in self._by_name.values()))
            raise KeyError(f"'{name}' is not a continuous latent of this density{near}")
        return np.sort(np.concatenate(found))

    def _within(self, site: SiteGraph, name: VarName) -> NDArray[np.intp]:
        inside = indices.cells_under(site.address.index, site.shape, name.index)
        transform = self.transforms[site]
        events = tuple(range(-transform.event_rank, 0))
        whole = inside.all(axis=events)
        if (whole != inside.any(axis=events)).any():
            raise KeyError(f"'{name}' is a part of '{site.address}', which is linked as a whole")
        return self.coordinates(site).reshape(transform.linked_shape(site.shape))[whole].ravel()

    @cached_property
    def _by_address(self) -> dict[VarName, SiteGraph]:
        return {site.address: site for site in self.sites}

    @cached_property
    def _slices(self) -> dict[VarName, slice]:
        found = []
        for site, where in self.positions.items():
            if isinstance(where, slice) and not scattered_axes(
                site.address, site.shape, site.distribution
            ):
                found.append((site.address, where))
                continue
            units = unit_shape(site)
            rows = self.coordinates(site).reshape(*units, -1 if site.value.size else 0)
            for position in np.ndindex(units):
                found.append((site.address.at(position), as_slice(rows[position]) or slice(0, 0)))
        return dict(sorted(found, key=lambda pair: pair[1].start))

    def __getitem__(self, address: Any) -> slice:
        name = VarName.of(address, self.spelling)
        if (where := self._slices.get(name) or as_slice(self.find(name))) is None:
            raise KeyError(f"the coordinates of '{name}' do not lie together in the flat vector")
        return where

    def __iter__(self) -> Iterator[VarName]:
        return iter(self._slices)

    def __len__(self) -> int:
        return len(self._slices)

    def __repr__(self) -> str:
        return repr({str(name): where for name, where in self._slices.items()})


def as_slice(positions: NDArray[np.intp]) -> slice | None:
    if positions.size == 1 or (positions.size and (positions[1:] - positions[:-1] == 1).all()):
        return slice(int(positions[0]), int(positions[-1]) + 1)
    return None
