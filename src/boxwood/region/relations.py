"""Notices that a column of a named table is the ratio, product, sum or difference of two others.

To move one of the three while the others stay would prove something about inputs that cannot occur.
"""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from boxwood.arrays import Bools, Floats, Ints
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.formulas.parser import spelled
from boxwood.model.columns import loose_name, numpy_dtype_of
from boxwood.model.model import Model
from boxwood.region.region import Region

MOST_COLUMNS, LEAST_ROWS = 300, 8
_SAMPLE, _MOST_PROBES = 256, 32
_WRITTEN, _FLOAT32 = 1e-12, 5e-7
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d., ]*(e[-+]?\d+)?")
_FORMS = {np.add: (("+", np.add), ("-", np.subtract)), np.multiply: (("*", np.multiply), ("/", np.divide))}


def refuse_unstated_relations(model: Model, table: Table, region: Region) -> None:
    frame = table.container.frame
    if frame is None or len(table) < LEAST_ROWS or model.independent is None:
        return
    index_at = {place: index for index, place in enumerate(table.places) if place is not None}
    places = _places_of_numbers(table, frame, index_at)
    stated_ones = np.flatnonzero(table.derived).tolist()
    indices = [*map(index_at.get, places), *stated_ones]
    if not 3 <= len(indices) <= MOST_COLUMNS:
        return
    numbers, formulas = frame.iloc[:, places], dict[str, str]()
    if stated_ones:
        numbers = numbers.assign(**{str(table.names[i]): table.values[:, i] for i in stated_ones})
    constrained = {index for each in region.choices.constraints for index in each.term.columns()}
    for ways in _relations(numbers, np.array([index is not None for index in indices])):
        members = [index for place in ways[0].columns if (index := indices[place]) is not None]
        sources = {i for index in members for i in _sources_of(table, index)}
        if len(members) == 3 and any(
            table.derived[i] and {*_sources_of(table, i)} == sources for i in members
        ):
            continue  # it only says again what was stated
        for way in ways:  # whole numbers do not show which of the three was made
            name, index = str(numbers.columns[way.columns[0]]), indices[way.columns[0]]
            is_read = index is not None and (table.used[index] or index in constrained)
            is_open = is_read and not table.derived[index]
            if is_open and loose_name(name) not in model.independent:
                is_named = not sources.isdisjoint(region.moves_unread)
                if is_named or any(block.has_room()[:, list(sources)].any() for block in region.blocks()):
                    if not table.used[index]:
                        raise InputError(
                            f"column {name!r} is {way.text} in every row, and would not follow them; write "
                            f"({way.text}) in the condition in its place, or if they are independent, "
                            "load the model with derived={}, or --independent"
                        )
                    formulas.setdefault(name, way.text)
                break
    if formulas:
        name, text = next(iter(formulas.items()))
        stated = {column.name: column.formula.text for column in table.columns if column.formula}
        raise InputError(
            f"column {name!r} is {text} in every row, so to move one of them alone says nothing about real "
            f"cases. State it: load_model(..., derived={stated | formulas}), or --derived '{name}={text}'. "
            + (
                f"If it is independent, add {name!r}: None"
                if stated
                else "If they are independent, give derived={}, or --independent"
            )
        )


def _places_of_numbers(table: Table, frame: pd.DataFrame, index_at: dict[int, int]) -> list[int]:
    """Of the raw columns. Those of a file that the model does not read come as text."""
    kinds, places = table.container.kinds, []
    first_rows = frame.iloc[:LEAST_ROWS].to_numpy(object) if "O" in kinds else np.empty((0, len(kinds)))
    for place, kind in enumerate(kinds):
        index = index_at.get(place)
        if kind == "O" and (index is None or table.ignored[index]):
            holds_numbers = any(_NUMBER.fullmatch(str(value)) for value in first_rows[:, place])
        else:
            holds_numbers = kind in "iuf" and (index is None or not table.derived[index])
        if holds_numbers:
            places.append(place)
    return places


def _sources_of(table: Table, index: int) -> list[int]:
    formula = table.columns[index].formula
    return list(formula.term.columns()) if formula else [index]


class _Way(NamedTuple):
    columns: tuple[int, int, int]
    """The positions of the derived column and of its inputs."""
    text: str


def _relations(frame: pd.DataFrame, is_the_models: Bools) -> Iterator[list[_Way]]:
    """Yield, for each three related columns, the ways to derive one that fit best, the last column first."""
    share = _FLOAT32 if any(numpy_dtype_of(dtype) == np.float32 for dtype in frame.dtypes) else _WRITTEN
    rows = np.unique(np.linspace(0, len(frame) - 1, _SAMPLE).astype(np.intp))
    sample = _as_numbers(frame.iloc[rows])
    if len(rows) < len(frame) and len(rare := np.flatnonzero(_n_distinct(sample) < LEAST_ROWS)):
        sample = np.vstack([sample, _as_numbers(frame.iloc[_rows_that_vary(frame.iloc[:, rare])])])
    usable = _varied_and_distinct(sample, is_the_models)
    for operation, forms in _FORMS.items():
        for triple in usable[_candidates(sample[:, usable], operation, share)].tolist():
            values = dict(zip(triple, _as_numbers(frame.iloc[:, triple]).T, strict=True))
            first, second, result = triple
            ways = [
                (result, forms[0], first, second),
                (first, forms[1], result, second),
                (second, forms[1], result, first),
            ]
            fits = [
                _fit(values[out], function, values[a], values[b], share) for out, (_, function), a, b in ways
            ]
            # A way that is right to the last bit is how it was made. Decimals, such as cents, show none.
            if max(fits) >= 0:
                names = {place: spelled(frame.columns[place]) for place in triple}
                best = itertools.compress(ways, np.greater_equal(fits, 1 if max(fits) == 1 else 0))
                found = (_Way((out, a, b), f"{names[a]} {sign} {names[b]}") for out, (sign, _), a, b in best)
                yield sorted(found, reverse=True)


def _as_numbers(frame: pd.DataFrame) -> Floats:
    """In a column of text, any word that is no number is a gap."""
    is_text = [not pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes]
    frame = frame.copy(deep=False) if any(is_text) else frame
    for place in np.flatnonzero(is_text).tolist():
        words = frame.iloc[:, place].astype(object).map(str)
        groups_by_comma = words.str.contains(r",.*[.,]").any()
        groups_by_point = words.str.contains(r"\..*[.,]").any()
        words = words.str.replace("," if groups_by_comma else "." if groups_by_point else " ", "")
        words = words.str.replace(",", ".")
        frame.isetitem(place, pd.to_numeric(words, errors="coerce").to_numpy(np.float64, na_value=np.nan))
    return np.asarray(frame.to_numpy(np.float64, na_value=np.nan))


def _n_distinct(values: Floats) -> Ints:
    in_order = np.sort(values, axis=0)
    return np.asarray(1 + (in_order[1:] > in_order[:-1]).sum(axis=0))


def _rows_that_vary(frame: pd.DataFrame) -> Ints:
    """Return a few rows with different values for each column, which an even sample may have missed."""
    rows = [np.zeros(0, dtype=np.intp)]
    for _, column in frame.items():
        if column.dtype.kind != "b" and len(firsts := np.flatnonzero(~column.duplicated())) > 2:
            rows.append(firsts[:LEAST_ROWS])
    return np.unique(np.concatenate(rows))


def _varied_and_distinct(sample: Floats, is_the_models: Bools) -> Ints:
    """Leave out constants and dummies. Of equal columns keep the first, or the model's own."""
    is_varied = _n_distinct(sample) > 2
    least_wanted_first = np.argsort(~is_the_models, kind="stable")[::-1].tolist()
    first_of_its_kind = {sample[:, index].tobytes(): index for index in least_wanted_first}
    return np.array(sorted(i for i in first_of_its_kind.values() if is_varied[i]), dtype=np.intp)


def _candidates(sample: Floats, operation: np.ufunc, share: float) -> Ints:
    """Return the triples of columns in which the first two give the third, in all of the sample's rows.

    A few rows suggest them, among which any two columns have values that are neither 0 nor gaps.
    """
    is_telling = np.isfinite(sample) & (sample != 0)
    counted, found = is_telling.astype(np.float32), [np.zeros((0, 3), dtype=np.intp)]
    is_waiting = np.triu(counted.T @ counted > 0, 1)
    for _ in range(_MOST_PROBES):
        if not is_waiting.any():
            break
        row = int(((counted @ is_waiting) * counted).sum(axis=1).argmax())
        columns = np.flatnonzero(is_telling[row])
        columns = columns[np.argsort(sample[row, columns])]
        values, (left, right) = sample[row, columns], np.nonzero(is_waiting[np.ix_(columns, columns)])
        results, doubts = _with_doubt(operation, values[left], values[right], share)
        start = values.searchsorted(results - doubts)
        counts = values.searchsorted(results + doubts, side="right") - start
        pairs = np.repeat(np.arange(len(counts)), counts)
        thirds = np.arange(len(pairs)) + np.repeat(start - np.cumsum(counts) + counts, counts)
        triples = columns[np.column_stack([left[pairs], right[pairs], thirds])]
        triples = triples[(triples[:, :2] != triples[:, 2:]).all(axis=1)]
        for first, last in itertools.pairwise([0, 1, 4, 16, 64, len(sample) + 64]):
            lefts, rights, given = sample[first:last][:, triples].transpose(2, 0, 1)
            results, doubts = _with_doubt(operation, lefts, rights, share)
            is_finite = np.isfinite([lefts, rights, given]).all(axis=0)
            with np.errstate(all="ignore"):  # a ratio may have been given a value where it divides by 0
                is_excused = ((lefts == 0) | (rights == 0)) & (operation is np.multiply)
                triples = triples[~(is_finite & ~is_excused & (np.abs(results - given) > doubts)).any(axis=0)]
        found.append(triples)
        is_waiting[np.ix_(columns, columns)] = False
    return np.concatenate(found)


def _with_doubt(operation: np.ufunc, left: Floats, right: Floats, share: float) -> tuple[Floats, Floats]:
    with np.errstate(all="ignore"):
        return operation(left, right), share * operation(np.abs(left), np.abs(right))


def _fit(given: Floats, function: np.ufunc, left: Floats, right: Floats, share: float) -> float:
    """Return the share of rows that are right to the last bit, or -1 if the relation is not shown."""
    with np.errstate(all="ignore"):
        computed = function(left, right)
        is_known = np.isfinite(computed) & np.isfinite(given)
        size = np.abs(left) + np.abs(right) if function in (np.add, np.subtract) else np.abs(computed)
        if not (np.abs(computed - given) <= share * size)[is_known].all():
            return -1.0
    telling = np.column_stack([left, right])[is_known & (left != 0) & (right != 0)][: 16 * _SAMPLE]
    return (
        float(np.mean(computed[is_known] == given[is_known]))
        if len(np.unique(telling, axis=0)) >= LEAST_ROWS
        else -1.0
    )
