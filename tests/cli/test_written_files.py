"""What a command may replace, and what an error or Ctrl-C leaves."""

import errno
import os
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from zoo import xgb

import boxwood as bw
from boxwood import writing
from boxwood.tasks.results import Results, RowResults

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
MODEL = xgb(n_estimators=3).fit(ROWS, ROWS.a > ROWS.b)
AUDIT = 'model = "model.json"\ndata = "rows.csv"\n[[check]]\nkind = "robustness"\nepsilon = {}\n'
VERIFY = "verify model.json rows.csv --epsilon 0.1"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs pipes, links and modes")


@pytest.fixture(autouse=True)
def files(boxwood):
    MODEL.save_model("model.json")
    ROWS.to_csv("rows.csv", index=False)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@posix
@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "name", "source"),
    [
        ("agreement old.json model.json --out alias", "alias", "old.json"),
        ("agreement old.json model.json rows.csv --epsilon 1 --out alias", "alias", "old.json"),
        (f"{VERIFY} --out new.csv", "new.csv.journal", "rows.csv"),
        (f"{VERIFY} --certificate alias", "alias", "rows.csv"),
        ("ranges saved rows.csv --epsilon 1 --out alias", "alias", "saved/MLmodel"),
        ("ranges saved/MLmodel rows.csv --epsilon 1 --out alias", "alias", "saved/model.json"),
        ("monotonicity model.json rows.csv --up a --picture a.png", "a.png", "rows.csv"),
        ("surrogate model.json rows.csv --out a.png", "a.png", "model.json"),
        ("compare model.json rows.csv --epsilon 1 --out .", "comparison.csv", "rows.csv"),
        ("export model.json rows.csv --epsilon 1", "row0-class0.lp", "rows.csv"),
        ("audit audit.toml --out page.html", "page.json", "audit.toml"),
        ("audit audit.toml --out page.html", "page.json", "model.json"),
    ],
)
def test_no_output_replaces_an_input(boxwood, link, command, name, source):
    Path("saved").mkdir()
    Path("saved/MLmodel").write_text("flavors: {xgboost: {data: model.json}}")
    Path("audit.toml").write_text(AUDIT.format(0.1))
    MODEL.save_model("saved/model.json")
    MODEL.save_model("old.json")
    link(source, name)
    before, finished = contents(), boxwood(*command.split(), "--overwrite")
    assert (finished.returncode, contents()) == (2, before)
    assert "one of the inputs" in finished.stderr


@pytest.mark.parametrize("name", ["new.csv", "./new.csv.journal"])
def test_no_output_replaces_another(boxwood, name):
    finished = boxwood(*VERIFY.split(), "--out", "new.csv", "--certificate", name, "--overwrite")
    assert "the same name" in finished.stderr


@posix
def test_pipes_links_and_permissions_stay(boxwood):
    os.mkfifo("pipe")
    assert "is a pipe" in boxwood(*VERIFY.split(), "--out", "pipe", "--overwrite").stderr
    with pytest.raises(bw.InputError, match="is a pipe"):
        bw.verify(MODEL, ROWS, epsilon=0.1, certificate="pipe")
    assert Path("pipe").is_fifo()
    Path("private.csv").touch(0o640)
    Path("link.csv").symlink_to("private.csv")
    boxwood(*VERIFY.split(), "--out", "link.csv", "--overwrite")
    assert Path("link.csv").is_symlink()
    assert (len(pd.read_csv("private.csv")), Path("private.csv").stat().st_mode & 0o777) == (40, 0o640)
    Path("private.csv").chmod(0o440)
    assert "read-only" in boxwood(*VERIFY.split(), "--out", "link.csv", "--overwrite").stderr


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
@pytest.mark.parametrize(("step", "count"), [("touch", 3), ("replace", 5)])
def test_files_are_all_new_or_all_old(monkeypatch, fault, step, count):
    writing.write_files(Path("out"), {"a": "old", "c": "old"}, overwrite=False)
    before, original = contents(), getattr(Path, step)
    for failing in range(count):
        calls = iter(range(99))

        def fail_once(*arguments, failing=failing, calls=calls, **options):
            done = original(*arguments, **options)
            if next(calls) == failing:
                raise fault
            return done

        monkeypatch.setattr(Path, step, fail_once)
        with pytest.raises((bw.InputError, KeyboardInterrupt)):
            writing.write_files(Path("out"), dict.fromkeys("abc", "new"), overwrite=True)
        assert contents() == before


def test_an_audit_that_stops_leaves_the_last_one_whole(boxwood, monkeypatch):
    def stop(_):
        raise KeyboardInterrupt

    Path("first.toml").write_text(AUDIT.format(0.01))
    Path("second.toml").write_text(AUDIT.format(0.5))
    options = "--out", "audit.json", "--certificates", "proofs", "--overwrite"
    boxwood("audit", "first.toml", *options)
    before = contents()
    assert Path("proofs/1-robustness.zip") in before
    monkeypatch.setattr("boxwood.report.audit.Audit.to_dict", stop)
    finished = boxwood("audit", "second.toml", *options)
    assert (finished.returncode, contents()) == (130, before)
    assert "Nothing was written" in finished.stderr


@pytest.mark.parametrize(
    ("command", "table"),
    [
        ("ranges model.json rows.csv --epsilon 0.5", "out"),
        ("explain model.json rows.csv", "out"),
        ("agreement model.json model.json rows.csv --epsilon 0.5", "out"),
        ("compare model.json rows.csv --epsilon 0.5 --backend box", "out/comparison.csv"),
    ],
)
def test_ctrl_c_keeps_the_finished_rows(boxwood, monkeypatch, command, table):
    def store_until_ctrl_c(result, finished):
        if finished.rows.min() >= 10:
            raise KeyboardInterrupt
        store(result, finished)

    def read():
        return pd.read_csv(table, dtype=str).filter(regex="^(?!.*seconds)")

    store, words = RowResults.store, [*command.split(), "--out", "out", "--overwrite"]
    monkeypatch.setattr("boxwood.run.runner._BLOCK_ROWS", 10)
    boxwood(*words)
    whole = read()
    monkeypatch.setattr(RowResults, "store", store_until_ctrl_c)
    finished = boxwood(*words)
    assert finished.returncode == 130
    assert "Stopped after 10 of 40 rows" in finished.stderr
    pd.testing.assert_frame_equal(read(), whole[:10])
    assert not list(Path().rglob("*.png"))
    if table == "out":
        monkeypatch.setattr(RowResults, "store", store)
        first_lines = Path("out").read_text()
        assert boxwood(*words[:-1], "--resume").returncode == 0
        assert (
            Path("out").read_text().startswith(first_lines)
        )  # with their times, so they were not done again
        pd.testing.assert_frame_equal(read(), whole)


def test_ctrl_c_keeps_the_finished_parts(boxwood, monkeypatch):
    def store_until_ctrl_c(result, finished):
        if finished.rows.min() > 0:
            raise KeyboardInterrupt
        store(result, finished)

    store = Results.store
    monkeypatch.setattr("boxwood.run.runner._BLOCK_ROWS", 1)
    monkeypatch.setattr(Results, "store", store_until_ctrl_c)
    with pytest.raises(bw.Interrupted) as stop:
        bw.verify_monotonicity(MODEL, {"a": "down", "b": "down"})
    assert stop.value.result.to_frame().verdict.tolist() == ["violated", "unproven"]
    finished = boxwood("monotonicity", "model.json", "--down", "a", "--down", "b", "--out", "out")
    assert (finished.returncode, "Stopped after 1 of 2 parts" in finished.stderr) == (130, True)
    assert set(pd.read_csv("out").part) == {"a down"}


def test_a_report_with_a_requirement_is_a_gate(boxwood):
    words = "report model.json rows.csv --epsilon 2 --curve-rows 1 --at-least 0.99"
    assert boxwood(*words.split()).returncode == 1
    assert Path("report.html").exists()


def test_check_shows_progress(boxwood):
    bw.verify(MODEL, ROWS, epsilon=0, certificate="proof.zip")
    assert "40 proved" in boxwood("check", "proof.zip", "--progress").stderr


def test_no_output_replaces_a_networks_external_weights(boxwood):
    ends = ([onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 2])] for name in "xy")
    weights = onnx.numpy_helper.from_array(np.eye(2, dtype=np.float32), "w")
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("MatMul", ["x", "w"], ["y"])], "g", *ends, [weights]
    )
    network = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(network, "net.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    before, words = contents(), "verify net.onnx rows.csv --epsilon 0 --out weights --overwrite"
    assert "one of the inputs" in boxwood(*words.split()).stderr
    assert contents() == before
