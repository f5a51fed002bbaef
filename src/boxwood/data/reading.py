"""Match a user's table to a model's columns, and refuse what the model would read otherwise."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Floats
from boxwood.data.containers import Container, unpack
from boxwood.data.names import HAS_NO_ORDER, Names, listing
from boxwood.data.sparse_rows import SparseRows
from boxwood.data.tables import Table
from boxwood.data.traits import Traits
from boxwood.errors import InputError
from boxwood.model.columns import (
    FIRST_CATEGORY_CODE,
    MISSING_CODE,
    Column,
    Unseen,
    are_booleans,
)
from boxwood.model.derivation import with_derived_values
from boxwood.model.model import InputHabits
from boxwood.model.spellings import Lookalikes


def read_table(
    data: Any,
    columns: Sequence[Column],
    habits: InputHabits,
    *,
    label: Hashable | None = None,
    unseen: Unseen | None = None,
    traits: Traits | None = None,
) -> Table:
    """Match `data` to the columns. `label` names a column that is not a feature.

    Values that are not among a column's categories keep the codes that they have in `unseen`.
    """
    container, traits = unpack(data, habits), traits or Traits(columns)
    if habits.has_no_order and container.frame is None:
        raise InputError(
            "the rows have no column names, and the model has no one order; give a table with names"
        )
    places = _match(container, columns, traits, label)
    header, shown = None if container.frame is None else container.header, traits.names
    if header is not None:
        shown = [name if place is None else header[place] for name, place in zip(shown, places, strict=True)]
    order = [-1 if place is None else place for place in places] if header else None
    names = Names(shown, order, container.shape[1:])
    names.has_order = not (isinstance(data, pd.DataFrame) and HAS_NO_ORDER in data.attrs)
    others = {index: list(values) for index, values in (unseen or {}).items()}
    values, n_rows = container.array, container.shape[0]
    if container.is_numeric_array and traits.are_numbers:
        stored = values.stored() if isinstance(values, SparseRows) else values
        _check_precision(stored, traits.strictest, habits, "the array", is_array=True)
        # Results keep their inputs as changes to these rows, and the user may write into the array later.
        values = values if isinstance(values, SparseRows) else values.copy(order="K")
    elif container.is_float64_frame and traits.are_numbers and not traits.ignored.any():
        values = np.asarray(container.frame).take(np.array(places), axis=1)
    else:

        def encoded(index: int) -> Floats:
            column, place = columns[index], places[index]
            if place is None or column.is_unread:
                return np.zeros(n_rows)
            series, where = container.column(place), f"column {names[index]!r}"
            if column.categories is None:
                return _numbers(series, column, habits, where, is_array=container.frame is None)
            _check_category_container(series, column, container, where)
            if habits.reads_gaps_as_text and column.passed_as == "objects":
                _check_spelling_of_gaps(series, where)
            return _codes(series, column, others.setdefault(index, []), where)

        if isinstance(values, SparseRows):
            values = SparseRows.of_columns(map(encoded, range(len(columns))), n_rows)
        else:
            values = np.empty((n_rows, len(columns)))
            for index in range(len(columns)):
                values[:, index] = encoded(index)
    if derived := traits.derived_indices:
        values = with_derived_values(columns, np.asarray(values))
        names.derived = {index: columns[index].formula.text for index in derived}  # type: ignore[union-attr]
    table = Table(columns, values, others, container, places, names, traits)
    _check_gaps(table)
    return table


def _match(
    container: Container, columns: Sequence[Column], traits: Traits, label: Hashable | None
) -> list[int | None]:
    if container.frame is None and traits.derived_indices:
        raise InputError("with derived columns, the rows must be a DataFrame, whose columns have names")
    if container.frame is None:
        width = container.array.shape[1]
        if width != len(columns):
            hint = "; for a single row, pass X[None]" if len(container.shape) == 1 else ""
            raise InputError(f"the model has {len(columns)} features, but each row has {width}{hint}")
        return list(range(width))
    header = Names(container.header)
    if columns[0].name is None:
        label_place = None if label is None else header.find(label)
        places: list[int | None] = [place for place in range(len(header)) if place != label_place]
        if len(places) != len(columns):
            raise InputError(
                f"the model has {len(columns)} features and no names for them, so the table must have just "
                f"those, in order; it has {len(places)}: "
                + listing(header[place] for place in places if place is not None)
            )
        return places
    if container.header == traits.names and traits.are_named_apart:
        return list(range(len(columns)))
    places = [header.find(column.name) for column in columns]
    absent = [c.name for c, place in zip(columns, places, strict=True) if place is None and not c.is_unread]
    if absent:
        raise InputError(f"the table lacks the model's column {listing(absent)}; it has {listing(header)}")
    if len(found := [place for place in places if place is not None]) != len(set(found)):
        raise InputError("two of the model's columns match one of the table's; spell them as the model does")
    return places


def _numbers(series: pd.Series, column: Column, habits: InputHabits, where: str, *, is_array: bool) -> Floats:
    if isinstance(series.dtype, pd.CategoricalDtype):
        if habits.reads_category_codes:
            raise InputError(f"{where} has the category dtype, but the model takes it as a number")
        series = series.astype(object)
    if series.dtype.kind in "mMc":
        raise InputError(f"{where} has the dtype {series.dtype}, but the model takes it as a real number")
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        _check_precision(given := series.to_numpy(), column, habits, where, is_array=is_array)
        return np.asarray(given, dtype=np.float64)
    try:
        values = series.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError):
        row = int((pd.to_numeric(series, errors="coerce").isna() & series.notna()).to_numpy().argmax())
        raise InputError(f"row {row}, {where}: {series.iloc[row]!r} is not a number") from None
    if series.dtype.kind in "bfiu":
        _check_precision(series.dropna().to_numpy(), column, habits, where, is_array=is_array)
    return values  # type: ignore[no-any-return]


def _check_precision(
    values: Array, column: Column, habits: InputHabits, where: str, *, is_array: bool
) -> None:
    way_out = "convert it to float64, both here and where the model runs"
    is_unexpected = values.dtype == np.float32 and column.dtype is None and not column.ignored
    if habits.computes_in_input_precision and (values.dtype == np.float16 or is_unexpected):
        raise InputError(
            f"{where} is {values.dtype}, in which the model's pipeline rounds differently; {way_out}"
        )
    if values.dtype.kind in "iu" and values.size:
        if habits.truncates_fills_to_integers:
            raise InputError(
                f"{where} has integers, to which the model's imputer would cut its fill; {way_out}"
            )
        bits = 24 if is_array and habits.casts_integer_arrays_to_float32 else 53
        # In a frame such a column may stay as it is, unless rounding it twice gives another float32.
        if max(int(values.max()), -int(values.min())) > 2**bits and (
            is_array or (values.astype(np.float32) != values.astype(np.float64).astype(np.float32)).any()
        ):
            raise InputError(f"{where} has integers beyond 2**{bits}, which the model rounds; {way_out}")


def _check_category_container(series: pd.Series, column: Column, container: Container, where: str) -> None:
    if column.passed_as == "pandas category" and container.frame is None:
        raise InputError(
            f"{where}: the model knows its categories by name, so pass a DataFrame, not an array"
        )
    if column.passed_as == "pandas category" and container.is_polars and series.dtype.kind in "biuf":
        known, values = list(column.categories or ()), series.dropna().astype(np.float64)
        if len(values) and (known != list(range(len(known))) or not values.isin(range(len(known))).all()):
            raise InputError(
                f"{where}: the model would read polars' numbers as codes, not as the categories "
                f"{listing(known)}; use a pandas `category`, both here and where the model runs"
            )
    takes_booleans = column.passed_as == "pandas category" and are_booleans(column.categories or ())
    if takes_booleans and not all(isinstance(value, bool | np.bool_) for value in series.dropna().unique()):
        raise InputError(
            f"{where}: the model's categories are False and True, and it tells those from 0 and 1"
        )
    if column.passed_as == "codes" and isinstance(series.dtype, pd.CategoricalDtype):
        raise InputError(f"{where}: the model stores no category names, so pass the codes (.cat.codes)")


def _check_spelling_of_gaps(series: pd.Series, where: str) -> None:
    for gap in np.asarray(series[series.isna()], dtype=object):
        if str(gap) not in ("nan", "None"):
            raise InputError(
                f"{where}: the model would read a gap as the text {str(gap)!r}; "
                "use objects with NaN or None, both here and where the model runs"
            )


def _codes(series: pd.Series, column: Column, unseen: list[Any], where: str) -> Floats:
    known = column.categories or ()
    code_of = {value: FIRST_CATEGORY_CODE + i for i, value in enumerate((*known, *unseen))}

    lookalikes = cache(lambda: Lookalikes(known))

    def code(value: Any, row: int) -> int:
        if value not in code_of:
            at = f"row {row}, {where}"
            if similar := lookalikes().of(value):
                raise InputError(
                    f"{at}: the model would read {value!r} as an unseen category, "
                    f"but it knows {similar[0]!r}; spell it that way"
                )
            if not column.accepts_unseen:
                raise InputError(f"{at}: the model refuses the category {value!r}; it knows {listing(known)}")
            if column.passed_as == "codes" and not (isinstance(value, int | float) and value % 1 == 0):
                raise InputError(f"{at}: {value!r} is not a whole number, as a category's code must be")
            code_of[value] = FIRST_CATEGORY_CODE + len(known) + len(unseen)
            unseen.append(value)
        return code_of[value]

    try:
        positions, distinct = pd.factorize(series)
    except TypeError as error:
        raise InputError(f"{where}: each cell must hold one category ({error})") from None
    first_rows = np.unique(positions, return_index=True)[1][-len(distinct) :].tolist()
    codes = [code(value, row) for value, row in zip(distinct.tolist(), first_rows, strict=False)]
    encoded: Floats = np.array([*codes, MISSING_CODE], dtype=np.float64)[positions]
    if column.none_is_a_value and series.dtype == object:
        is_none = np.array([value is None for value in series], dtype=bool)
        if is_none.any():
            encoded[is_none] = code(None, int(is_none.argmax()))
    return encoded


def _check_gaps(table: Table) -> None:
    if (strict := table.traits.refuse_gaps).any():
        table.refuse_values(
            lambda values, columns: table.is_gap(values, columns) & strict[columns],
            "the value is missing, and the model refuses missing values there",
        )


def read_labels(labels: Any, classes: Array, n_rows: int) -> Array:
    """Each row's index in `classes`."""
    values = np.asarray(labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape != (n_rows,):
        raise InputError(f"there are {n_rows} rows, but the labels have the shape {values.shape}")
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    given: Iterable[Any] = values.tolist()
    indices = np.fromiter((index_of.get(label, -1) for label in given), dtype=np.int32, count=n_rows)
    if (indices < 0).any():
        row = int(indices.argmin())
        is_unnamed = classes.dtype.kind in "iuf" and values.dtype.kind in "OU"
        hint = "; it knows them by number only" if is_unnamed else ""
        raise InputError(
            f"row {row}: the label {values.tolist()[row]!r} is not one of the model's classes, "
            f"{listing(index_of)}{hint}"
        )
    return indices
