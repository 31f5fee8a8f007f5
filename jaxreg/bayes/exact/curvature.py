"""The posterior precision A = JᵀJ + diag(α), in weight space or as a kernel between rows.

J's seeds are the roots of the loss's curvature, so the noise precisions are already inside it.
Both forms answer the same questions. Each is cubic in its own size, so the smaller is used.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.bayes.flat import FlatModel
from jaxreg.bayes.jacobian import Seeded, jacobian, kernel, values_per_row
from jaxreg.bayes.linalg import cholesky, invert, log_det, solve
from jaxreg.bayes.rows import map_blocks


class WeightCovariance(NamedTuple):
    """A⁻¹ = root rootᵀ."""

    root: Array

    def variance(self, model: FlatModel, w: Array, rows: Seeded) -> Array:
        """j A⁻¹ jᵀ for each row and seed."""

        def block(rows: Seeded) -> Array:
            return jnp.sum((jacobian(model, w, rows).T @ self.root) ** 2, 1)

        return map_blocks(block, rows, values_per_row(w, rows)).reshape(rows.seeds.shape[:2])

    def leverage(self, model: FlatModel, w: Array, rows: Seeded) -> Array:
        """`variance` at the training rows."""
        return self.variance(model, w, rows)

    def diagonal(self, model: FlatModel, w: Array) -> Array:
        return jnp.sum(self.root**2, 1)

    def draw(self, key: Array, model: FlatModel, w: Array) -> Array:
        """From a Gaussian about 0 with this covariance."""
        return self.root @ jax.random.normal(key, w.shape, w.dtype)


def _linearized(model: FlatModel, w: Array, rows: Seeded) -> tuple[Callable, Callable]:
    """The products with J and with Jᵀ."""
    _, push = jax.linearize(lambda w: jnp.sum(rows.seeds * model(w, rows.x)[:, None], 2).ravel(), w)
    return push, lambda vector: jax.linear_transpose(push, w)(vector)[0]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class KernelCovariance:
    """A⁻¹ = V - V Jᵀ root rootᵀ J V, with V = diag(prior_variance) and J at `rows`."""

    root: Array
    prior_variance: Array
    rows: Seeded
    by_input: bool = dataclasses.field(metadata={"static": True})  # see `jacobian.kernel`

    def variance(self, model: FlatModel, w: Array, rows: Seeded) -> Array:
        def block(rows: Seeded) -> Array:
            before = self.prior_variance @ jacobian(model, w, rows) ** 2
            cross = kernel(model, w, self.prior_variance, rows, self.rows, self.by_input)
            return jnp.maximum(before - jnp.sum((cross @ self.root) ** 2, 1), 0)

        return map_blocks(block, rows, values_per_row(w, rows)).reshape(rows.seeds.shape[:2])

    def leverage(self, model: FlatModel, w: Array, rows: Seeded) -> Array:
        return 1 - jnp.sum(self.root**2, 1).reshape(rows.seeds.shape[:2])

    def diagonal(self, model: FlatModel, w: Array) -> Array:
        share = dataclasses.replace(self, by_input=False).determined(model, w)
        return self.prior_variance * jnp.maximum(1 - share, 0)

    def draw(self, key: Array, model: FlatModel, w: Array) -> Array:
        # Matheron's rule: a draw from the prior, less what its noisy values at the rows explain.
        weight_key, noise_key = jax.random.split(key)
        before = jnp.sqrt(self.prior_variance) * jax.random.normal(weight_key, w.shape, w.dtype)
        push, pull = _linearized(model, w, self.rows)
        seen = push(before) + jax.random.normal(noise_key, self.root.shape[:1], w.dtype)
        return before - self.prior_variance * pull(self.root @ (seen @ self.root))

    def determined(self, model: FlatModel, w: Array) -> Array:
        # γ_j = v_j ∂ log det(I + K) / ∂v_j. With `by_input`, only sums over a unit are right.
        _, pull = jax.vjp(
            lambda v: kernel(model, w, v, self.rows, self.rows, self.by_input),
            self.prior_variance,
        )
        return self.prior_variance * pull(self.root @ self.root.T)[0]


Covariance = WeightCovariance | KernelCovariance


class Inverse(NamedTuple):
    covariance: Covariance
    log_det: Array  # of A
    determined: Array  # γ by weight: 1 - α_j (A⁻¹)_jj
    newton_step: Array  # A⁻¹ gradient


class WeightSpace:
    def __init__(self, model: FlatModel, w: Array, gram: Array):
        self.model, self.w, self.gram = model, w, gram

    def solve(self, diagonal: Array, gradient: Array) -> Array:
        """(JᵀJ + diag(diagonal))⁻¹ gradient."""
        return solve(cholesky(self.gram, diagonal), gradient)

    def invert(self, precision: Array, gradient: Array) -> Inverse:
        factor = cholesky(self.gram, precision)
        root = invert(factor)
        covariance = WeightCovariance(root)
        determined = 1 - precision * covariance.diagonal(self.model, self.w)
        return Inverse(covariance, log_det(factor), determined, solve(factor, gradient))


class KernelSpace:
    def __init__(self, model: FlatModel, w: Array, rows: Seeded, by_input: bool):
        self.model, self.w, self.rows, self.by_input = model, w, rows, by_input

    def _factor_and_solve(self, diagonal: Array, gradient: Array) -> tuple[Array, Array]:
        """Woodbury's identity, through the factor of I + J diag(1 / diagonal) Jᵀ."""
        matrix = kernel(self.model, self.w, 1 / diagonal, self.rows, self.rows, self.by_input)
        factor = cholesky(matrix, jnp.ones(len(matrix), matrix.dtype))
        push, pull = _linearized(self.model, self.w, self.rows)
        explained = pull(solve(factor, push(gradient / diagonal)))
        return factor, (gradient - explained) / diagonal

    def solve(self, diagonal: Array, gradient: Array) -> Array:
        return self._factor_and_solve(diagonal, gradient)[1]

    def invert(self, precision: Array, gradient: Array) -> Inverse:
        factor, step = self._factor_and_solve(precision, gradient)
        root = invert(factor)
        covariance = KernelCovariance(root, 1 / precision, self.rows, self.by_input)
        determined = covariance.determined(self.model, self.w)
        return Inverse(covariance, log_det(factor) + jnp.log(precision).sum(), determined, step)


Curvature = WeightSpace | KernelSpace
