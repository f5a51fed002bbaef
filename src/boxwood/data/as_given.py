"""Holds Boxwood's reading of a table to what the user's own object computes on that very table."""

import contextlib
import copy
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.arrays import Bools, Floats
from boxwood.data.names import Names, listing
from boxwood.data.sparse_rows import SparseRows
from boxwood.data.tables import Table
from boxwood.errors import FormulaMismatchError, InputError, ModelError
from boxwood.model.columns import Unseen
from boxwood.model.model import Model, call_library
from boxwood.quiet import quietly

_ROWS_ALONE = 2
_FRAME_PASSED = "a frame was read as its library reads it"


def check_reading(model: Model, table: Table, label: Hashable | None, most: int | None = None) -> None:
    """`label` names a column that the user would not pass to `predict()`. `most` limits the rows."""
    source, frame = table.container.source, table.container.frame
    is_replayed_as_is = isinstance(source, np.ndarray | SparseRows) and source.dtype == np.float64
    if model.library is None or (is_replayed_as_is and not table.categorical.any()):
        return
    is_as_replayed = _is_what_a_replay_passes(model, table)
    if is_as_replayed and _FRAME_PASSED in model.remembered:  # from now on it is as good as an array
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
            has_text = table.container.is_polars and any(table.container.kinds[at] == "O" for at in read)
            ways = [] if has_text and table.categorical.any() else [read]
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
    if count and is_as_replayed:
        model.remembered[_FRAME_PASSED] = True


def _is_what_a_replay_passes(model: Model, table: Table) -> bool:
    """Whether the table is one row that `library_input` would build again, in its names, order and dtypes."""
    container, traits = table.container, table.traits
    return (
        len(table) == 1
        and type(container.source) is pd.DataFrame
        and container.is_float64_frame
        and container.header == [column.name for column in model.columns]
        and traits.are_numbers
        and not (traits.ignored.any() or traits.given.any() or model.derived)
        and all(column.dtype is None for column in model.columns)
    )


def check_derived_alone(model: Model, table: Table, most: int | None = None) -> None:
    """Refuse a step that is not mirrored if what it makes of a row depends on the other rows of its batch."""
    if model.derived is None or model.derived.is_exact or most == 0 or not len(table):
        return
    for part in table.parts(len(table) if most is None else min(most, len(table))):
        rows = model.without_unseen(table.rows(part))
        together = model.derive(rows)
        with_gaps = np.flatnonzero(table.is_gap(rows)[:, table.given].any(axis=1))
        alone = {0, len(rows) - 1, *with_gaps[:_ROWS_ALONE].tolist()}
        batches = [*np.array_split(np.arange(len(rows)), 2), *(np.array([row]) for row in alone)]
        tried = [(batch, model.derive(rows[batch])) for batch in batches if 0 < len(batch) < len(rows)]
        with contextlib.suppress(ModelError):  # the step may refuse a made-up row
            tried.append((np.zeros(1, np.intp), model.derive(*_beside_a_stranger(table, rows[0]))[:1]))
        is_single = np.all((together.astype(np.float32) == together) | np.isnan(together), axis=0)
        sizes = np.abs(np.where(np.isfinite(together), together, 0.0)).max(axis=0)
        tolerance = np.where(is_single, 1e-4, 1e-9) * np.maximum(sizes, 1e-3 * sizes.max())
        for batch, apart in tried:
            same = np.isclose(together[batch], apart, 0, tolerance, equal_nan=True).all(axis=1)
            if not same.all():
                steps = dict.fromkeys(c.held_by for c in model.columns if c.passed_as == "given")
                raise ModelError(
                    f"row {part.start + batch[same.argmin()]}: the step {' or '.join(steps)} gives it other "
                    "features in another batch, so it has no one prediction; use a step that is fitted once"
                )


def _beside_a_stranger(table: Table, row: Floats) -> tuple[Floats, Unseen]:
    """The row, and a copy with other numbers in the columns that are passed on as they are."""
    rows, unseen = np.array([row, row]), {}
    for index in np.flatnonzero(table.given).tolist():
        column = table.columns[index]
        if getattr(column.dtype, "kind", "O") in "iuf":
            rows[1, index], unseen[index] = column.n_codes - 1, [column.unseen_value()]
    return rows, unseen


def differs_from_library(
    model: Model, rows: Floats, unseen: Unseen, sums: Floats, scores: Any, labels: Any
) -> Bools:
    """The encoded rows on which the library's scores or labels are not what these sums give."""
    differs = model.scores_differ(rows, np.reshape(scores, (len(rows), -1)), sums)
    theirs = None if model.classes is None else model.class_indices(labels)
    if theirs is not None and len(odd := np.flatnonzero(theirs != model.labels_of(sums))):
        is_other = theirs[odd] != model.replay(rows[odd], unseen)  # only the model settles a near-tie
        differs[odd] |= is_other & ~model.are_near_a_tie(rows[odd], sums[odd])
    return model.beyond_doubt(rows, differs)


def library_outputs(model: Model, make_table: Callable[[], Any]) -> tuple[Any, Any] | None:
    """Its scores and labels, or None if it does not take the table. Each call gets a table of its own."""
    assert model.library is not None
    try:
        with quietly():
            scores = call_library(model.library.scores, make_table())
            labels = None if model.classes is None else call_library(model.library.predict, make_table())
            return scores, labels
    except FormulaMismatchError:
        raise
    except Exception:  # libraries refuse a table with errors of every kind
        return None


def _comparisons(model: Model, table: Table, rows: slice, ways: list[Any]) -> Iterator[Bools]:
    """The rows that differ, for each choice of columns that the library takes."""
    encoded = table.rows(rows)
    for columns in ways:
        if outputs := library_outputs(model, partial(_part, table, rows, columns)):
            yield differs_from_library(model, encoded, table.unseen, model.sums(encoded), *outputs)


def _part(table: Table, rows: slice, columns: Any) -> Any:
    """A copy: CatBoost makes its input read-only, and a scaler may write into it."""
    container = table.container
    if container.is_polars:
        return container.source[rows, columns]
    if container.frame is not None:
        is_whole = columns == list(range(container.shape[1]))  # picking columns takes much longer
        return (container.frame.iloc[rows] if is_whole else container.frame.iloc[rows, columns]).copy()
    source = container.source
    return copy.deepcopy((source.tocsr() if sparse.issparse(source) else source)[rows])
