"""Weight decay that tunes itself, as an optax transformation and an update for its state."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaxreg.bayes.data import as_data, check_table, padded, working_dtype
from jaxreg.bayes.flat import ApplyFn, FlatModel, flatten, ravel
from jaxreg.bayes.jacobian import Seeded
from jaxreg.bayes.minibatch.kronecker import Block, kronecker
from jaxreg.bayes.minibatch.matrix_free import mix_seeds
from jaxreg.bayes.noise import NOISES, AdditiveNoise, Data, Noise
from jaxreg.blocks.arguments import PyTree, Scalar, choose, positive
from jaxreg.blocks.penalties import weight_mask
from jaxreg.training.optimizers import require_params

EVIDENCE_UPDATES = 3  # before held-out rows take over
_ROWS_FOR_MLP, _ROWS_FOR_OTHERS = 8192, 256  # from which the curvature is estimated
_LARGEST_CHANGE = 1000.0  # of a decay, in one evidence update
_LOG_TEMPERATURES = np.linspace(-0.35, 0.35, 15)


class DecayState(NamedTuple):
    decay: Array  # by weight leaf: the `l2` of `cost`, which is α / (rows · β)
    noise_precision: Array  # β, shared by the outputs; 1 for a classifier
    effective_parameters: Array  # by weight leaf
    updates: Array


def _picked(params: PyTree) -> np.ndarray:
    picks = np.flatnonzero(jax.tree.leaves(weight_mask(params)))
    if len(picks) == 0:
        raise ValueError("params has no weight matrix or vector to decay")
    return picks


def decayed_leaves(model: FlatModel) -> np.ndarray:
    """Their places among the fitted ones."""
    return _picked(model.skeleton.only([np.empty(slot.shape, np.float16) for slot in model.slots]))


def self_tuning_decay(decay: Scalar = 1e-4) -> optax.GradientTransformation:
    """An L2 penalty with a strength for each weight matrix, which `update_decay` tunes.

    Chain it before the optimizer, and leave the penalty out of the loss. The loss must be the
    mean over rows that `cost` takes: half the squared error, or the cross-entropy.

    >>> optimizer = optax.chain(self_tuning_decay(), optax.adam(1e-3))
    """
    decay = positive("decay", decay)

    def init(params: PyTree) -> DecayState:
        ones = jnp.ones(len(_picked(params)), jnp.float32)
        return DecayState((decay * ones).astype(ones.dtype), ones[0], 0 * ones, jnp.int32(0))

    def update(updates: PyTree, state: Any, params: PyTree = None) -> tuple[PyTree, DecayState]:
        require_params(params)
        (leaves, structure), weights = jax.tree.flatten(updates), jax.tree.leaves(params)
        for index, place in enumerate(_picked(params)):
            leaves[place] += state.decay[index].astype(weights[place].dtype) * weights[place]
        return jax.tree.unflatten(structure, leaves), state

    return optax.GradientTransformation(init, update)


def sampled_curvature(
    key: Array, model: FlatModel, w: Array, data: Data, noise: Noise, beta: Array
) -> tuple[list[Block], Data, Array]:
    """The whole table's curvature, from a sample of its rows; that sample, and its outputs."""
    pick_key, mix_key = jax.random.split(key)
    most, total = _ROWS_FOR_MLP if model.is_mlp else _ROWS_FOR_OTHERS, data.times.sum()
    if len(data.x) > most:
        rows = (jax.random.bits(pick_key, (most,), jnp.uint32) % len(data.x)).astype(jnp.int32)
        data = jax.tree.map(lambda part: part[rows], data)
    data = padded(data, "times")
    out = model(w, data.x)
    seeded = mix_seeds(mix_key, Seeded(data.x, noise.roots(out, data, beta)))
    return kronecker(model, w, seeded, total / data.times.sum()), data, out


def determined(blocks: list[Block], precisions: Any) -> Array:
    """γ by block. It overcounts, which offsets the updates' drift to too little decay."""
    pairs = zip(blocks, precisions, strict=True)
    return jnp.stack([jnp.sum(block.values / (block.values + alpha)) for block, alpha in pairs])


def _by_evidence(
    state: DecayState,
    model: FlatModel,
    w: Array,
    data: Data,
    held: Data | None,
    noise: Noise,
    hold_noise: bool,
) -> DecayState:
    key, outputs = jax.random.fold_in(jax.random.key(0), state.updates), data.y.shape[1]
    beta, values = jnp.full(outputs, state.noise_precision, w.dtype), data.times.sum()
    blocks, sample, out = sampled_curvature(key, model, w, data, noise, beta)
    places, leaves = decayed_leaves(model), model.split(w)
    blocks, squares = (
        [blocks[p] for p in places],
        jnp.stack([jnp.sum(leaves[p] ** 2) for p in places]),
    )
    first = state.decay.astype(w.dtype) * values / outputs * beta[0]
    regression = isinstance(noise, AdditiveNoise)

    def improve(_: int, alpha: Array) -> Array:
        counts = determined(blocks, alpha)
        # A classifier's layers would starve each other, as each can make up for another's scale.
        new = counts / squares if regression else jnp.full_like(alpha, counts.sum() / squares.sum())
        return jnp.where(
            new > 0, jnp.clip(new, first / _LARGEST_CHANGE, first * _LARGEST_CHANGE), alpha
        )

    alpha = jax.lax.fori_loop(0, 10, improve, first)
    counts, precision = determined(blocks, alpha), beta[0]
    if isinstance(noise, AdditiveNoise) and not hold_noise:
        if held is None:
            misfit = noise.misfit(out, sample, beta).sum() / sample.times.sum()
            misfit *= 1 + counts.sum() / values  # near n / (n - γ), and safe from the overcount
        else:
            # Training error keeps falling as a network overfits, and would take the decay with it.
            misfit = noise.misfit(model(w, held.x), held, beta).sum() / held.times.sum()
        precision = 1 / (misfit + jnp.finfo(w.dtype).eps ** 2)
    new = (alpha * outputs / values / precision, precision, counts)
    return DecayState(*(part.astype(jnp.float32) for part in new), state.updates)  # type: ignore[call-arg]


def _by_temperature(
    state: DecayState, model: FlatModel, w: Array, held: Data, noise: Noise
) -> DecayState:
    """Logits that are T times too large on held-out rows call for T² times the decay."""
    out, logs = model(w, held.x), jnp.asarray(_LOG_TEMPERATURES, w.dtype)
    losses = jax.vmap(lambda log: noise.loss(out * jnp.exp(-log), held, log))(logs)
    return state._replace(
        decay=state.decay * jnp.exp(2 * logs[losses.argmin()]).astype(jnp.float32)
    )


def _is_state(node: Any) -> bool:
    return isinstance(node, DecayState)


def decay_state(opt_state: optax.OptState) -> DecayState:
    """The tuned decays, noise precision and effective parameters inside an optimizer's state."""
    found = list(filter(_is_state, jax.tree.leaves(opt_state, _is_state)))
    if len(found) != 1:
        raise ValueError(f"the optimizer must hold one self_tuning_decay(); it has {len(found)}")
    return found[0]


def with_state(opt_state: optax.OptState, state: DecayState) -> optax.OptState:
    return jax.tree.map(lambda n: state if _is_state(n) else n, opt_state, is_leaf=_is_state)


@functools.partial(jax.jit, static_argnums=6)
def retune(
    state: DecayState,
    model: FlatModel,
    fitted: list[Array],
    data: Data,
    held: Data | None,
    noise: Noise,
    hold_noise: bool,
) -> DecayState:
    w = ravel(fitted, data.y.dtype)
    with jax.default_matmul_precision("highest"):
        evidence = functools.partial(_by_evidence, state, model, w, data, held, noise, hold_noise)
        if held is None or isinstance(noise, AdditiveNoise):
            new = evidence()
        else:
            temperature = functools.partial(_by_temperature, state, model, w, held, noise)
            new = jax.lax.cond(state.updates < EVIDENCE_UPDATES, evidence, temperature)
    sound = jnp.isfinite(new.decay).all()
    new = jax.tree.map(lambda after, before: jnp.where(sound, after, before), new, state)
    return new._replace(updates=state.updates + 1)


@jax.jit
def _prepare(model: FlatModel, fitted: list[Array], table: Any, noise: Noise) -> Data:
    return as_data(model, fitted, table, noise, working_dtype(*fitted))[0]


def update_decay(
    opt_state: optax.OptState,
    apply_fn: ApplyFn,
    params: PyTree,
    data: tuple[Any, Any],
    *,
    likelihood: str,
    held_out: tuple[Any, Any] | None = None,
) -> optax.OptState:
    """The optimizer's state, with its `self_tuning_decay` tuned to the weights as they now are.

    Call it after each of the first three epochs, and then every few. `data` is all the training
    rows, `(x, y)`. Give it `held_out` rows if you can: the evidence alone lets a large regression
    network overfit, and over-regularizes a classifier with clean labels. It can be jitted.
    """
    noise = choose("likelihood", likelihood, {k: v for k, v in NOISES.items() if k != "student"})
    model, fitted = flatten(apply_fn, params)
    seen, held = (
        rows and _prepare(model, fitted, check_table(*rows, noise, None, None), noise)
        for rows in (data, held_out)
    )
    return with_state(
        opt_state, retune(decay_state(opt_state), model, fitted, seen, held, noise, False)
    )
