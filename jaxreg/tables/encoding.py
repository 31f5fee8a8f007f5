"""Input columns as numbers: categories become indicators, and empty cells are filled."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxreg.tables import categories, missing
from jaxreg.tables.cells import Cells, Frame, as_text, find
from jaxreg.tables.notes import Note


class Column(NamedTuple):
    """How one input is encoded.

    A number takes one place, and a second that marks an empty cell if training had any. A
    category takes a place for each value, "" among them if training had empty cells.
    """

    name: str
    fill: tuple[float, ...]  # what the places hold for an empty cell or an unseen category
    categories: tuple[str, ...] = ()
    gaps: int = 0  # empty cells in training
    used: bool = True

    @property
    def width(self) -> int:
        return len(self.fill)


class Encoded(NamedTuple):
    x: np.ndarray
    empty: np.ndarray  # (rows, columns)
    unseen: np.ndarray  # (rows, columns)

    @classmethod
    def complete(cls, x: np.ndarray, columns: tuple[Column, ...]) -> "Encoded":
        """Rows that are already encoded."""
        return cls(x, *np.zeros((2, len(x), len(columns)), bool))


def _median(values: np.ndarray, weight: np.ndarray) -> float:
    if weight.min() == weight.max():
        return float(np.median(values))
    order = np.argsort(values)
    below = np.cumsum(weight[order])
    ends = np.searchsorted(below, below[-1] / 2 * np.array([1 - 1e-12, 1 + 1e-12]))
    return float(values[order[ends]].mean())


def describe(name: str, values: np.ndarray, labels: tuple[str, ...], weight: np.ndarray) -> Column:
    """`values` are numbers, or places among the `labels`."""
    if labels:
        counts = np.bincount(values.astype(int), weight, len(labels))
        fill, gaps = tuple((counts / counts.sum()).tolist()), counts[0] * (labels[0] == "")
    else:
        empty = np.isnan(values)
        gaps = weight[empty].sum()
        fill = (_median(values[~empty], weight[~empty]), 1.0)[: 1 + empty.any()]
    return Column(name, fill, labels, int(np.ceil(gaps)))


def places(columns: Sequence[Column]) -> list[slice]:
    """Where each column lies among the encoded ones."""
    stops = itertools.accumulate(column.width for column in columns)
    return [slice(stop - c.width, stop) for c, stop in zip(columns, stops, strict=True)]


def encode(columns: Sequence[Column], values: Sequence[np.ndarray]) -> np.ndarray:
    """`values` has an array for each used column: numbers, or places among its categories."""
    used = [column for column in columns if column.used]
    x = np.empty((len(values[0]), sum(column.width for column in used)))
    for column, value, place in zip(used, values, places(used), strict=True):
        if column.categories:
            x[:, place] = np.vstack([np.eye(column.width), column.fill])[value.astype(int)]
        else:
            gap = np.isnan(value)
            x[:, place.start] = np.where(gap, column.fill[0], value)
            x[:, place.start + 1 : place.stop] = gap[:, None]
    return x


def match(columns: Sequence[Column], named: bool, names: Sequence[str], given: bool) -> list[int]:
    """The place among `names` of each used column. `named` and `given` say which side has names.

    Columns go by name if both have. So do numbered ones if all are there, and any others by place.
    """
    wanted = [column.name if named else column.name.removeprefix("x") for column in columns]
    numbered = all(map(str.isdigit, wanted)) and set(wanted) <= set(names)
    if (named and given) or numbered:
        return find(names, [name for name, c in zip(wanted, columns, strict=True) if c.used])
    if len(names) != len(columns):
        hint = "; one row is shaped (1, columns)" if len(names) == 1 else ""
        raise ValueError(
            f"x has {len(names)} columns, but the model was fitted to {len(columns)}{hint}"
        )
    return [place for place, column in enumerate(columns) if column.used]


def _read_categories(cells: Cells, column: Column, notes: list[Note]) -> tuple[np.ndarray, ...]:
    cells = cells._replace(values=as_text(cells))
    found, empty = categories.look_up(cells, column.categories, notes), cells.values == ""
    unseen = (found < 0) & ~empty
    if unseen.any():
        first = int(unseen.argmax())
        text = f"{cells.where(first)}: category {cells.values[first]!r} was not seen in training."
        notes.append(Note(f"{text} Such rows get an average category and wider error bars."))
    return found, empty, unseen


def encode_new(
    columns: Sequence[Column], named: bool, frame: Frame, limits: np.ndarray, clean: bool
) -> tuple[Encoded, list[Note]]:
    """New rows, read as the training rows were. `limits` is those rows' range, once encoded."""
    given = iter(match(columns, named, [cells.name for cells in frame.columns], frame.named))
    empty, unseen = np.zeros((2, frame.size, len(columns)), bool)
    values, notes = [], list[Note]()
    for index, (column, place) in enumerate(zip(columns, places(columns), strict=True)):
        if not column.used:
            continue
        cells = frame.columns[next(given)]
        if column.categories:
            found, empty[:, index], unseen[:, index] = _read_categories(cells, column, notes)
        else:
            ends, had_gaps = limits[:, place.start], column.gaps > 0
            found = missing.read_new_numbers(cells, ends, had_gaps, clean, notes)
            empty[:, index] = np.isnan(found)
        values.append(found)
    return Encoded(encode(columns, values), empty, unseen), notes
