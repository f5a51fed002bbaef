"""The nearest point in the L0, L1 and L2 norms, each of which adds up one cost a column."""

from dataclasses import replace

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.model.ensemble import RankedEnsemble
from boxwood.query.box import Box
from boxwood.query.trees.distances import affordable
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Aim, Bracket
from boxwood.search.goals import Goal
from boxwood.search.nearest import Ball, NearestSearch
from boxwood.search.searcher import Budget, Searcher

TOLERANCE = 1e-6
"""Minimal means proved that nothing costs less by this share: solvers cannot tell finer differences."""
_FIRST_SHARE_OF_THE_BEST = 1 / 64
_LAST_GROWTH = 1.2


class CostSearch(NearestSearch):
    """Distances are costs, and `floor` is a proved lower bound."""

    def __init__(
        self,
        searcher: Searcher,
        goal: Goal,
        ensemble: RankedEnsemble,
        limits: Box,
        cost: Floats,
        floor: float,
    ) -> None:
        super().__init__(searcher, goal, floor)
        self._ensemble, self._limits, self._cost = ensemble, limits, cost
        self._is_count = bool(np.isin(cost, (0, 1)).all())

    def solve(self, start: Ints | None, attempt: Attempt) -> Bracket:
        """`start` meets the goal, if such a point is known."""
        if start is not None:
            self.record(start, 0)
        for case in range(len(self.goal.cases)):
            for origin in [self._limits.anchor] if start is None else [self._limits.anchor, start]:
                self._repair(case, origin, attempt)
        bracket = self.minimise(attempt)
        return bracket if bracket.reason else replace(bracket, lower=bracket.upper)

    def ball(self, distance: float) -> Ball:
        if distance == np.inf:
            return Ball(self._limits, None, np.inf)
        amount, grows_at = distance, float(np.nextafter(distance, np.inf))
        if self._is_count:
            amount, grows_at = np.floor(distance) * (1 + TOLERANCE), np.floor(distance) + 1
        box = affordable(self._ensemble, self._limits, self._cost, amount)
        return Ball(box, Budget(self._cost, amount, self.upper), grows_at)

    def distance_to(self, point: Ints) -> float:
        return float(self._cost[point[point != self._limits.anchor]].sum())

    def just_below(self) -> float:
        return self.upper - 1 if self._is_count else self.upper * (1 - TOLERANCE)

    def between(self, low: float, high: float, aim: Aim) -> float:
        middle = super().between(low, high, aim)
        if aim is not Aim.BOUND:
            return middle
        # A proof's time grows exponentially with the budget, so one step too far would use up all the rest.
        growth = 2 if low < high / 8 else _LAST_GROWTH
        return min(middle, max(growth * low, _FIRST_SHARE_OF_THE_BEST * (high if high < np.inf else 1)))

    def polish(self, attempt: Attempt) -> None:
        assert self.point is not None
        self._repair(self.case, self.point, attempt)

    def _repair(self, case: int, start: Ints, attempt: Attempt) -> None:
        budget = Budget(self._cost, max(self.upper, self.distance_to(start)), self.upper)
        box = affordable(self._ensemble, self._limits, self._cost, budget.amount)
        point = self.searcher.repaired(box, self.goal, self.goal.cases[case], budget, start, attempt.deadline)
        if point is not None:
            self.record(point, case)
