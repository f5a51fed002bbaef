"""What a run keeps about its rows. Every field has one entry a row."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.run.changes import Changes
from boxwood.search.attempt import PRESOLVE, Effort

VERIFIED, VIOLATED, UNPROVEN = "verified", "violated", "unproven"
NOT_REACHED = "interrupted"
SIZE_MEASURES = ("variables", "constraints", "nonzeros")


def overall(verdicts: Iterable[str]) -> str:
    """The verdict on a whole, from those on its parts."""
    found = set(verdicts)
    return VIOLATED if VIOLATED in found else UNPROVEN if UNPROVEN in found else VERIFIED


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
        """The reason comes last, so that rows which Ctrl-C leaves half stored still count as not reached."""
        for name in sorted(vars(records), key=lambda name: name == "reason"):
            getattr(self, name)[rows] = getattr(records, name)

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
    """Encoded; NaN where there is none. Only finished rows carry it: a result keeps `Changes` instead."""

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

    def verdicts(self) -> Array:
        return np.where(self.has_example, VIOLATED, np.where(self.lower == np.inf, VERIFIED, UNPROVEN))


@dataclass(eq=False)
class Ranges(Records):
    """The first three are rows x ends (lowest, highest) x outputs."""

    bounds: Floats
    reached: Floats
    inputs: Changes
    at_anchor: Floats

    @classmethod
    def blank(cls, count: int, n_outputs: int, *, reached: bool) -> Self:
        bounds = np.tile([[-np.inf], [np.inf]], (count, 1, n_outputs))
        own = (
            bounds,
            np.full_like(bounds, np.nan),
            Changes.none(*bounds.shape),
            np.full((count, n_outputs), np.nan),
        )
        return cls(*_blank_effort(count, reached), *own)  # type: ignore[arg-type,call-arg]


class Witnesses(NamedTuple):
    """Those of one row."""

    columns: Ints
    """The one that each shows to be needed."""
    outcomes: Array
    inputs: Changes


@dataclass(eq=False)
class Reasons(Records):
    kept: Array
    """One bit a column, packed."""
    minimal: Bools
    size: Ints
    lower: Ints
    """No reason is smaller."""
    prediction: Floats
    witnesses: Array

    @classmethod
    def blank(cls, count: int, n_columns: int, *, reached: bool) -> Self:
        kept, minimal = (
            np.tile(np.packbits(np.ones(n_columns, dtype=bool)), (count, 1)),
            np.zeros(count, dtype=bool),
        )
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
