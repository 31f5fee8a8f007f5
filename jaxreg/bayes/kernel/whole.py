"""A kernel's posterior, from one solve on all the rows."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.bayes.kernel import system
from jaxreg.bayes.kernel.matern import Kernel
from jaxreg.bayes.kernel.system import Rows
from jaxreg.bayes.rows import capacity

_AT_ONCE = 64  # rows, whose covariances stay in the cache: four times as quick as 1,024


class Expansion(NamedTuple):
    """The mean: a sum of kernels, one on each training row."""

    kernel: Kernel
    rows: Any  # warped
    coefficients: Any

    def mean(self, x: Array) -> Array:
        def at(warped: Array) -> Array:
            return self.kernel.between(warped, self.rows) @ self.coefficients

        warped = self.kernel.warp(x)
        if len(x) <= _AT_ONCE:
            return at(warped)
        return jax.lax.map(lambda row: at(row[None])[0], warped, batch_size=_AT_ONCE)


class RootCovariance(NamedTuple):
    root: Any  # as `system.root` gives it
    precision: Any  # of each row's noise

    def variance(self, fitted: Expansion, x: Array) -> Array:
        return variance(fitted.kernel, fitted.rows, self.root, fitted.kernel.warp(x))

    def deviation(self, key: Array, fitted: Expansion, x: Array) -> Array:
        key, errors = noise_draw(key, self.precision)
        return deviation(key, fitted.kernel, fitted.rows, self.root, errors, fitted.kernel.warp(x))


def variance(kernel: Kernel, rows: Array, root: Array, warped: Array) -> Array:
    explained = ((kernel.between(warped, rows) @ root) ** 2).sum(1)
    return jnp.maximum(kernel.variance(warped) - explained, 0)


def noise_draw(key: Array, precision: Array) -> tuple[Array, Array]:
    """A key for the function, and an error for each row."""
    key, other = jax.random.split(key)
    normal = jax.random.normal(other, precision.shape, precision.dtype)
    return key, normal / jnp.sqrt(jnp.where(precision > 0, precision, 1))


def deviation(
    key: Array, kernel: Kernel, rows: Array, root: Array, errors: Array, warped: Array
) -> Array:
    """A draw from the prior, less what its own noisy rows would show (Matheron's rule)."""
    shown = root @ ((kernel.draw(key, rows) + errors) @ root)
    return kernel.draw(key, warped) - kernel.between(warped, rows) @ shown


class Figures(NamedTuple):
    """By row, and 0 for one with no weight."""

    errors: Any  # the value, less its prediction with the row's whole group left out
    variances: Any  # of the function, likewise
    log_evidences: Any
    leverages: Any


@system.precise
def _solve(kernel: Kernel, rows: Rows) -> tuple[Array, ...]:
    root = system.root(kernel.between(rows.x, rows.x), rows.weight)
    diagonal = (root**2).sum(1)
    return root, root @ (rows.y @ root), diagonal, system.log_evidences(root, rows.y)


def solve(kernel: Kernel, rows: Rows, group: np.ndarray) -> tuple[np.ndarray, np.ndarray, Figures]:
    """The root, the coefficients and the figures of warped rows, whose weights are precisions.

    With C⁻¹ = R Rᵀ and a = C⁻¹y, a group g that is left out has the covariance ((C⁻¹)_gg)⁻¹, and
    errors of that times a_g.
    """
    root, a, diagonal, log_evidences = jax.device_get(_solve(kernel, rows))
    real = np.flatnonzero(rows.weight > 0)
    errors, variances, leverages = np.zeros((3, len(a)))
    errors[real], variances[real] = a[real] / diagonal[real], 1 / diagonal[real]
    real = real[np.argsort(group[real], kind="stable")]
    _, firsts, sizes = np.unique(group[real], return_index=True, return_counts=True)
    for size in np.unique(sizes[sizes > 1]):
        together = real[firsts[sizes == size, None] + np.arange(size)]
        covariances = np.linalg.inv(root[together] @ root[together].swapaxes(1, 2))
        errors[together] = np.einsum("gij,gj->gi", covariances, a[together])
        variances[together] = np.einsum("gii->gi", covariances)
    variances[real] = np.maximum(variances[real] - 1 / rows.weight[real], 0)
    leverages[real] = 1 - diagonal[real] / rows.weight[real]
    return root, a, Figures(errors, variances, log_evidences, leverages)


def condition(
    kernel: Kernel, rows: Rows, group: np.ndarray
) -> tuple[Expansion, RootCovariance, Figures]:
    """On warped rows, whose weights are precisions."""
    count = len(rows.y)
    index = np.pad(np.arange(count), (0, capacity(count) - count), constant_values=-1)
    rows = rows.take(index)
    root, coefficients, figures = solve(kernel, rows, group[index])
    figures = Figures(*(part[:count] for part in figures))
    return Expansion(kernel, rows.x, coefficients), RootCovariance(root, rows.weight), figures
