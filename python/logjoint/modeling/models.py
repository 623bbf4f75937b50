"""Model: a function bound to its data, with what is conditioned, fixed and labelled."""

import copy
import functools
import inspect
import sys
from collections.abc import Callable, KeysView, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from logjoint.errors import ModelError
from logjoint.graph.tracing import bind_data
from logjoint.graph.tracing.series import pandas_axes
from logjoint.modeling.captured import Shared, Wrapper, captured
from logjoint.modeling.code_facts import is_result_dropped
from logjoint.modeling.shapes import check_order
from logjoint.modeling.stand_ins import in_model
from logjoint.values import Spelling, ValueTree, VarName
from logjoint.values.varname import PYTHON, suggestion

if TYPE_CHECKING:
    from logjoint.traces import Trace


class Model:
    """A model function with its own copy of its arguments. Immutable; methods give new models."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    spelling: Spelling
    conditioned: ValueTree
    fixed: ValueTree
    released: tuple[VarName, ...]  # Addresses at which `obs=` is ignored.
    coords: Mapping[str, Any]
    shared: Shared
    cache: dict[str, Any]  # What has been worked out about this model, by whoever needs it.

    def __init__(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...] = (),
        kwargs: Mapping[str, Any] | None = None,
        spelling: Spelling = PYTHON,
    ) -> None:
        nothing = ValueTree(None, spelling)
        vars(self).update(spelling=spelling, conditioned=nothing, fixed=nothing, released=())
        vars(self).update(coords=MappingProxyType({}), cache={})
        self._keep(*captured(function, _bound(function, args, kwargs or {})), len(args))

    def _keep(
        self, function: Any, arguments: dict[str, Any], shared: Shared, positional: int
    ) -> None:
        items = list(arguments.items())
        vars(self).update(
            function=function,
            shared=shared,
            args=tuple(value for _, value in items[:positional]),
            kwargs=MappingProxyType(dict(items[positional:])),
        )

    @property
    def name(self) -> str:
        """The function's name."""
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def arguments(self) -> dict[str, Any]:
        """The bound data by parameter name."""
        names = _positional_names(self.function, len(self.args))
        return dict(zip(names, self.args, strict=True)) | dict(self.kwargs)

    def call(self) -> Any:
        """Call the function on its data. Only a run does this."""
        self._check_unchanged()
        token = in_model.set(True)
        try:
            return self.function(*self.args, **self.kwargs)
        finally:
            in_model.reset(token)

    def _check_unchanged(self) -> None:
        for watch in self.shared.watches:
            watch.check(self.name)

    def take_graph(self) -> Any:
        """This model's graph, if one was made to check it and nothing has used that yet."""
        return None

    def replace(self, **fields: Any) -> Self:
        """A model that differs in these fields."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), cache={}, **fields)
        return changed

    def with_args(self, *args: Any, **kwargs: Any) -> Self:
        """The same model, conditioning and labels on other arguments."""
        changed = self.replace()
        changed._keep(self.function, _bound(self.function, args, kwargs), self.shared, len(args))
        return changed

    def condition(self, values: Any = None, /, **named: Any) -> Self:
        """Observe these addresses, or parts of them, at these values. They join the likelihood."""
        values = self._owned(values, named)
        return self.replace(
            conditioned=self.conditioned | values, fixed=_without(self.fixed, values)
        )

    def fix(self, values: Any = None, /, **named: Any) -> Self:
        """Hold these addresses at these values. They add nothing to the density."""
        return self.replace(fixed=self.fixed | self._owned(values, named))

    def decondition(self, *addresses: Any) -> Self:
        """Make these addresses latent, whether `condition` or `obs=` observed them.

        With no address, undo every `condition`.
        """
        if not addresses:
            return self.replace(conditioned=ValueTree(None, self.spelling))
        names = tuple(VarName.of(address, self.spelling) for address in addresses)
        conditioned = self.conditioned.copy()
        for name in names:
            conditioned.discard(name)
        return self.replace(conditioned=conditioned, released=self.released + names)

    def unfix(self, *addresses: Any) -> Self:
        """Undo `fix` at these addresses, or everywhere."""
        fixed = self.fixed.copy() if addresses else ValueTree(None, self.spelling)
        for address in addresses:
            name = VarName.of(address, self.spelling)
            if not fixed.discard(name):
                raise ModelError(f"'{name}' is not fixed{suggestion(name, self.fixed)}")
        return self.replace(fixed=fixed)

    def with_coords(self, coords: Mapping[str, Any] | None = None, /, **named: Any) -> Self:
        """Labels for dims, as in `with_coords(school=["A", "B"])`."""
        labelled = dict(self.coords)
        for dim, labels in (dict(coords or {}) | named).items():
            array = np.array(list(labels) if isinstance(labels, range | KeysView) else labels)
            if array.ndim != 1:
                raise ModelError(f"expected a sequence of labels for '{dim}', got {labels!r}")
            if len(set(array.tolist())) < len(array):
                raise ModelError(f"the labels for '{dim}' are not all different")
            array.flags.writeable = False
            labelled[dim] = array
        return self.replace(coords=MappingProxyType(labelled))

    def _owned(self, values: Any, named: dict[str, Any]) -> ValueTree:
        if values is not None and not hasattr(values, "items"):
            raise TypeError(
                f"expected a dict from addresses to values, got {type(values).__name__}"
            )
        for name, value in (*(values.items() if isinstance(values, dict) else ()), *named.items()):
            for labels in pandas_axes(value):
                check_order(f"the value for '{name}'", labels, self.coords, self.coords)
        tree = ValueTree(values, self.spelling)
        tree.update(named)
        return copy.deepcopy(tree)

    def simulate(self, rng: Any = None, particles: int | None = None) -> "Trace":
        """A trace with every latent drawn from its prior. Observed sites keep their data."""
        return self.importance(rng, None, particles)[0]

    def importance(
        self, rng: Any, constraints: Any, particles: int | None = None
    ) -> tuple["Trace", Any]:
        """A trace that agrees with `constraints`, and the log density of all that was not drawn."""
        from logjoint.traces import operations

        return operations.importance(self, rng, constraints, particles)

    def assess(self, choices: Any) -> tuple[Any, Any]:
        """The log joint at these choices, and the model's return value there."""
        from logjoint.traces import operations

        return operations.assess(self, choices)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in Model.__annotations__:
            raise AttributeError(f"a Model is immutable: cannot set {name!r}")
        super().__setattr__(name, value)

    def __copy__(self) -> Self:
        return self.replace()

    def __getstate__(self) -> dict[str, Any]:
        import cloudpickle

        self._check_unchanged()
        # By value, so that models defined in a notebook or inside a function travel too.
        call = cloudpickle.dumps((self.function, self.args, dict(self.kwargs)))
        state = vars(self) | {"function": call, "coords": dict(self.coords), "cache": {}}
        return {key: state[key] for key in state.keys() - {"args", "kwargs", "shared"}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import pickle

        vars(self).update(state, coords=MappingProxyType(state["coords"]))
        function, args, kwargs = pickle.loads(state["function"])
        self._keep(*captured(function, _bound(function, args, kwargs)), len(args))

    def __repr__(self) -> str:
        described = (f"{name}={_brief(value)}" for name, value in self.arguments.items())
        text = f"Model {self.name}({', '.join(described)})"
        for verb, tree in (("conditioned on", self.conditioned), ("with fixed", self.fixed)):
            if tree:
                text += f", {verb} {', '.join(str(name) for name, _ in tree.variables())}"
        return text


class ModelFunction(Wrapper):
    """What `@lj.model` makes of a function: calling it binds data and gives a Model."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self._signature = inspect.signature(function)
        self._names = _positional_names(function, len(self._signature.parameters))

    def __call__(self, *args: Any, **kwargs: Any) -> Model:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self}: {error}") from None
        if in_model.get() and is_result_dropped(sys._getframe(1)):
            raise ModelError(
                f"calling {self} only binds its data, and adds no sites. Write "
                "lj.submodel(address, model), or take @lj.model off a function that is a helper"
            )
        return Model(self.function, bound.args, bound.kwargs)

    def arguments(self, *args: Any) -> dict[str, Any]:
        """Positional arguments by name, without binding or copying them."""
        names = self._names if len(args) == len(self._names) else None
        return dict(zip(names or _positional_names(self.function, len(args)), args, strict=True))

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and callable(getattr(Model, name, None)):
            raise UnboundModelError(_call_it_first(self))
        raise AttributeError(f"a model function has no attribute {name!r}")

    def __str__(self) -> str:
        return f"{getattr(self.function, '__name__', 'model')}{self._signature}"

    def __repr__(self) -> str:
        return f"<model function {self}>"


class UnboundModelError(ModelError, TypeError, AttributeError):
    """A model function where a Model belongs."""


def model(function: Callable[..., Any]) -> ModelFunction:
    """Make a function a model. Calling it runs nothing: it binds the data into a Model."""
    if not callable(function):
        raise TypeError(f"@lj.model goes on a function, got {function!r}")
    return function if isinstance(function, ModelFunction) else ModelFunction(function)


def as_model(given: Any) -> Model:
    """`given` if it is a Model; otherwise an error that says what is missing."""
    if isinstance(given, Model):
        return given
    if isinstance(given, ModelFunction):
        raise UnboundModelError(_call_it_first(given))
    mend = ": put @lj.model on the function, and call it with its data" if callable(given) else ""
    raise UnboundModelError(f"expected a Model, got {type(given).__name__}{mend}")


def _call_it_first(function: ModelFunction) -> str:
    return f"expected a Model, got the model function itself: call it first, as in {function}"


def _bound(function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    named = dict(zip(_positional_names(function, len(args)), args, strict=True))
    return bind_data(named | dict(kwargs))


def _positional_names(function: Any, count: int) -> list[str]:
    code = getattr(function, "__code__", None)
    names = list(code.co_varnames[: code.co_argcount]) if code else []
    return names[:count] + [f"argument {place + 1}" for place in range(len(names), count)]


def _without(tree: ValueTree, others: ValueTree) -> ValueTree:
    left = tree.copy()
    for name in others if tree else ():
        left.discard(name, below=False)
    return left


def _brief(value: Any) -> str:
    if getattr(value, "shape", ()):
        return f"array{value.shape}"
    return repr(value) if isinstance(value, int | float | str | None) else type(value).__name__
