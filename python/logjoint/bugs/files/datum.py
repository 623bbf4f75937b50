"""Named arrays as the readers give them, and how those from several places merge."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.bugs.limits import MAX_CELLS, MAX_DIMENSIONS
from logjoint.bugs.source import cell_name, extent, quoted
from logjoint.errors import ModelError
from logjoint.graph.tracing.binding import check_indexes

MISSING = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "none", ".", ""})
_PLAIN_NA = {"NA": "nan", " NA": "nan"}
_WORDS = {"true": 1.0, "false": 0.0, "na_real_": math.nan, "na_integer_": math.nan}


@dataclass(frozen=True)
class Datum:
    """Doubles with NaN where a value is missing, or text, which is an error only if it is used."""

    name: str
    values: NDArray[Any]
    where: str | None = None

    @property
    def is_text(self) -> bool:
        return self.values.dtype.kind != "f"

    def public(self) -> Any:
        """Whole numbers as integers, scalars as Python numbers, and missing values masked."""
        values = self.values
        if not self.is_text:
            if np.isnan(values).any():
                return np.ma.masked_array(values, np.isnan(values))
            if np.all((values == np.trunc(values)) & (np.abs(values) < 2**53)):
                values = values.astype(np.int64)
        return values if values.ndim else values.item()


def read_number(word: str) -> float | None:
    """The number that a word spells, NaN for a missing value, and None for anything else."""
    word = word.strip().lower()
    if word in MISSING:
        return math.nan
    try:
        return None if "_" in word and word not in _WORDS else float(_WORDS.get(word, word))
    except ValueError:
        return None


def read_plain_numbers(words: Sequence[str]) -> NDArray[np.float64] | None:
    """Quickly, if all are numbers or NA; otherwise None."""
    try:
        if "_" not in "".join(words):
            return np.fromiter(map(float, map(_PLAIN_NA.get, words, words)), float, len(words))
    except ValueError:
        pass
    return None


def check_size(name: str, shape: tuple[int, ...], where: str | None) -> None:
    if len(shape) > MAX_DIMENSIONS:
        raise ModelError(f"{name} has more than {MAX_DIMENSIONS} dimensions, the limit", where)
    if math.prod(max(length, 1) for length in shape) > MAX_CELLS:
        raise ModelError(
            f"{name} would be {extent(shape)}, past the limit of {MAX_CELLS:,} cells", where
        )


def from_mapping(data: Mapping[str, Any]) -> dict[str, Datum]:
    if not hasattr(data, "keys"):
        raise ModelError(
            f"data must map names to values, got {type(data).__name__}; "
            "for files, use bugs.load or bugs.read_data"
        )
    check_indexes(data)
    return {str(name): from_value(str(name), data[name]) for name in data}


def from_value(name: str, value: Any, where: str | None = None) -> Datum:
    """A copy of a number, array or nested list. None, NaN, 'NA' and masked cells are missing.

    Rows of unequal length are padded with missing values.
    """
    if isinstance(value, np.ma.MaskedArray):
        value = np.ma.filled(value.astype(object if value.dtype.kind in "OUS" else float), np.nan)
    elif hasattr(value, "to_numpy") and hasattr(value, "isna"):
        value = np.where(value.isna(), None, value.astype(object))
    try:
        array = np.asarray(value)
    except ValueError:
        return _from_ragged(name, value, where)
    check_size(name, array.shape, where)
    if array.dtype.kind in "biuf":
        return Datum(name, array.astype(float, order="C"), where)
    items = array.ravel().tolist()
    numbers = [item if type(item) is float else read_number(str(item)) for item in items]
    if None in numbers:
        return Datum(name, array.astype(object), where)
    return Datum(name, np.array(numbers, float).reshape(array.shape), where)


def _from_ragged(name: str, value: Any, where: str | None) -> Datum:
    rows = [from_value(name, row, where) for row in value]
    if any(row.is_text for row in rows):
        raise ModelError(f"{name} must hold numbers only", where)
    # R writes a row of one value as a bare number.
    depth = max(row.values.ndim for row in rows)
    arrays = [np.atleast_1d(row.values) if depth == 1 else row.values for row in rows]
    if any(array.ndim != depth for array in arrays):
        raise ModelError(f"the rows of {name} are not nested to the same depth", where)
    shape = tuple(map(max, zip(*(array.shape for array in arrays), strict=True)))
    check_size(name, (len(rows), *shape), where)
    return Datum(name, np.stack([_padded(array, shape) for array in arrays]), where)


def _padded(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    result = np.full(shape, np.nan)
    result[tuple(map(slice, values.shape))] = values
    return result


def merge(data: Iterable[Datum]) -> dict[str, Datum]:
    """By name. Two may fill different cells of one array, but not disagree on any."""
    merged: dict[str, Datum] = {}
    for datum in data:
        earlier = merged.get(datum.name)
        merged[datum.name] = datum if earlier is None else _merge_pair(earlier, datum)
    return merged


def _merge_pair(first: Datum, second: Datum) -> Datum:
    name = first.name
    if first.is_text and second.is_text:
        labels = [list(map(str, datum.values.flat)) for datum in (first, second)]
        if labels[0] != labels[1] and sorted(labels[0]) == sorted(labels[1]):
            raise ModelError(
                f"{quoted(name)} has the same labels in another order at {first.where}. Rows are "
                "matched by position, so sort both tables alike",
                second.where,
            )
        return first
    if first.is_text or second.is_text or first.values.ndim != second.values.ndim:
        raise ModelError(
            f"{quoted(name)} is given twice, in different forms; the first is at {first.where}",
            second.where,
        )
    shape = tuple(map(max, first.values.shape, second.values.shape))
    check_size(name, shape, second.where)
    old, new = _padded(first.values, shape), _padded(second.values, shape)
    clashes = (old != new) & ~np.isnan(old) & ~np.isnan(new)
    if clashes.any():
        cell = int(clashes.argmax())
        raise ModelError(
            f"{cell_name(name, shape, cell)} is given as {new.flat[cell]:g} here, "
            f"but as {old.flat[cell]:g} at {first.where}",
            second.where,
        )
    return Datum(name, np.where(np.isnan(old), new, old), first.where)
