"""What every result with one entry a row has in common."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from html import escape
from typing import Any, Self

import numpy as np
import pandas as pd

from boxwood.analysis.progress import ProgressBar
from boxwood.analysis.question import Question
from boxwood.analysis.runner import Finished, Job, run
from boxwood.arrays import Array, Floats, Ints
from boxwood.errors import Interrupted

_ROWS_SHOWN = 10


class RowResults(ABC):
    def __init__(self, question: Question, fields: dict[str, Array]) -> None:
        self.model = question.model
        self.elapsed = 0.0
        """Seconds for the whole run."""
        self._question = question
        self._table = question.boxes.table
        self._fields = fields

    def fill(
        self,
        job: Job,
        n_jobs: int | None,
        progress: bool | None,
        outcomes: Callable[[Finished], Iterable[str]],
    ) -> Self:
        """Run the job over every row."""
        started = time.perf_counter()

        def collect(finished: Finished) -> None:
            for name, values in finished.fields.items():
                self._fields[name][finished.rows] = values
            bar.advance(outcomes(finished))

        try:
            with ProgressBar(len(self), progress) as bar:
                run(job, self._question.boxes, np.arange(len(self)), n_jobs, collect)
        except KeyboardInterrupt:
            raise Interrupted(self) from None
        finally:
            self.elapsed += time.perf_counter() - started
        return self

    def __len__(self) -> int:
        return len(self._table)

    @property
    def labels(self) -> Array:
        """The label that each row should keep."""
        return self._classes_of("label")

    @property
    def predictions(self) -> Array:
        """The model's label at each row, or at each box's centre."""
        return self._classes_of("prediction")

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

    def changes(self, rows: int | Iterable[int] | None = None) -> pd.DataFrame:
        """One line for each value that an example changes: `row` (from 0), `column`, `from` and `to`."""
        chosen = np.arange(len(self))[slice(None) if rows is None else np.atleast_1d(rows)]  # type: ignore[arg-type]
        chosen = chosen[self._fields["example_label"][chosen] >= 0]
        before, after = self._question.boxes.block(chosen).anchor, self._fields["example"][chosen]
        row, column = np.nonzero((before < after) | (before > after))
        names = np.fromiter(self._table.names, dtype=object)
        values = {
            side: self._table.values_of(column, rows[row, column])
            for side, rows in (("from", before), ("to", after))
        }
        return pd.DataFrame({"row": chosen[row], "column": names[column], **values})

    def full_frame(self, *, examples: bool = True) -> pd.DataFrame:
        """`to_frame()` with each row's number first, and its example last, under the features' names."""
        frame = self.to_frame()
        frame = frame.reset_index(drop=frame.index.names == [None], allow_duplicates=True)
        frame = frame.rename(columns={"row": "input_row"})
        frame.insert(0, "row", np.arange(len(self)))
        if not examples:
            return frame
        features = self._table.features(self._fields["example"])
        return pd.concat(
            [frame.rename(columns={name: f"result_{name}" for name in features}), features], axis=1
        )

    @abstractmethod
    def summary(self) -> Any: ...

    @abstractmethod
    def to_frame(self) -> pd.DataFrame: ...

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

    def _classes_of(self, field: str) -> Array:
        indices: Ints = self._fields[field]
        assert self.model.classes is not None
        if field != "example_label" and (indices >= 0).all():
            return self.model.classes[indices]
        return np.array([*self.model.classes.tolist(), None], dtype=object)[indices]
