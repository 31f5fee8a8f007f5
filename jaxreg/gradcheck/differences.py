"""Central differences along one direction in one leaf, at whatever step gives a steady answer."""

import functools
import itertools
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxreg.gradcheck.programs import Traced
from jaxreg.gradcheck.subject import Claims, Subject

_RATIO = 5.3  # between steps; not a round number, so that rounding errors do not repeat
_RUNGS = (0, -1, 1, -2, 2, -3, 3, -4, 4, -5, 5, -6, 6, -7, -8, -9)
_MARGIN = 3.0  # on an estimate's uncertainty
# The smallest relative errors that count as faults. JAX's solvers stop at up to 1e-5 by default.
_TOLERANCE, _SOLVER_TOLERANCE = 1e-6, 1e-4


def rms(values: np.ndarray) -> float:
    return norm(values) / math.sqrt(values.size)


def norm(values: np.ndarray) -> float:
    flat = values.ravel()
    plain = math.sqrt(np.einsum("i,i", flat, flat))
    if 1e-140 < plain < 1e140:
        return plain
    largest = float(np.abs(flat).max())
    return largest * float(np.linalg.norm(flat / largest)) if 0 < largest < math.inf else largest


def dot(left: np.ndarray, right: np.ndarray) -> float:
    return float(np.einsum("i,i", left.ravel(), right.ravel()))


class Site:
    """The function about one point, and the gradients that are claimed there."""

    def __init__(self, subject: Subject, point: list[np.ndarray]):
        self.subject, self.point = subject, point
        self.claims: Claims = subject.claims(point)
        leaves = subject.as_given(point)
        self.leaves = jax.device_put(leaves) if isinstance(subject.value, Traced) else leaves
        self.value, self.size = map(float, subject.value(self.leaves))
        self.scales = [rms(leaf) or 1.0 for leaf in point]
        self.rounding = subject.value.eps * self.size
        least = _SOLVER_TOLERANCE if subject.value.iterates else _TOLERANCE
        self.tolerance = max(least, subject.gradient_eps ** (2 / 3))

    def claims_for(self, leaf: int) -> dict[str, np.ndarray]:
        return {name: claim[leaf] for name, claim in self.claims.items()}

    @property
    def guide(self) -> list[np.ndarray]:
        """The claim that is the likelier to be right: JAX's, if there is one."""
        return list(self.claims.values())[-1]

    @functools.cached_property
    def reach(self) -> np.ndarray:
        """By leaf: how far the guide says that a move of its own size takes the function."""
        return np.array(list(map(norm, self.guide))) * self.scales

    @functools.cached_property
    def _shaken(self) -> Claims:
        rng, eps = np.random.default_rng(0), 8 * self.subject.gradient_eps
        return self.subject.claims([w + random_signs(rng, w.shape, eps * w) for w in self.point])

    def jitter(self, leaf: int) -> float:
        """How much of a leaf's gradient is rounding: how it moves with the point's last digits."""
        moves = (self._shaken[name][leaf] - claim[leaf] for name, claim in self.claims.items())
        return max(norm(np.nan_to_num(move, posinf=0, neginf=0)) for move in moves)

    def pair(self, leaf: int, move: np.ndarray) -> tuple[float, float]:
        """The function with `move` added to one leaf, and taken from it."""
        values, leaves = [], list(self.leaves)
        for shift in (np.add, np.subtract):
            leaves[leaf] = np.asarray(shift(self.point[leaf], move), self.subject.dtypes[leaf])
            try:
                values.append(self.subject.value(leaves)[0])
            except (ArithmeticError, ValueError):  # how plain Python marks a domain's edge
                values.append(math.nan)
        return float(values[0]), float(values[1])


class Estimate(NamedTuple):
    slope: float
    error: float
    step: float


class Line:
    """The function along `direction`, whose entries are about as large as the leaf's own."""

    def __init__(self, site: Site, leaf: int, direction: np.ndarray, typical: float):
        """`typical` is the size that the slope is expected to have."""
        self.site, self.leaf, self.direction, self.typical = site, leaf, direction, typical
        eps = site.subject.value.eps
        # A leaf that barely moves the function needs a long step to be seen above the rounding.
        needed = 30 * site.rounding / site.tolerance / typical if typical else 0
        longest = max(1, 1 / site.scales[leaf]) * eps**0.1
        self._first = min(max(eps**0.4, needed), longest)
        self._pairs: dict[int, tuple[float, float]] = {}

    def _at(self, rung: int) -> tuple[Estimate, float]:
        """The central difference, and the forward difference less the backward one."""
        step, site = self._first * _RATIO**rung, self.site
        if rung not in self._pairs:
            self._pairs[rung] = site.pair(self.leaf, step * self.direction)
        up, down = self._pairs[rung]
        # Both the function's value and the moved leaf are rounded.
        blur = site.subject.value.eps * (max(site.size, abs(up), abs(down)) + self.typical)
        return Estimate((up - down) / 2 / step, blur / step, step), (
            up - site.value + down - site.value
        ) / step

    def _plateaus(self) -> list[Estimate]:
        """Estimates, each as uncertain as its neighbours differ from it."""
        ladder = [self._at(rung)[0] for rung in sorted(_RUNGS)]
        found = []
        for shorter, middle, longer in zip(ladder, ladder[1:], ladder[2:], strict=False):
            error = (
                middle.error + abs(shorter.slope - middle.slope) + abs(longer.slope - middle.slope)
            )
            # Over long steps, any bounded function seems to have a slope near 0.
            if math.isfinite(error) and (longer.step <= 1 or error < abs(middle.slope) / 10):
                found.append(middle._replace(error=_MARGIN * error))
        return sorted(found, key=lambda estimate: estimate.error)

    def estimate(self, claimed: float) -> Estimate:
        """The slope. The search ends as soon as some step bears out the claim."""
        near = self.site.tolerance * self.typical
        for rung in _RUNGS:
            found = self._at(rung)[0]
            if abs(found.slope - claimed) + found.error <= near / 2:
                return found._replace(error=abs(found.slope - claimed) + found.error)
        plateaus = self._plateaus()
        if not plateaus:
            return Estimate(math.nan, math.inf, self._first)
        # A nearby kink spoils the long steps and hidden rounding the short ones, so two ranges of
        # steps can each be steady and still differ. The claim may then match either.
        best = plateaus[0]
        rivals = [p for p in plateaus if abs(p.slope - best.slope) > _MARGIN * p.error]
        # Far off, many a curved function is straight again, so long steps cannot overrule short.
        rivals += [p for p in plateaus if p.step * _RATIO <= 1 < best.step * _RATIO]
        fitting = [p for p in [best, *rivals] if abs(p.slope - claimed) <= p.error + near]
        return fitting[0] if fitting else best

    def sides(self) -> tuple[float, float, float]:
        """An uncertainty, and the lower and higher of the two sides' slopes, at their steadiest."""
        found = [(math.inf, math.nan, math.nan)]
        for (short, bend), (long, other) in itertools.pairwise(map(self._at, sorted(_RUNGS))):
            error = 2 * short.error + abs(long.slope - short.slope) + abs(other - bend) / 2
            if math.isfinite(error) and short.step <= self._first:
                half = abs(bend) / 2
                found.append((_MARGIN * error, short.slope - half, short.slope + half))
        return min(found)

    def is_kinked(self, step: float) -> bool:
        """Whether the slopes on the two sides stay apart as the step shrinks from `step`."""
        rung = round(math.log(step / self._first, _RATIO))
        found, bend = self._at(rung)
        if not abs(bend) > 100 * found.error + self.site.tolerance * self.typical:
            return False
        return 0.5 < self._at(rung - 1)[1] / bend < 2


def random_signs(rng: np.random.Generator, shape: tuple[int, ...], scale: Any) -> np.ndarray:
    """Sizes vary too, or two equal faults would cancel in half of all directions."""
    levels = np.frombuffer(rng.bytes(math.prod(shape)), np.int8).reshape(shape) | np.int8(64)
    sizes = levels - np.int8(63) * (levels < 0)  # 64 to 127, or -127 to -64
    return np.asarray(sizes * (scale / 97))
