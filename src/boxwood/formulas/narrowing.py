"""Branch and prune on a program's box: cut off the slices that its intervals rule out, and halve the rest.

Cutting off slices is box consistency (Benhamou, McAllester and Van Hentenryck, 1994). It needs no inverse of
any operation, and so is exact in floats.
"""

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.compiled import entry_point, kernel
from boxwood.formulas.intervals import HIGH, LOW, Program, enclose, may_hold, must_hold

NO_INPUT, FOUND, UNDECIDED = range(3)
STACK_DEPTH = 128

_SWEEPS = 6
_WIDENING_STEPS = 12
_MAGNITUDE = 2**63 - 1
_ROUGH_SHARE, _ROUGH_FLOATS = 2.0**-7, 2.0**43
"""A rough cut may stop this short of the true end: a share of the range, and at most so many floats."""


@entry_point
def narrow_all(program: Program, boxes: Floats, anchors: Floats, is_possible: Bools) -> None:
    """Shrink each box around the inputs that meet its ranges, and each range to what those may give."""
    for index in range(len(boxes)):
        box = boxes[index]
        _copy_line(anchors[index], program.anchor)
        is_possible[index] = _narrow(program, box, _ROUGH_SHARE)
        enclose(program, box)
        for slot in range(len(program.whole), len(program.node_of)):
            node = program.nodes[program.node_of[slot]]
            if (
                is_possible[index]
                and node.low <= box[HIGH, slot]
                and box[LOW, slot] <= node.high
                and node.low <= node.high
            ):
                box[LOW, slot], box[HIGH, slot] = (
                    max(box[LOW, slot], node.low),
                    min(box[HIGH, slot], node.high),
                )


@entry_point
def find_all(
    program: Program, boxes: Floats, anchors: Floats, most_nodes: int, nearest: int, statuses: Ints
) -> None:
    """Where an input meets a box's ranges, the box becomes that input and its results.

    With `nearest` at 0 it is a plain input. Otherwise each variable in turn, from that one, stays as near to
    its anchor as it can.
    """
    for index in range(len(boxes)):
        _copy_line(anchors[index], program.anchor)
        statuses[index] = _find(program, boxes[index], most_nodes, nearest)


@entry_point
def widen_all(program: Program, boxes: Floats, limits: Floats, anchors: Floats, reach: Floats) -> None:
    """Move the ends of each box that narrowing rules out towards its limits, while it is still ruled out.

    An end that cannot go all the way is moved by bisection, within the `reach` in which that matters.
    """
    for index in range(len(boxes)):
        box, limit = boxes[index], limits[index]
        _copy_line(anchors[index], program.anchor)
        by_slices = may_hold(program, box)
        for n_steps in (0, _WIDENING_STEPS // 3 if by_slices else _WIDENING_STEPS):  # first drop whole ends
            for slot in range(len(program.node_of)):
                for side in (LOW, HIGH):
                    end = limit[side, slot]
                    if n_steps:
                        end = max(end, reach[LOW, slot]) if side == LOW else min(end, reach[HIGH, slot])
                    _widen(program, box, side, slot, end, n_steps, by_slices)


@kernel
def _widen(
    program: Program, box: Floats, side: int, slot: int, limit: float, n_steps: int, by_slices: bool
) -> None:
    ruled_out, trial = box[side, slot], program.stack[0]
    if not (limit < ruled_out if side == LOW else limit > ruled_out):
        return
    for _ in range(max(n_steps, 1)):
        box[side, slot] = tried = ruled_out / 2 + limit / 2 if n_steps else limit
        _copy_box(box, trial)
        if _narrow(program, trial, _ROUGH_SHARE) if by_slices else may_hold(program, trial):
            limit = tried
        else:
            ruled_out = tried
    box[side, slot] = ruled_out


@kernel
def _find(program: Program, box: Floats, most_nodes: int, nearest: int) -> int:
    stack, count, status = program.stack, len(program.whole), NO_INPUT
    trial, depth = stack[0], 1
    _copy_box(box, stack[1])
    for visit in range(most_nodes):
        if depth == 0:
            return status
        top = stack[depth]
        if not _narrow(program, top, 0.0):
            depth -= 1
            continue
        _copy_box(top, trial)
        if _dive(program, trial, visit + nearest, nearest > 0):
            for slot in range(len(program.node_of)):
                node = program.nodes[program.node_of[slot]]
                box[LOW, slot] = box[HIGH, slot] = node.low if node.low <= node.high else np.nan
            return FOUND
        variable = _widest(top, box, count)
        if variable < 0 or depth + 1 == len(stack):
            depth, status = depth - 1, UNDECIDED
            continue
        _copy_box(top, stack[depth + 1])
        stack[depth + 1, HIGH, variable] = middle = _last_of_the_lower_half(program, top, variable)
        top[LOW, variable] = _allowed_from(program, variable, _beside(middle, HIGH), HIGH)
        depth += 1
    return UNDECIDED if depth else status


@kernel
def _widest(box: Floats, whole_box: Floats, count: int) -> int:
    """Return the variable that has kept most of its floats, or -1 if each has only one."""
    widest, largest_share = -1, 0.0
    for variable in range(count):
        width = 0.0 if np.isnan(box[LOW, variable]) else _width(box, variable)
        share = width / _width(whole_box, variable) if width > 0 else 0.0
        if share > largest_share:
            widest, largest_share = variable, share
    return widest


@kernel
def _dive(program: Program, box: Floats, first: int, is_nearest: bool) -> bool:
    """Give each variable a value in turn, starting with those that can keep their anchor."""
    count = len(program.whole)
    for turn in range(2 * count):
        variable = (first + turn) % count
        low, high, anchor = box[LOW, variable], box[HIGH, variable], program.anchor[variable]
        if np.isnan(low) or _rank(low) == _rank(high) or not (low <= anchor <= high or turn >= count):
            continue
        value = anchor if low <= anchor <= high else high if anchor > high else low
        if value != anchor and not is_nearest:
            value = _allowed_from(program, variable, _plain_value(low, high, value), HIGH)
        box[LOW, variable] = box[HIGH, variable] = min(value, high)
        if not _narrow(program, box, 0.0):
            return False
    return must_hold(program, box)


@kernel
def _plain_value(low: float, high: float, end: float) -> float:
    """Return a short decimal well inside the range, but not far from this end of it."""
    if np.isinf(end):
        end = min(max(0.0, low), high)
    width = min(high - low, max(1.0, abs(end)))
    middle = end + width / 2 if end == low else end - width / 2
    scale = 10.0 ** min(max(np.ceil(-np.log10(width / 2)), 0.0), 22.0)
    short = np.rint(middle * scale) / scale + 0.0
    return short if low <= short <= high else end


@kernel
def _narrow(program: Program, box: Floats, roughness: float) -> bool:
    """Shrink the variables' ranges. Returns False if no input is left."""
    for variable in range(len(program.whole)):
        if not np.isnan(box[LOW, variable]):
            low = box[LOW, variable] = _allowed_from(program, variable, box[LOW, variable], HIGH)
            high = box[HIGH, variable] = _allowed_from(program, variable, box[HIGH, variable], LOW)
            if _rank(low) > _rank(high):
                return False
    for _ in range(_SWEEPS):
        has_shrunk = False
        for variable in range(len(program.whole)):
            if not np.isnan(box[LOW, variable]) and _rank(box[LOW, variable]) < _rank(box[HIGH, variable]):
                if not may_hold(program, box):
                    return False
                spare = min(roughness * _width(box, variable), _ROUGH_FLOATS)
                for side in (LOW, HIGH):
                    has_shrunk |= _shave(program, box, variable, side, spare)
        if not has_shrunk:
            break
    return may_hold(program, box)


@kernel
def _shave(program: Program, box: Floats, variable: int, side: int, spare: float) -> bool:
    """Cut off the slice at one end that is ruled out, bisecting to within `spare` floats. One value stays."""
    inwards = 1 - side
    end, far_end = box[side, variable], box[inwards, variable]
    start, possible_up_to, tried = end, far_end, end
    while _floats_between(start, possible_up_to) > spare:
        box[side, variable], box[inwards, variable] = start, tried
        if may_hold(program, box):
            possible_up_to = tried
        else:
            start = _allowed_from(program, variable, _beside(tried, inwards), inwards)
        tried = _allowed_from(program, variable, _halfway(start, possible_up_to), side)
    box[side, variable], box[inwards, variable] = start, far_end
    return _rank(start) != _rank(end)


@kernel
def _last_of_the_lower_half(program: Program, box: Floats, variable: int) -> float:
    return _allowed_from(program, variable, _halfway(box[LOW, variable], box[HIGH, variable]), LOW)


@kernel
def _allowed_from(program: Program, variable: int, value: float, towards: int) -> float:
    """Return the first value that the variable may take, from this one towards its low or high end."""
    numerator, denominator = program.step[variable, 0], program.step[variable, 1]
    if numerator == 0 and not program.whole[variable]:
        return value
    numerator, sign, anchor = numerator or 1.0, 2.0 * towards - 1, program.anchor[variable]
    start = -5e-324 if value == 0 and np.signbit(value) and towards == LOW else value
    count = np.rint(start * denominator / numerator)
    count += sign * (sign * (count * numerator / denominator) < sign * start)
    multiple = count * numerator / denominator + 0.0 if abs(count) < 2.0**52 else value
    reaches_anchor = _rank(value) <= _rank(anchor) <= _rank(multiple) or _rank(multiple) <= _rank(
        anchor
    ) <= _rank(value)
    return anchor if reaches_anchor and not np.isnan(anchor) else multiple


@kernel
def _rank(value: float) -> int:
    """Return a float's place in the order of all floats, in which -0 comes just before +0."""
    bits = np.float64(value).view(np.int64)
    return bits if bits >= 0 else bits ^ _MAGNITUDE  # type: ignore[return-value]


@kernel
def _of_rank(rank: int) -> float:
    return np.int64(rank if rank >= 0 else rank ^ _MAGNITUDE).view(np.float64)


@kernel
def _beside(value: float, towards: int) -> float:
    return _of_rank(_rank(value) + 2 * towards - 1)


@kernel
def _halfway(start: float, end: float) -> float:
    """Return the float with as many on either side. Of two neighbours, it is `start`."""
    first, last = _rank(start), _rank(end)
    below = (first >> 1) + (last >> 1) + (first & last & 1)
    return _of_rank(below + ((first ^ last) & 1 if first > last else 0))


@kernel
def _width(box: Floats, variable: int) -> float:
    return _floats_between(box[LOW, variable], box[HIGH, variable])


@kernel
def _floats_between(start: float, end: float) -> float:
    first, last = _rank(start), _rank(end)
    return abs(float(last - first) if (first < 0) == (last < 0) else float(last) - float(first))


@kernel
def _copy_line(source: Floats, target: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@kernel
def _copy_box(source: Floats, target: Floats) -> None:
    _copy_line(source[LOW], target[LOW])
    _copy_line(source[HIGH], target[HIGH])
