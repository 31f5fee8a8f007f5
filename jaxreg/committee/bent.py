"""Student's t on a soft scale, clipped to a target's limits and perhaps rounded.

That one form gives skewed lives, shares with many zeros, and counts (Kowal and Canale, 2020).
"""

from typing import Any, NamedTuple, Self

import jax
import numpy as np

from jaxreg.committee.limits import Limits, SoftScale
from jaxreg.committee.student import StudentT

# In scales. The trapezium rule with this step is right to five digits on a smooth curve. A mean
# takes in so many steps each way, and a centre may move by so many.
_STEP, _TAIL_STEPS, _SHIFT_STEPS = 0.5, 16, 7
_SHIFTS = np.arange(-_SHIFT_STEPS, _SHIFT_STEPS + 1)
_GRID = np.arange(-_TAIL_STEPS - _SHIFT_STEPS, _TAIL_STEPS + _SHIFT_STEPS + 1)
# A variance lies far out in the tails, so its steps lengthen, to 200 scales.
_EVEN = np.linspace(-6, 6, 41)
_LEVEL = 1e-30  # keeps a level stretch from dividing 0 by 0
_NARROWEST = 1e-6  # likewise, for a stretch of counts


def _density(nodes: Any, dof: Any) -> Any:
    """Of Student's t, but for a factor. The last axis is for the targets."""
    xp = dof.__array_namespace__()
    return xp.exp(-(dof + 1) / 2 * xp.log1p(nodes**2 / dof))


def _measured(values: Any, limits: Limits) -> Any:
    """Values at rising nodes, on the first axis, as a measurement would give them.

    Rounding is averaged over the stretch that each node stands for, so the result is smooth.
    """
    xp = values.__array_namespace__()
    edges = xp.concat([values[:1], (values[1:] + values[:-1]) / 2, values[-1:]])
    integrals = (edges - xp.floor(edges + 0.5)) ** 2 / 2  # of a value less its rounding
    lost = (integrals[1:] - integrals[:-1]) / xp.maximum(edges[1:] - edges[:-1], _NARROWEST)
    return limits.clip(values - xp.where(limits.whole, lost, 0))


def centre_for(mean: Any, scale: Any, dof: Any, bend: SoftScale, limits: Limits) -> Any:
    """The latent centre at which values have this mean. Both are (rows, targets)."""
    xp, start = mean.__array_namespace__(), bend.latent(mean)
    values = _measured(bend.value(start + _STEP * _GRID[:, None, None] * scale), limits) - mean
    offsets = _GRID - _SHIFTS[:, None]
    # Averaging a count over a step widens its distribution, so the weights are as much narrower.
    nodes = _STEP * offsets[..., None] / xp.sqrt(1 - limits.whole * _STEP**2 / 12)
    weights = _density(nodes, dof) * (np.abs(offsets) <= _TAIL_STEPS)[..., None]
    misses = xp.einsum("sgt,grt->srt", weights, values)
    # They rise with the shift, so the steps that lie below the crossing can simply be counted.
    rises = xp.maximum(misses[1:] - misses[:-1], _LEVEL)
    below = xp.minimum(xp.maximum(-misses[:-1] / rises, 0), 1)
    # A rare count's mean curves upward within a step, so it is followed along a parabola.
    before, after = xp.concat([rises[:1], rises[:-1]]), xp.concat([rises[1:], rises[-1:]])
    below += below * (1 - below) * (after - before) / (before + 2 * rises + after)
    return start + _STEP * (below.sum(0) - _SHIFT_STEPS) * scale


def cells(y: np.ndarray, bend: SoftScale, limits: Limits) -> np.ndarray:
    """(2, *y's shape): the latent numbers that give each value. They are equal if only one does."""
    half = np.where(limits.whole, 0.5, 0)
    low, high = bend.latent(y - half), bend.latent(y + half)
    return np.stack(
        [
            np.where(y - half <= limits.low, -np.inf, low),
            np.where(y + half >= limits.high, np.inf, high),
        ]
    )


class Bent(NamedTuple):
    """Each array is (rows, targets)."""

    mean: Any
    latent: StudentT
    bend: SoftScale
    limits: Limits

    @classmethod
    def of(cls, mean: Any, *parts: Any) -> Self:
        """With the other fields spread over the rows."""
        xp = mean.__array_namespace__()
        return cls(mean, *jax.tree.map(lambda part: xp.broadcast_to(part, mean.shape), parts))

    @property
    def std(self) -> Any:
        """About `mean`."""
        xp, (centre, scale, dof) = self.mean.__array_namespace__(), self.latent
        weights = _density(np.sinh(_EVEN)[:, None, None], dof) * np.cosh(_EVEN)[:, None, None]
        nodes = centre + np.sinh(_EVEN)[:, None, None] * scale
        values = _measured(self.bend.value(nodes), self.limits)
        # A stretch that averages between two whole numbers holds some of each.
        part = xp.where(self.limits.whole, xp.abs(values - xp.floor(values + 0.5)), 0)
        squares = ((values - self.mean) / scale) ** 2 + part * (1 - part) / scale / scale
        return scale * xp.sqrt((weights * squares).sum(0) / weights.sum(0))

    def quantile(self, level: float) -> np.ndarray:
        values = self.limits.clip(self.bend.value(self.latent.quantile(level)))
        return np.where(self.limits.whole, np.round(values), values)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        y = np.where(self.limits.whole, np.floor(y), y)
        return self.latent.cdf(cells(y, self.bend, self.limits)[1]) * (y >= self.limits.low)

    def log_prob(self, y: np.ndarray) -> np.ndarray:
        """A density, except for whole numbers and on a limit, where it is a probability."""
        low, high = cells(np.where(self.limits.whole, np.round(y), y), self.bend, self.limits)
        density = self.latent.log_prob(self.bend.latent(y)) + np.log(self.bend.stretch(y))
        logs = np.where(low < high, self.latent.log_mass(low, high), density)
        return np.where(self.limits.distance(y) < 0, -np.inf, logs)
