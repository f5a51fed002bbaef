"""A model's input columns, and the numbers that stand for categories.

Inside Boxwood a row is a float64 vector. A numeric column holds its value, or NaN. A categorical
column holds a code: 0 for a gap, 1 to K for its K categories, and higher for unseen values.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Bools, Floats
from boxwood.errors import ModelError
from boxwood.formulas.terms import Formula
from boxwood.model.floats import cut_after_float32_cast

MISSING_CODE = 0
FIRST_CATEGORY_CODE = 1

ANY_OTHER = "(any other)"

PassedAs = Literal["values", "objects", "codes", "pandas category", "booleans", "given"]
Unseen = Mapping[int, Sequence[Any]]
"""By column index, the values behind the codes past that column's categories."""


@dataclass(frozen=True)
class Column:
    name: str | None = None
    categories: tuple[Hashable, ...] | None = None
    """None for a numeric column."""
    passed_as: PassedAs = "values"
    """How the library wants categories: as they are, as objects, as codes, as a `category`, or as 0 and 1.

    With `"given"`, they are simply the values that the user's table has, in its `dtype`.
    """
    accepts_missing: bool = True
    accepts_unseen: bool = True
    none_is_a_value: bool = False
    """scikit-learn's encoders and imputers tell None from NaN."""
    gap_is_category: bool | None = False
    """Whether the model met gaps here in training, and knows them as a category. None if it cannot say."""
    may_be_positions: bool = field(default=False, kw_only=True)
    """Its codes may be the positions of a `category`'s values, whose names the model did not store."""
    only_in_formulas: bool = field(default=False, kw_only=True)
    """Only formulas read it, so its `categories` are just the texts that they name."""
    only_in_constraints: bool = field(default=False, kw_only=True, repr=False)
    """Only a condition reads it, so that its moving alone checks nothing."""
    stores_categories: bool = True
    """False if the model takes further categories, which training may have had and which act alike."""
    names_all_categories: bool = True
    """False if the model tells further values apart: by their hashes, or as numbers."""
    recognises: Callable[[str | int], bool] | None = field(default=None, repr=False, compare=False)
    """For a model that keeps only hashes: whether it knows this text."""
    limits: tuple[float, float] = (-np.inf, np.inf)
    """The library refuses values outside these."""
    ignored: bool = False
    """The model drops this column unread, so it may hold anything or be absent."""
    undefined: tuple[tuple[float, float], ...] = field(default=(), repr=False)
    """Closed intervals inside the limits that the library also refuses, such as the 0 of a logarithm."""
    dtype: Any = field(default=None, repr=False)
    """Set if the library must get the column as the user's table has it."""
    is_also_a_number: bool = field(default=False, repr=False)
    """One part of the model encodes it and another reads it as a number. If possible, it is numeric."""
    is_truncated_in_part: bool = field(default=False, repr=False)
    """One part of the model cuts a fraction down to a code, and another takes it for an unseen category."""
    none_is_added: bool = field(default=False, repr=False)
    """None is among the categories only because parts of the model read it in different ways."""
    may_know_gaps: bool = field(default=False, repr=False)
    """Its encoder was set up for gaps but does not store whether it met any, so a proof has to cover them."""
    doubtful: Floats | None = field(default=None, repr=False, compare=False)
    """Closed intervals, in order, on which a split's side depends on the last bits of a `log` or its kin."""
    formula: Formula | None = field(default=None, repr=False)
    """For a derived column: how it follows from others, which its terms give by index."""
    gap_is_filled: bool = field(default=False, kw_only=True, repr=False, compare=False)
    """An imputer turns a gap into one of the categories."""
    gap_markers: tuple[Any, ...] = field(default=(), kw_only=True, repr=False, compare=False)
    """Values such as -999 that the model takes for a gap. In a table they are values like any other."""
    held_by: str = field(default="", repr=False)
    """A step that reads this column and is not mirrored, so that the column has to stay as it is."""
    is_whole: bool = field(default=False, repr=False)
    """The library takes only whole numbers here, as an ONNX input of integers does."""

    @property
    def n_codes(self) -> int:
        """A gap, each category, and one code for all unseen values."""
        return len(self.categories or ()) + 2

    @property
    def gap(self) -> float:
        """A gap, encoded."""
        return np.nan if self.categories is None else MISSING_CODE

    @cached_property
    def category_dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(pd.Index(list(self.categories or ())))

    @cached_property
    def category_set(self) -> frozenset[Hashable]:
        return frozenset(self.categories or ())

    @property
    def is_unread(self) -> bool:
        """Whether a table may lack it."""
        return self.ignored or self.formula is not None

    @property
    def gap_in_files(self) -> Any:
        """A file has one spelling of a gap, which is taken for the one that training had."""
        return None if None in self.category_set and not self.none_is_added else np.nan

    @property
    def is_opaque(self) -> bool:
        """Whether it goes to a step that is not mirrored, and nothing says what it holds."""
        return self.passed_as == "given" and not self.categories

    @property
    def is_float32(self) -> bool:
        """Whether a number is rounded to float32 on its way to the library."""
        return self.passed_as != "given" and bool(numpy_dtype_of(self.dtype) == np.float32)

    @property
    def matches_by_value(self) -> bool:
        """Whether a category is the one value that equals it. Codes are truncated, and hashes are of text."""
        is_plain = self.passed_as in ("values", "objects") and not (self.recognises or self.is_also_a_number)
        return self.categories is None or is_plain

    @property
    def takes_other_categories(self) -> bool:
        return self.accepts_unseen or not self.stores_categories

    def unseen_value(self) -> Any:
        """A value of the categories' type that is none of them."""
        known: list[Any] = [value for value in self.categories or () if value is not None]
        if all(is_number(value) for value in known):
            if abs(highest := max(known, default=0)) < 2**24:
                return highest + 1
            # In float32, the next number would round back to a category.
            return next(number for number in range(len(known) + 1) if number not in self.category_set)
        return next(name for n in range(len(known) + 1) if (name := ANY_OTHER + "?" * n) not in known)

    def accepted(self, values: Floats) -> Floats:
        """These numbers, or where the library would refuse one, another that is near it."""
        values = np.clip(values, *self.limits)
        for low, high in sorted(self.undefined):
            values = np.where((low <= values) & (values <= high), np.nextafter(high, np.inf), values)
        return values

    def singling_out(self, numbers: Floats) -> tuple[Floats, Floats]:
        """The tops of intervals that set these numbers apart, and those tops as the library reads them."""
        tops = np.unique(np.concatenate([np.nextafter(numbers, -np.inf), numbers, [np.inf]]))
        if not self.is_float32:
            return tops, tops
        tops = np.unique(cut_after_float32_cast(tops))
        return tops, tops.astype(np.float32).astype(np.float64)

    def refusing(self, tops: Floats, is_refused: Bools) -> "Column":
        """The column, knowing that the library fails on some of the intervals that end at these tops."""
        if is_refused.all():
            raise ModelError(f"the model refuses every number in the column {self.name!r}")
        with np.errstate(over="ignore"):
            bottoms = np.append(-np.inf, np.nextafter(tops[:-1], np.inf))
        first, last = np.flatnonzero(~is_refused)[[0, -1]]
        undefined = tuple((float(bottoms[i]), float(tops[i])) for i in range(first, last) if is_refused[i])
        return replace(self, limits=(float(bottoms[first]), float(tops[last])), undefined=undefined)

    def takes(self, values: Floats) -> Bools:
        """Which of these encoded values the library accepts."""
        if self.categories is None:
            return np.where(np.isnan(values), self.accepts_missing, self.accepted(values) == values)
        is_known = values <= len(self.categories)
        return np.where(values == MISSING_CODE, self.accepts_missing, is_known | self.takes_other_categories)

    def around_doubt(self, values: Floats) -> tuple[Floats, Floats]:
        """For each value in a `doubtful` interval, the numbers just outside it; any other stays as it is."""
        if self.doubtful is None:
            return values, values
        low, high = self.doubtful[np.searchsorted(self.doubtful[:-1, 1], values)].T
        is_inside = (low <= values) & (values <= high)
        with np.errstate(over="ignore"):
            below, above = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)
        return np.where(is_inside, below, values), np.where(is_inside, above, values)

    def code_by_category(self) -> dict[Hashable, int]:
        codes = {value: code for code, value in enumerate(self.categories or (), FIRST_CATEGORY_CODE)}
        return codes if self.none_is_a_value else codes | {None: MISSING_CODE}

    def codes_of(self, values: Iterable[Any]) -> Floats:
        """The code of each of these categories. All unseen ones share the first code after the known ones."""
        code_of = self.code_by_category()
        return np.array([code_of.get(value, self.n_codes - 1) for value in values], dtype=np.float64)

    def decode(self, codes: Floats, unseen: Sequence[Any] = ()) -> Array:
        """The categories behind `codes`, as objects."""
        levels = [np.nan, *(self.categories or ()), *unseen]
        return np.fromiter(levels, dtype=object, count=len(levels))[np.nan_to_num(codes).astype(np.intp)]


def loose_name(name: Any) -> str:
    """A name without what spreadsheets and LightGBM change in it: letter case and spaces."""
    return "_".join(str(name).split()).casefold()


def numeric_columns(count: int, names: Sequence[Any] | None = None, **traits: Any) -> tuple[Column, ...]:
    if names is None:
        return (Column(**traits),) * count
    return tuple(Column(str(name), **traits) for name in names)


def library_input(columns: Sequence[Column], rows: Floats, unseen: Unseen | None = None) -> Any:
    """Encoded rows as the library's `predict()` wants them: a DataFrame if it knows column names."""
    if not [c for c in columns if c.formula or c.categories is not None or c.dtype is not None]:
        header = columns[0].name is not None and [column.name for column in columns]
        return pd.DataFrame(rows.copy(), columns=header, copy=False) if header else rows.copy()
    if any(column.formula for column in columns):  # the user's own code works those out
        raw = [index for index, column in enumerate(columns) if not column.formula]
        others = {place: unseen[index] for place, index in enumerate(raw) if unseen and index in unseen}
        return library_input([columns[index] for index in raw], rows[:, raw], others)
    rows = rows.copy()  # CatBoost makes its input read-only, and a scaler may write into it
    names = [column.name for column in columns]
    named = names[0] is not None
    categorical = [index for index, column in enumerate(columns) if column.categories is not None]
    dtypes = {index: column.dtype for index, column in enumerate(columns) if column.dtype is not None}
    is_uniform = len(dtypes) == len(columns) and all(
        isinstance(dtype, np.dtype) and dtype == dtypes[0] for dtype in dtypes.values()
    )
    if not categorical and (is_uniform or not dtypes):
        rows = rows.astype(dtypes[0]) if dtypes else rows
        return pd.DataFrame(rows, columns=names, copy=False) if named else rows
    data: dict[int, Any] = dict(enumerate(rows.T))
    for index in categorical:
        column, strangers = columns[index], (unseen or {}).get(index, ())
        values = column.decode(rows[:, index], strangers)
        if column.passed_as == "pandas category":
            n_known = len(column.categories or ())
            codes = np.where(rows[:, index] > n_known, MISSING_CODE, rows[:, index]).astype(np.intp)
            data[index] = pd.Categorical.from_codes(codes - FIRST_CATEGORY_CODE, dtype=column.category_dtype)
        elif column.passed_as == "booleans":
            data[index] = values.astype(np.float64)
        else:
            data[index] = pd.Series(values, dtype=object)
            levels = (*(column.categories or ()), *strangers)
            if column.passed_as not in ("objects", "given") and all(map(is_number, levels)):
                data[index] = data[index].infer_objects()
    frame = pd.DataFrame(data).astype(dtypes) if dtypes else pd.DataFrame(data)
    if named:
        return frame.set_axis(names, axis=1)
    has_categories = any(column.passed_as == "pandas category" for column in columns)
    keeps_types = has_categories or (not is_uniform and any(column.is_float32 for column in columns))
    return frame if keeps_types or len(set(dtypes.values())) > 1 else frame.to_numpy()


def numpy_dtype_of(dtype: Any) -> Any:
    """The NumPy type behind one of pandas' nullable or Arrow types. Any other comes back as it is."""
    return getattr(dtype, "numpy_dtype", dtype)


def has_its_own_order(dtype: Any) -> bool:
    """Whether these are ordered categories, other than numbers in their usual order."""
    if not getattr(dtype, "ordered", False):
        return False
    return not (pd.api.types.is_numeric_dtype(dtype.categories) and dtype.categories.is_monotonic_increasing)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.bool_)


def are_booleans(categories: Collection[Any]) -> bool:
    """Whether these are False and True, perhaps with None, so that the column holds no other value."""
    return all(isinstance(value, bool | None) for value in categories) and {False, True} <= set(categories)


def are_plain_numbers(categories: Iterable[Any]) -> bool:
    """Whether each category is one point of the float64 line, and none is a boolean or a gap."""
    return all(
        is_number(value) and not isinstance(value, bool | np.bool_) and abs(value) <= 2**53
        for value in categories
    )


def union_of(intervals: Sequence[Floats | None]) -> Floats | None:
    """Several arrays of closed intervals as one in order, with those that overlap or touch joined."""
    given = [part for part in intervals if part is not None and len(part)]
    if not given:
        return None
    lows, highs = np.unique(np.concatenate(given), axis=0).T
    reach = np.maximum.accumulate(highs)
    with np.errstate(over="ignore"):
        is_first = np.append(True, lows[1:] > np.nextafter(reach[:-1], np.inf))
    return np.column_stack([lows[is_first], reach[np.append(is_first[1:], True)]])
