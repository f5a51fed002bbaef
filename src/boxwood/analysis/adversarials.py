"""The result of `minimal_adversarial`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from boxwood.analysis.question import Question
from boxwood.analysis.results import Counts, LabelResults
from boxwood.arrays import Array, Floats
from boxwood.errors import InputError

MINIMAL, NO_FLIP, BOUNDED = "minimal", "no flip", "bounded"


def statuses_of(lower: Floats, reasons: Array) -> Array:
    return np.where(reasons != "", BOUNDED, np.where(np.isinf(lower), NO_FLIP, MINIMAL))


@dataclass(frozen=True, repr=False)
class DistanceSummary(Counts):
    """`minimal` includes the rows that are `misclassified`, at distance 0; the median leaves those out."""

    norm: str
    minimal: int
    no_flip: int
    bounded: int
    misclassified: int
    median_distance: float

    def lines(self) -> list[tuple[str, int, str]]:
        notes = [f"median {self.norm} distance {self.median_distance:.4g}"] * bool(
            np.isfinite(self.median_distance)
        )
        notes += [f"{self.misclassified:,} misclassified, at distance 0"] * bool(self.misclassified)
        return [
            (MINIMAL, self.minimal, "; ".join(notes)),
            (NO_FLIP, self.no_flip, "proved: no allowed change does it" * bool(self.no_flip)),
            (BOUNDED, self.bounded, "the distance lies between `lower` and `upper`" * bool(self.bounded)),
        ]


class Adversarials(LabelResults):
    """The nearest example for each row, and bounds on its distance."""

    def __init__(self, question: Question, fields: dict[str, Array], norm: float) -> None:
        super().__init__(question, fields)
        self.norm = norm

    @property
    def norm_name(self) -> str:
        return "L-infinity" if self.norm == np.inf else f"L{self.norm:.0f}"

    @property
    def lower(self) -> Floats:
        """Proved: no example is nearer. Infinite where there is none at all."""
        return self._fields["lower"]

    @property
    def upper(self) -> Floats:
        """The distance of the example. Infinite where none was found."""
        return self._fields["upper"]

    @property
    def statuses(self) -> Array:
        """`"minimal"`, `"no flip"`, or `"bounded"` if a limit was reached."""
        return self.outcomes(self._fields)

    @cached_property
    def examples(self) -> Any:
        """Shaped like the rows and in their columns, with missing values where a row has none."""
        return self._table.restore(self._fields["example"], np.isfinite(self.upper))

    def accuracy_at(self, epsilons: Any) -> tuple[Floats, Floats]:
        """Bounds on the share of rows that no example within each epsilon flips. Boxes are closed."""
        radii = np.asarray(epsilons, dtype=np.float64)
        if not (radii >= 0).all():
            raise InputError("each epsilon must be zero or more")

        def share_beyond(distances: Floats) -> Floats:
            within = np.searchsorted(np.sort(distances[np.isfinite(distances)]), radii, side="right")
            with np.errstate(invalid="ignore"):
                return np.asarray((len(self) - within) / np.float64(len(self)))[()]

        return share_beyond(self.lower), share_beyond(self.upper)

    def outcomes(self, fields: Any) -> Array:
        return statuses_of(fields["lower"], fields["reason"])

    def summary(self) -> DistanceSummary:
        statuses = self.statuses
        distances = self.upper[(statuses == MINIMAL) & ~self.misclassified]
        return DistanceSummary(
            *self._extent(),
            self.norm_name,
            minimal=int(np.sum(statuses == MINIMAL)),
            no_flip=int(np.sum(statuses == NO_FLIP)),
            bounded=int(np.sum(statuses == BOUNDED)),
            misclassified=int(np.sum(self.misclassified & (self.upper == 0))),
            median_distance=float(np.median(distances)) if len(distances) else np.nan,
        )

    def to_frame(self) -> pd.DataFrame:
        return self._frame(
            status=self.statuses,
            lower=self.lower,
            upper=self.upper,
            label=self.labels,
            prediction=self.predictions,
            example_label=self.example_labels,
        )
