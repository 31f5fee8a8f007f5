"""Where out-of-fold errors clearly contradict a distribution's shape, they bend it.

With F the distribution's cdf, the new one is G(F), where G is piecewise linear from `knots` to
`LEVELS` (Kuleshov, Fenner and Ermon, 2018). A few large errors on one side need that.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxreg.committee.schema import saved_as

LEVELS = np.array([0, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.975, 1])
_CLEARLY = 2  # standard errors of a level, within which it stays as it is
_LEAST_STEP, _LEAST_SPAN = 1e-8, 1e-9  # between knots, and over which a slope is taken
_GRID = (np.arange(2000) + 0.5) / 2000  # of levels, for a variance


@saved_as("shape", knots="knots", std_factor="std_factor")
class Shape(NamedTuple):
    """Each has a last axis for the targets."""

    knots: Any  # like `LEVELS`
    std_factor: Any


UNBENT = Shape(LEVELS[:, None], np.ones(1))


def randomized_quantiles(
    cdf: Callable[[np.ndarray], np.ndarray], y: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """A count, or a value on a limit, spans many and takes one at random (Dunn and Smyth 1996)."""
    low, high = (cdf(values).reshape(y.shape) for values in (np.nextafter(y, -np.inf), y))
    return low + (high - low) * rng.uniform(size=y.shape)


def fit_shape(quantiles: np.ndarray, weight: np.ndarray, dof: float) -> Shape:
    """For one target, from the quantile of each out-of-fold value."""
    from scipy import special

    rows = min(weight.sum(), weight.sum() ** 2 / (weight @ weight))
    error = _CLEARLY * np.sqrt(LEVELS * (1 - LEVELS) / rows)
    ends = np.stack([LEVELS - error, LEVELS + error])
    band = np.quantile(quantiles, np.clip(ends, 0, 1), weights=weight, method="inverted_cdf")
    knots = np.clip(LEVELS, *np.where((ends > 0) & (ends < 1), band, [[0], [1]]))
    steps = np.maximum(np.diff(knots), _LEAST_STEP)
    knots = np.append(0, np.cumsum(steps)) / steps.sum()
    new, old = (special.stdtrit(dof, levels) for levels in (np.interp(_GRID, LEVELS, knots), _GRID))
    return Shape(knots[:, None], np.sqrt([new @ new / (old @ old)]))


class Reshaped(NamedTuple):
    base: Any  # a distribution
    shape: Shape  # with a first axis of rows, all alike

    @classmethod
    def of(cls, base: Any, shape: Shape | None) -> Any:
        if shape is None:
            return base
        xp, rows = base.mean.__array_namespace__(), len(base.mean)
        return cls(base, Shape(*(xp.broadcast_to(part, (rows, *part.shape)) for part in shape)))

    @property
    def mean(self) -> Any:
        return self.base.mean

    @property
    def std(self) -> Any:
        return self.base.std * self.shape.std_factor

    def quantile(self, level: float) -> np.ndarray:
        levels = [np.interp(level, LEVELS, knots) for knots in self.shape.knots[0].T]
        return self.base.quantile(np.array(levels))

    def _bent(self, quantiles: np.ndarray) -> np.ndarray:
        pairs = zip(quantiles.T, self.shape.knots[0].T, strict=True)
        return np.column_stack([np.interp(each, knots, LEVELS) for each, knots in pairs])

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._bent(self.base.cdf(y))

    def log_prob(self, y: np.ndarray) -> np.ndarray:
        """With G's mean slope over the levels that a value spans."""
        low, high = self.base.cdf(np.nextafter(y, -np.inf)), self.base.cdf(y)
        low, high = np.maximum(low - _LEAST_SPAN, 0), np.minimum(high + _LEAST_SPAN, 1)
        return self.base.log_prob(y) + np.log((self._bent(high) - self._bent(low)) / (high - low))
