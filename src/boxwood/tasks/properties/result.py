"""The result of a question about a whole domain."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from html import escape
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Floats
from boxwood.importers.changes import check_result_is_current
from boxwood.model.tree_model import TreeModel
from boxwood.region.region import Region
from boxwood.run.records import VERIFIED, Parts, overall
from boxwood.tasks.options import Options
from boxwood.tasks.properties.failures import failing_share, where_it_fails
from boxwood.tasks.properties.outputs import outputs_of
from boxwood.tasks.properties.parts import Part, PartJob, Work
from boxwood.tasks.properties.where import Where
from boxwood.tasks.results import Results, about_the_model
from boxwood.tasks.sampling import Sample
from boxwood.writing import write_files


@dataclass(frozen=True, repr=False)
class PropertySummary:
    verdict: str
    seconds: float
    lines: tuple[str, ...]
    stated: tuple[str, ...]
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "notes" or value}

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]

    def __repr__(self) -> str:
        lines = [f"{self.verdict} in {self.seconds:.2f} s", *(f"  {line}" for line in self.lines)]
        return "\n".join([*lines, *about_the_model(self.stated), *self.notes])


class PropertyResult(Results[Parts]):
    """One verdict for the whole question, and a line in `to_frame()` for each of its parts.

    - `verdict`: `verified`, `violated` or `unproven`, for the whole question.
    - `witness`: Two inputs in the model's columns, or one for agreement, replayed on the model. `None`
      unless it is violated.
    - `near_row`: With a table as the domain, the position of the row to which the witness was moved as
      near as it could go.
    - `summary()`, `to_frame()`: A line for each part: a column for monotonicity, a class for an effect.
    - `outputs(rows)`: For encoded rows, the model's `prediction`, or its `label` and `probability`.
    - `covered()`: The domain, one line a column.

    A witness is printed with those outputs. `to_frame()` has them as `first_probability`, `second_label`
    and so on or, for two models, as `old`, `new`, `old_probability` and `new_probability`. With three
    classes or more and no `target`, each class has a column.
    """

    model: TreeModel

    def __init__(
        self, model: TreeModel, region: Region, work: Sequence[Work], targets: Sequence[int] = ()
    ) -> None:
        """`targets` has, for each model, the class whose probability is shown with a witness."""
        super().__init__(model, region, Parts.blank([part.unreached for part in work], reached=False))
        self._tasks, self._targets = work, targets

    def solve(self, options: Options, export_to: str | Path | None) -> Self:
        if export_to is not None:  # so that a folder which cannot be made costs no waiting
            write_files(Path(export_to), {}, overwrite=False)
        self._solving = solving = options.for_model(self.model)
        self.fill(
            partial(PartJob, self.model, self.region, self._tasks, solving, export_to is not None), options
        )
        if export_to is not None:
            files = {name: text for part in self._parts for name, text in part.files.items()}
            write_files(Path(export_to), files, overwrite=False)
        return self

    @property
    def _work(self) -> Region:
        return self.region.take(np.zeros(len(self), dtype=np.intp))

    @property
    def _parts(self) -> list[Part]:
        return list(self._records.answer)

    def _words(self, records: Parts) -> Array:
        return np.array([part.verdict for part in records.answer], dtype=object)

    @property
    def verdict(self) -> str:
        return overall(part.verdict for part in self._parts)

    @property
    def witness(self) -> Any:
        """Two inputs in the model's columns, or one for agreement. None unless the property is violated."""
        return self._witness_of(self._worst)

    @property
    def near_row(self) -> int | None:
        """The position of the row of the domain's table from which the witness differs least."""
        return self._parts[self._worst].near_row

    def covered(self) -> pd.DataFrame:
        """The domain, one line a column."""
        return self.region.covered(np.zeros(1, np.intp))

    def where(self, *, timeout: float | None = None) -> Where:
        """The narrowest box that holds every violation. Outside it the property is proved.

        At the time limit, which is the call's own by default, the box still holds them all.
        """
        check_result_is_current(self.model)
        solving = (
            self._solving
            if timeout is None
            else self._solving._replace(timeout=Options(timeout=timeout).timeout or 0)
        )
        open_parts = [
            work for work, part in zip(self._tasks, self._parts, strict=True) if part.verdict != VERIFIED
        ]
        return where_it_fails(self.model, self.region, open_parts, solving)

    def sample(self, count: int = 100_000, *, seed: int = 0) -> Sample:
        """Draw inputs uniformly from the domain, and count those that break the property. It is no proof."""
        check_result_is_current(self.model)
        return failing_share(self.model, self.region, self._tasks, count, seed)

    def encoded_witness(self, index: int | None = None) -> Floats | None:
        """Of one part, or of the worst."""
        index = self._worst if index is None else index
        if (witness := self._parts[index].witness) is None:
            return None
        width, changing = len(self.region.table.columns), self._tasks[index].changing
        rows = np.tile(witness[:width], (2 if changing else 1, 1))
        rows[-1, changing] = witness[width : width + len(changing)]
        return rows

    def outputs(self, rows: Floats) -> dict[str, Array]:
        """Return what the model gives for these encoded rows: `prediction`, or `label` and `probability`.

        With more than two classes and no target, there is a `probability_<class>` for each. Two models'
        labels or predictions are `old` and `new`, and their probabilities `old_probability` and so on.
        """
        return outputs_of(self.model, rows, self.region.table.unseen, self._targets)

    def to_frame(self) -> pd.DataFrame:
        lines = [
            {"part": work.name, "verdict": part.verdict, **part.details, "near_row": part.near_row}
            for work, part in zip(self._tasks, self._parts, strict=True)
        ]
        frame = pd.DataFrame(lines).astype({"near_row": "Int64"})
        frame = frame.assign(backend=self.backends, seconds=self.seconds, reason=self.reasons)
        outputs = list(map(self._outputs_of_witness, range(len(frame))))
        for name in dict.fromkeys(name for found in outputs for name in found):
            if name not in frame:  # as objects, whole labels do not turn into floats beside a gap
                values = pd.Series([found.get(name) for found in outputs], dtype=object)
                frame[name] = values if name.endswith("label") else values.infer_objects()
        return frame

    def _outputs_of_witness(self, index: int) -> dict[str, Any]:
        if (rows := self.encoded_witness(index)) is None:
            return {}
        found = {name: values.tolist() for name, values in self.outputs(rows).items()}
        prefixes = ("first_", "second_") if len(rows) > 1 else ("",)
        return {
            prefix + name: value
            for name, values in found.items()
            for prefix, value in zip(prefixes, values, strict=True)
        }

    def full_frame(self, parts: Any = slice(None)) -> pd.DataFrame:
        """`to_frame()` with a line for each input of a part's witness, which is under the features' names."""
        frame, table, lines = self.to_frame(), self.region.table, []
        frame = frame.rename(columns={name: f"result_{name}" for name in table.names})
        for index in np.arange(len(frame))[parts].tolist():
            rows = self.encoded_witness(index)
            inputs = pd.DataFrame(index=[0]) if rows is None else table.features(rows)
            repeated = frame.iloc[[index] * len(inputs)].reset_index(drop=True)
            numbered = {
                "result_input" if "input" in table.names else "input": None
                if rows is None
                else range(1, len(inputs) + 1)
            }
            lines.append(pd.concat([repeated.assign(**numbered), inputs], axis=1))
        return pd.concat(lines, ignore_index=True)

    def summary(self) -> PropertySummary:
        lines = (self._line(work, part) for work, part in zip(self._tasks, self._parts, strict=True))
        return PropertySummary(
            self.verdict,
            self.elapsed,
            tuple(lines),
            self.model.stated,
            (*self.model.notes, *self.region.notes()),
        )

    def _line(self, work: Work, part: Part) -> str:
        notes = ", ".join(f"{name.replace('_', ' ')} {_shown(value)}" for name, value in part.details.items())
        notes = "; ".join(filter(None, [notes, part.reason]))
        return f"{work.name}: {part.verdict} ({notes})" if notes else f"{work.name}: {part.verdict}"

    @property
    def _worst(self) -> int:
        return next((index for index, part in enumerate(self._parts) if part.witness is not None), 0)

    def _witness_of(self, index: int) -> Any:
        if (rows := self.encoded_witness(index)) is None:
            return None
        table = self.region.table.take(np.full(len(rows), self._parts[index].near_row or 0))
        restored = table.restore(rows, np.ones(len(rows), dtype=bool))
        if not isinstance(restored, pd.DataFrame):
            return restored
        for place, dtype in enumerate(() if table.container.frame is None else table.container.frame.dtypes):
            # A condition's 0.7 is met by float32's 0.7 only as long as the column is of float32.
            values = restored.iloc[:, place]
            if (
                dtype == np.float32
                and values.dtype == np.float64
                and values.astype(dtype).astype(float).equals(values)
            ):
                restored.isetitem(place, values.astype(dtype))
        return restored.iloc[:, sorted(place for place in table.places if place is not None)].reset_index(
            drop=True
        )

    def _witness_text(self) -> str:
        if (rows := self.encoded_witness()) is None:
            return ""
        table, row = self.region.table, self.near_row
        frame = table.features(rows if row is None else np.vstack([rows, table.rows(row)]))
        names = ["first", "second"] if len(rows) > 1 else ["witness"]
        names += [] if row is None else [f"row {row}"]
        lines = [str(frame.astype(object).set_axis(names).T.to_string(max_rows=40)), ""]
        outputs = {name.replace("_", " "): values.tolist() for name, values in self.outputs(rows).items()}
        for place, name in enumerate(names[: len(rows)]):
            lines.append(f"{name}: {', '.join(f'{key} {_shown(of[place])}' for key, of in outputs.items())}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"{self.summary()!r}\n\n{self._witness_text()}".rstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def _shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
