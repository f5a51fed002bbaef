"""The part of a linear model that is not piecewise constant: weights times what steps make of a column."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import joblib
import numpy as np

from boxwood.arrays import Floats
from boxwood.model.recoding import Recoding
from boxwood.model.steps import Rescaling, Step, apply, edges

_ROUNDINGS_A_STEP, _ROUNDINGS_OF_A_CURVE = 4, 16
_TRIALS = np.pi * np.geomspace(1e-3, 1e3, 13)


@dataclass(frozen=True, eq=False)
class Chain:
    """The steps from a column to a feature."""

    steps: tuple[Step, ...] = ()

    def __call__(self, values: Floats) -> Floats:
        return apply(self.steps, values)

    @cached_property
    def is_affine(self) -> bool:
        return len(self._tail) == len(self._lines)

    @cached_property
    def line(self) -> tuple[float, float, float]:
        """The slope and intercept of the steps after the last curve, and the size of their constants."""
        return composed(self._tail)

    @cached_property
    def roundoff(self) -> float:
        """Rounding moves a feature by at most this share of its own size and twice that of the constants."""
        values, precision = _TRIALS, float(np.finfo(np.float64).eps)
        for step in self.steps:
            values = step(values)
            with np.errstate(all="ignore"):
                telling = values[values % 1 > 0]
                if len(telling) > 1 and (telling.astype(np.float32) == telling).all():
                    precision = float(np.finfo(np.float32).eps)
        return precision * (_ROUNDINGS_A_STEP * len(self._lines) + _ROUNDINGS_OF_A_CURVE)

    @cached_property
    def edges(self) -> Floats:
        """Between two of these, the feature only rises or only falls."""
        return np.zeros(0) if self.is_affine else edges(self.steps)

    @cached_property
    def key(self) -> str:
        return str(joblib.hash(self.steps)) if self._lines else ""

    @cached_property
    def _lines(self) -> list[Rescaling | None]:
        return [step.line for step in self.steps if step.function is not None]

    @cached_property
    def _tail(self) -> list[Rescaling]:
        tail: list[Rescaling] = []
        for line in self._lines:
            tail = [] if line is None else [*tail, line]
        return tail


def composed(lines: Sequence[Rescaling]) -> tuple[float, float, float]:
    """The slope and intercept of several lines in turn, and the size of the numbers that they add."""
    slope, intercept, size = 1.0, 0.0, 0.0
    for before, scale, after in lines:
        slope, intercept = slope * scale, (intercept + before) * scale + after
        size = (size + abs(before)) * abs(scale) + abs(after)
    return slope, intercept, size


@dataclass(frozen=True, eq=False)
class LinearTerm:
    column: int
    chain: Chain
    weights: Floats
    """One for each of the model's sums."""
    errors: Floats
    """The library's rounding moves each sum by at most this times the feature's size."""

    def after(self, *steps: Step) -> "LinearTerm":
        return replace(self, chain=Chain((*steps, *self.chain.steps)))

    def times(self, matrix: Floats) -> "LinearTerm":
        """The term for other sums, which are the present ones times this matrix."""
        return replace(self, weights=self.weights @ matrix, errors=self.errors @ np.abs(matrix))


Terms = tuple[LinearTerm, ...]


def on_columns(terms: Terms, place_of: Callable[[int], int]) -> Terms:
    return tuple(replace(term, column=place_of(term.column)) for term in terms)


def joined(terms: Sequence[LinearTerm]) -> Terms:
    """Terms of one feature become one, so that the feature can cancel in a difference of two sums."""
    by_feature: dict[tuple[int, str], LinearTerm] = {}
    for term in terms:
        if (same := by_feature.get(key := (term.column, term.chain.key))) is not None:
            term = replace(same, weights=same.weights + term.weights, errors=same.errors + term.errors)
        by_feature[key] = term
    return tuple(by_feature.values())


def with_terms(terms: Terms, rows: Floats, sums: Floats) -> tuple[Floats, Floats]:
    """The sums with the terms added, and how far the library's rounding of those may move them.

    They are added one by one, because a matrix product may round a row differently in another batch.
    """
    sums, errors = sums.astype(np.float64), np.zeros(sums.shape)
    with np.errstate(all="ignore"):
        for term in terms:
            feature = term.chain(rows[:, term.column])[:, None]
            sums += feature * term.weights
            errors += np.abs(feature) * term.errors
    return sums, errors


def cuts_for(terms: Terms, recoding: Recoding) -> Iterator[tuple[int, float]]:
    """Yield the columns and thresholds that leave each term monotone in each cell."""
    for term in terms:
        yield from ((term.column, edge) for edge in term.chain.edges)
        if term.column in recoding.switched:
            place = recoding.switched.index(term.column)
            yield int(recoding.switches[place]), 0.5
            yield from ((int(recoding.alternatives[place]), edge) for edge in term.chain.edges)
    read = {term.column for term in terms}
    for column, group in zip(recoding.group_columns, recoding.groups, strict=True):
        if read.intersection(group):
            yield from ((column, position + 0.5) for position in range(len(group) - 1))
