"""The least value of one of a network's scores, or of its negative, over a box."""

from collections.abc import Callable

import numpy as np

from boxwood.arrays import Floats
from boxwood.backends import pgd
from boxwood.backends.base import NEEDS_SEARCH, Deadline, Status
from boxwood.query.networks.query import TOO_WIDE, BoundedNetwork, NetworkQuery
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket, ScoreMinimiser

_FIRST_GAP = 1e-4
"""As a share of how far the score can move."""
_GAP_GROWTH = 4.0
_ON_A_CONSTRAINT = "the best point lies on a constraint, which rounding could break"


class LowestScore(ScoreMinimiser):
    """Of `-direction @ scores`. Better means by a small gap, which grows only as rounding forces it to."""

    def __init__(self, region: BoundedNetwork, direction: Floats, deadline: Deadline) -> None:
        self._score = score = NetworkQuery(region, direction[None], np.zeros(1), wants_best=True)
        point, reached = pgd([score], None, deadline)
        super().__init__(-score.bound(), -reached, point)
        self._gap = 0.0
        self._constrained: Callable[[NetworkQuery], NetworkQuery] | None = None
        if not region.bounds.may_overflow:
            movement = -self.lower - score.margin(region.anchor)
            self._gap = max(_FIRST_GAP * movement, 2 * float(region.rounding(direction[None], point)[0]))

    def keep_to(
        self, constrained: Callable[[NetworkQuery], NetworkQuery], admitted: Callable[[Floats], Floats | None]
    ) -> None:
        """Search only where constraints hold. A climb would leave them, so points are taken as they come."""
        self._constrained, self._admitted, self.point = constrained, admitted, self._score.region.anchor
        self.upper = np.inf if admitted(self.point) is None else -self._score.margin(self.point)

    def minimise(self, attempt: Attempt) -> Bracket:
        if self._score.region.bounds.may_overflow:
            return Bracket(self.lower, self.upper, self.point, TOO_WIDE)
        return super().minimise(attempt)

    def are_close(self, low: float, high: float, precision: float) -> bool:
        """An incomplete backend gives its bound at once, and no better one for another value."""
        return self.reason == NEEDS_SEARCH or super().are_close(low, high, precision)

    def just_below(self) -> float:
        return self.upper - self._gap

    def probe(self, value: float, attempt: Attempt) -> Status:
        query = self._score.needing(-value)
        answer = attempt.ask(self._constrained(query) if self._constrained else query)
        if answer.status is Status.NONE:
            self.lower = self.just_above(value)
        elif answer.point is None:
            # With constraints, the bound is on the least of several entries.
            self.lower = self.lower if self._constrained else max(self.lower, value - answer.bound)
            self.reason = answer.reason
        elif self._constrained:
            if (inner := self._admitted(answer.point)) is None or not -self._score.margin(inner) < self.upper:
                self.reason = _ON_A_CONSTRAINT
                return Status.UNKNOWN
            self.point, self.upper = inner, -self._score.margin(inner)
        else:
            point, reached = pgd([self._score], answer.point[None], attempt.deadline)
            if -reached > value + self._gap / 2:
                self._gap *= _GAP_GROWTH
            if -reached < self.upper:
                self.point, self.upper = point, -reached
        return answer.status
