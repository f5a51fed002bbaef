"""Queries about a pair over one box: on either side's sums, and on their difference."""

import copy
import math
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import joblib
import numpy as np

from boxwood.arrays import Bools, Ints
from boxwood.model.decision import Decision
from boxwood.model.pair import Pair
from boxwood.model.score import Axis, both_ways
from boxwood.query.box import Box, Margin
from boxwood.query.trees.differences import NO_TREE, Differences, Leaves, unpaired
from boxwood.query.trees.margins import OUT_OF_REACH
from boxwood.query.trees.pruning import Pruner
from boxwood.query.trees.query import TreeQuery
from boxwood.query.trees.relaxation import Relaxation, SumBounds


@dataclass
class Conditions:
    """Every point of a case solves all of these."""

    sides: Sequence[TreeQuery] = ()
    make_difference: Callable[[], TreeQuery] | None = None
    start: Ints | None = None
    """A point at which the difference is large, once one is known."""
    make_firm: Callable[[], "Conditions"] | None = None
    """For a model that adds its trees in no fixed order: the conditions for a case to hold in every order."""
    doubt: str = ""
    """If only rounding can solve them, why a search of their points is not worth going on with."""

    @cached_property
    def firm(self) -> "Conditions | None":
        return None if self.make_firm is None else self.make_firm()

    def hang_on_order_at(self, point: Ints) -> bool:
        return self.firm is not None and not all(side.is_solved_by(point) for side in self.firm.sides)

    @cached_property
    def difference(self) -> TreeQuery | None:
        """Made only when it is needed, which a climb on the sides often spares."""
        return None if self.make_difference is None else self.make_difference().climbing()


class PairTrees:
    def __init__(self, pair: Pair, pruner: Pruner, is_copy: Bools) -> None:
        self.pair, self.pruner, self.differences = pair, pruner, Differences(pruner.ensemble, is_copy)
        self._pairs: dict[tuple[int, ...], Ints] = {}

    @cached_property
    def add_alike(self) -> bool:
        """Whether equal leaves and weights give equal sums.

        How a linear model rounds hangs on the order, the precision and the sparsity of its features, so
        that holds only of two copies of one estimator.
        """
        first, second = (side.model for side in self.pair.sides)
        if first is second or not any(
            model.terms or np.any(model.scoring.doubt) for model in (first, second)
        ):
            return True
        if first.library is None or second.library is None:
            return False
        try:
            # A copy's arrays have other strides than the original's, which a hash would count.
            return (
                len({joblib.hash(copy.deepcopy(each.predict)) for each in (first.library, second.library)})
                == 1
            )
        except (pickle.PicklingError, TypeError):  # a step that is a lambda
            return False

    def pairs(self, first: Axis, second: Axis) -> Ints:
        """The trees that add to these sums, each with its counterpart if it has one."""
        if (key := (*first, *second)) not in self._pairs:
            ensemble, n_first = self.pruner.ensemble, len(self.pair.sides[0].model.trees.roots)
            old, new = ensemble.trees_of(first), ensemble.trees_of(second)
            old, new = old[old < n_first], new[new >= n_first]
            pairs = np.full((max(len(old), len(new)), 2), NO_TREE)
            pairs[: len(old), 0], pairs[: len(new), 1] = old, new
            if not self.pair.n_copies:  # unlike trees share nothing that could cancel
                roots = ensemble.packed.nodes[ensemble.packed.roots[pairs]]
                column, cut = roots["column"], roots["cut"]
                alike = (column[:, 0] == column[:, 1]) & (cut[:, 0] == cut[:, 1])
                pairs = np.vstack([pairs[alike], unpaired(pairs[~alike])])
            self._pairs[key] = pairs
        return self._pairs[key]


class PairBox:
    def __init__(self, trees: PairTrees, box: Box) -> None:
        self.box, self._trees, self._pruner = box, trees, trees.pruner
        self.sums = [SumBounds(trees.pruner, box, side.outputs) for side in trees.pair.sides]
        self.scale = trees.pruner.margins.scaling.scale

    def side(self, index: int, margin: Margin) -> TreeQuery:
        return self._pruner.query(self.box, Margin(*self.outputs_of(index, margin[:2]), margin.lead))

    def displacing(self, index: int, rule: Decision, label: int, rival: int) -> TreeQuery | None:
        """For a side that is a committee. None if bounds on its sums show that the label holds."""
        line = relaxation_for(rule, label, rival, self.sums[index])
        return None if line is None else replace(line.query(), doubt=0)

    def rounding(self, first: Axis, second: Axis, weights: tuple[float, float] = (1, 1)) -> float:
        """How far the library's rounding can move a difference."""
        error = self._pruner.margins.error
        old, new = (
            error[list(self.outputs_of(side, axis))].sum() for side, axis in enumerate((first, second))
        )
        return float(abs(weights[0]) * old + abs(weights[1]) * new)

    def difference(
        self, first: Axis, second: Axis, lead: float, weights: tuple[float, float] = (1, 1), bonus: float = 0
    ) -> TreeQuery:
        """Can `second - first`, weighted and without the library's rounding, reach the lead?"""
        first, second = self.outputs_of(0, first), self.outputs_of(1, second)
        plus, minus = np.array([first, second]).T.copy()
        scales = self.scale * np.array(weights, dtype=np.float64)
        leaves = Leaves(plus, minus, scales, math.ceil(bonus * self.scale))
        pairs = self._trees.pairs(first, second)
        splits, roots, constant = self._trees.differences.trees(self.box, pairs, leaves)
        base = np.append(self._pruner.ensemble.scoring.base, 0.0)
        start = float((base[plus] - base[minus]) @ (leaves.weights * [-1, 1]))
        needed = math.ceil(np.clip(lead * self.scale - start, -OUT_OF_REACH, OUT_OF_REACH)) - (start != 0)
        return self._pruner.without_holes(TreeQuery(splits, roots, constant - needed, *self.box), self.box)

    def highest_difference(self, first: Axis, second: Axis, weights: tuple[float, float]) -> float:
        """Return a bound on it, where that is worth the work. A search of trees adds cuts instead."""
        return math.inf

    def rise(self, axis: Axis) -> TreeQuery:
        """For one model: solved wherever its own sums rise along the axis, as some leaf then must."""
        return self.difference(axis, axis, 0.5 / self.scale, bonus=self.rounding(axis, axis) + 1 / self.scale)

    @cached_property
    def has_equal_sums(self) -> bool:
        """Whether both sides add the same leaves in the same order, everywhere in the box."""
        first, second = (side.model.scoring for side in self._trees.pair.sides)
        if first.base.dtype != second.base.dtype or not np.array_equal(first.base, second.base):
            return False
        axes = both_ways(len(first.base))
        are_equal = all(self.rise(axis).bound() < 0 and self._is_in_step(axis) for axis in axes)
        return are_equal and self._trees.add_alike

    def _is_in_step(self, axis: Axis) -> bool:
        return bool((self._trees.pairs(self.outputs_of(0, axis), self.outputs_of(1, axis)) != NO_TREE).all())

    def outputs_of(self, index: int, axis: Axis) -> Axis:
        outputs = self.sums[index].outputs
        return outputs[axis[0]], outputs[axis[1]]


def relaxation_for(rule: Decision, label: int, rival: int, sums: SumBounds) -> Relaxation | None:
    if not rule.may_displace(label, rival, *sums.ends):
        return None
    return None if (line := Relaxation(rule, label, rival, sums, {})).is_empty else line
