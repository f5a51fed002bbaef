"""Decides many rows in one compiled loop, so that an easy row costs no Python."""

from typing import NamedTuple

import numpy as np

from boxwood.arrays import Ints
from boxwood.backends.box.renumber import load_query, read_point
from boxwood.backends.box.search import advance
from boxwood.backends.box.state import FOUND, OPEN, PROVED, Search
from boxwood.compiled import entry_point
from boxwood.model.ensemble import Forest
from boxwood.query.cells import CellBox
from boxwood.query.margins import Scaling
from boxwood.query.restrict import Pruning, prune_to_box, score_leaves


class Duels(NamedTuple):
    """For each row and each rival, in the order to try them: the query's sums, constant and doubt."""

    plus: Ints
    minus: Ints
    constant: Ints
    doubt: Ints


class Swept(NamedTuple):
    """One entry a row. The points start at the anchors."""

    outcome: Ints
    point: Ints
    work: Ints
    splits: Ints
    """In the largest query that each tree's best leaf did not decide."""


@entry_point
def sweep(
    forest: Forest,
    scaling: Scaling,
    boxes: CellBox,
    duels: Duels,
    rows: Ints,
    row_work: int,
    total_work: int,
    may_divide: bool,
    pruning: Pruning,
    search: Search,
    swept: Swept,
) -> int:
    """Work through `rows` until `total_work` is spent, and return how many were tried.

    A row that needs more than `row_work` stays OPEN.
    """
    for done, row in enumerate(rows):
        if total_work <= 0:
            return done
        lower, upper = boxes.lower[row], boxes.upper[row]
        work = prune_to_box(forest, lower, upper, pruning)
        outcome = PROVED
        for rival in range(duels.plus.shape[1]):
            n_splits, n_roots, constant, bound = score_leaves(
                forest,
                scaling,
                duels.plus[row, rival],
                duels.minus[row, rival],
                duels.constant[row, rival],
                np.bool_(True),
                pruning,
            )
            work += n_splits
            if bound < 0:
                continue
            splits, roots, doubt = pruning.splits[:n_splits], pruning.roots[:n_roots], duels.doubt[row, rival]
            load_query(search, splits, roots, constant, doubt, lower, upper, boxes.anchor[row])
            answer = advance(search, row_work - work, may_divide)
            work += search.state[0].work
            swept.splits[row] = max(swept.splits[row], n_splits - 1)
            if answer == FOUND:
                read_point(search, swept.point[row])
                outcome = FOUND
                break
            if answer != PROVED:
                outcome = OPEN
        swept.outcome[row], swept.work[row] = outcome, work
        total_work -= work
    return len(rows)
