"""ValueTree: values by address, where addresses match by the cells that they cover."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping, MutableMapping
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from logjoint.errors import ModelError
from logjoint.graph.plain import is_masked_array
from logjoint.values import indices
from logjoint.values.indices import Index, Shape
from logjoint.values.partial_array import ArrayLikeBlock, PartialArray, is_numeric, select
from logjoint.values.varname import PYTHON, Spelling, VarName, suggestion

Names = tuple[str, ...]
_PLAIN_NUMBERS = frozenset([float, int, np.float64, np.int64])


def in_tree_order(paths: Iterable[Names]) -> list[Names]:
    """Paths in order of first appearance, with those under one name kept together."""
    paths = list(paths)
    if len(paths) < 2 or max(map(len, paths)) == 1:
        return list(dict.fromkeys(paths))
    ranks: dict[Names, int] = {}
    keys = {
        path: [ranks.setdefault(path[: depth + 1], len(ranks)) for depth in range(len(path))]
        for path in paths
    }
    return sorted(keys, key=keys.__getitem__)


class ValueTree(MutableMapping[Any, Any]):
    """A mapping from addresses to values.

    Its keys are VarNames in tree order. Any address can be read whose cells are all there, however
    they were written. With a `batch_shape`, every value has those leading axes, which addresses
    do not count.
    """

    __slots__ = ("_labels", "_stems", "_variables", "batch_shape", "spelling")

    def __init__(
        self, values: Any = None, spelling: Spelling | None = None, batch_shape: Shape = ()
    ) -> None:
        # Batch axes are stored last, so that cells are indexed alike with and without them.
        self._variables: dict[Names, Any] = {}
        self._labels: dict[Names, VarName] = {}
        # For each path that others go on from, all that ever did, so that a miss costs no search.
        self._stems: dict[Names, dict[Names, None]] = {}
        self.spelling: Spelling = spelling or getattr(values, "spelling", PYTHON)
        self.batch_shape = batch_shape
        if isinstance(values, ValueTree):
            self.batch_shape = values.batch_shape
            self._labels = dict(values._labels)
            self._stems = {stem: dict(paths) for stem, paths in values._stems.items()}
            self._variables = {
                names: value.copy() if type(value) is PartialArray else value
                for names, value in values._variables.items()
            }
        elif values is not None:
            for address, value in values.items() if hasattr(values, "items") else values:
                self[address] = value

    def __setitem__(self, address: Any, value: Any) -> None:
        name = VarName.of(address, self.spelling)
        if isinstance(value, (float, int)):
            self.put(name, value)
        elif isinstance(value, Mapping):
            for inner, leaf in value.items():
                self[VarName(name, inner, spelling=self.spelling)] = leaf
        elif type(value) is PartialArray and name.index:
            for index, cell in value.items():
                self[name.with_index(name.index + index)] = cell
        elif is_masked_array(value):
            self._set_masked(name, value)
        else:
            self.put(name, _as_value(value))

    def put(self, name: VarName, value: Any) -> None:
        """Store a number, an array or an opaque object as it is."""
        names, index = name.names, name.index
        if not names or (not indices.is_single(index) and name.is_dynamic):
            raise ModelError(f"cannot store a value at '{name}': it needs a name and fixed indices")
        batch_ndim = len(self.batch_shape)
        if batch_ndim and is_numeric(value):
            if np.shape(value)[:batch_ndim] != self.batch_shape:
                raise ModelError(
                    f"the value for '{name}' has shape {np.shape(value)}, "
                    f"expected leading axes {self.batch_shape}"
                )
            value = _rotated(value, batch_ndim)
        if not index:
            self._enter(name, value)
            return
        array = stored = self._variables.get(names)
        if type(array) is not PartialArray and (array := self._open(stored)) is None:
            array = PartialArray(len(index))
        try:
            array.write(index, value, batch_ndim)
        except ValueError as error:
            raise ModelError(f"cannot set '{name}': {getattr(error, 'problem', error)}") from None
        if array is not stored:
            self._enter(self._labels.get(names, name), array)

    def _enter(self, label: VarName, stored: Any) -> None:
        names = label.names
        self._variables[names], self._labels[names] = stored, label
        for depth in range(1, len(names)):
            self._stems.setdefault(names[:depth], {})[names] = None

    def _below(self, stem: Names) -> list[Names]:
        paths = self._stems.get(stem, ()) if stem else self._variables
        return [names for names in paths if names in self._variables]

    def put_cells(self, label: VarName, data: NDArray[Any], mask: NDArray[np.bool_] | None) -> None:
        """Set a variable from an array, which is taken over, with a key for each cell in `mask`.

        `label` is the address of any one of the cells, and says how the keys are written.
        """
        batch_ndim = len(self.batch_shape)
        mask = np.ones(data.shape[batch_ndim:], dtype=bool) if mask is None else mask.copy()
        self._enter(label, PartialArray.over(_rotated(data, batch_ndim), mask))

    def _open(self, whole: Any) -> PartialArray | None:
        """A copy of a whole array that can be changed cell by cell."""
        ndim = whole.ndim - len(self.batch_shape) if isinstance(whole, np.ndarray) else 0
        return (
            PartialArray.over(np.array(whole), np.ones(whole.shape[:ndim], bool)) if ndim else None
        )

    def _set_masked(self, name: VarName, value: Any) -> None:
        batch = tuple(range(len(self.batch_shape)))
        present, data = ~np.ma.getmaskarray(value).any(axis=batch), np.asarray(np.ma.getdata(value))
        if present.all():
            self.put(name, data)
        elif present.any() and not name.index and name.names not in self._variables:
            self.put_cells(name, data.copy(), np.asarray(present))
        elif present.any():
            index = indices.spanning(
                indices.close_by_value(name.index, present.shape), present.shape
            )
            cells = tuple(indices.Cells(grid[present]) for grid in indices.mesh(index))
            self.put(name.with_index(cells), data[(slice(None),) * len(batch) + (present,)])

    def __getitem__(self, address: Any) -> Any:
        name = VarName.of(address, self.spelling)
        if name.names not in self._variables:
            if branch := self._branch(name):
                return branch
            hint = suggestion(name, self._labels.values()) if name.names else ""
            raise KeyError(f"no value for '{name}'{hint}")
        try:
            return self._batch_first(self._read(name.names, name.index))
        except KeyError as error:
            if branch := self._branch(name):
                return branch
            raise KeyError(f"cannot read '{name}': {error.args[0]}") from None

    def get(self, address: Any, default: Any = None) -> Any:
        name = VarName.of(address, self.spelling)
        if name.names not in self._variables:  # An error would search for a like name.
            return self._branch(name) or default
        return super().get(name, default)

    def setdefault(self, address: Any, default: Any = None) -> Any:
        if address not in self:
            self[address] = default
        return self[address]

    def _read(self, names: Names, index: Index) -> Any:
        value = self._variables[names]
        found = value.read(index) if type(value) is PartialArray else select(value, index)
        if self.batch_shape and is_numeric(found) and np.ndim(found) < len(self.batch_shape):
            raise KeyError("the value has too few axes")
        return found.value if type(found) is ArrayLikeBlock else found

    def _batch_first(self, value: Any) -> Any:
        ndim = len(self.batch_shape)
        if ndim and isinstance(value, np.ndarray):
            return _rotated(value, value.ndim - ndim)
        return value

    def _branch(self, name: VarName) -> "ValueTree":
        """The variables under an address, by their names from there on."""
        branch, depth = ValueTree(None, self.spelling, self.batch_shape), len(name.names)
        for names in self._below(name.names):
            try:
                value = self._read(names, name.index) if name.index else self._variables[names]
            except KeyError:
                continue
            label = self._labels[names]
            cuts = tuple(max(cut - len(name.index), 0) for cut in label.cuts[depth:])
            rest = label.index[len(name.index) :]
            branch._enter(
                VarName.from_fields(names[depth:], rest, cuts, self.spelling),
                value.copy() if type(value) is PartialArray else value,
            )
        return branch

    def __contains__(self, address: object) -> bool:
        name = VarName.of(address, self.spelling)
        try:
            self._read(name.names, name.index)
        except KeyError:
            return bool(self._branch(name))
        return True

    def __delitem__(self, address: Any) -> None:
        if not self.discard(address):
            raise KeyError(f"no value for '{VarName.of(address, self.spelling)}'")

    def discard(self, address: Any, *, below: bool = True) -> bool:
        """Remove whatever lies at an address, and under it. Returns whether there was anything."""
        name, removed = VarName.of(address, self.spelling), False
        own = [name.names] if name.names in self._variables else []
        for names in own + self._below(name.names) if below else own:
            value = self._variables[names]
            if name.index:
                array = value if type(value) is PartialArray else self._open(value)
                if array is None:
                    continue
                array.erase(name.index)
                self._variables[names] = array
            removed = True
            if not name.index or not self._variables[names].mask.any():
                del self._variables[names], self._labels[names]
        return removed

    def entries(self) -> Iterator[tuple[VarName, Any]]:
        """Each key with its value, in tree order."""
        for names in in_tree_order(self._variables):
            label, value = self._labels[names], self._variables[names]
            if type(value) is not PartialArray:
                yield label.whole, self._batch_first(value)
            elif self._is_one_entry(names):
                yield label, self._batch_first(value.data.copy())
            else:
                for index, cell in value.items():
                    yield label.with_index(index), self._batch_first(cell)

    def _is_one_entry(self, names: Names) -> bool:
        """Whether a variable that was set whole, and then cell by cell, is still a full array."""
        array = self._variables[names]
        return not self._labels[names].index and array.is_numeric and bool(array.mask.all())

    def regions(self) -> Iterator[tuple[VarName, Any]]:
        """The same cells in as few pieces as is easy: numbers that fill an array come as one."""
        for names in in_tree_order(self._variables):
            label, value = self._labels[names], self._variables[names]
            if type(value) is not PartialArray:
                yield label.whole, self._batch_first(value)
            elif value.is_numeric and len(value) == prod(value.shape):
                yield (
                    label.with_index(indices.spanning((), value.shape)),
                    self._batch_first(value.data),
                )
            else:
                for index, cell in value.items():
                    yield label.with_index(index), self._batch_first(cell)

    def get_subtree(self, address: Any) -> Any:
        """What lies at or under an address; an empty tree if nothing does."""
        return self.get(address, ValueTree(None, self.spelling, self.batch_shape))

    def has_subtree(self, address: Any) -> bool:
        """Whether anything lies at or under an address."""
        return address in self

    def items(self) -> ItemsView[VarName, Any]:
        return _Items(self)

    def variables(self) -> Iterator[tuple[VarName, Any]]:
        """Each variable's whole name with all of it: an array, or else a PartialArray."""
        for names in in_tree_order(self._variables):
            value = self._variables[names]
            if type(value) not in _PLAIN_NUMBERS:
                value = self._batch_first(self._read(names, ()))
            yield self._labels[names].whole, value

    def has_variable(self, name: VarName) -> bool:
        """Whether any cell of the variable that this address belongs to has a value."""
        return name.names in self._variables

    def is_whole(self, name: VarName) -> bool:
        """Whether the variable that this address belongs to was set as a whole."""
        return name.names in self._labels and not self._labels[name.names].index

    def holds_objects(self, name: VarName) -> bool:
        """Whether the variable that this address belongs to holds anything but numbers."""
        stored = self._variables.get(name.names, 0.0)
        if type(stored) in _PLAIN_NUMBERS:
            return False
        return not (stored.is_numeric if type(stored) is PartialArray else is_numeric(stored))

    @property
    def size(self) -> int:
        """How many numbers the tree holds, an opaque value counting as one."""
        return sum(
            v.size if type(v) is PartialArray else np.size(v) for v in self._variables.values()
        )

    def number(self, name: VarName) -> Any:
        """The one number at an address of plain integers, quickly; None for anything else."""
        stored, index = self._variables.get(name.names), name.index
        if type(stored) is PartialArray:
            stored, index = stored.cell(index), ()
        elif type(stored) is np.ndarray and stored.ndim == len(index) and indices.is_single(index):
            try:
                stored, index = stored[index], ()
            except IndexError:
                return None
        return stored if type(stored) in _PLAIN_NUMBERS and not index else None

    def cover(self, name: VarName, shape: Shape) -> tuple[Any, NDArray[np.bool_] | None] | None:
        """What there is of a value of this shape: None, or the value and where it is present.

        The second item is None if all of it is. A value that is all there is returned as it is,
        whatever its shape, for the caller to check.
        """
        stored = self._variables.get(name.names)
        if stored is None:
            return None
        if not shape and not self.batch_shape and (number := self.number(name)) is not None:
            return number, None
        try:
            value = self._read(name.names, name.index)
            if type(stored) is not PartialArray or (
                type(value) is not PartialArray and not self._is_short(value, shape)
            ):
                return self._batch_first(value), None
        except KeyError:
            if not shape:
                return None
        array = stored if type(stored) is PartialArray else self._open(stored)
        found = None if array is None else array.cover(name.index, shape, self.batch_shape)
        return found and (self._batch_first(found[0]), found[1])

    def _is_short(self, value: Any, shape: Shape) -> bool:
        if not isinstance(value, np.ndarray) or value.ndim != len(shape) + len(self.batch_shape):
            return False
        return any(map(int.__lt__, value.shape, shape)) and all(map(int.__le__, value.shape, shape))

    def __iter__(self) -> Iterator[VarName]:
        return (name for name, _ in self.entries())

    def __len__(self) -> int:
        count = 0
        for names, value in self._variables.items():
            is_whole = type(value) is not PartialArray or self._is_one_entry(names)
            count += 1 if is_whole else len(value)
        return count

    def __bool__(self) -> bool:
        return bool(self._variables)

    def __eq__(self, other: object) -> bool:
        """Whether the same cells have the same values, however they were written."""
        if not isinstance(other, Mapping):
            return NotImplemented
        tree = other if isinstance(other, ValueTree) else ValueTree(other, self.spelling)
        return self._is_within(tree) and tree._is_within(self)

    def _is_within(self, other: "ValueTree") -> bool:
        return all(
            name in other and np.array_equal(value, other[name]) for name, value in self.entries()
        )

    def copy(self) -> Self:
        """A tree that can be changed without changing this one."""
        return type(self)(self)

    def merge(self, other: Any) -> Self:
        """A new tree with the values of both. Where they share cells, `other` wins."""
        merged = self.copy()
        if not isinstance(other, ValueTree):
            other = ValueTree(other, self.spelling, self.batch_shape)
        for name, value in other.regions():
            if other.holds_objects(name) and not indices.is_single(name.index):
                value = ArrayLikeBlock(value)
            elif not indices.is_single(name.index) and other.is_whole(name):
                name, value = name.whole, value.copy()
            merged.put(name, value)
        return merged

    __or__ = merge

    def __repr__(self) -> str:
        from logjoint.values.printing import draw_tree

        stored = ((self._labels[n], self._variables[n]) for n in in_tree_order(self._variables))
        return draw_tree(type(self).__name__, stored, self._batch_first)


class _Items(ItemsView[VarName, Any]):
    """Iterates without looking each key up again."""

    _mapping: ValueTree

    def __iter__(self) -> Iterator[tuple[VarName, Any]]:
        return self._mapping.entries()


def _rotated(array: Any, count: int) -> Any:
    """With its first axes last, in a tenth of the time that `np.moveaxis` takes."""
    return array.transpose(*range(count, array.ndim), *range(count))


def _as_value(value: Any) -> Any:
    """Lists of numbers and pandas objects as arrays; anything else as it is."""
    if type(value) is PartialArray:
        return value.copy()
    if isinstance(value, list | tuple) or hasattr(value, "to_numpy"):
        try:
            array = np.asarray(value)
        except (ValueError, TypeError):
            return value
        return array if is_numeric(array) else value
    return value
