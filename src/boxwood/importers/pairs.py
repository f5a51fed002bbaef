"""Two models as one, with their columns matched by name."""

import itertools
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Ints
from boxwood.errors import InputError
from boxwood.importers import model_for_table
from boxwood.importers.forms import require_trees
from boxwood.importers.hints import Hints, ListedCategories, PeerCategories
from boxwood.model.columns import loose_name
from boxwood.model.pair import Pair, pair_of
from boxwood.model.spellings import may_be_exported_as
from boxwood.model.tree_model import TreeModel


def load_pair(old: Any, new: Any, table: Any) -> Pair:
    first, second = (require_trees(model_for_table(source, table)) for source in (old, new))
    _require_one_order(first, second, table)
    layouts = [np.arange(len(first.columns)), _layout(first, second)]
    pair = pair_of([_beside(first, second, *layouts), _beside(second, first, *layouts[::-1])], layouts)
    dtypes = Hints(tables=(table,)).narrow_dtypes([column.name for column in pair.columns])
    # The pair's order is the old model's, then the added columns. It counts only if it is one model's own.
    is_ones_own = max(map(len, layouts)) == len(pair.columns) and (np.diff(layouts[1]) > 0).all()
    has_no_order = first.habits.has_no_order or second.habits.has_no_order or not is_ones_own
    pair = replace(pair, habits=replace(pair.habits, has_no_order=has_no_order))
    return replace(pair, with_table=partial(_again, pair), narrow_dtypes=dtypes)


def _beside(model: TreeModel, other: TreeModel, layout: Ints, other_layout: Ints) -> TreeModel:
    """The model, having read the categories that only the other knows, which need not be unseen to it."""
    if not (model.habits.depends_on_table and model.with_table):
        return model
    index_of = {place: index for index, place in enumerate(layout.tolist())}
    peers = zip(other_layout.tolist(), other.columns, strict=True)
    texts = PeerCategories.beside(model.columns, ((index_of[at], c) for at, c in peers if at in index_of))
    return require_trees(model.with_table(texts)) if texts else model


def _require_one_order(first: TreeModel, second: TreeModel, table: Any) -> None:
    """A model without names reads the table by position, so the other must find its names in that order."""
    named = [model for model in (first, second) if model.columns[0].name is not None]
    if len(named) == 1 and named[0].habits.has_no_order and table is None:
        raise InputError("one model has no column names, and the other no order of columns; give a table")
    if len(named) == 1:
        names = [loose_name(column.name) for column in named[0].columns]
        header = [name for name in map(loose_name, getattr(table, "columns", ())) if name in names]
        if header != [name for name in names if name in header]:
            raise InputError(
                "one model has no column names, and the table's order is not the other's; "
                "fit both with names, or with the same order"
            )


def _layout(first: TreeModel, second: TreeModel) -> Ints:
    if first.columns[0].name is None or second.columns[0].name is None:
        if len(first.columns) != len(second.columns):
            raise InputError("one model has no column names, so both must have the same columns, in order")
        return np.arange(len(second.columns))
    exact = {column.name: index for index, column in enumerate(first.columns)}
    places = {loose_name(name): index for name, index in exact.items()}
    added = iter(range(len(first.columns), len(first.columns) + len(second.columns)))
    found = (exact.get(column.name, places.get(loose_name(column.name))) for column in second.columns)
    layout = np.array([next(added) if place is None else place for place in found])
    if len(set(layout.tolist())) < len(layout):
        raise InputError("two of the new model's columns match one of the old model's; spell them alike")
    only_old = [first.columns[index].name for index in set(exact.values()) - set(layout.tolist())]
    only_new = [
        c.name for c, place in zip(second.columns, layout, strict=True) if place >= len(first.columns)
    ]
    for old, new in itertools.product(map(str, only_old), map(str, only_new)):
        if ("ONNX" in second.kind and may_be_exported_as(old, new)) or (
            "ONNX" in first.kind and may_be_exported_as(new, old)
        ):
            raise InputError(
                f"the old model's column {old!r} may be the new one's {new!r}, as an export spells it; "
                "load the export with like=, or spell them alike"
            )
    return layout


def _again(pair: Pair, table: Any) -> Pair:
    if not isinstance(table, ListedCategories):
        return load_pair(pair.sides[0].model, pair.sides[1].model, table)
    models = []
    for model, layout, _ in pair.sides:
        listed = ListedCategories({i: table[at] for i, at in enumerate(layout.tolist()) if at in table})
        needs_them = model.habits.depends_on_table
        models.append(model.with_table(listed) if model.with_table and needs_them else model)
    return load_pair(models[0], models[1], None)
