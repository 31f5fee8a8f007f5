"""Each member's share: a softmax of its evidence, much tempered. Plain arrays in and out.

Untempered, one member would take all. The out-of-fold rows choose the temperature.
"""

from collections.abc import Callable

import numpy as np

from jaxreg.committee import defaults


def _softmax(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - scores.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


def shares(
    evidence: np.ndarray,
    rows: float,
    log_prior: np.ndarray,
    losses: Callable[[np.ndarray], np.ndarray] | None,
) -> np.ndarray:
    """Averaged over temperatures, each as probable as the out-of-fold rows make it.

    Args:
        evidence: each member's log evidence for each target value, on the same rows.
        log_prior: each member's log share, before any rows are seen.
        losses: from (choices, members) shares to each choice's out-of-fold negative log likelihood.
    """
    cooling = min(1, np.sqrt(defaults.ROWS_AT_TEMPERATURE / rows))
    scores = evidence / (defaults.TEMPERATURE * cooling)
    if losses is None:
        return _softmax(scores + log_prior)
    log_factors = defaults.LOG_TEMPERATURE_FACTORS
    choices = _softmax(np.outer(np.exp(log_factors), scores) + log_prior)
    return _softmax(-losses(choices) - log_factors**2 / 2) @ choices
