"""Files as people save them give the clean file's result, or an error that names the cause."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from zoo import forest, numeric_data, people, xgb

import boxwood as bw

FRAME, LABELS = people(n_rows=40)
MODEL = make_pipeline(
    make_column_transformer((OneHotEncoder(), ["job", "zone"]), remainder="passthrough"), forest()
)
MODEL.fit(FRAME, LABELS)
TABLE = FRAME.assign(outcome=LABELS)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
EXPECTED = bw.verify(MODEL, TABLE, "outcome", epsilon=0.6).verdicts.tolist()


@pytest.fixture
def run(boxwood):
    skops.io.dump(MODEL, "model.skops")

    def on(content, *options):
        Path("rows.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return boxwood(
            "verify", "model.skops", "rows.csv", "--label", "outcome", "--epsilon", 0.6, "--json", *options
        )

    return on


def verdicts(finished):
    assert finished.returncode in (0, 1), finished.stderr
    return [row["verdict"] for row in json.loads(finished.stdout)["rows"]]


SAME = {
    "clean": CLEAN,
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "header in capitals and spaces": " " + HEADER.upper().replace(",", " , ") + "\n" + BODY,
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,,,\n\n"),
    "title": "Loans, by age\nExported today\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "quoted": TABLE.to_csv(index=False, quoting=1),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32"),
    "pandas index": TABLE.to_csv(),
    "gaps and booleans spelled otherwise": TABLE.to_csv(index=False, na_rep="N/A").replace("True", "TRUE"),
}


@pytest.mark.parametrize("name", SAME)
def test_same_result_as_the_clean_file(run, name):
    assert verdicts(run(SAME[name])) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (BODY, "found no header"),
        (CLEAN.replace("pay", "wage"), "lacks 'pay'"),
        (CLEAN[:-9], "line 41 has"),
        (HEADER, "no rows below the header"),
        (bytes(range(256)) * 4, "not text in UTF-8"),
        (CLEAN.replace("cook", "Cook"), "differs from the model's 'cook'"),
        (f"{HEADER}\n25,cook,$2,10,True,1\n", r"line 2, column 'pay': '\$2' is not a plain number"),
        (f'{HEADER}\n25,cook,"1,500",10,True,1\n', "decimals or thousands"),
        (f"{HEADER}\n25,cook,1.500,10,True,1\n".replace(",", ";"), "decimals or thousands"),
        (f"{HEADER}\n25,cook,1,5,10,True,1\n", "line 2 has 7 cells"),
    ],
    ids=lambda value: "file" if len(value) > 45 else None,
)
def test_an_unclear_file_is_refused_with_the_cause(run, content, message):
    finished = run(content)
    assert finished.returncode == 2
    assert re.search(message, finished.stderr)


def test_the_decimal_mark_can_be_stated(run):
    assert len(verdicts(run(f"{HEADER}\n25,cook,1.500,10,True,1\n".replace(",", ";"), "--decimal", "."))) == 1


def test_parquet(run, boxwood):
    TABLE.to_parquet("rows.parquet")
    assert (
        verdicts(
            boxwood("verify", "model.skops", "rows.parquet", "--label", "outcome", "--epsilon", 0.6, "--json")
        )
        == EXPECTED
    )


def test_files_for_a_model_without_names(boxwood):
    X, y = numeric_data(0)
    model = xgb().fit(X, y)
    model.save_model("model.json")
    labelled, stable = (bw.verify(model, X, labels, epsilon=0.6).verdicts.tolist() for labels in (y, None))
    table = pd.DataFrame(X, columns=list("abc"))

    def run(*words):
        return boxwood("verify", "model.json", *words, "--epsilon", 0.6, "--json")

    np.save("rows.npy", X)
    np.save("labels.npy", y)
    assert verdicts(run("rows.npy", "--label", "labels.npy")) == labelled
    for header in (True, False):
        Path("rows.csv").write_text("A title\n" + table.to_csv(index=False, header=header))
        assert verdicts(run("rows.csv")) == stable
    table.set_axis(range(3), axis=1).to_csv("rows.csv", index=False)
    assert "--header or --no-header" in run("rows.csv").stderr
    assert verdicts(run("rows.csv", "--header")) == stable

    table.assign(id=range(60), y=y).to_csv("rows.csv", index=False)
    assert "--ignore" in run("rows.csv", "--label", "y").stderr
    assert json.loads(run("rows.csv", "--label", "y", "--ignore", "id").stdout)["rows"][5]["id"] == "5"

    for zero_based in (True, False):
        dump_svmlight_file(X, 2 * y - 1, "rows.libsvm", zero_based=zero_based)
        assert "--absent zero" in run("rows.libsvm").stderr
        assert verdicts(run("rows.libsvm", "--absent", "zero")) == labelled
