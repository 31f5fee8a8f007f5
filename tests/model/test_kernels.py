"""Kernel members in a committee, and members of wide tables."""

import warnings

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg import export, report
from jaxreg.cli.main import main
from jaxreg.committee import defaults
from jaxreg.committee.given import Choices
from jaxreg.committee.plan import make_plan
from jaxreg.committee.projections import find_projections
from jaxreg.committee.transforms import Inputs

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-2, 2, (250, 2)), RNG.uniform(-1.8, 1.8, (500, 2))
NOISE = 0.1


def ripples(x):
    return np.sin(3 * x[:, 0] * x[:, 1]) + np.cos(4 * x[:, 0]) / 2


Y = ripples(X) + RNG.normal(0, NOISE, 250)


def error(model, x=NEW, truth=ripples):
    return np.sqrt(np.mean((jaxreg.predict(model, x).mean - truth(x)) ** 2))


@pytest.fixture(scope="module")
def model():
    return jaxreg.fit(X, Y)


def plan_for(rows, columns, outputs=1, likelihood="gaussian", **choices):
    x = np.random.default_rng(0).normal(size=(rows, columns))
    return make_plan(Choices(**choices), Inputs(x, np.ones(rows), "robust"), outputs, likelihood)


def test_kernels_help_and_the_summary_says_what_they_hold(model):
    bare = jaxreg.without_data(model)
    assert error(model) < error(bare)
    assert "4 kernel members" in model.summary()
    assert "Training rows" in model.summary()
    assert "Training rows" not in bare.summary()
    assert model.noise_std == pytest.approx(NOISE, rel=0.25)
    for member in model.committee.members[-4:]:
        assert np.isfinite(member.posterior.history.log_evidence).all()
    assert report.plot_evidence(model).lines


@pytest.mark.parametrize(
    "choices",
    [
        {"hidden": 8},
        {"activation": "tanh"},
        {"prior": "ard"},
        {"members": 1},
        {"method": "trainbr"},
    ],
)
def test_a_described_network_gets_no_kernels(choices):
    assert {recipe.kind for recipe in plan_for(100, 3, **choices).recipes} <= {"network", "linear"}


@pytest.mark.parametrize(("rows", "columns"), [(30, 3), (3000, 200), (50_000, 9), (300, 3000)])
def test_each_pool_leaves_out_every_row(rows, columns):
    plan = plan_for(rows, columns)
    for kind in ("network", "kernel"):
        places = {
            p for p, r in zip(plan.places, plan.recipes, strict=True) if r.kind.endswith(kind)
        }
        assert {place.folds for place in places} == {len(places)}


def test_float32_and_exports_give_the_same_answers(model, tmp_path, onnx_mean):
    found, function = jaxreg.predict(model, NEW[:60]), jaxreg.as_function(model)
    np.testing.assert_allclose(function(NEW[:60]).mean, found.mean, atol=NOISE / 50)
    np.testing.assert_allclose(function(NEW[:60]).std, found.std, rtol=0.01)
    assert np.isfinite(jax.grad(lambda row: function(row).mean)(X[0])).all()
    with pytest.warns(jaxreg.DataWarning, match="holds the training rows"):
        export.write(model, tmp_path / "m.onnx", with_data=True)
    mean = onnx_mean(tmp_path / "m.onnx", NEW[:60])
    np.testing.assert_allclose(mean, found.mean, atol=1e-8)


def test_the_command_says_what_it_saved(tmp_path, capsys):
    np.savetxt(
        tmp_path / "t.csv", np.column_stack([X, Y]), delimiter=",", header="a,b,y", comments=""
    )
    command = ["fit", str(tmp_path / "t.csv"), "--target", "y", "--out", str(tmp_path / "m")]
    for more, said in (([], "holds the training rows"), (["--without-data"], "leaves out")):
        with warnings.catch_warnings(action="default"):
            assert main(command + more) == 0
        assert said in capsys.readouterr().err
        assert jaxreg.load(tmp_path / "m").committee.needs_data == (not more)


@pytest.mark.slow
def test_local_kernels_work_throughout(model, monkeypatch, tmp_path):
    monkeypatch.setattr(defaults, "MOST_WHOLE_KERNEL_ROWS", 100)
    jaxreg.save(jaxreg.fit(X, Y), tmp_path / "m")
    local = jaxreg.load(tmp_path / "m")
    assert error(local) == pytest.approx(error(model), rel=0.03)
    found, exact = (jaxreg.predict(each, NEW[:3], y_std=0) for each in (local, model))
    np.testing.assert_allclose(found.std, exact.std, rtol=0.15)
    np.testing.assert_allclose(found.sample(512).std(0), found.std, rtol=0.2)
    with pytest.raises(ValueError, match="export the model without its data"):
        export.write(local, tmp_path / "m.c", with_data=True)


def test_projections_find_the_inputs_and_leak_no_value():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(600, 900))
    y = np.cos(2 * z[:, 5]) + z[:, 70] * z[:, 71] + z[:, 300] + rng.normal(0, 0.1, 600)
    chosen = find_projections(z, y[:, None], np.ones(600), 0, 0)[0] == 1
    assert {5, 70, 71, 300} <= set(np.flatnonzero(chosen.any(1)))
    noise = rng.normal(size=(600, 1))
    matrix, projected = find_projections(z, noise, np.ones(600), 0, 0)
    assert np.sum(matrix == 1) < 5  # each further one has about an even chance
    assert np.corrcoef(projected[:, 0], noise[:, 0])[0, 1] < 0.15


@pytest.mark.slow
@pytest.mark.parametrize(
    "truth", [lambda x: np.sin(2 * x[:, 7]) + x[:, 90] ** 2 / 2, lambda x: np.tanh(x.sum(1) / 10)]
)
def test_a_wide_table_is_fitted_saved_and_exported(truth, tmp_path, onnx_mean):
    x, new = np.random.default_rng(0).normal(size=(2, 400, 100))
    jaxreg.save(jaxreg.fit(x, truth(x) + RNG.normal(0, NOISE, 400)), tmp_path / "m")
    model = jaxreg.load(tmp_path / "m")
    assert error(model, new, truth) < 0.25 * truth(new).std()
    with pytest.warns(jaxreg.DataWarning):
        export.write(model, tmp_path / "m.onnx")
    mean = onnx_mean(tmp_path / "m.onnx", new)
    np.testing.assert_allclose(
        mean, jaxreg.predict(jaxreg.without_data(model), new).mean, atol=1e-8
    )


def test_known_error_bars_are_the_noise_of_new_rows():
    model = jaxreg.fit(X, Y, y_std=NOISE)
    found, given = (jaxreg.predict(model, NEW, y_std=y_std) for y_std in (None, NOISE))
    np.testing.assert_allclose(found.std, given.std, rtol=1e-3)
