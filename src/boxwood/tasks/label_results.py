"""Results with examples."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.data.question import Question
from boxwood.errors import InputError
from boxwood.run.records import Examples
from boxwood.tasks.results import RowResults, Totals

_ROWS_AT_A_TIME = 2000


class LabelResults(RowResults[Examples, Totals]):
    """Results in which each row has a label to keep, and perhaps an example that loses it."""

    has_distances = False

    def __init__(self, question: Question) -> None:
        shape, are_numbers = question.boxes.table.values.shape, question.model.classes is None
        super().__init__(question, Examples.blank(*shape, reached=False, are_numbers=are_numbers))
        if question.labels is not None:
            self._records.label[:] = question.labels

    @cached_property
    def examples(self) -> Any:
        """Shaped like the rows and in their columns, with missing values where a row has none."""
        return self._table.restore(self._records.example, self._records.has_example)

    @property
    def labels(self) -> Array:
        """The label that each row should keep."""
        return self._classes_of(self._records.label)

    @property
    def predictions(self) -> Array:
        """The model's label at each row or, for boxes without rows, at each centre."""
        return self._classes_of(self._records.prediction)

    @property
    def misclassified(self) -> Bools:
        """The rows whose prediction differs from their label before any change."""
        prediction, label = self._records.prediction, self._records.label
        return np.asarray((prediction != label) & (prediction >= 0) & self.question.boxes.has_rows)

    def original(self, row: int) -> Floats:
        """A row, as numbers in the model's column order."""
        if not self.question.boxes.has_rows:
            raise InputError("these boxes came without their rows; pass the rows as unperturbed=")
        return np.asarray(self.question.boxes.block(self.positions(row)).anchor[0])

    def example(self, row: int) -> Floats | None:
        """A row's example in the form of `original`, if it has one."""
        (row,) = self.positions(row)
        return self._records.example[row] if self._records.upper[row] < np.inf else None

    @property
    def example_labels(self) -> Array:
        """The model's label at each example, or None; for a regressor, its prediction or NaN."""
        labels = self._classes_of(self._records.example_label)
        return labels if self.model.classes is None else labels.astype(object)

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
        frame = super().full_frame(rows)
        if not examples:
            return frame
        features = self._table.features(self._records.example[rows])
        return pd.concat(
            [frame.rename(columns={name: f"result_{name}" for name in features}), features], axis=1
        )

    def _outcome_columns(self, example: str) -> dict[str, Array]:
        if self.model.classes is None:
            return {"prediction": self.predictions, f"{example}_prediction": self.example_labels}
        return {"label": self.labels, "prediction": self.predictions, f"{example}_label": self.example_labels}

    def _changed(self, rows: Ints) -> Iterable[tuple[Ints, Ints, Floats, Floats]]:
        rows = rows[self._records.has_example[rows]]
        for part in np.array_split(rows, 1 + len(rows) // _ROWS_AT_A_TIME):
            block, after = self.question.boxes.block(part), self._records.example[part]
            if self.question.boxes.has_rows:
                before, changed = block.anchor, self._records.take(part).changed(block.anchor)
            else:
                before, changed = (
                    np.full_like(after, np.nan),
                    (block.lower < block.upper) | (np.isnan(block.lower) != np.isnan(after)),
                )
            row, column = np.nonzero(changed)
            yield part[row], column, before[row, column], after[row, column]
