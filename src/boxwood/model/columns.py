"""A model's input columns, and the numbers that stand for categories.

Inside Boxwood a row is a float64 vector. A numeric column holds its value, or NaN. A categorical
column holds a code: 0 for a gap, 1 to K for its K categories, and higher for unseen values.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Floats

MISSING_CODE = 0
FIRST_CATEGORY_CODE = 1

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
    stores_categories: bool = True
    """False if training may have had more categories than these, all of which act as an unseen one does."""
    names_all_categories: bool = True
    """False if the trees test a category that is known only by its hash."""
    recognises: Callable[[str], bool] | None = field(default=None, repr=False, compare=False)
    """For a model that keeps only hashes: whether it knows this text."""
    limits: tuple[float, float] = (-np.inf, np.inf)
    """The library refuses values outside these."""
    ignored: bool = False
    """The model drops this column unread, so it may hold anything or be absent."""
    undefined: tuple[tuple[float, float], ...] = field(default=(), repr=False)
    """Closed intervals inside the limits that the library also refuses, such as the 0 of a logarithm."""
    dtype: Any = field(default=None, repr=False)
    """Set if the library must get the column as the user's table has it."""
    refuses_small_types: bool = field(default=False, repr=False)
    """NumPy would compute a function of booleans or short integers in a lower precision."""
    held_by: str = field(default="", repr=False)
    """A step that reads this column and is not mirrored, so that the column has to stay as it is."""

    @property
    def n_codes(self) -> int:
        """A gap, each category, and one code for all unseen values."""
        return len(self.categories or ()) + 2

    def unseen_value(self) -> Any:
        """A value of the categories' type that is none of them."""
        known: list[Any] = [value for value in self.categories or () if value is not None]
        if all(_is_number(value) for value in known):
            return max(known, default=0) + 1
        return next(name for n in range(len(known) + 1) if (name := "(any other)" + "?" * n) not in known)

    def accepted(self, values: Floats) -> Floats:
        """These numbers, or where the library would refuse one, another that is near it."""
        values = np.clip(values, *self.limits)
        for low, high in sorted(self.undefined):
            values = np.where((low <= values) & (values <= high), np.nextafter(high, np.inf), values)
        return values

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
    rows = rows.copy()  # CatBoost makes its input read-only, and a scaler may write into it
    names = [column.name for column in columns]
    named = names[0] is not None
    categorical = [index for index, column in enumerate(columns) if column.categories is not None]
    dtypes = {index: column.dtype for index, column in enumerate(columns) if column.dtype is not None}
    if not categorical and len(dtypes) in (0, len(columns)):
        rows = rows.astype(dtypes[0]) if dtypes else rows
        return pd.DataFrame(rows, columns=names, copy=False) if named else rows
    data: dict[int, Any] = dict(enumerate(rows.T))
    for index in categorical:
        column, others = columns[index], (unseen or {}).get(index, ())
        values = column.decode(rows[:, index], others)
        if column.passed_as == "pandas category":
            known = pd.Index(list(column.categories or ()))
            codes = np.where(rows[:, index] > len(known), MISSING_CODE, rows[:, index]).astype(np.intp)
            data[index] = pd.Categorical.from_codes(codes - FIRST_CATEGORY_CODE, categories=known)
        elif column.passed_as == "booleans":
            data[index] = values.astype(np.float64)
        elif column.passed_as not in ("objects", "given") and all(
            _is_number(level) for level in (*(column.categories or ()), *others)
        ):
            data[index] = pd.Series(values, dtype=object).infer_objects()
        else:
            data[index] = pd.Series(values, dtype=object)
    frame = pd.DataFrame(data).astype(dtypes) if dtypes else pd.DataFrame(data)
    if named:
        return frame.set_axis(names, axis=1)
    keeps_types = any(column.passed_as == "pandas category" for column in columns)
    return frame if keeps_types or len(set(dtypes.values())) > 1 else frame.to_numpy()


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number | np.bool_)
