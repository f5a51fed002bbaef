"""The job behind verdicts and distances: search, cross-check, replay, and search again after a near-tie."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends.base import MEMORY_LIMIT, Deadline
from boxwood.compiled import clock
from boxwood.data.boxes import Block
from boxwood.data.question import Metric
from boxwood.errors import DisagreementError
from boxwood.model.model import Model
from boxwood.run.records import Examples, Finished
from boxwood.search import searcher_for
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.goals import Goal, Goals
from boxwood.search.searcher import Searcher
from boxwood.tasks.options import Solving

AGREEMENT = 1e-5
"""Two backends' distances may differ by this share."""


class ExampleJob(ABC):
    """For one block. Rows are positions in it."""

    wants_nearest = False

    def __init__(
        self,
        model: Model,
        solving: Solving,
        goals: Callable[..., Goals],
        block: Block,
        cancelled: threading.Event,
    ) -> None:
        self.model, self.solving, self.block, self.cancelled = model, solving, block, cancelled
        self.searcher = searcher_for(model, block)
        self.boxes, self.searcher.wants_nearest = self.searcher.boxes, self.wants_nearest
        self.points, sums = self.boxes.anchor.copy(), self.searcher.sums(self.boxes.anchor)
        self.records = Examples.blank(len(block.rows), 0, reached=True, are_numbers=model.classes is None)
        self.records.prediction = predictions_at(model, block, self.searcher, sums)
        self.goals = goals_at(goals, block, self.searcher, sums, self.records.prediction)
        self.records.label = self.goals.expected

    @abstractmethod
    def search(self, row: int, goal: Goal, attempt: Attempt) -> Bracket: ...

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
        if self.model.classes is not None:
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

    def replay(self, rows: Ints) -> Finished[Examples]:
        """Run the model on each example, and on the anchor of each row that has none."""
        records, inputs = self.records, self._inputs(self.points[rows], rows)
        outcomes = self.model.replay(inputs, self.block.unseen)
        are_met, has_example = partial(self.goals.are_met, rows), records.has_example[rows]
        is_unsure = self.searcher.are_unsure(self.points[rows], rows, are_met)
        for position in np.flatnonzero(np.where(is_unsure, has_example, are_met(outcomes) != has_example)):
            row = int(rows[position])
            if records.upper[row] < np.inf:  # it was only a near-tie
                self._decide(row, trust_mirror=False)
                inputs[position] = self._inputs(self.points[[row]], np.array([row]))
                outcomes[position] = self.model.replay(inputs[[position]], self.block.unseen)[0]
            if self.goals.are_met(row, outcomes[position]) != (records.upper[row] < np.inf):
                if not self.searcher.near_tie or (records.upper[row] == np.inf and records.lower[row] > 0):
                    raise self.model.contradiction(self.block.rows[row])
                records.upper[row], records.reason[row] = np.inf, self.searcher.near_tie
        done = records.take(rows)
        inputs[~done.has_example] = np.nan
        return Finished(
            self.block.rows[rows],
            replace(
                done, example=inputs, example_label=np.where(done.has_example, outcomes, done.example_label)
            ),
        )

    def _decide(self, row: int, *, trust_mirror: bool) -> None:
        def outcome_at(point: Array) -> Any:
            # A success is replayed later, with the others. Only the model itself may rule a point out.
            if trust_mirror and self.goals.are_met(row, mirrored := self.searcher.outcomes(point[None])[0]):
                return mirrored.item()
            return self.model.replay(self._inputs(point[None], np.array([row])), self.block.unseen).item()

        solving, records, started = self.solving, self.records, clock.now()
        goal, results = (
            self.searcher.with_doubt(self.goals.of_row(row, outcome_at), row),
            list[tuple[Bracket, Attempt]](),
        )
        for backend in solving.backends:
            deadline = Deadline(solving.timeout - records.seconds[row] * (not results), self.cancelled)
            attempt = Attempt(backend, deadline, solving.presolve)
            try:
                results.append((self.search(row, goal, attempt), attempt))
            except MemoryError:
                results.append((Bracket(reason=MEMORY_LIMIT), attempt))
        bracket, attempt = results[0] if len(results) == 1 else _reconcile(results, int(self.block.rows[row]))
        self.points[row] = self.boxes.anchor[row] if bracket.point is None else bracket.point
        records.lower[row] = bracket.lower
        records.upper[row] = bracket.upper
        records.reason[row] = bracket.reason
        records.charge(row, attempt.effort, clock.now() - started)

    def _inputs(self, points: Array, rows: Ints) -> Floats:
        return self.searcher.inputs(points, rows, nearest=self.wants_nearest)


def predictions_at(model: Model, block: Block, searcher: Searcher, sums: Floats) -> Array:
    """A regressor's are its own, since its `exp` may differ from Boxwood's in the last bit."""
    if model.classes is not None:
        return searcher.outcomes(searcher.boxes.anchor, sums)
    return model.replay(block.anchor, block.unseen)


def goals_at(
    goals: Callable[..., Goals], block: Block, searcher: Searcher, sums: Floats, predictions: Array
) -> Goals:
    """A regressor's margins allow for each prediction that a platform may make of the row itself."""
    found = goals(block.rows, searcher.contest, sums, predictions)
    if searcher.contest is None and predictions.dtype.kind == "f":
        ways = searcher.possible_outcomes(searcher.boxes.anchor)
        for end in (ways.min(axis=0), ways.max(axis=0)) if len(ways) > 1 else ():
            lead = goals(block.rows, None, sums, end).cases.lead
            found.cases = found.cases._replace(lead=np.minimum(found.cases.lead, lead))
    return found


def _reconcile(results: list[tuple[Bracket, Attempt]], row: int) -> tuple[Bracket, Attempt]:
    """The nearer example, and the lower bound that both backends proved."""
    found, finder = min(results, key=lambda result: result[0].upper)
    proved, prover = max(results, key=lambda result: result[0].lower)
    if proved.lower > found.upper * (1 + AGREEMENT):
        within = f" within {proved.lower}" * (proved.lower < np.inf)
        at = f" at {found.upper}" * (found.upper > 0)
        raise DisagreementError(
            f"row {row}: {prover.effort.backend} proved that the prediction holds{within}, "
            f"but {finder.effort.backend} found an input that changes it{at}",
            finder.effort.query,
        )
    (first, attempt), (second, check) = results
    lower, reason = min(first.lower, second.lower), first.reason or second.reason
    if reason and not first.reason:
        reason = f"{attempt.effort.backend} proved it, but the cross-check did not: {reason}"
    attempt.effort.backend = "+".join(dict.fromkeys([attempt.effort.backend, check.effort.backend]))
    return Bracket(lower, found.upper, found.point, reason * (lower < found.upper)), attempt
