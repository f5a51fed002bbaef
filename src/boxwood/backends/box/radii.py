"""Finds many rows' L-infinity distances in one compiled loop, so that an easy row costs no Python."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.base import BatchAnswer
from boxwood.backends.box.batch import SLICE_WORK, Rows, load_case
from boxwood.backends.box.climb import climb
from boxwood.backends.box.renumber import count_changes, narrow_limits, read_point
from boxwood.backends.box.repair import greedy_repair
from boxwood.backends.box.search import advance
from boxwood.backends.box.state import FOUND, OPEN, PROVED, Search, root_node
from boxwood.compiled import entry_point, kernel, whole
from boxwood.compiled.workspace import Workspace
from boxwood.model.ensemble import PackedNodes
from boxwood.query.trees.distances import RowRadii, radius_of_point, shrink_to_radius
from boxwood.query.trees.margins import Scaling
from boxwood.query.trees.pruning import Pruning, TreeBatch, prune_to_box

_PRECISION = 0.05
_FIRST_CASE = whole(0)


@dataclass(frozen=True, eq=False)
class _Ball(Workspace):
    """The box of the radius being tried, and what is known of the row so far."""

    lower: Ints
    upper: Ints
    point: Ints
    """Where the last climb ended."""
    first_radius: Floats
    """One entry, which each row passes on to the next."""


def find_radii(
    batch: TreeBatch, radii: RowRadii, seconds: float, *, may_branch: bool
) -> Iterator[BatchAnswer]:
    pruner, rows = batch.pruner, Rows.of(batch, seconds, may_branch)
    lower, upper, point = np.empty((3, rows.anchor.shape[1]), np.int32)
    ball = _Ball(lower, upper, point, np.zeros(1))
    trees = pruner.ensemble.packed, pruner.margins.scaling, pruner.pruning
    return rows.in_slices(
        batch,
        lambda search, with_costs, which: _find_radii(*trees, search, with_costs, rows, radii, ball, which),
    )


@entry_point
def _find_radii(
    packed: PackedNodes,
    scaling: Scaling,
    pruning: Pruning,
    search: Search,
    search_with_costs: Search,
    rows: Rows,
    radii: RowRadii,
    ball: _Ball,
    which: Ints,
) -> int:
    done = work = 0
    while done < len(which) and work < SLICE_WORK:
        row = which[done]
        rows.radius[row] = np.inf
        _estimate(packed, scaling, pruning, search, rows, radii, ball, row)
        rows.outcome[row], found_in = _prove_least(packed, scaling, pruning, search, rows, radii, ball, row)
        if rows.outcome[row] == FOUND:
            ball.first_radius[0] = (ball.first_radius[0] + rows.radius[row]) / 2
            _drop_needless_changes(packed, scaling, pruning, search_with_costs, rows, ball, row, found_in)
        done, work = done + 1, work + rows.work[row]
    return done


@kernel
def _estimate(
    packed: PackedNodes,
    scaling: Scaling,
    pruning: Pruning,
    search: Search,
    rows: Rows,
    radii: RowRadii,
    ball: _Ball,
    row: int,
) -> None:
    """By climbs in the first case, each from where the last ended: gallop up to a find, then halve."""
    point, missed_below, radius = ball.point, 0.0, ball.first_radius[0]
    for column in range(len(point)):
        point[column] = rows.anchor[row, column]
    while missed_below < rows.radius[row] * (1 - _PRECISION) and rows.work[row] < rows.limits[0].row_work:
        grows_at = _shrink(rows, radii, ball, row, radius)
        rows.work[row] += prune_to_box(packed, ball.lower, ball.upper, pruning)
        outcome = PROVED
        if load_case(packed, scaling, pruning, search, rows, row, _FIRST_CASE, ball.lower, ball.upper, point):
            search.state[0].work_limit = SLICE_WORK
            outcome = climb(search, root_node(search))
            rows.work[row] += search.state[0].work
            read_point(search, rows.anchor[row], point)
        if outcome == FOUND:
            _record(search, rows, radii, row)
        else:
            missed_below = grows_at
        radius = 2 * missed_below if rows.radius[row] == np.inf else (missed_below + rows.radius[row]) / 2


@kernel
def _prove_least(
    packed: PackedNodes,
    scaling: Scaling,
    pruning: Pruning,
    search: Search,
    rows: Rows,
    radii: RowRadii,
    ball: _Ball,
    row: int,
) -> tuple[int, int]:
    """Search each case just inside the best radius, which each find shrinks. Returns the point's case too."""
    found_in, is_pruned = 0, False
    for case in range(rows.plus.shape[1]):
        if not is_pruned:
            _shrink(rows, radii, ball, row, _just_below(rows.radius[row]))
            rows.work[row] += prune_to_box(packed, ball.lower, ball.upper, pruning)
        is_pruned, start = True, ball.point if case == _FIRST_CASE else rows.anchor[row]
        if not load_case(packed, scaling, pruning, search, rows, row, case, ball.lower, ball.upper, start):
            continue
        while True:
            outcome = advance(search, rows.limits[0].row_work - rows.work[row], rows.limits[0].may_branch)
            if outcome != FOUND or not _record(search, rows, radii, row):
                break
            found_in, is_pruned = case, False
            _shrink(rows, radii, ball, row, _just_below(rows.radius[row]))
            narrow_limits(search, ball.lower, ball.upper)
        rows.work[row] += search.state[0].work
        if outcome != PROVED:
            return OPEN, found_in
    return FOUND if rows.radius[row] < np.inf else PROVED, found_in


@kernel
def _just_below(radius: float) -> float:
    return np.nextafter(radius, 0.0) if radius < np.inf else radius


@kernel
def _shrink(rows: Rows, radii: RowRadii, ball: _Ball, row: int, radius: float) -> float:
    """Make the box of this radius, and return the next at which it grows."""
    lower, upper, units = ball.lower, ball.upper, radii.units[row % len(radii.units)]
    for column in range(len(lower)):
        lower[column], upper[column] = rows.lower[row, column], rows.upper[row, column]
    rows.work[row] += len(lower)
    return shrink_to_radius(
        radii.cell_bottom, radii.cell_top, radii.rows[row], units, rows.anchor[row], radius, lower, upper
    )


@kernel
def _record(search: Search, rows: Rows, radii: RowRadii, row: int) -> bool:
    """Take the search's point as the row's. Is it nearer than the last one?"""
    anchor, point, units = rows.anchor[row], rows.point[row], radii.units[row % len(radii.units)]
    read_point(search, anchor, point)
    last, rows.radius[row] = (
        rows.radius[row],
        radius_of_point(radii.cell_bottom, radii.cell_top, radii.rows[row], units, anchor, point),
    )
    return rows.radius[row] < last


@kernel
def _drop_needless_changes(
    packed: PackedNodes,
    scaling: Scaling,
    pruning: Pruning,
    search: Search,
    rows: Rows,
    ball: _Ball,
    row: int,
    case: int,
) -> None:
    """Within the radius any number of columns may change, but the reader wants those that matter."""
    anchor, point = rows.anchor[row], rows.point[row]
    for column in range(len(point)):
        ball.lower[column], ball.upper[column] = (
            min(anchor[column], point[column]),
            max(anchor[column], point[column]),
        )
    rows.work[row] += prune_to_box(packed, ball.lower, ball.upper, pruning)
    if load_case(packed, scaling, pruning, search, rows, row, case, ball.lower, ball.upper, point):
        count_changes(search, anchor)
        search.state[0].work_limit = SLICE_WORK
        if greedy_repair(search) == FOUND:
            read_point(search, anchor, point)
        rows.work[row] += search.state[0].work
