"""What every result with one entry a row has in common."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from html import escape
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from boxwood.analysis.asking import PRESOLVE, Effort
from boxwood.analysis.progress import ProgressBar
from boxwood.analysis.question import Question
from boxwood.analysis.runner import Finished, Job, run
from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.errors import InputError, Interrupted

NOT_REACHED = "interrupted"
SIZE_MEASURES = ("variables", "constraints", "nonzeros")
_ROWS_SHOWN = 10
_ROWS_AT_A_TIME = 2000


def blank_effort(n_rows: int, *, reached: bool = True) -> dict[str, Array]:
    return {
        "backend": np.full(n_rows, PRESOLVE if reached else "", dtype=object),
        "reason": np.full(n_rows, "" if reached else NOT_REACHED, dtype=object),
        **{name: np.zeros(n_rows) for name in ("seconds", "encode_seconds", "solve_seconds")},
        **{name: np.zeros(n_rows, dtype=np.int64) for name in SIZE_MEASURES},
    }


def record_effort(fields: dict[str, Array], row: int, effort: Effort, seconds: float) -> None:
    fields["backend"][row] = effort.backend
    fields["seconds"][row] += seconds
    fields["encode_seconds"][row] += effort.encode_seconds
    fields["solve_seconds"][row] += effort.solve_seconds
    for measure in SIZE_MEASURES:
        fields[measure][row] = effort.size.get(measure, 0)


def blank_examples(question: Question) -> dict[str, Array]:
    """The fields of `LabelResults`, before any row is reached."""
    shape = question.boxes.table.values.shape
    return {
        "label": np.full(shape[0], -1) if question.labels is None else question.labels.copy(),
        "prediction": np.full(shape[0], -1),
        "example_label": np.full(shape[0], -1),
        "example": np.full(shape, np.nan),
        **blank_effort(shape[0], reached=False),
    }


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

    @abstractmethod
    def lines(self) -> list[tuple[str, int, str]]:
        """Each outcome, its count and a note."""

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if not name.startswith("_")}

    def caveats(self) -> list[str]:
        """What a reader must know about the inputs that were covered."""
        gaps, unseen = self.held_by_gaps, self.unseen_categories
        lines = [
            f"In {gaps:,} row{'s' * (gaps != 1)} a gap kept a column from moving.",
            f"The rows hold {unseen:,} unseen categor{'y' if unseen == 1 else 'ies'}.",
            f"Stated about the model, and not checked: {', '.join(self.stated)}.",
        ]
        return list(itertools.compress(lines, (gaps, unseen, self.stated)))

    def keys(self) -> list[str]:
        return list(self.to_dict())

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]

    def __repr__(self) -> str:
        width = len(f"{self.rows:,}")
        lines = [
            f"  {name:<9}{count:>{width},}  {count / max(1, self.rows):>6.1%}" + f"  ({note})" * bool(note)
            for name, count, note in self.lines()
        ]
        return "\n".join(
            [f"{self.rows:,} row{'s' * (self.rows != 1)} in {self.seconds:.2f} s", *lines, *self.caveats()]
        )


class RowResults(ABC):
    """Every attribute is in the order of the rows."""

    def __init__(self, question: Question, fields: dict[str, Array]) -> None:
        self.model = question.model
        self.elapsed = 0.0
        """Seconds for the whole run."""
        self.question = question
        self._table = question.boxes.table
        self._fields = fields

    def __len__(self) -> int:
        return len(self._table)

    @property
    def backends(self) -> Array:
        """The backend that decided each row, or `"presolve"` if none was needed."""
        return self._fields["backend"]

    @property
    def seconds(self) -> Floats:
        return self._fields["seconds"]

    @property
    def reasons(self) -> Array:
        """Why a row was left undecided; empty for the others."""
        return self._fields["reason"]

    @property
    def held_by_gaps(self) -> Bools:
        """The rows in which a gap kept a column from moving."""
        return self.question.boxes.held_by_gaps()

    def covered(self, row: int) -> pd.DataFrame:
        """A row's box, one line a column: a number's `lower` and `upper`, or a column's `categories`."""
        table, block = self._table, self.question.boxes.block(self.positions(row))
        is_discrete = table.categorical | table.boolean
        frame = pd.DataFrame({"lower": block.lower[0], "upper": block.upper[0]}, index=list(table.names))
        categories = np.full(len(frame), None)
        for index in np.flatnonzero(is_discrete).tolist():
            codes = np.union1d(block.allowed.get(index, []), block.anchor[:1, index])
            categories[index] = table.values_of(np.full(len(codes), index), codes).tolist()
        frame.iloc[is_discrete] = np.nan
        return frame.assign(categories=categories)[[not column.ignored for column in table.columns]]

    def _extent(self) -> tuple[int, float, int, int, tuple[str, ...]]:
        """The fields that all summaries start with."""
        return (
            len(self),
            self.elapsed,
            int(self.held_by_gaps.sum()),
            self._table.count_unseen(),
            self.model.stated,
        )

    def positions(self, rows: Any) -> Ints:
        """The rows that a position, several positions or a mask picks."""
        picked = np.array(rows, ndmin=1)
        try:
            return np.asarray(np.arange(len(self))[picked if picked.size else []])
        except IndexError:
            raise InputError(
                f"pick from the {len(self):,} rows by position, from 0, or with a mask"
            ) from None

    def effort(self) -> pd.DataFrame:
        """For each row, the time to encode and to solve, and the size of its largest encoding."""
        return pd.DataFrame(
            {name: self._fields[name] for name in ("encode_seconds", "solve_seconds", *SIZE_MEASURES)}
        )

    @abstractmethod
    def outcomes(self, fields: Any) -> Array:
        """One word for each row of these fields."""

    @abstractmethod
    def summary(self) -> Counts: ...

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """One line a row, after the table's own extra columns."""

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


class LabelResults(RowResults):
    """Results in which each row has a label to keep, and perhaps an example that loses it."""

    @property
    def labels(self) -> Array:
        """The label that each row should keep."""
        return self._classes_of("label")

    @property
    def predictions(self) -> Array:
        """The model's label at each row or, for boxes without rows, at each centre."""
        return self._classes_of("prediction")

    @property
    def misclassified(self) -> Bools:
        """The rows whose prediction differs from their label before any change."""
        prediction, label = self._fields["prediction"], self._fields["label"]
        return np.asarray((prediction != label) & (prediction >= 0) & self.question.boxes.has_rows)

    def original(self, row: int) -> Floats:
        """A row, as numbers in the model's column order."""
        if not self.question.boxes.has_rows:
            raise InputError("these boxes came without their rows; pass the rows as unperturbed=")
        return np.asarray(self.question.boxes.block(self.positions(row)).anchor[0])

    def example(self, row: int) -> Floats | None:
        """A row's example in the form of `original`, if it has one."""
        (row,) = self.positions(row)
        return self._fields["example"][row] if self._fields["example_label"][row] >= 0 else None

    @property
    def example_labels(self) -> Array:
        """The model's label at each example, or None."""
        return self._classes_of("example_label")

    def changes(self, rows: int | Iterable[int] | None = None) -> pd.DataFrame:
        """One line for each value that an example changes: `row`, `column`, `from` and `to`.

        Rows are given, and returned, as positions from 0. They may also be given as a mask. For boxes
        without unperturbed rows, these are the example's values wherever its box has room, with no `from`.
        """
        chosen = np.arange(len(self)) if rows is None else self.positions(rows)
        row, column, before, after = (
            np.concatenate(part) for part in zip(*self._changed(chosen), strict=True)
        )
        values = {"from": self._table.values_of(column, before), "to": self._table.values_of(column, after)}
        return pd.DataFrame(
            {"row": row, "column": np.fromiter(self._table.names, dtype=object)[column], **values}
        )

    def column_counts(self) -> pd.Series:
        """How many examples change each column, most used first. Columns that none changes are left out."""
        width = len(self._table.columns)
        counts = sum(
            np.bincount(column, minlength=width) for _, column, _, _ in self._changed(np.arange(len(self)))
        )
        series = pd.Series(counts, index=pd.Index(list(self._table.names), name="column"), name="examples")
        return series[series > 0].sort_values(ascending=False, kind="stable")

    def full_frame(self, rows: Any = slice(None), *, examples: bool = True) -> pd.DataFrame:
        """`to_frame()` with each row's number first, and its example last, under the features' names."""
        frame = self.to_frame().iloc[rows]
        frame = frame.reset_index(drop=frame.index.names == [None], allow_duplicates=True)
        frame = frame.rename(columns={"row": "input_row"})
        frame.insert(0, "row", np.arange(len(self))[rows])
        if not examples:
            return frame
        features = self._table.features(self._fields["example"][rows])
        return pd.concat(
            [frame.rename(columns={name: f"result_{name}" for name in features}), features], axis=1
        )

    def _changed(self, rows: Ints) -> Iterable[tuple[Ints, Ints, Floats, Floats]]:
        rows = rows[self._fields["example_label"][rows] >= 0]
        for part in np.array_split(rows, 1 + len(rows) // _ROWS_AT_A_TIME):
            block, after = self.question.boxes.block(part), self._fields["example"][part]
            if self.question.boxes.has_rows:
                before, changed = block.anchor, (block.anchor < after) | (block.anchor > after)
            else:
                before, changed = np.full_like(after, np.nan), block.lower < block.upper
            row, column = np.nonzero(changed)
            yield part[row], column, before[row, column], after[row, column]

    def _classes_of(self, field: str) -> Array:
        indices: Ints = self._fields[field]
        assert self.model.classes is not None
        if field != "example_label" and (indices >= 0).all():
            return self.model.classes[indices]
        return np.array([*self.model.classes.tolist(), None], dtype=object)[indices]


Result = TypeVar("Result", bound=RowResults)


@dataclass(frozen=True, eq=False)
class Pending(Generic[Result]):
    """A result with no row reached yet, and the job that fills it."""

    result: Result
    job: Job

    def store(self, finished: Finished) -> None:
        for name, values in finished.fields.items():
            self.result._fields[name][finished.rows] = values

    def run(
        self, n_jobs: int | None, progress: bool | None, on_finished: Callable[[Finished], None] | None = None
    ) -> Result:
        """Do the rows that have not been stored yet."""
        result, started = self.result, time.perf_counter()
        is_open = result.reasons == NOT_REACHED

        def collect(finished: Finished) -> None:
            self.store(finished)
            if on_finished is not None:
                on_finished(finished)
            bar.advance(result.outcomes(finished.fields))

        try:
            with ProgressBar(len(result), progress) as bar:
                bar.advance(result.outcomes(result._fields)[~is_open])
                run(self.job, result.question.boxes, np.flatnonzero(is_open), n_jobs, collect)
        except KeyboardInterrupt:
            raise Interrupted(result) from None
        finally:
            result.elapsed += time.perf_counter() - started
        return result
