"""`bayes.train`: minibatch training with self-tuning decay, which ends in a posterior."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxreg.bayes.data import Table, as_data, check_table, padded, working_dtype
from jaxreg.bayes.flat import ApplyFn, FlatModel, flatten, ravel
from jaxreg.bayes.jacobian import Seeded
from jaxreg.bayes.minibatch import decay as tuning
from jaxreg.bayes.minibatch import matrix_free
from jaxreg.bayes.minibatch.kronecker import KroneckerCovariance
from jaxreg.bayes.noise import NOISES, AdditiveNoise, Data, Noise
from jaxreg.bayes.posterior import Posterior
from jaxreg.bayes.rows import map_blocks, sum_blocks
from jaxreg.bayes.status import History, Status
from jaxreg.blocks.arguments import PyTree, Scalar, choose, count, is_traced, scalar
from jaxreg.blocks.devices import row_sharding, spread_like
from jaxreg.blocks.likelihoods import check_labels
from jaxreg.blocks.trees import split
from jaxreg.training import epochs as core
from jaxreg.training import loop

_MOST_HELD_OUT = 5000
_SMALL_TABLE = 10_000  # rows
_VALUES_A_ROW = 2**10
# A fit has not converged if one more Newton step gains this much in log posterior for each target
# value: about a tenth of the error. Early on, one step shows little of what is left to gain (0.03
# after 29 updates, at five times the final error), so a run shorter than this is allowed less.
_WORTH_ANOTHER_STEP, _UPDATES_TO_JUDGE_BY = 0.1, 1000
_STEP_LENGTHS = 4.0 ** -np.arange(4)  # Kronecker blocks overshoot by up to their number


@functools.lru_cache(32)
def _pieces(apply_fn: ApplyFn, likelihood: str, optimizer: Any) -> tuple[core.LossFn, Any]:
    """The same objects for the same arguments, so that a second run is not compiled again."""

    def loss_fn(params: PyTree, batch: Data, key: Any) -> Array:
        out = apply_fn(params, batch.x).reshape(batch.y.shape).astype(batch.y.dtype)
        return NOISES[likelihood].loss(out, batch, jnp.ones_like(out[0])) / len(out)

    return loss_fn, optax.chain(tuning.self_tuning_decay(), optimizer)


@functools.partial(jax.jit, static_argnums=5)
def _divide(
    key: Array, model: FlatModel, fitted: list[Array], table: Table, noise: Noise, held: int
) -> tuple[Data, Data | None, Array | None]:
    data, known = as_data(model, fitted, table, noise, working_dtype(*fitted))
    if known is not None:  # the outputs will share one β, so their differences move into the rows
        data = data._replace(sharpness=data.sharpness * known[None] / known.mean())
    if held == 0:
        return data, None, known
    order = jax.random.permutation(key, len(data.x))
    seen, unseen = (
        jax.tree.map(lambda p, r=rows: p[r], data) for rows in (order[held:], order[:held])
    )
    return seen, unseen, known


@jax.jit
def _loss_weights(data: Data, beta: Array) -> tuple[Array, Array]:
    """Student's t needs β inside the loss, but the loss's size must not change with it."""
    beta = beta.astype(data.y.dtype)
    return data.times / data.times.mean() / beta, data.sharpness * beta


def _fall_in_one_step(
    model: FlatModel,
    w: Array,
    data: Data,
    noise: Noise,
    beta: Array,
    prior: Array,
    covariance: KroneckerCovariance,
) -> Array:
    """How far the negative log posterior falls along the approximate Newton direction."""

    def loss(w: Array, rows: Data) -> Array:
        return noise.loss(model(w, rows.x), rows, beta)

    slope = sum_blocks(lambda rows: jax.grad(loss)(w, rows), data, _VALUES_A_ROW) + prior * w
    step = covariance.times(model, slope)

    def objective(length: Array) -> Array:
        moved = w - length * step
        return (
            sum_blocks(lambda rows: loss(moved, rows), data, _VALUES_A_ROW) + prior @ moved**2 / 2
        )

    costs = jax.lax.map(objective, np.append(0, _STEP_LENGTHS).astype(w.dtype))
    return costs[0] - jnp.nanmin(costs)


@jax.jit
def _posterior(
    key: Array,
    model: FlatModel,
    fitted: list[Array],
    data: Data,
    noise: Noise,
    state: tuning.DecayState,
    known: Array | None,
    updates: int,
) -> Posterior:
    w, data = ravel(fitted, data.y.dtype), padded(data, "times")
    values, places, leaves = data.times.sum(), tuning.decayed_leaves(model), model.split(w)
    shared = jnp.full(data.y.shape[1], state.noise_precision, w.dtype)
    alpha = state.decay.astype(w.dtype) * values / len(shared) * shared[0]
    # Leaves that are not decayed get a prior as broad as they are.
    by_leaf = jnp.stack([1 / (1 + jnp.mean(leaf**2)) for leaf in leaves]).at[places].set(alpha)
    prior = ravel([jnp.full_like(leaf, by_leaf[i]) for i, leaf in enumerate(leaves)], w.dtype)
    with jax.default_matmul_precision("highest"):
        out = map_blocks(lambda x: model(w, x), data.x, _VALUES_A_ROW)
        blocks = tuning.sampled_curvature(key, model, w, data, noise, shared)[0]
        covariance = KroneckerCovariance(
            [block._replace(values=block.values + by_leaf[i]) for i, block in enumerate(blocks)]
        )
        gamma = tuning.determined(blocks, by_leaf).sum()
        gamma /= 1 + gamma / values  # the blocks together cannot outnumber the targets

        def counted() -> Array:
            rows = Seeded(data.x, noise.roots(out, data, shared))
            rough = functools.partial(covariance.times, model)
            return matrix_free.effective_parameters(key, model, w, rows, prior, rough)

        if not model.is_mlp:
            gamma = counted()
        elif isinstance(noise, AdditiveNoise) and len(data.x) < _SMALL_TABLE:
            # Kronecker factors overcount, which would inflate the noise level of a small table.
            gamma = jax.lax.cond(gamma > 0.1 * values, counted, lambda: gamma)
    beta = shared
    if isinstance(noise, AdditiveNoise) and known is None:
        misfit = noise.misfit(out, data, shared) / data.times.sum(0)
        beta = jnp.maximum(1 - gamma / values, 1 / values) / (misfit + jnp.finfo(w.dtype).eps ** 2)
    log_likelihood = noise.log_normalizer(data, beta) - noise.loss(out, data, beta)
    log_prior = jnp.sum(jnp.log(prior / (2 * math.pi)) - prior * w * w) / 2
    log_det = sum(jnp.log(block.values / (2 * math.pi)).sum() for block in covariance.blocks)
    figures = (gamma, log_likelihood, log_prior, log_likelihood + log_prior - log_det / 2)
    fall = _fall_in_one_step(model, w, data, noise, shared, prior, covariance)
    allowed = _WORTH_ANOTHER_STEP * jnp.minimum(1, updates / _UPDATES_TO_JUDGE_BY) * values
    status = jnp.where(fall > allowed, Status.MAX_STEPS, Status.ALL_STEPS)
    blank: Any = None
    beta = beta if known is None else known
    return Posterior(fitted, alpha, beta, *figures, status, blank, blank, covariance, noise)


def train(
    key: Array,
    apply_fn: ApplyFn,
    params: PyTree,
    data: tuple[Any, Any],
    *,
    likelihood: str,
    optimizer: optax.GradientTransformation,
    epochs: int,
    batch_size: int | None = None,
    decay: Scalar = 1e-4,
    hold_out: float = 0.1,
    sample_weight: Any = None,
    y_std: Any = None,
    progress: Callable[[int], object] | None = None,
) -> Posterior:
    """Train a model of any size on `data = (x, y)`, with weight decay that tunes itself.

    The result works with `predict`, error bars included. Its `prior_precision` has one value for
    each weight matrix, and its `history` one for each epoch. Inputs and targets should be of
    about unit size, and `optimizer` should have no decay of its own. Its `status` is `MAX_STEPS` if
    it ended well short of a minimum.

    Args:
        decay: the `l2` of the first epoch. It need not be near the right value.
        hold_out: the share of the rows, up to 5,000, that steer the decay and are not trained on.
            With 0 it uses the evidence alone.
        progress: called with the number of epochs so far. Not under `jit`.

    The other arguments are those of `jaxreg.train` and `fit_posterior`.
    """
    noise, epochs = choose("likelihood", likelihood, NOISES), count("epochs", epochs)
    share = float(scalar("hold_out", hold_out, lambda v: 0 <= v <= 0.5, "from 0 to 0.5"))
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise ValueError("data must be a pair, (x, y)")
    table, sharding = check_table(*data, noise, sample_weight, y_std), row_sharding(data)
    held_rows = min(int(share * len(table.x)), _MOST_HELD_OUT)
    loss_fn, chained = _pieces(apply_fn, likelihood, optimizer)
    steered = held_rows and not isinstance(noise, AdditiveNoise)  # which costs almost nothing
    first = tuning.EVIDENCE_UPDATES
    every = max(2, epochs // 50) if steered else max(5, epochs // 20)
    marks = sorted({*range(min(first, epochs)), *range(first, epochs, every), epochs})

    with spread_like(sharding, key, params, table) as (key, params, table):
        model, fitted = flatten(apply_fn, params)
        split_key, train_key, last_key = jax.random.split(key, 3)
        seen, held, known = _divide(split_key, model, fitted, table, noise, held_rows)
        check_labels(likelihood, table.y, seen.y.shape[1])
        state = core.start(chained, *split(params))
        tuned = tuning.self_tuning_decay(decay).init(model.skeleton.only(fitted))
        if known is not None:
            tuned = tuned._replace(noise_precision=known.mean().astype(jnp.float32))
        counts = {}
        for before, after in itertools.pairwise(marks):
            if before:
                tuned = tuning.retune(
                    tuned, model, state.fitted, seen, held, noise, known is not None
                )
                counts[before] = tuned.effective_parameters
            state = state._replace(opt_state=tuning.with_state(state.opt_state, tuned))
            rows = Data(seen.x, seen.y, *_loss_weights(seen, tuned.noise_precision))
            options: Any = {
                "optimizer": chained,
                "epochs": after - before,
                "batch_size": batch_size,
            }
            state = loop.train(train_key, loss_fn, state, rows, **options).state
            if progress is not None:
                progress(after)
            if not is_traced(state) and int(state.diverged_batch) >= 0:
                break
        updates = epochs * -(-len(seen.x) // (batch_size or len(seen.x)))
        posterior = _posterior(last_key, model, state.fitted, seen, noise, tuned, known, updates)
        status, history = _ending(posterior, state.diverged_batch, counts, epochs)
    one_output = table.y.ndim == 1 and likelihood != "categorical"
    return posterior._replace(
        params=state.params,
        noise_precision=posterior.noise_precision[0] if one_output else posterior.noise_precision,
        status=status,
        steps=state.epoch,
        history=history,
    )


@functools.partial(jax.jit, static_argnums=3)
def _ending(
    posterior: Posterior, diverged: Array, counts: dict[int, Array], epochs: int
) -> tuple[Array, History]:
    blank = jnp.full(epochs + 1, jnp.nan, posterior.log_evidence.dtype)
    gammas = blank.at[epochs].set(posterior.effective_parameters)
    if counts:
        totals = jnp.stack(list(counts.values())).sum(1).astype(blank.dtype)
        gammas = gammas.at[jnp.array(list(counts))].set(totals)
    sound = (diverged < 0) & jnp.isfinite(posterior.log_evidence)
    status = jnp.where(sound, posterior.status, Status.NOT_FINITE)
    return status, History(blank.at[epochs].set(posterior.log_evidence), gammas)
