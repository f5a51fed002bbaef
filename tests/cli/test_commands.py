import csv
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from solvers import is_feasible
from zoo import catboost, hard_case, people, xgb

import boxwood as bw

FRAME, LABELS = people()
FRAME = FRAME.astype({"job": "category"})
MODEL = xgb(enable_categorical=True, n_estimators=10).fit(FRAME, LABELS)
FILES = ("model.json", "rows.csv")


@pytest.fixture(autouse=True)
def files(boxwood):
    MODEL.save_model("model.json")
    FRAME.assign(outcome=LABELS, id=FRAME.index + 100)[:30].to_csv("rows.csv", index=False)


def test_help_loads_nothing_heavy():
    script = "import sys, boxwood.cli; print({'numpy', 'numba', 'pandas', 'sklearn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_demo(boxwood):
    finished = boxwood("demo")
    assert finished.returncode == 0
    assert finished.stdout.count("agrees on 8 of 8") == 3
    assert "own predict() says" in finished.stdout


def test_exit_status(boxwood):
    assert boxwood("verify", *FILES, "--epsilon", 0).returncode == 0
    assert boxwood("verify", *FILES, "--epsilon", 3).returncode == 1
    model, lower, upper = hard_case(n_trees=100)
    model.save_model("hard.json")
    pd.DataFrame(lower).to_csv("lower.csv", index=False, header=False)
    pd.DataFrame(upper).to_csv("upper.csv", index=False, header=False)
    assert (
        boxwood(
            "verify", "hard.json", "--lower", "lower.csv", "--upper", "upper.csv", "--timeout", 0.05
        ).returncode
        == 3
    )


def test_every_way_to_move_matches_python(boxwood):
    FRAME.to_csv("training.csv", index=False)
    options = "--epsilon age=0.5 --epsilon pay=0.4 --scale iqr --reference training.csv --only-up pay"
    options += " --clip-column age=20: --integer age --free owner --label outcome --backend z3 --json"
    rows = json.loads(boxwood("verify", *FILES, *options.split()).stdout)["rows"]
    expected = bw.verify(
        MODEL,
        FRAME[:30],
        LABELS[:30],
        epsilon={"age": 0.5, "pay": 0.4},
        scale="iqr",
        reference=FRAME,
        direction={"pay": "up"},
        clip={"age": (20, None)},
        integer=["age"],
        free=["owner"],
    )
    assert [row["verdict"] for row in rows] == expected.verdicts.tolist()
    assert all(c["to"] > c["from"] for row in rows for c in row["changes"] if c["column"] == "pay")


def test_written_counterexamples_flip_the_model_and_are_not_overwritten(boxwood):
    command = (
        "verify",
        *FILES,
        "--label",
        "outcome",
        "--epsilon",
        1,
        "--free",
        "job",
        "--out",
        "results.csv",
    )
    assert boxwood(*command).returncode == 1
    written = Path("results.csv").read_bytes()
    results = pd.read_csv("results.csv")
    assert results["id"].tolist() == list(range(100, 130))
    violated = results[results.verdict == "violated"].astype({"job": FRAME.job.dtype, "owner": bool})
    assert (MODEL.predict(violated[FRAME.columns]) != violated.label).all()
    assert "--overwrite" in boxwood(*command).stderr
    assert Path("results.csv").read_bytes() == written
    assert boxwood(*command, "--overwrite").returncode == 1


def test_text_stays_text_in_csv_cells(boxwood):
    FRAME[:2].assign(**{"=name": ["=1+1", "@cmd"], "offset": ["-3.5", "-A1"]}).to_csv("rows.csv", index=False)
    boxwood("verify", *FILES, "--epsilon", 0, "--out", "results.csv")
    rows = list(csv.DictReader(Path("results.csv").read_text().splitlines()))
    assert [(row["'=name"], row["offset"]) for row in rows] == [("'=1+1", "-3.5"), ("'@cmd", "'-A1")]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("verify nowhere.json rows.csv --epsilon 1", "cannot read the model file"),
        ("verify rows.csv rows.csv --epsilon 1", "not a model file"),
        ("verify model.json nowhere.csv --epsilon 1", "cannot read nowhere.csv"),
        ("verify model.json --epsilon 1", "give a DATA file"),
        ("verify model.json rows.csv", "--epsilon"),
        ("verify model.json rows.csv --epsilon age", "cannot read --epsilon 'age'"),
        ("verify model.json rows.csv --epsilon -1", "zero or more"),
        ("verify model.json rows.csv --epsilon 1 --label class", "lacks 'class'"),
        ("verify model.json --lower rows.csv", "go together"),
        ("verify model.json rows.csv --epsilon 1 --out no/results.csv", "folder does not exist"),
        ("verify model.json rows.csv --epsilon 1 --out rows.csv --overwrite", "one of the inputs"),
        ("verify model.json rows.csv --epsilon 1 --out results.parquet", "written as CSV"),
        ("export model.json rows.csv --epsilon 1 --row 30", "no row 30"),
    ],
)
def test_bad_input_is_one_line_and_status_2(boxwood, words, message):
    finished = boxwood(*words.split())
    assert (finished.returncode, finished.stdout, finished.stderr.count("\n")) == (2, "", 1)
    assert message in finished.stderr


def test_exported_files_have_the_verdicts_answer_whatever_the_column_names(boxwood):
    hostile = FRAME.rename(columns={"age": "age\n(assert false)\nEnd"})
    model = xgb(enable_categorical=True, n_estimators=10).fit(hostile, LABELS)
    model.save_model("model.json")
    hostile.to_parquet("rows.parquet")
    verdicts = bw.verify(model, hostile[:8], epsilon=1, free=["job"]).verdicts
    assert len(set(verdicts)) == 2
    for row, verdict in enumerate(verdicts):
        options = f"--epsilon 1 --free job --row {row} --format lp --format smt2 --format z3"
        paths = boxwood("export", "model.json", "rows.parquet", *options.split()).stdout.split()
        assert [is_feasible(path) for path in paths] == [verdict == "violated"] * 3


def test_catboost_learns_its_categories_from_another_table(boxwood):
    frame = people()[0].fillna({"job": "NA"})
    model = catboost(cat_features=["job"], one_hot_max_size=9, iterations=30).fit(frame, LABELS)
    model.save_model("model.cbm")
    frame.to_csv("all.csv", index=False)
    (rows := frame[frame.job == "NA"]).to_csv("rows.csv", index=False)
    words = ("verify", "model.cbm", "rows.csv", "--free", "job", "--json")
    assert "--like" in boxwood(*words).stderr
    expected = bw.verify(bw.load_model(model, like=frame), rows, epsilon=0, free=["job"]).verdicts.tolist()
    assert [
        row["verdict"] for row in json.loads(boxwood(*words, "--like", "all.csv").stdout)["rows"]
    ] == expected


def test_a_rule_matches_python(boxwood):
    rule = ["--when", "age < 26 and pay <= 1", "--then", "label == 0"]
    finished = boxwood("rule", *FILES, *rule, "--where", "--sample", 500, "--json")
    expected = bw.verify_rule(MODEL, rule[1], rule[3], domain=FRAME[:30])
    printed = json.loads(finished.stdout)
    assert (finished.returncode, printed["summary"]["verdict"]) == (1, expected.verdict)
    assert printed["rows"][0]["rows_meeting"] == ((FRAME.age < 26) & (FRAME.pay <= 1))[:30].sum()
    assert printed["where"]["condition"] == expected.where().condition != ""
    assert printed["sample"]["failures"] == expected.sample(500).failures > 0
    narrowed = f"{rule[1]} and not ({printed['where']['condition']})"
    assert boxwood("rule", *FILES, "--when", narrowed, *rule[2:]).returncode == 0


def test_a_rule_may_speak_of_a_column_that_the_model_does_not_read(boxwood):
    finished = boxwood("rule", *FILES, "--when", "id >= 120", "--then", "probability < 0.5")
    assert "It applies to 10 of the table's 30 rows" in finished.stdout


def test_a_rule_that_fails_leaves_no_earlier_certificate(boxwood):
    holds = "age == 29 and pay == 2 and owner and job == 'cook'"
    options = ["--then", "label == 1", "--certificate", "proof.zip"]
    assert boxwood("rule", *FILES, "--when", holds, *options).returncode == 0
    assert boxwood("check", "proof.zip").returncode == 0
    assert boxwood("rule", *FILES, *options).returncode == 2
    assert boxwood("rule", *FILES, *options, "--overwrite").returncode == 1
    assert not Path("proof.zip").exists()


def test_where_is_not_for_rows(boxwood):
    finished = boxwood("invariance", *FILES, "--column", "owner", "--rows", "--where")
    assert (finished.returncode, "--where" in finished.stderr) == (2, True)
    assert "No column can be narrowed" in boxwood("invariance", *FILES, "--column", "owner", "--where").stdout


def test_a_column_that_only_when_names_is_read_as_the_others_are(boxwood):
    rows = FRAME[:30].assign(price=[f"{amount}.000" for amount in range(1, 31)])
    rows.to_csv("german.csv", sep=";", decimal=",", index=False)
    rule = ["--when", "price > 20000", "--then", "label == 0"]
    assert "applies to 10 of" in boxwood("rule", "model.json", "german.csv", "--decimal", ",", *rule).stdout


@pytest.mark.parametrize("again", [["--when", "age > 25"], ["--then", "label == 1"]])
def test_no_part_of_a_rule_is_dropped_for_a_later_one(boxwood, again):
    finished = boxwood("rule", *FILES, "--when", "age < 22", "--then", "label == 0", *again)
    assert (finished.returncode, f"give {again[0]} only once" in finished.stderr) == (2, True)
