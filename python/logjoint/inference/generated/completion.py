"""From a sampler's flat draws to a fit: every kept variable, with the generated quantities."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.errors import ModelError
from logjoint.graph.collector import collector_paused
from logjoint.graph.compile import compile_function
from logjoint.graph.node import Node
from logjoint.inference.generated import assembly
from logjoint.inference.generated.batches import BatchedVariables, Results
from logjoint.inference.generated.pointwise import pointwise_log_likelihood
from logjoint.modeling.definitions import draw_sites, resolve
from logjoint.modeling.site import Role
from logjoint.modeling.symbolic import ModelGraph
from logjoint.modeling.variables import Variable as Assembled
from logjoint.modeling.variables import as_tree
from logjoint.output import VNChain
from logjoint.output.records import stack_statistics
from logjoint.values import ValueTree, VarName

Statistics = Mapping[str, NDArray[Any]] | Sequence[Sequence[Mapping[str, Any]]]


class Completion:
    """How to complete the draws of one run.

    `values` gives each latent that the sampler moves as a function of its flat vector `x`, and
    `summed` a draw of each that was summed out. Every other latent is a generated quantity. With
    `lp`, that function of `x` becomes the statistic of the same name.
    """

    @collector_paused()
    def __init__(
        self,
        graph: ModelGraph,
        x: Node,
        values: Mapping[VarName, Node],
        summed: Mapping[VarName, Node] | None = None,
        keep: Iterable[Any] | None = None,
        lp: Node | None = None,
    ) -> None:
        self.graph, self.x, self.has_lp = graph, x, lp is not None
        given, latents = {**values, **(summed or {})}, graph.latents
        self._moved_sites = [site for site in latents if site.address in values]
        self._definitions = {
            site.value: given[site.address] for site in latents if site.address in given
        }
        self._definitions |= draw_sites([site for site in latents if site.address not in given])
        variables = _kept_variables(graph, keep)
        if lp is not None:
            variables.append(Assembled(VarName("lp"), lp, None, None, np.dtype(float), []))
        self.program = BatchedVariables([x], variables, self._definitions)
        self.bytes_per_draw = self.program.bytes_per_draw

    @cached_property
    def _moved(self) -> tuple[list[Assembled], Any]:
        variables = self.graph.variables(self._moved_sites)
        outputs = resolve([variable.value for variable in variables], self._definitions)
        return variables, compile_function([self.x], outputs)

    def moved(self, flat: NDArray[np.float64]) -> ValueTree:
        """One draw of only what the sampler moves."""
        variables, function = self._moved
        return as_tree(variables, function(flat), self.graph.model.spelling)

    def store(self, chains: int, draws: int, entropy: int = 0) -> "DrawStore":
        """Room for a run's draws, or a MemoryError.

        `entropy` seeds the random streams only if the sampler moves nothing, so that the draws
        themselves cannot.
        """
        return DrawStore(self, chains, draws, 0 if self.x.size else entropy)

    @cached_property
    def chain_options(self) -> dict[str, Any]:
        """What every VNChain of this run knows of the model."""
        moved = {site.address.names: site.address for site in self._moved_sites}
        return {
            "coords": self.graph.coords,
            "observed": assembly.observed_data(self.graph),
            "sampled": [str(address.whole) for address in moved.values()],
            "pointwise": partial(pointwise_log_likelihood, self.graph.model),
        }


def _kept_variables(graph: ModelGraph, keep: Iterable[Any] | None) -> list[Assembled]:
    if keep is None:
        return assembly.whole_variables(
            graph, lambda s: s.role in (Role.LATENT, Role.DETERMINISTIC)
        )
    choice = assembly.choose(graph, keep)
    variables = assembly.whole_variables(graph, lambda site: site.address.whole in choice)
    variables = [variable for variable in variables if variable.address in choice]
    if not variables:
        raise ModelError("keep is empty: name the variables to store, or leave it out to store all")
    return [assembly.only_chosen(variable, choice) for variable in variables]


class _Chain:
    """The draws that wait for a batch to fill, and the chain's random stream."""

    def __init__(self, rows: int, dimension: int) -> None:
        self.batch = np.empty((rows, dimension))
        self.waiting = 0
        self.stored = 0
        self.rng: np.random.Generator | None = None


class DrawStore:
    """Completes draws as they arrive, so that the flat ones need not be kept.

    Batches always start at the same draws, so the result does not depend on how they arrive.
    """

    def __init__(self, completion: Completion, chains: int, draws: int, entropy: int) -> None:
        advice = "Name the variables to store with keep=[...], or ask for fewer draws with thin=."
        self._results = Results(completion.program, chains, draws, advice)
        self._completion, self._entropy = completion, entropy
        rows = completion.program.rows(draws)
        self._chains = [_Chain(rows, completion.x.size) for _ in range(chains)]

    def append(self, chain: int, flat: NDArray[np.float64]) -> None:
        """Adds the (n, dimension) next draws of a chain. Chains may use different threads."""
        state = self._chains[chain]
        while len(flat):
            count = min(len(flat), len(state.batch) - state.waiting)
            if count == len(state.batch):
                self._complete(chain, flat[:count])
            else:
                state.batch[state.waiting : state.waiting + count] = flat[:count]
                state.waiting += count
                if state.waiting == len(state.batch):
                    self._complete(chain, state.batch)
            flat = flat[count:]

    def _complete(self, chain: int, batch: NDArray[np.float64]) -> None:
        state = self._chains[chain]
        batch = np.ascontiguousarray(batch)
        if state.rng is None and self._completion.program.is_random:
            import hashlib

            digest = int.from_bytes(hashlib.sha256(batch.tobytes()).digest())
            state.rng = np.random.default_rng([digest, chain, self._entropy])
        # If this fails, as when it is interrupted, the chain ends at the batch before.
        state.waiting = 0
        self._results.fill(chain, state.stored, [batch], state.rng)
        state.stored += len(batch)

    def finish(
        self, stats: Statistics, *, chains: Sequence[int] | None = None, **options: Any
    ) -> VNChain:
        """The chains, or those numbered, cut to the shortest. The options are a VNChain's."""
        numbers = list(range(len(self._chains)) if chains is None else chains)
        for chain in numbers:
            if (state := self._chains[chain]).waiting:
                self._complete(chain, state.batch[: state.waiting])
        draws = min(self._chains[chain].stored for chain in numbers)
        if not isinstance(stats, Mapping):
            stats = stack_statistics([chain[:draws] for chain in stats])
        stats = {name: array[:, :draws] for name, array in stats.items()}
        in_a_row = slice(numbers[0], numbers[-1] + 1)
        is_slice = numbers == list(range(len(self._chains))[in_a_row])
        variables = self._results.variables(in_a_row if is_slice else numbers, draws)
        if self._completion.has_lp:
            lp = variables.pop().draws
            stats = {"lp": lp} | stats | {"lp": lp}
        return VNChain(variables, stats, **self._completion.chain_options, **options)
