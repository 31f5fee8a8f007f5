"""The order of work: prepare the target, plan the members, fit them fold by fold, and combine."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from jaxreg.bayes import Status
from jaxreg.committee import defaults, targets  # noqa: F401  which registers the kinds of target
from jaxreg.committee.combining import Combined, combine, out_of_fold
from jaxreg.committee.folds import Fold, Folds
from jaxreg.committee.given import Choices, Recipe, Sample, Solver
from jaxreg.committee.members.base import Task
from jaxreg.committee.memory import plan_workers
from jaxreg.committee.mixture import OutOfFold
from jaxreg.committee.pilot import on_best_scale
from jaxreg.committee.plan import Plan, make_plan, projected, second_round
from jaxreg.committee.running import blas_threads
from jaxreg.committee.schema import record_of
from jaxreg.committee.targets.base import Prepared
from jaxreg.committee.targets.real import Numeric
from jaxreg.committee.transforms import Inputs, Thresholds
from jaxreg.committee.workers import Fitted, fit_members


class Setup(NamedTuple):
    """All that is settled before any member is fitted."""

    sample: Sample
    choices: Choices
    inputs: Inputs
    prepared: Prepared
    plan: Plan
    workers: int

    def task(self, recipe: Recipe, solver: Solver, rng: np.random.Generator) -> Task:
        """On all the rows."""
        return Task(
            recipe=recipe,
            solver=solver,
            seed=int(rng.integers(2**31)),
            transform=self.inputs.transform(recipe.transform),
            z=self.inputs.values(recipe.transform),
            y=self.prepared.y,
            weight=self.sample.weight,
            full_weight=self.sample.weight,
            group=self.sample.group,
            y_std=self.prepared.y_std,
            likelihood=self.prepared.likelihood,
            outputs=self.prepared.outputs,
            wants_variance=self.prepared.target.uses_variance,
        )


def set_up(sample: Sample, choices: Choices) -> Setup:
    offers = (record_of(tag).prepare(sample, choices) for tag in defaults.TARGETS)
    prepared = next(filter(None, offers))
    scaling = "range" if choices.classic else "standard" if choices.single else "robust"
    inputs = Inputs(sample.x, sample.weight, scaling)
    plan = make_plan(choices, inputs, prepared.outputs, prepared.likelihood)
    workers = plan_workers(plan, inputs, prepared.outputs)
    return Setup(sample, choices, inputs, prepared, plan, workers)


def with_best_scale(setup: Setup) -> Setup:
    """It is chosen last, as a gross outlier would make logarithms look best."""
    if not setup.prepared.has_other_scale:
        return setup
    wide = setup.inputs.x.shape[1] > defaults.MOST_INPUTS
    recipe = projected(defaults.PILOT) if wide else defaults.PILOT

    def task_for(prepared: Prepared) -> Task:
        rng = np.random.default_rng(setup.choices.seed)
        return setup._replace(prepared=prepared).task(recipe, setup.plan.solver, rng)

    best = on_best_scale(setup.prepared, setup.sample, setup.choices, task_for, setup.workers)
    return setup._replace(prepared=best)


def _folds_by_member(setup: Setup, folds: Folds, rng: np.random.Generator) -> list[Fold]:
    known, plan = ~np.isnan(setup.sample.y), setup.plan
    whole = Fold(np.ones(len(known), bool), np.zeros(len(known), bool))

    @functools.cache
    def split(count: int) -> list[Fold]:
        found = list(map(folds.with_every_class, folds.split(rng, count))) if count > 1 else []
        found = found if len(found) >= defaults.FEWEST_FOLDS else [whole]
        return [fold if known[fold.train].any(0).all() else whole for fold in found]

    return [split(count)[fold % len(split(count))] for fold, count in plan.places]


def _job(task: Task, fold: Fold) -> tuple[Task, np.ndarray]:
    return task._replace(weight=task.weight * fold.train), fold.test


def least_noise(rows: OutOfFold) -> np.ndarray:
    """By output, the noise variance that is too far below the out-of-fold errors to be believed.

    Those errors are taken at their most flattering: each row's by its best member, and without the
    worst rows, which may be easy to fit and only hard to foresee.
    """
    squares = (rows.outputs - rows.y[:, None]) ** 2
    best = np.where(rows.left_out[..., None], squares, np.inf).min(1)
    least = np.zeros(rows.y.shape[1])
    for output, known in enumerate(~np.isnan(rows.y.T)):
        ordered = np.sort(best[known, output])
        if kept := int(len(ordered) * (1 - defaults.HARDEST_ROWS)):
            least[output] = defaults.LEAST_NOISE * ordered[:kept].mean()
    return least


def _with_credible_noise(setup: Setup, fits: list[Fitted]) -> list[Fitted]:
    """A member that fits its rows exactly, as it can a plateau of equal values, has an evidence
    without bound and a noise of nothing. It is fitted again with its noise held up.
    """
    if not isinstance(setup.prepared.target, Numeric) or setup.sample.y_std is not None:
        return fits
    least = least_noise(out_of_fold(fits, setup.inputs, setup.sample.weight))
    noise = [1 / fit.member.posterior.noise_precision.ravel() for fit in fits]
    jobs = {}
    for place, (fit, own) in enumerate(zip(fits, noise, strict=True)):
        if fit.task.y_std is None and not fit.member.kind.needs_data and np.any(own < least):
            y_std = np.broadcast_to(np.sqrt(np.maximum(own, least)), fit.task.y.shape)
            jobs[place] = (fit.task._replace(y_std=y_std), fit.left_out)
    if not jobs:
        return fits
    again = dict(zip(jobs, fit_members(list(jobs.values()), setup.workers), strict=True))
    return [again.get(place, fit) for place, fit in enumerate(fits)]


def _sound(fits: list[Fitted]) -> list[Fitted]:
    sound = [fit for fit in fits if fit.member.posterior.status != Status.NOT_FINITE]
    if not sound and fits[0].task.recipe.prior is None:
        raise ValueError(
            "the fit failed: with prior=None the rows must determine every weight, which a "
            "constant or repeated input prevents; leave it out, or use a prior"
        )
    if not sound:
        raise ValueError(f"the fit {Status.NOT_FINITE.message}")
    return sound


class Result(NamedTuple):
    whole: Combined
    without_data: Combined | None  # of only the members that need no training rows, if some do
    failures: int


def fit_committee(setup: Setup, folds: Folds) -> Result:
    plan, rng = setup.plan, np.random.default_rng(setup.choices.seed)
    done, progress = itertools.count(), setup.choices.progress

    def on_member() -> None:
        if progress is not None:
            progress(next(done), len(plan.recipes))

    def combined(fits: list[Fitted]) -> Combined:
        # NumPy's and SciPy's threads take turns at small products, and would stall each other.
        with blas_threads(1):
            return combine(fits, setup.prepared, setup.inputs, setup.sample)

    on_member()
    tasks = [setup.task(recipe, plan.solver, rng) for recipe in plan.recipes]
    by_member = _folds_by_member(setup, folds, rng)
    attempts = fit_members(list(map(_job, tasks, by_member)), setup.workers, on_member)
    fits, tried = _sound(_with_credible_noise(setup, _sound(attempts))), len(attempts)
    free = [fit for fit in fits if not fit.member.kind.needs_data]
    bare = combined(free or fits)
    if plan.second_round and bare.noise_variance.max() < defaults.FAINT_NOISE**2:
        sharp = [isinstance(member.transform, Thresholds) for member in bare.committee.members]
        recipe, solver = second_round(plan, bare.committee.average(sharp))
        by_place = dict(zip(plan.places, by_member, strict=True)).items()
        each_fold = [fold for place, fold in by_place if place.folds == plan.places[0].folds]
        jobs = [_job(setup.task(recipe, solver, rng), fold) for fold in each_fold]
        fits = _sound(_with_credible_noise(setup, _sound(fits + fit_members(jobs, setup.workers))))
        free = [fit for fit in fits if not fit.member.kind.needs_data]
        bare, tried = combined(free), tried + len(jobs)
    if 0 < len(free) < len(fits):
        return Result(combined(fits), bare, tried - len(fits))
    return Result(bare, None, tried - len(fits))
