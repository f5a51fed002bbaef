"""Inputs with each kind of value that a question allows, in the user's own container and dtypes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.arrays import Bools, Floats, Ints
from boxwood.data.tables import Table
from boxwood.model.columns import FIRST_CATEGORY_CODE, MISSING_CODE, Column, numpy_dtype_of
from boxwood.model.derivation import values_in
from boxwood.model.floats import off_the_edge_of_zero
from boxwood.model.model import Model
from boxwood.model.polars_frames import to_polars
from boxwood.model.tree_model import TreeModel
from boxwood.region.region import Block

_MOST_CATEGORIES = 200
"""Of one column. Beyond that, they are sampled."""
_MIXED = 512
_HUGE = 1e30
_FAR = 1000.0
"""In place of a huge end, a value this many times the row's own size away is tried."""


class Probes(NamedTuple):
    rows: Floats
    """Encoded."""
    origins: Ints
    """The row of the table from which each was made."""

    def take(self, which: Any) -> "Probes":
        return Probes(self.rows[which], self.origins[which])


def draw_probes(model: Model, block: Block, most: int) -> Probes:
    """At most this many rows with one allowed value each, and then some that mix them."""
    random, (lower, upper) = np.random.default_rng(0), _ends_to_try(model, block)
    listed = _listed_values(model.columns, block, random)
    is_range: Bools = np.array((lower < upper).any(axis=0))
    is_range[[*block.choices.allowed, *block.choices.dummies]] = False
    ranges = np.flatnonzero(is_range)

    # Each range has an entry for each end, which is looked up in the row that the entry falls to.
    columns = np.concatenate([ranges, ranges, *(np.full(len(values), i) for i, values in listed.items())])
    origins = np.arange(len(columns) + _MIXED) % len(block.rows)
    first, second = origins[: 2 * len(ranges)].reshape(2, -1)
    values = np.concatenate([lower[first, ranges], upper[second, ranges], *listed.values()])
    chosen = np.sort(random.permutation(len(columns))[:most])
    origins = np.append(origins[chosen], origins[len(columns) :][:most])
    rows = block.anchor[origins]
    alone, mixed, of_mixed = rows[: len(chosen)], rows[len(chosen) :], origins[len(chosen) :]
    alone[np.arange(len(chosen)), columns[chosen]] = values[chosen]

    inner = _inner_values(model, np.fmin.reduce(lower), np.fmax.reduce(upper), len(mixed), random)
    inner = np.where(block.choices.whole, np.round(inner), inner)
    ends = np.where(random.random(mixed.shape) < 0.5, lower[of_mixed], upper[of_mixed])
    mixed[:, ranges] = np.where(random.random(mixed.shape) < 0.5, inner, ends)[:, ranges]
    for index, options in listed.items():
        changes = random.random(len(mixed)) < (0.2 if is_range[index] else 0.8)
        mixed[changes, index] = random.choice(options, changes.sum())
    for index, column in enumerate(model.columns):
        if column.undefined:
            rows[:, index] = column.accepted(rows[:, index])
    probes = Probes(rows, block.rows[origins])
    return probes.take(block.admits(rows)) if model.has_formulas else probes


def draw_far_probes(model: Model, block: Block, count: int) -> Probes:
    """Inputs from all over the model, with the block's gaps and choices.

    A value that is misread shows only where the model reads it, which a few rows' boxes may never reach.
    """
    random, origins = np.random.default_rng(0), np.arange(count) % len(block.rows)
    rows, listed = block.anchor[origins], _listed_values(model.columns, block, random)
    lows, highs = np.clip([column.limits for column in model.columns], -_HUGE, _HUGE).T
    numbers = _inner_values(model, lows, highs, count, random)
    for index, column in enumerate(model.columns):
        if column.is_unread or column.held_by or index in block.choices.dummies:
            continue
        if column.categories is None:
            values = column.accepted(
                np.round(numbers[:, index]) if block.choices.whole[index] else numbers[:, index]
            )
            changes = ~np.isnan(rows[:, index]) & (np.abs(values) < _HUGE / 2)
        else:
            known = [
                code for code, value in enumerate(column.categories, FIRST_CATEGORY_CODE) if value is not None
            ]
            values, changes = random.choice(known or [MISSING_CODE], count), np.isin(rows[:, index], known)
        rows[changes, index] = values[changes]
        if index in listed:
            changes = random.random(count) < 0.5
            rows[changes, index] = random.choice(listed[index], changes.sum())
    probes = Probes(rows, block.rows[origins])
    return probes.take(block.admits(rows)) if model.has_formulas else probes


def formula_corners(model: Model, blocks: Sequence[Block]) -> Probes:
    """Inputs at which a step is likeliest to leave its formula: zeros, gaps, and the ends of all the boxes.

    The model need not take their derived values, since a step may replace just those, as with `fillna`.
    """
    random, block, columns = np.random.default_rng(0), blocks[0], model.columns
    origins = np.arange(_MIXED) % len(block.rows)
    rows, listed = block.anchor[origins], _listed_values(columns, block, random)
    ends = np.vstack([end for each in blocks for end in _ends_to_try(model, each)])
    lowest, highest = np.fmin.reduce(ends), np.fmax.reduce(ends)
    for index in sorted({i for column in columns if column.formula for i in column.formula.term.columns()}):
        values = [*listed.get(index, ()), *ends[np.isnan(ends[:, index]), index][:1]]
        if columns[index].categories is None and index not in block.choices.allowed:
            small = (0.0, 1.0, -1.0) if block.choices.whole[index] else (0.0, 1.0, -1.0, 1e-6, -1e-6)
            numbers = np.clip([-np.inf, *small, np.inf], lowest[index], highest[index])
            values += np.unique(columns[index].accepted(numbers)).tolist()
        if values:
            changes = random.random(len(rows)) < 0.7
            rows[changes, index] = random.choice(values, changes.sum())
    values_of = values_in(columns, rows, block.unseen)
    holds = [constraint.term.evaluate(values_of) > 0 for constraint in block.choices.constraints]
    return Probes(rows, block.rows[origins]).take(np.all([np.ones(len(rows), dtype=bool), *holds], axis=0))


def _ends_to_try(model: Model, block: Block) -> tuple[Floats, Floats]:
    """An end that would overflow in the library, or swamp a network's other inputs, is brought nearer."""
    ends = []
    for end in (block.lower, block.upper):
        with np.errstate(all="ignore"):
            nearer = block.anchor + np.sign(end) * _FAR * (1 + np.abs(block.anchor))
        is_far = np.abs(end) > (_HUGE if _is_piecewise_constant(model) else np.abs(nearer))
        ends.append(np.where(is_far, np.clip(nearer, block.lower, block.upper), end))
    is_finite = np.isfinite(ends).all(axis=0)
    return np.where(is_finite, ends[0], block.anchor), np.where(is_finite, ends[1], block.anchor)


def _is_piecewise_constant(model: Model) -> bool:
    return isinstance(model, TreeModel) and not model.terms


def _listed_values(columns: Sequence[Column], block: Block, random: np.random.Generator) -> dict[int, Floats]:
    """By column, the encoded values that it may take apart from a range around its own."""
    choices, listed = block.choices, {}
    for index in choices.discrete:
        column, fills = columns[index], np.asarray(choices.fill.get(index, ()), dtype=np.float64)
        if column.categories is None:
            fills = column.accepted(np.where(np.abs(fills) < _HUGE, fills, np.sign(fills) * _FAR))
        values = np.unique(
            [*choices.allowed.get(index, ()), *fills, *((0, 1) if index in choices.dummies else ())]
        )
        if len(values) > _MOST_CATEGORIES:  # a gap comes first, and any other category last
            values = np.unique([*values[[0, -2, -1]], *random.choice(values, _MOST_CATEGORIES)])
        listed[index] = np.append(values, [np.nan] if index in choices.blank else [])
    return {index: values for index, values in listed.items() if len(values)}


def _inner_values(
    model: Model, lower: Floats, upper: Floats, count: int, random: np.random.Generator
) -> Floats:
    """For trees they lie next to a threshold, where arithmetic in another precision shows."""
    shares = random.random((count, len(lower)))
    if not isinstance(model, TreeModel):
        return np.asarray(lower * (1 - shares) + upper * shares)
    ensemble, n_derived = model.ensemble(), model.width - len(model.columns)
    first, last = ensemble.cells(np.pad([lower, upper], ((0, 0), (0, n_derived))))[:, : len(model.columns)]
    cells = first + (shares * (last - first + 1)).astype(np.intp)
    values = np.where(random.random(cells.shape) < 0.5, ensemble.cell_bottom[cells], ensemble.cell_top[cells])
    return np.asarray(np.clip(off_the_edge_of_zero(values), lower, upper))


def in_users_dtypes(table: Table, rows: Floats) -> Floats:
    """Each number is moved to the nearest that its column of the table can hold, if the model takes that."""
    rows = rows.copy()
    for dtype, indices in _numeric_dtypes(table).items():
        values = rows[:, indices]
        with np.errstate(all="ignore"):
            if dtype.kind == "f":
                held = values.astype(dtype).astype(np.float64)
            else:
                held = np.round(values).clip(*((0, 1) if dtype.kind == "b" else _range_of(dtype))) + 0.0
        is_taken = (table.limits[0, indices] <= held) & (held <= table.limits[1, indices])
        for place, index in enumerate(indices):
            if table.columns[index].undefined:
                is_taken[:, place] &= table.columns[index].takes(held[:, place])
        rows[:, indices] = np.where(is_taken | np.isnan(values), held, np.inf)
    return rows


def _range_of(dtype: np.dtype[Any]) -> tuple[float, float]:
    return max(np.iinfo(dtype).min, -(2.0**62)), min(np.iinfo(dtype).max, 2.0**62)


def _numeric_dtypes(table: Table) -> dict[np.dtype[Any], list[int]]:
    """The columns that the model takes as numbers, by their type, unless that is float64."""
    by_dtype: dict[np.dtype[Any], list[int]] = {}
    for index, dtype in enumerate(map(numpy_dtype_of, dtypes_of(table))):
        dtype = np.dtype(bool) if table.boolean[index] else dtype
        is_number = table.columns[index].categories is None and not table.ignored[index]
        if is_number and isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype != np.float64:
            by_dtype.setdefault(dtype, []).append(index)
    return by_dtype


def dtypes_of(table: Table) -> list[Any]:
    """For each of the model's columns. Bounds may be float64 where the rows are float32."""
    container = table.container
    given = (
        [container.array.dtype] * len(table.columns)
        if container.frame is None
        else container.frame.dtypes.tolist()
    )
    dtypes = [None if place is None else given[place] for place in table.places]
    return [
        column.dtype if column.is_float32 and dtype == np.float64 else dtype
        for column, dtype in zip(table.columns, dtypes, strict=True)
    ]


def as_users_table(
    table: Table,
    probes: Probes,
    model: Model,
    indices: Sequence[int],
    spelled: Mapping[int, tuple[Bools, Any]],
) -> Any:
    """These columns of the probes, for a model that reads just those.

    `spelled` gives, by column, some rows and the value that they hold in place of their encoded one.
    """
    container, dtypes = table.container, dtypes_of(table)
    if container.is_numeric_array and not (table.categorical.any() or spelled):
        return _as_users_array(table, probes.rows[:, indices], model, dtypes[0])
    columns = {}
    for index, column in zip(indices, model.columns, strict=True):
        if (place := table.places[index]) is None or column.formula:
            continue
        if table.columns[index].ignored or table.given[index]:
            series = container.column(place).iloc[probes.origins].reset_index(drop=True)
        else:
            series = _as_users_column(table, index, probes.rows[:, index], dtypes[index], spelled.get(index))
            if series.dtype == object and index not in spelled:  # a row's own gap keeps its spelling
                own = container.column(place).to_numpy()[probes.origins]
                is_kept = table.is_gap(probes.rows[:, index], index) & table.is_gap(
                    table.values[probes.origins, index], index
                )
                series[is_kept] = own[is_kept]
        columns[table.names[index] if column.name is None else column.name] = series
    frame = pd.DataFrame(columns)
    if container.frame is None:
        return frame.to_numpy(dtype=None if container.is_numeric_array else object)
    return to_polars(frame) if container.is_polars else frame


def _as_users_array(table: Table, rows: Floats, model: Model, dtype: np.dtype[Any]) -> Any:
    rows = rows.astype(dtype) if dtype.kind == "f" or not np.isnan(rows).any() else rows
    if not sparse.issparse(table.container.source):
        return rows
    is_stored = ~np.isnan(rows) if model.habits.absent_is_missing else rows != 0
    return sparse.csr_matrix((rows[is_stored], is_stored.nonzero()), shape=rows.shape)


def _as_users_column(table: Table, index: int, encoded: Floats, dtype: Any, spelled: Any) -> pd.Series:
    column = table.columns[index]
    if column.categories is None and dtype == np.float64 and spelled is None:
        return pd.Series(encoded)
    if column.categories is not None:
        values = column.decode(encoded, table.unseen.get(index, ()))
    elif table.boolean[index]:
        values = np.where(np.isnan(encoded), np.nan, (encoded > 0).astype(object))
    else:
        values = encoded.astype(object)
    if spelled is not None:
        values[spelled[0]] = spelled[1]
    series = pd.Series(values, dtype=object)
    if pd.api.types.is_object_dtype(dtype) or any(value is None for value in values):
        return series
    if isinstance(dtype, pd.CategoricalDtype):
        new = [value for value in series.dropna().unique() if value not in dtype.categories]
        return series.astype(pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered))
    if isinstance(dtype, np.dtype) and dtype.kind in "biu" and series.isna().any():
        return series.astype(np.float64 if column.dtype is None else column.dtype)
    converted = series.astype(dtype)
    return (
        converted if (converted.dropna().astype(object) == series.dropna()).all() else series.infer_objects()
    )
