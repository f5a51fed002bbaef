"""The least value of one output's sum, or of its negative, over a box."""

from dataclasses import replace

from boxwood.arrays import Ints
from boxwood.backends.base import Answer, Status
from boxwood.model.scoring import NO_OUTPUT
from boxwood.query.box import Box, Margin
from boxwood.query.trees.cells import constant_region
from boxwood.query.trees.margins import OUT_OF_REACH
from boxwood.query.trees.pruning import Pruner
from boxwood.query.trees.query import TreeQuery
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import ScoreMinimiser

_MOST_NEAR_TIES = 32


class LowestSum(ScoreMinimiser):
    def __init__(self, pruner: Pruner, box: Box, output: int, sign: int) -> None:
        self._pruner, self._box, self._output, self._sign = pruner, box, output, sign
        self._sums = (NO_OUTPUT, output) if sign > 0 else (output, NO_OUTPUT)
        self._scale = pruner.margins.scaling.scale
        self._near_ties: list[tuple[Ints, Ints]] = []
        self._is_within_rounding = False
        self._relaxed = pruner.query(box, Margin(*self._sums, 0.0), align=False)
        """Its margin at a point, over the scale, is at least the negative of the point's value."""
        super().__init__(-self._relaxed.bound() / self._scale, self._value(box.anchor), box.anchor)

    def is_solved(self) -> bool:
        return self._is_within_rounding or super().is_solved()

    def probe(self, value: float, attempt: Attempt) -> Status:
        if len(self._near_ties) >= _MOST_NEAR_TIES:
            return self._bound_near_ties(attempt)
        status = self._ask(self._pruner.query(self._box, Margin(*self._sums, -value)), attempt).status
        if status is Status.NONE:
            self.lower = self.just_above(value)
        return status

    def _bound_near_ties(self, attempt: Attempt) -> Status:
        """Many points are within rounding error of the best, so bound them together."""
        assert self.point is not None
        relaxed, answer = self._relaxed, Answer(Status.FOUND, self.point)
        top = relaxed.margin(self.point)
        while answer.point is not None:
            top = max(top, relaxed.margin(answer.point))
            answer = self._ask(replace(relaxed, constant=relaxed.constant - top - 1), attempt)
        if answer.status is Status.NONE:
            self.lower, self._is_within_rounding = max(self.lower, -top / self._scale), True
        return answer.status

    def _ask(self, query: TreeQuery, attempt: Attempt) -> Answer:
        query, ensemble = replace(query, doubt=OUT_OF_REACH), self._pruner.ensemble  # so that a climb goes on
        for region in self._near_ties:
            query = query.excluding(*region)
        answer = attempt.ask(query)
        if answer.point is None:
            self.reason = answer.reason or self.reason
        elif (value := self._value(answer.point)) < self.upper:
            self.point, self.upper = answer.point, value
        else:
            self._near_ties.append(constant_region(ensemble, answer.point, ensemble.trees_of([self._output])))
        return answer

    def _value(self, point: Ints) -> float:
        return self._sign * float(self._pruner.ensemble.sums(point[None])[0, self._output])
