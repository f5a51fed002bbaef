"""The job behind sufficient reasons. A block's rows go through their fields in step, to share batches."""

import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Array, Bools, Ints
from boxwood.backends.base import TIME_LIMIT, Answer, Deadline, Status
from boxwood.data.boxes import Block
from boxwood.errors import DisagreementError
from boxwood.model.model import Model
from boxwood.query.box import Box
from boxwood.run.records import Finished, Reasons, Witnesses
from boxwood.search import searcher_for
from boxwood.search.attempt import Attempt
from boxwood.search.goals import Goals
from boxwood.search.reasons import Deletion, smallest_reason
from boxwood.tasks.example_job import predictions_at
from boxwood.tasks.options import Solving

_ROWS_IN_STEP = 64
_FIRST_SHARE = 0.02
"""Of a row's time, for one query, before its field is put off to the end."""


class ReasonJob:
    def __init__(
        self,
        model: Model,
        solving: Solving,
        goals: Callable[..., Goals],
        fixed: Bools,
        smallest: bool,
        block: Block,
        cancelled: threading.Event,
    ) -> None:
        self._model, self._solving, self._block, self._cancelled = model, solving, block, cancelled
        self._searcher = searcher = searcher_for(model, block)
        self._limits, self._fixed, self._smallest = searcher.boxes, fixed, smallest
        sums, self._owners = searcher.sums(self._limits.anchor), searcher.space.recoding.owners
        self._records = Reasons.blank(len(block.rows), len(fixed), reached=True)
        self._records.prediction[:] = predictions = predictions_at(model, block, searcher, sums)
        self._goals = goals(block.rows, searcher.contest, sums, predictions)
        self._trials = Box(self._limits.anchor.copy(), self._limits.anchor.copy(), self._limits.anchor)
        self._done: dict[int, Deletion] = {}

    def decide(self) -> Iterator[Ints]:
        self._solving.prepare()
        self._searcher.prepare()
        for start in range(0, len(self._block.rows), _ROWS_IN_STEP):
            rows = np.arange(start, min(start + _ROWS_IN_STEP, len(self._block.rows)))
            for row, deletion in self._delete({row: self._start(row) for row in rows.tolist()}):
                self._done[row] = self._shrink(row, deletion) if self._smallest else deletion
                if self._cancelled.is_set():
                    return
                yield np.array([row])

    def _start(self, row: int, kept: Bools | None = None) -> Deletion:
        """The fields that matter least go first, which leaves shorter reasons."""
        box, owners = self._limits.row(row), self._owners
        weights = np.bincount(owners, self._searcher.influence(box) * (box.lower < box.upper), len(owners))
        can_move = np.bincount(owners, box.lower < box.upper, len(owners)) > 0
        order = np.argsort(weights, kind="stable")
        return Deletion(order, ~can_move if kept is None else ~kept)

    def _delete(self, active: dict[int, Deletion]) -> Iterator[tuple[int, Deletion]]:
        shares = dict.fromkeys(active, _FIRST_SHARE)
        while active and not self._cancelled.is_set():
            for row, deletion in list(active.items()):
                if not deletion.waiting and deletion.reason == TIME_LIMIT and shares[row] < 1:
                    deletion.retry()
                    shares[row] *= 4
                if not deletion.waiting or self._time_left(row) <= 0:
                    yield row, active.pop(row)
            rows = np.array(list(active), dtype=np.intp)
            for row, deletion in active.items():
                free = deletion.free.copy()
                free[deletion.trial()] = True
                self._open(row, free)
            answers = self._ask_together(rows)
            for row, deletion in active.items():
                answer = answers.get(row) or self._ask(row, shares[row])
                deletion.learn(answer, None if answer.point is None else self._changed(row, answer.point))

    def _shrink(self, row: int, deletion: Deletion) -> Deletion:
        def counterexample(kept: Bools) -> Bools | Answer:
            self._open(row, ~kept)
            answer = self._ask_together(np.array([row])).get(row) or self._ask(row, 1.0)
            return answer if answer.point is None else self._conflict(row, answer.point)

        started, spent = time.perf_counter(), self._records.seconds[row]
        deadline = Deadline(0.9 * self._time_left(row), self._cancelled)
        conflicts = [self._conflict(row, point) for point in deletion.witnesses.values()]
        kept, lower, reason = ~deletion.free, 0, deletion.reason or TIME_LIMIT
        if conflicts or not kept.any():
            kept, lower, reason = smallest_reason(kept, conflicts, counterexample, deadline)
        self._records.lower[row], self._records.reason[row] = lower, reason
        self._records.seconds[row] = spent + time.perf_counter() - started
        if (kept == ~deletion.free).all():
            return deletion
        return next((again for _, again in self._delete({row: self._start(row, kept)})), deletion)

    def _conflict(self, row: int, point: Array) -> Bools:
        """The fields that the point changes, after taking back all that it can do without."""
        anchor, fields = self._limits.anchor[row], np.flatnonzero(self._changed(row, point))
        while len(fields):
            points = np.where(self._owners == fields[:, None], anchor, point)
            spare = np.flatnonzero(self._goals.are_met(row, self._searcher.outcomes(points)))
            if not len(spare):
                break
            point, fields = points[spare[0]], fields[spare[1:]]
        return self._changed(row, point)

    def _open(self, row: int, free: Bools) -> None:
        moves, limits = free[self._owners], self._limits
        self._trials.lower[row] = np.where(moves, limits.lower[row], limits.anchor[row])
        self._trials.upper[row] = np.where(moves, limits.upper[row], limits.anchor[row])

    def _changed(self, row: int, point: Array) -> Bools:
        anchor, changed = self._limits.anchor[row], np.zeros(len(self._owners), dtype=bool)
        changed[self._owners[(point < anchor) | (point > anchor)]] = True
        return changed

    def _ask_together(self, rows: Ints) -> dict[int, Answer]:
        solving, searcher, answers = self._solving, self._searcher, {}
        seconds = _FIRST_SHARE * solving.timeout
        started, work = time.perf_counter(), np.zeros(len(self._trials.anchor))
        batches = searcher.find_in_batches(
            self._trials, self._goals.cases, rows, solving.backends[0], seconds
        )
        for batch in batches if solving.in_batches and len(rows) else ():
            work[batch.rows] = batch.seconds
            self._records.backend[batch.rows[batch.variables > 0]] = batch.stage
            answers.update(dict.fromkeys(batch.rows[batch.proved].tolist(), Answer(Status.NONE)))
            found = batch.rows[batch.found]
            is_met = self._goals.are_met(found, searcher.outcomes(batch.points)) if len(found) else found
            answers.update(
                (row, Answer(Status.FOUND, point))
                for row, point, ok in zip(found.tolist(), batch.points, is_met, strict=True)
                if ok
            )
        self._records.seconds[rows] += work[rows] + (time.perf_counter() - started - work.sum()) / max(
            1, len(rows)
        )
        return answers

    def _ask(self, row: int, share: float) -> Answer:
        box = Box(*(ends.copy() for ends in self._trials.row(row)))
        goal, started = self._goals.of_row(row, partial(self._outcome_at, row)), time.perf_counter()
        answers = []
        for backend in self._solving.backends:
            deadline = Deadline(min(share * self._solving.timeout, self._time_left(row)), self._cancelled)
            answers.append(
                self._searcher.find(box, goal, attempt := Attempt(backend, deadline, self._solving.presolve))
            )
            if attempt.effort.solve_seconds:
                self._records.backend[row] = attempt.effort.backend
        self._records.seconds[row] += time.perf_counter() - started
        if {Status.FOUND, Status.NONE} <= {answer.status for answer in answers}:
            raise DisagreementError(
                f"row {self._block.rows[row]}: one backend proved a reason that the other refuted"
            )
        return min(
            answers, key=lambda answer: (Status.FOUND, Status.UNKNOWN, Status.NONE).index(answer.status)
        )

    def _outcome_at(self, row: int, point: Array) -> Any:
        inputs = self._searcher.inputs(point[None], np.array([row]), nearest=False)
        return self._model.replay(inputs, self._block.unseen).item()

    def _time_left(self, row: int) -> float:
        return float(self._solving.timeout - self._records.seconds[row])

    def replay(self, rows: Ints) -> Finished[Reasons]:
        """The row itself and its witnesses, on the model."""
        records, block, n_columns = self._records, self._block, len(self._fixed)
        deletions = [self._done.pop(row) for row in rows.tolist()]
        points = np.array(
            [
                p
                for row, own in zip(rows, deletions, strict=True)
                for p in (self._limits.anchor[row], *own.witnesses.values())
            ]
        )
        starts = np.cumsum([0, *(1 + len(own.witnesses) for own in deletions)])
        owners = np.repeat(rows, np.diff(starts))
        inputs = self._searcher.inputs(points, owners, nearest=False)
        outcomes = self._model.replay(inputs, block.unseen)
        flips = self._goals.are_met(owners, outcomes)
        for row, deletion, start, end in zip(rows.tolist(), deletions, starts, starts[1:], strict=False):
            if flips[start] or not (
                flips[start + 1 : end].all() or self._searcher.near_tie or self._model.classes is None
            ):
                raise self._model.contradiction(block.rows[row])
            records.kept[row] = ~deletion.free[self._owners[:n_columns]] | self._fixed
            proved = start + 1 + np.flatnonzero(flips[start + 1 : end])
            records.minimal[row] = len(proved) == np.sum(~deletion.free)
            fields = np.array(list(deletion.witnesses), dtype=np.intp)[proved - start - 1]
            records.witnesses[row] = Witnesses.of(fields, inputs[proved], block.anchor[row], outcomes[proved])
            records.size[row] = np.sum(~deletion.free)
            if not records.minimal[row]:
                cause = TIME_LIMIT if deletion.waiting else deletion.reason
                records.reason[row] = cause or self._searcher.near_tie or "a witness lies within rounding"
        return Finished(block.rows[rows], records.take(rows))
