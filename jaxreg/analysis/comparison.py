"""Choosing between models by their evidence."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.analysis.slices import column_number
from jaxreg.model.fit import fit_table
from jaxreg.model.model import Model
from jaxreg.model.options import Options
from jaxreg.model.screening import screen
from jaxreg.tables.encoding import places
from jaxreg.tables.notes import printable, warn
from jaxreg.tables.table import Table

_MEMBERS = 6  # enough to average out the starts, and to leave some rows out


class Candidate(NamedTuple):
    hidden: Any
    inputs: tuple[str, ...]
    log_evidence: float
    effective_parameters: float
    expected_error: Any
    model: Model


class Comparison(tuple[Candidate, ...]):
    """Candidates, the most probable first. It prints as a table, and pandas takes it."""

    @property
    def best(self) -> Model:
        return self[0].model

    def __repr__(self) -> str:
        lines = [f"{'hidden':<14}{'log evidence':>14}{'effective':>11}{'error':>12}  inputs"]
        for hidden, inputs, evidence, used, error, model in self:
            names = "all" if inputs == model.inputs else ", ".join(inputs)
            shown = "-" if error is None else f"{np.mean(error):.4g}"
            size = "default" if hidden is None else str(hidden)
            lines.append(f"{size:<14}{evidence:>14.1f}{used:>11.1f}{shown:>12}  {names}")
        return "\n".join(map(printable, lines))


def _with_inputs(table: Table, chosen: Sequence[str | int] | None) -> Table:
    if chosen is None:
        return table
    columns = table.schema.inputs
    if isinstance(chosen, str) or np.ndim(chosen) != 1 or len(chosen) == 0:
        raise ValueError(
            f"each of inputs must be a list of column names or numbers; got {chosen!r}"
        )
    names = {columns[column_number(columns, item)].name for item in chosen}
    kept = np.zeros(table.rows.x.shape[1], bool)
    for column, place in zip(columns, places(columns), strict=True):
        kept[place] = column.name in names
    if not kept.any():
        raise ValueError(f"none of the inputs {chosen!r} can be used")
    columns = tuple(
        c if c.name in names else c._replace(fill=(), categories=(), used=False) for c in columns
    )
    # The rows keep their order and groups, so that all candidates have the same folds.
    schema, rows = table.schema._replace(inputs=columns), table.rows
    return table._replace(schema=schema, rows=rows._replace(x=rows.x[:, kept]))


def compare(
    x: Any,
    y: Any,
    *,
    hidden: Sequence[int | Sequence[int]] | None = None,
    inputs: Sequence[Sequence[str | int]] | None = None,
    **options: Any,
) -> Comparison:
    """Fit each of `hidden` to each set of `inputs`, on the same rows, and rank them by evidence.

    The other options are `fit`'s. The evidence has no term for a network's symmetries.

    >>> x = np.linspace(-3, 3, 60)
    >>> y = np.sin(x) + np.random.default_rng(0).normal(0, 0.1, 60)
    >>> compare(x, y, hidden=[(), 8], members=1)[0].hidden
    8
    """
    for name, value in (("hidden", hidden), ("inputs", inputs)):
        if value is not None and not (isinstance(value, list | range) and len(value)):
            raise ValueError(f"{name} must be a list of the choices to compare; got {value!r}")
    settings = Options(**{"members": _MEMBERS, **options})
    table = screen(settings.read(x, y), settings).table
    warn(table.notes)
    candidates, unchanged = [], list[Any]([None])
    sizes, sets = hidden or unchanged, inputs or unchanged
    for size, part in itertools.product(sizes, [_with_inputs(table, chosen) for chosen in sets]):
        model = fit_table(part, dataclasses.replace(settings, hidden=size), screened=True)[0]
        used = tuple(column.name for column in part.schema.inputs if column.used)
        figures = (model.log_evidence, model.effective_parameters, model.expected_error)
        candidates.append(Candidate(size, used, *figures, model))
    return Comparison(sorted(candidates, key=lambda candidate: -candidate.log_evidence))
