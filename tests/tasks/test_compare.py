import json
from pathlib import Path

import pandas as pd
import pytest
from solvers import is_feasible
from zoo import forest, numeric_data, xgb

import boxwood as bw

X, Y = numeric_data(0)
MODEL = forest().fit(X, Y)
LOWER, UPPER = bw.boxes_around(X[:15], epsilon=0.6)


class Liar:
    name = "liar"

    def accepts(self, query):
        return True

    def solve(self, query, deadline):
        return bw.Answer(bw.Status.NONE)


def test_one_line_for_each_backend_and_row():
    comparison = bw.compare_backends(MODEL, LOWER, UPPER, Y[:15])
    frame, expected = comparison.to_frame(), bw.verify_boxes(MODEL, LOWER, UPPER, Y[:15])
    assert frame.verdict.tolist() == expected.verdicts.tolist() * 4
    by_solver = frame.decided_by == "solver"
    assert by_solver.tolist() == (expected.backends != "presolve").tolist() * 4
    assert ((frame.variables > 0) == by_solver).all()
    assert ((frame.encode_seconds > 0) == (by_solver & (frame.backend != "box"))).all()
    assert comparison.summary().decided.to_dict() == {"box": 15, "cbc": 15, "highs": 15, "z3": 15}
    assert "No disagreements" in repr(comparison) and "highspy" in comparison._repr_html_()


@pytest.mark.parametrize("norm", [None, "inf"])
def test_a_disagreement_is_reported_with_its_query(norm, tmp_path):
    rows = (LOWER, UPPER) if norm is None else (X[:5],)
    comparison = bw.compare_backends(MODEL, *rows, norm=norm, backends=["box", Liar()], export_to=tmp_path)
    assert comparison.disagreements
    assert all(is_feasible(str(path)) for paths in comparison.disagreements.values() for path in paths)
    assert "in dispute" in repr(comparison)


def test_distances_agree():
    comparison = bw.compare_backends(MODEL, X[:5], labels=Y[:5], norm=2, backends=["box", "highs", "box"])
    distances = comparison.to_frame().pivot(index="row", columns="backend", values="upper")
    assert distances["highs"].tolist() == pytest.approx(distances["box #3"].tolist())
    assert not comparison.disagreements


def test_the_command_takes_a_users_backend_and_writes_its_folder(boxwood, monkeypatch):
    xgb().fit(X, Y).save_model("model.json")
    pd.DataFrame(X[:10], columns=list("abc")).to_csv("rows.csv", index=False)
    words = ["compare", "model.json", "rows.csv", "--epsilon", 1, "--backend", "box", "--backend"]
    finished = boxwood(*words, "z3", "--out", "out", "--json")
    assert (finished.returncode, len(json.loads(finished.stdout)["rows"])) == (0, 20)
    assert {path.name for path in Path("out").iterdir()} == {
        "comparison.csv",
        "environment.json",
        "cactus.png",
        "scatter.png",
    }
    assert "--overwrite" in boxwood(*words, "z3", "--out", "out").stderr
    monkeypatch.setattr(bw, "Liar", Liar, raising=False)
    assert boxwood(*words, "boxwood:Liar", "--out", "disputed").returncode == 4
    assert list(Path("disputed").glob("*.lp"))
