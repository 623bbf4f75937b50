"""Reads tables: the rectangular format of BUGS, and CSV with any usual separator.

A column headed `x` or `x[]` is a vector, and columns `Y[,1]`, `Y[,2]` make a matrix.
"""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logjoint.bugs.files.datum import MISSING, Datum, check_size, read_number, read_plain_numbers
from logjoint.bugs.source import Position, Source, quoted

_HEADING = re.compile(r"([^\[\]]+?)\s*\[\s*((?:,\s*[0-9]{1,18}\s*)*)\]")
_COMMA_DECIMAL = re.compile(r"\s*[-+]?[0-9]*,[0-9]+([eE][-+]?[0-9]+)?\s*")
_GROUPED = re.compile(r"\s*[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*")
_SPACED_FIELD = re.compile(r'"[^"]*"|(?:\[[^\[\]]*\]|\S)+')
_TOTAL = re.compile(r"(?i)\s*(grand )?(totals?|sum):?\s*")
_SEPARATORS = ("\t", ";", "|", ",", " ")


# Plain tuples, which the garbage collector soon stops visiting: a table may have millions.
_Fields = tuple[str, ...]


def read_table(source: Source, first_line: int = 1) -> list[Datum]:
    """The arrays of one table, whose text starts on `first_line` of its file."""
    separator = _find_separator(source.text)
    table = _Table(source, first_line, separator)
    return table.arrays()


def _split(text: str, separator: str) -> Iterator[tuple[int, _Fields]]:
    """Each record with the number of the line that it ends on."""
    if separator == " ":
        for number, line in enumerate(io.StringIO(text), 1):
            if '"' in line or "[" in line:
                fields = _SPACED_FIELD.findall(re.sub(r"(?<=\w) +\[", "[", line))
                yield number, tuple(field.strip('"') for field in fields)
            else:
                yield number, tuple(line.split())
        return
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for fields in reader:
        if separator == "," and "[" in "".join(fields):
            fields = _rejoin_brackets(fields)
        yield reader.line_num, tuple(fields)


def _rejoin_brackets(fields: list[str]) -> list[str]:
    """Mend an unquoted heading such as Y[,1], which the comma has cut in two."""
    joined: list[str] = []
    for field in fields:
        if joined and joined[-1].count("[") > joined[-1].count("]"):
            joined[-1] += "," + field
        else:
            joined.append(field)
    return joined


def _is_number(field: str) -> bool:
    if field.strip().lower() in MISSING:
        return False
    return read_number(field) is not None or bool(_COMMA_DECIMAL.fullmatch(field))


def _header_index(records: list[_Fields]) -> int | None:
    """The header is the last record before the first that holds numbers; above it are titles."""
    width = max(map(len, records[-20:]), default=0)
    for index in range(1, len(records)):
        record, above = records[index], records[index - 1]
        has_values = any(_is_number(field) or field.strip().upper() == "NA" for field in record)
        named = [field for field in above if field.strip()]
        if (
            has_values
            and 2 * len(named) >= min(width, len(record))
            and not any(map(_is_number, named))
        ):
            narrow_title = len(record) < width and len(named) < width - 1
            if not narrow_title:
                return _above_gappy_rows(records, index - 1)
    return None


def _above_gappy_rows(records: list[_Fields], index: int) -> int:
    """Rows of text whose numbers are all missing are data, if a full row of names is above them."""
    for place in range(index, -1, -1):
        record = records[place]
        if len(record) != len(records[index]) or any(map(_is_number, record)):
            break
        if all(field.strip() for field in record[1:]):
            return place if record[0].strip() or place == index else index
    return index


def _find_separator(text: str) -> str:
    """The one under which the most rows at the top match a header of several names."""
    top = text[:200_000] if len(text) <= 200_000 else text[: text.find("\n", 200_000)]
    if hint := re.match(r"\s*sep=([\t;|,])\s*\n", top):
        return hint[1]
    scores = {}
    for separator in _SEPARATORS:
        try:
            records = list(islice((f for _, f in _split(top, separator) if "".join(f).strip()), 60))
        except csv.Error:
            continue
        header = _header_index(records)
        if header is not None and len(records[header]) > 1:
            width = len(records[header])
            body = records[header + 1 :]
            numbers = sum(sum(map(_is_number, record)) for record in body)
            scores[separator] = (sum(len(record) == width for record in body), numbers)
    return max(scores, key=lambda separator: scores[separator], default="\t")


class _Table:
    def __init__(self, source: Source, first_line: int, separator: str) -> None:
        self.source, self.first_line, self.separator = source, first_line, separator
        try:
            records = list(_split(source.text, separator))
        except csv.Error as error:
            raise self.at(1).error(f"this table cannot be read: {error}") from None
        rows = [row for row in records if "".join(row[1]).strip() or row[1] == ("",)]
        header = _header_index([fields for _, fields in rows[:60]])
        if header is None:
            raise self.at(rows[0][0] if rows else 1).error(
                "expected list(...), R assignments, JSON, or numbers under a row of names"
            )
        (self.header_line, names), self.rows = rows[header], rows[header + 1 :]
        self.names = [name.strip() for name in names]
        while not self.names[-1]:
            self.names.pop()
        line, above = rows[header - 1] if header else (0, ())
        if 1 < len(self.names) == sum(map(bool, above)):
            raise self.at(line).error(
                "this row and the next could each be the header: keep one row of names, "
                "and start any other with #"
            )
        # R's write.table has no name for its column of row numbers.
        numbered = enumerate(self.rows, 1)
        if all(len(row) == len(names) + 1 and row[0] == str(n) for n, (_, row) in numbered):
            self.names.insert(0, "")
        self.check_rows()

    def at(self, line: int, field: str = "") -> Position:
        lines = self.source.text.split("\n", line)
        found = re.search(rf"(?<![\w.]){re.escape(field.strip())}(?![\w.])", lines[line - 1])
        column = found.start() + 1 if found and field else 1
        return Position(self.source.name, self.first_line + line - 1, column)

    def check_rows(self) -> None:
        width = len(self.names)
        if width > 1:
            self.rows = [row for row in self.rows if row[1] != ("",)]
        line, last = self.rows[-1]
        if any(_TOTAL.fullmatch(field) for field in last):
            raise self.at(line).error(
                "this looks like a row of totals, which would be read as data: delete or rename it"
            )
        previous = self.rows[0][0] - 1
        for line, fields in self.rows:
            if len(fields) != width and (len(fields) < width or "".join(fields[width:]).strip()):
                raise self.at(line).error(
                    f"this row has {len(fields)} values, but the header names {width} columns "
                    "(write NA for a missing value)"
                )
            if width == 1 and line > previous + 1 and "[" not in self.names[0]:
                raise self.at(previous + 1).error(
                    "in a table of one column, an empty row could be a missing value or a gap: "
                    "write NA, or delete the row"
                )
            previous = line

    def arrays(self) -> list[Datum]:
        columns: dict[str, dict[tuple[int, ...], NDArray[Any]]] = {}
        by_field = [tuple([fields[n] for _, fields in self.rows]) for n in range(len(self.names))]
        self.settle_decimal_mark(by_field)
        for heading, fields in zip(self.names, by_field, strict=False):
            if not heading:
                continue  # the row labels that R and pandas write
            match = _HEADING.fullmatch(heading)
            name = match[1] if match else heading
            index = tuple(int(part) - 1 for part in match[2].split(",")[1:]) if match else ()
            place = columns.setdefault(name, {})
            if -1 in index or (not match and re.fullmatch(r"[\w.]+\[[\d,\s]*\]", heading)):
                problem = (
                    "must leave its first index empty and count the others from 1, as Y[,1] does"
                )
            elif index in place:
                problem = "appears twice"
            elif place and len(next(iter(place))) != len(index):
                problem = f"has a different number of indices from other columns of {name}"
            else:
                place[index] = self.column(heading, fields, must_be_numbers=match is not None)
                continue
            raise self.at(self.header_line, heading).error(
                f"the heading {quoted(heading)} {problem}"
            )
        return [self.assemble(name, parts) for name, parts in columns.items()]

    def settle_decimal_mark(self, by_field: list[_Fields]) -> None:
        """Commas are decimal marks unless they may be grouping thousands, which is refused."""
        self.has_decimal_commas = False
        joined = ["\n".join(fields) for fields in by_field]
        commas = [
            (row, field)
            for fields, text in zip(by_field, joined, strict=True)
            if "," in text
            for row, field in enumerate(fields)
            if _COMMA_DECIMAL.fullmatch(field)
        ]
        if not commas:
            self.check_points(by_field, joined)
            return
        has_points = any(re.search(r"(?m)^\s*[-+]?\d*\.\d+\s*$", text) for text in joined)
        unclear = self.separator != ";" and all(_GROUPED.fullmatch(field) for _, field in commas)
        if has_points or unclear:
            row, field = commas[0]
            raise self.at(self.rows[row][0], field).error(
                f"the comma in {quoted(field.strip())} could be a decimal mark or group thousands: "
                "save the table with one decimal mark and no thousands separators"
            )
        self.has_decimal_commas = True

    def check_points(self, by_field: list[_Fields], joined: list[str]) -> None:
        """Where semicolons are usual, a column of 40 and 1.200 holds whole numbers."""
        for fields, text in zip(by_field, joined, strict=True):
            if self.separator != ";" or "." not in text:
                continue
            dotted = [(row, x) for row, x in enumerate(fields) if "." in x and _is_number(x)]
            is_mixed = any(field.strip().lstrip("+-").isdecimal() for field in fields)
            if dotted and is_mixed and all(_GROUPED.fullmatch(field) for _, field in dotted):
                row, field = dotted[0]
                raise self.at(self.rows[row][0], field).error(
                    f"the point in {quoted(field.strip())} could be a decimal mark or group "
                    "thousands: save the table without thousands separators, or with commas "
                    "between its columns"
                )

    def column(self, heading: str, fields: _Fields, must_be_numbers: bool) -> NDArray[Any]:
        words = [field.replace(",", ".") for field in fields] if self.has_decimal_commas else fields
        if (plain := read_plain_numbers(words)) is not None:
            return plain
        numbers = [read_number(word) for word in words]
        if None not in numbers:
            return np.array(numbers, float)
        if not must_be_numbers and sum(map(_is_number, words)) < numbers.count(None):
            return np.array([field.strip() for field in fields], object)
        row = numbers.index(None)
        raise self.at(self.rows[row][0], fields[row]).error(
            f"expected a number or NA in column {quoted(heading)}, but found {quoted(fields[row])}"
        )

    def assemble(self, name: str, parts: dict[tuple[int, ...], NDArray[Any]]) -> Datum:
        where = str(self.at(self.header_line, name))
        if () in parts:
            return Datum(name, parts[()], where)
        shape = (len(self.rows), *(max(axis) + 1 for axis in zip(*parts, strict=True)))
        check_size(name, shape, where)
        values = np.full(shape, np.nan)
        for index, column in parts.items():
            np.moveaxis(values, 0, -1)[index] = column
        return Datum(name, values, where)
