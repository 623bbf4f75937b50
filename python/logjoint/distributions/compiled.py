"""Log densities at concrete values, compiled where that beats NumPy: at very many values, where
passes over memory are the cost, and at a single one, where the calls are.

Shapes alone decide, so that the same call always gives the same bits.
"""

from collections.abc import Hashable
from functools import cache
from typing import Any

import numpy as np

from logjoint.distributions.base import Distribution
from logjoint.graph import build as g
from logjoint.graph.compile import BatchedFunction, compile_function
from logjoint.graph.ops.formula import find_formula
from logjoint.graph.tracing import Traced, as_node, is_tracing

# Compiling takes a few milliseconds, once. It hoists what depends only on single numbers.
COMPILED_FROM = 1 << 18
_MANY_VECTORS_FROM = 1_000_000  # elements
_LONGEST_SHORT_VECTOR = 16
# A program for one value factors its matrices anew at every call.
_LARGEST_ARGUMENT = 4096
_MOST_PARAMETERS = 32
_MOST_PROGRAMS = 1024

_programs: dict[Hashable, Any] = {}


def evaluate_formula(name: str, arguments: list[Any], may_compile: bool) -> Any:
    formula = find_formula(name)
    for each in arguments if may_compile else ():
        if isinstance(each, np.ndarray) and each.size >= COMPILED_FROM:
            break
    else:
        return formula(*arguments)
    shapes = {each.shape for each in arguments if isinstance(each, np.ndarray)}
    if len(shapes) != 1 or formula.terms is None:
        return formula(*arguments)
    varying = tuple(isinstance(each, np.ndarray) for each in arguments)
    flat = (np.ravel(each) if flag else each for each, flag in zip(arguments, varying, strict=True))
    return _compiled(name, varying)(*flat)[0].reshape(shapes.pop())


@cache
def _compiled(name: str, varying: tuple[bool, ...]) -> Any:
    inputs = [g.placeholder((), "argument") for _ in varying]
    batched = [node for node, flag in zip(inputs, varying, strict=True) if flag]
    return BatchedFunction(inputs, [g.formula(name, *inputs)], batched)


def compiled_logpdf(distribution: Any, x: Any) -> Any:
    """A composed distribution's log density, or None where NumPy is to compute it."""
    if x.ndim == len(distribution.event_shape) and not distribution.batch_shape:
        return None if is_tracing() else _at_one_value(distribution, x)
    if x.size >= _MANY_VECTORS_FROM and _is_of_short_vectors(distribution):
        return _at_many_vectors(distribution, x)
    return None


def _at_one_value(distribution: Any, x: Any) -> Any:
    """All distributions of one form share a program, whose inputs are their parameters."""
    arguments = [x]
    form = (x.shape, _form(distribution, arguments))
    if form not in _programs:
        if len(_programs) >= _MOST_PROGRAMS:
            _programs.clear()
        _programs[form] = form[1] and _compile_form(distribution, arguments)
    if (program := _programs.get(form)) is None:
        return None
    result = np.empty(())
    program.run(arguments, (result,), 1, None)
    value = result[()]
    # Code for parameters that are not known leaves out some care with infinities.
    return value if -np.inf < value < np.inf else None


def _form(distribution: Distribution, arguments: list[Any]) -> Hashable:
    """All that decides its code, or None if that is not known. Lists the parameters as it goes."""
    kind = type(distribution)
    if not kind.__module__.startswith("logjoint.distributions."):
        return None
    form: list[Any] = [kind, *distribution.event_ndims.values()]
    for name, value in distribution.parameters.items():
        if isinstance(value, Distribution):
            if (inner := _form(value, arguments)) is None:
                return None
            form += name, inner
        elif type(value) is Traced:
            return None
        else:
            form += name, () if type(value) is float else value.shape
            arguments.append(value)
    return tuple(form)


def _compile_form(distribution: Any, arguments: list[Any]) -> Any:
    shapes = [np.shape(each) for each in arguments]
    if max(map(np.size, arguments)) > _LARGEST_ARGUMENT or len(shapes) > _MOST_PARAMETERS:
        return None
    inputs = [g.placeholder(shape) for shape in shapes]
    parameters = map(Traced, inputs[1:])
    with np.errstate(all="ignore"):
        symbolic = distribution.map_parameters(lambda *_: next(parameters))
        log_density = as_node(symbolic._logpdf(Traced(inputs[0])))
    return compile_function(inputs, [log_density], frozenset()).native


def _is_of_short_vectors(distribution: Any) -> bool:
    """Whether this is a single distribution of short vectors, with known parameters."""
    is_known = all(isinstance(x, float | np.ndarray) for x in distribution.parameters.values())
    event = distribution.event_shape
    is_short = len(event) == 1 and event[0] <= _LONGEST_SHORT_VECTOR
    return is_known and is_short and not distribution.batch_shape


@np.errstate(all="ignore")
def _at_many_vectors(distribution: Any, x: Any) -> Any:
    """NumPy is slow along a short last axis; compiled, the lanes run across the values."""
    event = distribution.event_shape
    row, rows = g.placeholder(event), x.reshape(-1, *event)
    (result,) = BatchedFunction([row], [as_node(distribution._logpdf(Traced(row)))], [row])(rows)
    if (unsure := np.isnan(result)).any():
        result[unsure] = distribution._logpdf(rows[unsure])
    return result.reshape(x.shape[:-1])
