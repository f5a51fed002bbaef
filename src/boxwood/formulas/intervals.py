"""Formulas as a program that kernels run on intervals.

Rounding is monotone, so the same operations on the ends of intervals enclose every value that the formula
takes in floats, with no allowance. On a single input, they give its value.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.compiled import entry_point, kernel
from boxwood.compiled.workspace import Workspace

OPERATORS = (
    *("variable", "anchor", "number", "add", "subtract", "multiply", "divide", "minimum", "maximum"),
    *("absolute", "log", "log1p", "sqrt", "rint", "less", "less_equal", "equal", "isna", "where"),
)
VARIABLE, ANCHOR, NUMBER, ADD, SUBTRACT, MULTIPLY, DIVIDE, MINIMUM, MAXIMUM = range(9)
ABSOLUTE, LOG, LOG1P, SQRT, RINT, LESS, LESS_EQUAL, EQUAL, ISNA, WHERE = range(9, len(OPERATORS))
LOW, HIGH = 0, 1
NO_SLOT = -1

NODE = np.dtype(
    [
        *((name, np.uint32) for name in ("operator", "first", "second", "third")),
        *((name, np.float64) for name in ("constant", "low", "high")),
        ("may_be_nan", np.bool_),
    ],
    align=True,
)
"""An operation on earlier nodes, and the numbers that it may give. With `low > high`, it is always NaN."""

_INEXACT_SHARE = 4 * 2.0**-52


@dataclass(frozen=True, eq=False)
class Program(Workspace):
    """A *box* is 2 x slots: first the range of each variable, then one that each result must lie in.

    A variable whose ends are NaN is a gap. A result whose ends are NaN may be anything.
    """

    nodes: Array
    """The variables come first."""
    node_of: Ints
    """For each slot."""
    gap_slot: Ints
    """For each slot: the one that is 1 where its result is NaN. With `NO_SLOT`, NaN is not in its range."""
    whole: Bools
    step: Floats
    """For each variable, a numerator and a denominator. It is a multiple of that, or else its anchor."""
    anchor: Floats
    """Each variable's value in the row."""
    stack: Floats
    """Boxes for the kernels to work in."""


@entry_point
def enclose(program: Program, box: Floats) -> None:
    """Work out what each node may give while the variables are in the box."""
    nodes = program.nodes
    for index in range(len(nodes)):
        node = nodes[index]
        first, second, operator = nodes[node.first], nodes[node.second], node.operator
        if operator <= NUMBER:
            low = high = program.anchor[node.first] if operator == ANCHOR else node.constant
            if operator == VARIABLE:
                low, high = box[LOW, index], box[HIGH, index]
            node.may_be_nan = np.isnan(low)
            node.low, node.high = (np.inf, -np.inf) if node.may_be_nan else (low, high)
        elif operator == ISNA:
            node.low, node.high, node.may_be_nan = (
                1.0 * (first.low > first.high),
                1.0 * first.may_be_nan,
                False,
            )
        elif operator == WHERE:
            third = nodes[node.third]
            then, otherwise = second if first.high > 0 else third, third if first.low <= 0 else second
            node.low, node.high = _least(then.low, otherwise.low), _greatest(then.high, otherwise.high)
            node.may_be_nan = then.may_be_nan or otherwise.may_be_nan
        elif operator >= LESS:
            _compare(node, first, second)
        elif first.low > first.high or second.low > second.high:
            node.low, node.high, node.may_be_nan = np.inf, -np.inf, True
        else:
            node.may_be_nan = first.may_be_nan or second.may_be_nan
            if operator <= DIVIDE:
                _calculate(node, first, second)
            else:
                _apply_function(node, first, second)


@kernel
def _compare(node: Any, first: Any, second: Any) -> None:
    if node.operator == LESS:
        may_hold, must_hold = first.low < second.high, first.high < second.low
    elif node.operator == LESS_EQUAL:
        may_hold, must_hold = first.low <= second.high, first.high <= second.low
    else:
        may_hold = first.low <= second.high and second.low <= first.high
        must_hold = first.high <= second.low and second.high <= first.low
    node.low = 1.0 * (must_hold and not (first.may_be_nan or second.may_be_nan))
    node.high = 1.0 * (may_hold and first.low <= first.high and second.low <= second.high)
    node.may_be_nan = False


@kernel
def _calculate(node: Any, first: Any, second: Any) -> None:
    """On each side of zero it is monotone, so its extremes and any NaN are at the ends or at -0 and +0."""
    low, high = np.inf, -np.inf
    lefts, rights = (first.low, first.high, -0.0, 0.0), (second.low, second.high, -0.0, 0.0)
    for i in range(4 if np.signbit(first.low) != np.signbit(first.high) else 2):
        for j in range(4 if np.signbit(second.low) != np.signbit(second.high) else 2):
            if node.operator == ADD:
                value = lefts[i] + rights[j]
            elif node.operator == SUBTRACT:
                value = lefts[i] - rights[j]
            else:
                value = lefts[i] * rights[j] if node.operator == MULTIPLY else lefts[i] / rights[j]
            if np.isnan(value):
                node.may_be_nan = True
            else:
                low, high = _least(low, value), _greatest(high, value)
    node.low, node.high = low, high


@kernel
def _apply_function(node: Any, first: Any, second: Any) -> None:
    low, high, operator = first.low, first.high, node.operator
    if operator == MINIMUM:
        node.low, node.high = _least(low, second.low), _least(high, second.high)
    elif operator == MAXIMUM:
        node.low, node.high = _greatest(low, second.low), _greatest(high, second.high)
    elif operator == ABSOLUTE:
        node.low, node.high = max(low, -high, 0.0) + 0.0, max(abs(low), abs(high))
    elif operator == RINT:
        node.low, node.high = np.rint(low), np.rint(high)
    else:
        start = -1.0 if operator == LOG1P else -0.0
        node.may_be_nan = node.may_be_nan or low < start
        low = start if low < start else low
        if high < start:
            node.low, node.high = np.inf, -np.inf
        elif operator == SQRT:
            node.low, node.high = math.sqrt(low), math.sqrt(high)
        else:
            low, high = (np.log(low), np.log(high)) if operator == LOG else (np.log1p(low), np.log1p(high))
            node.low = low * (1 - math.copysign(_INEXACT_SHARE, low))
            node.high = high * (1 + math.copysign(_INEXACT_SHARE, high))


@kernel
def _least(first: float, second: float) -> float:
    """-0 counts as less than +0, since dividing by them gives opposite infinities."""
    return first if first < second or (first == second and np.signbit(first)) else second


@kernel
def _greatest(first: float, second: float) -> float:
    return first if first > second or (first == second and np.signbit(second)) else second


@kernel
def may_hold(program: Program, box: Floats) -> bool:
    """Say whether the intervals leave it possible that each result lies in its range."""
    enclose(program, box)
    for slot in range(len(program.whole), len(program.node_of)):
        node = program.nodes[program.node_of[slot]]
        is_apart = node.low > node.high or node.low > box[HIGH, slot] or node.high < box[LOW, slot]
        if is_apart and not (
            np.isnan(box[LOW, slot]) or (node.may_be_nan and _takes_nan(program, box, slot))
        ):
            return False
    return True


@kernel
def must_hold(program: Program, box: Floats) -> bool:
    """Say whether each result lies in its range throughout the box, on every platform."""
    enclose(program, box)
    for slot in range(len(program.whole), len(program.node_of)):
        node = program.nodes[program.node_of[slot]]
        is_outside = node.low < box[LOW, slot] or node.high > box[HIGH, slot]
        if is_outside or (
            node.may_be_nan and not (np.isnan(box[LOW, slot]) or _takes_nan(program, box, slot))
        ):
            return False
    return True


@kernel
def _takes_nan(program: Program, box: Floats, slot: int) -> bool:
    return program.gap_slot[slot] != NO_SLOT and box[HIGH, program.gap_slot[slot]] > 0
