"""The job behind sufficient reasons. A block's rows go through their fields in step, to share batches."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends.base import TIME_LIMIT, Answer, Deadline, Status
from boxwood.compiled import clock
from boxwood.model.derivation import derived_indices
from boxwood.query.box import Box, Margin
from boxwood.region.region import Block
from boxwood.run.changes import Changes
from boxwood.run.records import Finished, Reasons, Witnesses
from boxwood.search import searcher_for
from boxwood.search.attempt import Attempt
from boxwood.search.cross_check import agreed_answer
from boxwood.search.goals import Goal
from boxwood.search.properties import Property
from boxwood.search.reasons import Deletion, smallest_reason
from boxwood.tasks.example_job import outcomes_and_goals
from boxwood.tasks.options import Solving
from boxwood.tasks.reasons.fields import Fields
from boxwood.tasks.reasons.widening import Widening

_ROWS_IN_STEP = 64
_VALUES_IN_STEP = 1 << 18
"""Each row holds a whole point for every field that it keeps, so fewer wide rows go together."""
_VALUES_REPLAYED = 1 << 21
_BATCH_SECONDS = 0.02
_FIRST_SHARE = 0.1
"""Of a row's time, for one search. It doubles every other pass."""
_MOST_PASSES = 12
_WORTH_A_SCAN = 16
_SHARE_FOR_A_PROBE = 0.25
NOT_WIDEST = "not proved widest"


def _unproved_and_kept(deletion: Deletion) -> tuple[bool, int]:
    return bool(deletion.waiting or deletion.assumed), int(np.sum(~deletion.free))


class ReasonJob:
    def __init__(
        self,
        asked: Property,
        solving: Solving,
        fixed: Bools,
        smallest: bool,
        widen: bool,
        block: Block,
        cancelled: threading.Event,
    ) -> None:
        self._model, self._solving, self._block, self._cancelled = asked.model, solving, block, cancelled
        self._judge = asked.judge
        self._searcher = searcher = searcher_for(asked.model, block, asked)
        self._limits, self._fixed, self._smallest = searcher.boxes, fixed, smallest
        self._owners = searcher.space.recoding.owners
        self._records = Reasons.blank(len(block.rows), len(fixed), reached=True)
        self._records.prediction[:], self._goals = outcomes_and_goals(asked, block, searcher)
        self._trials = Box(*(self._limits.anchor.copy() for _ in range(3)))
        self._cases = Margin(*map(np.array, self._goals.cases))
        self._is_held = np.zeros(self._limits.anchor.shape, dtype=bool)
        self._is_plain = np.bincount(self._owners, minlength=len(self._owners)) == 1
        self._is_plain[list(searcher.space.allowed)] = False
        self._fields = Fields(asked.model, block) if widen else None
        self._derived = derived_indices(block.columns)
        self._widenings: dict[int, Widening] = {}
        self._done: dict[int, Deletion] = {}
        self._linked_inputs: dict[tuple[int, bytes, bytes], Floats] = {}
        """By row, point and changed fields. With linked columns, a point alone does not give its input."""

    def decide(self) -> Iterator[Ints]:
        self._solving.prepare()
        self._solving = self._solving.after_preparation(len(self._block.rows))
        step = min(_ROWS_IN_STEP, 1 + _VALUES_IN_STEP // len(self._owners))
        for start in range(0, len(self._block.rows), step):
            rows = np.arange(start, min(start + step, len(self._block.rows)))
            with self._charging(rows):
                deletions = {row: self._start(row) for row in rows.tolist()}
            for row, deletion in self._delete(deletions):
                self._done[row] = self._shrink(row, deletion) if self._smallest else deletion
                if self._fields is not None:
                    self._widen(row, self._fields)
                if self._cancelled.is_set():
                    return
                yield np.array([row])

    def _start(self, row: int, kept: Bools | None = None) -> Deletion:
        """The fields that matter least go first, which leaves shorter reasons."""
        box, owners = self._limits.row(row), self._owners
        weights = np.bincount(owners, self._searcher.influence(box) * (box.lower < box.upper), len(owners))
        can_move = self._changed(row, box.lower) | self._changed(row, box.upper)
        if links := self._searcher.links:
            lower, upper, _ = self._searcher.space.bounds.row(row)
            can_move[owners[links.variables]] |= (
                np.bincount(owners, lower < upper)[owners[links.variables]] > 0
            )
        order = np.argsort(weights, kind="stable")
        return Deletion(order, ~can_move if kept is None else ~kept)

    def _delete(self, active: dict[int, Deletion]) -> Iterator[tuple[int, Deletion]]:
        """Where a proof fails, the fields are tried in another order, which ends near another flip."""
        passes: dict[int, list[Deletion]] = {row: [] for row in active}
        starts = {row: deletion.free.copy() for row, deletion in active.items()}
        while not self._cancelled.is_set():
            for row, deletion in list(active.items()):
                if deletion.is_over or self._time_left(row) <= 0:
                    passes[row].append(active.pop(row))
                    if deletion.reason and self._time_left(row) > 0 and len(passes[row]) < _MOST_PASSES:
                        count, first = len(passes[row]), np.array(passes[row][0].order)
                        order = first[::-1] if count == 1 else np.random.default_rng(count).permutation(first)
                        active[row] = Deletion(order, starts[row])
                    else:
                        yield row, min(passes[row], key=_unproved_and_kept)
            if not active:
                return
            with self._charging(rows := np.array(list(active), dtype=np.intp)):
                self._open(rows, np.array([deletion.trial() for deletion in active.values()]))
                answers = self._ask_together(rows[[not each.needs_an_answer for each in active.values()]])
                for row, deletion in active.items():
                    share = _FIRST_SHARE * 2 ** (len(passes[row]) // 2)
                    answer = answers.get(row) or self._ask(row, share)
                    n_kept = len(deletion.witnesses)
                    deletion.learn(answer, self._changed_by(row, answer.point))
                    is_worth_a_scan = len(deletion.waiting) >= _WORTH_A_SCAN and not self._searcher.is_linked
                    if len(deletion.witnesses) > n_kept and is_worth_a_scan:
                        assert answer.point is not None
                        self._keep_flips_beside(row, deletion, answer.point)

    def _keep_flips_beside(self, row: int, deletion: Deletion, point: Array) -> None:
        """Near a flip, one field at an end of its range is often a witness, and that takes no search."""
        limits, fields = self._limits.row(row), np.array(deletion.waiting)
        point = np.where(deletion.trial(with_next=False)[self._owners], point, limits.anchor)
        are_met, changed = partial(self._goals.are_met, row), self._changed(row, point)
        fields, points = self._searcher.flips_beside(point, limits, fields[self._is_plain[fields]], are_met)
        for field, witness in zip(fields.tolist(), points, strict=True):
            deletion.keep(field, witness, changed)

    @contextlib.contextmanager
    def _charging(self, rows: Ints) -> Iterator[None]:
        """The time that is not any one row's is shared among them."""
        seconds, started = self._records.seconds, clock.now()
        before = seconds[rows].sum()
        yield
        seconds[rows] += max(0.0, clock.now() - started - (seconds[rows].sum() - before)) / len(rows)

    def _shrink(self, row: int, deletion: Deletion) -> Deletion:
        def counterexample(kept: Bools) -> Bools | Answer:
            self._open(np.array([row]), ~kept[None])
            answer = self._ask_together(np.array([row])).get(row)
            answer = self._ask(row, 1.0) if answer is None or answer.status is Status.UNKNOWN else answer
            return (
                answer
                if answer.point is None
                else self._conflict(row, answer.point, self._changed_by(row, answer.point))
            )

        started, spent = clock.now(), self._records.seconds[row]
        deadline = Deadline(0.9 * self._time_left(row), self._cancelled)
        conflicts = [self._conflict(row, *witness) for witness in deletion.witnesses.values()]
        kept, lower, reason = ~deletion.free, 0, deletion.reason or TIME_LIMIT
        if conflicts or not kept.any():
            kept, lower, reason = smallest_reason(kept, conflicts, counterexample, deadline)
        self._records.lower[row], self._records.reason[row] = lower, reason
        self._records.seconds[row] = spent + clock.now() - started
        if (kept == ~deletion.free).all():
            return deletion
        return next((again for _, again in self._delete({row: self._start(row, kept)})), deletion)

    def _widen(self, row: int, fields: Fields) -> None:
        """The fields that matter most go first, and so get the most room."""
        deletion, started, spent = self._done[row], clock.now(), self._records.seconds[row]
        kept = [
            fields.of(row, column, is_a_group=column in fields.groups)
            for column in reversed(deletion.order)
            if not deletion.free[column]
        ]

        def ask(bounds: Box) -> Answer:
            self._records.seconds[row] = spent + clock.now() - started
            if self._time_left(row) <= 0 or self._cancelled.is_set():
                return Answer(Status.UNKNOWN, reason=TIME_LIMIT)
            return self._ask_within(row, bounds)

        self._widenings[row] = widening = Widening(
            self._searcher, row, kept, ask, partial(self._flip_at, row)
        )
        for _ in widening.steps():
            if self._time_left(row) <= 0 or self._cancelled.is_set():
                widening.reason = TIME_LIMIT
                break
        self._records.seconds[row] = spent + clock.now() - started

    def _ask_within(self, row: int, bounds: Box) -> Answer:
        """Look for a flip within these bounds on the values of the space."""
        searcher, solving = self._searcher, self._solving
        box = searcher.box_for(bounds)
        if solving.in_batches and not searcher.is_linked:
            start = np.clip(self._trials.anchor[row], box.lower, box.upper)
            lines = Box(box.lower[None], box.upper[None], start[None])
            cases = Margin(*(part[[row]] for part in self._cases))
            seconds = _SHARE_FOR_A_PROBE * self._time_left(row)  # what a batch gives up is searched afresh
            for batch in searcher.find_in_batches(lines, cases, np.arange(1), solving.backends[0], seconds):
                if batch.proved.any():
                    return Answer(Status.NONE)
                if batch.found.any() and self._flip_at(row, batch.points)[0]:
                    self._trials.anchor[row] = batch.points[0]
                    return Answer(Status.FOUND, batch.points[0].copy())

        def outcome_at(point: Array) -> Any:
            """Flips are replayed together at the end. Only the model itself may rule a point out."""
            if not searcher.is_linked and self._goals.are_met(
                row, mirrored := searcher.outcomes(point[None])[0]
            ):
                return mirrored.item()
            return self._outcome_at(row, point)

        if theory := searcher.theory(row, within=bounds):
            box = theory.narrowed(box)
        return self._search(row, box, self._goals.of_row(row, outcome_at), theory, _SHARE_FOR_A_PROBE)

    def _flip_at(self, row: int, points: Array) -> Bools:
        return self._flip([row], points, self._searcher.outcomes(points))

    def _conflict(self, row: int, point: Array, changed: Bools) -> Bools:
        """The fields that the point changes, after taking back all that it can do without."""
        if self._searcher.is_linked or self._block.choices.constraints:
            return changed.copy()
        anchor, fields = self._limits.anchor[row], np.flatnonzero(changed)
        while len(fields):
            points = np.where(self._owners == fields[:, None], anchor, point)
            spare = np.flatnonzero(self._flip_at(row, points))
            if not len(spare):
                break
            point, fields = points[spare[0]], fields[spare[1:]]
        return self._changed(row, point)

    def _open(self, rows: Ints, free: Bools) -> None:
        moves, limits, trials = free[:, self._owners], self._limits.row(rows), self._trials
        self._is_held[rows] = ~moves
        opened = limits._replace(anchor=trials.anchor[rows])
        for trial, if_free, if_kept in zip(trials, opened, self._searcher.still.row(rows), strict=True):
            trial[rows] = np.where(moves, if_free, if_kept)

    def _changed(self, row: int, point: Array | None) -> Bools:
        still, changed = self._searcher.still, np.zeros(len(self._owners), dtype=bool)
        if point is not None:
            changed[self._owners[(point < still.lower[row]) | (point > still.upper[row])]] = True
        changed[self._derived] = False  # they follow, so no reason may keep one
        return changed

    def _changed_by(self, row: int, point: Array | None) -> Bools:
        """For the point that was just found. A linked column may change within its cell."""
        changed = self._changed(row, point)
        if point is not None and (links := self._searcher.links):
            values = self._searcher.values(point[None], np.array([row]), nearest=False)
            is_moved = (values[0, links.variables] != links.anchors[row]) & ~np.isnan(links.anchors[row])
            changed[self._owners[links.variables][is_moved]] = True
            self._linked_inputs[row, point.tobytes(), changed.tobytes()] = self._searcher.space.rows(values)[
                0
            ]
        return changed

    def _ask_together(self, rows: Ints) -> dict[int, Answer]:
        solving, searcher, answers = self._solving, self._searcher, {}
        seconds = min(_BATCH_SECONDS, _FIRST_SHARE * solving.timeout)
        batches = searcher.find_in_batches(self._trials, self._cases, rows, solving.backends[0], seconds)
        for batch in batches if solving.in_batches and len(rows) and not searcher.is_linked else ():
            if not searcher.space.allowed:  # or else its point may only have lain in a hole
                answers.update(dict.fromkeys(batch.rows[~batch.found].tolist(), Answer(Status.UNKNOWN)))
            self._records.seconds[batch.rows] += batch.seconds
            self._records.backend[batch.rows[batch.variables > 0]] = batch.stage
            answers.update(dict.fromkeys(batch.rows[batch.proved].tolist(), Answer(Status.NONE)))
            if len(found := batch.rows[batch.found]):
                sums = searcher.sums(batch.points)
                self._start_from(found, batch.points, sums)
                is_met = self._flip(found, batch.points, searcher.outcomes(batch.points, sums))
                pairs = zip(found[is_met].tolist(), batch.points[is_met], strict=True)
                answers.update((row, Answer(Status.FOUND, point)) for row, point in pairs)
        return answers

    def _start_from(self, rows: Ints, points: Array, sums: Floats) -> None:
        """The next search begins at the last find, and with the case that came nearest there."""
        self._trials.anchor[rows] = points
        if self._cases.plus.shape[1] > 1:
            plus, minus, lead = (part[rows] for part in self._cases)
            sums, each = np.pad(sums, ((0, 0), (0, 1))), np.arange(len(rows))[:, None]
            order = np.argsort(sums[each, minus] + lead - sums[each, plus], axis=1, kind="stable")
            for part in self._cases:
                part[rows] = part[rows[:, None], order]

    def _ask(self, row: int, share: float) -> Answer:
        box = Box(*(side.copy() for side in self._trials.row(row)))
        if self._searcher.space.allowed or self._searcher.is_linked:  # there the anchor stands for the row
            box = box._replace(anchor=self._limits.anchor[row])
        if theory := self._searcher.theory(row, held=self._is_held[row]):
            box = theory.narrowed(box)
        answer = self._search(
            row, box, self._goals.of_row(row, partial(self._outcome_at, row)), theory, share
        )
        if answer.point is not None:
            self._start_from(np.array([row]), answer.point[None], self._searcher.sums(answer.point[None]))
        return answer

    def _search(self, row: int, box: Box, goal: Goal, theory: Any, share: float) -> Answer:
        goal, started = self._searcher.with_doubt(goal, row), clock.now()
        goal = replace(goal, cases=list(map(Margin, *(part[row].tolist() for part in self._cases))))
        answers, attempts = [], []
        for backend in self._solving.backends:
            deadline = Deadline(min(share * self._solving.timeout, self._time_left(row)), self._cancelled)
            attempts.append(Attempt(backend, deadline, self._solving.presolve, theory=theory))
            answers.append(self._searcher.find(box, goal, attempts[-1]))
        answer = agreed_answer(answers, attempts, f"row {self._block.rows[row]}")
        self._records.seconds[row] += clock.now() - started
        if attempts[0].effort.solve_seconds:
            self._records.backend[row] = attempts[0].effort.backend
        return answer

    def _flip(self, rows: Any, points: Array, outcomes: Array) -> Bools:
        """Whether the points meet their rows' goals on every platform."""
        rows = np.broadcast_to(rows, len(points))
        are_met = partial(self._goals.are_met, rows)
        return are_met(outcomes) & ~self._searcher.are_unsure(points, rows, are_met)

    def _outcome_at(self, row: int, point: Array) -> Any:
        inputs = self._searcher.inputs(point[None], np.array([row]), nearest=False)
        return self._judge(inputs, self._block.unseen).item()

    def _time_left(self, row: int) -> float:
        return float(self._solving.timeout - self._records.seconds[row])

    def replay(self, rows: Ints) -> Finished[Reasons]:
        """The row itself and its witnesses, on the model."""
        records, block, n_columns = self._records, self._block, len(self._fixed)
        deletions = [self._done.pop(row) for row in rows.tolist()]
        for deletion in deletions:  # a witness that changes a field which was never proved free shows nothing
            deletion.witnesses = {
                f: w for f, w in deletion.witnesses.items() if not w[1][deletion.assumed].any()
            }
        points = [
            p
            for row, deletion in zip(rows, deletions, strict=True)
            for p in (self._limits.anchor[row], *(point for point, _ in deletion.witnesses.values()))
        ]
        starts = np.cumsum([0, *(1 + len(deletion.witnesses) for deletion in deletions)])
        owners = np.repeat(rows, np.diff(starts))
        with self._charging(rows):
            changes = [
                c for deletion in deletions for c in (None, *(c for _, c in deletion.witnesses.values()))
            ]
            inputs, outcomes = self._replay_points(points, owners, changes)
        flips = self._goals.are_met(owners, outcomes)
        is_sure = self._flip(owners, np.array(points), outcomes)
        for row, deletion, start, end in zip(rows.tolist(), deletions, starts, starts[1:], strict=False):
            may_miss = self._searcher.near_tie or self._model.has_doubt or self._searcher.contest is None
            if is_sure[start] or not (flips[start + 1 : end].all() or may_miss):
                raise self._model.contradiction(block.rows[row])
            records.kept[row] = np.packbits(~deletion.free[self._owners[:n_columns]] | self._fixed)
            proved = start + 1 + np.flatnonzero(is_sure[start + 1 : end])
            records.minimal[row] = len(proved) == np.sum(~deletion.free)
            fields = np.array(list(deletion.witnesses), dtype=np.intp)[proved - start - 1]
            records.witnesses[row] = Witnesses(fields, outcomes[proved], inputs[proved])
            records.size[row] = np.sum(~deletion.free)
            if not records.minimal[row]:
                cause = deletion.reason or ("" if deletion.is_over else TIME_LIMIT)
                records.reason[row] = cause or self._searcher.near_tie or "a witness lies within rounding"
        if self._fields is not None:
            with self._charging(rows):
                self._record_widenings(rows)
        return Finished(block.rows[rows], records.take(rows))

    def _record_widenings(self, rows: Ints) -> None:
        """A reason is the widest only if the model itself flips just beyond it."""
        records, widenings = self._records, [self._widenings.pop(row) for row in rows.tolist()]
        points = [point for widening in widenings for point in widening.flips]
        owners = np.repeat(rows, [len(widening.flips) for widening in widenings])
        missed = owners[:0]
        if points and not self._searcher.is_linked:  # there, each was replayed when it was found
            _, outcomes = self._replay_points(points, owners, [None] * len(points))
            missed = owners[~self._goals.are_met(owners, outcomes)]
        for row, widening in zip(rows.tolist(), widenings, strict=True):
            cause = widening.reason or ("a flip lies within rounding" if row in missed else "")
            records.widened[row], records.widest[row] = widening.extents(), not cause
            records.reason[row] = records.reason[row] or (cause and f"{NOT_WIDEST}: {cause}")

    def _replay_points(
        self, points: list[Array], rows: Ints, changed: list[Bools | None]
    ) -> tuple[Changes, Array]:
        changes, outcomes, step = Changes.none(len(points)), [], 1 + _VALUES_REPLAYED // len(self._owners)
        for part in (slice(start, start + step) for start in range(0, len(points), step)):
            inputs = self._searcher.inputs(np.array(points[part]), rows[part], nearest=False)
            for line, index in (
                zip(inputs, range(len(points))[part], strict=True) if self._searcher.is_linked else ()
            ):
                key = (
                    None
                    if (fields := changed[index]) is None
                    else (int(rows[index]), points[index].tobytes(), fields.tobytes())
                )
                line[:] = self._block.anchor[rows[index]] if key is None else self._linked_inputs[key]
            outcomes.append(self._judge(inputs, self._block.unseen))
            changes[part] = Changes.between(self._block.anchor[rows[part]], inputs)
        return changes, np.concatenate(outcomes)
