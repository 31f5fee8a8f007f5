"""Real numbers. Members fit them standardized, and a new measurement is Student's t."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import jax
import numpy as np

from jaxreg.bayes.noise import STUDENT_DOF
from jaxreg.committee import calibration, defaults
from jaxreg.committee.calibration import ErrorBars, Errors
from jaxreg.committee.given import Choices, Sample
from jaxreg.committee.mixture import Mixture, OutOfFold
from jaxreg.committee.reshaping import UNBENT, Reshaped, Shape, fit_shape
from jaxreg.committee.schema import saved_as
from jaxreg.committee.student import StudentT
from jaxreg.committee.targets.base import Distribution, Fit, Prepared, Regression, Target
from jaxreg.committee.transforms import Ranks, range_scaler, standardize


def _robust_loss(rows: OutOfFold, mean: np.ndarray, squared_scale: np.ndarray) -> float:
    logs = StudentT(mean, np.sqrt(squared_scale), STUDENT_DOF).log_prob(rows.y)
    return float(-rows.weight @ np.nansum(logs, 1))


def joined(by_target: Iterable[Any]) -> Any:
    """Records of one target each, as one with a last axis for them all."""
    return jax.tree.map(
        lambda *parts: np.concatenate(list(map(np.atleast_1d, parts)), -1), *by_target
    )


def _shape(bars: ErrorBars, errors: Errors) -> Shape:
    noise = calibration.stack([bars]).noise(errors.features, errors.mean[:, None])[:, 0]
    variance = noise + bars.of_the_function(errors.within, errors.between)
    quantiles = StudentT(errors.mean, np.sqrt(variance), bars.dof).cdf(errors.y)
    return fit_shape(quantiles, errors.weight, bars.dof)


@dataclasses.dataclass(frozen=True)
class Numeric(Target):
    """Whatever members fit as standardized numbers."""

    mean: np.ndarray  # by target
    scale: np.ndarray

    @classmethod
    def standardized(cls, sample: Sample, choices: Choices, **others: Any) -> Prepared:
        """`others` are the target's further fields."""
        mean, scale = (
            range_scaler(sample.y) if choices.classic else standardize(sample.y, sample.weight)
        )
        # A constant target has no noise for the evidence to find, so it is given its own rounding.
        constant = np.isinf(scale)
        y = (sample.y - mean) / scale + constant * np.resize([1.0, -1.0], (len(sample.y), 1))
        rounding = np.maximum(np.abs(mean) * np.finfo(float).eps, defaults.LEAST_SCALE)
        if sample.y_std is not None:
            rounding = sample.y_std.min(0) * defaults.CONSTANT_WITHIN_Y_STD
        scale = np.where(constant, rounding, scale)
        y_std = None if sample.y_std is None else sample.y_std / scale
        log_slope = -float((sample.weight @ ~np.isnan(y)) @ np.log(scale))
        return Prepared(
            cls(mean, scale, **others), y, y_std, sample.likelihood, y.shape[1], log_slope
        )

    def log_predictive(
        self, rows: OutOfFold, likelihood: str, noise: np.ndarray, seen: np.ndarray
    ) -> float:
        from scipy import special

        mean, variance = rows.outputs[:, 0], rows.variances[:, 0] + noise
        if likelihood == "student":
            return -_robust_loss(rows, mean, variance)
        # The evidence chose the overall size of the noise and the prior from the `seen` values.
        # With that size unknown, new values are a multivariate t with as many degrees of freedom.
        counts = rows.weight[:, None] * ~np.isnan(rows.y)
        squares, total = (
            np.nansum(counts * (rows.y - mean) ** 2 / variance, 0),
            seen + counts.sum(0),
        )
        heights = special.gammaln(total / 2) - special.gammaln(seen / 2)
        heights -= np.sum(counts * np.log(np.pi * seen * variance), 0) / 2
        return float(np.sum(heights - total / 2 * np.log1p(squares / seen)))

    def losses(self, rows: OutOfFold, choices: np.ndarray) -> np.ndarray:
        """By Student's t, so that no single row decides."""
        means = np.array([rows.mixture(shares).mean for shares in choices])
        squares = np.ma.masked_invalid((means - rows.y) ** 2)
        usual, best = np.ma.median(squares.mean(0), 0), squares.mean(1).min(0)
        typical = np.ma.minimum(usual, defaults.WIDEST_LOSS * best).filled(1)
        variance = typical / defaults.STUDENT_MEDIAN_SQUARE
        return np.array(
            [_robust_loss(rows, mean, variance + defaults.LEAST_VARIANCE) for mean in means]
        )


@saved_as(
    "real", mean="mean", scale="scale", bars="error_bars", features="noise_features", shape="shape"
)
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Real(Numeric, Regression):
    bars: ErrorBars | None = None  # until it is calibrated
    features: Ranks | None = None  # on which the noise depends, if it does
    shape: Shape | None = None  # if it was calibrated

    @classmethod
    def prepare(cls, sample: Sample, choices: Choices) -> Prepared | None:
        return cls.standardized(sample, choices)

    def _starts(self, fit: Fit) -> tuple[Ranks | None, list[ErrorBars], list[Errors | None]]:
        """The features and, by output, the members' own error bars and any errors to fit."""
        prepared, rows = fit.prepared, fit.out_of_fold
        fixed = len(rows.rows) == 0 or prepared.y_std is not None
        features = fit.inputs.x[rows.rows, :0] if fixed else fit.inputs.values("ranks")[rows.rows]
        sizes = (features.shape[1], 0 if fixed else defaults.NOISE_LEVELS)
        dof = (
            fit.sample.weight @ ~np.isnan(prepared.y) - fit.effective_parameters / prepared.outputs
        )
        if prepared.y_std is not None:
            dof = np.full_like(dof, defaults.GAUSSIAN_DOF)
        if prepared.likelihood == "student":
            dof = np.minimum(dof, STUDENT_DOF)
        mixture = rows.mixture(fit.shares)
        by_output = (rows.y, mixture.mean, mixture.within, rows.between_all(fit.shares))
        starts, errors = [], list[Errors | None]()
        for output, known in enumerate(~np.isnan(rows.y.T)):
            starts.append(calibration.uncalibrated(fit.noise_variance[output], dof[output], *sizes))
            parts = [
                *(part[known, output] for part in by_output),
                features[known],
                rows.weight[known],
            ]
            errors.append(Errors(*parts) if known.any() and not fixed else None)
        return None if fixed else fit.inputs.ranks, starts, errors

    def calibrated(self, fit: Fit) -> Self:
        features, starts, errors = self._starts(fit)
        bars, shapes = [], []
        for start, each in zip(starts, errors, strict=True):
            bars.append(start if each is None else calibration.calibrate(start, each))
            shapes.append(UNBENT if each is None else _shape(bars[-1], each))
        shape = None if features is None else joined(shapes)
        return dataclasses.replace(
            self, bars=calibration.stack(bars), features=features, shape=shape
        )

    def _noise(self, x: Any, mixture: Mixture) -> Any:
        assert self.bars is not None
        features = x[:, :0] if self.features is None else self.features.apply(x)
        return self.bars.noise(features, mixture.mean)

    def _variance(self, mixture: Mixture, unknown: Any) -> Any:
        """The function's squared scale, standardized."""
        assert self.bars is not None
        return self.bars.of_the_function(mixture.within, mixture.between) + unknown

    @property
    def _std_factor(self) -> Any:
        """What reshaping does to a measurement's std, and so to each of its parts."""
        return 1.0 if self.shape is None else self.shape.std_factor

    def noise(self, x: np.ndarray, mixture: Mixture, robust: bool) -> np.ndarray:
        assert self.bars is not None
        # Unless they were calibrated, the tails only tell how little is known of the noise level.
        tails = 1 if robust or self.features is None else self.bars.dof / (self.bars.dof - 2)
        factor = 1 if robust else self._std_factor
        return np.sqrt(self._noise(x, mixture) * tails) * factor * self.scale

    def distribution(self, x: Any, mixture: Mixture, unknown: Any, y_std: Any) -> Distribution:
        assert self.bars is not None
        xp, mean = x.__array_namespace__(), mixture.mean * self.scale + self.mean
        variance = self._variance(mixture, unknown)
        if y_std is None:
            variance += self._noise(x, mixture)
        else:
            variance *= self._std_factor**2
        dof = xp.broadcast_to(self.bars.dof, mean.shape)
        found = StudentT(mean, xp.sqrt(variance) * self.scale, dof)
        return Reshaped.of(found, self.shape) if y_std is None else found.plus_gaussian(y_std)

    def _errors(
        self,
        rng: np.random.Generator,
        mixture: Mixture,
        deviations: np.ndarray,
        unknown: np.ndarray,
    ) -> np.ndarray:
        """Joint draws about 0, whose squared scale is `_variance`."""
        assert self.bars is not None
        (draws, _, outputs), dof = deviations.shape, self.bars.dof
        tails = np.sqrt(dof / rng.chisquare(dof, (draws, 1, outputs)))
        mix = rng.normal(size=(draws, mixture.shares.shape[1])) * np.sqrt(mixture.shares)
        between = np.tensordot(mix, mixture.outputs - mixture.mean[:, None], (1, 1))
        spread = np.sqrt(self.bars.within) * deviations + np.sqrt(self.bars.between) * between
        spread += np.sqrt(unknown) * rng.normal(size=deviations.shape)
        return tails * spread

    def sample(
        self,
        rng: np.random.Generator,
        x: np.ndarray,
        mixture: Mixture,
        deviations: np.ndarray,
        unknown: np.ndarray,
    ) -> np.ndarray:
        errors = self._errors(rng, mixture, deviations, unknown) * self._std_factor
        return (mixture.mean + errors) * self.scale + self.mean
