"""Verifies a block of rows of a tree model, and replays every result on the model itself."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwood.analysis.asking import PRESOLVE
from boxwood.analysis.flips import ORDER_DEPENDENT, Attempt, Finding, FlipSearch, reconcile
from boxwood.analysis.options import Options
from boxwood.analysis.runner import Finished, in_batches
from boxwood.analysis.verification import UNPROVEN, VERIFIED, VIOLATED, blank_fields
from boxwood.arrays import Floats, Ints
from boxwood.backends.auto import AutoBackend
from boxwood.backends.base import Deadline, Status
from boxwood.backends.box import BoxBackend
from boxwood.backends.box.backend import Sweep
from boxwood.backends.box.state import FOUND, OPEN
from boxwood.errors import ModelError
from boxwood.model.columns import Unseen
from boxwood.model.model import Model
from boxwood.query.boxes import Block
from boxwood.query.cells import CellBox, plain_inputs

_VERDICTS = {Status.NONE: VERIFIED, Status.FOUND: VIOLATED, Status.UNKNOWN: UNPROVEN}


@dataclass(frozen=True, eq=False)
class VerifyJob:
    model: Model
    integer: frozenset[int]
    unseen: Unseen
    labels: Ints | None
    options: Options

    def __call__(self, block: Block, cancelled: threading.Event) -> Iterator[Finished]:
        work = _BlockWork(self, block, cancelled)
        return in_batches(work.decide(), work.replay)


class _BlockWork:
    """Rows here are positions in the block."""

    def __init__(self, job: VerifyJob, block: Block, cancelled: threading.Event) -> None:
        self.job, self.block, self.cancelled = job, block, cancelled
        self.ensemble = job.model.ensemble(job.integer)
        self.search = FlipSearch(self.ensemble)
        self.boxes = CellBox.of(self.ensemble, block)
        self.points = self.boxes.anchor.copy()
        self.whole = np.array(
            [i in job.integer or c.categories is not None for i, c in enumerate(job.model.columns)]
        )
        sums = self.ensemble.sums(self.boxes.anchor)
        self.predictions = self.ensemble.scoring.labels(sums)
        self.labels = self.predictions if job.labels is None else job.labels[block.rows]
        self.rivals = self.search.rivals(sums, self.labels)
        self.fields = blank_fields(len(block.rows))
        self.fields["backend"][:] = PRESOLVE

    def decide(self) -> Iterator[Ints]:
        """Give each row a verdict, and yield the rows as they get one."""
        options, rows = self.job.options, np.arange(len(self.labels))
        if options.presolve:
            wrong = self.predictions != self.labels
            self.fields["verdict"][wrong] = VIOLATED
            yield rows[wrong]
            rows = rows[~wrong]
        backend = options.backend.box if isinstance(options.backend, AutoBackend) else options.backend
        if type(backend) is BoxBackend and options.presolve and options.second_backend is None:
            rows = yield from self._sweep(backend, rows)
        if len(rows):
            options.prepare()
            self.search.pruner.prepare()
        for row in rows.tolist():
            self._decide_alone(row, trust_mirror=True)
            if self.cancelled.is_set():
                return
            yield np.array([row])

    def _sweep(self, backend: BoxBackend, rows: Ints) -> Any:
        duels = self.search.duels(self.labels, self.rivals)
        sweep = Sweep(backend, self.search.pruner, self.boxes, duels, self.job.options.timeout)
        swept, fields, pending = sweep.swept, self.fields, rows
        self.points = swept.point
        while len(pending) and not self.cancelled.is_set():
            tried, seconds = sweep.advance(pending)
            pending = pending[len(tried) :]
            fields["seconds"][tried] = fields["solve_seconds"][tried] = seconds
            fields["backend"][tried[swept.searched[tried]]] = backend.name
            decided = tried[swept.outcome[tried] != OPEN]
            fields["verdict"][decided] = np.where(swept.outcome[decided] == FOUND, VIOLATED, VERIFIED)
            yield decided
        return rows[swept.outcome[rows] == OPEN]

    def _decide_alone(self, row: int, *, trust_mirror: bool) -> None:
        options, fields, label = self.job.options, self.fields, int(self.labels[row])
        box, started = self.boxes.row(row), time.perf_counter()

        def label_at(point: Ints) -> int:
            # A flip is replayed later with the others. Only the model itself may say that there is none.
            if trust_mirror and (mirrored := int(self.ensemble.labels(point[None])[0])) != label:
                return mirrored
            return int(self.job.model.replay(self._inputs(point[None], np.array([row])), self.job.unseen)[0])

        def attempt_with(backend: Any, seconds: float) -> tuple[Finding, Attempt]:
            attempt = Attempt(backend, Deadline(seconds, self.cancelled), label_at, options.presolve)
            return self.search.find(box, label, self.rivals[row], attempt), attempt

        finding, attempt = attempt_with(options.backend, options.timeout - fields["seconds"][row])
        name = attempt.effort.backend
        if options.second_backend is not None:
            second, check = attempt_with(options.second_backend, options.timeout)
            finding = reconcile(finding, second, (name, check.effort.backend), int(self.block.rows[row]))
            name = "+".join(dict.fromkeys([name, check.effort.backend]))
        self.points[row] = box.anchor if finding.point is None else finding.point
        fields["verdict"][row], fields["reason"][row] = _VERDICTS[finding.status], finding.reason
        fields["backend"][row] = name
        fields["seconds"][row] += time.perf_counter() - started
        fields["encode_seconds"][row] += attempt.effort.encode_seconds
        fields["solve_seconds"][row] += attempt.effort.solve_seconds
        for measure in ("variables", "constraints", "nonzeros"):
            fields[measure][row] = attempt.effort.size.get(measure, 0)

    def replay(self, rows: Ints) -> Finished:
        """Run the model on each counterexample, and on the anchor of each row that has none."""
        model, verdicts = self.job.model, self.fields["verdict"]
        inputs = self._inputs(self.points[rows], rows)
        replayed = model.replay(inputs, self.job.unseen)
        for position in np.flatnonzero((replayed != self.labels[rows]) != (verdicts[rows] == VIOLATED)):
            row = rows[position]
            if verdicts[row] == VIOLATED:  # only a near-tie
                self._decide_alone(row, trust_mirror=False)
                inputs[position] = self._inputs(self.points[row][None], np.array([row]))[0]
                replayed[position] = model.replay(inputs[position][None], self.job.unseen)[0]
            if (replayed[position] != self.labels[row]) != (verdicts[row] == VIOLATED):
                self._contradicted(row)
        violated = verdicts[rows] == VIOLATED
        inputs[~violated] = np.nan
        fields = {name: values[rows] for name, values in self.fields.items()}
        fields.update(label=self.labels[rows], prediction=self.predictions[rows], example=inputs)
        return Finished(self.block.rows[rows], {**fields, "example_label": np.where(violated, replayed, -1)})

    def _contradicted(self, row: int) -> None:
        if self.ensemble.scoring.fixed_order:
            raise ModelError(
                f"row {self.block.rows[row]}: the {self.job.model.kind}'s predict() contradicts "
                f"the answer of {self.fields['backend'][row]}; if the model has changed, load it again"
            )
        self.fields["verdict"][row], self.fields["reason"][row] = UNPROVEN, ORDER_DEPENDENT

    def _inputs(self, points: Ints, rows: Ints) -> Floats:
        return plain_inputs(self.ensemble, points, self.block, rows, self.whole)
