"""A user's table, matched to a model's columns and encoded as numbers."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.data.containers import Container, unpack
from boxwood.data.names import Names, listing
from boxwood.data.sparse_rows import SparseRows, ValueTest, take_rows
from boxwood.data.traits import Traits
from boxwood.errors import InputError
from boxwood.model.columns import (
    FIRST_CATEGORY_CODE,
    MISSING_CODE,
    Column,
    Unseen,
    are_booleans,
    are_plain_numbers,
    numpy_dtype_of,
)
from boxwood.model.derivation import with_derived_values
from boxwood.model.model import InputHabits
from boxwood.model.spellings import Lookalikes, as_written

_VALUES_AT_A_TIME = 1 << 21


@dataclass(frozen=True, eq=False)
class Table:
    columns: Sequence[Column]
    values: Array | SparseRows
    """Rows x the model's columns, encoded as `model.columns` describes, in any real dtype."""
    unseen: Unseen
    container: Container
    places: list[int | None]
    """Where the user's table has each of the model's columns."""
    names: Names
    traits: Traits
    meets_thresholds: bool = False
    """Whether the model has thresholds, at which the last bit of a value matters."""

    def __post_init__(self) -> None:
        if self.traits.columns is not self.columns:  # `replace` gave it other columns
            object.__setattr__(self, "traits", Traits(self.columns, self.used))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def used(self) -> Bools:
        """The columns that matter to the model; all that it reads, unless a model says otherwise."""
        return self.traits.used

    @property
    def categorical(self) -> Bools:
        return self.traits.categorical

    @cached_property
    def boolean(self) -> Bools:
        """Columns that the model takes as numbers but that hold True and False."""
        return self.container.boolean(self.places) & ~self.categorical

    @cached_property
    def movable(self) -> Bools:
        """The columns to which a distance applies."""
        return np.asarray(~(self.categorical | self.boolean | self.ignored))

    @property
    def ignored(self) -> Bools:
        """The columns that are not read from the table: those that the model drops, and derived ones."""
        return self.traits.ignored

    @property
    def derived(self) -> Bools:
        return self.traits.derived

    @property
    def _kinds(self) -> list[str]:
        return ["O" if place is None else self.container.kinds[place] for place in self.places]

    @property
    def holds_numbers(self) -> Bools:
        """The columns in which the user's table has numbers, whatever the model takes them for."""
        return np.array([kind in "iuf" for kind in self._kinds])

    @cached_property
    def categorical_numbers(self) -> Bools:
        """The categorical columns that a part of the model reads as numbers."""
        if not self.categorical.any():
            return self.categorical
        is_a_number = [
            column.is_also_a_number and (kind in "iuf" or not are_booleans(column.categories or ()))
            for column, kind in zip(self.columns, self._kinds, strict=True)
        ]
        return np.asarray(self.categorical & is_a_number)

    @cached_property
    def rounded(self) -> Bools:
        """The columns of integers that float64 cannot all hold, such as dates in nanoseconds."""
        if self.container.frame is None or not len(self):
            return np.zeros(len(self.columns), dtype=bool)
        is_integer = np.array([kind in "iu" for kind in self._kinds])
        is_integer[is_integer] = (np.abs(self.values[:, np.flatnonzero(is_integer)]) >= 2**53).any(axis=0)
        return np.asarray(is_integer & self.movable)

    def refuse_held(self, asked: Bools) -> None:
        """Raise if any of these columns has to stay as it is."""
        for index in np.flatnonzero(asked).tolist():
            if step := self.columns[index].held_by:
                raise InputError(
                    f"column {self.names[index]!r} goes through the step {step}, which is not mirrored, "
                    "so it cannot change; name it in `fixed`, or give only the other columns an epsilon"
                )

    @property
    def given(self) -> Bools:
        """The columns that are passed on as the table has them."""
        return self.traits.given

    @property
    def limits(self) -> Floats:
        """The least and the greatest value that the model accepts in each column."""
        return self.traits.limits

    def is_gap(self, values: Array, columns: Any = slice(None)) -> Bools:
        return np.where(self.categorical[columns], values == MISSING_CODE, np.isnan(values))

    def blank_columns(self) -> Bools:
        """Those with a gap in every row."""
        by_part = [self.is_gap(self.values[part]).all(axis=0) for part in self.parts()]
        return np.asarray(np.all(by_part, axis=0))

    def rows_with(self, test: ValueTest) -> Bools:
        """The rows in which some value passes."""
        if isinstance(self.values, SparseRows):
            return self.values.rows_with(test)
        return np.asarray(test(self.values, slice(None)).any(axis=1))

    def parts(self, count: int | None = None) -> Iterator[slice]:
        """Cuts this many rows, or all, into one or more runs that are small enough to be dense."""
        count, step = len(self) if count is None else count, 1 + _VALUES_AT_A_TIME // len(self.columns)
        return (slice(start, min(start + step, count)) for start in range(0, max(count, 1), step))

    def gap_codes(self, index: int) -> list[int]:
        """Of a categorical column: that of NaN and, if an encoder tells them apart, that of None."""
        known = (*(self.columns[index].categories or ()), *self.unseen.get(index, ()))
        nones = [code for code, value in enumerate(known, FIRST_CATEGORY_CODE) if value is None]
        return [MISSING_CODE, *nones]

    def holds_none(self, index: int) -> bool:
        """Whether the user's column of categories could hold None, as a value that is not NaN."""
        place, column = self.places[index], self.columns[index]
        holds_numbers = column.passed_as != "objects" and are_plain_numbers(column.categories or ())
        is_numeric = column.passed_as == "booleans" or holds_numbers
        return place is not None and not is_numeric and bool(self.container.column(place).dtype == object)

    def count_unseen(self) -> int:
        """The distinct values in the rows that are none of the model's categories."""
        pairs = ((self.values[:, index], len(self.columns[index].categories or ())) for index in self.unseen)
        return sum(len(np.unique(codes[codes > n_known])) for codes, n_known in pairs)

    def marked(self, indices: Iterable[int]) -> Bools:
        return np.bincount(np.fromiter(indices, np.intp), minlength=len(self.columns)) > 0

    def take(self, rows: Ints) -> "Table":
        return replace(self, values=take_rows(self.values, rows), container=self.container.take(rows))

    def rows(self, which: Any) -> Floats:
        return np.ascontiguousarray(self.values[which], dtype=np.float64)

    def measured_columns(self) -> list[Column]:
        """Columns with which to read a reference table, of which only the movable ones matter."""
        frame = self.container.frame
        return [
            Column(column.name if frame is None else str(name), ignored=not movable)
            for column, name, movable in zip(self.columns, self.names, self.movable, strict=True)
        ]

    def extras(self) -> pd.DataFrame:
        """The user's other columns, such as an id."""
        pairs = zip(self.columns, self.places, strict=True)
        return self.container.without({at for column, at in pairs if at is not None and not column.is_unread})

    def values_by_name(self, name: Hashable, option: str) -> pd.Series:
        """Any column of the user's table, as it was given."""
        frame = self.container.frame
        names = self.names if frame is None else Names(list(frame.columns))
        place = names.index(name, option)
        return self.container.column(place).reset_index(drop=True).rename(names[place])

    def holds_float32(self, index: int) -> bool:
        """Whether the user's values in this column are float32, by the table or by the model.

        It is asked only where their last bits matter, so float16 is refused.
        """
        column = self.columns[index]
        if self.derived[index]:
            return False
        if self.dtype_of(index) == np.float16:
            raise InputError(
                f"column {self.names[index]!r} is float16, which cannot hold an end or a number such as 0.1; "
                "convert it to float64, both here and where the model runs"
            )
        if column.is_float32 or any(as_written(value) != value for value in column.categories or ()):
            return True
        return bool(self.float32[index])

    @cached_property
    def float32(self) -> Bools:
        """The columns that the user's table holds as float32."""
        if self.container.frame is None:
            return np.full(len(self.columns), self.container.array.dtype == np.float32)
        dtypes = [numpy_dtype_of(dtype) for dtype in self.container.dtypes]
        return np.array([place is not None and dtypes[place] == np.float32 for place in self.places])

    def dtype_of(self, index: int) -> Any:
        """The NumPy type of the user's column; that of objects if the table lacks it."""
        if (place := self.places[index]) is None:
            return np.dtype(object)
        frame = self.container.frame
        return numpy_dtype_of(self.container.array.dtype if frame is None else self.container.dtypes[place])

    def rounds_for_the_model(self, index: int) -> bool:
        """Whether the user's values are float32, although the model's own column does not round them."""
        return self.holds_float32(index) and not self.columns[index].is_float32

    def restore(self, rows: Floats, present: Bools) -> Any:
        """Encoded rows in the user's own container, columns and categories; gaps where not `present`."""
        if self.container.frame is None and not self.categorical.any():
            dtype = next((column.dtype for column in self.columns if column.dtype), float)
            return rows.reshape(self.container.shape).astype(dtype, copy=False)
        replaced, rows = {}, with_derived_values(self.columns, rows) if self.derived.any() else rows
        for index, (column, place) in enumerate(zip(self.columns, self.places, strict=True)):
            is_as_given = column.ignored or column.passed_as == "given"
            if self.rounded[index] and len(rows) == len(self):
                original = self.values[:, index][present]
                is_as_given = np.array_equal(rows[present, index], original, equal_nan=True)
            if place is not None and not is_as_given:
                replaced[place] = self._decoded(index, rows[:, index])
        rebuilt = self.container.rebuild(replaced, present)
        # LightGBM's Booster would round an array of objects to float32.
        are_numbers = (
            c.passed_as == "codes" or (c.categories is None and not c.ignored) for c in self.columns
        )
        return rebuilt.astype(np.float64) if self.container.frame is None and all(are_numbers) else rebuilt

    def features(self, rows: Floats) -> pd.DataFrame:
        """Encoded rows under the names of the columns that the model reads."""
        read, names, decoded = self._features
        frame = pd.DataFrame(rows if len(read) == len(self.columns) else rows[:, read], copy=False)
        if decoded:
            columns = (self._decoded(i, rows[:, i]) if i in decoded else rows[:, i] for i in read)
            frame = pd.DataFrame(dict(enumerate(columns)))
        frame.columns = names
        return frame

    @cached_property
    def _features(self) -> tuple[list[int], pd.Index, set[int]]:
        """The columns that the model reads, their names, and those of them that are not plain floats."""
        read = [index for index, column in enumerate(self.columns) if not column.is_unread]
        decoded = {i for i in read if not self.movable[i] or self.columns[i].dtype is not None}
        return read, pd.Index([self.names[index] for index in read]), decoded

    def values_of(self, columns: Ints, encoded: Floats) -> Array:
        """Single encoded values, each from its own column, as the user would write them."""
        discrete = np.flatnonzero(self.categorical | self.boolean)
        values = encoded.astype(object) if len(discrete) else encoded
        for index in discrete.tolist():
            chosen = columns == index
            values[chosen] = np.asarray(self._decoded(index, encoded[chosen]), dtype=object)
        return values

    def refuse(self, faulty: Bools, fault: str, first_row: int = 0) -> None:
        """Raise for the first marked entry, if there is one."""
        if faulty.any():
            row, column = np.unravel_index(faulty.argmax(), faulty.shape)
            raise InputError(f"row {first_row + row}, column {self.names[int(column)]!r}: {fault}")

    def refuse_values(self, is_faulty: ValueTest, fault: str) -> None:
        if (rows := self.rows_with(is_faulty)).any():
            row = int(rows.argmax())
            self.refuse(is_faulty(self.values[[row]], slice(None)), fault, row)

    def refuse_in_column(self, index: int, faulty: Bools, fault: str) -> None:
        """Raise for the first marked row, if there is one."""
        if faulty.any():
            self.refuse(self.marked([index])[None], fault, int(faulty.argmax()))

    def _decoded(self, index: int, encoded: Floats) -> Any:
        column, unseen = self.columns[index], self.unseen.get(index, ())
        if column.categories is None:
            if self.boolean[index]:
                return pd.array(encoded, dtype="Float64").astype("boolean")
            if column.dtype is None or isinstance(column.dtype, np.dtype):
                return encoded.astype(np.float64 if column.dtype is None else column.dtype, copy=False)
            return pd.Series(encoded).astype(column.dtype).array
        values = column.decode(encoded, unseen)
        if column.passed_as == "booleans":
            return pd.array(values, dtype="boolean")
        if column.passed_as == "pandas category":
            return pd.Categorical(values, categories=pd.Index([*column.categories, *unseen]).dropna())
        return values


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
    places = _match(container, columns, traits, label)
    header, shown = None if container.frame is None else container.header, traits.names
    if header is not None:
        shown = [name if place is None else header[place] for name, place in zip(shown, places, strict=True)]
    order = [-1 if place is None else place for place in places] if header else None
    names = Names(shown, order, container.shape[1:])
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
