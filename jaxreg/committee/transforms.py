"""The forms in which members are given the inputs. `apply` takes NumPy's arrays or JAX's."""

import functools
from typing import Any, NamedTuple

import numpy as np

from jaxreg.blocks.scaling import standardizer
from jaxreg.committee import defaults
from jaxreg.committee.schema import saved_as


@saved_as("standardized", mean="mean", scale="scale", fences="fences", softness="softness")
class Standardized(NamedTuple):
    """Each input, growing only as a logarithm beyond its fences."""

    mean: np.ndarray
    scale: np.ndarray  # infinite for a constant column, which then has no effect
    fences: np.ndarray  # (2, inputs); infinite unless training had values beyond them
    softness: float

    def apply(self, x: Any) -> Any:
        xp, z = x.__array_namespace__(), (x - self.mean) / self.scale
        inside = xp.minimum(xp.maximum(z, self.fences[0]), self.fences[1])
        beyond = (z - inside) / self.softness
        return inside + self.softness * xp.sign(beyond) * xp.log1p(xp.abs(beyond))

    @property
    def sources(self) -> np.ndarray:
        """The input that each column comes from."""
        return np.arange(len(self.mean))


def _smooth_rank(z: Any, centres: np.ndarray, widths: np.ndarray) -> Any:
    tanh = z.__array_namespace__().tanh
    return sum(tanh((z - centres[k]) / widths[k]) for k in range(len(centres)))


@saved_as(
    "ranks",
    base="base",
    centres="centres",
    widths="widths",
    bulk="bulk",
    tail="tail",
    offset="offset",
)
class Ranks(NamedTuple):
    """A smooth rank, which spreads out skewed and clustered values. With z the base:

    offset + tail · asinh(z) + bulk · Σ_k tanh((z - centre_k) / width_k)
    """

    base: Standardized
    centres: np.ndarray  # (k, inputs)
    widths: np.ndarray
    bulk: np.ndarray
    tail: np.ndarray
    offset: np.ndarray

    def apply(self, x: Any) -> Any:
        z = self.base.apply(x)
        ranks = _smooth_rank(z, self.centres, self.widths)
        return self.offset + self.tail * z.__array_namespace__().asinh(z) + self.bulk * ranks

    @property
    def sources(self) -> np.ndarray:
        return self.base.sources


@saved_as(
    "thresholds",
    base="base",
    sources="sources",
    centres="centres",
    widths="widths",
    offset="offset",
)
class Thresholds(NamedTuple):
    """Several soft thresholds on each input, for sharp changes along one of them."""

    base: Standardized
    sources: np.ndarray
    centres: np.ndarray
    widths: np.ndarray
    offset: np.ndarray

    def apply(self, x: Any) -> Any:
        z = self.base.apply(x)[:, self.sources]
        return z.__array_namespace__().tanh((z - self.centres) / self.widths) - self.offset


Transform = Standardized | Ranks | Thresholds


def quantile_bins(values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The medians and widths of `count` equally full bins of standardized values."""
    marks = np.quantile(values, np.linspace(0, 1, 2 * count + 1), axis=0)
    return marks[1::2], np.maximum(np.diff(marks[::2], axis=0), defaults.NARROWEST_BIN)


def standardize(values: Any, weight: np.ndarray) -> tuple[Any, Any]:
    """Each column's mean and scale, skipping NaN. A constant column's scale is infinite."""
    known = ~np.isnan(values)
    filled: Any = np.where(known, values, 0)
    weights: Any = known * weight[:, None]
    scaler = standardizer(filled, weights)
    # `standardizer` gives a constant column a scale of 1, whatever its units.
    constant = (scaler.scale == 1) & (standardizer(2 * filled, weights).scale == 1)
    return scaler.mean, np.where(constant, np.inf, scaler.scale)


def range_scaler(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """MATLAB's mapminmax: the middle and scale that make each column's range [-1, 1]."""
    low, high = np.nanmin(values, 0), np.nanmax(values, 0)
    return low / 2 + high / 2, np.where(high > low, high / 2 - low / 2, np.inf)


def fences_of(values: np.ndarray) -> np.ndarray:
    """Far beyond the bulk of each column, where any value lies farther out; elsewhere infinite."""
    low = np.nanquantile(values, defaults.FENCE_QUANTILE, axis=0, method="higher")
    high = np.nanquantile(values, 1 - defaults.FENCE_QUANTILE, axis=0, method="lower")
    width = np.where(np.isclose(high, low, rtol=1e-9, atol=0), np.inf, high - low)
    low, high = low - defaults.FENCE_WIDTHS * width, high + defaults.FENCE_WIDTHS * width
    return np.stack(
        [
            np.where(np.nanmin(values, 0) < low, low, -np.inf),
            np.where(np.nanmax(values, 0) > high, high, np.inf),
        ]
    )


def _fit_standardized(x: np.ndarray, weight: np.ndarray, scaling: str) -> Standardized:
    none = np.outer([-np.inf, np.inf], np.ones(x.shape[1]))
    fences = fences_of(x) if scaling == "robust" else none
    mean, scale = (
        range_scaler(x) if scaling == "range" else standardize(np.clip(x, *fences), weight)
    )
    fences = (fences - mean) / np.where(np.isinf(scale), 1, scale)
    return Standardized(mean, scale, fences, defaults.FENCE_SOFTNESS)


def _fit_ranks(base: Standardized, z: np.ndarray, weight: np.ndarray) -> Ranks:
    """The bulk and the tails have equal parts, and their sum is standardized."""
    centres, widths = quantile_bins(z, defaults.RANK_BINS)
    ranks, tails = _smooth_rank(z, centres, widths), np.asinh(z)
    bulk, tail = 1 / standardize(ranks, weight)[1], 1 / standardize(tails, weight)[1]
    middle, spread = standardize(bulk * ranks + tail * tails, weight)
    return Ranks(base, centres, widths, bulk / spread, tail / spread, -middle / spread)


def _fit_thresholds(base: Standardized, x: np.ndarray, z: np.ndarray) -> Thresholds | None:
    """None for a table with too many columns, or none that varies."""
    levels = [np.unique(column) for column in z.T]
    gaps = np.array([len(values) - 1 for values in levels])
    totals = {each: np.minimum(gaps, each).sum() for each in defaults.THRESHOLDS_AN_INPUT}
    each = max(
        (n for n, total in totals.items() if 0 < total <= defaults.MOST_THRESHOLDS), default=0
    )
    if each == 0:
        return None
    parts = []
    for source, values in enumerate(levels):
        if len(values) - 1 <= each:
            centres = (values[1:] + values[:-1]) / 2
            widths = np.maximum(np.diff(values), defaults.NARROWEST_BIN)
        else:
            centres, widths = quantile_bins(z[:, source], each)
        parts.append(np.stack([np.full(len(centres), source), centres, widths / 2]))
    blanks = np.tile([[0], [0], [np.inf]], -totals[each] % defaults.THRESHOLDS_ROUNDED_TO)
    sources, centres, widths = np.hstack([*parts, blanks])
    uncentred = Thresholds(base, sources.astype(int), centres, widths, np.zeros_like(centres))
    return uncentred._replace(offset=uncentred.apply(x).mean(0))


class Inputs:
    """The training inputs, with each transform fitted and applied when it is first asked for."""

    def __init__(self, x: np.ndarray, weight: np.ndarray, scaling: str):
        """`scaling` is "robust", "standard" or "range"."""
        self.x, self._weight = x, weight
        self.standardized = _fit_standardized(x, weight, scaling)
        self._values: dict[str, np.ndarray] = {}

    @functools.cached_property
    def ranks(self) -> Ranks:
        return _fit_ranks(self.standardized, self.values("standardized"), self._weight)

    @functools.cached_property
    def thresholds(self) -> Thresholds | None:
        return _fit_thresholds(self.standardized, self.x, self.values("standardized"))

    def transform(self, name: str) -> Transform:
        return getattr(self, name)

    def values(self, name: str) -> np.ndarray:
        if name not in self._values:
            self._values[name] = self.transform(name).apply(self.x)
        return self._values[name]
