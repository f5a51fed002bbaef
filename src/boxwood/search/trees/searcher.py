"""The searches of a tree model. Its points are cells."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends import repair, tree_heuristic
from boxwood.backends.base import Answer, Backend, BatchAnswer, Status, capability
from boxwood.data.boxes import Block
from boxwood.data.tables import Table
from boxwood.encode.paths import Thresholds
from boxwood.errors import BackendError
from boxwood.model.tree_model import TreeModel
from boxwood.query.box import Box, Margin
from boxwood.query.trees.cells import Holes, constant_region, nearest_inputs, plain_inputs
from boxwood.query.trees.distances import CellRadii, cell_costs
from boxwood.query.trees.margins import OUT_OF_REACH
from boxwood.query.trees.pruning import Pruner, TreeBatch
from boxwood.query.trees.query import TreeQuery
from boxwood.search.attempt import Attempt, Effort, checked_points
from boxwood.search.bracket import ROUGH, Aim, Bracket
from boxwood.search.goals import Goal
from boxwood.search.nearest import RadiusSearch
from boxwood.search.searcher import Budget, Metric, Searcher, quoted
from boxwood.search.space import Space
from boxwood.search.trees.cheapest import CostSearch
from boxwood.search.trees.lowest import LowestSum

ORDER_DEPENDENT = (
    "a near-tie depends on the order in which the model's threads add; for a forest, set its n_jobs to 1"
)

_SHARE_FOR_THE_ESTIMATE = 0.25


def farther_out(box: Box, point: Ints) -> tuple[Ints, Ints]:
    """The part of the box that is at least as far from the anchor as the point, in every column."""
    return np.where(point > box.anchor, point, box.lower), np.where(point < box.anchor, point, box.upper)


class TreeSearcher(Searcher):
    solves_batches = True

    def __init__(self, model: TreeModel, block: Block) -> None:
        self._space = space = Space(model, block)
        self._ensemble = ensemble = model.ensemble(frozenset(np.flatnonzero(space.whole).tolist()))
        self._pruner = Pruner(ensemble, Holes(ensemble, space.allowed))
        self.boxes = Box(*map(ensemble.cells, space.bounds))
        self._first_radius = 0.0
        self.contest = self._pruner.margins.contest
        self.near_tie = "" if ensemble.scoring.fixed_order else ORDER_DEPENDENT

    def prepare(self, *, distances: bool = False) -> None:
        self._pruner.prepare()
        if distances:
            capability(tree_heuristic(), "prepare")()
            corner = self._ensemble.first_cell[:-1].copy()
            radii = CellRadii(self._ensemble, Box(corner, corner, corner), *np.ones((2, len(corner))))
            radii.box(radii.of(corner))

    def inputs(self, points: Ints, rows: Ints, *, nearest: bool) -> Floats:
        anchors, bounds = self.boxes.anchor[rows], self._space.bounds
        if nearest:
            inputs = nearest_inputs(self._ensemble, points, bounds.anchor[rows])
        else:
            inputs = plain_inputs(self._ensemble, points, anchors, bounds, rows)
        return self._space.rows(self._pruner.holes.with_allowed_values(inputs, points, anchors))

    def sums(self, points: Ints) -> Floats:
        return self._ensemble.sums(points)

    def outcomes(self, points: Ints, sums: Floats | None = None) -> Ints:
        return self._ensemble.scoring.labels(self.sums(points) if sums is None else sums)

    def query(self, box: Box, margin: Margin) -> TreeQuery:
        return self._pruner.query(box, margin)

    def decide(
        self, box: Box, goal: Goal, cases: Sequence[int], attempt: Attempt, budget: Budget | None = None
    ) -> Iterator[tuple[int, Answer]]:
        return ((case, self.refine(box, goal, goal.cases[case], attempt, budget)) for case in cases)

    def refine(self, box: Box, goal: Goal, margin: Margin, attempt: Attempt, budget: Budget | None) -> Answer:
        """Ask until a point really meets the goal, ruling out the region around each one that does not."""
        query, doubt, further = self.query(box, margin), "", dict(goal.further)
        if budget:
            query = replace(query, cost=budget.cost, budget=budget.amount)
        while (point := (answer := attempt.ask(query)).point) is not None:
            if query.margin(point) < -2 * OUT_OF_REACH:
                raise BackendError(
                    f"the backend {attempt.effort.backend!r} returned a point that was ruled out"
                )
            outcome = goal.outcome_at(point)
            if budget and query.cost_of(point) >= budget.best:  # and so does every point farther out
                query = query.excluding(*farther_out(box, point))
            elif goal.is_met_by(outcome):
                return answer
            elif outcome in further:
                query = replace(query, also=(*query.also, self.query(box, further.pop(outcome))))
            else:  # a near-tie, which ends the same way wherever the trees keep these leaves
                if self.near_tie and query.is_solved_by(point):
                    doubt = self.near_tie
                tied, contest = goal.further.get(outcome, margin), self.contest
                outputs = contest.output if contest and not contest.pairwise else [tied.plus, tied.minus]
                query = query.excluding(
                    *constant_region(self._ensemble, point, self._ensemble.trees_of(outputs))
                )
        return Answer(Status.UNKNOWN, reason=answer.reason or doubt) if doubt else answer

    def find_in_batches(
        self, boxes: Box, cases: Margin, rows: Ints, backend: Backend, seconds: float
    ) -> Iterator[BatchAnswer]:
        solve = self.solves_batches and capability(backend, "solve_batch")
        for answer in solve(TreeBatch(self._pruner, boxes, cases, rows), seconds) if solve else ():
            found = boxes.row(answer.rows[answer.found])
            points = checked_points(answer.points, found, TreeQuery.point_kinds, backend.name)
            # A batch's boxes span each free column's whole range.
            allowed, is_found = ~self._pruner.holes.hold(points, found.anchor), answer.found.copy()
            is_found[answer.found] = allowed
            yield answer._replace(found=is_found, points=points[allowed], stage=answer.stage or backend.name)

    def nearest(self, row: int, goal: Goal, attempt: Attempt, metric: Metric) -> Bracket:
        box, values, units = (
            self.boxes.row(row),
            self._space.bounds.anchor[row],
            self._space.units(metric.units),
        )
        radii, norm = CellRadii(self._ensemble, box, np.array(values), units), metric.norm
        search, estimate = RadiusSearch(self, goal, radii, self._first_radius), attempt.incomplete()
        if norm == np.inf:
            if estimate:
                search.narrow(estimate, Aim.EXAMPLE, ROUGH)
            bracket = search.minimise(attempt)
            if bracket.point is not None:
                self._first_radius = bracket.upper / 2
                self._drop_needless_changes(bracket, radii, goal, goal.cases[search.case])
            return bracket
        suggesting = estimate or replace(attempt, backend=tree_heuristic(), effort=Effort())
        search.narrow(suggesting.share(_SHARE_FOR_THE_ESTIMATE), Aim.EXAMPLE, ROUGH)
        # Anything may suggest a point, but only the backend that was named may supply a lower bound.
        floor = 0.0 if not estimate else search.lower**norm if search.lower < np.inf else np.inf
        cost = cell_costs(self._ensemble, values, box.anchor, units, int(norm))
        bracket = CostSearch(self, goal, self._ensemble, box, cost, floor).solve(search.point, attempt)
        return (
            replace(bracket, lower=np.sqrt(bracket.lower), upper=np.sqrt(bracket.upper))
            if norm == 2
            else bracket
        )

    def _drop_needless_changes(self, bracket: Bracket, radii: CellRadii, goal: Goal, margin: Margin) -> None:
        """Within the radius any number of columns may change, but the reader wants those that matter."""
        assert bracket.point is not None
        box, _ = radii.box(bracket.upper)
        changes = np.ones(len(self._ensemble.cell_top))
        changes[box.anchor[box.anchor >= 0]] = 0
        point = repair(replace(self.query(box, margin), cost=changes), bracket.point)
        if point is not None and goal.is_met_at(point):
            bracket.point, bracket.upper = point, radii.of(point)

    def lowest(self, box: Box, output: int, sign: int, attempt: Attempt) -> Bracket:
        return LowestSum(self._pruner, box, output, sign).minimise(attempt)

    def legend(self, query: TreeQuery, table: Table) -> Iterator[str]:
        thresholds = Thresholds(query)
        for index, (column, cut) in enumerate(zip(thresholds.column.tolist(), thresholds.cut, strict=True)):
            top = self._ensemble.cell_top[cut]
            test = f"<= {float(top)!r}"
            if table.categorical[column]:
                last = table.columns[column].decode(np.array([top]))[0]
                test = f"is a category up to {quoted(last)}, in the model's order"
            yield f"p{index}: column {quoted(table.names[column])} {test}"
