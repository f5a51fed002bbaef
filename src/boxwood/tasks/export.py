"""Writes a row's queries as files that other solvers read."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from boxwood.data.question import Question, require_classifier
from boxwood.encode import MILP_ENCODERS, SMT_ENCODERS
from boxwood.encode.milp import lp_text
from boxwood.errors import InputError
from boxwood.model.network_model import NetworkModel
from boxwood.search import searcher_for
from boxwood.search.goals import class_pair
from boxwood.search.searcher import quoted

FORMATS = {"lp": ".lp", "smt2": ".smt2", "z3": ".z3.smt2"}


def usual_formats(question: Question) -> list[str]:
    """Most networks are too large for an SMT solver."""
    return ["lp"] if isinstance(question.model, NetworkModel) else ["lp", "smt2"]


def row_files(question: Question, row: int, formats: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The name and text of one file for each rival class and format."""
    classes, boxes = require_classifier(question.model).tolist(), question.boxes
    if not 0 <= row < len(boxes.table):
        raise InputError(f"there is no row {row}: the table has {len(boxes.table)}, counted from 0")
    if unknown := set(formats) - set(FORMATS):
        raise InputError(f"there is no format {unknown.pop()!r}; choose from {', '.join(FORMATS)}")
    block = boxes.block(np.array([row]))
    searcher = searcher_for(question.model, block)
    box = searcher.boxes.row(0)
    assert searcher.contest is not None
    label = int(searcher.outcomes(box.anchor[None])[0] if question.labels is None else question.labels[row])
    for rival in range(len(classes)):
        if rival != label:
            query = searcher.query(box, class_pair(searcher.contest, label, rival))
            comments = [
                f"Can class {quoted(classes[rival])} beat class {quoted(classes[label])} "
                f"in the box of row {row}?",
                "No solution proves that it cannot. A solution is a candidate to replay on the model.",
                *searcher.legend(query, boxes.table),
            ]
            for name in formats:
                yield f"row{row}-class{rival}{FORMATS[name]}", _query_text(query, name, comments)


def _query_text(query: Any, file_format: str, comments: Sequence[str]) -> str:
    if file_format == "lp":
        return lp_text(MILP_ENCODERS[type(query)](query), comments)
    return SMT_ENCODERS[type(query)][-1 if file_format == "smt2" else 0](query).text(comments)
