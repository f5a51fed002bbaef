"""Depth-first branch and bound over boxes."""

from boxwood.backends.box.branch import choose_branch, clear_scores, enter_child
from boxwood.backends.box.climb import climb, iterated_climb
from boxwood.backends.box.ladders import build_ladders
from boxwood.backends.box.lagrangian import needs_patience, subgradient_steps
from boxwood.backends.box.proof import has_room_for_a_step, write_multipliers, write_step
from boxwood.backends.box.repair import repair_within_budget
from boxwood.backends.box.state import (
    FOUND,
    GAVE_UP,
    OPEN,
    OUT_OF_SPACE,
    PROVED,
    UNBRANCHED,
    Node,
    Search,
    node_at,
    root_node,
)
from boxwood.compiled import entry_point, inlined, kernel, kernel_if, whole
from boxwood.query.trees.proofs import BOUND, LEFT_FIRST, TIE

_ROUNDS_AT_ROOT = 40
_ROUNDS_A_NODE, _PATIENT_ROUNDS = 13, 25
_SPLITS_AT_A_TIME = 2_000_000  # so that a huge node does not keep Python from its clock
_NODES_BETWEEN_CLIMBS = 50
_WORK_BEFORE_LONG_CLIMBS, _LONGEST_CLIMB, _LONGEST_REPAIR = 2_000_000, 5_000_000, 30_000_000


@entry_point
def advance(search: Search, work_limit: int, may_branch: bool) -> int:
    """Search on until the query is decided or the work done reaches the limit.

    FOUND: `search.point` is a solution. PROVED: the box holds none.
    OPEN: call again with a higher limit. GAVE_UP: deciding it would take a branch.
    """
    state, root = search.state[0], root_node(search)
    state.work_limit = work_limit
    while state.depth >= 0:
        if state.work >= work_limit:
            return OPEN
        frame, at_root = search.frames[state.depth], state.depth == 0
        is_unbranched = frame.sides_left == UNBRANCHED
        if search.writes_proof:
            if not has_room_for_a_step(
                search, frame.end_split - frame.first_split + frame.end_rung - frame.first_rung
            ):
                return OPEN
        elif state.was_narrowed or (is_unbranched and _is_local_search_due(search)):
            outcome = _local_search(search, root)
            if outcome != GAVE_UP:
                return outcome
            state.was_narrowed = False
        if at_root and frame.end_rung == 0:  # not sooner: most queries end with the first climb
            build_ladders(search, root)
        node = node_at(search, state.depth)
        if is_unbranched:
            outcome = _bound_or_branch(search, node)
            if search.writes_proof:
                _write_node(search, node, outcome)
            elif outcome == FOUND:
                if not search.has_costs:
                    climb(search, root)  # away from any near-tie
                return FOUND
            elif frame.sides_left > 0 and not may_branch:
                return FOUND if _local_search(search, root) == FOUND else GAVE_UP
            state.depth -= outcome != OPEN
        elif frame.sides_left > 0:
            outcome = enter_child(search, node)
            if outcome == OUT_OF_SPACE:
                return OUT_OF_SPACE
            if search.writes_proof and outcome == PROVED:
                write_step(search, whole(BOUND), whole(0))
            frame.side, frame.sides_left = 1 - frame.side, frame.sides_left - 1
        else:
            state.depth -= 1
    return PROVED


@inlined
def _bound_or_branch(search: Search, node: Node) -> int:
    """Take some subgradient steps, and choose the node's branch once more are not worth while."""
    frame, rounds = node.frame, _PATIENT_ROUNDS if needs_patience(search) else _ROUNDS_A_NODE
    outcome = subgradient_steps(search, node, max(2, min(rounds, _SPLITS_AT_A_TIME // len(node.splits))))
    if outcome == OPEN and (
        frame.is_stalled or frame.rounds >= (rounds if search.state[0].depth else _ROUNDS_AT_ROOT)
    ):
        choose_branch(search, node)
    clear_scores(search, node)
    return outcome


@kernel_if("writes_proof")
def _write_node(search: Search, node: Node, outcome: int) -> None:
    frame = node.frame
    if outcome != OPEN:
        write_step(search, BOUND if outcome == PROVED else TIE, whole(0))
    elif frame.sides_left > 0:
        write_step(search, LEFT_FIRST + frame.side, whole(search.query_cell[frame.cut]))
    else:
        return
    write_multipliers(search, node)


@kernel
def _is_local_search_due(search: Search) -> bool:
    """A search that has gone on for a while also spends a small share of its work on a long climb."""
    state = search.state[0]
    if state.work > max(_WORK_BEFORE_LONG_CLIMBS, 2 * state.climbs_until):
        state.climbs_until = state.work + min(
            state.work // 4, _LONGEST_REPAIR if search.has_costs else _LONGEST_CLIMB
        )
    return state.depth == 0 or state.n_nodes % _NODES_BETWEEN_CLIMBS == 0 or state.work < state.climbs_until


@inlined
def _local_search(search: Search, node: Node) -> int:
    """Improve the point greedily, anywhere inside the limits."""
    for column in range(len(node.ranges)):
        span = node.ranges[column]
        search.point[column] = min(max(whole(search.point[column]), whole(span.low)), whole(span.high))
    return repair_within_budget(search, node) if search.has_costs else iterated_climb(search, node)
