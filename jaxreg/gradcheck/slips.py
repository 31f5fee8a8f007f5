"""Explaining a failure: the usual slips, and the entries that are furthest off."""

import math
from fractions import Fraction

import numpy as np

from jaxreg.gradcheck.differences import Site, dot, norm, random_signs
from jaxreg.gradcheck.report import Entry
from jaxreg.gradcheck.trials import try_direction

_PROBES = 4
_MOST_ENTRIES = 3


def _slope(site: Site, leaf: int, direction: np.ndarray, step: float) -> float:
    up, down = site.pair(leaf, step * direction)
    return (up - down) / 2 / step


def _factor(ratio: float, precision: float, path: str, entries: int) -> str | None:
    if abs(ratio + 1) <= precision:
        return "its sign is flipped" + ": check for a conjugate" * path.endswith(".imag")
    simple = Fraction(round(ratio)) if abs(ratio) > 1 else Fraction(1, round(1 / ratio))
    neat = abs(simple / ratio - 1) <= precision and simple != 1
    if entries == 1 and not neat:  # any one number is some multiple of another
        return None
    return (
        f"it is {simple if neat else format(ratio, '.7g')} times the right value: a constant factor"
    )


def name_slip(
    site: Site,
    leaf: int,
    claim: np.ndarray,
    truth: np.ndarray | None,
    step: float,
    resolution: float,
) -> str | None:
    """`truth` is another gradient that passed; without one, finite differences stand in."""
    if not claim.any():
        return "it is all zeros: a missing gradient"
    rng = np.random.default_rng(0)
    probes = [random_signs(rng, claim.shape, site.scales[leaf]) for _ in range(_PROBES)]
    right = np.array(
        [_slope(site, leaf, p, step) if truth is None else dot(truth, p) for p in probes]
    )
    claimed = np.array([dot(claim, probe) for probe in probes])
    if not 0 < norm(right) < math.inf:
        return "the function does not depend on this leaf" if not right.any() else None
    precision = min(3 * resolution, 0.05)
    if claim.ndim >= 2 and claim.shape[-1] == claim.shape[-2]:
        turned = np.array([dot(claim.swapaxes(-1, -2), probe) for probe in probes])
        if norm(turned - right) <= precision * norm(right):
            return "it is transposed"
    weights, miss = np.array([dot(site.point[leaf], probe) for probe in probes]), claimed - right
    slack = min(precision * norm(claimed), norm(miss) / 30)
    if ratio := _multiple(claimed, right, slack):
        return _factor(ratio, precision, site.subject.paths[leaf], claim.size)
    if strength := _multiple(miss, weights, slack):
        return f"it is off by {strength:.4g} times the leaf itself: check the weight decay"
    return None


def _multiple(values: np.ndarray, base: np.ndarray, slack: float) -> float:
    """The factor that turns `base` into `values`, or 0 if there is none."""
    factor = dot(values, base / norm(base)) / norm(base) if base.any() else 0.0
    return factor if norm(values - factor * base) <= slack else 0.0


def entry(claim: np.ndarray, place: int, expected: float) -> Entry:
    index = tuple(map(int, np.unravel_index(place, claim.shape)))
    return Entry(index, float(claim[index]), float(expected))


def furthest(claim: np.ndarray, truth: np.ndarray, tolerance: float) -> tuple[Entry, ...]:
    gaps = np.nan_to_num(np.abs(claim - truth).ravel(), nan=math.inf)
    places = np.argsort(-gaps)[:_MOST_ENTRIES]
    return tuple(entry(claim, p, truth.flat[p]) for p in places if gaps[p] > tolerance * gaps.max())


def one_entry(site: Site, leaf: int, place: int) -> np.ndarray:
    """The direction that moves it alone."""
    direction = np.zeros(site.point[leaf].shape)
    direction.flat[place] = site.scales[leaf]
    return direction


def try_entry(site: Site, leaf: int, claims: dict[str, np.ndarray], place: int) -> tuple:
    """The trial of one entry alone, and the slope that it found."""
    trial = try_direction(site, leaf, claims, one_entry(site, leaf, place))
    return trial, trial.estimate.slope / site.scales[leaf]


def bisect(
    site: Site, leaf: int, claim: np.ndarray, direction: np.ndarray, step: float
) -> tuple[Entry, ...]:
    """Follow the half of the leaf that holds more of the error, down to single entries."""
    remaining, found = direction.ravel().copy(), list[Entry]()

    def miss(low: int, high: int) -> float:
        part = np.zeros_like(remaining)
        part[low:high] = remaining[low:high]
        return dot(claim, part) - _slope(site, leaf, part.reshape(claim.shape), step)

    while len(found) < _MOST_ENTRIES and remaining.any():
        low, high = 0, claim.size
        whole = miss(low, high)
        while high - low > 1:
            middle = (low + high) // 2
            left = miss(low, middle)
            if abs(left) >= abs(whole - left):
                high, whole = middle, left
            else:
                low, whole = middle, whole - left
        trial, slope = try_entry(site, leaf, {"": claim}, low)
        if not (trial.culprits and remaining[low]):
            break
        found.append(entry(claim, low, slope))
        remaining[low] = 0
    return tuple(sorted(found, key=lambda e: -abs(e.claimed - e.expected)))
