"""The searches of a network. Its points are encoded rows."""

import heapq
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends import pgd
from boxwood.backends.base import TIME_LIMIT, Answer, Deadline, Status
from boxwood.data.tables import Table
from boxwood.encode.circuit import input_variables
from boxwood.errors import InputError
from boxwood.model.network_model import NetworkModel
from boxwood.query.box import Box, Margin
from boxwood.query.networks.query import TOO_WIDE, Conjunction, Disjunction, NetworkQuery
from boxwood.region.region import Block, Metric
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.goals import Goal
from boxwood.search.links.links import space_and_links
from boxwood.search.networks.constraints import InputConditions
from boxwood.search.networks.lowest import LowestScore
from boxwood.search.networks.nearest import NetworkRadiusSearch, RealRadii
from boxwood.search.networks.regions import BoxRegion, inputs_for
from boxwood.search.properties import Property
from boxwood.search.searcher import Budget, Searcher, quoted

_MOST_NEAR_MISSES = 8
_FEW_WEIGHTS = 50_000


class NetworkSearcher(Searcher):
    near_tie = "the margin is so near zero that rounding could decide it"

    def __init__(self, model: NetworkModel, block: Block, asked: Property | None = None) -> None:
        self._judge = model.replay if asked is None else asked.judge
        # The import was checked on random rows, at which other neurons may be active than at the user's.
        if (wrong := model.contradicts(block.anchor, block.unseen)).any():
            raise model.contradiction(block.rows[wrong.argmax()])
        self._model, self._unseen, self.contest = (
            model,
            block.unseen,
            None if asked and asked.score else model.contest,
        )
        self.space, self._block = space_and_links(model, block)[0], block
        further = () if asked is None else asked.inputs_read
        self._conditions = InputConditions(model, block.choices.constraints, self.space.whole, further)
        self.boxes = self.space.bounds
        self._refuse_undefined_values(block)
        self._inputs = inputs_for(model, self.space)
        self._last: BoxRegion | None = None

    def _refuse_undefined_values(self, block: Block) -> None:
        """The model predicts on both sides of them, so the box cannot be cut down to one side."""
        owners = self.space.recoding.owners.tolist()
        for index, intervals in self._model.undefined(self.space.recoding).items():
            column = self._model.columns[owners[index]]
            for low, high in intervals:
                reaches = (self.boxes.lower[:, index] <= high) & (low <= self.boxes.upper[:, index])
                if reaches.any():
                    raise InputError(
                        f"row {block.rows[reaches.argmax()]}, column {column.name or owners[index]!r}: "
                        f"the box reaches {high + 0.0:g}, where a step is undefined; "
                        "keep it out with `clip` or `domain`"
                    )

    def values(self, points: Floats, rows: Ints, *, nearest: bool) -> Floats:
        space = self.space
        return space.fit_for_examples(points, space.bounds.row(rows)) if space.edge_causes else points.copy()

    def are_unsure(self, points: Floats, rows: Any, are_met: Callable[[Array], Bools]) -> Bools:
        """A solver's point may miss a constraint by its tolerance."""
        return ~self._block.admits(self.space.rows(points))

    def measured_values(self, points: Floats, rows: Ints) -> Floats:
        return points

    def sums(self, points: Floats) -> Floats:
        return self._model.forward(self.space.recoding.resolve(points))

    def outcomes(self, points: Floats, sums: Floats | None = None) -> Array:
        """The model's own: the evaluator here does not round as it does."""
        return self._judge(self.space.rows(points), self._unseen)

    def influence(self, box: Box) -> Floats:
        sizes = self._model.network.layers[0].weight_sizes.sum(axis=0)
        owners = np.arange(len(sizes)) if self._inputs is None else self._inputs.owners
        return np.bincount(owners, sizes, len(box.anchor))

    def query(self, box: Box, margin: Margin) -> NetworkQuery:
        if (region := self._region(box, box.anchor, Deadline(np.inf)).region).bounds.may_overflow:
            raise InputError(TOO_WIDE)
        return NetworkQuery.of(region, [margin])

    def suggest(self, box: Box, goal: Goal, start: Floats | None, deadline: Deadline) -> Floats | None:
        """A point that meets the goal, by PGD."""
        part = self._region(box, box.anchor, deadline)
        starts = None if start is None else part.point_of(np.array([start, box.anchor]))
        point, margin = pgd(
            [self._query(part, goal, case) for case in range(len(goal.cases))], starts, deadline
        )
        return row if margin >= 0 and goal.is_met_at(row := part.row_at(point)) else None

    @cached_property
    def _is_small(self) -> bool:
        n_weights = sum(layer.weights.size for layer in self._model.network.layers)
        return bool(self._model.inputs) or n_weights < _FEW_WEIGHTS

    def decide(
        self, box: Box, goal: Goal, cases: Sequence[int], attempt: Attempt, budget: Budget | None = None
    ) -> Iterator[tuple[int, Answer]]:
        """Every case gets the backend's cheap part before any gets the rest, which may take all the time."""
        part, waiting = self._region(box, box.anchor, attempt.deadline), list(cases)
        if waiting and (cheap := attempt.incomplete()):
            together = self._any_of(part, goal, cases)
            # With a small network, the bound costs far less than the steps that it makes needless.
            tries_bounds = attempt.presolve and self._is_small
            is_safe = tries_bounds and all(query.bound() < 0 for query in together.queries)
            cheap = replace(cheap, presolve=bool(is_safe))
            point = cheap.ask(together).point if not is_safe and cheap.backend.accepts(together) else None
            if point is not None and goal.is_met_at(row := part.row_at(point)):
                yield cases[0], Answer(Status.FOUND, row)
            for case in cases:
                if (answer := self._branch(part, goal, case, cheap)).status is not Status.UNKNOWN:
                    waiting.remove(case)
                    yield case, answer
        if len(waiting) > 1 and attempt.backend.accepts(together := self._any_of(part, goal, waiting)):
            answer = replace(attempt, presolve=False).ask(together)  # the cases share most of the work
            if answer.point is not None and goal.is_met_at(row := part.row_at(answer.point)):
                yield waiting[0], Answer(Status.FOUND, row)
            elif answer.status is Status.NONE:
                yield from ((case, answer) for case in waiting)
                return
        for case in waiting:
            if part.region.bounds.may_overflow:
                yield case, Answer(Status.UNKNOWN, reason=TOO_WIDE)
            else:
                yield case, self._branch(part, goal, case, attempt)

    def _branch(self, whole: BoxRegion, goal: Goal, case: int, attempt: Attempt) -> Answer:
        parts, doubt = [whole], None
        while parts:
            answer = self._refine(part := parts.pop(), goal, case, attempt)
            if isinstance(answer, list):
                parts += [self._region(half, whole.box.anchor, attempt.deadline) for half in answer]
            elif part is whole or answer.status is Status.FOUND or attempt.deadline.expired():
                is_cut_short = part is not whole and answer.point is None
                return Answer(Status.UNKNOWN, reason=TIME_LIMIT) if is_cut_short else answer
            elif answer.status is Status.UNKNOWN:
                doubt = answer
        return doubt or Answer(Status.NONE)

    def _refine(self, part: BoxRegion, goal: Goal, case: int, attempt: Attempt) -> Answer | list[Box]:
        """A point may owe its margin to the allowance for rounding. If so, ask for more."""
        query, more = self._query(part, goal, case), 0.0
        for _ in range(_MOST_NEAR_MISSES):
            answer = attempt.ask(query.needing(more))
            if answer.point is None:
                if more and answer.status is Status.NONE:
                    break
                return answer
            point, _ = pgd([query], answer.point[None], attempt.deadline)
            if goal.is_met_at(row := part.row_at(point)):
                return Answer(Status.FOUND, row)
            if halves := part.halves(point):
                return halves
            more += 1.5 * max(abs(more - query.margin(answer.point)), self._model.tie_band, 1e-300)
        return Answer(Status.UNKNOWN, reason=self.near_tie)

    def nearest(self, row: int, goal: Goal, attempt: Attempt, metric: Metric) -> Bracket:
        space = self.space
        radii = RealRadii(self.boxes.row(row), space.units(row, metric), space.costs(np.inf), space.whole)
        return NetworkRadiusSearch(self, self.suggest, goal, radii, metric.tolerance).solve(attempt)

    def lowest(self, box: Box, output: int, sign: int, attempt: Attempt) -> Bracket:
        """Best first, over the halves of any box whose lowest point is not a row's."""
        if self._last is None or self._last.box is not box:  # all of a box's scores share its bounds
            self._last = self._region(box, box.anchor, attempt.deadline, of_scores=True)
        width = self._model.n_outputs + len(self._conditions.columns)
        direction = -sign * (np.arange(width) == output).astype(np.float64)
        attempt, parts, order = replace(attempt, presolve=False), [self._last], itertools.count()
        brackets: list[tuple[float, int, Bracket, BoxRegion]] = []
        while True:
            for part in parts:
                search = LowestScore(part.region, direction, attempt.deadline)
                if self._block.choices.constraints:
                    search.keep_to(self._conditions.added_to, partial(self._admitted, part))
                found = search.minimise(attempt)
                heapq.heappush(brackets, (found.lower, next(order), found, part))
            *_, found, part = heapq.heappop(brackets)
            assert found.point is not None
            halves = [] if found.reason else part.halves(found.point)
            if not halves:
                return replace(found, point=part.row_at(found.point) if found.upper < np.inf else box.anchor)
            parts = [self._region(half, box.anchor, attempt.deadline, of_scores=True) for half in halves]

    def legend(self, query: NetworkQuery, table: Table) -> Iterator[str]:
        moving, units, _ = input_variables(query.region)
        inputs = self._model.inputs
        for index, (place, unit) in enumerate(zip(moving.tolist(), units.tolist(), strict=True)):
            column = place if inputs is None else inputs.owners[place]
            name = f"column {quoted(table.names[column])}"
            if inputs and not (place == inputs.starts[column] and inputs.columns[column].is_plain):
                name = f"input {place - inputs.starts[column]} from {name}"
            yield f"{name} is {float(query.lower[place])!r} + {unit!r} * x{index}"

    def _region(self, box: Box, row: Floats, deadline: Deadline, *, of_scores: bool = False) -> BoxRegion:
        model = self._model if of_scores else self._model.for_labels
        return BoxRegion(
            self._conditions.passed_on_by(model), self._inputs, self.space, box, row, deadline.expired
        )

    def _any_of(self, part: BoxRegion, goal: Goal, cases: Iterable[int]) -> Disjunction:
        return Disjunction([self._query(part, goal, case) for case in cases])

    def _query(self, part: BoxRegion, goal: Goal, case: int) -> NetworkQuery:
        if isinstance(conditions := goal.cases[case], Conjunction):
            return self._conditions.added_to(NetworkQuery(part.region, *conditions))
        return self._conditions.added_to(NetworkQuery.of(part.region, [conditions, *goal.further.values()]))

    def _admitted(self, part: BoxRegion, point: Floats) -> Floats | None:
        """Return the point, or one just inside the constraints on the way from it to the anchor."""
        for share in (0, 1e-12, 1e-9, 1e-6):
            inner = part.region.nearest(point + share * (part.region.anchor - point))
            if self._block.admits(self.space.rows(part.row_at(inner)[None]))[0]:
                return inner
        return None
