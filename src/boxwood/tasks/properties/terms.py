"""Monotonicity of a model with linear terms, whose score also changes inside a cell."""

import itertools
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Floats
from boxwood.backends.base import Status
from boxwood.data.tables import Table
from boxwood.model.floats import FLOAT64_MAX, TINY
from boxwood.model.score import Score
from boxwood.query.box import Box
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED
from boxwood.search.pairs.properties import ScoreRises
from boxwood.search.terms.conditions import highest_of
from boxwood.search.terms.directions import pull_one_way
from boxwood.search.terms.pairs import TermPairSearcher
from boxwood.tasks.properties.directions import OPPOSED_TERMS, Order, with_values_between
from boxwood.tasks.properties.parts import Part, Setting

_SHARE_FOR_THE_LARGEST = 0.02
"""Of the time limit, once the verdict is known."""
NOT_THE_LARGEST = "a larger fall was not ruled out"


class _Line:
    """The values of one column and its copy, in order, between which every term is monotone."""

    def __init__(self, searcher: TermPairSearcher, column: int, order: Order) -> None:
        recoding, model = searcher.space.recoding, searcher.pair.sides[0].model
        self._whole = whole = Box(*(ends.copy() for ends in searcher.boxes.row(0)))
        self.read = [column, len(searcher.pair.columns) - 1]
        if column in recoding.switched:  # a gap has no place in the order
            places, is_gap = (
                [recoding.switched.index(each) for each in self.read],
                np.isnan(whole.anchor[column]),
            )
            for ends in whole:
                ends[recoding.switches[places]] = is_gap
            self.read = recoding.alternatives[places].tolist() if is_gap else self.read
        self._searcher, self._order, self._column = searcher, order, model.columns[column]
        self.values = self._cell_ends() if isinstance(order, int) else order

    def _cell_ends(self) -> Floats:
        ensemble, index = self._searcher.cells.ensemble, self.read[0]
        cells = slice(*ensemble.first_cell[index : index + 2])
        return self.allowed(np.concatenate([ensemble.cell_bottom[cells], ensemble.cell_top[cells]]))

    def allowed(self, values: Floats) -> Floats:
        """Return the allowed values on both sides of these, in order."""
        lattice, whole, index = self._searcher.branching.lattice, self._whole, self.read[0]
        low, high = np.clip([whole.lower[index], whole.upper[index]], -FLOAT64_MAX, FLOAT64_MAX)
        values, columns = np.clip(values, low, high), np.full(len(values), index)
        values = np.unique([way(values, columns, whole.anchor) for way in (lattice.floor, lattice.ceil)])
        assert isinstance(self._order, int)
        return np.asarray(
            values[(low <= values) & (values <= high) & self._column.takes(values)][:: self._order]
        )

    def box(self, earlier: float, later: float) -> Box:
        """The searches look for a rise, so the later value comes first."""
        box = Box(*(ends.copy() for ends in self._whole))
        for ends in box:
            ends[self.read] = later, earlier
        return box


def solve_with_terms(score: Score, table: Table, order: Order, setting: Setting) -> Part:
    searcher, column = setting.searcher, setting.changing[0]
    assert isinstance(searcher, TermPairSearcher)
    line, falls = _Line(searcher, column, order), ScoreRises(searcher.pair, score, TINY)
    values, reason = line.values, ""
    if isinstance(order, int) and not pull_one_way(searcher.pair.sides[0].model, column, score.axes, values):
        values = line.allowed(with_values_between(values))
        has_gaps = len(line.allowed(np.append(values, values[1:] / 2 + values[:-1] / 2))) > len(values)
        reason = OPPOSED_TERMS if has_gaps else ""
    points, places, bounds, rounding = list[Floats](), [], [], 0.0
    for step, (earlier, later) in enumerate(itertools.pairwise(values.tolist())):
        box = line.box(earlier, later)
        whole = searcher.box_of(box)
        bounds.append(max(highest_of(whole.difference(axis, axis, 0.0), whole.pieces) for axis in score.axes))
        rounding = max(rounding, searcher.rounding_of(score, whole))
        share = 1 / min(len(values) - 1 - step, 8) * (_SHARE_FOR_THE_LARGEST if points else 1)
        briefly = setting._replace(attempts=[attempt.share(share) for attempt in setting.attempts])
        answer = briefly.decide(partial(searcher.breaking, box, falls))
        reason = answer.reason if answer.status is Status.UNKNOWN else reason
        if answer.point is not None:
            points.append(answer.point)
            names = table.values_of(np.full(2, column), np.array([earlier, later])).tolist()
            places.append(min(earlier, later) if isinstance(order, int) else tuple(names))
    details: dict[str, Any] = {"largest_fall": 0.0, "at_most": np.nan if reason else rounding}
    details |= {"falls_at": places, "rounding": rounding}
    if not points:
        return Part(UNPROVEN if reason else VERIFIED, reason, details=details)

    point = _best_pair_through(searcher, score, line, values, points)
    briefly = setting._replace(
        attempts=[attempt.share(_SHARE_FOR_THE_LARGEST) for attempt in setting.attempts]
    )
    found = briefly.largest_rise([line.box(*point[line.read[::-1]])], score)
    if found.point is not None and found.lower > searcher.rises(score, point[None])[0]:
        point = found.point
    size = float(searcher.rises(score, point[None])[0])
    at_most = found.upper if len(values) == 2 else _most_in_a_run(bounds) * (score.slope or np.nan) + rounding
    is_largest = not reason and at_most <= size * (1 + 1e-6) + 8 * rounding * len(values)
    details |= {
        "largest_fall": size,
        "at_most": np.nan if reason else np.maximum(size, at_most),
        "rounding": 0.0,
    }
    part = Part(VIOLATED, "" if is_largest else reason or NOT_THE_LARGEST, details=details)
    part = setting.with_witness(part, point, ScoreRises(searcher.pair, score, size))
    assert part.witness is not None
    part.witness[[column, -1]] = part.witness[[-1, column]]
    return part


def _best_pair_through(
    searcher: TermPairSearcher, score: Score, line: _Line, values: Floats, points: list[Floats]
) -> Floats:
    """Return the two values with the largest fall, with the other columns as at the best of the points."""
    point = points[int(searcher.rises(score, np.array(points)).argmax())]
    swept = np.tile(point, (len(values), 1))
    swept[:, line.read[0]] = values  # the second input stays, so each rise is a constant less a score
    depths = searcher.rises(score, swept)
    later = int((depths - np.minimum.accumulate(depths)).argmax())
    best = point.copy()
    best[line.read] = values[later], values[depths[: later + 1].argmin()]
    return max(point, best, key=lambda each: searcher.rises(score, each[None])[0])


def _most_in_a_run(steps: list[float]) -> float:
    totals = np.cumsum([0.0, *steps])
    return float((totals - np.minimum.accumulate(totals)).max())
