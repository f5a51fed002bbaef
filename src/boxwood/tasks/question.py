"""A question is models, a region and a property."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boxwood.arrays import Ints
from boxwood.errors import InputError
from boxwood.model.model import Model
from boxwood.region.reading import LabelledRegion, region_around, region_between
from boxwood.region.region import Region
from boxwood.search.properties import Property, stability_of


@dataclass(frozen=True, eq=False)
class Question:
    region: Region
    asked: Property

    @classmethod
    def of_stability(cls, rows: LabelledRegion, within: Any = None, target: Any = None) -> "Question":
        """Does each row keep its label in its box, or its score stay `within` an amount?"""
        return cls(rows.region, stability_of(rows.model, rows.labels, within, target, len(rows.region)))

    @property
    def model(self) -> Model:
        return self.asked.model

    def take(self, rows: Ints) -> "Question":
        return Question(self.region.take(rows), self.asked.take(rows))

    def at_radius(self, radius: float, norm: float = np.inf) -> "Question":
        return replace(self, region=self.region.at_radius(radius, norm))


def rows_or_bounds(
    model: Any,
    lower: Any,
    upper: Any,
    labels: Any,
    epsilon: Any,
    moves: Mapping[str, Any],
    unperturbed: Any = None,
) -> LabelledRegion:
    """For a call that takes either bounds, or rows in place of `lower`."""
    if upper is None and unperturbed is None:
        return region_around(model, lower, labels, epsilon, moves)
    if upper is None or epsilon is not None:
        raise InputError("give either rows and an `epsilon`, or `lower` and `upper` bounds")
    return region_between(model, lower, upper, labels, moves, unperturbed)
