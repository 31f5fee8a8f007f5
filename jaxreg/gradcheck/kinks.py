"""On a kink, any slope between the two sides' is right."""

from collections.abc import Iterator

import numpy as np

from jaxreg.gradcheck import slips
from jaxreg.gradcheck.differences import Line, Site, dot, norm, rms
from jaxreg.gradcheck.report import FAIL, LeafReport

_MOST_ENTRIES = 16  # whose two sides are measured, the most doubtful first
_SAME_SLOPE = 0.01  # of its size: more than curvature makes of the step to either side


def _doubtful_entries(site: Site, leaf: int, sides: np.ndarray) -> np.ndarray:
    """Those that the gradients on two sides do not clear.

    Those lie beside all the kinks at once, so they cannot condemn an entry.
    """
    middle = sides.mean(0)
    slack = np.ptp(sides, axis=0) / 2 + site.tolerance * (np.abs(middle) + rms(middle))
    claims = site.claims_for(leaf).values()
    excess = np.max([np.abs(claim - middle) - slack for claim in claims], 0).ravel()
    worst = np.argsort(-excess)[:_MOST_ENTRIES]
    return worst[excess[worst] > 0]


def _along_the_kinks(site: Site, leaf: int, sides: np.ndarray) -> Iterator[np.ndarray]:
    """A common shift or a common factor keeps ties tied, so there is then only one slope."""
    point = site.point[leaf]
    for direction in (np.full(point.shape, site.scales[leaf]), point):
        gap = dot(sides[0] - sides[1], direction)
        if abs(gap) < _SAME_SLOPE * norm((sides[0] - sides[1]) * direction):
            yield direction


def _outside(
    site: Site, leaf: int, direction: np.ndarray, sides: np.ndarray, place: int | None = None
) -> LeafReport | None:
    """`place` is that of the entry, if `direction` moves one alone."""
    claims, unit = site.claims_for(leaf), site.scales[leaf]
    slopes = {name: dot(claim, direction) / unit for name, claim in claims.items()}
    size = max(rms(sides) * norm(direction) / unit, *map(abs, slopes.values()))
    error, low, high = np.divide(Line(site, leaf, direction, size * unit).sides(), unit)
    misses = {name: max(low - slope, slope - high) / size for name, slope in slopes.items()}
    resolution = site.tolerance + error / size
    culprits = tuple(name for name, miss in misses.items() if miss > resolution)
    if not culprits or (place is None and high - low > _SAME_SLOPE * size):
        return None
    first, path = culprits[0], site.subject.paths[leaf]
    report = LeafReport(path, FAIL, misses[first], resolution, culprits)
    note = f"on a kink, the slope of {' and '.join(culprits)} is {slopes[first]:.4g}"
    if place is None:
        return report.noting(f"{note} for tied entries together, but should be {low:.4g}")
    worst = slips.entry(claims[first], place, np.clip(slopes[first], low, high))
    note = f"{note}, outside the two sides' {low:.4g} and {high:.4g}"
    return report._replace(worst=(worst,)).noting(note)


def fault_on_kink(site: Site, leaf: int, sides: np.ndarray) -> LeafReport | None:
    """`sides` stacks the leaf's right gradients at two opposite points beside the kink."""
    for place in _doubtful_entries(site, leaf, sides).tolist():
        if found := _outside(site, leaf, slips.one_entry(site, leaf, place), sides, place):
            return found
    for direction in _along_the_kinks(site, leaf, sides):
        if found := _outside(site, leaf, direction, sides):
            return found
    return None
