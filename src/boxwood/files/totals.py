"""Finds the line of totals or averages with which a spreadsheet ends, and which would pass for a row."""

import math
import re
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Floats
from boxwood.errors import InputError
from boxwood.model.model import Model

_CLOSING_ROWS = 6
_LEAST_ROWS = 2
_SAMPLED_ROWS = 5
_MOST_COLUMNS = 200
_BEYOND_CHANCE, _BEYOND_CHANCE_IF_LABELLED = 1e-4, 0.1
_LABEL = re.compile(
    r"\W*(?:(?:grand|sub|overall|column)[ -]?)?"
    r"(?:(?P<total>total[se]?|totaal|sum|summe|somme|suma|gesamt\w*)"
    r"|averages?|avg|means?|mittelwert|durchschnitt|moyenne|promedio)\b.{0,30}",
    re.IGNORECASE,
)


def check_for_totals(frame: pd.DataFrame, model: Model, path: Path) -> None:
    """Refuses a line whose label and numbers both show it to be one, and warns if only one of them does."""
    is_number = (frame.dtypes == np.float64).to_numpy()
    numbers = frame.iloc[:, np.flatnonzero(is_number)[:_MOST_COLUMNS]].to_numpy(np.float64)
    texts = frame.iloc[:, ~is_number].to_numpy(object)
    closing = range(max(_LEAST_ROWS, len(frame) - _CLOSING_ROWS), len(frame))
    for row in (*closing, 0) if closing else ():  # some sheets have it under the header
        label = _label(texts, row, model)
        chance = _chance(numbers[row], numbers[:row] if row else numbers[1:])
        where = "its last row" if row == len(frame) - 1 else f"row {row:,}, counted from 0,"
        if label and chance < _BEYOND_CHANCE_IF_LABELLED:
            raise InputError(f"{where} is a {label[0]!r} line, which sums the others up; delete it")
        is_labelled = label and (chance <= 1 or (label["total"] and label[0].strip(" :").isalpha()))
        if is_labelled or chance < _BEYOND_CHANCE:
            warnings.warn(
                f"{path}: {where} looks like a Total or Average line, and is read as a row; "
                "delete it if it is one",
                stacklevel=1,
            )
            return


def _label(texts: Array, row: int, model: Model) -> re.Match[str] | None:
    """Not a word that other rows have too, or that the model knows as a category."""
    for place, cell in enumerate(texts[row]):
        if isinstance(cell, str) and (label := _LABEL.fullmatch(cell.strip())):
            is_known = any(cell in (column.categories or ()) for column in model.columns)
            if not is_known and texts[:, place].tolist().count(cell) == 1:
                return label
    return None


def _chance(line: Floats, others: Floats) -> float:
    """Roughly how often an ordinary row would fit the others' sums or means so well; inf if most do not."""
    chances = [
        _chance_of_a_cell(value, filled)
        for value, column in zip(line.tolist(), others.T, strict=True)
        if math.isfinite(value) and len(filled := column[np.isfinite(column)]) >= _LEAST_ROWS
    ]
    fitting = [chance for chance in chances if chance is not None]
    telling, misses = sum(chance < 1 for chance in fitting), len(chances) - len(fitting)
    # Each cell that does not fit is one more choice of the cells that do.
    return math.prod(fitting) * len(chances) ** misses if fitting and telling >= misses else math.inf


def _chance_of_a_cell(value: float, column: Floats) -> float | None:
    with np.errstate(all="ignore"):
        total, mean = float(column.sum()), float(column.mean())
        spread = float(np.abs(column - mean).mean())
    unit = _last_digit(value)
    slack = unit / 2 + 1e-6 * abs(value)
    # A sheet adds its numbers up before it rounds them for display.
    shown = min(map(_last_digit, [value, *column[:_SAMPLED_ROWS].tolist()]))
    sum_slack = slack + (shown * math.sqrt(len(column)) if shown < 1 else 0)
    is_sum, is_mean = abs(value - total) <= sum_slack, abs(value - mean) <= slack
    if not (is_sum or is_mean):
        return None
    if not spread or (column == value).any():
        return 1.0 if column[0] == value or spread else 1 / len(column)
    if column.min() <= value <= column.max():
        return min(1.0, (slack if is_mean else sum_slack) / spread)
    return min(1.0, 2 * sum_slack / max(abs(value), spread)) / len(column)


def _last_digit(value: float) -> float:
    """What it is worth in the shortest spelling: 0.01 for 2.75, and 1 for any whole number."""
    return 1.0 if value.is_integer() else 10.0 ** int(Decimal(repr(value)).as_tuple().exponent)
