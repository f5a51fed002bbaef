"""A box of rows as a region of a network's inputs, and the way back.

The region may hold more than the box gives: a whole column's logarithm moves freely between its ends, say.
A point that is not any row's is dealt with by halving the box.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.model.network_inputs import ColumnInputs, NetworkInputs
from boxwood.model.network_model import NetworkModel
from boxwood.model.steps import WOBBLE_ULPS
from boxwood.query.box import Box
from boxwood.query.networks.query import BoundedNetwork
from boxwood.search.space import Space

_SAMPLES = 65
_SAME = 1e-9


class _Part(NamedTuple):
    """Columns that change together, with rows among which each of their inputs is highest and lowest."""

    columns: list[int]
    places: Ints
    """Of their inputs."""
    rows: Floats
    inputs: Floats


def inputs_for(model: NetworkModel, space: Space) -> NetworkInputs | None:
    """None if a box of rows is a region as it is."""
    is_recoded = space.recoding.groups or space.recoding.switched
    if model.inputs is None and (is_recoded or space.allowed or space.grid.has_step.any()):
        return NetworkInputs([ColumnInputs(True)] * model.width)
    return model.inputs


class BoxRegion:
    def __init__(
        self,
        model: NetworkModel,
        inputs: NetworkInputs | None,
        space: Space,
        box: Box,
        row: Floats,
        is_late: Callable[[], bool],
    ) -> None:
        """The values of the `row` itself are always allowed."""
        self.box, self._model, self._inputs, self._space, self._row = box, model, inputs, space, row
        self._parts: list[_Part] = []
        if inputs is None:
            self.region = BoundedNetwork(model.network, *box, space.whole, is_late)
            return
        anchor = self.point_of(box.anchor[None])[0]
        lower, upper, whole, groups = anchor.copy(), anchor.copy(), np.zeros(len(anchor), dtype=bool), []
        owners, recoding = space.recoding.owners, space.recoding
        is_simple = np.isin(np.arange(len(owners)), inputs.simple) & ~space.grid.has_step
        is_simple[[*space.allowed, *recoding.switched]] = False
        self._simple = simple = np.flatnonzero(is_simple & (box.lower < box.upper))
        plain = inputs.starts[simple]
        lower[plain], upper[plain], whole[plain] = box.lower[simple], box.upper[simple], space.whole[simple]
        for owner in np.unique(owners[~is_simple & (box.lower < box.upper)]).tolist():
            part = self._part(owner)
            if not len(places := part.places):
                continue
            self._parts.append(part)
            low, high = part.inputs.min(axis=0), part.inputs.max(axis=0)
            is_plain = np.isin(places, [inputs.starts[c] for c in part.columns if inputs.columns[c].is_plain])
            described = [inputs.columns[c] for c in part.columns]
            is_level = np.concatenate([np.arange(c.size) >= c.first_indicator for c in described])
            is_curved = (low < high) & ~is_plain & ~is_level
            doubt = WOBBLE_ULPS * np.finfo(model.network.precision).eps * is_curved
            with np.errstate(invalid="ignore"):
                lower[places] = low - np.nan_to_num(doubt * abs(low))
                upper[places] = high + np.nan_to_num(doubt * abs(high))
            whole[places] = is_level | (is_plain & (space.whole[owner] or len(part.columns) > 1))
            group = places[(low < high) & (is_plain if len(part.columns) > 1 else is_level)]
            if len(group) and (part.inputs[:, np.isin(places, group)].sum(axis=1) == 1).all():
                groups.append(group)
        self.region = BoundedNetwork(model.network, lower, upper, anchor, whole, is_late, groups)

    def point_of(self, rows: Floats) -> Floats:
        return rows if self._inputs is None else self._inputs.of(self._space.recoding.resolve(rows))

    def row_at(self, point: Floats) -> Floats:
        """The row in the box whose inputs are most like the point."""
        if self._inputs is None:
            return point
        row = self.box.anchor.copy()
        row[self._simple] = point[self._inputs.starts[self._simple]]
        for part in self._parts:
            if len(part.columns) == 1 and self._inputs.columns[part.columns[0]].is_plain:
                part = self._part(part.columns[0], point[part.places[0]])
            columns = self._space.recoding.owners == part.columns[0]
            row[columns] = part.rows[self._distances(part.inputs, point, part.places).argmin(), columns]
        return row

    def halves(self, point: Floats) -> list[Box]:
        """On the column in which the point is furthest from its row; none if it is that row's own."""
        reached = self.point_of(self.row_at(point)[None])
        errors = [self._distances(reached[:, part.places], point, part.places)[0] for part in self._parts]
        if not any(errors):
            return []
        part, box, space = self._parts[int(np.argmax(errors))], self.box, self._space
        open_columns = np.flatnonzero((space.recoding.owners == part.columns[0]) & (box.lower < box.upper))
        switch = np.intersect1d(open_columns, space.recoding.switches)
        index = int(switch[0] if len(switch) else open_columns[0])
        values = np.unique(self._values(index, part.columns[0]))
        values = np.unique(self._values(index, part.columns[0], values[0] / 2 + values[-1] / 2))
        if len(values) < 2:
            return []
        middle, edges = (len(values) - 1) // 2, self._edges(part.columns[0])
        at_edges = np.flatnonzero(np.searchsorted(edges, values[:-1]) < np.searchsorted(edges, values[1:]))
        if len(at_edges):
            middle = at_edges[len(at_edges) // 2]
        above = values[middle + 1] if index in space.allowed else np.nextafter(values[middle], np.inf)
        above, halves = np.ceil(above) if space.whole[index] else above, []
        for ends in ((above, values[-1]), (values[0], values[middle])):
            lower, upper = box.lower.copy(), box.upper.copy()
            lower[index], upper[index] = ends
            anchor = np.clip(box.anchor, lower, upper)
            anchor[index] = anchor[index] if ends[0] <= box.anchor[index] <= ends[1] else ends[1]
            halves.append(Box(lower, upper, anchor))
        return halves

    def _distances(self, inputs: Floats, point: Floats, places: Ints) -> Floats:
        weights = self._model.network.layers[0].weight_sizes.sum(axis=0)[places]
        apart = np.abs(inputs - point[places])
        return np.asarray((apart * (apart > _SAME * (1 + np.abs(point[places])))) @ weights)

    def _part(self, owner: int, near: float | None = None) -> _Part:
        assert self._inputs is not None
        box, recoding = self.box, self._space.recoding
        ways: list[tuple[int, dict[int, int]]] = [(owner, {})]
        if owner in recoding.switched:
            place = recoding.switched.index(owner)
            switch, other = int(recoding.switches[place]), int(recoding.alternatives[place])
            low, high = box.lower[switch], box.upper[switch]
            ways = [(column, {switch: on}) for on, column in enumerate((owner, other)) if low <= on <= high]
        columns = [owner]
        for column, group in zip(recoding.group_columns, recoding.groups, strict=True):
            if group[0] == owner:
                ways, columns = [(column, {})], list(group)
        blocks = []
        for column, settings in ways:
            values = self._values(column, owner, near)
            blocks.append(rows := np.tile(box.anchor, (len(values), 1)))
            rows[:, column], rows[:, list(settings)] = values, list(settings.values())
        resolved = recoding.resolve(rows := np.vstack(blocks))
        places = np.concatenate([np.arange(*self._inputs.starts[c : c + 2]) for c in columns])
        inputs = np.hstack([self._inputs.columns[c].of(resolved[:, c]) for c in columns])
        return _Part(columns, places, rows, inputs)

    def _edges(self, owner: int) -> Floats:
        """The values after which one of the column's inputs may jump or turn."""
        assert self._inputs is not None
        column = self._inputs.columns[owner]
        cuts = np.zeros(0) if column.cuts is None else column.cuts
        return np.sort(np.concatenate([[], *(curve.edges for curve in column.curves), cuts]))

    def _values(self, index: int, owner: int, near: float | None = None) -> Floats:
        """Some that a column of the space may take, the anchor's first."""
        assert self._inputs is not None
        low, high, anchor = (end[index] for end in self.box)
        space, column = self._space, self._inputs.columns[owner]
        if index in space.allowed:
            values: Floats = np.append(space.allowed[index], self._row[index])
        else:
            edges = self._edges(owner)
            shares = np.linspace(0, 1, _SAMPLES if any(len(curve.edges) for curve in column.curves) else 2)
            with np.errstate(over="ignore", invalid="ignore"):
                samples = low * (1 - shares) + high * shares
                nearest = np.nan if near is None else np.clip(near, low, high)
                values = np.concatenate([[low, high], edges, np.nextafter(edges, np.inf), samples, [nearest]])
            if space.grid.has_step[index]:
                grid = space.grid.take(index)
                values = np.concatenate([grid.floor(values), grid.ceil(values), self._row[[index]]])
            if space.whole[index]:
                values = np.concatenate([np.floor(values), np.ceil(values)])
        return np.append(anchor, np.unique(values[(low <= values) & (values <= high)]))
