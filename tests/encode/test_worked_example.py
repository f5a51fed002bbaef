"""The files in encodings/ are what Boxwood writes today. Run this file to write them again."""

import json
import re
import tempfile
from pathlib import Path

import pytest
from nets import chain
from solvers import is_feasible
from zoo import xgboost_document

from boxwood.region.reading import region_between
from boxwood.tasks.export import row_files
from boxwood.tasks.question import Question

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
            region = region_between(model, [[0.0, 0.0]], [upper], [0], {})
            for file_name, text in row_files(Question.of_stability(region), 0, ["lp", "smt2", "z3"]):
                yield FOLDER / f"{name}.{file_name.partition('.')[2]}", text
    for name, constant in (("holds", 0.6), ("breaks", 0.4)):
        layers = ("Gemm", [[1.0, 1.0]], [0, -0.5]), ("Relu",), ("Gemm", [[0, 1.0], [0, -1.0]], [constant, 0])
        region = region_between(chain([1, 1], *layers), [[-1.0]], [[1.0]], [0], {})
        for file_name, text in row_files(Question.of_stability(region), 0, ["lp", "smt2"]):
            yield FOLDER / f"network-{name}.{file_name.partition('.')[2]}", text


@pytest.mark.parametrize(("path", "text"), list(worked_files()), ids=lambda value: getattr(value, "name", ""))
def test_the_file_is_current_and_has_the_answer_in_its_name(path, text):
    stored, written = (re.split(r"(\d[\d.]*(?:e-\d+)?)", content) for content in (path.read_text(), text))
    assert stored[::2] == written[::2]
    # A network's last digits depend on the order in which this machine's BLAS adds.
    assert list(map(float, stored[1::2])) == pytest.approx(list(map(float, written[1::2])), rel=1e-12)
    assert is_feasible(str(path)) == ("breaks" in path.name)


if __name__ == "__main__":
    for path, text in worked_files():
        path.write_text(text)
