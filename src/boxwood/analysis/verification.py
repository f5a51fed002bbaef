"""The result of `verify`."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from boxwood.analysis.results import RowResults
from boxwood.arrays import Array, Bools

VERIFIED, VIOLATED, UNPROVEN = "verified", "violated", "unproven"
NOT_REACHED = "interrupted"


def blank_fields(n_rows: int) -> dict[str, Array]:
    return {
        "verdict": np.full(n_rows, UNPROVEN),
        "backend": np.full(n_rows, "", dtype=object),
        "reason": np.full(n_rows, "", dtype=object),
        **{name: np.zeros(n_rows) for name in ("seconds", "encode_seconds", "solve_seconds")},
        **{name: np.zeros(n_rows, dtype=np.int64) for name in ("variables", "constraints", "nonzeros")},
    }


@dataclass(frozen=True)
class Summary:
    """Counts of rows. `violated` is `misclassified` to begin with plus `flipped` by a change."""

    rows: int
    verified: int
    violated: int
    unproven: int
    misclassified: int
    flipped: int
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]

    def __repr__(self) -> str:
        width = len(f"{self.rows:,}")

        def line(verdict: str, note: str = "") -> str:
            return f"  {verdict:<9}{self[verdict]:>{width},}  {self[verdict] / max(1, self.rows):>6.1%}{note}"

        causes = (
            f"  ({self.flipped:,} flipped by a change, {self.misclassified:,} misclassified to begin with)"
        )
        heading = f"{self.rows:,} row{'s' * (self.rows != 1)} in {self.seconds:.2f} s"
        return "\n".join(
            [heading, line(VERIFIED), line(VIOLATED, causes * bool(self.violated)), line(UNPROVEN)]
        )


class Verification(RowResults):
    """One verdict a row. Every attribute is in the order of the rows."""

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
        return self._classes_of("example_label")

    @property
    def misclassified(self) -> Bools:
        """Rows whose label is wrong before any change: at the row itself, or at its box's centre."""
        return np.asarray(self._fields["prediction"] != self._fields["label"])

    @property
    def adversarial_accuracy(self) -> tuple[float, float]:
        """Bounds on the share of rows that keep their label, equal when no row is unproven."""
        if not len(self):
            return (np.nan, np.nan)
        return float(np.mean(self.verdicts == VERIFIED)), float(np.mean(self.verdicts != VIOLATED))

    def summary(self) -> Summary:
        verified, violated, unproven = (
            self.verdicts == verdict for verdict in (VERIFIED, VIOLATED, UNPROVEN)
        )
        counts = (verified, violated, unproven, violated & self.misclassified, violated & ~self.misclassified)
        return Summary(len(self), *(int(count.sum()) for count in counts), seconds=self.elapsed)  # type: ignore[misc]

    def to_frame(self) -> pd.DataFrame:
        """One line a row, after the table's own extra columns."""
        return self._frame(
            verdict=self.verdicts,
            label=self.labels,
            prediction=self.predictions,
            counterexample_label=self.counterexample_labels,
        )
