"""A Metropolis-Hastings step on a single trace."""

from typing import TYPE_CHECKING, Any

from logjoint.errors import ModelError
from logjoint.graph.tracing import bind_data
from logjoint.modeling.models import Model, ModelFunction
from logjoint.modeling.site import LATENT, Site
from logjoint.traces import complaints
from logjoint.traces.single.cells import ALL, cells_in, drawn_terms, has_any
from logjoint.traces.single.constraints import Constraints, Pairs
from logjoint.traces.single.rerun import Impossible, Rerun
from logjoint.values import ValueTree
from logjoint.values.varname import PYTHON, suggestion

if TYPE_CHECKING:
    from logjoint.traces.single.trace import SingleTrace

_BLANK = Model(lambda: None)


def move(
    old: "SingleTrace", rng: Any, proposal: ModelFunction, args: tuple[Any, ...]
) -> tuple["SingleTrace", bool]:
    """See `mh`."""
    args = bind_data(args)
    forward, _ = _propose(proposal, (old, *args), rng, [])
    run = old.rerun(old.model, rng, Constraints([(s.address, s.value) for s in forward], PYTHON))
    run.stops_at_zero = True
    try:
        new = old.after(run)
    except Impossible:
        return old, False
    auxiliary = _auxiliary(new, run, forward)
    reverse, left = _propose(proposal, (new, *args), None, run.discard() + auxiliary)
    log_ratio = run.log_weight() + _log_density(reverse) - _log_density(forward)
    if left:
        log_ratio += _drawn_on_the_way_back(run, ValueTree(left), auxiliary)
    accepted = bool(-rng.standard_exponential() < log_ratio)
    return new if accepted else old, accepted


def _propose(
    proposal: ModelFunction, args: tuple[Any, ...], rng: Any, given: Pairs
) -> tuple[list[Site], Pairs]:
    """The proposal's latents, and what it did not take of the given values."""
    # It is run at once and never traced, so it needs no copy of what its code reads.
    model = _BLANK.replace(function=proposal.function, args=args)
    model.cache["traces"] = False
    run = Rerun(model, rng, Constraints(given, PYTHON))
    run.when_absent = complaints.NOT_CHANGED
    run.execute()
    return [site for site in run.visited if site.role is LATENT], run.constraints.unused()


def _log_density(sites: list[Site]) -> float:
    return sum([drawn_terms(site, ALL) for site in sites])


def _auxiliary(new: "SingleTrace", run: Rerun, proposed: list[Site]) -> Pairs:
    """What was proposed for variables that the model lacks, which must not be everything."""
    unused = run.constraints.unused()
    for name, _ in unused:
        if new.has_variable(name):
            raise ModelError(f"'{name}' {complaints.UNUSED}")
    if {name.names for name, _ in unused} >= {site.address.names for site in proposed}:
        names = (site.address for site in new.sites())
        near = suggestion(proposed[0].address, names) if proposed else ""
        raise ModelError(complaints.NO_LATENT + near)
    return unused


def _drawn_on_the_way_back(run: Rerun, left: ValueTree, auxiliary: Pairs) -> float:
    """The log density of old values that the reverse move leaves to be drawn from their priors."""
    total = 0.0
    for old, given, gone in run.removed():
        unproposed = cells_in(left, old)
        if has_any(unproposed & given):
            raise ModelError(f"'{old.address}' {complaints.NOT_UNDONE}")
        total += drawn_terms(old, unproposed & gone)
    for name, _ in auxiliary:
        if name in left:
            raise ModelError(f"'{name}' {complaints.NOT_UNDONE}")
    return total
