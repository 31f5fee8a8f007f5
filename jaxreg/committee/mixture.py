"""What the members say at some rows, in the units that they fit. NumPy's arrays or JAX's."""

from typing import Any, NamedTuple

import numpy as np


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

    def take(self, index: Any) -> "OutOfFold":
        return OutOfFold(*(part[index] for part in self))

    def of_member(self, place: int) -> "OutOfFold":
        """The rows that it left out, with it alone."""
        by_member = (part[:, place, None] for part in (self.left_out, self.outputs, self.variances))
        return OutOfFold(self.rows, self.y, self.weight, *by_member).take(self.left_out[:, place])

    def mixture(self, shares: np.ndarray) -> Mixture:
        """Each row, by only those members that left it out."""
        shares = (shares + np.finfo(float).tiny) * self.left_out
        shares /= shares.sum(1, keepdims=True)
        return Mixture(self.outputs, shares, np.einsum("rm,rmo->ro", shares, self.variances))
