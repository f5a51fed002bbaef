"""The worst fall in each row, as one named column at a time moves within the domain."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import orjson
import pandas as pd

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.errors import InputError
from boxwood.importers import model_for_target
from boxwood.importers.forms import require_trees
from boxwood.model.model import Model
from boxwood.model.score import Score, squash_rounding
from boxwood.region.region import Block, Region
from boxwood.run.records import VIOLATED, Examples, Finished
from boxwood.search.searcher import LAST_BIT
from boxwood.tasks.options import Options
from boxwood.tasks.properties.directions import (
    Order,
    named_columns,
    read_directions,
    read_tolerance,
    refuse_other_orders,
)
from boxwood.tasks.properties.outputs import outputs_of
from boxwood.tasks.properties.reading import rows_along, target_classes
from boxwood.tasks.properties.rows import LineJob, RowMonotonicity
from boxwood.tasks.properties.terms import NOT_THE_LARGEST
from boxwood.tasks.sampling import Sample
from boxwood.tasks.verify import Summary


def falls_in_rows(
    model: Any,
    directions: Any,
    rows: Any,
    domain: Any,
    moves: Any,
    options: Options,
    *,
    target: Any,
    score: Any,
    tolerance: Any,
) -> "Falls":
    model, target = model_for_target(model, rows, target)
    model, region = rows_along(model, rows, named_columns(directions), domain, moves)
    refuse_other_orders(rows, domain, directions)
    loaded = require_trees(model)
    tolerance, score = read_tolerance(loaded, tolerance, score)
    scored, orders = read_directions(loaded, region, directions, target, score)
    return Falls(loaded, region, scored, orders, tolerance, target_classes(loaded, target)).run(options)


@dataclass(eq=False)
class _FallRecords(Examples):
    fall: Floats
    column: Ints
    """The one along which the fall is, or -1."""

    @classmethod
    def beside(cls, examples: Examples, fall: float) -> "_FallRecords":
        count = len(examples.lower)
        return cls(**vars(examples), fall=np.full(count, fall), column=np.full(count, -1))


@dataclass(frozen=True, repr=False)
class FallSummary(Summary):
    """The two sizes are of the violated rows' worst falls, and 0 if there are none."""

    score: str
    tolerance: float
    median_fall: float
    largest_fall: float

    def lines(self) -> list[tuple[str, int, str]]:
        sizes = f"a median of {self.median_fall:.4g}, and up to {self.largest_fall:.4g}"
        note = f"the {self.score} moves the wrong way by {sizes}" if self.violated else ""
        return [(name, count, note if name == VIOLATED else "") for name, count, _ in super().lines()]

    def caveats(self) -> list[str]:
        allowed = [f"A move of up to {self.tolerance:g} is no violation."] if self.tolerance else []
        return [*allowed, *super().caveats()]


class Falls(RowMonotonicity):
    """One verdict a row. Its `counterexamples` are where each row's score goes furthest the wrong way.

    `largest_falls`, and `largest_fall` in `to_frame()`, say how far each row's score can move the wrong
    way, also within the tolerance. `summary()` has the `median_fall` and `largest_fall` of the violated
    rows.
    """

    _records: _FallRecords

    def __init__(
        self,
        model: Model,
        region: Region,
        score: Score,
        orders: dict[int, Order],
        tolerance: float,
        targets: Sequence[int],
    ) -> None:
        super().__init__(model, region, score, orders)
        self.tolerance, self._targets = tolerance, targets
        self._records = _FallRecords.beside(self._records, np.nan)

    def run(self, options: Options) -> "Falls":
        return self.fill(
            partial(_WorstFallJob, self.tolerance, self.model, self.score, self._orders), options
        )

    def sample(self, count: int = 10_000, *, seed: int = 0) -> Sample:
        if len(self._orders) > 1:
            raise InputError("a draw would move all the columns at once; to sample, ask about one of them")
        return super().sample(count, seed=seed)

    @property
    def largest_falls(self) -> Floats:
        """How far each row's score can move the wrong way, also where that is within the tolerance."""
        return self._records.fall

    def are_examples(self, rows: Ints, inputs: Floats) -> Bools:
        moves = np.abs(self.scores(inputs) - self.scores(self.region.anchors(rows)))
        return np.asarray(super().are_examples(rows, inputs) & (moves > self.tolerance))

    def journal_line(self, finished: Finished[Examples]) -> bytes:
        records = finished.records
        assert isinstance(records, _FallRecords)
        line = orjson.loads(super().journal_line(finished))
        line["fields"] |= {"fall": list(map(str, records.fall.tolist())), "column": records.column.tolist()}
        return orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)

    def finished_in(self, line: dict[str, Any]) -> Finished[Examples]:
        rows, examples = super().finished_in(line)
        records = _FallRecords.beside(examples, np.nan)
        records.fall[:], records.column[:] = (
            list(map(float, line["fields"]["fall"])),
            line["fields"]["column"],
        )
        return Finished(rows, records)

    def _counts(self) -> FallSummary:
        falls = self.largest_falls[self.verdicts == VIOLATED]
        falls = falls if len(falls) else np.zeros(1)
        return FallSummary(
            **vars(super()._counts()),
            score=self.score.name,
            tolerance=self.tolerance,
            median_fall=float(np.median(falls)),
            largest_fall=float(falls.max()),
        )

    def to_frame(self) -> pd.DataFrame:
        """It has the model's outputs at each row, and at its counterexample."""
        names = np.fromiter([*self._table.names, None], dtype=object)
        columns = {"largest_fall": self.largest_falls, "column": names[self._records.column]}
        columns |= self._outcome_columns("counterexample")
        parts = [self._probabilities(np.arange(part.start, part.stop)) for part in self._table.parts()]
        if parts:
            columns |= {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return self._frame(verdict=self.verdicts, **columns)

    def _probabilities(self, rows: Ints) -> dict[str, Array]:
        before, after = (
            outputs_of(self.model, inputs, self._table.unseen, self._targets).get("probability")
            for inputs in (self.region.anchors(rows), self._examples_or_anchors(rows))
        )
        if before is None or after is None:
            return {}
        after = np.where(self._records.has_example[rows], after, np.nan)
        return {"probability": before, "counterexample_probability": after}


class _WorstFallJob(LineJob):
    _records: _FallRecords

    def __init__(
        self,
        tolerance: float,
        model: Model,
        score: Score,
        orders: dict[int, Order],
        block: Block,
        cancelled: threading.Event,
    ) -> None:
        super().__init__(model, score, orders, block, cancelled)
        self._tolerance, self._records = tolerance, _FallRecords.beside(self._records, 0.0)

    def _rounding(self, row: int, column: int, values: Floats) -> float:
        """Return how far the library's own rounding may move a fall past the tolerance, or short of it."""
        if not self._tolerance:
            return 0.0
        model = require_trees(self._model)
        room = squash_rounding(model, self._score)
        if not model.terms:
            return room
        inputs = np.tile(self._block.anchor[row], (len(values) + 1, 1))
        inputs[1:, column] = values
        sums, rounding = model.sums_and_rounding(inputs)
        least, most = self._score.enclose(sums - rounding, sums + rounding)
        return room + float(np.nanmax(most - least))

    def decide(self) -> Iterator[Ints]:
        records = self._records
        for row in range(len(self._points)):
            worst_value, possible, room = np.nan, 0.0, 0.0
            for column in self._orders:
                values, steps = self._moves(row, column)
                if not len(values):
                    continue
                falls = np.nan_to_num(self._falls(row, column, values, steps), posinf=np.inf)
                room = max(room, self._rounding(row, column, values))
                sure, possible = falls.min(axis=0), max(possible, falls.max())
                if sure.max() > records.fall[row]:
                    records.fall[row], records.column[row] = sure.max(), column
                    worst_value = values[sure.argmax()]
            if records.fall[row] > self._tolerance + room:
                self._points[row, records.column[row]], records.upper[row] = worst_value, 0.0
                records.reason[row] = records.reason[row] and NOT_THE_LARGEST
            elif possible > max(self._tolerance - room, 0):
                records.reason[row] = LAST_BIT
            elif not records.reason[row]:
                records.lower[row] = np.inf
            yield np.array([row])
