"""The files in encodings/ are what Boxwood writes today. Run this file to write them again."""

import json
import tempfile
from pathlib import Path

import pytest
from solvers import is_feasible
from zoo import xgboost_document

from boxwood.analysis.export import row_files
from boxwood.analysis.question import question_between

FOLDER = Path(__file__).parents[2] / "encodings"
TREES = [(0, 2.0, -1.0, (1, 1.0, -0.5, 1.0)), (1, 3.0, (0, 4.0, -1.0, -0.5), 0.5), (0, 2.0, 0.5, -0.5)]
UPPER_CORNERS = {"holds": [5.0, 2.0], "breaks": [5.0, 4.0]}


def worked_files():
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.json")
        model.write_text(
            json.dumps(xgboost_document(TREES, n_features=2, objective="binary:hinge", base_score=0))
        )
        for name, upper in UPPER_CORNERS.items():
            question = question_between(model, [[0.0, 0.0]], [upper], [0], None, None)
            for file_name, text in row_files(question, 0, ["lp", "smt2", "z3"]):
                yield FOLDER / f"{name}.{file_name.partition('.')[2]}", text


@pytest.mark.parametrize(("path", "text"), list(worked_files()), ids=lambda value: getattr(value, "name", ""))
def test_the_file_is_current_and_has_the_answer_in_its_name(path, text):
    assert path.read_text() == text
    assert is_feasible(str(path)) == path.name.startswith("breaks")


if __name__ == "__main__":
    for path, text in worked_files():
        path.write_text(text)
