"""Which sampler moves which coordinates of the flat vector."""

from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph.node import Array
from logjoint.graph.plain import unique
from logjoint.inference.samplers import NUTS, Gibbs, Kernel, Slice
from logjoint.inference.space import Space
from logjoint.inference.stepwise import stepwise_latents
from logjoint.modeling.site_graph import SiteGraph
from logjoint.modeling.symbolic import ModelGraph
from logjoint.modeling.variables import by_name
from logjoint.values import VarName
from logjoint.values.varname import suggestion

# Each variable under Slice has a program of its own terms, up to this many programs.
_MOST_PROGRAMS = 16

Named = list[tuple[list[VarName], Kernel]]


def named_groups(sampler: Any, graph: ModelGraph) -> Named:
    """The addresses in each group of a Gibbs sampler. Each must name a latent."""
    if not isinstance(sampler, Gibbs):
        return []
    spelling = graph.model.spelling
    known = {site.address.names: site.address.whole for site in graph.latents}
    prefixes = {names[: depth + 1] for names in known for depth in range(len(names))}
    groups = []
    for key, kernel in sampler.groups.items():
        is_text = isinstance(key, tuple) and all(isinstance(part, str) for part in key)
        if isinstance(key, frozenset):
            parts = sorted(key, key=str)
        elif isinstance(key, tuple) and not (is_text and key in prefixes):
            parts = (
                [key] if any(isinstance(part, int | np.integer | slice) for part in key) else [*key]
            )
        else:
            parts = [key]
        names = [VarName.of(part, spelling) for part in parts]
        for name in names:
            if name.names not in prefixes:
                raise ModelError(
                    f"Gibbs: '{name}' is not a latent{suggestion(name, known.values())}"
                )
        groups.append((names, kernel))
    return groups


def sites_under(names: list[VarName], sites: list[SiteGraph]) -> list[SiteGraph]:
    """The sites of the variables that these addresses name, wholly or in part."""
    wanted = {name.names for name in names}
    return [
        site
        for site in sites
        if any(
            site.address.names[: depth + 1] in wanted for depth in range(len(site.address.names))
        )
    ]


def assign(sampler: Any, groups: Named, space: Space) -> list[tuple[Kernel, Array]]:
    """Each step's sampler and coordinates, in the order of their turns."""
    is_discrete = np.zeros(space.dimension, bool)
    is_discrete[space.coordinates_of(space.discrete)] = True
    is_left = np.ones(space.dimension, bool)
    steps: list[tuple[Kernel, Array]] = []
    for names, kernel in groups:
        # A generated quantity is drawn exactly, after the run.
        found = [_find(name, space) for name in names if sites_under([name], space.latents)]
        coordinates = unique(np.concatenate([np.empty(0, np.intp), *found]))
        if isinstance(kernel, NUTS) and is_discrete[coordinates].any():
            site = sites_under(names, space.discrete)[0]
            raise site.error("NUTS cannot move a discrete latent: give it Slice(), or leave it out")
        is_left[coordinates] = False
        steps.append((kernel, coordinates))
    default, is_stepwise = NUTS() if groups else sampler, is_discrete.copy()
    if isinstance(default, NUTS):
        is_stepwise[space.coordinates_of(stepwise_latents(space.sites))] = True
    steps.append((Slice(), np.flatnonzero(is_left & is_stepwise)))
    steps.append((default, np.flatnonzero(is_left & ~is_stepwise)))
    return [
        (kernel, part)
        for kernel, coordinates in steps
        if coordinates.size
        for part in (
            _by_variable(coordinates, space) if isinstance(kernel, Slice) else [coordinates]
        )
    ]


def _find(name: VarName, space: Space) -> Array:
    try:
        return space.target.order.find(name)
    except KeyError as error:
        raise ModelError(f"Gibbs: {error.args[0]}") from None


def _by_variable(coordinates: Array, space: Space) -> list[Array]:
    """The largest variables each on their own, and the rest together."""
    numbers = np.zeros(space.dimension, np.intp)
    for number, sites in enumerate(by_name(space.latents)):
        numbers[space.coordinates_of(sites)] = number
    numbers = numbers[coordinates]
    sizes = np.bincount(numbers)
    largest = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MOST_PROGRAMS)]
    parts = [coordinates[numbers == number] for number in sorted(largest)]
    rest = coordinates[~np.isin(numbers, largest)]
    return [*parts, rest] if rest.size else parts
