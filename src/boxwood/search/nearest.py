"""The nearest point that meets a goal, for any kind of model."""

from abc import abstractmethod
from typing import NamedTuple, Protocol

import numpy as np

from boxwood.arrays import Array
from boxwood.backends.base import Answer, Status
from boxwood.query.box import Box
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Aim, Minimiser
from boxwood.search.goals import Goal
from boxwood.search.searcher import Budget, Searcher


class Ball(NamedTuple):
    """The points within some distance."""

    box: Box
    budget: Budget | None
    grows_at: float
    """The least distance of a point outside it."""


class NearestSearch(Minimiser):
    is_incremental = True

    def __init__(self, searcher: Searcher, goal: Goal, floor: float = 0.0) -> None:
        super().__init__(floor if goal.cases else np.inf)
        self.searcher, self.goal = searcher, goal
        self.case = 0
        """The one in which the best point was found."""
        self._safe_below = [floor] * len(goal.cases)

    @abstractmethod
    def ball(self, distance: float) -> Ball: ...

    @abstractmethod
    def distance_to(self, point: Array) -> float: ...

    def polish(self, attempt: Attempt) -> None:
        """After a find, look for a nearer point by cheap means."""

    def just_above(self, value: float) -> float:
        return self.ball(value).grows_at

    def record(self, point: Array, case: int) -> None:
        if (distance := self.distance_to(point)) < self.upper:
            self.point, self.upper, self.case = point, distance, case

    def probe(self, value: float, attempt: Attempt) -> Status:
        ball, status = self.ball(value), Status.NONE
        if attempt.solver is not None:
            answer = attempt.resume(ball.box, ball.budget.amount if ball.budget else np.inf)
            # A near miss is asked about afresh, below, where it can be ruled out.
            point = answer.point
            if point is None or (self.distance_to(point) < self.upper and self.goal.is_met_at(point)):
                self._learn(self.case, answer, ball, attempt)
                if answer.status is not Status.NONE:
                    return answer.status
        cases = [case for case, safe_below in enumerate(self._safe_below) if safe_below < ball.grows_at]
        for case, answer in self.searcher.decide(ball.box, self.goal, cases, attempt, ball.budget):
            self._learn(case, answer, ball, attempt)
            if answer.status is Status.FOUND:
                return answer.status
            status = Status.UNKNOWN if answer.status is Status.UNKNOWN else status
        return status

    def _learn(self, case: int, answer: Answer, ball: Ball, attempt: Attempt) -> None:
        if answer.point is not None:
            self.record(answer.point, case)
            self.polish(attempt)
        elif answer.status is Status.NONE:
            self._safe_below[case] = ball.grows_at
            self.lower = min(self._safe_below)
        else:
            self.reason = answer.reason


class Radii(Protocol):
    """L-infinity boxes around one row."""

    def box(self, radius: float) -> tuple[Box, float]: ...

    def of(self, point: Array) -> float: ...


class RadiusSearch(NearestSearch):
    """In the L-infinity norm: gallop up from `first_radius` to a find, and then halve."""

    def __init__(self, searcher: Searcher, goal: Goal, radii: Radii, first_radius: float) -> None:
        super().__init__(searcher, goal)
        self._radii, self._first_radius = radii, first_radius

    def ball(self, distance: float) -> Ball:
        box, grows_at = self._radii.box(distance)
        return Ball(box, None, grows_at)

    def distance_to(self, point: Array) -> float:
        return self._radii.of(point)

    def between(self, low: float, high: float, aim: Aim) -> float:
        return super().between(low, high, aim) if high < np.inf else max(2 * low, self._first_radius)
