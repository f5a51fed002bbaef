"""Verifies a block of rows, and replays every result on the model itself."""

import threading
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

import numpy as np

from boxwood.analysis.block import LabelledWork, Setting
from boxwood.analysis.results import blank_effort, record_effort
from boxwood.analysis.runner import Finished, in_batches
from boxwood.analysis.searcher import Finding
from boxwood.analysis.trees.searcher import TreeSearcher
from boxwood.analysis.verification import UNPROVEN, VERIFIED, VIOLATED
from boxwood.arrays import Ints
from boxwood.backends.auto import box_backend_of
from boxwood.backends.base import Status
from boxwood.backends.box import BoxBackend
from boxwood.backends.box.state import FOUND, OPEN
from boxwood.errors import DisagreementError
from boxwood.query.boxes import Block

VERDICTS = {Status.NONE: VERIFIED, Status.FOUND: VIOLATED, Status.UNKNOWN: UNPROVEN}


@dataclass(frozen=True, eq=False)
class VerifyJob:
    setting: Setting

    def __call__(self, block: Block, cancelled: threading.Event) -> Iterator[Finished]:
        work = _VerifyBlock(self.setting, block, cancelled)
        return in_batches(work.decide(), work.replay)


class _VerifyBlock(LabelledWork):
    def __init__(self, setting: Setting, block: Block, cancelled: threading.Event) -> None:
        super().__init__(setting, block, cancelled)
        self.points = self.searcher.anchors.copy()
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
                if verdicts[row] == VERIFIED or not self.searcher.near_tie:
                    raise self.model.contradiction(self.block.rows[row])
                verdicts[row], self.fields["reason"][row] = UNPROVEN, self.searcher.near_tie
        violated = verdicts[rows] == VIOLATED
        inputs[~violated] = np.nan
        fields = {name: values[rows] for name, values in self.fields.items()}
        fields.update(label=self.labels[rows], prediction=self.predictions[rows], example=inputs)
        return Finished(self.block.rows[rows], {**fields, "example_label": np.where(violated, replayed, -1)})

    def _sweep(self, backend: BoxBackend, rows: Ints) -> Generator[Ints, None, Ints]:
        """Returns the rows that are too hard for it."""
        assert isinstance(self.searcher, TreeSearcher)
        sweep = self.searcher.sweep(backend, self.labels, self.rivals, self.options.timeout)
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
        duel = (row, int(self.labels[row]), self.rivals[row])
        attempt = self.attempt(
            row, options.backend, options.timeout - fields["seconds"][row], trust_mirror=trust_mirror
        )
        finding = self.searcher.find_flip(*duel, attempt)
        if options.second_backend is not None:
            check = self.attempt(row, options.second_backend, options.timeout, trust_mirror=False)
            second = self.searcher.find_flip(*duel, check)
            names = (attempt.effort.backend, check.effort.backend)
            finding = _reconcile(finding, second, names, int(self.block.rows[row]))
            attempt.effort.backend = "+".join(dict.fromkeys(names))
        self.points[row] = self.searcher.anchors[row] if finding.point is None else finding.point
        fields["verdict"][row], fields["reason"][row] = VERDICTS[finding.status], finding.reason
        record_effort(fields, row, attempt.effort, time.perf_counter() - started)


def _reconcile(first: Finding, second: Finding, names: tuple[str, str], row: int) -> Finding:
    """One finding from two backends'. A proof needs both; a replayed point needs one."""
    if {first.status, second.status} == {Status.FOUND, Status.NONE}:
        finder, prover = names if first.status is Status.FOUND else names[::-1]
        raise DisagreementError(
            f"row {row}: {prover} proved that the label holds, but {finder} found an input that changes it",
            first.query or second.query,
        )
    if Status.FOUND in (first.status, second.status):
        return first if first.status is Status.FOUND else second
    if first.status is Status.NONE and second.status is Status.UNKNOWN:
        return replace(second, reason=f"{names[0]} proved it, but the cross-check did not: {second.reason}")
    return first
