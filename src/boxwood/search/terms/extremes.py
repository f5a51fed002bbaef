"""The nearest input that meets a goal, and the highest value of a score, for a model with terms."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from boxwood.arrays import Floats
from boxwood.backends.base import Answer, Status
from boxwood.query.box import Box
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Aim, Bracket, ScoreMinimiser
from boxwood.search.goals import Goal
from boxwood.search.nearest import Ball, NearestSearch
from boxwood.search.searcher import Budget, Searcher
from boxwood.search.terms.lattice import Ruler
from boxwood.search.trees.cheapest import TOLERANCE

_GROWTH, _FARTHEST = 8.0, 2.0**60


class NearestInput(NearestSearch):
    """Distances are the ruler's costs. It is solved once nothing costs less by the share `tolerance`."""

    is_incremental = False

    def __init__(self, searcher: Searcher, goal: Goal, limits: Box, ruler: Ruler, tolerance: float) -> None:
        super().__init__(searcher, goal)
        self._limits, self._ruler, self._tolerance = limits, ruler, tolerance
        is_open = limits.lower < limits.upper
        self._is_count = not (ruler.units[is_open].any() or (ruler.flat[is_open] % 1).any())

    def solve(self, attempt: Attempt) -> Bracket:
        bracket, root = self.minimise(attempt), 1 / self._ruler.power
        if not bracket.reason and (self._tolerance <= TOLERANCE or self._is_count):
            bracket = replace(bracket, lower=bracket.upper)
        return replace(bracket, lower=bracket.lower**root, upper=bracket.upper**root)

    def ball(self, distance: float) -> Ball:
        if distance == np.inf:
            return Ball(self._limits, None, np.inf)
        amount, grows_at = distance, float(np.nextafter(distance, np.inf))
        if self._is_count:
            amount, grows_at = np.floor(distance) * (1 + TOLERANCE), np.floor(distance) + 1
        box = self._ruler.box(self._limits, amount)
        if self._ruler.norm == np.inf or not amount:
            return Ball(box, None, grows_at)
        best = self.upper * (1 - self._tolerance / 2)  # so that each find is a real step
        return Ball(box, Budget(np.zeros(0), amount, best, self._ruler), grows_at)

    def distance_to(self, point: Floats) -> float:
        return float(self._ruler.total(point))

    def just_below(self) -> float:
        return self.upper - 1 if self._is_count else self.upper * (1 - self._tolerance)

    def between(self, low: float, high: float, aim: Aim) -> float:
        if high == np.inf:  # the whole box is tried early, since no distance may be enough
            return np.inf if low > 1 else 1.0 if low == 0 else _GROWTH
        return min(
            super().between(low, high, aim),
            max(_GROWTH * low, 1.0) if high < _FARTHEST else np.sqrt((1 + low) * high),
        )


class Peak(ScoreMinimiser):
    """It minimises minus a value, given a bound on it and a search for an input that reaches an amount."""

    def __init__(
        self,
        bound: float,
        start: Floats,
        value_at: Callable[[Floats], float],
        find: Callable[[float, Attempt], Answer],
        rounding: float,
    ) -> None:
        super().__init__(-max(bound, value_at(start)), -value_at(start), start)
        self._value_at, self._find, self._rounding = value_at, find, rounding

    def just_below(self) -> float:
        return self.upper - 4 * self._rounding - 1e-8 * abs(self.upper) - 1e-300

    def probe(self, value: float, attempt: Attempt) -> Status:
        answer = self._find(-value, attempt)
        if answer.point is not None:
            self.point, self.upper = answer.point, -self._value_at(answer.point)
        elif answer.status is Status.NONE:
            self.lower = self.just_above(value)
        else:
            self.reason = answer.reason
        return answer.status
