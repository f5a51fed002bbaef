"""The searches of a tree model, for a block of rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from boxwood.analysis.asking import Effort
from boxwood.analysis.searcher import Attempt, Bracket, Extreme, Finding, Metric, Searcher, quoted
from boxwood.analysis.trees.cheapest import CostSearch
from boxwood.analysis.trees.extremes import ExtremeSearch
from boxwood.analysis.trees.flips import ORDER_DEPENDENT, FlipSearch
from boxwood.analysis.trees.nearest import RadiusSearch
from boxwood.arrays import Floats, Ints
from boxwood.backends.auto import box_backend_of
from boxwood.backends.base import Backend, Deadline
from boxwood.backends.box import BoxBackend
from boxwood.backends.box.backend import Sweep
from boxwood.backends.box.descent import Descent
from boxwood.encode.paths import Thresholds
from boxwood.model.ensemble import Ensemble
from boxwood.query.boxes import Block
from boxwood.query.cells import CellBox, Holes, nearest_inputs, plain_inputs
from boxwood.query.distances import Radii, cell_costs
from boxwood.query.margins import Margins
from boxwood.query.query import TreeQuery
from boxwood.query.restrict import Pruner
from boxwood.query.tables import Table

_SHARE_FOR_THE_ESTIMATE = 0.25


class TreeSearcher(Searcher):
    def __init__(self, ensemble: Ensemble, block: Block) -> None:
        self._ensemble, self._block = ensemble, block
        self._boxes = CellBox.of(ensemble, block)
        self._pruner = Pruner(ensemble, Margins.of(ensemble), Holes(ensemble, block.allowed))
        self._first_radius = 0.0
        self.anchors, self.sums = self._boxes.anchor, ensemble.sums(self._boxes.anchor)
        self.near_tie = "" if ensemble.scoring.fixed_order else ORDER_DEPENDENT

    def prepare(self) -> None:
        self._pruner.prepare()

    def prepare_distances(self) -> None:
        BoxBackend().prepare()
        radii = self._radii(0, np.ones(self.anchors.shape[1]))
        radii.box(radii.of(self.anchors[0]))

    def sums_at(self, points: Ints) -> Floats:
        return self._ensemble.sums(points)

    def labels(self, points: Ints) -> Ints:
        return self._ensemble.labels(points)

    def predictions(self) -> Ints:
        return self._ensemble.scoring.labels(self.sums)

    def inputs(self, points: Ints, rows: Ints, *, nearest: bool = False) -> Floats:
        if nearest:
            inputs = nearest_inputs(self._ensemble, points, self._block.anchor[rows])
        else:
            inputs = plain_inputs(self._ensemble, points, self._block, rows, self.anchors)
        return self._pruner.holes.with_allowed_values(inputs, points, self.anchors[rows])

    def sweep(self, backend: BoxBackend, labels: Ints, rivals: Ints, timeout: float) -> Sweep:
        return Sweep(backend, self._pruner, self._boxes, self._flips.duels(labels, rivals), timeout)

    def find_flip(self, row: int, label: int, rivals: Ints, attempt: Attempt) -> Finding:
        return self._flips.find(self._boxes.row(row), label, rivals.tolist(), attempt)

    def find_nearest(self, row: int, label: int, rivals: Ints, attempt: Attempt, metric: Metric) -> Bracket:
        radii, limits, norm = self._radii(row, metric.units), self._boxes.row(row), metric.norm
        if norm == np.inf:
            bracket = RadiusSearch(self._flips, radii, label, rivals, attempt, self._first_radius).solve()
            if bracket.point is not None:
                self._first_radius = bracket.upper / 2
                self._drop_needless_changes(bracket, radii, label, attempt)
            return bracket
        deadline = attempt.deadline.sooner(_SHARE_FOR_THE_ESTIMATE * attempt.deadline.remaining())
        radius = RadiusSearch(
            self._flips, radii, label, rivals, replace(attempt, deadline=deadline), 0.0
        ).estimate()
        cost = cell_costs(self._ensemble, self._block.anchor[row], limits.anchor, metric.units, int(norm))
        # Anything may suggest a point, but only the backend that was named may supply a lower bound.
        floor = 0.0
        if box_backend_of(attempt.backend):
            floor = radius.lower**norm if np.isfinite(radius.lower) else np.inf
        search = CostSearch(self._flips, limits, cost, norm == 0, label, rivals, attempt)
        bracket = search.solve(floor, radius.point)
        if norm == 2:
            bracket.lower, bracket.upper = np.sqrt(bracket.lower), np.sqrt(bracket.upper)
        return bracket

    def find_extreme(
        self, row: int, output: int, sign: int, backend: Backend, effort: Effort, deadline: Deadline
    ) -> Extreme:
        return ExtremeSearch(self._pruner, self._boxes.row(row), output, sign, backend, effort).solve(
            deadline
        )

    def query(self, row: int, label: int, rival: int) -> TreeQuery:
        return self._flips.query(self._boxes.row(row), label, rival)

    def legend(self, query: TreeQuery, table: Table) -> Iterator[str]:
        thresholds = Thresholds(query)
        for index, (column, cut) in enumerate(zip(thresholds.column.tolist(), thresholds.cut, strict=True)):
            top = self._ensemble.cell_top[cut]
            if table.categorical[column]:
                last = table.columns[column].decode(np.array([top]))[0]
                test = f"is a category up to {quoted(last)}, in the model's order"
            else:
                test = f"<= {float(top)!r}"
            yield f"p{index}: column {quoted(table.names[column])} {test}"

    @cached_property
    def _flips(self) -> FlipSearch:
        return FlipSearch(self._pruner)

    def _radii(self, row: int, units: Floats) -> Radii:
        return Radii(self._ensemble, self._boxes.row(row), np.array(self._block.anchor[row]), units)

    def _drop_needless_changes(self, bracket: Bracket, radii: Radii, label: int, attempt: Attempt) -> None:
        """Within the radius any number of columns may change, but the reader wants those that matter."""
        assert bracket.point is not None
        box, _ = radii.box(bracket.upper)
        rival = int(self.labels(bracket.point[None])[0])
        changes = np.ones(len(self._ensemble.cell_top))
        changes[box.anchor[box.anchor >= 0]] = 0
        point = Descent(replace(self._flips.query(box, label, rival), cost=changes), bracket.point).greedy()
        if point is not None and attempt.is_goal(point, label):
            bracket.point, bracket.upper = point, radii.of(point)
