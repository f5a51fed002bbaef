"""The job behind distances."""

from collections.abc import Generator
from typing import Any

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.model.tree_model import TreeModel
from boxwood.region.region import Metric
from boxwood.run.records import Examples, Finished
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.goals import Goal
from boxwood.tasks.example_job import ExampleJob
from boxwood.tasks.recourse.tidying import may_have_needless_changes, tidy_distances, without_needless_changes

_ROUNDING = 0.01
"""An example is minimal if rounding has put it no further beyond its distance than this share of it."""


class DistanceJob(ExampleJob):
    wants_nearest = True

    def __init__(self, metric: Metric, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._metric = metric

    def decide_easy_rows(self, rows: Ints) -> Generator[Ints, None, Ints]:
        rows = yield from super().decide_easy_rows(rows)
        if len(rows) and self.goals.further(int(rows[0])):  # it has several margins
            return rows
        return (yield from self.decide_in_batches(rows, self._metric))

    def replay(self, rows: Ints) -> Finished[Examples]:
        finished = super().replay(rows)
        records = finished.records
        if (overshoot := self.searcher.overshoot(self.points[rows], rows, self._metric)).any():
            records.upper += overshoot
            is_loose = (overshoot > _ROUNDING * records.upper) & (records.reason == "")
            records.reason[is_loose] = self.searcher.why_unsure
        self._drop_needless_changes(rows, records)
        tidy_distances(self.block, self._metric, rows, records)
        return finished

    def is_example(self, rows: Ints, points: Array) -> Bools:
        return self.goals.are_met(rows, self.searcher.outcomes(points))

    def search(self, row: int, goal: Goal, attempt: Attempt) -> Bracket:
        return self.searcher.nearest(row, goal, attempt, self._metric)

    def _drop_needless_changes(self, rows: Ints, records: Examples) -> None:
        which = np.flatnonzero(may_have_needless_changes(self.block, self._metric, rows, records))
        if not len(which):
            return
        fewer = without_needless_changes(
            self.block, rows[which], records.example[which], self._are_surely_met
        )
        is_new = (fewer.view(np.int64) != records.example[which].view(np.int64)).any(axis=1)
        which, fewer = which[is_new], fewer[is_new]
        if not len(which):
            return
        outcomes = self.asked.judge(fewer, self.block.unseen)
        is_met = self.goals.are_met(rows[which], outcomes)
        which, fewer = which[is_met], fewer[is_met]
        records.example[which], records.example_label[which] = fewer, outcomes[is_met]
        is_open = records.lower[which] < records.upper[which]
        records.upper[which[is_open]] = self.block.distances(self._metric, rows[which], fewer)[is_open]

    def _are_surely_met(self, rows: Ints, inputs: Floats) -> Bools:
        """By the mirror, and whatever a platform's last bits are."""
        model, score = self.asked.model, self.asked.score
        sums = model.sums(inputs)
        if score is not None:
            ways = list(score.enclose(sums, sums))
        elif isinstance(model, TreeModel):
            ways = model.possible_outcomes(sums)
        else:
            ways = [model.link.predictions(sums)[:, 0] if model.classes is None else model.labels_of(sums)]
        is_met: Bools = np.all([self.goals.are_met(rows, outcomes) for outcomes in ways], axis=0)
        is_met[is_met] = ~model.doubts(inputs[is_met]) if is_met.any() else False
        if is_met.any() and self.asked.outcome_names is not None:
            is_met[is_met] = ~model.are_near_a_tie(inputs[is_met], sums[is_met])
        return is_met
