"""Setting gross outliers aside, before the committee is fitted."""

from typing import NamedTuple

import numpy as np

from jaxreg.committee.combining import outputs_of
from jaxreg.committee.fit import Setup
from jaxreg.committee.transforms import fences_of, standardize
from jaxreg.committee.workers import fit_members, variance_at
from jaxreg.model import outliers
from jaxreg.model.options import Options
from jaxreg.tables.notes import Note, named_rows
from jaxreg.tables.table import Table

# The pilot need only tell a miss of twenty deviations, so it is kept short.
_PILOT_STEPS, _PILOT_ROWS = 30, 12_000


class Screened(NamedTuple):
    table: Table
    outliers: np.ndarray  # the `number`s of their rows
    setup: Setup | None  # for that table, if one was made on the way


def _absurd_targets(setup: Setup) -> np.ndarray:
    """A mask like y, of the values that a pilot fit with Student's t finds absurd."""
    plan, inputs, rng = setup.plan, setup.inputs, np.random.default_rng([setup.choices.seed, 1])
    # An outlier must not set the scale, nor be so far out that the first steps chase it.
    tamed = np.clip(setup.prepared.y, *fences_of(setup.prepared.y))
    mean, scale = standardize(tamed, setup.sample.weight)
    solver = plan.solver._replace(max_steps=min(plan.solver.max_steps, _PILOT_STEPS))
    whole = setup.task(plan.recipes[0], solver, rng)
    task = whole._replace(likelihood="student", y=(tamed - mean) / scale)
    if len(task.y) > _PILOT_ROWS and solver.method != "minibatch":
        some = rng.choice(len(task.y), _PILOT_ROWS, replace=False)
        task = task.take(some)
    pilot = fit_members([(task, np.zeros(len(task.y), bool))], 1)[0].member
    y = (setup.prepared.y - mean) / scale
    residuals = y - outputs_of([pilot], inputs.x)[:, 0]
    variance = np.ones_like(y) / pilot.posterior.noise_precision
    suspects = outliers.outlying(residuals, np.sqrt(variance)).any(1)
    variance[suspects] += variance_at(pilot, whole.z[suspects])
    by_target = zip(y.T, residuals.T, np.sqrt(variance).T, strict=True)
    absurd = np.column_stack([outliers.gross(inputs.values("ranks"), *each) for each in by_target])
    z, (low, high) = inputs.values("standardized"), inputs.standardized.fences
    giants = np.any((z < low) | (z > high), 1)  # far out in an input too, so no mistake
    return absurd & ~giants[:, None]


def screen(table: Table, options: Options) -> Screened:
    """A lone network, `trainbr` and a likelihood that the user chose all take every row."""
    if not options.clean or options.likelihood is not None or options.single or options.classic:
        return Screened(table, np.zeros(0, int), None)
    far = outliers.isolated(table.rows.x, table.rows.y) & ~table.rows.confirmed
    rows, found, setup = table.rows.take(~far), table.rows.number[far], None
    if not table.schema.classes and rows.y_std is None:
        setup = options.set_up(table._replace(rows=rows))
        absurd = _absurd_targets(setup) & ~rows.confirmed[:, None]
        if absurd.any():
            found, setup = np.union1d(found, rows.number[absurd.any(1)]), None
            rows = rows._replace(y=np.where(absurd, np.nan, rows.y))
            rows = rows.take(~np.isnan(rows.y).all(1))
    if len(found):
        named = named_rows(table.given.labels, table.given.positions(found))
        note = Note(f"Set aside as gross outliers, so check their values: {named}.")
        table = table._replace(rows=rows, notes=[*table.notes, note])
    return Screened(table, found, setup)
