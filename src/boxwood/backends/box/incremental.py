"""One query's search, run in slices between which Python sees the clock and Ctrl-C."""

import operator
import weakref
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from boxwood.arrays import Ints
from boxwood.backends.base import MEMORY_LIMIT, NEEDS_SEARCH, TIME_LIMIT, Answer, Deadline, Status
from boxwood.backends.box.conjunction import Conjunction
from boxwood.backends.box.renumber import load_costs, load_query, narrow_limits, raise_cutoff, read_point
from boxwood.backends.box.repair import greedy_repair
from boxwood.backends.box.search import advance
from boxwood.backends.box.state import FOUND, GAVE_UP, OPEN, OUT_OF_SPACE, PROVED, Search
from boxwood.query.trees.committee import CommitteeQuery
from boxwood.query.trees.proofs import Proof
from boxwood.query.trees.query import TreeQuery

WORK_A_SECOND = 100_000_000
"""A low estimate. A unit of work is about one visit to one split."""

_SLICE_WORK = WORK_A_SECOND // 100
_USUAL_SIZES, _SPARE = (1 << 19, 1 << 12, 1 << 12, 1 << 18), list[tuple[Search, Search]]()
_MOST_BYTES = 8 << 30
_BUDGET_SLACK = 1 + 1e-9  # for the rounding of sums of costs
_REASONS = {OPEN: TIME_LIMIT, OUT_OF_SPACE: MEMORY_LIMIT, GAVE_UP: NEEDS_SEARCH}


def lend_searches(
    user: object, n_splits: int, n_trees: int, n_columns: int, n_cells: int
) -> tuple[Search, Search]:
    """The same memory without and with costs. Allocating takes longer than a small query, so it is reused."""
    sizes = n_splits, n_trees, n_columns, n_cells
    is_small = all(map(operator.le, sizes, _USUAL_SIZES))
    try:
        pair = _SPARE.pop() if is_small else None
    except IndexError:
        pair, sizes = None, _USUAL_SIZES
    if pair is None:
        pair = (search := Search.allocate(*sizes)), replace(search, has_costs=True)
    if is_small:
        weakref.finalize(user, _SPARE.append, pair).atexit = False
    return pair


class BoxSolver:
    """An `IncrementalSolver`: after a find, it goes on without proving anything twice."""

    def __init__(
        self,
        query: TreeQuery,
        start: Ints | None = None,
        *,
        may_branch: bool = True,
        source: Ints | None = None,
    ) -> None:
        """With `source`, the model's node for each split, NONE comes with a proof, in pieces."""
        self._proof = list[Proof]()
        self._query, self._may_branch = query, may_branch
        if isinstance(query, CommitteeQuery):
            joint: Conjunction | None = Conjunction.of_members(query.parts)
        else:
            joint = Conjunction.of(query.parts) if query.also else None
        trees, n_cells = joint or query, int(query.upper.max(initial=0)) + 1
        searches = lend_searches(self, len(trees.splits), len(trees.roots), len(query.lower), n_cells)
        search = searches[query.cost is not None]
        if joint:
            search = search.with_margins(joint.leaf_gains, n_cells)
        doubt = max(part.doubt for part in (query, *query.also))
        if joint and joint.member_of_leaf is not None and isinstance(query, CommitteeQuery):
            search, doubt = search.with_members(query.curves.heights, joint.member_of_leaf), query.doubt
            search.members["first"], search.members["shift"] = query.curves.first, query.curves.shift
            search.state["lead"] = query.lead
        if source is not None:
            search = search.with_proof(source)
        start = query.anchor if start is None else start
        load_query(search, trees.splits, trees.roots, query.constant, doubt, query.lower, query.upper, start)
        if joint:
            joint.load_into(search)
        if query.cost is not None:
            load_costs(search, query.cost, query.anchor, float(query.budget * _BUDGET_SLACK))
        self._search, self._size = search, {"variables": len(trees.splits) - 1}

    def tighten(self, lower: Ints, upper: Ints, budget: float = np.inf) -> None:
        self._search.state["budget"] = min(budget * _BUDGET_SLACK, self._search.state["budget"][0])
        narrow_limits(self._search, lower, upper)

    def raise_margin(self, amount: int) -> None:
        narrow_limits(self._search, self._query.lower, self._query.upper)
        raise_cutoff(self._search, amount)

    def solve(self, deadline: Deadline) -> Answer:
        return self._run(lambda limit: advance(self._search, limit, self._may_branch), deadline)

    def repair(self, deadline: Deadline) -> Ints | None:
        """A solution of low cost near the start, if greedy repair finds one."""

        def go_on(limit: int) -> int:
            self._search.state["work_limit"] = limit
            return greedy_repair(self._search)

        return self._run(go_on, deadline).point

    def _run(self, go_on: Callable[[int], int], deadline: Deadline) -> Answer:
        outcome = OPEN
        while outcome == OPEN and not deadline.expired():
            outcome = go_on(int(self._search.state["work"][0]) + _SLICE_WORK)
            if self._search.writes_proof:
                self._proof.append(self._search.take_proof())
            if (
                outcome == OUT_OF_SPACE
                and self._search.splits.nbytes + self._search.rungs.nbytes < _MOST_BYTES / 2
            ):
                self._search, outcome = self._search.grown(2), OPEN
        if outcome == FOUND:
            point = np.empty_like(self._query.anchor)
            read_point(self._search, self._query.anchor, point)
            return Answer(Status.FOUND, point, size=self._size)
        if outcome == PROVED:
            return Answer(Status.NONE, size=self._size, proof=self._proof or None)
        return Answer(Status.UNKNOWN, reason=_REASONS[outcome], size=self._size)
