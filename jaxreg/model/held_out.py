"""Cross-fitting: each member leaves some rows out, so the committee can test itself for free."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxreg.model.committee import Committee
from jaxreg.model.error_bars import SMALLEST_VARIANCE, Opinion
from jaxreg.model.members import Fitted

FOLDS = 10
_MOST_ROWS = 20_000


class HeldOut(NamedTuple):
    """For the rows that some member left out."""

    committee: Committee
    rows: np.ndarray
    weight: np.ndarray
    unseen: np.ndarray  # (members, rows)
    outputs: np.ndarray  # (members, rows, outputs)
    variances: np.ndarray

    def take(self, keep: np.ndarray) -> "HeldOut":
        by_member = (part[:, keep] for part in (self.unseen, self.outputs, self.variances))
        return HeldOut(self.committee, self.rows[keep], self.weight[keep], *by_member)

    @property
    def shares(self) -> np.ndarray:
        """(members, rows): among the members that left the row out."""
        shares = (self.committee.shares[:, None] + 1e-300) * self.unseen
        return shares / shares.sum(0)

    def vote(self, by_member: np.ndarray) -> np.ndarray:
        return np.einsum("mr,mr...->r...", self.shares, by_member)

    def opinion(self, output: int) -> Opinion:
        mean, dissent = _mean_and_scatter(self.shares, self.outputs[..., output])
        return Opinion(mean, self.vote(self.variances[..., output]), dissent)

    def gain(self, output: int, y: np.ndarray, units: np.ndarray | float = 1.0) -> float:
        """The whole committee's squared error over that seen here, with each row's in `units`.

        A row is left out by only a few members, whose mean errs by more than that of all. The
        excess is known from how much they disagree.
        """
        outputs = self.outputs[..., output]
        seen = self.weight @ ((y - self.vote(outputs)) ** 2 / units) + SMALLEST_VARIANCE
        # Lines differ from networks by design and not by chance, and every team has one.
        networks = np.array([not member.is_line for member in self.committee.members])
        shares, whole = self.shares[networks], self.committee.shares[networks]
        _, scatter = _mean_and_scatter(shares / (shares.sum(0) + 1e-300), outputs[networks])
        excess = scatter * ((shares**2).sum(0) - whole @ whole)
        return float(np.clip(1 - self.weight @ (excess / units) / seen, 0.5, 1))

    def squared_error(self, output: int, y: np.ndarray) -> float:
        """The whole committee's, on new rows."""
        seen = np.average((y - self.vote(self.outputs[..., output])) ** 2, weights=self.weight)
        return float(seen * self.gain(output, y) + SMALLEST_VARIANCE)


def _mean_and_scatter(shares: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = (shares * outputs).sum(0)
    # A few members disagree about their own mean by less than they would about that of all.
    spare = np.maximum(1 - (shares**2).sum(0), 0.35)
    return mean, (shares * (outputs - mean) ** 2).sum(0) / spare


def held_out(
    committee: Committee, fitted: Sequence[Fitted], views: np.ndarray, weight: np.ndarray
) -> HeldOut:
    unseen = np.array([f.weight == 0 for f in fitted])
    mass = committee.shares @ unseen
    rows = np.flatnonzero(mass > 1e-4)
    rows = rows[:: max(1, -(-len(rows) // _MOST_ROWS))]
    variances = np.zeros((len(fitted), len(rows), fitted[0].unseen_variance.shape[1]))
    for variance, out, f in zip(variances, unseen, fitted, strict=True):
        variance[out[rows]] = f.unseen_variance[(np.cumsum(out) - 1)[rows[out[rows]]]]
    outputs = committee.outputs(views[rows]) if len(rows) else variances
    # A row that only members with little say left out tells little about the committee.
    weight = weight[rows] * np.minimum(1, 2 * FOLDS * mass[rows])
    return HeldOut(committee, rows, weight, unseen[:, rows], outputs, variances)
