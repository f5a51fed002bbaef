"""What would break a property. To the searches, that is margins which reach zero, and a test by replay.

An *outcome* is what the model predicts: for a classifier, the index of a class; for a regressor, a number.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.model.floats import last_true
from boxwood.model.score import Score
from boxwood.model.scoring import NO_OUTPUT, Contest, Link
from boxwood.query.box import Margin

ALWAYS = "always"


class Within(NamedTuple):
    """How far a prediction or a probability may move."""

    amount: float
    is_share: bool

    def around(self, predictions: Floats) -> Floats:
        return self.amount * (np.abs(predictions) if self.is_share else np.ones(np.shape(predictions)))

    def is_passed(self, before: Floats, after: Floats) -> Bools:
        return np.asarray(np.abs(after - before) > self.around(before))

    def __str__(self) -> str:
        return f"{100 * self.amount:g}%" if self.is_share else f"{self.amount:g}"


@dataclass(frozen=True)
class Goal:
    """For one row. Wherever it is met, one of the `cases` and all the `further` margins reach zero."""

    cases: Sequence[Any]
    """Each a `Margin` or, for a network, a `Conjunction`."""
    further: Mapping[Any, Margin]
    """Each under the outcome that it rules out."""
    outcome_at: Callable[[Array], Any]
    is_met_by: Callable[[Any], Any]
    binding: list[Margin] = field(default_factory=list)
    """Those of the `further` margins that some point has failed. Queries leave out the others."""
    are_unsure_at: Callable[[Array], Bools] = lambda points: np.zeros(len(points), dtype=bool)
    """The points at which a platform's last bit decides it. They are neither examples nor ruled out."""

    def bind(self, outcome: Any) -> bool:
        """Is there a margin, not yet binding, that rules out this outcome? If so, it now is."""
        is_new = outcome in self.further and self.further[outcome] not in self.binding
        if is_new:
            self.binding.append(self.further[outcome])
        return is_new

    def is_unsure_at(self, point: Array) -> bool:
        return bool(self.are_unsure_at(point[None])[0])

    def is_met_at(self, point: Array) -> bool:
        return bool(self.is_met_by(self.outcome_at(point))) and not self.is_unsure_at(point)


class Goals(ABC):
    """For a block of rows, given each one's sums and outcome before any change."""

    expected: Array
    """The outcome that each row should keep."""
    cases: Margin
    """Rows x cases, the most promising first."""

    @abstractmethod
    def are_met(self, rows: Any, outcomes: Any) -> Bools: ...

    def further(self, row: int) -> Mapping[Any, Margin]:
        """One under `ALWAYS` is binding from the start."""
        return {}

    def are_moot(self, rows: Ints) -> Bools:
        """The rows in which no input could break the property."""
        return np.zeros(len(rows), dtype=bool)

    def of_row(self, row: int, outcome_at: Callable[[Array], Any]) -> Goal:
        cases = list(map(Margin, *(part[row].tolist() for part in self.cases)))
        further = self.further(row)
        binding = [further[ALWAYS]] if ALWAYS in further else []
        return Goal(cases, further, outcome_at, partial(self.are_met, row), binding)


class OtherLabel(Goals):
    """One case for each rival class. Without the table's `labels`, the prediction must hold."""

    def __init__(
        self, labels: Ints | None, rows: Ints, contest: Contest, sums: Floats, outcomes: Ints
    ) -> None:
        self.expected = outcomes if labels is None else labels[rows]
        rivals = 1 - self.expected[:, None]
        if contest.is_ordered or len(contest.output) > max(2, sums.shape[1]):  # a grade passes its neighbours
            steps = self.expected[:, None] + [1, -1]
            rivals = np.where((steps < 0) | (steps == len(contest.output)), steps[:, ::-1], steps)
        elif len(contest.output) != 2:
            behind = -sums.astype(np.float64)
            behind[np.arange(len(rows)), self.expected] = np.inf
            rivals = np.argsort(behind, axis=1, kind="stable")[:, :-1]
        self.cases = class_pair(contest, *np.broadcast_arrays(self.expected[:, None], rivals))

    def are_met(self, rows: Any, outcomes: Any) -> Bools:
        return np.asarray(outcomes != self.expected[rows])


class TargetClass(Goals):
    """One case, in which the target beats the prediction. It has to beat every other class too."""

    def __init__(
        self, targets: Ints, labels: Ints | None, rows: Ints, contest: Contest, sums: Floats, outcomes: Ints
    ) -> None:
        self.expected = outcomes if labels is None else labels[rows]
        self._targets, self._predictions, self._contest = targets[rows], outcomes, contest
        self.cases = class_pair(contest, outcomes[:, None], self._targets[:, None])

    def are_met(self, rows: Any, outcomes: Any) -> Bools:
        return np.asarray(outcomes == self._targets[rows])

    def further(self, row: int) -> Mapping[Any, Margin]:
        target = self._targets[row]
        others = set(range(len(self._contest.output))) - {target, self._predictions[row]}
        return {other: class_pair(self._contest, other, target) for other in sorted(others)}


class ChangeToClass(TargetClass):
    """A row that should have the target class cannot change to it."""

    def are_met(self, rows: Any, outcomes: Any) -> Bools:
        return super().are_met(rows, outcomes) & ~self.are_moot(rows)

    def are_moot(self, rows: Any) -> Bools:
        return np.asarray(self.expected[rows] == self._targets[rows])


class FarScore(Goals):
    """Two cases: a score rises by more than is allowed, or falls."""

    def __init__(self, within: Within, score: Score, n_outputs: int, outcomes: Floats) -> None:
        self.expected, self._within = outcomes, within
        allowed = within.around(outcomes)
        # The test subtracts, which may round, so the levels stop a few floats short.
        short = np.where(allowed > 0, 2 * np.spacing(np.abs(outcomes) + allowed), 0.0)
        levels = {sign: np.nextafter(outcomes + sign * (allowed - short), sign * np.inf) for sign in (1, -1)}
        cases = [np.broadcast_arrays(*score.reaching(sign, levels[sign], n_outputs)) for sign in (1, -1)]
        self.cases = Margin(*(np.column_stack(part) for part in zip(*cases, strict=True)))

    def are_met(self, rows: Any, outcomes: Any) -> Bools:
        return self._within.is_passed(self.expected[rows], outcomes)


class ScoreBetween(Goals):
    """One case: a score lies in a closed interval, of which one end may be infinite."""

    def __init__(self, score: Score, low: float, high: float, n_outputs: int, outcomes: Floats) -> None:
        self.expected, self._low, self._high = outcomes, low, high
        ends = [(sign, end) for sign, end in ((1, low), (-1, high)) if np.isfinite(end)] or [(1, low)]
        parts = (score.reaching(sign, np.array([end]), n_outputs) for sign, end in ends)
        first, *self._other = (Margin(plus, minus, float(lead[0])) for plus, minus, lead in parts)
        self.cases = Margin(*(np.full((len(outcomes), 1), part) for part in first))

    def are_met(self, rows: Any, outcomes: Any) -> Bools:
        return np.asarray((self._low <= outcomes) & (outcomes <= self._high))

    def further(self, row: int) -> Mapping[Any, Margin]:
        return {ALWAYS: self._other[0]} if self._other else {}


class FarPrediction(Goals):
    """Two cases: a regressor's prediction rises by more than is allowed, or falls."""

    def __init__(self, within: Within, link: Link, sums: Floats, outcomes: Floats) -> None:
        self.expected, self._within, allowed = outcomes, within, within.around(outcomes)

        def is_near(sign: int, ends: Floats) -> Bools:
            """Whether a sum of `sign * ends` is not too far that way."""
            low = high = link.scores((sign * ends).astype(sums.dtype)[:, None])
            if link.inverse is not None:
                low, high = link.enclose(low, high, sums.dtype)
            return np.asarray(~(sign * ((high if sign > 0 else low)[:, 0] - outcomes) > allowed))

        lead = np.column_stack([last_true(partial(is_near, sign), len(sums)) for sign in (1, -1)])
        plus, minus = (np.tile(pair, (len(sums), 1)) for pair in ((0, NO_OUTPUT), (NO_OUTPUT, 0)))
        self.cases = Margin(plus, minus, np.nextafter(lead, np.inf))

    def are_met(self, rows: Any, outcomes: Any) -> Bools:
        return self._within.is_passed(self.expected[rows], outcomes)


class Broken(Goals):
    """The outcome is 1 where a property is broken. A margin's `plus` is the number of a case."""

    def __init__(self, n_cases: int, rows: Ints) -> None:
        self.expected = np.zeros(len(rows), dtype=np.intp)
        self.cases = Margin(*np.tile(np.arange(n_cases), (3, len(rows), 1)))

    def are_met(self, rows: Any, outcomes: Any) -> Bools:
        return np.asarray(outcomes == 1)


def class_pair(contest: Contest, label: Any, rival: Any) -> Margin:
    """Reaches zero wherever the rival displaces the label."""
    return Margin(*contest.sides(label, rival), contest.lead[label, rival])
