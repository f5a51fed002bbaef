"""What is the closest input with another label?"""

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.backends.base import Backend
from boxwood.errors import InputError
from boxwood.importers import model_for_target
from boxwood.importers.forms import require_trees
from boxwood.region.options import Moves
from boxwood.region.perturbation import ONE_UNIT
from boxwood.region.reading import read_norm, region_around, without_labels
from boxwood.region.region import Metric
from boxwood.run.records import Examples, Finished
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.goals import Goal
from boxwood.search.properties import AvoidsClass, read_targets
from boxwood.tasks.certify import CertificatePath, certify, check_before_the_run
from boxwood.tasks.example_job import ExampleJob
from boxwood.tasks.label_results import LabelResults
from boxwood.tasks.options import Options
from boxwood.tasks.question import Question
from boxwood.tasks.results import Counts

MINIMAL, NO_FLIP, BOUNDED = "minimal", "no flip", "bounded"
TOLERANCE = 0.01
_LAST_BITS = 1e-12
_ROUNDING = 0.01
"""An example is minimal if rounding has put it no further beyond its distance than this share of it."""


def minimal_adversarial(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    norm: str | float = "inf",
    target: Any = None,
    within: float | str | None = None,
    epsilon: Any = None,
    tolerance: float = TOLERANCE,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    presolve: bool = True,
    cross_check: bool | str | Backend = False,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    certificate: CertificatePath = None,
    **moves: Unpack[Moves],
) -> "Adversarials":
    """For each row, the closest input that the model gives another label, with a proof that none is closer.

    Args:
        norm: `"inf"`, 0, 1 or 2.
        target: The class that the example must get: one for all rows, or one a row.
        tolerance: For a network, a row is solved once `lower` is within this share of `upper`.
        scale: A column's change is divided by this. Columns that a mapping leaves out stay fixed. With
            `"100%"`, a change is measured as a share of the row's own value.
        epsilon: If given, distances are multiples of it, so that `verify`'s box has radius 1.
        cost: By default, a change of category, or to or from a gap, counts 1 in L0 and 0 in other norms.
        certificate: A file for the proof that each row holds in the box just inside its `lower`.

    The other arguments are `verify`'s.
    """
    options = Options(backend, timeout, n_jobs, progress, presolve=presolve, cross_check=cross_check)
    model, target = model_for_target(model, without_labels(X, y), target)
    unit = region_around(model, X, y, ONE_UNIT if epsilon is None else epsilon, moves)
    question = Question.of_stability(unit, within, None if within is None else target)
    return attack_in(question, norm, target, tolerance).run(options, certificate)


class Attack(NamedTuple):
    unit: Question
    """The rows in their boxes of radius 1."""
    metric: Metric

    def take(self, rows: Ints) -> "Attack":
        return Attack(self.unit.take(rows), self.metric)

    def run(self, options: Options, certificate: CertificatePath = None) -> "Adversarials":
        is_a_box = self.metric.norm == np.inf and not isinstance(self.unit.asked, AvoidsClass)
        check_before_the_run(certificate, self.unit, is_a_box=is_a_box)
        job = partial(DistanceJob, self.metric, self.unit.asked, options.for_model(self.unit.model))
        result = Adversarials(self.unit.at_radius(np.inf), self.metric.norm).fill(job, options)
        if certificate is not None:
            certify(certificate, result, self.unit.region.just_inside(result.lower), options)
        return result


def attack_in(unit: Question, norm: str | float, target: Any = None, tolerance: float = TOLERANCE) -> Attack:
    """A distance of 1 reaches the edge of the question's boxes."""
    if not (isinstance(tolerance, float) and 0 < tolerance < 1):
        raise InputError(f"tolerance must be a share between 0 and 1, not {tolerance!r}")
    asked, order, n_rows = unit.asked, read_norm(unit.model, norm), len(unit.region)
    if order != np.inf:
        asked = asked.of(require_trees(asked.model))
    if target is not None and asked.score is None:
        asked = AvoidsClass(asked.model, read_targets(asked.model, target, n_rows), asked.labels)
    region = unit.region.with_radius_one() if order else unit.region  # L0 counts changes, whatever their size
    return Attack(Question(region, asked), region.metric(order, tolerance))


class DistanceJob(ExampleJob):
    wants_nearest = True

    def __init__(self, metric: Metric, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._metric = metric

    def decide_easy_rows(self, rows: Ints) -> Generator[Ints, None, Ints]:
        rows = yield from super().decide_easy_rows(rows)
        if len(rows) and self.goals.further(int(rows[0])):  # it has several margins
            return rows
        return (yield from self.decide_in_batches(rows, self._metric))

    def replay(self, rows: Ints) -> Finished[Examples]:
        finished = super().replay(rows)
        records = finished.records
        if (overshoot := self.searcher.overshoot(self.points[rows], rows, self._metric)).any():
            records.upper += overshoot
            is_loose = (overshoot > _ROUNDING * records.upper) & (records.reason == "")
            records.reason[is_loose] = self.searcher.why_unsure
        return finished

    def is_example(self, rows: Ints, points: Array) -> Bools:
        return self.goals.are_met(rows, self.searcher.outcomes(points))

    def search(self, row: int, goal: Goal, attempt: Attempt) -> Bracket:
        return self.searcher.nearest(row, goal, attempt, self._metric)


@dataclass(frozen=True, repr=False)
class DistanceSummary(Counts):
    """`minimal` includes the rows that are `misclassified`, at distance 0; the averages leave those out."""

    norm: str
    minimal: int
    no_flip: int
    bounded: int
    misclassified: int
    median_distance: float
    mean_distance: float

    def lines(self) -> list[tuple[str, int, str]]:
        notes = []
        if np.isfinite(self.median_distance):
            notes.append(
                f"median {self.norm} distance {self.median_distance:.4g}, mean {self.mean_distance:.4g}"
            )
        if self.misclassified:
            notes.append(f"{self.misclassified:,} misclassified, at distance 0")
        return [
            (MINIMAL, self.minimal, "; ".join(notes)),
            (NO_FLIP, self.no_flip, "proved: no allowed change does it" if self.no_flip else ""),
            (BOUNDED, self.bounded, "the distance lies between `lower` and `upper`" if self.bounded else ""),
        ]


class Adversarials(LabelResults[DistanceSummary]):
    """The nearest example for each row, and bounds on its distance."""

    has_distances = True

    def __init__(self, question: Question, norm: float) -> None:
        super().__init__(question)
        self.norm = norm

    @property
    def norm_name(self) -> str:
        return "L-infinity" if self.norm == np.inf else f"L{self.norm:.0f}"

    @property
    def lower(self) -> Floats:
        """Proved: no example is nearer. Infinite where there is none at all."""
        return self._records.lower

    @property
    def upper(self) -> Floats:
        """The distance of the example. Infinite where none was found."""
        return self._records.upper

    @property
    def statuses(self) -> Array:
        """`"minimal"`, `"no flip"`, or `"bounded"` if a limit was reached."""
        return self.outcomes

    def accuracy_at(self, epsilons: Any) -> tuple[Floats, Floats]:
        """Bounds on the share of rows that no example within each epsilon flips. Boxes are closed."""
        radii = np.asarray(epsilons, dtype=np.float64)
        if not (radii >= 0).all():
            raise InputError("each epsilon must be zero or more")

        def share_beyond(distances: Floats, radii: Floats) -> Floats:
            within = np.searchsorted(np.sort(distances[np.isfinite(distances)]), radii, side="right")
            with np.errstate(invalid="ignore"):
                return np.asarray((len(self) - within) / np.float64(len(self)))[()]

        # In floats, 27 is a little more than 70% below 90, and yet that box holds it.
        is_rounded = self.region.rounds_outwards & (np.round(radii, 6) == radii)
        reach = np.where(is_rounded, radii * (1 + _LAST_BITS), radii)
        return share_beyond(self.lower, reach), share_beyond(self.upper, radii)

    def _words(self, records: Examples) -> Array:
        return np.where(records.reason != "", BOUNDED, np.where(np.isinf(records.lower), NO_FLIP, MINIMAL))

    def _counts(self) -> DistanceSummary:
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
            mean_distance=float(np.mean(distances)) if len(distances) else np.nan,
        )

    def to_frame(self) -> pd.DataFrame:
        labels = self._outcome_columns("example")
        return self._frame(status=self.statuses, lower=self.lower, upper=self.upper, **labels)
