"""Bayesian regularization of any JAX model, by MacKay's evidence framework."""

from jaxreg.bayes.exact.fit import fit_posterior
from jaxreg.bayes.minibatch.decay import decay_state, self_tuning_decay, update_decay
from jaxreg.bayes.minibatch.train import train
from jaxreg.bayes.posterior import Posterior, Predictive, predict, standard_errors
from jaxreg.bayes.status import Status

__all__ = [
    "Posterior",
    "Predictive",
    "Status",
    "decay_state",
    "fit_posterior",
    "predict",
    "self_tuning_decay",
    "standard_errors",
    "train",
    "update_decay",
]
