"""Any table file as named columns, a part at a time."""

import contextlib
import csv
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxreg.tables import summaries
from jaxreg.tables.cells import Cells, as_text, check_size, find, parse
from jaxreg.tables.files import arrays, text, workbook
from jaxreg.tables.files.convention import Convention
from jaxreg.tables.files.source import Contents, Source
from jaxreg.tables.kinds import kind_of
from jaxreg.tables.notes import Note, named_rows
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
    rb"\$FL[23]|<stata_dta>|\0{12}\xc2\xea": ("an SPSS, Stata or SAS file", None),
    rb"# Created by Octave": ("in Octave's own format, unlike a file from save -v7", None),
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": ("HTML or XML", None),
    rb'(\xef\xbb\xbf)?\s*(\[\s*)?(\{\s*"|\[\s*\[)': ("JSON", None),
    rb"(?is)(%[^\n]*\n|\s)*@relation": ("a Weka .arff file", None),
}
_ERROR = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!)|Err:\d+")


class Part(NamedTuple):
    columns: list[Cells]
    data: np.ndarray  # the positions of the rows that are neither summaries nor notes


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
        found = []
        for name in names:
            own = (
                p for p, n in enumerate(self.names) if re.fullmatch(rf"{re.escape(name)}_\d+", n)
            )
            matrix = self._source.path.suffix.lower() == ".mat" and name not in self.names
            found += (matrix and list(own)) or [find(self.names, name)]
        return found

    def parts(
        self, needed: Collection[int], labels: Collection[int], clean: bool
    ) -> Iterator[Part]:
        """Only the `needed` columns must be readable. Those in `labels` are always text."""
        convention = Convention(self._source.decimal, self._contents.separator, self.notes)
        earlier = None
        for rows, values, remarks, last in self._contents.blocks:
            columns = [
                Cells(name, column, rows, place in labels)  # type: ignore[arg-type]
                for place, (name, column) in enumerate(zip(self.names, values, strict=True))
            ]
            data = np.flatnonzero(~remarks)
            raw, columns = columns, convention.rewrite(columns, needed, data)
            if remarks.any():
                left = named_rows(rows, np.flatnonzero(remarks))  # type: ignore[arg-type]
                self.notes.append(Note(f"R{left[1:]} left out, as notes or headings."))
            if last:
                data = self._without_summaries(columns, data, earlier, clean)
            else:
                earlier = summaries.Moments.of([parse(c)[0][data] for c in columns]).joined(earlier)
            for place in needed:
                convention.check(raw[place].take(data))
                columns[place] = self._without_errors(columns[place], data)
            yield Part(columns, data)

    def _without_summaries(
        self, columns: list[Cells], data: np.ndarray, earlier: summaries.Moments | None, clean: bool
    ) -> np.ndarray:
        columns = [cells.take(data) for cells in columns]
        foot = summaries.summary_rows(columns, earlier) if len(data) else data
        if not clean:  # a row with its label among the numbers still cannot be used
            worded = [parse(cells)[1] for cells in columns if kind_of(cells) == "number"]
            foot = foot[np.any(worded, 0)[foot]] if worded else foot[:0]
        self.notes += summaries.summary_note(columns[0].rows, foot)
        return np.delete(data, foot)

    def _without_errors(self, cells: Cells, data: np.ndarray) -> Cells:
        if not (cells.is_text and re.search("#|Err:", "".join(cells.values))):
            return cells
        texts = cells.values[data]
        if np.any(stale := texts == workbook.UNCALCULATED):
            raise ValueError(
                f"{cells.where(data[stale.argmax()])} is a formula that was never calculated; "
                "open the workbook in a spreadsheet program, and save it"
            )
        errors = data[[bool(_ERROR.fullmatch(text)) for text in texts]]
        if len(errors):
            kinds = ", ".join(sorted(set(cells.values[errors])))
            text = f"In column {cells.name!r}, the error {kinds} was read as empty"
            self.notes.append(Note(f"{text}: {named_rows(cells.rows, errors)}."))
            cells.values[errors] = ""
        return cells

    def whole(
        self, needed: Sequence[int], labels: Collection[int], clean: bool
    ) -> dict[int, Cells]:
        """The `needed` columns' rows of data."""
        pieces: dict[int, list[Cells]] = {place: [] for place in needed}
        rows = []
        for columns, data in self.parts(pieces.keys(), labels, clean):
            rows.append(np.asarray(columns[0].rows)[data])
            if total := sum(map(len, rows)):
                check_size(str(self._source.path), total, len(columns))
            for place, found in pieces.items():
                found.append(_compact(columns[place].take(data)))
        if not total:
            raise ValueError(f"{self._source.path} has no rows of data below a header")
        numbers = np.concatenate(rows)
        return {place: _joined(found)._replace(rows=numbers) for place, found in pieces.items()}  # type: ignore[arg-type]


def _compact(cells: Cells) -> Cells:
    """As floats, if it has only numbers, and too many of them to be labels."""
    if cells.is_text and not cells.declared and len(set(cells.values[:1000])) > 2 * MAX_CLASSES:
        values = parse(cells)[0]
        if not np.any(cells.values[np.isnan(values)] != ""):
            return cells._replace(values=values)
    return cells


def _joined(pieces: list[Cells]) -> Cells:
    kinds = {piece.values.dtype.kind for piece in pieces}
    alike = len(kinds) == 1 or kinds <= set("iuf")
    values = [piece.values if alike else as_text(piece) for piece in pieces]
    return pieces[0]._replace(values=np.concatenate(values))
