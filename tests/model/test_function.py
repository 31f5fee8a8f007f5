"""`as_function`, and the distribution that `predict` gives."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxreg
from jaxreg.committee.targets.real import StudentT

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.DataWarning")
RNG = np.random.default_rng(0)
X = {
    "tag": [f"T{row}" for row in range(50)],
    "load": RNG.uniform(100, 500, 50),
    "stone": RNG.choice(["basalt", "granite"], 50),
}
Y = np.sin(X["load"] / 100) + (X["stone"] == "granite") + RNG.normal(0, 0.003, 50)
NEW = {
    "load": [150, 320, None, 900, 200, 410],
    "stone": ["basalt", "granite", "basalt", "granite", "chalk", ""],
}
VALUES = np.array([[0] * 6, NEW["load"], [0, 1, 0, 1, -1, np.nan]], float).T
FITS = {
    "committee": (Y, {"members": 3}),
    "kernel": (Y, {"hidden": 20, "members": 1}),
    "minibatch": (Y, {"hidden": 4, "members": 2, "method": "minibatch"}),
    "two targets": (
        np.column_stack([Y, X["load"] + RNG.normal(size=50)]),
        {"hidden": 3, "members": 2},
    ),
    "two classes": (Y > 1, {"hidden": ()}),
    "a column of two classes": (Y[:, None] > 1, {"hidden": ()}),
    "three classes": (np.array(list("abc"))[np.digitize(Y, [0, 1])], {"hidden": 3, "members": 2}),
}


@pytest.fixture(scope="module", params=FITS)
def model(request):
    y, options = FITS[request.param]
    return jaxreg.fit(X, y, **options)


def test_it_is_predict_under_every_transformation(model, x64, strict):
    f = jaxreg.as_function(model)
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        found = jaxreg.predict(model, NEW)
        expected = (found.mean, found.std)
    for moments in (
        f(VALUES),
        jax.jit(f)(VALUES),
        jax.vmap(f)(VALUES),
        jax.jit(lambda f, x: f(x))(f, VALUES),
    ):
        np.testing.assert_allclose(moments, expected, rtol=1e-6, atol=1e-12)


def test_its_slopes_are_those_of_predict(model, x64):
    f, step = jaxreg.as_function(model), 0.01
    up, down = (
        jaxreg.predict(model, {"load": [320 + h], "stone": ["granite"]}) for h in (step, -step)
    )
    for figure in ("mean", "std"):
        slopes = jax.jacrev(lambda row, name=figure: getattr(f(row), name))(VALUES[1])
        expected = (getattr(up, figure) - getattr(down, figure))[0] / (2 * step)
        np.testing.assert_allclose(slopes[..., 1], expected, rtol=0.01, atol=1e-8)
    assert np.isfinite(jax.grad(lambda x: f(x).mean.sum())(VALUES)).all()


def test_float32_holds_up(model):
    found, moments = (
        jaxreg.predict(model, NEW),
        jax.jit(lambda x: jaxreg.as_function(model)(x))(VALUES),
    )
    assert moments.mean.dtype == jnp.float32
    np.testing.assert_allclose(moments, (found.mean, found.std), rtol=1e-3, atol=1e-5)


def test_float32_is_refused_where_it_would_be_wrong():
    seconds = 1.7e9 + np.linspace(0, 600, 50)
    model = jaxreg.fit({"clock": seconds}, np.sin(seconds / 100), hidden=20, members=1)
    with pytest.raises(ValueError, match=r"enable_x64.*'clock'"):
        jaxreg.as_function(model)(seconds[:, None])
    with jax.enable_x64(True):
        np.testing.assert_allclose(
            jaxreg.as_function(model)(seconds[:, None]).mean, np.sin(seconds / 100), atol=0.01
        )
        made_there = jaxreg.as_function(jaxreg.fit(X, Y, hidden=20, members=1))
    with pytest.raises(ValueError, match="made there"):
        made_there(VALUES)


def test_a_function_kept_in_float32_spoils_no_use_in_float64():
    model = jaxreg.fit(X, Y, hidden=())
    f = jaxreg.as_function(model)
    kept = jax.jit(f)
    narrow = kept(VALUES).std
    with jax.enable_x64(True):
        wide = jax.jit(lambda x: f(x).std)(VALUES)
    np.testing.assert_allclose(wide, jaxreg.predict(model, NEW).std, rtol=1e-12)
    np.testing.assert_allclose(narrow, wide, rtol=1e-4)


def test_two_classes_are_shaped_like_y():
    for y in (Y > 1, Y[:, None] > 1):
        assert jaxreg.predict(jaxreg.fit(X, y, hidden=()), X).std.shape == y.shape


def test_without_data_predicts_alike(model):
    found, bare = (jaxreg.predict(each, NEW) for each in (model, jaxreg.without_data(model)))
    np.testing.assert_allclose((bare.mean, bare.std), (found.mean, found.std), rtol=1e-5)


def test_draws_have_the_functions_distribution(model):
    found = jaxreg.predict(model, NEW)
    if model.classes is not None:
        with pytest.raises(ValueError, match="sample is for regression"):
            found.sample(5)
        return
    function = jaxreg.predict(model, NEW, y_std=0)
    for each in (model, jaxreg.without_data(model)):
        draws = jaxreg.predict(each, NEW).sample(4000)
        assert draws.shape == (4000, *found.mean.shape)
        for level in (0.05, 0.5, 0.8):
            np.testing.assert_allclose(
                np.mean(draws < function.quantile(level), 0), level, atol=0.03
            )


def test_draws_are_joint():
    x = np.linspace(0, 1, 40)
    model = jaxreg.fit(x, 2 * x + RNG.normal(0, 0.1, 40), hidden=())
    grid = np.linspace(-1, 2, 1500)
    draws = jaxreg.predict(model, grid).sample(70, seed=3)
    np.testing.assert_allclose(np.diff(draws, 2), 0, atol=1e-12)  # each is a straight line
    np.testing.assert_allclose(jaxreg.predict(model, grid[5:7]).sample(70, seed=3), draws[:, 5:7])
    assert len(np.unique(draws[:, 0])) == 70
    assert not np.allclose(jaxreg.predict(model, grid).sample(70, seed=4), draws)


def test_a_known_error_bar_is_added_as_it_is():
    model = jaxreg.fit(X, Y, members=3)
    function = jaxreg.predict(model, NEW, y_std=0).std
    for y_std in (0.01, 1e4):
        found = jaxreg.predict(model, NEW, y_std=y_std)
        np.testing.assert_allclose(found.std, np.hypot(function, y_std))
        np.testing.assert_allclose(found.cdf(found.quantile(0.1)), 0.1)
    np.testing.assert_allclose(found.quantile(0.975) - found.mean, 1.96e4, rtol=1e-4)


@pytest.mark.parametrize("dof", [3.0, 5.0, 30.0])
@pytest.mark.parametrize("y_std", [0.3, 1, 2, 5])
def test_intervals_with_a_known_error_bar_are_those_of_the_sum(dof, y_std):
    high = StudentT(*np.array([0, 1, dof]).reshape(3, 1, 1)).plus_gaussian(y_std).quantile(0.975)
    function = stats.t.ppf((np.arange(100_000) + 0.5) / 100_000, dof)
    below = stats.norm.cdf((high.item() - function) / y_std).mean()
    assert 0.9745 < below < 0.981  # a t in place of the sum errs on the wide side


def test_bad_arguments_are_named():
    model = jaxreg.fit(X, Y, hidden=())
    assert model.categories == {"stone": ("basalt", "granite")}
    with pytest.raises(ValueError, match=r"shape \(rows, 3\)"):
        jaxreg.as_function(model)(VALUES[:, 1:])
    with pytest.raises(ValueError, match="taken by position"):
        jaxreg.as_function(model)(pd.DataFrame(VALUES, columns=["tag", "stone", "load"]))
    with pytest.raises(ValueError, match="broadcast"):
        jaxreg.as_function(model)(VALUES[0], np.ones(2))
    with pytest.raises(ValueError, match="must determine every weight"):
        jaxreg.fit({"load": X["load"], "fixed": np.ones(50)}, Y, hidden=(), prior=None)
    with pytest.raises(ValueError, match="between 0 and 1"):
        jaxreg.predict(model, NEW).quantile(90)
    with pytest.raises(TypeError, match="hiden"):
        jaxreg.fit(X, Y, hiden=3)
    assert inspect.signature(jaxreg.fit).parameters["prior"].default == "auto"
