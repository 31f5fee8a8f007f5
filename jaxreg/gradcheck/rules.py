"""Faults of custom rules that one gradient does not show.

A right rule returns the function's own value, is linear in its cotangent, and agrees with forward
mode. Finite differences have already judged the gradient, so these are compared with it alone.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from jaxreg.gradcheck.autodiff import FORWARD, REVERSE, Autodiff
from jaxreg.gradcheck.differences import Site, dot, norm, random_signs
from jaxreg.gradcheck.report import FAIL, PASS, LeafReport

# Powers of two change no digit of a linear rule's result. Half precision has little room for them.
_FACTOR, _FACTOR_IN_HALF_PRECISION = 1024.0, 2.0
_MARGIN = 3  # on the resolution, as each of two results may be that far out
_ROUNDINGS = 100  # of the gradient or the value, by which two ways of working may differ


class _Fault(NamedTuple):
    culprit: str
    error: float
    note: str


class Rules:
    def __init__(self, site: Site, autodiff: Autodiff):
        self.site, self.autodiff, self.gradient = site, autodiff, site.claims[autodiff.name]
        half = autodiff.gradient.eps > np.finfo(np.float32).eps
        size, rng = _FACTOR_IN_HALF_PRECISION if half else _FACTOR, np.random.default_rng(2)
        self.scaled = {factor: autodiff(site.leaves, factor) for factor in (-size, size)}
        self.tangents = site.subject.as_given(
            [random_signs(rng, w.shape, s) for w, s in zip(site.point, site.scales, strict=True)]
        )

    def _matters(self, miss: float, leaf: int, resolution: float) -> bool:
        """`miss` is in the function's units, as the leaf's reach is. NaN matters."""
        site = self.site
        if miss <= _MARGIN * resolution * site.reach[leaf]:
            return False
        return not miss <= _ROUNDINGS * (site.jitter(leaf) * site.scales[leaf] + site.rounding)

    def _another_value(self) -> _Fault | None:
        site, name, (value, _) = self.site, self.autodiff.name, next(iter(self.scaled.values()))
        size = max([site.size, *site.reach[np.isfinite(site.reach)]])
        if abs(value - site.value) <= site.tolerance * size:
            return None
        note = (
            f"under {name} the value is {value:.7g}, and otherwise {site.value:.7g}: "
            "a custom rule returns another value than its function"
        )
        return _Fault(name, abs(value - site.value) / (size or 1), note)

    def _not_linear(self, leaf: int, resolution: float) -> _Fault | None:
        site, name, right = self.site, self.autodiff.name, self.gradient[leaf]
        noun = "cotangent" if name == REVERSE else "tangent"
        for factor, (_, gradient) in self.scaled.items():
            miss = site.scales[leaf] * norm(gradient[leaf] - right)
            if self._matters(miss, leaf, resolution):
                note = (
                    f"a {noun} of {factor:g} does not give {factor:g} times the gradient: "
                    f"a custom rule ignores or misuses its {noun}"
                )
                return _Fault(name, miss / max(miss, site.reach[leaf]), note)
        return None

    def _forward_miss(self, factors: dict[int, float]) -> float:
        """Of the slope along these leaves' tangents, each times its factor, either way."""
        misses = []
        for sign in (1, -1):
            moves = {
                leaf: np.asarray(sign * factor * self.tangents[leaf], self.tangents[leaf].dtype)
                for leaf, factor in factors.items()
            }
            claimed = sum(dot(self.gradient[leaf], t.astype(float)) for leaf, t in moves.items())
            misses.append(abs(self.autodiff.slope(self.site.leaves, moves) - claimed))
        return float(np.max(misses))

    @functools.cached_property
    def _forward_agrees(self) -> bool:
        """For all the leaves at once, each of which adds about as much to the slope."""
        factors = {leaf: 1 / (reach or 1) for leaf, reach in enumerate(self.site.reach)}
        return self._forward_miss(factors) <= self.site.tolerance

    def _forward_differs(self, leaf: int, resolution: float) -> _Fault | None:
        if self.autodiff.forward is None or self._forward_agrees:
            return None
        if not self._matters(miss := self._forward_miss({leaf: 1}), leaf, resolution):
            return None
        if math.isfinite(miss):
            note = f"forward mode, {FORWARD}, disagrees with the gradient"
            return _Fault(FORWARD, miss / max(miss, self.site.reach[leaf]), note)
        note = f"forward mode, {FORWARD}, is not finite: look for an infinite slope times zero"
        return _Fault(FORWARD, math.nan, note)

    def review(self, leaf: int, report: LeafReport) -> LeafReport:
        if self.autodiff.name in report.culprits:
            return report
        resolution = report.resolution if report.verdict == PASS else self.site.tolerance
        fault = self._another_value()
        if fault is None and math.isfinite(self.site.reach[leaf]):
            fault = self._not_linear(leaf, resolution) or self._forward_differs(leaf, resolution)
        if fault is None:
            return report
        culprits = (*report.culprits, fault.culprit)
        if report.verdict == FAIL:
            return report._replace(culprits=culprits).noting(fault.note)
        return LeafReport(
            report.path, FAIL, float(fault.error), resolution, culprits, (fault.note,)
        )
