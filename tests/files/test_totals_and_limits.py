"""Lines that are no rows, and small files that stand for very large ones."""

import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_digits, load_iris

import boxwood as bw
from boxwood.files.read import Reading, read_data
from boxwood.files.totals import check_for_totals
from boxwood.model.columns import Column

pytestmark = pytest.mark.filterwarnings("error:.*Total or Average")

MODEL = SimpleNamespace(columns=(Column("a"), Column("b"), Column("c")), classes=None)
NUMBERS = pd.DataFrame(np.random.default_rng(0).uniform(-1, 9, (30, 3)), columns=list("abc"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(name, *closing):
    lines = [numbers.to_frame().T.assign(id=label) for label, numbers in closing]
    table = pd.concat([NUMBERS.assign(id=NUMBERS.index), *lines]).round(2)
    (table.to_excel if name.endswith(".xlsx") else table.to_csv)(name, index=False)
    return read_data(Path(name), MODEL, Reading())[0]


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx"])
@pytest.mark.parametrize("numbers", [NUMBERS.sum(), NUMBERS.mean(), NUMBERS.sum()[["c"]]])
def test_a_closing_line_is_refused_or_named(name, numbers):
    with pytest.raises(bw.InputError, match="row 30, counted from 0, is a 'Grand Total' line"):
        read(name, ("Grand Total", numbers), ("Highest", NUMBERS.max()))
    with pytest.warns(UserWarning, match="its last row looks like a Total"):
        read(name, ("", numbers))


def test_a_label_alone():
    with pytest.warns(UserWarning, match="its last row looks like a Total"):
        read("rows.csv", ("TOTAL:", NUMBERS[:9].sum()))
    assert len(read("rows.csv", ("Average", NUMBERS.iloc[0] + 1), ("Summers", NUMBERS.iloc[1]))) == 32


@pytest.mark.parametrize("load", [load_iris, load_digits, load_breast_cancer])
def test_ordinary_tables_raise_no_alarm(load):
    table, random = pd.DataFrame(load().data), np.random.default_rng(0)
    for size in [3, 4, 6, 10, 50] * 6:
        check_for_totals(table.sample(size, random_state=random), MODEL, Path("rows.csv"))
        check_for_totals(pd.DataFrame(random.integers(0, 3, (size, 4)) * 1.0), MODEL, Path("rows.csv"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("k." * 20_000 + "k = 1", "nested"),
        ("[" + "'k' . " * 20_000 + "k]", "nested"),
        ("title = " + "[" * 100 + "]" * 100, "nested"),
        ("title = " + "[" * 5000, "nested"),
        ("timeout = " + "1" * 6000, "64 bits"),
        ("timeout = 0x" + "f" * 6000, "64 bits"),
        ('model = "a\\u0000"', "NUL"),
        ("like = 2020-01-01", "a file's name"),
        ("ignore = [[1]]", "cannot hold lists"),
    ],
    ids=range(9),
)
def test_an_audit_file_has_limits(text, cause):
    Path("audit.toml").write_text(text)
    with pytest.raises(bw.InputError, match=cause):
        bw.audit("audit.toml")


def test_a_workbook_of_empty_cells():
    book = openpyxl.Workbook()
    book.active.append(["a", "b", "c"])
    for line in range(2, 2000):
        book.active.cell(line, 16_384, 1)
    book.save("rows.xlsx")
    with pytest.raises(bw.InputError, match="millions of empty cells"):
        read_data(Path("rows.xlsx"), MODEL, Reading())


def test_zips_that_unpack_to_far_more():
    with zipfile.ZipFile("small.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", " " * 20_000_000)
    with pytest.raises(bw.InputError, match="times its size"):
        read_data(Path("small.xlsx"), MODEL, Reading())
    with pytest.raises(bw.InputError, match="times its size"):
        bw.check_certificate("small.xlsx")
