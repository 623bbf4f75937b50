"""A BUGS program with its data, as an ordinary Model."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from logjoint.bugs.files.datum import Datum
from logjoint.bugs.language.dialects import Reading, read_in_dialect
from logjoint.bugs.language.grammar import parse_program
from logjoint.bugs.language.syntax import Program, Reference
from logjoint.bugs.source import Source
from logjoint.bugs.translation.addresses import SPELLING
from logjoint.bugs.translation.plan import make_plan
from logjoint.bugs.translation.run import run_forward, run_model
from logjoint.errors import ModelError, levels_to_user
from logjoint.modeling import Model
from logjoint.modeling.symbolic import ModelGraph, trace_model
from logjoint.values import ValueTree, VarName


class Body:
    """The model function. It travels as its statements and data, and is translated on arrival."""

    def __init__(
        self,
        program: Program,
        data: dict[str, Datum],
        reading: Reading,
        deviance: bool,
        redraws: bool = False,
    ) -> None:
        self.program, self.data, self.dialect = program, data, reading.dialect
        self.plan = make_plan(program.model, program.declarations, data, reading, redraws)
        self.redraws = redraws
        self.first_graph: ModelGraph | None = None  # from compiling, until it is used
        self.deviance = deviance and "deviance" not in self.plan.variables
        file = program.model[0].target.position.file
        self.__name__ = Path(file).stem if file else "bugs"

    def __call__(self) -> None:
        run_model(self.plan, self.deviance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Body, (self.program, self.data, Reading(self.dialect), self.deviance, self.redraws)

    def unused(self) -> list[str]:
        """The names in the data that no statement mentions."""
        in_data_block = {
            part.name
            for relation in self.program.data
            for part in relation.expressions(relation.target)
            if isinstance(part, Reference)
        }
        return [
            name
            for name in self.data
            if name not in self.plan.variables and name not in in_data_block
        ]

    def with_data(self, changes: ValueTree, released: tuple[VarName, ...]) -> "Body":
        """With new values, or NA, in those observed arrays that the translation depends on."""
        data = dict(self.data)
        for name in self.plan.built_in & data.keys():
            variable = self.plan.variables[name]
            tree = ValueTree(
                {name: np.ma.masked_invalid(variable.values.reshape(variable.shape))}, SPELLING
            )
            whole = VarName.of(name, SPELLING)
            own = [address for address in released if address.names == whole.names]
            if not own and not changes.has_variable(whole):
                continue
            for address in own:
                tree.discard(address)
            given = variable.given.reshape(variable.shape)
            values = _dense(tree, whole, variable.shape)
            changed = _dense(changes, whole, variable.shape)
            values = np.where(given, np.where(np.isnan(changed), values, changed), np.nan)
            data[name] = replace(data[name], values=values)
        unchanged = all(data[name] is datum for name, datum in self.data.items())
        return self if unchanged else Body(self.program, data, Reading(self.dialect), self.deviance)


def _dense(tree: ValueTree, name: VarName, shape: tuple[int, ...]) -> Any:
    values, present = tree.cover(name, shape) or (np.nan, None)
    fits = np.shape(values) == shape  # if not, running the model says so
    return np.where(fits and (True if present is None else present), values if fits else 0, np.nan)


class BugsModel(Model):
    """What `compile` and `load` return. Printing it lists its nodes."""

    function: Body
    first: Body | None = None  # As compiled, if conditioning has since changed its data.

    def condition(self, values: Any = None, /, **named: Any) -> Self:
        return super().condition(values, **named)._translated_again()

    def fix(self, values: Any = None, /, **named: Any) -> Self:
        return super().fix(values, **named)._translated_again()

    def decondition(self, *addresses: Any) -> Self:
        return super().decondition(*addresses)._translated_again()

    def unfix(self, *addresses: Any) -> Self:
        return super().unfix(*addresses)._translated_again()

    def _translated_again(self) -> Self:
        """Always from the first data, so that undoing a change brings them back."""
        first = self.first or self.function
        body = first.with_data(self.conditioned | self.fixed, self.released)
        return self.replace(function=body, first=None if body is first else first)

    def take_graph(self) -> ModelGraph | None:
        graph, self.function.first_graph = self.function.first_graph, None
        return graph if graph is not None and graph.model is self else None

    def for_prediction(self) -> Self:
        """The same model with no observation built in, so that new ones reach their children."""
        body = self.function
        redrawing = Body(body.program, body.data, Reading(body.dialect), body.deviance, True)
        return self.replace(function=redrawing)

    def __str__(self) -> str:
        from logjoint.bugs.describe import describe

        body = self.function
        constants = {
            name: variable.shape
            for name, variable in body.plan.variables.items()
            if variable.given.any() and not (variable.stochastic.any() or variable.logical.any())
        }
        unused = {name: body.data[name].values.shape for name in body.unused()}
        return describe(self, {"Constants": constants, "Unused data": unused})

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(str(self))


def build_model(
    source: Source, data: dict[str, Datum], dialect: str | None, deviance: bool, rng: Any
) -> BugsModel:
    return read_in_dialect(partial(_build, source, data, deviance, rng), dialect)


def _build(
    source: Source, data: dict[str, Datum], deviance: bool, rng: Any, reading: Reading
) -> BugsModel:
    program = parse_program(source, reading)
    if program.data:
        plan = make_plan(program.data, program.declarations, data, reading)
        places = {relation.target.name: str(relation.target.position) for relation in program.data}
        computed = run_forward(plan, rng)
        data = data | {name: Datum(name, values, places[name]) for name, values in computed.items()}
    model = BugsModel(Body(program, data, reading, deviance), spelling=SPELLING)
    _check_unused(model.function)
    # Traced now so that data which its distribution rules out is refused.
    model.function.first_graph = trace_model(model)
    return model


def _check_unused(body: Body) -> None:
    """A slip in a name would otherwise leave the observations out without a word."""
    unused = body.unused()
    random = [variable for variable in body.plan.variables.values() if variable.stochastic.any()]
    latent = {v.name.lower(): v for v in random if not (v.given.any() or v.logical.any())}
    for name in unused:
        datum, twin = body.data[name], latent.get(name.lower())
        if twin and twin.size > 1 and twin.shape == datum.values.shape:
            raise ModelError(
                f"the data give {name}, which the model does not use, and no values for "
                f"{twin.name}. Letter case matters: rename {name}, or leave it out",
                datum.where,
            )
    if unused and random and not any((v.stochastic & (v.given | v.logical)).any() for v in random):
        warnings.warn(
            f"nothing is observed, and the model does not use these data: {', '.join(unused)}",
            stacklevel=levels_to_user(),
        )
