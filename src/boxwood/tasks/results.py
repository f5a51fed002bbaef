"""What all results have in common: they are filled by one runner, and keep what Ctrl-C leaves."""

import contextlib
import copy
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
from boxwood.errors import InputError, Interrupted
from boxwood.model.model import Model
from boxwood.region.guard import guard
from boxwood.region.region import Region
from boxwood.region.relations import refuse_unstated_relations
from boxwood.run import journal
from boxwood.run.progress import ProgressBar
from boxwood.run.records import NOT_REACHED, SIZE_MEASURES, Finished, Kind
from boxwood.run.runner import JobFactory, run
from boxwood.search.links.room import pinned_rows
from boxwood.tasks.options import Options
from boxwood.texts import counted

_ROWS_SHOWN = 10


@dataclass(frozen=True, repr=False)
class Counts(ABC):
    """A summary. Its fields can also be read by name, as from a dictionary."""

    rows: int
    seconds: float
    held_by_gaps: int
    """The rows in which a gap kept a column from moving."""
    unmoved: int
    """The rows in which nothing could move, so that their outcome says nothing about a change."""
    unseen_categories: int
    """The distinct values in the rows that the model never saw in training."""
    stated: tuple[str, ...]
    """What the model's file cannot show, and the user stated."""
    notes: tuple[str, ...]
    """Choices that the import or the options made. The dictionary has this key only if there are any."""

    @abstractmethod
    def lines(self) -> list[tuple[str, int, str]]:
        """Each outcome, its count and a note."""

    def to_dict(self) -> dict[str, Any]:
        shown = {name: value for name, value in asdict(self).items() if not name.startswith("_")}
        return {name: value for name, value in shown.items() if name != "notes" or value}

    def caveats(self) -> list[str]:
        """What a reader must know about the inputs that were covered."""
        lines = []
        if self.held_by_gaps:
            lines.append(f"In {counted(self.held_by_gaps, 'row')} a gap kept a column from moving.")
        if self.unmoved:
            lines.append(f"In {counted(self.unmoved, 'row')} nothing could move, so no change was checked.")
        if self.unseen_categories:
            lines.append(
                f"The rows hold {counted(self.unseen_categories, 'unseen category', 'unseen categories')}."
            )
        return [*lines, *about_the_model(self.stated), *self.notes]

    def keys(self) -> list[str]:
        return list(self.to_dict())

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]

    def __repr__(self) -> str:
        width, longest = len(f"{self.rows:,}"), max(8, *(len(name) for name, _, _ in self.lines()))
        lines = [f"{counted(self.rows, 'row')} in {self.seconds:.2f} s"]
        for name, count, note in self.lines():
            line = f"  {name:<{longest}} {count:>{width},}  {count / max(1, self.rows):>6.1%}"
            lines.append(f"{line}  ({note})" if note else line)
        return "\n".join([*lines, *self.caveats()])


def about_the_model(stated: tuple[str, ...]) -> list[str]:
    return [f"Stated about the model, and not checked: {', '.join(stated)}."] if stated else []


Totals = TypeVar("Totals", bound=Counts)


class Results(ABC, Generic[Kind]):
    """One record for each row of a region, or for each part of a question about a domain."""

    def __init__(self, model: Model, region: Region, records: Kind) -> None:
        self.model, self.region = model, region
        self.elapsed = 0.0
        """Seconds for the whole run."""
        self._table, self._records = region.table, records
        self.outcomes = self._words(records)
        """One word a record."""

    @abstractmethod
    def _words(self, records: Kind) -> Array: ...

    @property
    def _work(self) -> Region:
        """What the runner hands out, one row for each record."""
        return self.region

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

        if self.region.perturbation is not None and self.region.has_rows:
            refuse_unstated_relations(self.model, self.region.table, self.region)
        guard(self.model, self.region)
        options.preparation.n_rows = len(self)
        with options.store(self) if options.store else contextlib.nullcontext() as keep:
            is_open, started = self.reasons == NOT_REACHED, time.perf_counter()
            try:
                with ProgressBar(len(self), options.progress) as bar:
                    bar.advance(self.outcomes[~is_open])
                    rows = np.flatnonzero(is_open)
                    run(make_job, self._work, rows, options.n_jobs, collect, inputs_a_row)
            except KeyboardInterrupt:
                raise Interrupted(self) from None
            finally:
                self.elapsed += time.perf_counter() - started
        return self

    def __len__(self) -> int:
        return len(self.outcomes)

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


class RowResults(Results[Kind], Generic[Kind, Totals]):
    """Every attribute is in the order of the rows."""

    def __init__(self, model: Model, region: Region, records: Kind) -> None:
        super().__init__(model, region, records)
        self._are_pinned = np.zeros(len(records.reason), dtype=bool)

    @property
    def held_by_gaps(self) -> Bools:
        """The rows in which a gap kept a column from moving."""
        return self.region.held_by_gaps()

    @property
    def unmoved(self) -> Bools:
        """The rows in which nothing could move."""
        return self._has_no_room | self._are_pinned

    @cached_property
    def _has_no_room(self) -> Bools:
        return self.region.unmoved()

    def fill(self, make_job: JobFactory, options: Options, inputs_a_row: int = 1) -> Self:
        self._are_pinned = self._find_pinned()
        if self._are_pinned.any() and (self._are_pinned | self._has_no_room).all():
            raise InputError(
                "under the constraints, nothing can move in any row, so there is nothing to prove"
            )
        return super().fill(make_job, options, inputs_a_row)

    def _find_pinned(self) -> Bools:
        ball = self.region.ball
        return pinned_rows(
            self.model, self.region, one_at_a_time=bool(ball and ball.norm == 0 and self.region.radius < 2)
        )

    def journal_line(self, finished: Finished[Kind]) -> bytes:
        return journal.line_of(finished)

    def finished_in(self, line: dict[str, Any]) -> Finished[Kind]:
        """The rows that a line of the journal holds."""
        return journal.finished_in(line, self._records)

    def to_records(self) -> list[dict[str, Any]]:
        """`full_frame()`, for JSON."""
        return list(self.full_frame().to_dict("records"))

    def covered(self, row: int) -> pd.DataFrame:
        """A row's box, one line a column: a number's `lower` and `upper`, or a column's `categories`."""
        return self.region.covered(self.positions(row))

    def _extent(self) -> tuple[int, float, int, int, int, tuple[str, ...], tuple[str, ...]]:
        """The fields that all summaries start with."""
        return (
            len(self),
            self.elapsed,
            int(self.held_by_gaps.sum()),
            int(self.unmoved.sum()),
            self._table.count_unseen(),
            self.model.stated,
            (*self.model.notes, *self.region.notes()),
        )

    def _named(self, outcomes: Array, names: Array | None) -> Array:
        """A regressor's outcomes have no names: they are its predictions already."""
        if names is None:
            return outcomes
        indices = np.nan_to_num(outcomes, nan=-1).astype(np.intp)
        return (
            names[indices]
            if (indices >= 0).all()
            else np.array([*names.tolist(), None], dtype=object)[indices]
        )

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
        part.region, part._records = self.region.take(rows), self._records.take(rows)
        part._table, part.outcomes = part.region.table, self.outcomes[rows]
        part._are_pinned = self._are_pinned[rows]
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
        if self.unmoved.any():  # they are among the others too
            counts["unmoved"] = self.unmoved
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
