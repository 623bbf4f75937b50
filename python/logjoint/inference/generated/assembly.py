"""The whole arrays that a result stores, as nodes of a model's graph."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.graph import build as g
from logjoint.graph.node import substitute, topological
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph, leading
from logjoint.modeling.symbolic import ModelGraph
from logjoint.modeling.variables import Variable as Assembled
from logjoint.modeling.variables import assemble_variables
from logjoint.output.choosing import Choice
from logjoint.output.variable import Variable
from logjoint.values import VarName, indices


def named_sites(graph: ModelGraph) -> list[SiteGraph]:
    """The sites that have a value a user can name."""
    return [site for site in graph.sites if site.role is not Role.FACTOR]


def choose(graph: ModelGraph, addresses: Iterable[object]) -> Choice:
    known = {site.address.names: site.address for site in named_sites(graph)}
    return Choice(addresses, graph.model.spelling, known.values(), "the model")


def whole_variables(graph: ModelGraph, wanted: Callable[[SiteGraph], bool]) -> list[Assembled]:
    """Each variable that has a wanted site, with the cells of its other sites filled in."""
    sites = named_sites(graph)
    names = {site.address.names for site in sites if wanted(site)}
    return assemble_variables(where_run(site) for site in sites if site.address.names in names)


def where_run(site: SiteGraph) -> SiteGraph:
    """A site on a branch has no value in a draw that took another."""
    if site.active is None:
        return site
    value = g.apply("where", leading(site.active, site.value.ndim), site.value, nan)
    return replace(site, value=value)


def with_holes(sites: Sequence[SiteGraph], holes: Sequence[SiteGraph]) -> list[Assembled]:
    """The sites' variables, which reach as far as the other sites of their names, as holes."""
    names = {site.address.names for site in sites}
    holes = [hole for hole in holes if hole.address.names in names]
    if not holes:
        return assemble_variables(sites)

    def filled(site: SiteGraph, number: float) -> SiteGraph:
        return replace(site, value=g.broadcast_to(number, site.shape), dtype=np.dtype(float))

    blanks = [filled(hole, nan) for hole in holes]
    by_address = {v.address: v for v in assemble_variables([*blanks, *sites])}
    variables = []
    for marked in assemble_variables([*(filled(site, 1.0) for site in sites), *blanks]):
        present = marked.value.value == 1
        variables.append(
            by_address[marked.address]._replace(mask=None if present.all() else present)
        )
    return variables


def only_chosen(variable: Assembled, choice: Choice) -> Assembled:
    """Cells that are not chosen become holes. Unlabelled axes end at the last chosen cell."""
    mask = choice.cells(variable.address, variable.value.shape, variable.mask)
    if mask is variable.mask or mask is None:
        return variable
    value = g.apply("where", mask, variable.value, nan)
    if not any(variable.dims or ()):
        box = tuple(slice(places.max(initial=-1) + 1) for places in np.nonzero(mask))
        value, mask = g.view(value, lambda array: array[box]), mask[box]
    return variable._replace(value=value, mask=None if mask.all() else mask)


def observed_data(graph: ModelGraph) -> list[Variable]:
    """What a fit records of the data, which it shares with the model where it can."""
    sites = [_as_given(site) for site in graph.sites if site.role is Role.OBSERVED]
    others = [s for s in named_sites(graph) if s.role is not Role.OBSERVED]
    data = []
    for variable in with_holes(sites, others):
        array = np.asarray(variable.value.attr)
        if array.dtype.kind == "f" and np.isnan(array.min(initial=0)):
            variable = variable._replace(mask=~np.isnan(array))
        if variable.mask is None:
            array = array.astype(variable.dtype, copy=False)
        if variable.mask is None or variable.mask.any():
            data.append(stored(variable, array[None, None]))
    return data


def _as_given(site: SiteGraph) -> SiteGraph:
    """An observed site with NaN in the cells of its value that depend on latents."""
    if site.value.is_constant:
        return site
    value = site.branches[0][1].value if site.branches else site.value
    inputs = (node for node in topological([value]) if node.op == "placeholder")
    (value,) = substitute([value], {node: g.broadcast_to(nan, node.shape) for node in inputs})
    return replace(site, value=value)


def stored(variable: Assembled, draws: NDArray[Any]) -> Variable:
    return Variable(stored_address(variable), draws, variable.dims or (), variable.mask)


def stored_address(variable: Assembled) -> VarName:
    """Sites of one name that differ in their number of axes are stored apart, by their text."""
    address = variable.address
    if address.index:
        return VarName.from_fields((str(address),), (), (), address.spelling)
    return address


def positions(site: SiteGraph, shape: tuple[int, ...]) -> NDArray[np.intp]:
    """Where each of a site's elements lies in its whole variable, which has this shape."""
    if not site.shape and shape:
        return np.asarray(np.ravel_multi_index(site.address.index, shape))
    cells = indices.mesh(indices.spanning(site.address.index, site.shape))
    return np.asarray(np.ravel_multi_index(cells, shape) if shape else 0, dtype=np.intp)
