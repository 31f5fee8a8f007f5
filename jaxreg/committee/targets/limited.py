"""Numbers with limits: amounts, shares and counts.

Members give the mean, from the plain scale or from a logarithmic one. The errors about it have a
soft scale of their own, which the out-of-fold likelihood chooses. So a skewed noise shapes the
intervals without bending the mean.
"""

import dataclasses
from typing import Any, Self

import jax
import numpy as np

from jaxreg.committee import bent, calibration, defaults
from jaxreg.committee.bent import Bent
from jaxreg.committee.calibration import ErrorBars, Errors
from jaxreg.committee.given import Choices, Sample
from jaxreg.committee.limits import Limits, SoftScale, find_limits, may_choose_scale, soft_scale
from jaxreg.committee.link import Link
from jaxreg.committee.mixture import Mixture
from jaxreg.committee.reshaping import UNBENT, Reshaped, Shape, fit_shape, randomized_quantiles
from jaxreg.committee.running import evenly
from jaxreg.committee.schema import saved_as
from jaxreg.committee.student import StudentT
from jaxreg.committee.targets.base import Distribution, Fit, Prepared
from jaxreg.committee.targets.real import Real, joined

_REACH = 2  # in standard deviations: the step by which one is carried from scale to scale
_HAIR = 1e-6  # of a scale: it keeps a ratio from being 0 / 0


def _column(record: Any, output: int) -> Any:
    return jax.tree.map(lambda part: part[..., output, None], record)


def _inward(mean: Any, limits: Limits) -> Any:
    """The sign of a step away from the nearer limit."""
    return mean.__array_namespace__().where(mean - limits.low <= limits.high - mean, 1.0, -1.0)


def _error_bar_on(bend: SoftScale, y_std: Any, mean: Any, limits: Limits) -> Any:
    """By the slope across the error bar, or across only its inner half where it passes a limit."""
    xp, inward = mean.__array_namespace__(), _inward(mean, limits)
    step, room = _REACH * y_std, xp.minimum(mean - limits.low, limits.high - mean)
    # The whole step where there is room, and never over a quarter of the way to the limit.
    near = step / (1 + step / (room + _HAIR * bend.softness)) ** 2
    far = xp.minimum(step, (limits.high - limits.low) / 2)
    rise = xp.abs(bend.latent(mean + inward * far) - bend.latent(mean - inward * near))
    return y_std * rise / xp.where(y_std > 0, near + far, 1)


def _carried(variance: Any, mean: Any, link: SoftScale, bend: SoftScale, limits: Limits) -> Any:
    """A variance on the link's scale, as one on `bend`.

    A slope would be without bound at a limit, so it is measured by a step away from the nearer.
    """
    xp, inward = mean.__array_namespace__(), _inward(mean, limits)
    step = _REACH * xp.sqrt(variance + defaults.LEAST_VARIANCE * bend.softness**2)
    moved = link.value(link.latent(mean) + inward * step)
    farthest = xp.minimum(limits.high - limits.low, 2 * xp.abs(moved - mean)) / 2
    return ((bend.latent(mean + inward * farthest) - bend.latent(mean)) / _REACH) ** 2


@saved_as(
    "limited",
    mean="mean",
    scale="scale",
    bars="error_bars",
    features="noise_features",
    shape="shape",
    limits="limits",
    link="link",
    bend="noise_scale",
    unit="noise_unit",
    logarithmic="logarithmic",
)
@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Limited(Real):
    """`mean` and `scale` standardize the members' latent numbers."""

    limits: Limits
    link: Link
    bend: SoftScale  # of the errors
    unit: np.ndarray  # on that scale, in which `bars` are
    logarithmic: np.ndarray  # by target: whether members fit the link's scale, or plain values

    @classmethod
    def prepare(cls, sample: Sample, choices: Choices) -> Prepared | None:
        if sample.classes:
            return None
        limits = find_limits(sample, choices)
        if not limits.exist.any():
            return None
        plain = cls._on_scales(sample, choices, limits, np.zeros_like(limits.exist))
        return plain._replace(has_other_scale=may_choose_scale(sample, choices))

    @classmethod
    def _on_scales(
        cls, sample: Sample, choices: Choices, limits: Limits, logarithmic: Any
    ) -> Prepared:
        sizes = (defaults.LOGARITHMIC if each else defaults.PLAIN for each in logarithmic)
        bend = joined(
            soft_scale(_column(limits, output), sample.y[:, output], *size)
            for output, size in enumerate(sizes)
        )
        y = np.where(logarithmic, bend.latent(sample.y), sample.y)
        prepared: Any = Real.prepare(sample._replace(y=y), choices)
        real = prepared.target
        # On the plain scale the link only keeps a mean inside the limits.
        ends = (np.where(logarithmic, *pair) for pair in zip(bend[:2], limits[:2], strict=True))
        softness = np.where(logarithmic, bend.softness, defaults.LEAST_SOFTNESS * real.scale)
        link = Link.plain(SoftScale(next(ends), next(ends), softness))
        own = {
            "limits": limits,
            "link": link,
            "bend": bend,
            "unit": real.scale,
            "logarithmic": logarithmic,
        }
        stretch = (
            np.nansum(sample.weight[:, None] * np.log(bend.stretch(sample.y)), 0) @ logarithmic
        )
        return prepared._replace(
            target=cls(real.mean, real.scale, **own), log_slope=prepared.log_slope + stretch
        )

    def rescaled(self, sample: Sample, choices: Choices, logarithmic: np.ndarray) -> Prepared:
        return self._on_scales(sample, choices, self.limits, logarithmic & self.limits.exist)

    def of_output(self, output: int) -> Self:
        """Before it is calibrated."""
        return _column(self, output)

    def _latent(self, mixture: Mixture) -> Any:
        return mixture.mean * self.scale + self.mean

    def linked(self, latent: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Link:
        """Fitted to the members' `latent` numbers at some rows."""
        links = []
        for output, known in enumerate(~np.isnan(y.T)):
            link, limits = _column((self.link, self.limits), output)
            if self.logarithmic[output] and known.any():
                rows = (part[known, output, None] for part in (latent, y))
                link = link.fitted(*rows, weight[known], limits)
            links.append(link)
        return joined(links)

    def calibrated(self, fit: Fit) -> Self:
        rows, sample = fit.out_of_fold, fit.sample
        mixture, link = rows.mixture(fit.shares), self.link
        if self.logarithmic.any():
            # Rows that no member left out count too, or a rare large value would go unseen.
            some = np.arange(len(sample.y))[evenly(len(sample.y), defaults.MOST_OUT_OF_FOLD_ROWS)]
            others = np.setdiff1d(some, rows.rows)
            parts = [mixture, fit.mixture_at(others)] if len(others) else [mixture]
            latent, used = np.vstack(list(map(self._latent, parts))), np.append(rows.rows, others)
            link = self.linked(latent, sample.y[used], sample.weight[used])
        if len(rows.rows):  # a mean that is within its own error of a limit is likely inside it
            error = np.sqrt(np.median(mixture.within + mixture.between, 0)) * self.scale
            softness = link.bend.softness + defaults.SOFTNESS_BY_ERROR * error * ~self.logarithmic
            link = link._replace(bend=link.bend._replace(softness=softness))
        features, starts, errors = self._starts(fit)
        found = []
        for output, (start, each) in enumerate(zip(starts, errors, strict=True)):
            alone = dataclasses.replace(self, link=link).of_output(output)
            if each is None:
                found.append((start, alone.bend, alone.unit, UNBENT))
            else:
                y = sample.y[rows.rows, output]
                found.append(
                    alone._best_bend(start, each._replace(y=y[~np.isnan(y)]), sample.y[:, output])
                )
        bars, bends, units, shapes = zip(*found, strict=True)
        fitted = {
            "bend": joined(bends),
            "unit": joined(units),
            "bars": calibration.stack(list(bars)),
        }
        return dataclasses.replace(
            self,
            link=link,
            features=features,
            shape=None if features is None else joined(shapes),
            **fitted,
        )

    def _best_bend(
        self, start: ErrorBars, errors: Errors, y: np.ndarray
    ) -> tuple[ErrorBars, SoftScale, np.ndarray, Shape]:
        """For one target, whose `errors` hold its values. The search is on some of the rows."""
        some = Errors(
            *(part[evenly(len(errors.y), defaults.ROWS_TO_CHOOSE_A_BEND)] for part in errors[:-1])
        )
        quick = start._replace(by_feature=np.zeros(0)), some._replace(features=some.features[:, :0])
        bends = (joined([soft_scale(self.limits, y, *sizes)]) for sizes in defaults.BENDS)
        best = min(bends, key=lambda bend: self._on_bend(bend, *quick, rough=True)[0])
        _, bars, unit, found = self._on_bend(best, start, errors, rough=False)
        quantiles = randomized_quantiles(found.cdf, errors.y[:, None], np.random.default_rng(0))
        return bars, best, unit, fit_shape(quantiles[:, 0], errors.weight, bars.dof)

    def _on_bend(
        self, bend: SoftScale, start: ErrorBars, errors: Errors, rough: bool
    ) -> tuple[float, ErrorBars, np.ndarray, Bent]:
        """The loss, the error bars, their unit, and the rows' distribution.

        The centres depend on the noise and the noise on the centres, so they are found in turn.
        """
        y, weight, level = errors.y[:, None], errors.weight, errors.mean[:, None]
        mean = self.link.mean(level * self.scale + self.mean, self.limits)
        latent, centre = bend.latent(y), bend.latent(mean)
        # The unit is such that the members' own noise is still the place to start from.
        on_link = (
            np.where(self.logarithmic, self.link.bend.latent(y), y) - level * self.scale - self.mean
        )
        sizes = [
            np.average(np.abs(part), 0, weight) + defaults.LEAST_VARIANCE * self.scale
            for part in (latent - centre, on_link)
        ]
        unit = self.scale * sizes[0] / sizes[1]
        within, between = (
            _carried(part[:, None] * self.scale**2, mean, self.link.bend, bend, self.limits)[:, 0]
            / unit**2
            for part in (errors.within, errors.between)
        )
        errors = errors._replace(within=within, between=between)
        # Members can fit a plateau with no noise at all, and the mean still miss it.
        least = defaults.LEAST_START * np.median(((latent - centre) / unit) ** 2)
        start = start._replace(log_noise=np.log(max(np.exp(start.log_noise), least)))
        cells = bent.cells(y, bend, self.limits)
        wide = cells[1] - cells[0] > defaults.NARROW_CELL * sizes[0]
        for _ in range(defaults.CENTRING_ROUNDS):
            misses, ends = (
                ((part - centre) / unit)[..., 0] for part in (latent, np.where(wide, cells, np.nan))
            )
            bars = calibration.calibrate(
                start, errors._replace(y=errors.mean + misses, cells=ends.T), rough
            )
            stacked = calibration.stack([bars])
            noise = stacked.noise(errors.features, level)
            centre = bent.centre_for(mean, np.sqrt(noise) * unit, stacked.dof, bend, self.limits)
        scale = np.sqrt(noise + bars.of_the_function(within, between)[:, None]) * unit
        found = Bent(mean, StudentT(centre, scale, stacked.dof), bend, self.limits)
        return float(-weight @ found.log_prob(y)[:, 0]), bars, unit, found

    def _measurement(self, x: Any, mixture: Mixture, variance: Any) -> Distribution:
        """`variance` is the function's, standardized."""
        assert self.bars is not None
        xp, mean = x.__array_namespace__(), self.link.mean(self._latent(mixture), self.limits)
        noise, dof = self._noise(x, mixture) * self.unit**2, self.bars.dof
        # Centred for the noise alone, or a mean near a limit would shut the bars far from the data.
        centre = bent.centre_for(mean, xp.sqrt(noise), dof, self.bend, self.limits)
        carried = _carried(variance * self.scale**2, mean, self.link.bend, self.bend, self.limits)
        latent = StudentT(centre, xp.sqrt(noise + carried), dof)
        return Reshaped.of(Bent.of(mean, latent, self.bend, self.limits), self.shape)

    def _without_noise(self, x: Any, mixture: Mixture, variance: Any) -> Bent:
        """The function. Its error is part of a measurement's, and so is never the larger.

        That binds where nearly every measurement is on a limit, which members do not allow for.
        """
        assert self.bars is not None
        xp, dof, latent = x.__array_namespace__(), self.bars.dof, self._latent(mixture)
        measurement = self._measurement(x, mixture, variance)
        mean, limits = measurement.mean, self.limits._replace(whole=self.limits.whole & False)

        def with_scale(scale: Any) -> Bent:
            # Members may run far past a limit, where a known error bar would be clipped to nothing.
            reach = _REACH * scale
            near = xp.minimum(xp.maximum(latent, limits.low - reach), limits.high + reach)
            centre = xp.where(self.logarithmic, self.link.bend.latent(mean), near)
            return Bent.of(mean, StudentT(centre, scale, dof), self.link.bend, limits)

        scale = xp.sqrt(variance) * self.scale * self._std_factor
        most, own = (each.std + _HAIR * scale for each in (measurement, with_scale(scale)))
        return with_scale(scale * xp.minimum(most / own, 1))

    def distribution(self, x: Any, mixture: Mixture, unknown: Any, y_std: Any) -> Distribution:
        variance = self._variance(mixture, unknown)
        if y_std is None:
            return self._measurement(x, mixture, variance)
        function = self._without_noise(x, mixture, variance)
        bent_bar = _error_bar_on(function.bend, y_std, function.mean, self.limits)
        known = x.__array_namespace__().where(self.logarithmic, bent_bar, y_std)
        return function._replace(latent=function.latent.plus_gaussian(known))

    def noise(self, x: np.ndarray, mixture: Mixture, robust: bool) -> np.ndarray:
        if self.features is None or robust:  # then it is not the calibrated one, or not its size
            return super().noise(x, mixture, robust)
        return self._measurement(x, mixture, 0.0).std

    def sample(
        self,
        rng: np.random.Generator,
        x: np.ndarray,
        mixture: Mixture,
        deviations: np.ndarray,
        unknown: np.ndarray,
    ) -> np.ndarray:
        variance = self._variance(mixture, unknown)
        centre, scale, _ = self._without_noise(x, mixture, variance).latent
        scores = self._errors(rng, mixture, deviations, unknown) / np.sqrt(variance)
        return self.limits.clip(self.link.bend.value(centre + scale * scores))

    def facts(self) -> list[str]:
        return [
            Limits(*each).in_words() + ", fitted on a logarithmic scale" * bool(logarithmic)
            if exists
            else ""
            for *each, exists, logarithmic in zip(
                *self.limits, self.limits.exist, self.logarithmic, strict=True
            )
        ]
