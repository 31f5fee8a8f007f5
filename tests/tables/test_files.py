import numpy as np
import pandas as pd
import pytest
from jaxreg.cli.grids import Source
from jaxreg.model.cells import as_numbers, as_text, find

from jaxreg.cli import tables

pytestmark = pytest.mark.filterwarnings("ignore::jaxreg.DataWarning")
FRAME = pd.DataFrame(
    {
        "load": [1200.5, -3.25, 4.0, 1e6],
        "kind": ["a b", "c,d", "e;f", "é"],
        "y": [0.5, 1.5, 2.125, 4.0],
    }
)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)


def read(path, **options):
    columns = tables.read_whole(Source(path, **options), ["Y"])
    return pd.DataFrame(
        {
            c.name: (as_text if c.name == "kind" else as_numbers)(find(columns, c.name))
            for c in columns
        }
    )


def read_text(text, folder, **options):
    (folder / "t.csv").write_bytes(text.encode())
    return read(folder / "t.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        FRAME.to_csv(index=False, sep="\t"),
        FRAME.to_csv(index=False, sep=" "),
        FRAME.to_csv(index=False, sep=";", decimal=","),
        FRAME.to_csv(index=False, decimal=","),
        "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
        "Tests, as run; 2020\ny,,\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("\n", ",\n"),
        HEADER + "\n" + BODY.replace("\n", ",\n"),
        HEADER + "\nkN,,mm\n" + BODY,
        CLEAN + "Total,,8.125\nSource: our own tests\n",
        CLEAN.replace("1200.5", '"$1,200.50"')
        .replace("1000000.0", '"1,000,000"')
        .replace("-3.25", "(3.25)"),
        CLEAN.replace("1200.5", "1 200.5").replace("-3.25", "−3.25").replace(",0.5", ",50%"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(text, tmp_path):
    assert read_text(text, tmp_path).to_dict() == FRAME.to_dict()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('x,y\n"1,234",1\n5,2\n', "row 2, column 'x': '1,234' could be 1234 or 1.234.*--decimal"),
        ("x;y\n1.234;1\n5;2\n", "--decimal"),
        ("x;y\n1.5;1\n2,5;2\n", "row 3, column 'x'"),
        ("x,y\n1,1\noops,2\n3,3\n", "row 3, column 'x': 'oops'"),
        ("x,y\n1,1\n2,5,2\n3,3\n", "row 3 has 3 cells"),
        ("x,z,y\n1,1,1\n2,2,2\n3,3\n", "row 4 has 2 cells"),
        ("x,y\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_a_doubtful_file_names_the_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_text(text, tmp_path)


def test_options_settle_it(tmp_path):
    assert read_text("x;y\n1.234;1\n5;2\n", tmp_path, decimal=",").x[0] == 1234
    (tmp_path / "t.csv").write_text(CLEAN, "utf-16")
    with pytest.raises(ValueError, match="--encoding"):
        read(tmp_path / "t.csv")
    assert read(tmp_path / "t.csv", encoding="utf-16").to_dict() == FRAME.to_dict()


def test_workbooks_and_parquet(tmp_path):
    FRAME.set_axis([5, 9, 2, 7]).to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"about": ["notes"]}).to_excel(book, sheet_name="Cover")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    for name in ("t.parquet", "t.xlsx"):
        assert read(tmp_path / name).to_dict() == FRAME.to_dict()
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        for name, factor in (("One", 1), ("Two", 2)):
            (FRAME * factor).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(ValueError, match="--sheet"):
        read(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx", sheet="two").y[0] == 1


def test_a_long_file_comes_in_parts_with_one_decimal_mark(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_CELLS_AT_ONCE", 1)
    found = read_text("x;y\n0,5;0\n" + "".join(f"1,234;{i}\n" for i in range(1, 1000)), tmp_path)
    assert len(list(tables.read_parts(Source(tmp_path / "t.csv"), ["y"]))) == 5
    np.testing.assert_array_equal(found, np.column_stack([[0.5] + [1.234] * 999, range(1000)]))
