"""Trying one leaf's claimed gradients against finite differences, at a smooth point."""

import math
from typing import NamedTuple

import numpy as np

from jaxreg.gradcheck.differences import Estimate, Line, Site, dot, norm, random_signs, rms


class Trial(NamedTuple):
    """The outcome along one direction. Errors are relative to the slope's expected size."""

    line: Line
    estimate: Estimate
    errors: dict[str, float]  # by claim
    resolution: float

    def allowing(self, rounding: float) -> "Trial":
        """With the resolution that is left if the claims' own error has the norm `rounding`."""
        scale = max(self.line.typical, abs(self.estimate.slope))
        return self._replace(
            resolution=self.resolution + rounding * rms(self.line.direction) / (scale or 1)
        )

    @property
    def culprits(self) -> set[str]:
        return {name for name, error in self.errors.items() if error > self.resolution}


def try_direction(
    site: Site, leaf: int, claims: dict[str, np.ndarray], direction: np.ndarray
) -> Trial:
    """The last of the claims guides the search for a step."""
    slopes = {name: dot(claim, direction) for name, claim in claims.items()}
    typical = max(norm(claim * direction) for claim in claims.values())
    typical = max(typical, *map(abs, slopes.values()))
    line = Line(site, leaf, direction, typical)
    found = line.estimate(list(slopes.values())[-1])
    scale = max(typical, abs(found.slope)) if math.isfinite(found.slope) else typical
    if scale == 0 or not math.isfinite(found.error):
        return Trial(line, found, dict.fromkeys(slopes, 0.0), math.inf)
    errors = {name: abs(slope - found.slope) / scale for name, slope in slopes.items()}
    return Trial(line, found, errors, site.tolerance + found.error / scale)


def directions(site: Site, leaf: int, free: np.ndarray | None) -> list[np.ndarray]:
    """One that moves all entries alike, and one that moves each in proportion to its own size."""
    point, rng = site.point[leaf], np.random.default_rng(leaf)
    scales = (site.scales[leaf], point if point.any() else 1.0)
    found = [random_signs(rng, point.shape, scale) for scale in scales]
    return found if free is None else [direction * free for direction in found]


def disagreement(site: Site, claims: dict[str, np.ndarray]) -> np.ndarray | None:
    """By entry, how far two claims differ, where that is beyond the tolerance. None if nowhere."""
    if len(claims) < 2:
        return None
    first, second = claims.values()
    gap = np.abs(first - second)
    beyond = gap > site.tolerance * (np.abs(second) + rms(second))
    return np.where(beyond, first - second, 0) if beyond.any() else None
