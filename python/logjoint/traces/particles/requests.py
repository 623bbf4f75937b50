"""Constraints and selections as inputs of a graph, so that new ones compile nothing."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph.tracing.concrete import lasting
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph
from logjoint.traces import complaints
from logjoint.traces.choice_maps import as_choices
from logjoint.traces.choices import MARKER, Choice, per_particle_address
from logjoint.traces.masks import along_leading
from logjoint.traces.particles.checks import in_particle
from logjoint.traces.particles.entries import Entry, Table
from logjoint.traces.particles.flags import YES
from logjoint.traces.particles.plan import Plan
from logjoint.traces.particles.programs import Program, Track
from logjoint.traces.selection import nothing_selected, selected_names
from logjoint.values import VarName, indices
from logjoint.values.indices import RunTimeIndex
from logjoint.values.nearby import Nearby
from logjoint.values.varname import suggestion

# More constraints or selected cells than this in one variable are laid out as one array with flags.
_MOST_APART = 8


def constraints_for(program: Program, constraints: Any, particles: int) -> list[Choice]:
    """Checked constraints, each known to have a particle axis or not, with indices as inputs."""
    groups: dict[Hashable, list[Choice]] = {}
    for choice in as_choices(constraints, particles, program.model.spelling):
        check_constrainable(program, choice.address)
        choice = _settled(program, choice, particles)
        if not choice.value.size:
            continue
        rank = len(indices.spanning(choice.address.index, _shape(choice)))
        groups.setdefault((choice.address.names, rank, bool(choice.indices)), []).append(choice)
    return _as_inputs(groups.values(), particles)


def check_constrainable(program: Program, address: VarName) -> None:
    """ModelError unless the address's variable has a latent site."""
    if address.names in program.latent_names:
        return
    if any(site.distribution for site in program.by_names.get(address.names, ())):
        raise ModelError(f"'{address}' {complaints.OBSERVED}")
    near = suggestion(address, (site.address for site in program.sites))
    raise ModelError(f"'{address}' {complaints.UNUSED}{near}")


def _shape(choice: Choice) -> tuple[int, ...]:
    return choice.value.shape[1 if choice.is_batched else 0 :]


def _settled(program: Program, choice: Choice, particles: int) -> Choice:
    address, value, is_batched = choice.address, np.asarray(choice.value), choice.is_batched
    if value.dtype.kind not in "fiub":
        raise ModelError(f"expected numbers for '{address}', got {choice.value!r}")
    if is_batched is None:
        sites = (s for s in program.by_names[address.names] if s.role is Role.LATENT)
        ranks = {len(indices.spanning(site.address.index, site.shape)) for site in sites}
        selected = sum(type(entry) is indices.OpenRange for entry in address.index) + len(
            address.shape
        )
        rank = len(address.index) + value.ndim - selected
        is_batched = rank - 1 in ranks and value.shape[:1] == (particles,)
        if not is_batched and rank not in ranks:
            raise ModelError(
                f"'{address}' is constrained to shape {value.shape}: expected its site's shape, "
                f"with or without a first axis of {particles} particles"
            )
    shape, flag = value.shape[1 if is_batched else 0 :], choice.flag
    if isinstance(choice.value, np.ma.MaskedArray):
        flag = np.broadcast_to(~np.ma.getmaskarray(choice.value), (particles, *shape))
    if flag is not None and np.shape(flag) != (particles, *shape)[: np.ndim(flag)]:
        raise ModelError(
            f"the mask of '{address}' has flags of shape {np.shape(flag)}, expected one a particle"
        )
    address = address.with_index(indices.close_by_value(address.index, shape))
    if shape[: len(address.shape)] != address.shape:
        raise ModelError(
            f"'{address}' selects shape {address.shape}, but its value has shape {shape}"
        )
    # A copy, since a trace may keep the array itself.
    value = lasting(value, np.float64)
    return Choice(address, choice.indices, value, flag, is_batched)


def _as_inputs(
    groups: Iterable[list[Choice]], particles: int, may_overlap: bool = False
) -> list[Choice]:
    """The choices of some variables, in few enough forms that a graph stays small."""
    choices = []
    for group in groups:
        is_merged = len(group) > _MOST_APART and not group[0].indices
        choices += [_merged(group, particles, may_overlap)] if is_merged else group
    return list(map(_with_index_inputs, choices))


def _merged(group: Sequence[Choice], particles: int, may_overlap: bool) -> Choice:
    """One choice over the smallest box that holds them all."""
    grids = [indices.mesh(indices.spanning(c.address.index, _shape(c))) for c in group]
    box = tuple(
        range(min(map(np.min, axis)), max(map(np.max, axis)) + 1)
        for axis in zip(*grids, strict=True)
    )
    shape = (particles, *map(len, box))
    value, flag = np.zeros(shape), np.zeros(shape, dtype=bool)
    for choice, grid in zip(group, grids, strict=True):
        where: Any = (
            slice(None),
            *(cells - axis.start for cells, axis in zip(grid, box, strict=True)),
        )
        own = True if choice.flag is None else along_leading(choice.flag, len(_shape(choice)) + 1)
        if not may_overlap and (twice := np.argwhere(flag[where] & own)).size:
            raise in_particle(choice.address, complaints.CONSTRAINED_TWICE, twice[0, 0])
        value[where] = np.where(own, choice.value, value[where])
        flag[where] |= own
    return Choice(group[0].address.with_index(box), (), value, None if flag.all() else flag)


def _with_index_inputs(choice: Choice) -> Choice:
    """Each integer of the address moved to `indices`, where it is shared by all the particles."""
    given, index = iter(choice.indices), choice.address.index
    keys = tuple(
        e if type(e) is int else next(given) for e in index if type(e) in (int, RunTimeIndex)
    )
    marked = tuple(MARKER if type(entry) in (int, RunTimeIndex) else entry for entry in index)
    return choice._replace(address=choice.address.with_index(marked), indices=keys)


def selection_for(
    program: Program, selection: Any, particles: int, latent_only: bool
) -> list[Choice]:
    """A selection in the form of constraints that have no values."""
    sites = program.built(("selectable", latent_only), _selectable, program, latent_only)
    groups: dict[Hashable, list[Choice]] = {}
    for top in selected_names(selection, program.model.spelling):
        address, arrays = per_particle_address(top, particles)
        found = next((site for site in sites.near(address) if _may_lie_under(site, address)), None)
        if found is None:
            kind = "a latent" if latent_only else "a scored"
            raise nothing_selected(top, (site.address for site in program.sites), kind)
        # A scan's steps stay apart, so that those between them are not evaluated.
        is_cell = found.loop is None and bool(address.index) and indices.is_single(address.index)
        key = (address.names, len(address.index)) if is_cell else len(groups)
        choice = Choice(address, arrays, np.zeros(address.shape), None, False)
        groups.setdefault(key, []).append(choice)
    return _as_inputs(groups.values(), particles, may_overlap=True)


def _selectable(program: Program, latent_only: bool) -> Nearby[SiteGraph]:
    sites = (s for s in program.sites if (s.role is Role.LATENT if latent_only else s.is_scored))
    return Nearby([(site.address, site) for site in sites])


def _may_lie_under(site: Any, top: VarName) -> bool:
    if site.address.names[: len(top.names)] != top.names:
        return False
    index = indices.spanning(site.address.index, site.shape)
    pairs = zip(top.index, index, strict=False)
    return len(top.index) <= len(index) and all(
        type(own) is not int
        or type(its) not in (int, range)
        or own in (its if type(its) is range else (its,))
        for own, its in pairs
    )


def outline(choices: Sequence[Choice]) -> Hashable:
    """All that the graph for these choices depends on."""
    return tuple(
        (
            choice.address,
            tuple(getattr(key, "shape", None) for key in choice.indices),
            choice.value.shape,
            choice.is_batched,
            None if choice.flag is None else choice.flag.ndim,
        )
        for choice in choices
    )


def feed(plan: Plan, choices: Sequence[Choice], field: str) -> Table:
    """Entries whose nodes are inputs, taken from the list of choices in this field of a Call."""

    def entry(number: int, choice: Choice) -> Entry:
        def own(call: Any) -> Choice:
            return getattr(call, field)[number]

        def key_input(slot: int, key: Any) -> Any:
            return plan.input(
                np.shape(key)[1:], lambda call: own(call).indices[slot], type(key) is not int
            )

        keys = tuple(key_input(slot, key) for slot, key in enumerate(choice.indices))
        value = plan.input(_shape(choice), lambda call: own(call).value, bool(choice.is_batched))
        flag = (
            YES
            if choice.flag is None
            else plan.input(choice.flag.shape[1:], lambda call: own(call).flag)
        )
        return Entry(choice.address, keys, value, flag)

    return Table(entry(number, choice) for number, choice in enumerate(choices))


def steps_of(program: Program, choices: Sequence[Choice]) -> tuple[Track | None, list[Any]]:
    """The loop that all these choices lie in, if they name few of its steps, and those steps."""
    tracks, steps = set(), []
    for choice in choices:
        names, index = choice.address.names, choice.address.index
        under = (sites for each, sites in program.by_names.items() if each[: len(names)] == names)
        tracks |= {program.track_of(sites[0].address) for sites in under}
        track = next(iter(tracks), None)
        if track is None or len(tracks) > 1 or len(index) <= (at := len(track.prefix.index)):
            return None, []
        if any(type(entry) is not RunTimeIndex for entry in index[:at]):
            return None, []
        if type(index[at]) is RunTimeIndex and np.ndim(choice.indices[at]) <= 1:
            steps.append(choice.indices[at])
        elif type(index[at]) is range and 0 < len(index[at]) <= track.loop.length // 4:
            steps += index[at]
        else:
            return None, []
    return next(iter(tracks), None), steps
