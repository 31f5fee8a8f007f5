"""Rows at the foot of a table that only sum up the rows above them.

A row is shown to be a summary when a row of data would hardly match the statistic so well by
chance. A label lowers the bar. Beside such a row, a statistic's bare name is enough.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.tables.cells import Cells, parse
from jaxreg.tables.notes import Note, left_out, named_rows
from jaxreg.tables.numerals import is_empty, last_place, plain_number

FOOT_ROWS = 20  # only so many are searched
_FEWEST_ABOVE = 3
_ROWS_FOR_CHANCE = 1000  # the last so many show how often a row of data would match
# The most chance allowed: with a label such as "Mean", with one such as "Mean load", with none.
_CHANCE_NAMED, _CHANCE_MENTIONED, _CHANCE_UNLABELLED = 0.02, 1e-3, 1e-5
_COST_OF_A_MISS = 30  # a factor on the chance, for each number that is not what the label says
# A labelled summary may come from values that were rounded afterwards. In standard deviations:
_LABELLED_SLACK = 0.02
_DESIGN_LEVELS = 5  # a designed input has no more, and its centre point may well be its mean
# A sum this many times the largest value is no next value: a doubling series has only twice it.
_OUT_OF_REACH = 3

_WORDS = {
    "total": "(sub-?)?totals?|sums?|summe|gesamt|somme|totale|totaal|suma",
    "mean": "means?|averages?|avg|ave|mittel(wert)?|moyenne|media|promedio|overall",
    "spread": r"s\.?d|std?[ ._]*dev\w*|std|standard (deviation|error)|s\.?e\.?m?|var(iance)?",
    "min": "min|minimum|lowest",
    "max": "max|maximum|highest",
    "count": r"count|n(?: ?= ?\d+)?",
    "median": "median",
    "other": r"range|cv|rsd|iqr|mode|q[13]|\d\d?%( ci)?|[lu]cl|skew(ness)?|kurtosis",
}
_MENTIONS = {name: re.compile(rf"(?<!\w)({words})(?!\w)", re.I) for name, words in _WORDS.items()}
_FILLER = re.compile(r"\b(grand|column|sample|values?|of|all)\b|\(.*\)|[\W_]", re.I)


def _mentioned(text: str) -> set[str]:
    return {name for name, words in _MENTIONS.items() if words.search(text)}


def _only_names(text: str) -> bool:
    """ "Grand total" and "Mean ± SD" do, but not "Total recycle" or "SD-2"."""
    for words in _MENTIONS.values():
        text = words.sub("", text)
    return not _FILLER.sub("", text)


def is_total(text: str) -> bool:
    """Whether a label ends in a word for it, as "Subtotal" and "North total" do."""
    return any(_MENTIONS["total"].fullmatch(word) for word in text.strip(" :").split()[-1:])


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


class _Label(NamedTuple):
    statistics: set[str]
    plain: bool  # it says nothing else
    ordinary: bool  # the row has a category that other rows have, and no label


def _label(columns: Sequence[Cells], position: int) -> _Label:
    """From a row's text and its index."""
    texts = [cells.values for cells in columns if cells.is_text]
    if isinstance(columns[0].rows[position], str):
        texts.append(np.asarray(columns[0].rows[-_ROWS_FOR_CHANCE:], object))
    statistics, plain, recurs = set[str](), False, False
    for column in (column[-_ROWS_FOR_CHANCE:] for column in texts):
        text = column[position - len(columns[0].values)]
        # "25%" is a quartile, unless the column is of percentages.
        worded = re.search(r"[^\W\d_]", text) or ("%" in text and "%" not in "".join(column[:3]))
        if is_empty(text) or plain_number(text) is not None or not worded:
            continue
        if np.sum(column == text) > 1:  # a grade may be called "average"
            recurs = True
        elif named := _mentioned(text):
            statistics, plain = statistics | named, plain or _only_names(text)
    return _Label(statistics, plain, recurs and not statistics)


class _Row(NamedTuple):
    """A row of the foot, beside the rows of data above it."""

    values: np.ndarray
    above: Moments
    sample: np.ndarray  # the last of those rows
    rounding: np.ndarray  # how far each value may be from what it stands for

    def only(self, columns: np.ndarray) -> "_Row":
        if columns.all():
            return self
        above = Moments(*(figure[columns] for figure in self.above))
        return _Row(self.values[columns], above, self.sample[:, columns], self.rounding[columns])

    @property
    def filled(self) -> np.ndarray:
        return ~np.isnan(self.values)

    def _matches(self, expected: Any, slack: Any = 0) -> np.ndarray:
        return np.any(np.abs(self.values - np.atleast_2d(expected)) <= self.rounding + slack, 0)

    def _chances(self, slack: Any = 0) -> np.ndarray:
        """By column, that a row of data is as near to these values: as seen, or as a Gaussian."""
        window, std = self.rounding + slack, self.above.std
        seen = np.mean(np.abs(self.sample - self.values) <= 2 * window, 0)
        smooth = window / std * np.exp(-(((self.values - self.above.mean) / std) ** 2) / 2)
        return np.clip(np.fmax(seen, smooth), 1e-12, 1)

    def is_as_labelled(self, label: _Label) -> bool:
        above, hits = self.above, np.zeros_like(self.filled)
        slack = _LABELLED_SLACK * above.std
        median = np.ma.median(np.ma.masked_invalid(self.sample), 0).filled(np.nan)
        expected = above.statistics() | {"median": [median]}
        for statistic in label.statistics & expected.keys():
            hits |= self._matches(expected[statistic], slack)
        if "total" in label.statistics and label.plain:  # it may be out of date
            hits |= (above.low >= 0) & (self.values > above.high + above.std)
        misses = np.sum(self.filled & ~hits)
        chance = np.prod(self._chances(slack)[hits]) * float(_COST_OF_A_MISS) ** min(misses, 100)
        most = _CHANCE_NAMED if label.plain else _CHANCE_MENTIONED
        return bool(hits.sum() > misses and chance < most)

    def is_beyond_chance(self, after_a_summary: bool) -> bool:
        """Whether its numbers alone show it: all are totals or means or, after one, spreads."""
        above = self.above
        total, mean = self._matches(above.total), self._matches(above.mean)
        spread = after_a_summary and self._matches(above.statistics()["spread"])
        if not np.all(total | mean | spread | ~self.filled):
            return False
        out_of_reach = np.abs(above.total) > _OUT_OF_REACH * np.maximum(above.high, -above.low)
        if np.any(total & out_of_reach & (above.std > 0)):
            return True
        signed = (above.low < 0) & (above.high > 0)
        varied = np.sum(np.diff(np.sort(self.sample, 0), axis=0) > 0, 0) >= _DESIGN_LEVELS
        centre_point = self._matches((above.low + above.high) / 2)
        clues = spread | (varied & ~centre_point & (mean | (total & signed)))
        blanks = ~self.filled & ~np.isnan(self.sample).any(0)  # where data have none
        chance = np.prod(self._chances()[clues]) / len(self.sample) ** float(blanks.any())
        return bool(clues.sum() + blanks.any() > 1 and chance < _CHANCE_UNLABELLED)


class Foot(NamedTuple):
    """Positions of rows."""

    summaries: np.ndarray
    doubtful: np.ndarray  # kept as data, though they follow a summary or are labelled as one

    def notes(self, names: Sequence[Any]) -> list[Note]:
        notes = left_out(names, self.summaries, "totals or other summaries of the rows above")
        if len(self.doubtful):
            rows = named_rows(names, self.doubtful)
            notes.append(Note(f"Used as data, though placed or labelled as summaries: {rows}."))
        return notes


@np.errstate(all="ignore")
def find_foot(
    columns: Sequence[Cells], written: Sequence[Cells], earlier: Moments | None = None
) -> Foot:
    """Labels are read from the same columns as `written`. `earlier` is of the rows before these."""
    numbers = [parse(cells)[0] for cells in columns]
    size = len(numbers[0])
    start = max(size - FOOT_ROWS, min(size, _FEWEST_ABOVE))
    above = Moments.of([column[:start] for column in numbers]).joined(earlier)
    last = np.column_stack([column[-_ROWS_FOR_CHANCE:] for column in numbers])
    sample = last[: len(last) - (size - start)]
    shown, named, kept = list[int](), list[int](), list[int]()
    for position in range(start, size):
        values, label = last[position - size], _label(written, position)
        # A column that counts the rows says nothing, as it may go on counting.
        counter = (above.high - above.low + 1 == above.known) & (values > above.high)
        ignored = (counter & (values <= above.high + FOOT_ROWS)) | (above.known < 2)
        rounding = last_place(values) / 2 + 1e-9 * np.abs(values)
        row = _Row(values, above, sample, rounding).only(~ignored)
        as_labelled = label.statistics and row.is_as_labelled(label)
        if as_labelled or (not label.ordinary and row.is_beyond_chance(bool(shown))):
            shown.append(position)
        elif label.plain or (shown and not label.ordinary and not row.filled.any()):
            named.append(position)
        else:
            kept.append(position)
            above, sample = above.with_row(values), np.vstack([sample, values])
    if not shown:
        return Foot(np.zeros(0, int), np.array([p for p in named if p > max(kept, default=0)], int))
    # A row of data with such a label has other data between it and the summaries.
    data_end = max((p for p in kept if p < shown[0]), default=0)
    summaries = np.sort(shown + [p for p in named if p > data_end])
    return Foot(summaries, np.array([p for p in kept if p > shown[0]], int))
