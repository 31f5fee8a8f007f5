import dataclasses
import json
import pickle
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import jaxreg
from jaxreg.committee import schema
from jaxreg.model import storage

FORMATS = Path(__file__).with_name("formats")
X = {"a": np.linspace(-1, 1, 20), "kind": np.resize(["p", "q", "q"], 20)}
Y = np.sin(3 * X["a"]) + 0.1 * np.cos(50 * X["a"])


def figures(model):
    found = jaxreg.predict(model, X)
    return [found.mean.tolist(), found.std.tolist()]


@pytest.fixture(scope="module")
def model():
    return jaxreg.fit(X, Y, hidden=3, members=3)


def test_predictions_are_identical_after_loading(model, tmp_path):
    jaxreg.save(model, tmp_path / "m")
    for copy in (jaxreg.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert (figures(copy), copy.summary()) == (figures(model), model.summary())


RELEASED = [
    pytest.param(version, name, expected, id=f"{version}-{name}")
    for version in range(1, storage.FORMAT_VERSION + 1)
    for name, expected in json.loads((FORMATS / f"{version}.json").read_text()).items()
]


@pytest.mark.filterwarnings("ignore::jaxreg.DataWarning")
@pytest.mark.parametrize(("version", "name", "expected"), RELEASED)
def test_every_released_format_opens(version, name, expected, tmp_path):
    model = jaxreg.load(FORMATS / f"{version}-{name}.jaxreg")
    jaxreg.save(model, tmp_path / "m")
    for each in (model, jaxreg.load(tmp_path / "m")):
        found = jaxreg.predict(each, expected["x"])
        for figure in ("mean", "std", "extrapolated", "imputed"):
            np.testing.assert_allclose(getattr(found, figure), expected[figure], rtol=1e-9)
        assert each.summary() == expected["summary"]


def test_a_committee_of_classifiers_saves_no_covariance():
    members = jaxreg.fit(X, Y > 0, hidden=3, members=3).committee.members
    assert [member.posterior.covariance for member in members] == [None] * 3


def test_a_field_can_be_renamed_without_changing_the_file(model, tmp_path, monkeypatch):
    class Renamed(NamedTuple):
        second: np.ndarray
        first: np.ndarray

    jaxreg.save(model, tmp_path / "m")
    for registry in ("_RECORDS", "_TAGS"):
        monkeypatch.setattr(schema, registry, dict(getattr(schema, registry)))
    schema.saved_as("layer", first="weights", second="biases")(Renamed)
    old, new = (
        m.committee.members[0].posterior.params.layers[0]
        for m in (model, jaxreg.load(tmp_path / "m"))
    )
    np.testing.assert_array_equal(new.first, old.w)


def test_an_unknown_kind_is_named(model, tmp_path):
    members = tuple(member._replace(tag="forest") for member in model.committee.members)
    committee = dataclasses.replace(model.committee, members=members)
    jaxreg.save(dataclasses.replace(model, committee=committee), tmp_path / "m")
    with pytest.raises(ValueError, match=r"newer jaxreg.*'forest'"):
        jaxreg.load(tmp_path / "m")


def test_bad_files_are_named(model, tmp_path):
    path = tmp_path / "m"
    jaxreg.save(model, path)
    whole = path.read_bytes()
    for content in (
        whole[: len(whole) // 2],
        whole[:200] + bytes(200) + whole[400:],
        b"",
        pickle.dumps(1),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a jaxreg model"):
            jaxreg.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("jaxreg.json", '{"version": 99}')
    with pytest.raises(ValueError, match="newer jaxreg"):
        jaxreg.load(path)


def test_an_interrupted_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    def interrupt(*args, **options):
        raise KeyboardInterrupt

    (tmp_path / "m").write_text("old")
    monkeypatch.setattr(storage.json, "dumps", interrupt)
    with pytest.raises(KeyboardInterrupt):
        jaxreg.save(model, tmp_path / "m")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
