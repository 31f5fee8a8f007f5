import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats

import jaxreg
from jaxreg import bayes
from jaxreg.bayes import jacobian
from jaxreg.bayes.exact.curvature import KernelSpace, WeightSpace
from jaxreg.bayes.flat import flatten, ravel

pytestmark = pytest.mark.usefixtures("x64")
KEY, RNG = jax.random.key(0), np.random.default_rng(0)
X = RNG.uniform(-2, 2, (120, 2))
Y = np.sin(X[:, 0]) + 0.1 * RNG.normal(size=120)


def linearized(sizes, rows):
    model, fitted = flatten(jaxreg.forward, jaxreg.init_mlp(KEY, sizes))
    rng = np.random.default_rng(1)
    w, x = ravel(fitted, float) + 0.1, rng.normal(size=(rows, sizes[0]))
    seeded = jacobian.Seeded(x, np.tile(np.eye(sizes[-1]), (rows, 1, 1)))
    return (
        model,
        w,
        seeded,
        np.asarray(jax.jit(jax.jacrev(model.__call__))(w, x)).reshape(-1, w.size),
    )


def test_the_hand_built_jacobian_and_its_products(monkeypatch):
    monkeypatch.setattr("jaxreg.bayes.rows._BLOCK_VALUES", 1)
    model, w, rows, expected = linearized((3, 5, 4, 2), 256)
    np.testing.assert_allclose(jax.jit(jacobian.jacobian)(model, w, rows).T, expected, atol=1e-13)
    np.testing.assert_allclose(
        jax.jit(jacobian.gram)(model, w, rows), expected.T @ expected, atol=1e-10
    )
    for by_input in (True, False):
        kernel = jax.jit(jacobian.kernel, static_argnums=5)(
            model, w, np.ones(w.size), rows, rows, by_input
        )
        np.testing.assert_allclose(kernel, expected @ expected.T, atol=1e-10)


def test_the_kernel_and_weight_space_forms_agree():
    model, w, rows, full = linearized((3, 5, 4, 2), 16)
    precision = np.repeat([0.5, 2.0, 3.0], [20, 24, 10])

    def figures(space):
        inverse = space.invert(precision, w)
        spread = inverse.covariance.variance(model, w, rows._replace(x=rows.x + 1))
        return (
            inverse.log_det,
            inverse.determined.sum(),
            inverse.newton_step,
            spread,
            inverse.covariance.diagonal(model, w),
        )

    kernel = jax.jit(lambda: figures(KernelSpace(model, w, rows, True)))()
    for ours, theirs in zip(
        kernel, jax.jit(lambda: figures(WeightSpace(model, w, full.T @ full)))(), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9)


def test_the_whole_jacobian_never_exists():
    net, rows = jaxreg.init_mlp(KEY, (8, 50, 1)), 2**17
    fit = jax.jit(lambda x, y: bayes.fit_posterior(jaxreg.forward, net, x, y).params)
    compiled = fit.lower(
        jax.ShapeDtypeStruct((rows, 8), float), jax.ShapeDtypeStruct((rows,), float)
    ).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 0.7 * 8 * 501 * rows


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


def test_foresee_and_hagan():
    """On a noisy triangle wave, more hidden units bring neither more parameters nor more error."""
    x = np.linspace(0, 1, 100)
    truth = np.interp(x, [0, 0.25, 0.75, 1], [0, 1, -1, 0])
    draws = truth + 0.1 * np.random.default_rng(0).normal(size=(5, 100))
    models = [[jaxreg.fit(x, y, hidden=units, members=1) for y in draws] for units in (4, 10, 40)]
    used = [np.mean([model.effective_parameters for model in same]) for same in models]
    errors = [rms([jaxreg.predict(model, x).mean - truth for model in same]) for same in models]
    assert max(used) < 1.35 * min(used) < 16
    assert max(errors) < 1.2 * min(errors) < 0.07


def test_the_best_step_is_kept_and_similar_sizes_share_code(compilations):
    net = jaxreg.init_mlp(KEY, (2, 8, 1))
    found = bayes.fit_posterior(jaxreg.forward, net, X, Y)
    history = np.asarray(found.history.log_evidence)
    assert found.log_evidence == np.nanmax(history)
    assert found.steps <= np.nanargmax(history) + 12
    assert found.status == bayes.Status.EVIDENCE_PEAK
    compilations.clear()
    for rows in (107, 108):
        bayes.fit_posterior(jaxreg.forward, net, X[:rows], Y[:rows])
    assert compilations == []
    assert (
        bayes.fit_posterior(jaxreg.forward, net, X, Y, max_steps=3).status == bayes.Status.MAX_STEPS
    )
    assert bayes.fit_posterior(jaxreg.forward, net, X, Y * np.nan).status == bayes.Status.NOT_FINITE


@pytest.mark.parametrize("library", ["flax", "equinox"])
def test_other_libraries_with_relevance_determination(library):
    module = nn.Sequential([nn.Dense(6), jnp.tanh, nn.Dense(1)])
    apply_fn, params = {
        "flax": lambda: (module.apply, module.init(KEY, X)),
        "equinox": lambda: (
            lambda net, x: jax.vmap(net)(x),
            eqx.nn.MLP(2, 1, 6, 1, jnp.tanh, key=KEY),
        ),
    }[library]()
    found = bayes.fit_posterior(apply_fn, params, X, Y, prior="ard")
    assert found.noise_precision**-0.5 == pytest.approx(0.1, rel=0.15)
    assert found.prior_precision[1] > 100 * found.prior_precision[0]


def test_a_formula_with_no_prior_is_curve_fit():
    def wave(p, t):
        return p[0] * jnp.exp(-p[1] * t) * jnp.cos(p[2] * t + p[3]) + p[4]

    t, start = np.linspace(0, 5, 80), [1.0, 1.0, 2.7, 0, 0]
    y = np.asarray(wave([2, 0.5, 3, 0.3, 1], t)) + 0.05 * np.random.default_rng(0).normal(size=80)
    found = bayes.fit_posterior(wave, start, t, y, prior=None)
    values, covariance = optimize.curve_fit(
        lambda t, *p: np.asarray(wave(p, t)), t, y, start, xtol=1e-14, ftol=1e-14
    )
    np.testing.assert_allclose(found.params, values, rtol=1e-6)
    np.testing.assert_allclose(
        bayes.standard_errors(found, wave), np.sqrt(np.diag(covariance)), rtol=1e-5
    )


@pytest.mark.parametrize(
    ("likelihood", "within"),
    [("gaussian", 1e-8), ("student", 0.1), ("bernoulli", 0.02), ("categorical", 0.02)],
)
def test_the_evidence_is_the_integral(likelihood, within):
    """Student's t is held more loosely: its curvature is the expected one, not the observed."""
    rng, x, grid = np.random.default_rng(0), X[:, 0], np.linspace(-2, 4, 6001)
    shape = np.array([-1.0, 0, 1]) if likelihood == "categorical" else np.ones(1)
    out = grid[:, None] * x
    if likelihood == "categorical":
        y = (x[:, None] * shape + rng.gumbel(size=(120, 3))).argmax(1)
        logs = special.log_softmax(out[..., None] * shape, 2)[:, np.arange(120), y]
    elif likelihood == "bernoulli":
        y = (rng.random(120) < special.expit(x)).astype(int)
        logs = stats.bernoulli.logpmf(y, special.expit(out))
    else:
        noise = stats.norm(scale=0.5) if likelihood == "gaussian" else stats.t(4, scale=0.5)
        y = x + noise.rvs(120, random_state=rng)
        logs = noise.logpdf(y - out)
    held = {
        "prior_precision": 1.0,
        "noise_precision": 4.0 if likelihood in ("gaussian", "student") else None,
    }
    found = bayes.fit_posterior(
        lambda w, x: w * x[:, None] * shape, 0.1, x, y, likelihood=likelihood, **held
    )
    integral = special.logsumexp(logs.sum(1) + stats.norm.logpdf(grid)) + np.log(0.001)
    assert found.log_evidence == pytest.approx(integral, abs=within)


def test_float32_holds_up():
    with jax.enable_x64(False):
        found = bayes.fit_posterior(jaxreg.forward, jaxreg.init_mlp(KEY, (2, 8, 1)), X, Y)
        mean = bayes.predict(found, jaxreg.forward, X).mean
    assert mean.dtype == jnp.float32
    assert rms(mean - np.sin(X[:, 0])) < 0.04
    assert found.noise_precision**-0.5 == pytest.approx(0.1, rel=0.15)
