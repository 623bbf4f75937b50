"""Giving a model's latents their draws from a fit, once it is sure that they are the same ones."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.graph import build as g
from logjoint.graph.node import Node
from logjoint.graph.tracing.cells import pick
from logjoint.inference.generated import assembly
from logjoint.inference.generated.batches import BatchedVariables, Results
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph
from logjoint.modeling.symbolic import ModelGraph
from logjoint.modeling.variables import Variable as Assembled
from logjoint.modeling.variables import assemble_variables
from logjoint.output import VNChain
from logjoint.output.choosing import Choice
from logjoint.output.variable import Variable, as_labels, label_texts, without_mask
from logjoint.values.varname import suggestion

Flags = NDArray[np.bool_]


class FittedLatents:
    """The wanted latents of a model, as functions of one draw of a fit.

    `values` has a node for each site that the fit supplies, wholly or in part, and `fresh` flags
    the elements that `new` names instead.
    """

    def __init__(
        self, graph: ModelGraph, fit: VNChain, wanted: Collection[SiteGraph], new: Choice | None
    ) -> None:
        self.values: dict[SiteGraph, Node] = {}
        self.fresh: dict[SiteGraph, Flags] = {}
        self._fit, self._new = fit, new
        self._coords = {dim: as_labels(labels) for dim, labels in graph.coords.items()}
        self._inputs: dict[Node, NDArray[Any]] = {}
        names = {site.address.names for site in wanted}
        relevant = [site for site in assembly.named_sites(graph) if site.address.names in names]
        for variable in assemble_variables(relevant):
            if sites := [s for s in variable.sites if s.role is Role.LATENT and s in wanted]:
                self._add(variable, sites)

    def _add(self, variable: Assembled, sites: list[SiteGraph]) -> None:
        shape, new = variable.value.shape, self._new
        fresh = np.zeros(shape, dtype=bool)
        if new is not None and variable.address in new:
            named = new.cells(variable.address, shape)
            fresh = ~fresh if named is None else named
        places = {
            site: np.arange(variable.value.size).reshape(shape)
            if variable.address.index
            else assembly.positions(site, shape)
            for site in sites
        }
        needed, has_fresh = np.zeros(shape, dtype=bool), fresh.any()
        for site, cells in places.items():
            needed.flat[cells] = True
            if has_fresh and (flags := fresh.reshape(-1)[cells]).any():
                self.fresh[site] = np.asarray(flags)
        needed &= ~fresh
        if variable.value.size == 0:
            self.values |= {site: g.zeros(site.shape) for site in sites}
        if not needed.any():
            return
        source = self._source(variable, sites[0], needed, whole=not has_fresh)
        node = g.placeholder(source.shape, source.name)
        self._inputs[node] = source.draws
        moved = np.zeros(shape, dtype=np.intp)
        box = tuple(map(slice, np.minimum(shape, source.shape)))
        moved[box] = np.arange(node.size).reshape(node.shape)[box]
        for site, cells in places.items():
            self.values[site] = pick(node, moved.reshape(-1)[cells])

    def _source(self, variable: Assembled, site: SiteGraph, needed: Flags, whole: bool) -> Variable:
        """The fit's draws of a variable, if they have the needed cells under the same labels."""
        address, shape = assembly.stored_address(variable), variable.value.shape
        mend = "" if self._new is None else f". To draw it afresh, pass new=['{address}']"
        source = self._fit.variables.get(address)
        if source is None:
            if address in self._fit.observed:
                raise site.error(f"it was observed in the fit, and has no data here{mend}")
            hint = (
                suggestion(address, self._fit.variables).rstrip("?") or " (did keep= leave it out?)"
            )
            raise site.error(f"the fit has no draws of it{hint}{mend}")
        if len(source.shape) != len(shape) or (whole and source.shape != shape):
            raise site.error(f"it has shape {shape} here, but {source.shape} in the fit{mend}")
        stored = np.zeros(shape, dtype=bool)
        box = tuple(map(slice, np.minimum(shape, source.shape)))
        stored[box] = True if source.present is None else source.present[box]
        if len(lacking := np.argwhere(needed & ~stored)):
            cell = address.with_index(tuple(lacking[0].tolist()))
            raise site.error(f"the fit has no draws of '{cell}'{mend}")
        for axis, dim in enumerate(variable.dims or ()):
            used = np.flatnonzero(needed.any(axis=tuple(set(range(len(shape))) - {axis})))
            ours = _labels(self._coords, dim, shape[axis], used)
            theirs = _labels(self._fit.coords, source.axis_names[axis], source.shape[axis], used)
            for our, their in zip(ours, theirs, strict=False):
                if our != their:
                    raise site.error(
                        f"its labels along '{dim}' have changed: {our!r} stands where the fit has "
                        f"{their!r}. Give the labels in the fit's order{mend}"
                    )
        return source

    def compute(
        self,
        variables: Sequence[Assembled],
        definitions: Mapping[Node, Node],
        rng: np.random.Generator | None = None,
    ) -> list[Variable]:
        """The variables for each draw of the fit."""
        inputs = self._inputs or {g.placeholder(()): np.zeros((self._fit.chains, self._fit.draws))}
        program = BatchedVariables(list(inputs), variables, definitions)
        advice = "Use fewer draws, or take the data a part at a time."
        results = Results(program, self._fit.chains, self._fit.draws, advice)
        step = program.rows(self._fit.draws)
        for chain in range(self._fit.chains):
            for first in range(0, self._fit.draws, step):
                rows = (chain, slice(first, first + step))
                results.fill(chain, first, [without_mask(a[rows]) for a in inputs.values()], rng)
        return results.variables()


def _labels(coords: Mapping[str, Any], dim: str | None, length: int, used: Any) -> list[str]:
    labels = coords.get(dim) if dim is not None else None
    return label_texts(labels[used]) if labels is not None and len(labels) == length else []


def like(fit: VNChain, variables: Sequence[Variable], graph: ModelGraph) -> VNChain:
    """A result with one draw for each of the fit's."""
    return VNChain(
        variables,
        start=fit.iterations.start,
        thin=fit.iterations.step,
        coords=graph.coords,
        sampled=(),
        incomplete=fit.incomplete,
    )
