import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxreg
from jaxreg.tables.table import read_table

RNG = np.random.default_rng(0)
LOAD = [None if i % 7 == 0 else v for i, v in enumerate(RNG.normal(size=30).tolist())]
KIND = [None if i == 4 else str(v) for i, v in enumerate(RNG.choice(["é", "q", "r s"], 30))]
LOT = RNG.choice([10, 20, 70], 30).tolist()
Y = RNG.normal(size=30)
FRAME = pd.DataFrame({"load": LOAD, "kind": KIND})
FILLED = FRAME.fillna({"load": 5, "kind": "z"})
RECORDS = FILLED.to_records(index=False).astype([("load", float), ("kind", "U3")]).view(np.ndarray)


def read(x, y=Y, weight=None, y_std=None):
    table = read_table(x, y, None, weight, y_std, True)
    return table.schema.inputs, table.rows.x.tolist(), table.rows.y.tolist()


@pytest.mark.parametrize(
    "x",
    [
        FRAME.convert_dtypes(),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.to_dict("records"),
        [row for _, row in FRAME.iterrows()],
        list(FRAME.itertuples(index=False)),
        pl.DataFrame({"load": LOAD, "kind": KIND}),
        pa.table({"load": LOAD, "kind": KIND}),
        pa.record_batch({"load": LOAD, "kind": KIND}),
        np.ma.array(RECORDS, mask=list(FRAME.isna().itertuples(index=False, name=None))),
        {name: column.values for name, column in FRAME.convert_dtypes().items()},
        {name: column.to_numpy(object) for name, column in FRAME.convert_dtypes().items()},
        {name: pd.Index(column) for name, column in FRAME.items()},
        {name: np.ma.array(FILLED[name], mask=FRAME[name].isna()) for name in FRAME},
        {"load": pa.array(LOAD), "kind": np.array([(k or "").encode() for k in KIND])},
        {"load": [v and decimal.Decimal(v) for v in LOAD], "kind": [k or np.nan for k in KIND]},
    ],
)
def test_every_container_reads_as_a_dataframe(x):
    assert read(x) == read(FRAME)


def test_a_structured_array():
    assert read(RECORDS) == read(RECORDS.view(np.recarray)) == read(FILLED)


@pytest.mark.parametrize(
    "lot",
    [
        pd.Categorical(LOT),
        pd.CategoricalIndex(LOT),
        pa.array(LOT).dictionary_encode(),
        pd.Series(pd.arrays.ArrowExtensionArray(pa.array(LOT).dictionary_encode())),
        pl.Series(map(str, LOT)).cast(pl.Categorical),
        pl.Series(map(str, LOT)).cast(pl.Enum(["70", "20", "10"])),
    ],
)
def test_every_librarys_categoricals(lot):
    assert read({"lot": lot})[0][0].categories == ("10", "20", "70")
    assert len(read_table(FRAME, lot, None, None, None, True).schema.classes) == 3


@pytest.mark.parametrize("index", [np.arange(30)[::-1], np.arange(30) + 1])
def test_indexes_must_agree(index):
    other = pd.Series(np.ones(30), index)
    model = jaxreg.fit(FRAME, Y, hidden=())
    for call in (
        lambda: read(FRAME, other),
        lambda: read(FRAME, weight=other),
        lambda: read(FRAME, y_std=other),
        lambda: read(FRAME.to_numpy(), pd.Series(Y), other),
        lambda: read({"a": FRAME.load, "b": other}),
        lambda: jaxreg.predict(model, FRAME, y_std=other),
        lambda: jaxreg.predict(model, FRAME).log_prob(other),
    ):
        with pytest.raises(ValueError, match="index"):
            call()
    assert read(FRAME.set_axis(index), pd.Series(Y, index), other) == read(FRAME)


@pytest.mark.parametrize("names", [[400, 500, 600], [0, 1, 2], [2, 0, 1], [0.5, 1.5, 2.5]])
def test_numbered_columns_are_matched_by_name(names):
    x = pd.DataFrame(RNG.normal(size=(30, 3)), columns=names)
    model = jaxreg.fit(x, x.to_numpy() @ [1, 2, 3] + Y, hidden=())
    expected = jaxreg.predict(model, x.to_numpy()).mean
    for new in (x, x[sorted(names)], x[names[::-1]]):
        np.testing.assert_array_equal(jaxreg.predict(model, new).mean, expected)
    with pytest.raises(ValueError, match=r"missing|2 columns"):
        jaxreg.predict(model, x[names[:2]])


def test_one_row():
    model = jaxreg.fit(FRAME, Y + FILLED.load, hidden=())
    expected = jaxreg.predict(model, FRAME).mean[1:2]
    for row in (FRAME.iloc[1], FRAME.iloc[1][::-1], FRAME.iloc[1].to_dict(), RECORDS[1]):
        np.testing.assert_allclose(jaxreg.predict(model, row).mean, expected)
    alone = jaxreg.fit(FRAME[["load"]], Y + FILLED.load, hidden=())
    assert [len(jaxreg.predict(alone, x).mean) for x in (FRAME.load, FRAME.iloc[1])] == [30, 1]


def test_a_cell_that_is_a_list_is_refused():
    with pytest.raises(ValueError, match=r"'c'.*one number"):
        read(FRAME.assign(c=[[1, 2]] * 30))


def test_a_numbered_series_is_a_column():
    x = FILLED.load.rename(1)
    assert len(jaxreg.predict(jaxreg.fit(x, Y, hidden=()), x).mean) == 30


@pytest.mark.filterwarnings("ignore::jaxreg.DataWarning")
def test_truths_mean_the_same_as_text_and_with_gaps():
    truths = np.arange(30) % 2 == 0
    for x in (truths, truths.astype(str), pd.Categorical(truths)):
        model = jaxreg.fit({"on": x}, 10 * truths + Y / 10, hidden=())
        for new in ([True, False], [True, False, None], ["TRUE", "FALSE"]):
            found = jaxreg.predict(model, {"on": new}).mean[:2]
            np.testing.assert_allclose(found, [10, 0], atol=0.1)
