import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special

import jaxreg

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-2, 2, (120, 3)), RNG.uniform(-2, 2, (400, 3))
NOISE = RNG.normal(size=120)
Y = np.sin(X[:, 0]) + 0.1 * NOISE
ONE = {"hidden": 6, "members": 1}


def error(model):
    return np.sqrt(np.mean((jaxreg.predict(model, NEW).mean - np.sin(NEW[:, 0])) ** 2))


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({**ONE, "prior": "single"}, "weight-space"),
        ({**ONE, "prior": "laplace"}, "weight-space"),
        ({**ONE, "prior": ["a", "b", "b"]}, "weight-space"),
        ({**ONE, "dtype": "float32"}, "weight-space"),
        ({"method": "trainbr"}, "weight-space"),
        ({"hidden": 60, "members": 1}, "kernel"),
        ({"method": "minibatch", "members": 1}, "minibatch"),
    ],
)
def test_each_way_of_fitting(options, method):
    model = jaxreg.fit(X, Y, **options)
    assert error(model) < 0.08
    assert model.noise_std == pytest.approx(0.1, rel=0.25)
    assert f"{method} method" in model.summary()
    if options.get("prior") == "laplace":
        assert model.relevance[1:].tolist() == [0, 0]


def test_trainbr_agrees_with_an_independent_implementation():
    import textbook

    predict, _ = textbook.trainbr(X[:, :1], Y, 10)
    ours = jaxreg.predict(jaxreg.fit(X[:, :1], Y, method="trainbr"), X[:, :1]).mean
    np.testing.assert_allclose(ours, predict(X[:, :1]), atol=0.01)


def test_a_student_likelihood_names_its_outliers():
    y = Y.copy()
    y[[3, 50, 90]] += [3, -2, 5]
    model = jaxreg.fit(X, y, likelihood="student", **ONE)
    assert model.outliers.tolist() == [3, 50, 90]
    assert error(model) < 0.08


def test_known_error_bars():
    y_std = np.where(np.arange(120) % 2, 0.01, 1.0)
    model = jaxreg.fit(X, np.sin(X[:, 0]) + y_std * NOISE, y_std=y_std, **ONE)
    assert error(model) < 0.02
    function, measured = (jaxreg.predict(model, NEW, y_std=value).std for value in (0, 0.5))
    np.testing.assert_allclose(measured, np.hypot(function, 0.5), rtol=1e-4)


def test_several_targets_with_gaps():
    y = np.column_stack([Y, np.where(X[:, 2] > 1, np.nan, 100 * X[:, 1] + 30 * NOISE[::-1])])
    model = jaxreg.fit(X, y, hidden=6, members=8)  # enough to leave out every row
    np.testing.assert_allclose(model.noise_std, [0.1, 30], rtol=0.2)
    found = jaxreg.predict(model, X)
    assert found.mean.shape == found.std.shape == y.shape
    assert np.isfinite(found.log_prob(y)).all()


def test_the_density_the_interval_and_the_std_agree():
    grid = np.linspace(-3, 3, 4001)
    found = jaxreg.predict(jaxreg.fit(X, Y, **ONE), np.zeros((len(grid), 3)))
    density, (low, high) = np.exp(found.log_prob(grid)), found.interval(0.8)
    below = integrate.cumulative_trapezoid(density, grid, initial=0)
    np.testing.assert_allclose(np.interp([low[0], high[0]], grid, below), [0.1, 0.9], atol=1e-4)
    np.testing.assert_allclose(found.cdf(grid), below, atol=1e-4)
    assert integrate.trapezoid(density * (grid - found.mean) ** 2, grid) == pytest.approx(
        found.std[0] ** 2
    )


def test_two_classes_are_calibrated():
    x = np.random.default_rng(1).uniform(-2, 2, (500, 3))
    labels = np.where(
        np.random.default_rng(2).random(500) < special.expit(2 * x[:, 0]), "yes", "no"
    )
    found = jaxreg.predict(jaxreg.fit(x, labels), NEW)
    # Even the true form, with its four parameters to fit, would lose 4 / (2 · 500) = 0.004 a row.
    true = special.expit(2 * NEW[:, :1] * [-1, 1])
    assert special.rel_entr(true, found.probabilities).sum(1).mean() < 3 * 0.004
    assert set(found.labels) == {"yes", "no"}


def test_separable_classes_stay_finite():
    def labels(x):
        return np.array(["c", "a", "b"])[np.digitize(x[:, 0], [-0.7, 0.7])]

    model = jaxreg.fit(X, labels(X), **ONE)
    found = jaxreg.predict(model, NEW)
    assert model.classes.tolist() == ["a", "b", "c"]
    assert np.mean(found.labels == labels(NEW)) > 0.93
    assert np.isfinite([model.log_evidence, *found.log_prob(labels(NEW))]).all()


def test_the_evidence_picks_the_right_inputs_and_shape():
    table = jaxreg.compare(X, Y, hidden=[(), 6], inputs=[[0], [1]], members=1)
    assert (table[0].hidden, table[0].inputs) == (6, ("x0",))
    assert error(table.best) < 0.05
    assert len(pd.DataFrame(table)) == len(str(table).splitlines()) - 1 == 4


def test_cross_validation_scores_unseen_rows():
    checked = jaxreg.cross_validate(X, NOISE, hidden=6, members=1, prior=None, max_steps=100)
    assert len(checked.measured) == 120
    assert checked.error[0] > 1.05 * NOISE.std()  # an overfitted model's training error is far less


def test_a_fit_too_large_for_memory_is_refused():
    with pytest.raises(ValueError, match=r"needs about [\d,.]+ GB.*minibatch"):
        jaxreg.fit(
            RNG.normal(size=(200_000, 3)),
            RNG.normal(size=200_000),
            hidden=(500, 500),
            members=1,
            method="exact",
        )


def test_row_counts_share_compiled_code(compilations):
    model = jaxreg.fit(X, Y, **ONE)
    whole = jaxreg.predict(model, NEW).std
    compilations.clear()
    jaxreg.fit(X[:110], Y[:110], **ONE)
    for rows in (2, 7, 100, 399):
        np.testing.assert_allclose(jaxreg.predict(model, NEW[:rows]).std, whole[:rows])
    assert compilations == []
    np.testing.assert_allclose(jaxreg.predict(model, NEW[:1]).std, whole[:1])
