"""Finds what a pipeline makes of each category and each bin, by running it on them."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.arrays import Bools, Floats
from boxwood.errors import ModelError
from boxwood.importers.chains import check_by
from boxwood.importers.sklearn.features import DERIVED, Feature
from boxwood.model.columns import FIRST_CATEGORY_CODE, MISSING_CODE, Column, are_booleans, library_input
from boxwood.model.floats import moderate_value_between
from boxwood.model.model import Model
from boxwood.model.steps import edges
from boxwood.quiet import quietly

_FAR_OUT = 1e18


class Lookup(NamedTuple):
    """A feature's value up to each cut in its column, above them all, and last, at a gap."""

    cuts: Floats
    values: Floats
    is_absent: Bools
    """Where sparse features leave it out."""


class _Level(NamedTuple):
    """A place in a column's lookups: a category, an interval, an unseen value or a gap."""

    column: int
    place: int


def tabulate(
    transform: Callable[[Any], Any],
    columns: list[Column],
    features: list[Feature],
    inner: Model,
    known_numbers: Mapping[int, float],
) -> tuple[tuple[Column, ...], dict[int, Lookup]]:
    """The columns, knowing which of their values the model accepts, and a lookup for some features.

    `known_numbers` has a number that its encoders know for each encoded column that stays a number.
    """
    coded = [index for index, column in enumerate(columns) if column.categories is not None]
    positions: dict[int, list[int]] = {index: [] for index in coded if columns[index].passed_as != "given"}
    for position, feature in enumerate(features):
        index = feature.column
        if index != DERIVED and (feature.is_encoded or columns[index].categories is not None):
            positions.setdefault(index, []).append(position)
    needs_a_table = any(
        c.dtype is None if c.passed_as == "given" else c.recognises and not c.categories for c in columns
    )
    if not needs_a_table and any(columns[index].categories == () for index in positions):
        raise ModelError("the pipeline encodes a column that had only gaps in training; drop that column")
    table = _Tabulation(transform, columns, features, positions, inner)
    if not positions or needs_a_table:
        return tuple(columns), table.lookups
    table.fill(known_numbers)
    described = [table.described(i) if i in positions else column for i, column in enumerate(columns)]
    if any(new.categories != old.categories for new, old in zip(described, columns, strict=True)):
        return tabulate(transform, described, features, inner, known_numbers)  # the codes have changed
    return tuple(described), table.lookups


class _Tabulation:
    """Each feature depends on one column, so one table can run through all columns' levels at once."""

    def __init__(
        self,
        transform: Callable[[Any], Any],
        columns: list[Column],
        features: list[Feature],
        positions: dict[int, list[int]],
        inner: Model,
    ) -> None:
        self._transform, self._columns, self._positions, self._inner = transform, columns, positions, inner
        self._cuts = {i: _cuts(columns[i], [features[j] for j in made]) for i, made in positions.items()}
        self._levels = {i: _levels(columns[i], cuts) for i, cuts in self._cuts.items()}
        self._is_accepted = {i: np.zeros(len(levels), dtype=bool) for i, levels in self._levels.items()}
        self._unseen = {i: [columns[i].unseen_value()] for i in positions if columns[i].categories}
        self._usual_row = np.zeros(len(columns))
        self.lookups = {
            position: Lookup(cuts, np.zeros(len(cuts) + 2), np.zeros(len(cuts) + 2, dtype=bool))
            for index, cuts in self._cuts.items()
            for position in positions[index]
        }

    def fill(self, known_numbers: Mapping[int, float]) -> None:
        self._find_a_usual_row(known_numbers)
        usual, gaps, unseen = list[_Level](), list[_Level](), list[_Level]()
        for index, levels in self._levels.items():
            if (column := self._columns[index]).categories is None:
                *places, gap = [*np.flatnonzero(column.takes(levels[:-1])).tolist(), len(levels) - 1]
                gaps += [_Level(index, gap)] if column.accepts_missing else []
            else:
                places = list(range(FIRST_CATEGORY_CODE, column.n_codes - 1))
                gaps += [_Level(index, MISSING_CODE), _Level(index, len(levels) - 1)]
                unseen.append(_Level(index, column.n_codes - 1))
            usual += [_Level(index, place) for place in places]
        for levels_alike in (usual, gaps, unseen):
            self._run_accepted(levels_alike)

    def described(self, index: int) -> Column:
        column, is_accepted = self._columns[index], self._is_accepted[index]
        if column.categories is None:
            column = column.refusing(np.append(self._cuts[index], np.inf), ~is_accepted[:-1])
            return replace(column, accepts_missing=bool(is_accepted[-1]))
        takes_others = bool(is_accepted[-2])
        return replace(
            column,
            categories=tuple(itertools.compress(column.categories, is_accepted[FIRST_CATEGORY_CODE:])),
            accepts_missing=bool(is_accepted[MISSING_CODE]),
            accepts_unseen=column.accepts_unseen and takes_others,
            stores_categories=column.stores_categories or not takes_others,
            names_all_categories=column.names_all_categories
            and not (column.is_also_a_number and takes_others and not are_booleans(column.categories)),
        )

    def _find_a_usual_row(self, known_numbers: Mapping[int, float]) -> None:
        """An encoder may refuse a bin that was empty in training, but the outermost ones never were."""
        failure = None
        for number in (1.0, -_FAR_OUT, _FAR_OUT):
            self._usual_row = np.array([_typical(column, number) for column in self._columns])
            self._usual_row[list(known_numbers)] = list(known_numbers.values())
            try:
                self._run([])
            except (TypeError, ValueError) as error:
                failure = failure or error
            else:
                return
        raise ModelError(f"the pipeline fails on its own categories: {failure}") from failure

    def _run_accepted(self, levels: list[_Level]) -> None:
        """A step that refuses one level refuses the whole table, so halving finds those that it takes."""
        try:
            self._run(levels)
        except ModelError:
            raise
        except (TypeError, ValueError):
            columns = sorted({level.column for level in levels})
            if len(columns) > 1:  # the levels of one kind mostly fail in every column, or in none
                parts = [[level for level in levels if level.column == index] for index in columns]
            else:
                parts = [levels[: len(levels) // 2], levels[len(levels) // 2 :]] if len(levels) > 1 else []
            for part in parts:
                self._run_accepted(part)

    def _run(self, levels: list[_Level]) -> None:
        places: dict[int, list[int]] = {}
        for index, place in levels:
            places.setdefault(index, []).append(place)
        # The last row is the usual one, so that no column holds only gaps or strangers.
        rows = np.tile(self._usual_row, (1 + max(map(len, places.values()), default=1), 1))
        for index, chosen in places.items():
            rows[: len(chosen), index] = self._levels[index][chosen]
        with quietly():
            output = self._transform(library_input(self._columns, rows, self._unseen))
        for index, chosen in places.items():
            positions, is_accepted = self._positions[index], np.ones(len(chosen), dtype=bool)
            values = feature_values(output, positions, self._inner)[: len(chosen)]
            is_absent = absent_entries(output, positions)[: len(chosen)]
            for position, feature_is, feature_is_absent in zip(positions, values.T, is_absent.T, strict=True):
                self.lookups[position].values[chosen] = feature_is
                self.lookups[position].is_absent[chosen] = feature_is_absent
                is_accepted &= self._inner.columns[position].takes(feature_is)
            self._is_accepted[index][chosen] = is_accepted


def _cuts(column: Column, features: list[Feature]) -> Floats:
    """No interval between them holds both a value that some step refuses and one that it takes."""
    if column.categories is not None:
        return np.arange(column.n_codes - 1) + 0.5
    chains = {feature.steps for feature in features} | {(check_by(column),)}
    return np.unique(np.concatenate([edges(steps) for steps in chains]))


def _levels(column: Column, cuts: Floats) -> Floats:
    """An encoded value for each place in the column's lookups. In an interval, a moderate inner one."""
    if column.categories is not None:
        return np.append(np.arange(column.n_codes, dtype=np.float64), MISSING_CODE)
    with np.errstate(over="ignore"):
        bottoms, tops = np.append(-np.inf, np.nextafter(cuts, np.inf)), np.append(cuts, np.inf)
    return np.append(moderate_value_between(bottoms, tops), np.nan)


def _typical(column: Column, number: float) -> float:
    if column.categories is None:
        return float(column.accepted(np.array([number]))[0])
    return FIRST_CATEGORY_CODE if column.categories else MISSING_CODE


def feature_values(output: Any, positions: Sequence[int], inner: Model) -> Floats:
    """Some features of the transformed rows, encoded as the model reads them."""
    if sparse.issparse(output):
        table = output.tocsc()[:, positions].toarray()
    elif hasattr(output, "iloc"):
        table = output.iloc[:, positions].astype(object).to_numpy(na_value=np.nan)
    else:
        table = np.asarray(output)[:, positions]
    values = np.empty(table.shape)
    for place, position in enumerate(positions):
        column, cells = inner.columns[position], table[:, place]
        if column.categories is None:
            values[:, place] = np.where(pd.isna(cells), np.nan, cells)
            continue
        code_of = {value: code for code, value in enumerate(column.categories, FIRST_CATEGORY_CODE)}
        if column.passed_as == "codes" and any(value % 1 > 0 for value in cells):
            raise ModelError(
                "the pipeline passes fractions to a column that its model takes as category codes"
            )
        values[:, place] = [MISSING_CODE if pd.isna(v) else code_of.get(v, len(code_of) + 1) for v in cells]
    return values


def absent_entries(output: Any, positions: Sequence[int]) -> Bools:
    """The entries of these features that the transformed rows leave out, if they are sparse."""
    is_absent = np.full((output.shape[0], len(positions)), sparse.issparse(output))
    if sparse.issparse(output):
        is_absent[output.tocsc()[:, positions].tocoo().coords] = False
    return is_absent
