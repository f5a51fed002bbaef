"""Does the score ever move the wrong way along a column?"""

import itertools
import time
from collections.abc import Hashable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Floats
from boxwood.backends.base import Answer, Backend
from boxwood.data.domain import is_table
from boxwood.data.free import allowed_values
from boxwood.data.moves import Columns
from boxwood.data.names import is_mapping
from boxwood.data.question import Question
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.importers.pairs import require_trees
from boxwood.model.score import Score, score_of
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED
from boxwood.search.attempt import Attempt
from boxwood.search.pairs.line import Line
from boxwood.search.pairs.properties import (
    ScoreRises,
)
from boxwood.search.pairs.rises import any_rise, rise_at
from boxwood.tasks.options import Options
from boxwood.tasks.properties.parts import Part, Running, Setting, Work
from boxwood.tasks.properties.reading import domain_of, target_classes
from boxwood.tasks.properties.result import PropertyResult

_MOST_SHOWN = 5


def verify_monotonicity(
    model: Any,
    directions: Mapping[Hashable, Any],
    *,
    domain: Any = None,
    target: Any = None,
    integer: Columns = None,
    one_hot: Any = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    cross_check: bool | str | Backend = False,
    export_to: str | Path | None = None,
    n_jobs: int | None = 1,
    progress: bool | None = None,
) -> "Monotonicity":
    """Prove that the score never falls as a column moves one way, or find the largest fall.

    Args:
        directions: Maps each column to `"up"` if the score must not fall as it rises, or to `"down"`. For
            categories, give them as a list along which the score must not fall; `"up"` and `"down"` need
            categories that are numbers, or ordered in the domain's table.
        target: The class whose score is meant; by default the second of two.

    The other arguments are `verify_invariance`'s.
    """
    if not (is_mapping(directions) and len(directions)):
        raise InputError("directions must map columns to 'up' or 'down', or to their categories in order")
    started, options = (
        time.perf_counter(),
        Options(backend, timeout, n_jobs, progress, cross_check=cross_check),
    )
    question, loaded = domain_of(model, domain, integer, one_hot)
    if len(targets := target_classes(loaded, target)) > 1:
        raise InputError("with more than two classes, say whose score is meant with `target`")
    table, score, work, orders = question.boxes.table, score_of(loaded, targets[0]), [], []
    for index, direction in table.names.items(directions, "directions").items():
        table.names.refuse(
            table.marked([index]) & table.marked(question.boxes.choices.dummies),
            "a dummy cannot change alone",
        )
        is_listed = is_table(domain) or (is_mapping(domain) and index in table.names.items(domain, "domain"))
        orders.append(order := _read_order(question, index, direction, is_listed=is_listed))
        name = f"{table.names[index]} {direction if isinstance(direction, str) else 'in the order given'}"
        work.append(Work(name, [index], partial(_solve, score, table, order)))
    parts = Running(options, is_table(domain), export_to).parts(question, work)
    return Monotonicity(score, orders, question, work, parts, time.perf_counter() - started)


class Monotonicity(PropertyResult):
    """The witness's second input is further the way that should not lower the score, and scores less."""

    def __init__(self, score: Score, orders: list[Any], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._score, self._orders = score, orders

    @property
    def thresholds(self) -> dict[Hashable, list[Any]]:
        """By column, where the score can fall: a number just above which, or two neighbouring categories."""
        names = self.question.boxes.table.names
        return {
            names[work.changing[0]]: part.details["falls_at"]
            for work, part in zip(self._work, self._parts, strict=True)
        }

    @property
    def rounding(self) -> float:
        """Where it is verified, the library's rounding can still make the score fall by this much."""
        return float(max(part.details["rounding"] for part in self._parts))

    def witness_for(self, column: Hashable) -> Any:
        """`witness` is that of the column with the largest fall."""
        return self._witness_of(self._part_of(column))

    def profile(self, column: Hashable | None = None) -> pd.DataFrame:
        """The score along a column through its witness: one line a `value`, at which the score may change."""
        part = self._worst if column is None else self._part_of(column)
        if (rows := self.encoded_witness(part)) is None:
            raise InputError("there is no witness to draw a line through, since no fall was found")
        (index,), table, order = self._work[part].changing, self.question.boxes.table, self._orders[part]
        values = order
        if isinstance(order, int):
            ensemble, box = require_trees(self.model).ensemble(), self.covered().loc[[table.names[index]]]
            tops = ensemble.cell_top[slice(*ensemble.first_cell[index : index + 2])]
            tops = tops[np.abs(tops) < 1e30]
            ends = [end for end in box.iloc[0, :2] if abs(end) < 1e30]
            values = np.unique([*tops, *np.nextafter(tops, np.inf), *rows[:, index], *ends])
            values = values[~((values < box.iloc[0, 0]) | (values > box.iloc[0, 1]))]
        line = np.tile(rows[0], (len(values), 1))
        line[:, index] = values
        shown = (
            values if isinstance(order, int) else table.values_of(np.full(len(values), index), line[:, index])
        )
        frame = pd.DataFrame({"value": shown, self._score.name: self._score.values(self.model.sums(line))})
        frame = frame.assign(in_witness=np.isin(values, rows[:, index]))
        frame.attrs.update(column=table.names[index], is_number=isinstance(order, int))
        return frame

    def _part_of(self, column: Hashable) -> int:
        columns = [work.changing[0] for work in self._work]
        if (index := self.question.boxes.table.names.index(column, "the column")) not in columns:
            raise InputError(f"{column!r} was not among the directions")
        return columns.index(index)

    @property
    def _worst(self) -> int:
        return int(np.argmax([part.details["largest_fall"] for part in self._parts]))

    def _line(self, work: Work, part: Part) -> str:
        falls, rounding, size = (part.details[name] for name in ("falls_at", "rounding", "largest_fall"))
        note = part.reason
        if part.verdict == VERIFIED:
            note = (
                f"rounding can lower a sum by up to {rounding:.2g}"
                if rounding
                else "not even rounding can make it fall"
            )
        elif part.verdict == VIOLATED:
            places = [
                f"{at:.6g}" if isinstance(at, float) else f"{at[0]} to {at[1]}" for at in falls[:_MOST_SHOWN]
            ]
            more = f" and {len(falls) - _MOST_SHOWN} more" * (len(falls) > _MOST_SHOWN)
            amount = f"{'at least' if part.reason else 'up to'} {size:.4g}"
            note = f"the {self._score.name} falls by {amount}; at {', '.join(places)}{more}"
        return f"{work.name}: {part.verdict} ({note})"


def _read_order(question: Question, index: int, direction: Any, *, is_listed: bool) -> int | Floats:
    """1 or -1 for a number; otherwise the encoded values in order."""
    table, where = question.boxes.table, f"column {question.boxes.table.names[index]!r}"
    is_list = pd.api.types.is_list_like(direction) and len(direction) > 1
    if not (is_list or (isinstance(direction, str) and direction in ("up", "down"))):
        raise InputError(
            f"{where}: its direction must be 'up', 'down' or a list of categories, not {direction!r}"
        )
    if not table.categorical[index]:
        if is_list:
            raise InputError(f"{where}: the model takes it as a number, so its direction is 'up' or 'down'")
        return 1 if direction == "up" else -1
    allowed = question.boxes.choices.allowed.get(index, np.unique(table.values[:, index]))
    if is_list:
        codes = [allowed_values(table, {index: [value]})[1][index][0] for value in direction]
        if outside := [value for value, code in zip(direction, codes, strict=True) if code not in allowed]:
            raise InputError(f"{where}: {outside[0]!r} is not in the domain")
        return np.array(codes, dtype=np.float64)
    # A domain's own categories are in the order, seen or not. "Any other category" has no place in it.
    last = np.inf if is_listed else len(table.columns[index].categories or ())
    known = allowed[(allowed > 0) & (allowed <= last)]
    values, dtype = (
        table.values_of(np.full(len(known), index), known.astype(float)),
        table.container.column(table.places[index] or 0).dtype,
    )
    if getattr(dtype, "ordered", False):
        ranks = dtype.categories.get_indexer(values)
    elif all(isinstance(value, int | float) for value in values):
        ranks = np.argsort(np.argsort(values))
    else:
        raise InputError(
            f"{where}: its categories have no order; give them as a list, from the lowest score up"
        )
    return np.asarray(
        known[ranks >= 0][np.argsort(ranks[ranks >= 0])][:: 1 if direction == "up" else -1], np.float64
    )


def _solve(score: Score, table: Table, order: int | Floats, setting: Setting) -> Part:
    """Only neighbours need a proof. The searches look for a rise, so the later value comes first."""
    line = Line(setting.searcher, setting.changing[0], order)
    falls, points, reason, rounding = [], [], "", 0.0
    for step, (earlier, later) in enumerate(itertools.pairwise(range(len(line.cells)))):

        def ask(attempt: Attempt) -> Answer:
            nonlocal rounding
            share = attempt.share(1 / min(len(line.cells) - 1 - step, 8))  # noqa: B023
            answer, own = any_rise(setting.searcher, line.box(later, earlier), score, share)  # noqa: B023
            rounding = max(rounding, own)
            return answer

        answer = setting.decide(ask)
        reason = reason or answer.reason
        if answer.point is not None:
            falls.append(step)
            points.append(answer.point)
    details = {
        "largest_fall": 0.0,
        "at_most": np.nan if reason else rounding,
        "falls_at": [line.name(table, step) for step in falls],
        "rounding": rounding,
    }
    if not falls:
        return Part(UNPROVEN if reason else VERIFIED, reason, details=details)
    first, last = (0, len(line.cells) - 1) if reason else (falls[0], falls[-1] + 1)
    found = setting.largest_rise(*line.spans(first, last, score))
    point = max(
        [*points, *([found.point] if found.point is not None and found.lower > 0 else [])],
        key=partial(rise_at, setting.searcher, score),
    )
    size = rise_at(setting.searcher, score, point)
    details |= {"largest_fall": size, "at_most": max(size, found.upper), "rounding": 0.0}
    part = setting.with_witness(
        Part(VIOLATED, reason or found.reason, details=details),
        point,
        ScoreRises(setting.searcher.pair, score, size),
    )
    assert part.witness is not None
    if not isinstance(order, int):
        part.witness[list(line.columns)] = line.values_at(point)
    part.witness[list(line.columns)] = part.witness[list(line.columns)[::-1]]
    return part
