"""Sequential Monte Carlo along a model's scan, with resampling and optional moves."""

from collections.abc import Callable
from dataclasses import dataclass
from math import log
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint import _core
from logjoint.inference.generated.assembly import where_run
from logjoint.inference.generated.memory import check_room
from logjoint.inference.progress import FilterProgress
from logjoint.modeling.models import Model, ModelFunction, as_model
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph
from logjoint.modeling.variables import assemble_variables
from logjoint.output import VNChain
from logjoint.output.variable import Variable
from logjoint.traces import Trace
from logjoint.traces.operations import particle_count


@dataclass(frozen=True, eq=False)
class SMCResult:
    """Weighted particles for the posterior, and an estimate of the log marginal likelihood.

    `log_weights` are normalised. `effective_sizes` has the effective number of particles at each
    step, before resampling.
    """

    trace: Any
    log_weights: NDArray[np.float64]
    log_evidence: float
    effective_sizes: NDArray[np.float64]

    def to_chain(self, rng: Any = 0) -> VNChain:
        """Latents and deterministics as one chain of equally weighted draws, in random order."""
        from logjoint.traces.particles.reading import compute

        rng, trace = np.random.default_rng(rng), self.trace
        chosen = rng.permutation(_core.resample(self.log_weights, rng.random())[0])
        kept = (Role.LATENT, Role.DETERMINISTIC)
        variables = assemble_variables(_as_drawn(s) for s in trace.program.sites if s.role in kept)
        arrays = compute(trace, "variables", [variable.value for variable in variables])
        draws = []
        for variable, array in zip(variables, arrays, strict=True):
            if np.isfinite(array).all():
                array = array.astype(variable.dtype, copy=False)
            draws.append(
                Variable(variable.address, array[None, chosen], variable.dims or (), variable.mask)
            )
        return VNChain(draws, {"lp": trace.score[None, chosen]}, coords=trace.model.coords)

    def to_arviz(self, rng: Any = 0) -> Any:
        """The draws of `to_chain` for ArviZ."""
        return self.to_chain(rng).to_arviz()

    def __repr__(self) -> str:
        return (
            f"SMCResult({self.trace.particles} particles, {len(self.effective_sizes)} steps, "
            f"log_evidence={self.log_evidence:.6g})"
        )


def _as_drawn(site: SiteGraph) -> SiteGraph:
    """The site with NaN for its value where it did not run."""
    if site.indices:
        raise site.error("its address differs by particle, so it has no place in a chain")
    return where_run(site)


def smc(
    model: Model,
    along: Any,
    particles: int = 1000,
    rng: Any = None,
    move: Callable[[np.random.Generator, Any, int], Trace] | None = None,
    progress: bool | None = None,
) -> SMCResult:
    """Filter along the scan of this name: draw a step's latents, weigh by its data, and resample.

    `move(rng, trace, t)` runs after each step's resampling, on a trace of steps 0 to t, and returns
    a trace. It must leave that trace's posterior unchanged, as `mh` does.
    """
    from logjoint.traces.particles.filtering import Filter, degenerate

    if move is not None and (isinstance(move, ModelFunction) or not callable(move)):
        raise TypeError(
            f"expected move to be a function move(rng, trace, t), got {move!r}. For a proposal, "
            "write lambda rng, trace, t: lj.mh(rng, trace, proposal, t)[0]"
        )
    rng, count = np.random.default_rng(rng), particle_count(particles)
    steps = Filter(as_model(model), along, count)
    check_room(steps.bytes_needed, "Use fewer particles")
    trace, pending = steps.start(rng)
    log_evidence, sizes = 0.0, np.empty(steps.length)
    bar = FilterProgress(progress, steps.length)
    try:
        for t in range(steps.length):
            trace, log_mean, sizes[t] = steps.advance(rng, trace, t, None if t else pending)
            log_evidence += log_mean
            if move is not None:
                trace = steps.checked(move(rng, trace, t), t)
            bar.update(0, t + 1, 0)
    finally:
        bar.close()
    trace, log_weights = steps.finish(rng, trace)
    log_weights = log_weights if steps.length else log_weights + pending
    ancestors, log_mean, _ = _core.resample(log_weights, 0.0)
    if ancestors is None:
        raise degenerate(f"after the last step of '{steps.track.prefix}'", log_mean)
    return SMCResult(trace, log_weights - log_mean - log(count), log_evidence + log_mean, sizes)
