"""A workbook of live formulas, with no macros. Each row of its first sheet is one prediction."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name, xl_range_abs, xl_rowcol_to_cell

from jaxreg.export.program import Assign, Dense, Program, spell
from jaxreg.export.source import ARITHMETIC, FUNCTIONS, OUTSIDE, number

ROWS = 50
_MOST_COLUMNS = 16_384
_OPERATIONS = {
    name: text.upper().replace(" ", "") for name, text in (ARITHMETIC | FUNCTIONS).items()
} | {
    "log": "LN({})",
    "floor": "INT({})",
    "lt": "IF({}<{},1,0)",
    "le": "IF({}<={},1,0)",
    "eq": "IF({}={},1,0)",
    "where": "IF({}<>0,{},{})",
}
_ABOUT = (
    "A model fitted by jaxreg.",
    "Type or paste inputs, in their own units, into the shaded cells of Predict.",
    "An empty cell is imputed, and a category that is not listed counts as an average one.",
    f"For more than {ROWS} rows, fill the last row down, in both Predict and Work.",
    "Work holds each row's steps, and Weights the networks and the categories.",
    OUTSIDE,
)


def _put(sheet: Any, row: int, values: list[Any]) -> None:
    """Text stays text, whatever it looks like."""
    for column, value in enumerate(values):
        (sheet.write_string if isinstance(value, str) else sheet.write_number)(row, column, value)


class _Weights:
    """The sheet of constants, filled a row at a time."""

    def __init__(self, sheet: Any):
        self.sheet, self.row = sheet, -1

    def add(self, values: list[Any]) -> str:
        self.row += 1
        _put(self.sheet, self.row, values)
        return "Weights!" + xl_range_abs(self.row, 0, self.row, len(values) - 1)


def _cell(slot: int) -> str:
    return xl_col_to_name(slot) + "#"  # the row's number replaces the mark


def _across(sheet: str, column: int) -> str:
    """The same row of another sheet. A plain reference would keep its old row when sorted."""
    letters = xl_col_to_name(column)
    return f"INDEX({sheet}!${letters}:${letters},ROW())"


def _reads(program: Program, weights: _Weights) -> Iterator[tuple[int, str]]:
    """Each input's trimmed text has a column of its own, after the program's slots."""
    for place, column in enumerate(program.inputs):
        given, text = _across("Predict", place), _cell(program.size + place)
        value = f"{given}+0"
        if column.categories:
            labels, ranks = (
                weights.add([*row]) for row in (column.categories, range(1, column.width + 1))
            )
            value = f"SUMPRODUCT(EXACT({text},TRIM({labels}))*{ranks})-1"
        yield program.size + place, f"TRIM({given})"
        yield place, f'IF({text}="",0,{value})'
        yield len(program.inputs) + place, f'IF({text}="",1,0)'


def _formulas(step: Assign | Dense, weights: _Weights) -> Iterator[tuple[int, str]]:
    if isinstance(step, Dense):
        sources = f"{_cell(step.sources[0])}:{_cell(step.sources[-1])}"
        for slot, w, b in zip(step.slots, step.w.T, step.b, strict=True):
            yield slot, f"{number(b)}+SUMPRODUCT({sources},{weights.add(w.tolist())})"
    else:
        for k, slot in enumerate(step.slots):
            yield slot, _element(step, k)


def _element(step: Assign, k: int) -> str:
    return spell(
        step.formula, _OPERATIONS, lambda s: _cell(int(s.places[k])), lambda c: number(c[k])
    )


def _example(column: Any) -> Any:
    return column.categories[int(np.argmax(column.fill))] if column.categories else column.fill[0]


def _front(book: Any, sheet: Any, program: Program) -> None:
    title = book.add_format({"bold": True, "text_wrap": True, "valign": "top"})
    shade = {"bg_color": "#FFF8DC", "border": 1, "border_color": "#DDDDDD"}
    inputs, outputs = (
        len(program.inputs),
        [*program.outputs, ("outside_training_range", program.outside)],
    )
    for index, name in enumerate([c.name for c in program.inputs] + [n for n, _ in outputs]):
        sheet.write_string(0, index, name, title)
    for index, column in enumerate(program.inputs):
        style = book.add_format(shade | ({"num_format": "@"} if column.categories else {}))
        sheet.write_column(1, index, [None] * ROWS, style)
        (sheet.write_string if column.categories else sheet.write_number)(
            1, index, _example(column), style
        )
    for row in range(1, ROWS + 1):
        given = f"{xl_rowcol_to_cell(row, 0)}:{xl_rowcol_to_cell(row, inputs - 1)}"
        for index, (_, slot) in enumerate(outputs, inputs):
            formula = f'=IF(COUNTA({given})=0,"",{_across("Work", slot)})'
            sheet.write_formula(row, index, formula, None, "")
    sheet.set_column(0, inputs + len(outputs) - 1, 20)
    sheet.freeze_panes(1, 0)


def _about(sheet: Any, program: Program) -> None:
    lines = [*_ABOUT, *program.notices]
    sheet.write_column(0, 0, lines)
    sheet.write_row(len(lines) + 1, 0, ("Input", "In training: lowest and highest, or categories"))
    for row, (column, ends) in enumerate(
        zip(program.inputs, program.ranges, strict=True), len(lines) + 2
    ):
        _put(sheet, row, [column.name, *(column.categories or ends.tolist())])
    sheet.set_column(0, 0, 24)


def write(program: Program, path: Path, name: str) -> None:
    if (columns := program.size + len(program.inputs)) > _MOST_COLUMNS:
        raise ValueError(
            f"this model needs {columns:,} columns, and a sheet has {_MOST_COLUMNS:,}; "
            "fit fewer members, or export it to C, MATLAB or ONNX"
        )
    as_text = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}
    with xlsxwriter.Workbook(path, as_text) as book:
        front, work, constants, about = map(
            book.add_worksheet, ("Predict", "Work", "Weights", "About")
        )
        _front(book, front, program)
        _about(about, program)
        weights = _Weights(constants)
        steps = (_formulas(step, weights) for step in program.statements)
        for slot, formula in itertools.chain(_reads(program, weights), *steps):
            # With no stored result, a spreadsheet works each formula out when it opens.
            for row in range(1, ROWS + 1):
                work.write_formula(row, slot, formula.replace("#", str(row + 1)), None, "")
