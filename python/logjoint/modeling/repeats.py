"""Sites that repeat one composed distribution, as in a Python loop.

Such a log density is dozens of nodes. Each site gets one deferred node instead, so that `logpdf` is
traced once, on the arrays that vectorising makes of the parameters and values.
"""

from collections.abc import Hashable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from logjoint.distributions import Distribution
from logjoint.distributions.composed import can_be_sliced
from logjoint.distributions.family import Family
from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.graph.passes.vectorise.table import FEWEST_ROWS, LARGEST_ROW
from logjoint.graph.tracing import Traced, as_node, as_traced, symbol
from logjoint.modeling.site import Site
from logjoint.modeling.site_graph import SiteGraph
from logjoint.modeling.stacking import aligned, as_value

_SETTINGS = frozenset((str, int, bool))
_SHAPE_AND_TYPE, _IS_CONSTANT = attrgetter("shape", "dtype.kind"), attrgetter("is_constant")


class _Density:
    """The `logpdf` of one form of distribution, given nodes for the value and the parameters."""

    def __init__(self, site: Site, terms: Node, arguments: list[Traced], form: Hashable) -> None:
        self.form = form  # Public, so that it is a part of a graph's digest.
        self.shape = terms.shape
        self._distribution = site.distribution
        self._dtypes = [argument.dtype for argument in arguments]

    def nodes(self, args: Sequence[Node], stacked: Sequence[bool]) -> Node:
        lead = next(((x.shape[0],) for x, flag in zip(args, stacked, strict=True) if flag), ())
        given = zip(args, stacked, self._dtypes, strict=True)

        def take(event_ndim: int) -> tuple[Node, np.dtype[Any]]:
            node, is_stacked, dtype = next(given)
            return aligned(node, len(self.shape) + event_ndim) if is_stacked else node, dtype

        value, dtype = take(len(self._distribution.event_shape))
        distribution = self._distribution.map_parameters(lambda _, ndim: as_value(*take(ndim)))
        terms = as_node(distribution.logpdf(symbol(value, dtype)))
        return g.broadcast_to(terms, lead + self.shape)


class Repeats:
    """The forms of distribution that a run has met."""

    def __init__(self) -> None:
        self._few: dict[Hashable, list[tuple[SiteGraph, tuple[Node, ...]]]] = {}
        self._many: dict[Hashable, _Density] = {}

    def score(self, site: Site, record: SiteGraph) -> bool:
        """Give the record its log density, unless deferring that could gain nothing."""
        if isinstance(site.distribution, Family) or record.value.size > LARGEST_ROW:
            return False
        if not type(site.distribution).__module__.startswith("logjoint."):
            return False
        arguments = [site.value]
        form = (_form(site.distribution, arguments), *map(_SHAPE_AND_TYPE, arguments))
        args = tuple(map(as_node, arguments))
        if all(map(_IS_CONSTANT, args)):
            return False
        if density := self._many.get(form):
            record.log_density = Node("deferred", args, density.shape, density)
            return True
        if not can_be_sliced(site.distribution):
            return False
        # The first few are traced as they come, which also finds any fault in their shapes.
        record.log_density = terms = as_node(site.log_density)
        earlier = self._few.setdefault(form, [])
        earlier.append((record, args))
        if len(earlier) == FEWEST_ROWS and _count_mapped(site.distribution) == len(args) - 1:
            density = self._many[form] = _Density(site, terms, arguments, form)
            for each, own in earlier:
                each.log_density = Node("deferred", own, density.shape, density)
        return True


def _count_mapped(distribution: Distribution) -> int:
    """More than its parameters, if the distribution keeps bounds that come from them."""
    met = []

    def note(value: Any, _: int) -> Any:
        met.append(value)
        return value

    distribution.map_parameters(note)
    return len(met)


def _form(distribution: Distribution, arguments: list[Traced]) -> Hashable:
    """All but the parameters, which are added to `arguments` as `map_parameters` meets them."""
    kind = type(distribution)
    form: list[Hashable] = [kind.__module__, kind.__qualname__]
    form += [value for value in vars(distribution).values() if type(value) in _SETTINGS]
    for name, value in distribution.parameters.items():
        form.append(name)
        if type(value) is Traced:
            arguments.append(value)
        elif isinstance(value, Distribution):
            form.append(_form(value, arguments))
        else:
            arguments.append(as_traced(value))
    return tuple(form)
