"""Two tree models as one ensemble: two different ones, or one model on two inputs that share some columns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Floats, Ints
from boxwood.model.columns import FIRST_CATEGORY_CODE, MISSING_CODE, Column, Unseen, loose_name
from boxwood.model.derivation import moved, with_derived_values
from boxwood.model.linear_terms import on_columns
from boxwood.model.merge import merge
from boxwood.model.scoring import Scoring, Variant
from boxwood.model.tree_model import TreeModel


class Side(NamedTuple):
    model: TreeModel
    columns: Ints
    """The pair's column for each of the model's."""
    outputs: slice

    def sums(self, sums: Floats) -> Floats:
        """The pair's sums as the model's own."""
        return sums[:, self.outputs].astype(self.model.scoring.base.dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Pair(TreeModel):
    sides: tuple[Side, Side]
    n_copies: int = 0
    """The last columns are copies of others, which the second side reads in their place."""

    def replay_sides(self, rows: Floats, unseen: Unseen | None) -> list[Array]:
        """Each model's own outcomes."""
        return [side.model.replay(*self.rows_for(side, rows, unseen)) for side in self.sides]

    def with_derived(self, rows: Floats) -> Floats:
        rows = with_derived_values(self.columns, rows) if self.has_formulas else rows
        derived = [
            side.model.with_derived(self.rows_for(side, rows, None)[0])[:, len(side.columns) :]
            for side in self.sides
            if side.model.derived
        ]
        return np.hstack([rows, *derived]) if derived else rows

    def rows_for(self, side: Side, rows: Floats, unseen: Unseen | None) -> tuple[Floats, Unseen]:
        """Encoded as that side's model has its columns."""
        rows, strangers = rows[:, side.columns], dict[int, list[Any]]()
        for index, (place, column) in enumerate(zip(side.columns.tolist(), side.model.columns, strict=True)):
            common = self.columns[place].categories
            if column.ignored or (common is None and column.categories is None):
                continue
            if common is None:  # the other model reads as numbers what this one encodes
                precision = np.float32 if self.columns[place].is_float32 else np.float64
                positions, numbers = pd.factorize(rows[:, index].astype(precision))
                rows[:, index], common = FIRST_CATEGORY_CODE + positions, numbers.tolist()
            values = [*common, *(unseen or {}).get(place, ())]
            if column.categories is None:
                read_as = np.array([np.nan, *values], dtype=np.float64)
            else:
                code_of = column.code_by_category()
                strangers[index] = [value for value in values if value not in code_of]
                first = FIRST_CATEGORY_CODE + len(column.categories)
                code_of |= {value: code for code, value in enumerate(strangers[index], first)}
                read_as = np.array([MISSING_CODE, *(code_of[value] for value in values)])
            rows[:, index] = read_as[rows[:, index].astype(np.intp).clip(max=len(values))]
        return rows, strangers


def pair_of(models: Sequence[TreeModel], layouts: Sequence[Ints], n_copies: int = 0) -> Pair:
    """Each layout gives the pair's column for each of that model's."""
    width = 1 + max(int(layout.max()) for layout in layouts)
    laid_out = [_laid_out(model, layout, width) for model, layout in zip(models, layouts, strict=True)]
    merged, outputs = merge(" and ".join(dict.fromkeys(model.kind for model in models)), laid_out)
    common: dict[str, Any] = {f.name: getattr(merged, f.name) for f in fields(TreeModel) if f.init}
    common["scoring"] = _with_variants(merged, models, outputs)
    common["independent"] = frozenset(
        name
        for model in models
        for name in (
            [loose_name(column.name) for column in model.columns]
            if model.independent is None
            else model.independent
        )
    )
    first, second = map(Side, models, layouts, outputs)
    return Pair(**common, sides=(first, second), n_copies=n_copies)


def _with_variants(merged: TreeModel, models: Sequence[TreeModel], outputs: Sequence[slice]) -> Scoring:
    base, values = merged.scoring.base.copy(), merged.trees.values.copy()
    first_leaf = 0
    for model, sums in zip(models, outputs, strict=True):
        n_leaves, width = model.trees.values.shape
        if (variant := model.scoring.variant) is not None:
            base[sums] = variant.base
            if variant.values is not None:
                values[first_leaf : first_leaf + n_leaves, :width] = variant.values
        first_leaf += n_leaves
    has_variant = any(model.scoring.variant for model in models)
    return replace(merged.scoring, variant=Variant(base, values) if has_variant else None)


def twins_of(model: TreeModel, changing: Sequence[int]) -> Pair:
    """The model on two inputs that may differ in these columns."""
    first, second = np.tile(np.arange(len(model.columns)), (2, 1))
    second[changing] = len(first) + np.arange(len(changing))
    return pair_of([model, model], [first, second], len(changing))


def _laid_out(model: TreeModel, layout: Ints, width: int) -> TreeModel:
    columns = [Column(ignored=True)] * width
    for column, place in zip(model.columns, layout.tolist(), strict=True):
        columns[place] = moved(column, layout.tolist().__getitem__)
    places = np.concatenate([layout, width + np.arange(model.width - len(layout)), [-1]])
    trees = replace(model.trees, column=places[model.trees.column])
    terms = on_columns(model.terms, places.tolist().__getitem__)
    return replace(model, columns=tuple(columns), trees=trees, terms=terms)
