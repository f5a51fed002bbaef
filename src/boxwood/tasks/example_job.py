"""The job behind verdicts and distances: search, cross-check, replay, and search again after a near-tie."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends.base import MEMORY_LIMIT, TIME_LIMIT, Deadline
from boxwood.compiled import clock
from boxwood.region.region import Block, Metric
from boxwood.run.records import Examples, Finished
from boxwood.search import searcher_for
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.cross_check import reconcile
from boxwood.search.goals import Goal, Goals
from boxwood.search.properties import Property
from boxwood.search.searcher import Searcher
from boxwood.tasks.options import Solving

OUTSIDE = "the example that was found lies outside the region once it is rounded"
_TIED = "the row lies at a near-tie, which the model settles differently from one batch to the next"


class ExampleJob(ABC):
    """For one block. Rows are positions in it."""

    wants_nearest = False

    def __init__(self, asked: Property, solving: Solving, block: Block, cancelled: threading.Event) -> None:
        self.asked, self.block, self.cancelled = asked, block, cancelled
        self.searcher = searcher_for(asked.model, block, asked)
        self.boxes, self.searcher.wants_nearest = self.searcher.boxes, self.wants_nearest
        self.points = self.boxes.anchor.copy()
        self.records = Examples.blank(
            len(block.rows), 0, reached=True, are_numbers=asked.outcome_names is None
        )
        self.records.prediction, self.goals = outcomes_and_goals(asked, block, self.searcher)
        self.records.label = self.goals.expected
        self.solving = solving.after_preparation(len(block.rows))

    @abstractmethod
    def search(self, row: int, goal: Goal, attempt: Attempt) -> Bracket: ...

    def theory_of(self, row: int) -> Any:
        return self.searcher.theory(row)

    def decide_easy_rows(self, rows: Ints) -> Generator[Ints, None, Ints]:
        """Yields those that it decides, and returns the others."""
        is_broken = self.goals.are_met(rows, self.records.prediction[rows])
        self.records.upper[rows[is_broken]] = 0.0
        yield rows[is_broken]
        return rows[~is_broken]

    def decide_in_batches(self, rows: Ints, metric: Metric | None = None) -> Generator[Ints, None, Ints]:
        """The same, by the backend's own loop over rows."""
        solving, records = self.solving, self.records
        if not solving.in_batches:
            return rows
        backend, cases = solving.backends[0], self.goals.cases
        for answer in self.searcher.find_in_batches(
            self.boxes, cases, rows, backend, solving.timeout, metric
        ):
            if (are_examples := self.is_example(answer.rows[answer.found], answer.points)) is not None:
                answer = answer.keeping(are_examples)
            tried, found = answer.rows, answer.rows[answer.found]
            records.seconds[tried] = records.solve_seconds[tried] = answer.seconds
            records.variables[tried] = answer.variables
            records.backend[tried[answer.variables > 0]] = answer.stage
            records.lower[tried[answer.proved]] = np.inf
            records.lower[found] = records.upper[found] = answer.radii if metric else 0.0
            self.points[found] = answer.points
            yield tried[answer.proved | answer.found]
            if self.cancelled.is_set():
                return rows[:0]
        return rows[records.lower[rows] < records.upper[rows]]

    def is_example(self, rows: Ints, points: Array) -> Bools | None:
        """Which of a batch's points are worth a replay; None for all."""
        return None

    def decide(self) -> Iterator[Ints]:
        rows = np.arange(len(self.points))
        ways = self.searcher.possible_outcomes(self.boxes.anchor)
        is_unsure = self.searcher.are_on_an_edge(self.boxes.anchor, rows, partial(self.goals.are_met, rows))
        if self.asked.outcome_names is not None:
            is_unsure |= (ways != ways[:1]).any(axis=0)
        if is_unsure.any():
            self.records.reason[is_unsure] = self.searcher.why_unsure  # the row itself has no certain outcome
            yield rows[is_unsure]
            rows = rows[~is_unsure]
        rows = yield from self.decide_easy_rows(rows)
        if len(rows):
            self.solving.prepare()
        for row in rows.tolist():
            self._decide(row, trust_mirror=True)
            if self.cancelled.is_set():
                return
            yield np.array([row])

    def decide_alone(self) -> Bracket:
        """For a block of one row: its bracket, with an encoded input that only the mirror has confirmed."""
        records, is_done = self.records, any(len(rows) for rows in list(self.decide()))
        found = self._inputs(self.points, np.zeros(1, np.intp))[0] if records.has_example[0] else None
        return Bracket(
            records.lower[0], records.upper[0], found, records.reason[0] if is_done else TIME_LIMIT
        )

    def replay(self, rows: Ints) -> Finished[Examples]:
        """Run the model on each example, and on the anchor of each row that has none."""
        records, points = self.records, self.points[rows]
        inputs = self._inputs(points, rows)
        outcomes = self.asked.judge(inputs, self.block.unseen)
        are_met, has_example = partial(self.goals.are_met, rows), records.has_example[rows]
        is_unsure = self.searcher.are_unsure(points, rows, are_met)
        for position in np.flatnonzero(np.where(is_unsure, has_example, are_met(outcomes) != has_example)):
            row = int(rows[position])
            if records.upper[row] < np.inf:  # it was only a near-tie
                self._decide(row, trust_mirror=False)
                inputs[position] = self._inputs(self.points[[row]], np.array([row]))
                outcomes[position] = self.asked.judge(inputs[[position]], self.block.unseen)[0]
            if self.goals.are_met(row, outcomes[position]) != (records.upper[row] < np.inf):
                if not self.searcher.near_tie or (records.upper[row] == np.inf and records.lower[row] > 0):
                    raise self.asked.model.contradiction(self.block.rows[row])
                records.upper[row], records.reason[row] = np.inf, self.searcher.near_tie
        if (has_example := records.has_example[rows]).any():
            self._drop_false_examples(rows[has_example], inputs[has_example])
        done = records.take(rows)
        inputs[~done.has_example] = np.nan
        done.example, done.example_label = inputs, np.where(done.has_example, outcomes, done.example_label)
        return Finished(self.block.rows[rows], done)

    def _drop_false_examples(self, rows: Ints, inputs: Floats) -> None:
        """These are the ones outside the region, and the rows that only a replay took for broken."""
        records, is_inside = self.records, self.block.contains(rows, inputs)
        records.upper[rows[~is_inside]], records.reason[rows[~is_inside]] = np.inf, OUTSIDE
        is_the_row = ~self.block.changed(rows, inputs).any(axis=1)
        tied = rows[is_the_row & is_inside & ~self.goals.are_met(rows, records.prediction[rows])]
        records.lower[tied], records.upper[tied], records.reason[tied] = 0.0, np.inf, _TIED

    def _decide(self, row: int, *, trust_mirror: bool) -> None:
        def outcome_at(point: Array) -> Any:
            # A success is replayed later, with the others. Only the model itself may rule a point out.
            if trust_mirror and self.goals.are_met(row, mirrored := self.searcher.outcomes(point[None])[0]):
                return mirrored.item()
            return self.asked.judge(self._inputs(point[None], np.array([row])), self.block.unseen).item()

        solving, records, started = self.solving, self.records, clock.now()
        goal, brackets, attempts = (
            self.searcher.with_doubt(self.goals.of_row(row, outcome_at), row),
            [],
            list[Attempt](),
        )
        for backend in solving.backends:
            deadline = Deadline(solving.timeout - (0 if attempts else records.seconds[row]), self.cancelled)
            attempts.append(Attempt(backend, deadline, solving.presolve, theory=self.theory_of(row)))
            try:
                brackets.append(self.search(row, goal, attempts[-1]))
            except MemoryError:
                brackets.append(Bracket(reason=MEMORY_LIMIT))
        bracket = reconcile(brackets, attempts, f"row {self.block.rows[row]}")
        self.points[row] = self.boxes.anchor[row] if bracket.point is None else bracket.point
        records.lower[row] = bracket.lower
        records.upper[row] = bracket.upper
        records.reason[row] = bracket.reason
        records.charge(row, attempts[0].effort, clock.now() - started)

    def _inputs(self, points: Array, rows: Ints) -> Floats:
        return self.searcher.inputs(points, rows, nearest=self.wants_nearest)


def outcomes_and_goals(asked: Property, block: Block, searcher: Searcher) -> tuple[Array, Goals]:
    """Each row's outcome before any change, and what would break the property there."""
    anchors = searcher.boxes.anchor
    sums = searcher.sums(anchors)
    if asked.outcome_names is not None:
        outcomes = searcher.outcomes(anchors, sums)
        return outcomes, asked.goals(block.rows, searcher.contest, sums, outcomes)
    # A regressor's are its own, since its `exp` may differ from Boxwood's in the last bit. For a file,
    # the margins allow for each prediction that a platform may make of the row itself.
    outcomes, ways = (
        asked.judge(searcher.space.rows(searcher.space.bounds.anchor), block.unseen),
        searcher.possible_outcomes(anchors),
    )
    goals = asked.goals(block.rows, None, sums, outcomes)
    for end in (ways.min(axis=0), ways.max(axis=0)) if len(ways) > 1 else ():
        lead = asked.goals(block.rows, None, sums, end).cases.lead
        goals.cases = goals.cases._replace(lead=np.minimum(goals.cases.lead, lead))
    return outcomes, goals
