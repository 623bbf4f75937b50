"""Warnings for models that have a density, but most likely not the one that was meant."""

import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from logjoint.distributions.family import Family
from logjoint.distributions.supports import Real
from logjoint.errors import levels_to_user
from logjoint.graph.node import Node, topological
from logjoint.graph.ops.formula import find_formula
from logjoint.graph.tracing import Data, Table, Traced
from logjoint.modeling.code_facts import reads_argument
from logjoint.modeling.site import Role
from logjoint.modeling.site_graph import SiteGraph

if TYPE_CHECKING:
    from logjoint.modeling.models import Model

# What is computed from unbounded values by these alone is unbounded too.
_LINEAR = frozenset(["add", "sub", "neg", "mul", "matmul", "view", "gather"])
_LONGEST_PREDICTOR = 100  # nodes

_Slips = Iterator[tuple[SiteGraph, str]]


def warn_of_slips(model: "Model", sites: Sequence[SiteGraph]) -> None:
    """Warn of the first slip of each kind."""
    for slips in (
        _forgotten_data(model, sites),
        _unbounded_parameters(sites, by_themselves=bool(model.spelling.origin)),
        _columns_against_vectors(model, sites),
    ):
        for site, problem in slips:
            text = f"site '{site.address.whole}'{problem} (at {site.line})"
            warnings.warn(text, stacklevel=levels_to_user())
            break


def named_data(model: "Model") -> dict[str, Any]:
    """The arguments, and the columns and items inside them, as the model's code would name them."""
    found = dict(model.arguments)
    for name, value in model.arguments.items():
        if isinstance(value, Table | dict):
            found |= {f"{name}[{key!r}]": value[key] for key in value}
    return found


def _forgotten_data(model: "Model", sites: Sequence[SiteGraph]) -> _Slips:
    """A latent that nothing depends on, beside data that looks meant for it, lacks its obs=."""
    arguments = model.arguments
    data = {
        name: value
        for name, value in named_data(model).items()
        if (isinstance(value, Data) and value.ndim and value.size)
        or (type(value) in (int, float) and name in arguments)
    }
    if not data or model.released:
        return
    given = {site.address.names for site in sites if site.role in (Role.OBSERVED, Role.FIXED)}
    is_prior_alone = not given and all(site.role is not Role.FACTOR for site in sites)
    suspects = {
        s.address.names: s for s in sites if s.role is Role.LATENT and s.address.names not in given
    }
    unread = [name for name in data if is_prior_alone and not reads_argument(model.function, name)]
    for names, site in reversed(suspects.items()):
        own = names[-1]
        meant = [own] if own in data and (np.ndim(data[own]) or own in unread) else []
        if is_prior_alone:
            meant += [name for name in data if name.endswith(f"[{own!r}]")]
            meant += [
                name
                for name in unread
                if np.ndim(data[name]) and site.shape in ((), data[name].shape)
            ]
        others = (s.log_density for s in sites if s.address.names != names)
        if not meant or site.value in topological(others):
            continue
        constants = _constants(site.log_density)
        for name in meant:
            if not any(np.array_equal(data[name], constant) for constant in constants):
                to_simulate = f", or pass None for {name} to simulate it" * (name in arguments)
                yield (
                    site,
                    (
                        f" is not observed, so the data {name} does not inform it. "
                        f"Add obs={name}{to_simulate}"
                    ),
                )


def _constants(root: Node) -> list[Any]:
    return [node.attr for node in topological([root]) if node.is_constant and node.shape]


def _unbounded_parameters(sites: Sequence[SiteGraph], by_themselves: bool) -> _Slips:
    """A latent, or a linear predictor, that may be any number is given for what cannot be."""
    unbounded = {
        site.value: site
        for site in sites
        if site.role is Role.LATENT and type(getattr(site.distribution, "support", None)) is Real
    }
    judged = set()  # A loop repeats its line.
    for site in sites if unbounded else ():
        family = site.distribution
        if not isinstance(family, Family) or (site.line, type(family)) in judged:
            continue
        judged.add((site.line, type(family)))
        for position, (name, value) in enumerate(family.parameters.items()):
            if type(value) is not Traced:
                continue
            fault = find_formula(f"{family.formula}.logpdf").find_invalid(position, -1.0)
            if fault and (source := unbounded.get(value.node)):
                yield (
                    site,
                    (
                        f": {name} must be {fault[1]}, but is the latent "
                        f"'{source.address.whole}', which may be any number. Check the order "
                        "of the arguments, or give that latent a prior within bounds"
                    ),
                )
            elif fault and not by_themselves and (source := _linear_in(value.node, unbounded)):
                link = {"probs": "logits=", "rate": "np.exp, or log_rate= for a Poisson"}
                yield (
                    site,
                    (
                        f": {name} must be {fault[1]}, but is linear in the latent "
                        f"'{source.address.whole}', and so may be any number. Check the order "
                        f"of the arguments, or use {link.get(name, 'np.exp')}"
                    ),
                )


def _linear_in(root: Node, unbounded: dict[Node, SiteGraph]) -> SiteGraph | None:
    """One of the latents, if the node is a linear function of those latents alone."""
    found, pending = None, [root]
    for _ in range(_LONGEST_PREDICTOR):
        if not pending:
            return found
        node = pending.pop()
        varying = [arg for arg in node.args if not arg.is_constant]
        if node in unbounded:
            found = unbounded[node]
        elif node.op not in _LINEAR or (node.op in ("mul", "matmul") and len(varying) > 1):
            return None
        pending += varying
    return None


def _columns_against_vectors(model: "Model", sites: Sequence[SiteGraph]) -> _Slips:
    """Where no obs= fixes the shape, a column of data against a vector gives n² terms."""
    for name, column in named_data(model).items():
        shape: Any = column.shape if isinstance(column, Data | Table) else ()
        if len(shape) != 2 or shape[1] != 1 or (n := shape[0]) < 2:
            continue
        values = np.ravel(column[column.columns[0]] if isinstance(column, Table) else column)

        def reads(node: Node, values: Any = values) -> bool:
            return any(np.array_equal(values, constant.ravel()) for constant in _constants(node))

        for site in sites:
            is_free = site.role is Role.FACTOR or site.shape == (n, n)
            for node in topological([site.log_density]) if is_free else ():
                if node.shape != (n, n):
                    continue
                vectors = [arg for arg in node.args if arg.shape == (n,)]
                has_column = any(arg.shape == shape and reads(arg) for arg in node.args)
                if vectors and has_column and not any(map(reads, vectors)):
                    yield (
                        site,
                        (
                            f": the data {name} is a column of shape {shape}, and meets a vector, "
                            f"which gives a term for each of {n} x {n} pairs. Use "
                            f"{name}.ravel(); or, if all pairs are meant, vector[None, :]"
                        ),
                    )
