"""Between a query's numbering of columns and cells and the search's, which has no unused ones."""

import numpy as np

from boxwood.arrays import Array, Floats, Ints
from boxwood.backends.box.state import NO_MARGIN, UNBRANCHED, Search
from boxwood.compiled import entry_point, kernel, unsigned, whole


@entry_point
def load_query(
    search: Search,
    splits: Array,
    roots: Ints,
    constant: int,
    doubt: int,
    lower: Ints,
    upper: Ints,
    anchor: Ints,
) -> None:
    """Put the query's box at the bottom of the stack, and the point at its anchor."""
    for index in range(1, len(splits)):
        search.search_cell[splits[index].cut] = 1
    n_columns = n_cells = 0
    for column in range(len(lower)):
        first = start = n_cells
        for cell in range(unsigned(max(lower[column], 0)), unsigned(max(upper[column], 0))):
            if search.search_cell[cell]:
                search.search_cell[cell], search.query_cell[n_cells] = n_cells, cell
                n_cells += 1
                start += cell < anchor[column]
        if n_cells > first:
            search.query_cell[n_cells] = upper[column]
            search.query_column[n_columns], search.search_column[column] = column, n_columns
            search.ranges[n_columns].low, search.ranges[n_columns].high = first, n_cells
            search.limits[n_columns], search.point[n_columns] = search.ranges[n_columns], start
            n_columns += 1
            n_cells += 1

    for index in range(len(splits)):
        source, split = splits[index], search.splits[index]
        split.column, split.cut = search.search_column[source.column], search.search_cell[source.cut]
        for side in range(2):
            split.child[side], split.gain[side], split.leaf[side] = source.child[side], source.gain[side], 0
        split.best = 0
    for cell in range(n_cells):
        search.search_cell[search.query_cell[cell]] = 0
    for tree in range(len(roots)):
        search.roots[tree] = roots[tree]

    state, frame = search.state[0], search.frames[0]
    state.depth, state.n_columns, state.n_cells, state.doubt = 0, n_columns, n_cells, doubt
    state.work, state.n_nodes, state.overspent = len(splits), 1, 0.0
    state.climbs_until, state.seed, state.was_narrowed = 0, 1, False
    frame.first_split, frame.end_split, frame.first_root, frame.end_root = 0, len(splits), 0, len(roots)
    frame.constant, frame.rounds, frame.sides_left = constant, 0, UNBRANCHED
    frame.first_rung = frame.end_rung = 0


@entry_point
def load_costs(search: Search, cost: Floats, anchor: Ints, budget: float) -> None:
    """A cell of the search is a run of the query's cells, and costs what the nearest of them does."""
    count_changes(search, anchor)
    search.state[0].budget = budget
    for column in range(search.state[0].n_columns):
        nearest, span = anchor[search.query_column[column]], search.ranges[column]
        for cell in range(whole(span.low), whole(span.high) + 1):
            search.cost[cell] = cost[min(nearest, search.query_cell[cell])]
            nearest = max(nearest, search.query_cell[cell] + 1)


@kernel
def count_changes(search: Search, anchor: Ints) -> None:
    """Let each column that leaves the anchor cost 1, with no budget."""
    search.state[0].budget, search.state[0].best_margin, search.state[0].stale_rounds = np.inf, NO_MARGIN, 0
    for column in range(search.state[0].n_columns):
        low, high = whole(search.ranges[column].low), whole(search.ranges[column].high)
        home = low
        for cell in range(low, high + 1):
            search.cost[cell] = 1.0
            home += search.query_cell[cell] < anchor[search.query_column[column]]
        search.anchor[column], search.best_point[column], search.cost[home] = home, home, 0.0


@entry_point
def read_point(search: Search, anchor: Ints, point: Ints) -> None:
    """Of the query's points that are the search's, the nearest to the anchor."""
    for column in range(len(point)):
        point[column] = anchor[column]
    for column in range(search.state[0].n_columns):
        cell, target = search.point[column], search.query_column[column]
        point[target] = min(point[target], search.query_cell[cell])
        if cell > search.ranges[column].low:
            point[target] = max(point[target], search.query_cell[cell - 1] + 1)


@entry_point
def narrow_limits(search: Search, lower: Ints, upper: Ints) -> None:
    """Go on, after FOUND, inside a smaller box. What has been proved stays proved."""
    for column in range(search.state[0].n_columns):
        search.best_point[column] = search.point[column]
        limit, target = search.limits[column], search.query_column[column]
        while search.query_cell[limit.low] < lower[target]:
            limit.low += 1
        while limit.high > limit.low and search.query_cell[limit.high - 1] >= upper[target]:
            limit.high -= 1
    search.state[0].was_narrowed, search.state[0].best_margin = True, NO_MARGIN
    # The box in which the point was found is searched again, as the only half of itself.
    frame = search.frames[search.state[0].depth]
    frame.column, frame.cut, frame.side, frame.sides_left = 0, search.state[0].n_cells, 0, 1


@entry_point
def raise_cutoff(search: Search, amount: int) -> None:
    """With `narrow_limits`: from now on, a solution's one margin must be higher by this much."""
    for frame in search.frames[: search.state[0].depth + 1]:
        frame.constant -= amount
        frame.gap -= amount
        if frame.rounds and frame.gap < 0:
            frame.sides_left = 0
