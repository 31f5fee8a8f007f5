"""The linear system of some measured rows.

With K their kernel matrix and s the square roots of their noise precisions, it is B = I + s K s
(Rasmussen and Williams, 2006, section 3.4.3). A row with s = 0 is padding, and has no effect.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.bayes import linalg
from jaxreg.bayes.compiling import brief_jit
from jaxreg.bayes.kernel.matern import Kernel

# Of the kernel's variance, added to every row's noise. It keeps B well enough conditioned that
# predictions can be made in float32.
NUGGET = 1e-6


class Rows(NamedTuple):
    x: Any  # (rows, inputs)
    y: Any
    weight: Any  # a row's noise variance is the noise level over this; 0 for a row to ignore

    def take(self, index: np.ndarray) -> "Rows":
        """An index of -1 gives a row of padding."""
        return Rows(self.x[index], self.y[index], self.weight[index] * (index >= 0))


def precisions(kernel: Kernel, noise: Any, weight: Any) -> Any:
    return weight / (noise + weight * NUGGET * (kernel.variances.sum() + kernel.trend.sum()))


def root(covariances: Array, precision: Array) -> Array:
    """An upper triangular R, where R Rᵀ is the inverse of K plus the noise."""
    s = jnp.sqrt(precision)
    return s[:, None] * linalg.invert(linalg.cholesky(s[:, None] * covariances * s, s * 0 + 1))


def log_evidences(root: Array, y: Array) -> Array:
    """Of each row, given those before it. They add up to the log evidence."""
    diagonal = jnp.diagonal(root)
    logs = jnp.log(diagonal) - ((y @ root) ** 2 + jnp.log(2 * jnp.pi)) / 2
    return jnp.where(diagonal == 0, 0, logs)


def leverages(inverse: Array, precision: Array) -> Array:
    """How far each row's fit follows its own value. They add up to the effective parameters."""
    return jnp.where(precision > 0, 1 - jnp.diagonal(inverse) / precision, 0)


def precise(function: Callable[..., Any]) -> Any:
    """Jitted, with none of the rounding that accelerators otherwise allow in products."""
    return brief_jit(jax.default_matmul_precision("highest")(function))
