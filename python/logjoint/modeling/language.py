"""The functions that a model's code calls."""

from collections.abc import Callable
from typing import Any

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph.tracing import Array, Data
from logjoint.modeling import nests, parts
from logjoint.modeling.models import Model, as_model
from logjoint.modeling.operands import as_operand
from logjoint.modeling.run import Run, Step, checked_step, current_run, stack_steps
from logjoint.modeling.shapes import as_shape
from logjoint.modeling.side_effects import refusing_side_effects
from logjoint.modeling.site import Role
from logjoint.values import VarName
from logjoint.values.partial_array import check_size


def _run(function: str) -> Run:
    run = current_run.get()
    if run is None:
        raise ModelError(
            f"lj.{function} was called outside a model. Put @lj.model on the function, call it "
            "with its data, and pass the result to lj.mcmc or lj.evaluate"
        )
    return run


def sample(
    address: Any,
    dist: Any,
    *,
    obs: Any = None,
    shape: Any = None,
    dims: Any = None,
    where: str | None = None,
) -> Any:
    """A random variable, observed if `obs` is given. Returns its value.

    `shape` is the whole value's shape and `dims` names its axes. Masked elements of `obs` are
    latent, and the completed array is returned. `where` replaces the caller's line in messages.
    """
    return _run("sample").sample(address, dist, obs, shape, dims, where)


def observed_cells(address: Any, shape: tuple[int, ...], has_obs: bool) -> Any:
    """Which cells of a site of the running model are observed, after any conditioning."""
    run = _run("sample")
    name, steps = run.qualify(address), run.scope.loop_shape
    roles = np.full(steps + shape, parts.OBSERVED if has_obs else parts.LATENT, np.int8)
    given = parts.Given(np.zeros(roles.shape), roles)
    for conditioning in run.scope.conditionings:
        if conditioning.touches(name):
            given = conditioning.apply(name, given)
    flags = (given.roles == parts.OBSERVED).reshape(-1, *shape)
    if (flags != flags[0]).any():
        raise ModelError(f"'{name}' must be observed in the same cells at every step of the loop")
    return flags[0]


def deterministic(address: Any, value: Any, *, dims: Any = None, where: str | None = None) -> Any:
    """Record a value under an address, and return it."""
    return _run("deterministic").record(address, Role.DETERMINISTIC, value, dims, False, where)


def factor(address: Any, log_weight: Any, *, prior: bool = False, where: str | None = None) -> None:
    """Add the sum of `log_weight` to the log likelihood, or to the log prior."""
    _run("factor").record(address, Role.FACTOR, log_weight, None, prior, where)


def submodel(address: Any, model: Model) -> Any:
    """Run another model with its addresses under this one. Returns what that model returns."""
    run = _run("submodel")
    return run.call(as_model(model), _prefix(run, address))


def _prefix(run: Run, address: Any) -> VarName:
    prefix = run.qualify(address)
    if len(prefix.shape) > len(run.scope.loop_shape):
        raise ModelError(f"'{prefix}' is a prefix for other addresses, so it cannot hold a slice")
    return prefix


def scan(step: Step, init: Any, xs: Any = None, *, length: Any = None, name: Any = None) -> Any:
    """Loop `step(carry, x) -> (carry, y)` over the rows of `xs`. Returns `(carry, stacked ys)`.

    The carry, `xs` and `y` may be tuples or dicts of arrays. A site "h" in the step has the address
    `(name, t, "h")`, or `("h", t)` if the loop has no name. To compile it, the step is run once.
    """
    xs = _columns(xs)
    lengths = {len(column) for column in nests.leaves(xs)}
    if length is not None:
        lengths.update(as_shape([length]))
    if len(lengths) != 1:
        got = f"lengths {sorted(lengths)}" if lengths else "neither"
        raise ModelError(f"a loop needs xs or length=, all of one length; got {got}")
    init, count, run = nests.map_leaves(as_operand, init), lengths.pop(), current_run.get()
    if run is not None:
        check_size((*run.scope.loop_shape, count))
        prefix = run.scope.prefix if name is None else _prefix(run, name)
        with refusing_side_effects(step, run):
            return run.scan(step, init, xs, count, prefix)
    ys = []
    for t in range(count):
        init, y = checked_step(step, init, nests.refill(xs, [x[t] for x in nests.leaves(xs)]))
        ys.append(nests.map_leaves(as_operand, y))  # A copy, as the next step may change it.
    return init, stack_steps(ys)


def vmap(fn: Callable[..., Any], *xs: Any, name: Any = None) -> Any:
    """`fn` on the rows of `xs`, stacked: a `scan` with no carry."""
    return scan(lambda _, row: (None, fn(*row)), None, xs, name=name)[1]


def _columns(xs: Any) -> Any:
    """The nest of arrays to loop over. A list is one array, unless it is a list of arrays."""
    if isinstance(xs, dict):
        return {key: _columns(column) for key, column in xs.items()}
    if isinstance(xs, tuple):
        return getattr(xs, "_make", tuple)([_columns(column) for column in xs])
    if isinstance(xs, list) and xs and all(getattr(column, "ndim", 0) for column in xs):
        return [_columns(column) for column in xs]
    if xs is None:
        return None
    column = as_operand(xs, masked=True)
    if not getattr(column, "shape", ()):
        raise ModelError(
            f"a loop runs over arrays, got the scalar {xs!r}; for a count, use length="
        )
    if type(column) is not np.ndarray:
        return column
    # Steps that the model numbers itself may reach back from the first one, as in x[t - 1].
    return column.view(Array if type(xs) in (Array, range) else Data)
