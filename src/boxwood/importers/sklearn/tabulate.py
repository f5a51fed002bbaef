"""Finds what a pipeline makes of each category, by running it on them."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.importers.sklearn.features import Feature
from boxwood.model.columns import FIRST_CATEGORY_CODE, MISSING_CODE, Column, library_input
from boxwood.model.tree_model import TreeModel


def tabulate(
    transform: Callable[[Any], Any], columns: list[Column], features: list[Feature], inner: TreeModel
) -> tuple[tuple[Column, ...], dict[int, Floats]]:
    """The columns, knowing which of them accept gaps and unseen values, and each feature's value by code."""
    sizes = {
        index: len(column.categories) for index, column in enumerate(columns) if column.categories is not None
    }
    if not sizes:
        return tuple(columns), {}
    if not all(sizes.values()):
        raise ModelError("the pipeline encodes a column that had only gaps in training; drop that column")
    # Each feature depends on one column, so one table can run through all columns' categories at once.
    rows = np.zeros((max(sizes.values()), len(columns)))
    for index, size in sizes.items():
        rows[:, index] = FIRST_CATEGORY_CODE + np.arange(len(rows)) % size

    def run(rows: Floats, unseen: dict[int, list[Any]]) -> Any:
        with warnings.catch_warnings(action="ignore"):
            output = transform(library_input(columns, rows, unseen))
        return (
            output.tocsc()
            if sparse.issparse(output)
            else pd.DataFrame(output if hasattr(output, "iloc") else np.asarray(output))
        )

    try:
        known = run(rows, {})
    except (TypeError, ValueError) as error:
        raise ModelError(f"the pipeline fails on its own categories: {error}") from error
    tables, described = {}, list(columns)
    for index, size in sizes.items():
        own = [position for position, feature in enumerate(features) if feature.column == index]
        tables.update({j: np.concatenate([[np.nan], _values(known, j, inner)[:size], [np.nan]]) for j in own})
        accepted = {}
        for code in (MISSING_CODE, FIRST_CATEGORY_CODE + size):
            probe = rows[:2].copy()
            probe[0, index] = code
            try:
                output = run(probe, {index: [columns[index].unseen_value()]})
                for j in own:
                    tables[j][code] = _values(output, j, inner)[0]
                accepted[code] = all(
                    inner.columns[j].accepts_missing or not np.isnan(tables[j][code]) for j in own
                )
            except (TypeError, ValueError):
                accepted[code] = False
        accepts_missing, accepts_unseen = accepted.values()
        described[index] = replace(
            columns[index],
            accepts_missing=accepts_missing,
            accepts_unseen=accepts_unseen and columns[index].accepts_unseen,
        )
    return tuple(described), tables


def _values(output: Any, feature: int, inner: TreeModel) -> Floats:
    """One feature of the transformed rows, encoded as the model's trees read it."""
    if sparse.issparse(output):
        values = inner.habits.dense(output[:, [feature]])[:, 0].astype(np.float64)
    else:
        values = output.iloc[:, feature].to_numpy(dtype=object, na_value=np.nan)
    categories = inner.columns[feature].categories
    if categories is None:
        return np.asarray(values, dtype=np.float64)
    code_of = {value: FIRST_CATEGORY_CODE + position for position, value in enumerate(categories)}
    if inner.columns[feature].passed_as == "codes" and any(value % 1 > 0 for value in values):
        raise ModelError("the pipeline passes fractions to a column that its model takes as category codes")
    codes = [code_of.get(value, len(code_of) + 1) if value == value else MISSING_CODE for value in values]
    return np.array(codes, dtype=np.float64)
