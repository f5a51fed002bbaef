"""Finds the nearest flip for a block of rows, and replays each on the model itself."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from boxwood.analysis.block import LabelledWork, Setting
from boxwood.analysis.results import blank_effort, record_effort
from boxwood.analysis.runner import Finished, in_batches
from boxwood.analysis.searcher import Attempt, Bracket, Metric
from boxwood.arrays import Array, Floats, Ints
from boxwood.backends.base import Backend
from boxwood.errors import DisagreementError
from boxwood.query.boxes import Block

AGREEMENT = 1e-5


@dataclass(frozen=True, eq=False)
class MinimalJob:
    setting: Setting
    metric: Metric
    targets: Ints | None

    def __call__(self, block: Block, cancelled: threading.Event) -> Iterator[Finished]:
        work = _MinimalBlock(self, block, cancelled)
        return in_batches(work.decide(), work.replay)


class _MinimalBlock(LabelledWork):
    def __init__(self, job: MinimalJob, block: Block, cancelled: threading.Event) -> None:
        super().__init__(job.setting, block, cancelled)
        self.metric = job.metric
        self.targets = None if job.targets is None else job.targets[block.rows]
        count = len(block.rows)
        self.fields = {"lower": np.zeros(count), "upper": np.zeros(count), **blank_effort(count)}
        self.points = self.searcher.anchors.copy()

    def inputs(self, points: Array, rows: Ints) -> Floats:
        return self.searcher.inputs(points, rows, nearest=True)

    def decide(self) -> Iterator[Ints]:
        rows = np.arange(len(self.labels))
        already = self._succeeds(self.predictions, rows)
        yield rows[already]
        self.prepare()
        self.searcher.prepare_distances()
        for row in rows[~already].tolist():
            self._decide(row, trust_mirror=True)
            if self.cancelled.is_set():
                return
            yield np.array([row])

    def replay(self, rows: Ints) -> Finished:
        inputs = self.inputs(self.points[rows], rows)
        replayed = self.model.replay(inputs, self.setting.unseen)
        for position in np.flatnonzero(
            self._succeeds(replayed, rows) != np.isfinite(self.fields["upper"][rows])
        ):
            row = rows[position : position + 1]
            self._decide(int(row[0]), trust_mirror=False)
            inputs[position] = self.inputs(self.points[row], row)[0]
            replayed[position] = self.model.replay(inputs[position][None], self.setting.unseen)[0]
            if self._succeeds(replayed[position], row) != np.isfinite(self.fields["upper"][row]):
                raise self.model.contradiction(self.block.rows[row[0]])
        found = np.isfinite(self.fields["upper"][rows])
        inputs[~found] = np.nan
        fields = {name: values[rows] for name, values in self.fields.items()}
        fields.update(label=self.labels[rows], prediction=self.predictions[rows], example=inputs)
        return Finished(self.block.rows[rows], {**fields, "example_label": np.where(found, replayed, -1)})

    def _succeeds(self, classes: Ints, rows: Ints) -> Ints:
        return np.asarray(
            classes != self.labels[rows] if self.targets is None else classes == self.targets[rows]
        )

    def _decide(self, row: int, *, trust_mirror: bool) -> None:
        started, options = time.perf_counter(), self.options
        target = None if self.targets is None else int(self.targets[row])

        def solve_with(backend: Backend) -> tuple[Bracket, Attempt]:
            attempt = self.attempt(row, backend, options.timeout, trust_mirror=trust_mirror, target=target)
            return self._solve(row, attempt), attempt

        bracket, attempt = solve_with(options.backend)
        if options.second_backend is not None:
            second, check = solve_with(options.second_backend)
            bracket = _reconcile(
                bracket, second, attempt.effort.backend, check.effort.backend, self.block.rows[row]
            )
            attempt.effort.backend += f"+{check.effort.backend}"
        self.points[row] = self.searcher.anchors[row] if bracket.point is None else bracket.point
        self.fields["lower"][row], self.fields["upper"][row] = bracket.lower, bracket.upper
        self.fields["reason"][row] = "" if bracket.is_closed else bracket.reason
        record_effort(self.fields, row, attempt.effort, time.perf_counter() - started)

    def _solve(self, row: int, attempt: Attempt) -> Bracket:
        label, rivals = int(self.labels[row]), self.rivals[row]
        if attempt.target is not None:
            label, rivals = int(self.predictions[row]), np.array([attempt.target])
        return self.searcher.find_nearest(row, label, rivals, attempt, self.metric)


def _reconcile(first: Bracket, second: Bracket, first_name: str, second_name: str, row: int) -> Bracket:
    """The nearer example, and the lower bound that both proved."""
    nearer = min(first, second, key=lambda bracket: bracket.upper)
    if max(first.lower, second.lower) > nearer.upper * (1 + AGREEMENT):
        raise DisagreementError(
            f"row {row}: {first_name} puts the distance in [{first.lower}, {first.upper}], "
            f"but {second_name} puts it in [{second.lower}, {second.upper}]"
        )
    return Bracket(min(first.lower, second.lower), nearer.upper, nearer.point, first.reason or second.reason)
