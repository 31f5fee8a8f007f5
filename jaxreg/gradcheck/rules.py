"""Faults of custom rules that one gradient does not show.

A right rule returns the function's own value, is linear in its cotangent, and agrees with forward
mode. Finite differences have already judged the gradient, so these are compared with it alone.
"""

import functools
import math

import numpy as np

from jaxreg.gradcheck.autodiff import FORWARD, REVERSE, Autodiff
from jaxreg.gradcheck.differences import Site, dot, norm, random_signs
from jaxreg.gradcheck.report import FAIL, PASS, LeafReport

# Powers of two change no digit of a linear rule's result. Half precision has little room for them.
_SEED, _SEED_IN_HALF_PRECISION = -1024.0, -2.0
_MARGIN = 3  # on the resolution, as each of two results may be that far out
_ROUNDINGS = 100  # of the gradient or the value, by which two ways of working may differ


class Rules:
    def __init__(self, site: Site, autodiff: Autodiff):
        self.site, self.autodiff, self.gradient = site, autodiff, site.claims[autodiff.name]
        half = autodiff.gradient.eps > np.finfo(np.float32).eps
        self.seed = _SEED_IN_HALF_PRECISION if half else _SEED
        self.value, self.seeded = autodiff(site.leaves, self.seed)
        rng = np.random.default_rng(2)
        self.directions = [
            random_signs(rng, leaf.shape, scale)
            for leaf, scale in zip(site.point, site.scales, strict=True)
        ]

    def _forward_miss(self, factors: np.ndarray) -> float:
        """Of the slope along the leaves' directions, each times its factor."""
        assert self.autodiff.forward is not None
        moves = [factor * each for factor, each in zip(factors, self.directions, strict=True)]
        tangents = self.site.subject.as_given(moves)
        slope = float(self.autodiff.forward([*self.site.leaves, *tangents]))
        return abs(slope - sum(map(dot, self.gradient, (t.astype(float) for t in tangents))))

    @functools.cached_property
    def _forward_may_differ(self) -> bool:
        """One pass for all the leaves, in which each adds about as much to the slope."""
        reach = self.site.reach
        if self.autodiff.forward is None or not np.isfinite(reach).all():
            return False
        factors = np.divide(1, reach, np.ones_like(reach), where=reach > 0)
        return not all(
            self._forward_miss(sign * factors) <= self.site.tolerance for sign in (1, -1)
        )

    def _fault(self, leaf: int, resolution: float) -> tuple[str, float, str] | None:
        """The culprit, its relative error, and a note."""
        site, name, scale = self.site, self.autodiff.name, self.site.scales[leaf]
        reach = site.reach[leaf]

        def matters(miss: float) -> bool:
            if miss <= _MARGIN * resolution * reach:
                return False
            return not miss <= _ROUNDINGS * (site.jitter(leaf) * scale + site.rounding)

        size = max(site.size, *site.reach[np.isfinite(site.reach)], 0)
        if not abs(self.value - site.value) <= site.tolerance * size:
            note = (
                f"under {name} the value is {self.value:.7g}, and otherwise {site.value:.7g}: "
                "a custom rule returns another value than its function"
            )
            return name, abs(self.value - site.value) / (size or 1), note
        finite = np.isfinite(self.gradient[leaf])
        if matters(
            miss := scale * norm(np.where(finite, self.seeded[leaf] - self.gradient[leaf], 0))
        ):
            noun = "cotangent" if name == REVERSE else "tangent"
            note = (
                f"a {noun} of {self.seed:g} does not give {self.seed:g} times the gradient: "
                f"a custom rule ignores or misuses its {noun}"
            )
            return name, miss / max(miss, reach), note
        if self._forward_may_differ:
            alone = np.eye(1, len(site.point), leaf)[0]
            if matters(miss := np.max([self._forward_miss(sign * alone) for sign in (1, -1)])):
                note = "is not finite" if not math.isfinite(miss) else "disagrees with the gradient"
                return FORWARD, miss / max(miss, reach), f"forward mode, {FORWARD}, {note}"
        return None

    def review(self, leaf: int, report: LeafReport) -> LeafReport:
        if self.autodiff.name in report.culprits:
            return report
        resolution = report.resolution if report.verdict == PASS else self.site.tolerance
        fault = self._fault(leaf, resolution)
        if fault is None:
            return report
        culprit, error, note = fault
        culprits = (*report.culprits, culprit)
        if report.verdict == FAIL:
            return report._replace(culprits=culprits).noting(note)
        return LeafReport(report.path, FAIL, float(error), resolution, culprits, (note,))
