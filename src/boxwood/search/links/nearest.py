"""The nearest input where columns are linked, so that a cell's cost is only a lower bound on a distance."""

from dataclasses import replace

import numpy as np

from boxwood.arrays import Bools, Ints
from boxwood.backends.base import Status
from boxwood.model.ensemble import RankedEnsemble
from boxwood.query.box import Box
from boxwood.query.trees.distances import affordable
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Aim, Bracket
from boxwood.search.goals import Goal
from boxwood.search.links.theory import Costs, Theory
from boxwood.search.nearest import Ball, NearestSearch
from boxwood.search.searcher import Budget, Searcher
from boxwood.search.trees.cheapest import TOLERANCE

_GROWTH = 2.0


class LinkedSearch(NearestSearch):
    """Distances are costs. Small balls are quick to decide, so it grows them until one holds a find."""

    is_incremental = False

    def __init__(
        self,
        searcher: Searcher,
        goal: Goal,
        theory: Theory,
        ensemble: RankedEnsemble,
        limits: Box,
        costs: Costs,
    ) -> None:
        super().__init__(searcher, goal)
        self._theory, self._ensemble, self._limits, self._costs = theory, ensemble, limits, costs
        self._first = (
            float(np.median(steps)) / 8
            if len(steps := costs.of_cells[(costs.of_cells > 1e-300) & (costs.of_cells < np.inf)])
            else 1.0
        )

    def solve(self, attempt: Attempt) -> Bracket:
        attempt = replace(attempt, theory=self._theory)
        if (
            self.goal.cases
            and self.probe(0.0, attempt) is not Status.FOUND
            and self.probe(np.inf, attempt.share(0.5)) is Status.FOUND
        ):
            value = min(self._first, self.upper / 4)
            while value < self.upper / _GROWTH and self.probe(value, attempt.share(0.25)) is Status.NONE:
                value *= _GROWTH
        bracket = self.minimise(attempt)
        bracket = bracket if bracket.reason else replace(bracket, lower=bracket.upper)
        root = np.sqrt if self._costs.norm == 2 else float
        return replace(bracket, lower=root(bracket.lower), upper=root(bracket.upper))

    def ball(self, distance: float) -> Ball:
        self._theory.limit, cost = distance, self._costs.of_cells
        if distance == np.inf:
            return Ball(self._limits, None, np.inf)
        box, beyond = (
            self._theory.narrowed(affordable(self._ensemble, self._limits, cost, distance)),
            float(np.nextafter(distance, np.inf)),
        )
        return Ball(
            box, Budget(cost, distance, beyond) if self._costs.norm < np.inf and distance else None, beyond
        )

    def polish(self, attempt: Attempt) -> None:
        """A find by the backend costs many rounds of cutting, and one among drawn inputs costs none."""
        if not (attempt.presolve and self._costs.norm and self.upper):
            return
        assert self.point is not None
        point = self._theory.cheaper_than(self.point, self._flips)
        if point is not None and self.goal.is_met_at(point):
            self.record(point, self.case)

    def _flips(self, points: Ints) -> Bools:
        is_inside = ((self._limits.lower <= points) & (points <= self._limits.upper)).all(axis=1)
        return np.asarray(is_inside & self.goal.is_met_by(self.searcher.outcomes(points)))

    def distance_to(self, point: Ints) -> float:
        return self._theory.least_cost(point)

    def just_below(self) -> float:
        return self.upper * (1 - TOLERANCE)

    def between(self, low: float, high: float, aim: Aim) -> float:
        return (
            super().between(low, high, aim)
            if high < np.inf
            else max(_GROWTH * low, self._first)
            if aim is Aim.BOUND
            else np.inf
        )
