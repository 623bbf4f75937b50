"""Addresses: names with indices, from strings such as "a.b[2, 0:3]" or from tuples."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from logjoint.errors import ModelError, did_you_mean
from logjoint.values import indices
from logjoint.values.indices import Cells, Index, OpenRange, Shape


class Spelling(NamedTuple):
    """How addresses are written as text. Tuples and arrays always count from 0."""

    origin: int = 0  # With 1, "x[1:3]" is the first three cells.
    dotted: bool = False  # Whether "a.b" is one name.


PYTHON = Spelling()

_NAME = re.compile(r"[^.\[\]]+")
_DOTTED_NAME = re.compile(r"[^\[\]]+")
_BRACKETS = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*\])*)\]")
_ENTRY = re.compile(r"\s*(\[[^\]]*\]|[^,]*)\s*(,|\Z)")
_MOST_CELLS_SHOWN = 8
_SAMPLED_INDEX = 'an index that is sampled, or is a step of a scan, goes in a tuple, as in ("x", i)'


class VarName:
    """An address.

    It is a path of `names` and one `index`. Where the index's entries stand among the names only
    affects how it prints: `chain[2].heading` and `chain.heading[2]` are the same cell, which is
    why `chain.heading` is all the steps stacked.
    """

    __slots__ = ("cuts", "index", "names", "spelling")

    names: tuple[str, ...]
    index: Index
    cuts: tuple[int, ...]  # For each name after the first, how many entries come before it.
    spelling: Spelling

    def __init__(self, *parts: Any, spelling: Spelling = PYTHON) -> None:
        names: tuple[str, ...] = ()
        index: Index = ()
        cuts: tuple[int, ...] = ()
        for part in parts:
            if type(part) is int and part >= 0:
                index += (part,)
            elif type(part) is np.int64 and 0 <= part < 2**53:
                index += (int(part),)
            elif isinstance(part, (str, VarName, tuple)):
                inner = _parse(part, spelling) if type(part) is str else VarName.of(part, spelling)
                if inner.names and names:
                    cuts += (len(index),)
                if inner.cuts:
                    cuts += tuple(len(index) + cut for cut in inner.cuts)
                names += inner.names
                index += inner.index
            else:
                try:
                    index += (indices.as_entry(part),)
                except ValueError as error:
                    raise ModelError(f"bad address {parts!r}: {error}") from None
        self.names, self.index, self.cuts, self.spelling = names, index, cuts, spelling

    @staticmethod
    def of(address: Any, spelling: Spelling = PYTHON) -> "VarName":
        """The VarName for a string, a tuple, an index or a VarName."""
        if isinstance(address, str):
            return _parse(address, spelling)
        if isinstance(address, tuple):
            if len(address) == 2 and type(address[1]) is int and type(address[0]) is str:
                head = _parse(address[0], spelling)
                if address[1] >= 0:
                    index = head.index + address[1:]
                    return VarName.from_fields(head.names, index, head.cuts, spelling)
            return VarName(*address, spelling=spelling)
        if isinstance(address, VarName):
            return address
        return VarName(address, spelling=spelling)

    @staticmethod
    def from_fields(
        names: tuple[str, ...], index: Index, cuts: tuple[int, ...], spelling: Spelling
    ) -> "VarName":
        """A VarName from fields that are known to be valid."""
        name = object.__new__(VarName)
        name.names, name.index, name.cuts, name.spelling = names, index, cuts, spelling
        return name

    def joined(self, inner: "VarName") -> "VarName":
        """The address of `inner`, which has a name, under this one."""
        depth = len(self.index)
        cuts = (*self.cuts, depth) if self.names else ()
        if inner.cuts:
            cuts += tuple([depth + cut for cut in inner.cuts])
        return VarName.from_fields(
            self.names + inner.names, self.index + inner.index, cuts, self.spelling
        )

    def with_index(self, index: Index) -> "VarName":
        """The same variable at other cells."""
        return VarName.from_fields(self.names, index, self.cuts, self.spelling)

    @property
    def whole(self) -> "VarName":
        """The variable that this address is a part of."""
        return self.with_index(()) if self.index else self

    @property
    def shape(self) -> Shape:
        """The shape of the cells that the index selects."""
        return indices.selection_shape(self.index)

    @property
    def is_dynamic(self) -> bool:
        """Whether an index is known only at run time."""
        return indices.RunTimeIndex in map(type, self.index)

    @property
    def parts(self) -> tuple[Any, ...]:
        """Names and index entries in the order in which they are written."""
        return tuple(part for name, entries in self._segments() for part in (name, *entries))

    def at(self, position: Shape) -> "VarName":
        """The address of what lies at this position on the leading axes of the value here."""
        return self.with_index(indices.at(self.index, position))

    def covers(self, other: "VarName") -> bool:
        """Whether every cell of `other` is at or under this address."""
        if other.names[: len(self.names)] != self.names or len(other.index) < len(self.index):
            return False
        if indices.is_single(self.index) and indices.is_single(other.index[: len(self.index)]):
            return self.index == other.index[: len(self.index)]
        return bool(indices.lies_under(other.index, self.index).all())

    def _segments(self) -> Iterator[tuple[str, Index]]:
        bounds = (0, *self.cuts, len(self.index))
        for number, name in enumerate(self.names):
            yield name, self.index[bounds[number] : bounds[number + 1]]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, VarName) and self.names == other.names and self.index == other.index
        )

    def __hash__(self) -> int:
        return hash((self.names, self.index))

    def __reduce__(self) -> tuple[Any, ...]:
        return VarName.from_fields, (self.names, self.index, self.cuts, self.spelling)

    def __str__(self) -> str:
        origin = self.spelling.origin
        return ".".join(
            f"{name}[{', '.join(_spell(entry, origin) for entry in entries)}]" if entries else name
            for name, entries in (self._segments() if self.names else [("", self.index)])
        )

    def __repr__(self) -> str:
        return f"VarName({str(self)!r})"


def suggestion(wanted: VarName, known: Iterable[VarName], likeness: float = 0.6) -> str:
    """A sentence that proposes the known name nearest to a misspelt one, or nothing."""
    others = (str(name.whole) for name in known if name.names != wanted.names)
    return did_you_mean(str(wanted.whole), others, likeness, quote="'")


def _spell(entry: Any, origin: int) -> str:
    if type(entry) is int:
        return str(entry + origin)
    if type(entry) is Cells:
        shown = [str(cell + origin) for cell in entry.positions.flat[:_MOST_CELLS_SHOWN]]
        return f"[{', '.join(shown)}{', ...' if entry.positions.size > len(shown) else ''}]"
    if type(entry) is range:
        text = f"{entry.start + origin}:{entry.stop}"
    elif type(entry) is OpenRange:
        text = f"{entry.start + origin if entry.start else ''}:"
    else:
        return "?"
    return text if entry.step == 1 else f"{text}:{entry.step}"


@lru_cache(maxsize=4096)
def _parse(text: str, spelling: Spelling) -> VarName:
    name, _, digits = text.removesuffix("]").partition("[")
    if name.isidentifier():
        if name == text:
            return VarName.from_fields((name,), (), (), spelling)
        is_cell = text[-1] == "]" and len(digits) < 16 and digits.isdecimal()
        if is_cell and (cell := int(digits) - spelling.origin) >= 0:
            return VarName.from_fields((name,), (cell,), (), spelling)
    try:
        if "Traced[" in text:
            raise ValueError(_SAMPLED_INDEX)
        return _parse_segments(text.strip(), spelling)
    except (ValueError, OverflowError) as error:
        raise ModelError(f"bad address {text!r}: {error}") from None


def _parse_segments(text: str, spelling: Spelling) -> VarName:
    names, position = [], 0
    cuts: list[int] = []
    index: list[Any] = []
    while True:
        name = (_DOTTED_NAME if spelling.dotted else _NAME).match(text, position)
        if name is None or name[0].isspace():
            raise ValueError(f"expected a name at character {position + 1}")
        names.append(name[0].strip())
        position = name.end()
        while brackets := _BRACKETS.match(text, position):
            if not indices.is_single(tuple(index[cuts[-1] if cuts else 0 :])):
                raise ValueError("write all the indices after a slice in one pair of brackets")
            index += _parse_entries(brackets[1], spelling.origin)
            position = brackets.end()
        if position == len(text):
            return VarName.from_fields(tuple(names), tuple(index), tuple(cuts), spelling)
        if text[position] != ".":
            raise ValueError(f"unexpected {text[position]!r} at character {position + 1}")
        cuts.append(len(index))
        position += 1


def _parse_entries(text: str, origin: int) -> Iterator[Any]:
    for match in _ENTRY.finditer(text):
        entry = match[1].strip()
        part: Any
        if entry.startswith("["):
            part = np.array([_integer(cell) - origin for cell in entry[1:-1].split(",")])
        elif ":" in entry or (not entry and origin):
            start, stop, step, *extra = (field.strip() for field in f"{entry}::".split(":"))
            if any(extra):
                raise ValueError("a slice has at most three parts")
            part = slice(
                _integer(start) - origin if start else None,
                _integer(stop) if stop else None,
                _integer(step) if step else None,
            )
        else:
            part = _integer(entry) - origin
        yield indices.as_entry(part)
        if not match[2]:
            return


def _integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"expected an integer or a slice, got {text!r}") from None
