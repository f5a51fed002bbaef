"""One query's search, run in slices between which Python sees the clock and Ctrl-C."""

import weakref

import numpy as np

from boxwood.arrays import Ints
from boxwood.backends.base import NEEDS_SEARCH, TIME_LIMIT, Answer, Deadline, Status
from boxwood.backends.box.budget import greedy_repair
from boxwood.backends.box.renumber import load_costs, load_query, narrow_limits, read_point
from boxwood.backends.box.search import advance
from boxwood.backends.box.state import FOUND, GAVE_UP, OPEN, OUT_OF_SPACE, PROVED, Search
from boxwood.query.trees.query import TreeQuery

WORK_A_SECOND = 100_000_000
"""A low estimate. A unit of work is about one visit to one split."""

_SLICE_WORK = WORK_A_SECOND // 100
_FIRST_DEPTH = 16
_SMALL, _SPARE = 1 << 15, list[Search]()
_MOST_BYTES = 8 << 30
_BUDGET_SLACK = 1 + 1e-9  # for the rounding of sums of costs
_REASONS = {OPEN: TIME_LIMIT, OUT_OF_SPACE: "memory limit", GAVE_UP: NEEDS_SEARCH}


def _small_search(user: object) -> Search:
    """Allocating takes longer than most small queries do, so their memory is used again."""
    try:
        search = _SPARE.pop()
    except IndexError:
        search = Search.allocate(_SMALL, _SMALL, _SMALL, _SMALL, _FIRST_DEPTH)
    weakref.finalize(user, _SPARE.append, search).atexit = False
    return search


class BoxSolver:
    """An `IncrementalSolver`: after a find, it goes on without proving anything twice."""

    def __init__(self, query: TreeQuery, start: Ints | None = None, *, may_branch: bool = True) -> None:
        self._query, self._may_branch = query, may_branch
        sizes = (len(query.splits), len(query.roots), len(query.lower), int(query.upper.max(initial=0)) + 1)
        search = Search.allocate(*sizes, _FIRST_DEPTH) if max(sizes) > _SMALL else _small_search(self)
        trees = (query.splits, query.roots, query.constant, query.doubt)
        load_query(search, *trees, query.lower, query.upper, query.anchor if start is None else start)
        if query.cost is not None:
            load_costs(search, query.cost, query.anchor, float(query.budget * _BUDGET_SLACK))
        self._search = search

    def tighten(self, lower: Ints, upper: Ints, budget: float = np.inf) -> None:
        self._search.state["budget"] = min(budget * _BUDGET_SLACK, self._search.state["budget"][0])
        narrow_limits(self._search, lower, upper)

    def solve(self, deadline: Deadline) -> Answer:
        size, outcome = {"variables": len(self._query.splits) - 1}, OPEN
        while outcome == OPEN and not deadline.expired():
            outcome = advance(
                self._search, int(self._search.state["work"][0]) + _SLICE_WORK, self._may_branch
            )
            if outcome == OUT_OF_SPACE and 4 * sum(array.nbytes for array in self._search) < _MOST_BYTES:
                self._search, outcome = self._search.grown(4), OPEN
        if outcome == FOUND:
            return Answer(Status.FOUND, self._point(), size=size)
        if outcome == PROVED:
            return Answer(Status.NONE, size=size)
        return Answer(Status.UNKNOWN, reason=_REASONS[outcome], size=size)

    def repair(self) -> Ints | None:
        """A solution of low cost near the start, if greedy repair finds one."""
        return self._point() if greedy_repair(self._search) else None

    def _point(self) -> Ints:
        point = self._query.anchor.copy()
        read_point(self._search, point)
        return point
