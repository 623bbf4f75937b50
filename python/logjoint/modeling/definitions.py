"""Putting computed values in the place of latents, when each may depend on those before it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from logjoint import _core
from logjoint.errors import ModelError
from logjoint.graph import build as g
from logjoint.graph.node import Node, remake
from logjoint.graph.tracing import merge
from logjoint.modeling.site_graph import Loop, SiteGraph
from logjoint.values.indices import Shape


class Resolver:
    """Replaces placeholders by their definitions, and those in the definitions likewise.

    It remembers its work, so a node that is reached twice, such as a random draw, stays one node.
    """

    def __init__(self, definitions: Mapping[Node, Node]) -> None:
        self.definitions = dict(definitions)
        self._done: dict[Node, Node] = {}

    def __call__(self, roots: Sequence[Node]) -> list[Node]:
        if not _core.rebuild(tuple(roots), self._done, self.definitions, remake):
            raise ModelError("the sites of this model depend on each other in a circle")
        return [self._done[root] for root in roots]


def resolve(roots: Sequence[Node], definitions: Mapping[Node, Node]) -> list[Node]:
    """The roots with every defined placeholder replaced, in the definitions as well."""
    return Resolver(definitions)(roots)


class Place:
    """Where a value is being defined: at the top of the model, or in one step of some loops."""

    def __init__(self, loop: Loop | None = None, shape: Shape = ()) -> None:
        self.loop = loop
        self.shape = shape  # The lengths of the loops around.

    def of_steps(self, array: Node) -> Node:
        """This step's share of an array with a leading axis for each loop around."""
        return array if self.loop is None else self.loop.innermost_row(array)

    def of_site(self, site: SiteGraph, array: Node) -> Node:
        """This step's share of an array with a leading axis, or axes, like the site's value's."""
        if self.loop is not None and site.mask is not None:
            cells = g.scatter(array, np.flatnonzero(site.mask), site.mask.size)
            array = g.reshape(cells, site.mask.shape + array.shape[1:])
        return self.of_steps(array)

    def token(self, stream: Node) -> Node:
        """What a draw here must depend on, to differ from step to step."""
        return self.of_steps(g.broadcast_to(stream, self.shape))


# (the site, the same site as it is at the place, the place) -> its value there.
Rule = Callable[[SiteGraph, SiteGraph, Place], Node]


def define_sites(sites: Sequence[SiteGraph], rule: Rule) -> dict[Node, Node]:
    """A definition for each site's placeholder, for `resolve`.

    For a site in a loop the rule is applied inside the step, so that later steps see its result.
    """
    values = _values([(site, site) for site in sites], rule, Place())
    return {site.value: values[site] for site in sites}


def _values(
    pairs: Iterable[tuple[SiteGraph, SiteGraph]], rule: Rule, place: Place
) -> dict[SiteGraph, Node]:
    cases = {site: here.branches or [(here.value, here)] for site, here in pairs}
    found: dict[SiteGraph, Node] = {}
    in_loops: dict[Loop, list[tuple[SiteGraph, SiteGraph]]] = {}
    for site, branches in cases.items():
        for _, here in branches:
            if here.loop is not None:
                in_loops.setdefault(here.loop, []).append((site, here))
            elif here.partial is None:
                found[here] = rule(site, here, place)
            else:
                found[here] = g.apply(
                    "where", here.partial[0], rule(site, here, place), here.partial[1]
                )
    for loop, members in in_loops.items():
        found |= _run_loop(loop, members, rule, place)
    return {
        site: merge([(condition, found[here]) for condition, here in branches])
        for site, branches in cases.items()
    }


def _run_loop(
    loop: Loop, members: list[tuple[SiteGraph, SiteGraph]], rule: Rule, place: Place
) -> dict[SiteGraph, Node]:
    steps = {site: here.step for site, here in members if here.step is not None}
    again = replace(loop, outer=place.loop, rows=dict(loop.rows), _row_of={})
    values = _values(steps.items(), rule, Place(again, (*place.shape, loop.length)))
    defined = {step.value: values[site] for site, step in steps.items()}
    resolver = Resolver(defined)
    again.carries_out = resolver(loop.carries_out)
    again.rows = {row: array for row, array in again.rows.items() if row not in defined}
    found = {}
    for (_, here), node in zip(members, again.run(resolver(list(defined)))[1], strict=True):
        if here.mask is not None:
            cells = g.reshape(node, (here.mask.size, *node.shape[here.mask.ndim :]))
            node = g.gather(cells, np.flatnonzero(here.mask))
        found[here] = node
    return found


def check_can_draw(site: SiteGraph) -> None:
    """ModelError if the site's distribution has no exact draws."""
    if not site.distribution.can_sample:
        raise site.error(
            f"{type(site.distribution).__name__} cannot be drawn from. Give the site a value or a "
            "proper prior"
        )


def draw_sites(sites: Sequence[SiteGraph], stream: Node | None = None) -> dict[Node, Node]:
    """Definitions, for `resolve`, that draw each of these sites from its distribution."""
    token = g.stream() if stream is None else stream
    for site in sites:
        check_can_draw(site)
    return define_sites(
        sites, lambda _, here, place: here.distribution.draw_node(place.token(token), here.shape)
    )
