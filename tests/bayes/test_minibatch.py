import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from sklearn.datasets import load_digits

import jaxreg
from jaxreg import bayes
from jaxreg.bayes.minibatch.decay import decay_state

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
X = RNG.uniform(-2, 2, (600, 3)).astype(np.float32)
TRUTH = np.sin(X[:, 0]) + X[:, 1] ** 2 / 2
Y = (TRUTH + 0.3 * RNG.normal(size=600)).astype(np.float32)
OPTIONS = {
    "optimizer": optax.adam(optax.cosine_decay_schedule(0.02, 1000)),
    "epochs": 100,
    "batch_size": 60,
}


def rmse(predicted):
    return jnp.sqrt(jnp.mean((predicted - TRUTH) ** 2))


def test_any_start_ends_at_the_same_decay_with_error_bars(compilations):
    net, found = jaxreg.init_mlp(KEY, (3, 32, 32, 1), activation="gelu"), []
    for decay in (1e-6, 1e-1):
        compilations.clear()
        found.append(
            bayes.train(
                KEY, jaxreg.forward, net, (X, Y), likelihood="gaussian", decay=decay, **OPTIONS
            )
        )
    assert compilations == []

    def error_at(l2):
        def loss(net, batch, key):
            return jaxreg.cost(net, *batch, likelihood="gaussian", l2=l2)

        fitted = jaxreg.train(KEY, loss, net, (X[60:], Y[60:]), **OPTIONS).params
        return rmse(jaxreg.forward(fitted, X)[:, 0])

    best = jax.vmap(error_at)(jnp.logspace(-5, -1, 5)).min()  # chosen with sight of the truth
    for posterior in found:
        near, far = (bayes.predict(posterior, jaxreg.forward, x) for x in (X, 10 * X))
        assert posterior.status == bayes.Status.ALL_STEPS
        assert posterior.noise_precision**-0.5 == pytest.approx(0.3, rel=0.1)
        assert rmse(near.mean) < 1.2 * best
        assert np.median(far.function_variance) > 30 * np.median(near.function_variance)
    assert abs(np.log(found[0].prior_precision / found[1].prior_precision).mean()) < np.log(2)


def test_in_a_loop_of_your_own_a_line_reaches_the_exact_precisions():
    x = (X - X.mean(0)) / X.std(0)
    y, optimizer = Y - Y.mean(), optax.chain(bayes.self_tuning_decay(1.0), optax.sgd(0.5))

    def linear(w, x):
        return x @ w

    @jax.jit
    def epoch(w, state):
        updates, state = optimizer.update(
            jax.grad(lambda w: jnp.mean((x @ w - y) ** 2) / 2)(w), state, w
        )
        return w + updates, bayes.update_decay(
            state, linear, w + updates, (x, y), likelihood="gaussian"
        )

    w, state = jnp.ones(3), optimizer.init(jnp.ones(3))
    for _ in range(40):
        w, state = epoch(w, state)
    exact, tuned = bayes.fit_posterior(linear, w, x, y, prior="single"), decay_state(state)
    assert tuned.decay[0] * 600 * tuned.noise_precision == pytest.approx(
        float(exact.prior_precision), rel=0.05
    )
    assert tuned.noise_precision == pytest.approx(float(exact.noise_precision), rel=0.2)


class Convolutional(nn.Module):
    @nn.compact
    def __call__(self, x):
        maps = nn.relu(nn.Conv(4, (3, 3), 2)(x))
        return nn.Dense(10)(maps.reshape(len(x), -1))


def test_the_matrix_free_count_is_near_the_exact_one():
    images, labels = load_digits(return_X_y=True)
    x, y, module = (
        (images[:600].reshape(-1, 8, 8, 1) / 8 - 1).astype(np.float32),
        labels[:600],
        Convolutional(),
    )
    found = bayes.train(
        KEY,
        module.apply,
        module.init(KEY, x[:1]),
        (x, y),
        likelihood="categorical",
        hold_out=0,
        **OPTIONS,
    )
    w, unravel = ravel_pytree(found.params)
    slopes = jax.jit(
        jax.vmap(jax.jacrev(lambda w, row: module.apply(unravel(w), row[None])[0]), (None, 0))
    )(w, x)
    slopes, p = (
        np.asarray(slopes, float),
        np.asarray(bayes.predict(found, module.apply, x).mean, float),
    )
    roots = (
        np.sqrt(p)[..., None] * (slopes - np.einsum("rk,rkw->rw", p, slopes)[:, None])
    ).reshape(-1, w.size)
    strengths = iter(found.prior_precision)
    prior = jax.tree.map(
        lambda v: jnp.full_like(v, next(strengths) if v.ndim > 1 else 1 / (1 + jnp.mean(v**2))),
        found.params,
    )
    curvature = roots.T @ roots
    exact = np.trace(np.linalg.solve(curvature + np.diag(ravel_pytree(prior)[0]), curvature))
    assert found.effective_parameters == pytest.approx(exact, rel=0.1)
    assert np.mean(p.argmax(1) == y) > 0.95


def test_divergence_is_a_status():
    net = jaxreg.init_mlp(KEY, (3, 32, 32, 1), activation="gelu")
    with pytest.warns(RuntimeWarning, match="diverged"):
        found = bayes.train(
            KEY, jaxreg.forward, net, (X, 1e30 * Y), likelihood="gaussian", **OPTIONS
        )
    assert found.status == bayes.Status.NOT_FINITE
