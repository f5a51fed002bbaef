"""The searches of a network, for a block of rows. Its points are its inputs."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from boxwood.analysis.asking import Effort
from boxwood.analysis.networks.extremes import find_extreme
from boxwood.analysis.networks.flips import NEAR_TIE, TOO_WIDE, NetworkFlips, duel
from boxwood.analysis.networks.nearest import NetworkNearest
from boxwood.analysis.searcher import Attempt, Bracket, Extreme, Finding, Metric, Searcher, quoted
from boxwood.arrays import Floats, Ints
from boxwood.backends.base import Backend, Deadline
from boxwood.encode.circuit import input_variables
from boxwood.errors import InputError
from boxwood.model.network_model import NetworkModel
from boxwood.query.boxes import Block
from boxwood.query.network_query import NetworkQuery, Region
from boxwood.query.tables import Table


class NetworkSearcher(Searcher):
    near_tie = NEAR_TIE

    def __init__(self, model: NetworkModel, integer: frozenset[int], block: Block) -> None:
        self._model, self._block = model, block
        self._whole = np.isin(np.arange(len(model.columns)), list(integer))
        self._last: tuple[int, Region] | None = None
        self.anchors, self.sums = block.anchor, model.sums(block.anchor)
        # The import was checked on random rows, at which other neurons may be active than at the user's.
        if (wrong := model.contradicts(block.anchor)).any():
            raise model.contradiction(block.rows[wrong.argmax()])

    def sums_at(self, points: Floats) -> Floats:
        return self._model.sums(points)

    def labels(self, points: Floats) -> Ints:
        """The model's own: the evaluator here does not round as it does."""
        return self._model.replay(points)

    def predictions(self) -> Ints:
        return self.labels(self.anchors)

    def inputs(self, points: Floats, rows: Ints, *, nearest: bool = False) -> Floats:
        return points.copy()

    def find_flip(self, row: int, label: int, rivals: Ints, attempt: Attempt) -> Finding:
        region = replace(self._region(row), is_late=attempt.deadline.expired)
        return NetworkFlips(self._model, label, rivals.tolist(), attempt).find(region, attempt.deadline)

    def find_nearest(self, row: int, label: int, rivals: Ints, attempt: Attempt, metric: Metric) -> Bracket:
        flips = NetworkFlips(self._model, label, rivals.tolist(), attempt)
        return NetworkNearest(flips, self._region(row), metric, attempt.deadline).solve()

    def find_extreme(
        self, row: int, output: int, sign: int, backend: Backend, effort: Effort, deadline: Deadline
    ) -> Extreme:
        if self._last is None or self._last[0] != row:  # all of a row's scores share its bounds
            self._last = row, replace(self._region(row), is_late=deadline.expired)
        direction = sign * (np.arange(self._model.n_outputs) == output).astype(np.float64)
        return find_extreme(self._last[1], direction, backend, effort, deadline)

    def query(self, row: int, label: int, rival: int) -> NetworkQuery:
        if (region := self._region(row)).bounds.may_overflow:
            raise InputError(TOO_WIDE)
        return duel(self._model, region, [label], [rival])

    def legend(self, query: NetworkQuery, table: Table) -> Iterator[str]:
        moving, units, _ = input_variables(query.region)
        for index, (column, unit) in enumerate(zip(moving.tolist(), units.tolist(), strict=True)):
            low = float(query.lower[column])
            yield f"column {quoted(table.names[column])} is {low!r} + {unit!r} * x{index}"

    def _region(self, row: int) -> Region:
        block = self._block
        return Region(self._model.network, block.lower[row], block.upper[row], block.anchor[row], self._whole)
