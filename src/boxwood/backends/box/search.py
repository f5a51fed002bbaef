"""Depth-first branch and bound over boxes."""

from boxwood.backends.box.branch import choose_branch, clear_scores, enter_child
from boxwood.backends.box.budget import greedy_repair
from boxwood.backends.box.climb import iterated_climb
from boxwood.backends.box.ladders import build_ladders
from boxwood.backends.box.lagrangian import subgradient_steps
from boxwood.backends.box.state import (
    FOUND,
    GAVE_UP,
    OPEN,
    OUT_OF_SPACE,
    PROVED,
    UNBRANCHED,
    Search,
    node_at,
    root_node,
)
from boxwood.compiled import entry_point, kernel

_ROUNDS_AT_ROOT = 40
_ROUNDS_AT_A_TIME = 13
_NODES_BETWEEN_CLIMBS = 50
_WORK_BEFORE_LONG_CLIMBS, _LONGEST_CLIMB = 500_000, 5_000_000


@entry_point
def advance(search: Search, work_limit: int, may_branch: bool) -> int:
    """Search on until the query is decided or the work done reaches the limit.

    FOUND: `search.point` is a solution. PROVED: the box holds none.
    OPEN: call again with a higher limit. GAVE_UP: deciding it would take a branch.
    """
    state = search.state[0]
    while state.depth >= 0:
        if state.work >= work_limit:
            return OPEN
        frame, at_root = search.frames[state.depth], state.depth == 0
        is_unbranched = frame.sides_left == UNBRANCHED
        climbs = at_root or state.n_nodes % _NODES_BETWEEN_CLIMBS == 0 or _is_climb_due(search)
        if is_unbranched and climbs and _local_search(search):
            return FOUND
        if at_root and frame.end_rung == 0:  # not sooner: most queries end with the first climb
            build_ladders(search, root_node(search))
        node = node_at(search, state.depth)
        if is_unbranched:
            outcome = subgradient_steps(search, node, _ROUNDS_AT_A_TIME)
            if outcome == OPEN and (frame.is_stalled or not at_root or frame.rounds >= _ROUNDS_AT_ROOT):
                choose_branch(search, node)
            clear_scores(search, node)
            if outcome == FOUND:
                if not state.has_costs:
                    _local_search(search)  # away from any near-tie
                return FOUND
            if outcome == PROVED:
                state.depth -= 1
            elif frame.sides_left > 0 and not may_branch:
                return FOUND if _local_search(search) else GAVE_UP
        elif frame.sides_left > 0:
            if enter_child(search, node) == OUT_OF_SPACE:
                return OUT_OF_SPACE
            frame.side, frame.sides_left = 1 - frame.side, frame.sides_left - 1
        else:
            state.depth -= 1
    return PROVED


@kernel
def _local_search(search: Search) -> bool:
    """Improve the point greedily, anywhere inside the limits. Is it then a solution?"""
    node = root_node(search)
    for column in range(len(node.ranges)):
        search.point[column] = min(
            max(search.point[column], node.ranges[column].low), node.ranges[column].high
        )
    state = search.state[0]
    if state.has_costs:
        return greedy_repair(search)
    is_long = _is_climb_due(search)
    is_found = iterated_climb(search, node, state.work + is_long * min(state.work // 4, _LONGEST_CLIMB))
    if is_long:
        state.climbed_at = state.work
    return is_found


@kernel
def _is_climb_due(search: Search) -> bool:
    """A search that has gone on for a while spends a small share of its work on a long climb."""
    state = search.state[0]
    return not state.has_costs and state.work > max(_WORK_BEFORE_LONG_CLIMBS, 2 * state.climbed_at)
