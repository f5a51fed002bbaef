"""The result of a question about a whole domain."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Floats
from boxwood.data.covered import box_frame
from boxwood.data.question import Question
from boxwood.run.records import overall
from boxwood.tasks.properties.parts import Part, Work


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
        stated = [f"Stated about the model, and not checked: {', '.join(self.stated)}."] * bool(self.stated)
        return "\n".join(
            [
                f"{self.verdict} in {self.seconds:.2f} s",
                *(f"  {line}" for line in self.lines),
                *stated,
                *self.notes,
            ]
        )


class PropertyResult:
    """One verdict for the whole question, and a line in `to_frame()` for each of its parts."""

    def __init__(
        self, question: Question, work: Sequence[Work], parts: Sequence[Part], elapsed: float
    ) -> None:
        self.question, self.model, self.elapsed = question, question.model, elapsed
        self._work, self._parts = work, parts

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
        return box_frame(self.question.boxes, np.zeros(1, np.intp))

    def encoded_witness(self, index: int | None = None) -> Floats | None:
        """Of one part, or of the worst."""
        index = self._worst if index is None else index
        if (witness := self._parts[index].witness) is None:
            return None
        width, changing = len(self.question.boxes.table.columns), self._work[index].changing
        rows = np.tile(witness[:width], (2 if changing else 1, 1))
        rows[-1, changing] = witness[width:]
        return rows

    def to_frame(self) -> pd.DataFrame:
        lines = [
            {"part": work.name, "verdict": part.verdict, **part.details, "near_row": part.near_row}
            | {"backend": part.backend, "seconds": part.seconds, "reason": part.reason}
            for work, part in zip(self._work, self._parts, strict=True)
        ]
        return pd.DataFrame(lines).astype({"near_row": "Int64"})

    def full_frame(self) -> pd.DataFrame:
        """`to_frame()` with a line for each input of a part's witness, which is under the features' names."""
        frame, table, lines = self.to_frame(), self.question.boxes.table, []
        for index in range(len(frame)):
            rows = self.encoded_witness(index)
            inputs = pd.DataFrame(index=[0]) if rows is None else table.features(rows)
            own = (
                frame.iloc[[index] * len(inputs)]
                .reset_index(drop=True)
                .assign(input=range(1, len(inputs) + 1) if rows is not None else None)
            )
            lines.append(
                pd.concat(
                    [own.rename(columns={name: f"result_{name}" for name in table.names}), inputs], axis=1
                )
            )
        return pd.concat(lines, ignore_index=True)

    def summary(self) -> PropertySummary:
        lines = (self._line(work, part) for work, part in zip(self._work, self._parts, strict=True))
        return PropertySummary(self.verdict, self.elapsed, tuple(lines), self.model.stated, self.model.notes)

    def _line(self, work: Work, part: Part) -> str:
        notes = ", ".join(f"{name.replace('_', ' ')} {_shown(value)}" for name, value in part.details.items())
        notes = "; ".join(filter(None, [notes, part.reason]))
        return f"{work.name}: {part.verdict}" + f" ({notes})" * bool(notes)

    @property
    def _worst(self) -> int:
        return next((index for index, part in enumerate(self._parts) if part.witness is not None), 0)

    def _witness_of(self, index: int) -> Any:
        if (rows := self.encoded_witness(index)) is None:
            return None
        table = self.question.boxes.table.take(np.full(len(rows), self._parts[index].near_row or 0))
        restored = table.restore(rows, np.ones(len(rows), dtype=bool))
        if not isinstance(restored, pd.DataFrame):
            return restored
        return restored.iloc[:, sorted(place for place in table.places if place is not None)].reset_index(
            drop=True
        )

    def _witness_text(self) -> str:
        if (rows := self.encoded_witness()) is None:
            return ""
        table, row = self.question.boxes.table, self.near_row
        frame = table.features(rows if row is None else np.vstack([rows, table.rows(row)]))
        names = [
            *(["first", "second"] if len(rows) > 1 else ["witness"]),
            *[f"row {row}"] * (row is not None),
        ]
        return str(frame.astype(object).set_axis(names).T.to_string(max_rows=40))

    def __repr__(self) -> str:
        return f"{self.summary()!r}\n\n{self._witness_text()}".rstrip()

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def _shown(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
