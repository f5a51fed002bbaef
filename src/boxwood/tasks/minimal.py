"""What is the closest input with another label?"""

import numbers
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Floats, Ints
from boxwood.backends.base import Backend
from boxwood.errors import InputError
from boxwood.importers import model_for_target
from boxwood.importers.changes import check_result_is_current
from boxwood.importers.forms import for_probabilities, require_trees
from boxwood.region.guard import guard
from boxwood.region.options import Moves
from boxwood.region.perturbation import ONE_UNIT
from boxwood.region.reading import LabelledRegion, read_norm, region_around, without_labels
from boxwood.region.region import Metric, Region
from boxwood.region.relations import refuse_unstated_relations
from boxwood.region.surroundings import read_surroundings
from boxwood.run.changes import Changes
from boxwood.run.records import NOT_REACHED, Examples, Finished
from boxwood.run.runner import JobFactory
from boxwood.search.properties import AvoidsClass, AvoidsScores, read_targets
from boxwood.tasks.certify import CertificatePath, certify, check_before_the_run
from boxwood.tasks.label_results import LabelResults
from boxwood.tasks.options import Options
from boxwood.tasks.properties.outcomes import read_until
from boxwood.tasks.question import Question
from boxwood.tasks.recourse.alternatives import find_alternatives
from boxwood.tasks.recourse.nearest import DistanceJob
from boxwood.tasks.recourse.robust import RobustJob
from boxwood.tasks.results import Counts
from boxwood.texts import column_name, exact

MINIMAL, NO_FLIP, BOUNDED = "minimal", "no flip", "bounded"
TOLERANCE = 0.01
_LAST_BITS = 1e-12


def minimal_adversarial(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    norm: str | float = "inf",
    target: Any = None,
    within: float | str | None = None,
    until: str | None = None,
    robust_to: Any = None,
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
        until: A condition on the `prediction` or the `probability` that the example must meet, in place of
            another label, such as `"probability <= 0.1"`. The probability is that of `target`.
        robust_to: Given like `epsilon`, in the columns' own units. All of the box around the example, by
            these amounts either way, is proved to get the wanted outcome. For a column with a `direction`,
            `"inf"` covers going further that way, up to 1e38. One number is for all the columns that may
            move.
        tolerance: For a network, a row is solved once `lower` is within this share of `upper`.
        scale: A column's change is divided by this. Columns that a mapping leaves out stay fixed. With
            `"100%"`, a change is measured as a share of the row's own value.
        epsilon: If given, distances are multiples of it, so that `verify`'s box has radius 1.
        cost: By default, a change of category, or to or from a gap, counts 1 in L0 and 0 in other norms.
        certificate: A file for the proof that each row holds in the box just inside its `lower`.

    The other arguments are `verify`'s.

    Notes:
        **Precision.** `examples` holds the nearest inputs that really flip `predict()`. Without `step`,
        many lie one float past a threshold, so keep them in float64 and write them with all their digits.
        L-infinity and L0 distances are exact. In L1 and L2, minimal means that nothing costs less by a
        millionth, because solvers cannot tell finer differences. After a float32 or inexact step, an
        example lies a few floats further, and `upper` with it. On a network, `tolerance` is 1% by default,
        and rounding limits how small it can be.

        An example changes no column that it could leave alone; this is not checked of wide rows, such as
        images.

        **Linear terms.** Distances are minimal to a millionth. They are solved to `tolerance` in a
        committee of classifiers, in float32, with formulas or constraints, and where a column moves
        through a curve such as a logarithm.

        **Advice.** `clip`, `step`, `direction` and `constraints` limit the advice, and not the box around
        it. `integer` holds for both. No nearer input has a box that holds. At a time limit an example is
        still robust, and its distance is bounded. `robust_to` takes tree models and additive ones.

        **Certificates.** A row's box is the largest L-infinity box inside its `lower` bound, or with a
        step or a share one that is smaller by a millionth.
    """
    options = Options(backend, timeout, n_jobs, progress, presolve=presolve, cross_check=cross_check)
    model, target = model_for_target(model, without_labels(X, y), target)
    unit = region_around(model, X, y, ONE_UNIT if epsilon is None else epsilon, moves, is_a_unit=True)
    return attack_on(unit, norm, target, within, until, robust_to, tolerance).run(options, certificate)


def attack_on(
    unit: LabelledRegion, norm: Any, target: Any, within: Any, until: Any, robust_to: Any, tolerance: float
) -> "Attack":
    if within is not None and (until is not None or robust_to is not None):
        raise InputError(
            "`within` goes with neither `until` nor `robust_to`; state the wanted values in `until`"
        )
    if until is None:
        question = Question.of_stability(unit, within, None if within is None else target)
    else:
        wanted = read_until(unit.model if target is None else for_probabilities(unit.model), until, target)
        if isinstance(wanted, AvoidsClass):
            wanted = replace(wanted, targets=np.repeat(wanted.targets, len(unit.region)), labels=unit.labels)
        question, target = Question(unit.region, wanted), None
    attack = attack_in(question, norm, target, tolerance)
    if robust_to is None:
        return attack
    asked = attack.unit.asked.of(require_trees(attack.unit.model, "`robust_to` is for"))
    surroundings = read_surroundings(unit.region, asked.model.habits, robust_to)
    return Attack(replace(attack.unit, asked=asked), attack.metric, surroundings)


class Attack(NamedTuple):
    unit: Question
    """The rows in their boxes of radius 1."""
    metric: Metric
    surroundings: Region | None = None
    """If given, all of each example's box in it must get the wanted outcome."""

    def take(self, rows: Ints) -> "Attack":
        return self._replace(unit=self.unit.take(rows))

    def job(self, options: Options) -> JobFactory:
        kind = DistanceJob if self.surroundings is None else partial(RobustJob, self.surroundings)
        return partial(kind, self.metric, self.unit.asked, options.for_model(self.unit.model))

    def run(self, options: Options, certificate: CertificatePath = None) -> "Adversarials":
        model, is_a_box = (
            self.unit.model,
            self.metric.norm == np.inf and not isinstance(self.unit.asked, AvoidsClass),
        )
        if self.surroundings is not None:
            if certificate is not None:
                raise InputError("a certificate does not cover `robust_to`; verify the examples with one")
            refuse_unstated_relations(model, self.surroundings.table, self.surroundings)
            guard(model, self.surroundings)
        check_before_the_run(certificate, self.unit, is_a_box=is_a_box)
        result = Adversarials(
            self.unit.at_radius(np.inf), self.metric.norm, (self, replace(options, store=None))
        )
        result.fill(self.job(options), options)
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
    """The nearest example for each row, and bounds on its distance.

    Its `statuses` say what `lower` and `upper` are:

    - `minimal`: Both are the distance. A misclassified row's is 0.
    - `no flip`: Both are infinite: no allowed change does it.
    - `bounded`: A limit was reached. `lower` is proved, and `upper` is the distance of the best example,
      if there is one.

    `accuracy_at` gives the whole adversarial-accuracy curve, as bounds. In the L-infinity norm it agrees
    with `verify` at every radius, including one equal to a row's distance. `alternatives` gives fewer ways
    than were asked for only if there are no more, or with a warning.
    """

    has_distances = True

    def __init__(self, question: Question, norm: float, run: tuple[Attack, Options] | None = None) -> None:
        """`run` is what found the examples, and can find others."""
        super().__init__(question)
        self.norm, self._run = norm, run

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

    def alternatives(self, row: int, count: int = 3) -> pd.DataFrame:
        """Find different ways from a row to the wanted outcome, one a line, cheapest first.

        Each leaves unchanged some column that each earlier one changes. Fewer than `count` come back only
        if it is proved that there are no more, or else with a warning. The `timeout` holds for each search.
        """
        if isinstance(count, bool) or not (isinstance(count, numbers.Integral) and int(count) >= 1):
            raise InputError(f"count must be a whole number, at least 1, not {count!r}")
        if len(rows := self.positions(row)) != 1 or self.reasons[rows[0]] == NOT_REACHED or not self._run:
            raise InputError("pick one row that `minimal_adversarial` has reached")
        check_result_is_current(self.model)
        attack, options = self._run
        job = attack._replace(unit=self.question).job(options)
        found, reason = find_alternatives(job, self.region.block(rows), self.records_of(rows), count)
        if reason:
            warnings.warn(f"row {rows[0]} may have more alternatives: {reason}", stacklevel=2)
        lines = self.take(np.repeat(rows, len(found)))
        lines.example_changes = Changes.none(len(found))
        for position, records in enumerate(found):
            lines.store(Finished(np.array([position]), records))
        table = lines._as_alternatives()
        table.attrs["reason"] = reason
        return table

    def _as_alternatives(self) -> pd.DataFrame:
        words = [list[str]() for _ in range(len(self))]
        for line, name, before, after in self.changes().itertuples(index=False):
            words[line].append(f"{column_name(name)}: {exact(before)} -> {exact(after)}")
        examples = self.examples if len(self) else None
        if not isinstance(examples, pd.DataFrame):
            examples = self._table.features(self._encoded(self._numbers))
        outcomes = {
            name: values for name, values in self._outcome_columns("example").items() if "example" in name
        }
        about = pd.DataFrame(
            {"distance": self.upper, "lower": self.lower, "status": self.statuses, **outcomes}
        ).assign(changes=list(map("; ".join, words)))
        about = about.rename(columns=lambda name: f"result_{name}" if name in examples else name)
        table = pd.concat([about, examples.reset_index(drop=True)], axis=1)
        table.attrs["first_input"] = about.shape[1]
        return table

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
        summary = DistanceSummary(
            *self._extent(),
            self.norm_name,
            minimal=int(np.sum(statuses == MINIMAL)),
            no_flip=int(np.sum(statuses == NO_FLIP)),
            bounded=int(np.sum(statuses == BOUNDED)),
            misclassified=int(np.sum(self.misclassified & (self.upper == 0))),
            median_distance=float(np.median(distances)) if len(distances) else np.nan,
            mean_distance=float(np.mean(distances)) if len(distances) else np.nan,
        )
        return replace(summary, notes=(*summary.notes, *self._notes()))

    def _notes(self) -> Iterator[str]:
        if isinstance(asked := self.question.asked, AvoidsScores):
            ends = (("at least", asked.low), ("at most", asked.high))
            limits = " and ".join(f"{words} {end:.7g}" for words, end in ends if np.isfinite(end))
            yield f"Each example has a {asked.score.name} of {limits}."
        if self._run and (surroundings := self._run[0].surroundings) is not None:
            moving = (
                f"{names} {words}" for names, words in surroundings.describe() if words.startswith("may ")
            )
            yield f"Each example is proved to keep the wanted outcome while {'; '.join(moving)}."

    def to_frame(self) -> pd.DataFrame:
        labels = self._outcome_columns("example")
        return self._frame(status=self.statuses, lower=self.lower, upper=self.upper, **labels)
