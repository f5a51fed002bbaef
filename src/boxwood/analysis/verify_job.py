"""Verifies a block of rows of a tree model, and replays every result on the model itself."""

import threading
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from boxwood.analysis.block import LabelledBlock, Setting
from boxwood.analysis.flips import ORDER_DEPENDENT, reconcile
from boxwood.analysis.results import blank_effort, record_effort
from boxwood.analysis.runner import Finished, in_batches
from boxwood.analysis.verification import UNPROVEN, VERIFIED, VIOLATED
from boxwood.arrays import Ints
from boxwood.backends.auto import box_backend_of
from boxwood.backends.base import Status
from boxwood.backends.box import BoxBackend
from boxwood.backends.box.backend import Sweep
from boxwood.backends.box.state import FOUND, OPEN
from boxwood.query.boxes import Block

VERDICTS = {Status.NONE: VERIFIED, Status.FOUND: VIOLATED, Status.UNKNOWN: UNPROVEN}


@dataclass(frozen=True, eq=False)
class VerifyJob:
    setting: Setting

    def __call__(self, block: Block, cancelled: threading.Event) -> Iterator[Finished]:
        work = _VerifyBlock(self.setting, block, cancelled)
        return in_batches(work.decide(), work.replay)


class _VerifyBlock(LabelledBlock):
    def __init__(self, setting: Setting, block: Block, cancelled: threading.Event) -> None:
        super().__init__(setting, block, cancelled)
        self.points = self.boxes.anchor.copy()
        self.fields = {"verdict": np.full(len(block.rows), UNPROVEN), **blank_effort(len(block.rows))}

    def decide(self) -> Iterator[Ints]:
        """Give each row a verdict, and yield the rows as they get one."""
        options, rows = self.options, np.arange(len(self.labels))
        if options.presolve:
            wrong = self.predictions != self.labels
            self.fields["verdict"][wrong] = VIOLATED
            yield rows[wrong]
            rows = rows[~wrong]
            backend = box_backend_of(options.backend)
            if backend and options.second_backend is None and not options.times_each_row:
                rows = yield from self._sweep(backend, rows)
        if len(rows):
            self.prepare()
        for row in rows.tolist():
            self._decide_alone(row, trust_mirror=True)
            if self.cancelled.is_set():
                return
            yield np.array([row])

    def replay(self, rows: Ints) -> Finished:
        """Run the model on each counterexample, and on the anchor of each row that has none."""
        verdicts, unseen = self.fields["verdict"], self.setting.unseen
        inputs = self.inputs(self.points[rows], rows)
        replayed = self.model.replay(inputs, unseen)
        for position in np.flatnonzero((replayed != self.labels[rows]) != (verdicts[rows] == VIOLATED)):
            row = int(rows[position])
            if verdicts[row] == VIOLATED:  # it was only a near-tie
                self._decide_alone(row, trust_mirror=False)
                inputs[position] = self.inputs(self.points[row][None], np.array([row]))[0]
                replayed[position] = self.model.replay(inputs[position][None], unseen)[0]
            if (replayed[position] != self.labels[row]) != (verdicts[row] == VIOLATED):
                if self.ensemble.scoring.fixed_order:
                    raise self.contradiction(row)
                verdicts[row], self.fields["reason"][row] = UNPROVEN, ORDER_DEPENDENT
        violated = verdicts[rows] == VIOLATED
        inputs[~violated] = np.nan
        fields = {name: values[rows] for name, values in self.fields.items()}
        fields.update(label=self.labels[rows], prediction=self.predictions[rows], example=inputs)
        return Finished(self.block.rows[rows], {**fields, "example_label": np.where(violated, replayed, -1)})

    def _sweep(self, backend: BoxBackend, rows: Ints) -> Generator[Ints, None, Ints]:
        """Returns the rows that are too hard for it."""
        duels = self.search.duels(self.labels, self.rivals)
        sweep = Sweep(backend, self.search.pruner, self.boxes, duels, self.options.timeout)
        swept, fields, pending = sweep.swept, self.fields, rows
        self.points = swept.point
        while len(pending) and not self.cancelled.is_set():
            tried, seconds = sweep.advance(pending)
            pending = pending[len(tried) :]
            fields["seconds"][tried] = fields["solve_seconds"][tried] = seconds
            fields["variables"][tried] = swept.splits[tried]
            fields["backend"][tried[swept.splits[tried] > 0]] = backend.name
            decided = tried[swept.outcome[tried] != OPEN]
            fields["verdict"][decided] = np.where(swept.outcome[decided] == FOUND, VIOLATED, VERIFIED)
            yield decided
        return np.asarray(rows[swept.outcome[rows] == OPEN])

    def _decide_alone(self, row: int, *, trust_mirror: bool) -> None:
        options, fields, started = self.options, self.fields, time.perf_counter()
        duel = (self.boxes.row(row), int(self.labels[row]), self.rivals[row].tolist())
        attempt = self.attempt(
            row, options.backend, options.timeout - fields["seconds"][row], trust_mirror=trust_mirror
        )
        finding = self.search.find(*duel, attempt)
        if options.second_backend is not None:
            check = self.attempt(row, options.second_backend, options.timeout, trust_mirror=False)
            second = self.search.find(*duel, check)
            names = (attempt.effort.backend, check.effort.backend)
            finding = reconcile(finding, second, names, int(self.block.rows[row]))
            attempt.effort.backend = "+".join(dict.fromkeys(names))
        self.points[row] = self.boxes.anchor[row] if finding.point is None else finding.point
        fields["verdict"][row], fields["reason"][row] = VERDICTS[finding.status], finding.reason
        record_effort(fields, row, attempt.effort, time.perf_counter() - started)
