"""Decides many rows in one compiled loop, so that an easy row costs no Python."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from boxwood.arrays import Ints
from boxwood.backends.base import BatchAnswer
from boxwood.backends.box.incremental import WORK_A_SECOND
from boxwood.backends.box.renumber import load_query, read_point
from boxwood.backends.box.search import advance
from boxwood.backends.box.state import FOUND, OPEN, PROVED, Search
from boxwood.compiled import entry_point
from boxwood.model.ensemble import PackedNodes
from boxwood.query.box import Box
from boxwood.query.trees.margins import Scaling
from boxwood.query.trees.pruning import Pruning, TreeBatch, prune_to_box, score_leaves

_SLICE_WORK = WORK_A_SECOND // 25
_LONGEST_ROW_SECONDS = 0.2
_MOST_SPLITS = 1 << 22
_MOST_DEPTH = 64


class _Cases(NamedTuple):
    """Rows x cases: each query's sums, constant and doubt."""

    plus: Ints
    minus: Ints
    constant: Ints
    doubt: Ints


class _Outcomes(NamedTuple):
    """One entry a row. The points start at the anchors."""

    outcome: Ints
    point: Ints
    work: Ints
    splits: Ints
    """In the largest query that each tree's best leaf did not decide."""


def solve_batch(batch: TreeBatch, seconds: float, *, may_branch: bool) -> Iterator[BatchAnswer]:
    """A slice of the rows at a time, each of which gets a share of its time in proportion to its work."""
    pruner, boxes, rows, (plus, minus, lead) = batch.pruner, batch.boxes, batch.rows, batch.margins
    packed, n_splits = pruner.ensemble.packed, len(pruner.pruning.splits)
    depth = min(_MOST_DEPTH, max(2, _MOST_SPLITS // n_splits))
    search = Search.allocate(
        n_splits, len(packed.roots), boxes.anchor.shape[1], len(pruner.ensemble.cell_top), depth
    )
    parts = (plus, minus, pruner.margins.constant(plus, minus, lead), pruner.margins.doubt(plus, minus))
    cases = _Cases(*(np.array(part, dtype=np.int64, order="C") for part in parts))
    work, splits = np.zeros((2, len(boxes.anchor)), dtype=np.int64)
    outcomes = _Outcomes(np.full(len(work), OPEN), boxes.anchor.copy(), work, splits)
    row_work = int(min(seconds, _LONGEST_ROW_SECONDS) * WORK_A_SECOND)
    decide = partial(_decide_rows, packed, pruner.margins.scaling, boxes, cases, row_work, may_branch)
    if not cast(Any, _decide_rows).signatures:  # compile before any clock starts
        decide(rows[:0], pruner.pruning, search, outcomes)
    while len(rows):
        started = time.perf_counter()
        pruner.forget()
        tried, rows = np.split(rows, [decide(rows, pruner.pruning, search, outcomes)])
        times = (time.perf_counter() - started) * work[tried] / max(1, work[tried].sum())
        outcome = outcomes.outcome[tried]
        found = outcome == FOUND
        yield BatchAnswer(tried, outcome == PROVED, found, outcomes.point[tried[found]], times, splits[tried])


@entry_point
def _decide_rows(
    packed: PackedNodes,
    scaling: Scaling,
    boxes: Box,
    cases: _Cases,
    row_work: int,
    may_branch: bool,
    rows: Ints,
    pruning: Pruning,
    search: Search,
    outcomes: _Outcomes,
) -> int:
    """Work through `rows` until a slice of work is spent, and return how many were tried.

    A row that needs more than `row_work` stays OPEN.
    """
    total_work = _SLICE_WORK
    for done, row in enumerate(rows):
        if total_work <= 0:
            return done
        lower, upper = boxes.lower[row], boxes.upper[row]
        work = prune_to_box(packed, lower, upper, pruning)
        outcome = PROVED
        for case in range(cases.plus.shape[1]):
            n_splits, n_roots, constant, bound = score_leaves(
                packed,
                scaling,
                cases.plus[row, case],
                cases.minus[row, case],
                cases.constant[row, case],
                np.bool_(True),
                pruning,
            )
            work += n_splits
            if bound < 0:
                continue
            splits, roots, doubt = pruning.splits[:n_splits], pruning.roots[:n_roots], cases.doubt[row, case]
            load_query(search, splits, roots, constant, doubt, lower, upper, boxes.anchor[row])
            answer = advance(search, row_work - work, may_branch)
            work += search.state[0].work
            outcomes.splits[row] = max(outcomes.splits[row], n_splits - 1)
            if answer == FOUND:
                read_point(search, outcomes.point[row])
                outcome = FOUND
                break
            if answer != PROVED:
                outcome = OPEN
        outcomes.outcome[row], outcomes.work[row] = outcome, work
        total_work -= work
    return len(rows)
