"""Faults that show only in a model's whole graph."""

from collections.abc import Collection, Sequence
from math import isnan
from typing import TYPE_CHECKING

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph.evaluate import evaluate
from logjoint.graph.node import Node, topological
from logjoint.modeling.site import DataError, Role
from logjoint.modeling.site_graph import SiteGraph
from logjoint.modeling.slips import named_data, warn_of_slips
from logjoint.values import VarName
from logjoint.values.varname import PYTHON, suggestion

if TYPE_CHECKING:
    from logjoint.modeling.models import Model


def check_graph(model: "Model", sites: Sequence[SiteGraph], dynamic: bool) -> None:
    """ModelError for the first site that can have no finite density, or no fixed address."""
    scored = [site for site in sites if site.is_scored and site.failure is None]
    tainted = _reached_by_nan(
        topological(x.log_density for x in scored if x.log_density.may_read_nan)
    )
    for site in scored:
        terms = site.log_density
        if terms in tainted and not _is_finite_somewhere(terms):
            raise site.error(f"its density is computed from NaN{_nan_source(model)}", DataError)
        if terms.is_constant and site.role is Role.OBSERVED and (terms.attr == -np.inf).any():
            raise site.error(
                "the observation has probability zero, whatever the parameters", DataError
            )
    if not dynamic:
        warn_of_slips(model, sites)
        for site in sites:
            if site.indices:
                raise site.error(
                    "its address depends on a sampled value, which only traces allow. Sample an "
                    "array at a fixed address and index that"
                )


def check_coords(labelled: Collection[str], used: Collection[str]) -> None:
    """Labels may be to spare, but not under a near miss for a dim that has none."""
    bare = [VarName.from_fields((dim,), (), (), PYTHON) for dim in used if dim not in labelled]
    for dim in labelled if bare else ():
        if dim not in used and (
            near := suggestion(VarName.from_fields((dim,), (), (), PYTHON), bare)
        ):
            raise ModelError(f"with_coords labels '{dim}', which is no site's dim{near}")


def _reached_by_nan(order: Sequence[Node]) -> set[Node]:
    """Constants that hold NaN, and what is computed from them. A `where` may be a guard."""
    tainted = set(filter(_holds_nan, order))
    for node in order if tainted else ():
        if not tainted.isdisjoint(node.args):
            guards = node.op in ("where", "optimistic")
            if any(arg in tainted and not (guards and not arg.shape) for arg in node.args):
                tainted.add(node)
    return tainted


def _holds_nan(node: Node) -> bool:
    return node.is_constant and node.may_read_nan and isnan(node.attr.min(initial=0))


def _is_finite_somewhere(terms: Node) -> bool:
    """Whether the NaN is in a part of the data that the density does not use after all."""
    order = topological([terms])
    inputs = [node for node in order if node.op == "placeholder"]
    if any(node.op == "callback" for node in order):
        return True
    clean = {
        node: np.nan_to_num(node.value, nan=1.0)
        for node in order
        if node.shape and _holds_nan(node)
    }
    differs = False
    for level in (0.5, 1.0):
        point = {node: np.full(node.shape, level) for node in inputs}
        finite = np.isfinite(evaluate([terms], point)[0])
        if finite.all():
            return True
        differs |= not clean or bool(
            (np.isfinite(evaluate([terms], point | clean)[0]) & ~finite).any()
        )
    return not differs


def _nan_source(model: "Model") -> str:
    for name, value in named_data(model).items():
        if isinstance(value, float | np.ndarray) and np.asarray(value).dtype.kind == "f":
            found = np.argwhere(np.ma.filled(np.isnan(value), False))
            if len(found):
                where = str(found[0].tolist()) if np.ndim(value) else ""
                return (
                    f": the data {name}{where} is NaN. Drop such rows, or model the missing values "
                    "by observing np.ma.masked_invalid(data) at a site of their own"
                )
    return " in the data, or from a function of it such as the log of a negative number"
