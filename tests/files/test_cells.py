"""The values that are read from encodings, grouped numbers, mangled categories and workbooks."""

import unicodedata
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pytest

from boxwood.errors import InputError
from boxwood.files.csv_reader import CsvDialect
from boxwood.files.read import Reading, read_data
from boxwood.model.columns import Column

TOWNS = ("01", "02", "Zürich", "Città", "Œuf €")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, towns=TOWNS, decimal=None, **options):
    columns = (Column("größe"), Column("town", towns))
    model = SimpleNamespace(columns=columns, classes=np.array(["007", "naïve"]))
    return read_data(Path(name), model, Reading(dialect=CsvDialect(decimal), **options))[0]


def read_text(text, encoding="utf-8", **options):
    Path("rows.csv").write_bytes(text.encode(encoding))
    return read("rows.csv", **options)


def read_sizes(*cells, **options):
    return read_text("größe,town\n" + "".join(f'"{cell}",01\n' for cell in cells), **options)[
        "größe"
    ].tolist()


def mojibake(text):
    return text.encode().decode("cp1252")


def save(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")


def edit_workbook(old, new):
    with zipfile.ZipFile("book.xlsx") as book:
        parts = {name: book.read(name) for name in book.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile("book.xlsx", "w") as book:
        for name, part in parts.items():
            book.writestr(name, part.replace(old, new))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("note", ["é", "€5 ½", "“São Paulo”", "µm²"])
def test_a_short_file_keeps_its_letters(encoding, note):
    assert read_text(f"größe,town,note\n1,Œuf €,{note}\n", encoding).values.tolist() == [[1, "Œuf €", note]]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_late(encoding):
    Path("rows.csv").write_bytes(("x,note\n" + "1,plain text\n" * 100_000 + "2,é\n").encode(encoding))
    model = SimpleNamespace(columns=(Column("x"),))
    assert read_data(Path("rows.csv"), model, Reading())[0].note.iloc[-1] == "é"


@pytest.mark.parametrize(
    ("cells", "decimal", "values"),
    [
        (["80,805.00", "-1,234,567.5", "12.5"], None, [80805, -1234567.5, 12.5]),
        (["1,500", "80.805,25"], None, [1.5, 80805.25]),
        (["1,234,567", "2.5"], None, [1234567, 2.5]),
        (["80\N{NARROW NO-BREAK SPACE}805,5", "1 000"], None, [80805.5, 1000]),
        (["1'234.5"], None, [1234.5]),
        (["80,805"], ".", [80805]),
        (["80,805"], ",", [80.805]),
        (["80.805"], ",", [80805]),
    ],
)
def test_thousands(cells, decimal, values):
    assert read_sizes(*cells, decimal=decimal) == values


@pytest.mark.parametrize("cell", ["1,5", "0,500", "12,34.5", "1234,567", "1,234,5", "1.234,5", "1.234.567"])
def test_only_whole_groups_are_thousands(cell):
    with pytest.raises(InputError, match="not a plain number"):
        read_sizes(cell, decimal=".")


@pytest.mark.parametrize("cells", [["80,805"], ["0.5", "80,805"]])
def test_the_advice_says_what_each_mark_would_read(cells):
    with pytest.raises(InputError, match=r"'\.' reads it as 80805, and --decimal ',' reads it as 80\.805"):
        read_sizes(*cells)


@pytest.mark.parametrize(
    ("cell", "town"),
    [
        ("1", "01"),
        ("002", "02"),
        ("2.0", "02"),
        (unicodedata.normalize("NFD", "Zürich"), "Zürich"),
        (mojibake("Zürich"), "Zürich"),
        (mojibake("Città"), "Città"),
        ("3", "3"),
    ],
)
def test_a_mangled_category_is_the_known_one(cell, town):
    assert read_text(f"größe,town\n1,{cell}\n").town.tolist() == [town]


def test_a_category_that_could_be_two_is_refused():
    assert read_text("größe,town\n1,01\n", towns=("01", "001")).town.tolist() == ["01"]
    with pytest.raises(InputError, match=r"line 2.*could be any of the model's '01', '001'"):
        read_text("größe,town\n1,1\n", towns=("01", "001"))


def test_mangled_labels_and_headers():
    table = read_text(mojibake("größe,town,y\n1,01,7\n2,01,naïve\n"), label="y")
    assert table.to_dict("list") == {"größe": [1, 2], "town": ["01", "01"], "y": ["007", "naïve"]}


def test_many_categories():
    towns = tuple(f"{code:06}" for code in range(30_000))
    text = "größe,town\n" + "".join(f"1,{code}\n" for code in range(30_000))
    assert tuple(read_text(text, towns=towns).town) == towns


def test_a_sheet_is_read_as_a_csv_is():
    rows = [["Sizes"], [], [" GRÖSSE", "town", "id"], [1.234, "01", "007"], [], ["2,5", 2], [None, "Zürich"]]
    save(notes=[["Read me"]], rows=[*rows, [0.125, "02"]])
    edit_workbook(b"<v>0.125</v>", b"<v>0.30000000000000004</v>")
    edit_workbook(b'<dimension ref="A1:C8"', b'<dimension ref="A1:B4"')
    table = read("book.xlsx")
    np.testing.assert_array_equal(table.iloc[:, 0], [1.234, 2.5, np.nan, 0.1 + 0.2])
    assert table.town.tolist() == ["01", "02", "Zürich", "02"]
    assert table.id.tolist() == ["007", "", "", ""]


def test_one_of_several_sheets_is_chosen_by_name():
    save(train=[["größe", "town"], [1, "01"]], test=[["größe", "town"], [2, "02"]])
    with pytest.raises(InputError, match="'train', 'test' all fit the model; choose one with --sheet"):
        read("book.xlsx")
    with pytest.raises(InputError, match="no sheet 'other'"):
        read("book.xlsx", sheet="other")
    assert read("book.xlsx", sheet="test").values.tolist() == [[2, "02"]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["größe", "city"], [1, "01"]], "sheet 'rows': the header on line 1 lacks 'town'"),
        ([["größe", "town"], ["#DIV/0!", "01"]], "line 2, column 'größe': '#DIV/0!'"),
        ([["größe", "town"], ["=1+1", "01"]], "formula in A2 has no value"),
        ([["größe", "town"]], "no rows"),
    ],
)
def test_an_unclear_sheet_is_refused(rows, message):
    save(rows=rows)
    with pytest.raises(InputError, match=message):
        read("book.xlsx")


def test_a_damaged_workbook_is_refused():
    save(rows=[["größe", "town"], [1, "01"]])
    edit_workbook(b"</sheetData>", b"</sheet")
    Path("text.xlsx").write_text("a,b\n")
    for name in ("book.xlsx", "text.xlsx"):
        with pytest.raises(InputError, match="damaged"):
            read(name)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "rows.npy", "rows.libsvm"])
def test_a_file_without_rows_is_refused(name):
    Path("rows.csv").touch()
    Path("rows.libsvm").touch()
    pd.DataFrame({"größe": [], "town": []}).to_parquet("rows.parquet")
    np.save("rows.npy", np.empty((0, 2)))
    with pytest.raises(InputError, match=r"it has no rows|it is empty"):
        read(name)
