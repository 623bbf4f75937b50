"""Which cells of a partly observed variable are drawn again when its data is predicted."""

from collections.abc import Collection, Sequence

import numpy as np

from logjoint.graph.node import Node, topological
from logjoint.modeling import parts
from logjoint.modeling.parts import Given
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph
from logjoint.values import VarName, indices


def freed(address: VarName, given: Given, has_obs: bool) -> tuple[Given, list[VarName]]:
    """A site's cells for a prediction, and the address of any observed ones that became latent.

    Data with gaps is observed whole, so that the gaps are drawn with it. Otherwise the other cells
    are parameters or constants, which must keep their values.
    """
    observed = given.roles == parts.OBSERVED
    if observed.all() or not observed.any():
        return given, []
    if has_obs and not (given.roles == parts.FIXED).any():
        return given._replace(roles=np.full(observed.shape, parts.OBSERVED, np.int8)), []
    cells = indices.restricted(indices.spanning(address.index, observed.shape), observed)
    roles = np.where(observed, np.int8(parts.LATENT), given.roles)
    return given._replace(roles=roles), [address.with_index(cells)]


def responses(sites: Sequence[SiteGraph], observed: Collection[VarName]) -> list[VarName]:
    """Of the variables that hold data, those with latent cells on which no other data depends.

    Such cells are missing observations. A fit's draws of them belong to the data that was fitted.
    """
    names = {address.names for address in observed}
    latents = {site.value: site for site in sites if site.role is Role.LATENT}
    gappy = {s.address.names: s.address.whole for s in latents.values() if s.address.names in names}
    improper = {s.address.names for s in latents.values() if not s.distribution.can_sample}
    data = [s for s in sites if s.role is Role.FACTOR or s.address.names in names]
    found = []
    for own, address in gappy.items():
        reached: list[SiteGraph] = [site for site in data if site.address.names != own]
        seen: set[Node] = set()
        while reached and all(site.address.names != own for site in reached):
            nodes = list(topological([site.log_density for site in reached], seen.__contains__))
            reached = [latents[node] for node in nodes if node in latents and node not in seen]
            seen.update(nodes)
        if not reached and own not in improper:
            found.append(address)
    return found
