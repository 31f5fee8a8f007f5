import datetime
import gzip
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from scipy import io

from jaxreg.tables.cells import as_numbers, as_text
from jaxreg.tables.files import source
from jaxreg.tables.files.reading import open_table
from jaxreg.tables.files.source import Source
from jaxreg.tables.kinds import kind_of

FRAME = pd.DataFrame(
    {
        "load": [1200.5, -3.25, 4.0, 1e6],
        "kind": ["a b", "c,d", "e;f", "é"],
        "y": [0.5, 1.5, 2.125, 4.0],
    }
)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)


def read(path, wanted=("Y",), clean=True, **options):
    """The notes are in `attrs`."""
    with open_table(Source(path, **options), wanted) as file:
        columns = file.whole(range(len(file.names)), (), clean).values()
    found = pd.DataFrame(
        {
            c.name: (as_numbers if kind_of(c) == "number" else as_text)(c)
            for c in columns
            if not c.name.startswith("Unnamed: ")
        }
    )
    found.attrs["notes"] = " ".join(note.text for note in file.notes)
    return found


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
        HEADER + "\n-,,-\n" + BODY,
        HEADER + "\n[kN],[-],1/s\navg,,\n,,max\n" + BODY,
        HEADER + "\n" + BODY.replace("4.0,e", HEADER + "\n4.0,e", 1),
        FRAME.to_csv(index=False, sep="|", quoting=2).replace("|", " \t  "),
        FRAME.to_csv(index=False, sep="\t", quoting=2).replace("5\t", "5\t\t"),
        CLEAN + "Total,,8.125\nSource: our own tests\n",
        CLEAN.replace("1200.5", '"$1,200.50"')
        .replace("1000000.0", '"1,000,000"')
        .replace("-3.25", "(3.25)"),
        CLEAN.replace("1200.5", "1 200.5").replace("-3.25", "−3.25"),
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
        ("x;y\n1.5;1,5\n2.5;2,5\n", "one --decimal mark"),
        ("x\ty\n1.234\t1\n980\t2\n", "could be 1.234 or 1234"),
        ("x,y\n5%,1\n7,2\n", "row 3.*row 2.*% sign"),
        ("x,y\n$5,1\n€7,2\n", "€ sign"),
        ("x,y\n1,1\n2,2\ny,x\n3,3\n4,4\n5,6\n", "row 4 has the header's names in other places"),
        ("1,1\n2,2\nx,y\n3,3\n4,4\n", "rows 1, 2 look like data"),
        ('x,y,note,\n1,1,"a\n2,2,b\n3,3,c"\n4,4,d\n', "row 2 opens a quote"),
        ("x,y\nno samples today\n", "no rows"),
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


def test_a_long_file_comes_in_parts_with_one_convention_and_one_foot(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "CELLS_AT_ONCE", 1)
    text = "x;y\n0,5;0\n" + "".join(f"1,234;{i % 77}\n" for i in range(1, 1001))
    expected = np.column_stack([[0.5] + [1.234] * 1000, np.arange(1001) % 77])
    foot = ";".join(f"{total:.3f}" for total in expected.sum(0)).replace(".", ",")
    np.testing.assert_array_equal(read_text(text + foot, tmp_path), expected)
    with open_table(Source(tmp_path / "t.csv"), ["y"]) as file:
        assert len(list(file.parts([0], (), True))) == 5
    with pytest.raises(ValueError, match=r"row 1003.*'2\.5'.*row 2.*--decimal"):
        read_text(text + "2.5;1\n", tmp_path)
    pd.DataFrame([*expected, expected.sum(0)], columns=["x", "y"]).to_parquet(tmp_path / "t.pq")
    np.testing.assert_array_equal(read(tmp_path / "t.pq"), expected)


@pytest.mark.parametrize("seed", range(20))
def test_any_table_survives_any_way_of_saving_it(seed, tmp_path):
    rng = np.random.default_rng(seed)
    rows = rng.integers(5, 300)
    table = pd.DataFrame(
        {
            "a b": rng.normal(0, 10 ** rng.uniform(-2, 6), rows).round(4),
            "kind": rng.choice(['6" pipe', "p, q", "two\nlines", "#3", "x;y"], rows),
            "n": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(0, 5000, rows)),
            "y": rng.normal(size=rows),
        }
    )
    options = {"sep": rng.choice([*",;\t| "]), "decimal": rng.choice([*".,"]), "na_rep": "NA"}
    table.to_csv(tmp_path / "t.csv", index=bool(seed % 2), quoting=seed % 3 // 2, **options)
    pd.testing.assert_frame_equal(read(tmp_path / "t.csv"), table, check_dtype=False)


def test_thousands_follow_the_decimal_mark_of_other_columns(tmp_path):
    found = read_text("rpm\ty\n1.200\t0,5\n980\t0,25\n12.500\t1\n", tmp_path)
    assert found.rpm.tolist() == [1200, 980, 12500]
    assert read_text("x\ty\n1.200\t1\n2.500\t2\n", tmp_path).x.tolist() == [1.2, 2.5]


def test_per_cent_is_a_fraction(tmp_path):
    found = read_text("x,y\n50%,1\n0,2\n7.5 %,3\n", tmp_path)
    assert (found.x.tolist(), "'x'" in found.attrs["notes"]) == ([0.5, 0, 0.075], True)


NUMBERS = np.random.default_rng(0).normal(size=(12, 3)).round(3)


def test_files_from_numpy(tmp_path):
    for delimiter in (" ", ",", "\t"):
        header = "Rig 2\n" + delimiter.join("aby")
        np.savetxt(tmp_path / "t.txt", NUMBERS, delimiter=delimiter, header=header, footer="end")
        found = read(tmp_path / "t.txt")
        assert (list(found), found.to_numpy().tolist()) == (list("aby"), NUMBERS.tolist())


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_files_from_r(separator, tmp_path):
    lines = ['"a"|"kind"|"y"', '"Fiat 128"|1.5|"p q"|2', '"B"|NA|"r"|3', '"C"|2.5|"r"|4']
    found = read_text("\n".join(lines).replace("|", separator), tmp_path)
    assert found.fillna(0).to_dict("list") == {
        "a": [1.5, 0, 2.5],
        "kind": ["p q", "r", "r"],
        "y": [2, 3, 4],
    }


def test_decimal_commas_between_commas_are_not_row_names(tmp_path):
    with pytest.raises(ValueError, match="row 2 has 3 cells"):
        read_text("run,y\n1,2,5\n2,3,5\n3,4,5\n", tmp_path)


@pytest.mark.parametrize("wanted", ["y", "3", str(NUMBERS[0, 2]), str(NUMBERS[5, 2]), "mild"])
@pytest.mark.parametrize("label", ["", ",mild"])
def test_a_row_of_data_is_never_the_header(wanted, label, tmp_path):
    text = "".join(",".join(map(str, row)) + label + "\n" for row in NUMBERS)
    with pytest.raises(ValueError, match="--no-header"):
        read_text(text, tmp_path, wanted=[wanted])
    found = read_text(text, tmp_path, header=False)
    assert found[["1", "2", "3"]].to_numpy().tolist() == NUMBERS.tolist()


def test_names_may_be_numbers(tmp_path):
    for names, options in (("400,410,y", {}), ("0,1,2", {}), ("7,3,9", {"header": True})):
        np.savetxt(tmp_path / "t.csv", NUMBERS, delimiter=",", header=names, comments="")
        found = read(tmp_path / "t.csv", names.split(",")[-1:], **options)
        assert (",".join(found), len(found)) == (names, 12)


@pytest.mark.parametrize("quoted", [{3}, {3, 4}, {3, 9}, {10}])
def test_a_stray_quote_swallows_no_rows(quoted, tmp_path):
    rows = (f"{a},{y}," + '"' * (i in quoted) + "dry\n" for i, (a, _, y) in enumerate(NUMBERS))
    with pytest.raises(ValueError, match=f"row {min(quoted) + 2} opens a quote"):
        read_text("a,y,note\n" + "".join(rows), tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.json", b'[{"y": 1}]', "JSON"),
        ("t.xls", b"<html><table>", "HTML"),
        ("t.csv.gz", gzip.compress(b"x,y"), "compressed"),
        ("t.csv", b"PK\x03\x04", "workbook"),
        ("t.xlsx", b"x,y\n1,2\n", "workbook"),
        ("t.parquet", b"x,y\n1,2\n", "Parquet"),
        ("t.npy", b"\x93NUMPY", "NumPy"),
        ("t.mat", b"MATLAB 7.3".ljust(124) + b"\0\x02IM", "7.3.*-v7"),
        ("t.mat", b"1 2 3\n", "MATLAB"),
    ],
)
def test_another_format_is_named(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read(tmp_path / name)


@pytest.mark.parametrize("rows", [12, 3, 2])
@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_a_matlab_file_either_way_round(turn, rows, tmp_path):
    x, y = NUMBERS[:rows], NUMBERS[:rows, :1] + 1
    io.savemat(tmp_path / "t.mat", {"x": turn(x), "y": turn(y), "rate": 50.0, "about": "text"})
    found = read(tmp_path / "t.mat")
    assert list(found) == ["x_1", "x_2", "x_3", "y"]
    np.testing.assert_array_equal(found, np.hstack([x, y]))
    assert "about, rate" in found.attrs["notes"]


@pytest.mark.parametrize("rows", [12, 2, 1])
def test_new_matlab_rows_are_found_by_their_inputs(rows, tmp_path):
    io.savemat(tmp_path / "t.mat", {"x": NUMBERS[:rows].T})
    np.testing.assert_array_equal(read(tmp_path / "t.mat", ["x_1", "x_2", "x_3"]), NUMBERS[:rows])


def workbook(folder, *rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(folder / "t.xlsx")
    return read(folder / "t.xlsx")


def test_a_merged_cell_fills_its_range(tmp_path):
    rows = [["Wear tests"], ["lot", "y"], ["p", 1], [None, 2], ["q", 3], [None, 5]]
    found = workbook(tmp_path, *rows, merged=["A1:B1", "A3:A4", "A5:A6"])
    assert found.to_dict("list") == {"lot": list("ppqq"), "y": [1, 2, 3, 5]}


def test_durations_and_truths_in_a_workbook(tmp_path):
    spans = datetime.timedelta(hours=30), datetime.time(0, 1, 30)
    found = workbook(tmp_path, ["cure", "dry", "y"], [spans[0], True, 1], [spans[1], False, 2])
    assert found.cure.tolist() == [108_000, 90]
    assert found.dry.tolist() == read_text("dry,y\nTrue,1\nFalse,2\n", tmp_path).dry.tolist()


def test_errors_and_uncalculated_formulas_are_named(tmp_path):
    found = workbook(tmp_path, ["x", "y"], [1, 1], ["#DIV/0!", 2], [3, 3])
    assert np.isnan(found.x[1])
    assert "'x', the error #DIV/0! was read as empty: row 3" in found.attrs["notes"]
    with pytest.raises(ValueError, match=r"row 2, column 'x'.*never calculated"):
        workbook(tmp_path, ["y", "x"], [1, "=A2*2"], [2, "=A3*2"])
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:  # which stores a result of 0
        sheet = book.add_worksheet()
        for number, row in enumerate([["y", "x"], [1, 5], [2, "=A3*2"]]):
            sheet.write_row(number, 0, row)
    with pytest.raises(ValueError, match=r"row 3, column 'x'.*never calculated"):
        read(tmp_path / "t.xlsx")


def test_a_description_at_the_foot(tmp_path):
    table = pd.DataFrame(NUMBERS, columns=list("aby"))
    assert read_text(pd.concat([table, table.describe()]).to_csv(), tmp_path).equals(table)


def test_comments_are_not_data(tmp_path):
    found = read_text("# a y\n# 0,9\n1,2\n# 3,99\n" + "4,5\n" * 30, tmp_path)
    assert found.y.tolist() == [2] + [5] * 30
    assert re.search("Row 2 left out.*Row 4 left out", found.attrs["notes"])


def test_a_label_is_never_taken_for_a_comment(tmp_path):
    table = "sieve,y\npan,1\n{},2\n" + "coarse,3\n" * 5
    with pytest.raises(ValueError, match="row 3 starts with '# 4', which could be a comment"):
        read_text(table.format("# 4"), tmp_path)
    assert read_text(table.format('"# 4"'), tmp_path).sieve[1] == "# 4"
    assert len(read_text(table.format("# coarse"), tmp_path)) == 6


def test_errors_and_footnotes_do_not_change_how_a_column_is_read(tmp_path):
    text = "load;y\n" + "1.000;0,5\n750;1,5\n#DIV/0!;2\n" * 3
    assert read_text(text, tmp_path).load[:2].tolist() == [1000, 750]
    rows = [[datetime.timedelta(hours=k % 2), k] for k in range(6)]
    found = workbook(tmp_path, ["cure", "y"], *rows, ["Source: our tests"])
    assert found.cure.tolist() == [0, 3600] * 3


def test_a_column_that_is_not_read_sets_no_unusual_mark(tmp_path):
    (tmp_path / "t.csv").write_text("item;load;y\n1.1;1.100;0\n1.2;2.400;1\n")
    with (
        open_table(Source(tmp_path / "t.csv"), ["y"]) as file,
        pytest.raises(ValueError, match="--decimal"),
    ):
        file.whole([1, 2], (), True)
