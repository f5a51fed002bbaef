"""The bound: the Lagrangian dual of the MILP, lowered by subgradient steps.

Each side of each cut has a price of zero or more (`ladders` has the details). A tree picks its own
leaf and pays for the sides that it lies on. A column picks its own cell and collects the price of
every side that the cell lies on. A real point's trees never pay more than its columns collect, so the
best that they can do apart bounds the margin, whatever the prices. It is all integers, so the bound
has no rounding error.
"""

from typing import Any

import numpy as np

from boxwood.arrays import Record
from boxwood.backends.box.budget import best_cells_on_a_budget, spending
from boxwood.backends.box.ladders import set_levels
from boxwood.backends.box.state import FOUND, NO_RUNG, OPEN, PROVED, Box, Search
from boxwood.compiled import kernel
from boxwood.query.margins import SUM_BITS
from boxwood.query.query import END, total_gain

_HIGHEST_PRICE = 1 << SUM_BITS
_MOMENTUM = 0.65
_OVERSHOOT = 0.15
_STRIDE_AFTER_GAIN, _STRIDE_AFTER_LOSS = 1.1, 0.85
_ROUNDS_BEFORE_STALLING, _ROUNDS_WORTH_WAITING = 4, 20
_CREDIT_FOR_A_VISIT = 0.2
_CREDIT_WHEN_AGREED = 0.5


@kernel
def improve_prices(search: Search, box: Box, rounds: int) -> int:
    """Lower the box's bound. Leaves the columns' pick in `point`, and credit on the cuts that matter."""
    state, frame = search.state[0], box.frame
    n_moving: Any = np.int64(0)  # a literal 0 would make Numba compile each callee twice
    for rung in box.rungs:
        if rung.price[0] | rung.price[1] and not _is_moving(search, rung.ladder, n_moving):
            n_moving = _let_move(search, box, rung.ladder, n_moving)
            set_levels(box.rungs, rung.ladder)
    for round_ in range(rounds):
        gap = frame.constant + _best_paths(box) + _best_cells(search, box, n_moving)
        state.work += 2 * len(box.splits) + 16 * len(box.roots)
        if gap < 0 or (len(box.roots) == 0 and frame.constant < 0):
            return PROVED
        _note_progress(frame, gap)
        affordable = len(box.roots) == 0 or not state.has_costs or spending(search) <= state.budget
        if affordable and frame.constant + total_gain(box.splits, box.roots, search.point) >= 0:
            return FOUND
        n_moving = _follow_best_paths(search, box, n_moving)
        if frame.is_stalled or round_ == rounds - 1:  # the last gap must describe the prices that are kept
            break
        _step(search, box, n_moving)
    return OPEN


@kernel
def _note_progress(frame: Record, gap: int) -> None:
    """Steps aim at a gap of zero. Where that is out of reach they overshoot, so shorten them, or give up."""
    if frame.rounds == 0:
        frame.first_gap, frame.best_gap, frame.stride = gap, gap, 1.0
    else:
        frame.stride = min(
            1.0, frame.stride * (_STRIDE_AFTER_GAIN if gap < frame.gap else _STRIDE_AFTER_LOSS)
        )
    frame.gap, frame.best_gap, frame.rounds = gap, min(gap, frame.best_gap), frame.rounds + 1
    gain_a_round = (frame.first_gap - frame.best_gap) / frame.rounds
    frame.is_stalled = (
        frame.rounds >= _ROUNDS_BEFORE_STALLING and gain_a_round * _ROUNDS_WORTH_WAITING < frame.best_gap
    )


@kernel
def worth(box: Box, index: int, side: int) -> int:
    """What a tree can still get by taking this side."""
    split = box.splits[index]
    toll = box.rungs[split.rung[side]].level[side] - box.rungs[split.reached[side]].level[side]
    return box.splits[split.child[side]].best + split.gain[side] - toll  # type: ignore[no-any-return]


@kernel
def _best_paths(box: Box) -> int:
    for index in range(1, len(box.splits)):
        box.splits[index].best = max(worth(box, index, 0), worth(box, index, 1))
    total = 0
    for root in box.roots:
        total += box.splits[root].best
    return total


@kernel
def _best_cells(search: Search, box: Box, n_moving: int) -> int:
    steps, total = search.steps, 0
    for moving in search.moving[:n_moving]:
        total += box.rungs[moving.first].level[0]
        for index in range(moving.first, moving.end):
            steps[box.rungs[index].cut] += box.rungs[index].price[1] - box.rungs[index].price[0]
    if search.state[0].has_costs:
        return total + best_cells_on_a_budget(search, box)
    for column in range(len(box.ranges)):
        previous, best_cell = search.point[column], np.int64(box.ranges[column].low)
        income = best = 0
        for cut in range(box.ranges[column].low, box.ranges[column].high):
            income += steps[cut]
            steps[cut] = 0
            if income + (cut < previous) > best:  # on a tie, stay near the previous pick
                best, best_cell = income, np.int64(cut) + 1
        search.point[column] = best_cell
        total += best
    return total


@kernel
def _follow_best_paths(search: Search, box: Box, n_moving: int) -> int:
    """Note the sides that each tree's best path takes, and what it would lose without them."""
    gap = box.frame.gap
    for index in box.roots:
        while index != END:
            split = box.splits[index]
            left, right = worth(box, index, 0), worth(box, index, 1)
            allowed = np.uint32(search.point[split.column] > split.cut)
            side = allowed if left == right else np.uint32(right > left)
            rung = box.rungs[split.rung[side]]
            credit = rung.level[side] + min(gap, abs(left - right)) + _CREDIT_FOR_A_VISIT * gap
            search.credit[split.cut, side] += credit * (_CREDIT_WHEN_AGREED if side == allowed else 1.0)
            if side != allowed and not _is_moving(search, rung.ladder, n_moving):
                n_moving = _let_move(search, box, rung.ladder, n_moving)
            if _is_moving(search, rung.ladder, n_moving):
                search.moving[search.moving_slot[rung.ladder]].taken[side] = split.rung[side]
            index = split.child[side]
    return n_moving


@kernel
def _is_moving(search: Search, ladder: int, n_moving: int) -> bool:
    # Stale slots fail this test, so they never have to be cleared.
    return search.moving_slot[ladder] < n_moving and search.moving[search.moving_slot[ladder]].first == ladder  # type: ignore[no-any-return]


@kernel
def _let_move(search: Search, box: Box, ladder: int, n_moving: int) -> int:
    """Most prices stay at zero, so only the ladders on this list are looked at."""
    moving, search.moving_slot[ladder] = search.moving[n_moving], n_moving
    moving.first, moving.end, moving.taken[0], moving.taken[1] = (
        ladder,
        box.rungs[ladder].end,
        len(box.rungs),
        NO_RUNG,
    )
    for index in range(moving.first, moving.end):
        box.rungs[index].direction[0] = box.rungs[index].direction[1] = 0
    return n_moving + 1


@kernel
def _step(search: Search, box: Box, n_moving: int) -> None:
    """Raise the price of sides that trees took; lower it for those that columns collected on."""
    length, momentum = np.float32(0), np.float32(_MOMENTUM)
    for moving in search.moving[:n_moving]:
        pick = search.point[box.rungs[moving.first].column]
        for index in range(moving.first, moving.end):
            rung = box.rungs[index]
            for side in range(2):
                taken = index >= moving.taken[0] if side == 0 else index <= moving.taken[1]
                direction = (
                    np.float32(np.int32(taken) - np.int32((pick > rung.cut) == side))
                    + momentum * rung.direction[side]
                )
                rung.direction[side] = max(direction, np.float32(0)) if rung.price[side] == 0 else direction
                length += rung.direction[side] ** 2
        moving.taken[0], moving.taken[1] = len(box.rungs), NO_RUNG
    frame = box.frame
    size = frame.stride * (frame.best_gap + 1 + _OVERSHOOT * frame.first_gap) / max(length, 1.0)
    for moving in search.moving[:n_moving]:
        for index in range(moving.first, moving.end):
            rung = box.rungs[index]
            for side in range(2):
                rung.price[side] = min(
                    max(rung.price[side] + np.int64(size * rung.direction[side]), 0), _HIGHEST_PRICE
                )
        set_levels(box.rungs, moving.first)
        search.state[0].work += 4 * np.int64(moving.end - moving.first)
