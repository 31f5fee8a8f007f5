"""The order of work: standardize, screen for slips, fit the members and judge them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxreg.bayes import Status
from jaxreg.blocks.mlp import MLP, Layer
from jaxreg.model import outliers, votes
from jaxreg.model.committee import Committee, function_variance
from jaxreg.model.error_bars import ErrorBars, calibrate, uncalibrated
from jaxreg.model.features import Features, View, fences_of, fit_features, range_scaler, standardize
from jaxreg.model.folds import deal_folds, indispensable
from jaxreg.model.held_out import FOLDS, HeldOut
from jaxreg.model.members import Fitted, Job, fit_members
from jaxreg.model.memory import plan_workers
from jaxreg.model.plan import Options, Plan, Recipe, make_plan, second_round
from jaxreg.tables.table import Table

_SCREENING_STEPS, _SCREENING_ROWS = 30, 12_000
_FAINT_NOISE = 0.06  # of the targets' spread


class Setting(NamedTuple):
    """A table in standardized units, and the plan for it."""

    table: Table
    plan: Plan
    outputs: int
    features: Features
    views: np.ndarray
    y: np.ndarray
    y_mean: np.ndarray
    y_scale: np.ndarray

    @property
    def even(self) -> np.ndarray:
        return self.views[:, self.features.place(View.EVEN)]


def set_up(table: Table, options: Options) -> Setting:
    rows, classes = table.rows, table.schema.classes
    outputs = len(classes) if table.schema.likelihood == "categorical" else rows.y.shape[1]
    scaling = "range" if options.classic else "standard" if options.single else "robust"
    with_steps = scaling == "robust" and options.hidden is None
    features = fit_features(rows.x, rows.weight, scaling, with_steps)
    plan = make_plan(
        options, len(rows.x), rows.x.shape[1], len(features.steps.source), outputs, bool(classes)
    )
    widths = tuple(len(features.place(view)) for view in View)
    plan = plan._replace(workers=plan_workers(plan, len(rows.x), widths, outputs))
    mean, scale = range_scaler(rows.y) if plan.classic else standardize(rows.y, rows.weight)
    if table.schema.classes:
        mean, scale = np.zeros(1), np.ones(1)
    # A constant target has no noise for the evidence to find, so it is given its own rounding.
    constant = np.isinf(scale)
    y = (rows.y - mean) / scale + constant * np.resize([1.0, -1.0], (len(rows.y), 1))
    rounding = np.maximum(np.abs(mean) * np.finfo(float).eps, 1e-100)
    scale = np.where(constant, rounding if rows.y_std is None else rows.y_std.min(0) / 1e6, scale)
    return Setting(table, plan, outputs, features, features.views(rows.x), y, mean, scale)


def _own_groups(setting: Setting, recipe: Recipe) -> Any:
    """A group label for each input column becomes a tree of labels for the weights."""
    if not isinstance(recipe.prior, Sequence | np.ndarray) or isinstance(recipe.prior, str):
        return recipe.prior
    columns = setting.table.schema.inputs
    if np.shape(recipe.prior) != (len(columns),):
        raise ValueError(
            f"prior needs a label for each of {len(columns)} inputs; got {recipe.prior}"
        )
    groups = np.unique(np.asarray(recipe.prior), return_inverse=True)[1]
    first = np.repeat(groups, [column.width for column in columns])
    first = first[setting.features.sources[setting.features.place(recipe.view)], None]
    rest: Any = len(columns) + np.arange(len(recipe.hidden) + 1)
    layers = (Layer(first, rest[0]), *(Layer(label, label) for label in rest[1:]))  # type: ignore[arg-type]
    return MLP(layers, recipe.activation)


def _job(setting: Setting, recipe: Recipe, rng: np.random.Generator) -> Job:
    schema, rows = setting.table.schema, setting.table.rows
    return Job(
        recipe._replace(prior=_own_groups(setting, recipe)),
        int(rng.integers(2**31)),
        schema.likelihood,
        setting.views,
        setting.features.place(recipe.view),
        setting.y,
        setting.outputs,
        rows.weight,
        None if rows.y_std is None else rows.y_std / setting.y_scale,
    )


def screen(setting: Setting, rng: np.random.Generator) -> tuple[Table, np.ndarray]:
    """The table without the target values that a Student-t fit finds absurd, and their rows."""
    rows, plan = setting.table.rows, setting.plan
    # A slip must not set the scale, nor be so far out that the first steps chase it.
    tamed = np.clip(setting.y, *fences_of(setting.y))
    mean, scale = standardize(tamed, rows.weight)
    y, job = (setting.y - mean) / scale, _job(setting, plan.recipes[0], rng)
    job = job._replace(likelihood="student", y=(tamed - mean) / scale, y_std=None)
    if len(y) > _SCREENING_ROWS and not plan.minibatch:
        some = rng.choice(len(y), _SCREENING_ROWS, replace=False)
        job = job._replace(views=job.views[some], y=job.y[some], weight=job.weight[some])
    steps = min(plan.max_steps, _SCREENING_STEPS)
    (pilot,) = fit_members([job], plan._replace(max_steps=steps), lambda: None)
    residuals = y - Committee([pilot.member]).outputs(setting.views)[0]
    noise = np.broadcast_to(1 / pilot.member.posterior.noise_precision, y.shape)
    suspects = outliers.doubtful(residuals, np.sqrt(noise)).any(1)
    variance = np.array(noise)
    variance[suspects] += function_variance(pilot.member, setting.views[suspects])
    slips = np.column_stack(
        [
            outliers.gross(setting.even, *parts)
            for parts in zip(y.T, residuals.T, np.sqrt(variance).T, strict=True)
        ]
    )
    plain, (low, high) = setting.views[:, : rows.x.shape[1]], setting.features.fences
    giants = np.any((plain < low) | (plain > high), 1)  # far out in an input too, so no mistake
    slips[giants | rows.confirmed] = False
    cleaned = rows._replace(y=np.where(slips, np.nan, rows.y))
    cleaned = cleaned.take(~np.isnan(cleaned.y).all(1))
    return setting.table._replace(rows=cleaned), rows.number[slips.any(1)]


class Verdict(NamedTuple):
    fitted: list[Fitted]
    committee: Committee
    held: HeldOut
    error_bars: tuple[ErrorBars, ...]
    failures: int


def _judge(setting: Setting, attempts: list[Fitted]) -> Verdict:
    fitted = [f for f in attempts if f.member.posterior.status != Status.NOT_FINITE]
    if not fitted:
        raise ValueError(f"the fit {Status.NOT_FINITE.message}")
    rows, even = setting.table.rows, setting.even
    held = votes.share_out(
        fitted, setting.views, setting.y, rows.weight, bool(setting.table.schema.classes)
    )
    committee = held.committee
    posteriors = [member.posterior for member in committee.members]
    noise = committee.noise_variance
    used = committee.vote([p.effective_parameters for p in posteriors]) / setting.outputs
    tail = getattr(posteriors[0].noise, "tail", 0)
    bars = []
    for output, y in enumerate(() if setting.table.schema.classes else setting.y.T):
        spare = rows.weight @ ~np.isnan(y) - used if rows.y_std is None else 1e6
        start = uncalibrated(noise[output], min(spare, 1 / tail) if tail else spare, even.shape[1])
        known = held.take(~np.isnan(y[held.rows]))
        if len(known.rows) and rows.y_std is None:
            opinion, inputs, values = known.opinion(output), even[known.rows], y[known.rows]
            start = calibrate(start, inputs, opinion, values, known.weight)
            # The gain is a rough figure, and bars that are too narrow are the worse fault.
            gain = known.gain(output, values, start.squared_scale(inputs, opinion))
            start = start.times(gain**0.5)
        bars.append(start)
    return Verdict(fitted, committee, held, tuple(bars), len(attempts) - len(fitted))


def noise_by_row(setting: Setting, verdict: Verdict, mean: np.ndarray) -> np.ndarray:
    """The noise's squared scale, shaped like y."""
    pairs = zip(verdict.error_bars, mean.T, strict=True)
    return np.column_stack([bars.noise(setting.even, level) for bars, level in pairs])


def fit_committee(
    setting: Setting, rng: np.random.Generator, on_member: Callable[[], None]
) -> Verdict:
    plan, rows = setting.plan, setting.table.rows
    jobs = [_job(setting, recipe, rng) for recipe in plan.recipes]
    groups, classifier = len(np.unique(rows.group)), bool(setting.table.schema.classes)
    if len(jobs) > 1 and groups > 3 and not plan.classic:
        folds = deal_folds(rng, rows, FOLDS, classifier)
        if classifier:
            folds[indispensable(rows, folds)] = -1
        for index, job in enumerate(jobs):
            weight = rows.weight * (folds != index // plan.team % min(FOLDS, groups))
            if np.all(weight @ ~np.isnan(rows.y) > 0):
                jobs[index] = job._replace(weight=weight)
    fitted = fit_members(jobs, plan, on_member)
    verdict = _judge(setting, fitted)
    faint = verdict.committee.noise_variance.max() < _FAINT_NOISE**2
    if not (plan.refinable and faint) or classifier:
        return verdict
    stepped = [m.reads == setting.features.place(View.STEPS) for m in verdict.committee.members]
    plan = second_round(plan, float(verdict.committee.vote(stepped)))
    pairs = zip(plan.recipes, jobs[:: plan.team], strict=True)
    more = [_job(setting, recipe, rng)._replace(weight=job.weight) for recipe, job in pairs]
    return _judge(setting, fitted + fit_members(more, plan, lambda: None))
