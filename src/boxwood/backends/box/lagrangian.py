"""The bound: the Lagrangian dual of the MILP, lowered by subgradient steps (Held, Wolfe and Crowder, 1974).

The constraints that tie each tree's leaf to each column's cell are relaxed, with a multiplier of zero or
more on each side of each cut (`ladders` has the details). Then each tree picks its own leaf, less the
multipliers of the sides that the leaf lies on, and each column picks its own cell, plus those of the sides
that the cell lies on. At a real point the columns add at least what the trees subtract, so the total bounds
the margin, whatever the multipliers. It is all integers, so the bound has no rounding error.
"""

import numpy as np

from boxwood.arrays import Record
from boxwood.backends.box.budget import best_cells_on_a_budget, spending
from boxwood.backends.box.climb import margin_of_point
from boxwood.backends.box.conjunction import add_leaf, start_margins, step_weights, weigh, weight_direction
from boxwood.backends.box.ladders import set_levels
from boxwood.backends.box.state import FOUND, LEFT, NO_RUNG, OPEN, PROVED, RIGHT, Node, Search
from boxwood.compiled import inlined, kernel, kernel_if, unsigned, whole
from boxwood.query.trees.margins import SUM_BITS
from boxwood.query.trees.query import END

_HIGHEST_MULTIPLIER = 1 << SUM_BITS
_MOMENTUM = 0.65
_OVERSHOOT = 0.15
_STEP_AFTER_GAIN, _STEP_AFTER_LOSS = 1.1, 0.95
_ROUNDS_BEFORE_STALLING, _ROUNDS_WORTH_WAITING = 4, 20
_PATIENCE, _MANY_COLUMNS = 3, 64
_SCORE_FOR_A_VISIT = 0.2


@inlined
def subgradient_steps(search: Search, node: Node, rounds: int) -> int:
    """Lower the node's bound. Leaves the columns' pick in `point`, and adds to the cuts' branching scores.

    If it returns OPEN, each split's `best` and the frame's `gap` are those of the current multipliers.
    """
    state, frame = search.state[0], node.frame
    n_moving = whole(0)
    for rung in node.rungs:
        if rung.multiplier[0] | rung.multiplier[1] and not _is_moving(search, rung.ladder, n_moving):
            n_moving = _let_move(search, node, rung.ladder, n_moving)
            set_levels(node.rungs, rung.ladder)
    for round_ in range(rounds):
        if search.has_several_margins:
            weigh(search, node, round_ == 0)
        gap = frame.constant + _best_paths(node) + _best_cells(search, node, n_moving)
        state.work += 2 * len(node.splits) + 16 * len(node.roots)
        if gap < 0:
            return PROVED
        _note_progress(frame, gap, _PATIENCE if needs_patience(search) else 1)
        if len(node.roots) == 0:
            return FOUND if margin_of_point(search, node, state.depth) >= 0 else PROVED
        if not search.writes_proof and _is_solution(search, node):
            return FOUND
        n_moving = _follow_best_paths(search, node, n_moving)
        if frame.is_stalled or round_ == rounds - 1:  # so that the gap is that of the multipliers kept
            break
        _step(search, node, n_moving)
    return OPEN


@kernel_if("has_costs")
def needs_patience(search: Search) -> bool:
    """A knapsack over many columns keeps changing its pick, so its bound falls by fits and starts."""
    return search.state[0].n_columns >= _MANY_COLUMNS


@inlined
def _is_solution(search: Search, node: Node) -> bool:
    if search.has_costs and spending(search) > search.state[0].budget:
        return False
    return margin_of_point(search, node, search.state[0].depth) >= 0


@kernel
def _note_progress(frame: Record, gap: int, patience: int) -> None:
    """Steps aim at a gap of zero. Where that is out of reach they overshoot, so shorten them, or give up."""
    if frame.rounds == 0:
        frame.first_gap, frame.best_gap, frame.step_size = gap, gap, 1.0
    else:
        frame.step_size = min(
            1.0, frame.step_size * (_STEP_AFTER_GAIN if gap < frame.gap else _STEP_AFTER_LOSS)
        )
    frame.gap, frame.best_gap, frame.rounds = gap, min(gap, frame.best_gap), frame.rounds + 1
    gain_a_round = (frame.first_gap - frame.best_gap) / frame.rounds
    frame.is_stalled = (
        frame.rounds >= patience * _ROUNDS_BEFORE_STALLING
        and gain_a_round * patience * _ROUNDS_WORTH_WAITING < frame.best_gap
    )


@kernel
def side_value(node: Node, index: int, side: int) -> int:
    """The best penalised leaf on this side. `split.best` less this is the side's reduced cost."""
    split = node.splits[unsigned(index)]
    penalty = node.rungs[split.rung[side]].level[side] - node.rungs[split.reached[side]].level[side]
    return node.splits[split.child[side]].best + split.gain[side] - penalty


@kernel
def _best_paths(node: Node) -> int:
    for index in range(1, len(node.splits)):
        node.splits[unsigned(index)].best = max(side_value(node, index, LEFT), side_value(node, index, RIGHT))
    total = 0
    for root in node.roots:
        total += node.splits[root].best
    return total


@kernel
def _best_cells(search: Search, node: Node, n_moving: int) -> int:
    income_step, total = search.income_step, 0
    for moving in search.moving[:n_moving]:
        total += node.rungs[moving.first].level[0]
        for index in range(moving.first, moving.end):
            income_step[node.rungs[index].cut] += (
                node.rungs[index].multiplier[1] - node.rungs[index].multiplier[0]
            )
    if search.has_costs:
        return total + best_cells_on_a_budget(search, node)
    for column in range(len(node.ranges)):
        previous, best_cell = search.point[column], whole(node.ranges[column].low)
        income = best = 0
        for cut in range(node.ranges[column].low, node.ranges[column].high):
            income += income_step[cut]
            income_step[cut] = 0
            if income + (cut < previous) > best:  # on a tie, stay near the previous pick
                best, best_cell = income, whole(cut) + 1
        search.point[column] = best_cell
        total += best
    return total


@kernel
def _follow_best_paths(search: Search, node: Node, n_moving: int) -> int:
    """Note the sides that each tree's best path takes, and what it would lose without them."""
    gap = node.frame.gap
    if search.has_several_margins:
        start_margins(search, search.state[0].depth)
    for index in node.roots:
        while index != END:
            split = node.splits[index]
            left, right = side_value(node, whole(index), LEFT), side_value(node, whole(index), RIGHT)
            allowed = np.uint32(search.point[split.column] > split.cut)
            side = allowed if left == right else np.uint32(right > left)
            rung = node.rungs[split.rung[side]]
            score = rung.level[side] + min(gap, abs(left - right)) + _SCORE_FOR_A_VISIT * gap
            search.branching_score[split.cut, side] += score
            if side != allowed and not _is_moving(search, rung.ladder, n_moving):
                n_moving = _let_move(search, node, rung.ladder, n_moving)
            if _is_moving(search, rung.ladder, n_moving):
                search.moving[search.moving_slot[rung.ladder]].taken[side] = split.rung[side]
            index = split.child[side]
            if search.has_several_margins and index == END:
                add_leaf(search, split.leaf[side])
    return n_moving


@kernel
def _is_moving(search: Search, ladder: int, n_moving: int) -> bool:
    # Stale slots fail this test, so they never have to be cleared.
    return search.moving_slot[ladder] < n_moving and search.moving[search.moving_slot[ladder]].first == ladder


@kernel
def _let_move(search: Search, node: Node, ladder: int, n_moving: int) -> int:
    """Most multipliers stay at zero, so only the ladders on this list are looked at."""
    moving, search.moving_slot[ladder] = search.moving[n_moving], n_moving
    moving.first = ladder
    moving.end = node.rungs[ladder].end
    moving.taken[0] = len(node.rungs)
    moving.taken[1] = NO_RUNG
    for index in range(moving.first, moving.end):
        node.rungs[index].direction[0] = node.rungs[index].direction[1] = 0
    return n_moving + 1


@kernel
def _step(search: Search, node: Node, n_moving: int) -> None:
    """A Polyak step with momentum: up for the sides that trees took, down for those that columns took."""
    length, momentum = np.float32(0), np.float32(_MOMENTUM)
    for moving in search.moving[:n_moving]:
        pick = search.point[node.rungs[moving.first].column]
        for index in range(moving.first, moving.end):
            rung = node.rungs[index]
            for side in range(2):
                taken = index >= moving.taken[0] if side == 0 else index <= moving.taken[1]
                direction = (
                    np.float32(np.int32(taken) - np.int32((pick > rung.cut) == side))
                    + momentum * rung.direction[side]
                )
                rung.direction[side] = (
                    max(direction, np.float32(0)) if rung.multiplier[side] == 0 else direction
                )
                length += rung.direction[side] * rung.direction[side]
        moving.taken[0], moving.taken[1] = len(node.rungs), NO_RUNG
    if search.has_several_margins:
        for margin in range(len(search.margins)):
            change = weight_direction(search, margin)
            length += np.float32(change * change)
    frame = node.frame
    size = (
        frame.step_size * (frame.best_gap + 1 + _OVERSHOOT * frame.first_gap) / max(np.float64(length), 1.0)
    )
    if search.has_several_margins:
        step_weights(search, size)
    for moving in search.moving[:n_moving]:
        for index in range(moving.first, moving.end):
            rung = node.rungs[index]
            for side in range(2):
                rung.multiplier[side] = min(
                    max(rung.multiplier[side] + whole(size * rung.direction[side]), 0), _HIGHEST_MULTIPLIER
                )
        set_levels(node.rungs, moving.first)
        search.state[0].work += 4 * whole(moving.end - moving.first)
