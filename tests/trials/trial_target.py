"""A new kind of target, whole: positive values, whose square roots the members fit."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np

from jaxreg.committee.schema import saved_as
from jaxreg.committee.student import StudentT
from jaxreg.committee.targets.real import Real


class Squared(NamedTuple):
    """Its mean and std are to first order."""

    root: StudentT

    @property
    def mean(self):
        return self.root.mean**2

    @property
    def std(self):
        return 2 * abs(self.root.mean) * self.root.std

    def quantile(self, level):
        return np.maximum(self.root.quantile(level), 0) ** 2

    def cdf(self, y):
        return self.root.cdf(np.sqrt(y))

    def log_prob(self, y):
        return self.root.log_prob(np.sqrt(y)) - np.log(2 * np.sqrt(y))


@saved_as(
    "trial root",
    mean="mean",
    scale="scale",
    bars="error_bars",
    features="noise_features",
    shape="shape",
)
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Root(Real):
    @classmethod
    def prepare(cls, sample, choices):
        if sample.y_std is not None or not np.all(sample.y > 0):
            return None
        prepared = super().prepare(sample._replace(y=np.sqrt(sample.y)), choices)
        log_slope = -sample.weight @ np.log(2 * np.sqrt(sample.y)).sum(1)
        return prepared._replace(log_slope=prepared.log_slope + log_slope)

    def distribution(self, x, mixture, unknown, y_std):
        return Squared(super().distribution(x, mixture, unknown, y_std))

    def noise(self, x, mixture, robust):
        return 2 * abs(mixture.mean * self.scale + self.mean) * super().noise(x, mixture, robust)

    def sample(self, *details):
        return np.maximum(super().sample(*details), 0) ** 2
