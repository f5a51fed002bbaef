"""Whether, and by how much, a score can be higher on the second of two inputs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from boxwood.arrays import Ints
from boxwood.backends.base import TIME_LIMIT, Answer, Status
from boxwood.model.floats import TINY
from boxwood.model.score import Score
from boxwood.query.box import Box
from boxwood.query.trees.query import TreeQuery
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket, ScoreMinimiser
from boxwood.search.pairs.curves import curve_of
from boxwood.search.pairs.line import hull_of
from boxwood.search.pairs.properties import ScoreRises, side_by_side
from boxwood.search.pairs.queries import PairBox
from boxwood.search.pairs.searcher import PairSearcher
from boxwood.search.refinement import Refinement
from boxwood.search.trees.highest import HighestMargin
from boxwood.search.turns import in_turns

_MOST_NEAR_TIES, _FEW_BOXES = 16, 4
_FINEST, _COARSEST = 1e-9, 1e-3


def rise_at(searcher: PairSearcher, score: Score, point: Ints) -> float:
    """The rise that every platform shows."""
    return min(_possible_rises(searcher, score, point))


def _possible_rises(searcher: PairSearcher, score: Score, point: Ints) -> list[float]:
    ways = side_by_side(searcher.pair.sides, searcher.ensemble.possible_sums(point[None]))
    return [float(score.values(second)[0] - score.values(first)[0]) for first, second in ways]


def any_rise(searcher: PairSearcher, box: Box, score: Score, attempt: Attempt) -> tuple[Answer, float]:
    """With NONE comes the most that the score can still rise through the library's rounding.

    That is 0 if no tree's leaf rises, since a sum in a fixed order never rises when no term does.
    """
    whole, ensemble = PairBox(searcher.trees, box), searcher.trees.pruner.ensemble
    rounding = 0.0
    for axis in score.axes:
        error = whole.rounding(axis, axis)
        if searcher.exported is None and attempt.presolve and whole.rise(axis).bound() < 0:
            if not ensemble.scoring.fixed_order:
                rounding = max(rounding, error * (score.slope or 1.0))
            continue
        difference = whole.difference(axis, axis, 0.5 / whole.scale).climbing()
        if searcher.exported is not None and len(difference.roots):
            searcher.exported.append(difference)
        is_exact = difference.bound() < 0 and whole.rise(axis).bound() < 0 and ensemble.scoring.fixed_order
        for ties, point in enumerate(refinement := Refinement(difference, attempt), 1):
            if rise_at(searcher, score, point) > 0:
                return refinement.answer, 0.0
            if score.slope is None:  # a flat stretch of the link, or another member, may hide the rise
                return searcher.breaking(box, ScoreRises(searcher.pair, score, TINY), attempt), 0.0
            refinement.exclude(refinement.query.region_of(point))
            error = max(error, whole.rounding(axis, axis) + (difference.margin(point) + 1) / whole.scale)
            if ties % _MOST_NEAR_TIES == 0:
                query, step = refinement.query, error + len(difference.roots) * 2 / whole.scale
                refinement.query = replace(query, constant=query.constant - int(step * whole.scale))
                error += step
        if refinement.outcome.status is Status.UNKNOWN:
            return refinement.outcome, 0.0
        rounding = max(rounding, 0.0 if is_exact else error * (score.slope or 1.0))
    return Answer(Status.NONE), rounding


def rise_beyond(
    searcher: PairSearcher, boxes: Sequence[Box], score: Score, amount: float, attempt: Attempt
) -> Answer:
    """Return a point in any of the boxes at which the score rises by more than the amount."""
    rises = ScoreRises(searcher.pair, score, float(np.nextafter(amount, np.inf)))
    outcome = Answer(Status.NONE)

    def ask(box: Box, share: float) -> Answer:
        return searcher.breaking(box, rises, attempt.share(share))

    for _, answer in in_turns(boxes, ask, attempt.deadline, 4):
        if answer.point is not None:
            return answer
        outcome = answer if answer.status is Status.UNKNOWN else outcome
    return outcome


def largest_rise(
    searcher: PairSearcher,
    boxes: Sequence[Box],
    score: Score,
    attempt: Attempt,
    restrict: Callable[[TreeQuery], TreeQuery] | None = None,
) -> Bracket:
    """Over all the boxes. `lower` is reached at the point, and `upper` is proved."""
    if score.slope is None:
        found = _AnyRise(searcher, boxes, score).minimise(attempt)
        return Bracket(-found.upper, -found.lower, found.point, found.reason)
    (axis,), wholes = score.axes, [PairBox(searcher.trees, box) for box in boxes]
    queries = []
    for whole in wholes:
        if attempt.deadline.expired() and searcher.exported is None:
            return Bracket(0.0, _bound_on_any_rise(searcher, boxes, score), None, TIME_LIMIT)
        queries.append(whole.difference(axis, axis, 0.0))
    queries = list(map(restrict, queries)) if restrict else queries
    if searcher.exported is not None:
        searcher.exported += queries
    best, point = 0, None
    # A first find in each box lets the best one be searched first, and prune the others.
    suggesting = attempt.suggesting()
    starts = [suggesting.ask(replace(q, constant=q.constant - 1).climbing()).point for q in queries]
    reached = [0 if start is None else q.margin(start) for q, start in zip(queries, starts, strict=True)]
    if reached and max(reached) > 0:
        best, point = max(reached), starts[int(np.argmax(reached))]
    highest, reason = 0.0, ""
    for done, index in enumerate(np.argsort(reached)[::-1].tolist()):
        search = HighestMargin(queries[index], best)
        bracket = search.minimise(attempt.share(1 / min(len(queries) - done, 2)))
        if -bracket.upper > best:
            best, point = int(-bracket.upper), bracket.point
        highest, reason = max(highest, -bracket.lower), reason or bracket.reason
    lower = 0.0 if point is None else rise_at(searcher, score, point)
    is_flat = all(whole.rise(axis).bound() < 0 for whole in wholes) if highest == 0 else False
    upper = 0.0 if is_flat else (highest / wholes[0].scale + wholes[0].rounding(axis, axis)) * score.slope
    return Bracket(lower, max(lower, upper), point, reason)


def _bound_on_any_rise(searcher: PairSearcher, boxes: Sequence[Box], score: Score) -> float:
    """By each tree's best and worst leaf, over the box that holds them all."""
    first, second = PairBox(searcher.trees, hull_of(*boxes)).sums
    return float(score.enclose(*second.ends)[1][0] - score.enclose(*first.ends)[0][0])


class _AnyRise(ScoreMinimiser):
    """Of minus the rise of a score that is not a line in the sums."""

    def __init__(self, searcher: PairSearcher, boxes: Sequence[Box], score: Score) -> None:
        self._searcher, self._boxes, self._score = searcher, boxes, score
        groups = [[box] for box in boxes] if len(boxes) <= _FEW_BOXES else [list(boxes)]
        reach = max(_bound_on_any_rise(searcher, group, score) for group in groups)
        whole, axis, model = PairBox(searcher.trees, boxes[0]), score.axes[0], searcher.pair.sides[0].model
        has_a_closed_form = len(score.axes) == 1 and curve_of(model, score, axis) is not None
        self._room = 2 * whole.rounding(axis, axis) if has_a_closed_form else 0.0
        self._out_of_reach = np.full(len(boxes), np.inf)
        """For each box, a rise that was ruled out."""
        super().__init__(min(-reach, 0.0), 0.0, boxes[0].anchor)

    def just_below(self) -> float:
        assert self.point is not None
        spread = float(np.ptp(_possible_rises(self._searcher, self._score, self.point)))
        return self.upper - spread - self._blur_at(self.point) - max(_FINEST * -self.upper, TINY)

    def _blur_at(self, point: Ints) -> float:
        """Return how much of a rise the closed forms, which allow for rounding, cannot tell apart."""
        if not self._room or self.upper == 0:
            return 0.0
        first, second = (sums.astype(np.float64) for sums in self._searcher.side_sums(point[None]))
        least = self._score.enclose(first - self._room, first + self._room)[0]
        most = self._score.enclose(second - self._room, second + self._room)[1]
        return min(max(float(most[0] - least[0]) + self.upper, 0.0), _COARSEST * -self.upper)

    def probe(self, value: float, attempt: Attempt) -> Status:
        status = Status.NONE
        rises = ScoreRises(self._searcher.pair, self._score, -value)
        for index in np.flatnonzero(-value < self._out_of_reach).tolist():
            if attempt.deadline.expired():
                self.reason = TIME_LIMIT
                return Status.UNKNOWN
            answer = self._searcher.breaking(box := self._boxes[index], rises, attempt)
            if answer.point is not None:
                self._climb(box, answer.point, attempt)
                return answer.status
            if answer.status is Status.UNKNOWN:
                status, self.reason = answer.status, answer.reason
            else:
                self._out_of_reach[index] = -value
        self.lower = self.just_above(value) if status is Status.NONE else self.lower
        return status

    def _climb(self, box: Box, point: Ints, attempt: Attempt) -> None:
        searcher, moving = self._searcher, np.flatnonzero(box.lower < box.upper).tolist()
        cells = [(column, cell) for column in moving for cell in searcher.cells_in(box, column)]
        moves = np.array(cells, int).reshape(-1, 2)
        while (value := -rise_at(searcher, self._score, point)) < self.upper:
            self.point, self.upper = point, value
            if len(moves) and not (attempt.deadline.expired() or searcher.is_linked):
                points = np.tile(point, (len(moves), 1))
                points[np.arange(len(moves)), moves[:, 0]] = moves[:, 1]
                first, second = map(self._score.values, searcher.side_sums(points))
                point = points[np.argmax(second - first)]
