"""Runs the compiled search in slices, between which Python sees the clock and Ctrl-C."""

import time
from functools import cache
from typing import Any

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.base import TIME_LIMIT, Answer, Deadline, Status
from boxwood.backends.box.renumber import load_query, read_point
from boxwood.backends.box.search import advance
from boxwood.backends.box.state import FOUND, GAVE_UP, OPEN, OUT_OF_SPACE, PROVED, Search
from boxwood.backends.box.sweep import Duels, Swept, sweep
from boxwood.query.cells import CellBox
from boxwood.query.query import SPLIT, TreeQuery
from boxwood.query.restrict import Pruner

NEEDS_SEARCH = "the bounds do not decide it, and exact=False"

_WORK_A_SECOND = 100_000_000  # a low estimate: a unit of work is about one visit to one split
_SLICE_WORK = _WORK_A_SECOND // 100
_SWEEP_ROW_SECONDS = 0.2
_FIRST_DEPTH = 16
_SWEEP_SPLITS = 1 << 22
_MOST_BYTES = 8 << 30


class BoxBackend:
    """With `exact=False` it stops after the climb and the root's bound, and never divides the box."""

    name = "box"

    def __init__(self, *, exact: bool = True) -> None:
        self.exact = exact

    def prepare(self) -> None:
        _compile()

    def accepts(self, query: Any) -> bool:
        return isinstance(query, TreeQuery) and query.cost is None

    def solve(self, query: TreeQuery, deadline: Deadline) -> Answer:
        size = {"variables": len(query.splits) - 1}
        depth = _FIRST_DEPTH
        while (outcome := self._search(search := _loaded(query, depth), deadline)) == OUT_OF_SPACE:
            depth *= 4
            if 4 * sum(array.nbytes for array in search) > _MOST_BYTES:
                return Answer(Status.UNKNOWN, reason="memory limit", size=size)
        if outcome == FOUND:
            point = query.anchor.copy()
            read_point(search, point)
            return Answer(Status.FOUND, point, size=size)
        if outcome == PROVED:
            return Answer(Status.NONE, size=size)
        return Answer(Status.UNKNOWN, reason=NEEDS_SEARCH if outcome == GAVE_UP else TIME_LIMIT, size=size)

    def _search(self, search: Search, deadline: Deadline) -> int:
        outcome = OPEN
        while outcome == OPEN and not deadline.expired():
            outcome = advance(search, int(search.state["work"][0]) + _SLICE_WORK, self.exact)
        return outcome


class Sweep:
    """One pass over a block's rows that decides all but the hard ones."""

    def __init__(
        self, backend: BoxBackend, pruner: Pruner, boxes: CellBox, duels: Duels, timeout: float
    ) -> None:
        ensemble, n_rows = pruner.ensemble, len(boxes.anchor)
        forest, n_splits = ensemble.forest, len(pruner.pruning.splits)
        depth = min(4 * _FIRST_DEPTH, max(2, _SWEEP_SPLITS // n_splits))
        self._search = Search.allocate(
            n_splits, len(forest.roots), boxes.anchor.shape[1], len(ensemble.cell_top), depth
        )
        self._problem = (forest, pruner.margins.scaling, boxes, duels)
        self._limits = (
            int(min(timeout, _SWEEP_ROW_SECONDS) * _WORK_A_SECOND),
            4 * _SLICE_WORK,
            backend.exact,
        )
        self._pruner = pruner
        self.swept = Swept(
            np.full(n_rows, OPEN), boxes.anchor.copy(), np.zeros(n_rows, np.int64), np.zeros(n_rows, bool)
        )
        self.advance(np.empty(0, dtype=np.int64))  # compile before any clock starts

    def advance(self, rows: Ints) -> tuple[Ints, Floats]:
        """Try the first few of `rows`. Returns them, and the time shared out by their work."""
        started = time.perf_counter()
        self._pruner.forget()
        count = sweep(*self._problem, rows, *self._limits, self._pruner.pruning, self._search, self.swept)
        work = self.swept.work[rows[:count]]
        return rows[:count], (time.perf_counter() - started) * work / max(1, work.sum())


def _loaded(query: TreeQuery, depth: int) -> Search:
    n_cells = int(query.upper.max(initial=0)) + 1
    search = Search.allocate(len(query.splits), len(query.roots), len(query.lower), n_cells, depth)
    load_query(
        search, query.splits, query.roots, query.constant, query.doubt, query.lower, query.upper, query.anchor
    )
    return search


@cache
def _compile() -> None:
    cells = np.zeros(1, dtype=np.int32)
    query = TreeQuery(np.zeros(1, dtype=SPLIT), np.zeros(0, dtype=np.uint32), 0, cells, cells, cells)
    BoxBackend().solve(query, Deadline(np.inf))
