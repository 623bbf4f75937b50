"""Tells a data file's format from its text, and hands it to the right reader."""

import json
import re
from collections.abc import Iterable
from typing import Any

from logjoint.bugs.files.datum import Datum, from_value, merge
from logjoint.bugs.files.tables import read_table
from logjoint.bugs.source import FilePath, Source, blank, quoted

_COMMENT_LINES = re.compile(
    r"(?m)^[ \t]*(?:#(?!(?i:n/a|div/0!|value!|ref!|num!|name\?))|//|```)[^\n]*"
)
_COMMENTS = re.compile(r"(?i)#(?!n/a\b)[^\n]*")
_JSON_START = re.compile(r"(?m)\A\s*[{\[]|^[ \t]*\{")
_R_START = re.compile(
    r"""(?m)^[ \t]*(?:(?:list|structure)\s*\(|(?!sep=.\n)["'`]?[\w.]+["'`]?\s*(?:<-|=))"""
)
_STRAY = re.compile(r"(?m)<-|\bc\(|^[ \t]*[-+.\d][-+.\d,; \t]*$")
_RECTANGLE_START = re.compile(r"(?m)^[ \t]*(?:[\w.]+ *\[[\d, ]*\][ \t]*)+$")
_RECTANGLE_END = re.compile(r"(?mi)^[ \t]*END[ \t]*$|^(?=[ \t]*list\s*\()|\Z")


def read_files(paths: Iterable[FilePath]) -> dict[str, Datum]:
    return merge(datum for path in paths for datum in read_source(Source.from_file(path)))


def read_source(source: Source) -> list[Datum]:
    source = source.blanked(_COMMENT_LINES)
    if start := _search(_JSON_START, source.text, "{["):
        return _read_json(_without_titles(source, start.start()))
    bare = source.blanked(_COMMENTS)
    if not bare.text.strip():
        raise source.at(0).error("the file holds no data")
    data, rest = _read_rectangles(bare)
    start = _search(_R_START, rest.text, "(<=")
    if start is None:
        if data:
            _without_titles(rest, len(rest.text))
        return data or read_table(source)
    from logjoint.bugs.files.r_values import read_r_values  # lark is slow to import

    return data + read_r_values(_without_titles(rest, start.start()))


def _search(pattern: re.Pattern[str], text: str, marks: str) -> re.Match[str] | None:
    """A match holds one of the marks, which are a hundred times quicker to look for."""
    last = max(map(text.rfind, marks))
    return pattern.search(text, 0, last + 3) if last >= 0 else None


def _without_titles(source: Source, end: int) -> Source:
    """Lines outside the data are skipped as titles, unless they look like data themselves."""
    if stray := _STRAY.search(source.text[:end].rstrip()):
        raise source.at(stray.start()).error("these values belong to no list, name or table")
    return Source(blank(source.text[:end]) + source.text[end:], source.name)


def _read_rectangles(source: Source) -> tuple[list[Datum], Source]:
    """The BUGS tables of a file, which may hold several beside a list, and the text around them."""
    text, data, rest, done = source.text, [], [], 0
    while text.find("[", done) >= 0 and (start := _RECTANGLE_START.search(text, done)):
        end = _RECTANGLE_END.search(text, start.end())
        assert end is not None
        table = Source(text[start.start() : end.start()].replace("\t", " "), source.name)
        data += read_table(table, source.at(start.start()).line)
        rest += [text[done : start.start()], blank(text[start.start() : end.end()])]
        done = end.end()
    return data, Source("".join([*rest, text[done:]]), source.name)


def _read_json(source: Source) -> list[Datum]:
    def refuse_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in pairs:
            if name in found:
                raise source.at(_key_offset(source, name)).error(f"{quoted(name)} is given twice")
            found[name] = value
        return found

    source.check_nesting()
    try:
        content = json.loads(source.text, object_pairs_hook=refuse_repeats, parse_int=float)
    except json.JSONDecodeError as error:
        raise source.at(error.pos).error(f"this is not valid JSON: {error.msg.lower()}") from None
    if isinstance(content, list):
        if not content or not all(isinstance(record, dict) for record in content):
            raise source.at(0).error('expected names with values, as in {"N": 3, "y": [1, 2, 3]}')
        names = dict.fromkeys(name for record in content for name in record)
        content = {name: [record.get(name) for record in content] for name in names}
    return [
        from_value(name, value, str(source.at(_key_offset(source, name))))
        for name, value in content.items()
        if not name.startswith(".RNG.")
    ]


def _key_offset(source: Source, name: str) -> int:
    return max(source.text.find(f'"{name}"'), 0)
