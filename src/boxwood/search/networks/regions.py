"""A box of rows as a region of a network's inputs, and the way back.

The region may hold more than the box gives: a whole column's logarithm moves freely between its ends, say.
A point that is not any row's is dealt with by halving the box.
"""

from collections.abc import Callable

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.model.network_inputs import ColumnInputs
from boxwood.model.network_model import NetworkModel
from boxwood.model.steps import WOBBLE_ULPS
from boxwood.query.box import Box
from boxwood.query.networks.query import Region
from boxwood.search.space import Space

_SAMPLES = 65
_SAME = 1e-9


class BoxRegion:
    def __init__(
        self, model: NetworkModel, space: Space, box: Box, own: Floats, is_late: Callable[[], bool]
    ) -> None:
        """`own` is the row itself, whose categories are always allowed."""
        self.box, self._model, self._space = box, model, space
        self._candidates: dict[int, tuple[Floats, Floats]] = {}
        """For each moving column that is more than one plain input, some of its values and their inputs."""
        if (inputs := model.inputs) is None:
            self.region = Region(model.network, *box, space.whole, is_late)
            return
        anchor = inputs.of(box.anchor[None])[0]
        lower, upper, whole, groups = anchor.copy(), anchor.copy(), np.zeros(len(anchor), dtype=bool), []
        self._moving = moving = inputs.simple[box.lower[inputs.simple] < box.upper[inputs.simple]]
        plain = inputs.starts[moving]
        lower[plain], upper[plain], whole[plain] = box.lower[moving], box.upper[moving], space.whole[moving]
        for index in (index for index in inputs.others if box.lower[index] < box.upper[index]):
            column, place = inputs.columns[index], inputs.place(index)
            values = self._values(index, column, own[index])
            self._candidates[index] = values, (found := column.of(values))
            lower[place], upper[place] = found.min(axis=0), found.max(axis=0)
            whole[place.start] = column.is_plain and space.whole[index]
            curves = slice(place.start + column.is_plain, place.start + column.first_indicator)
            doubt = WOBBLE_ULPS * np.finfo(model.network.precision).eps * (lower[curves] < upper[curves])
            lower[curves], upper[curves] = (
                lower[curves] - doubt * abs(lower[curves]),
                upper[curves] + doubt * abs(upper[curves]),
            )
            if len(group := curves.stop + np.flatnonzero((lower < upper)[curves.stop : place.stop])):
                whole[group] = True
                groups.append(group)
        self.region = Region(model.network, lower, upper, anchor, whole, is_late, groups)

    def point_of(self, rows: Floats) -> Floats:
        return rows if self._model.inputs is None else self._model.inputs.of(rows)

    def row_at(self, point: Floats) -> Floats:
        """The row in the box whose inputs are most like the point."""
        if (inputs := self._model.inputs) is None:
            return point
        row, weights = self.box.anchor.copy(), self._model.network.layers[0].weight_sizes.sum(axis=0)
        row[self._moving] = point[inputs.starts[self._moving]]
        for index, (values, found) in self._candidates.items():
            column, place = inputs.columns[index], inputs.place(index)
            if column.is_plain and index not in self._space.allowed:
                values = np.append(point[place.start], values)
                found = column.of(values)
            row[index] = values[(np.abs(found - point[place]) @ weights[place]).argmin()]
        return row

    def halves(self, point: Floats) -> list[Box]:
        """On the column in which the point is furthest from its row; none if it is that row's own."""
        if (inputs := self._model.inputs) is None or not self._candidates:
            return []
        box, weights = self.box, self._model.network.layers[0].weight_sizes.sum(axis=0)
        apart = np.abs(inputs.of(self.row_at(point)[None])[0] - point)
        errors = np.bincount(inputs.owners, weights * apart * (apart > _SAME * (1 + np.abs(point))))
        index: int = max(self._candidates, key=errors.__getitem__)
        values = np.unique(self._candidates[index][0])
        if not errors[index] or len(values) < 2:
            return []
        top = values[(len(values) - 1) // 2]
        is_discrete = self._space.whole[index] or index in self._space.allowed
        halves = []
        for ends in ((top + 1 if is_discrete else np.nextafter(top, np.inf), values[-1]), (values[0], top)):
            lower, upper = box.lower.copy(), box.upper.copy()
            lower[index], upper[index] = ends
            if index in self._space.allowed:
                lower[index] = values[values >= ends[0]][0]
            halves.append(Box(lower, upper, np.clip(box.anchor, lower, upper)))
        return halves

    def _values(self, index: int, column: ColumnInputs, own: float) -> Floats:
        """The anchor's first. Each input is highest and lowest at one of them."""
        low, high, anchor = (end[index] for end in self.box)
        if index in self._space.allowed:
            values: Floats | Ints = np.append(self._space.allowed[index], own)
        else:
            edges = np.concatenate(
                [[], *(c.edges for c in column.curves), [] if column.cuts is None else column.cuts]
            )
            shares = np.linspace(0, 1, _SAMPLES if any(len(curve.edges) for curve in column.curves) else 2)
            with np.errstate(over="ignore", invalid="ignore"):
                values = np.concatenate(
                    [[low, high], edges, np.nextafter(edges, np.inf), low * (1 - shares) + high * shares]
                )
            if self._space.whole[index]:
                values = np.concatenate([np.floor(values), np.ceil(values)])
        return np.append(anchor, np.unique(values[(low <= values) & (values <= high)]))
