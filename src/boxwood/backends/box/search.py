"""Branch and bound over boxes."""

from boxwood.backends.box.budget import shop
from boxwood.backends.box.climb import climb
from boxwood.backends.box.divide import choose_division, clear_credit, enter_half
from boxwood.backends.box.prices import improve_prices
from boxwood.backends.box.state import FOUND, GAVE_UP, OPEN, OUT_OF_SPACE, PROVED, Search, box_at, whole_box
from boxwood.compiled import entry_point, kernel

_ROUNDS_AT_ROOT = 40
_ROUNDS_BETWEEN_CLIMBS = 10
_ROUNDS_IN_HALF = 8


@entry_point
def advance(search: Search, work_limit: int, may_divide: bool) -> int:
    """Search on until the query is decided or the work done reaches the limit.

    FOUND: `search.point` has a margin of zero or more. PROVED: no point in the box has.
    OPEN: call again with a higher limit. GAVE_UP: deciding it would take a division.
    """
    state = search.state[0]
    while state.depth >= 0:
        if state.work >= work_limit:
            return OPEN
        box = box_at(search, state.depth)
        frame, at_root = box.frame, state.depth == 0
        if frame.sides_left == 0:
            state.depth -= 1
        elif frame.sides_left > 0:
            if enter_half(search, box) == OUT_OF_SPACE:
                return OUT_OF_SPACE
            frame.side, frame.sides_left = 1 - frame.side, frame.sides_left - 1
        else:
            if (at_root or (state.has_costs and state.boxes % int(search.tune[2]) == 0)) and _improve_point(
                search
            ):
                return FOUND
            outcome = improve_prices(search, box, _ROUNDS_BETWEEN_CLIMBS if at_root else int(search.tune[3]))
            if outcome == OPEN and (not at_root or frame.rounds >= search.tune[4]):
                choose_division(search, box)
            clear_credit(search, box)
            if outcome == FOUND:
                if not state.has_costs:
                    climb(search, whole_box(search))
                return FOUND
            if outcome == PROVED:
                state.depth -= 1
            elif frame.sides_left > 0 and not may_divide:
                return GAVE_UP
    return PROVED


@kernel
def _improve_point(search: Search) -> bool:
    if search.state[0].has_costs:
        for column in range(search.state[0].n_columns):
            search.point[column] = min(
                max(search.point[column], search.limits[column].low), search.limits[column].high
            )
        return shop(search)
    return climb(search, whole_box(search))
