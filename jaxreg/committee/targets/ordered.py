"""Ordered grades. Members regress the grade's number, and cuts divide that into probabilities.

P(grade ≤ k) = logistic(sharpness · (cut_k - output)),   averaged over the members.
"""

import dataclasses
from typing import Any, Self

import jax
import numpy as np

from jaxreg.committee import defaults
from jaxreg.committee.given import Choices, Sample
from jaxreg.committee.mixture import Mixture
from jaxreg.committee.schema import saved_as
from jaxreg.committee.targets.base import Fit, Prepared
from jaxreg.committee.targets.classes import Categorical
from jaxreg.committee.targets.real import Numeric

_LOGISTIC_STD = np.pi / np.sqrt(3)
_SUREST = 80  # log odds whose exponential float32 still holds


@saved_as("ordered", mean="mean", scale="scale", cuts="cuts", sharpness="sharpness")
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Ordered(Numeric):
    cuts: np.ndarray  # among the grades' numbers
    sharpness: float = 1.0

    uses_variance = False

    @classmethod
    def prepare(cls, sample: Sample, choices: Choices) -> Prepared | None:
        if sample.likelihood != "ordered":
            return None
        cuts = np.arange(sample.classes - 1) + 0.5
        return cls.standardized(sample._replace(likelihood="gaussian"), choices, cuts=cuts)

    def distribution(self, x: Any, mixture: Mixture, unknown: Any, y_std: Any) -> Categorical:
        xp = mixture.outputs.__array_namespace__()
        numbers = mixture.outputs * self.scale + self.mean
        gaps = self.sharpness * (self.cuts - numbers)
        below, above = (1 / (1 + xp.exp(xp.minimum(gap, _SUREST))) for gap in (-gaps, gaps))
        # The difference of two logistic curves, as a product that loses no digits.
        widths = self.sharpness * (self.cuts[1:] - self.cuts[:-1])
        middle = below[..., 1:] * above[..., :-1] * -xp.expm1(-widths)
        by_member = xp.concat([below[..., :1], middle, above[..., -1:]], axis=-1)
        return Categorical(mixture.average(by_member))

    def calibrated(self, fit: Fit) -> Self:
        """The most probable cuts and sharpness, about even steps and the members' own noise."""
        from scipy import optimize

        rows, grades = fit.out_of_fold, fit.sample.y[fit.out_of_fold.rows]
        mixture, noise = rows.mixture(fit.shares), (np.sqrt(fit.noise_variance) * self.scale).item()
        usual = _LOGISTIC_STD / max(noise, defaults.LEAST_GRADE_NOISE)

        def moved(theta: np.ndarray) -> Any:
            cuts = np.sort(self.cuts + theta[1:] * defaults.CUT_LEEWAY)
            return dataclasses.replace(self, cuts=cuts, sharpness=usual * np.exp(theta[0]))

        def cost(theta: np.ndarray) -> float:
            found = moved(theta).distribution(None, mixture, None, None)
            return theta @ theta / 2 - rows.weight @ found.log_prob(grades)[:, 0]

        return moved(optimize.minimize(cost, np.zeros(len(self.cuts) + 1), method="L-BFGS-B").x)
