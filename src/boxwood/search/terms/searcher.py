"""The searches of one model with linear terms."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends.base import Answer
from boxwood.data.tables import Table
from boxwood.model.decision import Decision
from boxwood.model.derivation import with_derived_values
from boxwood.model.score import Score
from boxwood.model.scoring import NO_OUTPUT
from boxwood.model.tree_model import TreeModel, each_moved
from boxwood.query.box import Box, Margin
from boxwood.query.trees.query import TreeQuery
from boxwood.region.region import Block, Metric
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.goals import Goal
from boxwood.search.searcher import Budget, Searcher
from boxwood.search.terms.branching import NEAR_TIE, Branching, Target
from boxwood.search.terms.conditions import Condition, TermSums, relaxed
from boxwood.search.terms.extremes import NearestInput, Peak
from boxwood.search.terms.lattice import Ruler
from boxwood.search.terms.pieces import Pieces
from boxwood.search.trees.cheapest import TOLERANCE
from boxwood.search.trees.searcher import TreeSearcher, budget_for

_MOST_REPLAYS = 3
_FLOAT64_ROUNDING = 1e-11


class TermSearcher(Searcher):
    near_tie = why_unsure = NEAR_TIE

    def __init__(
        self, model: TreeModel, block: Block, cells: TreeSearcher | None = None, *, score: Score | None = None
    ) -> None:
        """`cells` is the searcher of the model's trees alone. A `score` is the outcome."""
        self.score = score
        self.model, self.cells = model, cells or TreeSearcher(model, block, score=score)
        self.space, self.boxes, self.contest = self.cells.space, self.cells.space.bounds, self.cells.contest
        self.branching = Branching(model, block, self.cells, minds_doubt=cells is None)
        self._minds_doubt = cells is None

    def values(self, points: Floats, rows: Ints, *, nearest: bool) -> Floats:
        return points.copy()

    def measured_values(self, points: Floats, rows: Ints) -> Floats:
        return points

    def inputs(self, points: Floats, rows: Ints, *, nearest: bool) -> Floats:
        return with_derived_values(self.model.columns, self.space.rows(points).copy())

    def sums(self, points: Floats) -> Floats:
        """For a committee, they are the classes' values."""
        sums, rule = self.model.sums(self.space.rows(points)), self.model.scoring.rule
        return (
            rule.response.values(sums)
            if isinstance(rule, Decision) and not (rule.adds_up or self.score)
            else sums
        )

    def outcomes(self, points: Floats, sums: Floats | None = None) -> Array:
        return self.outcomes_of(self.model.sums(self.space.rows(points)))

    @property
    def _adds_up(self) -> bool:
        return self.model.scoring.adds_up if self.score is None else self.score.response is None

    def outcomes_of(self, sums: Floats) -> Array:
        if self.score:
            return self.score.values(sums)
        return (
            self.model.labels_of(sums) if self.model.scoring.rule else self.model.link.predictions(sums)[:, 0]
        )

    def _verdicts(self, points: Floats, are_met: Callable[[Array], Bools]) -> Bools:
        """Ways x points: whether a goal is met, as the library's rounding goes one way or another."""
        sums, rounding = self.model.sums_and_rounding(rows := self.space.rows(points))
        room = (rounding > 0) * rounding.sum(axis=1, keepdims=True)
        ways = np.array([are_met(self.outcomes_of(moved)) for moved in each_moved(sums, room)], dtype=bool)
        if self._minds_doubt:
            ways[0] ^= self.model.doubts(rows) & (ways == ways[0]).all(axis=0)
        return ways

    def are_unsure(self, points: Floats, rows: Any, are_met: Callable[[Array], Bools]) -> Bools:
        ways = self._verdicts(points, are_met)
        return np.asarray(ways.any(axis=0) & ~ways.all(axis=0))

    def are_on_an_edge(self, points: Floats, rows: Any, are_met: Callable[[Array], Bools]) -> Bools:
        return self.are_unsure(points, rows, are_met)

    def influence(self, box: Box) -> Floats:
        layout = self.branching.layout
        sizes = np.abs(layout.weights).sum(axis=1) * np.abs(layout.slope)
        widths = np.nan_to_num(box.upper - box.lower).clip(max=1e30)
        return np.asarray(np.bincount(layout.source, sizes[layout.term], len(widths)) * widths)

    def query(self, box: Box, margin: Margin) -> TreeQuery:
        pieces = self.branching.pieces(box)
        conditions = self._conditions([margin], pieces)
        if conditions is None:
            return self.cells.pruner.query(pieces.cells, Margin(NO_OUTPUT, NO_OUTPUT, 1.0))
        return relaxed(conditions[0], pieces)

    def legend(self, query: TreeQuery, table: Table) -> Iterator[str]:
        yield "Each linear term is taken at its highest in each cell, so a solution may be no real input."
        yield from self.cells.legend(query, table)

    def decide(
        self, box: Box, goal: Goal, cases: Sequence[int], attempt: Attempt, budget: Budget | None = None
    ) -> Iterator[tuple[int, Answer]]:
        for case in cases:
            target = self.target_for(goal, case)
            yield case, self.branching.search(box, target, attempt, budget, is_plain=not self.wants_nearest)

    def target_for(self, goal: Goal, case: int) -> Target:
        conditions = partial(self._conditions, [goal.cases[case], *goal.further.values()])
        return Target(conditions, partial(self.first_to_meet, goal), self._adds_up)

    def first_to_meet(self, goal: Goal, points: Floats) -> Floats | None:
        likely = points[self._verdicts(points, goal.is_met_by).all(axis=0)]
        return next(filter(goal.is_met_at, likely[:_MOST_REPLAYS]), None)

    def _conditions(self, margins: Sequence[Margin], pieces: Pieces) -> list[Condition] | None:
        sums, score, rule = (
            TermSums(self.cells.pruner, pieces),
            self.score,
            cast(Decision, self.model.scoring.rule),
        )
        if self._adds_up:
            return list(map(sums.condition, margins))
        found = [
            sums.displacing(score.cutoff(plus, lead) if score else rule, minus, plus)
            for plus, minus, lead in margins
        ]
        return None if None in found else [condition for condition in found if condition]

    def ball(self, row: int, metric: Metric, radius: float) -> tuple[Box, Budget | None]:
        ruler, amount = Ruler.of(self.space, row, metric, is_a_ball=True), budget_for(metric, radius)
        budget = Budget(np.zeros(0), amount, float(np.nextafter(amount, np.inf)), ruler)
        return ruler.box(self.boxes.row(row), amount), budget if 0 < amount < np.inf else None

    def nearest(self, row: int, goal: Goal, attempt: Attempt, metric: Metric) -> Bracket:
        box = self.boxes.row(row)
        tolerance = TOLERANCE if self._is_exact_on(box, goal) else metric.tolerance
        return NearestInput(self, goal, box, Ruler.of(self.space, row, metric), tolerance).solve(attempt)

    def _is_exact_on(self, box: Box, goal: Goal) -> bool:
        """Whether the conditions are the real ones to many digits, so that a distance can be too."""
        layout = self.branching.layout
        sums, rounding = self.model.sums_and_rounding(self.space.rows(box.anchor[None]))
        is_fine = max(layout.roundoff.max(), rounding.sum() / (1 + np.abs(sums).sum())) < _FLOAT64_ROUNDING
        is_curved = (layout.is_curved & (box.lower < box.upper) & ~self.branching.lattice.is_discrete).any()
        return bool(is_fine and self._adds_up and not is_curved and self.cells.links is None)

    def lowest(self, box: Box, output: int, sign: int, attempt: Attempt) -> Bracket:
        axis = (NO_OUTPUT, output) if sign > 0 else (output, NO_OUTPUT)

        def heights(points: Floats) -> Floats:
            return -sign * self.sums(points)[:, output]

        def find(amount: float, attempt: Attempt) -> Answer:
            conditions = partial(self._conditions, [Margin(*axis, amount)])
            return self.branching.search(
                box, Target(conditions, partial(highest_from, heights, amount)), attempt
            )

        pieces = self.branching.pieces(self.branching.narrowed(box) or box)
        bound = TermSums(self.cells.pruner, pieces).highest(*axis)
        rounding = self.rounding_on(pieces, np.arange(self.model.n_outputs) == output)
        peak = Peak(bound, box.anchor, lambda point: float(heights(point[None])[0]), find, rounding)
        return peak.minimise(attempt)

    def rounding_on(self, pieces: Pieces, weights: Array) -> float:
        """Return how far the library's rounding, and a query's, can move a weighted total of the sums."""
        margins, weights = self.cells.pruner.margins, weights.astype(np.float64)
        of_terms = pieces.total(pieces.highest(0 * weights, weights))
        of_queries = (
            4
            * (len(self.model.trees.roots) + 2)
            * (1 + margins.scaling.leaf_allowance)
            / margins.scaling.scale
        )
        return float(of_terms + margins.error[:-1] @ weights + of_queries)


def highest_from(heights: Callable[[Floats], Floats], amount: float, points: Floats) -> Floats | None:
    values = heights(points)
    return points[values.argmax()] if values.max() >= amount else None
