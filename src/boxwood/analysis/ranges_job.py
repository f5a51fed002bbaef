"""Finds the score ranges of a block of rows, and replays the inputs that reach them."""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from boxwood.analysis.asking import Effort
from boxwood.analysis.block import BlockWork, Setting
from boxwood.analysis.results import blank_effort, record_effort
from boxwood.analysis.runner import Finished, in_batches
from boxwood.arrays import Array, Ints
from boxwood.backends.base import Deadline
from boxwood.query.boxes import Block

_SIGNS = (-1, 1)


@dataclass(frozen=True, eq=False)
class RangesJob:
    setting: Setting

    def __call__(self, block: Block, cancelled: threading.Event) -> Iterator[Finished]:
        work = _RangesBlock(self.setting, block, cancelled)
        return in_batches(work.decide(), work.replay)


class _RangesBlock(BlockWork):
    """Arrays are rows x sides (lowest, highest) x outputs."""

    def __init__(self, setting: Setting, block: Block, cancelled: threading.Event) -> None:
        super().__init__(setting, block, cancelled)
        self.bounds = np.zeros((len(block.rows), len(_SIGNS), self.model.n_outputs))
        self.points: dict[int, Array] = {}
        self.fields = blank_effort(len(block.rows))

    def decide(self) -> Iterator[Ints]:
        self.prepare()
        ends = list(np.ndindex(self.bounds.shape[1:]))
        for row in range(len(self.bounds)):
            started, effort = time.perf_counter(), Effort()
            deadline, points = Deadline(self.options.timeout, self.cancelled), []
            for done, (side, output) in enumerate(ends):
                share = deadline.sooner(deadline.remaining() / (len(ends) - done))
                extreme = self.searcher.find_extreme(
                    row, output, _SIGNS[side], self.options.backend, effort, share
                )
                self.bounds[row, side, output] = _SIGNS[side] * extreme.bound
                self.fields["reason"][row] = self.fields["reason"][row] or extreme.reason
                points.append(extreme.point)
            if self.cancelled.is_set():
                return
            self.points[row] = np.array(points)
            record_effort(self.fields, row, effort, time.perf_counter() - started)
            yield np.array([row])

    def replay(self, rows: Ints) -> Finished:
        link, shape = self.model.link, (len(rows), *self.bounds.shape[1:])
        points = np.concatenate([self.points.pop(row) for row in rows.tolist()])
        owners = np.repeat(rows, len(points) // len(rows))
        inputs, scores = self.inputs(points, owners), link.scores(self.searcher.sums_at(points))
        if self.model.library and (wrong := self.model.contradicts(inputs, self.setting.unseen)).any():
            raise self.model.contradiction(self.block.rows[owners[wrong.argmax()]])
        fields = {name: values[rows] for name, values in self.fields.items()}
        fields.update(
            bounds=link.scores(self.bounds[rows]),
            reached=np.diagonal(scores.reshape(*shape, -1), axis1=2, axis2=3),
            inputs=inputs.reshape(*shape, -1),
            at_anchor=link.scores(self.searcher.sums[rows]),
        )
        return Finished(self.block.rows[rows], fields)
