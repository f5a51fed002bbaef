"""The box search as a writer of proofs, for rows that are known to hold."""

from collections.abc import Callable, Iterator

import numpy as np

from boxwood.arrays import Ints
from boxwood.backends.base import Deadline, Status
from boxwood.backends.box.batch import SLICE_WORK, Rows, decide_row, searches_for
from boxwood.backends.box.incremental import BoxSolver
from boxwood.backends.box.state import PROVED, Search
from boxwood.compiled import entry_point
from boxwood.model.ensemble import PackedNodes
from boxwood.query.box import Margin
from boxwood.query.trees.margins import Scaling
from boxwood.query.trees.proofs import Proof
from boxwood.query.trees.pruning import Pruning, TreeBatch


def prove_rows(batch: TreeBatch, new_deadline: Callable[[], Deadline]) -> Iterator[tuple[int, Proof | str]]:
    """Each row with the proofs of all its cases, in order, or with why there are none."""
    pruner, waiting, rows = (
        batch.pruner,
        batch.rows,
        Rows.of(batch, new_deadline().remaining(), may_branch=True),
    )
    if pruner.holes.columns:  # a batch's boxes have no holes, and without them a row may not hold
        yield from ((row, _prove_row(batch, row, new_deadline())) for row in waiting.tolist())
        return
    search, ends = (
        searches_for(batch, rows)[0].with_proof(pruner.pruning.node_of),
        np.zeros((len(waiting) + 1, 2), np.int64),
    )
    while len(waiting):
        pruner.forget()
        count = _prove_rows(
            pruner.ensemble.packed, pruner.margins.scaling, pruner.pruning, search, rows, waiting, ends
        )
        (steps, multipliers), tried, waiting = search.take_proof(), waiting[:count].tolist(), waiting[count:]
        for row, (step, multiplier), (end, last) in zip(
            tried, ends[:count].tolist(), ends[1 : count + 1].tolist(), strict=True
        ):
            if rows.outcome[row] == PROVED:
                yield row, Proof(steps[step:end], multipliers[multiplier:last])
            else:
                yield row, _prove_row(batch, row, new_deadline())


def _prove_row(batch: TreeBatch, row: int, deadline: Deadline) -> Proof | str:
    pruner, box, pieces = batch.pruner, batch.boxes.row(row), []
    for case in zip(*(part[row].tolist() for part in batch.margins), strict=True):
        query = pruner.query(box, Margin(*case))
        answer = BoxSolver(query, source=pruner.nodes_of(query)).solve(deadline)
        if answer.status is not Status.NONE:
            return answer.reason
        pieces += answer.proof
    return Proof(*(np.concatenate(own, dtype=own[0].dtype) for own in zip(*pieces, strict=True)))


@entry_point
def _prove_rows(
    packed: PackedNodes,
    scaling: Scaling,
    pruning: Pruning,
    search: Search,
    rows: Rows,
    which: Ints,
    ends: Ints,
) -> int:
    """Work through the rows until a slice of work is spent. `ends` gets where each one's proof ends."""
    state, done, work = search.state[0], 0, 0
    while done < len(which) and work < SLICE_WORK and 2 * state.n_steps < len(search.steps):
        decide_row(packed, scaling, pruning, search, rows, which[done])
        done, work = done + 1, work + rows.work[which[done]]
        ends[done, 0], ends[done, 1] = state.n_steps, state.n_multipliers
    return done
