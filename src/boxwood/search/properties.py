"""What must hold of a region's inputs. A property owns its cases, its judgement by replay and its words."""

import numbers
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from boxwood.arrays import Array, Floats, Ints
from boxwood.data.names import listing, split_shares
from boxwood.data.reading import read_labels
from boxwood.errors import InputError
from boxwood.importers.forms import for_probabilities
from boxwood.model.columns import Unseen
from boxwood.model.model import Model
from boxwood.model.score import Score, prediction_of, probability_of, replayed, scored_classes
from boxwood.region.reading import require_classifier
from boxwood.search.goals import (
    ChangeToClass,
    FarPrediction,
    FarScore,
    Goals,
    OtherLabel,
    ScoreBetween,
    TargetClass,
    Within,
)

IS_BROKEN = np.array([False, True])
"""The outcomes of a property that is simply broken at an input, or not."""


class Property(ABC):
    model: Model
    labels: Ints | None = None
    """Each row's true class, by index, if those were given."""
    within: Within | None = None
    score: Score | None = None
    """Set if the outcomes are a classifier's probabilities, or any other score than its label."""
    inputs_read: tuple[int, ...] = ()
    """The columns that its conditions on a network speak of, after the outputs."""

    @property
    def outcome_names(self) -> Array | None:
        """What each outcome stands for; None if the outcomes are numbers."""
        return None if self.score else self.model.classes

    @property
    @abstractmethod
    def claim(self) -> str:
        """What verified rows are proved to do, in words that follow "they"."""

    @abstractmethod
    def goals(self, rows: Ints, contest: Any, sums: Floats, outcomes: Array) -> Goals:
        """What would break it in each of these rows, given their sums and outcomes before any change."""

    def judge(self, inputs: Floats, unseen: Unseen | None) -> Array:
        """Each encoded input's outcome, from the user's own object if there is one."""
        if self.score is None:
            return self.model.replay(inputs, unseen)
        return replayed(self.model, self.score, inputs, unseen)

    def of(self, model: Model) -> Self:
        """The same property of another form of its model."""
        score = self.score and (
            prediction_of(model) if model.classes is None else probability_of(model, self.score.target)
        )
        return replace(self, model=model, **({"score": score} if score else {}))  # type: ignore[type-var]

    def take(self, rows: Ints) -> Self:
        """The property for these rows alone."""
        return self


@dataclass(frozen=True, eq=False)
class KeepsLabel(Property):
    """Without labels, each row keeps its own prediction."""

    model: Model
    labels: Ints | None = None

    @property
    def claim(self) -> str:
        return f"keep their {'predicted' if self.labels is None else 'true'} label"

    def goals(self, rows: Ints, contest: Any, sums: Floats, outcomes: Array) -> Goals:
        return OtherLabel(self.labels, rows, contest, sums, outcomes)

    def take(self, rows: Ints) -> Self:
        return replace(self, labels=None if self.labels is None else self.labels[rows])


@dataclass(frozen=True, eq=False)
class AvoidsClass(Property):
    """No input of a row gets that row's target class."""

    model: Model
    targets: Ints
    labels: Ints | None = None

    @property
    def claim(self) -> str:
        return "never get the target class"

    def goals(self, rows: Ints, contest: Any, sums: Floats, outcomes: Array) -> Goals:
        return TargetClass(self.targets, self.labels, rows, contest, sums, outcomes)

    def depths(self, outcomes: Floats) -> Floats:
        """Return 0 for the outcomes that break it, and -1 for the others."""
        return np.where(outcomes == self.targets, 0.0, -1.0)

    def take(self, rows: Ints) -> Self:
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, targets=self.targets[rows], labels=labels)


class NeverChangesTo(AvoidsClass):
    """The same, for the rows that should not have that class."""

    @property
    def claim(self) -> str:
        return "never change to the target class"

    def goals(self, rows: Ints, contest: Any, sums: Floats, outcomes: Array) -> Goals:
        return ChangeToClass(self.targets, self.labels, rows, contest, sums, outcomes)


@dataclass(frozen=True, eq=False)
class AvoidsScores(Property):
    """No input's score lies in a closed interval."""

    model: Model
    low: float
    high: float
    score: Score = field()

    @property
    def claim(self) -> str:
        return f"never get a {self.score.name} from {self.low:g} to {self.high:g}"

    def goals(self, rows: Ints, contest: Any, sums: Floats, outcomes: Array) -> Goals:
        return ScoreBetween(self.score, self.low, self.high, self.model.n_outputs, outcomes)

    def depths(self, outcomes: Floats) -> Floats:
        """Return how far inside the interval each score lies; a negative number if it lies outside."""
        return np.asarray(np.minimum(outcomes - self.low, self.high - outcomes))


@dataclass(frozen=True, eq=False)
class StaysWithin(Property):
    model: Model
    within: Within | None
    score: Score | None = None

    @property
    def claim(self) -> str:
        return f"keep their {self.score.name if self.score else 'prediction'} within {self.within}"

    def goals(self, rows: Ints, contest: Any, sums: Floats, outcomes: Array) -> Goals:
        assert self.within is not None
        if self.score is not None:
            return FarScore(self.within, self.score, self.model.n_outputs, outcomes)
        return FarPrediction(self.within, self.model.link, sums, outcomes)


def stability_of(
    model: Model, labels: Ints | None, within: Any, target: Any = None, n_rows: int = 0
) -> Property:
    """A classifier keeps its label or never changes to `target`. With `within`, a score stays that near."""
    if (amount := read_within(model, within)) is None:
        if target is None:
            return KeepsLabel(model, labels)
        return NeverChangesTo(model, read_targets(model, target, n_rows), labels)
    if model.classes is None and target is None:
        return StaysWithin(model, amount)
    model = for_probabilities(model)
    return StaysWithin(model, amount, probability_of(model, class_of_a_probability(model, target)))


def read_targets(model: Model, target: Any, n_rows: int) -> Ints:
    """Return the index of one class for all rows, or of one a row."""
    return read_labels(target if np.ndim(target) else [target] * n_rows, require_classifier(model), n_rows)


def class_of_a_probability(model: Model, target: Any) -> int:
    """Return the index of the target, which is the second of two classes by default."""
    classes = require_classifier(model).tolist()
    if target is None:
        if scored_classes(model) > 2:
            raise InputError("with more than two classes, say whose probability is meant with `target`")
        return 1
    if model.has_grades:
        raise InputError("a grade has no probability of its own; leave out `target`")
    if np.ndim(target) or target not in classes:
        raise InputError(f"target={target!r} is not one of the model's classes, {listing(classes)}")
    return int(classes.index(target))


def read_within(model: Model, within: Any) -> Within | None:
    if within is None:
        require_classifier(model)
        return None
    return parse_within(within)


def parse_within(within: Any) -> Within:
    amount, is_share = split_shares(within)
    if isinstance(amount, bool) or not (isinstance(amount, numbers.Real) and 0 <= float(amount) < np.inf):
        raise InputError(f"within must be a number of zero or more, or a share such as '3%', not {within!r}")
    return Within(float(amount), bool(is_share))
