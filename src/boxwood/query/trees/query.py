"""The question that backends answer about trees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.compiled import entry_point
from boxwood.query.trees.margins import OUT_OF_REACH

END = 0
"""The child of an edge that ends in a leaf. Entry 0 of a list of splits is a placeholder."""
FORBIDDEN = -4 * OUT_OF_REACH
"""The gain of a leaf that no solution may reach."""

WEIGHT_BITS = 16
WEIGHT_STEP = 2.0**-WEIGHT_BITS

SPLIT = np.dtype(
    [("column", np.uint32), ("cut", np.uint32), ("child", np.uint32, 2), ("gain", np.int64, 2)], align=True
)


@dataclass(frozen=True, eq=False)
class TreeQuery:
    """Is there a point with `lower <= point <= upper` whose margin is zero or more?

    A point has one cell a column. Its margin is `constant` plus one gain from each tree: start at
    the tree's root, and take side 0 if `point[column] <= cut`, else side 1, until that side's child
    is `END`; the side's `gain` is then the leaf. All numbers are integers.
    """

    splits: Array
    """`SPLIT` records, children before parents. The box leaves each one open. A child may be shared."""
    roots: Ints
    constant: int
    lower: Ints
    upper: Ints
    anchor: Ints
    """The point to stay at, in columns that do not matter."""
    doubt: int = 0
    """A point whose margin is at least this is a safer find than one that only reaches zero."""
    cost: Floats | None = None
    """If given, one entry a cell, never falling away from the anchor. A point may cost `budget` in all."""
    budget: float = np.inf
    also: tuple["TreeQuery", ...] = ()
    """More margins over the same box, which the point must satisfy too."""
    point_kinds: ClassVar[str] = "iu"

    @property
    def parts(self) -> tuple["TreeQuery", ...]:
        """One query for each margin."""
        return (replace(self, also=()), *self.also) if self.also else (self,)

    def margin(self, point: Ints) -> int:
        return self.constant + total_gain(self.splits, self.roots, np.require(point, np.int32, ["C", "W"]))

    def cost_of(self, point: Ints) -> float:
        return 0.0 if self.cost is None else float(self.cost[point[point != self.anchor]].sum())

    def is_solved_by(self, point: Ints) -> bool:
        return all(part.margin(point) >= 0 for part in self.parts) and self.cost_of(point) <= self.budget

    def best_gains(self) -> Ints:
        """The best leaf under each split."""
        best = np.zeros(len(self.splits), dtype=np.int64)
        _find_best_gains(self.splits, best)
        return best

    def bound(self) -> int:
        """The margin if every tree reached its best leaf."""
        return min(part.constant + int(part.best_gains()[part.roots].sum()) for part in self.parts)

    def spacing(self) -> int:
        """A power of two by a multiple of which any two margins differ, as whole votes do."""
        bits = int(np.bitwise_or.reduce(self.splits["gain"], axis=None))
        return bits & -bits or 1

    def climbing(self) -> "TreeQuery":
        """The same question, on which a climb goes all the way."""
        return replace(self, doubt=OUT_OF_REACH)

    def begins_with_trees_of(self, other: "TreeQuery") -> bool:
        """Whether only their gains differ."""
        first = self.splits[: len(other.splits)]
        return np.array_equal(self.roots[: len(other.roots)], other.roots) and all(
            np.array_equal(first[field], other.splits[field]) for field in ("column", "cut", "child")
        )

    def forbidding(self, column: int, forbidden: Bools) -> "TreeQuery":
        """The same question without some cells of a column, marked from its first in the box to its last."""
        last_of_run = np.flatnonzero(forbidden[:-1] != forbidden[1:])[::-1]
        if not len(last_of_run):
            return self
        chain = np.zeros(len(last_of_run), dtype=SPLIT)
        chain["column"], chain["cut"] = column, self.lower[column] + last_of_run
        chain["gain"][:, 0] = FORBIDDEN * forbidden[last_of_run]
        chain["gain"][0, 1] = FORBIDDEN * forbidden[-1]
        chain["child"][1:, 1] = len(self.splits) + np.arange(len(chain) - 1)
        return self._with_tree(chain)

    def excluding(self, lower: Ints, upper: Ints) -> "TreeQuery":
        """The same question without the points of a smaller box: one more tree, which forbids them."""
        tests = [(column, lower[column] - 1, 1) for column in np.flatnonzero(lower > self.lower)]
        tests += [(column, upper[column], 0) for column in np.flatnonzero(upper < self.upper)]
        if not tests:
            return replace(self, constant=FORBIDDEN)
        chain = np.zeros(len(tests), dtype=SPLIT)
        chain["column"], chain["cut"], inward = np.array(tests).T
        chain["gain"][0, inward[0]] = FORBIDDEN
        chain["child"][np.arange(1, len(tests)), inward[1:]] = len(self.splits) + np.arange(len(tests) - 1)
        return self._with_tree(chain)

    def region_of(self, point: Ints) -> tuple[Ints, Ints]:
        """The first and last cells of the box around the point in which its margin stays the same."""
        lower, upper, at = self.lower.copy(), self.upper.copy(), self.roots
        while len(at):
            split = self.splits[at]
            right = point[split["column"]] > split["cut"].astype(np.int32)
            np.minimum.at(upper, split["column"][~right], split["cut"][~right].astype(np.int32))
            np.maximum.at(lower, split["column"][right], split["cut"][right].astype(np.int32) + 1)
            at = split["child"][np.arange(len(at)), 1 * right]
            at = at[at != END]
        return lower, upper

    def in_order(self, first: int, second: int) -> "TreeQuery":
        """The same question with `second` in a later cell than `first`. Their ranges must be equally long."""
        count = int(self.upper[first] - self.lower[first])
        if not count:
            return replace(self, constant=FORBIDDEN)
        # Up the cuts of `first`. Left of each, a test that `second` is right of it.
        chain, steps = np.zeros(2 * count, dtype=SPLIT), np.arange(count)[::-1]
        tests, cuts = chain[::2], chain[1::2]
        tests["column"], tests["cut"], tests["gain"][:, 0] = second, self.lower[second] + steps, FORBIDDEN
        cuts["column"], cuts["cut"], cuts["gain"][0, 1] = first, self.lower[first] + steps, FORBIDDEN
        cuts["child"][:, 0] = len(self.splits) + 2 * np.arange(count)
        cuts["child"][1:, 1] = len(self.splits) + 2 * np.arange(count - 1) + 1
        return self._with_tree(chain)

    def never_before(self, first: int, second: int, offset: int) -> "TreeQuery":
        """The same question without the points at which `second - offset` is an earlier cell than `first`."""
        low, high = int(self.lower[second] - offset), int(self.upper[second] - offset)
        cuts = np.arange(max(low, self.lower[first]), min(high, self.upper[first]))
        if not len(cuts):
            return self
        # Up the cuts of `second`. Left of each, a test that `first` is left of it too.
        chain = np.zeros(2 * len(cuts), dtype=SPLIT)
        tests, steps, places = chain[::2], chain[1::2], len(self.splits) + 2 * np.arange(len(cuts))
        tests["column"], tests["cut"], tests["gain"][:, 1] = first, cuts[::-1], FORBIDDEN
        steps["column"], steps["cut"], steps["child"][:, 0] = second, cuts[::-1] + offset, places
        steps["child"][1:, 1] = places[:-1] + 1
        return self._with_tree(chain)

    def _with_tree(self, chain: Array) -> "TreeQuery":
        # `concatenate` is slow to compare records' types.
        splits = np.empty(len(self.splits) + len(chain), SPLIT)
        splits[: len(self.splits)], splits[len(self.splits) :] = self.splits, chain
        return replace(self, splits=splits, roots=np.append(self.roots, np.uint32(len(splits) - 1)))


def all_of(first: TreeQuery, *others: TreeQuery) -> TreeQuery:
    return replace(first, also=others)


def side_by_side(parts: Sequence[TreeQuery]) -> tuple[Array, Ints]:
    """The splits and roots of all their trees."""
    splits, roots, count = [np.zeros(1, dtype=SPLIT)], [np.zeros(0, dtype=np.uint32)], 0
    for part in parts:
        moved = part.splits[1:].copy()
        moved["child"] += np.where(moved["child"] != END, count, 0).astype(np.uint32)
        splits.append(moved)
        roots.append(part.roots + np.uint32(count))
        count += len(moved)
    return np.concatenate(splits, dtype=SPLIT), np.concatenate(roots)


def weighted_sum(parts: Sequence[TreeQuery], weights: Floats) -> TreeQuery:
    """Weights are rounded to multiples of `WEIGHT_STEP`, and gains up, so that no solution is lost."""
    whole = np.round(weights / WEIGHT_STEP).astype(int).tolist()
    terms = [(part, weight) for part, weight in zip(parts, whole, strict=True) if weight]
    splits, roots = side_by_side([part for part, _ in terms])
    sizes = [len(part.splits) - 1 for part, _ in terms]
    factors = np.repeat([0, *(weight for _, weight in terms)], [1, *sizes])
    gains = splits["gain"]
    splits["gain"] = np.where(gains == FORBIDDEN, FORBIDDEN, -(-gains * factors[:, None] >> WEIGHT_BITS))
    constant = -sum(-part.constant * weight >> WEIGHT_BITS for part, weight in terms)
    return replace(parts[0], splits=splits, roots=roots, constant=constant)


@entry_point
def total_gain(splits: Array, roots: Ints, point: Ints) -> int:
    total = 0
    for index in roots:
        while index != END:
            split = splits[index]
            side = np.uint32(point[split.column] > split.cut)
            total += split.gain[side]
            index = split.child[side]
    return total


@entry_point
def _find_best_gains(splits: Array, best: Ints) -> None:
    for index in range(1, len(splits)):
        split = splits[index]
        best[index] = max(best[split.child[0]] + split.gain[0], best[split.child[1]] + split.gain[1])
