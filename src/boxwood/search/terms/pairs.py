"""The search of a pair's box, where either model has linear terms."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from boxwood.arrays import Array, Bools, Floats
from boxwood.backends.base import Answer
from boxwood.model.decision import Decision
from boxwood.model.floats import FLOAT64_MAX, TINY
from boxwood.model.pair import Pair
from boxwood.model.score import Axis, Score, both_ways
from boxwood.model.scoring import NO_OUTPUT
from boxwood.query.box import Box, Margin
from boxwood.query.trees.query import TreeQuery
from boxwood.region.region import Block
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.goals import Goal
from boxwood.search.pairs.properties import PairProperty, ScoreRises
from boxwood.search.pairs.queries import PairBox, PairTrees
from boxwood.search.pairs.searcher import PairSearcher
from boxwood.search.terms.branching import Target
from boxwood.search.terms.conditions import Condition, TermSums, direction_of, highest_of
from boxwood.search.terms.extremes import Peak
from boxwood.search.terms.pieces import Pieces
from boxwood.search.terms.searcher import TermSearcher, highest_from

_STEPS_TO_THE_REACH, _INWARDS = 8, 2e-9
"""A reach is rounded outwards, and an input has to meet the constraint itself."""


class TermPairBox(PairBox):
    """Its queries are conditions on the trees and the terms together."""

    def __init__(self, trees: PairTrees, pieces: Pieces, moves: Mapping[int, float] | None = None) -> None:
        """`moves` has, for one model on two inputs, how far each of some copies can be from its column."""
        super().__init__(trees, pieces.cells)
        self._moves = moves
        self.pieces, self._of_trees = pieces, PairBox(trees, pieces.cells)
        self._sums = [TermSums(trees.pruner, pieces, side.outputs) for side in trees.pair.sides]
        self.sums = [*self._sums]

    def side(self, index: int, margin: Margin) -> Condition:
        return self._sums[index].condition(margin)

    def displacing(self, index: int, rule: Decision, label: int, rival: int) -> Condition | None:
        return self._sums[index].displacing(rule, label, rival)

    def rounding(self, first: Axis, second: Axis, weights: tuple[float, float] = (1, 1)) -> float:
        sizes = np.abs(self._direction(first, second, weights))
        return super().rounding(first, second, weights) + self.pieces.total(
            self.pieces.highest(0 * sizes, sizes)
        )

    def difference(
        self, first: Axis, second: Axis, lead: float, weights: tuple[float, float] = (1, 1), bonus: float = 0
    ) -> Condition:
        direction = self._direction(first, second, weights)
        trees = self._of_trees.difference(first, second, 0.0, weights, bonus)
        return Condition.of(trees, self.scale, direction, 0 * direction, lead)

    def highest_difference(self, first: Axis, second: Axis, weights: tuple[float, float]) -> float:
        difference = self.difference(first, second, 0.0, weights)
        by_moves = difference.bound() / difference.scale + self._most_of_terms(difference.direction)
        return min(highest_of(difference, self.pieces), by_moves)

    def of_trees_alone(self, difference: Condition) -> list[Condition]:
        """Return what the trees must add, if the inputs are so near that the terms can add only so much."""
        if (most := self._most_of_terms(difference.direction)) == math.inf:
            return []
        nothing = np.zeros_like(difference.direction)
        return [Condition.of(difference, difference.scale, nothing, nothing, difference.lead - most)]

    def _most_of_terms(self, direction: Floats) -> float:
        """The direction must weigh both sides alike, so that the terms of the shared columns cancel."""
        if self._moves is None:
            return math.inf
        pair, most = self._trees.pair, 0.0
        copies = range(len(pair.columns) - pair.n_copies, len(pair.columns))
        for term in pair.terms:
            if term.column in copies and (weight := float(term.weights @ direction)):
                if term.column not in self._moves or not term.chain.is_affine:
                    return math.inf
                most += abs(weight * term.chain.line[0]) * self._moves[term.column]
        return most * (1 + 1e-12)

    def rise(self, axis: Axis) -> Condition:
        return self.difference(axis, axis, TINY, bonus=self._of_trees.rounding(axis, axis) + 1 / self.scale)

    @cached_property
    def has_equal_sums(self) -> bool:
        if not self._of_trees.has_equal_sums:
            return False
        axes = both_ways(self._trees.pair.sides[0].model.n_outputs)
        return all(highest_of(self.difference(axis, axis, 0.0), self.pieces) <= 0 for axis in axes)

    def _direction(self, first: Axis, second: Axis, weights: tuple[float, float]) -> Floats:
        old, new = (
            direction_of(self.outputs_of(side, axis), self._trees.pair.n_outputs)
            for side, axis in enumerate((first, second))
        )
        return weights[1] * new - weights[0] * old


class TermPairSearcher(TermSearcher):
    cells: PairSearcher

    def __init__(self, pair: Pair, block: Block, asked: PairProperty | None = None) -> None:
        """Without a property, each call of `breaking` brings its own."""
        super().__init__(pair, block, PairSearcher(pair, block))
        self.pair, self.trees, self._unseen = pair, self.cells.trees, block.unseen
        self._reaches: Mapping[int, Callable[[Floats], Floats]] = {}
        self._column_of: Mapping[int, int] = {}
        if asked is not None:
            self.property = asked

    @property
    def exported(self) -> list[TreeQuery] | None:
        return self.branching.exported

    @exported.setter
    def exported(self, queries: list[TreeQuery] | None) -> None:
        self.branching.exported = queries

    def keep_near(self, reaches: Mapping[int, Callable[[Floats], Floats]]) -> None:
        """Say how far a constraint lets each of some copies be from its column, given the larger's size."""
        self._reaches, self.branching.more_inputs = reaches, self._at_full_reach
        if reaches:  # only two sides of one model have copies, and only they have as many columns
            self._column_of = dict(zip(*(s.columns.tolist() for s in self.pair.sides[::-1]), strict=True))

    def _at_full_reach(self, inputs: Floats, box: Box) -> Floats:
        """Return the inputs with each such copy as far from its column as it may be, around their middle."""
        moved, lattice = inputs.copy(), self.branching.lattice
        for copy, reach in self._reaches.items():
            both = [self._column_of[copy], copy]
            first, second = inputs[:, both].T
            with np.errstate(all="ignore"):
                middle, half = first / 2 + second / 2, np.zeros(len(inputs))
                for _ in range(_STEPS_TO_THE_REACH):
                    half = reach(np.abs(middle) + half) / 2 * (1 - _INWARDS)
                middle = middle.clip(box.lower[copy] + half, box.upper[copy] - half)
                for column, way in zip(both, (-1, 1), strict=True):
                    values = middle + way * np.sign(second - first) * half
                    values = lattice.floor(values, np.full(len(values), column), box.anchor)
                    is_inside = (box.lower[column] <= values) & (values <= box.upper[column])
                    moved[is_inside, column] = values[is_inside]
        return moved

    def outcomes_of(self, sums: Floats) -> Array:
        return self.property.is_broken(*(side.sums(sums) for side in self.pair.sides)).astype(np.intp)

    def _verdicts(self, points: Floats, are_met: Callable[[Array], Bools]) -> Bools:
        ways = super()._verdicts(points, are_met)
        if all(side.model.library for side in self.pair.sides) and not self.property.why_unsure:
            return ways
        of_files = self.property.possible_verdicts(self.pair.possible_sums(self.space.rows(points)))
        return np.vstack([ways, *(are_met(verdicts.astype(np.intp)) for verdicts in of_files)])

    def box_of(self, box: Box) -> TermPairBox:
        return self._box_for(self.branching.pieces(self.branching.narrowed(box) or box))

    def _box_for(self, pieces: Pieces) -> TermPairBox:
        sizes, owners = np.nan_to_num(np.abs(pieces.box[:2])).max(axis=0), self.space.recoding.owners
        with np.errstate(all="ignore"):
            moves = {
                copy: float(
                    np.fmin(reach(sizes[np.isin(owners, (copy, self._column_of[copy]))].max()), np.inf)
                )
                for copy, reach in self._reaches.items()
            }
        return TermPairBox(self.trees, pieces, moves or None)

    def target_for(self, goal: Goal, case: int) -> Target:
        asked = self.property
        conditions = partial(self._conditions_of, asked, asked.cases[case])
        return Target(conditions, partial(self.first_to_meet, goal), asked.is_tight)

    def _conditions_of(self, asked: PairProperty, case: Any, pieces: Pieces) -> list[Condition] | None:
        box = self._box_for(pieces)
        if (found := asked.conditions(case, box)) is None:
            return None
        parts: list[Any] = [*filter(None, [found.difference]), *found.sides]
        parts += box.of_trees_alone(found.difference) if isinstance(found.difference, Condition) else []
        parts += [box.side(*margin) for margin in asked.all_further(case)]
        return parts or [box.side(0, Margin(NO_OUTPUT, NO_OUTPUT, -1.0))]  # any input of the box will do

    def breaking(self, box: Box, property_: PairProperty, attempt: Attempt) -> Answer:
        """Return an input in the box that breaks the property, by the models themselves."""

        def outcome_at(point: Floats) -> bool:
            return bool(property_.judge(self.space.rows(point[None]), self._unseen)[0])

        self.property = property_
        cases = [Margin(case, 0, 0) for case in range(len(property_.cases))]
        return self.find(box, Goal(cases, {}, outcome_at, partial(np.equal, 1)), attempt)

    def rises(self, score: Score, points: Floats) -> Floats:
        """Return the rise that each input shows, however the library rounds."""
        sums, rounding = self.pair.sums_and_rounding(self.space.rows(points))
        ends = [
            score.enclose(side.sums(sums - rounding), side.sums(sums + rounding)) for side in self.pair.sides
        ]
        first, second = ends[0][1], ends[1][0]
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nan_to_num(second - first, posinf=0.0))

    def rounding_of(self, score: Score, box: TermPairBox) -> float:
        """Return how far rounding can move the score's rise, where it is no steeper than its sums."""
        weights = np.any(
            [
                direction_of(box.outputs_of(side, axis), self.pair.n_outputs)
                for axis in score.axes
                for side in (0, 1)
            ],
            axis=0,
        )
        return self.rounding_on(box.pieces, weights) * (score.slope or 1.0)

    def largest_rise(self, box: Box, score: Score, attempt: Attempt, start: Floats | None = None) -> Bracket:
        """`lower` is reached at the point, and `upper` is proved."""
        rises, whole = partial(self.rises, score), self.box_of(box)

        def find(amount: float, attempt: Attempt) -> Answer:
            asked, choose = ScoreRises(self.pair, score, amount), partial(highest_from, rises, amount)
            targets = (
                Target(partial(self._conditions_of, asked, case), choose, asked.is_tight)
                for case in asked.cases
            )
            answers = []
            for target in targets:
                answers.append(self.branching.search(box, target, attempt))
                if answers[-1].point is not None:
                    return answers[-1]
            return max(answers, key=lambda answer: answer.reason)

        least, most = score.enclose(*whole.sums[0].ends)[0][0], score.enclose(*whole.sums[1].ends)[1][0]
        rounding = self.rounding_of(score, whole) * (1.0 if score.slope else max(1.0, min(abs(most), 1e100)))
        start = box.anchor if start is None else start
        if (answer := find(TINY, attempt.share(0.5))).point is not None and rises(answer.point[None]) > rises(
            start[None]
        ):
            start = answer.point
        found = Peak(
            min(most - least, FLOAT64_MAX), start, lambda point: float(rises(point[None])[0]), find, rounding
        ).minimise(attempt)
        return Bracket(max(-found.upper, 0.0), max(-found.lower, 0.0), found.point, found.reason)
