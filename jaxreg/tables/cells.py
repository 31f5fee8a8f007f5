"""A named column of cells, as numbers or as text."""

import collections
import contextlib
import datetime
import numbers
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.tables import numerals
from jaxreg.tables.notes import Note, named_rows

MAX_ROWS = 10_000_000
MAX_COLUMNS = 5_000


class Cells(NamedTuple):
    """One column as it was given."""

    name: str
    values: np.ndarray  # numbers, dates, durations, or trimmed `str` objects with "" for empty
    rows: Sequence[Any]  # what the user calls each row
    declared: bool = False  # as categorical
    order: tuple[Any, ...] = ()  # its categories from the lowest, if they are graded

    @property
    def is_text(self) -> bool:
        return self.values.dtype == object

    def where(self, position: int) -> str:
        return f"row {self.rows[position]}, column {self.name!r}"

    def take(self, positions: np.ndarray) -> "Cells":
        """`positions` rise."""
        if len(positions) == len(self.values):
            return self
        rows: Any = np.asarray(self.rows)[positions]
        return self._replace(values=self.values[positions], rows=rows)


class Frame(NamedTuple):
    columns: list[Cells]
    named: bool = True  # False if the columns are known only by their places
    flat: bool = False  # it was one-dimensional
    index: Any = None  # pandas'
    from_file: bool = False
    measured: bool = False  # as a target, it is regressed however few values it has
    notes: tuple[Note, ...] = ()  # on how it was read

    @property
    def size(self) -> int:
        return len(self.columns[0].values)


def check_size(name: str, rows: int, columns: int) -> None:
    if not (0 < rows <= MAX_ROWS and 0 < columns <= MAX_COLUMNS):
        raise ValueError(
            f"{name} must have 1 to {MAX_ROWS:,} rows and 1 to {MAX_COLUMNS:,} columns; "
            + (f"it has {rows:,} rows" if 0 < columns <= MAX_COLUMNS else f"it has {columns:,}")
        )


def _is_missing(cell: Any) -> bool:
    """None, NaN, and NumPy's and pandas' other words for it."""
    if cell is None or cell is np.ma.masked:
        return True
    return (same := cell == cell) is not True and same is not np.True_


def spell(cell: Any) -> str:
    """Any cell as text. 2 and 2.0 read alike."""
    if isinstance(cell, str):
        return cell.strip().rstrip("\0")
    if isinstance(cell, float | np.floating):
        return "" if cell != cell else str(int(cell) if float(cell).is_integer() else cell)
    if isinstance(cell, bytes):
        return spell(cell.decode())
    if isinstance(cell, list | dict | set) or getattr(cell, "ndim", 0) > 0:
        raise TypeError(f"a cell must be one number or one text; got {type(cell).__name__}")
    if _is_missing(cell):
        return ""
    if isinstance(cell, datetime.timedelta):
        hours, rest = divmod(abs(cell), datetime.timedelta(hours=1))
        return f"{'-' * (cell.days < 0)}{hours}{str(datetime.timedelta() + rest)[1:]}"
    return str(cell)


def as_values(array: np.ndarray) -> np.ndarray:
    """Cells of any types, in the form that `Cells` holds."""
    if array.dtype.kind not in "OSUT":
        return array
    cells = array.tolist()
    if set(map(type, cells)) != {str}:
        texts = list(map(spell, cells))
        filled = [cell if text else None for cell, text in zip(cells, texts, strict=True)]
        kinds = set(map(type, filled)) - {type(None)}
        if all(issubclass(kind, datetime.timedelta) for kind in kinds) and kinds:
            return np.array(filled, "m8[us]")
        if all(issubclass(kind, numbers.Number | np.bool_) for kind in kinds):
            typed = np.array(filled)
            return typed.astype(float) if typed.dtype == object else typed
        cells = texts
    return np.array(list(map(str.strip, cells)), object)


def as_text(cells: Cells) -> np.ndarray:
    if cells.is_text:
        return cells.values
    values = cells.values
    if values.dtype.kind in "mM":  # finer units would come out as whole numbers
        values = values.astype(f"{values.dtype.char}8[us]")
    return np.array(list(map(spell, values.tolist())), object)


def factorize(texts: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The distinct texts, and each cell's place among them."""
    places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
    return list(places), np.fromiter(map(places.__getitem__, texts), int, len(texts))


def parse(cells: Cells) -> tuple[np.ndarray, np.ndarray]:
    """The plain numbers, with NaN in all other cells; and which cells hold something else."""
    values, nowhere = cells.values, np.zeros(len(cells.values), bool)
    if values.dtype.kind == "m":
        return values.astype("m8[us]") / np.timedelta64(1, "s"), nowhere
    if values.dtype.kind in "cM":
        return np.full(len(values), np.nan), ~np.isnan(values)
    with contextlib.suppress(ValueError):
        if not cells.is_text or "_" not in "".join(values.tolist()):
            return values.astype(float), nowhere
    texts, codes = factorize(values)
    found = [numerals.plain_number(text) for text in texts]
    return np.array(found, float)[codes], np.array([number is None for number in found])[codes]


def as_numbers(cells: Cells, notes: list[Note] | None = None) -> np.ndarray:
    """Floats, with NaN for empty cells. Infinities and stray words are refused."""
    if cells.values.dtype.kind in "cM":
        raise ValueError(f"column {cells.name!r} must hold real numbers; got {cells.values.dtype}")
    if cells.values.dtype.kind in "biuf" and not np.isinf(cells.values).any():
        return cells.values.astype(float)
    notes = [] if notes is None else notes
    (values, words), durations = parse(cells), cells.values.dtype.kind == "m"
    if words.any():
        texts, codes = factorize(cells.values[words])
        # 59:10 beside 1:02:03 could be minutes or hours, so durations must all have one form.
        forms = {(text.count(":"), text.count(":") == 1 and "." in text) for text in texts}
        durations = len(forms) == 1 and ":" in texts[0]
        read = numerals.seconds if durations else numerals.TRUTHS.get
        found = [read(text.lower()) for text in texts]
        others = values[~np.isnan(values)]
        if None in found or not np.isin(others, [0] if durations else [0, 1]).all():
            first = np.flatnonzero(words)[np.argmax(np.isnan(np.array(found, float))[codes])]
            raise ValueError(
                f"{cells.where(int(first))}: {cells.values[first]!r} is not a plain number, in a "
                "column of numbers; correct it, empty it, or declare the column categorical"
            )
        values[words] = np.array(found)[codes]
    if np.isinf(values).any():
        raise ValueError(f"{cells.where(int(np.isinf(values).argmax()))} is infinite")
    if durations:
        notes.append(Note(f"Column {cells.name!r} was read as durations, in seconds."))
    gaps = np.flatnonzero(np.isnan(values)) if cells.is_text else ()
    if nones := [gap for gap in gaps if cells.values[gap].lower() == "none"]:
        text = f'In column {cells.name!r}, "none" was read as empty; if it means zero, write 0'
        notes.append(Note(f"{text}: {named_rows(cells.rows, nones)}."))
    return values


def loose(name: str) -> str:
    """A column's name, whatever its case, its spacing and its Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).lstrip("# ") or name


def find(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Each one's place or, failing that, that of a name that differs only in case and spaces."""
    exact, similar = collections.defaultdict(list), collections.defaultdict(list)
    for place, name in enumerate(names):
        exact[name].append(place)
    for place, name in enumerate(() if exact.keys() >= set(wanted) else names):
        similar[loose(name)].append(place)
    places = []
    for name in wanted:
        found = exact[name] or similar[loose(name)]
        if len(found) != 1:
            shown = ", ".join(repr(names[place]) for place in (found or range(len(names)))[:30])
            cause = "could mean any of" if found else "is missing; the columns are"
            raise ValueError(f"column {name!r} {cause} {shown}")
        places += found
    return places
