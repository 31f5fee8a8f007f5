"""What is left out or reinterpreted, and what must not be."""

import itertools

import numpy as np
import pandas as pd
import pytest

import jaxreg
from jaxreg.tables.table import read_table

RNG = np.random.default_rng(3)
ROWS = 50
X = pd.DataFrame({"load": RNG.uniform(5, 9, ROWS), "heat": RNG.normal(0, 30, ROWS)})
Y = (X.load + X.heat / 30 + RNG.normal(0, 0.1, ROWS)).rename("wear")


def read(x, y=Y, likelihood=None, clean=True):
    table = read_table(x, y, likelihood, None, None, clean)
    return table, " ".join(note.text for note in table.notes if note.warn)


def column(values, name="c", clean=True):
    table, warned = read(X.assign(**{name: np.resize(values, ROWS)}), clean=clean)
    return table.schema.inputs[-1], warned


def left_out(table):
    return np.flatnonzero(table.given.row < 0).tolist()


STATISTICS = {
    "Total": "sum",
    "Average": "mean",
    "Std. dev.": "std",
    "MIN": "min",
    "Maximum:": "max",
    "n": "count",
    "Median": "median",
}


@pytest.mark.parametrize("seed", range(30))
def test_any_mix_of_labelled_summaries_is_left_out(seed):
    rng, data = np.random.default_rng(seed), pd.concat([X, Y], axis=1)
    labels = rng.permutation(list(STATISTICS))[: rng.integers(1, 8)].tolist()
    foot = data.agg([STATISTICS[label] for label in labels]).set_axis(labels)
    whole = pd.concat([data.set_axis([f"S{i}" for i in range(ROWS)]), foot.round(seed % 3 + 1)])
    whole = whole.reset_index() if seed % 2 else whole
    table, warned = read(whole.drop(columns="wear"), whole.wear)
    assert left_out(table) == list(range(ROWS, len(whole)))
    assert str(whole.index[-1]) in warned
    assert left_out(read(whole.drop(columns="wear"), whole.wear, clean=False)[0]) == []


@pytest.mark.parametrize("statistic", ["sum", "mean"])
def test_the_numbers_alone_can_show_a_summary(statistic):
    x = pd.concat([X, X.agg([statistic])], ignore_index=True)
    assert left_out(read(x, np.append(Y, Y.agg(statistic)))[0]) == [ROWS]


def test_last_rows_that_are_data():
    corners = np.array([*itertools.product((-1.0, 1), repeat=3), (0, 0, 0)])
    blends = np.vstack([np.eye(3), (1 - np.eye(3)) / 2, np.full(3, 1 / 3)])
    doubling = 2.0 ** np.arange(25)[:, None] * [1, 0.003, 7]
    sparse = np.vstack([RNG.poisson(0.05, (300, 8)) * RNG.integers(1, 9, (300, 8)), np.zeros(8)])
    for x in (corners, 100 + 7.5 * corners, blends, doubling, sparse):
        frame = pd.DataFrame(x).add_prefix("x")
        assert left_out(read(frame, x @ np.linspace(0.37, 1.91, x.shape[1]))[0]) == []
    for labels in ([*["Ann"] * (ROWS - 1), "Max"], np.resize(["good", "average"], ROWS)):
        assert left_out(read(X.assign(label=labels))[0]) == []


def test_subtotals_are_pointed_out():
    assert "'Subtotal'" in column(["north", "south", "Subtotal"])[1]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("mix", ["1:2:4", "1:1.5:3"]),
        ("dilution", [f"1:{2**k}" for k in range(1, 15)]),
        ("fertilizer", ["10-10-10", "5-10-15"]),
        ("steel", ["304", "316", "316L"]),
        ("storeys", ["1", "2", "3+"]),
        ("NO", RNG.choice(400, ROWS, replace=False)),
        ("Pipe ID", np.arange(ROWS) * 5 + 20),
        ("Tube ID", np.arange(ROWS) + 20),
        ("rows", np.arange(ROWS) ** 2),
        ("carbon number", np.arange(1, ROWS + 1)),
        ("lap", [f"0:{k}:07" for k in range(10, 60)]),
        ("cure", pd.to_timedelta(np.arange(ROWS) % 7, "h")),
    ],
)
def test_columns_that_are_inputs(name, values):
    assert column(values, name)[0].used


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("id", RNG.choice(400, ROWS, replace=False)),
        ("Run no", RNG.permutation(ROWS) + 1),
        ("Patient ID", RNG.choice(899_999, ROWS) + 100_000),
        ("tag", [f"T-{k}" for k in range(ROWS)]),
    ],
)
def test_identifiers(name, values):
    found, warned = column(values, name)
    assert (found.used, f"{name!r} was left out" in warned) == (False, True)
    assert column(values, name, clean=False)[0].used


def test_machines_that_are_measured_again_and_again_are_not_identifiers():
    machine = np.repeat(np.arange(40), 30)
    x = {"machine": np.char.add("M", machine.astype(str)), "age": machine % 7}
    defects = np.where((machine == 3) & (np.arange(1200) % 3 == 0), np.arange(1200) % 2 + 1, 0)
    assert read(x, defects)[0].schema.inputs[0].used


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%y", "%b %d, %Y", "%d.%m.%Y %H:%M", "%Y %b"])
def test_dates(form):
    found, warned = column(pd.date_range("2021-03-01", periods=ROWS, freq="9D").strftime(form))
    assert (found.used, "dates" in warned) == (False, True)


@pytest.mark.parametrize(
    ("others", "value", "times", "missing"),
    [
        (X.load, -999, 5, True),
        (X.heat, -9999, 2, True),
        (X.load.astype("float32"), -999.9, 3, True),
        (X.load**4, -200, 9, True),
        (X.load.round(), -99, 9, True),
        (X.load, -999, 1, False),
        (X.load, -196, 9, False),
        (X.heat * 4, -200, 9, False),
        (X.load.round() * 20, -200, 9, False),
        (X.load * 45, 999, 9, False),
    ],
)
def test_codes_for_missing(others, value, times, missing):
    values = np.where(np.arange(ROWS) < times, value, others)
    found, warned = column(values)
    assert (found.gaps, str(value) in warned) == (times * missing, missing)
    assert column(values, clean=False)[0].gaps == 0
    assert len(left_out(read(X, values)[0])) == times * missing


@pytest.mark.parametrize("trained_with_gaps", [False, True])
def test_a_code_in_new_rows_is_missing_too(trained_with_gaps):
    x = X.assign(load=X.load.mask((X.index < 4) & trained_with_gaps))
    model = jaxreg.fit(x, Y, hidden=())
    with pytest.warns(jaxreg.DataWarning, match="-999"):
        coded = jaxreg.predict(model, {"load": -999, "heat": 1})
    assert coded.mean == jaxreg.predict(model, {"load": None, "heat": 1}).mean
    assert not jaxreg.predict(model, {"load": -999, "heat": 1}, clean=False).imputed


def test_none_may_mean_zero():
    found, warned = column(np.array([0.5, 1.5, "None", 2.5, 4], object))
    assert (found.gaps, "zero" in warned) == (10, True)


def test_the_target_in_other_units():
    assert "'c' looks like the target 'wear'" in column((Y * 1.8 + 32).round(1))[1]
    assert column(Y + RNG.normal(0, 0.1, ROWS))[1] == ""


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["mild steel", "mild  steel", "mild\xa0steel", "mild steel", "cast"], 2),
        (["Caf\xe9", "Cafe\u0301", "\xb5m", "\u03bcm", "Ｂ", "B"], 3),
        (["Granite"] * 23 + ["GRANITE", "granite"] + ["Basalt"] * 25, 2),
        (["M"] * 24 + ["m"] + ["F"] * 25, 2),
        (["AA"] * 30 + ["Aa"] * 19 + ["aa"], 3),
        (["AA"] * 45 + ["Aa"] * 5, 2),
        (["lot 1 12", "lot 11 2"], 2),
    ],
)
def test_spellings_of_a_category(values, expected):
    found, warned = column(values)
    assert len(found.categories) == expected
    assert bool(warned) == (len(set(values)) > expected)


def test_new_rows_may_spell_a_category_another_way():
    kind = np.resize(["Cast iron", "AA", "Aa"], ROWS)
    model = jaxreg.fit(X.assign(kind=kind), Y + (kind == "Cast iron"), hidden=())
    with pytest.warns(jaxreg.DataWarning, match="'CAST  IRON' as 'Cast iron'|'aa' was not seen"):
        found = jaxreg.predict(model, [[7, 0, k] for k in ("Cast iron", "CAST  IRON", "aa")])
    assert (found.mean[1], found.extrapolated.tolist()) == (found.mean[0], [False, False, True])


@pytest.mark.parametrize(
    "values",
    [
        [f"{v:.2f} ± 0.1" for v in Y],
        [f"{v:.1f}mm" for v in Y],
        [f"about {v:.2f}" for v in Y],
        ["10 kg", "20 kg", "40 kg"],
        ["0.5mm", "1.0mm", "1.5mm"],
        ["1 m3/h", "2 m3/h"],
        ["1/16", "3/8", "1 1/2"],
        ["<0.5", "<0.5", "<0.5", "0.7", "1.2"],
        ["n.d." if v < 7.5 else f"{v:.2f}" for v in Y],
    ],
)
def test_a_measured_target_is_never_classified(values):
    with pytest.raises(ValueError, match="plain number"):
        read(X, np.resize(values, ROWS))


@pytest.mark.parametrize(
    ("values", "classes"),
    [
        (["2WD", "4WD"], ("2WD", "4WD")),
        (["0-9", "10-19", "20+"], ("0-9", "10-19", "20+")),
        (["yes", "no", "NA"], ("no", "yes")),
        (["EU", "AS", "NA"], ("AS", "EU", "NA")),
        (["pass"] * 9 + ["PASS"] + ["fail"] * 10, ("fail", "pass")),
    ],
)
def test_classes(values, classes):
    assert read(X, np.resize(values, ROWS))[0].schema.classes == classes


def test_warnings_point_at_the_caller():
    with pytest.warns(jaxreg.DataWarning, match="'id'") as caught:
        jaxreg.cross_validate(X.assign(id=range(ROWS)), Y, hidden=(), folds=2)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("label", ["SD", "Max", "Media", "Total Recall", "Average"])
def test_a_row_of_data_is_not_a_summary_for_its_name(label):
    lost = 0
    for rng in map(np.random.default_rng, range(100)):
        names = [f"case {i}" for i in range(30)]
        names[rng.integers(20, 30)] = label
        x = pd.DataFrame(rng.integers(1, 4, (30, 2)), names, ["rooms", "baths"])
        lost += len(left_out(read(x, rng.normal(size=30))[0]))
    assert lost <= 1


def test_data_among_the_summaries_are_kept_and_named():
    data = pd.concat([X, Y], axis=1).set_axis([f"S{i}" for i in range(ROWS)])
    mean, spread = data.agg(["mean"]), data.agg(["std"])
    extra = data[:2].set_axis(["SD-2", "Total recycle"]) * np.array([[1.01], [2.5]])
    whole = pd.concat([data, (spread / mean.to_numpy()).set_axis(["CV %"]), mean, spread, extra])
    table, warned = read(whole[list(X)], whole.wear)
    assert whole.index[left_out(table)].tolist() == ["CV %", "mean", "std"]
    assert "rows SD-2, Total recycle" in warned
