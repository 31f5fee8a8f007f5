"""A new kind of member, whole: a Gaussian process of fixed scales, which needs its rows."""

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.bayes import Posterior, Status
from jaxreg.bayes.noise import NOISES
from jaxreg.bayes.status import History
from jaxreg.committee.members.base import Kind, Trained, register

NOISE = 0.01


def kernel(a, b):
    return jnp.exp(-jnp.sum((a[:, None] - b[None]) ** 2, 2) / 2)


@register
class Process(Kind):
    tag, noun, needs_data = "trial process", "kernel member", True

    def suits(self, problem):
        return not (problem.classifier or problem.choices.describe_a_network)

    def fit(self, task, on_steps):
        noise = NOISE if task.y_std is None else np.mean(task.y_std**2)
        root = np.sqrt(task.weight / noise)
        matrix = np.eye(len(root)) + root[:, None] * np.asarray(kernel(task.z, task.z)) * root
        inverse = root[:, None] * np.linalg.inv(matrix) * root
        squares = np.sum(task.y * (inverse @ task.y))
        volume = np.linalg.slogdet(matrix)[1] + task.weight.sum() * np.log(2 * np.pi * noise)
        evidence = -(squares + task.outputs * volume) / 2
        posterior = Posterior(
            params={"rows": task.z, "coefficients": inverse @ task.y},
            prior_precision=1.0,
            noise_precision=np.full(task.outputs, 1 / noise),
            effective_parameters=np.trace(np.eye(len(root)) - np.linalg.inv(matrix)),
            log_likelihood=np.nan,
            log_prior=np.nan,
            log_evidence=evidence,
            status=Status.CONVERGED,
            steps=0,
            history=History(np.array([evidence]), np.array([np.nan])),
            covariance={"inverse": inverse},
            noise=NOISES["gaussian"],
        )
        return Trained(posterior)

    def outputs(self, params, z):
        return kernel(z, params["rows"]) @ params["coefficients"]

    def variance(self, posterior, z):
        cross = kernel(z, posterior.params["rows"])
        variance = 1 - jnp.sum(cross @ posterior.covariance["inverse"] * cross, 1, keepdims=True)
        return variance * jnp.ones_like(posterior.noise_precision)

    def deviation(self, key, posterior, z):
        # Fully correlated between rows, which is enough for a trial.
        return jnp.sqrt(self.variance(posterior, z)) * jax.random.normal(key)
