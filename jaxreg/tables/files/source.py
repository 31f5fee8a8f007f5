"""A file with the user's options for reading it, and what each format makes of that."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from jaxreg.tables.notes import Note

CELLS_AT_ONCE = 200_000
FEWEST_AT_ONCE = 200  # rows: enough to tell what each column holds


class Source(NamedTuple):
    path: Path
    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8-sig"
    header: bool | None = None  # None if the file must show it


class Block(NamedTuple):
    rows: np.ndarray  # their line numbers
    columns: list[np.ndarray]  # as they are in the file
    remarks: np.ndarray  # which rows are notes or headings
    last: bool  # then it has the whole foot, and rows above it


class Contents(NamedTuple):
    names: list[str]
    blocks: Iterator[Block]
    notes: list[Note]  # it grows as the blocks are read
    separator: str | None = None  # of a text file
    matrices: Mapping[str, list[str]] = MappingProxyType({})  # the columns of each, by its name


def rows_at_once(columns: int) -> int:
    return max(FEWEST_AT_ONCE, CELLS_AT_ONCE // max(1, columns))


def unnamed(place: int) -> str:
    return f"Unnamed: {place}"
