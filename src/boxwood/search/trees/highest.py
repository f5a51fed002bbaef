"""The highest margin of one query."""

from dataclasses import replace

from boxwood.backends.base import Status
from boxwood.query.trees.query import TreeQuery
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import ScoreMinimiser


class HighestMargin(ScoreMinimiser):
    """It minimises minus the margin, a whole number. Only a margin above `to_beat` counts."""

    is_incremental = True

    def __init__(self, query: TreeQuery, to_beat: int) -> None:
        super().__init__(-query.bound(), -to_beat, query.anchor)
        self._query, self._needed = query.climbing(), 0
        self._spacing, self._some_margin = query.spacing(), query.margin(query.anchor)

    def just_below(self) -> float:
        return self.upper - 1

    def probe(self, value: float, attempt: Attempt) -> Status:
        needed = -int(value // 1)
        needed += (self._some_margin - needed) % self._spacing
        answer = attempt.raise_margin(needed - self._needed)
        answer = answer or attempt.ask(replace(self._query, constant=self._query.constant - needed))
        self._needed = needed
        if answer.status is Status.NONE:
            self.lower = self._spacing - needed
        elif answer.point is None:
            self.reason = answer.reason
        elif (reached := -self._query.margin(answer.point)) < self.upper:
            self.point, self.upper = answer.point, reached
        else:  # within a solver's tolerance
            self._query, attempt.solver = self._query.excluding(*self._query.region_of(answer.point)), None
        return answer.status
