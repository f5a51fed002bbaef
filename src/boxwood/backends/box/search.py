"""Depth-first branch and bound over boxes."""

from boxwood.backends.box.branch import choose_branch, clear_scores, enter_child
from boxwood.backends.box.budget import greedy_repair
from boxwood.backends.box.climb import climb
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
        if (
            is_unbranched
            and (at_root or state.n_nodes % _NODES_BETWEEN_CLIMBS == 0)
            and _local_search(search)
        ):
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
    return greedy_repair(search) if search.state[0].has_costs else climb(search, node)
