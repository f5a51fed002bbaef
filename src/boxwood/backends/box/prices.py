"""The bound: the Lagrangian dual of Kantchelian's MILP, improved by subgradient steps.

Each side of each split has a price of zero or more. A tree picks its own path and pays for the sides
that it takes. A column picks its own cell and collects the price of every side that the cell allows.
A real point's trees never pay more than its columns collect, so the best that they can do apart
bounds the margin, whatever the prices. It is all integers, so the bound has no rounding error.
"""

import numpy as np

from boxwood.backends.box.budget import best_cells_on_a_budget, spending
from boxwood.backends.box.state import FOUND, OPEN, PROVED, Box, Search
from boxwood.compiled import kernel
from boxwood.query.margins import SUM_BITS
from boxwood.query.query import END, total_gain

_HIGHEST_PRICE = 1 << SUM_BITS
_MOMENTUM = 0.5
_OVERSHOOT = 0.3
_NOT_TAKEN = -1


@kernel
def improve_prices(search: Search, box: Box, rounds: int) -> int:
    """Lower the box's bound. Leaves the columns' pick in `point`, and credit on disputed cuts."""
    frame, n_moving = box.frame, 0
    for index in range(1, len(box.splits)):
        if box.splits[index].price[0] | box.splits[index].price[1]:
            n_moving = _let_move(search, index, n_moving)
    for round_ in range(rounds):
        frame.gap = frame.constant + _best_paths(box) + _best_cells(search, box, n_moving)
        search.state[0].work += len(box.splits) + 16 * len(box.roots)
        if frame.gap < 0 or (len(box.roots) == 0 and frame.constant < 0):
            return PROVED
        affordable = (
            len(box.roots) == 0 or not search.state[0].has_costs or spending(search) <= search.state[0].budget
        )
        if affordable and frame.constant + total_gain(box.splits, box.roots, search.point) >= 0:
            return FOUND
        if frame.rounds == 0:
            frame.first_gap = frame.gap
        frame.rounds += 1
        n_moving = _find_disputes(search, box, n_moving)
        if round_ < rounds - 1:  # the last bound must describe the prices that the box keeps
            _step(search, box, n_moving)
    return OPEN


@kernel
def worth(box: Box, index: int, side: int) -> int:
    """What a tree can still get by taking this side."""
    split = box.splits[index]
    return box.splits[split.child[side]].best + split.gain[side] - split.price[side]  # type: ignore[no-any-return]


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
    for slot in range(n_moving):
        split = box.splits[search.moving[slot].split]
        total += split.price[0]
        steps[split.cut] += split.price[1] - split.price[0]
    if search.state[0].has_costs:
        return total + best_cells_on_a_budget(search, box)
    for column in range(len(box.ranges)):
        previous, best_cell = search.point[column], np.int64(box.ranges[column].low)
        income = best = 0
        for cut in range(best_cell, np.int64(box.ranges[column].high)):
            income += steps[cut]
            steps[cut] = 0
            if income + (cut < previous) > best:  # on a tie, stay near the previous pick
                best, best_cell = income, cut + 1
        search.point[column] = best_cell
        total += best
    return total


@kernel
def _find_disputes(search: Search, box: Box, n_moving: int) -> int:
    """Walk each tree's best path, noting where it goes against the columns' pick."""
    for index in box.roots:
        while index != END:
            split = box.splits[index]
            left, right = worth(box, index, 0), worth(box, index, 1)
            allowed = np.uint32(search.point[split.column] > split.cut)
            side = allowed if left == right else np.uint32(right > left)
            slot = search.moving_slot[index]
            is_moving = slot < n_moving and search.moving[slot].split == index
            if side != allowed:
                at_stake = min(box.frame.gap, abs(left - right))
                search.credit[split.cut] += split.price[0] + split.price[1] + at_stake
                if not is_moving:
                    n_moving, is_moving = _let_move(search, index, n_moving), True
            if is_moving:
                search.moving[search.moving_slot[index]].taken = side
            index = split.child[side]
    return n_moving


@kernel
def _let_move(search: Search, index: int, n_moving: int) -> int:
    """Most prices stay at zero, so only those on this list are looked at."""
    moving = search.moving[n_moving]
    moving.split, moving.taken, moving.direction[0], moving.direction[1] = index, _NOT_TAKEN, 0, 0
    search.moving_slot[index] = n_moving
    return n_moving + 1


@kernel
def _step(search: Search, box: Box, n_moving: int) -> None:
    """Raise the price of sides that trees took; lower it for those that columns collected on."""
    length = 0.0
    for slot in range(n_moving):
        moving = search.moving[slot]
        split = box.splits[moving.split]
        allowed = search.point[split.column] > split.cut
        for side in range(2):
            direction = np.int32(moving.taken == side) - np.int32(allowed == side)
            direction += search.tune[5] * moving.direction[side]
            direction = max(direction, 0.0) if split.price[side] == 0 else direction
            moving.direction[side] = direction
            length += direction * direction
        moving.taken = _NOT_TAKEN
    size = (box.frame.gap + 1 + search.tune[6] * box.frame.first_gap) / max(length, 1.0)
    for slot in range(n_moving):
        moving = search.moving[slot]
        split = box.splits[moving.split]
        for side in range(2):
            split.price[side] = min(
                max(split.price[side] + size * moving.direction[side], 0.0), _HIGHEST_PRICE
            )
    search.state[0].work += 4 * n_moving
