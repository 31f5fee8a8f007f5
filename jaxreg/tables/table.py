"""The training table, checked and encoded, less what is not data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.blocks.arguments import check_positive
from jaxreg.tables.cells import MAX_COLUMNS, Frame, as_text
from jaxreg.tables.containers import as_frame, by_row, common_index, with_names
from jaxreg.tables.encoding import Column, decode, describe, describe_anew, encode
from jaxreg.tables.inputs import Input, read_inputs
from jaxreg.tables.notes import Note, named_rows
from jaxreg.tables.repeats import Rows, factor_to_counts, merge
from jaxreg.tables.summaries import find_foot
from jaxreg.tables.targets import Targets, read_targets

MIN_ROWS = 2
_COPIES = (
    "Repeated or weighted rows agree as exactly as copies do. Each keeps its share of the weight, "
    "but a total of {:,.0f} counts as {:,.0f} independent measurements."
)


class Schema(NamedTuple):
    """What a model must remember about its table."""

    inputs: tuple[Column, ...]
    named: bool  # the inputs came with names
    targets: tuple[str, ...]
    flat: bool  # y was one-dimensional
    likelihood: str
    classes: tuple[Any, ...]  # sorted, or in their declared order; none for regression


class Given(NamedTuple):
    """The rows as the user gave them."""

    labels: Sequence[Any]  # what the user calls each
    row: np.ndarray  # the `number` of the row that stands for it, or -1 if it was left out
    weight: np.ndarray

    def positions(self, numbers: np.ndarray) -> np.ndarray:
        """Of all those that these rows stand for."""
        return np.flatnonzero(np.isin(self.row, numbers))


class Table(NamedTuple):
    schema: Schema
    rows: Rows
    given: Given
    notes: list[Note]

    def of_rows(self, keep: np.ndarray) -> "Table":
        """As if the others had never been given: cells are filled in from these alone."""
        rows = self.rows.take(keep)
        values = decode(self.schema.inputs, rows.x)
        pairs = zip(self.schema.inputs, values.T, strict=True)
        columns = tuple(describe_anew(column, value, rows.weight) for column, value in pairs)
        rows = rows._replace(x=encode(columns, values))
        return self._replace(schema=self.schema._replace(inputs=columns), rows=rows)


def read_table(
    x: Any,
    y: Any,
    likelihood: str | None,
    sample_weight: Any,
    y_std: Any,
    clean: bool,
    two_are_classes: bool = True,
) -> Table:
    x, y = _paired(with_names(as_frame(x, "x"), "x"), with_names(as_frame(y, "y"), "y"))
    notes, labels, names = list(x.notes), x.columns[0].rows, tuple(c.name for c in y.columns)
    weight = by_row("sample_weight", 1 if sample_weight is None else sample_weight, x, [""])[:, 0]
    kept, targets = _with_targets(x, y, likelihood, weight, clean, notes, two_are_classes)
    if y_std is not None:
        if targets.classes:
            raise ValueError('y_std is for regression; pass likelihood="gaussian" to regress')
        y_std, needed = by_row("y_std", y_std, x, names), np.zeros((x.size, len(names)), bool)
        needed[kept] = ~np.isnan(targets.values)
        y_std = check_positive("y_std", np.where(needed, y_std, 1))[kept]
    if (factor := factor_to_counts(weight[kept])) != 1:
        notes.append(Note("sample_weight is too small to count rows, so its mean was made 1."))
    counts = weight[kept] * factor

    columns = [cells.take(kept) for cells in x.columns]
    by_name = dict(zip(names, targets.values.T, strict=True))
    inputs = read_inputs(columns, x.named, by_name, counts, clean, notes)
    described = _describe(inputs, counts, notes)
    encoded = encode(described, np.column_stack([column.values for column in inputs]))
    classifier, row = bool(targets.classes), np.full(x.size, -1)
    rows, row[kept], scale = merge(
        described, encoded, targets.values, counts, y_std, classifier, clean
    )
    if scale != 1:
        notes.append(Note(_COPIES.format(counts.sum(), rows.weight.sum())))
        described = tuple(c._replace(gaps=int(np.ceil(c.gaps * scale))) for c in described)
    schema = Schema(described, x.named, names, y.flat, targets.likelihood, targets.classes)
    return Table(schema, rows, Given(labels, row, weight), notes)


def _paired(x: Frame, y: Frame) -> tuple[Frame, Frame]:
    if x.size != y.size:
        raise ValueError(f"x has {x.size} rows, but y has {y.size}")
    x = x._replace(index=common_index({"x": x.index, "y": y.index}))
    for target in y.columns if x.named and y.named else ():
        for cells in x.columns:
            if cells.name == target.name and np.array_equal(as_text(cells), as_text(target)):
                raise ValueError(f"the target {target.name!r} is also among the inputs")
    return x, y._replace(columns=[cells._replace(rows=x.columns[0].rows) for cells in y.columns])


def _with_targets(
    x: Frame,
    y: Frame,
    likelihood: str | None,
    weight: np.ndarray,
    clean: bool,
    notes: list[Note],
    two_are_classes: bool,
) -> tuple[np.ndarray, Targets]:
    """The positions of the rows to learn from, and their targets."""
    labels, keep = x.columns[0].rows, np.ones(x.size, bool)
    if clean and not x.from_file:  # a file's were found as it was read
        foot = find_foot(columns := x.columns + y.columns, columns)
        notes += foot.notes(labels)
        keep[foot.summaries] = False
    keep &= check_positive("sample_weight", np.where(keep, weight, 0), zero_too=True) > 0
    kept = np.flatnonzero(keep)
    y = y._replace(columns=[cells.take(kept) for cells in y.columns])
    targets = read_targets(y, likelihood, weight[kept], clean, notes, two_are_classes)
    known = ~np.isnan(targets.values)
    if len(blank := kept[~known.any(1)]):
        text = f"Rows left out for having no target: {len(blank):,} ({named_rows(labels, blank)})."
        notes.append(Note(text))
    for cells, count in zip(y.columns, known.sum(0), strict=True):
        if count < MIN_ROWS:
            raise ValueError(
                f"at least {MIN_ROWS} rows with a target are needed; {cells.name!r} has {count}"
            )
    return kept[known.any(1)], targets._replace(values=targets.values[known.any(1)])


def _describe(inputs: list[Input], weight: np.ndarray, notes: list[Note]) -> tuple[Column, ...]:
    columns = tuple(
        Column(name, (), used=False) if fault else describe(name, values, labels, weight)
        for name, values, labels, fault in inputs
    )
    if (width := sum(column.width for column in columns)) > MAX_COLUMNS:
        raise ValueError(f"the inputs encode to {width:,} columns; the limit is {MAX_COLUMNS:,}")
    gaps = [
        f"{np.sum(given.values == 0 if given.labels else np.isnan(given.values)):,} in {c.name!r}"
        for given, c in zip(inputs, columns, strict=True)
        if c.gaps
    ]
    if gaps:
        notes.append(Note(f"Empty input cells that were imputed: {', '.join(gaps)}.", warn=False))
    return columns
