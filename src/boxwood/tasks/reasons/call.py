"""`sufficient_reasons`, and its result."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Bools, Ints
from boxwood.backends.base import Backend
from boxwood.errors import InputError
from boxwood.region.domain import rows_in_domain
from boxwood.region.options import Moves, checked
from boxwood.run.records import Reasons
from boxwood.search.properties import stability_of
from boxwood.tasks.options import Options
from boxwood.tasks.question import Question
from boxwood.tasks.reasons.job import ReasonJob
from boxwood.tasks.results import Counts, RowResults

SMALLEST, MINIMAL, SUFFICIENT = "smallest", "minimal", "sufficient"


def sufficient_reasons(
    model: Any,
    X: Any,
    *,
    domain: Any = None,
    smallest: bool = False,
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
        fixed: Columns that every reason keeps, and that do not count in its size.

    The other arguments are `verify`'s.
    """
    options = Options(backend, timeout, n_jobs, progress, cross_check=cross_check)
    return find_reasons(model, X, domain, smallest, within, moves, options)


def find_reasons(
    source: Any, X: Any, domain: Any, smallest: bool, within: Any, moves: Any, options: Options
) -> "SufficientReasons":
    fixed = checked({"fixed": moves.get("fixed")}).get("fixed")
    model, region = rows_in_domain(source, X, domain, fixed, {**moves, "fixed": None})
    asked, is_fixed = stability_of(model, None, within), region.table.names.mask(fixed, "fixed")
    job = partial(ReasonJob, asked, options.for_model(model), is_fixed, smallest)
    return SufficientReasons(Question(region, asked), smallest).fill(job, options)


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
    """One reason a row. Each is sufficient, even if a limit was reached."""

    def __init__(self, question: Question, smallest: bool) -> None:
        self.question, self._wants_smallest = question, smallest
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
        return self._named(self._records.prediction, self.model.classes)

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

    def text(self, row: int) -> str:
        """A reason as one line."""
        (row,) = self.positions(row)
        outcome = self.predictions[row]
        claim = (
            f"Predicted {outcome}"
            if self.question.asked.within is None
            else f"Within {self.question.asked.within} of {outcome:.6g}"
        )
        return (
            f"{claim} whenever {self._conditions(row)}"
            if self._records.kept[row].any()
            else f"{claim} whatever the row holds"
        )

    def _conditions(self, row: int) -> str:
        table, values, kept = self._table, self._table.rows(row), self._shown_columns[self._kept(row)]
        for group in self.region.choices.groups:  # the 1 says all, if it is kept
            if values[np.intersect1d(group, kept)].any():
                kept = kept[~np.isin(kept, group) | (values[kept] > 0)]
        parts = []
        for index, value in zip(kept.tolist(), table.values_of(kept, values[kept]), strict=True):
            name = f"column {name}" if isinstance(name := table.names[index], int) else name
            shown = np.format_float_positional(value, trim="-") if isinstance(value, float) else value
            parts.append(f"{name} is missing" if pd.isna(value) else f"{name} = {shown}")
        return " and ".join(parts)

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
        return ReasonSummary(*self._extent(), least, minimal, other, median, self._wants_smallest)

    def to_frame(self) -> pd.DataFrame:
        sizes = {"size": self.sizes, "lower": self.lower} if self._wants_smallest else {"size": self.sizes}
        because = [self._conditions(row) for row in range(len(self))]
        return self._frame(status=self.outcomes, prediction=self.predictions, **sizes, because=because)
