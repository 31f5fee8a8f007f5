"""`fit_posterior`: check the arguments, set the problem up and drive the solver."""

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg.bayes.compiling import brief_jit
from jaxreg.bayes.data import Table, as_data, check_table, padded, working_dtype
from jaxreg.bayes.exact import solver
from jaxreg.bayes.exact.evidence import Precisions, Problem
from jaxreg.bayes.exact.stopping import Schedule, make_schedule, verdict
from jaxreg.bayes.flat import ApplyFn, FlatModel, flatten, ravel
from jaxreg.bayes.noise import NOISES, AdditiveNoise, Noise
from jaxreg.bayes.posterior import Posterior
from jaxreg.bayes.priors import FlatPrior, GaussianPrior, make_prior
from jaxreg.bayes.status import Status
from jaxreg.blocks.arguments import PyTree, check_positive, choose
from jaxreg.blocks.devices import row_sharding, spread_like
from jaxreg.blocks.likelihoods import check_labels

_STEPS_BETWEEN_REPORTS = 10


def fit_posterior(
    apply_fn: ApplyFn,
    params: PyTree,
    x: ArrayLike,
    y: ArrayLike,
    *,
    likelihood: str = "gaussian",
    prior: str | PyTree | None = "layer",
    sample_weight: ArrayLike | None = None,
    y_std: ArrayLike | None = None,
    prior_precision: ArrayLike | None = None,
    noise_precision: ArrayLike | None = None,
    max_steps: int = 1000,
    patience: int | None = 4,
    warmup: int = 4,
    signal_to_noise: float = 10.0,
    method: str = "peak",
    progress: Callable[[int], object] | None = None,
) -> Posterior:
    """Fit `apply_fn(params, x)` to `y`, with the regularization that the evidence chooses.

    Levenberg-Marquardt steps on the weights alternate with MacKay's updates of the prior and
    noise precisions. It is pure, so it can be jitted and vmapped; a failure comes back in
    `status`. `apply_fn` must treat rows independently, and a prior expects inputs and targets of
    about unit size.

    Args:
        likelihood: "gaussian", "student", "bernoulli" or "categorical" (outputs are logits).
        prior: "single", "layer", "ard", "laplace", a tree of group labels laid out like `params`,
            or None for plain least squares.
        sample_weight: how many times each row counts.
        y_std: known error bars, by row or shaped like y. They fix the noise level.
        prior_precision, noise_precision: hold these at the given values.
        patience: evidence updates without progress before it stops and returns the best step.
            None runs to the fixed point and returns that, as the Laplace prior always does.
        warmup, signal_to_noise: the steps before the first update, while the weights are still
            random, and the targets' variance over the noise's that is assumed until then. Larger
            values start a network off more flexible.
        method: "trainbr" runs MATLAB's classic schedule, which ignores `patience`.
        progress: called with the number of steps so far, every ten steps. Not under `jit`.

    >>> x = jnp.linspace(-1, 1, 50)
    >>> y = 2 * x + 0.1 * jnp.cos(40 * x)
    >>> posterior = fit_posterior(lambda slope, x: slope * x, 1.0, x, y)
    >>> round(float(posterior.params), 1), Status(int(posterior.status)).message
    (2.0, 'converged')
    """
    noise = choose("likelihood", likelihood, NOISES)
    classic = choose("method", method, {"peak": False, "trainbr": True})
    if isinstance(prior, str) and prior == "laplace":
        patience = None  # its evidence dips while weights are pruned, and the zeros come last
    schedule = make_schedule(max_steps, patience, warmup, signal_to_noise, classic, prior is None)
    table = check_table(x, y, noise, sample_weight, y_std)
    if prior is None and prior_precision is not None:
        raise ValueError("prior_precision needs a prior; got prior=None")
    if (y_std is not None) + (noise_precision is not None) > isinstance(noise, AdditiveNoise):
        raise ValueError(
            "give y_std or noise_precision, not both, and only for a likelihood that has noise"
        )
    held = Precisions(
        check_positive("prior_precision", prior_precision),
        check_positive("noise_precision", noise_precision),
    )

    one_group = prior is None or (isinstance(prior, str) and prior == "single")
    one_output = table.y.ndim == 1 and likelihood != "categorical"

    with spread_like(row_sharding((x, y)), params, table) as (params, table):
        model, fitted = flatten(apply_fn, params)
        grouped = make_prior(prior, model, table.x.shape[-1])
        rows = padded(table, "weight")
        problem, state = _start(model, fitted, rows, noise, grouped, held, schedule)
        check_labels(likelihood, table.y, problem.data.y.shape[1])
        if progress is None:
            state = solver.advance(problem, schedule, state, max_steps + 1)
        while progress is not None and int(state.status) == Status.RUNNING:
            until = int(state.step) + _STEPS_BETWEEN_REPORTS
            state = solver.advance(problem, schedule, state, until)
            progress(int(state.step))
        posterior = _finish(problem, state, one_group, one_output)
    return posterior._replace(params=model.skeleton.fill(posterior.params))


def _spread_over(name: str, value: Array, size: int, what: str, dtype: Any) -> Array:
    if value.shape not in ((), (size,)):
        raise ValueError(
            f"{name} must be a number or one for each of {size} {what}; got {value.shape}"
        )
    return jnp.broadcast_to(value, size).astype(dtype)


@brief_jit
def _start(
    model: FlatModel,
    fitted: list[Array],
    table: Table,
    noise: Noise,
    prior: GaussianPrior,
    held: Precisions,
    schedule: Schedule,
) -> tuple[Problem, solver.State]:
    dtype = working_dtype(*fitted, table.x, table.y)
    data, known = as_data(model, fitted, table, noise, dtype)
    w, known = ravel(fitted, dtype), held.noise if known is None else known
    tuned = Precisions(
        jnp.bool_(held.prior is None and not isinstance(prior, FlatPrior)),
        jnp.bool_(known is None),
    )
    problem = Problem(model, data, noise, prior, tuned)
    w, (alpha, beta) = solver.first_guess(problem, schedule, w)
    if isinstance(prior, FlatPrior):
        alpha = jnp.zeros_like(alpha)
    elif held.prior is not None:
        alpha = _spread_over("prior_precision", held.prior, len(alpha), "groups", dtype)
    if known is not None:
        beta = _spread_over("noise_precision", known, len(beta), "outputs", dtype)
    return problem, solver.start(problem, schedule, w, Precisions(alpha, beta))


@functools.partial(brief_jit, static_argnums=(2, 3))
def _finish(problem: Problem, state: solver.State, one_group: bool, one_output: bool) -> Posterior:
    best = state.best
    alpha, beta = best.precisions
    return Posterior(
        params=problem.model.split(best.w),
        prior_precision=alpha[0] if one_group else alpha,
        noise_precision=beta[0] if one_output else beta,
        effective_parameters=best.effective_parameters,
        log_likelihood=best.log_likelihood,
        log_prior=best.log_prior,
        log_evidence=best.log_evidence,
        status=verdict(state.status, best.log_evidence, best.gap),
        steps=state.step,
        history=state.history,
        covariance=best.covariance,
        noise=problem.noise,
    )
