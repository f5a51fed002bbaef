"""The box search as a backend, and as one pass over many rows."""

import time
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.base import NEEDS_SEARCH, Answer, Deadline, Status
from boxwood.backends.box.conjunction import solve_conjunction
from boxwood.backends.box.descent import WORK_A_SECOND, Descent
from boxwood.backends.box.state import OPEN, Search
from boxwood.backends.box.sweep import Duels, Swept, sweep
from boxwood.query.cells import CellBox
from boxwood.query.query import SPLIT, TreeQuery
from boxwood.query.restrict import Pruner

_SLICE_WORK = WORK_A_SECOND // 25
_SWEEP_ROW_SECONDS = 0.2
_SWEEP_SPLITS = 1 << 22
_SWEEP_DEPTH = 64


class BoxBackend:
    """With `exact=False` it stops after the climb and the root's bound, and never divides the box."""

    name = "box"

    def __init__(self, *, exact: bool = True) -> None:
        self.exact = exact

    def prepare(self) -> None:
        _compile()

    def accepts(self, query: Any) -> bool:
        return isinstance(query, TreeQuery)

    def solve(self, query: TreeQuery, deadline: Deadline) -> Answer:
        def solve_within(single: TreeQuery, lower: Ints, upper: Ints) -> Answer:
            descent = Descent(replace(single, anchor=np.clip(single.anchor, lower, upper)))
            if (lower > single.lower).any() or (upper < single.upper).any():
                descent.narrow(lower, upper)
            return descent.next(deadline, may_divide=self.exact)

        if not query.also:
            return Descent(query).next(deadline, may_divide=self.exact)
        return solve_conjunction(
            query, solve_within, None if self.exact else Answer(Status.UNKNOWN, reason=NEEDS_SEARCH)
        )


class Sweep:
    """One pass over a block's rows that decides all but the hard ones."""

    def __init__(
        self, backend: BoxBackend, pruner: Pruner, boxes: CellBox, duels: Duels, timeout: float
    ) -> None:
        ensemble, n_rows = pruner.ensemble, len(boxes.anchor)
        forest, n_splits = ensemble.forest, len(pruner.pruning.splits)
        depth = min(_SWEEP_DEPTH, max(2, _SWEEP_SPLITS // n_splits))
        self._search = Search.allocate(
            n_splits, len(forest.roots), boxes.anchor.shape[1], len(ensemble.cell_top), depth
        )
        self._problem = (forest, pruner.margins.scaling, boxes, duels)
        self._limits = (
            int(min(timeout, _SWEEP_ROW_SECONDS) * WORK_A_SECOND),
            _SLICE_WORK,
            backend.exact,
        )
        self._pruner, self._anchors = pruner, boxes.anchor
        self.swept = Swept(
            np.full(n_rows, OPEN), boxes.anchor.copy(), np.zeros(n_rows, np.int64), np.zeros(n_rows, np.int64)
        )
        self.advance(np.empty(0, dtype=np.int64))  # compile before any clock starts

    def advance(self, rows: Ints) -> tuple[Ints, Floats]:
        """Try the first few of `rows`. Returns them, and the time shared out by their work."""
        started = time.perf_counter()
        self._pruner.forget()
        count = sweep(*self._problem, rows, *self._limits, self._pruner.pruning, self._search, self.swept)
        work = self.swept.work[rows[:count]]
        if (holes := self._pruner.holes).columns:  # the kernel searches each column's whole range
            tried = rows[:count]
            self.swept.outcome[tried[holes.hold(self.swept.point[tried], self._anchors[tried])]] = OPEN
        return rows[:count], (time.perf_counter() - started) * work / max(1, work.sum())


@cache
def _compile() -> None:
    cells = np.zeros(1, dtype=np.int32)
    query = TreeQuery(np.zeros(1, dtype=SPLIT), np.zeros(0, dtype=np.uint32), 0, cells, cells, cells)
    descent = Descent(replace(query, cost=np.zeros(1)))
    descent.greedy()
    descent.next(Deadline(np.inf))
    descent.narrow(cells, cells)
