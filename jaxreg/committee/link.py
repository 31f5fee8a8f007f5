"""From the members' latent numbers to the mean of a target with limits."""

from typing import Any, NamedTuple, Self

import numpy as np

from jaxreg.committee import defaults
from jaxreg.committee.limits import Limits, SoftScale
from jaxreg.committee.schema import saved_as

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_HAIR = 1e-6  # of the softness. With it, an onset of 0 leaves the spread whole everywhere


@saved_as("link", bend="scale", spread="spread", onset="onset")
class Link(NamedTuple):
    bend: SoftScale
    spread: Any  # of the noise on that scale, as far as it moves the mean; 0 on the plain one
    onset: Any  # the distance from a limit within which the spread dies away, as among many zeros

    @classmethod
    def plain(cls, bend: SoftScale) -> Self:
        return cls(bend, np.zeros_like(bend.softness), np.zeros_like(bend.softness))

    def mean(self, latent: Any, limits: Limits) -> Any:
        xp, median = latent.__array_namespace__(), self.bend.value(latent)
        distance = xp.maximum(xp.minimum(median - limits.low, limits.high - median), 0)
        least = _HAIR * self.bend.softness
        spread = self.spread * (xp.minimum(distance, self.onset) + least) / (self.onset + least)
        values = limits.clip(self.bend.value(latent + _NODES[:, None, None] * spread))
        return limits.clip((values * (_WEIGHTS / _WEIGHTS.sum())[:, None, None]).sum(0))

    def fitted(
        self, latent: np.ndarray, y: np.ndarray, weight: np.ndarray, limits: Limits
    ) -> "Link":
        """To these values of one target.

        For each onset, the spread gets their total right. It is never far beyond their own, as a
        wide distribution of logarithms has a huge mean. Poisson's deviance then picks the onset: it
        suits any amount's mean, and unlike the squared error it sees the small ones.
        """
        own = np.sqrt(np.average((self.bend.latent(y) - latent) ** 2, 0, weight))
        distances = limits.distance(y)
        typical = np.median(distances[distances > 0]) if distances.any() else 1.0

        def bias(link: "Link") -> float:
            return abs(weight @ (link.mean(latent, limits) - y)).item()

        def deviance(link: "Link") -> float:
            mean, total = link.mean(latent, limits), 0.0
            for end in (end for end in (limits.low, limits.high) if np.isfinite(end)):
                expected, seen = np.abs([mean - end, y - end]) + defaults.LEAST_EXPECTED * typical
                total += (weight @ (expected - seen * np.log(expected))).item()
            return total

        def unbiased(onset: float) -> "Link":
            spreads = own * defaults.SPREAD_FACTORS[:, None]
            links = (self._replace(spread=each, onset=np.array([onset])) for each in spreads)
            return min(links, key=bias)

        return min((unbiased(typical * share) for share in defaults.ONSETS), key=deviance)
