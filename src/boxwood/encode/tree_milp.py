"""Kantchelian's MILP for a query about trees. encodings/milp.md has the mathematics."""

from dataclasses import replace

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.encode.milp import Milp, MilpBuilder, Shortcut
from boxwood.encode.paths import Paths, Thresholds
from boxwood.query.trees.query import TreeQuery

# Solvers call feasible models infeasible when tiny and large coefficients meet at a tight bound.
# With integers of this size and half a unit to spare, their tolerances have nothing to decide.
_LOSS_BITS = 14
_SCALED_BUDGET = 2.0**14
_BUDGET_SLACK = 1e-8
_ROUNDING_CUTS = (0.5, 0.3, 0.7, 0.1, 0.9)


def encode_tree_milp(query: TreeQuery) -> Milp:
    thresholds = Thresholds(query)
    step, cost_of_all_false = _cost_steps(query, thresholds)
    milp = MilpBuilder()
    # Solvers and LP files need at least one variable, even where the box decides every split.
    below = milp.variables("p", max(1, len(thresholds)), integer=True, cost=step if len(thresholds) else 0)
    implying = thresholds.implying
    each = np.arange(len(implying))
    milp.rows("order", len(implying), (each, below[implying], 1), (each, below[implying + 1], -1), upper=0)
    margin_rows = [_add_margin(milp, Paths(part, thresholds), below) for part in query.parts]
    if query.cost is not None:
        spendable = _SCALED_BUDGET * (1 + _BUDGET_SLACK) - cost_of_all_false
        milp.rows("budget", 1, (0, below[: len(thresholds)], step), upper=spendable)
    program = milp.build(lambda solution: thresholds.point(solution[: len(thresholds)] > 0.5))
    if query.cost is not None:
        return program

    def rounded(relaxed: Floats) -> Floats | None:
        candidates = (np.where(relaxed > cut, 1.0, 0.0) for cut in _ROUNDING_CUTS)
        return next((values for values in candidates if query.is_solved_by(program.decode(values))), None)

    return replace(program, shortcut=Shortcut(program.matrix[margin_rows].sum(axis=0), rounded))


def _add_margin(milp: MilpBuilder, paths: Paths, below: Ints) -> int:
    """Returns the row that adds up the losses."""
    loss, allowed = paths.losses(_LOSS_BITS)
    possible = (loss <= allowed) | (allowed < 0)
    leaf = milp.variables("leaf", len(paths.ends), upper=possible)
    enters = ~paths.is_leaf
    inflow, is_root = (paths.next_part[enters], leaf[enters], -1), paths.is_root
    milp.rows("tree", len(paths.heads), (paths.part, leaf, 1), inflow, lower=is_root, upper=is_root)

    # One row for each side of each threshold in a tree: equal splits share it, which tightens the LP.
    end, literal = paths.conditions.nonzero()
    end, literal = end[possible[end]], literal[possible[end]]
    keys, row = np.unique(paths.part[end] * 2 * len(below) + literal, return_inverse=True)
    threshold, is_right = np.divmod(keys % (2 * len(below)), 2)
    binary = (np.arange(len(keys)), below[threshold], 2 * is_right - 1)
    milp.rows("side", len(keys), (row, leaf[end], 1), binary, upper=is_right)
    return milp.rows("margin", 1, (0, leaf[possible], loss[possible]), upper=allowed + 0.5)


def _cost_steps(query: TreeQuery, thresholds: Thresholds) -> tuple[Floats, float]:
    """What making each threshold true adds to the cost, and the cost with all of them false."""
    if query.cost is None:
        return np.zeros(len(thresholds)), 0.0
    below, above = (np.minimum(cost / query.budget, 2.0) * _SCALED_BUDGET for cost in thresholds.costs())
    is_last = np.ones(len(above), dtype=bool)
    is_last[thresholds.implying] = False
    return below - above, float(above[is_last].sum())
