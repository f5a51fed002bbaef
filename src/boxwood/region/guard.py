"""Before any proof, holds the mirror to the library on each kind of value that the rows may change to.

An import is checked near its thresholds, and a table on its own rows. Neither sees a value that only the
question brings in, such as an unseen category, or one that the question was wrongly made to leave out.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boxwood.arrays import Bools, Floats
from boxwood.data.as_given import differs_from_library, library_outputs
from boxwood.data.names import listing
from boxwood.data.tables import Table
from boxwood.errors import ModelError
from boxwood.model.columns import MISSING_CODE, Column, is_number, library_input
from boxwood.model.model import Model
from boxwood.model.pair import Pair
from boxwood.model.tree_model import TreeModel
from boxwood.region.probes import (
    Probes,
    as_users_table,
    draw_far_probes,
    draw_probes,
    dtypes_of,
    formula_corners,
    in_users_dtypes,
)
from boxwood.region.region import Block, Region

_ROWS = 16
"""The rows of the table from which the probes are made."""
_MOST_PROBES, _MOST_PROBES_OF_A_NETWORK, _MOST_VALUES = 2048, 128, 1 << 17
_ROWS_A_TRIAL = 32
_FAR_PROBES, _FAR_ROWS_A_TRIAL, _MOST_FAR_VALUES = 256, 32, 1 << 13
_MOST_STAND_INS = 24
_MOST_LEFT_OUT = 16
_AS_IN_TRAINING = (
    "give the column the dtype that it had in training, with NaN for its gaps, or keep it fixed; "
    "if the model has changed, load it again"
)
_MOST_REMEMBERED = 256


class _Trial(NamedTuple):
    """A value that has no code of its own. If the library takes it, it must act as one of these does."""

    column: int
    value: Any
    stand_ins: Floats


def guard(model: Model, region: Region) -> None:
    """Raise a `ModelError` that names the column if the library and the mirror differ on an allowed value."""
    if not len(region.table) or not any(part.library for part in _parts_of(model)):
        return
    if any(part.habits.reads_none_by_batch for part in _parts_of(model)):
        _refuse_none(model, region)
    _refuse_gaps_without_a_code(model, region)
    if model.has_formulas:  # this hangs on every row's box, so it is not remembered
        _Guard(model, region).run_steps(formula_corners(model, list(region.blocks())))
    passed = model.remembered.setdefault("guard", set())
    if (key := _key_of(region)) not in passed:
        _Guard(model, region).run()
        if len(passed) >= _MOST_REMEMBERED:
            passed.clear()
        passed.add(key)


def _refuse_none(model: Model, region: Region) -> None:
    table = region.table
    for index in np.flatnonzero(table.categorical & ~table.ignored).tolist():
        if (place := table.places[index]) is None or (cells := table.container.column(place)).dtype != object:
            continue
        if index in region.choices.any_gap or any(cell is None for cell in cells[cells.isna()]):
            raise ModelError(
                f"column {table.names[index]!r}: the {model.kind} reads None as a gap only in some "
                "batches, so nothing could be proved; give the column a dtype whose only gap is NaN, "
                "such as `category`, both here and where the model runs"
            )


def _refuse_gaps_without_a_code(model: Model, region: Region) -> None:
    """To an encoder that tells None from NaN, `pd.NA` among texts is no gap, and polars' null is no NaN."""
    table, choices = region.table, region.choices
    for index in np.flatnonzero(table.categorical & ~table.ignored).tolist():
        if (place := table.places[index]) is None or not table.columns[index].none_is_a_value:
            continue
        cells = table.container.column(place)
        if cells.dtype == object:
            is_at_fault = any(cell is pd.NA for cell in cells[cells.isna()])
        else:
            is_text_with_na = cells.dtype.kind in "OU" and getattr(cells.dtype, "na_value", None) is pd.NA
            has_null_as_none = table.container.is_polars and cells.dtype.kind not in "iuf"
            is_at_fault = (is_text_with_na or has_null_as_none) and (
                index in choices.blank or MISSING_CODE in choices.allowed.get(index, ()) or cells.hasnans
            )
        if is_at_fault:
            raise ModelError(
                f"column {table.names[index]!r}: the {model.kind} does not read this dtype's gaps as NaN, so "
                "nothing could be proved; give the column plain objects, or polars' String"
            )


def _parts_of(model: Model) -> list[Model]:
    return [side.model for side in model.sides] if isinstance(model, Pair) else [model]


def _key_of(region: Region) -> tuple[Any, ...]:
    """All that decides which kinds of value are allowed, and how the library gets them."""
    choices, container, moves = region.choices, region.table.container, region.perturbation
    if moves is None:
        lower, upper, _ = region.bounds(_some_rows(region.table))
        reach = [(lower < upper).any(axis=0), np.isinf(lower).any(axis=0), np.isinf(upper).any(axis=0)]
    else:
        reach = [moves.down, moves.up, moves.floor, moves.ceiling, moves.is_share]
    arrays = [*reach, choices.whole, *choices.allowed.values(), *choices.fill.values()]
    dtypes = container.array.dtype if container.frame is None else tuple(container.dtypes)
    columns = tuple(choices.allowed), tuple(choices.fill), choices.blank, choices.any_gap, choices.anything
    form = type(container.source), dtypes, container.frame is None or tuple(region.table.places)
    return (
        hash(tuple(array.tobytes() for array in arrays)),
        columns,
        choices.groups,
        choices.constraints,
        form,
        tuple(_rows_with_gaps(region.table)),
    )


def _some_rows(table: Table) -> Any:
    return np.unique(np.linspace(0, len(table) - 1, _ROWS).astype(np.intp))


def _rows_with_gaps(table: Table) -> dict[tuple[int, type], int]:
    """Return the first row with each spelling of a gap in each column that has several, such as None."""
    found: dict[tuple[int, type], int] = {}
    for index, place in enumerate(table.places) if not table.container.is_numeric_array else ():
        if place is not None and table.container.kinds[place] == "O" and not table.ignored[index]:
            rows = np.flatnonzero(table.is_gap(table.values[:, index], index))
            cells = table.container.column(place).array[rows] if len(rows) else ()
            for row, cell in zip(rows.tolist(), cells, strict=True):
                found.setdefault((index, type(cell)), row)
    return found


class _Guard:
    def __init__(self, model: Model, region: Region) -> None:
        self._model, self._table = model, region.table
        with_gaps = np.array(list(_rows_with_gaps(region.table).values())[:_ROWS], dtype=np.intp)
        self._block = region.block(np.union1d(_some_rows(region.table), with_gaps))

    def run(self) -> None:
        model, table = self._model, self._table
        most = _MOST_PROBES if isinstance(model, TreeModel) else _MOST_PROBES_OF_A_NETWORK
        drawn = draw_probes(model, self._block, min(most, max(8, _MOST_VALUES // len(table.columns))))
        held, batches = self._in_batches(drawn)
        were_taken = [self._compare(batch, as_given=True) for batch in batches]
        if not (all(were_taken) and np.array_equal(held.rows, drawn.rows, equal_nan=True)):
            self._compare(drawn, as_given=False)  # as examples are replayed
        contexts = [batch.take(slice(-_ROWS_A_TRIAL, None)) for batch in batches[:1]]
        for context in contexts:
            self._try_what_is_left_out(context.take([0]))
        # A table of float64 is what the import was checked on, all over the model.
        is_plain = all(dtype == np.float64 for dtype in dtypes_of(table)) and not table.categorical.any()
        if isinstance(model, TreeModel) and not model.terms and not is_plain:
            count = min(_FAR_PROBES, max(8, _MOST_FAR_VALUES // len(table.columns)))
            far = self._in_batches(draw_far_probes(model, self._block, count))[1]
            taken = [batch for batch in far if self._compare(batch, as_given=True)]
            contexts += [batch.take(slice(_FAR_ROWS_A_TRIAL)) for batch in taken[:1]]
        if contexts:
            context = Probes(*map(np.concatenate, zip(*contexts, strict=True)))
            for trials in _trials(table, self._block):
                self._try(trials, context)

    def _in_batches(self, drawn: Probes) -> tuple[Probes, list[Probes]]:
        """Return the probes as the user's dtypes hold them, and those that fit, in one or two batches."""
        table = self._table
        held = drawn._replace(rows=in_users_dtypes(table, drawn.rows))
        is_held = (np.isinf(held.rows) == np.isinf(drawn.rows)).all(axis=1)
        # A gap may change a column's dtype, or be refused in it, so the rows with a new one go apart.
        has_new_gap = (table.is_gap(held.rows) & ~table.is_gap(self._anchors(held))).any(axis=1)
        return held, [
            held.take(rows) for rows in (is_held & ~has_new_gap, is_held & has_new_gap) if rows.any()
        ]

    def run_steps(self, probes: Probes) -> None:
        """A step that differs from its formulas raises the error, before the model can refuse a row."""
        self._outputs(probes, as_given=False)

    def _compare(self, probes: Probes, *, as_given: bool) -> bool:
        """Returns whether the library took the probes."""
        if (outputs := self._outputs(probes, as_given=as_given)) is None:
            return False
        if not (differs := self._differs(probes.rows, outputs)).any():
            return True
        # The probe with the fewest changes says most about the cause.
        is_changed = ~np.isclose(probes.rows, self._anchors(probes), rtol=0, atol=0, equal_nan=True)
        worst = int(np.where(differs, is_changed.sum(axis=1), np.inf).argmin())
        changed = np.flatnonzero(is_changed[worst])
        if len(changed) > 1:  # those that matter are the ones whose return to the row's own value mends it
            undone = probes.take(np.full(len(changed), worst))
            undone.rows[np.arange(len(changed)), changed] = self._anchors(undone)[0, changed]
            if (outputs := self._outputs(undone, as_given=as_given)) and not (
                still := self._differs(undone.rows, outputs)
            ).all():
                changed = changed[~still]
        changed = changed if len(changed) else np.flatnonzero(is_changed.any(axis=0))
        values = self._table.values_of(changed, probes.rows[worst, changed]).tolist()
        raise self._mismatch(
            changed.tolist(), f"computes something else than Boxwood's reading of it at {listing(values)}"
        )

    def _try(self, trials: list[_Trial], context: Probes) -> None:
        """Each trial gets its own copy of the context's rows, and all go to the library together."""
        count = len(context.rows)
        probes, owner = (
            context.take(np.tile(np.arange(count), len(trials))),
            np.arange(count * len(trials)) // count,
        )
        spelled = {trial.column: (owner == place, trial.value) for place, trial in enumerate(trials)}
        if (outputs := self._outputs(probes, as_given=True, spelled=spelled)) is None:
            for trial in trials if len(trials) > 1 else ():
                self._try([trial], context)
            return
        is_covered = np.zeros(len(probes.rows), dtype=bool)
        for turn in range(max(len(trial.stand_ins) for trial in trials)):
            for place, trial in enumerate(trials):
                probes.rows[owner == place, trial.column] = trial.stand_ins[turn % len(trial.stand_ins)]
            is_covered |= ~self._differs(probes.rows, outputs)
            if is_covered.all():
                return
        trial = trials[owner[is_covered.argmin()]]
        raise self._mismatch(
            [trial.column], f"takes {trial.value!r}, and reads it unlike any value that is searched"
        )

    def _try_what_is_left_out(self, probe: Probes) -> None:
        """A number is left out of a box only because the model fails on it."""
        for index, value in list(_left_out(self._table, self._block))[:_MOST_LEFT_OUT]:
            rows = probe.rows.copy()
            rows[0, index] = value
            if self._outputs(probe._replace(rows=rows), as_given=False):
                fault = f"takes {value!r}, which would be left out of the search"
                raise self._mismatch([index], fault, "give the column limits, in `clip` or the domain")

    def _outputs(
        self, probes: Probes, *, as_given: bool, spelled: Mapping[int, tuple[Bools, Any]] | None = None
    ) -> list[Any] | None:
        """Each part's scores and labels, or None if one of them refuses the probes."""
        model, table, outputs = self._model, self._table, []
        layouts = (
            [side.columns.tolist() for side in model.sides]
            if isinstance(model, Pair)
            else [list(range(len(table.columns)))]
        )
        for part, layout, (rows, unseen) in zip(
            _parts_of(model), layouts, self._by_part(probes.rows), strict=True
        ):
            make_table = partial(as_users_table, table, probes, part, layout, spelled or {})
            ways = [make_table] if as_given else [partial(library_input, part.columns, rows, unseen)]
            # A step may take a frame in any order, and pass it on to a model that goes by position.
            if as_given and (order := _users_order(table, part, layout)):
                ways.insert(0, partial(lambda make, names: make()[names], make_table, order))
            found = (library_outputs(part, way) for way in ways)
            outputs.append(part.library and next(filter(None, found), None))
            if part.library and outputs[-1] is None:
                return None
        return outputs

    def _differs(self, rows: Floats, outputs: list[Any]) -> Bools:
        model, sums = self._model, self._model.sums(rows)
        each_sums = [side.sums(sums) for side in model.sides] if isinstance(model, Pair) else [sums]
        parts = zip(_parts_of(model), self._by_part(rows), each_sums, outputs, strict=True)
        differs = [
            differs_from_library(part, *encoded, sums, *theirs)
            for part, encoded, sums, theirs in parts
            if theirs
        ]
        return np.asarray(np.any(differs, axis=0))

    def _by_part(self, rows: Floats) -> list[tuple[Floats, Any]]:
        model, unseen = self._model, self._table.unseen
        if isinstance(model, Pair):
            return [model.rows_for(side, rows, unseen) for side in model.sides]
        return [(rows, unseen)]

    def _anchors(self, probes: Probes) -> Floats:
        return self._block.anchor[np.searchsorted(self._block.rows, probes.origins)]

    def _mismatch(self, columns: list[int], fault: str, way_out: str = _AS_IN_TRAINING) -> ModelError:
        return ModelError(
            f"column {listing(self._table.names[index] for index in columns)}: the {self._model.kind} "
            f"{fault}, so nothing could be proved; {way_out}"
        )


def _trials(table: Table, block: Block) -> Iterator[list[_Trial]]:
    """In groups that have at most one for each column."""
    choices, by_column = block.choices, []
    for index in sorted({*choices.allowed, *choices.any_gap, *choices.anything}):
        column, values = table.columns[index], list[Any]()
        if column.categories is None:
            stand_ins = np.array([np.nan])
            if index not in choices.blank:
                continue
        else:
            codes = np.asarray(choices.allowed[index], dtype=np.float64)
            is_special = np.isin(codes, table.gap_codes(index)) | (codes > len(column.categories))
            stand_ins = codes[np.argsort(~is_special, kind="stable")][:_MOST_STAND_INS]
            covers_others = not column.stores_categories and codes[-1] > len(column.categories)
            if (covers_others and column.names_all_categories) or index in choices.anything:
                values += _strangers(column)
            if index in choices.anything and MISSING_CODE not in codes:
                values.append(np.nan)
        if index in choices.any_gap and (place := table.places[index]) is not None:
            series = table.container.column(place)
            if pd.api.types.is_object_dtype(series):
                values += [None, pd.NA] if any(gap is pd.NA for gap in series[series.isna()]) else [None]
        by_column.append([_Trial(index, value, stand_ins) for value in values])
    for turn in range(max(map(len, by_column), default=0)):
        yield [trials[turn] for trials in by_column if turn < len(trials)]


def _strangers(column: Column) -> list[Any]:
    """Values that the model does not know, among them one that looks like a known one."""
    known: list[Any] = [value for value in column.categories or () if value is not None]
    if not known or any(isinstance(value, bool) for value in known):
        return []
    if all(map(is_number, known)):
        strangers = [
            max(known) + 7,
            *([column.unseen_value()] if abs(max(known)) >= 2**24 else []),
            *[value + 1 for value in known if value + 1 not in column.category_set][:1],
        ]
    else:
        strangers = [f"{known[-1]}?", str(known[-1]).swapcase()]
    return [value for value in strangers if value not in column.category_set]


def _left_out(table: Table, block: Block) -> Iterator[tuple[int, float]]:
    """Numbers that the boxes would hold if the model took them."""
    lowest, highest = np.fmin.reduce(block.lower), np.fmax.reduce(block.upper)
    moves = (lowest < highest) & table.movable
    for way, ends, limits in zip((-1, 1), (lowest, highest), table.limits, strict=True):
        for index in np.flatnonzero(moves & (ends == limits) & (np.abs(limits) < 1e30)).tolist():
            yield index, float(limits[index] + way * (0.5 + abs(limits[index]) / 2))
    for index in np.flatnonzero(moves).tolist():
        for low, high in table.columns[index].undefined:
            if low <= highest[index] and lowest[index] <= high and abs(middle := low / 2 + high / 2) < 1e30:
                yield index, middle
        if index in block.choices.anything and not table.columns[index].accepts_missing:
            yield index, np.nan


def _users_order(table: Table, model: Model, layout: list[int]) -> list[str] | None:
    """Return the names of the model's columns as the user's frame has them, if that is another order."""
    if table.container.frame is None or model.columns[0].name is None:
        return None
    places = {
        str(column.name): table.places[index]
        for index, column in zip(layout, model.columns, strict=True)
        if not column.formula
    }
    names = [name for name, place in places.items() if place is not None]
    in_order = sorted(names, key=lambda name: places[name] or 0)
    return None if in_order == names else in_order
