"""From a judged committee to the `Model`, with its figures and what the user should be told."""

import numpy as np

from jaxreg.bayes import Status
from jaxreg.model import classes, outliers
from jaxreg.model.committee import Member
from jaxreg.model.model import Model
from jaxreg.model.relevance import relevance
from jaxreg.model.rounds import Setting, Verdict, noise_by_row
from jaxreg.model.votes import evidence_per_row
from jaxreg.tables.notes import Note, named_rows

_STILL_RISING = 0.02  # log evidence per row in ten steps: about 2% of the error


def assemble(setting: Setting, verdict: Verdict, slips: np.ndarray) -> tuple[Model, list[Note]]:
    schema, rows, given, notes = setting.table
    committee, held, notes = verdict.committee, verdict.held, list(notes)
    sharpness, errors, noise, doubted = 1.0, np.full(1, np.nan), np.zeros(0), given.positions(slips)
    error_bars = verdict.error_bars
    if not schema.classes:
        noise = np.sqrt(committee.noise_variance)
        errors, doubtful = _regression_figures(setting, verdict)
        if doubtful.any():
            doubted = given.positions(rows.number[doubtful])
            text = f"Given little weight, as outliers: {named_rows(given.labels, doubted)}."
            notes.append(Note(text, warn=False))
        notes += _regression_notes(setting, errors)
        pairs = zip(error_bars, committee.understatement(setting.views).tolist(), strict=True)
        error_bars = tuple(bars._replace(doubt=bars.doubt * factor) for bars, factor in pairs)
    elif len(held.rows):
        y = rows.y[held.rows, 0].astype(int)
        sharpness = classes.fit_sharpness(held, y)
        errors[0] = classes.log_loss(held, y, sharpness)

    total = rows.weight.sum()
    converged = committee.vote([_unfinished(m, total) for m in committee.members]) < 0.5
    if not converged:
        text = "The fit had not converged when it stopped; a larger max_steps may improve it."
        notes.append(Note(text))
    if verdict.failures:
        notes.append(Note(f"Networks that failed and were left out: {verdict.failures}."))

    def predict(views: np.ndarray) -> np.ndarray:
        outputs = committee.outputs(views)
        return committee.vote(
            classes.probabilities(outputs, sharpness) if schema.classes else outputs
        )

    units = (rows.weight @ ~np.isnan(rows.y)) @ np.log(setting.y_scale)
    model = Model(
        schema=schema,
        features=setting.features,
        target_mean=setting.y_mean,
        target_scale=setting.y_scale,
        committee=committee.slimmed(),
        error_bars=error_bars,
        sharpness=sharpness,
        slopes=relevance(predict, schema.inputs, setting.features, rows.x) * ~_constant(setting),
        noise=noise * setting.y_scale[: len(noise)],
        errors=errors * setting.y_scale,
        log_evidence=float(committee.vote(evidence_per_row(verdict.fitted)) * total - units),
        rows=len(given.positions(rows.number)),
        outliers=doubted,
        converged=bool(converged),
        notes=tuple(note.text for note in notes),
    )
    return model, notes


def _constant(setting: Setting) -> np.ndarray:
    y = setting.table.rows.y
    return np.nanmin(y, 0) == np.nanmax(y, 0)


def _unfinished(member: Member, rows: float) -> bool:
    """Whether it was cut short while it still had something to gain."""
    posterior = member.posterior
    if posterior.status not in (Status.MAX_STEPS, Status.STALLED):
        return False
    evidence = np.asarray(posterior.history.log_evidence)[: int(posterior.steps) + 1]
    earlier = evidence[:-10][np.isfinite(evidence[:-10])]
    # With the noise under 0.3% of the targets' spread, more digits are not missed.
    exact = np.all(posterior.noise_precision > 1e5)
    rising = len(earlier) == 0 or posterior.log_evidence - earlier.max() > _STILL_RISING * rows
    return bool(rising and not exact)


def _regression_figures(setting: Setting, verdict: Verdict) -> tuple[np.ndarray, ...]:
    """The expected error by target, and the rows that are not believed."""
    committee, held, rows = verdict.committee, verdict.held, setting.table.rows
    y, doubtful = setting.y, np.zeros(len(rows.x), bool)
    if setting.table.schema.likelihood == "student":
        mean = committee.vote(committee.outputs(setting.views))
        noise = noise_by_row(setting, verdict, mean)
        scale = np.sqrt(noise) if rows.y_std is None else rows.y_std / setting.y_scale
        doubtful = outliers.doubtful(y - mean, scale).any(1)
        y = np.where(doubtful[:, None], np.nan, y)
    errors = np.full(y.shape[1], np.nan)
    for output, values in enumerate(y.T):
        known = held.take(~np.isnan(values[held.rows]))
        if len(known.rows):
            errors[output] = np.sqrt(known.squared_error(output, values[known.rows]))
    return errors, doubtful


def _regression_notes(setting: Setting, errors: np.ndarray) -> list[Note]:
    notes = []
    for name, constant, error in zip(
        setting.table.schema.targets, _constant(setting), errors, strict=True
    ):
        if constant:
            notes.append(Note(f"Target {name!r} is constant.", warn=False))
        elif error > 0.97:
            text = f"No pattern was found: {name!r} is predicted no better than by its mean."
            notes.append(Note(text))
    return notes
