"""`sufficient_reasons`, and its result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Bools, Ints
from boxwood.backends.base import Backend
from boxwood.errors import InputError
from boxwood.model.floats import floor_to_float32
from boxwood.region.domain import rows_in_domain
from boxwood.region.options import Moves, checked
from boxwood.run.records import Reasons
from boxwood.search.properties import stability_of
from boxwood.tasks.options import Options
from boxwood.tasks.question import Question
from boxwood.tasks.reasons.fields import Fields
from boxwood.tasks.reasons.items import Item, items_of
from boxwood.tasks.reasons.job import NOT_WIDEST, ReasonJob
from boxwood.tasks.reasons.words import as_condition, as_equality, categories_of, own_value, shown_column
from boxwood.tasks.results import Counts, RowResults
from boxwood.texts import counted, exact

SMALLEST, MINIMAL, SUFFICIENT = "smallest", "minimal", "sufficient"
_ITEM_COLUMNS = ["column", "value", "lower", "upper", "categories", "may_be_gap", "effect", "counts_against"]


def sufficient_reasons(
    model: Any,
    X: Any,
    *,
    domain: Any = None,
    smallest: bool = False,
    widen: bool = False,
    within: float | str | None = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    cross_check: bool | str | Backend = False,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **moves: Unpack[Moves],
) -> "SufficientReasons":
    """For each row, some of its values that force its predicted label, none of which can be dropped.

    Args:
        domain: What the other columns may hold. None is whatever the model accepts, gaps and unseen
            categories too. A table gives its ranges, categories and gaps. A mapping gives `(low, high)`,
            a list of values or `{"range": ..., "values": ..., "gap": ...}` for some columns,
            and one `(low, high)` holds for all the numbers.
        smallest: Find a reason of least size. At the time limit, `lower` bounds that size.
        widen: Turn each kept value into the widest range or set that still forces the label. Where the
            model changes continuously, an end is found to a ten-thousandth of its size.
        fixed: Columns that every reason keeps, and that do not count in its size.

    The other arguments are `verify`'s.

    Notes:
        A row that lies outside the domain widens it. Columns in `fixed` have no witness. A row usually has
        many minimal reasons. Boxwood frees the least used columns first, and tries another order if a
        proof is slow, so a hard row's reason can depend on `timeout`.
    """
    options = Options(backend, timeout, n_jobs, progress, cross_check=cross_check)
    return find_reasons(model, X, domain, smallest, within, moves, options, widen=widen)


def find_reasons(
    source: Any,
    X: Any,
    domain: Any,
    smallest: bool,
    within: Any,
    moves: Any,
    options: Options,
    *,
    widen: bool = False,
) -> "SufficientReasons":
    fixed = checked({"fixed": moves.get("fixed")}).get("fixed")
    model, region = rows_in_domain(source, X, domain, fixed, {**moves, "fixed": None})
    asked, is_fixed = stability_of(model, None, within), region.table.names.mask(fixed, "fixed")
    job = partial(ReasonJob, asked, options.for_model(model), is_fixed, smallest, widen)
    return SufficientReasons(Question(region, asked), smallest, widen).fill(job, options)


@dataclass(frozen=True, repr=False)
class ReasonSummary(Counts):
    smallest: int
    minimal: int
    sufficient: int
    median_size: float
    _wants_smallest: bool

    def lines(self) -> list[tuple[str, int, str]]:
        median = f"median size {self.median_size:g}" if self.rows else ""
        best = (
            [(SMALLEST, self.smallest, median), (MINIMAL, self.minimal, "")]
            if self._wants_smallest
            else [(MINIMAL, self.minimal, median)]
        )
        return [*best, (SUFFICIENT, self.sufficient, "not proved minimal" if self.sufficient else "")]


class SufficientReasons(RowResults[Reasons, ReasonSummary]):
    """One reason a row. Each is sufficient, even if a limit was reached.

    - `kept`: Booleans, rows x `columns`. A gap can be one of the kept values.
    - `minimal`, `sizes`, `lower`: One entry a row. At a limit, a reason is still sufficient, but not
      marked minimal.
    - `witnesses(row)`: For each kept column, an input with another label that changes no other kept
      column. Each was replayed.
    - `text(row)`, `to_frame()`: A reason as one line; all of them as a table.
    - `items(row)`: One line an item, with its range or set, its `effect`, and whether it `counts_against`
      the prediction.
    - `lower_bounds`, `upper_bounds`, `widest`: With `widen`: each number's ends, shaped like the rows, and
      the rows in which no item can be wider.

    Items come in the order of how far each alone can move the score. One that the proof needs, although
    any other value would only make the prediction likelier, is marked "which by itself counts against this
    prediction". Printed ends are rounded inwards. Where a model changes continuously, an end is found to a
    ten-thousandth of its size. At a time limit a widened reason is still proved.
    """

    def __init__(self, question: Question, smallest: bool, widen: bool = False) -> None:
        self.question, self._wants_smallest, self._is_widened = question, smallest, widen
        super().__init__(
            question.model, question.region, Reasons.blank(*question.region.table.values.shape, reached=False)
        )

    @property
    def kept(self) -> Bools:
        """Rows x the columns in `columns`: these values alone force the label."""
        return self._kept(slice(None))

    @property
    def columns(self) -> list[Any]:
        """The model's columns, in the order of the table."""
        return [self._table.names[index] for index in self._shown_columns.tolist()]

    @property
    def minimal(self) -> Bools:
        """The rows in which each kept column has a witness that it is needed."""
        return self._records.minimal

    @property
    def sizes(self) -> Ints:
        """A group of dummies counts once."""
        return self._records.size

    @property
    def lower(self) -> Ints:
        """No reason is smaller. It is 0 without `smallest=True`."""
        return self._records.lower

    @property
    def predictions(self) -> Array:
        return self._named(self._records.prediction, self.question.asked.outcome_names)

    def witnesses(self, row: int) -> Any:
        """For each kept column in turn, an input with another label that changes no other kept one."""
        (row,) = self.positions(row)
        if (found := self._records.witnesses[row]) is None:
            raise InputError(f"row {row} was not reached")
        order = np.argsort([self._table.places[index] or 0 for index in found.columns])
        table = self._table.take(np.full(len(order), row))
        encoded = found.inputs[order].write_into(table.rows(np.arange(len(order))))
        inputs = table.restore(encoded, np.ones(len(order), dtype=bool))
        needed = pd.Index([table.names[index] for index in found.columns[order]], name="needed")
        return inputs.set_axis(needed) if isinstance(inputs, pd.DataFrame) else inputs

    @property
    def widest(self) -> Bools:
        """The rows in which no end can go further and no category can be added. It takes `widen=True`."""
        return self._records.widest

    @property
    def lower_bounds(self) -> Any:
        """Shaped like the rows: each kept number's lowest value, and each free number's in the domain.

        A category, a boolean or a dummy is as in the row. `items` has their sets, and the gaps.
        """
        return self._bounds(0)

    @property
    def upper_bounds(self) -> Any:
        """The same for the highest values."""
        return self._bounds(1)

    def _bounds(self, side: int) -> Any:
        table, values = self._table, self._table.rows(slice(None)).copy()
        numbers = np.flatnonzero(table.movable & ~table.marked(self.region.choices.dummies)).tolist()
        for row, fields, position in self._with_fields(self._numbers):
            kept, widened = np.unpackbits(self._records.kept[row]), self._records.widened[row] or {}
            for index in (index for index in numbers if index in widened or not kept[index]):
                ends = (
                    widened[index].intervals
                    if kept[index]
                    else fields.of(position, index, is_a_group=False).steps
                )
                if len(ends):
                    values[row, index] = ends[-side, side]
        inwards = 1 if side else -1
        for index in (index for index in numbers if table.columns[index].is_float32):
            values[:, index] = inwards * floor_to_float32(inwards * values[:, index])
        return table.restore(values, np.ones(len(self), dtype=bool))

    def items(self, row: int) -> pd.DataFrame:
        """A reason as a table, one line for each column or group of dummies, the largest `effect` first.

        `effect` is the furthest that the score moves when the column alone moves over its domain. An item
        `counts_against` the prediction if it is needed, although other values by themselves would only
        make that prediction likelier.
        """
        (items,), region, lines = self._items(self.positions(row)), self.region, []
        for item in items:
            categories, (intervals, has_gap) = categories_of(region, item), item.extent
            lower, upper = intervals[0] if categories is None and len(intervals) else (np.nan, np.nan)
            has_gap = has_gap or any(map(pd.isna, categories or ()))
            name, value = self._table.names[shown_column(item)], own_value(region, item)
            lines.append((name, value, lower, upper, categories, has_gap, item.effect, item.counts_against))
        return pd.DataFrame(lines, columns=_ITEM_COLUMNS)

    def text(self, row: int) -> str:
        """A reason as one line."""
        (row,) = self.positions(row)
        outcome, (conditions,) = self.predictions[row], self._conditions(np.array([row]))
        claim = (
            f"Predicted {outcome}"
            if self.question.asked.within is None
            else f"Within {self.question.asked.within} of {exact(float(outcome))}"
        )
        text = f"{claim} whenever {conditions}" if conditions else f"{claim} whatever the row holds"
        return f"{text} ({NOT_WIDEST})" if self._is_widened and not self.widest[row] else text

    def _conditions(self, rows: Ints) -> list[str]:
        in_words = partial(as_condition if self._is_widened else as_equality, self.region)
        return [" and ".join(filter(None, map(in_words, items))) for items in self._items(rows)]

    def _items(self, rows: Ints) -> Iterator[list[Item]]:
        """They are worked out when they are read, so that a run does not pay for their order."""
        records, places = self._records, self._table.places
        is_shown = self._table.marked(self._shown_columns)
        for row, fields, position in self._with_fields(rows):
            kept = np.unpackbits(records.kept[row]).view(bool)[: len(is_shown)] & is_shown
            needed = () if records.witnesses[row] is None else records.witnesses[row].columns.tolist()
            extents, prediction = records.widened[row] or {}, records.prediction[row]
            items = items_of(fields, position, kept, extents, needed, self.question.asked, prediction)
            yield sorted(items, key=lambda item: (-item.effect, places[shown_column(item)]))

    def _with_fields(self, rows: Ints) -> Iterator[tuple[int, Fields, int]]:
        """Yield each row with the fields of a block, and its position in that."""
        for part in self._table.parts(len(rows)) if len(rows) else ():
            fields = Fields(self.model, self.region.block(rows[part]))
            yield from ((row, fields, position) for position, row in enumerate(rows[part].tolist()))

    def _kept(self, rows: int | slice) -> Bools:
        return np.unpackbits(self._records.kept[rows], axis=-1).view(bool)[..., self._shown_columns]

    @cached_property
    def _shown_columns(self) -> Ints:
        places = self._table.places
        shown = (i for i, place in enumerate(places) if place is not None and not self._table.derived[i])
        return np.array(sorted(shown, key=lambda i: places[i] or 0), dtype=np.intp)

    def _words(self, records: Reasons) -> Array:
        is_least = self._wants_smallest & records.minimal & (records.lower >= records.size)
        return np.where(is_least, SMALLEST, np.where(records.minimal, MINIMAL, SUFFICIENT))

    def _counts(self) -> ReasonSummary:
        least, minimal, other = (
            int(np.sum(self.outcomes == word)) for word in (SMALLEST, MINIMAL, SUFFICIENT)
        )
        median = float(np.median(self.sizes)) if len(self) else np.nan
        summary = ReasonSummary(*self._extent(), least, minimal, other, median, self._wants_smallest)
        if self._is_widened and (narrow := int(np.sum(~self.widest))):
            note = f"In {counted(narrow, 'row')} the reason is proved, but may not be the widest."
            return replace(summary, notes=(*summary.notes, note))
        return summary

    def to_frame(self) -> pd.DataFrame:
        sizes = {"size": self.sizes, "lower": self.lower} if self._wants_smallest else {"size": self.sizes}
        because, widest = self._conditions(self._numbers), {"widest": self.widest} if self._is_widened else {}
        return self._frame(
            status=self.outcomes, prediction=self.predictions, **sizes, **widest, because=because
        )
