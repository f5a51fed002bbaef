"""Decides many rows in one compiled loop, so that an easy row costs no Python."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.base import BatchAnswer
from boxwood.backends.box.incremental import WORK_A_SECOND, lend_searches
from boxwood.backends.box.proof import has_room_for_a_step, write_step
from boxwood.backends.box.renumber import load_query, read_point
from boxwood.backends.box.search import advance
from boxwood.backends.box.state import FOUND, OPEN, PROVED, Search
from boxwood.compiled import clock, entry_point, inlined, kernel, whole
from boxwood.compiled.workspace import Workspace
from boxwood.model.ensemble import PackedNodes
from boxwood.query.trees.margins import Scaling
from boxwood.query.trees.proofs import BOUND
from boxwood.query.trees.pruning import Pruning, TreeBatch, prune_to_box, score_leaves

SLICE_WORK = WORK_A_SECOND // 25
_LONGEST_ROW_SECONDS = 0.2

_LIMITS = np.dtype([("row_work", np.int64), ("may_branch", np.bool_)], align=True)


@dataclass(frozen=True, eq=False)
class Rows(Workspace):
    """A batch as kernels read it, and its answers."""

    limits: Ints
    # Rows x columns. The points start at the anchors.
    lower: Ints
    upper: Ints
    anchor: Ints
    point: Ints
    # Rows x cases: each query's sums, constant and doubt.
    plus: Ints
    minus: Ints
    constant: Ints
    doubt: Ints
    # One entry a row.
    outcome: Ints
    radius: Floats
    work: Ints
    splits: Ints
    """In the largest query that each tree's best leaf did not decide."""

    @classmethod
    def of(cls, batch: TreeBatch, seconds: float, may_branch: bool) -> "Rows":
        margins, (plus, minus, lead), count = batch.pruner.margins, batch.margins, len(batch.boxes.anchor)
        lower, upper, anchor = (np.require(cells, np.int32, ["C", "W"]) for cells in batch.boxes)
        cases = (plus, minus, margins.constant(plus, minus, lead), margins.doubt(plus, minus))
        plus, minus, constant, doubt = (np.array(terms, dtype=np.int64, order="C") for terms in cases)
        limits = np.array([(int(min(seconds, _LONGEST_ROW_SECONDS) * WORK_A_SECOND), may_branch)], _LIMITS)
        work, splits = np.zeros((2, count), dtype=np.int64)
        answers = np.full(count, OPEN), np.zeros(count), work, splits
        return cls(limits, lower, upper, anchor, anchor.copy(), plus, minus, constant, doubt, *answers)

    def in_slices(
        self, batch: TreeBatch, try_rows: Callable[[Search, Search, Ints], int]
    ) -> Iterator[BatchAnswer]:
        """`try_rows` returns how many it tried. Each gets a share of the time in proportion to its work."""
        rows = batch.rows
        try:
            searches = searches_for(batch, self)
        except MemoryError:  # this is room for the whole model, and one row's query may still fit
            return
        while len(rows):
            started = clock.now()
            batch.pruner.forget()
            count = try_rows(*searches, rows)
            tried, rows = rows[:count], rows[count:]
            work, outcome = self.work[tried], self.outcome[tried]
            times, found = (clock.now() - started) * work / max(1, work.sum()), tried[outcome == FOUND]
            yield BatchAnswer(
                tried,
                outcome == PROVED,
                outcome == FOUND,
                self.point[found],
                times,
                self.splits[tried],
                radii=self.radius[found],
            )


def searches_for(batch: TreeBatch, user: object) -> tuple[Search, Search]:
    ensemble, n_splits = batch.pruner.ensemble, len(batch.pruner.pruning.splits)
    return lend_searches(
        user, n_splits, len(ensemble.packed.roots), len(ensemble.integer), len(ensemble.cell_top)
    )


def solve_batch(batch: TreeBatch, seconds: float, *, may_branch: bool) -> Iterator[BatchAnswer]:
    pruner, rows = batch.pruner, Rows.of(batch, seconds, may_branch)
    trees = pruner.ensemble.packed, pruner.margins.scaling, pruner.pruning
    return rows.in_slices(batch, lambda search, _, which: _decide_rows(*trees, search, rows, which))


@entry_point
def _decide_rows(
    packed: PackedNodes, scaling: Scaling, pruning: Pruning, search: Search, rows: Rows, which: Ints
) -> int:
    """Work through the rows until a slice of work is spent."""
    done = work = 0
    while done < len(which) and work < SLICE_WORK:
        decide_row(packed, scaling, pruning, search, rows, which[done])
        done, work = done + 1, work + rows.work[which[done]]
    return done


@inlined
def decide_row(
    packed: PackedNodes, scaling: Scaling, pruning: Pruning, search: Search, rows: Rows, row: int
) -> None:
    """One that needs too much work stays OPEN."""
    lower, upper = rows.lower[row], rows.upper[row]
    rows.work[row], rows.outcome[row] = prune_to_box(packed, lower, upper, pruning), PROVED
    for case in range(rows.plus.shape[1]):
        if search.writes_proof and not has_room_for_a_step(search, whole(0)):
            rows.outcome[row] = OPEN
        elif load_case(packed, scaling, pruning, search, rows, row, case, lower, upper, rows.anchor[row]):
            outcome = advance(search, rows.limits[0].row_work - rows.work[row], rows.limits[0].may_branch)
            rows.work[row] += search.state[0].work
            if outcome == FOUND:
                read_point(search, rows.anchor[row], rows.point[row])
                rows.outcome[row] = FOUND
                return
            if outcome != PROVED:
                rows.outcome[row] = OPEN


@kernel
def load_case(
    packed: PackedNodes,
    scaling: Scaling,
    pruning: Pruning,
    search: Search,
    rows: Rows,
    row: int,
    case: int,
    lower: Ints,
    upper: Ints,
    start: Ints,
) -> bool:
    """False, with nothing loaded, if each tree's best leaf falls short."""
    plus, minus, constant = rows.plus[row, case], rows.minus[row, case], rows.constant[row, case]
    n_splits, n_roots, constant, bound = score_leaves(
        packed, scaling, plus, minus, constant, np.bool_(True), pruning
    )
    rows.work[row] += n_splits
    if bound < 0:
        if search.writes_proof:
            write_step(search, whole(BOUND), whole(0))
        return False
    rows.splits[row] = max(rows.splits[row], n_splits - 1)
    load_query(
        search,
        pruning.splits[:n_splits],
        pruning.roots[:n_roots],
        constant,
        rows.doubt[row, case],
        lower,
        upper,
        start,
    )
    return True
