"""Finds the nearest flip for a block of rows of a tree model, and replays each on the model itself."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from boxwood.analysis.block import LabelledBlock, Setting
from boxwood.analysis.cheapest import CostSearch
from boxwood.analysis.flips import Attempt
from boxwood.analysis.nearest import Bracket, RadiusSearch
from boxwood.analysis.results import blank_effort, record_effort
from boxwood.analysis.runner import Finished, in_batches
from boxwood.arrays import Floats, Ints
from boxwood.backends.base import Backend
from boxwood.backends.box import BoxBackend
from boxwood.backends.box.descent import Descent
from boxwood.errors import DisagreementError
from boxwood.query.boxes import Block
from boxwood.query.cells import nearest_inputs
from boxwood.query.distances import Radii, cell_costs

AGREEMENT = 1e-5
_SHARE_FOR_THE_ESTIMATE = 0.25


@dataclass(frozen=True, eq=False)
class MinimalJob:
    setting: Setting
    norm: float
    units: Floats
    targets: Ints | None

    def __call__(self, block: Block, cancelled: threading.Event) -> Iterator[Finished]:
        work = _MinimalBlock(self, block, cancelled)
        return in_batches(work.decide(), work.replay)


class _MinimalBlock(LabelledBlock):
    def __init__(self, job: MinimalJob, block: Block, cancelled: threading.Event) -> None:
        super().__init__(job.setting, block, cancelled)
        self.norm, self.units = job.norm, job.units
        self.targets = None if job.targets is None else job.targets[block.rows]
        count = len(block.rows)
        self.fields = {"lower": np.zeros(count), "upper": np.zeros(count), **blank_effort(count)}
        self.points = self.boxes.anchor.copy()
        self._first_radius = 0.0

    def inputs(self, points: Ints, rows: Ints) -> Floats:
        return nearest_inputs(self.ensemble, points, self.block.anchor[rows])

    def decide(self) -> Iterator[Ints]:
        rows = np.arange(len(self.labels))
        already = self._succeeds(self.predictions, rows)
        yield rows[already]
        self.prepare()
        for row in rows[~already].tolist():
            self._decide(row, trust_mirror=True)
            if self.cancelled.is_set():
                return
            yield np.array([row])

    def prepare(self) -> None:
        super().prepare()
        BoxBackend().prepare()
        radii, anchor = self._radii(0), self.boxes.anchor[0]
        radii.box(radii.of(anchor))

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
                raise self.contradiction(int(row[0]))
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
        self.points[row] = self.boxes.anchor[row] if bracket.point is None else bracket.point
        self.fields["lower"][row], self.fields["upper"][row] = bracket.lower, bracket.upper
        self.fields["reason"][row] = "" if bracket.is_closed else bracket.reason
        record_effort(self.fields, row, attempt.effort, time.perf_counter() - started)

    def _solve(self, row: int, attempt: Attempt) -> Bracket:
        label, rivals = int(self.labels[row]), self.rivals[row]
        if attempt.target is not None:
            label, rivals = int(self.predictions[row]), np.array([attempt.target])
        radii, limits, anchor = self._radii(row), self.boxes.row(row), self.block.anchor[row]
        if self.norm == np.inf:
            bracket = RadiusSearch(self.search, radii, label, rivals, attempt, self._first_radius).solve()
            if bracket.point is not None:
                self._first_radius = bracket.upper / 2
                self._drop_needless_changes(bracket, row, radii, label, attempt)
            return bracket
        deadline = attempt.deadline.sooner(_SHARE_FOR_THE_ESTIMATE * attempt.deadline.remaining())
        radius = RadiusSearch(
            self.search, radii, label, rivals, replace(attempt, deadline=deadline), 0.0
        ).estimate()
        cost = cell_costs(self.ensemble, anchor, limits.anchor, self.units, int(self.norm))
        floor = radius.lower**self.norm if np.isfinite(radius.lower) else np.inf
        bracket = CostSearch(self.search, limits, cost, self.norm == 0, label, rivals, attempt).solve(
            floor, radius.point
        )
        if self.norm == 2:
            bracket.lower, bracket.upper = np.sqrt(bracket.lower), np.sqrt(bracket.upper)
        return bracket

    def _drop_needless_changes(
        self, bracket: Bracket, row: int, radii: Radii, label: int, attempt: Attempt
    ) -> None:
        """Within the radius any number of columns may change, but the reader wants those that matter."""
        assert bracket.point is not None
        box, _ = radii.box(bracket.upper)
        rival = int(self.ensemble.labels(bracket.point[None])[0])
        changes = np.ones(len(self.ensemble.cell_top))
        changes[box.anchor[box.anchor >= 0]] = 0
        point = Descent(replace(self.search.query(box, label, rival), cost=changes), bracket.point).greedy()
        if point is not None and attempt.is_goal(point, label):
            bracket.point, bracket.upper = point, radii.of(point)

    def _radii(self, row: int) -> Radii:
        return Radii(self.ensemble, self.boxes.row(row), np.array(self.block.anchor[row]), self.units)


def _reconcile(first: Bracket, second: Bracket, first_name: str, second_name: str, row: int) -> Bracket:
    """The nearer example, and the lower bound that both proved."""
    nearer = min(first, second, key=lambda bracket: bracket.upper)
    if max(first.lower, second.lower) > nearer.upper * (1 + AGREEMENT):
        raise DisagreementError(
            f"row {row}: {first_name} puts the distance in [{first.lower}, {first.upper}], "
            f"but {second_name} puts it in [{second.lower}, {second.upper}]"
        )
    return Bracket(min(first.lower, second.lower), nearer.upper, nearer.point, first.reason or second.reason)
