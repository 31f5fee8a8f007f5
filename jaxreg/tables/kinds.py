"""What a column holds: numbers, categories, dates or identifiers."""

import collections
import itertools
import re
from typing import Literal

import numpy as np

from jaxreg.tables import numerals
from jaxreg.tables.cells import Cells

# Up to this many distinct values are as well learned one by one, so in doubt they are categories.
FEW_LEVELS = 12
_TEXTS_TO_JUDGE_BY = 2000
ROWS_TO_TELL_AN_ID = 8
# A measurement rarely has so many digits in every row: if its values count up, and if they do not.
_COUNTER_DIGITS, _SERIAL_DIGITS = 4, 5

_DAY, _MONTH = r"(0?[1-9]|[12]\d|3[01])", r"(0?[1-9]|1[0-2])"
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_AND_MONTH = rf"({_DAY}[-/.]{_MONTH}|{_MONTH}[-/.]{_DAY})"
_TIME = r"([ T]\d\d?:\d\d.*)?"
_DATE = re.compile(
    rf"([12]\d{{3}}[-/.]{_MONTH}[-/.]{_DAY}|{_DAY_AND_MONTH}[-/.][12]\d{{3}}"
    rf"|{_DAY}\.?[- ]?{_MONTH_NAME}[- ]?\d{{2,4}}|{_MONTH_NAME} {_DAY},? \d{{4}}){_TIME}"
    rf"|[12]\d{{3}}[ -]?(Q[1-4]|W\d\d|{_MONTH_NAME})"
    r"|\d\d?:\d\d(:\d\d)? ?[ap]m",
    re.I,
)
_SHORT_DATE = re.compile(rf"{_DAY_AND_MONTH}[-/.]\d\d{_TIME}")  # or a grade, such as 10-10-10

_FRACTION = re.compile(r"(\d+ )?\d+/\d+")

_DIAMETER = re.compile(r"(pipe|tub(e|ing)|hose|bore|ring|casing|nozzle|liner)[ _.-]*id", re.I)
_ROW_LABELS = re.compile(r"id|(?i:idx|row|row[ ._]?names|unnamed: 0)")
_ID_NAME = re.compile(
    r"(.*[ _.-])?id|(?-i:.*[a-z]I[dD])|index|serial|obs|"
    r"((run|row|sample|specimen|serial|test|trial|record|case|obs|sl?|sr)[ _.-]*)?"
    r"(no|nr|num|number|#)\.?",
    re.I,
)


def _levels(cells: Cells) -> dict[str, int]:
    """The first distinct texts that are not empty, with their counts."""
    counts = collections.Counter(cells.values).items()
    filled = (pair for pair in counts if not numerals.is_empty(pair[0]))
    return dict(itertools.islice(filled, _TEXTS_TO_JUDGE_BY))


def _measurements(levels: dict[str, int]) -> int:
    """How many are numbers, bare or in a common unit. Seats and addresses have none in common."""
    units = collections.Counter(map(numerals.unit_of, levels))
    bare, _ = units.pop("", 0), units.pop(None, 0)
    return bare + sum(count for _, count in units.most_common(2) if count > FEW_LEVELS / 2)


def kind_of(cells: Cells) -> Literal["number", "date", "text"]:
    """A column of measurements is "number" even if some do not parse, so that it is refused."""
    if cells.declared or not cells.is_text:
        return "text" if cells.declared else "date" if cells.values.dtype.kind == "M" else "number"
    levels = _levels(cells)
    rows, many = sum(levels.values()), len(levels) > FEW_LEVELS
    words = {
        text: count
        for text, count in levels.items()
        if numerals.plain_number(text) is None and not numerals.is_numeral(text)
    }
    if not words:
        return "number"
    dates = (
        n for t, n in words.items() if _DATE.fullmatch(t) or (many and _SHORT_DATE.fullmatch(t))
    )
    if 2 * sum(dates) > rows:
        return "date"
    if many and all(numerals.seconds(text) is not None for text in words):
        return "number"
    if many and 2 * _measurements(levels) >= len(levels):
        return "number"
    # Grades such as 304, 316 and 316L. A slip of the keyboard would not be repeated.
    recurring = not many and 2 * len(levels) <= rows and sum(words.values()) > 1
    if recurring and any(re.search(r"\d", text) for text in words):
        return "text"
    return "number" if 2 * sum(words.values()) <= rows else "text"


def is_measured(cells: Cells) -> bool:
    """Whether a column of text holds measurements, which it would be wrong to classify."""
    levels = _levels(cells)
    units = collections.Counter(
        "" if _FRACTION.fullmatch(t) else numerals.unit_of(t) for t in levels
    )
    for unit, count in units.items():
        # "2WD" and "4WD" are classes, but "10 kg" and "20 kg" are not, nor "1kg", "2kg" and "5kg".
        if unit is not None and 2 * count >= len(levels) and (count > 2 or not unit.isalpha()):
            return True
    rarely_repeated = 2 * len(levels) > sum(levels.values())
    if not (rarely_repeated or len(levels) > FEW_LEVELS):
        return False
    figure = r"\d" if rarely_repeated else r"\d[.,]\d"
    return 2 * sum(bool(re.search(figure, text)) for text in levels) > len(levels)


def as_identifier(name: str, values: np.ndarray) -> Literal["plainly", "perhaps"] | None:
    """Whether these whole numbers, one for each distinct row, only name the rows.

    A name does not settle it: "NO" is also a gas, and "Pipe ID" a diameter.
    """
    ordered, name = np.sort(values), name.strip()
    if len(values) < 2:
        return None
    if _ROW_LABELS.fullmatch(name):
        return "plainly" if np.diff(ordered).all() else "perhaps"
    if len(values) < ROWS_TO_TELL_AN_ID or not np.diff(ordered).all():
        return None
    counts_up = np.median(np.diff(ordered)) == 1
    if _DIAMETER.search(name) or not _ID_NAME.fullmatch(name):
        return "perhaps" if counts_up else None
    low, high = (len(f"{value:.0f}") for value in ordered[[0, -1]])
    digits = low if low == high else 0
    if counts_up:
        from_the_start = 0 <= ordered[0] <= 1 + len(values) / 10 and name != "NO"
        in_row_order = np.array_equal(values, ordered)
        plainly = in_row_order or from_the_start or digits >= _COUNTER_DIGITS
    else:
        plainly = digits >= _SERIAL_DIGITS and name.lower().endswith(("id", "serial", "no"))
    return "plainly" if plainly else "perhaps"
