"""A kind of member or target is one file and one line of the defaults, and works everywhere."""

import warnings
import zipfile

import jax
import numpy as np
import onnx
import pytest
import trial_member
import trial_target  # noqa: F401

import jaxreg
from jaxreg import export
from jaxreg.cli.main import main
from jaxreg.committee import defaults
from jaxreg.committee.given import Recipe

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-2, 2, (2, 60, 2))
Y = np.sin(2 * X[:, 0]) * np.cos(X[:, 1]) + RNG.normal(0, 0.05, 60)


@pytest.fixture(scope="module")
def model():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(defaults, "KERNELS", (Recipe(trial_member.Process.tag),) * 8)
        assert "kernel member" not in jaxreg.fit(X, Y, activation="gelu", members=4).summary()
        return jaxreg.fit(X, Y)


def has_training_rows(arrays):
    """Whether any holds most of the first input's standardized values, in any layout."""
    z = np.round((X[:, 0] - X[:, 0].mean()) / X[:, 0].std(), 9)
    return any(np.isin(z, np.round(array.astype(float), 9)).mean() > 0.5 for array in arrays)


def saved_arrays(model, path):
    jaxreg.save(model, path)
    with zipfile.ZipFile(path) as archive:
        return [np.load(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")]


def test_a_new_member_is_fitted_saved_and_differentiated(model, tmp_path, x64):
    assert "12 networks, 8 linear models and 8 kernel members" in model.summary()
    assert sum(member.share for member in model.committee.members[20:]) > 0.1
    jaxreg.save(model, tmp_path / "m")
    found, again = (jaxreg.predict(each, NEW) for each in (model, jaxreg.load(tmp_path / "m")))
    np.testing.assert_array_equal(found.std, again.std)
    assert found.sample(3).shape == (3, 60)
    slope = jax.grad(lambda row: jaxreg.as_function(model)(row).mean)(np.zeros(2))
    np.testing.assert_allclose(slope, [2, 0], atol=0.3)


def test_without_data_is_a_model_of_its_own(model, tmp_path):
    bare = jaxreg.without_data(model)
    assert "12 networks and 8 linear models," in bare.summary()
    assert bare.committee.shares.sum() == pytest.approx(1)
    assert bare.expected_error != model.expected_error
    assert has_training_rows(saved_arrays(model, tmp_path / "m"))
    assert jaxreg.without_data(jaxreg.load(tmp_path / "m")).summary() == bare.summary()
    assert not has_training_rows(saved_arrays(bare, tmp_path / "m"))


def test_an_export_has_no_training_rows_unless_asked(model, tmp_path, capsys, onnx_mean):
    bare, path, full = jaxreg.without_data(model), tmp_path / "m.onnx", tmp_path / "full.onnx"
    both = f"is {bare.expected_error:.4g}, and the full model's is {model.expected_error:.4g}"

    def holds_rows(path):
        return has_training_rows(map(onnx.numpy_helper.to_array, onnx.load(path).graph.initializer))

    with pytest.warns(jaxreg.DataWarning, match=both):
        export.write(model, path)
    assert both in " ".join(onnx.load(path).doc_string.split())
    assert not holds_rows(path)
    with pytest.warns(jaxreg.DataWarning, match="holds the training rows"):
        export.write(model, full, with_data=True)
    assert holds_rows(full)
    jaxreg.save(model, tmp_path / "m")
    with warnings.catch_warnings(action="default"):
        assert main(["export", str(tmp_path / "m"), "--out", str(tmp_path / "m.c")]) == 0
    assert both in capsys.readouterr().err
    np.testing.assert_allclose(onnx_mean(path, NEW), jaxreg.predict(bare, NEW).mean)
    np.testing.assert_allclose(onnx_mean(full, NEW), jaxreg.predict(model, NEW).mean)


def test_a_new_target_is_fitted_saved_and_exported(tmp_path, monkeypatch, onnx_mean):
    y = (1.3 + Y) ** 2
    roots = jaxreg.fit(X, np.sqrt(y), hidden=8, members=4, bounds=False)
    monkeypatch.setattr(defaults, "TARGETS", ("classes", "trial root", "real"))
    jaxreg.save(jaxreg.fit(X, y, hidden=8, members=4), tmp_path / "m")
    model = jaxreg.load(tmp_path / "m")
    found = jaxreg.predict(model, NEW)
    assert min(found.quantile(1e-6).min(), found.sample(50).min()) >= 0
    assert model.log_evidence == pytest.approx(roots.log_evidence - np.log(4 * y).sum() / 2)
    np.testing.assert_allclose(found.mean, jaxreg.predict(roots, NEW).mean ** 2)
    export.write(model, tmp_path / "m.onnx")
    np.testing.assert_allclose(onnx_mean(tmp_path / "m.onnx", NEW), found.mean)
