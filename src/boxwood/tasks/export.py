"""Writes a row's queries as files that other solvers read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boxwood.encode import MILP_ENCODERS, SMT_ENCODERS
from boxwood.encode.milp import lp_text
from boxwood.errors import InputError
from boxwood.model.network_model import NetworkModel
from boxwood.region.region import Block
from boxwood.search import searcher_for
from boxwood.search.goals import class_pair
from boxwood.search.searcher import quoted
from boxwood.tasks.example_job import outcomes_and_goals
from boxwood.tasks.question import Question

FORMATS = {"lp": ".lp", "smt2": ".smt2", "z3": ".z3.smt2"}
MEANING = "No solution proves that it cannot. A solution is a candidate to replay on the model."


def relaxed_in(block: Block) -> Iterator[str]:
    """Yield a comment for each link between columns that a file leaves out."""
    for column in block.columns:
        if column.formula:
            name, text = quoted(column.name), quoted(column.formula.text)
            yield f"Relaxed: {name} may take any value in the range of {text}, whatever its inputs are."
    for constraint in block.choices.constraints:
        yield f"Relaxed: a solution need not meet the constraint {quoted(constraint.text)}."


def usual_formats(question: Question) -> list[str]:
    """Most networks are too large for an SMT solver."""
    return ["lp"] if isinstance(question.model, NetworkModel) else ["lp", "smt2"]


def row_files(question: Question, row: int, formats: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The name and text of one file for each format, and each rival class or way that a prediction may go."""
    model, region = question.model, question.region
    if not 0 <= row < len(region):
        raise InputError(f"there is no row {row}: the table has {len(region)}, counted from 0")
    block = region.block(np.array([row]))
    searcher = searcher_for(model, block, question.asked)
    box, budget = (
        searcher.ball(0, region.ball, region.radius) if region.ball else (searcher.boxes.row(0), None)
    )
    _, goals = outcomes_and_goals(question.asked, block, searcher)
    cases = []
    if model.classes is None or question.asked.score:
        quantity = question.asked.score.name if question.asked.score else "prediction"
        for way, margin in zip(("rise", "fall"), goals.of_row(0, float).cases, strict=True):
            cases.append((way, f"the {quantity} {way} by more than {question.asked.within}", margin))
    else:
        assert searcher.contest is not None
        names, label = list(map(quoted, model.classes.tolist())), int(goals.expected[0])
        for rival in sorted(set(range(len(names))) - {label}):
            event = f"class {names[rival]} beat class {names[label]}"
            cases.append((f"class{rival}", event, class_pair(searcher.contest, label, rival)))
    for name, event, margin in cases:
        query = searcher.query(box, margin)
        query = replace(query, cost=budget.cost, budget=budget.amount) if budget else query
        comments = [
            f"Can {event} in the box of row {row}?",
            MEANING,
            *relaxed_in(block),
            *searcher.legend(query, region.table),
        ]
        yield from query_files(f"row{row}-{name}", query, formats, comments)


def query_files(
    stem: str, query: Any, formats: Sequence[str], comments: Sequence[str]
) -> Iterator[tuple[str, str]]:
    if unknown := set(formats) - set(FORMATS):
        raise InputError(f"there is no format {unknown.pop()!r}; choose from {', '.join(FORMATS)}")
    return ((stem + FORMATS[name], _query_text(query, name, comments)) for name in formats)


def _query_text(query: Any, file_format: str, comments: Sequence[str]) -> str:
    if file_format == "lp":
        return lp_text(MILP_ENCODERS[type(query)](query), comments)
    return SMT_ENCODERS[type(query)][-1 if file_format == "smt2" else 0](query).text(comments)
