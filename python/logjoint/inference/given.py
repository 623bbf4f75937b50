"""A user's initial values, and their place in the flat vector."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from logjoint.density.target import has_traced_bounds
from logjoint.distributions.supports import Counts
from logjoint.distributions.transforms import Transform
from logjoint.errors import ModelError
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import Array
from logjoint.graph.tracing import Traced
from logjoint.inference.space import Space
from logjoint.modeling.conditioning import Usage
from logjoint.modeling.site_graph import SiteGraph
from logjoint.values import ValueTree, VarName
from logjoint.values.varname import suggestion

# Values in the model's own space, with NaN where none is given.
Given = dict[SiteGraph, Array]


def given_by_chain(init: Any, chains: int, space: Space) -> list[Given]:
    if init is None or hasattr(init, "items"):
        return [_given(init, space)] * chains
    if not isinstance(init, Sequence) or not all(i is None or hasattr(i, "items") for i in init):
        raise TypeError(
            "init: expected a dict from addresses to values, or a list with one for each chain, "
            f"got {type(init).__name__}"
        )
    if len(init) != chains:
        raise ValueError(f"init: expected one dict for each of {chains} chains, got {len(init)}")
    return [_given(each, space) for each in init]


def _given(values: Any, space: Space) -> Given:
    """Values for anything in the model that the sampler does not move are passed over."""
    if values is None:
        return {}
    values = getattr(values, "params", values) if not isinstance(values, Mapping) else values
    tree = ValueTree(values, space.graph.model.spelling)
    known = {site.address.names: site.address.whole for site in space.graph.sites}
    for name, _ in tree.variables():
        if name.names not in known:
            raise ModelError(f"init: the model has no '{name}'{suggestion(name, known.values())}")
    given = {}
    for site in space.latents:
        if (found := tree.cover(site.address, site.shape)) is None:
            continue
        try:
            value = np.array(found[0], dtype=float)
        except (TypeError, ValueError):
            raise site.error(f"init: expected numbers, got {found[0]!r}") from None
        if value.shape not in ((), site.shape):
            raise site.error(f"init: expected shape {site.shape}, got {value.shape}")
        value = np.broadcast_to(value, site.shape)
        given[site] = value if found[1] is None else np.where(found[1], value, np.nan)
        _check(site, given[site], space)
    if isinstance(values, dict):
        _check_cells([VarName.of(key, tree.spelling) for key in values], tree, space)
    return given


def _check_cells(names: list[VarName], tree: ValueTree, space: Space) -> None:
    """A whole array may have spare cells, as a ragged one does, but a cell by name must exist."""
    if cells := [name for name in names if name.index]:
        usage = Usage(tree)
        for site in space.graph.sites:
            usage.take(site.address, site.shape)
        unused = usage.unused()
        for name in filter(unused.__contains__, cells):
            raise ModelError(f"init: '{name}' is out of range: no site of the model has that cell")


def _check(site: SiteGraph, value: Array, space: Space) -> None:
    support = site.distribution.support
    events = tuple(range(-len(site.distribution.event_shape), 0))
    with np.errstate(all="ignore"):
        is_absent = np.isnan(value).any(axis=events)
        inside = support.contains(value)
        inside = inside.all(axis=events) if np.shape(inside) == site.shape else inside
    if not np.all(inside | is_absent):
        raise site.error(
            f"init: expected {support.describe()}, got {value[~(inside | is_absent)][0]}"
        )
    if not depends_on_others(site) and np.isinf(linked(site, value, space, None)).any():
        raise site.error(
            f"init: the value is on the edge of its support ({support.describe()}), where no "
            "chain can start. Move it inside"
        )


def depends_on_others(site: SiteGraph) -> bool:
    return not site.is_discrete and has_traced_bounds(site.distribution.support.transform)


def linked(site: SiteGraph, value: Array, space: Space, point: Array | None) -> Array:
    """The site's coordinates for this value, with the other latents as at `point`."""
    support = site.distribution.support
    if site.is_discrete:
        return np.ravel(value[..., :-1] if isinstance(support, Counts) else value) + 0.5
    transform = support.transform
    if has_traced_bounds(transform):
        # In a loop, the bounds may depend on the site's own earlier steps.
        known = {space.x: point}
        known |= {} if np.isnan(value).any() else {space.values[site.address]: value}
        bounds = [
            evaluate(space.resolve([bound.node]), known)[0] if isinstance(bound, Traced) else bound
            for bound in (transform.lower, transform.upper)
        ]
        transform = Transform(transform.kind, *bounds)
    with np.errstate(all="ignore"):
        return np.ravel(transform.inverse(value))
