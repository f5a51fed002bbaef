"""Branch and bound over boxes."""

from boxwood.backends.box.budget import shop
from boxwood.backends.box.climb import climb
from boxwood.backends.box.divide import choose_division, clear_credit, enter_half
from boxwood.backends.box.ladders import build_ladders
from boxwood.backends.box.prices import improve_prices
from boxwood.backends.box.state import (
    FOUND,
    GAVE_UP,
    OPEN,
    OUT_OF_SPACE,
    PROVED,
    UNDIVIDED,
    Search,
    box_at,
    whole_box,
)
from boxwood.compiled import entry_point, kernel

_ROUNDS_AT_ROOT = 40
_ROUNDS_AT_A_TIME = 13
_BOXES_BETWEEN_WALKS = 50


@entry_point
def advance(search: Search, work_limit: int, may_divide: bool) -> int:
    """Search on until the query is decided or the work done reaches the limit.

    FOUND: `search.point` is a solution. PROVED: the box holds none.
    OPEN: call again with a higher limit. GAVE_UP: deciding it would take a division.
    """
    state = search.state[0]
    while state.depth >= 0:
        if state.work >= work_limit:
            return OPEN
        frame, at_root = search.frames[state.depth], state.depth == 0
        is_undivided = frame.sides_left == UNDIVIDED
        if is_undivided and (at_root or state.boxes % _BOXES_BETWEEN_WALKS == 0) and _walk(search):
            return FOUND
        if at_root and frame.end_rung == 0:  # not sooner: most queries end with the first walk
            build_ladders(search, whole_box(search))
        box = box_at(search, state.depth)
        if is_undivided:
            outcome = improve_prices(search, box, _ROUNDS_AT_A_TIME)
            if outcome == OPEN and (frame.is_stalled or not at_root or frame.rounds >= _ROUNDS_AT_ROOT):
                choose_division(search, box)
            clear_credit(search, box)
            if outcome == FOUND:
                if not state.has_costs:
                    _walk(search)  # away from any near-tie
                return FOUND
            if outcome == PROVED:
                state.depth -= 1
            elif frame.sides_left > 0 and not may_divide:
                return FOUND if _walk(search) else GAVE_UP
        elif frame.sides_left > 0:
            if enter_half(search, box) == OUT_OF_SPACE:
                return OUT_OF_SPACE
            frame.side, frame.sides_left = 1 - frame.side, frame.sides_left - 1
        else:
            state.depth -= 1
    return PROVED


@kernel
def _walk(search: Search) -> bool:
    """Improve the point greedily, anywhere inside the limits. Is it then a solution?"""
    box = whole_box(search)
    for column in range(len(box.ranges)):
        search.point[column] = min(max(search.point[column], box.ranges[column].low), box.ranges[column].high)
    return shop(search) if search.state[0].has_costs else climb(search, box)
