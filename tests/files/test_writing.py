import json

import numpy as np
import pandas as pd

from boxwood.files.csv_writer import csv_text
from boxwood.files.growing_csv import GrowingCsv
from boxwood.run.changes import Changes
from boxwood.run.journal import line_of_examples
from boxwood.run.records import Examples, Finished


def test_every_float_comes_back():
    values = np.random.default_rng(0).integers(-(2**63), 2**63, (500, 4)).view(np.float64)
    values[:3] = [[np.inf, np.nan, -np.inf, 5e-324], [np.nan] * 4, [0.1, 1e16, 1e-5, 0]]
    lines = csv_text(pd.DataFrame(values).assign(last=np.float32(0.1))).splitlines()[1:]
    read = np.array([[float(cell or "nan") for cell in line.split(",")] for line in lines])
    np.testing.assert_array_equal(read[:, :4], values)
    assert lines[1] == ",,,,0.10000000149011612"


def test_other_cells_are_written_as_pandas_writes_them():
    frame = pd.DataFrame(
        {
            "a, b": ['say "no"', "two\nlines", None],
            "mixed": pd.Series([1, True, 1.0], dtype=object),
            "lists": [[1, 2], None, -1e-5],
            "small": np.array([0.5, np.nan, np.inf], dtype=np.float32),
            "whole": pd.array([1, None, -3], dtype="Int64"),
            "flag": [True, False, True],
            "kind": pd.Categorical(["é", None, "é"]),
            "day": pd.to_datetime(["2020-01-01", None, "2021-03-04"]),
            "blank": np.nan,
            "count": [1, 2, 2**62],
        }
    )
    for rows in (frame, frame[:0]):
        assert csv_text(rows) == rows.to_csv(index=False, lineterminator="\r\n")
    assert csv_text(pd.DataFrame({"=a": ["@b"], "c": pd.Categorical(["+d"])})) == "'=a,c\r\n'@b,'+d\r\n"


def test_lines_end_in_order_and_once(tmp_path):
    frame, path = pd.DataFrame({"row": range(6), "note": ["é\r\n" * i for i in range(6)]}), tmp_path / "a.csv"
    for groups in ([[4, 5], [0, 2], [1]], [[0, 1], [2, 4, 5]]):
        table = GrowingCsv(path, frame[:0], len(frame))
        for rows in groups:
            table.append(np.array(rows), frame.iloc[rows])
        with path.open("a") as file:
            file.write("3,")  # as Ctrl-C in the middle of a write leaves it
        table.put_in_order()
        assert path.read_bytes().decode() == csv_text(frame.drop(index=3))


def test_the_journal_spells_gaps_and_infinities():
    examples = Changes.between(np.zeros((2, 3)), np.array([[0, 0, 0], [np.nan, -np.inf, 0.1 + 0.2]]))
    finished = Finished(np.array([7, 3]), Examples.blank(2, 0, reached=True))
    line = json.loads(line_of_examples(finished, examples, with_distances=True))
    assert line["fields"]["upper"] == ["inf", "inf"]
    assert line["changes"] == {"position": [1, 1, 1], "column": [0, 1, 2], "value": [None, "-inf", 0.1 + 0.2]}
