"""Results with examples."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.errors import InputError
from boxwood.run import journal
from boxwood.run.changes import Changes
from boxwood.run.records import Examples, Finished
from boxwood.tasks.question import Question
from boxwood.tasks.results import RowResults, Totals


class LabelResults(RowResults[Examples, Totals]):
    """Results in which each row has a label to keep, and perhaps an example that loses it."""

    has_distances = False

    def __init__(self, question: Question) -> None:
        count, self._are_numbers = len(question.region), question.asked.outcome_names is None
        super().__init__(
            question.model,
            question.region,
            Examples.blank(count, 0, reached=False, are_numbers=self._are_numbers),
        )
        self.question = question
        self.example_changes = Changes.none(count)
        if question.asked.labels is not None:
            self._records.label[:] = question.asked.labels

    def store(self, finished: Finished[Examples]) -> None:
        rows, records = finished
        if len(found := records.has_example.nonzero()[0]):
            anchors = self.region.anchors(rows[found])
            self.example_changes[rows[found]] = Changes.between(anchors, records.example[found])
        super().store(Finished(rows, replace(records, example=records.example[:, :0])))

    def journal_line(self, finished: Finished[Examples]) -> bytes:
        return journal.line_of_examples(
            finished, self.example_changes[finished.rows], with_distances=self.has_distances
        )

    def finished_in(self, line: dict[str, Any]) -> Finished[Examples]:
        return journal.examples_in(line, self.region, are_numbers=self._are_numbers)

    def records_of(self, rows: Ints) -> Examples:
        """As `store` takes them."""
        return replace(self._records.take(rows), example=self._encoded(rows))

    def are_examples(self, rows: Ints, inputs: Floats) -> Bools:
        """Whether these encoded inputs, one for each of the rows, break the property on the model itself."""
        outcomes, within = self.question.asked.judge(inputs, self._table.unseen), self.question.asked.within
        expected = self.expected[rows]
        return np.asarray(outcomes != expected if within is None else within.is_passed(expected, outcomes))

    @cached_property
    def examples(self) -> Any:
        """Shaped like the rows and in their columns, with missing values where a row has none."""
        return self._table.restore(self._encoded(self._numbers), self._records.has_example)

    @property
    def labels(self) -> Array:
        """The label that each row should keep."""
        return self._named(self._records.label, self.question.asked.outcome_names)

    @property
    def expected(self) -> Array:
        """The same as indices into the model's classes; for a regressor, the predictions."""
        return self._records.label

    @property
    def predictions(self) -> Array:
        """The model's label at each row or, for boxes without rows, at each centre."""
        return self._named(self._records.prediction, self.question.asked.outcome_names)

    @property
    def misclassified(self) -> Bools:
        """The rows whose prediction differs from their label before any change."""
        prediction, label = self._records.prediction, self._records.label
        return np.asarray((prediction != label) & (prediction >= 0) & self.region.has_rows)

    @property
    def unmoved(self) -> Bools:
        """The rows that hold only because nothing in them could move."""
        return np.asarray((self._has_no_room | self._are_pinned) & (self._records.lower == np.inf))

    def original(self, row: int) -> Floats:
        """A row, as numbers in the model's column order."""
        if not self.region.has_rows:
            raise InputError("these boxes came without their rows; pass the rows as unperturbed=")
        return np.asarray(self.region.anchors(self.positions(row))[0])

    def example(self, row: int) -> Floats | None:
        """A row's example in the form of `original`, if it has one."""
        (row,) = self.positions(row)
        return self._encoded(np.array([row]))[0] if self._records.upper[row] < np.inf else None

    @property
    def example_labels(self) -> Array:
        """The model's label at each example, or None; for a regressor, its prediction or NaN."""
        labels = self._named(self._records.example_label, self.question.asked.outcome_names)
        return labels if self._are_numbers else labels.astype(object)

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
        features = self._table.features(self._encoded(self._numbers[rows]))
        frame = frame.rename(columns=lambda name: f"result_{name}" if name in features else name)
        return pd.concat([frame, features], axis=1)

    def to_records(self) -> list[dict[str, Any]]:
        """`full_frame()` for JSON, with each example as its `changes`."""
        rows = [row | {"changes": []} for row in self.full_frame(examples=False).to_dict("records")]
        for change in self.changes().to_dict("records"):
            rows[change.pop("row")]["changes"].append(change)
        return rows

    def take(self, rows: Ints) -> Self:
        part = super().take(rows)
        part.question, part.example_changes = (
            Question(part.region, self.question.asked.take(rows)),
            self.example_changes[rows],
        )
        return part

    def _examples_or_anchors(self, rows: Ints) -> Floats:
        return self.example_changes[rows].write_into(self.region.anchors(rows))

    def _encoded(self, rows: Ints) -> Floats:
        """These rows' examples; NaN where there is none."""
        examples = self._examples_or_anchors(rows)
        examples[self._records.upper[rows] == np.inf] = np.nan
        return examples

    def _outcome_columns(self, example: str) -> dict[str, Array]:
        if self._are_numbers and self.model.classes is not None:
            return self._probability_columns(example)
        if self._are_numbers:
            return {"prediction": self.predictions, f"{example}_prediction": self.example_labels}
        return {"label": self.labels, "prediction": self.predictions, f"{example}_label": self.example_labels}

    def _probability_columns(self, example: str) -> dict[str, Array]:
        labels = np.full((2, len(self)), -1)
        for part in map(self._numbers.__getitem__, self._table.parts() if len(self) else ()):
            for side, inputs in enumerate((self.region.anchors(part), self._examples_or_anchors(part))):
                labels[side, part] = self.model.replay(inputs, self._table.unseen)
        labels[1, ~self._records.has_example] = -1
        before, after = (self._named(side, self.model.classes) for side in labels)
        numbers = {"probability": self.predictions, f"{example}_probability": self.example_labels}
        return {**numbers, "prediction": before, f"{example}_label": after.astype(object)}

    def _changed(self, rows: Ints) -> Iterable[tuple[Ints, Ints, Floats, Floats]]:
        boxes, rows = self.region, rows[self._records.has_example[rows]]
        for part in map(rows.__getitem__, self._table.parts(len(rows))):
            if boxes.has_rows:
                row, column, after = self.example_changes[part].entries()
                before = boxes.anchors(part)[row, column]
                differs = (
                    (before != after) & ~(np.isnan(before) & np.isnan(after)) & ~self._table.derived[column]
                )
                yield part[row[differs]], column[differs], before[differs], after[differs]
            else:
                block, after = boxes.block(part), self._encoded(part)
                row, column = np.nonzero(
                    (block.lower < block.upper)
                    | ((np.isnan(block.lower) != np.isnan(after)) & ~self._table.derived)
                )
                yield part[row], column, np.full(len(row), np.nan), after[row, column]
