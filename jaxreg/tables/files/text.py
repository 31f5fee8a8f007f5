"""Delimited text, with the habits of R's `write.table` and NumPy's `savetxt`."""

import contextlib
import csv
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from jaxreg.tables.files import layout
from jaxreg.tables.files.layout import Line
from jaxreg.tables.files.source import Contents, Source
from jaxreg.tables.numerals import is_numeral

_BLANKS = " "  # as a separator, any run of spaces and tabs
_SEPARATORS = "\t;,|" + _BLANKS
_COMMENT = re.compile(r"# (?!of\b)\s*(?=[^\s,;|])")  # but "# of cycles" is a name


def _records(lines: Iterable[str], separator: str) -> Any:
    if separator == _BLANKS:
        lines = (line.replace("\t", " ").replace('\\"', '""').strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _as_header(comment: str, separator: str) -> str:
    """NumPy writes its header as a comment, with whatever the user put between the names."""
    names = _COMMENT.sub("", comment, count=1).strip()
    if separator == _BLANKS or separator not in names:
        names = re.sub(r"\s*[,;\s]\s*", separator, names)
    return names + "\n"


def _with_comments(lines: Iterable[str], header: str | None, separator: str) -> Iterator[str]:
    """Each comment becomes one quoted cell, unless it is the `header`."""
    for line in lines:
        if line == header:
            yield _as_header(line, separator)
        elif line[0] == "#" and _COMMENT.match(line):
            yield '"{}"\n'.format(line.strip().replace('"', '""'))
        else:
            yield line


def _commented_header(top: list[str], separator: str, wanted: Sequence[str]) -> str | None:
    """The comment above the table that names its columns, if one does."""
    comments = list(itertools.takewhile(lambda line: _COMMENT.match(line) or not line.strip(), top))
    if not any(map(str.strip, comments)):
        return None
    below = _split(top[len(comments) :], separator)

    def rank(comment: str) -> tuple[int, bool]:
        names = _split([_as_header(comment, separator)], separator)
        return layout.score(names, wanted)[0], len(names[0]) == len(below[0])

    best, named_below = max(reversed(comments), key=rank), layout.score(below, wanted)[0]
    return best if rank(best) > (named_below, named_below > 0) else None


def _split(top: Iterable[str], separator: str) -> list[list[str]]:
    lines = map(layout.texts_of, _records(top, separator))
    return [line for line in lines if any(line) and not layout.is_comment(line)] or [[]]


def _is_glued(text: str, separator: str) -> bool:
    """Whether it is several numbers. Between commas, a space does not part thousands."""
    several = len(text.split()) > 1 and all(map(is_numeral, text.split()))
    return several and (separator == "," or not is_numeral(text))


class _Fit(NamedTuple):
    """How much the lines look like a table when cut at a separator, the strongest sign first."""

    tabular: bool
    names_found: int
    cells_apart: bool
    header_fits: bool
    regular_rows: int
    explicit: bool  # spaces are also inside cells
    share_of_numbers: float
    width: int


def _fit(top: list[str], separator: str, wanted: Sequence[str]) -> _Fit:
    header = _commented_header(top, separator, wanted)
    lines = _split(_with_comments(top, header, separator), separator)
    named, place = layout.score(lines, wanted)
    width = len(lines[place])
    body = lines[place + 1 :][: layout.HEADER_WITHIN] or [lines[place]]
    widths = [len(line) if any(line[width:]) else min(len(line), width) for line in body]
    usual, sample = statistics.mode(widths), body[len(body) // 2]
    return _Fit(
        tabular=width > 1 and abs(usual - width) <= 1,
        names_found=named,
        cells_apart=not any(_is_glued(text, separator) for text in sample),
        header_fits=usual == width,
        regular_rows=widths.count(usual),
        explicit=separator != _BLANKS,
        share_of_numbers=sum(map(is_numeral, sample)) / max(1, len(sample)),
        width=width,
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


def _check_comment(number: int, comment: str, separator: str, labels: set[str], width: int) -> None:
    """Among rows that start with `labels`, "# 4,12.5" could be the row of a sieve's size."""
    cells = _split([_COMMENT.sub("", comment, count=1)], separator)[0]
    if len(cells) == width and any(map(is_numeral, cells[1:])) and cells[0] not in labels:
        raise ValueError(
            f"row {number} starts with '# {cells[0]}', which could be a comment or a label; "
            "delete the row, or put its label in quotes"
        )


def _lines(records: Any, separator: str, width: int, labels: set[str]) -> Iterator[Line]:
    number = 1
    for record in records:
        if records.line_num > number:
            _check_quotes(number, record, separator, width)
        if labels and layout.is_comment(record):
            _check_comment(number, record[0], separator, labels, width)
        yield number, tuple(record)  # which the garbage collector need not follow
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
    possible = (s for s in _SEPARATORS if s in ("\t", _BLANKS) or any(s in line for line in top))
    separator = given or max(possible, key=lambda each: _fit(top, each, wanted))
    header = None if source.header is False else _commented_header(top, separator, wanted)
    split = _split(_with_comments(top, header, separator), separator)
    place = layout.score(split, wanted)[1]
    records = _records(_with_comments(itertools.chain(top, file), header, separator), separator)
    firsts = {line[0] for line in split[place + 1 :]}
    labels = set() if any(map(is_numeral, firsts)) else firsts
    lines = _lines(records, separator, max(2, layout.reach(split[place])), labels)
    if source.header is not False and _lacks_first_name(top, split, place, separator):
        lines = ((n, ("", *c) if layout.texts_of(c) == split[place] else c) for n, c in lines)
    return layout.table_in(lines, source, wanted)._replace(separator=separator)
