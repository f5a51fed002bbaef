"""Several margins at once, as a targeted attack needs: the target must beat every other class.

A point that satisfies all the margins satisfies any weighted mean of them, which is one ordinary
query. Weights move towards a margin that the latest point fails; if that stalls, the box is branched on.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from boxwood.arrays import Ints
from boxwood.backends.base import Answer, Status
from boxwood.query.trees.margins import OUT_OF_REACH
from boxwood.query.trees.query import TreeQuery, weighted_sum

_WEIGHTINGS = 5
_OVERSHOOT = 0.2


def solve_conjunction(
    query: TreeQuery, solve_within: Callable[[TreeQuery, Ints, Ints], Answer], give_up: Answer | None
) -> Answer:
    """Returns `give_up`, if there is one, instead of branching."""
    parts = query.parts
    boxes = [(query.lower, query.upper, np.full(len(parts), 1 / len(parts)))]
    while boxes:
        lower, upper, weights = boxes.pop()
        points: list[Ints] = []
        while len(points) < _WEIGHTINGS:
            answer = solve_within(replace(weighted_sum(parts, weights), doubt=OUT_OF_REACH), lower, upper)
            if answer.point is None:
                break
            margins = np.array([part.margin(answer.point) for part in parts], dtype=np.float64)
            if margins.min() >= 0:
                return answer
            failed = np.eye(len(parts))[margins.argmin()]
            if points and np.array_equal(points[-1], answer.point):  # rounding let it through
                weights = failed
                continue
            points.append(answer.point)
            # Just past the weighting at which this point's mean margin is zero.
            mean = max(0.0, float(weights @ margins))
            weights += (_OVERSHOOT + (1 - _OVERSHOOT) * mean / (mean - margins.min())) * (failed - weights)
        if answer.status is Status.UNKNOWN:
            return answer
        if answer.status is Status.FOUND:
            if give_up is not None:
                return give_up
            boxes += [
                (*half, weights.copy())
                for half in _branch(parts[margins.argmin()], lower, upper, *points[-2:])
            ]
    return Answer(Status.NONE)


def _branch(failed: TreeQuery, lower: Ints, upper: Ints, other: Ints, point: Ints) -> list[tuple[Ints, Ints]]:
    """Between two points, in the column that matters most to the margin that the latter fails."""
    columns = np.flatnonzero(point != other)
    moved = [failed.margin(np.where(np.arange(len(point)) == column, other, point)) for column in columns]
    column = columns[np.argmax(moved)]
    top_of_low, bottom_of_high = upper.copy(), lower.copy()
    top_of_low[column] = (point[column] + other[column] - 1) // 2
    bottom_of_high[column] = top_of_low[column] + 1
    return [(lower, top_of_low), (bottom_of_high, upper)]
