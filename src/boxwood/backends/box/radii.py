"""Finds many rows' L-infinity distances in one compiled loop, so that an easy row costs no Python."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.base import BatchAnswer
from boxwood.backends.box.batch import SLICE_WORK, Rows, decide_case, load_case, searches_for
from boxwood.backends.box.budget import greedy_repair
from boxwood.backends.box.renumber import count_changes, read_point
from boxwood.backends.box.state import FOUND, OPEN, PROVED, Search
from boxwood.compiled import entry_point, kernel
from boxwood.compiled.workspace import Workspace
from boxwood.model.ensemble import PackedNodes
from boxwood.query.trees.distances import RowRadii, radius_of_point, shrink_to_radius
from boxwood.query.trees.margins import Scaling
from boxwood.query.trees.pruning import Pruning, TreeBatch, prune_to_box

_LONGEST_ROW_SECONDS = 0.03  # a harder row is better served by the incremental search


@dataclass(frozen=True, eq=False)
class _Ball(Workspace):
    """The box of the radius being tried, and what is known of the row so far."""

    lower: Ints
    upper: Ints
    safe_below: Floats
    """One radius a case."""
    first_radius: Floats
    """One entry, which each row passes on to the next."""


def find_radii(batch: TreeBatch, radii: RowRadii, seconds: float, *, may_branch: bool) -> Iterator[BatchAnswer]:
    pruner, rows = batch.pruner, Rows.of(batch, min(seconds, _LONGEST_ROW_SECONDS), may_branch)
    ball = _Ball(*np.empty((2, rows.anchor.shape[1]), np.int32), np.empty(rows.plus.shape[1]), np.zeros(1))
    trees, searches = (pruner.ensemble.packed, pruner.margins.scaling, pruner.pruning), searches_for(batch, rows)
    return rows.in_slices(batch, lambda which: _find_radii(*trees, *searches, rows, radii, ball, which))


@entry_point
def _find_radii(
    packed: PackedNodes, scaling: Scaling, pruning: Pruning, search: Search, search_with_costs: Search, rows: Rows, radii: RowRadii, ball: _Ball, which: Ints
) -> int:
    done = work = 0
    while done < len(which) and work < SLICE_WORK:
        row = which[done]
        rows.outcome[row], case = _least_radius(packed, scaling, pruning, search, rows, radii, ball, row)
        if rows.outcome[row] == FOUND:
            ball.first_radius[0] = (ball.first_radius[0] + rows.radius[row]) / 2
            _prune_to_radius(packed, pruning, rows, radii, ball, row, rows.radius[row])
            _drop_needless_changes(packed, scaling, pruning, search_with_costs, rows, ball, row, case)
        done, work = done + 1, work + rows.work[row]
    return done


@kernel
def _least_radius(
    packed: PackedNodes, scaling: Scaling, pruning: Pruning, search: Search, rows: Rows, radii: RowRadii, ball: _Ball, row: int
) -> tuple[int, int]:
    """Gallop up to a find, and then halve. Returns the outcome, and the case of the row's point.

    After a find only its own case is halved; the others are asked once, just below where that ends.
    """
    safe_below, n_cases = ball.safe_below, len(ball.safe_below)
    for case in range(n_cases):
        safe_below[case] = 0.0
    radius, nearest, found_in = ball.first_radius[0], np.inf, 0
    while True:
        grows_at = _prune_to_radius(packed, pruning, rows, radii, ball, row, radius)
        is_halving = nearest < np.inf and safe_below[found_in] < nearest
        for case in range(found_in if is_halving else 0, found_in + 1 if is_halving else n_cases):
            if safe_below[case] < grows_at:
                outcome = decide_case(packed, scaling, pruning, search, rows, row, case, ball.lower, ball.upper)
                if outcome == FOUND:
                    nearest, found_in = _radius_of_point(rows, radii, row), case
                    break
                if outcome != PROVED:
                    return OPEN, found_in
                safe_below[case] = grows_at
        proved = np.inf
        for case in range(n_cases):
            proved = min(proved, safe_below[case])
        if proved >= nearest:
            rows.radius[row] = nearest
            return FOUND if nearest < np.inf else PROVED, found_in
        if rows.work[row] > rows.limits[0].row_work:
            return OPEN, found_in
        low = safe_below[found_in]
        radius = 2 * proved if nearest == np.inf else min(low + (nearest - low) / 2, np.nextafter(nearest, 0.0))


@kernel
def _prune_to_radius(
    packed: PackedNodes, pruning: Pruning, rows: Rows, radii: RowRadii, ball: _Ball, row: int, radius: float
) -> float:
    """Returns the next radius at which the box grows."""
    lower, upper, units = ball.lower, ball.upper, radii.units[row % len(radii.units)]
    for column in range(len(lower)):
        lower[column], upper[column] = rows.lower[row, column], rows.upper[row, column]
    grows_at = shrink_to_radius(radii.cell_bottom, radii.cell_top, radii.rows[row], units, rows.anchor[row], radius, lower, upper)
    rows.work[row] += prune_to_box(packed, lower, upper, pruning) + len(lower)
    return grows_at


@kernel
def _radius_of_point(rows: Rows, radii: RowRadii, row: int) -> float:
    units = radii.units[row % len(radii.units)]
    return radius_of_point(radii.cell_bottom, radii.cell_top, radii.rows[row], units, rows.anchor[row], rows.point[row])


@kernel
def _drop_needless_changes(
    packed: PackedNodes, scaling: Scaling, pruning: Pruning, search: Search, rows: Rows, ball: _Ball, row: int, case: int
) -> None:
    """Within the radius any number of columns may change, but the reader wants those that matter."""
    if load_case(packed, scaling, pruning, search, rows, row, case, ball.lower, ball.upper, rows.point[row]):
        count_changes(search, rows.anchor[row])
        search.state[0].work_limit = SLICE_WORK
        if greedy_repair(search) == FOUND:
            read_point(search, rows.anchor[row], rows.point[row])
        rows.work[row] += search.state[0].work
