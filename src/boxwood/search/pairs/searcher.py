"""The search of a pair's box for a point that breaks a property."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends.base import TIME_LIMIT, Answer, Status
from boxwood.model.pair import Pair
from boxwood.model.scoring import NO_OUTPUT
from boxwood.query.box import Box, Margin
from boxwood.query.trees.query import TreeQuery, all_of
from boxwood.region.region import Block
from boxwood.search.attempt import Attempt
from boxwood.search.goals import Goal
from boxwood.search.pairs.properties import PairProperty
from boxwood.search.pairs.queries import Conditions, PairBox, PairTrees
from boxwood.search.refinement import Refinement
from boxwood.search.searcher import Budget
from boxwood.search.trees.searcher import TreeSearcher
from boxwood.search.turns import in_turns

_FEW_POINTS = 4096
_CASES_KEPT = 12
_MOST_IN_DOUBT = 32
_SHORT_TURNS = (0.02, 0.2)
"""Seconds for each case."""
_ONLY_NEAR_TIES = "the models can differ only at a near-tie, which depends on the order in which threads add"


class PairSearcher(TreeSearcher):
    solves_batches = False

    def __init__(self, pair: Pair, block: Block, asked: PairProperty | None = None) -> None:
        """Without a property, each call of `breaking` brings its own."""
        super().__init__(pair, block, minds_doubt=False)  # both sides get the same last bits
        self.pair, self._unseen = pair, block.unseen
        self._is_a_file = any(side.model.library is None for side in pair.sides)
        if asked is not None:
            self._take_up(asked)
        owners, n_columns = self.space.recoding.owners, len(pair.columns)
        is_copy = (n_columns - pair.n_copies <= owners) & (owners < n_columns)
        self.trees = PairTrees(pair, self.pruner, is_copy)
        self.exported: list[TreeQuery] | None = None
        """If set, gets the first query of each case, for export."""

    def _take_up(self, asked: PairProperty) -> None:
        self.property = asked
        if asked.why_unsure and not self._has_edges:
            self.why_unsure = asked.why_unsure

    def box_of(self, box: Box) -> PairBox:
        return PairBox(self.trees, box)

    def cells_in(self, box: Box, column: int) -> Ints:
        cells = np.arange(box.lower[column], box.upper[column] + 1)
        return cells[~self.pruner.holes.is_hole[cells] | (cells == box.anchor[column])]  # type: ignore[no-any-return]

    def side_sums(self, points: Ints) -> list[Floats]:
        sums = self.sums(points)
        return [side.sums(sums) for side in self.pair.sides]

    def _outcomes_of(self, sums: Floats) -> Array:
        return self.property.is_broken(*(side.sums(sums) for side in self.pair.sides)).astype(np.intp)

    def possible_outcomes(self, points: Ints) -> Array:
        if not (self._is_a_file or self.property.why_unsure):
            return super().possible_outcomes(points)
        return self.property.possible_verdicts(self.ensemble.possible_sums(points))

    def are_unsure(self, points: Ints, rows: Any, are_met: Callable[[Array], Bools]) -> Bools:
        ways = self.possible_outcomes(points)
        return np.asarray((ways != ways[:1]).any(axis=0) | self.are_on_an_edge(points, rows, are_met))

    def breaking(self, box: Box, property_: PairProperty, attempt: Attempt) -> Answer:
        """A point in the first row's box that breaks the property, by the models themselves."""

        def outcome_at(point: Ints) -> bool:
            inputs = self.inputs(point[None], np.zeros(1, np.intp), nearest=False)
            return bool(self.outcomes(point[None])[0] and property_.judge(inputs, self._unseen)[0])

        self._take_up(property_)
        cases = [Margin(case, 0, 0) for case in range(len(property_.cases))]
        return self.find(box, self.with_doubt(Goal(cases, {}, outcome_at, bool), 0), attempt)

    def decide(
        self, box: Box, goal: Goal, cases: Sequence[int], attempt: Attempt, budget: Budget | None = None
    ) -> Iterator[tuple[int, Answer]]:
        """Every case gets a short turn before any gets a long one."""
        waiting, whole = list(cases), PairBox(self.trees, box)
        self.trees.differences.keep_to(attempt.deadline.remaining())

        @lru_cache(_CASES_KEPT)
        def conditions(case: int) -> Conditions | None:
            return self.property.conditions(self.property.cases[case], whole)

        if self.exported is not None:
            self.exported += [
                query for found in map(conditions, cases) if found and (query := _joined(found))
            ]
        has_looked = set[int]()

        def ask(case: int, share: float, seconds: float = np.inf) -> Answer:
            if (root := conditions(case)) is None or (
                attempt.presolve and any(side.bound() < 0 for side in root.sides)
            ):
                return Answer(Status.NONE)
            if case not in has_looked and (point := self._first_flip(root, goal, attempt)) is not None:
                return Answer(Status.FOUND, point)
            has_looked.add(case)
            turn = attempt.share(share)
            return self._branch(
                whole, root, goal, case, replace(turn, deadline=turn.deadline.sooner(seconds))
            )

        turns = _SHORT_TURNS if attempt.incomplete() and self.property.is_tight else ()
        for seconds, case in itertools.product(turns, cases):
            if case in waiting and not attempt.deadline.expired():  # even making its queries takes time
                answer = ask(case, 1 / (len(waiting) - waiting.index(case)), seconds)
                if answer.reason != TIME_LIMIT:
                    waiting.remove(case)
                    yield case, answer
        yield from in_turns(waiting, ask, attempt.deadline, len(waiting))

    def _first_flip(self, conditions: Conditions, goal: Goal, attempt: Attempt) -> Ints | None:
        """A climb on the sides alone often finds one, in less time than it takes to make their difference."""
        if len(conditions.sides) < 2 or not attempt.presolve:
            return None
        point = attempt.share(0.5).suggesting().ask(all_of(*conditions.sides)).point
        is_a_flip = point is not None and self.outcomes(point[None])[0] and goal.is_met_at(point)
        return None if point is None or not is_a_flip or conditions.hang_on_order_at(point) else point

    def _branch(self, whole: PairBox, root: Conditions, goal: Goal, case: int, attempt: Attempt) -> Answer:
        boxes, doubt = [whole], ""
        while boxes:
            box = boxes.pop()
            if not self.property.is_tight and (few := self._all_points(box.box, _FEW_POINTS)) is not None:
                broken = few[0][self._outcomes_of(few[1]) == 1]
                if (point := next(filter(goal.is_met_at, broken), None)) is not None:
                    return Answer(Status.FOUND, point)
                doubt = self.why_unsure if goal.are_unsure_at(few[0]).any() else doubt
                continue
            conditions = root if box is whole else self.property.conditions(self.property.cases[case], box)
            if conditions is None:
                answer = Answer(Status.NONE)
            else:
                answer = self._refine(box, conditions, goal, case, attempt)
            if answer.point is not None and answer.status is Status.UNKNOWN:
                halves = self.pruner.halves(box.box, answer.point, whole.box.anchor)
                boxes += [PairBox(self.trees, half) for half in halves]
                if not halves:  # the sums are the same throughout, so only rounding could break it here
                    doubt = self.why_unsure if goal.is_unsure_at(answer.point) else self.near_tie or doubt
            elif answer.status is Status.FOUND:
                return answer
            doubt = answer.reason or doubt
            if boxes and attempt.deadline.expired():
                return Answer(Status.UNKNOWN, reason=TIME_LIMIT)
        return Answer(Status.UNKNOWN, reason=doubt) if doubt else Answer(Status.NONE)

    def _refine(
        self, box: PairBox, conditions: Conditions, goal: Goal, case: int, attempt: Attempt
    ) -> Answer:
        """UNKNOWN with a point asks for the box to be halved there."""
        if attempt.deadline.expired():
            return Answer(Status.UNKNOWN, reason=TIME_LIMIT)
        if (query := _joined(conditions)) is None:  # any input of the box will do
            anything = self.pruner.query(box.box, Margin(NO_OUTPUT, NO_OUTPUT, -1.0))
            answer = attempt.ask(anything) if self.is_linked else Answer(Status.FOUND, box.box.anchor)
            is_a_miss = answer.point is not None and not goal.is_met_at(answer.point)
            return Answer(Status.UNKNOWN, answer.point) if is_a_miss else answer
        if conditions.difference and query.also and conditions.start is None:
            if (alone := attempt.ask(conditions.difference)).point is None:
                return alone
            conditions.start = alone.point
        if conditions.start is not None:
            query = replace(query, anchor=conditions.start)
        refinement, added = Refinement(query, attempt), set[tuple[int, Margin]]()
        for count, point in enumerate(refinement):
            more = set(self.property.further(self.property.cases[case], *self.side_sums(point[None]))) - added
            # The models' own verdict costs much more, and is needed only to take a point or to rule it out.
            if more and self.property.is_tight and not self.outcomes(point[None])[0]:
                added |= more
                refinement.require(box.side(*margin) for margin in sorted(more))
            elif conditions.firm and conditions.hang_on_order_at(point) and query.is_solved_by(point):
                # This point bars a proof, and it might not break the property on other threads.
                answer = self._refine(box, conditions.firm, goal, case, attempt)
                return (
                    Answer(Status.UNKNOWN, reason=_ONLY_NEAR_TIES) if answer.status is Status.NONE else answer
                )
            elif goal.is_met_at(point):
                return refinement.answer
            elif conditions.doubt and count >= _MOST_IN_DOUBT:
                return Answer(Status.UNKNOWN, reason=conditions.doubt)
            elif not (self.property.is_tight or conditions.doubt):
                cut = self.property.cut(self.property.cases[case], box, *self.side_sums(point[None]))
                if cut is None or cut.margin(point) >= 0:
                    return Answer(Status.UNKNOWN, point)
                refinement.require([cut])
            else:
                self.exclude_near_tie(refinement, point, goal, refinement.query.is_solved_by(point))
        return refinement.outcome


def _joined(conditions: Conditions) -> TreeQuery | None:
    parts = [*filter(None, [conditions.difference]), *conditions.sides]
    return all_of(*parts) if parts else None
