"""ParamsWithStats: one draw, and the way between lists of them and arrays."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.output.chain import VNChain
from logjoint.output.variable import Variable, is_numbers, whole_array
from logjoint.values import ValueTree, VarName

_ABSENT = object()


class ParamsWithStats:
    """One draw: `params` by address, and in `stats` only what the sampler reported for it."""

    __slots__ = ("_params", "_place", "stats")

    def __init__(self, params: Mapping[Any, Any], stats: Mapping[str, Any] | None = None) -> None:
        self._params: ValueTree | None = (
            params if isinstance(params, ValueTree) else ValueTree(params)
        )
        self._place: tuple[VNChain, int, int] | None = None
        self.stats = dict(stats or {})

    @classmethod
    def _within(cls, place: tuple[VNChain, int, int], stats: dict[str, Any]) -> "ParamsWithStats":
        """A draw whose tree of parameters is built if it is ever read."""
        record = object.__new__(cls)
        record._params, record._place, record.stats = None, place, stats
        return record

    @property
    def params(self) -> ValueTree:
        if self._params is None:
            assert self._place is not None
            fit, chain, draw = self._place
            self._params = ValueTree(None, fit.spelling)
            for address, variable in fit.variables.items():
                value = variable.draws[chain, draw]
                if variable.present is not None:
                    value = np.ma.array(value, mask=~variable.present)
                self._params[address] = value
        return self._params

    def items(self) -> Iterator[tuple[VarName | str, Any]]:
        """The parameters by VarName, then the statistics by name."""
        yield from self.params.items()
        yield from self.stats.items()

    def __reduce__(self) -> tuple[Any, ...]:
        return ParamsWithStats, (self.params, self.stats)

    def __repr__(self) -> str:
        params = {str(address): value for address, value in self.params.items()}
        return f"ParamsWithStats({params}, {self.stats})"


def records_of(fit: VNChain) -> list[list[ParamsWithStats]]:
    """For each chain, its draws."""
    chains = []
    for chain in range(fit.chains):
        stats: list[dict[str, Any]] = [{} for _ in range(fit.draws)]
        for name, array in fit.stats.items():
            for of_draw, value in zip(stats, _each_draw(array[chain]), strict=True):
                if value is not _ABSENT:
                    of_draw[name] = value
        chains.append(
            [ParamsWithStats._within((fit, chain, draw), s) for draw, s in enumerate(stats)]
        )
    return chains


def _each_draw(array: NDArray[Any]) -> list[Any]:
    """The inverse of `_stack_draws`, for one chain."""
    if type(array) is np.ndarray:
        return list(array.tolist() if array.ndim == 1 else array)
    values = []
    for value, absent in zip(np.ma.getdata(array), np.ma.getmaskarray(array), strict=True):
        if absent.all():
            values.append(_ABSENT)
        elif absent.ndim == 0:
            values.append(value.item() if isinstance(value, np.generic) else value)
        else:
            values.append(value[tuple(slice(at.max() + 1) for at in np.nonzero(~absent))])
    return values


def chain_of(records: Sequence[Sequence[ParamsWithStats]], start: int, thin: int) -> VNChain:
    """The arrays for equally long chains. Draws that came from a fit keep its labels and data."""
    stats = stack_statistics([[record.stats for record in chain] for chain in records])
    everyone = [record for chain in records for record in chain]
    places = [record._place for record in everyone if record._place is not None]
    source = places[0][0] if len(places) == len(everyone) else None
    known = source.variables if source is not None else {}
    if all(r._params is None and r._place and r._place[0] is source for r in everyone):
        rows = np.array([place[1:] for place in places]).T.reshape(2, len(records), -1)
        variables = [Variable(a, v.draws[*rows], v.dims, v.present) for a, v in known.items()]
    else:
        variables = _stack_parameters(records, known)
    options = {} if source is None else source.options()
    options.update(start=start, thin=thin)
    return VNChain(variables, stats, **options)


def _stack_parameters(
    records: Sequence[Sequence[ParamsWithStats]], known: Mapping[VarName, Variable]
) -> list[Variable]:
    values = [
        [{a: whole_array(a, value)[0] for a, value in r.params.variables()} for r in chain]
        for chain in records
    ]
    variables = []
    for address, draws in stack_statistics(values).items():
        if not is_numbers(draws):
            raise TypeError(f"the draws of '{address}' do not make one array of numbers")
        present = np.asarray(~np.isnan(np.ma.filled(draws, 0)).all(axis=(0, 1)))
        like = known.get(address)
        dims = like.dims if like is not None and like.shape == draws.shape[2:] else ()
        variables.append(Variable(address, draws, dims, None if present.all() else present))
    return variables


def stack_statistics(chains: Sequence[Sequence[Mapping[Any, Any]]]) -> dict[Any, NDArray[Any]]:
    """A (chain, draw, ...) array for every key of any draw, masked where a draw lacks it."""
    draws = [draw for chain in chains for draw in chain]
    columns: dict[Any, list[Any]] = {}
    keys = list(draws[0]) if draws else []
    if all(list(draw) == keys for draw in draws):
        columns.update(
            zip(keys, map(list, zip(*(d.values() for d in draws), strict=True)), strict=True)
        )
    else:
        for key in dict.fromkeys(key for draw in draws for key in draw):
            columns[key] = [draw.get(key, _ABSENT) for draw in draws]
    arrays = {}
    for key, column in columns.items():
        array = _stack_draws(column)
        arrays[key] = array.reshape(len(chains), len(chains[0]), *array.shape[1:])
    return arrays


def _stack_draws(values: list[Any]) -> NDArray[Any]:
    given = [place for place, value in enumerate(values) if value is not _ABSENT]
    array = _stack([values[place] for place in given])
    if len(given) == len(values):
        return array
    whole = _all_masked((len(values), *array.shape[1:]), array.dtype)
    whole[given] = array
    return whole


def _stack(values: list[Any]) -> NDArray[Any]:
    """Unequal arrays are padded and masked; what is not numbers or text stays as it is."""
    try:
        array = np.array(values)
        if is_numbers(array) or all(isinstance(value, str) for value in values):
            return array
    except ValueError:
        if all(isinstance(value, np.ndarray) and is_numbers(value) for value in values) and (
            len({value.ndim for value in values}) == 1
        ):
            shape = np.max([value.shape for value in values], axis=0)
            dtype = np.result_type(*{value.dtype for value in values})
            padded = _all_masked((len(values), *shape), dtype)
            for place, value in enumerate(values):
                padded[place][tuple(map(slice, value.shape))] = value
            return padded
    return np.fromiter(values, dtype=object, count=len(values))


def _all_masked(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    under = np.full(shape, np.nan, dtype) if dtype.kind == "f" else np.zeros(shape, dtype)
    return np.ma.array(under, mask=True)
