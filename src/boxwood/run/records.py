"""What a run keeps about its rows. Every field has one entry a row."""

from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.search.attempt import PRESOLVE, Effort

VERIFIED, VIOLATED, UNPROVEN = "verified", "violated", "unproven"
NOT_REACHED = "interrupted"
SIZE_MEASURES = ("variables", "constraints", "nonzeros")


@dataclass(eq=False)
class Records:
    backend: Array
    reason: Array
    """Why a row is undecided; empty for the others."""
    seconds: Floats
    encode_seconds: Floats
    solve_seconds: Floats
    variables: Ints
    constraints: Ints
    nonzeros: Ints

    def take(self, rows: Any) -> Self:
        return replace(self, **{name: values[rows] for name, values in vars(self).items()})

    def put(self, rows: Ints, records: Self) -> None:
        for name, values in vars(records).items():
            getattr(self, name)[rows] = values

    def charge(self, row: int, effort: Effort, seconds: float) -> None:
        self.backend[row] = effort.backend
        self.seconds[row] += seconds
        self.encode_seconds[row] += effort.encode_seconds
        self.solve_seconds[row] += effort.solve_seconds
        for measure in SIZE_MEASURES:
            getattr(self, measure)[row] = effort.size.get(measure, 0)


def _blank_effort(count: int, reached: bool) -> list[Array]:
    words = (PRESOLVE, "") if reached else ("", NOT_REACHED)
    return [
        *(np.full(count, w, dtype=object) for w in words),
        *np.zeros((3, count)),
        *np.zeros((3, count), int),
    ]


@dataclass(eq=False)
class Examples(Records):
    """Bounds on the distance to an input that breaks the property. To a verdict, all of the box is at 0."""

    lower: Floats
    upper: Floats
    label: Array
    prediction: Array
    example_label: Array
    example: Floats
    """Encoded; NaN where there is none."""

    @classmethod
    def blank(cls, count: int, n_columns: int, *, reached: bool, are_numbers: bool = False) -> Self:
        """An outcome that is not known is -1 for a class, and NaN for a regressor's number."""
        bounds, outcomes = (
            (np.zeros(count), np.full(count, np.inf)),
            np.full((3, count), np.nan if are_numbers else -1),
        )
        return cls(*_blank_effort(count, reached), *bounds, *outcomes, np.full((count, n_columns), np.nan))  # type: ignore[call-arg]

    @property
    def has_example(self) -> Bools:
        return self.upper < np.inf

    def changed(self, before: Floats) -> Bools:
        """The values in which each example differs from its row."""
        differs = (before != self.example) & ~(np.isnan(before) & np.isnan(self.example))
        return np.asarray(differs & self.has_example[:, None])

    def verdicts(self) -> Array:
        return np.where(self.has_example, VIOLATED, np.where(self.lower == np.inf, VERIFIED, UNPROVEN))


@dataclass(eq=False)
class Ranges(Records):
    """The first three are rows x ends (lowest, highest) x outputs."""

    bounds: Floats
    reached: Floats
    inputs: Floats
    at_anchor: Floats

    @classmethod
    def blank(cls, count: int, n_outputs: int, n_columns: int, *, reached: bool) -> Self:
        shapes = ((count, 2, n_outputs), (count, 2, n_outputs, n_columns), (count, n_outputs))
        bounds = np.tile([[-np.inf], [np.inf]], (count, 1, n_outputs))
        return cls(*_blank_effort(count, reached), bounds, *(np.full(shape, np.nan) for shape in shapes))  # type: ignore[call-arg]


class Witnesses(NamedTuple):
    """For one row, each kept as the values in which it differs from the row."""

    columns: Ints
    """The one that each shows to be needed."""
    outcomes: Array
    places: tuple[Ints, ...]
    values: Floats

    @classmethod
    def of(cls, columns: Ints, inputs: Floats, row: Floats, outcomes: Array) -> Self:
        places = np.nonzero((inputs != row) & ~(np.isnan(inputs) & np.isnan(row)))
        return cls(columns, outcomes, tuple(place.astype(np.int32) for place in places), inputs[places])

    def inputs(self, row: Floats) -> Floats:
        inputs = np.tile(row, (len(self.columns), 1))
        inputs[self.places] = self.values
        return inputs


@dataclass(eq=False)
class Reasons(Records):
    kept: Bools
    minimal: Bools
    size: Ints
    lower: Ints
    """No reason is smaller."""
    prediction: Floats
    witnesses: Array

    @classmethod
    def blank(cls, count: int, n_columns: int, *, reached: bool) -> Self:
        kept, minimal = np.ones((count, n_columns), dtype=bool), np.zeros(count, dtype=bool)
        own = (
            kept,
            minimal,
            np.full(count, n_columns),
            np.zeros(count, int),
            np.full(count, np.nan),
            np.full(count, None),
        )
        return cls(*_blank_effort(count, reached), *own)  # type: ignore[call-arg]


Kind = TypeVar("Kind", bound=Records)


class Finished(NamedTuple, Generic[Kind]):
    rows: Ints
    records: Kind
