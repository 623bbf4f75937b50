"""A model's graph, with what trace operations need to know about it and what they have compiled."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from logjoint.graph import build as g
from logjoint.graph.node import Node, topological
from logjoint.graph.tracing import as_node
from logjoint.modeling import parts
from logjoint.modeling.models import Model
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import Loop, SiteGraph
from logjoint.modeling.symbolic import trace_model
from logjoint.traces.particles.flags import NO, YES, both, choose
from logjoint.values import VarName

if TYPE_CHECKING:
    from logjoint.traces.particles.views import TraceView

Built = TypeVar("Built")

_MOST_COMPILED = 128

STEPS_SO_FAR = g.placeholder((), "steps so far")


def placeholders(nodes: Sequence[Node]) -> set[Node]:
    """The inputs that these nodes depend on."""
    return {node for node in topological(nodes) if node.op == "placeholder"}


class Track:
    """An outermost loop whose steps are stored as a history.

    The columns are the step's latents, and then each carry that is not just one of those.
    """

    def __init__(self, number: int, loop: Loop, sites: list[SiteGraph]) -> None:
        self.number, self.loop, self.sites = number, loop, sites
        self.latents = [site for site in loop.sites if site.role is Role.LATENT]
        self.columns = list(dict.fromkeys([*(s.value for s in self.latents), *loop.carries_out]))
        self.names = {site.address.names for site in sites}
        self.prefix = loop.name or VarName()
        self.shortcuts: dict[Any, Any] = {}  # By proposal, for the moves of a filter along it.
        # For a site that is latent in some steps or cells only, this step's flags for those.
        self.free = {
            site.value: loop.row(as_node(site.partial[2].roles == parts.LATENT))
            for site in self.latents
            if site.partial is not None
        }

    @cached_property
    def stacked_columns(self) -> list[Node]:
        """The columns for all steps, in the model's graph."""
        return self.loop.run(self.columns)[1]

    @cached_property
    def inputs(self) -> set[Node]:
        """The placeholders of the model's graph that stand for this loop's latents."""
        return {site.value for site in self.sites if site.role is Role.LATENT}

    @cached_property
    def reach(self) -> float:
        """How many steps after an edited one can have another density or carry."""
        loop = self.loop
        needs = [placeholders([carry]) for carry in loop.carries_out]
        changed, steps = {site.value for site in self.latents}, 0
        while changed := {
            c for c, need in zip(loop.carries_in, needs, strict=True) if need & changed
        }:
            steps += 1
            if steps > len(needs):
                return inf
        return steps

    def step_entry(self, address: VarName) -> Any:
        """The entry of an address's index that names a step of this loop; None if there is none."""
        head = self.prefix.index
        is_inside = address.names in self.names and address.index[: len(head)] == head
        return address.index[len(head)] if is_inside and len(address.index) > len(head) else None

    def step_slot(self, address: VarName) -> int:
        """How many dynamic entries of an address come before its step."""
        before = address.index[: len(self.prefix.index)]
        return sum(type(entry) is not int for entry in before)


class Argument(NamedTuple):
    """An argument that is an input of the graph, not a constant in it."""

    node: Node
    varies: bool  # Whether each particle has its own.


class Program:
    """`model` has symbols for the `arguments`, and `views` for the arguments that are traces."""

    def __init__(
        self,
        model: Model,
        arguments: dict[str, Argument],
        views: "dict[str, TraceView]",
        sites: list[SiteGraph],
        retval: Any,
    ) -> None:
        self.model, self.arguments, self.views = model, arguments, views
        self.sites, self.retval = sites, retval
        self.by_names: dict[tuple[str, ...], list[SiteGraph]] = {}
        loops: dict[Loop, list[SiteGraph]] = {}
        for site in sites:
            self.by_names.setdefault(site.address.names, []).append(site)
            if site.loop is not None and not site.loop.is_branched:
                loops.setdefault(site.loop, []).append(site)
        self.tracks = [Track(number, *pair) for number, pair in enumerate(loops.items())]
        # The latents that are stored as plain arrays.
        self.top = [site for site in sites if site.role is Role.LATENT and site.loop not in loops]
        self.dependents: list[Any] = []  # Programs of models that read traces of this one.
        self.is_unfinished = False  # Whether its last loop ends at `STEPS_SO_FAR`.
        self._built: dict[Hashable, Any] = {}

    def built(self, key: Hashable, build: Callable[..., Built], *arguments: Any) -> Built:
        """`build(*arguments)`, called only the first time that this key is asked for."""
        try:
            return self._built[key]
        except KeyError:
            pass
        if len(self._built) >= _MOST_COMPILED:
            self._built.pop(next(iter(self._built)), None)
        return self._built.setdefault(key, build(*arguments))

    @cached_property
    def latent_names(self) -> set[tuple[str, ...]]:
        """The variables that have a latent site."""
        return {site.address.names for site in self.sites if site.role is Role.LATENT}

    def track_of(self, address: VarName) -> Track | None:
        """The loop that holds all of an address's variable, with addresses that count its steps."""
        for track in self.tracks:
            if address.names in track.names and not track.prefix.is_dynamic:
                sites = self.by_names[address.names]
                counts_steps = all(
                    s.step and bool(s.step.indices) == bool(s.indices) for s in sites
                )
                return track if counts_steps and all(s.loop is track.loop for s in sites) else None
        return None

    def length_of(self, number: int) -> Node:
        """How many steps a loop has."""
        is_open = self.is_unfinished and number == len(self.tracks) - 1
        return STEPS_SO_FAR if is_open else g.constant(float(self.tracks[number].loop.length))

    def sites_after(self, track: Track) -> list[SiteGraph]:
        """The sites that run once a loop has ended."""
        return self.sites[self.sites.index(track.sites[-1]) + 1 :]

    def before(self, track: Track) -> "Program":
        """The model up to the start of a loop."""
        return self.built(
            ("before", track.number), self._cut, self.sites.index(track.sites[0]), None
        )

    def so_far(self, track: Track) -> "Program":
        """The model up to a step of a loop that is known only at run time, `STEPS_SO_FAR`."""

        def build() -> Program:
            through = self.through(track, track.loop.length)
            sites = [_if_reached(s) if s.loop is track.loop else s for s in through.sites]
            program = Program(self.model, self.arguments, self.views, sites, through.retval)
            program.is_unfinished = True
            return program

        return self.built(("so far", track.number), build)

    def through(self, track: Track, length: int) -> "Program":
        """The model up to the end of a loop's first steps. It returns the loop's outputs."""
        if length == track.loop.length:
            end = self.sites.index(track.sites[-1]) + 1
            return self.built(("through", track.number), self._cut, end, track.loop.outputs)
        # Only the latest length is kept: a filter never comes back to one.
        latest = self.built(("shortened", track.number), dict[int, Program])
        if (program := latest.get(length)) is None:
            graph = trace_model(self.model, dynamic=True, until=(track.loop.number, length))
            program = Program(self.model, self.arguments, self.views, graph.sites, graph.retval)
            latest.clear()
            latest[length] = program
        return program

    def _cut(self, end: int, retval: Any) -> "Program":
        return Program(self.model, self.arguments, self.views, self.sites[:end], retval)


def _if_reached(site: SiteGraph) -> SiteGraph:
    steps = np.arange(site.shape[0]) if site.mask is None else np.nonzero(site.mask)[0]
    reached = g.apply("less", steps.astype(float), STEPS_SO_FAR)
    return replace(
        site,
        active=both(reached, site.active or YES),
        log_density=choose(reached, site.log_density, NO),
    )


def is_steady(site: SiteGraph) -> bool:
    """Whether no edit can change where the site runs."""
    return site.active is None or STEPS_SO_FAR in site.active.args
