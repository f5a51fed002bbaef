"""The nearest flip in the L0, L1 and L2 norms, each of which adds up one cost a column."""

from dataclasses import replace

import numpy as np

from boxwood.analysis.searcher import Attempt, Bracket
from boxwood.analysis.trees.flips import FlipSearch
from boxwood.arrays import Floats, Ints
from boxwood.backends.auto import box_backend_of
from boxwood.backends.base import Status
from boxwood.backends.box import BoxBackend
from boxwood.backends.box.descent import Descent
from boxwood.query.cells import CellBox
from boxwood.query.distances import affordable
from boxwood.query.query import TreeQuery

TOLERANCE = 1e-6
"""Minimal means proved that nothing costs less by this share: solvers cannot tell finer differences."""
_SHARE_FOR_THE_PROOF = 0.9
_FINDS_BEFORE_HALVING = 2


class CostSearch:
    """The bracket is in costs. `is_count` says that they are whole numbers."""

    def __init__(
        self,
        search: FlipSearch,
        limits: CellBox,
        cost: Floats,
        is_count: bool,
        label: int,
        rivals: Ints,
        attempt: Attempt,
    ) -> None:
        self._search, self._limits, self._cost, self._is_count = search, limits, cost, is_count
        self._label, self._attempt = label, attempt
        self._safe_below = dict.fromkeys(rivals.tolist(), 0.0)
        self.bracket = Bracket()

    def solve(self, floor: float, start: Ints | None) -> Bracket:
        """`floor` is a proved lower bound, and `start` a flip, if one is known."""
        bracket, attempt = self.bracket, self._attempt
        self._safe_below = dict.fromkeys(self._safe_below, floor)
        bracket.lower = floor
        if start is not None:
            self._record(start)
        for rival in self._safe_below:
            self._polish(rival, self._limits.anchor)
            if start is not None:
                self._polish(rival, start)
        if bracket.point is None and not bracket.is_closed:
            self._find_any()
        proof = replace(
            attempt, deadline=attempt.deadline.sooner(_SHARE_FOR_THE_PROOF * attempt.deadline.remaining())
        )
        for rival in self._safe_below if bracket.point is not None else ():
            self._descend(rival, proof)
        # Out of time for the proof: raise the lower bound with what is left.
        while bracket.point is not None and not bracket.is_closed:
            budget = min(max(2 * bracket.lower, bracket.upper / 64), (bracket.lower + bracket.upper) / 2)
            if not all(self._probe(rival, budget, attempt) for rival in self._safe_below):
                break
        bracket.lower = min(bracket.lower, bracket.upper)
        return bracket

    def _find_any(self) -> None:
        finding = self._search.find(self._limits, self._label, self._safe_below, self._attempt)
        if finding.point is not None:
            self._record(finding.point)
        elif finding.status is Status.NONE:
            self.bracket.lower = np.inf
        self.bracket.reason = finding.reason

    def _descend(self, rival: int, attempt: Attempt) -> None:
        """Ask for anything cheaper than the best, until there is proof that nothing is.

        A MILP solver returns its optimum at once; for one that only finds, halve now and then.
        """
        bracket, finds = self.bracket, 0
        if box_backend_of(attempt.backend):
            self._descend_in_one_search(rival, attempt)
        while self._safe_below[rival] < bracket.upper:
            halve = finds >= _FINDS_BEFORE_HALVING and finds % 2 == 0
            if not self._probe(
                rival, (self._safe_below[rival] + bracket.upper) / 2 if halve else np.inf, attempt
            ):
                return
            finds += 1

    def _descend_in_one_search(self, rival: int, attempt: Attempt) -> None:
        """Each find lowers the budget, and the same box search goes on."""
        descent = None
        while self._safe_below[rival] <= (budget := self._just_under_the_best()):
            if descent is None:
                descent = Descent(self._query(rival, budget))
            else:
                box = affordable(self._search.ensemble, self._limits, self._cost, budget)
                descent.narrow(box.lower, box.upper, budget)
            answer = attempt.effort.timed(BoxBackend.name, descent.next, attempt.deadline)
            if answer.status is Status.NONE:
                self._rule_out(rival, self.bracket.upper)
            elif answer.point is not None and attempt.is_goal(answer.point, self._label):
                self._record(answer.point)
                self._polish(rival, answer.point)
            else:  # a near-tie, or no time left
                return

    def _just_under_the_best(self) -> float:
        best = self.bracket.upper
        return (best - 1) * (1 + TOLERANCE) if self._is_count else np.nextafter(best * (1 - TOLERANCE), -1)

    def _probe(self, rival: int, budget: float, attempt: Attempt) -> bool:
        """Look for a flip that costs at most the budget, and less than the best. Was that decided?"""
        bracket, proves = self.bracket, budget
        if budget >= self._just_under_the_best():
            budget, proves = self._just_under_the_best(), bracket.upper
        elif self._is_count:
            budget, proves = np.floor(budget) * (1 + TOLERANCE), np.floor(budget) + 1
        if self._safe_below[rival] > budget:
            self._rule_out(rival, proves)
            return True
        finding = self._search.settle(
            self._query(rival, budget), self._label, rival, attempt, cheaper_than=bracket.upper
        )
        if finding.point is not None:
            self._record(finding.point)
            self._polish(rival, finding.point)
        elif finding.status is Status.NONE:
            self._rule_out(rival, proves)
        bracket.reason = finding.reason
        return finding.status is not Status.UNKNOWN

    def _polish(self, rival: int, start: Ints) -> None:
        if self._attempt.deadline.expired():
            return
        query = self._query(rival, max(self.bracket.upper, self._cost_of(start)))
        point = Descent(query, start).greedy()
        if (
            point is not None
            and self._cost_of(point) < self.bracket.upper
            and self._attempt.is_goal(point, self._label)
        ):
            self._record(point)

    def _query(self, rival: int, budget: float) -> TreeQuery:
        box = affordable(self._search.ensemble, self._limits, self._cost, budget)
        return replace(self._search.query(box, self._label, rival), cost=self._cost, budget=budget)

    def _cost_of(self, point: Ints) -> float:
        return float(self._cost[point[point != self._limits.anchor]].sum())

    def _record(self, point: Ints) -> None:
        self.bracket.point, self.bracket.upper = point, self._cost_of(point)

    def _rule_out(self, rival: int, below: float) -> None:
        self._safe_below[rival] = max(below, self._safe_below[rival])
        self.bracket.lower = min(self._safe_below.values())
