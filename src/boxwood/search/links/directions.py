"""Which way a formula, or a tree, moves as one column rises."""

from collections.abc import Callable

import numpy as np

from boxwood.formulas.terms import COLUMN, Term
from boxwood.model.scoring import NO_OUTPUT
from boxwood.model.trees import LEAF, FlatEnsemble

RangeOf = Callable[[Term], tuple[float, float]]


def direction_of(term: Term, column: int, range_of: RangeOf) -> int | None:
    """Return 1 if it never falls, -1 if it never rises, 0 if neither, and None if that is not plain.

    With a direction, whether it is NaN does not depend on the column either.
    """
    if column not in term.columns() or term.operator == COLUMN:
        return int(term.operator == COLUMN and term.value == column)
    ways = [direction_of(operand, column, range_of) for operand in term.operands]
    ranges = [range_of(operand) for operand in term.operands]
    if None in ways or not np.isfinite(ranges).all():
        return None
    signs = [1 if low >= 0 else -1 if high <= 0 else None for low, high in ranges]
    match term.operator:
        case "add" | "minimum" | "maximum" | "rint":
            slopes: list[int | None] = [1] * len(ways)
        case "subtract":
            slopes = [1, -1]
        case "less" | "less_equal":
            slopes = [-1, 1]
        case "multiply":
            slopes = signs[::-1]
        case "divide" if ranges[1][0] > 0 or ranges[1][1] < 0:
            slopes = [signs[1], signs[0] and -signs[0]]
        case "absolute":
            slopes = signs
        case "sqrt" | "log" | "log1p" if ranges[0][0] >= 0:
            slopes = [1]
        case "isna":
            slopes = [0]
        case _:
            return None
    effects = {slope and way * slope for way, slope in zip(ways, slopes, strict=True) if way} - {0}
    return None if len(effects) > 1 else next(iter(effects), 0)


def never_lowers(trees: FlatEnsemble, column: int, way: int, output: int) -> bool:
    """Say whether, at each split on the column, no leaf on the right is below a leaf on the left.

    Monotone constraints make that so. With `way` at -1, it is the other way round.
    """
    if output == NO_OUTPUT:
        return True
    is_leaf, n_leaves = trees.column == LEAF, len(trees.values)
    place = output - trees.outputs[np.searchsorted(trees.first_leaf, np.arange(n_leaves), side="right") - 1]
    adds = (place >= 0) & (place < trees.values.shape[1])
    leaves = way * np.where(adds, trees.values[np.arange(n_leaves), np.where(adds, place, 0)], 0.0)
    ends = np.full((2, len(is_leaf)), -np.inf)  # the highest leaf below each node, and minus the lowest
    ends[:, is_leaf], splits = leaves[trees.left[is_leaf]] * [[1], [-1]], np.flatnonzero(~is_leaf)
    while not np.array_equal(
        below := np.maximum(ends[:, trees.left[splits]], ends[:, trees.right[splits]]), ends[:, splits]
    ):
        ends[:, splits] = below
    nodes = np.flatnonzero((trees.column == column) & (trees.threshold < np.inf))
    return bool((ends[0, trees.left[nodes]] <= -ends[1, trees.right[nodes]]).all())
