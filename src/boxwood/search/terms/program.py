"""The small linear or quadratic program that suggests an input in the cells that a backend has found."""

from typing import NamedTuple

import highspy
import numpy as np

from boxwood.arrays import Floats

_SHORTFALL = 1e4
"""What it costs to miss the conditions by their whole range, if the budget is 1."""
_MOST_ITERATIONS = 10_000


class Moves(NamedTuple):
    """For each column, from where it starts: how far it may go down and up, and what all of that costs."""

    down: Floats
    up: Floats
    cost_down: Floats
    cost_up: Floats
    curvature: Floats
    """The square of a move costs this much more."""


class Suggestion(NamedTuple):
    move: Floats
    multipliers: Floats
    """What a unit of each condition is worth, in cost."""


def cheapest_move(slopes: Floats, shortfalls: Floats, moves: Moves, room: float) -> Suggestion | None:
    """Return the cheapest move for which `slopes @ move >= shortfalls`, or else the one that comes nearest.

    Each condition is to be met with `room` to spare, as a share of its range. It only suggests: its input is
    replayed, and any multipliers give a sound condition.
    """
    lengths = np.concatenate([-moves.down, moves.up])
    rows = np.tile(slopes, 2) * lengths
    ranges = np.abs(rows).sum(axis=1)
    if not (is_kept := ranges > 0).any():
        return None
    matrix = np.column_stack([rows[is_kept] / ranges[is_kept, None], -np.ones(is_kept.sum())])
    count, solver = len(lengths) + 1, highspy.Highs()
    for option, value in (
        ("output_flag", False),
        ("presolve", "off"),
        ("qp_iteration_limit", _MOST_ITERATIONS),
    ):
        solver.setOptionValue(option, value)
    solver.addVars(count, np.append(np.zeros(len(lengths)), -3.0), np.append(np.ones(len(lengths)), room))
    costs = np.concatenate([moves.cost_down, moves.cost_up, [-_SHORTFALL]])
    solver.changeColsCost(count, np.arange(count, dtype=np.int32), costs)
    needed = np.clip(shortfalls[is_kept] / ranges[is_kept], -2, 2)
    starts, places = np.arange(0, matrix.size, count), np.tile(np.arange(count), len(matrix))
    solver.addRows(
        len(matrix), needed, np.full(len(matrix), np.inf), matrix.size, starts, places, matrix.ravel()
    )
    if moves.curvature.any():
        diagonal, places = np.append(2 * np.tile(moves.curvature, 2) * lengths**2, 0.0), np.arange(count)
        solver.passHessian(count, count, highspy.HessianFormat.kTriangular, places, places, diagonal)
    solver.run()
    solution = solver.getSolution()
    if not (solution.value_valid and solution.dual_valid):
        return None
    multipliers = np.zeros(len(slopes))
    multipliers[is_kept] = np.maximum(solution.row_dual, 0) / ranges[is_kept]
    return Suggestion((np.array(solution.col_value[:-1]) * lengths).reshape(2, -1).sum(axis=0), multipliers)
