"""Each member's share. Plain arrays in and out.

Members are of two pools: those that hold the training rows, and the rest. Within a pool, shares are
a softmax of the evidence, much tempered, since untempered one member would take all. The evidence
of one pool says little beside the other's, so the out-of-fold rows alone divide the whole.
"""

from collections.abc import Callable

import numpy as np

from jaxreg.committee import defaults

# From (choices, members) shares to each choice's out-of-fold negative log likelihood.
Losses = Callable[[np.ndarray], np.ndarray]


def _softmax(scores: np.ndarray) -> np.ndarray:
    odds = np.exp(scores - scores.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


def _posterior_mean(choices: np.ndarray, deviations: np.ndarray, losses: Losses) -> np.ndarray:
    """Of the choices at these deviations of a normal prior."""
    return _softmax(-losses(choices) - deviations**2 / 2) @ choices


def shares(
    evidence: np.ndarray, rows: float, log_prior: np.ndarray, losses: Losses | None
) -> np.ndarray:
    """Within a pool: averaged over temperatures, each as probable as the out-of-fold rows make it.

    Args:
        evidence: each member's log evidence for each target value, on the same rows.
        log_prior: each member's log share, before any rows are seen.
    """
    cooling = min(1, np.sqrt(defaults.ROWS_AT_TEMPERATURE / rows))
    scores = evidence / (defaults.TEMPERATURE * cooling)
    if losses is None:
        return _softmax(scores + log_prior)
    factors = np.exp(defaults.TEMPERATURE_LEEWAY * defaults.DEVIATIONS)
    choices = _softmax(np.outer(factors, scores) + log_prior)
    return _posterior_mean(choices, defaults.DEVIATIONS, losses)


def pooled(within: np.ndarray, second: np.ndarray, losses: Losses) -> np.ndarray:
    """Shares of the whole, from those `within` each pool. `second` marks one pool's members."""
    log_odds = defaults.POOL_LEEWAY * defaults.POOL_DEVIATIONS[:, None]
    choices = within / (1 + np.exp(np.where(second, -log_odds, log_odds)))
    return _posterior_mean(choices, defaults.POOL_DEVIATIONS, losses)
