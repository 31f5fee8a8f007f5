"""Which members to fit, decided from the table's size and the user's choices.

Every size changes by small steps with the table's, so that the time has no cliffs.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.blocks.arguments import choose, count
from jaxreg.committee import defaults
from jaxreg.committee.given import Choices, Problem, Recipe, Solver
from jaxreg.committee.members.base import KINDS
from jaxreg.committee.members.network import batch_size, count_weights
from jaxreg.committee.transforms import Inputs


class Place(NamedTuple):
    """The fold that a member leaves out."""

    fold: int
    folds: int  # into which the rows are split


class Plan(NamedTuple):
    recipes: tuple[Recipe, ...]  # one for each member
    places: tuple[Place, ...]
    solver: Solver
    second_round: bool  # it is cheap, and no choice rules it out


def _step_cost(values: int, weights: int) -> float:
    """Multiplications in one solver step, roughly."""
    return values * weights**2 + weights**3 if values >= weights else 2.0 * values**3


def _between(ends: tuple[tuple[float, int], ...], size: float, step: int = 1) -> int:
    """On a power law through the (size, value) `ends`, and level beyond them."""
    return step * round(np.exp(np.interp(np.log(size), *np.log(ends).T)) / step)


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


def _too_large(values: int, weights: int, dearest: float) -> bool:
    return min(weights, values) > defaults.LARGEST_MATRIX or _step_cost(values, weights) > dearest


def _wants_minibatch(problem: Problem, weights: int) -> bool:
    choices, values = problem.choices, problem.rows * problem.outputs
    able = isinstance(choices.prior, str) and choices.prior in ("auto", "layer")
    if choices.method == "minibatch" and not able:
        raise ValueError(f'method="minibatch" has only prior="layer"; got {choices.prior!r}')
    many = problem.likelihood == "categorical" or problem.outputs > defaults.MOST_KERNEL_OUTPUTS
    many = many and not choices.single
    dearest = defaults.DEAREST_STEP_FOR_MANY_OUTPUTS if many else defaults.DEAREST_STEP
    large = choices.method == "auto" and able and _too_large(values, weights, dearest)
    return choices.method == "minibatch" or large


def _solver(choices: Choices, minibatch: bool, rows: int, cost: float) -> Solver:
    if minibatch:
        fewest, most = (steps * batch_size(rows) // rows for steps in defaults.MINIBATCH_STEPS)
        least_epochs, usual_epochs = defaults.EPOCHS
        method, steps = "minibatch", max(least_epochs, fewest, min(most, usual_epochs))
    elif choices.classic:
        method, steps = "trainbr", defaults.CLASSIC_STEPS
    else:
        method, steps = "peak", _between(defaults.STEPS_BY_COST, cost, step=10)
    if choices.max_steps is not None:
        steps = count("max_steps", choices.max_steps)
    dtype = "float32" if minibatch or jax.default_backend() == "tpu" else "float64"
    if choices.dtype is not None:
        dtype = choices.dtype if isinstance(choices.dtype, str) else np.dtype(choices.dtype).name
    float64 = choose("dtype", dtype, {"float32": False, "float64": True})
    patient = choices.single and cost < defaults.CHEAP_STEP
    return Solver(method, steps, defaults.LONE_PATIENCE if patient else defaults.PATIENCE, float64)


def _dealt(
    recipes: Sequence[Recipe], members: int, used: int, folds: int
) -> list[tuple[Recipe, Place]]:
    """So many members, spread over the first `used` of the folds."""
    return [(recipes[n % len(recipes)], Place(n * used // members, folds)) for n in range(members)]


def _line_up(problem: Problem, cost: float) -> list[tuple[Recipe, Place]]:
    networks, linear = _between(defaults.NETWORKS_BY_COST, cost), KINDS["linear"].suits(problem)
    if problem.minibatch:
        networks = defaults.MINIBATCH_NETWORKS
    folds = used = min(networks, defaults.FOLDS)
    if problem.choices.members is None:
        members = networks + folds * (not problem.minibatch)
        networks = networks if linear else members
    else:
        members = count("members", problem.choices.members)
        networks = members - linear * (members // defaults.MEMBERS_FOR_EACH_LINEAR)
        if networks < folds:  # too few to leave out every row, and two to a fold show their spread
            folds, used = defaults.FOLDS, max(2, networks // 2)
    lined_up = _dealt(defaults.NETWORKS, networks, used, folds)
    lined_up += _dealt(defaults.LINEAR, members - networks, used, folds)
    if used < folds:  # the pools could not be compared on every row
        return lined_up
    kernels = [recipe for recipe in defaults.KERNELS if KINDS[recipe.kind].suits(problem)]
    return lined_up + [(recipe, Place(n, len(kernels))) for n, recipe in enumerate(kernels)]


def _kind_by_shape(recipe: Recipe) -> Recipe:
    linear = recipe.kind == "network" and not recipe.hidden
    return recipe._replace(kind="linear") if linear else recipe


def projected(recipe: Recipe) -> Recipe:
    return recipe._replace(kind=f"projected {recipe.kind}", transform="standardized")


def make_plan(choices: Choices, inputs: Inputs, outputs: int, likelihood: str) -> Plan:
    (rows, columns), chosen = inputs.x.shape, _chosen(choices)
    problem, plain = Problem(choices, likelihood, rows, outputs), choices.single or choices.classic
    wide = columns > defaults.MOST_INPUTS and not (plain or choices.describe_a_network)
    width = _between(defaults.WIDTH_BY_ROWS, rows, step=2)
    one = defaults.CLASSIC if choices.classic else defaults.SINGLE._replace(hidden=(width, width))
    seen = defaults.PROJECTIONS if wide else columns
    weights = count_weights(one._replace(**chosen).hidden, seen, outputs)
    cost, minibatch = _step_cost(rows * outputs, weights), _wants_minibatch(problem, weights)
    solver = _solver(choices, minibatch, rows, cost)
    if minibatch:
        width, one, chosen["prior"] = defaults.MINIBATCH.hidden[0], defaults.MINIBATCH, "layer"
    if plain:
        members = 1 if choices.members is None else count("members", choices.members)
        recipe = _kind_by_shape(one._replace(**chosen))
        return Plan((recipe,) * members, (Place(0, 1),) * members, solver, second_round=False)
    linear_weights = count_weights((), columns, outputs)
    dear_linear = _too_large(rows * outputs, linear_weights, defaults.DEAREST_LINEAR_STEP)
    projecting = {"kernel": wide, "network": wide and not minibatch, "linear": wide and dear_linear}

    def filled_in(recipe: Recipe) -> Recipe:
        recipe = projected(recipe) if projecting.get(recipe.kind) else recipe
        if not recipe.is_network:
            return recipe._replace(prior=chosen.get("prior", recipe.prior))
        if recipe.transform == "thresholds" and choices.hidden is None and inputs.thresholds:
            # With several columns for each input, half the width has as many weights.
            return recipe._replace(hidden=(width // 2, width // 2))._replace(**chosen)
        transform = "ranks" if recipe.transform == "thresholds" else recipe.transform
        prior = defaults.PRIOR_FOR_CLASSES if problem.classifier else recipe.prior
        recipe = recipe._replace(transform=transform, hidden=one.hidden, prior=prior)
        return _kind_by_shape(recipe._replace(**chosen))

    planned, places = zip(*_line_up(problem._replace(minibatch=minibatch), cost), strict=True)
    recipes = tuple(map(filled_in, planned))
    untouched = not chosen and choices.members is None and choices.max_steps is None
    sharp = any(recipe.transform == "thresholds" for recipe in recipes)
    cheap = cost <= defaults.DEAREST_SECOND_ROUND
    return Plan(recipes, places, solver, untouched and cheap and sharp and not problem.classifier)


def second_round(plan: Plan, share_of_thresholds: float) -> tuple[Recipe, Solver]:
    """One more member for each fold, for a table with almost no noise."""
    if share_of_thresholds < defaults.SHARP_SHARE:
        return defaults.SMOOTH, plan.solver
    # Small effects are real here, and pruning or an early stop would lose them.
    sharp = next(recipe for recipe in plan.recipes if recipe.transform == "thresholds")
    solver = plan.solver._replace(patience=None, max_steps=defaults.SHARP_STEPS)
    return sharp._replace(prior="layer"), solver
