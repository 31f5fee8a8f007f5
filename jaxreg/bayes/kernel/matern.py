"""The prior over functions: a linear trend and a sum of Matérn kernels, on warped inputs.

    k(a, b) = Σ_i trend_i a_i b_i + Σ_p variance_p (1 + c₁ r + c₂ r²) exp(-r)
          r = ‖scales_p ∘ (a - b)‖

Rasmussen and Williams (2006), section 4.2. Their factor √(2ν) is part of the scales.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.stats import chi2

POLYNOMIALS = {0.5: (0.0, 0.0), 1.5: (1.0, 0.0), 2.5: (1.0, 1 / 3)}  # c₁ and c₂, by smoothness ν
# Added to r². It rounds the cusp of ν = 1/2 over a width that float64 resolves, so slopes exist.
_CUSP = 1e-8
# A random function has so many waves for each part, and these hold all but 0.03% of its variance.
_WAVES, _LOG_CHI_SQUARES = 128, (-16.0, 3.5)


class Kernel(NamedTuple):
    knots: Any  # (knots, inputs): where the warp bends
    slopes: Any  # (knots + 1, inputs): the warp's, all positive
    trend: Any  # (inputs,): the variance of each slope
    scales: Any  # (parts, inputs): inverse lengths
    variances: Any  # (parts,)
    polynomials: Any  # (parts, 2)

    def warp(self, x: Any) -> Any:
        """Rising and piecewise linear in each input. For NumPy's arrays or JAX's."""
        xp, bends = x.__array_namespace__(), self.slopes[1:] - self.slopes[:-1]
        pieces = (
            bends[k] * (xp.maximum(x, self.knots[k]) - xp.maximum(0, self.knots[k]))
            for k in range(len(self.knots))
        )
        return sum(pieces, self.slopes[0] * x)

    @property
    def metric(self) -> Any:
        """By warped input: how fast the function changes along it."""
        return (self.variances @ self.scales**2) ** 0.5

    def between(self, a: Array, b: Array) -> Array:
        """The covariances of two sets of warped rows."""
        total = (a * self.trend) @ b.T
        for part in range(len(self.variances)):
            squares = squared_distances(a * self.scales[part], b * self.scales[part])
            total += self.variances[part] * correlation(squares, self.polynomials[part])
        return total

    def variance(self, warped: Array) -> Array:
        """The diagonal of `between`."""
        at_zero = correlation(jnp.zeros_like(self.variances), self.polynomials.T)
        return warped**2 @ self.trend + self.variances @ at_zero

    def draw(self, key: Array, warped: Array) -> Array:
        """A random function from the prior, as a sum of waves (Rahimi and Recht, 2007).

        A Matérn kernel's frequencies are Gaussian, over the root of a χ² with 2ν degrees of
        freedom. Measured rows leave only the rare short waves unknown, so log χ² is covered evenly
        and the waves are weighted.
        """
        (parts, inputs), dtype, keys = self.scales.shape, warped.dtype, jax.random.split(key, 4)
        low, high = _LOG_CHI_SQUARES
        places = jnp.arange(_WAVES) + jax.random.uniform(keys[0], (parts, _WAVES), dtype)
        squares = jnp.exp(low + (high - low) * places / _WAVES)
        dof = 1 + 2 * (self.polynomials > 0).sum(1, keepdims=True)
        power = self.variances[:, None] * chi2.pdf(squares, dof) * squares * (high - low) / _WAVES
        directions = jax.random.normal(keys[1], (parts, _WAVES, inputs), dtype)
        frequencies = directions * self.scales[:, None] / jnp.sqrt(squares)[..., None]
        phases = warped @ frequencies.reshape(-1, inputs).T
        sizes = jnp.sqrt(power.ravel()) * jax.random.normal(keys[2], (2, power.size), dtype)
        slopes = jnp.sqrt(self.trend) * jax.random.normal(keys[3], (inputs,), dtype)
        return jnp.cos(phases) @ sizes[0] + jnp.sin(phases) @ sizes[1] + warped @ slopes


def squared_distances(a: Any, b: Any) -> Any:
    squares = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * (a @ b.T)
    return a.__array_namespace__().maximum(squares, 0)


def correlation(squares: Array, polynomial: Array) -> Array:
    r = jnp.sqrt(squares + _CUSP)
    return (1 + r * (polynomial[0] + r * polynomial[1])) * jnp.exp(-r)


def correlation_slope(squares: Array, polynomial: Array) -> Array:
    """In the squared distance."""
    r, (first, second) = jnp.sqrt(squares + _CUSP), polynomial
    return ((first - 1) / r + 2 * second - first - second * r) * jnp.exp(-r) / 2
