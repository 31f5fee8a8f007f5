"""Rows at the foot of a table that only sum up the rows above them."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.tables.cells import Cells, parse
from jaxreg.tables.notes import Note, named_rows
from jaxreg.tables.numerals import is_empty, last_place, plain_number

FOOT_ROWS = 20  # only so many are searched
_FEWEST_ABOVE = 3
_LONGEST_LABEL = 30  # characters; a longer text is a remark
# A labelled summary may come from values that were rounded afterwards. In standard deviations:
_LABELLED_SLACK = 0.02
# With no label, the chance that a row of data would match so well must be below this.
_COINCIDENCE = 1e-5
_DESIGN_LEVELS = 5  # a designed input has no more, and its centre point may well be its mean
_ROWS_FOR_LEVELS = 200

_LABELS = {
    statistic: re.compile(rf"(?<![a-z])(?:{words})(?![a-z])", re.I)
    for statistic, words in {
        "total": "(sub|grand)?totals?|sums?|summe|gesamt|somme|totale|totaal|suma|^overall$",
        "mean": "means?|averages?|avg|mittel(wert)?|moyenne|media|promedio|^(over)?all$",
        "spread": r"s\.?d|std?[ ._]*dev\w*|std|standard (deviation|error)|s\.?e\.?m?|var(iance)?",
        "min": "min|minimum|lowest",
        "max": "max|maximum|highest",
        "count": "count|^n$",
        "median": "median",
        "other": "range|cv|rsd|iqr|mode|quartile|percentile|q[13]|^(25|50|75)%$|skew(ness)?",
    }.items()
}


class Moments(NamedTuple):
    """Of some rows, by column."""

    known: np.ndarray  # how many numbers
    total: np.ndarray
    squares: np.ndarray  # about the mean
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, columns: Sequence[np.ndarray]) -> "Moments":
        finite = (column[np.isfinite(column)] for column in columns)
        with np.errstate(over="ignore", invalid="ignore"):
            figures = [
                (len(v), v.sum(), v.var() * len(v), v.min(), v.max())
                if len(v)
                else (0, 0, 0, np.inf, -np.inf)
                for v in finite
            ]
        return cls(*np.array(figures, float).T)

    @property
    def mean(self) -> np.ndarray:
        return self.total / np.maximum(self.known, 1)

    def joined(self, other: "Moments | None") -> "Moments":
        if other is None:
            return self
        known = self.known + other.known
        between = (self.mean - other.mean) ** 2 * self.known * other.known / np.maximum(known, 1)
        ends = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Moments(
            known, self.total + other.total, self.squares + other.squares + between, *ends
        )

    def with_row(self, row: np.ndarray) -> "Moments":
        known = np.isfinite(row)
        ends = np.where(known, row, np.inf), np.where(known, row, -np.inf)
        return self.joined(Moments(known * 1.0, np.where(known, row, 0), 0 * self.squares, *ends))

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.squares / np.maximum(self.known - 1, 1))

    def statistics(self) -> dict[str, list[np.ndarray]]:
        """What a row with each label could hold. A row of totals often has some means in it."""
        std, known = self.std, np.maximum(self.known, 1)
        return {
            "total": [self.total, self.mean],
            "mean": [self.mean],
            "spread": [std, np.sqrt(self.squares / known), std**2, std / np.sqrt(known)],
            "min": [self.low],
            "max": [self.high],
            "count": [self.known],
        }


def statistics_named(text: str) -> set[str]:
    short = len(text) <= _LONGEST_LABEL
    return {name for name, words in _LABELS.items() if short and words.search(text)}


def _labels(columns: Sequence[Cells], position: int, start: int) -> set[str] | None:
    """The statistics that a row's text or index names; None if it has the text of a data row."""
    texts = [cells.values for cells in columns if cells.is_text]
    if isinstance(columns[0].rows[position], str):
        texts.append(np.asarray(columns[0].rows, object))
    found, familiar = set(), False
    for column in texts:
        text = column[position]
        if re.search(r"[^\W\d_]|%", text) and not (is_empty(text) or plain_number(text)):
            if np.any(column[:start] == text):  # a grade may be called "average"
                familiar = True
            else:
                found |= statistics_named(text)
    return None if familiar and not found else found


class _Row(NamedTuple):
    """A row of the foot, beside the rows of data above it."""

    values: np.ndarray
    above: Moments
    telling: np.ndarray  # by column: a value that no other row has, where there are many

    def matches(self, expected: Any, slack: Any = 0) -> np.ndarray:
        return np.abs(self.values - expected) <= self.rounding + slack

    @property
    def empty(self) -> np.ndarray:
        return np.isnan(self.values)

    @property
    def rounding(self) -> np.ndarray:
        return last_place(self.values) / 2 + 1e-9 * np.abs(self.values)

    def is_as_labelled(self, labels: set[str]) -> bool:
        """Whether most of its numbers are what its label says."""
        above, hits = self.above, np.zeros_like(self.empty)
        for label, options in above.statistics().items():
            slack = _LABELLED_SLACK * above.std * (np.sqrt(above.known) if label == "total" else 1)
            if label in labels:
                hits |= self.matches(np.array(options), slack).any(0)
        if "total" in labels:  # it may be out of date, or leave out subtotals
            hits |= (above.low >= 0) & (self.values > 1.5 * above.high)
        if "median" in labels:  # which is never farther than this from the mean
            hits |= self.matches(above.mean, above.std)
        return bool(2 * hits.sum() > np.sum(~self.empty))

    def is_a_statistic(self) -> bool:
        options = self.above.statistics().values()
        return any(np.all(self.matches(np.array(each)).any(0) | self.empty) for each in options)

    def is_beyond_chance(self) -> bool:
        """Whether its numbers alone show that it holds totals or means."""
        above = self.above
        is_total, is_mean = self.matches(above.total), self.matches(above.mean)
        if not np.all(is_total | is_mean | self.empty):
            return False
        # The next value of a doubling series is the sum of those before it, and twice the largest.
        out_of_reach = np.abs(above.total) > 3 * np.maximum(above.high, -above.low)
        if np.any(is_total & out_of_reach & (above.std > 0)):
            return True
        signed = (above.low < 0) & (above.high > 0)
        centre_point = self.matches((above.low + above.high) / 2)
        clues = self.telling & ~centre_point & (is_mean | (is_total & signed))
        return clues.sum() > 1 and np.prod((self.rounding / above.std)[clues]) < _COINCIDENCE


@np.errstate(all="ignore")
def summary_rows(columns: Sequence[Cells], earlier: Moments | None = None) -> np.ndarray:
    """Their positions. `earlier` is of the rows that came before these."""
    numbers = [parse(cells)[0] for cells in columns]
    size = len(numbers[0])
    start = max(size - FOOT_ROWS, min(size, _FEWEST_ABOVE))
    above = Moments.of([column[:start] for column in numbers]).joined(earlier)
    last = np.column_stack([column[-_ROWS_FOR_LEVELS:] for column in numbers])
    varied = np.sum(np.diff(np.sort(last, 0), axis=0) > 0, 0) > _DESIGN_LEVELS
    found: list[int] = []
    for position in range(start, size):
        values = last[position - size]
        # A column that counts the rows says nothing, as it may go on counting.
        counter = (above.high - above.low + 1 == above.known) & (values > above.high)
        ignored = (counter & (values <= above.high + FOOT_ROWS)) | (above.known < 2)
        telling = varied & np.all(last[: position - size] != values, 0)
        row = _Row(np.where(ignored, np.nan, values), above, telling)
        labels = _labels(columns, position, found[0] if found else position)
        if labels is None:
            summary = False
        elif found:  # once the foot has begun, a label or a match is enough
            summary = bool(labels) or row.is_a_statistic()
        else:
            summary = (bool(labels) and row.is_as_labelled(labels)) or row.is_beyond_chance()
        if summary:
            found.append(position)
        else:
            above = above.with_row(values)
    return np.array(found, int)


def summary_note(labels: Sequence[Any], positions: np.ndarray) -> list[Note]:
    if len(positions) == 0:
        return []
    rows = named_rows(labels, positions)
    return [Note(f"R{rows[1:]} left out, as totals or other summaries of the rows above.")]
