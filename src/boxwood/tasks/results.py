"""What every result with one entry a row has in common."""

import contextlib
import copy
import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import asdict, dataclass
from functools import cached_property
from html import escape
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.data.covered import box_frame
from boxwood.data.guard import guard
from boxwood.data.question import Question
from boxwood.errors import InputError, Interrupted
from boxwood.run.progress import ProgressBar
from boxwood.run.records import NOT_REACHED, SIZE_MEASURES, Finished, Kind
from boxwood.run.runner import JobFactory, run
from boxwood.tasks.options import Options

_ROWS_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Counts(ABC):
    """A summary. Its fields can also be read by name, as from a dictionary."""

    rows: int
    seconds: float
    held_by_gaps: int
    """The rows in which a gap kept a column from moving."""
    unseen_categories: int
    """The distinct values in the rows that the model never saw in training."""
    stated: tuple[str, ...]
    """What the model's file cannot show, and the user stated."""
    notes: tuple[str, ...]
    """Choices that the model's import made. The dictionary has this key only if there are any."""

    @abstractmethod
    def lines(self) -> list[tuple[str, int, str]]:
        """Each outcome, its count and a note."""

    def to_dict(self) -> dict[str, Any]:
        shown = {name: value for name, value in asdict(self).items() if not name.startswith("_")}
        return {name: value for name, value in shown.items() if name != "notes" or value}

    def caveats(self) -> list[str]:
        """What a reader must know about the inputs that were covered."""
        gaps, unseen = self.held_by_gaps, self.unseen_categories
        lines = [
            f"In {gaps:,} row{'s' * (gaps != 1)} a gap kept a column from moving.",
            f"The rows hold {unseen:,} unseen categor{'y' if unseen == 1 else 'ies'}.",
            f"Stated about the model, and not checked: {', '.join(self.stated)}.",
        ]
        return [*itertools.compress(lines, (gaps, unseen, self.stated)), *self.notes]

    def keys(self) -> list[str]:
        return list(self.to_dict())

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]

    def __repr__(self) -> str:
        width, longest = len(f"{self.rows:,}"), max(8, *(len(name) for name, _, _ in self.lines()))
        lines = [
            f"  {name:<{longest}} {count:>{width},}  {count / max(1, self.rows):>6.1%}"
            + f"  ({note})" * bool(note)
            for name, count, note in self.lines()
        ]
        return "\n".join(
            [f"{self.rows:,} row{'s' * (self.rows != 1)} in {self.seconds:.2f} s", *lines, *self.caveats()]
        )


Totals = TypeVar("Totals", bound=Counts)


class RowResults(ABC, Generic[Kind, Totals]):
    """Every attribute is in the order of the rows."""

    def __init__(self, question: Question, records: Kind) -> None:
        self.model = question.model
        self.elapsed = 0.0
        """Seconds for the whole run."""
        self.question = question
        self._table = question.boxes.table
        self._records = records
        self.outcomes = self._words(records)
        """One word a row."""

    def store(self, finished: Finished[Kind]) -> None:
        self._records.put(*finished)
        self.outcomes[finished.rows] = self._words(finished.records)

    def fill(self, make_job: JobFactory, options: Options, inputs_a_row: int = 1) -> Self:
        """Do the rows that `options.store` does not restore."""

        def collect(finished: Finished[Kind]) -> None:
            self.store(finished)
            if keep is not None:
                keep(finished)
            bar.advance(self.outcomes[finished.rows])

        guard(self.model, self.question.boxes)
        with options.store(self) if options.store else contextlib.nullcontext() as keep:
            is_open, started = self.reasons == NOT_REACHED, time.perf_counter()
            try:
                with ProgressBar(len(self), options.progress) as bar:
                    bar.advance(self.outcomes[~is_open])
                    rows = np.flatnonzero(is_open)
                    run(make_job, self.question.boxes, rows, options.n_jobs, collect, inputs_a_row)
            except KeyboardInterrupt:
                raise Interrupted(self) from None
            finally:
                self.elapsed += time.perf_counter() - started
        return self

    def __len__(self) -> int:
        return len(self._table)

    @property
    def backends(self) -> Array:
        """The backend that decided each row, or `"presolve"` if none was needed."""
        return self._records.backend

    @property
    def seconds(self) -> Floats:
        return self._records.seconds

    @property
    def reasons(self) -> Array:
        """Why a row was left undecided; empty for the others."""
        return self._records.reason

    @property
    def held_by_gaps(self) -> Bools:
        """The rows in which a gap kept a column from moving."""
        return self.question.boxes.held_by_gaps()

    def covered(self, row: int) -> pd.DataFrame:
        """A row's box, one line a column: a number's `lower` and `upper`, or a column's `categories`."""
        return box_frame(self.question.boxes, self.positions(row))

    def _extent(self) -> tuple[int, float, int, int, tuple[str, ...], tuple[str, ...]]:
        """The fields that all summaries start with."""
        return (
            len(self),
            self.elapsed,
            int(self.held_by_gaps.sum()),
            self._table.count_unseen(),
            self.model.stated,
            self.model.notes,
        )

    def _classes_of(self, outcomes: Array) -> Array:
        """A regressor's outcomes are its predictions already."""
        if self.model.classes is None:
            return outcomes
        indices = np.nan_to_num(outcomes, nan=-1).astype(np.intp)
        if (indices >= 0).all():
            return self.model.classes[indices]
        return np.array([*self.model.classes.tolist(), None], dtype=object)[indices]

    def positions(self, rows: Any) -> Ints:
        """The rows that a position, several positions or a mask picks."""
        picked = np.array(rows, ndmin=1)
        try:
            return np.asarray(self._numbers[picked if picked.size else []])
        except IndexError:
            raise InputError(
                f"pick from the {len(self):,} rows by position, from 0, or with a mask"
            ) from None

    @cached_property
    def _numbers(self) -> Ints:
        return np.arange(len(self))

    def take(self, rows: Ints) -> Self:
        """These rows alone, in a time that does not depend on the others."""
        part = copy.copy(self)
        for name in vars(self).keys() & dir(type(self)):  # the cached properties
            if isinstance(getattr(type(self), name), cached_property):
                delattr(part, name)
        part.question, part._records = self.question.take(rows), self._records.take(rows)
        part._table, part.outcomes = part.question.boxes.table, self.outcomes[rows]
        return part

    def effort(self) -> pd.DataFrame:
        """For each row, the time to encode and to solve, and the size of its largest encoding."""
        return pd.DataFrame(
            {
                name: getattr(self._records, name)
                for name in ("encode_seconds", "solve_seconds", *SIZE_MEASURES)
            }
        )

    @abstractmethod
    def _words(self, records: Kind) -> Array: ...

    @abstractmethod
    def _counts(self) -> Totals: ...

    @overload
    def summary(self, by: None = None) -> Totals: ...
    @overload
    def summary(self, by: Hashable | list[Any]) -> pd.DataFrame: ...
    def summary(self, by: Any = None) -> Any:
        """The counts or, `by` one or several columns of the rows, a table with a line for each value."""
        if by is None:
            return self._counts()
        keys = [self._table.values_by_name(name, "by") for name in (by if isinstance(by, list) else [by])]
        words = [name for name, _, _ in self._counts().lines()]
        counts = pd.DataFrame(
            {"rows": np.ones(len(self), dtype=int), **{w: self.outcomes == w for w in words}}
        )
        return counts.groupby(keys, dropna=False, observed=True).sum()

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """One line a row, after the table's own extra columns."""

    def full_frame(self, rows: Any = slice(None)) -> pd.DataFrame:
        """`to_frame()` with each row's number first."""
        rows = self._numbers[rows]
        frame = self.take(rows).to_frame()
        frame = frame.reset_index(drop=frame.index.names == [None], allow_duplicates=True)
        frame = frame.rename(columns={"row": "input_row"})
        frame.insert(0, "row", rows)
        return frame

    def __repr__(self) -> str:
        if not len(self):
            return repr(self.summary())
        rows = self._shown().to_string(max_rows=_ROWS_SHOWN, max_colwidth=40, float_format="{:.4g}".format)
        return f"{self.summary()!r}\n\n{rows}"

    def _repr_html_(self) -> str:
        rows = self._shown().to_html(max_rows=2 * _ROWS_SHOWN, float_format="{:.4g}".format)
        return f"<pre>{escape(repr(self.summary()))}</pre>{rows}"

    def _shown(self) -> pd.DataFrame:
        frame = self.to_frame().iloc[:, self._table.extras().shape[1] :]
        frame = frame if (self.reasons != "").any() else frame.drop(columns="reason")
        return frame.apply(lambda column: column.fillna("") if column.dtype.kind == "O" else column)

    def _frame(self, **columns: Any) -> pd.DataFrame:
        columns.update(backend=self.backends, seconds=self.seconds, reason=self.reasons)
        extras = self._table.extras().rename(
            columns=lambda name: f"input_{name}" if name in columns else name
        )
        return extras.assign(**columns)
