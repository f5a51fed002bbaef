"""Further columns for a search, with which gaps and dummies change as any other column does.

A column that may lose or gain its value gets a *switch* and an *alternative*: while the switch is 1, the
model reads the alternative in its place. A group of dummies gets one column that says which of them is 1.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.model.trees import FlatEnsemble, Route, SplitTest, groups_of


class Recoding(NamedTuple):
    """After the model's `width` columns come the switches, the alternatives and the groups."""

    width: int
    switched: tuple[int, ...] = ()
    groups: tuple[tuple[int, ...], ...] = ()

    @property
    def switches(self) -> Ints:
        return self.width + np.arange(len(self.switched))

    @property
    def alternatives(self) -> Ints:
        return self.switches + len(self.switched)

    @property
    def group_columns(self) -> list[int]:
        return [self.width + 2 * len(self.switched) + index for index in range(len(self.groups))]

    @property
    def owners(self) -> Ints:
        """For each column, the model's column that it stands for; for dummies, the first of their group."""
        owners = np.array([*range(self.width), *self.switched * 2, *(group[0] for group in self.groups)])
        for group in self.groups:
            owners[list(group)] = group[0]
        return owners

    def resolve(self, values: Floats) -> Floats:
        """What the model reads."""
        if not (self.switched or self.groups):
            return values
        rows, switched = values[:, : self.width].copy(), list(self.switched)
        is_on = values[:, self.switches] > 0
        rows[:, switched] = np.where(is_on, values[:, self.alternatives], rows[:, switched])
        for column, group in zip(self.group_columns, self.groups, strict=True):
            rows[:, list(group)] = values[:, [column]] == np.arange(len(group))
        return rows

    def trees(self, trees: FlatEnsemble) -> FlatEnsemble:
        routes = []
        for column, group in zip(self.group_columns, self.groups, strict=True):
            splits = np.flatnonzero(np.isin(trees.column, group))
            for alike in groups_of(splits, trees.column, trees.threshold):
                sides = np.equal(group, trees.column[alike[0]]) <= trees.threshold[alike[0]]
                routes.append((alike, Route.of_codes(column, sides)))
        trees = trees.rerouted(routes) if routes else trees
        if not self.switched:
            return trees
        nodes, count = np.flatnonzero(np.isin(trees.column, self.switched)), len(trees.column)
        which = np.searchsorted(self.switched, trees.column[nodes])
        old = {name: getattr(trees, name) for name in SplitTest._fields}
        new = {name: np.concatenate([array, array[nodes], array[nodes]]) for name, array in old.items()}
        new["column"][count + len(nodes) :] = self.alternatives[which]
        new["column"][nodes], new["threshold"][nodes] = self.switches[which], 0.5
        new["left"][nodes], new["right"][nodes] = count + np.arange(2 * len(nodes)).reshape(2, -1)
        return replace(trees, **new)
