"""Writes a row's queries as files that other solvers read."""

from collections.abc import Iterator, Sequence

import numpy as np

from boxwood.analysis.flips import FlipSearch
from boxwood.analysis.question import Question, require_classifier
from boxwood.encode.milp import lp_text
from boxwood.encode.paths import Thresholds
from boxwood.encode.smt import encode_exact, encode_order
from boxwood.encode.tree_milp import encode_tree_milp
from boxwood.errors import InputError
from boxwood.model.ensemble import Ensemble
from boxwood.model.tree_model import TreeModel
from boxwood.query.cells import CellBox
from boxwood.query.query import TreeQuery
from boxwood.query.tables import Table

FORMATS = {"lp": ".lp", "smt2": ".smt2", "z3": ".z3.smt2"}
_LONGEST_NAME = 100


def row_files(question: Question, row: int, formats: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The name and text of one file for each rival class and format."""
    classes, boxes = require_classifier(question.model).tolist(), question.boxes
    if not 0 <= row < len(boxes.table):
        raise InputError(f"there is no row {row}: the table has {len(boxes.table)}, counted from 0")
    if unknown := set(formats) - set(FORMATS):
        raise InputError(f"there is no format {unknown.pop()!r}; choose from {', '.join(FORMATS)}")
    assert isinstance(question.model, TreeModel)
    ensemble = question.model.ensemble(boxes.integer)
    box = CellBox.of(ensemble, boxes.block(np.array([row]))).row(0)
    label = int(ensemble.labels(box.anchor[None])[0] if question.labels is None else question.labels[row])
    search = FlipSearch(ensemble)
    for rival in range(len(classes)):
        if rival != label:
            query = search.query(box, label, rival)
            comments = [
                f"Can class {_quoted(classes[rival])} beat class {_quoted(classes[label])} "
                f"in the box of row {row}?",
                "No solution proves that it cannot. A solution is a candidate to replay on the model.",
                *_legend(query, ensemble, boxes.table),
            ]
            for name in formats:
                yield f"row{row}-class{rival}{FORMATS[name]}", query_text(query, name, comments)


def query_text(query: TreeQuery, file_format: str, comments: Sequence[str] = ()) -> str:
    if file_format == "lp":
        return lp_text(encode_tree_milp(query), comments)
    return (encode_exact if file_format == "smt2" else encode_order)(query).text(comments)


def _legend(query: TreeQuery, ensemble: Ensemble, table: Table) -> Iterator[str]:
    thresholds = Thresholds(query)
    for index, (column, cut) in enumerate(zip(thresholds.column.tolist(), thresholds.cut, strict=True)):
        top = ensemble.cell_top[cut]
        if table.categorical[column]:
            last = table.columns[column].decode(np.array([top]))[0]
            test = f"is a category up to {_quoted(last)}, in the model's order"
        else:
            test = f"<= {float(top)!r}"
        yield f"p{index}: column {_quoted(table.names[column])} {test}"


def _quoted(name: object) -> str:
    """One line of ASCII, so that a name cannot leave its comment."""
    return ascii(name)[:_LONGEST_NAME]
