"""Moves a model back through chains of one-column steps, so that it takes what goes into them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.model.columns import Column
from boxwood.model.steps import SHARED, Step, apply, edges, fails, pull_back
from boxwood.model.trees import FlatEnsemble, Route, groups_of


def check_by(column: Column) -> Step:
    """The last step of a chain that ends in this column of a model."""
    return Step(limits=column.limits, accepts_missing=column.accepts_missing, undefined=column.undefined)


def with_domain(column: Column, chains: Sequence[Sequence[Step]]) -> Column:
    """The column, knowing which values all of these chains accept."""
    if not chains:
        return column
    tops = np.unique(np.concatenate([[np.inf], *map(edges, chains)]))
    refused = np.any([fails(chain, np.append(tops, np.nan)) for chain in chains], axis=0)
    return replace(column.refusing(tops, refused[:-1]), accepts_missing=not refused[-1])


class Rewriting:
    """Gives the splits on each of a model's features the column behind it."""

    def __init__(self, trees: FlatEnsemble) -> None:
        self._old, self._routes = trees, list[tuple[Ints, Route]]()
        fields = ("column", "threshold", "missing_left")
        self._new = replace(trees, **{field: getattr(trees, field).copy() for field in fields})
        splits = groups_of(np.flatnonzero(trees.column >= 0), trees.column)
        self.nodes = {int(trees.column[nodes[0]]): nodes for nodes in splits}
        """The splits on each feature that has any."""

    def finish(self) -> FlatEnsemble:
        return self._new.rerouted(self._routes)

    def rename(self, feature: int, column: int) -> None:
        self._new.column[self.nodes[feature]] = column

    def look_up(self, feature: int, column: int, cuts: Floats, values: Floats) -> None:
        """The feature has one value up to each cut, one above them, and a last one for a gap."""
        for alike in groups_of(self.nodes[feature], self._old.threshold, self._old.missing_left):
            sides = self._old.goes_left(alike[0], values)
            self._routes.append((alike, Route(column, cuts, sides[:-1], bool(sides[-1]))))

    def thresholds(self, feature: int) -> Floats:
        return np.unique(self._old.threshold[self.nodes[feature]])

    def follow(
        self,
        feature: int,
        column: int,
        steps: Sequence[Step],
        limits: tuple[float, float],
        to_gaps: Sequence[Step] = (),
    ) -> None:
        """The feature is what the steps make of the column, whose values stay within these limits.

        Wherever the chain `to_gaps` gives 1, the trees read a gap instead.
        """
        self.rename(feature, column)
        if all(step.function is None for step in (*steps, *to_gaps)):
            return
        nodes, old, new = self.nodes[feature], self._old, self._new
        thresholds, level = np.unique(old.threshold[nodes], return_inverse=True)

        def read(inputs: Floats) -> Floats:
            values = apply(steps, inputs)
            return np.where(apply(to_gaps, inputs) == 1, np.nan, values) if to_gaps else values

        tops = _interval_tops(steps, thresholds, edges(to_gaps)).clip(*limits)
        values = read(tops.ravel()).reshape(tops.shape)
        new.missing_left[nodes] = old.goes_left(nodes, read(np.array([np.nan])))
        for missing_left in (False, True):
            chosen = old.missing_left[nodes] == missing_left
            sides = np.where(np.isnan(values), missing_left, values <= thresholds[:, None])
            # Most splits stay one test: left up to some input, and right after it.
            is_plain = sides[:, 0] & (sides[:, :-1] >= sides[:, 1:]).all(axis=1)
            last_left = np.where(sides[:, -1], np.inf, tops[np.arange(len(tops)), sides.sum(axis=1) - 1])
            new.threshold[nodes[chosen]] = last_left[level[chosen]]
            for alike in groups_of(np.flatnonzero(chosen & ~is_plain[level]), level):
                row, gap_left = level[alike[0]], bool(new.missing_left[nodes[alike[0]]])
                self._routes.append((nodes[alike], Route(column, tops[row, :-1], sides[row], gap_left)))


def _interval_tops(steps: Sequence[Step], levels: Floats, further_tops: Floats) -> Floats:
    """For each level, in order, the tops of intervals on which the chain stays on one side of it."""
    owners, cuts = pull_back(steps, levels)
    shared = np.union1d(cuts[owners == SHARED], further_tops)
    owners, cuts = np.unique([owners, cuts], axis=1)
    owners, cuts = owners[owners != SHARED].astype(np.intp), cuts[owners != SHARED]
    place = np.arange(len(owners)) - np.searchsorted(owners, owners)
    tops = np.full((len(levels), place.max(initial=0) + 2), np.inf)
    tops[owners, place] = cuts
    return np.sort(np.hstack([tops, np.tile(shared, (len(levels), 1))]), axis=1)
