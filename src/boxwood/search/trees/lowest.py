"""The least value of one output's sum, or of its negative, over a box."""

import numpy as np

from boxwood.arrays import Ints
from boxwood.backends.base import TIME_LIMIT, Status
from boxwood.model.scoring import NO_OUTPUT
from boxwood.query.box import Box, Margin
from boxwood.query.trees.cells import constant_region
from boxwood.query.trees.pruning import Pruner
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.trees.highest import HighestMargin

_MOST_NEAR_TIES = 32
_FEW_SPLITS = 1000


class LowestSum:
    def __init__(self, pruner: Pruner, box: Box, output: int, sign: int) -> None:
        self._pruner, self._box, self._output, self._sign = pruner, box, output, sign
        self._sums = (NO_OUTPUT, output) if sign > 0 else (output, NO_OUTPUT)

    def minimise(self, attempt: Attempt) -> Bracket:
        pruner, box, scale = self._pruner, self._box, self._pruner.margins.scaling.scale
        if attempt.deadline.expired():  # even making the query takes time
            floor = self._sign * pruner.margins.extremes[int(self._sign < 0), self._output]
            return Bracket(floor, np.inf, box.anchor, TIME_LIMIT)
        # Its margin at a point, over the scale, is at least the negative of the point's value.
        relaxed = pruner.query(box, Margin(*self._sums, 0.0), align=False)
        found = HighestMargin(relaxed, relaxed.margin(box.anchor)).minimise(attempt)
        assert found.point is not None
        bracket = Bracket(found.lower / scale, self._value(found.point), found.point, found.reason)
        # In float64 the two ends already agree to ten digits, which is not worth a second long search.
        is_worth_it = relaxed.doubt > 0 or len(relaxed.splits) <= _FEW_SPLITS
        if not bracket.reason and bracket.lower < bracket.upper and is_worth_it:
            self._settle_near_ties(bracket, attempt)
        return bracket

    def _settle_near_ties(self, bracket: Bracket, attempt: Attempt) -> None:
        """Try each point within rounding error of the best, unless there are many."""
        ensemble, regions, point = self._pruner.ensemble, list[tuple[Ints, Ints]](), bracket.point
        floor = np.inf
        while point is not None and len(regions) < _MOST_NEAR_TIES:
            ways = ensemble.possible_sums(point[None])
            floor = min(floor, *(self._sign * float(sums[0, self._output]) for sums in ways))
            if (value := self._value(point)) < bracket.upper:
                bracket.point, bracket.upper = point, value
            regions.append(constant_region(ensemble, point, ensemble.trees_of([self._output])))
            query = self._pruner.query(self._box, Margin(*self._sums, np.nextafter(-bracket.upper, np.inf)))
            for region in regions:
                query = query.excluding(*region)
            point = (answer := attempt.ask(query.climbing())).point
            if answer.status is Status.NONE:
                error = 0.0 if ensemble.scoring.fixed_order else self._pruner.margins.error[self._output]
                bracket.lower = max(bracket.lower, floor - error) if error else floor

    def _value(self, point: Ints) -> float:
        return self._sign * float(self._pruner.ensemble.sums(point[None])[0, self._output])
