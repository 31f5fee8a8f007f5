"""Each format is run in the real thing."""

import ctypes
import dataclasses
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

import jaxreg
from jaxreg import export
from jaxreg.blocks.activations import ACTIVATIONS
from jaxreg.export import matlab

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.DataWarning")
HOSTILE = "=1+1*/ \"'\\\n%}{0} é??/"
LABELS = ["=2+2", 'a"b\\', "é*/"]

FIRST_RELEASE = {
    "default": [0.285068064735, 0.127130524947],
    "targets": [0.295624012455, 31.2262624832, 0.258203962298, 65.752750107],
    "classes": [0.336815884649, 0.47188355826, 0.191300557091],
}


def needs(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"{name} is not installed")


@pytest.fixture(scope="module", params=["regression", "classes"])
def case(request):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(
        {
            HOSTILE: rng.lognormal(0, 2, 60),
            "kind": rng.choice(LABELS, 60),
            "gappy": rng.normal(size=60),
            "fixed": 1.0,
        }
    )
    y = pd.DataFrame(
        {"=y": np.log(x[HOSTILE]) + (x.kind == LABELS[0]), "z": 1e4 + x.gappy**2}
    ) + rng.normal(0, 0.1, (60, 2))
    x.loc[::7, "gappy"] = np.nan
    new = x[:8].copy()
    new.loc[1, "kind"], new.loc[2, "kind"], new.loc[3, HOSTILE], new.loc[4, HOSTILE] = (
        "unseen",
        "",
        1e4,
        np.nan,
    )
    new.loc[5, "kind"] = f"  {new.kind[5]} "
    if request.param == "classes":
        model = jaxreg.fit(x, np.take(LABELS, np.digitize(y["=y"], [-1, 1])), hidden=3, members=2)
        return model, new, jaxreg.predict(model, new).probabilities
    model = jaxreg.fit(x, y, members=3)
    return model, new, jaxreg.predict(model, new).mean


def check(case, outputs):
    """The outputs, and in the last column whether a row is outside the training range."""
    model, new, expected = case
    found = jaxreg.predict(model, new)
    np.testing.assert_allclose(outputs[:, : expected.shape[1]], expected, rtol=1e-9, atol=1e-9)
    assert outputs[:, -1].tolist() == found.extrapolated.tolist() != [False] * 8
    if model.classes is None:
        # The exact variance, with the typical within-member variance put in place of each row's.
        bars, scale = model.committee.target.bars, model.committee.target.scale
        target = dataclasses.replace(
            model.committee.target, bars=bars._replace(within=0 * bars.within)
        )
        rest = dataclasses.replace(
            model, committee=dataclasses.replace(model.committee, target=target)
        )
        typical = (
            bars.within * model.committee.typical_variance * scale**2 * bars.dof / (bars.dof - 2)
        )
        np.testing.assert_allclose(
            outputs[:, 2:4] ** 2, jaxreg.predict(rest, new).std ** 2 + typical, rtol=1e-9
        )


def run_onnx(model, x, folder):
    export.write(model, folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return np.hstack(
        pytest.importorskip("onnxruntime")
        .InferenceSession(folder / "model.onnx")
        .run(None, {"x": x})
    )


def test_onnx(case, tmp_path):
    model, new, _ = case
    kind = [
        np.nan
        if not k
        else {label: n for n, label in enumerate(model.categories["kind"])}.get(k.strip(), -1)
        for k in new.kind
    ]
    check(case, run_onnx(model, new.assign(kind=kind).to_numpy(float), tmp_path))
    described = {
        entry.key: json.loads(entry.value)
        for entry in onnx.load(tmp_path / "model.onnx").metadata_props
    }
    assert described["inputs"][1::2] == [
        {"name": "kind", "categories": sorted(LABELS)},
        {"name": "fixed", "range": [1, 1]},
    ]


@pytest.mark.parametrize("name", ["default", "targets", "classes"])
def test_a_model_of_the_first_format_is_exported_as_it_was(name, tmp_path):
    """The figures are those of the C that the first release wrote."""
    model = jaxreg.load(Path(__file__).parents[1] / f"model/formats/1-{name}.jaxreg")
    found = run_onnx(model, np.array([[0.3, 1, 0.5]]), tmp_path)[0, :-1]
    np.testing.assert_allclose(found, FIRST_RELEASE[name], rtol=1e-9)


@pytest.mark.parametrize("options", [{}, {"hidden": 6, "members": 1}])
def test_the_approximate_std_is_close_among_the_data(options, tmp_path):
    rng = np.random.default_rng(1)
    x, new = rng.uniform(-2, 2, (2, 200, 3))
    model = jaxreg.fit(x, np.sin(x[:, 0]) + x[:, 1] ** 2 / 2 + rng.normal(0, 0.1, 200), **options)
    model = jaxreg.without_data(model)
    ratios = run_onnx(model, new, tmp_path)[:, 1] / jaxreg.predict(model, new).std
    assert np.median(ratios) == pytest.approx(1, abs=0.02)
    assert np.mean(np.abs(ratios - 1) < 0.1) > 0.9


@needs("gcc")
def test_c(case, tmp_path):
    export.write(case[0], tmp_path / "my-model.c")
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-shared", "-fPIC"]
    subprocess.run(["gcc", *flags, "my-model.c", "-o", "model.so", "-lm"], cwd=tmp_path, check=True)
    library, outputs = ctypes.CDLL(tmp_path / "model.so"), np.zeros((8, 5))
    for (first, kind, *rest), out in zip(case[1].itertuples(index=False), outputs, strict=True):
        texts = (ctypes.c_char_p * 4)(None, kind.encode() or None, None, None)
        numbers = (ctypes.c_double * 4)(first, 0, *rest)
        library.my_model_predict(numbers, texts, ctypes.c_void_p(out.ctypes.data))
        out[-1] = library.my_model_outside(numbers, texts)
    check(case, outputs)


@needs("octave-cli")
def test_octave(case, tmp_path):
    export.write(case[0], tmp_path / "model.m")
    rows = "; ".join(
        f"{a}, '{kind}', {b}, {c}" for a, kind, b, c in case[1].itertuples(index=False)
    )
    (tmp_path / "run_it.m").write_text(
        f"[y, outside] = model({{{rows}}}); dlmwrite('out.csv', [y, outside], 'precision', 17)",
        "utf-8",
    )
    subprocess.run(["octave-cli", "--norc", "run_it.m"], cwd=tmp_path, check=True)
    check(case, np.loadtxt(tmp_path / "out.csv", delimiter=","))


@needs("soffice")
def test_libreoffice(case, tmp_path):
    import openpyxl

    export.write(case[0], tmp_path / "model.xlsx")
    book = openpyxl.load_workbook(tmp_path / "model.xlsx")
    assert {cell.data_type for cell in book["Predict"][1]} == {"s"}
    assert "f" not in {cell.data_type for row in book["Weights"] for cell in row}
    for row, values in enumerate(case[1].itertuples(index=False), 2):
        for column, value in enumerate(values, 1):
            cell = book["Predict"].cell(row, column)
            cell.value = None if pd.isna(value) or value == "" else value
            cell.data_type = "s" if isinstance(cell.value, str) else "n"
    book.save(tmp_path / "filled.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [
        "soffice",
        profile,
        "--headless",
        "--convert-to",
        "xlsx",
        "--outdir",
        "out",
        "filled.xlsx",
        "model.xlsx",
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    check(
        case,
        pd.read_excel(tmp_path / "out" / "filled.xlsx", engine="calamine")
        .iloc[:8, 4:]
        .to_numpy(float),
    )
    # As it was written, with its example row, it is worked out on opening too.
    example = pd.read_excel(tmp_path / "out" / "model.xlsx", engine="calamine").iloc[:1]
    np.testing.assert_allclose(
        example.iloc[0, 4], jaxreg.predict(case[0], example.iloc[:, :4].to_numpy()).mean[0, 0]
    )


SORT = """<?xml version="1.0" encoding="UTF-8"?>
<script:module xmlns:script="http://openoffice.org/2000/script" script:name="Module1"
 script:language="StarBasic">
Sub SortRows(url)
  book = StarDesktop.loadComponentFromURL(url, "_blank", 0, Array())
  Dim by(0) As New com.sun.star.table.TableSortField
  Dim options(0) As New com.sun.star.beans.PropertyValue
  by(0).IsAscending = True
  options(0).Name = "SortFields"
  options(0).Value = by()
  book.Sheets(0).getCellRangeByName("A2:D6").sort(options())
  book.calculateAll()
  book.store()
  book.close(True)
  StarDesktop.terminate()
End Sub
</script:module>
"""


@needs("soffice")
def test_sorting_the_workbook_keeps_predictions_with_their_inputs(tmp_path):
    import openpyxl

    x, path = np.linspace(0, 9, 20), tmp_path / "model.xlsx"
    model = jaxreg.fit(x, 2 * x + np.cos(9 * x), hidden=())
    export.write(model, path)
    book = openpyxl.load_workbook(path)
    for row, value in enumerate([4, 1, 5, 3, 2], 2):
        book["Predict"].cell(row, 1, value)
    book.save(path)
    office = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    subprocess.run([*office, "--terminate_after_init"], check=True, timeout=120)
    (tmp_path / "profile/user/basic/Standard/Module1.xba").write_text(SORT)
    macro = f'macro:///Standard.Module1.SortRows("{path.as_uri()}")'
    subprocess.run([*office, macro], check=True, timeout=120)
    rows = pd.read_excel(path, engine="calamine").iloc[:5].to_numpy(float)
    assert rows[:, 0].tolist() == [1, 2, 3, 4, 5]
    np.testing.assert_allclose(rows[:, 1], jaxreg.predict(model, rows[:, 0]).mean)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_every_activation_is_exported(name, tmp_path):
    x, far = np.linspace(-1, 1, 20), np.linspace(-800, 800, 2001)[:, None]
    model = jaxreg.fit(x, np.sin(3 * x), hidden=2, members=1)
    (member,) = model.committee.members
    net = dataclasses.replace(member.posterior.params, activation=name)
    members = (member._replace(posterior=member.posterior._replace(params=net)),)
    model = dataclasses.replace(
        model, committee=dataclasses.replace(model.committee, members=members)
    )
    np.testing.assert_allclose(
        run_onnx(model, far, tmp_path)[:, 0], jaxreg.predict(model, far).mean, atol=1e-9
    )


@needs("octave-cli")
def test_no_keyword_of_octave_is_taken_as_a_name():
    listed = ["octave-cli", "--norc", "--eval", r"printf('%s\n', iskeyword(){:})"]
    keywords = subprocess.run(listed, capture_output=True, text=True, check=True).stdout.split()
    assert {word for word in keywords if word[0] != "_"} - matlab._TAKEN == set() != set(keywords)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("model.py", "must end in"),
        ("my model.m", "cannot call"),
        ("tanh.m", "cannot call"),
        ("parfor.m", "cannot call"),
    ],
)
def test_bad_names_leave_no_file(case, name, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        export.write(case[0], tmp_path / name)
    assert list(tmp_path.iterdir()) == []
