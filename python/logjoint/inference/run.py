"""`mcmc`: from a model to its draws."""

import os
from collections import deque
from typing import TYPE_CHECKING, Any

import numpy as np

from logjoint import _core
from logjoint.inference.checkpoint import Checkpoint
from logjoint.inference.crews import Crew, Inline, Threads
from logjoint.inference.interrupts import interruptibly, interrupts_held
from logjoint.inference.plan import Plan
from logjoint.inference.progress import Progress
from logjoint.inference.recording import Callback, Recording
from logjoint.inference.samplers import checked_sampler, whole_number
from logjoint.inference.segments import Schedule, Segment, State
from logjoint.modeling.models import Model, as_model
from logjoint.output import VNChain
from logjoint.output.formats import check_chain_type, convert

if TYPE_CHECKING:
    from concurrent.futures import Executor

# A callback hears of a draw before its chain is this many draws further on.
_CALLBACK_DRAWS = 25
# What other libraries call the arguments.
_OTHER_NAMES = {
    other: name
    for name, others in {
        "rng": "seed random_seed random_state key",
        "warmup": "tune burnin num_warmup iter_warmup",
        "draws": "samples num_samples iter_sampling",
        "chains": "num_chains",
        "threads": "cores parallel_chains",
        "init": "inits initvals",
        "progress": "progressbar progress_bar show_progress",
        "sampler=lj.NUTS(...) with target_accept": "target_accept adapt_delta",
    }.items()
    for other in others.split()
}


def mcmc(
    model: Model,
    sampler: Any = None,
    draws: int = 1000,
    warmup: int = 1000,
    chains: int = 4,
    thin: int = 1,
    rng: Any = None,
    init: Any = None,
    keep: Any = None,
    threads: int | None = None,
    executor: "Executor | None" = None,
    checkpoint: "str | os.PathLike[str] | None" = None,
    progress: bool | None = None,
    callback: Callback | None = None,
    chain_type: Any = VNChain,
    **unknown: Any,
) -> Any:
    """Draws from a model's posterior: `draws` kept from each chain, after `warmup` iterations.

    The default sampler is NUTS, with a Gibbs step for discrete latents that cannot be summed out.
    The same `rng` gives the same draws on any number of `threads`, on an `executor`, and when a
    `checkpoint` file resumes the run. `init` is a dict of some or all starting values, or a list of
    one for each chain. `keep` names the variables to store. `callback(chain, iteration, draw)` is
    called on this thread for each kept draw.

    Ctrl-C returns the draws so far, marked `incomplete`. If a chain or the callback raises, they
    are the `fit` attribute of the exception.
    """
    for name in unknown:
        hint = f": logjoint calls that {_OTHER_NAMES[name]}=" if name in _OTHER_NAMES else ""
        raise TypeError(f"mcmc has no argument {name!r}{hint}")
    model, sampler = as_model(model), checked_sampler(sampler)
    schedule = Schedule(
        whole_number("warmup", warmup, 0),
        whole_number("draws", draws, 1),
        whole_number("thin", thin, 1),
    )
    whole_number("the number of iterations", schedule.iterations, 1)
    chains = whole_number("chains", chains, 1, 100_000)
    _check_options(sampler, threads, executor, callback, chain_type)
    entropy = np.random.default_rng(rng).integers(2**63, size=2).tolist()
    plan = Plan(model, sampler, schedule, chains, init, entropy)
    recording = Recording(plan, keep)
    saved, resumed = None, list[Segment]()
    if checkpoint is not None:
        saved = Checkpoint(checkpoint, plan.identity(), schedule)
        plan.entropy, resumed = saved.open(entropy, rng is not None, plan.reproduces)
    recording.make_room()
    states = {segment.chain: segment.state for segment in resumed if segment.state is not None}
    crew = _crew(plan, states, threads, executor, callback is not None, saved is not None)
    run = _Run(
        plan, recording, saved, callback, Progress(progress, chains, warmup, schedule.iterations)
    )
    with interrupts_held():
        return _result(plan, recording, run.to_the_end(crew, resumed), threads, chain_type)


def _result(
    plan: Plan,
    recording: Recording,
    error: BaseException | None,
    threads: int | None,
    chain_type: Any,
) -> Any:
    if error is not None and not any(recording.counts):
        raise error
    result: Any = recording.transitions
    try:
        if plan.unpacks:
            result = recording.fit(incomplete=min(recording.counts) < plan.schedule.draws)
    except Exception:
        if error is None:
            raise
        raise error from error.__cause__
    if error is not None and not isinstance(error, KeyboardInterrupt):
        error.fit = convert(result, chain_type) if plan.unpacks else result  # type: ignore[attr-defined]
        error.add_note(f"The {sum(recording.counts):,} draws so far are this exception's `fit`.")
        raise error
    if not plan.unpacks:
        return result
    result.diagnose(threads).warn()
    return convert(result, chain_type)


def _check_options(
    sampler: Any, threads: Any, executor: Any, callback: Any, chain_type: Any
) -> None:
    check_chain_type(chain_type)
    if threads is not None:
        whole_number("threads", threads, 1)
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise TypeError(f"executor: expected a concurrent.futures.Executor, got {executor!r}")
    if callback is not None and not callable(callback):
        raise TypeError(
            f"callback: expected a function of (chain, iteration, draw), got {callback!r}"
        )
    is_opaque = hasattr(sampler, "step") and not hasattr(sampler, "transition_params_and_stats")
    if is_opaque and isinstance(chain_type, type) and chain_type is not list:
        raise TypeError(
            f"{type(sampler).__name__} has no transition_params_and_stats(transition), so it can "
            "only give its raw transitions: define that, or pass chain_type=list"
        )


def _crew(
    plan: Plan,
    states: dict[int, State],
    threads: int | None,
    executor: Any,
    calls_back: bool,
    saving: bool,
) -> Crew:
    if executor is not None:
        from logjoint.inference.remote import Remote

        # A Dask client is not an Executor, but it has one.
        executor = executor.get_executor() if hasattr(executor, "get_executor") else executor
        return Remote(executor, plan, states, plan.schedule.draws, plan.chains)
    inline = Inline(plan, states, _CALLBACK_DRAWS if calls_back else plan.schedule.draws, saving)
    if threads is None and plan.calls_python:
        threads = 1
    threads = min(_core.allowed_threads(threads or 0), plan.chains)
    return inline if threads == 1 else Threads(inline, threads)


class _Run:
    def __init__(
        self,
        plan: Plan,
        recording: Recording,
        checkpoint: Checkpoint | None,
        callback: Callback | None,
        progress: Progress,
    ) -> None:
        self._plan, self._recording, self._checkpoint = plan, recording, checkpoint
        self._callback, self._progress = callback, progress

    def to_the_end(self, crew: Crew, resumed: list[Segment]) -> BaseException | None:
        """Returns what stopped the run, if anything did."""
        error: BaseException | None = None
        try:
            self._advance_all(crew, resumed)
        except BaseException as raised:
            error = raised
        try:
            for segment in crew.dismiss():
                self._take(segment)
            if self._checkpoint is not None:
                self._checkpoint.write()
        except BaseException as raised:
            error = error or raised
        finally:
            self._progress.close()
        return error

    def _advance_all(self, crew: Crew, resumed: list[Segment]) -> None:
        iterations = self._plan.schedule.iterations
        for segment in resumed:
            self._take(segment._replace(state=None))
        finished = {segment.chain for segment in resumed if segment.iteration == iterations}
        waiting = deque(chain for chain in range(self._plan.chains) if chain not in finished)
        running = min(crew.hands, len(waiting))
        for _ in range(running):
            crew.submit(waiting.popleft())
        while running:
            segment = crew.collect()
            if segment.error is not None:
                self._take(segment)
                raise segment.error
            if segment.iteration < iterations:
                # Chains take turns, so that a run that is stopped has about as much of each. A
                # user's sampler may keep one chain's state in itself, so it runs them in order.
                (waiting.append if self._plan.is_built_in else waiting.appendleft)(segment.chain)
            try:
                running -= not waiting
                if waiting:
                    crew.submit(waiting.popleft())
            finally:
                self._take(segment)
            if self._callback is not None:
                interruptibly(self._recording.show, segment, self._callback)

    def _take(self, segment: Segment) -> None:
        self._recording.add(segment)
        if self._checkpoint is not None:
            self._checkpoint.add(segment)
        if segment.iteration:
            flags = (
                segment.stats.get("numerical_error", 0) if isinstance(segment.stats, dict) else 0
            )
            self._progress.update(segment.chain, segment.iteration, int(np.sum(flags)))
