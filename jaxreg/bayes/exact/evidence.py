"""MacKay's second and third levels: the evidence at given weights, and better precisions."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.bayes.exact.curvature import Covariance, Curvature, KernelSpace, WeightSpace
from jaxreg.bayes.flat import FlatModel
from jaxreg.bayes.jacobian import Seeded, gram, quick_gram
from jaxreg.bayes.noise import AdditiveNoise, Data, Noise
from jaxreg.bayes.priors import FlatPrior, GaussianPrior

_LARGEST_CHANGE = 100.0  # of a precision, in one update
_WORTH_FLOAT32 = 1e8  # multiplications in JᵀJ


class Precisions(NamedTuple):
    prior: Array  # α, by group
    noise: Array  # β, by output


class Problem(NamedTuple):
    model: FlatModel
    data: Data
    noise: Noise
    prior: GaussianPrior
    tuned: Precisions  # booleans: False holds a precision fixed

    def objective(self, w: Array, precisions: Precisions) -> Array:
        """F, the negative log posterior up to a constant."""
        loss = self.noise.loss(self.model(w, self.data.x), self.data, precisions.noise)
        return loss + self.prior.penalty(w, precisions.prior)

    def linearize(self, w: Array, precisions: Precisions, exact: Any) -> tuple[Seeded, Curvature]:
        out = self.model(w, self.data.x)
        rows = Seeded(self.data.x, self.noise.roots(out, self.data, precisions.noise))
        if out.size < w.size and not isinstance(self.prior, FlatPrior):
            return rows, KernelSpace(self.model, w, rows, self.prior.by_input)
        network = self.model.is_mlp and len(self.model.slots) > 2
        if network and w.dtype == jnp.float64 and out.size * w.size**2 > _WORTH_FLOAT32:
            prior = self.prior.diagonal(w, precisions.prior)
            product = quick_gram(self.model, w, rows, prior, jnp.logical_not(exact))
        else:
            product = gram(self.model, w, rows)
        return rows, WeightSpace(self.model, w, product)


class Assessment(NamedTuple):
    """The Gaussian approximation to the posterior, at given weights and precisions."""

    w: Array
    precisions: Precisions
    effective_parameters: Array
    log_likelihood: Array
    log_prior: Array
    log_evidence: Array
    gap: Array  # how far the weights and precisions are from their fixed point
    covariance: Covariance


def _reestimate(precision: Array, dof: Array, spread: Array, tuned: Array) -> Array:
    """dof / spread, held back where that is unsafe."""
    eps = float(jnp.finfo(precision.dtype).eps)
    new = jnp.clip(dof / spread, precision / _LARGEST_CHANGE, precision * _LARGEST_CHANGE)
    # With no degrees of freedom left, a group is switched off (or the data are interpolated), and
    # a larger precision would change nothing. With even fewer, `dof` is only rounding error.
    new = jnp.where(dof < math.sqrt(eps), jnp.minimum(new, precision), new)
    return jnp.where(tuned & (dof > 1000 * eps), new, precision)


def assess(
    problem: Problem, w: Array, precisions: Precisions, rows: Seeded, curvature: Curvature
) -> tuple[Assessment, Array, Precisions]:
    """The evidence here, and the weights and precisions to go on from."""
    model, data, noise, prior, tuned = problem
    alpha, beta = precisions
    out = model(w, data.x)
    gradient = jax.grad(problem.objective)(w, precisions)
    inverse = curvature.invert(prior.diagonal(w, alpha), gradient)
    determined = prior.total(inverse.determined)

    new_alpha = _reestimate(alpha, determined, prior.spread(w), tuned.prior)
    new_beta = beta
    if isinstance(noise, AdditiveNoise):
        if len(beta) == 1:
            used = determined.sum(keepdims=True)
        else:
            used = inverse.covariance.leverage(model, w, rows).sum(0)
        # Residuals under the targets' own rounding mean nothing, which keeps β finite.
        limits = jnp.finfo(w.dtype)
        floor = jnp.sum(data.times * (limits.eps * data.y) ** 2, 0) + math.sqrt(limits.tiny)
        misfit = jnp.maximum(noise.misfit(out, data, beta), floor)
        new_beta = _reestimate(beta, data.times.sum(0) - used, misfit, tuned.noise)

    log_likelihood = noise.log_normalizer(data, beta) - noise.loss(out, data, beta)
    log_prior = prior.log_normalizer(w, alpha) - prior.penalty(w, alpha)
    log_volume = (w.size * math.log(2 * math.pi) - inverse.log_det) / 2
    pruned = prior.prune(w, alpha, inverse.determined)
    moves = [
        jnp.any(pruned != w).astype(w.dtype)[None],
        jnp.sqrt(jnp.abs(gradient @ inverse.newton_step))[None],  # in standard errors
        jnp.clip(determined, 0, 1) * jnp.abs(new_alpha - alpha) / jnp.where(alpha > 0, alpha, 1),
        jnp.abs(new_beta - beta) / beta,
    ]
    here = Assessment(
        w,
        precisions,
        determined.sum(),
        log_likelihood,
        log_prior,
        log_likelihood + log_prior + log_volume,
        jnp.concatenate(moves).max(),
        inverse.covariance,
    )
    return here, pruned, Precisions(new_alpha, new_beta)
