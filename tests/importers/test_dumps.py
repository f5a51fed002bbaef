"""XGBoost's dumps, and what the user must state about them."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner
from xgboost import XGBClassifier
from zoo import lgbm

import boxwood as bw
from boxwood.cli import app

X = np.random.default_rng(0).normal(size=(300, 5))
Y = (X[:, 0] + X[:, 1] > 0) * 1
STATED = {"base_score": 0.5, "n_classes": 2, "plain_trees": True}
FROM_ONE = [["f1", "f2", "f3", "f4", "f5"], ["1", "2", "3", "4", "5"]]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dumped(rows, labels=Y, **options):
    model = XGBClassifier(n_estimators=5, max_depth=2, base_score=0.5, **options).fit(rows, labels)
    model.get_booster().dump_model("dump.json", dump_format="json")
    return model


def predictions(model, rows):
    return bw.verify(model, rows, epsilon=0).predictions.tolist()


def command(words):
    return CliRunner().invoke(app, f"verify dump.json --base-score 0.5 --classes 2 --plain-trees {words}")


def test_plain_trees_must_be_stated():
    dumped(X)
    with pytest.raises(bw.ModelError, match=r"--plain-trees.*plain_trees=True"):
        bw.load_model("dump.json", base_score=0.5, n_classes=2)


def test_what_was_stated_stays_with_the_model():
    dumped(X)
    model = bw.load_model("dump.json", **STATED, missing=-999)
    Path("dump.json").unlink()
    for same in (model.widened(9), bw.load_model(model, like=X), pickle.loads(pickle.dumps(model))):
        assert same.stated == ("base_score=0.5", "n_classes=2", "plain_trees=True", "missing=-999.0")


@pytest.mark.parametrize("labels", [Y, (X[:, 1] + X[:, 4] > 0) * 1])
@pytest.mark.parametrize("names", [*FROM_ONE, ["f3", "f0", "f1", "f4", "f2"], [2, 0, 1, 4, 3], list("edcba")])
def test_columns_are_matched_by_name(names, labels):
    frame = pd.DataFrame(X, columns=names)
    expected = dumped(frame, labels).predict(frame).tolist()
    model = bw.load_model("dump.json", **STATED)
    assert predictions(model, frame) == predictions(model, frame.iloc[:, ::-1].assign(id="a")) == expected


@pytest.mark.parametrize("label", [True, False])
@pytest.mark.parametrize("names", FROM_ONE)
def test_a_csvs_columns_are_matched_by_name(names, label):
    frame = pd.DataFrame(X, columns=names)
    model = dumped(frame)
    frame.assign(id="a", y=model.predict(frame)).to_csv("rows.csv", index=False)
    run = command("rows.csv --epsilon 0.2 --json" + " --label y" * label)
    verdicts = [row["verdict"] for row in json.loads(run.stdout)["rows"]]
    assert verdicts == list(bw.verify(model, frame, epsilon=0.2).verdicts)


def test_columns_without_names_are_matched_by_position():
    expected = dumped(X).predict(X).tolist()
    model = bw.load_model("dump.json", **STATED)
    for rows in (X, pd.DataFrame(X), pd.DataFrame(X, columns=list("abcde"))):
        assert predictions(model, rows) == expected
    assert predictions(bw.load_model(model, like=pd.DataFrame(X).add_prefix("f")), X) == expected
    with pytest.raises(bw.InputError, match="only some of the dump's columns"):
        predictions(model, pd.DataFrame(X, columns=FROM_ONE[0]))


@pytest.mark.parametrize("names", [["b", "a"], ["1", "2"], ["f1", "f2"]])
def test_named_columns_have_no_order_for_an_array(names):
    frame = pd.DataFrame(X[:, :2], columns=names)
    dumped(frame)
    with pytest.raises(bw.InputError, match="does not store their order"):
        predictions(bw.load_model("dump.json", **STATED, like=frame), X[:, :2])


def test_named_columns_need_a_header():
    dumped(pd.DataFrame(X[:, :2], columns=["a", "b"]))
    np.savetxt("rows.csv", X[:, :2], delimiter=",")
    assert "needs a header" in str(command("rows.csv --epsilon 0 --no-header").exception)


@pytest.mark.parametrize("middle", [1.65e12, -1.65e12])
def test_an_overflowed_threshold_is_refused(middle):
    dumped(pd.DataFrame({"time": (middle + X[:, 0] * 1e10).astype(np.int64), "x": X[:, 1]}))
    with pytest.raises(bw.ModelError, match="'time', which overflowed"):
        bw.load_model("dump.json", **STATED)


def test_identical_parallel_trees_are_refused():
    dumped(X, np.digitize(X[:, 0], [-0.5, 0.5]), num_parallel_tree=2)
    with pytest.raises(bw.ModelError, match="has parallel trees"):
        bw.load_model("dump.json", **STATED | {"n_classes": 3})


@pytest.mark.parametrize("source", ["dump.json", "model.json", "model.ubj", "booster"])
def test_missing_can_be_stated(source):
    rows = np.where(X > 1, -999, X)
    model = dumped(rows, missing=-999)
    model.save_model("model.json")
    model.save_model("model.ubj")
    options = STATED if source == "dump.json" else {}
    loaded = bw.load_model(model.get_booster() if source == "booster" else source, missing=-999, **options)
    assert loaded.stated[-1] == "missing=-999.0"
    assert predictions(loaded, rows) == model.predict(rows).tolist()


def test_a_run_on_a_dump_does_not_store_plain_trees():
    rows = np.where(X > 1, -999, X)
    np.save("y.npy", dumped(rows, missing=-999).predict(rows))
    np.save("rows.npy", rows)
    assert command("rows.npy --label y.npy --epsilon 0 --missing -999 --out out.csv").exit_code == 0
    (journal,) = (path.read_text() for path in Path().glob("*out.csv?*"))
    assert "--missing" in journal
    assert "plain" not in journal


@pytest.mark.parametrize("option", [*STATED.items(), ("missing", 0)])
def test_an_option_that_does_not_apply_is_refused(option):
    wrapper = dumped(X)
    wrapper.save_model("model.json")
    sources = [wrapper, lgbm().fit(X, Y), bw.load_model("dump.json", **STATED, missing=0)]
    for source in sources if option[0] == "missing" else [*sources, "model.json"]:
        with pytest.raises(bw.InputError, match=f"{option[0]}= .* leave it out"):
            bw.load_model(source, **dict([option]))
