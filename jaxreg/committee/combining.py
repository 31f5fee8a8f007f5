"""From fitted members to a committee: their shares, whose covariance to keep, and calibration."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from jaxreg.committee import defaults, weights
from jaxreg.committee.committee import Committee
from jaxreg.committee.given import Sample
from jaxreg.committee.members.base import Member
from jaxreg.committee.mixture import Mixture, OutOfFold
from jaxreg.committee.predictor import families_of, run_families, stack_families, transformed
from jaxreg.committee.running import evenly, in_blocks, on_device
from jaxreg.committee.targets.base import Fit, Prepared, Target
from jaxreg.committee.transforms import Inputs
from jaxreg.committee.workers import Fitted, variance_at

_METHODS = ("minibatch", "kernel", "weight-space")  # a committee goes by the first that it has


class Combined(NamedTuple):
    committee: Committee
    out_of_fold: OutOfFold
    noise_variance: np.ndarray  # by output: the members' own
    log_evidence: float  # of all the rows, in the user's units


def outputs_of(members: Sequence[Member], x: np.ndarray) -> np.ndarray:
    """(rows, members, outputs)."""
    families = families_of(members)
    stacked = on_device(stack_families(members, families))
    outputs = in_blocks(lambda block: run_families(stacked, transformed(stacked, block)), x)
    return outputs[:, np.argsort(np.concatenate(families))]


def out_of_fold(fits: Sequence[Fitted], inputs: Inputs, weight: np.ndarray) -> OutOfFold:
    left_out, task = np.column_stack([fit.left_out for fit in fits]), fits[0].task
    rows = np.flatnonzero(left_out.any(1))
    variances = np.zeros((len(rows), len(fits), task.outputs))
    for place, fit in enumerate(fits):
        variances[fit.left_out[rows], place] = fit.variance
    outputs = np.zeros_like(variances)
    to_run = [place for place, fit in enumerate(fits) if fit.outputs is None]
    if to_run and len(rows):
        outputs[:, to_run] = outputs_of([fits[place].member for place in to_run], inputs.x[rows])
    for place, fit in enumerate(fits):
        if fit.outputs is not None:
            outputs[:, place] = fit.outputs[rows]
    holds_rows = np.array([fit.member.kind.needs_data for fit in fits])
    pools = np.unique(holds_rows)[:, None] == holds_rows
    return OutOfFold(rows, task.y[rows], weight[rows], left_out[rows], outputs, variances, pools)


def _left_out_terms(fits: Sequence[Fitted], rows: OutOfFold, target: Target) -> np.ndarray:
    """What completes each member's evidence: p(all rows) = p(its rows) · p(the others | its rows).

    Without it, a member would gain by leaving out a hard row.
    """
    terms = np.zeros(len(fits))
    for place, (task, member, left_out, _, own_outputs) in enumerate(fits):
        if task.y_std is None:
            noise = np.asarray(1 / member.posterior.noise_precision)
            seen = task.weight @ ~np.isnan(task.y)
        else:
            noise, seen = task.y_std[left_out] ** 2, np.full(task.outputs, defaults.GAUSSIAN_DOF)
        if left_out.any() and own_outputs is None:
            terms[place] = target.log_predictive(
                rows.of_members([place]), task.likelihood, noise, seen
            )
    return terms


def _charged_evidence(fits: Sequence[Fitted]) -> np.ndarray:
    """By member, on its own rows: the log evidence, less what tuning the precisions added."""
    posteriors = [fit.member.posterior for fit in fits]
    # A minibatch evidence is too rough to rank by, and held-out rows have already curbed each fit.
    rough = [fit.member.kind.method(fit.member.posterior) == "minibatch" for fit in fits]
    charge = defaults.PRECISION_CHARGE
    charged = [p.log_evidence - charge * p.prior_precision.size for p in posteriors]
    return np.where(rough, [posterior.log_likelihood for posterior in posteriors], charged)


def _representative(family: Sequence[Fitted], shares: np.ndarray) -> int:
    """The member whose variance is its family's median, by share."""
    if len(family) == 1:
        return 0
    z = family[0].task.z[evenly(len(family[0].task.z), defaults.ROWS_TO_COMPARE)]
    order = np.argsort([variance_at(fit.member, z).mean() for fit in family])
    return int(order[np.searchsorted(np.cumsum(shares[order]), shares.sum() / 2)])


def _variance_shares(fits: Sequence[Fitted], shares: np.ndarray) -> np.ndarray:
    """Covariances are nearly all of a model's size and of a prediction's time, and those of one
    family say much the same. So one member keeps its own, and stands for its family.
    """
    parts = np.zeros(len(fits))
    for family in families_of([fit.member for fit in fits]):
        if shares[family].sum() >= defaults.LEAST_FAMILY_SHARE:
            chosen = _representative([fits[place] for place in family], shares[family])
            parts[family[chosen]] = shares[family].sum()
    return parts / parts.sum()


def _with_shares(fits: Sequence[Fitted], shares: np.ndarray, target: Target) -> tuple[Member, ...]:
    # A lone member's posterior is the user's to question, whatever the target needs.
    needed = target.uses_variance or len(fits) == 1
    variance_shares = _variance_shares(fits, shares) if needed else np.zeros(len(fits))
    members, nothing = [], cast(Any, None)
    for fit, share, part in zip(fits, shares, variance_shares, strict=True):
        posterior = fit.member.posterior
        posterior = posterior if part else posterior._replace(covariance=nothing)
        members.append(
            Member(fit.member.tag, fit.member.transform, posterior, float(share), float(part))
        )
    return tuple(members)


def _shares(
    fits: Sequence[Fitted], evidence: np.ndarray, rows: OutOfFold, target: Target, sample: Sample
) -> np.ndarray:
    total, shares = sample.weight.sum(), np.zeros(len(fits))
    recipes = (fit.task.recipe for fit in fits)
    plain = [r.is_network and r.transform == "standardized" for r in recipes]
    log_prior, per_value = (
        defaults.PLAIN_BONUS * np.array(plain),
        evidence / total / sample.y.shape[1],
    )
    for pool in rows.pools:
        own = rows.of_members(pool)
        losses = functools.partial(target.losses, own) if len(own.rows) else None
        shares[pool] = weights.shares(per_value[pool], total, log_prior[pool], losses)
    if len(rows.pools) == 1 or len(rows.rows) == 0:
        return shares / len(rows.pools)
    rows = rows._replace(weight=rows.weight * rows.standing(shares / len(rows.pools)))
    # A row is left out by every kernel member but only a network or two, which would count against
    # the networks: by 2.5% of the RMSE on the smooth tuning tables, and by nothing on the others.
    # That is measured on members' own rows, so those must be typical of new ones.
    if not any(fit.member.kind.selects_inputs for fit in fits):
        rows = rows.cancelling_excess(shares)
    return weights.pooled(shares, rows.pools[1], functools.partial(target.losses, rows))


def combine(fits: Sequence[Fitted], prepared: Prepared, inputs: Inputs, sample: Sample) -> Combined:
    target, rows = prepared.target, out_of_fold(fits, inputs, sample.weight)
    completion = _left_out_terms(fits, rows, target)
    rows = rows.take(evenly(len(rows.rows), defaults.MOST_OUT_OF_FOLD_ROWS))
    evidence = _charged_evidence(fits) + completion
    shares = _shares(fits, evidence, rows, target, sample)
    posteriors = [fit.member.posterior for fit in fits]
    # The mean is geometric, or a poor member's misfit would pass for noise.
    noise = np.exp(-shares @ np.log([p.noise_precision.ravel() for p in posteriors]))
    used = float(shares @ [p.effective_parameters for p in posteriors])
    rows = rows._replace(weight=rows.weight * rows.standing(shares))

    def mixture_at(index: np.ndarray) -> Mixture:
        return Mixture(outputs_of([fit.member for fit in fits], inputs.x[index]), shares[None], 0)

    target = target.calibrated(Fit(sample, prepared, inputs, rows, shares, noise, used, mixture_at))
    members = _with_shares(fits, shares, target)
    if all(fit.left_out.any() for fit in fits):
        parts = np.array([member.variance_share for member in members])
        typical = parts @ [np.median(fit.variance, 0) for fit in fits]
    else:  # the leverages add up to the effective parameters
        typical = noise * used / prepared.outputs / sample.weight.sum()
    methods = {fit.member.kind.method(fit.member.posterior) for fit in fits}
    method = next((name for name in _METHODS if name in methods), "exact")
    committee = Committee(members, target, typical, method)
    log_evidence = shares @ (completion + [p.log_evidence for p in posteriors]) + prepared.log_slope
    return Combined(committee, rows, noise, float(log_evidence))
