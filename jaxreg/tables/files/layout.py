"""Where the table is among a file's lines: its header, its units and the notes at its foot."""

import itertools
import re
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.tables import numerals
from jaxreg.tables.cells import Cells, loose, spell
from jaxreg.tables.files.source import Block, Contents, Source, rows_at_once, unnamed
from jaxreg.tables.kinds import kind_of
from jaxreg.tables.notes import left_out, listed
from jaxreg.tables.summaries import FOOT_ROWS

Line = tuple[int, Sequence[Any]]  # its number, and its cells

HEADER_WITHIN = 100  # lines
TOP_LINES = 2 * HEADER_WITHIN
_FACTOR = re.compile(r"1([eE][-+]?\d+)?")  # the unit of a pure number


def texts_of(cells: Sequence[Any]) -> list[str]:
    return list(map(spell, cells))


def is_comment(cells: Sequence[Any]) -> bool:
    return len(cells) == 1 and str(cells[0]).startswith("# ")


def _is_number(text: str) -> bool:
    return numerals.is_numeral(text) or numerals.seconds(text) is not None


def _is_word(text: str) -> bool:
    return not (numerals.is_empty(text) or _is_number(text) or text.lower() in numerals.TRUTHS)


class _Body(NamedTuple):
    """Some lines of the table, by which any other line is judged."""

    columns: list[tuple[str, ...]]
    numeric: list[int]

    @classmethod
    def of(cls, lines: Sequence[Sequence[str]]) -> "_Body":
        columns = list(
            itertools.zip_longest(*itertools.filterfalse(is_comment, lines), fillvalue="")
        )
        numeric = [
            place
            for place, column in enumerate(columns)
            if any(map(_is_number, column))
            and kind_of(Cells("", np.array(column[len(column) // 2 :], object), ())) == "number"
        ]
        return cls(columns, numeric)

    def over_numbers(self, line: Sequence[str]) -> list[str]:
        return [line[place] for place in self.numeric if place < len(line)]

    def recurs(self, line: Sequence[str], times: int = 1) -> bool:
        """Whether it has a category that these lines have, so many times."""
        pairs = enumerate(zip(line, self.columns, strict=False))
        return any(
            place not in self.numeric and not numerals.is_empty(text) and cells.count(text) >= times
            for place, (text, cells) in pairs
        )

    def is_data(self, line: Sequence[str]) -> bool:
        texts = self.over_numbers(line)
        return len(line) == len(self.columns) and bool(texts) and all(map(_is_number, texts))

    def is_remark(self, line: Sequence[str]) -> bool:
        """Words where the numbers should be, and nothing that a row of data has."""
        if is_comment(line):
            return True
        texts = self.over_numbers(line)
        # "1/s" is a unit, but "12 kg" is a measurement.
        words = [text for text in texts if _is_word(text) and numerals.unit_of(text) is None]
        factors = set(filter(_FACTOR.fullmatch, texts)) if len(words) > 1 else set()
        numbers = set(filter(_is_number, texts)) - factors
        dashes = len(texts) > 1 and set(line) - {""} == {"-"}  # the units of pure numbers
        return bool(words or dashes) and not numbers and not self.recurs(line, 3)

    def has_header(self, line: Sequence[str], wanted: Sequence[str], first: bool) -> bool:
        """Words over numbers are a header. Only the `first` line may be one on less evidence."""
        texts = self.over_numbers(line)
        words, found = list(filter(_is_word, texts)), _named(line, wanted)
        if _named(words, wanted) or 2 * len(words) > len(texts):
            return True
        if not first or self.recurs(line):
            return False
        if not any(texts) or any(map(_is_word, found)):
            return True
        # Names can be numbers, such as wavelengths, but those do not come again below.
        if any(line[place] in self.columns[place] for place in self.numeric if place < len(line)):
            return False
        steps = np.diff(np.array([numerals.plain_number(t) for t in texts if t], float))
        evenly_spaced = len(steps) > 1 and steps[0] > 0 and np.ptp(steps) == 0
        return bool(evenly_spaced or len(found) == len(wanted) > 1)


def _named(line: Sequence[str], wanted: Sequence[str]) -> set[str]:
    return set(map(loose, wanted)) & set(map(loose, line))


def _width(line: Sequence[str]) -> int:
    return len(set(line) - {""})  # a merged title is one cell


def _first_full(top: Sequence[Sequence[str]]) -> int:
    """The first line that is about as wide as the table. Row names often have no heading."""
    widths = [sum(map(bool, line)) for line in top]
    least = max(statistics.median_high(widths) - 1, min(2, max(widths)))
    for place, line in enumerate(top):
        title = is_comment(line) or (least > 1 and _width(line) == 1 and _is_word(max(line)))
        if widths[place] >= least and not title:
            return place
    return 0


def score(top: Sequence[Sequence[str]], wanted: Sequence[str]) -> tuple[int, int]:
    """The most wanted names that are in one line, and the place of the likeliest header."""
    scores = [(len(_named(line, wanted)), _width(line)) for line in top[:HEADER_WITHIN]]
    best = max(scores, default=(0, 0))
    return best[0], scores.index(best) if best[0] else _first_full(top) if top else 0


def _header(top: list[list[str]], source: Source, wanted: Sequence[str]) -> int:
    first, likeliest = _first_full(top), score(top, wanted)[1]
    for place in (likeliest, first):
        body = _Body.of(top[place + 1 :])
        if source.header or body.has_header(top[place], wanted, place == first):
            return place
    raise ValueError(
        f"{source.path} has no header: its first row, {listed(top[first][:6])}, looks like data. "
        "With --no-header its columns are called 1, 2, 3...; if those are names, pass --header"
    )


def reach(line: Sequence[str]) -> int:
    """How many cells there are, up to the last that is filled."""
    return max((place + 1 for place, text in enumerate(line) if text), default=0)


def table_in(lines: Iterator[Line], source: Source, wanted: Sequence[str]) -> Contents:
    """`wanted` are names that the header should hold, by which it is found."""
    lines = (line for line in lines if any(map(spell, line[1])))
    top = list(itertools.islice(lines, TOP_LINES))
    texts, header = [texts_of(cells) for _, cells in top], None
    above = start = 0
    if top and source.header is False:
        full = _first_full(texts)
        like = (len(t) == len(texts[full]) and any(map(_is_number, t)) for t in texts[:full])
        above = start = next((place for place, data in enumerate(like) if data), full)
        needed = max(map(reach, texts[start:]))
        names = [str(place + 1) for place in range(min(needed, len(texts[full])))]
    elif top:
        above = _header(texts, source, wanted)
        header, start = top[above][1], above + 1
        names = [name or unnamed(place) for place, name in enumerate(texts[above])]
    if start == len(top):
        raise ValueError(f"{source.path} has no rows of data below a header")
    body, end = _Body.of(texts[start:]), start
    while end < len(top) - 1 and body.is_remark(texts[end]):
        end += 1
    numbers = [number for number, _ in top]
    if len(stray := [numbers[place] for place in range(above) if body.is_data(texts[place])]) > 1:
        raise ValueError(
            f"rows {listed(stray)} look like data, but stand above the header in row "
            f"{numbers[above]}; a file must hold one table"
        )
    notes = left_out(numbers, range(above), "a title")
    notes += left_out(numbers, range(start, end), "units or headings")
    shape = _Shape(body, header, len(names), reach(texts[above]) if header else len(names))
    return Contents(names, shape.blocks(itertools.chain(top[end:], lines)), notes)


class _Shape(NamedTuple):
    body: _Body
    header: Sequence[Any] | None
    width: int
    needed: int  # cells, to reach the last named column

    def blocks(self, lines: Iterator[Line]) -> Iterator[Block]:
        size = rows_at_once(self.width)
        part = list(itertools.islice(lines, size))
        while len(following := list(itertools.islice(lines, size))) == size:
            yield self._block(part, last=False)
            part = following
        yield self._block(part + following, last=True)

    def _is_footnote(self, number: int, cells: Sequence[Any]) -> bool:
        line = texts_of(cells)
        alone = _width(line) == 1 and self.needed > 1 and _is_word(max(line))
        prose = " " in max(line) or len(line) < self.needed
        if alone and prose and not self.body.recurs(line, 2):
            return True
        if not self.body.is_remark(line):
            return False
        names = texts_of(self.header or ())
        if any(
            text and text in names and text != name for text, name in zip(line, names, strict=False)
        ):
            raise ValueError(
                f"row {number} has the header's names in other places; a file must hold one table"
            )
        return True

    def _block(self, lines: list[Line], last: bool) -> Block:
        # Files that were joined end to end have their header again.
        remarks = np.array([cells == self.header or is_comment(cells) for _, cells in lines])
        if last:
            remarks[-FOOT_ROWS:] |= [self._is_footnote(*line) for line in lines[-FOOT_ROWS:]]
        grid = np.empty((len(lines), self.width), object)
        grid[:] = [
            line[1] if len(line[1]) == self.width else self._fitted(line, remark)
            for line, remark in zip(lines, remarks.tolist(), strict=True)
        ]
        return Block(np.array([number for number, _ in lines]), list(grid.T), remarks, last)

    def _fitted(self, line: Line, remark: bool) -> list[Any]:
        number, cells = line
        if len(cells) < self.needed or any(texts_of(cells[self.width :])):
            if not remark:
                raise ValueError(
                    f"row {number} has {len(cells)} cells, but the table has {self.needed} "
                    "columns; check for a stray quote or a missing or unquoted separator, or name "
                    "the separator with --separator"
                )
            cells = [" ".join(texts_of(cells))]
        return [*cells, *[""] * self.width][: self.width]
