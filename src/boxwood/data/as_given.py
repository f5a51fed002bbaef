"""Holds Boxwood's reading of a table to what the user's own object computes on that very table."""

import copy
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from boxwood.arrays import Bools
from boxwood.data.names import Names, listing
from boxwood.data.sparse_rows import SparseRows
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.model.model import Model, call_library
from boxwood.quiet import quietly


def check_reading(model: Model, table: Table, label: Hashable | None, most: int | None = None) -> None:
    """`label` names a column that the user would not pass to `predict()`. `most` limits the rows."""
    source, frame = table.container.source, table.container.frame
    is_replayed_as_is = isinstance(source, np.ndarray | SparseRows) and source.dtype == np.float64
    if model.library is None or (is_replayed_as_is and not table.categorical.any()):
        return
    ways: list[Any] = [slice(None)]
    if frame is not None:
        read = [place for place in table.places if place is not None]
        label_place = None if label is None else Names(list(frame.columns)).find(label)
        given = [place for place in range(frame.shape[1]) if place in read or place != label_place]
        if model.habits.reads_by_position and given != read and len(given) == len(read):
            raise InputError(
                f"the {model.kind} takes columns by position, whatever their names; "
                f"put them in its order, here and where it runs: {listing(table.names)}"
            )
        if model.habits.reads_by_position:  # LightGBM would print its refusal of anything else
            ways = [] if table.container.is_polars and table.categorical.any() else [read]
        else:
            ways = [given] if given == read else [given, read]
    count = len(table) if most is None else min(most, len(table))
    for rows in table.parts(count) if count else ():
        differs = next(_comparisons(model, table, rows, ways), None)
        if differs is not None and differs.any():
            row = rows.start + int(differs.argmax())
            if model.contradicts(table.rows([row]), table.unseen)[0]:
                raise model.contradiction(row)
            raise InputError(
                f"row {row}: the {model.kind} computes something else on the table as given than on its "
                "values, matched by name and as float64; give the columns the order and the dtypes that "
                "they had in training, here and where the model runs"
            )


def _comparisons(model: Model, table: Table, rows: slice, ways: list[Any]) -> Iterator[Bools]:
    """The rows that differ, for each choice of columns that the library takes."""
    assert model.library is not None
    encoded, classifies = table.rows(rows), model.classes is not None
    for columns in ways:
        try:
            with quietly():
                scores = call_library(model.library.scores, _part(table, rows, columns))
                labels = classifies and call_library(model.library.predict, _part(table, rows, columns))
        except Exception:  # it does not take this table, so there is no reading of its own to compare
            continue
        sums = model.sums(encoded)
        differs = model.scores_differ(encoded, np.reshape(scores, (len(encoded), -1)), sums)
        if classifies and len(odd := np.flatnonzero(model.class_indices(labels) != model.labels_of(sums))):
            differs[odd] |= model.class_indices(labels)[odd] != model.replay(encoded[odd], table.unseen)
        yield differs


def _part(table: Table, rows: slice, columns: Any) -> Any:
    """A copy: CatBoost makes its input read-only, and a scaler may write into it."""
    container = table.container
    if container.is_polars:
        return container.source[rows, columns]
    if container.frame is not None:
        return container.frame.iloc[rows, columns].copy()
    source = container.source
    return copy.deepcopy((source.tocsr() if sparse.issparse(source) else source)[rows])
