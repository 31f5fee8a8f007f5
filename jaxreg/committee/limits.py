"""The ends of a target's range: finding a floor, and scales that bend away from the ends."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.committee import defaults
from jaxreg.committee.given import Choices, Sample
from jaxreg.committee.schema import saved_as

_NEAREST = 1e-12  # of a scale's softness: how close to an end it tells values apart


@saved_as("limits", low="low", high="high", whole="whole")
class Limits(NamedTuple):
    """By target, in the user's units."""

    low: Any  # infinite where there is none
    high: Any
    whole: Any  # its values are whole numbers

    @property
    def exist(self) -> Any:
        return np.isfinite(self.low) | np.isfinite(self.high)

    def clip(self, values: Any) -> Any:
        xp = values.__array_namespace__()
        return xp.minimum(xp.maximum(values, self.low), self.high)

    def distance(self, values: np.ndarray) -> np.ndarray:
        """From the nearer end."""
        return np.minimum(values - self.low, self.high - values)

    def in_words(self) -> str:
        """Of one target."""
        low, high = (f"{end:g}" if np.isfinite(end) else "" for end in (self.low, self.high))
        ends = (
            f"{low} to {high}" if low and high else f"{low} or more" if low else f"{high} or less"
        )
        return ends + ", in whole numbers" * bool(self.whole)


@saved_as("soft scale", low="low", high="high", softness="softness")
class SoftScale(NamedTuple):
    """From a latent number u, which may be anything, to a value between two ends:

        low + c · softplus((u - low) / c) - c · softplus((u - high) / c),   with c the softness.

    Within c of an end it is a logarithmic scale. Farther off it is the plain one, which keeps a
    long tail tame. Ends that lie beyond the limits let values fall exactly on those.
    """

    low: Any
    high: Any
    softness: Any

    def value(self, latent: Any) -> Any:
        xp, c = latent.__array_namespace__(), self.softness
        rise, fall = (xp.log1p(xp.exp(-xp.abs(latent - end) / c)) for end in self[:2])
        return xp.minimum(xp.maximum(latent, self.low), self.high) + c * (rise - fall)

    def _gaps(self, values: Any) -> list[Any]:
        xp = values.__array_namespace__()
        gaps = (values - self.low, self.high - values)
        return [-xp.expm1(-xp.maximum(gap / self.softness, _NEAREST)) for gap in gaps]

    def latent(self, values: Any) -> Any:
        xp, (below, above) = values.__array_namespace__(), self._gaps(values)
        return values + self.softness * xp.log(below / above)

    def stretch(self, values: Any) -> Any:
        """The slope of `latent`."""
        below, above = self._gaps(values)
        return 1 / below + 1 / above - 1


def soft_scale(limits: Limits, y: np.ndarray, softness: float, margin: float) -> SoftScale:
    """For one target. Both sizes are quantiles of the values' distances from the limits.

    The ends stand `margin` beyond any limit that values reach, or that whole numbers are cut at.
    """
    distances = limits.distance(y)
    distances = distances[(distances > 0) & np.isfinite(distances)]
    c, beyond = np.quantile(distances if len(distances) else [1.0], [softness, margin])
    low = limits.low - beyond * (limits.whole or np.any(y == limits.low))
    high = limits.high + beyond * (limits.whole or np.any(y == limits.high))
    return SoftScale(low, high, c)


def crowds_zero(y: np.ndarray, weight: np.ndarray) -> bool:
    """Whether values come close to zero, and are clearly more likely if they cannot cross it."""
    from scipy import special

    if y.min() < 0 or y.min() == y.max():
        return False
    y, rows = y / y.max(), weight.sum()

    def spread(values: np.ndarray) -> float:
        return float(np.cov(values, aweights=weight, ddof=0)) ** 0.5

    if y.min() > defaults.CROWDING * spread(y):
        return False
    if weight[y == 0].sum() >= defaults.ZEROS_AT_A_FLOOR:
        return True
    # Beside a Gaussian: one that is cut off at zero, and one on the logarithms.
    below = special.ndtr(-weight @ y / rows / spread(y))
    cut_off = -rows * np.log1p(-below) * (below > defaults.LEAST_CUT_OFF)
    logs = np.log(y + y[y > 0].min() * (y.min() == 0))
    skewed = rows * np.log(spread(y) / spread(logs)) - weight @ logs
    return bool(max(cut_off, skewed) > defaults.EVIDENCE_FOR_A_FLOOR)


def read_bounds(bounds: Any) -> np.ndarray:
    """`fit`'s option, as (2,) or (targets, 2), with infinity where there is no limit."""
    try:
        pairs = np.array((None, None) if bounds is None or bounds is False else bounds, object)
        ends = np.where(np.equal(pairs, None), [-np.inf, np.inf], pairs).astype(float)
        sound = pairs.shape[-1:] == (2,) and pairs.ndim <= 2 and np.all(ends[..., 0] < ends[..., 1])
    except (TypeError, ValueError):
        sound = False
    if not sound:
        raise ValueError(
            "bounds must be (low, high) with low < high and None for no limit, such a pair for "
            f"each target, or False; got {bounds!r}"
        )
    return ends


def may_choose_scale(sample: Sample, choices: Choices) -> bool:
    """One network, and a likelihood or error bars that the user gave, are taken as they stand."""
    return not (choices.single or choices.classic or choices.likelihood) and sample.y_std is None


def find_limits(sample: Sample, choices: Choices) -> Limits:
    """Those of `bounds` or, by default, any floors at zero."""
    y, known = sample.y, ~np.isnan(sample.y)
    low, high = np.broadcast_to(read_bounds(choices.bounds), (y.shape[1], 2)).T.copy()
    if choices.bounds is None and may_choose_scale(sample, choices):
        by_target = zip(y.T, known.T, strict=True)
        low[[crowds_zero(values[k], sample.weight[k]) for values, k in by_target]] = 0
    whole = [
        np.all((part == np.round(part)) | np.isnan(part), 0) for part in (y, np.stack([low, high]))
    ]
    return Limits(low, high, whole[0] & whole[1] & (np.isfinite(low) | np.isfinite(high)))
