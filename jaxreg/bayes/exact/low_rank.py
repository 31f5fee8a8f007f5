"""A kernel covariance, restated without the training rows."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.bayes.exact.curvature import KernelCovariance
from jaxreg.bayes.flat import FlatModel
from jaxreg.bayes.jacobian import Seeded, jacobian, values_per_row
from jaxreg.bayes.rows import map_blocks


class LowRankCovariance(NamedTuple):
    """A⁻¹ = S (I - U Uᵀ + U diag(remaining) Uᵀ) S, with S = diag(prior_std) and U = basis.

    A variance is then a sum of squares, with none of the kernel form's cancellation.
    """

    prior_std: Array
    basis: Array  # (weights, rank), orthonormal: the directions that the data inform
    remaining: Array  # the share of each direction's prior variance

    def variance(self, model: FlatModel, w: Array, rows: Seeded) -> Array:
        def block(rows: Seeded) -> Array:
            slopes = jacobian(model, w, rows).T * self.prior_std[None]
            along = slopes @ self.basis
            return along**2 @ self.remaining + jnp.sum((slopes - along @ self.basis.T) ** 2, 1)

        return map_blocks(block, rows, values_per_row(w, rows)).reshape(rows.seeds.shape[:2])

    def diagonal(self, model: FlatModel, w: Array) -> Array:
        return self.prior_std**2 * jnp.maximum(1 - self.basis**2 @ (1 - self.remaining), 0)

    def draw(self, key: Array, model: FlatModel, w: Array) -> Array:
        normal = jax.random.normal(key, w.shape, w.dtype)
        explained = (normal @ self.basis) * (1 - jnp.sqrt(self.remaining))
        return self.prior_std * (normal - self.basis @ explained)


def without_rows(covariance: KernelCovariance, model: FlatModel, w: Array) -> LowRankCovariance:
    """Of NumPy arrays."""
    prior_std = np.sqrt(covariance.prior_variance)
    slopes = np.asarray(jax.jit(jacobian)(model, w, covariance.rows)) * prior_std[:, None]
    basis, singular, _ = np.linalg.svd(slopes, full_matrices=False)
    return LowRankCovariance(prior_std, basis, 1 / (1 + singular**2))  # type: ignore[arg-type]
