"""Sites whose cells have different roles: missing data, and conditioning or fixing in part.

Such a site becomes one site for each role, over its own cells with its own parameters.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logjoint.distributions import Flat
from logjoint.distributions.supports import Interval
from logjoint.graph import build as g
from logjoint.graph.tracing import Traced, as_node, is_traced, symbol
from logjoint.modeling.site import Role, Site
from logjoint.values import indices
from logjoint.values.indices import Shape

# A role for each cell is stored as its position here.
ROLES = (Role.LATENT, Role.OBSERVED, Role.FIXED)
LATENT, OBSERVED, FIXED = range(3)


class Given(NamedTuple):
    """Values and roles for every cell of a site. A latent cell's value means nothing."""

    values: Any
    roles: NDArray[np.int8]


class Part(NamedTuple):
    """A site over the cells where `mask` is true. The mask spans the value's leading axes."""

    site: Site
    mask: NDArray[np.bool_]


def typed(given: Given, is_discrete: bool) -> Given:
    """Values that stand in for a latent, in the type that the model's code has for a latent."""
    values, dtype = given.values, np.int64 if is_discrete else np.float64
    if not isinstance(values, np.ndarray | np.generic) or values.dtype == dtype:
        return given
    with np.errstate(invalid="ignore"):
        converted = values.astype(dtype)
    return given if is_discrete and (converted != values).any() else Given(converted, given.roles)


def cells_by_role(site: Site, given: Given) -> list[Part]:
    """The parts of a site, with their values unless they are latent, and no distributions yet.

    A mask spans the batch axes, or all axes if some vector or matrix is itself only partly given.
    """
    batch_ndim = len(site.shape) - len(site.distribution.event_shape)
    roles = given.roles
    if site.distribution.event_shape:
        by_event = roles.reshape(*site.shape[:batch_ndim], -1)
        roles = by_event[..., 0] if (by_event == by_event[..., :1]).all() else roles
    found, spanned = [], indices.spanning(site.address.index, roles.shape)
    for code in (FIXED, OBSERVED, LATENT):
        if count := int(np.count_nonzero(mask := roles == code)):
            address = site.address.with_index(indices.restricted(spanned, mask))
            shape = (count, *site.shape[mask.ndim :])
            value = None if code == LATENT else given.values[mask]
            found.append(
                Part(Site(address, ROLES[code], None, shape, value, None, site.line), mask)
            )
    return found


def split(site: Site, given: Given) -> tuple[list[Part], Site | None]:
    """The parts of a site, each with its distribution.

    The density of a vector that is only partly given does not split. Its latent cells then get a
    flat prior, and the second result is a site that scores the completed value.
    """
    found, distribution = cells_by_role(site, given), site.distribution
    if found[0].mask.ndim == len(site.shape) - len(distribution.event_shape):
        for part, mask in found:
            part.distribution = select_batch(distribution, mask)
        return found, None
    support = distribution.support
    if not isinstance(support, Interval) or found[0].site.role is Role.FIXED:
        raise site.error(
            f"only a part of {support.describe()} is given. Give each one whole or not at all; "
            "single cells can be missing only where every cell is a free real number"
        )
    part, mask = found[-1]
    part.distribution = Flat(_select(support.lower, mask, 0), _select(support.upper, mask, 0))
    return found, Site(
        site.address, Role.OBSERVED, distribution, site.shape, None, site.dims, site.line
    )


def select_batch(distribution: Any, mask: NDArray[np.bool_]) -> Any:
    """The distribution of the batch elements where `mask` is true, along one axis."""
    return distribution.map_parameters(lambda value, event_ndim: _select(value, mask, event_ndim))


def _select(value: Any, mask: NDArray[np.bool_], event_ndim: int) -> Any:
    shape: Shape = getattr(value, "shape", ())
    if len(shape) <= event_ndim:
        return value
    event = shape[len(shape) - event_ndim :]
    if type(value) is not Traced:
        return np.broadcast_to(value, mask.shape + event)[mask]
    rows = g.reshape(g.broadcast_to(value.node, mask.shape + event), (mask.size, *event))
    return Traced(g.gather(rows, mask.ravel().nonzero()[0]), value.dtype)


def complete(parts: list[Part], shape: Shape, is_discrete: bool) -> Any:
    """The whole value, once every part has its own."""
    dtype = np.int64 if is_discrete else np.float64
    known = np.zeros(shape, dtype=dtype)
    traced: list[tuple[Traced, NDArray[np.bool_]]] = []
    for site, mask in parts:
        if is_traced(site.value):
            traced.append((site.value, mask))
        else:
            known[mask] = site.value
    if not traced:
        return known
    node = g.constant(known.astype(float, copy=False))
    for value, mask in traced:
        rows = g.scatter(as_node(value), mask.ravel().nonzero()[0], mask.size)
        node = node + g.reshape(rows, shape)
    return symbol(node, dtype)
