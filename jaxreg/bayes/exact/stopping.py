"""When to update the precisions, which step to keep, and when to stop."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.bayes.status import Status
from jaxreg.blocks.arguments import Scalar, count, positive

_NEAR_PEAK = 1.0  # in log evidence: models closer than this are as good as each other
_SETTLED = 1e-2  # a gap this small is a hundredth of a standard error


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Schedule:
    history: int = dataclasses.field(metadata={"static": True})  # room for this many steps
    classic: bool = dataclasses.field(metadata={"static": True})  # trainbr's start and damping
    max_steps: int
    signal_to_noise: Scalar  # in variance, until the first update
    first_update: int
    update_every: int
    patience: int  # updates without progress
    keep_last: bool  # not the step with the best evidence


def make_schedule(
    max_steps: int,
    patience: int | None,
    warmup: int,
    signal_to_noise: Scalar,
    classic: bool,
    flat: bool,
) -> Schedule:
    max_steps, warmup = count("max_steps", max_steps), count("warmup", warmup, 0)
    start = (max(max_steps, 1000), classic, max_steps, positive("signal_to_noise", signal_to_noise))
    if classic or flat:
        return Schedule(*start, int(classic), 1, max_steps + 1, True)
    if patience is None:
        return Schedule(*start, warmup, 2, max_steps + 1, True)
    return Schedule(*start, warmup, 2, count("patience", patience), False)


class Watch(NamedTuple):
    peak: Array  # the highest log evidence so far
    mark: Array  # the log evidence and
    gap: Array  # the gap, when there was last progress
    stale: Array  # updates since then


def start_watch(like: Array) -> Watch:
    inf = jnp.full((), jnp.inf, like.dtype)
    return Watch(-inf, -inf, inf, jnp.int32(0))


def judge(
    schedule: Schedule, watch: Watch, log_evidence: Array, gap: Array
) -> tuple[Watch, Array, Array]:
    """The new watch, whether to keep this step, and the status.

    MacKay's updates ignore how the curvature moves with the weights, so a network's evidence
    passes a peak and then falls as it overfits. A model that is nearly linear in its weights has
    no such peak, and is followed for as long as it keeps closing in on its fixed point.
    """
    finite = jnp.isfinite(log_evidence + gap)
    near_peak = finite & (log_evidence > watch.peak - _NEAR_PEAK)
    keep = finite & ((log_evidence > watch.peak) | schedule.keep_last)
    keep |= near_peak & (gap < _SETTLED)
    risen = finite & (log_evidence > watch.mark + _NEAR_PEAK)
    progress = risen | ((near_peak | schedule.keep_last) & (gap < 0.8 * watch.gap))
    watch = Watch(
        jnp.where(keep, jnp.maximum(watch.peak, log_evidence), watch.peak),
        jnp.where(risen, log_evidence, watch.mark),
        jnp.where(progress, gap, watch.gap),
        jnp.where(progress, 0, watch.stale + 1),
    )
    converged = finite & (gap < float(jnp.finfo(gap.dtype).eps) ** (2 / 3))
    ending = jnp.where(keep & (gap < _SETTLED), Status.CONVERGED, Status.EVIDENCE_PEAK)
    # Settled, and no longer closing in: what is left of the gap is rounding.
    at_floor = keep & (gap < _SETTLED**2) & (watch.stale >= 10)
    done = converged | at_floor | (watch.stale >= schedule.patience)
    return watch, keep, jnp.where(done, ending, Status.RUNNING)


def verdict(status: Array, log_evidence: Array, gap: Array) -> Array:
    """The status, in the light of the step that was kept."""
    cut_short = (status == Status.STALLED) | (status == Status.MAX_STEPS)
    status = jnp.where(cut_short & (gap < _SETTLED**2), Status.CONVERGED, status)
    return jnp.where(jnp.isfinite(log_evidence), status, Status.NOT_FINITE)
