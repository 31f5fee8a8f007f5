"""From fitted members to a committee: their shares, whose covariance to keep, and calibration."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from jaxreg.committee import defaults, weights
from jaxreg.committee.committee import Committee
from jaxreg.committee.given import Sample
from jaxreg.committee.members.base import Member
from jaxreg.committee.mixture import OutOfFold
from jaxreg.committee.predictor import families_of, run_families, stack_families
from jaxreg.committee.running import evenly, in_blocks, on_device
from jaxreg.committee.targets.base import Fit, Prepared, Target
from jaxreg.committee.transforms import Inputs
from jaxreg.committee.workers import Fitted, variance_at


class Combined(NamedTuple):
    committee: Committee
    out_of_fold: OutOfFold
    noise_variance: np.ndarray  # by output: the members' own
    log_evidence: float  # of all the rows, in the user's units


def outputs_of(members: Sequence[Member], x: np.ndarray) -> np.ndarray:
    """(rows, members, outputs)."""
    families = families_of(members)
    stacked = on_device(stack_families(members, families))
    outputs = in_blocks(lambda block: run_families(stacked, block)[0], x)
    return outputs[:, np.argsort(np.concatenate(families))]


def out_of_fold(fits: Sequence[Fitted], inputs: Inputs, weight: np.ndarray) -> OutOfFold:
    left_out, task = np.column_stack([fit.left_out for fit in fits]), fits[0].task
    rows = np.flatnonzero(left_out.any(1))
    variances = np.zeros((len(rows), len(fits), task.outputs))
    for place, fit in enumerate(fits):
        variances[fit.left_out[rows], place] = fit.variance
    outputs = outputs_of([fit.member for fit in fits], inputs.x[rows]) if len(rows) else variances
    return OutOfFold(rows, task.y[rows], weight[rows], left_out[rows], outputs, variances)


def left_out_terms(fits: Sequence[Fitted], rows: OutOfFold, target: Target) -> np.ndarray:
    """What completes each member's evidence: p(all rows) = p(its rows) · p(the others | its rows).

    Without it, a member would gain by leaving out a hard row.
    """
    terms = np.zeros(len(fits))
    for place, (task, member, left_out, _) in enumerate(fits):
        if left_out.any():
            known = task.y_std is not None
            noise = task.y_std[left_out] ** 2 if known else 1 / member.posterior.noise_precision  # type: ignore[index]
            own, seen = rows.of_members(np.array([place])), task.weight @ ~np.isnan(task.y)
            terms[place] = target.log_predictive(own, np.asarray(noise), seen)
    return terms


def _merits(fits: Sequence[Fitted], classifier: bool) -> np.ndarray:
    """By member, on its own rows: the log evidence, less what tuning the precisions added."""
    posteriors = [fit.member.posterior for fit in fits]
    if fits[0].task.solver.method == "minibatch":
        # That evidence is too rough to rank by, and held-out rows have already curbed each fit.
        return np.array([posterior.log_likelihood for posterior in posteriors])
    charge = defaults.PRECISION_CHARGE_FOR_CLASSES if classifier else defaults.PRECISION_CHARGE
    return np.array([p.log_evidence - charge * p.prior_precision.size for p in posteriors])


def _representative(family: Sequence[Fitted], shares: np.ndarray) -> int:
    """The member whose variance comes closest to its family's mean."""
    if len(family) == 1:
        return 0
    z = family[0].task.z
    z = z[evenly(len(z), defaults.ROWS_TO_COMPARE)]
    variances = np.array([variance_at(fit.member, z) for fit in family]) + defaults.LEAST_VARIANCE
    ratios = variances / np.average(variances, 0, shares)
    return int(np.argmin(np.mean(np.log(ratios) ** 2, (1, 2))))


def _with_shares(fits: Sequence[Fitted], shares: np.ndarray) -> tuple[Member, ...]:
    """Covariances are nearly all of a model's size and of a prediction's time, and those of one
    family say much the same. So one member keeps its own, and stands for its family.
    """
    variance_shares = np.zeros(len(fits))
    for family in families_of([fit.member for fit in fits]):
        if shares[family].sum() >= defaults.LEAST_FAMILY_SHARE:
            chosen = _representative([fits[place] for place in family], shares[family])
            variance_shares[family[chosen]] = shares[family].sum()
    members, nothing = [], cast(Any, None)
    for fit, share, part in zip(fits, shares, variance_shares / variance_shares.sum(), strict=True):
        posterior = fit.member.posterior
        posterior = posterior if part else posterior._replace(covariance=nothing)
        members.append(
            Member(fit.member.tag, fit.member.transform, posterior, float(share), float(part))
        )
    return tuple(members)


def _shares(
    fits: Sequence[Fitted], merits: np.ndarray, rows: OutOfFold, target: Target, sample: Sample
) -> np.ndarray:
    total = sample.weight.sum()
    plain = [fit.task.recipe[:2] == ("network", "standardized") for fit in fits]
    losses = functools.partial(target.losses, rows) if len(rows.rows) else None
    per_value = merits / total / sample.y.shape[1]
    return weights.shares(per_value, total, defaults.PLAIN_BONUS * np.array(plain), losses)


def combine(fits: Sequence[Fitted], prepared: Prepared, inputs: Inputs, sample: Sample) -> Combined:
    target, rows = prepared.target, out_of_fold(fits, inputs, sample.weight)
    completion = left_out_terms(fits, rows, target)
    rows = rows.take(evenly(len(rows.rows), defaults.MOST_OUT_OF_FOLD_ROWS))
    shares = _shares(fits, _merits(fits, sample.classes > 0) + completion, rows, target, sample)
    posteriors = [fit.member.posterior for fit in fits]
    # The mean is geometric, or a poor member's misfit would pass for noise.
    noise = np.exp(-shares @ np.log([p.noise_precision.ravel() for p in posteriors]))
    used = float(shares @ [p.effective_parameters for p in posteriors])
    target = target.calibrated(Fit(prepared, inputs, sample.weight, rows, shares, noise, used))
    if len(rows.rows):
        typical = np.median(rows.mixture(shares).within, 0)
    else:  # the leverages add up to the effective parameters
        typical = noise * used / prepared.outputs / sample.weight.sum()
    committee = Committee(_with_shares(fits, shares), target, typical)
    log_evidence = shares @ (completion + [p.log_evidence for p in posteriors]) + prepared.log_slope
    return Combined(committee, rows, noise, float(log_evidence))
