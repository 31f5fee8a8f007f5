import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import io

import jaxreg
from jaxreg.cli import output
from jaxreg.cli.main import main

pytestmark = pytest.mark.filterwarnings("default::jaxreg.DataWarning")
RNG = np.random.default_rng(0)
NAME = "<script>$\\x$\x1b[2J"
FRAME = pd.DataFrame({NAME: RNG.normal(size=60), "=kind": RNG.choice(["=cmd()", "b"], 60)})
FRAME["y"] = 2 * FRAME[NAME] + 0.1 * RNG.normal(size=60)
FIT = ["fit", "t.csv", "--hidden", "0", "--target"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("t.csv", index=False)
    return tmp_path


def test_fit_predict_export_and_report(folder, capsys):
    assert main([*FIT, "Y", "--out", "m", "--json", "--report", "r.html"]) == 0
    summary, model = (
        json.loads(capsys.readouterr().out),
        jaxreg.fit(FRAME.iloc[:, :2], FRAME.y, hidden=()),
    )
    assert summary["log_evidence"] == pytest.approx(model.log_evidence)
    assert (
        main(["predict", "m", "t.csv", "--out", "p.csv"])
        == main(["export", "m", "--out", "m.c"])
        == 0
    )
    written, found = pd.read_csv("p.csv"), jaxreg.predict(model, FRAME)
    assert list(written) == [NAME, "'=kind", "y", "y_mean", "y_std", "y_low", "y_high"]
    assert set(written["'=kind"]) == {"'=cmd()", "b"}
    np.testing.assert_allclose(
        written.iloc[:, 2:].T, [FRAME.y, found.mean, found.std, *found.interval()]
    )
    page = (folder / "r.html").read_text("utf-8")
    assert "<script" not in page
    assert not re.search('(src|href)="(?!data:)', page)
    assert f"{jaxreg.cross_validate(FRAME.iloc[:, :2], FRAME.y, hidden=()).error[0]:.4g}" in page


def test_a_classifier(capsys):
    assert main([*FIT, "=kind", "--out", "m", "--report", "r.html"]) == 0
    assert "\x1b" not in capsys.readouterr().out
    assert main(["predict", "m", "t.csv", "--out", "p.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("p.csv").iloc[:, -2:].sum(axis=1), 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*FIT, "z"], "'z' is missing"),
        ([*FIT, "y", "--out", "./t.csv"], "would overwrite"),
        ([*FIT, "y", "--out", "m", "--report", "m"], "would overwrite"),
        ([*FIT, "y", "--out", "nowhere/m"], "nowhere/m: No such file"),
        ([*FIT, "y", "--out", "."], "not a plain file"),
        ([*FIT, "y", "--members", "0"], "members must be"),
        (["fit", "none.xlsx", "--target", "y"], "none.xlsx: No such file"),
        (["predict", "t.csv", "t.csv", "--out", "p.csv"], "not a jaxreg model"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(arguments, message, folder, capsys):
    before = (folder / "t.csv").read_bytes()
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.read_bytes() for path in folder.iterdir()] == [before]


def test_ctrl_c_leaves_no_file(folder, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    main([*FIT, "y", "--out", "m"])
    monkeypatch.setattr(output, "_inert", interrupt)
    assert main(["predict", "m", "t.csv", "--out", "p.csv"]) == 130
    assert sorted(path.name for path in folder.iterdir()) == ["m", "t.csv"]


@pytest.mark.slow
def test_the_demo_comes_near_the_truth(capsys):
    assert main(["demo"]) == 0
    error, coverage = (
        float(re.search(rf"{label} +([\d.]+)", text)[1])
        for text in [capsys.readouterr().out]
        for label in ("new rows", "cover")
    )
    assert 0.05 < error < 0.056
    assert 91 < coverage < 98


def test_help_and_import_stay_light(request):
    program = """
import sys
from jaxreg.cli.main import make_parser
make_parser().format_help()
assert "jax" not in sys.modules
import jax, optax, jaxreg
from jax._src import xla_bridge
before, settings = {name.split(".")[0] for name in sys.modules}, dict(jax.config.values)
from jaxreg import *
assert {name.split(".")[0] for name in sys.modules} - before <= sys.stdlib_module_names
assert jax.config.values == settings and not xla_bridge.backends_are_initialized()
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=request.config.rootpath)


def test_summary_rows_stay_in_place_with_no_prediction(capsys):
    table = FRAME.set_axis(["x", "kind", "y"], axis=1)
    foot = table[["x", "y"]].agg(["mean", "std"]).rename_axis("kind").reset_index()
    pd.concat([table, foot]).to_csv("t.csv", index=False)
    for options, rows in (["--no-clean"], 62), ([], 60):
        assert main([*FIT, "y", "--ignore", "kind", "--out", "m", "--json", *options]) == 0
        assert json.loads(capsys.readouterr().out)["rows"] == rows
        assert main(["predict", "m", "t.csv", "--out", "p.csv", *options]) == 0
        assert ("Rows 62, 63" in capsys.readouterr().err) == (rows == 60)
        written = pd.read_csv("p.csv")
        assert (written.kind.tolist()[-2:], written.y_mean.count()) == (["mean", "std"], rows)


def test_files_with_no_header():
    FRAME[["y", NAME]].to_csv("t.csv", index=False, header=False)
    FRAME[[NAME]].to_csv("new.csv", index=False, header=False)
    assert main([*FIT, "1", "--no-header", "--out", "m"]) == 0
    for name in ("t.csv", "new.csv"):
        assert main(["predict", "m", name, "--out", "p.csv"]) == 1
        assert main(["predict", "m", name, "--out", "p.csv", "--no-header"]) == 0
        np.testing.assert_allclose(pd.read_csv("p.csv")["1_mean"], 2 * FRAME[NAME], atol=0.1)


def test_a_matlab_matrix_is_named_as_a_whole(capsys):
    x = RNG.normal(size=(3, 60))
    io.savemat("t.mat", {"x": x, "t": x[:2] + RNG.normal(0, 0.1, (2, 60))})
    assert main(["fit", "t.mat", "--target", "t", "--hidden", "0", "--out", "m"]) == 0
    assert main(["predict", "m", "t.mat", "--out", "p.csv"]) == 0
    np.testing.assert_allclose(pd.read_csv("p.csv")[["t_1_mean", "t_2_mean"]].T, x[:2], atol=0.15)
