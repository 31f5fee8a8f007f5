"""Awkward tables, with default settings. The truth is sin(x1) + x2²/2, and x3 is irrelevant."""

import functools

import numpy as np
import pytest

import jaxreg

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.DataWarning")
NEW = np.random.default_rng(99).uniform(-2, 2, (500, 3))


def truth(x):
    return np.sin(x[:, 0]) + x[:, 1] ** 2 / 2


def draw(seed, rows=200, inputs=3, noise=0.1):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, inputs))
    return x, truth(x) + (noise(x) if callable(noise) else noise) * rng.normal(size=rows)


@functools.cache
def clean(seed, rows=200):
    return jaxreg.fit(*draw(seed, rows))


def error(model, expected=None, new=NEW):
    expected = truth(NEW) if expected is None else expected
    return np.sqrt(np.mean((jaxreg.predict(model, new).mean - expected) ** 2))


def covered(model, x, y):
    low, high = jaxreg.predict(model, x).interval(0.95)
    return (low <= y) & (y <= high)


def test_an_ordinary_table():
    models = [clean(seed) for seed in range(3)]
    assert np.mean(list(map(error, models))) <= 0.05
    for model in models:
        assert model.noise_std == pytest.approx(0.1, rel=0.15)
        assert model.relevance[2] < 0.03 * model.relevance[0]
        assert model.expected_error == pytest.approx(np.hypot(error(model), 0.1), rel=0.2)
        assert (model.converged, model.notes) == (True, ())


def test_forty_rows():
    errors = [error(clean(seed, 40)) for seed in range(6)]
    assert np.mean(errors) <= 0.15
    assert max(errors) <= 0.3


def test_pasted_rows():
    x, y = draw(0, 40)
    model = jaxreg.fit(np.tile(x, (5, 1)), np.tile(y, 5))
    assert error(model) == error(clean(0, 40))
    assert model.noise_std >= 0.05
    assert "copies" in model.summary()


def test_a_mistyped_target():
    x, y = draw(0)
    y[17] = 100
    with pytest.warns(jaxreg.DataWarning, match="row 17"):
        model = jaxreg.fit(x, y)
    assert error(model) <= 0.08
    assert "row 17" in model.summary()


def test_a_mistyped_input():
    x, y = draw(0)
    x[17, 0] *= 1000
    assert error(jaxreg.fit(x, y)) <= 1.2 * error(clean(0))


def test_no_noise():
    model = jaxreg.fit(*draw(0, noise=0))
    assert error(model) <= 0.002
    assert np.isfinite([model.noise_std, model.log_evidence, *jaxreg.predict(model, NEW).std]).all()


def test_pure_noise():
    models = [
        jaxreg.fit(draw(seed)[0], np.random.default_rng([seed, 1]).normal(size=200))
        for seed in range(3)
    ]
    assert np.mean([error(model, 0) for model in models]) <= 0.15
    assert any("No pattern" in model.summary() for model in models)


@pytest.mark.parametrize(
    ("rows", "inputs", "draws"), [(5, 3, 12), pytest.param(30, 200, 3, marks=pytest.mark.slow)]
)
def test_too_few_rows_still_cover(rows, inputs, draws):
    models = [jaxreg.fit(*draw(seed, rows, inputs)) for seed in range(draws)]
    assert np.mean([covered(model, *draw(99, 500, inputs)) for model in models]) >= 0.85


@pytest.mark.parametrize(("scale", "offset"), [(1e8, 0), (1e-8, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset):
    (x, y), expected = draw(0), jaxreg.predict(clean(0), NEW)
    found = jaxreg.predict(jaxreg.fit(x * scale + offset, y * scale + offset), NEW * scale + offset)
    # An offset of 1e9 rounds the data in their seventh decimal, which changes the solver's path.
    within = 0.01 if offset else 1e-5  # of the noise
    for gap in ((found.mean - offset) / scale - expected.mean, found.std / scale - expected.std):
        assert np.sqrt(np.mean(gap**2)) < within * 0.1


def test_constant_targets_and_columns():
    x, y = draw(0)
    found = jaxreg.predict(jaxreg.fit(x, np.full(200, 3.0)), NEW)
    np.testing.assert_allclose(found.mean, 3, rtol=1e-12)
    assert np.all(found.std < 1e-9)
    x[:, 2] = 7
    assert error(jaxreg.fit(x, y)) <= 0.06
    x[:, 2], repeated = x[:, 0], np.column_stack([NEW[:, :2], NEW[:, 0]])
    assert error(jaxreg.fit(x, y), new=repeated) <= 0.06


def test_noise_that_grows_tenfold():
    def noise(x):
        return 0.03 * 10 ** ((x[:, 0] + 2) / 4)

    x, y = draw(99, 1500, noise=noise)
    inside = np.mean([covered(jaxreg.fit(*draw(seed, noise=noise)), x, y) for seed in range(3)], 0)
    for third in (x[:, 0] < -2 / 3, x[:, 0] > 2 / 3):
        assert 0.90 <= inside[third].mean() <= 0.99


def test_a_far_query():
    found = jaxreg.predict(clean(0), [[0, 0, 0], [10, 0, 0], [0, -1000, 0]])
    assert found.extrapolated.tolist() == [False, True, True]
    assert np.all(found.std[1:] > 5 * found.std[0])


def test_an_unfinished_fit_says_so():
    with pytest.warns(jaxreg.DataWarning, match="not converged"):
        assert not jaxreg.fit(*draw(0), max_steps=2).converged


def test_the_same_seed_gives_the_same_model_with_no_setting_changed():
    import jax

    again, other = (jaxreg.fit(*draw(0, 40), seed=seed) for seed in (0, 1))
    assert error(again) == error(clean(0, 40)) != error(other)
    assert jaxreg.predict(again, NEW).mean.dtype == np.float64
    assert not jax.config.jax_enable_x64
