"""Kernel members: a Gaussian process for each output.

One is tuned without its fold, and then solved on all the rows. Its left-out predictions come from
that solve, so those of its fold owe nothing to their own values.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.bayes import Posterior, Status
from jaxreg.bayes.kernel import evidence, local, system, whole
from jaxreg.bayes.kernel.matern import Kernel
from jaxreg.bayes.noise import NOISES
from jaxreg.bayes.status import History
from jaxreg.committee import defaults
from jaxreg.committee.given import Problem, Recipe, Solver
from jaxreg.committee.members.base import Kind, Memory, Task, Trained, register
from jaxreg.committee.running import in_float64
from jaxreg.committee.schema import saved_as


def _is_local(rows: int, outputs: int) -> bool:
    return outputs * rows**2 > defaults.MOST_WHOLE_KERNEL_ROWS**2


def _fit_output(
    task: Task, output: int, progress: Callable[[int], None]
) -> tuple[evidence.Tuned, Any, Any, whole.Figures]:
    rng, known = np.random.default_rng([task.seed, output]), ~np.isnan(task.y[:, output])
    precision = known if task.y_std is None else known / task.y_std[:, output] ** 2
    rows = system.Rows(task.z, np.nan_to_num(task.y[:, output]), task.full_weight * precision)
    tuned = evidence.tune(
        rows.take(np.flatnonzero(task.weight * known)),
        task.recipe.parts,
        rng,
        scatter=task.recipe.scatter,
        known_noise=task.y_std is not None,
        progress=progress,
    )
    kernel = tuned.kernel
    precision = system.precisions(kernel, tuned.noise, rows.weight)
    rows = system.Rows(kernel.warp(rows.x), rows.y, precision)
    if _is_local(*task.y.shape):
        return tuned, *local.condition(kernel, rows, task.group, rng, progress)
    return tuned, *whole.condition(kernel, rows, task.group)


def _noise_precisions(task: Task, tuned: Sequence[evidence.Tuned]) -> np.ndarray:
    """With known error bars, it is that of their mean square, as a network's is."""
    if task.y_std is None:
        return np.array([system.precisions(t.kernel, t.noise, 1) for t in tuned])
    return 1 / np.average(task.y_std**2, 0, task.full_weight[:, None] * ~np.isnan(task.y))


def _summed(histories: list[History]) -> History:
    """One that ended early stays at its last values."""
    steps = max(len(history.log_evidence) for history in histories)
    longer = (np.pad(each, ((0, 0), (0, steps - len(each[0]))), "edge") for each in histories)
    return History(*np.sum(list(longer), 0))


@register
class KernelMember(Kind):
    tag, noun, needs_data = "kernel", "kernel member", True

    def suits(self, problem: Problem) -> bool:
        choices = problem.choices
        return (
            problem.likelihood == "gaussian"
            and not (choices.describe_a_network or choices.method == "minibatch")
            and problem.rows >= defaults.FEWEST_KERNEL_ROWS
            and problem.outputs <= defaults.MOST_KERNEL_OUTPUTS
        )

    def fit(self, task: Task, on_steps: Callable[[int], None]) -> Trained:
        with in_float64():
            by_output = [_fit_output(task, output, on_steps) for output in range(task.outputs)]
        tuned, means, covariances, figures = zip(*by_output, strict=True)
        errors, variances, log_evidences, leverages = np.stack(figures, -1)
        history, log_prior = _summed([t.history for t in tuned]), sum(t.log_prior for t in tuned)
        posterior: Any = {
            "params": means,
            "prior_precision": 1 / np.array([t.kernel.variances for t in tuned]).ravel(),
            "noise_precision": _noise_precisions(task, tuned),
            "effective_parameters": leverages.sum(),
            "log_likelihood": log_evidences.sum(),  # with the function integrated out
            "log_prior": log_prior,
            "log_evidence": log_evidences.sum() + log_prior,
            "status": Status.ALL_STEPS if np.isfinite(errors).all() else Status.NOT_FINITE,
            "steps": len(history.log_evidence),
            "history": history,
            "covariance": covariances,
            "noise": NOISES["gaussian"],
        }
        return Trained(Posterior(**posterior), np.nan_to_num(task.y) - errors, variances)

    def outputs(self, params: Any, z: Array) -> Array:
        return jnp.concatenate([fitted.mean(z)[:, None] for fitted in params], 1)

    def variance(self, posterior: Any, z: Array) -> Array:
        pairs = zip(posterior.covariance, posterior.params, strict=True)
        with jax.default_matmul_precision("highest"):
            return jnp.stack([covariance.variance(fitted, z) for covariance, fitted in pairs], 1)

    def deviation(self, key: Array, posterior: Any, z: Array) -> Array:
        keys = jax.random.split(key, len(posterior.params))
        each = zip(keys, posterior.covariance, posterior.params, strict=True)
        with jax.default_matmul_precision("highest"):
            return jnp.stack([cov.deviation(key, fitted, z) for key, cov, fitted in each], 1)

    def parameters(self, params: Any) -> int:
        """One for each row."""
        return sum(len(fitted.rows) for fitted in params)

    def can_be_exported(self, params: Any) -> bool:
        return isinstance(params[0], whole.Expansion)

    def memory(
        self, recipe: Recipe, solver: Solver, rows: int, inputs: int, outputs: int
    ) -> Memory:
        if _is_local(rows, outputs):
            kept = outputs * rows * (inputs + 2 * local.CELL_ROWS // local.OWN_ROWS + 3)
            return Memory(8 * rows * (4 * inputs + defaults.VALUES_TO_FIND_CELLS), 8 * kept)
        return Memory(8 * defaults.COPIES_OF_CURVATURE * rows**2, 8 * outputs * rows**2)


saved_as(
    "matern kernel",
    knots="knots",
    slopes="slopes",
    trend="trend",
    scales="scales",
    variances="variances",
    polynomials="polynomials",
)(Kernel)
saved_as("kernel expansion", kernel="kernel", rows="rows", coefficients="coefficients")(
    whole.Expansion
)
saved_as("root covariance", root="root", precision="precision")(whole.RootCovariance)
saved_as(
    "kernel cells",
    kernel="kernel",
    rows="rows",
    centres="centres",
    cells="cells",
    coefficients="coefficients",
)(local.Cells)
saved_as("nearest-rows covariance", precision="precision")(local.NearestCovariance)
