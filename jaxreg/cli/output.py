"""What the commands write: predictions as CSV, and the summary as JSON."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from jaxreg.model.model import Model
from jaxreg.model.prediction import Prediction, predict
from jaxreg.tables.cells import Frame
from jaxreg.tables.encoding import match
from jaxreg.tables.files.reading import TableFile
from jaxreg.tables.notes import Note, listed

_FORMULA = re.compile(r"\s*[=@]|[\t\r]|\s*[-+](?![\d.,\s]*([eE][-+]?\d+)?$)")


def _inert(cells: Iterable[Any]) -> list[Any]:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    return [
        "'" + c if isinstance(c, str) and not c[:1].isalnum() and _FORMULA.match(c) else c
        for c in cells
    ]


def _added(model: Model, found: Prediction, level: float) -> dict[str, np.ndarray]:
    """The new columns by name."""
    added = {}
    if model.schema.classes:
        (target,) = model.schema.targets
        added[f"{target}_label"] = found.labels
        for label, column in zip(model.schema.classes, found.probabilities.T, strict=True):
            added[f"{target}_p_{label}"] = column
    else:
        figures = [v.reshape(len(v), -1) for v in (found.mean, found.std, *found.interval(level))]
        for k, target in enumerate(model.schema.targets):
            for suffix, values in zip(("mean", "std", "low", "high"), figures, strict=True):
                added[f"{target}_{suffix}"] = values[:, k]
    return added


def _written(values: np.ndarray, places: np.ndarray, rows: int) -> list[Any]:
    """A column of so many rows, empty but for these places."""
    column = np.full(rows, "", object)
    column[places] = values if values.dtype.kind == "f" else _inert(values.tolist())
    return column.tolist()


def write_predictions(
    model: Model, table: TableFile, path: Path, level: float, clean: bool
) -> list[Note]:
    """The rows as they came, with the predictions after them. Returns what the user should know."""
    schema = model.schema
    needed = match(schema.inputs, schema.named, table.names, table.named)
    used = [column for column in schema.inputs if column.used]
    categorical = [place for place, column in zip(needed, used, strict=True) if column.categories]
    extrapolated, imputed, rows = [], [], 0
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for part in table.parts(needed, categorical, clean):
            found = predict(model, Frame(part.columns, table.named), clean=clean)
            added = _added(model, found, level)
            if clash := [name for name in table.names if name in added]:
                raise ValueError(f"the file already has a column {clash[0]!r}; rename or remove it")
            if rows == 0:
                writer.writerow(_inert([*table.names, *added]))
            given = (_inert(part.text(place).tolist()) for place in range(len(table.names)))
            new = (_written(values, part.data, len(part.block.rows)) for values in added.values())
            writer.writerows(zip(*given, *new, strict=True))
            rows, numbers = rows + len(part.data), part.block.rows[part.data]
            extrapolated.append(numbers[found.extrapolated])
            imputed.append(numbers[found.imputed])
    kinds = ("lie outside the training range", "had an empty input, which was imputed")
    return [
        Note(f"{len(flagged):,} of {rows:,} rows {kind}: {listed(flagged)}")
        for flagged, kind in zip(map(np.concatenate, (extrapolated, imputed)), kinds, strict=True)
        if len(flagged)
    ]


def as_json(model: Model) -> dict[str, Any]:
    figures = (
        "rows",
        "method",
        "noise_std",
        "expected_error",
        "effective_parameters",
        "parameters",
        "log_evidence",
        "target_limits",
        "converged",
        "stopped",
        "notes",
    )
    return {
        "targets": model.schema.targets,
        "likelihood": model.schema.likelihood,
        "classes": model.schema.classes,
        **{name: np.asarray(getattr(model, name)).tolist() for name in figures},
        "holds_training_rows": model.committee.needs_data,
        "relevance": dict(zip(model.inputs, model.relevance.tolist(), strict=True)),
    }
