"""The loop: steps on the weights, with evidence updates between them. Pure and resumable."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.bayes.compiling import brief_jit
from jaxreg.bayes.exact.evidence import Assessment, Precisions, Problem, assess
from jaxreg.bayes.exact.step import Damping, damped_step, start_damping
from jaxreg.bayes.exact.stopping import Schedule, Watch, judge, start_watch
from jaxreg.bayes.noise import AdditiveNoise
from jaxreg.bayes.status import History, Status


class State(NamedTuple):
    step: Array
    w: Array
    precisions: Precisions
    damping: Damping
    stuck: Array  # steps in a row that found no way down
    status: Array
    watch: Watch
    best: Assessment
    history: History


def first_guess(problem: Problem, schedule: Schedule, w: Array) -> tuple[Array, Precisions]:
    """Starting weights and precisions, on the scale of the given weights and targets."""
    model, data, noise, prior, _ = problem
    sizes, values = prior.sizes.astype(w.dtype), data.times.sum(0)
    beta = jnp.ones_like(values)
    # A weight that starts at 0 has not been pruned.
    w = jnp.where(prior.free(w), w, 0.1)
    if schedule.classic:
        # As if every weight were well determined.
        alpha = sizes / prior.spread(w)
        if isinstance(noise, AdditiveNoise):
            spare = values - w.size / len(values)
            beta = spare / noise.misfit(model(w, data.x), data, beta)
        return w, Precisions(_or(alpha, 2), _or(beta, 2))
    if isinstance(noise, AdditiveNoise):
        mean = (data.times * data.y).sum(0) / values
        variance = (data.times * (data.y - mean[None]) ** 2).sum(0) / values
        beta = schedule.signal_to_noise / _or(variance, _or(mean**2, 1))
    return w, Precisions(jnp.minimum(1, sizes / prior.spread(w)), beta)


def _or(value: Array, fallback: Array | float) -> Array:
    return jnp.where(jnp.isfinite(value) & (value > 0), value, fallback)


def start(problem: Problem, schedule: Schedule, w: Array, precisions: Precisions) -> State:
    shapes = jax.eval_shape(
        lambda: assess(problem, w, precisions, *problem.linearize(w, precisions, True))[0]
    )
    nothing = jax.tree.map(
        lambda leaf: jnp.full_like(leaf, jnp.nan if leaf.dtype == w.dtype else 0), shapes
    )
    blank = jnp.full(schedule.history + 1, jnp.nan, w.dtype)
    return State(
        step=jnp.int32(0),
        w=w,
        precisions=precisions,
        damping=start_damping(problem, w, precisions, schedule.classic),
        stuck=jnp.int32(0),
        status=jnp.int32(Status.RUNNING),
        watch=start_watch(w),
        best=nothing._replace(w=w, precisions=precisions),
        history=History(blank, blank),
    )


def _iterate(problem: Problem, schedule: Schedule, state: State) -> State:
    # A fixed point must be found exactly. The evidence peak is broad, and need not be.
    rows, curvature = problem.linearize(state.w, state.precisions, exact=schedule.keep_last)
    last = state.step >= schedule.max_steps

    def update(state: State) -> State:
        here, w, proposed = assess(problem, state.w, state.precisions, rows, curvature)
        watch, keep, status = judge(schedule, state.watch, here.log_evidence, here.gap)
        status = jnp.where(last & (status == Status.RUNNING), Status.MAX_STEPS, status)
        return state._replace(
            w=w,
            precisions=proposed,
            status=status.astype(jnp.int32),
            watch=watch,
            best=jax.tree.map(lambda new, old: jnp.where(keep, new, old), here, state.best),
            history=History(
                state.history.log_evidence.at[state.step].set(here.log_evidence),
                state.history.effective_parameters.at[state.step].set(here.effective_parameters),
            ),
        )

    since = state.step - schedule.first_update
    due = last | ((since >= 0) & (since % schedule.update_every == 0))
    new = jax.lax.cond(due, update, lambda state: state, state)

    # The curvature was summed at the old noise level. Rescaling it is exact for one output, and
    # for several it only shapes the step: the gradient and the objective are exact.
    gain = jnp.exp(jnp.log(new.precisions.noise / state.precisions.noise).mean())
    w, damping, moved = damped_step(
        problem, new.w, new.precisions, curvature, gain, new.damping, schedule.classic
    )
    stuck = jnp.where(moved, 0, new.stuck + 1)
    running = new.status == Status.RUNNING
    return new._replace(
        step=new.step + running.astype(jnp.int32),
        w=w,
        damping=damping,
        stuck=stuck,
        status=jnp.where(running & due & (stuck > 2), jnp.int32(Status.STALLED), new.status),
    )


@brief_jit
def advance(problem: Problem, schedule: Schedule, state: State, until: Array) -> State:
    """Run up to step `until`, or to the end if that comes first."""
    # GPUs and TPUs round float32 products coarsely by default, which ruins the curvature.
    with jax.default_matmul_precision("highest"):
        return jax.lax.while_loop(
            lambda state: (state.status == Status.RUNNING) & (state.step < until),
            lambda state: _iterate(problem, schedule, state),
            state,
        )
