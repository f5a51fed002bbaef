"""Build a region with one box for each row: around the rows, or between bounds."""

from dataclasses import replace
from functools import partial

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.model.derivation import with_derived_values
from boxwood.region.choices import Choices, refuse_float32_arithmetic
from boxwood.region.perturbation import Perturbation
from boxwood.region.region import Region, bounds_around

_OUT_OF_RANGE = "the model refuses this value: it is infinite, too large, or outside a step's domain"


def around_rows(table: Table, perturbation: Perturbation, choices: Choices, radius: float = np.inf) -> Region:
    _check_rows(table, choices.whole)
    refuse_float32_arithmetic(table, choices)
    return Region(table, partial(bounds_around, table, perturbation), choices, perturbation, radius=radius)


def between_bounds(lower: Table, upper: Table, choices: Choices, unperturbed: Table | None) -> Region:
    allowed, whole = choices.allowed, choices.whole
    if len(lower) != len(upper):
        raise InputError(f"the lower bounds have {len(lower)} rows, but the upper bounds have {len(upper)}")
    if unperturbed is not None and len(unperturbed) != len(lower):
        raise InputError(f"there are {len(lower)} boxes, but {len(unperturbed)} unperturbed rows")
    frames = [t for t in (lower, upper, unperturbed) if t is not None and t.container.frame is not None]
    if lower.columns[0].name is None and any(list(table.names) != list(frames[0].names) for table in frames):
        raise InputError("the model has no column names, so the tables must have the same columns, in order")
    is_free = lower.marked([*allowed, *choices.dummies])
    for bounds in (lower, upper):
        _check_numbers(bounds)
    for part in lower.parts():
        _check_bounds(lower, upper, unperturbed, choices, is_free, part)
    if unperturbed is not None:
        _check_rows(unperturbed, whole)
    elif choices.grid.has_step.any():
        raise InputError("`step` applies to values that change, so pass the rows as unperturbed=")
    refuse_float32_arithmetic(lower if unperturbed is None else unperturbed, choices)
    table = replace(lower, unseen=(upper if unperturbed is None else unperturbed).unseen)
    _refuse_moved_derived_columns(lower, upper)
    bounds_of = partial(_between, lower, upper, unperturbed, is_free, whole)
    return Region(table, bounds_of, choices, has_rows=unperturbed is not None)


def _refuse_moved_derived_columns(lower: Table, upper: Table) -> None:
    for index in np.flatnonzero(lower.derived).tolist():
        ends = [
            t.container.column(t.places[index] or 0) for t in (lower, upper) if t.places[index] is not None
        ]
        if ends and not np.array_equal(ends[0].to_numpy(float), ends[-1].to_numpy(float), equal_nan=True):
            lower.names.refuse(
                lower.marked([index]), "it is derived, so it has no bounds of its own; drop it"
            )


def _check_bounds(
    lower: Table, upper: Table, unperturbed: Table | None, choices: Choices, is_free: Bools, part: slice
) -> None:
    low, high = lower.values[part], upper.values[part]
    rows = low if unperturbed is None else unperturbed.values[part]
    refuse, whole = partial(lower.refuse, first_row=part.start), choices.whole
    low, high, rows = (
        (np.where(lower.derived, 1.0, values) for values in (low, high, rows))
        if lower.derived.any()
        else (low, high, rows)
    )
    refuse(np.isnan(low) != np.isnan(high), "one bound is missing; a gap must be in both or in neither")
    if (discrete := (lower.categorical | lower.boolean) & ~is_free).any():
        differ = discrete & ((low < high) | (low > high))
        lower.refuse_held(differ.any(axis=0) & lower.given)
        refuse(differ, "the bounds differ on a categorical column; name it in `free` to let it change")
    refuse((low > high) & ~is_free, "the lower bound is above the upper bound")
    for group in choices.groups:  # bounds that let one dummy change say that the others do not
        is_dummy, holds_both = lower.marked(group), (low <= 0) & (high >= 1)
        refuse(
            is_dummy & ~holds_both & np.any(is_dummy & holds_both, axis=1, keepdims=True),
            "its bounds hold it, but not all of its group; give it 0 and 1, or leave it out of `one_hot`",
        )
    for index, values in choices.allowed.items():
        ends = np.array([low[:, index], high[:, index]])
        uncovered = ((ends != rows[:, index]) & ~np.isin(ends, values) & ~np.isnan(ends)).any(axis=0)
        refuse(
            np.outer(uncovered, lower.marked([index])), "a bound is not one of the values that `free` allows"
        )
    if np.isfinite(limits := lower.limits).any():
        refuse(((low > limits[1]) | (high < limits[0])) & ~lower.derived, _OUT_OF_RANGE)
    if whole.any():
        refuse(whole & ~is_free & (np.ceil(low, dtype=float) > high), "the bounds hold no whole number")
    if unperturbed is not None:
        outside = (rows < low) | (rows > high) | (np.isnan(rows) != np.isnan(low))
        refuse(outside & ~is_free, "the unperturbed row lies outside its box")


def _between(
    lower: Table, upper: Table, unperturbed: Table | None, is_free: Bools, whole: Bools, rows: Ints
) -> tuple[Floats, Floats, Floats]:
    low, high = np.maximum(lower.rows(rows), lower.limits[0]), np.minimum(upper.rows(rows), lower.limits[1])
    if unperturbed is not None:
        return _with_derived_as_at(unperturbed.rows(rows), lower, low, high)
    with np.errstate(invalid="ignore"):
        centre = np.where((low == lower.limits[0]) | (high == lower.limits[1]), 0.0, low / 2 + high / 2)
    for index, column in enumerate(lower.columns):
        if column.undefined:
            is_refused = column.accepted(centre[:, index]) > centre[:, index]
            other = np.where(column.accepted(high[:, index]) > high[:, index], low[:, index], high[:, index])
            centre[is_refused, index] = other[is_refused]
    centre = np.clip(centre, low, high)
    if whole.any():
        centre = np.where(whole, np.clip(np.round(centre), np.ceil(low), np.floor(high)), centre)
    return _with_derived_as_at(np.where(is_free, low, centre) if is_free.any() else centre, lower, low, high)


def _with_derived_as_at(
    anchor: Floats, table: Table, low: Floats, high: Floats
) -> tuple[Floats, Floats, Floats]:
    """A derived column has no range of its own. The search gives it one."""
    if table.derived.any():
        anchor = with_derived_values(table.columns, anchor)
        low[:, table.derived] = high[:, table.derived] = anchor[:, table.derived]
    return low, high, anchor


def _check_rows(table: Table, whole: Bools) -> None:
    if np.isfinite(limits := table.limits).any():
        table.refuse_values(
            lambda values, columns: (
                ((values > limits[1, columns]) | (values < limits[0, columns])) & ~table.derived[columns]
            ),
            _OUT_OF_RANGE,
        )
    for index in table.traits.with_undefined:
        is_refused = table.columns[index].accepted(table.values[:, index]) > table.values[:, index]
        table.refuse_in_column(index, is_refused, "a step is undefined here, and the model fails")
    check_whole(table, whole)


def check_whole(table: Table, whole: Bools) -> None:
    if whole.any():
        table.refuse_values(
            lambda values, columns: whole[columns] & (np.floor(values) < values),
            "the column is named in `integer` or is an input of integers, but this is not whole",
        )


def _check_numbers(bounds: Table) -> None:
    """`boxes_around` copies text, so its bounds would hold such a column still."""
    if not bounds.container.is_numeric_array:
        is_text = np.array(
            [place is not None and bounds.container.kinds[place] == "O" for place in bounds.places]
        )
        bounds.names.refuse(
            is_text & bounds.movable & ~bounds.blank_columns(),
            "the bounds hold text, but the model takes numbers; convert it before drawing the boxes",
        )
