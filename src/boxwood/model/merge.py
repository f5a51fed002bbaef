"""Several tree models as one ensemble over the same columns, each adding to sums of its own."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from boxwood.errors import ModelError
from boxwood.model.columns import Column, are_booleans, are_plain_numbers, union_of
from boxwood.model.linear_terms import LinearTerm, joined, on_columns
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
    columns = tuple(map(common_column, zip(*(model.columns for model in models), strict=True)))
    parts, each_terms, n_derived = [], [], 0
    for model in models:
        laid_out, places = model.with_columns(columns), np.append(np.arange(model.width), LEAF)
        places[len(columns) : -1] += n_derived
        parts.append(replace(laid_out.trees, column=places[laid_out.trees.column]))
        each_terms.append(on_columns(laid_out.terms, places.tolist().__getitem__))
        n_derived += model.width - len(columns)
    functions = [model.derived.compute for model in models if model.derived]
    is_exact = all(model.derived.is_exact for model in models if model.derived)
    derived = Derived(n_derived, partial(_side_by_side, functions), is_exact) if functions else None
    # Leaves are padded with zeros to one width, so each model's sums get that much room.
    width = max(trees.values.shape[1] for trees in parts)
    sizes = [m.n_outputs + width - trees.values.shape[1] for m, trees in zip(models, parts, strict=True)]
    starts = np.cumsum([0, *sizes]).tolist()
    outputs = [slice(start, start + model.n_outputs) for start, model in zip(starts, models, strict=False)]
    base, narrow = np.zeros(starts[-1]), np.zeros(starts[-1], dtype=bool)
    doubt, terms = np.zeros(starts[-1]), list[LinearTerm]()
    for sums, model, its_terms in zip(outputs, models, each_terms, strict=True):
        base[sums], narrow[sums], doubt[sums] = (
            model.scoring.base,
            model.scoring.in_float32,
            model.scoring.doubt,
        )
        terms += [term.times(np.eye(starts[-1])[sums]) for term in its_terms]
    fixed_order = all(model.scoring.fixed_order for model in models)
    scoring = Scoring(base, Link(), None, fixed_order, narrow, doubt=doubt)
    trees, habits = end_to_end(parts, starts), _common_habits(models)
    gaps = np.concatenate([model.trees_that_read_absent_as_gap() for model in models])
    merged = TreeModel(
        kind, columns, None, trees, scoring, habits=habits, derived=derived, gap_if_absent=gaps
    )
    shown = frozenset().union(*(model.shown_as_float32 for model in models))
    ordered = frozenset().union(*(model.shown_in_own_order for model in models))
    return replace(merged, terms=joined(terms), shown_as_float32=shown, shown_in_own_order=ordered), outputs


def _side_by_side(functions: Sequence[Any], table: Any) -> Any:
    return np.hstack([function(table.copy()) for function in functions])


def common_column(columns: Sequence[Column]) -> Column:
    """It holds what all of the models accept."""
    read = [column for column in columns if not column.ignored] or list(columns)
    if len({column.formula and column.formula.term for column in read}) > 1:
        raise ModelError(
            f"the models derive the column {read[0].name!r} in different ways; state one `derived` for all"
        )
    if given := [column for column in read if column.passed_as == "given"]:
        held: list[Any] = list(dict.fromkeys(value for column in given for value in column.categories or ()))
        if len(given) < len(read) and all(isinstance(value, int | float) for value in held):
            held.sort()  # so that a split on the number stays one test
        return replace(given[0], categories=tuple(held))
    coded = [column for column in read if column.categories is not None]
    numeric = [column for column in read if column.categories is None]
    common = replace(
        (coded or read)[0],
        name=next((column.name for column in columns if column.name is not None), None),
        accepts_missing=all(column.accepts_missing for column in read),
        dtype=next((column.dtype for column in (*read, *columns) if column.dtype is not None), None),
        held_by=max(column.held_by for column in read),
        is_whole=any(column.is_whole for column in read),
        gap_markers=tuple(dict.fromkeys(marker for column in read for marker in column.gap_markers)),
    )
    values = [value for column in coded for value in column.categories or () if value is not None]
    if numeric and all(column.matches_by_value for column in coded) and are_plain_numbers(values):
        return _common_number(common, numeric, coded)
    return _common_categories(common, numeric, coded)


def _common_number(common: Column, numeric: list[Column], coded: list[Column]) -> Column:
    """Where one model encodes what another reads as a number, the column is a number to both."""
    lows, highs = zip(*(column.limits for column in numeric), strict=True)
    as_objects = any(column.passed_as == "objects" for column in coded)
    number = replace(
        numeric[0],
        name=common.name,
        accepts_missing=common.accepts_missing,
        dtype=np.dtype(object) if as_objects else common.dtype,
        held_by=common.held_by,
        is_whole=common.is_whole,
        gap_markers=common.gap_markers,
        is_also_a_number=bool(coded) or any(column.is_also_a_number for column in numeric),
        gap_is_category=any(column.gap_is_category for column in (*numeric, *coded)),
        limits=(max(lows), min(highs)),
        undefined=tuple(dict.fromkeys(interval for column in numeric for interval in column.undefined)),
        doubtful=union_of([column.doubtful for column in numeric]),
    )
    if not (strict := [column for column in coded if not column.accepts_unseen]):
        return number
    taken = [v for v in strict[0].categories or () if v is not None and _all_take(v, (number, *strict))]
    known = np.array(taken, dtype=np.float64)
    tops, tops_as_read = number.singling_out(known)
    return number.refusing(tops, ~np.isin(tops_as_read, known))


def _common_categories(common: Column, numeric: list[Column], coded: list[Column]) -> Column:
    _refuse_codes_beside_names(common, coded)
    values = dict.fromkeys(value for column in coded for value in column.categories or ())
    knows_none = any(None in (column.categories or ()) and not column.none_is_added for column in coded)
    passed_as = min((column.passed_as for column in coded), key=_MOST_DEMANDING_FIRST.index)
    # None needs a code of its own where some of the models take it for a gap and others do not.
    is_disputed = len({column.none_is_a_value for column in (*numeric, *coded)}) > 1
    if is_disputed and passed_as in ("values", "objects") and not are_plain_numbers(values):
        values[None] = None
    categories = tuple(value for value in values if _all_take(value, (*numeric, *coded)))
    if values and not categories:
        raise ModelError(f"no value of the column {common.name!r} is accepted by all of the models")
    is_boolean = are_booleans(categories)
    is_also_a_number = bool(numeric) or any(column.is_also_a_number for column in coded)
    as_codes = {column.passed_as == "codes" for column in coded if column.takes_other_categories}
    takes_others = all(column.takes_other_categories or column.recognises for column in coded)
    # A category that CatBoost never tests stands for any other there, but not to a model that knows it.
    lists_some = any(not column.stores_categories or column.recognises for column in coded)
    hashing = tuple(column.recognises for column in coded if column.recognises)
    knows_gap = {column.gap_is_category for column in coded}
    return replace(
        common,
        categories=categories,
        passed_as=passed_as,
        accepts_unseen=not numeric and all(column.accepts_unseen for column in coded),
        none_is_a_value=any(column.none_is_a_value for column in coded),
        gap_is_category=True in knows_gap or (None if None in knows_gap else False),
        stores_categories=is_boolean or is_also_a_number or not (takes_others and lists_some),
        names_all_categories=all(column.names_all_categories for column in coded)
        and not (is_also_a_number and takes_others and not is_boolean),
        is_truncated_in_part=(takes_others and len(as_codes) > 1)
        or any(c.is_truncated_in_part for c in coded),
        recognises=partial(_any_recognises, hashing) if hashing else None,
        is_also_a_number=is_also_a_number,
        none_is_added=None in categories and not knows_none,
        # To each member a gap may act as some category, but not as the same one.
        may_know_gaps=any(column.may_know_gaps for column in coded)
        or (len(coded) > 1 and (None in knows_gap or any(column.gap_is_filled for column in coded))),
    )


def _refuse_codes_beside_names(common: Column, coded: list[Column]) -> None:
    """Given a `category`, a model without names reads its codes, whose order only the training data knows."""
    of_codes = [column for column in coded if column.passed_as == "codes"]
    if of_codes and any(_are_names(column, of_codes) for column in coded if column.passed_as != "codes"):
        raise ModelError(
            f"one model stores the names of the categories in the column {common.name!r}, and another only "
            "their codes; fit both on a `category` with the same release, or both on its `.cat.codes`"
        )


def _are_names(column: Column, of_codes: list[Column]) -> bool:
    """Whether the column's categories are something else than the codes that these others read."""
    names: list[Any] = [value for value in column.categories or () if value is not None]
    if column.passed_as == "pandas category":
        return names != list(range(len(names)))
    if not are_plain_numbers(names):
        return not all(str(name).isdecimal() or isinstance(name, bool) for name in names)
    return any(other.may_be_positions for other in of_codes) and sorted(names) != list(range(len(names)))


def _any_recognises(each: Sequence[Callable[[str | int], bool]], value: str | int) -> bool:
    return any(recognises(value) for recognises in each)


def _all_take(value: Any, columns: Sequence[Column]) -> bool:
    def takes(column: Column) -> bool:
        if value is None and not column.none_is_a_value:
            return column.accepts_missing
        if column.categories is None:
            number = np.array([pd.to_numeric(value, errors="coerce")], dtype=np.float64)
            return bool(column.takes(number)[0] and not np.isnan(number[0]))
        return column.takes_other_categories or bool(column.recognises) or value in column.category_set

    return all(map(takes, columns))


def _common_habits(models: Sequence[TreeModel]) -> InputHabits:
    each = {field.name: {getattr(m.habits, field.name) for m in models} for field in fields(InputHabits)}
    each["learns_only_category_names"] = {False}
    if len(each["absent_is_missing"]) > 1:
        each["absent_is_missing"] = {None}
    if "refused" in each["sparse_rows"]:
        each["sparse_rows"] = {"refused"}
    return InputHabits(**{name: max(values) for name, values in each.items()})


def end_to_end(parts: Sequence[FlatEnsemble], first_outputs: Sequence[int]) -> FlatEnsemble:
    width = max(trees.values.shape[1] for trees in parts)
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
