"""CatBoost's category statistics (CTRs), as tests on the row's columns and on derived ones.

A statistic looks up the hash of some categories and of some bits, each a split of its own. Its split becomes
a small tree over the bits and the free categories. If other categories take part, that tree ends in derived
columns, which hold the statistic for the row's own values of them.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Floats
from boxwood.errors import ModelError
from boxwood.importers.catboost.features import HASH_MASK, Features, hash_of
from boxwood.model.floats import cut_after_float32_cast
from boxwood.model.model import Derived
from boxwood.model.trees import OLD_LEFT, OLD_RIGHT, Route, SplitTest, Subtree, add_search

MAX_COMBINATIONS = 2_000_000
MAX_DERIVED = 200_000
_MULTIPLIER, _EMPTY_BUCKET = 0x4906BA494954CB65, 2**64 - 1


class _Statistic(NamedTuple):
    """The hash is linear in its elements, so each has one factor."""

    columns: dict[int, np.uint64]
    bits: list[tuple[Callable[[], Route], np.uint64]]
    """Each route is made once its column's categories are all known."""
    keys: Array
    values: Floats
    """For each key, and then for any other."""

    def at(self, hashes: Array) -> Floats:
        place = np.searchsorted(self.keys, hashes).clip(max=len(self.keys) - 1)
        return self.values[np.where(self.keys[place] == hashes, place, -1)]


class Statistics:
    def __init__(self, document: Any, features: Features, free: set[int]) -> None:
        info = document["features_info"]
        self._features, self._free, ctrs = features, free, info.get("ctrs", ())
        self._statistics = [_read(ctr, document["ctr_data"], features) for ctr in ctrs]
        # Splits are numbered through the numbers' borders, the one-hot values and the statistics' borders.
        self._first_split = sum(len(f["borders"] or ()) for f in info.get("float_features", ()))
        self._first_split += sum(len(f.get("values", ())) for f in info.get("categorical_features", ()))
        self._splits = [(index, border) for index, ctr in enumerate(ctrs) for border in ctr["borders"]]
        self._n_columns = sum(len(info.get(key, ())) for key in ("float_features", "categorical_features"))
        self.held = {column for statistic in self._statistics for column in statistic.columns} - free
        self._subtrees: dict[int, Subtree] = {}

    def known_hashes(self, column: int) -> tuple[set[int], bool]:
        """Those of the column's categories that the statistics count, and whether they are sure to be all."""
        using = [statistic for statistic in self._statistics if column in statistic.columns]
        alone = [statistic for statistic in using if len(statistic.columns) == 1]
        if not alone and column not in self._free:
            return set(), True
        found: set[int] = set()
        for statistic in alone[:1] or {statistic.keys.tobytes(): statistic for statistic in using}.values():
            others = [other for other in statistic.columns if other != column]
            if len(statistic.keys) * math.prod(self._shape(statistic, others)) > 20 * MAX_COMBINATIONS:
                return found, False
            # With the right values for the rest, what is left of a key is a 32-bit hash.
            inverse = np.uint64(pow(int(statistic.columns[column]), -1, 2**64))
            differences = statistic.keys[:, None] - self._grid(statistic, others).ravel()
            rest = (differences * inverse).view(np.int64)
            found.update((rest[rest == rest.astype(np.int32)] & HASH_MASK).tolist())
        return found, True

    def subtree(self, split: Any) -> Subtree:
        index, border = self._splits[number := split["split_index"] - self._first_split]
        if number < 0 or border != split["border"]:
            raise ModelError("the CatBoost model is damaged: a split names a statistic that it lacks")
        if number not in self._subtrees:
            self._subtrees[number] = self._lower(index, float(np.float32(border)))
        return self._subtrees[number]

    def derived(self) -> Derived | None:
        grids = zip(self._statistics, self._grids, strict=True)
        parts = [(statistic, grid.ravel()) for statistic, (first, grid) in grids if first]
        count = sum(grid.size for _, grid in parts)
        return Derived(count, partial(_derive, parts, self.held), is_exact=True) if parts else None

    @cached_property
    def _grids(self) -> list[tuple[int, Array]]:
        """For each: its first derived column or 0, and what the bits and free columns add to its hash."""
        grids, first = [], self._n_columns
        for statistic in self._statistics:
            free = [column for column in statistic.columns if column in self._free]
            size, has_fixed = math.prod(self._shape(statistic, free)), len(free) < len(statistic.columns)
            if size > MAX_COMBINATIONS or first + size * has_fixed > self._n_columns + MAX_DERIVED:
                raise ModelError(
                    "CatBoost's statistics combine too many of the free categories; list fewer in `free`"
                )
            grids.append((first * has_fixed, self._grid(statistic, free)))
            first += size * has_fixed
        return grids

    def _shape(self, statistic: _Statistic, columns: Sequence[int]) -> list[int]:
        return [2] * len(statistic.bits) + [len(self._features.hashes(column)) for column in columns]

    def _grid(self, statistic: _Statistic, columns: Sequence[int]) -> Array:
        """One axis for each bit, and then for each of these columns."""
        axes = [np.arange(2, dtype=np.uint64) * factor for _, factor in statistic.bits]
        axes += [_widened(self._features.hashes(column)) * statistic.columns[column] for column in columns]
        return np.asarray(sum(np.ix_(*axes), np.zeros((), np.uint64)))

    def _lower(self, index: int, border: float) -> Subtree:
        statistic, (first, grid) = self._statistics[index], self._grids[index]
        tests: list[SplitTest] = []
        targets: Any
        if first:
            tests += [SplitTest(first + k, border, OLD_LEFT, OLD_RIGHT, True) for k in range(grid.size)]
            targets = np.arange(grid.size).reshape(grid.shape)
        else:
            targets = np.where(statistic.at(grid) <= border, OLD_LEFT, OLD_RIGHT)
        # For each axis: its column's cuts, the entry for each interval, and the interval of a gap.
        axes = [
            (r.column, r.cuts, 1 * ~r.goes_left, r.goes_left.tolist().index(r.missing_left))
            for r in (route() for route, _ in statistic.bits)
        ]
        for column in (column for column in statistic.columns if column in self._free):
            entries = np.arange(len(self._features.hashes(column)))
            axes.append((column, entries[1:] + 0.5, entries, 0))
        for column, cuts, entries, gap in reversed(axes):
            choices, inverse = np.unique(targets.reshape(-1, targets.shape[-1]), axis=0, return_inverse=True)
            firsts = [_search(tests, column, cuts, choice[entries], gap) for choice in choices]
            targets = np.array(firsts)[inverse].reshape(targets.shape[:-1])
        if (root := int(targets)) < 0 or root != len(tests) - 1:
            tests.append(SplitTest(0, np.inf, root, root, True))
        return Subtree(tests)


def _search(tests: list[SplitTest], column: int, cuts: Floats, targets: Array, gap: int) -> int:
    turns = np.flatnonzero(targets[1:] != targets[:-1])
    runs = targets[[0, *(turns + 1)]].tolist()
    return add_search(tests, column, cuts[turns].tolist(), runs, int(np.searchsorted(turns, gap)))


def _read(ctr: Any, tables: Any, features: Features) -> _Statistic:
    order = ("cat_feature_value", "float_feature", "cat_feature_exact_value")
    elements = sorted(ctr["elements"], key=lambda element: order.index(element["combination_element"]))
    columns, bits = {}, list[tuple[Callable[[], Route], np.uint64]]()
    for element, power in zip(elements, itertools.count(len(elements) + 1, -1)):
        factor = np.uint64(pow(_MULTIPLIER, power, 2**64))
        if "border" in element:
            column, missing_left = features.number(element["float_feature_index"])
            cut = cut_after_float32_cast(np.array([element["border"]], np.float32))
            bits.append((partial(Route, column, cut, np.array([True, False]), missing_left), factor))
        elif "value" in element:
            bits.append((partial(features.one_hot, element["cat_feature_index"], element["value"]), factor))
        else:
            columns[features.column_of(element["cat_feature_index"])] = factor
    table = tables[ctr["identifier"]]
    stride, entries = table["hash_stride"], table["hash_map"]
    keys = np.array(entries[::stride], dtype=np.uint64)
    kept = np.argsort(keys)[: np.sum(keys != _EMPTY_BUCKET)]
    counts = np.array([entries[k::stride] for k in range(1, stride)], dtype=np.float64).T[kept]
    counts = np.vstack([counts, np.zeros(stride - 1)])
    hits, total = (part.astype(np.float32) for part in _hits_and_totals(ctr, table, counts))
    names = ("prior_numerator", "prior_denomerator", "shift", "scale")
    prior, weight, shift, scale = (np.float32(ctr[name]) for name in names)
    return _Statistic(columns, bits, keys[kept], ((hits + prior) / (total + weight) + shift) * scale)


def _hits_and_totals(ctr: Any, table: Any, counts: Floats) -> tuple[Floats, Floats]:
    kind, border = ctr["ctr_type"], ctr["target_border_idx"]
    if kind in ("Counter", "FeatureFreq"):
        return counts[:, 0], np.full(len(counts), table["counter_denominator"])
    if kind in ("BinarizedTargetMeanValue", "FloatTargetMeanValue"):
        return counts[:, 0], counts[:, 1]
    if kind not in ("Buckets", "Borders"):
        raise ModelError(f"CatBoost's {kind} statistics are not supported")
    return counts[:, border] if kind == "Buckets" else counts[:, border + 1 :].sum(axis=1), counts.sum(axis=1)


def _widened(hashes: Array) -> Array:
    """CatBoost reads a hash as signed, and extends its sign."""
    return hashes.astype(np.uint32).view(np.int32).astype(np.int64).view(np.uint64)


def _derive(parts: list[tuple[_Statistic, Array]], held: set[int], table: Any) -> Floats:
    hashes = {}
    for column in held:
        codes, values = pd.factorize(table.iloc[:, column] if hasattr(table, "iloc") else table[:, column])
        hashes[column] = _widened(np.array([hash_of(value) for value in values.tolist()]))[codes]
    fixed = (sum(hashes[c] * factor for c, factor in s.columns.items() if c in held) for s, _ in parts)
    return np.hstack([s.at(np.add.outer(base, grid)) for (s, grid), base in zip(parts, fixed, strict=True)])
