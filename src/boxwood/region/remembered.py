"""Options that were read for one table, kept for the next table of its form.

For a single row, reading the options takes longer than the search. Only readings that cannot depend on the
rows are kept, and they are found again by the options' values, so the user may change a dict or an array.
"""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from boxwood.data.tables import Table
from boxwood.model.model import Model
from boxwood.region.choices import Choices
from boxwood.region.perturbation import Perturbation

_ABOUT_COLUMNS_ALONE = frozenset({"clip", "direction", "fixed", "integer", "scale", "step"})
_PLAIN_TYPES = (bool, int, float, str, type(None), np.float64, np.float32, np.int64, np.int32)
_MOST_REMEMBERED = 64


class Reading(NamedTuple):
    choices: Choices
    perturbation: Perturbation


def key_of(table: Table, epsilon: Any, norm: Any, moves: Mapping[str, Any]) -> Hashable | None:
    """Return all that the reading of these options depends on, or None if the rows may be part of that."""
    if not moves.keys() <= _ABOUT_COLUMNS_ALONE or isinstance(moves.get("scale"), str):
        return None
    if not (isinstance(values := table.values, np.ndarray) and values.size):
        return None
    # A gap, or an integer that float64 rounds, may be a reason to refuse an option.
    if not -(2**53) < float(values.min()) <= float(values.max()) < 2**53:
        return None
    try:
        return table.container.form, tuple(table.places), _frozen([epsilon, norm, dict(moves)])
    except TypeError:
        return None


def recall(model: Model, table: Table, key: Hashable | None) -> Reading | None:
    """Rows outside `clip` get None, so that they are judged as in a first call."""
    reading: Reading | None = model.remembered.get("readings", {}).get(key)
    if reading is None:
        return None
    reach = reading.perturbation
    if reach.may_start_outside and ((table.values < reach.floor) | (table.values > reach.ceiling)).any():
        return None
    return reading


def remember(model: Model, key: Hashable | None, reading: Reading) -> None:
    if key is not None:
        readings = model.remembered.setdefault("readings", {})
        if len(readings) >= _MOST_REMEMBERED:
            readings.clear()
        readings[key] = reading


def _frozen(value: Any) -> tuple[Any, ...]:
    """Types count, since 1, 1.0 and True are equal and are not read alike. Other types are a TypeError."""
    kind = type(value)
    if kind in _PLAIN_TYPES:
        return kind, value
    if kind is dict:
        return kind, tuple((_frozen(name), _frozen(entry)) for name, entry in value.items())
    if kind in (list, tuple):
        return kind, tuple(map(_frozen, value))
    if kind is np.ndarray and value.dtype.kind in "biuf":
        return value.dtype, value.shape, value.tobytes()
    raise TypeError(kind)
