"""How low and how high does each class's score go in each box?"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from boxwood.analysis.block import Setting
from boxwood.analysis.options import Options
from boxwood.analysis.question import Columns, question_between
from boxwood.analysis.ranges_job import RangesJob
from boxwood.analysis.results import Counts, Pending, RowResults, blank_effort
from boxwood.arrays import Array, Bools, Floats
from boxwood.backends.base import Backend
from boxwood.errors import InputError

_LOWEST, _HIGHEST = 0, 1


def score_ranges(
    model: Any,
    lower: Any,
    upper: Any,
    *,
    unperturbed: Any = None,
    free: Any = None,
    integer: Columns = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    exact: bool = True,
    n_jobs: int | None = 1,
    progress: bool | None = None,
) -> "ScoreRanges":
    """Each class's lowest and highest score over each box, with the inputs that reach them.

    Scores are probabilities for trees and forests, raw margins for boosted models, and predictions
    for regressors. At a time limit, or with `exact=False`, the ranges are sound but may be too wide.
    `unperturbed` is the rows that the boxes were drawn around, if those are not their centres.
    The other arguments are `verify_boxes`'s.
    """
    options = Options.check(backend, timeout, exact=exact)
    question = question_between(model, lower, upper, None, free, integer, unperturbed)
    (n_rows, n_columns), n_outputs = question.boxes.table.values.shape, question.model.n_outputs
    fields = {
        "bounds": np.tile([[-np.inf], [np.inf]], (n_rows, 1, n_outputs)),
        "reached": np.full((n_rows, 2, n_outputs), np.nan),
        "inputs": np.full((n_rows, 2, n_outputs, n_columns), np.nan),
        "at_anchor": np.full((n_rows, n_outputs), np.nan),
        **blank_effort(n_rows, reached=False),
    }
    return Pending(ScoreRanges(question, fields), RangesJob(Setting.of(question, options))).run(
        n_jobs, progress
    )


@dataclass(frozen=True, repr=False)
class RangeSummary(Counts):
    exact: int
    bounded: int

    def lines(self) -> list[tuple[str, int, str]]:
        return [
            ("exact", self.exact, ""),
            ("bounded", self.bounded, "sound, but may be too wide" * bool(self.bounded)),
        ]


class ScoreRanges(RowResults):
    """Arrays are rows x classes; a regressor has one column.

    A boosted model with two classes has one margin. That is the second class's score, and its
    negative is the first's.
    """

    @property
    def classes(self) -> list[Any]:
        return ["prediction"] if self.model.classes is None else list(self.model.classes.tolist())

    @property
    def score_name(self) -> str:
        if self.model.classes is None:
            return "prediction"
        return "probability" if self.model.scores_are_probabilities else "raw score"

    @property
    def lower(self) -> Floats:
        """No input in the box scores less."""
        return self._by_class("bounds")[:, _LOWEST]

    @property
    def upper(self) -> Floats:
        return self._by_class("bounds")[:, _HIGHEST]

    @property
    def reached_lower(self) -> Floats:
        """The scores of `lowest_inputs`."""
        return self._by_class("reached")[:, _LOWEST]

    @property
    def reached_upper(self) -> Floats:
        return self._by_class("reached")[:, _HIGHEST]

    @property
    def unperturbed(self) -> Floats:
        """The scores at the unperturbed rows, or else at the boxes' centres."""
        scores = self._fields["at_anchor"]
        return np.hstack([-scores, scores]) if self._has_one_margin else scores

    @property
    def exact(self) -> Bools:
        """The rows in which every end is reached, up to the rounding of the model's own sums."""
        return np.asarray(self.reasons == "")

    @property
    def probabilities(self) -> tuple[Floats, Floats]:
        """The lower and upper ends as probabilities, for forests and for logistic models."""
        link = self.model.link
        if self._has_one_margin and link.squash == "sigmoid":
            return expit(link.steepness * self.lower), expit(link.steepness * self.upper)
        if self.score_name != "probability":
            raise InputError(f"the scores of this {self.model.kind} do not each stand for a probability")
        return self.lower, self.upper

    def lowest_inputs(self, label: Any = None) -> Any:
        """For each box, an input at which this class scores `reached_lower`. Shaped like the bounds."""
        return self._inputs(label, _LOWEST)

    def highest_inputs(self, label: Any = None) -> Any:
        return self._inputs(label, _HIGHEST)

    def outcomes(self, fields: Any) -> Array:
        return np.where(fields["reason"] == "", "exact", "bounded")

    def summary(self) -> RangeSummary:
        return RangeSummary(*self._extent(), int(self.exact.sum()), int((~self.exact).sum()))

    def to_frame(self) -> pd.DataFrame:
        ends = {"lower": self.lower, "upper": self.upper}
        return self._frame(
            **{
                f"{end}_{name}": values[:, i]
                for i, name in enumerate(self.classes)
                for end, values in ends.items()
            }
        )

    @property
    def _has_one_margin(self) -> bool:
        return len(self.classes) > self.model.n_outputs

    def _by_class(self, field: str) -> Floats:
        ends = self._fields[field]
        return np.concatenate([-ends[:, ::-1], ends], axis=2) if self._has_one_margin else ends

    def _inputs(self, label: Any, side: int) -> Any:
        if self.model.classes is not None and label not in self.classes:
            raise InputError(f"name one of the model's classes, {self.classes}; got {label!r}")
        output = 0 if self.model.classes is None else self.classes.index(label)
        if self._has_one_margin:
            side, output = side if output else 1 - side, 0
        reached = ~np.isnan(self._fields["reached"][:, side, output])
        return self._table.restore(self._fields["inputs"][:, side, output], reached)
