"""From a committee to the `Model`, with its figures and what the user should be told."""

from typing import NamedTuple, cast

import numpy as np

from jaxreg.bayes import Posterior, Status
from jaxreg.committee.combining import Combined, outputs_of
from jaxreg.committee.fit import Setup
from jaxreg.committee.mixture import Mixture
from jaxreg.committee.running import evenly
from jaxreg.committee.targets.base import Regression
from jaxreg.committee.transforms import standardize
from jaxreg.model import outliers
from jaxreg.model.model import Model
from jaxreg.model.relevance import relevance
from jaxreg.model.screening import Screened
from jaxreg.tables.encoding import places
from jaxreg.tables.notes import Note, named_rows
from jaxreg.tables.table import Table

_GAPS_TO_LEARN_FROM = 20  # fewer tell what an empty cell means to under a quarter of the noise
_RECENT_STEPS, _STILL_RISING = 10, 0.02  # in log evidence per row: about 2% of the error
_EXACT = 1e5  # a noise precision: under 0.3% of the targets' spread, more digits are not missed
_NO_PATTERN = (
    0.97  # of the targets' spread: such an error leaves under 6% of the variance explained
)
_ROWS_FOR_NOISE = 2000  # that it is averaged over


class _Figures(NamedTuple):
    noise: np.ndarray  # by target
    errors: np.ndarray  # by target
    outlying: np.ndarray  # a mask of the rows that are not believed


def _classification_figures(setup: Setup, combined: Combined) -> _Figures:
    committee, rows, loss = combined.committee, combined.out_of_fold, np.nan
    if len(rows.rows):
        found = committee.target.distribution(None, rows.mixture(committee.shares), 0, None)
        loss = -np.average(found.log_prob(setup.sample.y[rows.rows])[:, 0], weights=rows.weight)
    return _Figures(np.zeros(0), np.array([loss]), np.zeros(len(setup.sample.x), bool))


def _root_mean_square(values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """By column, skipping NaN, and without overflow."""
    known, values = ~np.isnan(values), np.nan_to_num(values)
    size = np.max(np.abs(values), 0, initial=np.finfo(float).tiny)
    with np.errstate(invalid="ignore"):
        return size * np.sqrt(weight @ (values / size) ** 2 / (weight @ known))


def _regression_figures(setup: Setup, combined: Combined) -> _Figures:
    committee, sample = combined.committee, setup.sample
    target = cast(Regression, committee.target)
    robust = sample.likelihood == "student"
    every_row = robust or sample.y_std is not None
    some = slice(None) if every_row else evenly(len(sample.x), _ROWS_FOR_NOISE)
    x, y, outlying = sample.x[some], sample.y[some], np.zeros(len(sample.x), bool)
    mixture = Mixture(outputs_of(committee.members, x), committee.shares[None], 0)
    if sample.y_std is None:
        noise = target.noise(x, mixture, robust)
    else:
        noise = np.where(np.isnan(y), np.nan, sample.y_std)
    if robust:
        residuals = y - target.distribution(x, mixture, 0, None).mean
        outlying = outliers.outlying(residuals, noise).any(1)
    rows = combined.out_of_fold.take(~outlying[combined.out_of_fold.rows])
    found = target.distribution(sample.x[rows.rows], rows.mixture(committee.shares), 0, None)
    errors = _root_mean_square(found.mean - sample.y[rows.rows], rows.weight)
    return _Figures(_root_mean_square(noise, sample.weight[some]), errors, outlying)


def _constant(y: np.ndarray) -> np.ndarray:
    return np.nanmin(y, 0) == np.nanmax(y, 0)


def _regression_notes(table: Table, errors: np.ndarray) -> list[Note]:
    y, weight, notes = table.rows.y, table.rows.weight, []
    useless = errors > _NO_PATTERN * standardize(y, weight)[1]
    for name, constant, no_pattern in zip(table.schema.targets, _constant(y), useless, strict=True):
        if constant:
            notes.append(Note(f"Target {name!r} is constant.", warn=False))
        elif no_pattern:
            text = f"No pattern was found: {name!r} is predicted no better than by its mean."
            notes.append(Note(text))
    return notes


def _unfinished(posterior: Posterior, rows: float) -> bool:
    """Whether it was cut short while it still had something to gain."""
    if posterior.status not in (Status.MAX_STEPS, Status.STALLED):
        return False
    earlier = np.asarray(posterior.history.log_evidence)[: int(posterior.steps) + 1][
        :-_RECENT_STEPS
    ]
    earlier = earlier[np.isfinite(earlier)]
    rising = len(earlier) == 0 or posterior.log_evidence - earlier.max() > _STILL_RISING * rows
    return bool(rising and not np.all(posterior.noise_precision > _EXACT))


def _limits(table: Table) -> np.ndarray:
    limits, x = np.zeros((2, len(table.schema.inputs))), table.rows.x
    for ends, column, place in zip(
        limits.T, table.schema.inputs, places(table.schema.inputs), strict=True
    ):
        if column.used and not column.categories:
            ends[:] = x[:, place.start].min(), x[:, place.start].max()
    return limits


def assemble(
    screened: Screened, setup: Setup, combined: Combined, failures: int
) -> tuple[Model, list[Note]]:
    table, committee = screened.table, combined.committee
    schema, rows, given, notes = table._replace(notes=list(table.notes))
    figures = (_classification_figures if schema.classes else _regression_figures)(setup, combined)
    set_aside = given.positions(np.union1d(screened.outliers, rows.number[figures.outlying]))
    if figures.outlying.any():
        text = f"Given little weight, as outliers: {named_rows(given.labels, set_aside)}."
        notes.append(Note(text, warn=False))
    if not schema.classes:
        notes += _regression_notes(table, figures.errors)
    # Kernel members have no `max_steps`, and must not hide the networks that an export would get.
    free = committee.average([not member.kind.needs_data for member in committee.members])
    unfinished = [_unfinished(member.posterior, rows.weight.sum()) for member in committee.members]
    if not (converged := bool(committee.average(unfinished) <= free / 2)):
        text = "The fit had not converged when it stopped; a larger max_steps may improve it."
        notes.append(Note(text))
    if failures:
        notes.append(Note(f"Members that failed and were left out: {failures}."))
    model = Model(
        schema=schema,
        limits=_limits(table),
        committee=committee,
        rms_slopes=relevance(committee, schema, setup.inputs) * ~_constant(rows.y),
        gaps_to_learn_from=_GAPS_TO_LEARN_FROM,
        noise=figures.noise,
        noise_was_given=rows.y_std is not None,
        errors=figures.errors,
        log_evidence=combined.log_evidence,
        rows=len(given.positions(rows.number)),
        outliers=set_aside,
        converged=converged,
        notes=tuple(note.text for note in notes),
    )
    return model, notes
