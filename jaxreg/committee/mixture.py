"""What the members say at some rows, in the units that they fit. NumPy's arrays or JAX's."""

from typing import Any, NamedTuple

import numpy as np

from jaxreg.committee import defaults

_TINY = 1e-150  # a share whose square does not underflow


class Mixture(NamedTuple):
    outputs: Any  # (rows, members, outputs)
    shares: Any  # (rows, members), or (1, members) for all the rows; a row's add up to 1
    within: Any  # (rows, outputs): the within-member variance

    def average(self, by_member: Any) -> Any:
        return (self.shares[..., None] * by_member).sum(1)

    @property
    def mean(self) -> Any:
        return self.average(self.outputs)

    @property
    def between(self) -> Any:
        """The between-member variance."""
        return self.average((self.outputs - self.mean[:, None]) ** 2)


class OutOfFold(NamedTuple):
    """The rows that some member left out."""

    rows: np.ndarray  # their positions
    y: np.ndarray  # as the target prepared them
    weight: np.ndarray
    left_out: np.ndarray  # (rows, members)
    outputs: np.ndarray  # (rows, members, outputs)
    variances: np.ndarray  # like `outputs`: each member's own, where it left the row out
    pools: np.ndarray  # (pools, members), a mask. A pool's members stand in for each other

    def take(self, index: Any) -> "OutOfFold":
        *by_row, pools = self
        return OutOfFold._make([*(part[index] for part in by_row), pools])

    def of_members(self, places: Any) -> "OutOfFold":
        """The rows that they left out, with them alone."""
        left_out, outputs, variances, pools = (part[:, places] for part in self[3:])
        alone = OutOfFold(*self[:3], left_out, outputs, variances, pools[pools.any(1)])
        return alone.take(left_out.any(1))

    def _in_pools(self, shares: np.ndarray) -> np.ndarray:
        """(rows, members): shares of their own pool, among those that left the row out."""
        present = (shares + _TINY) * self.left_out
        return present / np.maximum(present @ self.pools.T @ self.pools, _TINY)

    def mixture(self, shares: np.ndarray) -> Mixture:
        """Each row, by only those members that left it out."""
        shares = self._in_pools(shares) * ((shares + _TINY) @ self.pools.T @ self.pools)
        shares /= shares.sum(1, keepdims=True)
        return Mixture(self.outputs, shares, np.einsum("rm,rmo->ro", shares, self.variances))

    def standing(self, shares: np.ndarray) -> np.ndarray:
        """By row, up to 1: how well the members that left it out speak for their pools.

        Members with little share may have quite other errors and variances than the committee.
        """
        totals, present = self.pools @ shares, (self.left_out * shares) @ self.pools.T
        return np.minimum(totals, present / defaults.LEAST_FOLD_SHARE).sum(1)

    def between_all(self, shares: np.ndarray) -> np.ndarray:
        """By row and output: the variance between all the members, as at a new row."""
        mixture, in_pools = self.mixture(shares), self._in_pools(shares)
        between = mixture.between
        for pool in self.pools:
            few = Mixture(self.outputs[:, pool], in_pools[:, pool], None)
            own = (shares[None, pool] + _TINY) / np.sum(shares[pool] + _TINY)
            squares = (few.shares**2).sum(1, keepdims=True)
            # Bessel's correction. What one member alone cannot show, all of them show in part.
            free = np.maximum(1 - squares, defaults.LEAST_FREE_SHARE)
            spread = (few.between + (free - 1 + squares) * few._replace(shares=own).between) / free
            share = mixture.shares[:, pool].sum(1, keepdims=True)
            between = between + share**2 * np.maximum(squares - np.sum(own**2), 0) * spread
        return between

    def cancelling_excess(self, within: np.ndarray) -> "OutOfFold":
        """Rows whose weighted loss is about what it would be had every member left each out.

        The mean of a few members strays from their pool's. So does that of the few which left out
        some other row. That is added, each way, and the loss extrapolated back by negative weights.

        Args:
            within: each member's share of its pool.
        """
        count, moves = len(self.rows), np.zeros_like(self.outputs)
        others = self._in_pools(within)[np.random.default_rng(0).permutation(count)]
        for pool in self.pools:
            whole = Mixture(self.outputs[:, pool], within[None, pool], None)
            strays = Mixture(whole.outputs - whole.mean[:, None], others[:, pool], None).mean
            moves[:, pool] = strays[:, None]
        return self.take(np.tile(np.arange(count), 3))._replace(
            outputs=np.vstack([self.outputs, self.outputs + moves, self.outputs - moves]),
            weight=np.outer([2, -0.5, -0.5], self.weight).ravel(),
        )
