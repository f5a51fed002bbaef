"""The gate: from an audit file as a user types it to the exit status and the JSON."""

import hashlib
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier
from zoo import forest, numeric_data, people, xgb

import boxwood as bw

HEAD = 'model = "model.skops"\ndata = "rows.csv"\nlabel = "ok"\n'
ROBUST = '[[check]]\nname = "Pay"\nkind = "robustness"\nepsilon = { pay = 1 }\n'


def rule(approves):
    """A tree that is exact on whole pays from 0 to 99."""
    grid = pd.DataFrame({"pay": np.arange(200) // 2, "sex": np.arange(200) % 2}).astype(float)
    return DecisionTreeClassifier().fit(grid, approves(grid).astype(int))


@pytest.fixture
def audit(boxwood):
    """Ten rows with pays of 45 to 54, and a cut at 49.5, in a folder other than the current one."""
    Path("in").mkdir()
    skops.io.dump(rule(lambda x: x.pay >= 50), "in/model.skops")
    skops.io.dump(rule(lambda x: (x.pay >= 50 + 3 * x.sex) & (x.pay != 80)), "in/biased.skops")
    pay = np.arange(45, 55)
    rows = pd.DataFrame({"id": [f"A{p}" for p in pay], "pay": pay, "sex": pay % 2, "ok": (pay >= 50) * 1})
    rows.to_csv("in/rows.csv", index=False)

    def run(text, *words):
        Path("in/audit.toml").write_text(text, encoding="utf-8")
        finished = boxwood("audit", "in/audit.toml", "--overwrite", *(words or ("--out", "r.json")))
        finished.document = (
            json.loads(Path("r.json").read_text()) if finished.returncode in (0, 1, 3) else None
        )
        return finished

    return run


@pytest.mark.parametrize(("at_least", "status"), [("0.8", 0), ('"80%"', 0), ("0.81", 1), (None, 1)])
def test_the_required_share_decides(audit, at_least, status):
    required = f"at_least = {at_least}" if at_least else ""
    finished = audit(HEAD + 'id = "id"\ngroup_by = ["sex"]\n' + ROBUST + required)
    (check,) = finished.document["checks"]
    assert (finished.returncode, check["passed"], finished.stdout[:4]) == (
        status,
        not status,
        ["PASS", "FAIL"][status],
    )
    assert [(g["value"], g["rows"], g["verified"]) for g in check["groups"]["sex"]] == [(0, 5, 4), (1, 5, 4)]
    assert [row["id"] for row in check["rows"] if row["changes"]] == ["A49", "A50"]


class Silent:
    name = "silent"

    def accepts(self, query):
        return True

    def solve(self, query, deadline):
        return bw.Answer(bw.Status.UNKNOWN, reason="time limit")


def test_unproven_rows_never_count_towards_a_pass():
    rows, model = pd.DataFrame({"pay": np.arange(45.0, 55), "sex": 0.0}), rule(lambda x: x.pay >= 50)

    def verdict(at_least, labels):
        check = {"kind": "robustness", "epsilon": 1, "at_least": at_least}
        return bw.audit(model=model, data=rows, label=labels, backend=Silent(), check=check).verdict

    right = model.predict(rows)
    assert [verdict(share, right) for share in (0.8, 0.9, 1)] == ["verified", "unproven", "unproven"]
    assert [verdict(share, np.append(1, right[1:])) for share in (0.7, 0.9, 1)] == [
        "verified",
        "unproven",
        "violated",
    ]


@pytest.mark.parametrize(
    ("check", "verdict", "verified"),
    [
        ('kind = "monotonicity"\ndirections = { pay = "up" }', "verified", None),
        ('kind = "monotonicity"\ndirections = { pay = "up" }\ndomain = "any"', "violated", 5),
        # The fall lies between the two numbers, which are a range and not a list.
        ('kind = "monotonicity"\ndirections = { pay = "up" }\ndomain = { pay = [0, 99] }', "violated", None),
        (
            'kind = "monotonicity"\ndirections = { pay = "up" }\ndomain = [0, 99]\nat_least = 0.6',
            "verified",
            6,
        ),
        ('kind = "monotonicity"\ndirections = { sex = "up" }\nat_least = 0.8', "violated", 7),
        ('kind = "invariance"\ncolumns = ["sex"]', "violated", 7),
        ('kind = "invariance"\ncolumns = ["sex"]\nat_least = 0.7', "verified", 7),
        ('kind = "invariance"\ncolumns = "sex"\ndomain = { pay = [0, 40] }', "verified", None),
        ('kind = "agreement"\nold = "biased.skops"', "verified", None),
        ('kind = "agreement"\nold = "model.skops"', "violated", 9),
        ('kind = "agreement"\nold = { model = "model.skops" }\nat_least = 0.9', "verified", 9),
        ('kind = "agreement"\nold = "model.skops"\nepsilon = { pay = 1 }', "violated", 7),
        ('kind = "robustness"\nlower = "rows.csv"\nupper = "rows.csv"', "violated", 9),
    ],
)
def test_each_kind_of_check(audit, check, verdict, verified):
    finished = audit(f"{HEAD.replace('model.', 'biased.')}[[check]]\n{check}\n")
    (found,) = finished.document["checks"]
    assert (found["verdict"], finished.returncode) == (verdict, int(verdict == "violated"))
    if "any" not in check:
        assert (found["summary"] and found["summary"]["verified"]) == verified


@pytest.mark.parametrize("column", ["job", "age"])
def test_row_invariance_against_brute_force(column):
    frame, labels = people()
    frame = frame.astype({"job": "category"}).assign(age=frame.age.round())
    model, rows = xgb(enable_categorical=True).fit(frame, labels), frame[:80]
    values = rows.job.dropna().unique() if column == "job" else np.arange(rows.age.min(), rows.age.max() + 1)
    values = [*values, *[np.nan] * bool(rows[column].isna().any())]
    reached = np.array([model.predict(rows.assign(**{column: v}).astype(rows.dtypes)) for v in values])
    check = {"kind": "invariance", "columns": [column], "integer": ["age"], "at_least": 0.5}
    verdicts = bw.audit(model=model, data=rows, check=check).verification.verdicts
    assert (verdicts == "verified").tolist() == (reached == model.predict(rows)).all(axis=0).tolist()
    assert set(verdicts) == {"verified", "violated"}


@pytest.mark.parametrize("reach", [0, 1])
def test_row_agreement_against_brute_force(reach):
    frame, labels = people()
    frame = frame.astype({"job": "category"}).assign(age=frame.age.round())
    old, new = (xgb(enable_categorical=True).fit(frame[::step], labels[::step]) for step in (3, 1))
    moved = [frame.assign(age=frame.age + change) for change in range(-reach, reach + 1)]
    agree = np.all([old.predict(rows) == new.predict(rows) for rows in moved], axis=0)
    check = {"kind": "agreement", "old": old, "at_least": 0.5}
    check |= {"epsilon": {"age": reach}, "integer": ["age"]} if reach else {}
    verdicts = bw.audit(model=new, data=frame, check=check).verification.verdicts
    assert (verdicts == "verified").tolist() == agree.tolist()
    assert set(verdicts) == {"verified", "violated"}


def test_row_monotonicity_against_brute_force():
    frame, labels = people(gaps=False)
    frame = frame.astype({"job": "category"}).assign(age=frame.age.round())
    model, rows, jobs = (
        xgb(enable_categorical=True).fit(frame, labels),
        frame[:60],
        list(frame.job.cat.categories),
    )
    for column, line, direction in (
        ("age", np.arange(rows.age.max(), rows.age.min() - 1, -1), "down"),
        ("job", jobs, jobs),
    ):
        scores = np.array(
            [model.predict(rows.assign(**{column: v}).astype(rows.dtypes), output_margin=True) for v in line]
        )
        places = np.array([list(line).index(value) for value in rows[column]])
        steps, rises = np.arange(len(line))[:, None] - places, scores - scores[places, np.arange(len(rows))]
        check = {
            "kind": "monotonicity",
            "directions": {column: direction},
            "integer": ["age"],
            "at_least": 0.5,
        }
        found = bw.audit(model=model, data=rows, check=check).verification
        assert (found.verdicts == "violated").tolist() == (steps * rises < 0).any(axis=0).tolist()
        assert found.summary().violated


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + ROBUST + "at_lest = 0.9", "check 'Pay': unknown key 'at_lest'; did you mean 'at_least'?"),
        (HEAD + ROBUST.replace("epsilon", "Radius"), "did you mean 'epsilon'?"),
        (HEAD + ROBUST.replace("check", "checks"), "did you mean 'check'?"),
        (HEAD + ROBUST + "threshold = 0.2", "belongs at the top"),
        (HEAD + ROBUST + "confidence = 0.7", "belongs in a [[check]] of invariance"),
        (HEAD + ROBUST.replace("robustness", "robust"), "did you mean 'robustness'?"),
        (HEAD + ROBUST + "at_least = 90", "a share from 0 to 1"),
        (HEAD + ROBUST + ROBUST, "two checks are named 'Pay'"),
        (
            HEAD + ROBUST + ROBUST.replace('"Pay"', '"Age"').replace("pay", "age"),
            "check 'Age': epsilon names the column 'age'",
        ),
        (HEAD + 'group_by = "town"\n' + ROBUST, "group_by names the column 'town'"),
        (HEAD + 'show = ["town"]\n' + ROBUST, "show names the column 'town'"),
        (HEAD + "trust_pickle = true\n" + ROBUST, "pass --trust-pickle yourself"),
        (HEAD + ROBUST + 'certificate = "rows.csv"', "is one of the inputs"),
        (HEAD + ROBUST.replace("pay = 1", ""), "nothing can move"),
        (
            HEAD + '[[check]]\nkind = "invariance"\ncolumns = "sex"\nat_least = 0.5\ndomain.pay = [0, 9]',
            "keeps its own",
        ),
        (HEAD + '[[check]]\nkind = "invariance"', "needs the key 'columns'"),
        ('model = "model.skops"\n' + ROBUST, "with the key 'data'"),
        (HEAD, "at least one [[check]]"),
        (HEAD + "[[check]", "not a TOML file"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(audit, text, message):
    finished = audit(text)
    assert (finished.returncode, message in finished.stderr) == (2, True), finished.stderr
    assert not Path("r.json").exists()


def test_no_check_passes_for_want_of_something_to_check():
    frame = pd.DataFrame({"grade": np.arange(90) % 3 + 1, "pay": np.arange(90.0)})
    encode = make_column_transformer((OneHotEncoder(), ["grade"]), remainder="passthrough")
    model = make_pipeline(encode, DecisionTreeClassifier()).fit(frame, (frame.grade == 2) ^ (frame.pay == 40))

    def audit(data=frame, **check):
        return bw.audit(model=model, data=data, check=check)

    with pytest.raises(bw.InputError, match="one value in the domain"):
        audit(frame[frame.grade == 1], kind="invariance", columns=["grade"])
    assert not audit(kind="invariance", columns=["grade"], domain={"grade": [1, 3]}).passed
    assert not audit(kind="invariance", columns=["pay"], domain={"pay": [0, 89]}).passed
    assert audit(kind="invariance", columns=["grade"], domain="any", timeout=1e-9).verdict != "verified"
    partial = audit(kind="monotonicity", directions={"grade": [3, 2]}, at_least=0.9)
    assert "In 30 more rows nothing could move" in partial.summary()


def test_a_raw_score_among_several_is_named_as_one():
    X, y = numeric_data(0, 3)
    check = {"kind": "monotonicity", "directions": {0: "up"}, "target": 0, "score": "raw"}
    audit = bw.audit(model=xgb(monotone_constraints=(1,)).fit(X, y), data=X, check=check)
    assert (audit.passed, "probability can still fall" in audit.summary()) == (True, True)


def test_bounds_take_labels_and_groups_from_their_rows(tmp_path):
    rows = pd.DataFrame({"pay": np.arange(45.0, 55), "sex": 0.0})
    model, named = rule(lambda x: x.pay >= 50), rows.assign(ok=1, town=["a", "b"] * 5)
    audit = bw.write_report(
        model, named, "ok", lower=rows - 1, upper=rows, group_by="town", out=tmp_path / "r.html"
    )
    assert audit.checks["Robustness"].groups["town"].verified.tolist() == [2, 2]


def test_a_baseline_lists_an_easier_question(audit):
    fair = '[[check]]\nname = "Fair"\nkind = "invariance"\ncolumns = ["sex"]\n'
    audit(HEAD + ROBUST + fair)
    Path("r.json").rename("before.json")
    pd.read_csv("in/rows.csv")[:8].to_csv("in/rows.csv", index=False)
    head = HEAD.replace('label = "ok"', "threshold = 0.9")
    worse = audit(head + ROBUST + fair, "--out", "r.json", "--baseline", "before.json").document["worse"]
    assert "label, threshold changed" in worse[0]["text"]
    assert worse[-1] == {"check": "Fair", "text": "It covers fewer values of pay."}


def test_the_record_and_the_certificates(audit):
    text = HEAD + "threshold = 0.2\n" + ROBUST + '[[check]]\nkind = "invariance"\ncolumns = ["sex"]'
    document = audit(text, "--out", "r.html", "--certificates", "proofs").document
    page = Path("r.html").read_text(encoding="utf-8")
    assert document["record"]["model"]["threshold"] == 0.2
    assert "probability is at least 0.2." in page
    for name in ("in/model.skops", "in/rows.csv", "in/audit.toml", "proofs/1-pay.zip"):
        assert hashlib.sha256(Path(name).read_bytes()).hexdigest() in page
    checked = bw.check_certificate("proofs/1-pay.zip", bw.load_model("in/model.skops", threshold=0.2))
    assert (checked.valid, len(checked.rows)) == (True, 8)
    assert "No domain was stated" in page
    assert not re.search(r"""(src|href)=["'](?!data:|#)""", page)


def test_a_baseline_lists_what_got_worse(audit):
    fair = '[[check]]\nname = "Fair"\nkind = "invariance"\ncolumns = ["sex"]\n'
    head = HEAD + 'id = "id"\ngroup_by = "sex"\n'
    audit(head + ROBUST + "at_least = 0.8\n" + fair + fair.replace("Fair", "Dropped"))
    Path("r.json").rename("before.json")
    rows = pd.read_csv("in/rows.csv")
    rows[::-1].to_csv("in/rows.csv", index=False)  # so that rows are matched by their ids
    words = ("--out", "r.html", "--baseline", "before.json")
    finished = audit(head.replace("model.", "biased.") + ROBUST + "at_least = 0.5\n" + fair, *words)
    assert [(entry["check"], entry["text"]) for entry in finished.document["worse"]] == [
        ("Pay", "The required share was lowered from 80% to 50%."),
        ("Pay", "The verified share fell from 80.0% (8 of 10) to 70.0% (7 of 10)."),
        ("Pay", "Where sex is 1, the verified share fell from 80.0% (4 of 5) to 60.0% (3 of 5)."),
        ("Pay", "2 rows that were verified no longer are: A53, A51."),
        ("Fair", "It passed, and now fails."),
        ("Dropped", "It is no longer in the audit."),
    ]
    assert "A53, A51" in finished.stdout
    assert "A53, A51" in Path("r.html").read_text(encoding="utf-8")
    assert "one of the inputs" in audit(head + ROBUST, "--out", "r.html", "--baseline", "r.json").stderr
    assert (
        "cannot be a baseline" in audit(head + ROBUST, "--out", "r.html", "--baseline", "in/rows.csv").stderr
    )


def test_the_first_stored_audit_is_still_a_baseline(audit):
    stored = Path(__file__).with_name("format_1.json")
    finished = audit(HEAD + ROBUST + "at_least = 0.9", "--out", "r.json", "--baseline", stored)
    assert [entry["text"] for entry in finished.document["worse"]] == ["It passed, and now fails."]


def test_ids_that_an_earlier_release_guessed_count_only_once_they_are_stated(audit):
    pd.read_csv("in/rows.csv")[::-1].to_csv("in/rows.csv", index=False)
    head = HEAD.replace("model.", "biased.")
    words = ("--out", "r.json", "--baseline", Path(__file__).with_name("format_1.json"))
    unstated, stated = (audit(head + key + ROBUST, *words) for key in ("", 'id = "id"\n'))
    assert "Only the totals were compared for 'Pay'" in unstated.stdout
    assert "A53" not in unstated.stdout
    assert (stated.document["totals_only"], "no longer are: A53, A51" in stated.stdout) == ([], True)


@pytest.fixture
def applicants():
    pay = np.arange(45.0, 55)
    return pd.DataFrame({"id": range(10), "pay": pay, "sex": 0.0, "ok": (pay >= 50) * 1})


def compared(folder, before, after):
    keys = {"model": rule(lambda x: x.pay >= 50), "check": {"kind": "robustness", "epsilon": {"pay": 1}}}
    bw.audit(**keys, **before, out=folder / "before.json", overwrite=True)
    return bw.audit(**keys, **after, baseline=folder / "before.json")


def test_rows_of_other_data_are_matched_only_by_a_stated_id(applicants, tmp_path):
    others = applicants.assign(pay=np.roll(applicants.pay, 3), code=applicants.id)
    for before, after, is_matched in [
        ({}, {}, False),
        ({"id": "id"}, {}, False),
        ({"id": "id"}, {"id": "code"}, False),
        ({"id": "sex"}, {"id": "sex"}, False),
        ({"id": "id"}, {"id": "id"}, True),
    ]:
        audit = compared(tmp_path, {"data": applicants, **before}, {"data": others, **after})
        assert (bool(audit.worse), audit.totals_only) == (is_matched, [] if is_matched else ["Robustness"])


def test_a_baseline_lists_other_labels(applicants, tmp_path):
    edited = applicants.assign(ok=[1, *applicants.ok[1:]])
    both = applicants.assign(edited=edited.ok)
    for before, after, text in [
        ({"data": both, "label": "edited"}, {"data": both, "label": "ok"}, "label changed"),
        ({"data": edited, "label": "ok"}, {"data": applicants, "label": "ok"}, "another label: row 0."),
        ({"data": both, "label": both.edited}, {"data": both, "label": both.ok}, "another label: row 0."),
    ]:
        assert text in compared(tmp_path, before, after).worse[0]["text"]
    shuffled = applicants[::-1]
    before, after = ({"data": rows, "label": rows.ok, "id": "id"} for rows in (applicants, shuffled))
    assert compared(tmp_path, before, after).worse == []


def test_a_group_below_the_share_is_named_first(applicants, tmp_path):
    rows = applicants.assign(town=["Ayr"] * 4 + ["Bath", None, "Bath"] + ["Ayr"] * 3)
    model, out = rule(lambda x: x.pay >= 50), tmp_path / "r.html"
    audit = bw.write_report(model, rows, epsilon={"pay": 1}, at_least=0.8, group_by="town", out=out)
    text = "Below the required share: town = (blank) (0 of 1), town = Bath (1 of 2)."
    assert (audit.passed, audit.summary().splitlines()[0].endswith(text)) == (True, True)
    assert text in out.read_text(encoding="utf-8").partition("</header>")[0]


def test_what_is_handed_over_holds_only_the_columns_that_were_named(applicants, tmp_path):
    def tagged(word):
        return [f"{word}{row}" for row in range(10)]

    features = applicants[["pay", "sex"]].assign(secret_dropped=tagged("secret"))
    keep = make_column_transformer(("passthrough", ["pay", "sex"]))
    model = make_pipeline(keep, DecisionTreeClassifier()).fit(features, applicants.ok)
    rows = features.assign(id=tagged("secret"), verdict=tagged("asked"), reason="secret", ok=applicants.ok)
    rows.index = pd.MultiIndex.from_arrays([tagged("secret"), tagged("case")], names=["secret_name", "case"])
    checks = [
        {"kind": "robustness", "epsilon": 1},
        {"kind": "monotonicity", "directions": {"pay": "down"}},
        {"kind": "invariance", "columns": ["pay"], "domain": rows},
        {"kind": "agreement", "old": model, "at_least": 0.5},
        {"name": "Bounds", "kind": "robustness", "lower": rows, "upper": rows.assign(pay=60.0)},
    ]
    keys = {"data": rows, "label": "ok", "training": rows, "id": "case", "show": "verdict"}
    audit = bw.audit(model=model, check=checks, out=tmp_path / "r.html", **keys)
    for name in ("r.html", "r.json"):
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert [word for word in ("secret", str(tmp_path), "case3", "asked3") if word in text] == [
            "case3",
            "asked3",
        ]
    first = audit.to_dict()["checks"][0]["rows"][0]
    assert (first["case"], first["input_verdict"], first["verdict"]) == ("case0", "asked0", "verified")


def test_the_report_command_writes_one_file_and_keeps_an_earlier_one(boxwood, tmp_path):
    frame, labels = people()
    frame = frame.astype({"job": "category"})
    xgb(enable_categorical=True).fit(frame, labels).save_model("model.json")
    frame.assign(outcome=labels).to_csv("rows.csv", index=False)
    frame.assign(age=frame.age + 3).to_csv("older.csv", index=False)
    words = "report model.json rows.csv --label outcome --epsilon age=2 --epsilon pay=inf"
    words += " --only-up pay --free job --show outcome"
    assert boxwood(*words.split(), "--training", "rows.csv").returncode == 0
    page = Path("report.html").read_text(encoding="utf-8")
    for text in (
        "may move by up to 2",
        "may rise by any amount",
        "may become any of: ",
        "zone, owner",
        '"Trust"',
        '"name": "outcome"',
    ):
        assert text in page
    assert "--overwrite" in boxwood(*words.split()).stderr
    assert Path("report.html").read_text(encoding="utf-8") == page
    assert not Path("report.json").exists()

    bounds = [
        "model.json",
        "--lower",
        "rows.csv",
        "--upper",
        "older.csv",
        "--unperturbed",
        "rows.csv",
        "--label",
        "outcome",
    ]
    counts = boxwood("verify", *bounds).stdout.splitlines()[1:4]
    assert boxwood("report", *bounds, "--overwrite").stdout.splitlines()[1:4] == counts
    assert "between the row&#39;s lower and upper bound" in Path("report.html").read_text(encoding="utf-8")


def test_a_model_that_cannot_flip_and_a_table_without_rows(tmp_path):
    model = forest().fit(np.eye(3), [1, 1, 1])
    bw.write_report(model, np.eye(3), epsilon=1, out=tmp_path / "r.html")
    assert "however large" in (tmp_path / "r.html").read_text(encoding="utf-8")
    with pytest.raises(bw.InputError, match="no rows"):
        bw.write_report(model, np.eye(3)[:0], epsilon=1, out=tmp_path / "none.html")
