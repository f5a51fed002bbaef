"""Local search for a solution within a budget."""

import numpy as np

from boxwood.backends.box.budget import cheapest_cell, spending
from boxwood.backends.box.climb import margin_of_point, random_number, score_moves
from boxwood.backends.box.state import FOUND, GAVE_UP, NO_MARGIN, OPEN, ROOT, Node, Search, root_node
from boxwood.compiled import entry_point, kernel, kernel_if, unsigned, whole

_MOST_UNDONE = 3
_ROUNDS_BEFORE_MOVING_ON = 10


@entry_point
def greedy_repair(search: Search) -> int:
    """Make the moves with the most gain for their cost until the margin is reached, then undo needless ones.

    FOUND if the point is then a solution, and OPEN if the work ran out first.
    """
    node, state = root_node(search), search.state[0]
    while True:
        lacking = state.doubt - margin_of_point(search, node, ROOT)
        if not _make_best_move(search, node, lacking, np.inf):
            return FOUND if lacking <= 0 and spending(search) <= state.budget else GAVE_UP
        if state.work >= state.work_limit:
            return OPEN


@kernel_if("has_costs")
def repair_within_budget(search: Search, node: Node) -> int:
    """Repair the point. Failing that, undo some of the best point's changes and make others, again and again.

    This is iterated greedy (Ruiz and Stützle, 2007).
    """
    outcome = greedy_repair(search)
    if outcome != GAVE_UP:
        return outcome
    state, point, best_point = search.state[0], search.point, search.best_point
    while state.work < state.climbs_until:
        if state.work >= state.work_limit:
            return OPEN
        for column in range(len(node.ranges)):
            span = node.ranges[column]
            point[column] = min(max(whole(best_point[column]), whole(span.low)), whole(span.high))
        n_undone, margin = 1 + random_number(state) % _MOST_UNDONE, NO_MARGIN
        while (n_undone > 0 or spending(search) > state.budget) and _undo_a_change(search, node):
            n_undone -= 1
        for _ in range(2):  # first without the columns that were undone
            margin = margin_of_point(search, node, ROOT)
            while margin < state.doubt and _make_best_move(
                search, node, state.doubt - margin, state.budget - spending(search)
            ):
                margin = margin_of_point(search, node, ROOT)
            for column in range(len(node.ranges)):
                search.is_tabu[column] = False
        state.stale_rounds += 1
        if margin >= state.best_margin or state.stale_rounds > _ROUNDS_BEFORE_MOVING_ON:
            state.stale_rounds *= (
                margin == state.best_margin and state.stale_rounds <= _ROUNDS_BEFORE_MOVING_ON
            )
            state.best_margin = margin
            for column in range(len(node.ranges)):
                best_point[column] = point[column]
        if margin >= state.doubt and spending(search) <= state.budget:
            return FOUND
    return GAVE_UP


@kernel
def _undo_a_change(search: Search, node: Node) -> bool:
    """One at random, if there is one. The dearer it is, the likelier."""
    chosen, total = -1, 0.0
    for column in range(len(node.ranges)):
        extra = search.cost[search.point[column]] - search.cost[cheapest_cell(search, node.ranges, column)]
        if extra > 0:
            total += extra
            chosen = column if random_number(search.state[0]) * total <= extra * 2**31 else chosen
    search.state[0].work += len(node.ranges)
    if chosen >= 0:
        search.point[chosen], search.is_tabu[chosen] = cheapest_cell(search, node.ranges, chosen), True
    return chosen >= 0


@kernel
def _make_best_move(search: Search, node: Node, lacking: int, spare: float) -> bool:
    """Towards the margin, for at most `spare`, or else a saving that keeps it. Is there one?"""
    point, cost = search.point, search.cost
    score_moves(search, node)
    best_value, best_column, best_cell = 0.0, 0, 0
    for column in range(len(node.ranges)):
        change, spent = 0, cost[point[column]]
        for cell in range(whole(node.ranges[column].low), whole(node.ranges[column].high) + 1):
            change += search.move_gain[unsigned(cell)]
            search.move_gain[unsigned(cell)] = 0
            if lacking > 0 and change > 0 and cost[unsigned(cell)] - spent <= spare:
                value = min(change, lacking) / max(cost[unsigned(cell)] - spent, 1e-200)
            elif lacking <= 0 and change >= lacking:  # of the savings, the one that uses least margin
                value = (spent - cost[unsigned(cell)]) / max(1, -change)
            else:
                continue
            if value > best_value and not search.is_tabu[column]:
                best_value, best_column, best_cell = value, column, cell
    if best_value > 0:
        point[best_column] = best_cell
    return best_value > 0
