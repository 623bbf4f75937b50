"""The elements of the discrete sites as one vector, and the limits on enumerating them."""

from collections.abc import Iterator, Sequence
from math import ceil, floor
from typing import Any

import numpy as np

from logjoint.distributions.supports import Integers
from logjoint.graph import build as g
from logjoint.graph.node import Array, Node, topological
from logjoint.graph.ops.movement import strided
from logjoint.graph.plain import unique
from logjoint.graph.strides import Placement, row_major
from logjoint.graph.tracing import Traced
from logjoint.modeling.site_graph import SiteGraph

# Of the latent elements that have to be enumerated together.
MOST_COMBINATIONS = 2**14
# Those combinations, times the number of terms that are evaluated for each.
MOST_CELLS = 2**25

TOO_MANY_COMBINATIONS = (
    f"its elements depend on each other in more than {MOST_COMBINATIONS:,} combinations of values, "
    "as when a term reads their sum"
)
TOO_MANY_CELLS = f"enumerating its values would take more than {MOST_CELLS:,} terms"


class CoupledError(Exception):
    """These elements cannot be summed out."""

    def __init__(self, elements: Array, reason: str) -> None:
        super().__init__(reason)
        self.elements, self.reason = elements, reason


class Latents:
    """Element i of `flat` is `lowest[i]` plus a digit below `counts[i]`."""

    def __init__(self, sites: Sequence[SiteGraph]) -> None:
        self.sites = sites
        sizes = [site.value.size for site in sites]
        self.starts = np.cumsum([0, *sizes]).tolist()
        self.flat = g.placeholder((self.starts[-1],), "discrete")
        ends = [_ends(site) for site in sites]
        if all(type(lowest) is type(highest) is float for lowest, highest in ends):
            self.lowest, highest = np.repeat(np.array(ends).T, sizes, axis=1)
        else:
            spread = (
                [np.broadcast_to(end, site.shape).ravel() for end in pair]
                for site, pair in zip(sites, ends, strict=True)
            )
            self.lowest, highest = np.concatenate(list(spread), axis=1)
        self.counts = (highest - self.lowest + 1).astype(np.intp)

    def split(self, flat: Node) -> dict[Node, Node]:
        """For each site's placeholder, its part of such a vector."""
        return {
            site.value: strided(flat, Placement(start, row_major(site.shape).strides), site.shape)
            for site, start in zip(self.sites, self.starts, strict=False)
        }

    def sites_of(self, elements: Array) -> list[SiteGraph]:
        numbers = np.searchsorted(self.starts, elements, side="right") - 1
        return [self.sites[number] for number in unique(numbers)]


def sites_to_leave(sites: Sequence[SiteGraph], bounds: Sequence[Node]) -> dict[SiteGraph, str]:
    """The sites that cannot be summed out whatever the terms are, with the reasons."""
    left = {site: reason for site in sites if (reason := _obstacle(site))}
    moving = [
        bound.node
        for site in left
        for support in _supports(site)
        for bound in (getattr(support, side, None) for side in ("lower", "upper", "total"))
        if isinstance(bound, Traced)
    ]
    in_bounds = set(topological([*bounds, *moving]))
    reason = "the support of another latent depends on it"
    return {site: reason for site in sites if site.value in in_bounds} | left


def _obstacle(site: SiteGraph) -> str | None:
    for support in _supports(site):
        if not isinstance(support, Integers):
            return f"its value is {support.describe()}"
        for bound in (support.lower, support.upper):
            if isinstance(bound, Traced) and bound.known() is None:
                return "its support depends on another latent"
            if bound is None:
                return "it has infinitely many values"
    lowest, highest = _ends(site)
    widest = (
        highest - lowest if type(highest - lowest) is float else np.max(highest - lowest, initial=0)
    )
    if widest == np.inf:
        return "it has infinitely many values"
    return f"it has more than {MOST_COMBINATIONS:,} values" if widest >= MOST_COMBINATIONS else None


def _supports(site: SiteGraph) -> Iterator[Any]:
    """One for each path through the model's `if`s."""
    if not site.branches:
        yield site.distribution.support
    for _, branch in site.branches:
        yield from _supports(branch)


def _ends(site: SiteGraph) -> tuple[Any, Any]:
    lowest: Any = np.inf
    highest: Any = -np.inf
    for support in _supports(site):
        lower, upper = (
            bound.known() if isinstance(bound, Traced) else bound
            for bound in (support.lower, support.upper)
        )
        if not site.branches and type(lower) is type(upper) is float and upper - lower < np.inf:
            return float(ceil(lower)), float(floor(upper))
        lowest, highest = np.minimum(lowest, np.ceil(lower)), np.maximum(highest, np.floor(upper))
    return lowest, highest
