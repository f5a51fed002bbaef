"""What must hold of a region's inputs. A property owns its cases, its judgement by replay and its words."""

import numbers
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from boxwood.arrays import Array, Floats, Ints
from boxwood.data.names import split_shares
from boxwood.errors import InputError
from boxwood.model.columns import Unseen
from boxwood.model.model import Model
from boxwood.region.reading import require_classifier
from boxwood.search.goals import FarPrediction, Goals, OtherLabel, TargetClass, Within

IS_BROKEN = np.array([False, True])
"""The outcomes of a property that is simply broken at an input, or not."""


class Property(ABC):
    model: Model
    labels: Ints | None = None
    """Each row's true class, by index, if those were given."""
    within: Within | None = None
    inputs_read: tuple[int, ...] = ()
    """The columns that its conditions on a network speak of, after the outputs."""

    @property
    def outcome_names(self) -> Array | None:
        """What each outcome stands for; None if the outcomes are a regressor's numbers."""
        return self.model.classes

    @property
    @abstractmethod
    def claim(self) -> str:
        """What verified rows are proved to do, in words that follow "they"."""

    @abstractmethod
    def goals(self, rows: Ints, contest: Any, sums: Floats, outcomes: Array) -> Goals:
        """What would break it in each of these rows, given their sums and outcomes before any change."""

    def judge(self, inputs: Floats, unseen: Unseen | None) -> Array:
        """Each encoded input's outcome, from the user's own object if there is one."""
        return self.model.replay(inputs, unseen)

    def of(self, model: Model) -> Self:
        """The same property of another form of its model."""
        return replace(self, model=model)  # type: ignore[type-var]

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

    def take(self, rows: Ints) -> Self:
        labels = None if self.labels is None else self.labels[rows]
        return replace(self, targets=self.targets[rows], labels=labels)


@dataclass(frozen=True, eq=False)
class StaysWithin(Property):
    model: Model
    within: Within | None

    @property
    def claim(self) -> str:
        return f"keep their prediction within {self.within}"

    def goals(self, rows: Ints, contest: Any, sums: Floats, outcomes: Array) -> Goals:
        assert self.within is not None
        return FarPrediction(self.within, self.model.link, sums, outcomes)


def stability_of(model: Model, labels: Ints | None, within: Any) -> Property:
    """A classifier keeps its label, and a regressor's prediction stays within an amount."""
    amount = read_within(model, within)
    return KeepsLabel(model, labels) if amount is None else StaysWithin(model, amount)


def read_within(model: Model, within: Any) -> Within | None:
    if within is None:
        require_classifier(model)
        return None
    if model.classes is not None:
        raise InputError(f"`within` is for a regressor, and this {model.kind} is a classifier")
    return parse_within(within)


def parse_within(within: Any) -> Within:
    amount, is_share = split_shares(within)
    if isinstance(amount, bool) or not (isinstance(amount, numbers.Real) and 0 <= float(amount) < np.inf):
        raise InputError(f"within must be a number of zero or more, or a share such as '3%', not {within!r}")
    return Within(float(amount), bool(is_share))
