"""Input columns as numbers: categories become indicators, and empty cells are filled.

Before that, rows are `values`: a number for each column, with a category as its index and NaN for
an empty cell.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.tables import categories, missing
from jaxreg.tables.cells import Cells, Frame, as_text, find
from jaxreg.tables.notes import Note

UNSEEN = -1  # the index of a category that training did not have
_VALUES_AT_ONCE = 2**20  # so that encoding needs little memory beyond its result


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


class Gaps(NamedTuple):
    """Each is (rows, columns)."""

    empty: Any
    unseen: Any  # a category


class Encoder(NamedTuple):
    """The columns' encoding, as arrays. It takes NumPy's or JAX's, with no NaN: an empty cell holds
    0, and is marked in `empty`.
    """

    counts: np.ndarray  # by column: of its categories
    has_blank: np.ndarray  # by column: its first category is ""
    source: np.ndarray  # by place: its column
    is_number: np.ndarray  # by place
    category: np.ndarray  # by place: the category that it marks, or -1
    fill: np.ndarray  # by place

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "Encoder":
        counts = np.array([len(column.categories) for column in columns])
        source = np.repeat(np.arange(len(columns)), [column.width for column in columns])
        within = np.arange(len(source)) - np.searchsorted(source, source)
        return cls(
            counts=counts,
            has_blank=np.array([column.categories[:1] == ("",) for column in columns]),
            source=source,
            is_number=(counts[source] == 0) & (within == 0),
            category=np.where(counts[source] > 0, within, -1),
            fill=np.concatenate([column.fill for column in columns]),
        )

    def gaps(self, values: Any, empty: Any) -> Gaps:
        whole = values.__array_namespace__().floor(values) == values
        known = whole & (values >= 0) & (values < self.counts)
        return Gaps(empty | (self.has_blank & (values == 0)), (self.counts > 0) & ~known)

    def apply(self, values: Any, empty: Any) -> Any:
        xp, given = values.__array_namespace__(), values[:, self.source]
        filled = (empty & ~self.has_blank) | self.gaps(values, empty).unseen
        marks = xp.where((self.category >= 0) & (given == self.category), 1.0, 0.0)
        return xp.where(filled[:, self.source], self.fill, xp.where(self.is_number, given, marks))


def without_nan(values: Any) -> tuple[Any, Any]:
    """As an `Encoder` takes them."""
    xp = values.__array_namespace__()
    return xp.where(xp.isnan(values), 0, values), xp.isnan(values)


def encode(columns: Sequence[Column], values: np.ndarray) -> np.ndarray:
    encoder = Encoder.of(columns)
    x, step = np.empty((len(values), len(encoder.fill))), -(-_VALUES_AT_ONCE // len(encoder.fill))
    for start in range(0, len(values), step):
        x[start : start + step] = encoder.apply(*without_nan(values[start : start + step]))
    return x


def decode(columns: Sequence[Column], x: np.ndarray) -> np.ndarray:
    """The values of encoded training rows."""
    values = np.zeros((len(x), len(columns)))
    for value, column, place in zip(values.T, columns, places(columns), strict=True):
        if column.categories:
            value[:] = x[:, place].argmax(1)
        elif column.used:
            value[:] = np.where(x[:, place][:, 1:].any(1), np.nan, x[:, place.start])
    return values


def describe_anew(column: Column, values: np.ndarray, weight: np.ndarray) -> Column:
    """From only some of the training rows. It keeps its places, and so its compiled code."""
    if not column.used:
        return column
    if np.isnan(values).all():
        return column._replace(fill=(0.0, 1.0), gaps=int(np.ceil(weight.sum())))
    anew = describe(column.name, values, column.categories, weight)
    return anew._replace(fill=anew.fill + column.fill[anew.width :])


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


def _read_categories(cells: Cells, column: Column, notes: list[Note]) -> np.ndarray:
    cells = cells._replace(values=as_text(cells))
    found = np.where(
        cells.values == "", np.nan, categories.look_up(cells, column.categories, notes)
    )
    if np.any(found == UNSEEN):
        first = int(np.argmax(found == UNSEEN))
        text = f"{cells.where(first)}: category {cells.values[first]!r} was not seen in training."
        notes.append(Note(f"{text} Such rows get an average category and wider error bars."))
    return found


def read_values(
    columns: Sequence[Column], named: bool, frame: Frame, limits: np.ndarray, clean: bool
) -> tuple[np.ndarray, list[Note]]:
    """New rows, read as the training rows were. `limits` is those rows' range, by column."""
    given = iter(match(columns, named, [cells.name for cells in frame.columns], frame.named))
    values, notes = np.zeros((frame.size, len(columns))), list[Note]()
    for value, column, ends in zip(values.T, columns, limits.T, strict=True):
        if column.categories:
            value[:] = _read_categories(frame.columns[next(given)], column, notes)
        elif column.used:
            cells = frame.columns[next(given)]
            value[:] = missing.read_new_numbers(cells, ends, column.gaps > 0, clean, notes)
    return values, notes
