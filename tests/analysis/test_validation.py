import numpy as np
import pytest

import jaxreg
from jaxreg import report
from jaxreg.analysis import validation

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.DataWarning")
RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 60))
Y = A + B + RNG.normal(0, 0.1, 60)


def test_each_fold_is_a_fit_that_never_saw_its_rows():
    x = {
        "a": A,
        "b": np.where(np.arange(60) % 3, B + 5, np.nan),
        "kind": np.resize(list("pqq"), 60),
    }
    checked = jaxreg.cross_validate(x, Y, folds=2, hidden=())
    first = np.isin(Y, checked.measured[:30])
    model = jaxreg.fit({name: values[~first] for name, values in x.items()}, Y[~first], hidden=())
    found = jaxreg.predict(model, {name: values[first] for name, values in x.items()})
    np.testing.assert_allclose(checked.predicted[:30, 0], found.mean)
    np.testing.assert_allclose(checked.log_prob[:30], found.log_prob(Y[first]))


def test_an_outlier_is_scored_but_spoils_no_other_fold():
    y = np.where(np.arange(60) == 9, 500, Y)
    checked = jaxreg.cross_validate(np.column_stack([A, B]), y, folds=3, hidden=(), members=2)
    errors = np.abs(checked.predicted - checked.measured)[:, 0]
    assert len(errors) == 60
    assert np.sort(errors)[-2] < 1 < 490 < errors.max()


def test_a_category_that_only_the_scored_rows_have_is_unseen():
    x = {"a": A, "kind": np.where(np.arange(60) == 0, "rare", np.resize(["p", "q"], 60))}
    y = A + 3 * (x["kind"] == "p") + 0.01 * B
    checked = jaxreg.cross_validate(x, y, hidden=())
    assert 0.01 < checked.quantile[checked.measured == y[0]] < 0.5


def test_the_report_says_which_folds_ran(tmp_path, monkeypatch):
    monkeypatch.setattr(validation, "_ENOUGH_TEST_ROWS", 20)
    report.write(
        jaxreg.fit(A, Y, hidden=()), jaxreg.cross_validate(A, Y, hidden=()), tmp_path / "r.html"
    )
    assert "2 of the folds ran, and scored 24 rows" in (tmp_path / "r.html").read_text("utf-8")


def test_the_report_does_not_claim_to_have_found_a_noise_that_was_given(tmp_path):
    options = {"hidden": (), "members": 2, "y_std": 1.0}
    checked = jaxreg.cross_validate(A, Y, folds=2, **options)
    report.write(jaxreg.fit(A, Y, **options), checked, tmp_path / "r.html")
    methods = (tmp_path / "r.html").read_text("utf-8").split("<h2>Methods")[1]
    assert ("were given" in methods, "noise level" in methods, "calibrated" in methods) == (
        True,
        False,
        False,
    )
