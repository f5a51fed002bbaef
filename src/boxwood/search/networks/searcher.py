"""The searches of a network. Its points are its inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.backends import pgd
from boxwood.backends.base import Answer, Deadline, Status
from boxwood.data.boxes import Block
from boxwood.data.tables import Table
from boxwood.encode.circuit import input_variables
from boxwood.errors import InputError
from boxwood.model.network_model import NetworkModel
from boxwood.query.box import Box, Margin
from boxwood.query.networks.query import TOO_WIDE, Disjunction, NetworkQuery, Region
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.goals import Goal
from boxwood.search.networks.lowest import LowestScore
from boxwood.search.networks.nearest import NetworkRadiusSearch, RealRadii
from boxwood.search.searcher import Budget, Metric, Searcher, quoted

_MOST_NEAR_MISSES = 8


class NetworkSearcher(Searcher):
    near_tie = "the margin is so near zero that rounding could decide it"

    def __init__(self, model: NetworkModel, whole: Bools) -> None:
        self._model, self._whole, self.contest = model, whole, model.contest
        self._last: tuple[Box, Region] | None = None

    def boxes(self, block: Block) -> Box:
        # The import was checked on random rows, at which other neurons may be active than at the user's.
        if (wrong := self._model.contradicts(block.anchor)).any():
            raise self._model.contradiction(block.rows[wrong.argmax()])
        return Box(block.lower, block.upper, block.anchor)

    def inputs(self, points: Floats, anchors: Floats, block: Block, rows: Ints, *, nearest: bool) -> Floats:
        return points.copy()

    def sums(self, points: Floats) -> Floats:
        return self._model.sums(points)

    def outcomes(self, points: Floats, sums: Floats | None = None) -> Ints:
        """The model's own: the evaluator here does not round as it does."""
        return self._model.replay(points)

    def query(self, box: Box, margin: Margin) -> NetworkQuery:
        if (region := self._region(box, Deadline(np.inf))).bounds.may_overflow:
            raise InputError(TOO_WIDE)
        return NetworkQuery.of(region, [margin])

    def queries(self, box: Box, goal: Goal, cases: Sequence[int], deadline: Deadline) -> list[NetworkQuery]:
        region = self._region(box, deadline)
        return [NetworkQuery.of(region, [goal.cases[case], *goal.further.values()]) for case in cases]

    def decide(
        self, box: Box, goal: Goal, cases: Sequence[int], attempt: Attempt, budget: Budget | None = None
    ) -> Iterator[tuple[int, Answer]]:
        """Every case gets the backend's cheap part before any gets the rest, which may take all the time."""
        queries = dict(zip(cases, self.queries(box, goal, cases, attempt.deadline), strict=True))
        if queries and (cheap := attempt.incomplete()):
            cheap, together = replace(cheap, presolve=False), Disjunction(list(queries.values()))
            point = cheap.ask(together).point if cheap.backend.accepts(together) else None
            if point is not None and goal.is_met_at(point):
                yield cases[0], Answer(Status.FOUND, point)
            for case in cases:
                if (answer := self._refine(queries[case], goal, cheap)).status is not Status.UNKNOWN:
                    del queries[case]
                    yield case, answer
        for case, query in queries.items():
            is_too_wide = query.region.bounds.may_overflow
            yield (
                case,
                Answer(Status.UNKNOWN, reason=TOO_WIDE)
                if is_too_wide
                else self._refine(query, goal, attempt),
            )

    def _refine(self, query: NetworkQuery, goal: Goal, attempt: Attempt) -> Answer:
        """A point may owe its margin to the allowance for rounding. If so, ask for more."""
        more = 0.0
        for _ in range(_MOST_NEAR_MISSES):
            answer = attempt.ask(query.needing(more))
            if answer.point is None:
                if more and answer.status is Status.NONE:
                    break
                return answer
            point, _ = pgd([query], answer.point[None], attempt.deadline)
            if goal.is_met_at(point):
                return Answer(Status.FOUND, point)
            more += 1.5 * max(abs(more - query.margin(answer.point)), self._model.tie_band, 1e-300)
        return Answer(Status.UNKNOWN, reason=self.near_tie)

    def nearest(self, box: Box, row: Floats, goal: Goal, attempt: Attempt, metric: Metric) -> Bracket:
        radii = RealRadii(box, metric.units, self._whole)
        return NetworkRadiusSearch(self, self.queries, goal, radii, metric.tolerance).solve(attempt)

    def lowest(self, box: Box, output: int, sign: int, attempt: Attempt) -> Bracket:
        if self._last is None or self._last[0] is not box:  # all of a box's scores share its bounds
            self._last = box, self._region(box, attempt.deadline)
        direction = -sign * (np.arange(self._model.n_outputs) == output).astype(np.float64)
        return LowestScore(self._last[1], direction, attempt.deadline).minimise(
            replace(attempt, presolve=False)
        )

    def legend(self, query: NetworkQuery, table: Table) -> Iterator[str]:
        moving, units, _ = input_variables(query.region)
        for index, (column, unit) in enumerate(zip(moving.tolist(), units.tolist(), strict=True)):
            low = float(query.lower[column])
            yield f"column {quoted(table.names[column])} is {low!r} + {unit!r} * x{index}"

    def _region(self, box: Box, deadline: Deadline) -> Region:
        return Region(self._model.network, *box, self._whole, deadline.expired)
