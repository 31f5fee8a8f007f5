"""How a fit went, and why it stopped."""

import enum
from typing import NamedTuple

from jax import Array


class History(NamedTuple):
    """By step. Steps with no evidence update, and those never taken, hold NaN."""

    log_evidence: Array
    effective_parameters: Array


class Status(enum.IntEnum):
    """Why a fit stopped. `Status(int(posterior.status)).message` says it in words."""

    RUNNING = 0
    CONVERGED = 1
    EVIDENCE_PEAK = 2
    MAX_STEPS = 3
    STALLED = 4
    NOT_FINITE = 5
    ALL_STEPS = 6

    @property
    def message(self) -> str:
        return _MESSAGES[self]


_MESSAGES = {
    Status.RUNNING: "still running",
    Status.CONVERGED: "converged",
    Status.EVIDENCE_PEAK: "the evidence stopped rising, and its best step was kept",
    Status.ALL_STEPS: "it ran for its planned length",
    Status.MAX_STEPS: "not converged: it ran out of steps, so raise max_steps or epochs",
    Status.STALLED: "not converged: no step lowers the cost, so try other starting values",
    Status.NOT_FINITE: "failed: the cost or its curvature is not finite, so check the data and "
    "the starting values",
}
