"""The searches of a committee, whose members do not add up.

The box search takes most committees of two classes whole. Otherwise this is a branch and bound over linear
relaxations, which any backend can decide.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple, cast
from weakref import WeakKeyDictionary

import numpy as np

from boxwood.arrays import Array, Floats, Ints
from boxwood.backends.base import TIME_LIMIT, Answer, Status, capability
from boxwood.model.decision import Decision
from boxwood.model.ensemble import RankedEnsemble
from boxwood.model.responses import Response
from boxwood.model.score import Score
from boxwood.model.tree_model import TreeModel
from boxwood.query.box import Box, Margin
from boxwood.query.trees.committee import CommitteeQuery, Curves
from boxwood.query.trees.margins import IntegerMargins
from boxwood.query.trees.query import TreeQuery, all_of
from boxwood.query.trees.relaxation import SLACK, Ranges, Relaxation, SumBounds
from boxwood.region.region import Block
from boxwood.search.attempt import Attempt
from boxwood.search.goals import Goal
from boxwood.search.refinement import Refinement
from boxwood.search.searcher import Budget
from boxwood.search.trees.searcher import ORDER_DEPENDENT, TreeSearcher, farther_out

_MOST_RANGE_BRANCHES = 12
_NARROWEST_SHARE = 0.1
_SURE_WIN = 2e-4
"""More than the curves' steps add to the values, for most committees."""
_CURVES = WeakKeyDictionary[RankedEnsemble, dict[Hashable, Curves | None]]()


class _Node(NamedTuple):
    sums: SumBounds
    ranges: dict[Margin, Ranges]
    """For each pair of classes that has to be won."""
    depth: int = 0
    """How often it has been branched on a term's range."""


class CommitteeSearcher(TreeSearcher):
    """Its sums are the classes' values, and a margin's `plus` and `minus` are classes."""

    solves_batches = False

    def __init__(self, model: TreeModel, block: Block, *, score: Score | None = None) -> None:
        """With a `score`, the margins are its own, and the model need not be a committee."""
        super().__init__(model, block, score=score)
        self._rule: Any = model.scoring.rule
        self.near_tie = self.near_tie if getattr(self._rule, "is_exact", True) else ORDER_DEPENDENT
        # The library's sums are the mirror's only if it adds in a fixed order.
        self._error = 0.0 if model.scoring.fixed_order else self.pruner.margins.error[:-1]

    def sums(self, points: Ints) -> Floats:
        sums = self.ensemble.sums(points)
        return sums if self.score else np.asarray(self._rule.response.values(sums))

    def outcomes(self, points: Ints, sums: Floats | None = None) -> Array:
        sums = self.sums(points) if sums is None else sums
        return self.score.values(sums) if self.score else np.asarray(self._rule.pick(sums))

    def _decision(self, margin: Margin) -> Decision:
        return self.score.cutoff(margin.plus, margin.lead) if self.score else cast(Decision, self._rule)

    def query(self, box: Box, margin: Margin, *also: Margin) -> TreeQuery:
        sums = SumBounds(self.pruner, box)
        relaxations = (Relaxation(self._decision(m), m.minus, m.plus, sums, {}) for m in (margin, *also))
        return all_of(*(relaxation.query() for relaxation in relaxations))

    def query_for_the_box_search(self, box: Box, margin: Margin, *also: Margin) -> TreeQuery:
        if also or (curves := self._curves(margin)) is None:
            return self.query(box, margin, *also)
        members = [self.pruner.query(box, Margin(*axis, 0.0), align=False) for axis in curves.axes]
        lead = self._decision(margin).condition(margin.minus, margin.plus)[1]
        return CommitteeQuery.of(members, curves, lead - SLACK, _SURE_WIN)

    def _curves(self, margin: Margin) -> Curves | None:
        decision = self._decision(margin)
        weights = decision.condition(margin.minus, margin.plus)[0]
        known = _CURVES.setdefault(self.ensemble, {})
        if (key := (decision.response, weights.tobytes())) not in known:
            known[key] = _curves_of(decision.response, weights, self.pruner.margins)
        return known[key]

    def _trees_that_decide(self, margin: Margin) -> slice:
        return slice(None)

    def refine(self, box: Box, goal: Goal, margin: Margin, attempt: Attempt, budget: Budget | None) -> Answer:
        if capability(attempt.backend, "takes_committees") and not goal.further and self._curves(margin):
            return super().refine(box, goal, margin, attempt, budget)
        attempt = replace(attempt, incremental=False)  # a solver would know only one node
        nodes, doubt = (
            [_Node(SumBounds(self.pruner, box), {each: {} for each in (margin, *goal.binding)})],
            "",
        )
        while nodes:
            if attempt.deadline.expired():
                return Answer(Status.UNKNOWN, reason=TIME_LIMIT)
            answer = self._solve(nodes.pop(), box.anchor, goal, attempt, budget)
            if isinstance(answer, list):
                nodes += answer
            elif answer.status is Status.FOUND:
                return answer
            else:
                doubt = answer.reason or doubt
        return Answer(Status.UNKNOWN, reason=doubt) if doubt else Answer(Status.NONE)

    def _solve(
        self, node: _Node, anchor: Ints, goal: Goal, attempt: Attempt, budget: Budget | None
    ) -> Answer | list[_Node]:
        """The node's answer, or the nodes that replace it."""
        decision, box = self._decision, node.sums.box
        may_win = (decision(m).may_displace(m.minus, m.plus, *node.sums.ends) for m in node.ranges)
        if attempt.presolve and not all(may_win):
            return []
        relaxations = {
            m: Relaxation(decision(m), m.minus, m.plus, node.sums, r) for m, r in node.ranges.items()
        }
        query = _on_a_budget(all_of(*(relaxation.query() for relaxation in relaxations.values())), budget)
        if query.budget < 0 or any(relaxation.is_empty for relaxation in relaxations.values()):
            return []
        refinement, enforced = Refinement(query, attempt), set[Margin]()
        for point in refinement:
            sums = self.ensemble.sums(point[None]).astype(np.float64)
            around = sums - self._error, sums + self._error
            lost = [m for m in node.ranges if not decision(m).may_displace(m.minus, m.plus, *around)]
            if budget and budget.cost[point[point != anchor]].sum() >= budget.best:
                refinement.exclude(farther_out(box, point))
                continue
            if not lost:
                if goal.is_met_by(outcome := goal.outcome_at(point)) and not goal.is_unsure_at(point):
                    return refinement.answer
                if (further := goal.further.get(outcome)) is not None and further not in node.ranges:
                    return [node._replace(ranges={**node.ranges, further: {}})]
            elif outside := _limits_broken(relaxations[lost[0]], sums) - enforced:
                enforced |= outside
                refinement.require(self.pruner.query(box, margin) for margin in sorted(outside))
                continue
            elif children := self._branch(node, lost[0], relaxations[lost[0]], point, sums, anchor):
                return children
            self.exclude_near_tie(refinement, point, goal, is_close=not lost)
        return refinement.outcome

    def _branch(
        self, node: _Node, pair: Margin, relaxation: Relaxation, point: Ints, sums: Floats, anchor: Ints
    ) -> list[_Node]:
        """On a term's range if its line is what let the point through, and otherwise on the box."""
        lines, at = relaxation.lines, _differences(relaxation, sums)
        places = list(zip(lines, at, strict=True))
        heights = np.array([line.term.highest(t[None], t[None])[0] for line, t in places])
        excess = np.array([line.slope * t + line.intercept for line, t in places]) - heights
        excess[[not line.low <= t <= line.high for line, t in places]] = 0
        looseness = heights.sum() - self._decision(pair).response.values(sums)[0] @ relaxation.weights
        if excess.sum() > max(looseness, SLACK) and node.depth < _MOST_RANGE_BRANCHES:
            index = int(excess.argmax())
            term, low, high, _, _ = lines[index]
            margin = _NARROWEST_SHARE * (high - low)
            cut = float(np.clip(at[index], low + margin, high - margin)) if term.jump is None else term.jump
            halves = ((low, float(np.nextafter(cut, -np.inf))), (cut, high))
            ranges = ({**node.ranges[pair], index: half} for half in halves)
            return [_Node(node.sums, {**node.ranges, pair: narrowed}, node.depth + 1) for narrowed in ranges]
        if max(looseness, excess.sum()) <= SLACK:
            return []
        boxes = self.pruner.halves(node.sums.box, point, anchor)
        return [node._replace(sums=SumBounds(self.pruner, half)) for half in boxes]


def _curves_of(response: Response, weights: Floats, margins: IntegerMargins) -> Curves | None:
    """Return the curves that add up to `values @ weights`, if each is continuous in one sum alone."""
    terms = response.terms(weights, *margins.extremes[:, None])
    if (
        len(weights) != 2
        or not terms
        or any(term.jump is not None or term.plus == term.minus for term in terms)
    ):
        return None
    low, high = np.pad(margins.extremes, ((0, 0), (0, 1)))
    plus, minus = np.array([term[:2] for term in terms]).T
    return Curves.above(terms, low[plus] - high[minus], high[plus] - low[minus], margins.scaling.scale)


def _differences(relaxation: Relaxation, sums: Floats) -> Floats:
    padded = np.append(sums[0], 0.0)
    return np.array([padded[line.term.plus] - padded[line.term.minus] for line in relaxation.lines])


def _limits_broken(relaxation: Relaxation, sums: Floats) -> set[Margin]:
    """A line holds only on its range, whose ends become margins once a point has passed them."""
    pairs = list(zip(relaxation.lines, _differences(relaxation, sums), strict=True))
    below = {Margin(line.term.plus, line.term.minus, line.low) for line, t in pairs if t < line.low}
    return below | {Margin(line.term.minus, line.term.plus, -line.high) for line, t in pairs if t > line.high}


def _on_a_budget(query: TreeQuery, budget: Budget | None) -> TreeQuery:
    """The box may not hold the row, so what it costs to reach the box is taken off first."""
    if budget is None:
        return query
    cost, present = budget.cost.copy(), np.flatnonzero(query.anchor >= 0)
    entry = budget.cost[query.anchor[present]]
    for column, spent in zip(present[entry > 0], entry[entry > 0], strict=True):
        cost[query.lower[column] : query.upper[column] + 1] -= spent
    return replace(query, cost=cost, budget=budget.amount * (1 + 1e-9) - entry.sum() + 1e-300)
