"""The least value of one output's sum, or of its negative, over a box."""

from collections.abc import Iterator, Sequence

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.base import TIME_LIMIT, Backend, BatchExtremes, Status, capability
from boxwood.model.scoring import NO_OUTPUT
from boxwood.query.box import Box, Margin
from boxwood.query.trees.cells import constant_region
from boxwood.query.trees.pruning import Pruner, TreeBatch
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.trees.highest import HighestMargin

_MOST_NEAR_TIES = 32
_FEW_SPLITS = 1000


def lowest_sums(
    pruner: Pruner, boxes: Box, ends: Sequence[tuple[int, int]], backend: Backend, seconds: float
) -> Iterator[BatchExtremes]:
    """For the easy boxes, the highest value of `-sign * sum[output]` for each `(output, sign)`."""
    if not (find_extremes := capability(backend, "find_extremes")):
        return
    (outputs, signs), count = np.transpose(ends), len(boxes.anchor)
    terms = np.where(signs < 0, outputs, NO_OUTPUT), np.where(signs > 0, outputs, NO_OUTPUT), 0.0 * signs
    margins = Margin(*(np.tile(term, (count, 1)) for term in terms))
    error = _error_of_any_order(pruner)[outputs]
    for answer in find_extremes(TreeBatch(pruner, boxes, margins, np.arange(count)), seconds):
        # A batch's boxes span each free column's whole range.
        anchors = boxes.anchor[np.repeat(answer.rows, len(ends))]
        in_a_hole = pruner.holes.hold(answer.points.reshape(anchors.shape), anchors).reshape(-1, len(ends))
        highest = answer.highest + 2 * error  # from this order to the exact sum, and on to the library's
        yield answer._replace(solved=answer.solved & ~in_a_hole.any(axis=1), highest=highest)


def _error_of_any_order(pruner: Pruner) -> Floats:
    """How far rounding can move each sum, if the library's order is unknown and can matter."""
    margins, scoring = pruner.margins, pruner.ensemble.scoring
    numbers = (pruner.ensemble.packed.values, scoring.base.astype(np.float64))
    if scoring.fixed_order or not (
        margins.allowance.any() or any((part * margins.scaling.scale % 1).any() for part in numbers)
    ):
        return np.zeros_like(margins.error)
    return margins.error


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
