"""Resolves calls of functions and distributions, and checks the shapes of their arguments."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from logjoint.bugs.language import distributions, functions
from logjoint.bugs.language.distributions import Family, find_family
from logjoint.bugs.language.functions import FUNCTIONS, Function
from logjoint.bugs.language.signs import is_never_negative
from logjoint.bugs.language.syntax import Call, Reference
from logjoint.bugs.source import extent
from logjoint.bugs.translation.scope import Scope, common
from logjoint.bugs.translation.terms import (
    Constant,
    Term,
    applied,
    known_value,
    reshaped,
    squeezed,
    with_rank,
)
from logjoint.bugs.translation.variables import UNKNOWN
from logjoint.errors import did_you_mean

if TYPE_CHECKING:
    from logjoint.bugs.translation.resolver import Resolver

_RANKS = ("a scalar", "a vector", "a square matrix")

# Prefixes that turn a distribution's name into a function of (value, parameters...).
_OF_DISTRIBUTIONS: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "logdensity.": ("jags", lambda distribution, x: distribution.logpdf(x)),
    "pdf.": ("bugs", lambda distribution, x: np.exp(distribution.logpdf(x))),
    "cdf.": ("bugs", lambda distribution, x: np.exp(distribution.logcdf(x))),
    "dev.": ("bugs", lambda distribution, x: -2 * distribution.logpdf(x)),
    "d": ("jags", lambda distribution, x: np.exp(distribution.logpdf(x))),
    "p": ("jags", lambda distribution, x: np.exp(distribution.logcdf(x))),
    "q": ("jags", functions.quantile),
}


def resolve_call(resolver: "Resolver", call: Call, scope: Scope) -> Term:
    name = call.name
    if name in functions.REFUSED:
        raise call.position.error(f"{name}() is not supported: {functions.REFUSED[name]}")
    if name in ("length", "dim"):
        return _size(resolver, call, scope)
    terms = [resolver.term(argument, scope) for argument in call.arguments]
    if name in functions.REDUCTIONS or name == "dsum":
        return _reduction(call, terms)
    if name in ("sort", "order", "rank") and len(terms) == 1:
        terms = [_by_columns(terms[0])]
    if name in _SPECIAL:
        return _SPECIAL[name](resolver, call, terms, scope)
    function = FUNCTIONS.get(name) or _of_distribution(resolver, call)
    return _call(resolver, function, call, terms)


def _call(resolver: "Resolver", function: Function, call: Call, terms: Sequence[Term]) -> Term:
    resolver.reading.only_in(function.dialect)
    _check_count(call, len(function.ranks))
    if not any(function.ranks):
        return _elementwise(function.evaluate, call, terms)
    fitted, length = _fit(call, terms, function.ranks)
    return applied(function.evaluate, *fitted, shape=(length,) * function.result_rank)


def fit_parameters(
    resolver: "Resolver", family: Family, call: Call, scope: Scope
) -> tuple[tuple[Term, ...], tuple[int, ...]]:
    """A distribution's parameters, and the shape of one draw."""
    _check_count(call, len(family.parameters), f" ({', '.join(family.parameters)})")
    terms = [resolver.term(argument, scope) for argument in call.arguments]
    fitted, length = _fit(call, terms, [domain.rank for domain in family.parameters.values()])
    return fitted, (length,) * family.event


def _check_count(call: Call, count: int, names: str = "") -> None:
    if len(call.arguments) != count:
        wanted = f"{count} argument{'s' * (count != 1)}{names * bool(count)}"
        raise call.position.error(f"{call.name} takes {wanted}, but has {len(call.arguments)}")


def _fit(call: Call, terms: Sequence[Term], ranks: Sequence[int]) -> tuple[tuple[Term, ...], int]:
    fitted = []
    for number, (term, rank) in enumerate(zip(terms, ranks, strict=True)):
        fit = with_rank(term, rank)
        if fit is None or len(set(fit.shape)) > 1:
            raise call.arguments[number].position.error(
                f"argument {number + 1} of {call.name} must be {_RANKS[rank]}, "
                f"but it is {extent(term.shape)}"
            )
        fitted.append(fit)
    lengths = {length for term in fitted for length in term.shape}
    if len(lengths) > 1:
        raise _mismatch(call, [term for term in fitted if term.shape])
    return tuple(fitted), lengths.pop() if lengths else 1


def _mismatch(call: Call, terms: Sequence[Term]) -> Exception:
    shapes = " and ".join(dict.fromkeys(extent(term.shape) for term in terms))
    return call.position.error(f"the sizes do not match in {call.name}: {shapes}")


def _elementwise(evaluate: Callable[..., Any], call: Call, terms: Sequence[Term]) -> Term:
    arrays = [term for term in terms if squeezed(term.shape)]
    if len({squeezed(term.shape) for term in arrays}) > 1:
        raise _mismatch(call, arrays)
    shape = max((term.shape for term in arrays or terms), key=len)
    fitted = [
        reshaped(term, shape if squeezed(term.shape) else (1,) * len(shape)) for term in terms
    ]
    return applied(evaluate, *fitted, shape=shape)


def _flat(term: Term) -> Term:
    return reshaped(term, (math.prod(term.shape),))


def _reduction(call: Call, terms: list[Term]) -> Term:
    name = "sum" if call.name == "dsum" else call.name
    if not terms or name not in functions.COMBINATIONS:
        _check_count(call, 1)
    if call.name == "dsum":
        return _elementwise(functions.add_all, call, terms)
    parts = [
        applied(functions.REDUCTIONS[name], _flat(term)) if term.shape or name == "sd" else term
        for term in terms
    ]
    if len(parts) == 1:
        return parts[0]
    return applied(lambda *values: reduce(functions.COMBINATIONS[name], values), *parts)


def _size(resolver: "Resolver", call: Call, scope: Scope) -> Term:
    resolver.reading.only_in("jags")
    _check_count(call, 1)
    argument = call.arguments[0]
    if (
        isinstance(argument, Reference)
        and not argument.indices
        and argument.name not in scope.counters
    ):
        shape = resolver.variable(argument).shape
    else:
        shape = squeezed(resolver.term(argument, scope).shape)
    if call.name == "length":
        return Constant(np.array(float(math.prod(shape))))
    return Constant(np.array(shape or (1,), float), (len(shape) or 1,))


def _add(resolver: "Resolver", call: Call, terms: list[Term], scope: Scope) -> Term:
    return _elementwise(functions.add_all, call, terms)


def _trunc(resolver: "Resolver", call: Call, terms: list[Term], scope: Scope) -> Term:
    _check_count(call, 1)

    def data_agree(name: str) -> bool:
        datum = resolver.data.get(name)
        return datum is None or datum.is_text or not (datum.values < 0).any()

    if terms[0].status().max() < UNKNOWN:
        never_negative = (known_value(terms[0]) >= 0).all()
    else:
        counters = {name: bool(values.min() >= 0) for name, values in scope.counters.items()}
        never_negative = is_never_negative(
            call.arguments[0], counters, resolver.defined, data_agree
        )
    towards_zero = never_negative or resolver.reading.is_jags(
        call.position, "trunc rounds down in BUGS but towards zero in JAGS"
    )
    return _elementwise(np.trunc if towards_zero else np.floor, call, terms)


def _rank(resolver: "Resolver", call: Call, terms: list[Term], scope: Scope) -> Term:
    return _call(resolver, functions.RANK.get(len(terms), functions.RANK[1]), call, terms)


def _inner_product(resolver: "Resolver", call: Call, terms: list[Term], scope: Scope) -> Term:
    if len({squeezed(term.shape) for term in terms}) > 1:
        raise _mismatch(call, terms)
    return _call(resolver, functions.INNER_PRODUCT, call, [_flat(term) for term in terms])


def _reversed_axes(term: Term) -> Term:
    rank = len(term.shape)

    def transpose(x: Any) -> Any:
        rows = range(x.ndim - rank)
        return x.transpose(*rows, *range(x.ndim - 1, len(rows) - 1, -1))

    return applied(transpose, term, shape=term.shape[::-1]) if rank > 1 else term


def _by_columns(term: Term) -> Term:
    return _flat(_reversed_axes(term))


def _combine(resolver: "Resolver", call: Call, terms: list[Term], scope: Scope) -> Term:
    resolver.reading.only_in("jags")
    if not terms:
        _check_count(call, 1)
    vectors = [_by_columns(term) for term in terms]
    return applied(functions.join, *vectors, shape=(sum(term.shape[0] for term in vectors),))


def _transpose(resolver: "Resolver", call: Call, terms: list[Term], scope: Scope) -> Term:
    resolver.reading.only_in("jags")
    _check_count(call, 1)
    matrix = _as_matrix(call, terms[0])
    return (
        _reversed_axes(matrix) if len(matrix.shape) == 2 else reshaped(matrix, (1, *matrix.shape))
    )


def _as_matrix(call: Call, term: Term) -> Term:
    """A matrix, or else a vector."""
    fitted = with_rank(term, 2) if len(term.shape) > 1 else None
    if (fitted := fitted or with_rank(term, 1)) is None:
        raise call.position.error(
            f"{call.name} needs vectors or matrices, not {extent(term.shape)}"
        )
    return fitted


def _matrix_product(resolver: "Resolver", call: Call, terms: list[Term], scope: Scope) -> Term:
    a, b = (_as_matrix(call, term) for term in terms)
    if a.shape[-1] != b.shape[0]:
        # JAGS drops axes of length 1, so a single row or column may stand for any vector.
        a, b = (with_rank(term, 1) or term for term in (a, b))
        right = call.arguments[1]
        is_transposed = isinstance(right, Call) and right.name == "t"  # so surely not that
        if a.shape[-1] != b.shape[0] or is_transposed:
            raise _mismatch(call, terms)
    shape = a.shape[:-1] + b.shape[1:]
    resolver.spend(math.prod(shape), call.position)
    ranks = len(a.shape), len(b.shape)

    def product(x: Any, y: Any) -> Any:
        if ranks == (1, 1):
            return functions.INNER_PRODUCT.evaluate(x, y)
        if ranks[0] == 1:
            return x @ y if y.ndim == 2 else (x[..., None, :] @ y)[..., 0, :]
        return x @ y if ranks[1] == 2 or y.ndim == 1 else (x @ y[..., None])[..., 0]

    return applied(product, a, b, shape=shape)


def _repeat(resolver: "Resolver", call: Call, terms: list[Term], scope: Scope) -> Term:
    resolver.reading.only_in("jags")
    _check_count(call, 2)
    vector, counts = map(_flat, terms)
    position = call.arguments[1].position
    times = common(resolver.whole_numbers(counts, scope, "the count of rep", position), 1)
    length = vector.shape[0]
    if len(times) not in (1, length) or times.min() < 0 or not times.any():
        raise position.error("rep needs one positive count, or a count for each element")
    resolver.spend(times.sum(dtype=float) * (length if len(times) == 1 else 1), position)
    # One count repeats the whole vector. That is what JAGS does, though not what its manual says.
    places = np.arange(length)
    places = np.tile(places, times[0]) if len(times) == 1 else np.repeat(places, times)
    return applied(lambda x: x[..., places], vector, shape=places.shape)


_SPECIAL: dict[str, Callable[["Resolver", Call, list[Term], Scope], Term]] = {
    "+": _add,
    "%*%": _matrix_product,
    "c": _combine,
    "inprod": _inner_product,
    "rank": _rank,
    "rep": _repeat,
    "t": _transpose,
    "trunc": _trunc,
}
FUNCTION_NAMES = (*FUNCTIONS, *functions.REDUCTIONS, *_SPECIAL, "length", "dim")


def _of_distribution(resolver: "Resolver", call: Call) -> Function:
    for prefix, (dialect, evaluate) in _OF_DISTRIBUTIONS.items():
        name = "d" + call.name.removeprefix(prefix)
        if call.name.startswith(prefix) and (
            distributions.is_family(name) or name in distributions.REFUSED
        ):
            named = replace(call, name=name, arguments=call.arguments[1:])
            family = find_family(named, resolver.reading)
            if prefix in ("cdf.", "p", "q") and (family.event or not family.has_cdf):
                raise call.position.error(f"{name} has no cumulative distribution function")
            ranks = (family.event, *(domain.rank for domain in family.parameters.values()))
            return Function(partial(_evaluate_with, evaluate, family), ranks, 0, dialect)
    hint = did_you_mean(call.name, FUNCTION_NAMES)
    if call.name in resolver.defined or call.name in resolver.data:
        hint = f"; the elements of an array are written {call.name}[...]"
    raise call.position.error(f"there is no function {call.name}{hint}")


def _evaluate_with(evaluate: Callable[[Any, Any], Any], family: Family, x: Any, *rest: Any) -> Any:
    return evaluate(family.build(*rest), x)
