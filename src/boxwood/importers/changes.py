"""Notices that an estimator has been fitted again, or otherwise changed, since it was loaded."""

from weakref import WeakKeyDictionary

import numpy as np

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.importers.check import probe_rows
from boxwood.model.columns import FIRST_CATEGORY_CODE
from boxwood.model.model import Model
from boxwood.model.tree_model import TreeModel

_PROBES = 32
_probes: WeakKeyDictionary[Model, Floats] = WeakKeyDictionary()


def check_unchanged(model: Model) -> None:
    if any(c.dtype is None if c.passed_as == "given" else c.categories == () for c in model.columns):
        return  # it cannot run without a table, and is imported again for each
    if model not in _probes:
        _probes[model] = _rows_for(model)
    advice = f"the {model.kind} has changed since it was loaded; load it again"
    try:
        has_changed = model.contradicts(_probes[model]).any()
    except (ModelError, ValueError) as error:  # it has other columns or classes now
        raise ModelError(advice) from error
    if has_changed:
        raise ModelError(advice)


def _rows_for(model: Model) -> Floats:
    if isinstance(model, TreeModel):
        below, above = np.array_split(probe_rows(model), 2)
        return np.concatenate([below[:_PROBES], above[:_PROBES]])
    sizes = np.geomspace(0.01, 100, _PROBES)[:, None]
    rows = sizes * np.random.default_rng(0).random((_PROBES, len(model.columns)))
    for index, column in enumerate(model.columns):
        rows[:, index] = column.accepted(rows[:, index]) if column.categories is None else FIRST_CATEGORY_CODE
    return rows
