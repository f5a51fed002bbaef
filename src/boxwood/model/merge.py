"""Several tree models as one ensemble over the same columns, each adding to sums of its own."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.errors import ModelError
from boxwood.model.columns import Column
from boxwood.model.model import Derived, InputHabits
from boxwood.model.scoring import Link, Scoring
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, MAX_NODES, FlatEnsemble

_MOST_DEMANDING_FIRST = ("pandas category", "objects", "codes", "values", "booleans")


def merge(kind: str, models: Sequence[TreeModel]) -> tuple[TreeModel, list[slice]]:
    """The merged model, which has no rule for a label yet, and where each model's sums are in it."""
    if len({len(model.columns) for model in models}) != 1:
        raise ModelError(f"the members of this {kind} differ in their numbers of columns")
    if len(models) == 1:
        return replace(models[0], kind=kind), [slice(0, models[0].n_outputs)]
    columns = tuple(map(_common_column, zip(*(model.columns for model in models), strict=True)))
    parts, n_derived = [], 0
    for model in models:
        trees = model.with_columns(columns).trees
        parts.append(replace(trees, column=trees.column + n_derived * (trees.column >= len(columns))))
        n_derived += model.width - len(columns)
    functions = [model.derived.compute for model in models if model.derived]
    derived = Derived(n_derived, partial(_side_by_side, functions)) if functions else None
    # Leaves are padded with zeros to one width, so each model's sums get that much room.
    width = max(trees.values.shape[1] for trees in parts)
    sizes = [m.n_outputs + width - trees.values.shape[1] for m, trees in zip(models, parts, strict=True)]
    starts = np.cumsum([0, *sizes]).tolist()
    own = [slice(start, start + model.n_outputs) for start, model in zip(starts, models, strict=False)]
    base, narrow = np.zeros(starts[-1]), np.zeros(starts[-1], dtype=bool)
    for outputs, model in zip(own, models, strict=True):
        base[outputs], narrow[outputs] = model.scoring.base, model.scoring.in_float32
    scoring = Scoring(base, Link(), None, all(model.scoring.fixed_order for model in models), narrow)
    trees = _end_to_end(parts, starts, width)
    return TreeModel(kind, columns, None, trees, scoring, habits=_common_habits(models), derived=derived), own


def _side_by_side(functions: Sequence[Any], table: Any) -> Any:
    return np.hstack([function(table.copy()) for function in functions])


def _common_column(columns: Sequence[Column]) -> Column:
    """It holds what all of the models accept."""
    read = [column for column in columns if not column.ignored] or list(columns)
    if given := [column for column in read if column.passed_as == "given"]:
        held: list[Any] = list(dict.fromkeys(value for column in given for value in column.categories or ()))
        if len(given) < len(read) and all(isinstance(value, int | float) for value in held):
            held.sort()  # so that a split on the number stays one test
        return replace(given[0], categories=tuple(held))
    coded = [column for column in read if column.categories is not None]
    common = replace(
        (coded or read)[0],
        name=next((column.name for column in columns if column.name is not None), None),
        accepts_missing=all(column.accepts_missing for column in read),
        undefined=tuple(dict.fromkeys(interval for column in read for interval in column.undefined)),
        dtype=next((column.dtype for column in read if column.dtype is not None), None),
        refuses_small_types=any(column.refuses_small_types for column in read),
        held_by=max(column.held_by for column in read),
    )
    if not coded:
        lows, highs = zip(*(column.limits for column in read), strict=True)
        return replace(
            common, limits=(max(lows), min(highs)), gap_is_category=any(c.gap_is_category for c in read)
        )
    values = dict.fromkeys(value for column in coded for value in column.categories or ())
    strict = [set(column.categories or ()) for column in coded if not column.accepts_unseen]
    knows_gap = {column.gap_is_category for column in coded}
    return replace(
        common,
        categories=tuple(value for value in values if all(value in known for known in strict)),
        passed_as=min((column.passed_as for column in coded), key=_MOST_DEMANDING_FIRST.index),
        # As a number, each unseen value would act in its own way.
        accepts_unseen=not strict and len(coded) == len(read),
        none_is_a_value=any(column.none_is_a_value for column in coded),
        gap_is_category=True in knows_gap or (None if None in knows_gap else False),
        stores_categories=all(column.stores_categories for column in coded),
        names_all_categories=all(column.names_all_categories for column in coded),
    )


def _common_habits(models: Sequence[TreeModel]) -> InputHabits:
    each = {field.name: {getattr(m.habits, field.name) for m in models} for field in fields(InputHabits)}
    common: dict[str, Any] = {name: max(values) for name, values in each.items()}
    if len(each["absent_is_missing"]) > 1 or "refused" in each["sparse_rows"]:
        common["sparse_rows"] = "refused"
    return InputHabits(**common)


def _end_to_end(parts: Sequence[FlatEnsemble], first_outputs: Sequence[int], width: int) -> FlatEnsemble:
    moved, n_nodes, n_leaves = [], 0, 0
    for trees, first_output in zip(parts, first_outputs, strict=False):
        moved.append(
            replace(
                trees,
                left=trees.left + np.where(trees.column == LEAF, n_leaves, n_nodes),
                right=trees.right + n_nodes,
                values=np.pad(trees.values, ((0, 0), (0, width - trees.values.shape[1]))),
                roots=trees.roots + n_nodes,
                outputs=trees.outputs + first_output,
                first_leaf=trees.first_leaf + n_leaves,
            )
        )
        n_nodes, n_leaves = n_nodes + len(trees.column), n_leaves + len(trees.values)
    if n_nodes > MAX_NODES:
        raise ModelError(f"the members have {n_nodes:,} nodes in all; the limit is {MAX_NODES:,}")
    return FlatEnsemble(*map(np.concatenate, zip(*(vars(trees).values() for trees in moved), strict=True)))
