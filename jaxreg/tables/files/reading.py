"""Any table file as named columns, a part at a time."""

import contextlib
import csv
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.tables.cells import Cells, as_text, as_values, check_size, find, parse, spell
from jaxreg.tables.files import arrays, text, workbook
from jaxreg.tables.files.convention import Convention, written_text
from jaxreg.tables.files.source import Block, Contents, Source
from jaxreg.tables.kinds import kind_of
from jaxreg.tables.notes import Note, left_out, listed, named_rows
from jaxreg.tables.summaries import Foot, Moments, find_foot
from jaxreg.tables.targets import MAX_CLASSES

_READERS = {
    **dict.fromkeys((".xls", ".xlsx", ".xlsm", ".xlsb", ".ods"), workbook.read),
    **dict.fromkeys((".parquet", ".pq"), arrays.read_parquet),
    ".mat": arrays.read_matlab,
}
# How other files begin, and the reader that takes them under their proper suffix.
_SIGNATURES = {
    rb"PK\x03\x04": ("a zip file, such as an .xlsx workbook or an .npz archive", workbook.read),
    rb"\xd0\xcf\x11\xe0": ("an Office file, such as an .xls workbook", workbook.read),
    rb"PAR1": ("a .parquet file", arrays.read_parquet),
    rb"MATLAB \d": ("a MATLAB .mat file", arrays.read_matlab),
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\(\xb5/\xfd|7z\xbc": ("compressed, or an R data file", None),
    rb"\x89HDF|CDF[\x01\x02]": ("an HDF5 or NetCDF file", None),
    rb"\x93NUMPY": ("a NumPy .npy file", None),
    rb"\x80[\x02-\x05]": ("a Python pickle", None),
    rb"ARROW1|FEA1": ("an Arrow or Feather file", None),
    rb"SQLite format": ("an SQLite database", None),
    rb"%PDF": ("a PDF document", None),
    rb"\x89PNG|\xff\xd8\xff": ("a picture", None),
    rb"\$FL[23]|<stata_dta>|[n-s][\x01\x02]\x01|\0{12}\xc2\xea": (
        "an SPSS, Stata or SAS file",
        None,
    ),
    rb"# Created by Octave": ("in Octave's own format, unlike a file from save -v7", None),
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": ("HTML or XML", None),
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?(\{\s*"|\[\s*\[)': ("JSON", None),
    rb"(?is)(%[^\n]*\n|\s)*@relation": ("a Weka .arff file", None),
}
_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!)|Err:\d+")


class Part(NamedTuple):
    block: Block  # as it is in the file
    data: np.ndarray  # the positions of its rows that are neither summaries nor notes
    columns: list[Cells]  # of those rows

    def text(self, place: int) -> np.ndarray:
        """A column of the whole block, as it came but for numbers that were written plainly."""
        given, text = self.block.columns[place], np.full(len(self.block.rows), "", object)
        text[self.data] = as_text(self.columns[place])
        unread = (text == "") & (given.dtype == object)
        text[unread] = list(map(spell, given[unread]))
        return text


@contextlib.contextmanager
def open_table(source: Source, wanted: Sequence[str]) -> Iterator["TableFile"]:
    """`wanted` are names that the table should have, by which it is found in the file."""
    try:
        "".encode(source.encoding)
    except LookupError:
        raise ValueError(f"--encoding {source.encoding} is not a known encoding") from None
    read = _READERS.get(source.path.suffix.lower(), text.read)
    start = b""
    if source.path.is_file():  # a pipe can be read only once
        with source.path.open("rb") as file:
            start = file.read(4096)
    for signature, (kind, reader) in _SIGNATURES.items():
        if re.match(signature, start) and reader is not read:
            raise ValueError(
                f"{source.path} is {kind}. A table must be delimited text or, with its proper "
                "suffix, a workbook, a .parquet file or a .mat file"
            )
    try:
        with contextlib.ExitStack() as stack:
            yield TableFile(source, read(source, wanted, stack))
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{source.path} is not {error.encoding} text. If it is text, name its encoding with "
            "--encoding, such as cp1252 or utf-16"
        ) from None
    except csv.Error as error:
        raise ValueError(
            f"{source.path} cannot be read as CSV, perhaps for an unclosed quote: {error}"
        ) from None


class TableFile:
    """Rows are called by their line numbers, and columns by their places among `names`."""

    def __init__(self, source: Source, contents: Contents):
        check_size(str(source.path), 1, len(contents.names))
        self._source, self._contents = source, contents
        self.names, self.notes = contents.names, contents.notes
        self.named = source.header is not False

    def places(self, names: Sequence[str]) -> list[int]:
        """A MATLAB matrix's name stands for all its columns."""
        matrices = self._contents.matrices
        return find(self.names, [each for name in names for each in matrices.get(name, [name])])

    def parts(
        self, needed: Collection[int], categorical: Collection[int], clean: bool
    ) -> Iterator[Part]:
        """Only the `needed` columns must be readable."""
        convention = Convention(self._source.decimal, self._contents.separator, self.notes)
        earlier, found = None, False
        for block in self._contents.blocks:
            self.notes += left_out(block.rows, np.flatnonzero(block.remarks), "notes or headings")
            data = np.flatnonzero(~block.remarks)
            if len(data) == 0:
                continue
            rows: Any = block.rows[data]
            written = [
                self._without_errors(Cells(name, values[data], rows, p in categorical), p in needed)
                for p, (name, values) in enumerate(zip(self.names, block.columns, strict=True))
            ]
            columns, kept = convention.rewrite(written, needed), np.arange(len(data))
            if block.last:
                kept = np.delete(kept, self._summaries(columns, written, earlier, clean))
            else:
                earlier = Moments.of([parse(cells)[0] for cells in columns]).joined(earlier)
            for place in needed:
                convention.check(written[place].take(kept))
            found = True
            yield Part(block, data[kept], [cells.take(kept) for cells in columns])
        if not found:
            raise ValueError(f"{self._source.path} has no rows of data below a header")

    def _summaries(
        self, columns: list[Cells], written: list[Cells], earlier: Moments | None, clean: bool
    ) -> np.ndarray:
        foot = find_foot(
            columns, [c._replace(values=as_values(c.values)) for c in written], earlier
        )
        if not clean:  # a row with its label among the numbers still cannot be used
            worded = [parse(cells)[1] for cells in columns if kind_of(cells) == "number"]
            unusable = [row for row in foot.summaries if any(words[row] for words in worded)]
            foot = Foot(np.array(unusable, int), np.zeros(0, int))
        self.notes += foot.notes(columns[0].rows)
        return foot.summaries

    def _without_errors(self, cells: Cells, needed: bool) -> Cells:
        joined = "".join(written_text(cells))
        if "#" not in joined and "Err:" not in joined:
            return cells
        texts = np.array(list(map(spell, cells.values)), object)
        if needed and np.any(stale := texts == workbook.UNCALCULATED):
            raise ValueError(
                f"{cells.where(int(stale.argmax()))} is a formula that was never calculated; "
                "open the workbook in a spreadsheet program, and save it"
            )
        errors = np.array([bool(_ERROR.fullmatch(text)) for text in texts])
        if needed and errors.any():
            kinds, rows = listed(sorted(set(texts[errors]))), np.flatnonzero(errors)
            text = f"In column {cells.name!r}, the error {kinds} was read as empty"
            self.notes.append(Note(f"{text}: {named_rows(cells.rows, rows)}."))
        return cells._replace(values=np.where(errors, "", cells.values))

    def whole(
        self, needed: Sequence[int], categorical: Collection[int], clean: bool
    ) -> dict[int, Cells]:
        """The `needed` columns' rows of data."""
        pieces: dict[int, list[Cells]] = {place: [] for place in needed}
        rows = []
        for _, _, columns in self.parts(pieces.keys(), categorical, clean):
            rows.append(columns[0].rows)
            check_size(str(self._source.path), sum(map(len, rows)), len(columns))
            for place, found in pieces.items():
                found.append(_compact(columns[place]))
        numbers: Any = np.concatenate(rows)
        return {place: _joined(found)._replace(rows=numbers) for place, found in pieces.items()}


def _compact(cells: Cells) -> Cells:
    """As floats, if it has only numbers, and too many of them to be labels."""
    if cells.is_text and not cells.declared and len(set(cells.values[:1000])) > 2 * MAX_CLASSES:
        values = parse(cells)[0]
        if not np.any(cells.values[np.isnan(values)] != ""):
            return cells._replace(values=values)
    return cells


def _joined(pieces: list[Cells]) -> Cells:
    kinds = {piece.values.dtype.kind for piece in pieces}
    alike = len(kinds) == 1 or kinds <= set("biuf")
    values = [piece.values if alike else as_text(piece) for piece in pieces]
    return pieces[0]._replace(values=np.concatenate(values))
