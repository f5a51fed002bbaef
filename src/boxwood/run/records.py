"""What a run keeps about its rows. Every field has one entry a row."""

from collections.abc import Iterable
from dataclasses import dataclass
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
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})

    def put(self, rows: Ints, records: Self) -> None:
        """The reason comes last, so that rows which Ctrl-C leaves half stored still count as not reached."""
        for name, values in vars(records).items():
            if name != "reason":
                getattr(self, name)[rows] = values
        self.reason[rows] = records.reason

    def charge(self, row: int, effort: Effort, seconds: float) -> None:
        self.backend[row] = effort.backend
        self.seconds[row] += seconds
        self.encode_seconds[row] += effort.encode_seconds
        self.solve_seconds[row] += effort.solve_seconds
        for measure in SIZE_MEASURES:
            getattr(self, measure)[row] = effort.size.get(measure, 0)


def _blank_effort(count: int, reached: bool) -> dict[str, Any]:
    backend, reason = (PRESOLVE, "") if reached else ("", NOT_REACHED)
    words = {"backend": np.full(count, backend, dtype=object), "reason": np.full(count, reason, dtype=object)}
    times = {name: np.zeros(count) for name in ("seconds", "encode_seconds", "solve_seconds")}
    return words | times | {name: np.zeros(count, int) for name in SIZE_MEASURES}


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
        unknown = np.nan if are_numbers else -1
        return cls(
            **_blank_effort(count, reached),
            **{name: np.full(count, unknown) for name in ("label", "prediction", "example_label")},
            lower=np.zeros(count),
            upper=np.full(count, np.inf),
            example=np.full((count, n_columns), np.nan),
        )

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
        return cls(
            **_blank_effort(count, reached),
            bounds=bounds,
            reached=np.full_like(bounds, np.nan),
            inputs=Changes.none(*bounds.shape),
            at_anchor=np.full((count, n_outputs), np.nan),
        )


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
    widened: Array
    """None, or by field the `Extent` that it may hold."""
    widest: Bools

    @classmethod
    def blank(cls, count: int, n_columns: int, *, reached: bool) -> Self:
        return cls(
            **_blank_effort(count, reached),
            kept=np.tile(np.packbits(np.ones(n_columns, dtype=bool)), (count, 1)),
            minimal=np.zeros(count, dtype=bool),
            size=np.full(count, n_columns),
            lower=np.zeros(count, int),
            prediction=np.full(count, np.nan),
            witnesses=np.full(count, None),
            widened=np.full(count, None),
            widest=np.zeros(count, dtype=bool),
        )


@dataclass(eq=False)
class Parts(Records):
    """Those of a question about a whole domain."""

    answer: Array
    """Objects."""

    @classmethod
    def blank(cls, answers: list[Any], *, reached: bool) -> Self:
        return cls(**_blank_effort(len(answers), reached), answer=np.fromiter(answers, dtype=object))


Kind = TypeVar("Kind", bound=Records)


class Finished(NamedTuple, Generic[Kind]):
    rows: Ints
    records: Kind
