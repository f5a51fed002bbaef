"""The searches of a tree model. Its points are cells."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends import prove_rows, repair
from boxwood.backends.base import Answer, Backend, BatchAnswer, BatchExtremes, Deadline, capability
from boxwood.data.tables import Table
from boxwood.encode.paths import Thresholds
from boxwood.errors import BackendError
from boxwood.model.score import Score
from boxwood.model.tree_model import TreeModel, each_moved
from boxwood.query.box import Box, Margin
from boxwood.query.trees.cells import (
    Holes,
    beside_doubt,
    constant_region,
    nearest_inputs,
    path_splits,
    plain_inputs,
    snapped,
)
from boxwood.query.trees.distances import CellRadii, RowRadii, affordable, cell_costs
from boxwood.query.trees.margins import OUT_OF_REACH
from boxwood.query.trees.proofs import Proof
from boxwood.query.trees.pruning import Pruner, TreeBatch
from boxwood.query.trees.query import TreeQuery
from boxwood.query.trees.single_changes import single_changes
from boxwood.region.region import Block, Metric
from boxwood.search.attempt import Attempt, checked_points
from boxwood.search.bracket import ROUGH, Aim, Bracket
from boxwood.search.goals import Goal
from boxwood.search.links.batches import LinkedBatch
from boxwood.search.links.cells import LinkedCells
from boxwood.search.links.links import space_and_links
from boxwood.search.links.nearest import LinkedSearch
from boxwood.search.links.theory import Costs, Theory
from boxwood.search.nearest import RadiusSearch
from boxwood.search.refinement import Refinement
from boxwood.search.searcher import Budget, Searcher, quoted
from boxwood.search.trees.cheapest import CostSearch
from boxwood.search.trees.lowest import LowestSum, lowest_sums

ORDER_DEPENDENT = "a near-tie depends on the order in which the model adds; for a forest, set its n_jobs to 1"

_SHARE_FOR_THE_ESTIMATE = 0.25
_BALL_SLACK = 1 + 1e-12  # so that the rounding of a distance leaves out nothing
_FEW_POINTS = 512
_MOST_READINGS = 4096
_MISREAD = "the model itself differs from Boxwood's reading of it at an input in the box"
_TIES_BEFORE_A_SURE_POINT = 3


def farther_out(box: Box, point: Ints) -> tuple[Ints, Ints]:
    """The part of the box that is at least as far from the anchor as the point, in every column."""
    return np.where(point > box.anchor, point, box.lower), np.where(point < box.anchor, point, box.upper)


def budget_for(metric: Metric, radius: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float64(radius) ** (2 if metric.norm == 2 else 1) * _BALL_SLACK)


def _points_between(lower: Ints, upper: Ints, most: int) -> Ints | None:
    """All the points of a box, or None if there are more than `most`."""
    moving = np.flatnonzero(lower < upper)
    sizes = (upper - lower + 1)[moving].tolist()
    if (count := math.prod(sizes[:64])) > most:
        return None
    points = np.tile(lower, (count, 1))
    points[:, moving] += np.indices(sizes, points.dtype).reshape(len(sizes), count).T
    return points


class TreeSearcher(Searcher):
    solves_batches = True

    def __init__(
        self, model: TreeModel, block: Block, *, minds_doubt: bool = True, score: Score | None = None
    ) -> None:
        """With `minds_doubt`, a proof covers either last bit of an inexact step. A `score` is the outcome."""
        self.score = score
        self.space, links = space, _ = space_and_links(model, block)
        whole = frozenset(np.flatnonzero(space.whole).tolist())
        self.ensemble = ensemble = model.ensemble(whole, space.recoding)
        self._values = snapped(ensemble, space.grid) if space.grid.has_step.any() else ensemble
        """Its cells hold only the values that a column may change to."""
        holes = Holes(ensemble, space.allowed, None if self._values is ensemble else self._values)
        self.pruner = Pruner(ensemble, holes)
        self.boxes = Box(*map(ensemble.cells, space.bounds))
        self._first_radius = 0.0
        self._last: tuple[Box | None, tuple[Ints, Floats] | None] = None, None
        self.contest = None if score else self.pruner.margins.contest
        self.near_tie = "" if ensemble.scoring.fixed_order else ORDER_DEPENDENT
        # A probability is worked out here, where an `exp` may round otherwise than in the library.
        self._is_a_file = model.library is None or (score is not None and model.classes is not None)
        if self._is_a_file and model.library is not None:
            self.why_unsure = "it hangs on the last bit of the probability"
        self._has_edges = bool(space.edge_causes)
        self._has_doubt = minds_doubt and model.has_doubt
        self._measured = self._values
        """Distances are measured to its cells."""
        if self._has_edges:
            self.why_unsure = f"it hangs on {', or on '.join(space.edge_causes)}"
        if self._has_doubt:
            self.boxes = self._across_doubt(space.bounds)
            self.still = self._across_doubt(Box(*[space.bounds.anchor] * 3))
            free_of_steps = {i: c for i, c in space.model_columns.items() if not space.grid.has_step[i]}
            self._values, self._measured = beside_doubt(self._values, free_of_steps)
        self.links, self._cells = links, None
        if links is not None:
            possible = beside_doubt(ensemble, space.model_columns)[1] if self._has_doubt else ensemble
            self._cells = LinkedCells(links, ensemble, possible.cell_bottom, possible.cell_top)

    def theory(
        self,
        row: int,
        *,
        held: Bools | None = None,
        ball: Metric | None = None,
        radius: float = np.inf,
        within: Box | None = None,
    ) -> Theory | None:
        if self._cells is None:
            return None
        theory = Theory(
            self._cells,
            row,
            self.boxes.anchor[row],
            held=held,
            within=within,
            costs=ball and self._costs(row, ball, radius < np.inf),
        )
        theory.limit = np.inf if ball is None else budget_for(ball, radius)
        return theory

    def _costs(self, row: int, metric: Metric, is_a_ball: bool = False) -> Costs:
        space, additive = self.space, metric._replace(norm=1) if metric.norm == np.inf else metric
        of_cells, spare = self._cell_costs(row, additive, is_a_ball), space.spare(row, is_a_ball)
        return Costs(metric.norm, space.units(row, metric), space.costs(metric.norm), of_cells, spare)

    def _with_linked_values(self, values: Floats, points: Ints, rows: Ints) -> Floats:
        if self._cells is not None:
            for line, point, row in zip(values, points, np.asarray(rows).tolist(), strict=True):
                found, columns = self._cells.input_at(row, point), self._cells.links.columns
                if found is None:  # no search has shown that the point is an input's
                    line[columns] = self.space.bounds.anchor[row, columns]
                else:
                    self._cells.links.write(found, line)
        return values

    def box_for(self, bounds: Box) -> Box:
        if not self._has_doubt:
            return Box(*self.ensemble.cells(np.array(bounds)))
        return self._across_doubt(Box(*(side[None] for side in bounds))).row(0)

    def alike(self, values: Floats) -> tuple[Floats, Floats]:
        cells, is_plain = self.ensemble.cells(values[None])[0], ~np.isnan(values)
        is_plain[[] if self.links is None else self.links.variables] = False
        bottom, top = np.where(
            is_plain, [self.ensemble.cell_bottom[cells], self.ensemble.cell_top[cells]], values
        )
        return bottom, top

    def _across_doubt(self, bounds: Box) -> Box:
        lower, upper = self.space.across_doubt(bounds.lower, bounds.upper)
        return Box(*map(self.ensemble.cells, (lower, upper, bounds.anchor)))

    def values(self, points: Ints, rows: Ints, *, nearest: bool) -> Floats:
        anchors, bounds = self.boxes.anchor[rows], self.space.bounds
        if nearest or (points == anchors).all():  # with no change, that is the quicker way to the rows
            inputs = nearest_inputs(self._values, points, anchors, bounds.anchor[rows])
        else:
            inputs = plain_inputs(self._values, points, anchors, bounds, rows)
        inputs = self._with_linked_values(
            self.pruner.holes.with_allowed_values(inputs, points, anchors), points, rows
        )
        return self.space.fit_for_examples(inputs, bounds.row(rows)) if self._has_edges else inputs

    def measured_values(self, points: Ints, rows: Ints) -> Floats:
        anchors = self.boxes.anchor[rows]
        values = nearest_inputs(self._measured, points, anchors, self.space.bounds.anchor[rows])
        return self._with_linked_values(
            self.pruner.holes.with_allowed_values(values, points, anchors), points, rows
        )

    def sums(self, points: Ints) -> Floats:
        return self.ensemble.sums(points)

    def outcomes(self, points: Ints, sums: Floats | None = None) -> Array:
        return self._outcomes_of(self.sums(points) if sums is None else sums)

    def _outcomes_of(self, sums: Floats) -> Array:
        scoring = self.ensemble.scoring
        if self.score:
            return self.score.values(sums)
        if scoring.rule:
            return scoring.labels(sums)
        return scoring.link.predictions(sums)[:, 0].astype(np.float64)

    def possible_outcomes(self, points: Ints) -> Array:
        if not self._is_a_file:
            return super().possible_outcomes(points)
        ways = self.ensemble.possible_sums(points)
        if score := self.score:
            return np.vstack([(score.values(sums), *score.enclose(sums, sums)) for sums in ways])
        return np.vstack([self.ensemble.scoring.possible_outcomes(sums) for sums in ways])

    def are_unsure(self, points: Ints, rows: Any, are_met: Callable[[Array], Bools]) -> Bools:
        if not (self._is_a_file and len(points)):
            return self.are_on_an_edge(points, rows, are_met)
        outcomes = self.possible_outcomes(points)
        if self.contest is None and self.measures_from_the_row:
            outcomes = self._against_anchors(outcomes, points, self.boxes.anchor[rows])
        is_met = np.array(list(map(are_met, outcomes)), dtype=bool)
        return np.asarray(is_met.any(axis=0) & ~is_met.all(axis=0))

    def are_on_an_edge(self, points: Ints, rows: Any, are_met: Callable[[Array], Bools]) -> Bools:
        return self._are_tied(points, are_met) | self._are_on_a_steps_edge(points, rows, are_met)

    def _are_tied(self, points: Ints, are_met: Callable[[Array], Bools]) -> Bools:
        """A linear model adds in an order that depends on the batch, so no replay settles its near-ties."""
        scoring = self.ensemble.scoring
        is_linear = not scoring.fixed_order and np.any(scoring.doubt)
        if not (len(points) and self.contest and scoring.adds_up and is_linear):
            return np.zeros(len(points), dtype=bool)
        sums = self.ensemble.sums(points)
        room = np.full(sums.shape, self.pruner.margins.error.sum())
        ways = np.array([are_met(self._outcomes_of(moved)) for moved in each_moved(sums, room)])
        return np.asarray(ways.any(axis=0) & ~ways.all(axis=0))

    def _are_on_a_steps_edge(self, points: Ints, rows: Any, are_met: Callable[[Array], Bools]) -> Bools:
        if not (self._has_edges and len(points)):
            return super().are_on_an_edge(points, rows, are_met)
        values = self.values(points, np.broadcast_to(rows, len(points)), nearest=self.wants_nearest)
        ends = self.space.across_doubt(values, values) if self._has_doubt else (values, values)
        lower, upper = map(self.ensemble.cells, ends)
        if not len(odd := np.flatnonzero(((lower != points) | (upper != points)).any(axis=1))):
            return super().are_on_an_edge(points, rows, are_met)
        # For each point, its own outcome and then those that its input may really get.
        outcomes, is_on_an_edge = self.outcomes(points), np.zeros(len(points), dtype=bool)
        others = {}
        for index in odd.tolist():
            if (readings := _points_between(lower[index], upper[index], _MOST_READINGS)) is None:
                is_on_an_edge[index] = True
            else:
                found = np.unique(self.outcomes(readings))
                others[index] = found if self.contest else found[[0, -1]]
        is_met = are_met(outcomes)
        for turn in range(max(map(len, others.values()), default=0)):
            outcomes[list(others)] = [found[turn % len(found)] for found in others.values()]
            is_on_an_edge |= are_met(outcomes) != is_met
        return is_on_an_edge

    def _against_anchors(self, predictions: Floats, points: Ints, anchors: Ints) -> Floats:
        """A prediction is measured from the row's, so it takes on the doubt about that one too."""
        before, after = self.possible_outcomes(anchors), predictions[0]
        with np.errstate(all="ignore"):
            spread = np.ptp(before, axis=0) * np.fmax(1, np.nan_to_num(np.abs(after / before[0])))
            spread = np.nan_to_num(spread + np.ptp(predictions, axis=0))
            sums = self.ensemble.possible_sums
            is_same = np.equal(sums(points), sums(anchors)).all(axis=(0, 2))
            ways = after + np.outer((-1, 0, 1), np.where(is_same, 0, spread))
            return np.vstack([ways, np.clip(before[0], ways[0], ways[2])])  # it may not have moved at all

    def flips_beside(
        self, point: Ints, box: Box, columns: Ints, are_met: Callable[[Array], Bools]
    ) -> tuple[Ints, Ints]:
        ends, ensemble = np.array([point, point]), self.ensemble
        ends[:, columns] = box.lower[columns], box.upper[columns]
        before = ensemble.sums(point[None])
        sums = (before + single_changes(ensemble, point, ends)[:, columns]).reshape(-1, before.shape[1])
        is_met = are_met(self._outcomes_of(sums.astype(before.dtype))).reshape(2, -1)
        columns, end = columns[is_met.any(axis=0)], is_met.argmax(axis=0)[is_met.any(axis=0)]
        points = np.tile(point, (len(columns), 1))
        points[np.arange(len(columns)), columns] = ends[end, columns]
        is_met = are_met(self.outcomes(points)) if len(points) else is_met[0, :0]
        return columns[is_met], points[is_met]

    def influence(self, box: Box) -> Floats:
        columns = path_splits(self.ensemble, box.anchor)["column"]
        return np.bincount(columns, minlength=len(box.anchor)).astype(np.float64)

    def query(self, box: Box, margin: Margin, *also: Margin) -> TreeQuery:
        return self.pruner.query(box, margin, *also)

    def query_for_the_box_search(self, box: Box, margin: Margin, *also: Margin) -> TreeQuery:
        """The same, in a form that only the box search need take."""
        return self.query(box, margin, *also)

    def repaired(
        self, box: Box, goal: Goal, margin: Margin, budget: Budget, start: Ints, deadline: Deadline
    ) -> Ints | None:
        while not deadline.expired() and not self.is_linked:
            query = self.query_for_the_box_search(box, margin, *goal.binding)
            query = replace(query, cost=budget.cost, budget=budget.amount)
            if (point := repair(query, start, deadline)) is None or query.cost_of(point) >= budget.best:
                break
            if goal.is_met_by(outcome := self.outcomes(point[None])[0].item()):
                return point if goal.is_met_at(point) else None
            if not goal.bind(outcome):
                break
        return None

    def decide(
        self, box: Box, goal: Goal, cases: Sequence[int], attempt: Attempt, budget: Budget | None = None
    ) -> Iterator[tuple[int, Answer]]:
        return ((case, self.refine(box, goal, goal.cases[case], attempt, budget)) for case in cases)

    def refine(self, box: Box, goal: Goal, margin: Margin, attempt: Attempt, budget: Budget | None) -> Answer:
        """Ask until a point really meets the goal, ruling out the region around each one that does not."""

        def afresh() -> TreeQuery:
            query = self.query_for_the_box_search(box, margin, *goal.binding)
            return replace(query, cost=budget.cost, budget=budget.amount) if budget else query

        refinement, ties = Refinement(afresh(), attempt), 0
        for point in refinement:
            if (query := refinement.query).margin(point) < -2 * OUT_OF_REACH:
                raise BackendError(
                    f"the backend {attempt.effort.backend!r} returned a point that was ruled out"
                )
            if goal.further and goal.bind(self.outcomes(point[None])[0].item()):  # which needs no replay
                refinement.query = afresh()
                continue
            outcome = goal.outcome_at(point)
            if budget and query.cost_of(point) >= budget.best:  # and so does every point farther out
                refinement.exclude(farther_out(box, point))
            elif goal.is_met_by(outcome) and not goal.is_unsure_at(point):
                return refinement.answer
            elif goal.bind(outcome):
                refinement.query = afresh()
            elif self._is_misread(goal, point, outcome):
                refinement.exclude(constant_region(self.ensemble, point, slice(None)), _MISREAD)
            else:
                if (ties := ties + 1) == _TIES_BEFORE_A_SURE_POINT and query.doubt:
                    safer = replace(query, constant=query.constant - query.doubt)
                    sure = replace(attempt.share(0.5), incremental=False).ask(safer)
                    if sure.point is not None and not budget and goal.is_met_at(sure.point):
                        return sure
                trees = self._trees_that_decide(goal.further.get(outcome, margin))
                self.exclude_near_tie(refinement, point, goal, query.is_solved_by(point), trees)
        return refinement.outcome

    def _is_misread(self, goal: Goal, point: Ints, outcome: Any) -> bool:
        """Whether the mirror meets the goal and the library does not, with no rounding to explain it."""
        if self.near_tie or goal.is_met_by(outcome) or goal.is_unsure_at(point):
            return False
        return bool(goal.is_met_by(self.outcomes(point[None])[0].item()))

    def _trees_that_decide(self, margin: Margin) -> Ints | slice:
        is_pairwise = self.contest is None or self.contest.pairwise
        return self.ensemble.trees_of(margin[:2] if is_pairwise else self.contest.output)  # type: ignore[union-attr]

    def exclude_near_tie(
        self,
        refinement: Refinement,
        point: Ints,
        goal: Goal,
        is_close: bool,
        trees: Ints | slice = slice(None),
    ) -> None:
        """Rule out all that keeps these trees' leaves. If the point `is_close`, rounding decided it."""
        doubt = self.why_unsure if goal.is_unsure_at(point) else self.near_tie if is_close else ""
        refinement.exclude(constant_region(self.ensemble, point, trees), doubt)

    def find_in_batches(
        self,
        boxes: Box,
        cases: Margin,
        rows: Ints,
        backend: Backend,
        seconds: float,
        metric: Metric | None = None,
    ) -> Iterator[BatchAnswer]:
        solve = self.solves_batches and capability(backend, "find_radii" if metric else "solve_batch")
        if not solve or (
            metric and (metric.norm < np.inf or self.is_linked or self.space.costs(np.inf).any())
        ):
            return iter(())

        def answers(pieces: Box, margins: Margin, which: Ints, anchors: Ints) -> Iterator[BatchAnswer]:
            batch, holes = TreeBatch(self.pruner, pieces, margins, which), self.pruner.holes
            for answer in solve(batch, self._row_radii(metric), seconds) if metric else solve(batch, seconds):
                found = answer.rows[answer.found]
                points = checked_points(answer.points, pieces.row(found), TreeQuery.point_kinds, backend.name)
                answer = answer._replace(points=points, stage=answer.stage or backend.name)
                # A batch's boxes span each free column's whole range.
                yield answer.keeping(~holes.hold(points, anchors[found])) if holes.columns else answer

        def of_pieces(pieces: Box, owners: Ints) -> Iterator[BatchAnswer]:
            margins = Margin(*(part[owners] for part in cases))
            return answers(pieces, margins, np.arange(len(owners)), boxes.anchor[owners])

        if self._cells is None:
            return answers(boxes, cases, rows, boxes.anchor)
        return LinkedBatch(self._cells, boxes, of_pieces).answers(rows)

    def _row_radii(self, metric: Metric) -> RowRadii:
        units = self.space.units(slice(None), metric).reshape(-1, len(self.space.whole))
        arrays = self._measured.cell_bottom, self._measured.cell_top, self.space.bounds.anchor, units
        return RowRadii(*(np.require(array, np.float64, ["C", "W"]) for array in arrays))

    def prove(self, cases: Margin, new_deadline: Callable[[], Deadline]) -> Iterator[tuple[int, Proof | str]]:
        """For each row, a proof that none of its cases reaches zero, or why there is none."""
        rows = np.arange(len(self.boxes.anchor))
        return prove_rows(TreeBatch(self.pruner, self.boxes, cases, rows), new_deadline)

    def nearest(self, row: int, goal: Goal, attempt: Attempt, metric: Metric) -> Bracket:
        box, space, norm = self.boxes.row(row), self.space, metric.norm
        if (theory := self.theory(row, ball=metric)) is not None:
            return LinkedSearch(self, goal, theory, self.ensemble, box, self._costs(row, metric)).solve(
                attempt
            )
        costs, units = space.costs(norm) * (norm > 0), space.units(row, metric)
        radii = CellRadii(self._measured, box, np.array(space.bounds.anchor[row]), units, costs)
        search, estimate = RadiusSearch(self, goal, radii, self._first_radius), attempt.incomplete()
        if norm == np.inf:
            if estimate:
                search.narrow(estimate, Aim.EXAMPLE, ROUGH)
            bracket = search.minimise(attempt)
            if bracket.point is not None:
                self._first_radius = bracket.upper / 2
                self._drop_needless_changes(bracket, radii, goal, goal.cases[search.case], attempt)
            return bracket
        suggesting = estimate or attempt.suggesting()
        search.narrow(suggesting.share(_SHARE_FOR_THE_ESTIMATE), Aim.EXAMPLE, ROUGH)
        # Anything may suggest a point, but only the backend that was named may supply a lower bound.
        floor = 0.0 if not estimate else search.lower**norm if search.lower < np.inf else np.inf
        if norm == 0 and floor < np.inf:
            floor = min(floor, float(space.costs(0).min()))
        cost = self._cell_costs(row, metric)
        bracket = CostSearch(self, goal, self.ensemble, box, cost, floor).solve(search.point, attempt)
        if norm == 2:
            return replace(bracket, lower=np.sqrt(bracket.lower), upper=np.sqrt(bracket.upper))
        return bracket

    def ball(self, row: int, metric: Metric, radius: float) -> tuple[Box, Budget | None]:
        amount = budget_for(metric, radius)
        cost = self._cell_costs(row, metric, is_a_ball=True)
        box = affordable(self.ensemble, self.boxes.row(row), cost, amount)
        return box, Budget(cost, amount, float(np.nextafter(amount, np.inf))) if 0 < amount < np.inf else None

    def _cell_costs(self, row: int, metric: Metric, is_a_ball: bool = False) -> Floats:
        space, anchor, values = self.space, self.boxes.anchor[row], self.space.bounds.anchor[row]
        units, costs = space.units(row, metric), space.costs(metric.norm)
        return cell_costs(
            self._measured, values, anchor, units, costs, int(metric.norm), space.spare(row, is_a_ball)
        )

    def _drop_needless_changes(
        self, bracket: Bracket, radii: CellRadii, goal: Goal, margin: Margin, attempt: Attempt
    ) -> None:
        """Within the radius any number of columns may change, but the reader wants those that matter."""
        assert bracket.point is not None
        box, _ = radii.box(bracket.upper)
        changes = np.ones(len(self.ensemble.cell_top))
        changes[box.anchor[box.anchor >= 0]] = 0
        point = self.repaired(box, goal, margin, Budget(changes, np.inf), bracket.point, attempt.deadline)
        if point is not None:
            bracket.point, bracket.upper = point, radii.of(point)

    def lowest(self, box: Box, output: int, sign: int, attempt: Attempt) -> Bracket:
        if capability(attempt.backend, "solve_batch") and (few := self._all_points(box)) is not None:
            values = sign * few[1][:, output].astype(np.float64)
            others = self.ensemble.possible_sums(few[0])[1:] if self.ensemble.scoring.variant else []
            floor = min([values.min(), *(float((sign * sums[:, output]).min()) for sums in others)])
            return Bracket(floor, values.min(), few[0][values.argmin()])
        return LowestSum(self.pruner, box, output, sign).minimise(attempt)

    def lowest_in_batches(
        self, ends: Sequence[tuple[int, int]], backend: Backend, seconds: float
    ) -> Iterator[BatchExtremes]:
        if self.is_linked or not self.solves_batches:
            return iter(())
        return lowest_sums(self.pruner, self.boxes, ends, backend, seconds)

    def _all_points(self, box: Box, most: int = _FEW_POINTS) -> tuple[Ints, Floats] | None:
        """With their sums, the anchor first, if it is quicker to try them than to search."""
        if self._last[0] is not box:
            points, found = _points_between(box.lower, box.upper, most), None
            if self.ensemble.scoring.fixed_order and points is not None and not self.is_linked:
                points = np.vstack([box.anchor, points])
                points = points[~self.pruner.holes.hold(points, box.anchor[None])]
                found = points, self.ensemble.sums(points)
            self._last = box, found
        return self._last[1]

    def legend(self, query: TreeQuery, table: Table) -> Iterator[str]:
        thresholds = Thresholds(query)
        for index, (column, cut) in enumerate(zip(thresholds.column.tolist(), thresholds.cut, strict=True)):
            top = self.ensemble.cell_top[cut]
            test = f"<= {float(top)!r}"
            if column >= len(table.columns):
                yield f"p{index}: {self.space.describe(column, table)} {test}"
                continue
            if table.categorical[column]:
                last = table.columns[column].decode(np.array([top]))[0]
                test = f"is a category up to {quoted(last)}, in the model's order"
            yield f"p{index}: column {quoted(table.names[column])} {test}"
