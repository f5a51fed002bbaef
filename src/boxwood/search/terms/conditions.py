"""Conditions on the sums of trees and terms, and the tree queries that they imply on one box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache

import numpy as np

from boxwood.arrays import Array, Floats, Ints
from boxwood.model.decision import Decision
from boxwood.model.score import Axis
from boxwood.model.scoring import NO_OUTPUT
from boxwood.query.box import Margin
from boxwood.query.trees.margins import OUT_OF_REACH, SUM_BITS
from boxwood.query.trees.pruning import Pruner
from boxwood.query.trees.query import FORBIDDEN, SPLIT, TreeQuery, side_by_side
from boxwood.query.trees.relaxation import SLACK, SumBounds
from boxwood.search.pairs.queries import relaxation_for
from boxwood.search.terms.pieces import NO_SWITCH, Pieces

_FARTHEST, _FINEST = 1e200, 2.0**-260


@dataclass(frozen=True, eq=False, kw_only=True)
class Condition(TreeQuery):
    """The trees' part of `margin / scale + direction @ terms >= lead`."""

    scale: float
    direction: Floats
    rounding: Floats
    """How many times the library's rounding of each sum may count in the condition's favour."""
    lead: float

    @classmethod
    def of(
        cls, trees: TreeQuery, scale: float, direction: Floats, rounding: Floats, lead: float
    ) -> "Condition":
        lead = min(max(lead, -_FARTHEST), _FARTHEST)
        parts = trees.splits, trees.roots, trees.constant, trees.lower, trees.upper, trees.anchor
        return cls(*parts, scale=scale, direction=direction, rounding=rounding, lead=lead)


def direction_of(axis: Axis, n_outputs: int) -> Floats:
    direction = np.zeros(n_outputs + 1)  # the last entry is for NO_OUTPUT
    direction[axis[0]] += 1
    direction[axis[1]] -= 1
    return direction[:NO_OUTPUT]


class TermSums(SumBounds):
    """Bounds on the sums of trees and terms over a box, and conditions on them."""

    def __init__(self, pruner: Pruner, pieces: Pieces, outputs: slice = slice(None)) -> None:
        super().__init__(pruner, pieces.cells, outputs)
        self._pieces = pieces
        self.highest = cache(lambda plus, minus: highest_of(self.condition(Margin(plus, minus, 0.0)), pieces))

    def condition(self, margin: Margin) -> Condition:
        plus, minus = int(margin.plus), int(margin.minus)
        direction = direction_of(
            (self.outputs[plus], self.outputs[minus]), self._pieces.layout.weights.shape[1]
        )
        return Condition.of(self.query(plus, minus), self.scale, direction, np.abs(direction), margin.lead)

    def displacing(self, rule: Decision, label: int, rival: int) -> Condition | None:
        """For a committee: a condition that holds wherever the rival wins. None if it never does."""
        if (relaxation := relaxation_for(rule, label, rival, self)) is None:
            return None
        lines, (axes, slopes) = relaxation.lines, relaxation.weighted_axes()
        total = combined([self.condition(Margin(plus, minus, 0.0)) for plus, minus in axes], slopes)
        return replace(
            total, lead=rule.condition(label, rival)[1] - SLACK - sum(line.intercept for line in lines)
        )


def highest_of(condition: Condition, pieces: Pieces) -> float:
    """Return the most that the condition's left side can be."""
    gains = pieces.highest(condition.direction, condition.rounding)
    return condition.bound() / condition.scale + pieces.total(gains)


def combined(conditions: Sequence[Condition], multipliers: Floats) -> Condition:
    """Return the sum of the conditions, each times a multiplier that is not negative."""
    pairs = [(each, float(times)) for each, times in zip(conditions, multipliers, strict=True) if times > 0]
    if len(pairs) == 1 and pairs[0][1] == 1:
        return pairs[0][0]
    scale = _scale_for(sum(times * (_reach(each) + abs(each.constant)) / each.scale for each, times in pairs))
    parts = [_rescaled(each, times * scale / each.scale) for each, times in pairs]
    splits, roots = side_by_side(parts)
    trees = replace(conditions[0], splits=splits, roots=roots, constant=sum(part.constant for part in parts))
    nothing = np.zeros(len(trees.direction))
    direction = sum((times * each.direction for each, times in pairs), nothing)
    # The sum's own rounding is far less than the library's.
    rounding = sum(
        (times * np.maximum(each.rounding, np.abs(each.direction)) for each, times in pairs), nothing
    )
    lead = math.fsum(times * each.lead - 1e-15 * times * abs(each.lead) for each, times in pairs)
    return Condition.of(trees, scale, direction, rounding, lead)


def relaxed(condition: Condition, pieces: Pieces, price: float = 0.0, budget: float = 0.0) -> TreeQuery:
    """Return a query that the cells of every input solve, if it meets the condition within the budget."""
    gains, layout, cells = (
        pieces.highest(condition.direction, condition.rounding, price),
        pieces.layout,
        pieces.cells,
    )
    starts, switch = np.cumsum(pieces.n_cells) - pieces.n_cells, layout.switch[pieces.columns]
    is_guarded = (switch != NO_SWITCH) & (cells.lower[switch] < cells.upper[switch])
    best = np.where(is_guarded, 0.0, np.maximum.reduceat(gains, starts))
    gains = gains - np.repeat(best, pieces.n_cells)
    reaches, fixed = np.maximum.reduceat(np.abs(gains), starts), math.fsum(best)

    reach = reaches.sum() + _reach(condition) / condition.scale
    scale = _scale_for(reach or max(abs(fixed), abs(condition.constant) / condition.scale))
    trees = _rescaled(condition, scale / condition.scale)
    whole, ladders = np.ceil(gains * scale).astype(np.int64), []
    for place in np.flatnonzero(reaches).tolist():
        column = int(pieces.columns[place])
        ladder = _ladder(column, cells.lower[column], whole[starts[place] :][: pieces.n_cells[place]])
        if is_guarded[place]:
            side = int(layout.is_alternative[column])
            ladder = _behind(ladder, int(switch[place]), cells.lower[switch[place]], side)
        ladders.append(ladder)
    splits, roots = side_by_side(
        [trees, *(_as_a_query(ladder, trees) for ladder in ladders if len(ladder.splits))]
    )
    needed = (
        max(math.ceil(condition.lead * scale), 1) if condition.lead > 0 else math.ceil(condition.lead * scale)
    )
    constant = trees.constant + math.ceil(fixed * scale) + math.ceil(price * budget * scale) - needed
    constant += sum(ladder.gain for ladder in ladders)
    return TreeQuery(splits, roots, min(max(constant, -OUT_OF_REACH), OUT_OF_REACH), *cells)


@dataclass(frozen=True)
class _Ladder:
    """A tree whose root is its last split, or with no splits, just a gain."""

    splits: Array
    gain: int = 0


def _ladder(column: int, first_cell: int, gains: Ints) -> _Ladder:
    """Its splits count their children from 1, as those of a query do."""
    changes = np.flatnonzero(gains[:-1] != gains[1:])[::-1]
    splits = np.zeros(len(changes), dtype=SPLIT)
    if not len(changes):
        return _Ladder(splits, int(gains[0]))
    splits["column"], splits["cut"], splits["gain"][:, 0] = column, first_cell + changes, gains[changes]
    splits["gain"][0, 1], splits["child"][1:, 1] = gains[-1], np.arange(1, len(changes))
    return _Ladder(splits)


def _behind(ladder: _Ladder, switch: int, cut: int, side: int) -> _Ladder:
    """The same tree on one side of a switch, and nothing on the other."""
    splits = np.zeros(len(ladder.splits) + 1, dtype=SPLIT)
    splits[:-1], splits["column"][-1], splits["cut"][-1] = ladder.splits, switch, cut
    splits["child"][-1, side], splits["gain"][-1, side] = len(ladder.splits), ladder.gain
    return _Ladder(splits)


def _as_a_query(ladder: _Ladder, like: TreeQuery) -> TreeQuery:
    splits = np.zeros(len(ladder.splits) + 1, dtype=SPLIT)
    splits[1:] = ladder.splits
    return TreeQuery(
        splits, np.array([len(ladder.splits)], np.uint32), 0, like.lower, like.upper, like.anchor
    )


def _reach(query: TreeQuery) -> float:
    """Return a bound on the size of what its trees add."""
    gains = query.splits["gain"]
    return float(np.abs(gains[gains != FORBIDDEN]).max()) * len(query.roots)


def _scale_for(reach: float) -> float:
    return 2.0 ** (SUM_BITS - math.frexp(max(reach, _FINEST))[1])


def _rescaled(query: TreeQuery, factor: float) -> TreeQuery:
    """Gains are rounded up, so that no solution is lost."""
    splits, gains = query.splits.copy(), query.splits["gain"]
    above = 1 + 2.0**-50 * np.sign(gains)
    splits["gain"] = np.where(
        gains == FORBIDDEN, FORBIDDEN, np.ceil(np.where(gains == FORBIDDEN, 0, gains) * factor * above)
    )
    constant = math.ceil(Fraction(int(query.constant)) * Fraction(factor))
    return TreeQuery(splits, query.roots, constant, query.lower, query.upper, query.anchor)
