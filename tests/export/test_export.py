"""Each format is run in the real thing."""

import ctypes
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg import export
from jaxreg.blocks.activations import ACTIVATIONS
from jaxreg.export import program
from jaxreg.export.source import spell

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.DataWarning")
HOSTILE = "=1+1*/ \"'\\\n%}{0} é??/"
LABELS = ["=2+2", 'a"b\\', "é*/"]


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
    if request.param == "classes":
        model = jaxreg.fit(x, np.take(LABELS, np.digitize(y["=y"], [-1, 1])), hidden=3, members=2)
        return model, new, jaxreg.predict(model, new).probabilities
    model = jaxreg.fit(x, y, members=3)
    return model, new, jaxreg.predict(model, new).mean


def check(case, outputs):
    model, new, expected = case
    np.testing.assert_allclose(outputs[:, : expected.shape[1]], expected, rtol=1e-9, atol=1e-9)
    if model.classes is None:
        # The rows with no empty cell and no new value, for which alone it is meant to hold.
        np.testing.assert_allclose(outputs[5:7, 2:], jaxreg.predict(model, new).std[5:7], rtol=0.2)


@needs("gcc")
def test_c(case, tmp_path):
    export.write(case[0], tmp_path / "my-model.c")
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic", "-shared", "-fPIC"]
    subprocess.run(["gcc", *flags, "my-model.c", "-o", "model.so", "-lm"], cwd=tmp_path, check=True)
    predict, outputs = ctypes.CDLL(tmp_path / "model.so").my_model_predict, np.zeros((8, 4))
    for (first, kind, *rest), out in zip(case[1].itertuples(index=False), outputs, strict=True):
        texts = (ctypes.c_char_p * 4)(None, kind.encode() or None, None, None)
        predict((ctypes.c_double * 4)(first, 0, *rest), texts, ctypes.c_void_p(out.ctypes.data))
    check(case, outputs)


@needs("octave-cli")
def test_octave(case, tmp_path):
    export.write(case[0], tmp_path / "model.m")
    rows = "; ".join(
        f"{a}, '{kind}', {b}, {c}" for a, kind, b, c in case[1].itertuples(index=False)
    )
    (tmp_path / "run_it.m").write_text(
        f"dlmwrite('out.csv', model({{{rows}}}), 'precision', 17)", "utf-8"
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


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_every_activation_has_a_formula(name, x64):
    z, functions = np.linspace(-800, 800, 2001), {"max": "maximum", "min": "minimum"}
    found = eval(spell(program._ACTIVATIONS[name], str, functions, "z"), {**vars(np), "z": z})
    np.testing.assert_allclose(found, ACTIVATIONS[name].function(z), atol=1e-12)


@pytest.mark.parametrize(
    ("name", "message"),
    [("model.py", "must end in"), ("my model.m", "cannot call"), ("tanh.m", "cannot call")],
)
def test_bad_names_leave_no_file(case, name, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        export.write(case[0], tmp_path / name)
    assert list(tmp_path.iterdir()) == []
