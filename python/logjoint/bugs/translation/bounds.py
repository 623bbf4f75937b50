"""Truncation and censoring: T(,), C(,), I(,), and dinterval with cuts that are nodes."""

from dataclasses import replace
from typing import Any

import numpy as np

from logjoint.bugs.files.datum import Datum
from logjoint.bugs.language.syntax import Bounds, Call, Reference, Relation, walk
from logjoint.bugs.translation.piece import Kind, Pair, Piece
from logjoint.bugs.translation.resolver import Resolver
from logjoint.bugs.translation.scope import Scope, common
from logjoint.bugs.translation.terms import Constant, Term, applied, reads, with_rank
from logjoint.bugs.translation.variables import UNKNOWN
from logjoint.graph.tracing.functions import take_last


def bounded(resolver: Resolver, piece: Piece, scope: Scope, peers: set[str]) -> list[Piece]:
    """Apply T(,), C(,) and I(,). Censoring says nothing more about a node that is observed."""
    family = piece.family
    if family is None or not piece.relation.bounds:
        return [piece]
    conditions = []
    stated: set[bool] = set()
    has_unknowns = any(term.status().max() == UNKNOWN for term in piece.terms)
    for bounds in piece.relation.bounds:
        if bounds.letter == "D":
            if follows_cuts(piece) and not resolver.redraws:
                limits = _between_cuts(resolver, bounds, scope)
                piece = replace(piece, censoring=_tightest(piece.censoring, limits))
            continue
        if family.event or family.must_be_observed:
            raise bounds.position.error("this distribution cannot be truncated or censored")
        if (bounds.letter == "T") in stated:
            raise bounds.position.error("this node's bounds are given twice")
        stated.add(bounds.letter == "T")
        if bounds.letter == "I" and has_unknowns:
            resolver.reading.only_in("bugs")
            if resolver.reading.dialect == "jags":
                raise bounds.position.error(
                    "JAGS allows I(,) only if all parameters are fixed: use T(,) to truncate, "
                    "or dinterval to censor"
                )
        if resolver.redraws and bounds.letter == "C":
            continue  # it describes these data, not new ones
        is_observed = piece.kind is Kind.OBSERVED
        if is_observed and (bounds.letter == "C" or (bounds.letter == "I" and has_unknowns)):
            continue
        lower, upper = _limits(resolver, bounds, scope)
        if _truncates(resolver, piece, bounds, (lower, upper)):
            piece = replace(piece, truncation=_tightest(piece.truncation, (lower, upper)))
            continue
        if is_observed:
            continue
        # Ordered nodes bound each other. The lower bound alone places them; the upper is checked.
        if upper is not None and any(read.variable.name in peers for read in reads(upper)):
            holds = applied(np.less_equal, piece.target, upper)
            conditions.append(Piece(Kind.CONDITION, piece.relation, piece.target, (holds,)))
            upper = None
        piece = replace(piece, censoring=_tightest(piece.censoring, (lower, upper)))
    return [piece, *conditions]


def _limits(resolver: Resolver, bounds: Bounds, scope: Scope) -> Pair:
    limits: list[Term | None] = []
    for side in (bounds.lower, bounds.upper):
        limits.append(None if side is None else with_rank(resolver.term(side, scope), 0))
        if side is not None and limits[-1] is None:
            raise side.position.error("a bound must be a scalar")
    return limits[0], limits[1]


def _truncates(resolver: Resolver, piece: Piece, bounds: Bounds, limits: Pair) -> bool:
    """Whether the density is divided by the mass between the bounds."""
    assert piece.family is not None
    if bounds.letter == "C" or not piece.family.is_proper:
        return False
    if bounds.letter == "T":
        return True
    if any(term.status().max() == UNKNOWN for term in piece.terms):
        return False
    return all(term is None or term.status().max() < UNKNOWN for term in limits) or (
        resolver.reading.is_jags(
            bounds.position, "I(,) with an unknown bound censors in BUGS but truncates in JAGS"
        )
    )


def _tightest(old: Pair, new: Pair) -> Pair:
    lower, upper = (
        (first or second) if first is None or second is None else applied(choose, first, second)
        for choose, first, second in zip((np.maximum, np.minimum), old, new, strict=True)
    )
    return lower, upper


def attach_cuts(by_name: dict[str, list[Relation]], data: dict[str, Datum]) -> None:
    """For each observed `k[i] ~ dinterval(t[i], cuts)` whose cuts the model defines, tell `t[i]`.

    Its statement then waits for the cuts, and can take them as bounds.
    """
    for name, relations in by_name.items():
        if name not in data or data[name].is_text or np.isnan(data[name].values).all():
            continue
        for relation in relations:
            match relation.value:
                case Call("dinterval", (Reference() as inner, cuts)) if relation.is_stochastic:
                    used = {part.name for part in walk(cuts) if isinstance(part, Reference)}
                    own = by_name.get(inner.name, [])
                    if len(own) == 1 and used & by_name.keys() and inner.name not in {name, *used}:
                        (other,) = own
                        if (other.target, other.loops) == (inner, relation.loops):
                            bounds = Bounds("D", relation.target, cuts, relation.value.position)
                            own[0] = replace(other, bounds=(*other.bounds, bounds))


def takes_bounds(piece: Piece) -> bool:
    family = piece.family
    if piece.kind is not Kind.LATENT or family is None or family.event:
        return False
    return family.has_cdf or not family.is_proper


def follows_cuts(piece: Piece, relation: Relation | None = None) -> bool:
    """Whether the piece lies between the cuts of some dinterval, or of this one."""
    return takes_bounds(piece) and any(
        bounds.letter == "D" and (relation is None or bounds.lower is relation.target)
        for bounds in piece.relation.bounds
    )


def _between_cuts(resolver: Resolver, bounds: Bounds, scope: Scope) -> Pair:
    assert bounds.lower is not None and bounds.upper is not None
    if common(resolver.term(bounds.lower, scope).status() == UNKNOWN):
        return None, None  # a missing response
    counts = resolver.whole_number(bounds.lower, scope, "the value of dinterval")
    cuts = with_rank(resolver.term(bounds.upper, scope), 1)
    if cuts is None or counts.min() < 0 or counts.max() > cuts.shape[0]:
        return None, None  # the dinterval statement reports these
    place = Constant(counts.astype(float))
    below = above = None
    if common(counts > 0):
        below = applied(lambda c, k: just_above(take_last(c, k.astype(int) - 1)), cuts, place)
    if common(counts < cuts.shape[0]):
        above = applied(lambda c, k: take_last(c, k.astype(int)), cuts, place)
    return below, above


def just_above(cut: Any) -> Any:
    """The interval is open below, which matters to a discrete node."""
    return cut + (abs(cut) * np.finfo(float).eps + np.finfo(float).tiny)
