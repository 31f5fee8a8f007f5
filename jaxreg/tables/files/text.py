"""Delimited text, with the habits of R's `write.table` and NumPy's `savetxt`."""

import contextlib
import csv
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jaxreg.tables.files import layout
from jaxreg.tables.files.layout import Line
from jaxreg.tables.files.source import Contents, Source
from jaxreg.tables.numerals import is_numeral

_BLANKS = " "  # as a separator, any run of spaces and tabs
_SEPARATORS = "\t;,|" + _BLANKS
_COMMENT_MARK = re.compile(r"^#\s+(?!of\b)(?=[^\s,;|])")  # but "# of cycles" is a name


def _records(lines: Iterable[str], separator: str) -> Any:
    lines = (_COMMENT_MARK.sub("", line) if line[0] == "#" else line for line in lines)
    if separator == _BLANKS:
        lines = (line.replace("\t", " ").replace('\\"', '""').strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _split(top: list[str], separator: str) -> list[list[str]]:
    return [line for line in map(layout.texts_of, _records(top, separator)) if any(line)]


def _is_glued(text: str) -> bool:
    return len(text.split()) > 1 and all(map(is_numeral, text.split())) and not is_numeral(text)


def _rank(top: list[str], separator: str, wanted: Sequence[str]) -> tuple[Any, ...]:
    """How much the lines look like a table, when cut at this separator."""
    lines = _split(top, separator) or [[]]
    named, place = layout.score(lines, wanted)
    width = len(lines[place])
    body = lines[place + 1 :][: layout.HEADER_WITHIN] or [lines[place]]
    widths = [len(line) if any(line[width:]) else min(len(line), width) for line in body]
    usual, sample = statistics.mode(widths), body[len(body) // 2]
    return (
        width > 1 and abs(usual - width) <= 1,
        named,
        not any(map(_is_glued, sample)),
        usual == width,
        widths.count(usual),
        separator != _BLANKS,
        sum(map(is_numeral, sample)) / max(1, len(sample)),
        width,
    )


def _check_quotes(number: int, record: list[str], separator: str, width: int) -> None:
    """A quoted cell may run over several lines, but not over lines that are rows themselves."""
    cut = None if separator == _BLANKS else separator
    first, *rest = (line.split(cut) for line in separator.join(record).splitlines())

    def has_numbers(cells: list[str]) -> bool:
        return any(is_numeral(cell.strip()) for cell in cells)

    rows = [cells for cells in (first, *rest) if len(cells) >= width]
    if len(rows) > 1 and (has_numbers(rows[-1]) or not has_numbers(first)):
        raise ValueError(
            f'row {number} opens a quote (") that takes in the rows after it; close it or remove it'
        )


def _lines(records: Any, separator: str, width: int) -> Iterator[Line]:
    number = 1
    for record in records:
        if records.line_num > number:
            _check_quotes(number, record, separator, width)
        yield number, record
        number = records.line_num + 1


def _lacks_first_name(top: list[str], lines: list[list[str]], place: int, separator: str) -> bool:
    """R puts a name before each row, and no heading above them."""
    body = lines[place + 1 : -1] or lines[place + 1 :]
    if not body or any(len(line) != len(lines[place]) + 1 for line in body):
        return False
    names = [line[0] for line in body]
    quoted = top[-1].startswith('"') or top[len(top) // 2].startswith('"')
    # Between commas, the extra cell could be the decimals of a number.
    numbered = separator != "," and all(map(str.isdigit, names))
    return len(set(names)) == len(names) and any(b[-1] for b in body) and (quoted or numbered)


def read(source: Source, wanted: Sequence[str], stack: contextlib.ExitStack) -> Contents:
    given = {"tab": "\t", "\\t": "\t"}.get(source.separator or "", source.separator)
    if given is not None and len(given) != 1:
        raise ValueError(f"--separator must be one character, or 'tab'; got {given!r}")
    file = stack.enter_context(source.path.open(encoding=source.encoding, newline=""))
    top = list(itertools.islice(file, layout.TOP_LINES))
    if 2 * sum("\0" in line for line in top) > len(top):  # UTF-16, or not text at all
        raise UnicodeDecodeError(file.encoding, b"\0", 0, 1, "text has no null bytes")
    present = [each for each in _SEPARATORS if any(each in line for line in top)]
    separator = given or max(["\t", *present], key=lambda each: _rank(top, each, wanted))
    split = _split(top, separator) or [[]]
    place = layout.score(split, wanted)[1]
    records = _records(itertools.chain(top, file), separator)
    lines = _lines(records, separator, max(2, len(split[place])))
    if source.header is not False and _lacks_first_name(top, split, place, separator):
        lines = ((n, ["", *c] if layout.texts_of(c) == split[place] else c) for n, c in lines)
    return layout.table_in(lines, source, wanted)._replace(separator=separator)
