"""MacKay's first level: one Levenberg-Marquardt step on the weights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.bayes.exact.curvature import Curvature, WeightSpace
from jaxreg.bayes.exact.evidence import Precisions, Problem
from jaxreg.bayes.priors import FlatPrior

_MOST_ATTEMPTS = 16
_SHARPEST_TURN = 0.75


class Damping(NamedTuple):
    """`level * metric` is added to the curvature's diagonal."""

    level: Array
    metric: Array


class _Trial(NamedTuple):
    w: Array
    level: Array
    attempts: Array
    accepted: Array


def start_damping(problem: Problem, w: Array, precisions: Precisions, classic: bool) -> Damping:
    if classic:
        # trainbr's 0.005, doubled because its precisions are half of the true ones.
        return Damping(jnp.full((), 0.01, w.dtype), jnp.ones_like(w))
    if isinstance(problem.prior, FlatPrior):
        return Damping(jnp.ones((), w.dtype), jnp.zeros_like(w))
    return Damping(jnp.minimum(1, precisions.prior.min()), jnp.ones_like(w))


def _rounding(problem: Problem, w: Array, precisions: Precisions) -> Array:
    """The error in the objective that comes from rounding the outputs."""
    out = problem.model(w, problem.data.x)
    loss, slope = jax.value_and_grad(problem.noise.loss)(out, problem.data, precisions.noise)
    return 4 * jnp.finfo(w.dtype).eps * (loss + jnp.abs(slope * out).sum())


def _bend(problem: Problem, w: Array, precisions: Precisions, step: Array) -> Array:
    """JᵀJ's view of how the outputs curve along `step`: Jᵀ H ∂²out/∂step²."""

    def outputs(w: Array) -> Array:
        return problem.model(w, problem.data.x)

    out, pull = jax.vjp(outputs, w)
    _, curve = jax.jvp(lambda w: jax.jvp(outputs, (w,), (step,))[1], (w,), (step,))
    roots = problem.noise.roots(out, problem.data, precisions.noise)
    bend = pull(jnp.einsum("rso,rsp,rp->ro", roots, roots, curve))[0]
    return jnp.where(jnp.isfinite(bend).all(), bend, 0)


def damped_step(
    problem: Problem,
    w: Array,
    precisions: Precisions,
    curvature: Curvature,
    gain: Array,
    damping: Damping,
    classic: bool,
) -> tuple[Array, Damping, Array]:
    """Raise the damping until a step lowers the objective; say whether one did.

    JᵀJ is `gain` times the one in `curvature`.
    """
    cost, gradient = jax.value_and_grad(problem.objective)(w, precisions)
    blur = _rounding(problem, w, precisions)
    prior = problem.prior.diagonal(w, precisions.prior)
    unaided = isinstance(problem.prior, FlatPrior) and not classic
    if unaided:
        # With no prior to give the weights a scale, each takes the largest curvature that it has
        # had (Moré 1978), so that a parameter's units do not matter.
        assert isinstance(curvature, WeightSpace)
        seen = gain * jnp.maximum(damping.metric, jnp.diagonal(curvature.gram))
        damping, metric = damping._replace(metric=seen), jnp.where(seen > 0, seen, 1)
        least = jnp.asarray(jnp.finfo(w.dtype).eps)
    else:
        metric, least = damping.metric, 1e-6 * jnp.maximum(prior.min(), 1e-14)

    def attempt(trial: _Trial) -> _Trial:
        added = trial.level * metric
        step = curvature.solve((prior + added) / gain, gradient / gain)
        step = jnp.where(problem.prior.free(w), step, 0)
        promised = step @ (gradient + added * step) / 2
        trusted = jnp.bool_(True)
        if unaided:
            # Geodesic acceleration (Transtrum and Sethna 2012) follows a curved valley. Where the
            # correction is not small, the step has left the region in which J can be trusted.
            turn = curvature.solve(added / gain, _bend(problem, w, precisions, step) / gain)
            trusted = turn @ (metric * turn) <= _SHARPEST_TURN**2 * step @ (metric * step)
            step += turn / 2
        fall = cost - problem.objective(w - step, precisions)
        # Close to the minimum the objective can no longer judge a step, but the gradient can.
        ratio = jnp.where(jnp.abs(promised) + jnp.abs(fall) < blur, 1, fall / promised)
        accepted = trusted & (ratio > 0) & (fall > -blur)
        if classic:
            change = jnp.where(accepted, 0.1, 10)
        else:
            # Nielsen (1999): the better a step keeps its promise, the less damping follows.
            rewarded = jnp.maximum(1 / 3, 1 - (2 * ratio - 1) ** 3)
            change = jnp.where(accepted, rewarded, 2 ** jnp.minimum(trial.attempts + 1, 6))
        level = jnp.maximum(trial.level * change, least)
        return _Trial(jnp.where(accepted, w - step, w), level, trial.attempts + 1, accepted)

    def undecided(trial: _Trial) -> Array:
        return ~trial.accepted & (trial.attempts < _MOST_ATTEMPTS) & jnp.isfinite(cost)

    first = _Trial(w, damping.level, jnp.zeros((), w.dtype), jnp.bool_(False))
    last = jax.lax.while_loop(undecided, attempt, first)
    level = jnp.where(last.accepted, last.level, damping.level)
    return last.w, damping._replace(level=level), last.accepted
