"""Networks, and linear models as networks with no hidden layer."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
from jax import Array

from jaxreg import bayes
from jaxreg.bayes.exact.curvature import KernelCovariance, WeightCovariance
from jaxreg.bayes.exact.low_rank import LowRankCovariance, without_rows
from jaxreg.bayes.flat import flatten, ravel
from jaxreg.bayes.jacobian import Seeded
from jaxreg.bayes.minibatch.kronecker import Block, KroneckerCovariance
from jaxreg.bayes.posterior import deviation
from jaxreg.blocks.mlp import MLP, Layer, forward, init_mlp
from jaxreg.committee import defaults
from jaxreg.committee.given import Problem, Recipe, Solver
from jaxreg.committee.members.base import Kind, Memory, Task, Trained, register
from jaxreg.committee.schema import saved_as

_METHODS = {
    KroneckerCovariance: "minibatch",
    KernelCovariance: "kernel",
    WeightCovariance: "weight-space",
}

# It runs for microseconds, so the compiler need not polish it.
_init_mlp = jax.jit(
    init_mlp,
    static_argnames=("sizes", "activation", "init"),
    compiler_options={"xla_backend_optimization_level": 0},
)


def count_weights(hidden: tuple[int, ...], inputs: int, outputs: int) -> int:
    sizes = itertools.pairwise((inputs, *hidden, outputs))
    return sum((fan_in + 1) * fan_out for fan_in, fan_out in sizes)


def batch_size(rows: int) -> int:
    return next(size for most, size in defaults.BATCH_SIZES if rows < most)


@functools.lru_cache(16)
def _adam(rate: float, steps: int) -> optax.GradientTransformation:
    """Cached, so that members share their compiled code."""
    return optax.adam(optax.cosine_decay_schedule(rate, steps))


def _prior(task: Task) -> Any:
    """A group number for each input becomes a tree of labels for the weights."""
    recipe = task.recipe
    if not isinstance(recipe.prior, np.ndarray):
        return recipe.prior
    first: Any = recipe.prior[task.transform.sources, None]
    rest: Any = recipe.prior.max() + 1 + np.arange(len(recipe.hidden) + 1)
    layers = (Layer(first, rest[0]), *(Layer(label, label) for label in rest[1:]))
    return MLP(layers, recipe.activation)


@register
class Network(Kind):
    tag = noun = "network"

    def fit(self, task: Task, on_steps: Callable[[int], None]) -> Trained:
        return Trained(self._posterior(task, on_steps))

    def _posterior(self, task: Task, on_steps: Callable[[int], None]) -> bayes.Posterior:
        recipe, solver, key = task.recipe, task.solver, jax.random.key(task.seed)
        sizes = (task.z.shape[1], *recipe.hidden, task.outputs)
        init = "nguyen-widrow" if solver.method == "trainbr" else None
        net = _init_mlp(key, sizes, activation=recipe.activation, init=init)
        options: Any = {
            "likelihood": task.likelihood,
            "sample_weight": task.weight,
            "y_std": task.y_std,
            "progress": on_steps,
        }
        if solver.method == "minibatch":
            size, epochs = batch_size(len(task.z)), solver.max_steps
            usual = defaults.MINIBATCH.hidden[0]
            rate = defaults.LEARNING_RATE * min(1, usual / max((usual, *recipe.hidden)))
            options["optimizer"] = _adam(rate, epochs * -(-len(task.z) // size))
            data = (task.z, task.y)
            return bayes.train(key, forward, net, data, epochs=epochs, batch_size=size, **options)
        posterior = bayes.fit_posterior(
            forward,
            net,
            task.z,
            task.y,
            prior=_prior(task),
            max_steps=solver.max_steps,
            patience=solver.patience,
            warmup=recipe.warmup,
            signal_to_noise=recipe.signal_to_noise,
            method=solver.method,
            **options,
        )
        if solver.patience is None and posterior.status == bayes.Status.MAX_STEPS:
            return posterior._replace(status=jax.numpy.int32(bayes.Status.ALL_STEPS))
        return posterior

    def outputs(self, params: MLP, z: Array) -> Array:
        return forward(params, z)

    def variance(self, posterior: bayes.Posterior, z: Array) -> Array:
        return bayes.predict(posterior, forward, z).function_variance.reshape(len(z), -1)

    def deviation(self, key: Array, posterior: bayes.Posterior, z: Array) -> Array:
        return deviation(key, posterior, forward, z)

    def memory(
        self, recipe: Recipe, solver: Solver, rows: int, inputs: int, outputs: int
    ) -> Memory:
        weights = count_weights(recipe.hidden, inputs, outputs)
        # The arrays that each solver keeps alive, counted: float32 for minibatches, else float64.
        if solver.method == "minibatch":
            values = defaults.COPIES_OF_WEIGHTS * weights + 4 * rows * (inputs + 3 * outputs)
            return Memory(4 * values, 32 * weights)
        size = weights if recipe.prior is None else min(weights, rows * outputs)
        by_row = 3 * inputs + 4 * sum(recipe.hidden) + 2 * outputs * (outputs + 4)
        # The smallest block of the Jacobian, and the table of which weight is in which group.
        ard = isinstance(recipe.prior, str) and recipe.prior == "ard"
        by_weight = 2 * 64 * outputs + ard * inputs / 8
        matrices = defaults.COPIES_OF_CURVATURE * size**2
        return Memory(8 * (matrices + rows * by_row + weights * by_weight), 8 * size**2)

    def method(self, posterior: bayes.Posterior) -> str | None:
        return _METHODS.get(type(posterior.covariance))

    def without_data(self, posterior: bayes.Posterior) -> bayes.Posterior:
        if not isinstance(posterior.covariance, KernelCovariance):
            return posterior
        model, fitted = flatten(forward, posterior.params)
        covariance = without_rows(posterior.covariance, model, ravel(fitted, float))
        return posterior._replace(covariance=covariance)


@register
class Linear(Network):
    tag, noun = "linear", "linear model"

    def suits(self, problem: Problem) -> bool:
        return problem.choices.hidden is None and not problem.minibatch


saved_as("mlp", layers="layers", activation="activation")(MLP)
saved_as("layer", w="weights", b="biases")(Layer)
saved_as("weight-space covariance", root="root")(WeightCovariance)
saved_as(
    "kernel covariance",
    root="root",
    prior_variance="prior_variance",
    rows="rows",
    by_input="by_input",
)(KernelCovariance)
saved_as("seeded rows", x="inputs", seeds="seeds")(Seeded)
saved_as("low-rank covariance", prior_std="prior_std", basis="basis", remaining="remaining")(
    LowRankCovariance
)
saved_as("kronecker covariance", blocks="blocks")(KroneckerCovariance)
saved_as("kronecker block", left="left", right="right", values="values")(Block)
