"""Runs the compiled search in slices, between which Python sees the clock and Ctrl-C."""

import time
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.base import TIME_LIMIT, Answer, Deadline, Status
from boxwood.backends.box.conjunction import solve_conjunction
from boxwood.backends.box.renumber import load_query, narrow_limits, read_point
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
_REASONS = {OPEN: TIME_LIMIT, OUT_OF_SPACE: "memory limit", GAVE_UP: NEEDS_SEARCH}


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
        def solve_within(single: TreeQuery, lower: Ints, upper: Ints) -> Answer:
            descent = Descent(replace(single, anchor=np.clip(single.anchor, lower, upper)), exact=self.exact)
            if (lower > single.lower).any() or (upper < single.upper).any():
                descent.narrow(lower, upper)
            return descent.next(deadline)

        if not query.also:
            return Descent(query, exact=self.exact).next(deadline)
        return solve_conjunction(
            query, solve_within, None if self.exact else Answer(Status.UNKNOWN, reason=NEEDS_SEARCH)
        )


class Descent:
    """A search that, having found a point, can go on in a smaller box without proving anything twice."""

    def __init__(self, query: TreeQuery, *, exact: bool = True) -> None:
        self._query, self._exact = query, exact
        self._search = loaded(query, query.anchor)

    def narrow(self, lower: Ints, upper: Ints) -> None:
        """The new box must hold the query's anchor."""
        narrow_limits(self._search, lower, upper)

    def next(self, deadline: Deadline) -> Answer:
        size = {"variables": len(self._query.splits) - 1}
        outcome = OPEN
        while outcome == OPEN and not deadline.expired():
            outcome = advance(self._search, int(self._search.state["work"][0]) + _SLICE_WORK, self._exact)
            if outcome == OUT_OF_SPACE and 4 * sum(array.nbytes for array in self._search) < _MOST_BYTES:
                self._search, outcome = self._search.grown(4), OPEN
        if outcome == FOUND:
            point = self._query.anchor.copy()
            read_point(self._search, point)
            return Answer(Status.FOUND, point, size=size)
        if outcome == PROVED:
            return Answer(Status.NONE, size=size)
        return Answer(Status.UNKNOWN, reason=_REASONS[outcome], size=size)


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
            np.full(n_rows, OPEN), boxes.anchor.copy(), np.zeros(n_rows, np.int64), np.zeros(n_rows, np.int64)
        )
        self.advance(np.empty(0, dtype=np.int64))  # compile before any clock starts

    def advance(self, rows: Ints) -> tuple[Ints, Floats]:
        """Try the first few of `rows`. Returns them, and the time shared out by their work."""
        started = time.perf_counter()
        self._pruner.forget()
        count = sweep(*self._problem, rows, *self._limits, self._pruner.pruning, self._search, self.swept)
        work = self.swept.work[rows[:count]]
        return rows[:count], (time.perf_counter() - started) * work / max(1, work.sum())


def loaded(query: TreeQuery, start: Ints) -> Search:
    n_cells = int(query.upper.max(initial=0)) + 1
    search = Search.allocate(len(query.splits), len(query.roots), len(query.lower), n_cells, _FIRST_DEPTH)
    load_query(
        search, query.splits, query.roots, query.constant, query.doubt, query.lower, query.upper, start
    )
    return search


@cache
def _compile() -> None:
    cells = np.zeros(1, dtype=np.int32)
    query = TreeQuery(np.zeros(1, dtype=SPLIT), np.zeros(0, dtype=np.uint32), 0, cells, cells, cells)
    descent = Descent(query)
    descent.next(Deadline(np.inf))
    descent.narrow(cells, cells)
