"""What a kind of target must answer."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from jaxreg.committee.given import Choices, Sample
from jaxreg.committee.mixture import Mixture, OutOfFold
from jaxreg.committee.transforms import Inputs


class Distribution(Protocol):
    """Of new measurements, in the user's units: a pytree whose leaves have a first axis of rows.

    `mean` and `std` are pure JAX. A regression's also has `quantile(level)` and `cdf(y)`.
    """

    @property
    def mean(self) -> Any:
        """(rows, targets), or each class's probability."""

    @property
    def std(self) -> Any: ...

    def log_prob(self, y: np.ndarray) -> np.ndarray:
        """Shaped like y: (rows, targets)."""


class Prepared(NamedTuple):
    """A sample's values, as members fit them."""

    target: "Target"  # not yet calibrated
    y: np.ndarray
    y_std: np.ndarray | None
    likelihood: str
    outputs: int
    log_slope: float = 0.0  # of y in the user's values, summed: the evidence's change of units
    has_other_scale: bool = False  # that a pilot fit may prefer


class Fit(NamedTuple):
    """What a target is calibrated on."""

    sample: Sample
    prepared: Prepared
    inputs: Inputs
    out_of_fold: OutOfFold  # which may have no rows
    shares: np.ndarray
    noise_variance: np.ndarray  # by output: the members' own
    effective_parameters: float
    mixture_at: Callable[[np.ndarray], Mixture]  # of all the members, at some of the rows


class Target(abc.ABC):
    """A subclass is a dataclass, registered as a pytree and given its tag by `saved_as`."""

    uses_variance: ClassVar[bool]  # within members; if not, a committee keeps no covariances

    @classmethod
    @abc.abstractmethod
    def prepare(cls, sample: Sample, choices: Choices) -> Prepared | None:
        """None if this kind does not suit the sample."""

    @abc.abstractmethod
    def log_predictive(
        self, rows: OutOfFold, likelihood: str, noise: np.ndarray, seen: np.ndarray
    ) -> float:
        """Of the rows that one member left out. `rows` holds that member alone.

        Its `noise` variance, by row and output, was estimated from `seen` values of each output.
        """

    @abc.abstractmethod
    def losses(self, rows: OutOfFold, choices: np.ndarray) -> np.ndarray:
        """The negative log likelihood under each of the (choices, members) shares.

        It must be linear in the rows' weights, some of which may be negative.
        """

    @abc.abstractmethod
    def calibrated(self, fit: Fit) -> Self: ...

    @abc.abstractmethod
    def distribution(self, x: Any, mixture: Mixture, unknown: Any, y_std: Any) -> Distribution:
        """Pure, for NumPy's arrays or JAX's. The mean must not depend on `mixture.within`, which
        exports only approximate.

        Args:
            unknown: the outputs' variance from inputs that are not known.
            y_std: known error bars to use in place of the noise, or None.
        """

    def facts(self) -> list[str]:
        """By target: what the summary says of its range, if anything."""
        return []


class Regression(Target):
    """A target whose values are numbers."""

    uses_variance = True

    @abc.abstractmethod
    def noise(self, x: np.ndarray, mixture: Mixture, robust: bool) -> np.ndarray:
        """By row and target, in the user's units: its std or, if `robust`, its scale."""

    @abc.abstractmethod
    def sample(
        self,
        rng: np.random.Generator,
        x: np.ndarray,
        mixture: Mixture,
        deviations: np.ndarray,
        unknown: np.ndarray,
    ) -> np.ndarray:
        """Joint draws of the function, from (draws, rows, outputs) within-member `deviations`.

        At each row they have the distribution that `y_std=0` gives.
        """
