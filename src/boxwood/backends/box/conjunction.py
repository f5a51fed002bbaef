"""Several margins at once, as a targeted attack needs: the target must beat every other class.

A point that satisfies all the margins satisfies any weighted mean of them. So a node's gains are such a mean,
and its weights are further multipliers of the Lagrangian: they move towards the margins that the trees' best
paths fail. Local searches raise the *joint margin*, which is zero or more just where all of them are.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Ints
from boxwood.backends.box.members import build_hulls, choose_thresholds, committee_margin
from boxwood.backends.box.state import FORBIDDEN_LEAF, NO_MARGIN, Node, Search
from boxwood.compiled import kernel, kernel_if, whole
from boxwood.query.trees.query import END, FORBIDDEN, WEIGHT_BITS, TreeQuery, side_by_side

_LEAVES_SAMPLED = 4096


class Conjunction(NamedTuple):
    """The margins as one set of trees, whose leaves have a gain for each."""

    splits: Array
    roots: Ints
    leaves: Ints
    """Splits x sides: the row in `leaf_gains`. Equal leaves share one, and row 0 is all zero."""
    leaf_gains: Ints
    constants: Ints
    member_of_leaf: Ints | None = None
    """For a committee: the one margin to which each leaf adds."""

    @classmethod
    def of_members(cls, parts: Sequence[TreeQuery]) -> "Conjunction":
        """The parts share no trees, so each leaf gets a row of its own."""
        splits, roots = side_by_side(parts)
        gains, rows = splits["gain"].ravel(), np.arange(2 * len(splits))
        members = np.repeat([0, *range(len(parts))], [2, *(2 * len(part.splits) - 2 for part in parts)])
        leaf_gains = np.zeros((len(rows), len(parts)), dtype=np.int64)
        leaf_gains[rows, members], leaf_gains[FORBIDDEN_LEAF] = gains, FORBIDDEN
        leaves = np.where(gains == FORBIDDEN, FORBIDDEN_LEAF, rows * (gains != 0)).reshape(-1, 2)
        return cls(splits, roots, leaves, leaf_gains, np.array([part.constant for part in parts]), members)

    @classmethod
    def of(cls, parts: Sequence[TreeQuery]) -> "Conjunction":
        """A part shares the first part's trees if it has the same ones, which gives a tighter bound."""
        is_shared = [index > 0 and parts[0].begins_with_trees_of(part) for index, part in enumerate(parts)]
        splits, roots = side_by_side(
            [part for part, shared in zip(parts, is_shared, strict=True) if not shared]
        )
        gains: Ints = np.zeros((len(parts), len(splits), 2), dtype=np.int64)
        end = 1
        for part_gains, part, shared in zip(gains, parts, is_shared, strict=True):
            first = 1 if shared else end
            part_gains[first : first + len(part.splits) - 1] = part.splits["gain"][1:]
            end = max(end, first + len(part.splits) - 1)
        gains = gains.reshape(len(parts), -1)
        gains[:, FORBIDDEN_LEAF] = FORBIDDEN  # in the placeholder, which takes the first two rows
        gains[:, (gains == FORBIDDEN).any(axis=0)] = FORBIDDEN
        leaves = np.zeros(gains.shape[1], dtype=np.int64)
        for part_gains in gains:
            leaves = pd.factorize(leaves * len(part_gains) + pd.factorize(part_gains)[0])[0]
        leaf_gains = np.empty((leaves.max() + 1, len(parts)), dtype=np.int64)
        leaf_gains[leaves] = gains.T
        splits["gain"] = gains[0].reshape(-1, 2)
        return cls(
            splits, roots, leaves.reshape(-1, 2), leaf_gains, np.array([part.constant for part in parts])
        )

    def load_into(self, search: Search) -> None:
        """After `load_query`."""
        search.splits["leaf"][: len(self.leaves)] = self.leaves
        search.constants[0], search.weights[0] = self.constants, 1 / len(self.constants)
        # A change of weights moves every tree's leaves, so it counts as a step of this length.
        leaves = self.leaves[(self.splits["child"] == END) & (self.splits["gain"] != FORBIDDEN)]
        gains = self.leaf_gains[leaves[:: 1 + len(leaves) // _LEAVES_SAMPLED]]
        spread = np.var(gains - gains.mean(axis=1, keepdims=True), axis=0).sum() if len(gains) else 0.0
        search.state["weight_scale"] = max(1.0, math.sqrt(len(self.roots) * spread))


@kernel_if("has_several_margins")
def weigh(search: Search, node: Node, is_first_round: bool) -> None:
    """Make the node's gains the weighted mean of the margins', rounded up so that no solution is lost."""
    depth, weights = search.state[0].depth, search.moved_margins
    for margin in range(len(weights)):
        weights[margin] = whole(search.weights[depth, margin] * (1 << WEIGHT_BITS))
    node.frame.constant = _weighted(search.constants, depth, weights)
    if len(search.members):
        if is_first_round:
            build_hulls(search, node)
        node.frame.constant = (
            node.frame.constant - _needed(search, weights)
            if choose_thresholds(search, weights)
            else NO_MARGIN
        )
    for index in range(1, len(node.splits)):
        split = node.splits[index]
        for side in range(2):
            if split.child[side] == END and split.gain[side] != FORBIDDEN:
                split.gain[side] = _weighted(search.leaf_gains, whole(split.leaf[side]), weights)
    search.state[0].work += len(weights) * len(node.splits)


@kernel
def _needed(search: Search, weights: Ints) -> int:
    """The weighted mean of the members' thresholds, rounded down."""
    total = 0
    for member in range(len(weights)):
        total += search.members[member].threshold * weights[member]
    return (total >> WEIGHT_BITS) - 1


@kernel
def _weighted(table: Ints, row: int, weights: Ints) -> int:
    total = 0
    for margin in range(len(weights)):
        total += table[row, margin] * weights[margin]
    return -(-total >> WEIGHT_BITS)


@kernel_if("has_several_margins")
def start_margins(search: Search, depth: int) -> None:
    for margin in range(len(search.margins)):
        search.margins[margin] = search.constants[depth, margin]


@kernel_if("has_several_margins")
def add_leaf(search: Search, leaf: int) -> None:
    for margin in range(len(search.margins)):
        search.margins[margin] += search.leaf_gains[leaf, margin]


@kernel_if("has_several_margins")
def inherit_margins(search: Search, node: Node, depth: int) -> None:
    """Give the child at `depth` its parent's weights, and constants with the trees that became leaves."""
    start_margins(search, depth - 1)
    for root in node.roots:
        add_leaf(search, search.copies[root].leaf)
    for margin in range(len(search.margins)):
        search.constants[depth, margin] = search.margins[margin]
        search.weights[depth, margin] = search.weights[depth - 1, margin]


@kernel_if("has_several_margins")
def weight_direction(search: Search, margin: int) -> float:
    """Up if the trees' best paths, whose margins are in `margins`, do worse on this one than on the mean."""
    state, mean = search.state[0], 0.0
    for other in range(len(search.margins)):
        mean += search.weights[state.depth, other] * _surplus(search, other)
    direction = (mean - _surplus(search, margin)) / state.weight_scale
    return direction if direction > 0 or search.weights[state.depth, margin] > 0 else 0.0


@kernel
def _surplus(search: Search, margin: int) -> int:
    return search.margins[margin] - (search.members[margin].threshold if len(search.members) else 0)


@kernel_if("has_several_margins")
def step_weights(search: Search, size: float) -> None:
    state, total = search.state[0], 0.0
    for margin in range(len(search.margins)):
        search.moved_margins[margin] = whole(size * weight_direction(search, margin))
    for margin in range(len(search.margins)):
        weight = search.weights[state.depth, margin] + search.moved_margins[margin] / state.weight_scale
        search.weights[state.depth, margin] = max(weight, 0.0)
        total += max(weight, 0.0)
    for margin in range(len(search.margins)):
        search.weights[state.depth, margin] /= total


@kernel
def joint_margin(search: Search, margins: Ints) -> int:
    """The least margin or, if that is negative, minus the distance to where none is."""
    if len(search.members):
        return committee_margin(search, margins)
    least, squares = margins[0], 0.0
    for margin in margins:
        least = min(least, margin)
        squares += np.float64(min(margin, 0)) ** 2
    return least if least >= 0 else -whole(math.sqrt(squares))


@kernel_if("has_several_margins")
def note_move(search: Search, low: int, high: int, ends_column: bool, leaf: int, own_leaf: int) -> None:
    """Moving to a cell from `low` to `high` swaps these leaves."""
    for margin in range(len(search.margins)):
        change = search.leaf_gains[leaf, margin] - search.leaf_gains[own_leaf, margin]
        search.margin_gains[low, margin] += change
        search.margin_gains[high + 1, margin] -= change * (not ends_column)


@kernel_if("has_several_margins")
def join_moves(search: Search, node: Node) -> None:
    """Turn `margin_gains` into `move_gain`, of the joint margin. `margins` must be the point's."""
    unmoved, moved = joint_margin(search, search.margins), search.moved_margins
    for column in range(len(node.ranges)):
        previous = unmoved
        for margin in range(len(moved)):
            moved[margin] = search.margins[margin]
        for cell in range(whole(node.ranges[column].low), whole(node.ranges[column].high) + 1):
            changes = 0
            for margin in range(len(moved)):
                changes |= search.margin_gains[cell, margin]
                moved[margin] += search.margin_gains[cell, margin]
                search.margin_gains[cell, margin] = 0
            if changes:
                joint = joint_margin(search, moved)
                search.move_gain[cell], previous = joint - previous, joint
    search.state[0].work += len(moved) * search.state[0].n_cells
