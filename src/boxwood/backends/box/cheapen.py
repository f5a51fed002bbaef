"""A greedy search for a solution of low cost, with which a solver can start. It proves nothing."""

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.box.backend import loaded
from boxwood.backends.box.climb import score_moves
from boxwood.backends.box.renumber import read_point
from boxwood.backends.box.state import Search, whole_box
from boxwood.compiled import entry_point
from boxwood.query.query import TreeQuery, total_gain

_MOST_MOVES = 1000


def cheap_solution(query: TreeQuery, start: Ints) -> Ints | None:
    """From `start`, buy margin where it is cheapest until there is enough, and give back what is spare."""
    assert query.cost is not None
    search = loaded(query, start)
    n_columns, n_cells = search.state[0][["n_columns", "n_cells"]]
    # A cell of the search is a run of the query's cells, and costs what the nearest of them does.
    spans, tops = search.ranges[:n_columns], search.query_cell[:n_cells]
    column = np.repeat(search.query_column[:n_columns], spans["high"] - spans["low"] + 1)
    bottoms = np.roll(tops, 1) + 1
    bottoms[spans["low"]] = query.lower[search.query_column[:n_columns]]
    if not _cheapen(search, query.cost[np.clip(query.anchor[column], bottoms, tops)]):
        return None
    point = query.anchor.copy()
    read_point(search, point)
    return point


@entry_point
def _cheapen(search: Search, cost: Floats) -> bool:
    box, point = whole_box(search), search.point
    lacking = search.state[0].doubt - box.frame.constant - total_gain(box.splits, box.roots, point)
    for _ in range(_MOST_MOVES):
        score_moves(search, box)
        best_value, best_column, best_cell, best_change = 0.0, 0, 0, 0
        for column in range(len(box.ranges)):
            change = 0
            for cell in range(np.int64(box.ranges[column].low), np.int64(box.ranges[column].high) + 1):
                change += search.steps[cell]
                search.steps[cell] = 0
                extra = cost[cell] - cost[point[column]]
                if lacking > 0:
                    value = min(change, lacking) / max(extra, 1e-200)
                else:  # of the savings that keep the margin, the one that uses least of it
                    value = -extra / max(1, -change) if change >= lacking else 0.0
                if value > best_value:
                    best_value, best_column, best_cell, best_change = value, column, cell, change
        if best_value == 0:
            break
        point[best_column] = best_cell
        lacking -= best_change
    return lacking <= 0  # type: ignore[no-any-return]
