"""Latents that go once round a circle, and the step that takes them across its cut."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from logjoint.distributions.supports import Interval
from logjoint.graph import build as g
from logjoint.graph.compile import CompiledDensity
from logjoint.graph.node import Array, Node
from logjoint.graph.tracing import Traced
from logjoint.inference.blocks import Block
from logjoint.inference.space import Space
from logjoint.modeling.site_graph import SiteGraph, total

_ROUNDED_PI = 2e-3  # as a share, which admits 3.14


def angle_coordinates(space: Space) -> Array:
    return space.coordinates_of([site for site in space.latents if _is_angle(site)])


def _is_angle(site: SiteGraph) -> bool:
    support = site.distribution.support
    if not isinstance(support, Interval):
        return False
    lower, upper = support.lower, support.upper
    if any(bound is None or isinstance(bound, Traced) for bound in (lower, upper)):
        return False
    return bool(np.all(np.abs(np.subtract(upper, lower) / math.tau - 1) < _ROUNDED_PI))


class Mirror(Block):
    """The move is valid for any interval, so taking a latent for an angle does no harm."""

    def __init__(self, coordinates: Array, vectors: Sequence[Node], log_density: Node) -> None:
        super().__init__(coordinates, vectors)
        moved, fixed, terms = self._own_terms(log_density)
        self.compiled = CompiledDensity(g.placeholder((0,)), total(terms), fixed=[moved, fixed])

    def add_to(self, chain: Any, warmup: int) -> None:
        chain.add_mirror(self.compiled, self.order, len(self.coordinates))
