"""Finds the highest value of sums over many rows' boxes in one compiled loop, in the library's arithmetic.

It asks for a point that beats the best one so far, until there is none. The integer margins allow for
rounding, so a point that only ties may pass. Each such point is added up as the library would, and the
region in which its leaves stay the same is then excluded.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends.base import BatchExtremes
from boxwood.backends.box.batch import SLICE_WORK, Rows
from boxwood.backends.box.incremental import lend_searches
from boxwood.backends.box.renumber import load_query, read_point
from boxwood.backends.box.search import advance
from boxwood.backends.box.state import FOUND, OPEN, PROVED, Search
from boxwood.compiled import clock, entry_point, kernel, unsigned, whole
from boxwood.compiled.workspace import Workspace
from boxwood.model.ensemble import PackedNodes
from boxwood.model.scoring import NO_OUTPUT
from boxwood.query.trees.margins import OUT_OF_REACH, Scaling
from boxwood.query.trees.pruning import Pruning, TreeBatch, prune_to_box, score_leaves
from boxwood.query.trees.query import END, FORBIDDEN, SPLIT, total_gain

_MOST_NEAR_TIES = 32


@dataclass(frozen=True, eq=False)
class _Extremes(Workspace):
    bases: Floats
    """Ways x outputs: the library's base, and then any other that a file may stand for."""
    in_float32: Bools
    # Rows x cases: the best point so far, and the highest value of any point that was tried, from any base.
    points: Ints
    highest: Floats
    # The query, with a tree for each excluded region.
    splits: Array
    roots: Ints
    # The point that was found last, and the region in which its leaves stay the same.
    point: Ints
    lower: Ints
    upper: Ints


def find_extremes(batch: TreeBatch, seconds: float, *, may_branch: bool) -> Iterator[BatchExtremes]:
    """Each margin must be one sum or its negative, with a lead of zero. Hard rows are left out."""
    pruner, rows, waiting = batch.pruner, Rows.of(batch, seconds, may_branch), batch.rows
    ensemble, scoring, width = pruner.ensemble, pruner.ensemble.scoring, rows.lower.shape[1]
    if scoring.variant and scoring.variant.values is not None:
        return
    n_splits = len(pruner.pruning.splits) + _MOST_NEAR_TIES * 2 * width
    n_trees = len(ensemble.packed.roots) + _MOST_NEAR_TIES
    bases = [scoring.base, scoring.variant.base] if scoring.variant else [scoring.base]
    try:
        search, _ = lend_searches(rows, n_splits, n_trees, width, len(ensemble.cell_top))
        extremes = _Extremes(
            np.array(bases, np.float64),
            np.array(scoring.in_float32, bool),
            np.empty((*rows.plus.shape, width), np.int32),
            np.full(rows.plus.shape, -np.inf),
            np.empty(n_splits, SPLIT),
            np.empty(n_trees, np.uint32),
            *np.empty((3, width), np.int32),
        )
    except MemoryError:  # this is room for the whole model, and one row's query may still fit
        return
    trees = ensemble.packed, pruner.margins.scaling, pruner.pruning
    while len(waiting):
        started = clock.now()
        pruner.forget()
        count = _maximise_rows(*trees, search, rows, extremes, waiting)
        tried, waiting = waiting[:count], waiting[count:]
        times = (clock.now() - started) * rows.work[tried] / max(1, rows.work[tried].sum())
        is_solved, was_searched = rows.outcome[tried] == PROVED, rows.splits[tried] > 0
        yield BatchExtremes(
            tried, is_solved, was_searched, extremes.points[tried], extremes.highest[tried], times
        )


@entry_point
def _maximise_rows(
    packed: PackedNodes,
    scaling: Scaling,
    pruning: Pruning,
    search: Search,
    rows: Rows,
    extremes: _Extremes,
    which: Ints,
) -> int:
    """Work through the rows until a slice of work is spent, and return how many were tried."""
    done = work = 0
    while done < len(which) and work < SLICE_WORK:
        row = which[done]
        rows.work[row] = prune_to_box(packed, rows.lower[row], rows.upper[row], pruning)
        rows.outcome[row] = PROVED
        for case in range(rows.plus.shape[1]):
            if not _maximise(packed, scaling, pruning, search, rows, extremes, row, case):
                rows.outcome[row] = OPEN
                break
        done, work = done + 1, work + rows.work[row]
    return done


@kernel
def _maximise(
    packed: PackedNodes,
    scaling: Scaling,
    pruning: Pruning,
    search: Search,
    rows: Rows,
    extremes: _Extremes,
    row: int,
    case: int,
) -> bool:
    """Return whether it is proved that no point of the box beats `extremes.highest`."""
    plus, minus, anchor, point = rows.plus[row, case], rows.minus[row, case], rows.anchor[row], extremes.point
    for column in range(len(point)):
        point[column] = anchor[column]
    best, n_found, n_added_splits, n_added_roots = -np.inf, 0, 0, 0
    while True:
        value = _try_point(packed, pruning, rows, extremes, row, case)
        if value > best:
            best = value
            for column in range(len(point)):
                extremes.points[row, case, column] = point[column]
        needed = np.int64(np.floor(best * scaling.scale)) + 1
        n_splits, n_roots, constant, bound = score_leaves(
            packed, scaling, plus, minus, rows.constant[row, case] - needed, np.bool_(True), pruning
        )
        if bound < 0:
            return True
        if n_found == 0:
            for index in range(n_splits):
                extremes.splits[index] = pruning.splits[index]
            for index in range(n_roots):
                extremes.roots[index] = pruning.roots[index]
        may_tie = constant + total_gain(pruning.splits[:n_splits], pruning.roots[:n_roots], point) >= 0
        if may_tie and (n_found > 0 or n_roots == 0):  # the first climb will most likely leave the anchor
            if n_added_roots == _MOST_NEAR_TIES:
                return False
            n_tests = _exclude_region(extremes, rows.lower[row], rows.upper[row], n_splits + n_added_splits)
            if n_tests == 0:  # the region is the whole box
                return True
            n_added_splits += n_tests
            extremes.roots[n_roots + n_added_roots] = n_splits + n_added_splits - 1
            n_added_roots += 1
        rows.splits[row] = max(rows.splits[row], n_splits + n_added_splits - 1)
        splits, roots = (
            extremes.splits[: n_splits + n_added_splits],
            extremes.roots[: n_roots + n_added_roots],
        )
        load_query(
            search, splits, roots, constant, whole(OUT_OF_REACH), rows.lower[row], rows.upper[row], point
        )
        outcome = advance(search, rows.limits[0].row_work - rows.work[row], rows.limits[0].may_branch)
        rows.work[row] += search.state[0].work + len(packed.roots)
        if outcome != FOUND:
            return outcome == PROVED
        read_point(search, anchor, point)
        n_found += 1


@kernel
def _try_point(
    packed: PackedNodes, pruning: Pruning, rows: Rows, extremes: _Extremes, row: int, case: int
) -> float:
    """Return the value that the library gives `extremes.point`, and note the point's region."""
    point, lower, upper = extremes.point, extremes.lower, extremes.upper
    for column in range(len(point)):
        lower[column], upper[column] = rows.lower[row, column], rows.upper[row, column]
    output, sign = rows.plus[row, case], 1.0
    if output == NO_OUTPUT:
        output, sign = rows.minus[row, case], -1.0
    total, other_total = extremes.bases[0, output], extremes.bases[len(extremes.bases) - 1, output]
    for tree in range(len(packed.roots)):
        slot, child = output - packed.outputs[tree], pruning.trees[tree].root
        if not 0 <= slot < packed.values.shape[1]:
            continue
        while child >= 0:
            split = pruning.open_splits[unsigned(child)]
            if point[split.column] <= split.cut:
                upper[split.column], child = min(upper[split.column], whole(split.cut)), split.child[0]
            else:
                lower[split.column], child = max(lower[split.column], whole(split.cut) + 1), split.child[1]
        leaf = packed.values[unsigned(~child), unsigned(slot)]
        total, other_total = total + leaf, other_total + leaf
        if extremes.in_float32[output]:
            total, other_total = np.float64(np.float32(total)), np.float64(np.float32(other_total))
    extremes.highest[row, case] = max(extremes.highest[row, case], max(sign * total, sign * other_total))
    return sign * total


@kernel
def _exclude_region(extremes: _Extremes, lower: Ints, upper: Ints, first: int) -> int:
    """Write the chain of `TreeQuery.excluding` from the split `first` on, and return its length."""
    count = 0
    for column in range(len(lower)):
        for inward in range(2):
            cut = extremes.lower[column] - 1 if inward else extremes.upper[column]
            if lower[column] <= cut < upper[column]:
                test = extremes.splits[first + count]
                test.column, test.cut = column, cut
                test.child[1 - inward], test.gain[1 - inward] = END, 0
                test.child[inward] = first + count - 1 if count else END
                test.gain[inward] = 0 if count else FORBIDDEN
                count += 1
    return count
