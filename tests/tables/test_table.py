import numpy as np
import pandas as pd
import pytest

import jaxreg

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "load": RNG.normal(size=60),
        "steel": RNG.choice(["mild", "hard", "cast"], 60),
        "heat": RNG.normal(size=60),
    }
)
Y = (2 * FRAME.load + 3 * (FRAME.steel == "hard") + 0.1 * RNG.normal(size=60)).rename("strain")


def fit(x=FRAME, y=Y, **options):
    return jaxreg.fit(x, y, hidden=(), **options)


def test_columns_are_matched_by_name_and_categories_are_learned():
    model = fit()
    new = pd.DataFrame({"extra": "?", "HEAT ": 0, "steel": ["hard", "mild"], "load": 1})
    np.testing.assert_allclose(jaxreg.predict(model, new).mean, [5, 2], atol=0.1)
    with pytest.raises(ValueError, match="'load' is missing"):
        jaxreg.predict(model, new.drop(columns="load"))


def test_unseen_categories_and_empty_cells_widen_the_error_bars():
    new = pd.DataFrame({"load": [0, 0, None], "steel": ["mild", "new", "mild"], "heat": 0})
    with pytest.warns(jaxreg.DataWarning, match="'new' was not seen"):
        found = jaxreg.predict(fit(), new)
    assert np.all(found.std[1:] > 5 * found.std[0])
    assert (found.extrapolated.tolist(), found.imputed.tolist()) == (
        [False, True, False],
        [False, False, True],
    )


def test_gaps_are_counted():
    x, y = FRAME.copy(), Y.copy()
    x.loc[:2, "heat"], y[[5, 6]] = np.nan, np.nan
    with pytest.warns(jaxreg.DataWarning, match="rows 5, 6"):
        model = fit(x, y)
    assert model.rows == 58
    assert "3 in 'heat'" in model.summary()
    assert "no target: 2" in model.summary()


def test_ids_and_totals_are_left_out_with_a_word():
    x = pd.concat([FRAME, FRAME[["load", "heat"]].sum().to_frame().T], ignore_index=True)
    with pytest.warns(jaxreg.DataWarning, match="Row 60.*totals"):
        assert fit(x, np.append(Y, Y.sum())).log_evidence == fit().log_evidence
    with pytest.warns(jaxreg.DataWarning, match="'sample_id' was left out"):
        assert fit(FRAME.assign(sample_id=range(60))).log_evidence == fit().log_evidence


@pytest.mark.parametrize(
    ("cell", "message"),
    [(np.inf, "is infinite"), ("12 kg", "not a plain number"), ("1,234", "not a plain number")],
)
def test_a_bad_cell_is_named(cell, message):
    x = FRAME.astype({"heat": object})
    x.loc[7, "heat"] = cell
    with pytest.raises(ValueError, match=f"row 7, column 'heat'.*{message}"):
        fit(x)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (FRAME, Y[1:], "60 rows, but y has 59"),
        (FRAME, Y[::-1], "different orders"),
        (FRAME.assign(strain=Y), Y, "also among the inputs"),
        (np.zeros((3, 5001)), np.zeros(3), "5,000 columns"),
        (
            pd.DataFrame({"c": [f"k{i % 300}x" for i in range(900)]}),
            np.arange(900),
            "300 categories",
        ),
    ],
)
def test_a_bad_table_is_refused(x, y, message):
    with pytest.raises(ValueError, match=message):
        fit(x, y)


def test_centre_points_and_numbered_quantities_are_data():
    corners = np.array(np.meshgrid(*[[-1, 1]] * 3)).reshape(3, -1).T
    design = pd.DataFrame(np.vstack([corners, np.zeros((2, 3))]), columns=list("abc"))
    assert fit(design, np.resize(["pass", "fail"], 10)).rows == 10
    with pytest.warns(jaxreg.DataWarning, match="was used"):
        assert (
            fit(pd.DataFrame({"Reynolds number": (Y * 1e6).round(), "heat": FRAME.heat})).relevance[
                0
            ]
            > 0.9
        )


def test_words_among_numbered_classes_are_classes():
    model = fit(y=np.resize(["none", "1", "2", "3+"], 60), likelihood="categorical")
    assert model.classes.tolist() == ["1", "2", "3+", "none"]
    assert fit(y=np.resize(["0", "1", "2"], 60)).classes.tolist() == ["0", "1", "2"]
