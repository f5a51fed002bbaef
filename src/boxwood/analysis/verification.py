"""The result of `verify`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from boxwood.analysis.results import Counts, LabelResults
from boxwood.arrays import Array

VERIFIED, VIOLATED, UNPROVEN = "verified", "violated", "unproven"


@dataclass(frozen=True, repr=False)
class Summary(Counts):
    """`violated` is `misclassified` to begin with plus `flipped` by a change."""

    verified: int
    violated: int
    unproven: int
    misclassified: int
    flipped: int
    _has_rows: bool

    def lines(self) -> list[tuple[str, int, str]]:
        causes = f"{self.flipped:,} flipped by a change, {self.misclassified:,} misclassified to begin with"
        return [
            (VERIFIED, self.verified, ""),
            (VIOLATED, self.violated, causes * bool(self.violated and self._has_rows)),
            (UNPROVEN, self.unproven, ""),
        ]


class Verification(LabelResults):
    """One verdict a row."""

    @property
    def verdicts(self) -> Array:
        """`"verified"`, `"violated"` or `"unproven"`."""
        return self._fields["verdict"]

    @cached_property
    def counterexamples(self) -> Any:
        """Shaped like the rows and in their columns, with missing values where a row has none."""
        return self._table.restore(self._fields["example"], self.verdicts == VIOLATED)

    @property
    def counterexample_labels(self) -> Array:
        """The model's label at each counterexample, or None."""
        return self.example_labels

    @property
    def adversarial_accuracy(self) -> tuple[float, float]:
        """Bounds on the share of rows that keep their label, equal when no row is unproven."""
        if not len(self):
            return (np.nan, np.nan)
        return float(np.mean(self.verdicts == VERIFIED)), float(np.mean(self.verdicts != VIOLATED))

    def outcomes(self, fields: Any) -> Array:
        return np.asarray(fields["verdict"])

    def summary(self) -> Summary:
        verified, violated, unproven = (
            self.verdicts == verdict for verdict in (VERIFIED, VIOLATED, UNPROVEN)
        )
        counts = (verified, violated, unproven, violated & self.misclassified, violated & ~self.misclassified)
        tally: Any = [int(count.sum()) for count in counts]
        return Summary(*self._extent(), *tally, _has_rows=self.question.boxes.has_rows)  # type: ignore[misc]

    def to_frame(self) -> pd.DataFrame:
        return self._frame(
            verdict=self.verdicts,
            label=self.labels,
            prediction=self.predictions,
            counterexample_label=self.counterexample_labels,
        )
