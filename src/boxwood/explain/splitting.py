"""Finds a node's test: the best single condition by gain ratio, then m-of-n tests by hill-climbing."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from boxwood.arrays import Bools, Floats, Ints
from boxwood.model.rules import OPPOSITE, Condition, Test

_MOST_CUTS = 200
_MOST_CATEGORIES = 200
# Gains are in nats over all the rows, so twice a gain is a G statistic. One that comes out on top
# of thousands of candidates has to be this large before it is more than chance.
_SIGNIFICANT_GAIN = 8.0


class _Scored(NamedTuple):
    test: Test
    gain: float
    ratio: float


class Splitter:
    """For one node's rows and the oracle's labels for them."""

    def __init__(self, rows: Floats, labels: Ints, categorical: Bools) -> None:
        self._rows, self._categorical = rows, categorical
        self._one_hot = np.eye(labels.max() + 1)[labels][:, np.bincount(labels) > 0]
        self._total = self._one_hot.sum(axis=0)
        # Each column has one bin for each of its `values`, and then one for what is above or beside them.
        self._values = [
            _common_codes(values) if is_categorical else _cuts(values)
            for values, is_categorical in zip(rows.T, categorical, strict=True)
        ]
        sizes = np.array([len(values) + 1 for values in self._values])
        self._column, self._first_bin = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
        self._is_last = np.diff(self._column, append=len(sizes)) > 0
        bins = np.column_stack([self._bins(column) for column in range(len(sizes))]) + self._first_bin
        row, column = np.nonzero(~np.isnan(rows))
        entries = np.ones(len(row)), (bins[row, column], row)
        self._members = sparse.csr_array(entries, (sizes.sum(), len(rows)))

    def best_test(self, max_terms: int) -> Test | None:
        seed = self._best_single()
        if seed is None or max_terms == 1:
            return seed and seed.test
        # `a or b` grows from `a`, and `a and b` too; but gaps make each a different test from its opposite.
        (condition,) = seed.test.conditions
        opposite = self._scored(Test(1, (condition._replace(relation=OPPOSITE[condition.relation]),)))
        climbed = [self._climb(start, max_terms) for start in (seed, opposite)]
        return max(climbed, key=lambda scored: round(scored.gain, 6)).test

    def _best_single(self) -> _Scored | None:
        """Each column's best condition by gain, and of those that gain at least the mean, the best ratio.

        By ratio alone, the winner would often split off a handful of rows.
        """
        gains = self._gains(np.zeros(len(self._rows)), 1)
        spans = itertools.pairwise([*self._first_bin, len(gains)])
        best = [start + int(gains[start:end].max(axis=1).argmax()) for start, end in spans]
        conditions = [self._condition(i, int(gains[i].argmax())) for i in best if gains[i].max() > 1e-9]
        candidates = [self._scored(Test(1, (condition,))) for condition in conditions]
        mean = np.mean([scored.gain for scored in candidates] or [0.0])
        return max((s for s in candidates if s.gain >= mean - 1e-9), key=lambda s: s.ratio, default=None)

    def _climb(self, best: _Scored, max_terms: int) -> _Scored:
        """Add a condition, as m of n + 1 or as m + 1 of n + 1, while that is significantly better."""
        while len(best.test.conditions) < max_terms:
            needed, conditions = best.test
            completed = (scored for m in (needed, needed + 1) for scored in self._completed(m, conditions))
            grown = list(map(self._retuned, completed))
            better = [s for s in grown if s.gain > best.gain + _SIGNIFICANT_GAIN and s.ratio > best.ratio]
            if not better:
                break
            best = max(better, key=lambda scored: scored.ratio)
        return self._pruned(best)

    def _retuned(self, best: _Scored) -> _Scored:
        """Conditions that were chosen before the others had come may do better now; choose each again."""
        for _ in best.test.conditions:
            needed, (first, *rest) = best.test
            kept = best._replace(test=Test(needed, (*rest, first)))
            best = max([kept, *self._completed(needed, tuple(rest))], key=lambda scored: scored.gain)
        return best

    def _pruned(self, best: _Scored) -> _Scored:
        """Drop the conditions that later ones have made needless."""
        needed, conditions = best.test
        shorter = [
            self._scored(Test(m, conditions[:index] + conditions[index + 1 :]))
            for index in range(len(conditions))
            for m in (needed, needed - 1)
            if 0 < m < len(conditions)
        ]
        simplest = max(shorter, key=lambda scored: scored.gain, default=None)
        if simplest is not None and simplest.gain > max(best.gain - _SIGNIFICANT_GAIN, 1e-9):
            return self._pruned(simplest)
        return best._replace(test=Test(needed, tuple(sorted(conditions))))

    def _completed(self, needed: int, conditions: tuple[Condition, ...]) -> Iterator[_Scored]:
        """The test with the one more condition that gains most, if there is any."""
        gains = self._gains(np.sum([condition.holds(self._rows) for condition in conditions], axis=0), needed)
        for column, relation, _ in conditions:  # the same comparison twice reads badly
            if relation != "is":
                gains[self._column == column, int(relation in (">", "is not"))] = -np.inf
        index, side = divmod(int(gains.argmax()), 2)
        if gains[index, side] > 0 and (condition := self._condition(index, side)) not in conditions:
            yield self._scored(Test(needed, (*conditions, condition)))

    def _gains(self, met: Ints, needed: int) -> Floats:
        """Bins x sides: the gain of the test with that condition added. It decides the rows that lack one."""
        passing, pivotal = (met >= needed) @ self._one_hot, self._one_hot * (met == needed - 1)[:, None]
        counts = self._members @ pivotal
        running = np.cumsum(counts, axis=0)
        below = running - (running - counts)[self._first_bin][self._column]
        above = below[self._is_last][self._column] - below
        is_category = self._categorical[self._column, None]
        first = np.where(is_category, counts, below)
        second = np.where(is_category, pivotal.sum(axis=0) - counts, above)
        gains = self._gain(passing + np.stack([first, second], axis=1))
        gains[self._is_last] = -np.inf
        return gains

    def _gain(self, passing: Floats) -> Floats:
        failing = self._total - passing
        return np.asarray(_information(self._total) - _information(passing) - _information(failing))

    def _scored(self, test: Test) -> _Scored:
        passing = test.holds(self._rows) @ self._one_hot
        gain, sizes = float(self._gain(passing)), np.array([passing.sum(), len(self._rows) - passing.sum()])
        return _Scored(test, gain, gain / max(float(_information(sizes)), 1e-9))

    def _condition(self, index: int, side: int) -> Condition:
        column = int(self._column[index])
        value = float(self._values[column][index - self._first_bin[column]])
        if self._categorical[column]:
            return Condition(column, "is not" if side else "is", value)
        return Condition(column, ">" if side else "<=", value)

    def _bins(self, column: int) -> Ints:
        values, cells = self._values[column], self._rows[:, column]
        bins = np.searchsorted(values, cells)
        return np.where(np.isin(cells, values), bins, len(values)) if self._categorical[column] else bins


def _information(counts: Floats) -> Floats:
    """The entropy of the last axis, times its total."""
    total = counts.sum(axis=-1)
    return np.asarray(xlogy(total, total) - xlogy(counts, counts).sum(axis=-1))


def _common_codes(codes: Floats) -> Floats:
    distinct, counts = np.unique(codes, return_counts=True)
    return np.sort(distinct[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]])


def _cuts(values: Floats) -> Floats:
    """Short decimals between neighbouring values, so that the printed rules are exactly the tree."""
    ordered = np.sort(values[~np.isnan(values)])
    distinct = np.unique(ordered)
    if len(distinct) > _MOST_CUTS:
        low = np.unique(ordered[np.linspace(0, len(ordered) - 1, _MOST_CUTS).astype(int)])[:-1]
    else:
        low = distinct[:-1]
    high = distinct[np.searchsorted(distinct, low, side="right")]
    cuts = low.copy()
    for decimals in range(15, -1, -1):
        short = np.round(low / 2 + high / 2, decimals)
        cuts = np.where((low < short) & (short < high), short + 0.0, cuts)
    return cuts
