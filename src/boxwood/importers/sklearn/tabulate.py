"""Finds what a pipeline makes of each category and each bin, by running it on them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.importers.sklearn.features import DERIVED, Feature
from boxwood.model.columns import FIRST_CATEGORY_CODE, MISSING_CODE, Column, library_input
from boxwood.model.model import Model
from boxwood.model.steps import edges
from boxwood.quiet import quietly


class Lookup(NamedTuple):
    """A feature's value up to each cut in its column, above them all, and last, at a gap."""

    cuts: Floats
    values: Floats


def tabulate(
    transform: Callable[[Any], Any], columns: list[Column], features: list[Feature], inner: Model
) -> tuple[tuple[Column, ...], dict[int, Lookup]]:
    """The columns, knowing which of them accept gaps and unseen values, and a lookup for some features."""
    own: dict[int, list[int]] = {
        i: [] for i, c in enumerate(columns) if c.categories is not None and c.passed_as != "given"
    }
    for position, feature in enumerate(features):
        if feature.column != DERIVED and (
            feature.is_encoded or columns[feature.column].categories is not None
        ):
            own.setdefault(feature.column, []).append(position)
    needs_a_table = any(
        c.dtype is None if c.passed_as == "given" else c.recognises and not c.categories for c in columns
    )
    if not needs_a_table and any(columns[index].categories == () for index in own):
        raise ModelError("the pipeline encodes a column that had only gaps in training; drop that column")
    cuts = {index: _cuts(columns[index], [features[j] for j in own[index]]) for index in own}
    lookups = {j: Lookup(cuts[i], np.zeros(len(cuts[i]) + 2)) for i in own for j in own[i]}
    if not own or needs_a_table:
        return tuple(columns), lookups

    # Each feature depends on one column, so one table can run through all columns' values at once.
    levels = {index: _levels(columns[index], cuts[index]) for index in own}
    rows = np.tile([_typical(column) for column in columns], (max(2, *map(len, levels.values())), 1))
    for index, values in levels.items():
        rows[:, index] = np.resize(values, len(rows))

    def run(rows: Floats, unseen: dict[int, list[Any]]) -> Any:
        with quietly():
            return transform(library_input(columns, rows, unseen))

    def run_on(index: int, value: float, place: Any) -> bool:
        probe, column = rows[:2].copy(), columns[index]
        probe[0, index] = value
        try:
            output = run(probe, {index: [column.unseen_value()]} if column.categories else {})
            values = feature_values(output, own[index], inner)[0]
        except (TypeError, ValueError):
            return False
        for position, found in zip(own[index], values, strict=True):
            lookups[position].values[place] = found
        return all(
            target.accepts_missing or (v == v if target.categories is None else v != MISSING_CODE)
            for target, v in zip((inner.columns[j] for j in own[index]), values, strict=True)
        )

    try:
        known = run(rows, {})
    except (TypeError, ValueError) as error:
        raise ModelError(f"the pipeline fails on its own categories: {error}") from error
    described = list(columns)
    for index, positions in own.items():
        column, count = columns[index], len(levels[index])
        first = 0 if column.categories is None else FIRST_CATEGORY_CODE
        for position, values in zip(positions, feature_values(known, positions, inner).T, strict=True):
            lookups[position].values[first : first + count] = values[:count]
        if column.categories is None:
            described[index] = replace(
                column, accepts_missing=run_on(index, np.nan, -1) and column.accepts_missing
            )
        else:
            described[index] = replace(
                column,
                accepts_missing=run_on(index, MISSING_CODE, [MISSING_CODE, -1]),
                accepts_unseen=run_on(index, first + count, first + count) and column.accepts_unseen,
            )
    return tuple(described), lookups


def _cuts(column: Column, features: list[Feature]) -> Floats:
    if column.categories is not None:
        return np.arange(column.n_codes - 1) + 0.5
    cuts = np.unique(np.concatenate([edges(steps) for steps in {feature.steps for feature in features}]))
    return cuts[(column.limits[0] <= cuts) & (cuts < column.limits[1])]


def _levels(column: Column, cuts: Floats) -> Floats:
    """An encoded value for each category, or each interval."""
    if column.categories is not None:
        return FIRST_CATEGORY_CODE + np.arange(len(column.categories), dtype=np.float64)
    return column.accepted(np.append(cuts, np.nextafter(cuts[-1], np.inf) if len(cuts) else 1.0))


def _typical(column: Column) -> float:
    if column.categories is None:
        return float(column.accepted(np.ones(1))[0])
    return FIRST_CATEGORY_CODE if column.categories else MISSING_CODE


def feature_values(output: Any, positions: Sequence[int], inner: Model) -> Floats:
    """Some features of the transformed rows, encoded as the model reads them."""
    if sparse.issparse(output):
        table = _dense(output.tocsc()[:, positions], inner.habits.absent_is_missing)
    elif hasattr(output, "iloc"):
        table = output.iloc[:, positions].astype(object).to_numpy(na_value=np.nan)
    else:
        table = np.asarray(output)[:, positions]
    values = np.empty(table.shape)
    for place, position in enumerate(positions):
        column, own = inner.columns[position], table[:, place]
        if column.categories is None:
            values[:, place] = np.where(pd.isna(own), np.nan, own)
            continue
        code_of = {value: code for code, value in enumerate(column.categories, FIRST_CATEGORY_CODE)}
        if column.passed_as == "codes" and any(value % 1 > 0 for value in own):
            raise ModelError(
                "the pipeline passes fractions to a column that its model takes as category codes"
            )
        values[:, place] = [MISSING_CODE if pd.isna(v) else code_of.get(v, len(code_of) + 1) for v in own]
    return values


def _dense(matrix: Any, absent_is_missing: bool) -> Floats:
    """A sparse matrix, as the library reads it."""
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    array = np.full(matrix.shape, np.nan) if absent_is_missing else np.zeros(matrix.shape, matrix.dtype)
    array[entries.coords] = entries.data
    return array
