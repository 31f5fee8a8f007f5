"""Which members to fit, decided from the table's size and the user's choices."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.blocks.arguments import choose, count
from jaxreg.committee import defaults
from jaxreg.committee.given import Choices, Recipe, Solver
from jaxreg.committee.members.base import KINDS
from jaxreg.committee.members.network import batch_size, count_weights
from jaxreg.committee.transforms import Inputs


class Plan(NamedTuple):
    recipes: tuple[Recipe, ...]  # one for each member
    folds: tuple[int, ...]  # which each leaves out, counted round the folds
    solver: Solver
    second_round: bool  # it is cheap, and no choice rules it out


def _step_cost(values: int, weights: int) -> float:
    """Multiplications in one solver step, roughly."""
    return values * weights**2 + weights**3 if values >= weights else 2.0 * values**3


def _by_cost(table: tuple[tuple[float, int], ...], cost: float) -> int:
    return next(value for most, value in table if cost <= most)


def _chosen(choices: Choices) -> dict[str, Any]:
    """The fields of a recipe that the user set."""
    chosen: dict[str, Any] = {}
    if choices.activation is not None:
        chosen["activation"] = choices.activation
    if choices.own_prior:
        chosen["prior"] = choices.prior
    if choices.hidden is not None:
        sizes: Any = [choices.hidden] if np.ndim(choices.hidden) == 0 else choices.hidden
        chosen["hidden"] = tuple(count("each of hidden", size) for size in sizes)
    return chosen


def _wants_minibatch(choices: Choices, rows: int, outputs: int, weights: int) -> bool:
    able = isinstance(choices.prior, str) and choices.prior in ("auto", "layer")
    if choices.method == "minibatch" and not able:
        raise ValueError(f'method="minibatch" has only prior="layer"; got {choices.prior!r}')
    many_outputs = outputs >= defaults.MANY_OUTPUTS and not choices.single
    dearest = defaults.DEAREST_STEP_FOR_MANY_OUTPUTS if many_outputs else defaults.DEAREST_STEP
    large = min(weights, rows * outputs) > defaults.LARGEST_MATRIX
    large = large or _step_cost(rows * outputs, weights) > dearest
    return choices.method == "minibatch" or (choices.method == "auto" and able and large)


def _solver(choices: Choices, minibatch: bool, rows: int, cost: float) -> Solver:
    if minibatch:
        fewest, most = (steps * batch_size(rows) // rows for steps in defaults.MINIBATCH_STEPS)
        least_epochs, usual_epochs = defaults.EPOCHS
        method, steps = "minibatch", max(least_epochs, fewest, min(most, usual_epochs))
    elif choices.classic:
        method, steps = "trainbr", defaults.CLASSIC_STEPS
    else:
        method, steps = "peak", _by_cost(defaults.STEPS_BY_COST, cost)
    if choices.max_steps is not None:
        steps = count("max_steps", choices.max_steps)
    dtype = "float32" if minibatch or jax.default_backend() == "tpu" else "float64"
    if choices.dtype is not None:
        dtype = choices.dtype if isinstance(choices.dtype, str) else np.dtype(choices.dtype).name
    float64 = choose("dtype", dtype, {"float32": False, "float64": True})
    patient = choices.single and cost < defaults.CHEAP_STEP
    return Solver(method, steps, defaults.LONE_PATIENCE if patient else defaults.PATIENCE, float64)


def _fold_by_fold(lists: Sequence[tuple[Sequence[Recipe], int]]) -> Iterator[tuple[Recipe, int]]:
    """So many recipes from each list for each fold, with that fold."""
    for fold in itertools.count():
        for recipes, each in lists:
            first = each * fold
            if each > 1:  # skip one on each lap, so that they pair up anew
                first += first // len(recipes)
            yield from ((recipes[n % len(recipes)], fold) for n in range(first, first + each))


def _kind_by_shape(recipe: Recipe) -> Recipe:
    linear = recipe.kind == "network" and not recipe.hidden
    return recipe._replace(kind="linear") if linear else recipe


def make_plan(choices: Choices, inputs: Inputs, outputs: int, classifier: bool) -> Plan:
    (rows, columns), chosen = inputs.x.shape, _chosen(choices)
    tall = rows > defaults.TALL_ROWS and columns <= defaults.TALL_INPUTS
    width = defaults.TALL_WIDTH if tall else defaults.WIDTH
    one = defaults.CLASSIC if choices.classic else defaults.SINGLE._replace(hidden=(width, width))
    weights = count_weights(one._replace(**chosen).hidden, columns, outputs)
    cost = _step_cost(rows * outputs, weights)
    minibatch = _wants_minibatch(choices, rows, outputs, weights)
    solver = _solver(choices, minibatch, rows, cost)
    if minibatch:
        width, cost = defaults.MINIBATCH.hidden[0], np.inf
        one, chosen["prior"] = defaults.MINIBATCH, defaults.MINIBATCH.prior
    members = None if choices.members is None else count("members", choices.members)
    if choices.single or choices.classic:
        recipes = (_kind_by_shape(one._replace(**chosen)),) * (members or 1)
        return Plan(recipes, (0,) * len(recipes), solver, second_round=False)

    def filled_in(recipe: Recipe) -> Recipe:
        if recipe.kind != "network":
            return recipe._replace(prior=chosen.get("prior", recipe.prior))
        if recipe.transform == "thresholds" and choices.hidden is None and inputs.thresholds:
            # With several columns for each input, half the width has as many weights.
            return recipe._replace(hidden=(width // 2, width // 2))._replace(**chosen)
        transform = "ranks" if recipe.transform == "thresholds" else recipe.transform
        prior = defaults.PRIOR_FOR_CLASSES if classifier else recipe.prior
        recipe = recipe._replace(transform=transform, hidden=one.hidden, prior=prior)
        return _kind_by_shape(recipe._replace(**chosen))

    lists = [
        (recipes, each)
        for recipes, each in defaults.EACH_FOLD
        if KINDS[recipes[0].kind].suits(choices, classifier, minibatch)
    ]
    used_folds, per_fold = _by_cost(defaults.FOLDS_BY_COST, cost), sum(each for _, each in lists)
    members = members or used_folds * max(per_fold, defaults.MEMBERS_A_FOLD)
    planned, folds = zip(*itertools.islice(_fold_by_fold(lists), members), strict=True)
    if members <= per_fold:  # the first list's take a fold each, and the others join the last
        folds = tuple(min(place, lists[0][1] - 1) for place in range(members))
    untouched = not chosen and choices.members is None and choices.max_steps is None
    cheap = used_folds == defaults.FOLDS_BY_COST[0][1]
    second = untouched and cheap and not classifier and inputs.thresholds is not None
    return Plan(tuple(map(filled_in, planned)), folds, solver, second)


def second_round(plan: Plan, share_of_thresholds: float) -> tuple[Recipe, Solver]:
    """One more member for each fold, for a table with almost no noise."""
    if share_of_thresholds < defaults.SHARP_SHARE:
        return defaults.SMOOTH, plan.solver
    # Small effects are real here, and pruning or an early stop would lose them.
    sharp = next(recipe for recipe in plan.recipes if recipe.transform == "thresholds")
    solver = plan.solver._replace(patience=None, max_steps=defaults.SHARP_STEPS)
    return sharp._replace(prior="layer"), solver
