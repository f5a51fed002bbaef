"""The features that come of steps which are not mirrored, as columns that follow from the fixed ones."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Floats
from boxwood.importers.sklearn.features import DERIVED, Feature
from boxwood.importers.sklearn.tabulate import absent_entries, feature_values
from boxwood.model.model import Derived, Model


class Read(NamedTuple):
    """One way in which a model reads one of its own columns."""

    position: int
    absent_is_missing: bool = False


def derived_columns(
    transform: Any, reads: Sequence[Read], features: Sequence[Feature], inner: Model, n_columns: int
) -> tuple[list[Feature], Derived | None]:
    """The feature behind each read, and what computes those that are no column of the pipeline's input."""
    unmirrored = [r for r in reads if r.position < len(features) and features[r.position].column == DERIVED]
    column_of = {read: column for column, read in enumerate(unmirrored, n_columns)}
    sources = []
    for read in reads:
        if read.position >= len(features):  # the model's own derived columns come last
            sources.append(Feature(n_columns + len(unmirrored) + read.position - len(features)))
        else:
            sources.append(Feature(column_of[read]) if read in column_of else features[read.position])
    if not (count := len(unmirrored) + inner.width - len(features)):
        return sources, None
    is_exact = not unmirrored and inner.derived is not None and inner.derived.is_exact
    return sources, Derived(count, partial(_derive, transform, unmirrored, inner), is_exact)


def _derive(transform: Any, reads: Sequence[Read], inner: Model, rows: Any) -> Floats:
    output, positions = transform(rows.copy()), [read.position for read in reads]
    values = feature_values(output, positions, inner)
    absent_is_missing = np.array([read.absent_is_missing for read in reads], dtype=bool)
    is_gap = absent_entries(output, positions) & absent_is_missing
    values = np.where(is_gap, [inner.columns[position].gap for position in positions], values)
    return np.hstack([values, inner.derived.compute(output)]) if inner.derived else values
