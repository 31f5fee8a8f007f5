"""Excel and OpenDocument workbooks."""

import contextlib
import datetime
import itertools
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import python_calamine as calamine

from jaxreg.tables.cells import loose, spell
from jaxreg.tables.files import layout
from jaxreg.tables.files.source import Contents, Source
from jaxreg.tables.notes import Note

UNCALCULATED = "#UNCALCULATED"  # stands in the cell, like a spreadsheet's own errors
_LONG_DURATION = re.compile(r"(-?)PT(\d+)H(\d+)M([\d.]+)S")  # of a day or more, in OpenDocument


def _cell(cell: Any) -> Any:
    """As it would be in a CSV file, but for numbers and durations."""
    if isinstance(cell, calamine.CellError):
        return cell.value
    if isinstance(cell, datetime.time):
        return datetime.datetime.combine(datetime.date.min, cell) - datetime.datetime.min
    if isinstance(cell, str) and (found := _LONG_DURATION.fullmatch(cell)):
        hours, minutes, seconds = map(float, found.groups()[1:])
        span = datetime.timedelta(hours=hours, minutes=minutes, seconds=seconds)
        return -span if found[1] else span
    return spell(cell) if isinstance(cell, bool) else cell


def _rows(sheet: calamine.CalamineSheet, most: int | None = None) -> list[list[Any]]:
    rows = sheet.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)
    return [[cell if type(cell) is float else _cell(cell) for cell in row] for row in rows]


def _choose(book: calamine.CalamineWorkbook, source: Source, wanted: Sequence[str]) -> str:
    names = [n for n in book.sheet_names if source.sheet is None or loose(n) == loose(source.sheet)]
    if not names:
        raise ValueError(f"there is no sheet {source.sheet!r}; the sheets are {book.sheet_names}")
    if len(names) == 1:
        return names[0]
    scores = {}
    for name in names:
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        top = [layout.texts_of(row) for row in _rows(sheet, layout.HEADER_WITHIN)]
        named = 0 if source.header is False else layout.score(top, wanted)[0]
        scores[name] = named, sheet.height > 1
    rivals = [name for name in names if scores[name] == max(scores.values())]
    if len(rivals) > 1 and scores[rivals[0]][1]:
        cause = "all have these columns" if scores[rivals[0]][0] else "could each hold the table"
        raise ValueError(f"the sheets {rivals} {cause}; choose one with --sheet")
    return rivals[0]


def _part(path: Path, name: str) -> bytes:
    """Of a workbook that is a zip file, if it has that part."""
    with contextlib.suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(path) as archive:
        return archive.read(name)
    return b""


def _uncalculated(path: Path, sheet: str) -> list[tuple[int, int]]:
    """The formulas of an .xlsx sheet that have no result, as when a script wrote them."""
    from xlsxwriter.utility import xl_cell_to_rowcol

    if not (listing := _part(path, "xl/workbook.xml")):
        return []
    book = ElementTree.fromstring(listing)
    (entry,) = (each for each in book.iterfind("{*}sheets/*") if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    links = ElementTree.fromstring(_part(path, "xl/_rels/workbook.xml.rels"))
    target = next(each.get("Target", "") for each in links if each.get("Id") == link)
    content = _part(path, target[1:] if target.startswith("/") else f"xl/{target}")
    if not re.search(rb"<(\w+:)?f[ >/]", content):
        return []
    formulas = ElementTree.fromstring(content).findall(".//{*}c[{*}f]")
    results = [cell.findtext("{*}v") for cell in formulas]
    # Some writers store a 0 for each, and ask for all to be calculated on opening.
    zeroed = book.find("{*}calcPr[@fullCalcOnLoad]") is not None and set(results) <= {"0", ""}
    return [
        xl_cell_to_rowcol(cell.get("r", ""))
        for cell, result in zip(formulas, results, strict=True)
        if zeroed or (not result and cell.get("t") != "str")
    ]


def read(source: Source, wanted: Sequence[str], stack: contextlib.ExitStack) -> Contents:
    opendocument = _part(source.path, "content.xml")
    try:
        book = calamine.load_workbook(stack.enter_context(source.path.open("rb")))
        name = _choose(book, source, wanted)
        sheet = book.get_sheet_by_name(name, load_merged_cells=not opendocument)
    except calamine.CalamineError as error:
        raise ValueError(f"{source.path} cannot be read as a workbook: {error}") from None
    if re.search(rb'table:number-rows-spanned="(?!1")', opendocument):
        raise ValueError(
            f"{source.path} has cells merged over several rows, which cannot be read from an "
            "OpenDocument file; save it as .xlsx"
        )
    rows, notes = _rows(sheet), []
    width = max(map(len, rows), default=0)
    for row, column in _uncalculated(source.path, name):
        width = max(width, column + 1)
        rows += [[] for _ in range(row + 1 - len(rows))]
        rows[row] += [""] * (column + 1 - len(rows[row]))
        rows[row][column] = UNCALCULATED
    rows = [row + [""] * (width - len(row)) for row in rows]
    merged = [] if opendocument else sheet.merged_cell_ranges
    for (top, left), (bottom, right) in merged:
        inside = range(top, min(bottom + 1, len(rows))), range(left, min(right + 1, width))
        for row, column in itertools.product(*inside):
            rows[row][column] = rows[top][left]
    if tall := [top + 1 for (top, _), (bottom, _) in merged if bottom > top]:
        text = f"Merged cells were read as filling their rows: {len(tall):,}, from row {min(tall)}."
        notes.append(Note(text))
    margin = sheet.start[1] if source.header is False and sheet.start else 0
    contents = layout.table_in(enumerate((row[margin:] for row in rows), 1), source, wanted)
    return contents._replace(notes=contents.notes + notes)
