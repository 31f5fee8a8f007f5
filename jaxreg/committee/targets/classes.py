"""Classes. Members fit logits, and the committee averages their probabilities."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jaxreg.committee import defaults
from jaxreg.committee.given import Choices, Sample
from jaxreg.committee.mixture import Mixture, OutOfFold
from jaxreg.committee.schema import saved_as
from jaxreg.committee.targets.base import Fit, Prepared, Target


class Categorical(NamedTuple):
    mean: Any  # (rows, classes): the probabilities

    @property
    def std(self) -> Any:
        xp = self.mean.__array_namespace__()
        return xp.sqrt(xp.maximum(self.mean * (1 - self.mean), 0))

    def log_prob(self, y: np.ndarray) -> np.ndarray:
        given = np.take_along_axis(self.mean, y.astype(int), 1)
        return np.log(np.maximum(given, np.finfo(float).tiny))


@saved_as("classes", logit_factor="logit_factor")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Classes(Target):
    logit_factor: float = 1.0  # the inverse of temperature scaling's temperature

    uses_variance = False

    @classmethod
    def prepare(cls, sample: Sample, choices: Choices) -> Prepared | None:
        outputs = sample.classes if sample.likelihood == "categorical" else 1
        return (
            Prepared(cls(), sample.y, None, sample.likelihood, outputs) if sample.classes else None
        )

    def _probabilities(self, logits: Any) -> Any:
        """Along the last axis. One logit stands for two classes."""
        xp = logits.__array_namespace__()
        if logits.shape[-1] == 1:
            logits = xp.concat([xp.zeros_like(logits), logits], axis=-1)
        odds = xp.exp(self.logit_factor * (logits - logits.max(-1, keepdims=True)))
        return odds / odds.sum(-1, keepdims=True)

    def distribution(self, x: Any, mixture: Mixture, unknown: Any, y_std: Any) -> Categorical:
        return Categorical(mixture.average(self._probabilities(mixture.outputs)))

    def _loss(self, rows: OutOfFold, shares: np.ndarray) -> float:
        found = self.distribution(None, rows.mixture(shares), None, None)
        return float(-rows.weight @ found.log_prob(rows.y)[:, 0])

    def log_predictive(
        self, rows: OutOfFold, likelihood: str, noise: np.ndarray, seen: np.ndarray
    ) -> float:
        return -self._loss(rows, np.ones(1))

    def losses(self, rows: OutOfFold, choices: np.ndarray) -> np.ndarray:
        return np.array([self._loss(rows, shares) for shares in choices])

    def calibrated(self, fit: Fit) -> Self:
        from scipy import optimize

        def scaled(log_factor: float) -> Any:
            return dataclasses.replace(self, logit_factor=float(np.exp(log_factor)))

        def cost(log_factor: float) -> float:
            prior = (log_factor / defaults.LOGIT_FACTOR_LEEWAY) ** 2 / 2
            return scaled(log_factor)._loss(fit.out_of_fold, fit.shares) + prior

        if len(fit.out_of_fold.rows) == 0:
            return self
        reach = defaults.LARGEST_LOG_FACTOR
        return scaled(optimize.minimize_scalar(cost, bounds=(-reach, reach)).x)
