"""Gaussian processes, against scikit-learn, autodiff, dense algebra and brute force."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import multivariate_normal
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from jaxreg.bayes.kernel import evidence, local, system, whole
from jaxreg.bayes.kernel.evidence import Part
from jaxreg.bayes.kernel.matern import POLYNOMIALS, Kernel
from jaxreg.bayes.kernel.system import Rows

pytestmark = pytest.mark.usefixtures("x64")
SMOOTHNESS, VARIANCES = np.array([0.5, 1.5, 2.5]), np.array([0.02, 0.3, 1.0])
LENGTHS = np.array([[0.7, 2], [1, 0.5], [3, 1.5]])
KERNEL = Kernel(
    knots=np.zeros((1, 2)),
    slopes=np.ones((2, 2)),
    trend=np.full(2, 0.2),
    scales=np.sqrt(2 * SMOOTHNESS[:, None]) / LENGTHS,
    variances=VARIANCES,
    polynomials=np.array([POLYNOMIALS[nu] for nu in SMOOTHNESS]),
)
PARTS = (Part(2.5, 3, 1), Part(0.5, 0.7, 0.08), Part(1.5, 1.5, 0.2))


def measured(count, seed=0):
    rng = np.random.default_rng(seed)
    x, precision = rng.uniform(-2, 2, (count, 2)), rng.uniform(50, 150, count)
    return Rows(
        x, np.sin(2 * x[:, 0]) * x[:, 1] + rng.normal(size=count) / precision**0.5, precision
    )


def peer(rows):
    parts = (
        v * kernels.Matern(each, nu=nu)
        for v, each, nu in zip(VARIANCES, LENGTHS, SMOOTHNESS, strict=True)
    )
    total = sum(parts, 0.2 * kernels.DotProduct(1e-9))
    return GaussianProcessRegressor(total, alpha=1 / rows.weight, optimizer=None).fit(*rows[:2])


def test_the_posterior_is_scikit_learns():
    rows, new = measured(70), measured(100, 1).x
    fitted, covariance, figures = whole.condition(KERNEL, rows, np.arange(70))
    mean, std = peer(rows).predict(new, return_std=True)
    np.testing.assert_allclose(fitted.mean(new), mean, atol=1e-4)
    np.testing.assert_allclose(covariance.variance(fitted, new), std**2, atol=1e-5)
    assert figures.log_evidences.sum() == pytest.approx(
        peer(rows).log_marginal_likelihood(), abs=1e-2
    )


def test_left_out_predictions_are_those_of_a_fit_without_the_group():
    rows, group = measured(30), np.random.default_rng(0).integers(0, 14, 30)
    figures = whole.condition(KERNEL, rows, group)[2]
    for out in (group == each for each in set(group)):
        mean, std = peer(rows.take(np.flatnonzero(~out))).predict(rows.x[out], return_std=True)
        np.testing.assert_allclose(figures.errors[out], rows.y[out] - mean, atol=1e-4)
        np.testing.assert_allclose(figures.variances[out], std**2, atol=1e-4)


def test_draws_have_the_posteriors_covariance():
    rows, new = measured(70), np.array([[0, 0], [0.1, 0], [3, 3], [3.3, 3]])
    fitted, covariance, _ = whole.condition(KERNEL, rows, np.arange(70))
    keys = jax.random.split(jax.random.key(0), 3000)
    draws = jax.lax.map(lambda key: covariance.deviation(key, fitted, new), keys, batch_size=100)
    true = peer(rows).predict(new, return_cov=True)[1]
    sizes = np.outer(*[np.diag(true) ** 0.5] * 2)
    np.testing.assert_allclose(np.cov(draws.T) / sizes, true / sizes, atol=0.1)


def test_the_evidences_slope_is_autodiffs():
    rng, rows = np.random.default_rng(0), measured(40)
    start = jax.device_put(evidence._start(rows.x, PARTS, 0.05))
    shapes = [(6, 2), 2, (), (3, 2), (3, 1), 2, 3, ()]
    logs = evidence._Logs(*(jnp.array(rng.normal(0, 0.3, shape)) for shape in shapes))

    def dense(logs):
        kernel, noise = start.times(logs)
        warped = kernel.warp(jnp.array(rows.x))
        noises = jnp.diag(1 / system.precisions(kernel, noise, rows.weight))
        return multivariate_normal.logpdf(
            rows.y, 0 * rows.y, kernel.between(warped, warped) + noises
        )

    value, slopes = jax.value_and_grad(dense)(logs)
    found = evidence._evidence(logs, start, rows.take(np.append(np.arange(40), [-1] * 24)))
    np.testing.assert_allclose(found[0], value, rtol=1e-8)
    np.testing.assert_allclose(found[2:], np.hstack([s.ravel() for s in slopes]), atol=1e-5)


def test_tuning_finds_the_noise_and_the_input_that_matters():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(600, 3))
    tuned = evidence.tune(
        Rows(x, np.sin(2 * x[:, 0]) + rng.normal(0, 0.2, 600), np.ones(600)), PARTS, rng
    )
    assert tuned.noise**0.5 == pytest.approx(0.2, rel=0.1)
    assert tuned.kernel.metric[0] > 3 * tuned.kernel.metric[1:].max()


@pytest.fixture(scope="module")
def both():
    with jax.enable_x64():
        rows, group = measured(1500), np.arange(1500)
        cells = local.condition(KERNEL, rows, group, np.random.default_rng(0), lambda _: None)
        return whole.condition(KERNEL, rows, group), jax.device_put(cells)


def test_local_cells_agree_with_the_whole_solve(both):
    (exact, root, figures), (cells, nearest, near_figures) = both
    new = jnp.asarray(measured(200, 1).x)
    misses = (cells.mean(new) - exact.mean(new)) ** 2 / root.variance(exact, new)
    assert misses.mean() < 0.01  # so the squared error of the function grows by under 1%
    assert np.mean((near_figures.errors - figures.errors) ** 2 / figures.variances) < 0.01
    np.testing.assert_allclose(nearest.variance(cells, new), root.variance(exact, new), rtol=0.15)
    assert near_figures.leverages.sum() == pytest.approx(figures.leverages.sum(), rel=0.02)
    keys = jax.random.split(jax.random.key(0), 1000)
    draws = jax.lax.map(lambda key: nearest.deviation(key, cells, new[:2]), keys)
    np.testing.assert_allclose(draws.var(0), nearest.variance(cells, new[:2]), rtol=0.2)


def test_the_local_mean_has_no_jumps(both):
    """Cells that disagree wildly would show any."""
    cells = both[1][0]
    cells = cells._replace(coefficients=jax.random.normal(jax.random.key(0), cells.cells.shape))
    coarse, fine = (
        np.abs(np.diff(cells.mean(np.linspace([-2, -1.9], [2, 1.7], count)))).max()
        for count in (1000, 8000)
    )
    assert fine < coarse / 5
