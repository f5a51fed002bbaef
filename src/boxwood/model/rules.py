"""A tree of m-of-n tests on encoded rows: what a surrogate learns, and its importer reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from boxwood.arrays import Bools, Floats

Relation = Literal["<=", ">", "is", "is not"]

OPPOSITE: dict[Relation, Relation] = {"<=": ">", ">": "<=", "is": "is not", "is not": "is"}


class Condition(NamedTuple):
    """A missing number meets neither `<=` nor `>`. For `is` and `is not`, `value` is a category's code."""

    column: int
    relation: Relation
    value: float

    def holds(self, rows: Floats) -> Bools:
        compare = {"<=": np.less_equal, ">": np.greater, "is": np.equal, "is not": np.not_equal}
        return np.asarray(compare[self.relation](rows[:, self.column], self.value))


class Test(NamedTuple):
    """Passed by a row that meets at least `needed` of the conditions."""

    needed: int
    conditions: tuple[Condition, ...]

    def holds(self, rows: Floats) -> Bools:
        return np.asarray(sum(condition.holds(rows) for condition in self.conditions)) >= self.needed


@dataclass(eq=False)
class Node:
    """A leaf, unless it has a test."""

    shares: Floats
    """Of each class, among the rows that reach it."""
    reach: float
    """The share of all rows that do."""
    test: Test | None = None
    children: tuple["Node", ...] = ()
    """For the rows that pass the test, and for those that fail it."""

    def walk(self) -> Iterator[tuple["Node", int]]:
        """Each node below, and its depth, parents first."""
        waiting = [(self, 0)]
        while waiting:
            node, depth = waiting.pop()
            yield node, depth
            waiting += [(child, depth + 1) for child in reversed(node.children)]

    def leaf_shares(self, rows: Floats) -> Floats:
        shares = np.empty((len(rows), len(self.shares)))
        waiting = [(self, np.arange(len(rows)))]
        for node, which in waiting:
            if node.test is None:
                shares[which] = node.shares
            else:
                passes = node.test.holds(rows[which])
                waiting += zip(node.children, (which[passes], which[~passes]), strict=True)
        return shares
