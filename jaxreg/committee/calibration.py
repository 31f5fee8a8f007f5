"""Error bars, fitted to out-of-fold errors. Plain arrays in and out.

A new measurement is Student's t about the committee's mean. Its squared scale is

    noise(x) + a · (the within-member variance) + b · (the between-member variance),

where log noise(x) is linear in the features, plus a smooth function of the mean.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.committee import defaults
from jaxreg.committee.schema import saved_as
from jaxreg.committee.student import StudentT
from jaxreg.committee.transforms import quantile_bins

_NUDGE = 1e-5  # of the degrees of freedom, for a slope that has no closed form
_LARGEST_LOG = 200  # whose exponential is far from overflow
_ROUGHLY, _FULLY = 1e-4, 1e-14  # relative changes in the cost at which the search ends


@saved_as(
    "error bars",
    dof="dof",
    within="within_factor",
    between="between_factor",
    log_noise="log_noise",
    log_noise_range="log_noise_range",
    feature_limit="feature_limit",
    by_feature="by_feature",
    by_level="by_level",
    centres="centres",
    widths="widths",
    least_variance="least_variance",
)
class ErrorBars(NamedTuple):
    """Of one output, in standardized units. For several, each field has a last axis for them."""

    dof: Any
    within: Any  # a
    between: Any  # b
    log_noise: Any
    log_noise_range: np.ndarray  # (2,): it is never extrapolated beyond these
    feature_limit: Any  # for all the outputs; finite in models from format 1, which have no range
    by_feature: np.ndarray
    by_level: np.ndarray  # of tanh((mean - centre) / width)
    centres: np.ndarray
    widths: np.ndarray
    least_variance: Any

    def _terms(self, features: Any, mean: Any) -> tuple[Any, Any]:
        xp, limit = mean.__array_namespace__(), self.feature_limit
        levels = xp.tanh((mean[:, None] - self.centres) / self.widths)
        return xp.minimum(xp.maximum(features, -limit), limit), levels

    def noise(self, features: Any, mean: Any) -> Any:
        xp, (features, levels) = mean.__array_namespace__(), self._terms(features, mean)
        log = self.log_noise + features @ self.by_feature + (levels * self.by_level).sum(1)
        return xp.exp(xp.minimum(xp.maximum(log, self.log_noise_range[0]), self.log_noise_range[1]))

    def of_the_function(self, within: Any, between: Any) -> Any:
        """The squared scale, less the noise."""
        return self.within * within + self.between * between + self.least_variance


def stack(by_output: list[ErrorBars]) -> ErrorBars:
    stacked = ErrorBars(*(np.stack(parts, -1) for parts in zip(*by_output, strict=True)))
    return stacked._replace(feature_limit=by_output[0].feature_limit)


def uncalibrated(noise: float, dof: float, features: int, levels: int) -> ErrorBars:
    """The posterior's own, with room for so many effects on the noise."""
    return ErrorBars(
        dof=max(dof, defaults.LEAST_DOF),
        within=1.0,
        between=1.0,
        log_noise=np.log(noise + defaults.LEAST_VARIANCE),
        log_noise_range=np.array([-np.inf, np.inf]),
        feature_limit=np.inf,
        by_feature=np.zeros(features),
        by_level=np.zeros(levels),
        centres=np.zeros(levels),
        widths=np.ones(levels),
        least_variance=defaults.LEAST_VARIANCE,
    )


class Errors(NamedTuple):
    """Of one output, by out-of-fold row."""

    y: np.ndarray
    mean: np.ndarray
    within: np.ndarray
    between: np.ndarray
    features: np.ndarray  # (rows, features)
    weight: np.ndarray
    # (rows, 2): the ends of an error that is known only to lie between them, and otherwise NaN
    cells: np.ndarray | None = None


def _student_loss(
    squares: np.ndarray, variance: np.ndarray, dof: float, weight: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """The negative log likelihood, and its slopes in `dof` and in each squared scale."""
    from scipy import special

    ratio, halves = squares / variance / dof, np.array([dof, dof + 1]) / 2
    logs, pull = np.log1p(ratio), (dof + 1) * ratio / (1 + ratio)
    value = (np.log(variance * dof) + (dof + 1) * logs) / 2 - np.diff(special.gammaln(halves))
    by_dof = (logs + (1 - pull) / dof - np.diff(special.digamma(halves))) / 2
    return weight @ value, weight @ by_dof, weight * (1 - pull) / variance / 2


def _cell_loss(
    cells: np.ndarray, variance: np.ndarray, dof: float, weight: np.ndarray
) -> tuple[float, float, np.ndarray]:
    """As `_student_loss`, for errors between two ends."""
    found = StudentT(0, np.sqrt(variance), dof)
    logs, nudged = (each.log_mass(*cells.T) for each in (found, found._replace(dof=dof + _NUDGE)))
    ends = np.where(np.isinf(cells), 0, cells).T
    flow = np.diff(ends * np.exp(np.minimum(found.log_prob(ends) - logs, _LARGEST_LOG)), axis=0)[0]
    return -weight @ logs, weight @ (logs - nudged) / _NUDGE, weight * flow / variance / 2


def calibrate(start: ErrorBars, errors: Errors, rough: bool = False) -> ErrorBars:
    """The most probable error bars, under priors that keep a small table near `start`."""
    from scipy import optimize

    weight, count = errors.weight, errors.features.shape[1]
    centres, widths = quantile_bins(errors.mean, len(start.by_level))
    start = start._replace(centres=centres, widths=widths)
    terms = np.hstack(start._terms(errors.features, errors.mean))
    centre = np.average(terms, 0, weight)
    terms -= centre
    squares, variances = (errors.y - errors.mean) ** 2, np.stack([errors.within, errors.between])
    cells = np.full((len(weight), 2), np.nan) if errors.cells is None else errors.cells
    vague = ~np.isnan(cells[:, 0])
    # The parameters: log(dof - LEAST_DOF), log a, log b, log noise, and then the effects.
    excess_dof = min(weight.sum(), defaults.USUAL_DOF - defaults.LEAST_DOF)
    usual = np.append([np.log(excess_dof), 0, 0, start.log_noise], np.zeros(terms.shape[1]))
    leeway = np.concatenate(
        [
            [defaults.DOF_LEEWAY, *[defaults.FACTOR_LEEWAY] * 2, defaults.NOISE_LEEWAY],
            np.full(count, defaults.FEATURE_EFFECT),
            np.full(len(centres), defaults.LEVEL_EFFECT),
        ]
    )
    cauchy = np.isin(np.arange(len(usual)), 4 + np.arange(count))  # the others are normal

    def cost(theta: np.ndarray) -> tuple[float, np.ndarray]:
        excess, noise = np.exp(theta[0]), np.exp(theta[3] + terms @ theta[4:])
        parts = np.vstack([np.exp(theta[1:3, None]) * variances, noise])
        variance = parts.sum(0) + start.least_variance
        dof = defaults.LEAST_DOF + excess
        value, by_dof, by_row = _student_loss(squares, variance, dof, weight * ~vague)
        if vague.any():
            *more, by_row[vague] = _cell_loss(cells[vague], variance[vague], dof, weight[vague])
            value, by_dof = value + more[0], by_dof + more[1]
        slope = np.concatenate([[by_dof * excess], parts @ by_row, (noise * by_row) @ terms])
        z = (theta - usual) / leeway
        value += np.where(cauchy, np.log1p(z * z), z * z / 2).sum()
        return value, slope + np.where(cauchy, 2 * z / (1 + z * z), z) / leeway

    reach = np.full(len(usual), defaults.LARGEST_LOG_FACTOR)
    reach[3] = defaults.LARGEST_LOG_NOISE_CHANGE
    bounds = optimize.Bounds(usual - reach, usual + reach)
    tolerance = _ROUGHLY if rough else _FULLY if errors.cells is None else _ROUGHLY**2
    theta = optimize.minimize(
        cost, usual, jac=True, method="L-BFGS-B", bounds=bounds, tol=tolerance
    ).x
    theta[1:4] += 2 * np.log1p(defaults.WIDENING / weight.sum())
    log_noise = theta[3] + terms @ theta[4:]
    return start._replace(
        dof=defaults.LEAST_DOF + np.exp(theta[0]),
        within=np.exp(theta[1]),
        between=np.exp(theta[2]),
        log_noise=theta[3] - centre @ theta[4:],
        log_noise_range=np.array([log_noise.min(), log_noise.max()]),
        by_feature=theta[4 : 4 + count],
        by_level=theta[4 + count :],
    )
