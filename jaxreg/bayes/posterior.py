"""The fitted posterior, and what it predicts."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg.bayes.compiling import brief_jit
from jaxreg.bayes.data import as_rows
from jaxreg.bayes.exact.curvature import Covariance
from jaxreg.bayes.exact.low_rank import LowRankCovariance
from jaxreg.bayes.flat import ApplyFn, FlatModel, flatten, ravel
from jaxreg.bayes.jacobian import Seeded
from jaxreg.bayes.minibatch.kronecker import KroneckerCovariance
from jaxreg.bayes.noise import Noise
from jaxreg.bayes.rows import capacity, head, pad
from jaxreg.bayes.status import History
from jaxreg.blocks.arguments import PyTree


class Posterior(NamedTuple):
    """A Gaussian about the most probable weights, and the precisions that the evidence chose."""

    params: PyTree
    prior_precision: Array  # α by group; a scalar for prior="single" or None
    noise_precision: Array  # β, shaped like one row of y; 1 for a classifier
    effective_parameters: Array  # γ: how many weights the data determine
    log_likelihood: Array
    log_prior: Array
    log_evidence: Array
    status: Array  # a `Status`
    steps: Array  # taken in all; the kept step may be an earlier one
    history: History
    covariance: Covariance | LowRankCovariance | KroneckerCovariance
    noise: Noise


class Predictive(NamedTuple):
    """Each is shaped like y, except that class numbers become one column for each class."""

    mean: Array  # for a classifier, the probabilities
    variance: Array  # of a new measurement, so it includes the noise
    function_variance: Array  # of apply_fn's outputs, from the uncertainty in the weights

    @property
    def std(self) -> Array:
        return self.variance**0.5


@brief_jit
def _predict(
    model: FlatModel,
    fitted: list[Array],
    covariance: Covariance,
    noise: Noise,
    beta: Array,
    x: Array,
) -> Predictive:
    w = ravel(fitted, beta.dtype)
    x = model.as_inputs(x, w.dtype)
    with jax.default_matmul_precision("highest"):
        out = model(w, x)
        each_output = jnp.tile(jnp.eye(out.shape[1], dtype=w.dtype), (len(x), 1, 1))
        spread = covariance.variance(model, w, Seeded(x, each_output))
    mean, variance = noise.predict(out, spread, beta.ravel())
    return Predictive(*(part.reshape(len(x), *beta.shape) for part in (mean, variance, spread)))


def predict(posterior: Posterior, apply_fn: ApplyFn, x: ArrayLike) -> Predictive:
    """Predictions with error bars, from the model made linear about the posterior's weights.

    The function's variance is j A⁻¹ jᵀ, with j the outputs' slope in the weights.
    """
    rows = as_rows("x", x)
    padded = rows if len(rows) == 1 else pad(rows, capacity(len(rows)), "edge")
    model, fitted = flatten(apply_fn, posterior.params)
    parts = _predict(
        model, fitted, posterior.covariance, posterior.noise, posterior.noise_precision, padded
    )
    return Predictive(*(head(part, len(rows)) for part in parts))


def deviation(key: Array, posterior: Posterior, apply_fn: ApplyFn, x: Array) -> Array:
    """One joint draw of the linearized model's outputs, less their mean: (rows, outputs)."""
    model, fitted = flatten(apply_fn, posterior.params)
    w = ravel(fitted, posterior.noise_precision.dtype)
    with jax.default_matmul_precision("highest"):
        return jax.jvp(lambda w: model(w, x), (w,), (posterior.covariance.draw(key, model, w),))[1]


@brief_jit
def _standard_errors(model: FlatModel, fitted: list[Array], covariance: Covariance) -> list[Array]:
    with jax.default_matmul_precision("highest"):
        variance = covariance.diagonal(model, ravel(fitted, jax.tree.leaves(covariance)[0].dtype))
    return model.split(jnp.sqrt(variance))


def standard_errors(posterior: Posterior, apply_fn: ApplyFn) -> PyTree:
    """Each parameter's posterior standard deviation, laid out like `posterior.params`."""
    model, fitted = flatten(apply_fn, posterior.params)
    return model.skeleton.fill(_standard_errors(model, fitted, posterior.covariance))
