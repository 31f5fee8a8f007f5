"""Whether members should fit a target with limits on a logarithmic scale.

One small kernel is fitted on each scale. The evidence alone would often choose the logarithm for a
skewed noise, and lose accuracy on the large values. So the errors in the user's units have a veto.
"""

from collections.abc import Callable

import numpy as np

from jaxreg.committee import defaults
from jaxreg.committee.given import Choices, Sample
from jaxreg.committee.members.base import Task
from jaxreg.committee.targets.base import Prepared
from jaxreg.committee.targets.limited import Limited
from jaxreg.committee.workers import fit_members


def on_best_scale(
    plain: Prepared,
    sample: Sample,
    choices: Choices,
    task_for: Callable[[Prepared], Task],
    workers: int,
) -> Prepared:
    target, outputs = plain.target, plain.outputs
    assert isinstance(target, Limited)
    logarithmic = target.rescaled(sample, choices, np.ones(outputs, bool))
    order = np.random.default_rng([choices.seed, 2]).permutation(len(sample.y))
    chosen = np.zeros(outputs, bool)
    for output in np.flatnonzero(target.limits.exist).tolist():
        rows = order[~np.isnan(sample.y[order, output])][: defaults.PILOT_ROWS]
        if len(np.unique(sample.group[rows])) < defaults.FEWEST_PILOT_ROWS:
            continue
        tasks = (task_for(prepared).take(rows) for prepared in (plain, logarithmic))
        nothing = np.zeros(len(rows), bool)
        jobs = [(task._replace(y=task.y[:, [output]], outputs=1), nothing) for task in tasks]
        y, weight = sample.y[rows, output, None], sample.weight[rows]
        evidence, squares = [], []
        for prepared, fit in zip((plain, logarithmic), fit_members(jobs, workers), strict=True):
            assert isinstance(prepared.target, Limited)
            assert fit.outputs is not None
            alone = prepared.target.of_output(output)
            latent = fit.outputs * alone.scale + alone.mean
            link = alone.linked(latent, y, weight)
            squares.append(
                weight @ ((link.mean(latent, alone.limits) - y) / target.scale[output]) ** 2
            )
            stretch = np.where(alone.logarithmic, link.bend.stretch(y), 1) / alone.scale
            evidence.append(fit.member.posterior.log_evidence + np.log(stretch).sum())
        log_odds, loss = evidence[1] - evidence[0], np.log(squares[1] / squares[0]).item() / 2
        enough = max(defaults.EVIDENCE_FOR_LOGARITHMS, defaults.EVIDENCE_A_ROW * len(rows))
        bearable = defaults.LOSS_FOR_LOGARITHMS * log_odds / len(rows)
        chosen[output] = log_odds > enough and loss < bearable
    return target.rescaled(sample, choices, chosen) if chosen.any() else plain
